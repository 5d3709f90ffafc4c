"""Fits to labels that are censored, truncated or out of some trials."""

import json
import warnings

import numpy as np
import pandas as pd
import pictures
import pytest
from scipy import stats
from tables import BRIEF, QUICK, amounts, configured, counts, features, signal

from tailwise import CountRegressor, InputError, Regressor, TailwiseWarning, evaluate, load, metrics


def rng():
    return np.random.default_rng(5)


def cut_short(y, share=0.5):
    """The labels as they are seen, and whether each was cut."""
    limit = np.where(rng().random(len(y)) < share, np.random.default_rng(6).permutation(y), np.inf)
    return np.minimum(y, limit), y >= limit


def constant(n, **columns):
    return pd.DataFrame({"x": np.ones(n)} | columns)


@pytest.mark.parametrize(("kind", "table"), [(Regressor, amounts), (CountRegressor, counts)])
def test_a_quarter_cut_short_costs_little(kind, table, tmp_path):
    (X, y), (fresh, truth) = table(2000), table(1500, seed=1)
    seen, is_cut = cut_short(y)
    kind(censored="cut", **QUICK).fit(X.assign(cut=is_cut), seen).save(tmp_path / "m")
    found = load(tmp_path / "m").predict_dist(fresh)
    assert 0.2 < is_cut.mean() < 0.3 and seen.mean() < 0.85 * y.mean()
    assert found.mean().mean() == pytest.approx(truth.mean(), rel=0.035)
    assert metrics.crps(truth, found) < 1.05 * metrics.crps(truth, kind(**QUICK).fit(X, y).predict_dist(fresh))
    assert (np.abs(metrics.pit(truth, found) - 0.5) < 0.45).mean() == pytest.approx(0.9, abs=0.03)


def test_at_least_and_more_than_differ_by_one_count():
    y = rng().poisson(2, 3000)
    at_least = CountRegressor("poisson", censored="f", **QUICK).fit(constant(3000, f=y >= 2), y.clip(max=2))
    more_than = CountRegressor("poisson", event="f", **QUICK).fit(constant(3000, f=y <= 2), y.clip(max=2))
    for model in (at_least, more_than):
        assert model.predict_dist(constant(1)).pmf(0)[0] == pytest.approx(np.exp(-2), abs=0.015)


def test_with_none_censored_it_is_the_ordinary_fit_and_with_all_it_is_refused():
    X, y = amounts(200)
    model = Regressor(censored="cut", **QUICK)
    np.testing.assert_array_equal(model.fit(X.assign(cut="no"), y).predict(X), Regressor(**QUICK).fit(X, y).predict(X))
    with pytest.raises(InputError, match=r"every row is censored.*at least the label.*name it as event"):
        model.fit(X.assign(cut=1), y)


def test_exact_open_and_interval_rows_together(run):
    X, y = amounts(1200)
    form = np.arange(1200) % 4
    low = np.select([form == 0, y > 1.5, form == 1], [y, 1.5, np.nan], np.floor(2 * y) / 2)
    high = np.select([form == 0, y > 1.5, form == 1], [y, np.where(form == 2, np.inf, np.nan), 1.5], low + 0.5)
    X.assign(y=np.where(np.isnan(low) & (X.a > 0), -np.inf, low), latest=high).to_csv("t.csv", index=False)
    status, out, _ = run("fit", "t.csv", "--target", "y", "--upper", "latest", "--effort", "low", "--out", "m")
    n_open = ((form > 0) & ((y > 1.5) | (form == 1))).sum()
    assert status == 0 and f"300 exact, {n_open} censored, {900 - n_open} within an interval" in out
    assert np.abs(np.log(load("m").predict(X, point="median")) - signal(X)).mean() < 0.07
    scores = json.loads(run("evaluate", "m", "t.csv", "--json", "--report", "r.html")[1])
    assert scores["rows"] == 1200 and scores["concordance"] > 0.9 and scores["crps"] is scores["brier"] is None


@pytest.mark.parametrize(
    ("settings", "column", "reason"),
    [
        ({"upper": "c"}, [9, 9, 1, 9], "over its upper end.*row 3"),
        ({"entry": "c"}, [0, 0, 4, 0], "passed its entry.*row 3"),
        ({"entry": "c"}, [0, 0, 3, 0], "over its entry.*row 3"),
        ({"trials": "c"}, [9, 9, 2, 9], "over its trials.*row 3"),
        ({"trials": "c"}, [9, 9, 3.5, 9], "whole numbers.*row 3"),
        ({"event": "c"}, [1, 1, 2, 1], "true or false.*row 3"),
        ({"censored": "c"}, ["no", "yes", "", "no"], "true or false.*row 3"),
        ({"censored": "c", "event": "x"}, [0, 1, 0, 0], "Give one of them"),
        ({"censored": "d"}, [0, 1, 0, 0], "no column 'd'"),
        ({"trials": "c", "method": "poisson"}, [9] * 4, "over their trials"),
        *(({"censored": "c", "method": m}, [0, 1, 0, 0], f"'.*{m}.*' (takes|weighs)") for m in ("l1", "ddpn", "uvote")),
    ],
)
def test_what_makes_no_sense_is_refused(settings, column, reason):
    with pytest.raises(InputError, match=reason):
        CountRegressor(**settings).fit(constant(4, c=column), [1, 2, 3, 4])


