"""A limit, a deductible, an exposure, trials, a constraint or an odd label leaves the default model's answers right."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tailwise import CountRegressor, Regressor, TailwiseWarning, load, metrics

pytestmark = pytest.mark.filterwarnings("ignore::tailwise.TailwiseWarning")
LOW = {"effort": "low", "random_state": 0}


def claims(shared, name):
    return pd.read_csv(shared / "claims" / name / "train.csv.gz")


@pytest.mark.parametrize("share", [0.11, 0.23])
def test_a_policy_limit_leaves_the_mean(share):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=1500)})
    y = np.exp(7 + X["x"] + 1.3 * rng.normal(size=1500))
    limit = np.quantile(y, 1 - share)
    model = Regressor(censored="cut", **LOW).fit(X.assign(cut=y >= limit), np.minimum(y, limit))
    found = model.predict_dist(X)
    assert found.mean().mean() == pytest.approx(np.exp(7 + X["x"] + 1.3**2 / 2).mean(), rel=0.3)
    assert found.limited_mean(limit).mean() == pytest.approx(np.minimum(y, limit).mean(), rel=0.03)


@pytest.mark.parametrize("seed", range(2))
def test_labels_near_zero_do_not_inflate_the_mean_beyond_a_limit(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=600)})
    truth = np.exp(X["x"] / 2)
    y = truth * rng.gamma(0.2, 5, 600)
    limit = np.quantile(y, 0.9)
    model = Regressor(censored="cut", random_state=seed).fit(X.assign(cut=y >= limit), np.minimum(y, limit))
    assert 0.7 < model.predict(X).mean() / truth.mean() < 4


@pytest.mark.slow
def test_real_claims_under_a_limit_keep_their_limited_mean(shared):
    X = claims(shared, "bemtpl_severity")
    y = X.pop("amount").clip(upper=10_000)
    model = Regressor(censored="cut", **LOW).fit(X.assign(cut=y == 10_000), y)
    assert model.predict_dist(X[:3000]).limited_mean(10_000).mean() == pytest.approx(y.mean(), rel=0.03)


@pytest.mark.slow
def test_real_claims_over_a_deductible_keep_their_layers(shared):
    X = claims(shared, "bemtpl_severity").query("amount > 500")
    y = X.pop("amount")
    found = Regressor(entry="over", **LOW).fit(X.assign(over=500), y).predict_dist(X[:2000]).given(above=500)
    assert found.mean().mean() == pytest.approx(y.mean(), rel=0.07)
    assert found.expected_excess(10_000).mean() == pytest.approx((y - 10_000).clip(0).mean(), rel=0.25)


@pytest.mark.slow
def test_the_layers_of_real_claims_cost_about_what_the_claims_did(shared):
    X = claims(shared, "bemtpl_severity")
    y = X.pop("amount")
    found = Regressor(random_state=0).fit(X, y).predict_dist(X[:2000])
    for deductible, error in ((2000, 0.05), (10_000, 0.1), (30_000, 0.5)):
        assert found.expected_excess(deductible).mean() == pytest.approx((y - deductible).clip(0).mean(), rel=error)


def test_a_deductible_leaves_the_layers_over_it():
    rng = np.random.default_rng(0)
    y = rng.permutation(stats.lognorm(1.4, scale=600).ppf((np.arange(4000) + 0.5) / 4000))
    y = y[y > 500]
    X = pd.DataFrame({"x": rng.normal(size=len(y)), "over": 500})
    found = Regressor(entry="over", **LOW).fit(X, y).predict_dist(X[:300]).given(above=500)
    assert found.mean().mean() == pytest.approx(y.mean(), rel=0.07)
    assert found.expected_excess(10_000).mean() == pytest.approx((y - 10_000).clip(0).mean(), rel=0.25)


@pytest.mark.parametrize("is_sum", [True, False])
def test_intervals_hold_at_every_exposure(is_sum):
    def table(n, seed):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame({"x": rng.uniform(size=n), "e": np.exp(rng.uniform(np.log(0.05), np.log(50), n))})
        return X, rng.gamma(10 * X["e"], 1 + 2 * X["x"]) if is_sum else X["e"] * rng.gamma(10, 1 + 2 * X["x"])

    model = Regressor(exposure="e", **LOW).fit(*table(2000, 0))
    X, y = table(6000, 1)
    low, high = model.predict_interval(X).T
    inside = pd.Series((low <= y) & (y <= high)).groupby(pd.cut(X["e"], [0, 0.2, 1, 5, 50]), observed=True).mean()
    np.testing.assert_allclose(inside, 0.9, atol=0.05)
    np.testing.assert_allclose(model.predict(X[:50]) / X["e"][:50], model.predict(X[:50].assign(e=1.0)), rtol=1e-9)


def test_a_refund_leaves_the_price_of_a_day():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=4000), "years": rng.uniform(0.1, 1, 4000)})
    y = (rng.random(4000) < 0.15 * X["years"]) * rng.lognormal(6 + X["x"] / 3, 1.2)
    y[0] = -50
    model = Regressor(exposure="years", **LOW).fit(X, y)
    day, half, year = (model.predict(X[:500].assign(years=years)).mean() for years in (1 / 365, 0.5, 1.0))
    assert [365 * day, 2 * half] == pytest.approx([year, year], rel=1e-9)
    assert year == pytest.approx(y.sum() / X["years"].sum(), rel=0.07)
    assert model.predict_dist(X[:500].assign(years=0.5)).sf(0).mean() == pytest.approx(0.075, abs=0.012)


def test_a_larger_claim_raises_the_price_and_leaves_the_other_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 2))
    y = rng.lognormal(7 + X[:, 0] / 4, 1)
    usual = Regressor(**LOW).fit(X, y).predict_quantiles(X[:500], [0.05, 0.5, 0.95])
    for claim in (1.2e6, 1e9):
        y[417] = claim
        with pytest.warns(TailwiseWarning, match="row 418.*--missing"):
            model = Regressor(**LOW).fit(X, y)
        assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.008)
        assert np.abs(model.predict_quantiles(X[:500], [0.05, 0.5, 0.95]) / usual - 1).mean() < 0.04


def test_a_large_fleet_is_no_outlier():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=600), "cars": np.r_[2000, 2000, rng.uniform(0.5, 1.5, 598)]})
    with warnings.catch_warnings(action="error"):
        model = CountRegressor(exposure="cars", **LOW).fit(X, rng.poisson(2 * X["cars"]))
    assert model.predict(X[:2]) == pytest.approx([4000, 4000], rel=0.06)


@pytest.mark.parametrize("increasing", [None, "x"])
def test_trials_take_extra_zeros_and_a_constraint(increasing):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(size=2000), "n": rng.integers(5, 40, 2000)})
    y = rng.binomial(X["n"], 0.5 + 0.3 * X["x"]) * (rng.random(2000) > 0.4)
    model = CountRegressor(trials="n", increasing=increasing, **LOW).fit(X, y)
    found = model.predict_dist(pd.DataFrame({"x": [0.05, 0.5, 0.95], "n": 30}))
    assert found.mean() == pytest.approx([9.3, 11.7, 14.1], rel=0.1)
    assert found.pmf(0) == pytest.approx([0.4] * 3, abs=0.06)


def test_a_binomial_predicts_its_mean():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(size=600), "n": rng.integers(5, 40, 600)})
    y = rng.binomial(X["n"], 0.5 + 0.3 * X["x"]) * (rng.random(600) > 0.4)
    model = CountRegressor("binomial", trials="n", **LOW).fit(X, y)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.08)


@pytest.mark.slow
def test_very_many_trials():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(size=300), "n": rng.integers(1000, 440_000, 300)})
    chance = 0.3 + 0.2 * X["x"]
    y = rng.binomial(X["n"], rng.beta(200 * chance, 200 * (1 - chance)))
    model = CountRegressor(trials="n", **LOW).fit(X, y)
    assert np.abs(model.predict(X[:200]) / (X["n"] * chance)[:200] - 1).mean() < 0.02
    assert metrics.coverage(y[:200], *model.predict_interval(X[:200]).T) == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize("other", [20, 0, "spike"])
@pytest.mark.slow
def test_a_constrained_column_moves_the_chance_of_a_mode_a_zero_or_a_spike(other):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(size=2000), "z": rng.normal(size=2000)})
    low = rng.normal(20, 3, 2000) if other == 20 else np.full(2000, 20.0 if other else 0.0)
    y = np.where(rng.random(2000) < 0.05 + 0.85 * X["x"], rng.normal(100, 5, 2000), low)
    model = Regressor(increasing="x", random_state=0).fit(X, y)
    x = np.array([0.05, 0.5, 0.95])
    chance = 0.05 + 0.85 * x
    found = model.predict_dist(pd.DataFrame({"x": x, "z": 0.0}))
    assert found.sf(60) == pytest.approx(chance, abs=0.1 if other == "spike" else 0.07)
    assert found.mean() == pytest.approx(100 * chance + low.mean() * (1 - chance), abs=8 if other == "spike" else 6)
    sweep = model.predict_dist(pd.DataFrame({"x": np.linspace(-0.5, 1.5, 60), "z": 0.3}))
    assert np.diff(sweep.cdf(np.array([0, 10, 19.9, 20, 25, 60, 95, 100, 110])[:, None])).max() < 1e-12


@pytest.mark.parametrize("method", ["auto", "linear"])
def test_one_censored_row_leaves_a_linear_fit(method):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(700, 30))).add_prefix("x")
    mean = X.to_numpy() @ rng.normal(size=30) / 4
    y = rng.normal(mean, 0.5)[:200]
    plain = Regressor(method, **LOW).fit(X[:200], y)
    censored = Regressor(method, censored="cut", **LOW).fit(X[:200].assign(cut=np.arange(200) == 0), y)
    errors = [np.sqrt(np.mean((model.predict(X[200:]) - mean[200:]) ** 2)) for model in (plain, censored)]
    assert errors[0] < 0.26 and errors[1] < 1.1 * errors[0]


def test_a_linear_model_of_censored_labels_is_tobit():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=1500)})
    y = rng.normal(2 * X["x"])
    model = Regressor("linear", censored="cut", **LOW).fit(X.assign(cut=y > 0.5), np.minimum(y, 0.5))
    found = model.predict_dist(pd.DataFrame({"x": [-1.0, 1.0]}))
    assert [*found.mean(), *found.std()] == pytest.approx([-2, 2, 1, 1], abs=0.15)


def test_a_distant_bound_leaves_the_tail_and_a_calibrated_model_opens(tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3500, 2))
    y = 1000 * np.exp(X[:, 0] / 2) * stats.pareto(1.5).rvs(3500, random_state=rng)
    free, bounded = (Regressor(bounds=bounds, **LOW).fit(X[:3000], y[:3000]) for bounds in (None, (0, 1e12)))
    far = [model.predict_quantiles(X[:200], [0.5, 0.999]) for model in (free, bounded)]
    np.testing.assert_allclose(*far, rtol=1e-3)
    free.calibrate(X[3000:], y[3000:]).save(tmp_path / "m")
    intervals = load(tmp_path / "m").predict_interval(X[3000:])
    assert np.isfinite(intervals).all() and metrics.coverage(y[3000:], *intervals.T) == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize(("a", "b", "most"), [(31, 2, 0.02), (15, 1, 0.04)], ids=["a peak near 1", "a peak at 1"])
def test_shares_near_one_stay_under_it(a, b, most):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 2))
    assert Regressor(**LOW).fit(X, rng.beta(a, b, 800)).predict_dist(X).sf(1).mean() < most


def test_five_rows_of_a_level_far_above_the_rest_are_learned():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(-2, 2, 1500), "kind": ["rare"] * 5 + [*rng.choice(list("abc"), 1495)]})
    y = 15 + 3 * np.sin(2 * X["x"]) + rng.normal(size=1500) + 40 * (X["kind"] == "rare")
    assert Regressor(random_state=0).fit(X, y).predict(X[:5]).mean() == pytest.approx(y[:5].mean(), rel=0.2)


@pytest.mark.parametrize("seed", range(2))
def test_a_few_rows_of_a_far_code_get_it_and_leave_the_other_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.lognormal(0, 0.5, (800, 1)) + rng.normal(0, 0.1, (800, 6))
    y = 8 * X[:, 0] ** 2
    X[:8, :5], y[:8] = -200, -200
    errors = np.abs(Regressor(random_state=seed).fit(X[:300], y[:300]).predict(X) - y)
    assert errors[:8].max() < 100
    assert np.median(errors[300:]) < 0.3


@pytest.mark.parametrize("seed", range(2))
def test_the_means_of_a_very_skewed_gamma_add_up(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(2300, 5))
    y = np.exp(X[:, 0] / 2) * rng.gamma(0.1, 10, 2300)
    X, y = X[:300], y[:300]
    assert Regressor(random_state=seed).fit(X, y).predict(X).mean() == pytest.approx(y.mean(), rel=0.15)


def test_a_light_segments_total_owes_nothing_to_a_heavy_ones_tail():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"kind": np.where(rng.random(4000) < 0.85, "glass", "injury"), "x": rng.normal(size=4000)})
    y = np.where(X["kind"] == "glass", rng.gamma(6, 70, 4000), 3000 * stats.pareto(1.5).rvs(4000, random_state=rng))
    total = Regressor(**LOW).fit(X, y).predict_total(X, by="kind")["glass"]
    n = (X["kind"] == "glass").sum()
    assert total.mean() == pytest.approx(420 * n, rel=0.04)
    assert 0.7 < (total.ppf(0.995) - total.mean()) / (2.576 * 70 * np.sqrt(6 * 2 * n)) < 2


def test_three_claims_give_a_total_that_allows_them():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y = np.zeros(2000)
    y[[5, 700, 1400]] = 800, 2500, 12_000
    total = Regressor(**LOW).fit(X, y).predict_total(X)
    low, high = total.interval(0.9)
    assert low < y.sum() < high and total.mean() == pytest.approx(y.sum(), rel=0.4)


@pytest.mark.parametrize("seed", range(2))
def test_a_light_tail_has_a_deviation_and_no_warning(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 2))
    with warnings.catch_warnings(action="error"):
        model = Regressor(**LOW).fit(X, rng.normal(12 + 3 * X[:, 0], 2))
    assert np.median(model.predict_dist(X).std()) == pytest.approx(2, rel=0.2)


def test_a_table_with_no_signal_gets_flat_prices():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2500, 8))
    means = Regressor(**LOW).fit(X[:2000], rng.lognormal(7, 1.3, 2000)).predict(X[2000:])
    assert means.std() < 0.05 * means.mean()


def test_a_mean_on_the_log_scale_grows_slowly_outside_the_training_range():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 2))
    y = rng.lognormal(2 * X[:, 0], 0.3)
    assert Regressor(**LOW).fit(X, y).predict([[10.0, 0.0]]) < 30 * y.max()


def test_the_name_of_auto_has_no_case():
    X = np.random.default_rng(0).normal(size=(60, 2))
    assert np.array_equal(*(Regressor(name, **LOW).fit(X, X[:, 0]).predict(X) for name in ("Auto", "auto")))


@pytest.mark.parametrize("seed", range(2))
def test_counts_with_no_noise_get_no_spread(seed):
    model = CountRegressor(effort="low", random_state=seed).fit([[0], [1]] * 20, [1, 5] * 20)
    assert model.predict_quantiles([[0], [1]], [0.1, 0.9]).tolist() == [[1, 1], [5, 5]]


def test_a_strong_signal_on_the_log_scale_is_no_heavy_tail():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    with warnings.catch_warnings(action="error"):
        Regressor(**LOW).fit(X, np.exp(3 - 0.5 * X[:, 0] + 0.3 * rng.normal(size=600)))
