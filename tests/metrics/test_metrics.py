import numpy as np
import pytest
from scipy import stats
from sklearn import metrics as theirs

from tailwise import InputError, metrics
from tailwise.distributions import Laplace, Normal, Poisson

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