@pytest.mark.parametrize("method", ["auto", "weibull"])
def test_durations_of_zero(method):
    y = np.floor(rng().exponential(60, 1000))
    seen, is_cut = cut_short(y)
    model = Regressor(method, event="died", **QUICK).fit(constant(1000, died=~is_cut), seen)
    assert (seen[is_cut] == 0).any() and (seen[~is_cut] == 0).any()
    assert model.predict(constant(1), point="median")[0] == pytest.approx(np.median(y), rel=0.12)


@pytest.mark.parametrize("latest", [29, 31])
def test_an_answer_past_the_last_follow_up_comes_with_a_warning(latest):
    y = np.append(np.where(rng().random(1499) < 0.8, np.inf, rng().gamma(4, 2, 1499)), latest)
    model = Regressor(event="seen", **QUICK).fit(constant(1500, seen=y < 32), np.where(y < 32, y, 30))
    X = constant(1)
    with warnings.catch_warnings(action="error"):
        found = model.predict_dist(X)
        np.testing.assert_allclose(found.sf([[8], [20], [30]])[:, 0], (y[:, None] > [8, 20, 30]).mean(0), atol=0.025)
        assert found.ppf(0.1)[0] < 30 and found.limited_mean(30)[0] == pytest.approx(y.clip(max=30).mean(), rel=0.03)
    asks = [model.predict, model.predict_interval, model.predict_total, model.predict_uncertainty]
    asks += [
        lambda X: model.predict(X, point="median"),
        lambda _: found.mean(),
        lambda _: found[0].given(above=5).median(),
    ]
    asks += [lambda _: found.sf(40), lambda _: found.expected_excess(5)]
    for ask in asks:
        with pytest.warns(TailwiseWarning, match="30, the last value"):
            ask(X)


def test_an_entry_of_zero_is_none_for_a_duration_and_hides_a_counts_zeros():
    y = np.floor(rng().exponential(30, 300))
    model = Regressor("hurdle" + BRIEF, entry="start", **QUICK).fit(constant(300, start=0), y)
    plain = Regressor("hurdle" + BRIEF, **QUICK).fit(constant(300), y)
    np.testing.assert_array_equal(model.predict(constant(1)), plain.predict(constant(1)))
    y = rng().poisson(1.2, 3000)
    X = constant(np.count_nonzero(y), start=0)
    with pytest.warns(TailwiseWarning, match="few rows were observed"):
        model = CountRegressor("poisson", entry="start", **QUICK).fit(X, y[y > 0])
    assert model.predict(X[:1], point="mean")[0] == pytest.approx(1.2, abs=0.08)
    assert "agrees with Kaplan" in str(evaluate(model, X, y[y > 0]))


def test_a_row_that_outlasts_a_bound_is_scored_as_on_it():
    y = rng().exponential(30, 600)
    X = constant(600, ended=y < 30)
    model = Regressor("weibull", event="ended", bounds=(0, 30), **QUICK).fit(X, y.clip(max=30))
    scores = evaluate(model, X, y.clip(max=30)).to_dict()
    assert (
        scores["events"]["expected"] == pytest.approx(scores["events"]["observed"], rel=0.1)
        and scores["log_score"] < 3.3
    )


def test_trials_alone_are_no_skill_and_make_no_spikes():
    X = features(600).assign(n=rng().integers(1, 200, 600))
    y = rng().binomial(X.n, rng().beta(4, 6, 600))
    scores = evaluate(CountRegressor("beta_binomial", trials="n", **QUICK).fit(X, y), X, y).to_dict()
    assert scores["crps"] == pytest.approx(scores["baseline_crps"], rel=0.04)
    heaped = np.where(X.a > 0, 20, rng().binomial(40, 0.4, 600))
    model = CountRegressor("binomial+spikes" + BRIEF, trials="n", **QUICK).fit(X.assign(n=40), heaped)
    assert not model.predict_dist(X.assign(n=5)).sf(5).any()


