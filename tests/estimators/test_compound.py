"""`Compound`, on a simulated book whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import tailwise
from tailwise import Compound, CountRegressor, InputError, Regressor, TailwiseWarning, distributions

SIGMA = 1.2


def book(n, seed):
    """Policies, with each one's true rate and true median claim."""
    rng = np.random.default_rng(seed)
    policies = pd.DataFrame({"age": rng.uniform(20, 80, n), "area": rng.choice(["a", "b", "c"], n, p=[0.6, 0.3, 0.1])})
    policies["years"] = rng.uniform(0.2, 2, n)
    rate = policies["years"] * np.exp(-0.01 * (policies["age"] - 20)) * np.where(policies["area"] == "b", 1.5, 1)
    return policies, rate.to_numpy(), np.where(policies["area"] == "c", 2000.0, 1000.0)


def claims_of(rate, median, seed):
    rng = np.random.default_rng(seed)
    owners = np.repeat(np.arange(len(rate)), rng.poisson(rate))
    return owners, median[owners] * rng.lognormal(0, SIGMA, len(owners))


def fit(n, seed):
    policies, rate, median = book(n, seed)
    owners, sizes = claims_of(rate, median, seed)
    frequency = CountRegressor("poisson+linear", exposure="years", random_state=0)
    frequency.fit(policies, pd.Series(np.bincount(owners, minlength=n), name="claims"))
    # In another order, so that the two models number the levels differently.
    kept = np.flatnonzero((policies["area"].to_numpy()[owners] != "a") | (np.arange(len(owners)) % 3 == 0))
    severity = Regressor("log_normal+linear", random_state=0)
    return Compound(frequency, severity.fit(policies[["area"]].iloc[owners[kept]], pd.Series(sizes[kept], name="cost")))


@pytest.fixture(scope="module")
def cost():
    return fit(12_000, 0)


def test_the_premium_is_the_rate_times_the_mean_payment(cost):
    X, rate, median = book(200, 1)
    X = X.assign(cap=np.where(X["age"] > 50, 3000, np.nan))
    sizes = cost.severity.predict_dist(X)
    counts = cost.frequency.predict(X, point="mean")
    np.testing.assert_allclose(cost.predict(X), counts * sizes.mean(), rtol=1e-9)
    layer = sizes.limited_mean(500 + X["cap"].fillna(np.inf)) - sizes.limited_mean(500)
    np.testing.assert_allclose(cost.predict(X, deductible=500, limit="cap"), counts * layer, rtol=1e-7)
    np.testing.assert_allclose(cost.predict(X), rate * median * np.exp(SIGMA**2 / 2), rtol=0.13)
    assert not cost.predict(X, limit=0).any()


def test_a_policys_distribution_agrees_with_draws_from_its_two_models(cost):
    X = book(3, 1)[0]
    found = cost.predict_dist(X, deductible=300, limit=8000)
    n_claims = cost.frequency.predict_dist(X).sample(200_000, 0).astype(int)
    for row in range(3):
        sizes = cost.severity.predict_dist(X)[row].sample(n_claims[:, row].sum(), 1)
        paid = np.bincount(np.repeat(np.arange(200_000), n_claims[:, row]), (sizes - 300).clip(0, 8000), 200_000)
        at = np.array([0, 500, 3000, 7999, 8000, 12_000])
        np.testing.assert_allclose(found[row].cdf(at), (paid[:, None] <= at).mean(0), atol=0.004)
        assert found[row].std() == pytest.approx(paid.std(), rel=0.02)
        assert found[row].crps(900) == pytest.approx(distributions.Empirical(paid).crps(900), rel=0.02)
    np.testing.assert_allclose(cost.predict_quantiles(X[1:2], [0.99], deductible=300, limit=8000), found[1].ppf(0.99))
    assert cost.predict_uncertainty(X, deductible=300, limit=8000).total == pytest.approx(found.var())


