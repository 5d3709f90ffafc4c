import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as theirs

from tailwise import InputError, metrics
from tailwise.distributions import GeneralizedPareto, Laplace, Normal, Poisson

Y, POINT = np.random.default_rng(0).normal(size=(2, 200))


def test_point_scores():
    assert metrics.mae(Y, POINT[:, None]) == pytest.approx(theirs.mean_absolute_error(Y, POINT))
    assert metrics.rmse(Y, POINT) == pytest.approx(theirs.root_mean_squared_error(Y, POINT))
    assert metrics.pearson(Y, POINT) == pytest.approx(stats.pearsonr(Y, POINT)[0])
    assert metrics.balanced_mae([0, 0, 0, 9], [1, 1, 1, 2]) == 4
    assert metrics.balanced_mae([0, 1, 2, 9], [1, 3, 5, 3], edges=[0, 5, 10]) == 4


def test_distribution_scores():
    z = Y - POINT
    closed_form = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5
    assert metrics.crps(Y, Normal(POINT, 1)) == pytest.approx(closed_form.mean())
    assert metrics.log_score(Y, Normal(POINT, 1)) == pytest.approx(-stats.norm.logpdf(z).mean())
    assert metrics.coverage([1, 2, 3, 4], [1, 0, 0, 0], [1, 1, 3, 9]) == 0.75
    assert metrics.width([1, 0], [2, 5]) == 3


def test_the_pit_of_counts_is_uniform():
    y = np.random.default_rng(1).poisson(0.7, 5000)
    assert stats.kstest(metrics.pit(y, Poisson(0.7)), "uniform").pvalue > 0.01
    assert stats.kstest(metrics.pit(y, Poisson(0.8)), "uniform").pvalue < 1e-4


def test_uce_of_a_perfect_laplace():
    rng = np.random.default_rng(0)
    scale = rng.uniform(1, 3, 50_000)
    y, point, perfect = rng.laplace(0, scale), np.zeros(50_000), Laplace(0, scale)
    assert metrics.uce(y, point, perfect) < 0.04
    assert metrics.uce(y, point, perfect, against="sd") == pytest.approx(0.414 * metrics.mae(y, point), rel=0.03)
    assert metrics.uce([1, 3, 10], [0, 0, 0], Normal(0, [1, 1, 4]), against="sd") == pytest.approx(2 / 3 * 1 + 6 / 3)


def test_regions():
    train = np.repeat([1, 2, 3, 4], [700, 101, 100, 19])
    assert list(metrics.regions([1, 2, 3, 4], train, thresholds=(20, 100))) == ["many", "many", "medium", "few"]
    assert list(metrics.regions([1e6, 3e6, 4e6], 1e6 * train)) == ["many", "medium", "few"]
    assert list(metrics.regions([0, 9], train, edges=[0, 3.5, 9], thresholds=(20, 100))) == ["many", "few"]
    found = metrics.by_region(metrics.mae, ["many", "few", "many"], [1, 2, 3], [2, 6, 3])
    assert found == pytest.approx({"all": 5 / 3, "many": 0.5, "medium": np.nan, "few": 4}, nan_ok=True)
    assert metrics.by_region(metrics.crps, ["many", "few"], [0, 1000], Poisson([1, 400]))["few"] == pytest.approx(
        588.71797
    )


def test_ood_scores():
    ordinary, strange = [1, 2, 3, 4], [0.5, 2.5, 5, 6, 7]
    assert metrics.auroc(ordinary, strange) == pytest.approx(14 / 20)
    assert metrics.aupr(ordinary, strange) == pytest.approx((3 + 4 / 6 + 5 / 9) / 5)
    assert metrics.fpr80(ordinary, strange) == 0.5


def test_bad_arrays_are_refused():
    for y, point, message in [([1, np.nan], [1, 2], "1 row is NaN"), ([1, 2], [1], "equally long"), ([], [], "shape")]:
        with pytest.raises(InputError, match=message):
            metrics.mae(y, point)


@pytest.mark.parametrize("power", [-1, 0, 1, 1.5, 2, 3])
def test_deviance_agrees_with_scikit_learn(power):
    y = Y if power <= 0 else Y.clip(0) if power < 2 else np.exp(Y)
    mean = POINT if power == 0 else np.exp(POINT)
    assert metrics.deviance(y, mean, power) == pytest.approx(theirs.mean_tweedie_deviance(y, mean, power=power))


def test_deviance_picks_its_power_or_says_what_is_wrong():
    for y, power in [([0, 3], 1), ([1, 3], 1), ([0.5, 3], 2), ([0, 0.5], 1.5), ([-1, 3], 0)]:
        assert metrics.deviance(y, [2, 5]) == pytest.approx(theirs.mean_tweedie_deviance(y, [2, 5], power=power))
    for y, mean, power, message in [
        ([0, 1], [1, 1], 2, "y must be positive"),
        ([-1, 1], [1, 1], 1, "y must be zero or positive"),
        ([1, 1], [0, 1], 1, "prediction must be positive"),
        ([1, 1], [1, 1], 0.5, "at most 0 or at least 1"),
    ]:
        with pytest.raises(InputError, match=message):
            metrics.deviance(y, mean, power)


def test_balance_and_pinball():
    assert metrics.balance([1, 3], [1, 2]) == 0.75
    assert np.isnan(metrics.balance([0, 0], [1, 2]))
    for level in (0, 0.3, 0.99):
        assert metrics.pinball(Y, POINT, level) == pytest.approx(theirs.mean_pinball_loss(Y, POINT, alpha=level))
    with pytest.raises(InputError, match="between 0 and 1"):
        metrics.pinball(Y, POINT, 99)


def test_gini_is_that_of_the_lorenz_curve():
    y = np.exp(Y)

    def area(order):
        return 0.5 - theirs.auc(np.linspace(0, 1, 201), np.append(0, y[np.argsort(order)].cumsum() / y.sum()))

    assert metrics.gini(y, Y + POINT) == pytest.approx(area(Y + POINT) / area(y))
    assert [metrics.gini(y, order) for order in (Y, -Y)] == pytest.approx([1, -1])
    assert metrics.gini(np.sort(y), np.ones(200)) == 0
    tied = (Y + POINT).round()
    assert metrics.gini(Y > 0, tied) == pytest.approx(2 * theirs.roc_auc_score(Y > 0, tied) - 1)
    assert np.isnan(metrics.gini([0.1] * 3, [1, 2, 3]))


@pytest.mark.filterwarnings("error")
def test_infinite_variances_are_scored():
    assert metrics.uce([1, 2], [1, 1], GeneralizedPareto([0.1, 0.7]), against="sd") == np.inf
    assert metrics.auroc([1, np.inf], [2, np.inf]) == 0.625
    assert metrics.fpr80([1, np.inf], [np.inf, np.inf]) == 0.5