@pytest.mark.parametrize(("method", "ages"), [("weibull", [20, None, 0]), ("auto", [20, 10, 6])])
def test_lives_that_are_seen_only_past_an_entry(method, ages, run):
    """Under the first entry the labels say nothing, and only a family's own form can."""
    y, entry = rng().exponential(10, 12_000), np.random.default_rng(1).uniform(4, 6, 12_000)
    with pytest.warns(TailwiseWarning, match="few rows were observed"):
        model = Regressor(method, entry="entry", **QUICK).fit(constant(12_000, entry=entry)[y > entry], y[y > entry])
    model.save("m")
    constant(3, age=ages).to_csv("t.csv", index=False)
    assert run("predict", "m", "t.csv", "--given-above", "age", "--quantiles", "0.01", "--out", "p.csv")[0] == 0
    written = pd.read_csv("p.csv")
    np.testing.assert_allclose(written["mean"], [10 + (age or 0) for age in ages], atol=0.7)
    np.testing.assert_allclose(written.aleatoric_var + written.epistemic_var, written.sd**2, rtol=1e-4)
    assert 20 < written["q0.01"][0] < written.lower[0] < 21


@pytest.mark.parametrize("spread", ["over", "under"])
@pytest.mark.slow
def test_counts_out_of_n(spread):
    def table(size, seed):
        X, generator = features(size, seed), np.random.default_rng(seed)
        n, p = generator.integers(1, 501, size), 1 / (1 + np.exp(-signal(X)))
        y = generator.binomial(n, generator.beta(20 * p, 20 * (1 - p))) if spread == "over" else None
        y = (
            np.round(n * p + 0.5 * np.sqrt(n * p * (1 - p)) * generator.normal(size=size)).clip(0, n)
            if y is None
            else y
        )
        return X.assign(n=n), y, p

    X, y, _ = table(1500, 0)
    model = CountRegressor(trials="n", **QUICK).fit(X, y)
    fresh, truth, p = table(500, 1)
    fresh.loc[0, "n"] = truth[0] = 1
    found = model.predict_dist(fresh)
    assert not found.sf(fresh.n).any() and np.abs(model.predict(fresh) / fresh.n - p).mean() < 0.02
    inside = np.abs(metrics.pit(truth, found) - 0.5) < 0.45
    np.testing.assert_allclose(pd.Series(inside).groupby(fresh.n > 250).mean(), 0.9, atol=0.06)
    ratio = np.median(found.std() / stats.binom(fresh.n, p).std())
    assert ratio > 3 if spread == "over" else ratio < 0.75
    assert model.predict_total(fresh).mean() == pytest.approx(truth.sum(), rel=0.02)
    assert model.predict_total(fresh[:3].assign(n=1)).ppf(1) == 3
    assert (model.calibrate(fresh, truth).predict_interval(fresh, 0.99)[:, 1] <= fresh.n).all()
    assert model.predict_interval(fresh)[:, 1].max() > 300
    with pytest.raises(InputError, match="the model's trials"):
        model.predict(fresh.drop(columns="n"))


def test_a_streamed_file_with_validation_rows_and_an_entry(tmp_path):
    X, y = amounts(3000)
    seen, is_cut = cut_short(y)
    table = X.assign(cut=is_cut, entry=np.where(X.b > 0, 0.6, 0), y=seen)[(X.b <= 0) | (seen > 0.6)]
    table[300:].to_parquet(tmp_path / "t.parquet")
    model = configured(Regressor(censored="cut", entry="entry", **QUICK), sample_rows=800)
    model.fit(tmp_path / "t.parquet", "y", validation_data=(table[:300], table.y[:300]))
    assert model._model.n_rows == len(table) - 300
    assert np.abs(np.log(model.predict(X, point="median")) - signal(X)).mean() < 0.06


def test_texts(tmp_path):
    X, y = pictures.texts(400)
    y = y + 1 + rng().uniform(size=400)
    seen, is_cut = cut_short(y, share=1)
    model = Regressor(text="text", encoder=pictures.text_encoder(tmp_path), censored="cut", finetune=1, **QUICK)
    assert model.fit(X.assign(cut=is_cut), seen).predict(X).mean() == pytest.approx(y.mean(), rel=0.05)


def test_unnamed_columns_and_conformal_intervals():
    X, y = amounts(300)
    seen, is_cut = cut_short(y)
    table = np.column_stack([is_cut, X.a])
    model = Regressor("log_normal" + BRIEF, censored=0, **QUICK).fit(table, seen)
    np.testing.assert_array_equal(model.predict(table), model.predict(table[:, 1:]))
    with pytest.raises(InputError, match="guarantee would not hold"):
        model.calibrate(table, seen)
    assert model.calibrate(table * [0, 1], y)._model.conformal is not None
