"""UVOTE's experts as a learner in `auto`'s pool."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from tables import configured, features, surface

from tailwise import CountRegressor, Regressor, metrics
from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._encoders.table.arrays import ArrayOps
from tailwise._export.writing import Networks
from tailwise._math import xp
from tailwise._methods.families.kernels import Johnson
from tailwise._model.experts import vote
from tailwise._persistence import description
from tailwise._training import networks
from tailwise._training.experts import _least_error

SMALL = {"n_members": 2, "random_state": 0}
X, Y = surface(400)
FRESH, TRUTH = surface(2000, seed=1)


@pytest.fixture(scope="module")
def model():
    return Regressor(**SMALL).fit(X, Y)


def crps(model):
    return metrics.crps(TRUTH, model.predict_dist(FRESH))


def covered(model, rows=FRESH, truth=TRUTH):
    lower, upper = model.predict_interval(rows).T
    return np.mean((lower <= truth) & (truth <= upper))


def test_they_lower_the_error_overall_and_on_rare_rows(model, monkeypatch):
    monkeypatch.setattr(networks, "experts_regime", lambda _: None)
    without = Regressor(**SMALL).fit(X, Y)
    is_rare = metrics.regions(TRUTH, Y) == "few"
    with_them, alone = (np.abs(one.predict(FRESH, rare_focus=0.5) - TRUTH)[is_rare].mean() for one in (model, without))
    assert crps(model) < 0.95 * crps(without)
    assert with_them < 0.95 * alone
    assert 0.85 < covered(model) < 0.96
    assert "experts have" in description.outcome(model._model)
    assert "experts" not in description.outcome(without._model)


def test_they_are_left_out_where_a_line_is_right():
    table = features(1500)
    y = 3 * table["a"] + table["b"] + np.random.default_rng(1).normal(size=1500)
    assert Regressor(**SMALL).fit(table, y)._model.experts is None


def test_they_are_not_judged_on_their_own_training_rows():
    assert Regressor(**SMALL).fit(X[:8], Y[:8])._model.experts is None


@pytest.mark.parametrize("n_noise", [0, 60])
def test_they_read_all_but_the_trees(model, n_noise, monkeypatch):
    """A wide table has a ridge regression's prediction just before the trees'."""
    table = X.join(pd.DataFrame(np.random.default_rng(1).normal(size=(len(X), n_noise))).add_prefix("noise"))
    monkeypatch.setattr("tailwise._training.stacking.experts_help", lambda *_: True)
    fitted = (Regressor(**SMALL).fit(table, Y) if n_noise else model)._model
    rows = fitted.schema.read(table)
    before = fitted.inputs(rows)
    monkeypatch.setattr(ArrayOps, "trees", lambda *_: np.linspace(-2, 2, rows.n))
    after = fitted.inputs(rows)
    np.testing.assert_array_equal(fitted._experts(after), fitted._experts(before))
    assert not np.allclose(fitted._network(after), fitted._network(before), atol=0.01)
    is_read = fitted.experts.weights["layers.0.matrix"].any((0, 2))
    assert (fitted.encoders[0].ridge is not None) == bool(n_noise)
    assert (~is_read).sum() == 5 * len(fitted.encoders[0].forests)  # each as it is, and embedded in four


def test_the_vote_is_the_surer_experts_median():
    y = np.random.default_rng(0).lognormal(4, 0.5, 1000)
    target = TargetStats.fit(Observations.of(y), "continuous")
    medians = np.array([[40, 60, -30], [90, 200, 50]])
    scales = np.array([[5, 30, 10], [8, 20, 40]])
    outputs = np.vstack([(medians - target.plain.centre) / target.plain.scale, np.log(scales / target.plain.scale)])
    location, width = vote(outputs, Johnson(), target)
    found = Johnson().location(location[None], None, target)
    np.testing.assert_allclose(found, [40, 200, 5], rtol=0.04)  # the last is half its scale, and not negative
    np.testing.assert_allclose(np.exp(width) * target.asinh.deviation, np.log([45 / 40, 220 / 200, 15 / 5]), rtol=0.04)


def test_the_least_error_is_that_of_a_linear_program():
    from scipy.optimize import linprog

    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 200))
    y = x[0] - x[1] + 0.3 * x[2] - 1 + rng.standard_t(2, 200)
    weight = rng.uniform(0.2, 2, 200)
    equations = np.column_stack([*x, np.ones(200), -np.ones(200), np.eye(200), -np.eye(200)])
    best = linprog(np.r_[np.zeros(5), weight, weight], A_eq=equations, b_eq=y).fun / weight.sum()
    assert _least_error(x, y, weight) == pytest.approx(best, rel=1e-3)


def test_export_has_the_same_networks(model):
    fitted = model._model
    inputs = fitted.inputs(fitted.schema.read(FRESH[:200]))
    tensors = {name: x.double() if x.is_floating_point() else x for name, x in xp.as_tensors(inputs).items()}
    with torch.no_grad():
        expected = fitted.pooled(Networks(fitted)(tensors), tensors)
    np.testing.assert_allclose(fitted.raw(inputs), expected, rtol=1e-3, atol=1e-3)


def test_an_update_follows_a_rise(model):
    later = Regressor(**SMALL)
    vars(later).update(vars(model))
    later.update(FRESH, 1.2 * TRUTH)
    assert later.predict(X).sum() / model.predict(X).sum() == pytest.approx(1.2, abs=0.01)


def test_a_pool_and_its_experts_go_together(model):
    with pytest.raises(ValueError, match="does not fit"):
        replace(model._model, experts=None).check()


class TrainedError(Exception):
    """Ends a fit, once it is known whether it has experts."""


@pytest.mark.parametrize(
    ("estimator", "y", "expected"),
    [
        (Regressor(), Y - 20, True),
        (Regressor(exposure="years"), Y, True),
        (CountRegressor(), (10 * Y).round(), True),
        (CountRegressor(), (Y / 5).round(), False),
        (CountRegressor(trials="seats"), (10 * Y).round(), False),
        (Regressor(), Y * (X["b"] > 0), False),
        (Regressor(event="ended"), Y, False),
        (Regressor(increasing="a"), Y, False),
        (Regressor(effort="low"), Y, False),
        (Regressor("auto+training(epochs=3)"), Y, False),
        (Regressor("laplace+trees"), Y, False),
    ],
)
def test_which_fits_try_them(estimator, y, expected, monkeypatch):
    def stop(data, *_):
        raise TrainedError(networks.experts_regime(data) is not None)

    monkeypatch.setattr("tailwise._training.fit.train_networks", stop)
    with pytest.raises(TrainedError, match=str(expected)):
        estimator.fit(X.assign(years=1 + X.index % 3, seats=1000, ended=X.index % 5 > 0), y)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["counts", "exposure", "time", "streamed"])
def test_they_help_in_other_kinds_of_fit(case, tmp_path):
    table, y = surface(1200)
    table, fresh = (one.assign(years=1.0 + one.index % 3, week=one.index // 20) for one in (table, FRESH))
    truth = TRUTH
    model = Regressor(**SMALL, **{"exposure": {"exposure": "years"}, "time": {"time": "week"}}.get(case, {}))
    if case == "counts":
        model = CountRegressor(**SMALL)
        y, truth = ((10 * x).round().clip(0) for x in (y, truth))
    if case == "exposure":
        y, truth = y * table["years"], truth * fresh["years"]
    table.assign(y=y).to_parquet(tmp_path / "t.parquet")
    sizes = {"sample_rows": 500, "bucket_rows": 400} if case == "streamed" else {}
    configured(model, **sizes).fit(tmp_path / "t.parquet", "y")
    assert model._model.pool.has_experts and model._model.pool.shares[-1] > 0.4
    assert metrics.mae(truth, model.predict(fresh)) < 0.12 * truth.std()
    assert 0.84 < covered(model, fresh, truth) < 0.98


@pytest.mark.slow
def test_a_fit_resumes_among_the_experts(model, tmp_path, monkeypatch):
    stops = [model._model.histories[-1].steps[-1] + 50]

    @contextmanager
    def failing(batch):
        stops[0] -= 1
        if not stops[0]:
            raise KeyboardInterrupt
        yield

    monkeypatch.setattr("tailwise._training.checkpoint._MIN_PAUSE", 0)
    resumed = configured(Regressor(**SMALL, checkpoint=tmp_path / "state"), around_step=failing)
    with pytest.raises(KeyboardInterrupt):
        resumed.fit(X, Y)
    np.testing.assert_array_equal(resumed.fit(X, Y).predict(FRESH), model.predict(FRESH))
