"""Fits to tables that fool held-out rows."""

import time
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tables import surface

from tailwise import CountRegressor, InputError, Regressor, TailwiseWarning, compare, load, metrics
from tailwise._model.history import History
from tailwise._training.optimism import checkpoint_optimism

QUICK = {"effort": "low", "random_state": 0}


def curved(n, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 8))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] / 2 + X[:, 3] + rng.normal(size=n)


def coverage(model, X, y):
    return (np.abs(metrics.pit(y, model.predict_dist(X)) - 0.5) < 0.45).mean()


def test_intervals_hold_when_every_row_comes_three_times():
    X, y = curved(700)
    rows = np.random.default_rng(0).permutation(np.arange(2100) % 700)
    assert coverage(Regressor(random_state=0).fit(X[rows], y[rows]), *curved(2000, 1)) == pytest.approx(0.9, abs=0.035)


def test_a_frequency_table_gives_the_means_of_its_cases():
    rng = np.random.default_rng(0)
    level = rng.integers(3, size=20_000)
    cases = pd.DataFrame({"level": np.array(list("abc"))[level], "y": rng.poisson(np.array([0.2, 1, 3])[level])})
    table = cases.value_counts().reset_index()
    model = CountRegressor(**QUICK).fit(table[["level"]], table.y, table["count"])
    np.testing.assert_allclose(model.predict(pd.DataFrame({"level": list("abc")})), [0.2, 1, 3], rtol=0.06)


@pytest.mark.parametrize("n_given", [2, 3])
@pytest.mark.filterwarnings("ignore:the training rows have weights")
def test_weights_set_the_spread_with_validation_rows_weighted_or_not(n_given):
    rng = np.random.default_rng(0)
    is_high = np.arange(1200) % 2
    rows = (rng.normal(size=(1200, 1)), 10 * is_high + rng.normal(size=1200), 1 + 8 * is_high)
    model = Regressor(**QUICK).fit(*(x[:800] for x in rows), validation_data=[x[800:] for x in rows[:n_given]])
    distribution = model.predict_dist(rows[0][:100])
    assert distribution.std().mean() == pytest.approx(3.2, abs=0.35)
    assert distribution.mean().mean() == pytest.approx(9, abs=0.3)


@pytest.mark.filterwarnings("error::tailwise.TailwiseWarning")
def test_a_pipeline_prepares_the_validation_rows():
    X, y = curved(900)
    X = 500 + 100 * X
    with sklearn.config_context(enable_metadata_routing=True):
        model = Regressor(**QUICK).set_fit_request(X_val=True, y_val=True)
        pipeline = make_pipeline(StandardScaler(), model, transform_input=["X_val"])
        pipeline.fit(X[:600], y[:600], X_val=X[600:], y_val=y[600:])
    assert model._model.held_out.rows == 300 and model._model.held_out.mae < 0.8 * model._model.held_out.baseline_mae
    with pytest.raises(InputError, match="go together"):
        model.fit(X, y, X_val=X)


def sales(n_weeks=70):
    """Ten products. The first triples its sales from week 56."""
    rng = np.random.default_rng(0)
    week, product = np.divmod(np.arange(10 * n_weeks), 10)
    level = 3 + 0.08 * rng.normal(size=(n_weeks, 10)).cumsum(0).ravel() + np.log(3) * ((product == 0) & (week >= 56))
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(7 * week, "D")
    return pd.DataFrame({"date": dates, "product": [f"p{k}" for k in product]}), rng.poisson(np.exp(level))


@pytest.mark.parametrize("settings", [{"time": "date"}, {"cv": TimeSeriesSplit(3)}])
def test_a_model_is_judged_on_later_rows_and_then_learns_from_them(settings, tmp_path):
    X, y = sales()
    model = CountRegressor(random_state=0, **settings).fit(X[:680], y[:680])
    assert model._model.held_out.crps > 1.1 * metrics.crps(y[510:680], model.predict_dist(X[510:680]))
    assert model.predict(X[680:681])[0] > 1.8 * y[400:560:10].mean()
    model.save(tmp_path / "m")
    assert load(tmp_path / "m").time == settings.get("time")
    np.testing.assert_array_equal(load(tmp_path / "m").predict(X[680:]), model.predict(X[680:]))


