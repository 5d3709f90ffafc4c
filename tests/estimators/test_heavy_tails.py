"""Under the defaults, means add up, and far quantiles and totals hold, on labels whose true distribution is known."""

import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from tables import QUICK

from tailwise import CountRegressor, Regressor, TailwiseWarning, load
from tailwise._data.observations import Observations
from tailwise._math.newton import Quadratic, minimise
from tailwise._methods.families.calibration import WaringTail
from tailwise._training.tails import _fit_waring
from tailwise.distributions import Poisson

NOISES = {
    "log-normal 1": stats.lognorm(1),
    "log-normal 1.5": stats.lognorm(1.5),
    "log-normal 2": stats.lognorm(2),
    "Pareto 1.5": stats.pareto(1.5),
    "Pareto 2.5": stats.pareto(2.5),
}
FRESH = np.random.default_rng(99).normal(size=(2000, 2))


def scale(X):
    return 1000 * np.exp(X[:, 0] / 2)


@cache
def fitted(noise, seed=0, zeros=0.0):
    rng = np.random.default_rng([seed, *noise.encode()])
    X = rng.normal(size=(3000, 2))
    y = scale(X) * NOISES[noise].rvs(3000, random_state=rng) * (rng.random(3000) >= zeros)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TailwiseWarning)
        return Regressor(random_state=seed).fit(X, y), X, y


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.slow
def test_the_means_add_up_and_no_quantile_is_negative(noise):
    model, X, y = fitted(noise)
    assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.02)
    assert model.predict_quantiles(FRESH[:200], [1e-6]).min() > 0


def test_the_far_quantile_is_passed_about_once_in_a_thousand():
    X = FRESH[:300]
    chances = [NOISES[name].sf(fitted(name)[0].predict_quantiles(X, [0.999])[:, 0] / scale(X)) for name in NOISES]
    assert 0.5 < 1000 * np.mean(chances) < 2


def test_the_interval_of_a_total_holds():
    held = []
    for noise in ("log-normal 1", "log-normal 1.5", "log-normal 2", "Pareto 2.5"):
        totals = NOISES[noise].rvs((400, len(FRESH)), random_state=0) @ scale(FRESH)
        low, high = fitted(noise)[0].predict_total(FRESH).interval(0.9)
        held.append(np.mean((totals >= low) & (totals <= high)))
    assert 0.8 < np.mean(held) < 0.98


@pytest.mark.slow
def test_there_is_no_cliff_at_a_tenth_of_zeros():
    answers = []
    for zeros in (0.08, 0.12):
        model, X, y = fitted("log-normal 1.5", zeros=zeros)
        assert model.predict(X).sum() == pytest.approx(y.sum(), rel=0.02)
        assert model.predict_dist(FRESH[:300]).pmf(0).mean() == pytest.approx(zeros, abs=0.02)
        answers.append(np.median(model.predict_quantiles(FRESH[:300], [0.5, 0.99]), axis=0))
    assert answers[0] == pytest.approx(answers[1], rel=0.2)


def test_a_saved_model_keeps_its_tail_and_its_level(tmp_path):
    model = fitted("Pareto 2.5")[0]
    model.save(tmp_path / "model")
    again = load(tmp_path / "model")
    assert max(model._model.pool.steps) > 9
    assert np.array_equal(again.predict(FRESH[:50]), model.predict(FRESH[:50]))
    assert again.predict_total(FRESH[:50]).ppf(0.995) == model.predict_total(FRESH[:50]).ppf(0.995)


def test_a_mean_that_may_not_exist_is_warned_of():
    rng = np.random.default_rng(0)
    with pytest.warns(TailwiseWarning, match="mean may not exist"):
        Regressor(**QUICK).fit(rng.normal(size=(3000, 1)), 1 + rng.pareto(0.9, 3000))


def test_both_tails_of_signed_labels():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 1))
    model = Regressor(**QUICK).fit(X, X[:, 0] + rng.standard_t(2.5, 4000))
    chances = stats.t(2.5).sf(np.abs(model.predict_quantiles(X[:200], [0.001, 0.999]) - X[:200])).mean(0)
    assert chances.min() > 0.0003 and chances.max() < 0.0025


@pytest.mark.parametrize("seed", [0, 3])
def test_a_second_mode_is_not_taken_for_a_tail(seed):
    """The true quantile is about 27,400."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=1500)
    y = 3000 + 9000 * x + rng.normal(0, 30, 1500) + (rng.random(1500) < 0.1) * rng.uniform(8000, 20_000, 1500)
    far = Regressor(random_state=0).fit(x[:, None], y).predict_quantiles(x[:200, None], [0.999])
    assert 20_000 < np.median(far) < 1.7 * y.max()


@pytest.mark.parametrize("method", ["hurdle", "auto"])
def test_a_total_agrees_with_its_rows(method):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=4000), "years": rng.uniform(0.1, 1, 4000)})
    y = (rng.random(4000) < 0.15 * X["years"]) * rng.lognormal(6 + X["x"] / 3, 1.6)
    model = Regressor(method, exposure="years", effort="low", n_members=1, random_state=0).fit(X, y)
    total = model.predict_total(X[:1500])
    assert total.mean() == pytest.approx(model.predict(X[:1500]).sum())

    levels = [0.005, 0.05, 0.5, 0.95]
    of_rows = np.quantile(model.predict_dist(X[:1500]).sample(3000, 0).sum(1), levels)
    model._model = replace(model._model, spread=replace(model._model.spread, level_sd=0.0))
    assert model.predict_total(X[:1500]).ppf(levels) == pytest.approx(of_rows, rel=0.07)
    assert total.ppf(0.05) < of_rows[1] and total.ppf(0.95) > of_rows[3]  # by the doubt about the level


def test_a_long_tailed_total_is_as_likely_to_pass_the_fitted_mean_as_not():
    """Most totals are under the mean, and so was the training rows', to which the mean is fitted."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(90, 1))
    y = rng.permutation(stats.lognorm(2).ppf((np.arange(90) + 0.5) / 90))
    total = Regressor(**QUICK).fit(X, y).predict_total(X)
    assert total.cdf(total.mean()) == pytest.approx(0.5, abs=0.05)


