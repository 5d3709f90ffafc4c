"""On simulated rows, each method finds what its loss says it should."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from tables import amounts

from tailwise import CountRegressor, InputError, Regressor, evaluate, metrics
from tailwise.distributions import BetaBinomial, Binomial, DoublePoisson, Gamma, NegativeBinomial, Poisson, Weibull

N = 4000
SIDE = np.arange(N) % 2
X, BOTH = SIDE[:, None], [[0], [1]]
COUNT_FAMILIES = ["auto", "poisson", "negative_binomial", "double_poisson", "ddpn", "zero_inflated", "uvote+ddpn"]


def fit(kind, method, y, X=X, **settings):
    return kind(method + "+uncalibrated", n_members=2, random_state=0, **{"effort": "low"} | settings).fit(X, y)


def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("method", ["gaussian", "beta_gaussian", "faithful_gaussian", "natural_gaussian", "auto"])
def test_mean_and_deviation(method):
    model = fit(Regressor, method, rng().normal(np.take([10, 20], SIDE), np.take([1, 3], SIDE)))
    np.testing.assert_allclose(model.predict_dist(BOTH).mean(), [10, 20], atol=0.2)
    np.testing.assert_allclose(model.predict_dist(BOTH).std(), [1, 3], rtol=0.08)
    np.testing.assert_allclose(model.predict_uncertainty(BOTH).aleatoric ** 0.5, [1, 3], rtol=0.08)


@pytest.mark.parametrize(("method", "family"), [("laplace", stats.laplace), ("logistic", stats.logistic)])
def test_location_and_scale(method, family):
    found = fit(Regressor, method, family(5 * SIDE, 1 + SIDE).rvs(random_state=0)).predict_quantiles(BOTH, [0.1, 0.9])
    np.testing.assert_allclose(found, family([[0], [5]], [[1], [2]]).ppf([0.1, 0.9]), atol=0.3)


@pytest.mark.parametrize(("method", "point"), [("l1", np.log(2)), ("l2", 1), ("l1+heads", np.log(2))])
def test_a_point_loss_finds_its_own_point(method, point):
    found = fit(Regressor, method, 3 * SIDE + rng().exponential(size=N)).predict(BOTH)
    np.testing.assert_allclose(found, [point, 3 + point], atol=0.08)


@pytest.mark.parametrize(("method", "slope"), [("l2", 0.5), ("l2+sqinv", 0.667), ("bmc", 1), ("gai", 1)])
def test_rebalancing_undoes_the_pull_to_the_middle(method, slope):
    y, noise = rng().normal(size=(2, N))  # given x = y + noise, E[y] is x / 2; with the prior divided out it is x
    low, high = fit(Regressor, method, y, (y + noise)[:, None], effort="medium").predict([[-1.2], [1.2]])
    assert (high - low) / 2.4 == pytest.approx(slope, abs=0.13)


@functools.cache
def error_on_rare_labels(method):
    y, noise = rng().normal(size=(2, N))
    x, rare = (y + noise)[:, None], np.abs(y) > 2
    return metrics.mae(y[rare], fit(Regressor, method, y, x).predict(x[rare]))


@pytest.mark.parametrize(
    "method", ["inv", "sqinv", "lds", "denseweight", "rrt", "lds+fds", "sqinv+ranksim", "uvote(vote=average)"]
)
def test_weights_lower_the_error_on_rare_labels(method):
    assert error_on_rare_labels(method) < 0.9 * error_on_rare_labels("l1")


@pytest.mark.parametrize(
    ("method", "truth"),
    [
        ("poisson", Poisson([0.3, 40])),
        ("negative_binomial", NegativeBinomial([3, 40], [1, 0.1])),
        ("double_poisson", DoublePoisson([0.2, 6], [0.3, 8])),
        ("ddpn", DoublePoisson([20, 60], [5, 0.3])),
        ("ddpn(beta=0)", DoublePoisson([20, 60], [5, 0.3])),
        ("auto", DoublePoisson([0.2, 6], [0.3, 8])),
    ],
)
def test_counts(method, truth):
    found = fit(CountRegressor, method, truth[SIDE].sample(random_state=0)).predict_dist(BOTH)
    np.testing.assert_allclose(found.mean(), truth.mean(), rtol=0.1)
    np.testing.assert_allclose(found.std(), truth.std(), rtol=0.1)


@pytest.mark.parametrize("method", ["auto", "zero_inflated", "zero_inflated+poisson"])
def test_structural_zeros(method):
    random = rng()
    found = (
        CountRegressor(method, effort="low", n_members=2, random_state=0)
        .fit(X, random.poisson(5, N) * (random.random(N) > 0.6))
        .predict_dist(BOTH)
    )
    np.testing.assert_allclose(found.pmf(0), 0.603, atol=0.03)
    np.testing.assert_allclose(found.mean(), 2, atol=0.15)


def test_amounts_that_are_zero_or_positive():
    random = rng()
    y = random.lognormal(7, 0.8, N) * (random.random(N) < np.take([0.2, 0.6], SIDE))
    found = Regressor(effort="low", n_members=2, random_state=0).fit(X, y).predict_dist(BOTH)
    np.testing.assert_allclose(found.cdf([[-1e-9], [0]]), [[0, 0], [0.8, 0.4]], atol=0.03)
    np.testing.assert_allclose(found.mean(), np.array([0.2, 0.6]) * np.exp(7.32), rtol=0.15)


AMOUNTS = [("gamma", Gamma([0.7, 6], [100, 50])), ("weibull", Weibull([0.8, 3], [60, 330]))]


@pytest.mark.parametrize(("method", "truth"), AMOUNTS)
@pytest.mark.parametrize("bounds", [None, (20, 330)])
def test_positive_amounts(method, truth, bounds):
    low, high = bounds or (0, np.inf)
    y = truth[SIDE].sample(random_state=0).clip(low, high)
    predicted = fit(Regressor, method, y, bounds=bounds).predict_dist(BOTH)
    places = [[20], [100], [250], [329]]
    np.testing.assert_allclose(predicted.cdf(places), truth.cdf(places), atol=0.03)
    np.testing.assert_allclose(predicted.mean(), [y[side == SIDE].mean() for side in (0, 1)], rtol=0.05)


@pytest.mark.parametrize(("method", "truth"), AMOUNTS)
def test_positive_amounts_with_zeros_a_mixture_an_exposure_and_a_cap(method, truth):
    random = rng()
    years = random.uniform(0.5, 2, N)
    some = 1 - 0.5**years
    y = (truth[SIDE].sample(random_state=1) * years * 0.5 / some * (random.random(N) < some)).clip(max=600)
    model = Regressor(
        f"{method}+mixture(components=2)+zero_inflated",
        exposure="years",
        bounds=(0, 600),
        effort="low",
        n_members=2,
        random_state=0,
    ).fit(pd.DataFrame({"side": SIDE, "years": years}), y)
    predicted = model.predict_dist(pd.DataFrame({"side": [0, 1], "years": 1}))
    np.testing.assert_allclose(predicted.cdf(0), 0.5, atol=0.04)
    np.testing.assert_allclose(predicted.mean(), truth.mean() / 2, rtol=0.12)


@pytest.mark.parametrize(
    ("method", "truth"),
    [("binomial", Binomial(10, [0.08, 0.9])), ("beta_binomial", BetaBinomial(10, [0.6, 12], [1.2, 2]))],
)
def test_counts_out_of_n(method, truth):
    y = truth[SIDE].sample(random_state=0)
    predicted = fit(CountRegressor, method, y, bounds=(0, 10)).predict_dist(BOTH)
    every_count = np.arange(11)[:, None]
    np.testing.assert_allclose(predicted.pmf(every_count), truth.pmf(every_count), atol=0.03)
    np.testing.assert_allclose(predicted.std(), truth.std(), rtol=0.08)


def test_calibration_widens_a_binomial():
    truth = BetaBinomial(20, [3, 6], [5, 2])
    model = CountRegressor("binomial", bounds=(0, 20), effort="low", n_members=2, random_state=0)
    predicted = model.fit(X, truth[SIDE].sample(random_state=0)).predict_dist(BOTH)
    np.testing.assert_allclose(predicted.mean(), truth.mean(), rtol=0.04)
    np.testing.assert_allclose(predicted.std(), truth.std(), rtol=0.08)


@pytest.mark.parametrize("method", ["binomial", "beta_binomial", "binomial+mixture+zero_inflated"])
@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({}, r"upper bound, but there is none.*bounds=\(0, n\)"),
        ({"bounds": (0, None)}, "upper bound, but there is none"),
        ({"bounds": (0, 99.5)}, r"99\.5. Make it a whole number"),
        ({"bounds": (0, 99), "exposure": "years"}, "Leave out the exposure"),
    ],
)
def test_counts_out_of_n_need_n_and_no_exposure(method, settings, reason):
    with pytest.raises(InputError, match=reason):
        CountRegressor(method, **settings).fit(*exposed(2))


def test_a_mixture_finds_two_modes():
    random = rng()
    found = fit(Regressor, "mixture", random.choice([-3, 3], N, p=[0.3, 0.7]) + random.normal(0, 0.3, N)).predict_dist(
        BOTH
    )
    np.testing.assert_allclose(found.cdf([[-1.5], [1.5]]), 0.3, atol=0.04)
    np.testing.assert_allclose(found.mode(), 3, atol=0.15)


def exposed(rate):
    random = rng()
    years = np.exp(random.uniform(np.log(0.1), np.log(10), N))
    return pd.DataFrame({"side": SIDE, "years": years}), random.poisson(rate * years)


@pytest.mark.parametrize("method", COUNT_FAMILIES)
@pytest.mark.parametrize("rate", [2, 0.05])
@pytest.mark.slow
def test_the_mean_is_proportional_to_exposure(method, rate):
    table, y = exposed(rate)
    model = CountRegressor(method, exposure="years", effort="low", n_members=2, random_state=0).fit(table, y)
    asked = pd.DataFrame({"side": 1, "years": [0.01, 0.5, 1, 2, 50]})
    rates = model.predict_dist(asked).mean() / asked["years"]
    np.testing.assert_allclose(rates, rates[2], rtol=0.01)
    if "uvote" not in method:  # its weighted expert leans towards high counts by design
        assert rates[2] == pytest.approx(rate, rel=0.05 if rate > 1 else 0.25)
    assert evaluate(model, table, y).to_dict()["crps"] == pytest.approx(metrics.crps(y, model.predict_dist(table)))


@pytest.mark.slow
def test_exposure_of_ones_is_no_exposure():
    table, y = exposed(2)
    given = CountRegressor(exposure="years", effort="low", random_state=0).fit(table.assign(years=1), y)
    none = CountRegressor(effort="low", random_state=0).fit(table[["side"]], y)
    np.testing.assert_allclose(given.predict(table.assign(years=1)), none.predict(table), rtol=1e-4)


def test_bad_exposure_is_refused():
    table, y = exposed(2)
    for wrong in (0, -1, np.nan):
        with pytest.raises(InputError, match=r"'years' must be positive.*row 4"):
            CountRegressor(exposure="years").fit(table.assign(years=table["years"].mask(table.index == 3, wrong)), y)
    model = CountRegressor("poisson", exposure="years", effort="low").fit(table[:50], y[:50])
    with pytest.raises(InputError, match=r"no column 'years'.*exposure"):
        model.predict(table[["side"]])


@pytest.mark.parametrize(
    ("kind", "method", "bounds"),
    [(Regressor, method, (1, 5)) for method in ("auto", "uvote", "l1")]
    + [(CountRegressor, "ddpn", (1, 5))]
    + [(CountRegressor, "auto", bounds) for bounds in ((1, 5), (0, 1), (60, 70))],
)
@pytest.mark.slow
def test_nothing_falls_outside_the_bounds(kind, method, bounds):
    low, high = bounds
    x = rng().normal(size=(1500, 2))
    y = (low + (high - low) * (0.625 + 0.375 * x[:, 0] + 0.175 * x[:, 1])).clip(low, high)
    y = y.round() if kind is CountRegressor else y
    model = kind(method, bounds=bounds, effort="low", random_state=0).fit(x[:, :1], y)
    asked = np.linspace(-20, 20, 41)[:, None]
    found = model.predict_dist(asked)
    points = [model.predict(asked, point=point) for point in ("mean", "median", "mode", "vote")]
    points += [
        model.predict(asked, rare_focus=1),
        *model.predict_interval(asked, 0.999).T,
        found.sample(random_state=0),
    ]
    assert np.min(points) >= low and np.max(points) <= high
    assert not found.cdf(low - 0.001).any() and not found.sf(high).any()
    assert model.predict_dist([[1.5]]).sf(high - 0.001) > 0.5 or method in ("l1", "ddpn")


@pytest.mark.parametrize(
    ("rate", "bounds"),
    [(3, (0, 4)), (3, (2, None)), (1.6, (0, 1)), (68, (0, 65)), (68, (70, None))],
)
@pytest.mark.parametrize("method", ["poisson", "negative_binomial"])
@pytest.mark.slow
def test_a_count_on_a_bound_is_trained_as_censored(rate, bounds, method):
    y = rng().poisson(rate, N).clip(*bounds)
    found = fit(CountRegressor, method, y, np.ones((N, 1)), bounds=bounds).predict_dist([[1]])
    bound = bounds[1] or bounds[0]
    assert found.pmf(bound)[0] == pytest.approx((y == bound).mean(), abs=0.03)
    assert found.mean()[0] == pytest.approx(y.mean(), abs=0.1 * y.std())


def test_uvote_chooses_its_number_of_experts():
    def fitted(experts):
        return Regressor(f"uvote(experts={experts})", effort="low", n_members=1, random_state=0).fit(*amounts(400))

    scores = {experts: fitted(experts)._model.histories[-1].best_score for experts in (1, 2, 3, 4)}
    assert len(set(scores.values())) == 4
    assert fitted("auto")._model.recipe.heads.n_heads == min(scores, key=scores.get)


@pytest.mark.parametrize(
    "options", ["experts=1", "experts=6", "vote=inverse_scale", "uncertainty=false", "density=kde"]
)
def test_uvote_ablations_learn(options):
    model = Regressor(f"uvote({options})", effort="low", n_members=1, random_state=0).fit(*amounts(800))
    assert model.score(*amounts(500, seed=1)) > 0.7


def test_the_oracle_vote_is_for_evaluation_only():
    table, y = amounts(800)
    oracle, usual = (
        Regressor(f"uvote(vote={rule})", n_members=1, random_state=0).fit(table, y)
        for rule in ("oracle", "uncertainty")
    )
    assert evaluate(oracle, table, y).to_dict()["mae"] < evaluate(usual, table, y).to_dict()["mae"]
    with pytest.raises(InputError, match="evaluate and compare only"):
        oracle.predict(table)


def test_rare_focus_trades_common_rows_for_rare_ones():
    y, noise = rng().normal(size=(2, N))
    x, rare = (y + noise)[:, None], np.abs(y) > 2
    model = Regressor(effort="low", random_state=0).fit(x, y)
    errors = [np.abs(model.predict(x, rare_focus=power) - y) for power in (0, 0.5, 1)]
    assert np.diff([error[rare].mean() for error in errors]).max() < -0.1
    assert np.diff([error[~rare].mean() for error in errors]).min() > 0
    np.testing.assert_allclose(model.predict(x[:50], rare_focus=0), model.predict(x[:50], point="median"), atol=1e-6)