def test_a_predefined_split_counts_rows_of_weight_zero():
    X, y = curved(100)
    folds = np.arange(100) % 3
    kept = ~np.isin(np.arange(100), [3, 99])
    weighted = Regressor("linear", cv=PredefinedSplit(folds), **QUICK).fit(X, y, 1.0 * kept)
    without = Regressor("linear", cv=PredefinedSplit(folds[kept]), **QUICK).fit(X[kept], y[kept])
    np.testing.assert_allclose(weighted.predict_interval(X), without.predict_interval(X))


def test_a_date_that_matters_points_to_time_and_one_that_does_not_is_let_be(recwarn):
    X, y = sales()
    CountRegressor(**QUICK).fit(X.assign(date=np.random.default_rng(0).permutation(X.date)), y)
    assert not recwarn.list
    with pytest.warns(TailwiseWarning, match="--time date"):
        CountRegressor(**QUICK).fit(X, y)


def test_a_date_that_was_learned_by_heart_is_no_drift(recwarn):
    """With two members, most rows are held out by neither."""
    X, y = surface(400)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.random.default_rng(0).integers(900, size=400), "D")
    Regressor("l2", n_members=2, random_state=0).fit(X.assign(date=dates), y)
    assert not recwarn.list


def test_the_command_line_takes_a_time_and_the_validation_rows_weights(run):
    X, y = sales(30)
    X.assign(y=y, w=1 + np.arange(300) % 2).to_csv("all.csv", index=False)
    fit = ["fit", "all.csv", "--target", "y", "--weight", "w", "--method", "linear", "--out", "m"]
    status, printed, _ = run(*fit, "--time", "date", "--time-limit", 600)
    assert not status and "Fitted a linear model" in printed and "On 80 held-out rows" in printed
    X.assign(y=y, w=1 * (np.arange(300) < 40)).to_csv("valid.csv", index=False)
    assert "On 40 held-out rows" in run(*fit, "--valid", "valid.csv")[1]


def test_compare_weighs_its_scores_and_takes_positions(tmp_path):
    X, y = curved(200)
    y[150::2] += 100
    settings = {"n_seeds": 1, "effort": "low", "n_members": 1, "checkpoint": tmp_path}
    weight = np.where(y > 50, 1e-6, 1)
    result = compare(X, y, ["linear"], sample_weight=weight, cv=[(range(150), range(150, 200))], **settings)
    assert result.to_dict()["test_rows"] == 50 and (result.table.mae < 2).all()


def test_checkpoints_that_differ_by_luck_alone_do_not_flatter_the_score():
    rng = np.random.default_rng(0)
    seen, corrected = [], []
    for errors in rng.normal(1, 0.1, size=(400, 20, 5)):
        seen.append(errors.mean(1).min())
        corrected.append(seen[-1] * checkpoint_optimism([History(by_part=np.stack([errors] * 2, 1).tolist())]))
    assert np.mean(seen) < 0.93 and np.mean(corrected) == pytest.approx(1, abs=0.01)


def test_a_time_limit_anneals_sooner_and_still_calibrates(monkeypatch):
    """On a clock that only training steps move."""
    now = [0.0]

    @contextmanager
    def tick(batch):
        now[0] += 1
        yield

    def clock():
        now[0] += 1e-6
        return now[0]

    monkeypatch.setattr(time, "monotonic", clock)
    model = Regressor("logistic+mixture+tails", random_state=0, time_limit=100)
    config = replace(model._config(), around_step=tick, started=0.0)
    model._config = lambda: config
    model.fit(*curved(2000))
    assert 60 < now[0] <= 100 and model._model.histories[0].ended == "time_limit"
    assert model._model.held_out.crps < 0.8 * model._model.held_out.baseline_crps
    assert coverage(model, *curved(2000, 1)) == pytest.approx(0.9, abs=0.03)


def test_a_limit_that_cannot_be_kept_still_gives_a_model_and_says_so():
    with pytest.warns(TailwiseWarning, match="though time_limit is 0.001"):
        model = Regressor(random_state=0, time_limit=0.001).fit(*curved(2000))
    assert not model._model.encoders[0].forests and model._model.histories[0].steps[-1] <= 10
    assert coverage(model, *curved(2000, 1)) == pytest.approx(0.9, abs=0.04)