def test_a_tail_that_few_rows_show_goes_on_beyond_them():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 1))
    y = rng.permutation(stats.zipf(2, loc=-1).ppf((np.arange(80) + 0.5) / 80))
    assert CountRegressor(**QUICK).fit(X, y).predict_dist(X).sf(10 * y.max()).min() > 1e-6


def test_totals_by_several_columns():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"region": rng.choice(["n", "s"], 300), "fuel": rng.choice(["gas", "oil", "wood"], 300)})
    model = CountRegressor(**QUICK).fit(X, rng.poisson(1 + (X["region"] == "n")))
    totals = model.predict_total(X, by=["region", "fuel"])
    expected = X.assign(mean=model.predict(X)).groupby(["region", "fuel"])["mean"].sum()
    assert {key: float(total.mean()) for key, total in totals.items()} == pytest.approx(expected.to_dict())


def test_counts_that_heap_keep_their_round_numbers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    y = rng.poisson(10 * np.exp(X[:, 0] / 5))
    y = np.where(rng.random(3000) < 0.3, 5 * np.round(y / 5), y)
    distribution = CountRegressor(**QUICK).fit(X, y).predict_dist(X[:500])
    assert np.mean(y == 10) > 0.2
    for value in (9, 10, 15):
        assert distribution.pmf(value).mean() == pytest.approx(np.mean(y == value), abs=0.02)


def test_a_fixed_settlement_keeps_its_probability():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 2))
    y = np.where(rng.random(3000) < np.where(X[:, 1] > 0, 0.3, 0.05), 1172.0, rng.lognormal(7, 1.2, 3000))
    distribution = Regressor(**QUICK).fit(X, y).predict_dist([[0, 1], [0, -1]])
    assert distribution.cdf(1172) - distribution.cdf(1171.99) == pytest.approx([0.3, 0.05], abs=0.05)


def test_one_wild_count_is_named_and_spoils_no_other_row():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    y = rng.poisson(3 * np.exp(X[:, 0] / 3))
    without = CountRegressor(**QUICK).fit(np.delete(X, 417, 0), np.delete(y, 417))
    y[417] = 99_999
    with pytest.warns(TailwiseWarning, match=r"99,?999") as caught:
        model = CountRegressor(**QUICK).fit(X, y)
    assert len(caught) == 1 and "row 418" in str(caught[0].message)
    assert np.abs(np.subtract(*(one.predict_quantiles(X, [0.05, 0.5, 0.95]) for one in (model, without)))).mean() < 0.2
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.1)


def test_fit_prints_its_balance(run):
    _, X, y = fitted("log-normal 1")
    pd.DataFrame({"x": X[:500, 0], "cost": y[:500]}).to_csv("costs.csv", index=False)
    status, out, _ = run("fit", "costs.csv", "--target", "cost", "--out", "model", "--effort", "low")
    balance = load("model").predict(pd.DataFrame({"x": X[:500, 0]})).sum() / y[:500].sum()
    assert status == 0 and f"{balance:.3f}" in out


def test_rows_whose_means_are_far_too_small_give_the_others_no_vast_tail():
    y = np.random.default_rng(0).poisson(10, 1000).astype(float)
    means = np.where(np.arange(1000) < 25, 0.02, 10.0)
    (tail,) = _fit_waring(Poisson(means), means[:, None], Observations.of(y))
    assert tail.weight * tail.ratio < 0.25


def test_means_that_cannot_be_balanced_are_named(monkeypatch):
    tail = WaringTail(weight=0.025, ratio=400.0, index=3.0)
    monkeypatch.setattr("tailwise._training.tails._fit_waring", lambda *_: [tail])
    rng = np.random.default_rng(0)
    with pytest.warns(TailwiseWarning, match="add up to 5.. times"):
        CountRegressor("poisson+tails+linear", random_state=0).fit(rng.normal(size=(200, 1)), rng.poisson(10, 200))


def test_a_tail_that_thins_out_starts_further_out():
    """One claim in 50 is large, but with a short tail of its own. A nearer Pareto tail made the top layer too dear."""
    rng = np.random.default_rng(0)
    small, large = stats.lognorm(0.8, scale=0.6), stats.expon(8, 13)
    y = rng.permutation(np.r_[small.ppf((np.arange(5880) + 0.5) / 5880), large.ppf((np.arange(120) + 0.5) / 120)])
    X = rng.normal(size=(len(y), 2))
    found = Regressor(effort="low", random_state=0).fit(X, y).predict_dist(X[:200])
    layer = (found.limited_mean(50) - found.limited_mean(10)).mean()
    assert layer == pytest.approx(0.02 * 13 * (large.sf(10) - large.sf(50)), rel=0.1)
    assert found.expected_excess(50).mean() < 2 * 0.02 * 13 * large.sf(50)


def test_the_pools_search_goes_on_after_a_step_that_overshoots_to_a_like_cost():
    def expand(x):
        """Within 2 of the least cost, the curvature is about half the true one."""
        return Quadratic(500 * float(x @ x), 1000 * x, np.array([[1000.0 if abs(x[0]) > 2 else 487.85]]))

    assert abs(minimise(expand, np.array([2.9]), lambda: True, 1.0)[0]) < 0.5  # it goes to 0.9, then to -0.9