def test_a_total_agrees_with_a_simulation_where_the_models_are_sure(cost, monkeypatch):
    monkeypatch.setattr("tailwise._model.fitted.Model.n_effective", 1e12)
    X = book(300, 2)[0]
    total = cost.predict_total(X, deductible=200, limit=20_000)
    assert total.mean() == pytest.approx(cost.predict(X, deductible=200, limit=20_000).sum())
    rng = np.random.default_rng(0)
    rate = cost.frequency.predict(X, point="mean")
    pool = cost.severity.predict_dist(X)[rng.choice(300, 2000, p=rate / rate.sum())].sample(1000, rng)
    n_claims = rng.poisson(rate.sum(), 40_000)
    paid = np.add.reduceat(
        rng.choice((pool.ravel() - 200).clip(0, 20_000), n_claims.sum()), n_claims.cumsum() - n_claims
    )
    levels = [0.005, 0.5, 0.95, 0.995, 0.999]
    np.testing.assert_allclose(total.ppf(levels), np.quantile(paid, levels), rtol=0.025)


def test_totals_keep_the_models_uncertainty_and_segments_have_their_own(cost):
    X = book(30_000, 3)[0]
    whole, by_area = cost.predict_total(X), cost.predict_total(X, by="area")
    alone = np.sqrt(cost.predict_uncertainty(X).total.sum())
    assert 1.5 * alone < whole.std() < 3.5 * alone  # the book is over twice the training rows
    assert sum(total.mean() for total in by_area.values()) == pytest.approx(whole.mean())
    assert by_area["c"].std() / by_area["c"].mean() > 1.5 * whole.std() / whole.mean()
    layer = (1.05 * whole).limited_mean([1.05 * whole.ppf(0.9), 1.05 * whole.ppf(0.99)])
    assert 0 < layer[1] - layer[0] < 0.1 * 1.05 * (whole.ppf(0.99) - whole.ppf(0.9))


@pytest.mark.slow
def test_totals_hold_over_many_books():
    ranks = []
    for seed in range(60):
        X, rate, median = book(3000, 1000 + seed)
        ranks.append(fit(1500, seed).predict_total(X).cdf(claims_of(rate, median, seed)[1].sum()))
    assert np.mean(np.abs(np.array(ranks) - 0.5) < 0.45) >= 0.8 and stats.kstest(ranks, "uniform").pvalue > 0.01


def test_it_is_saved_evaluated_and_explained(cost, tmp_path):
    X, rate, median = book(150, 4)
    y = np.bincount(*claims_of(rate, median, 4), 150)
    cost.save(tmp_path / "m")
    again = tailwise.load(tmp_path / "m")
    np.testing.assert_array_equal(again.predict_interval(X[:9], limit=5000), cost.predict_interval(X[:9], limit=5000))
    assert again.frequency.get_params() == cost.frequency.get_params()
    scores = tailwise.evaluate(again, X, y).to_dict()
    assert scores["crps"] == pytest.approx(cost.predict_dist(X).crps(y).mean())
    assert scores["balance"] == pytest.approx(cost.predict(X).sum() / y.sum())
    why = tailwise.explain(cost, X[:4], X[:30])
    np.testing.assert_allclose(why.base + why.parts.sum(axis=1), cost.predict(X[:4]))
    found = tailwise.relativities(cost, X).set_index(["column", "level"]).loc["area"]
    assert (found["lower"] <= [1, 1.5, 2]).all() and (found["upper"] >= [1, 1.5, 2]).all()
    assert (found["upper"] < 1.25 * found["lower"]).all()


def test_the_command_line(cost, run):
    X, rate, median = book(40, 5)
    X.assign(cap=2000, paid=np.bincount(*claims_of(rate, median, 5), 40)).to_csv("t.csv", index=False)
    cost.frequency.save("f")
    cost.severity.save("s")
    assert run("compound", "f", "s", "--out", "m", "--target", "paid")[0] == 0
    assert run("predict", "m", "t.csv", "--out", "p.csv", "--deductible", "100", "--limit", "cap")[0] == 0
    np.testing.assert_allclose(pd.read_csv("p.csv")["mean"], cost.predict(X, deductible=100, limit=2000), rtol=1e-6)
    assert run("predict", "m", "t.csv", "--out", "p.csv", "--total-by", "area", "--quantiles", "0.995")[0] == 0
    totals = pd.read_csv("p.csv").set_index("area")
    assert totals.loc["b", "q0.995"] == pytest.approx(cost.predict_total(X, "area")["b"].ppf(0.995), rel=1e-5)
    assert json.loads(run("evaluate", "m", "t.csv", "--json")[1])["rows"] == 40
    assert run("explain", "m", "t.csv", "--out", "e.csv")[0] == 0
    assert json.loads(run("inspect", "m", "--json")[1])["severity"]["coefficients"]["link"] == "log"
    for words, named in (
        (["compound", "s", "f", "--out", "x"], "model of counts"),
        (["compound", "m", "s", "--out", "x"], "compound of two"),
        (["predict", "f", "t.csv", "--out", "x.csv", "--limit", "5"], "--layer"),
        (["predict", "m", "t.csv", "--out", "x.csv", "--limit", "cup"], "'cap'"),
        (["export", "m", "--out", "x.onnx"], "compound of two"),
        (["calibrate", "m", "t.csv", "--out", "x"], "compound of two"),
    ):
        status, _, error = run(*words)
        assert status == 2 and named in error


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda cost, X: cost.predict(X, limit=-1), "limit must be a number, zero or more"),
        (lambda cost, X: cost.predict(X, deductible=np.nan), "deductible must be"),
        (lambda cost, X: cost.predict(X.assign(d=[0, -5, 0]), deductible="d"), r"negative \(first: row 2"),
        (lambda cost, X: cost.predict(X.drop(columns="area")), "no column 'area'"),
        (lambda cost, X: cost.predict(X, limit="area"), "must hold amounts"),
        (lambda cost, X: Compound(cost.severity, cost.severity), "model of counts"),
        (lambda cost, X: Compound(cost, cost.severity), "fitted CountRegressor"),
    ],
)
def test_bad_input_is_named(cost, ask, words):
    with pytest.raises(InputError, match=words):
        ask(cost, book(3, 0)[0])


def test_a_limit_within_what_censored_claims_showed_needs_no_warning(cost):
    X = pd.DataFrame({"z": np.random.default_rng(0).normal(size=300)})
    sizes = np.random.default_rng(1).lognormal(7, 1, 300)
    severity = Regressor("log_normal+linear", censored="capped").fit(
        X.assign(capped=sizes > 2000), sizes.clip(max=2000)
    )
    capped = Compound(cost.frequency, severity)
    rows = book(3, 0)[0].assign(z=0.0)
    with np.testing.assert_no_warnings():
        capped.predict(rows, limit=2000)
    with pytest.warns(TailwiseWarning, match="followed to"):
        capped.predict(rows)


def test_claims_that_were_reported_over_a_deductible_give_the_whole_premium(tmp_path):
    policies, rate, median = book(8000, 3)
    policies["excess"] = np.where(policies["age"] > 50, 1500, np.where(policies["age"] > 35, 500, np.nan))
    excess = policies["excess"].fillna(0).to_numpy()
    owners, sizes = claims_of(rate, median, 3)
    is_reported = sizes > excess[owners]
    owners, sizes = owners[is_reported], sizes[is_reported]
    counts = np.bincount(owners, minlength=len(policies))
    frequency = CountRegressor("poisson+linear", exposure="years", random_state=0).fit(policies, counts)
    severity = Regressor("log_normal", entry="excess", effort="low", random_state=0)
    Compound(frequency, severity.fit(policies[["area", "excess"]].iloc[owners], sizes)).save(tmp_path / "m")
    cost = tailwise.load(tmp_path / "m")
    paid = (sizes - excess[owners]).sum()
    assert cost.predict(policies, deductible="excess").sum() == pytest.approx(paid, rel=0.05)
    assert cost.predict(policies).sum() == pytest.approx(sizes.sum(), rel=0.05)
    low, high = cost.predict_total(policies, deductible="excess").interval()
    assert 0.85 * paid < low < paid < high < 1.15 * paid
    with pytest.raises(InputError, match="'excess'"):
        cost.predict(policies.drop(columns="excess"))
