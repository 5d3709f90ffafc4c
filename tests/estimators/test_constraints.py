"""`increasing` and `decreasing` hold by construction, so they are tested where the data pull hardest against them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from tables import BRIEF, QUICK, configured

import tailwise
from tailwise import CountRegressor, InputError, Regressor
from tailwise._methods.families.calibration import ParetoTail, Recalibration, WaringTail

GRID = np.concatenate([-np.geomspace(1e6, 1, 8), np.linspace(-0.2, 1.2, 57), np.geomspace(2, 1e6, 8)])


def funnel(n, seed=0):
    """The mean rises gently with x, and the spread shrinks fast, so the true upper quantiles fall."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"a": rng.choice(list("uvw"), n), "b": rng.choice(list("pq"), n), "x": rng.random(n), "z": rng.random(n)}
    )
    slope = 0.5 + (X["a"] == "u") - 1.5 * ((X["a"] == "w") & (X["b"] == "p"))
    return X, (slope * X["x"] - X["z"] + 2 * np.exp(-4 * X["x"]) * rng.standard_t(4, n)).to_numpy()


def along(X, name="x"):
    rows = X.drop_duplicates(["a", "b"])
    return rows.loc[rows.index.repeat(len(GRID))].assign(**{name: np.tile(GRID, len(rows))})


def assert_monotone(model, X, name="x", sign=1):
    grid = along(X, name)
    answers = [model.predict(grid, point="mean"), *model.predict_quantiles(grid, [0.001, 0.1, 0.5, 0.9, 0.9999]).T]
    answers = np.reshape([*answers, *model.predict_interval(grid, 0.8).T], (-1, len(GRID)))
    assert np.isfinite(answers).all()
    assert (sign * np.diff(answers) >= -1e-9 * (1 + np.abs(answers[:, 1:]))).all()


def target(kind, y):
    amounts = np.exp(y.clip(-5, 5))
    return {"real": y, "amount": amounts, "zeros": amounts * (y > -0.8), "count": np.floor(3 * amounts)}[kind]


@pytest.mark.parametrize(
    ("kind", "method"),
    [
        ("real", "auto"),
        ("count", "auto"),
        ("zeros", "auto"),
        ("amount", "logistic+mixture+tails+trees" + BRIEF),
        ("amount", "gamma+tails" + BRIEF),
        ("real", "sqinv+lds+fds+rrt" + BRIEF),
        ("real", "faithful_gaussian" + BRIEF),
        ("count", "ddpn" + BRIEF),
        ("count", "negative_binomial+zero_inflated" + BRIEF),
        ("real", "gaussian+tails+linear"),
        ("zeros", "log_normal+tails+zero_inflated+linear"),
        ("count", "negative_binomial+linear"),
    ],
)
def test_the_mean_and_every_quantile_keep_their_direction(kind, method, tmp_path):
    X, y = funnel(700)
    X["years"] = np.random.default_rng(0).uniform(0.5, 2, len(X))
    settings = {"increasing": "x", "decreasing": ["z"], "exposure": "years" if kind in ("count", "zeros") else None}
    model = (CountRegressor if kind == "count" else Regressor)(method, **settings, **QUICK).fit(X, target(kind, y))
    assert_monotone(model, X)
    assert_monotone(model, X, "z", -1)
    low, high = (model.predict(X.assign(z=z), point="median").mean() for z in (0.9, 0.1))
    assert high > low
    model.calibrate(X, target(kind, y)).save(tmp_path / "m")
    assert_monotone(tailwise.load(tmp_path / "m"), X)


@pytest.mark.parametrize("factor", [0.3, 0.9, 3])
@pytest.mark.parametrize("family", ["poisson", "negative_binomial", "double_poisson", "log_normal", "logistic"])
def test_they_hold_whatever_the_weights_and_the_calibration(family, factor):
    X, y = funnel(60)
    kind = {"log_normal": "amount", "logistic": "real"}.get(family, "count")
    method = f"{family}+mixture(components=2)+tails+uncalibrated+training(epochs=1)"
    model = (CountRegressor if kind == "count" else Regressor)(method, increasing=["x", "z"], **QUICK).fit(
        X, target(kind, y)
    )
    rng = np.random.default_rng(0)
    weights = {name: x + 0.15 * rng.normal(size=x.shape).astype(x.dtype) for name, x in model._model.weights.items()}
    tail = WaringTail(0.02, 3, 2.5) if kind == "count" else ParetoTail(1, 0.1, 0.3, [0, 0], [[-1, 0, 0], [0, 0.6, 0.3]])
    model._model = replace(model._model, weights=weights, spread=Recalibration(factor, tails=[tail]))
    assert_monotone(model, X)


def test_they_hold_in_a_wide_streamed_table_with_censored_labels(tmp_path):
    X, y = funnel(1500)
    X = X.join(pd.DataFrame(np.random.default_rng(1).normal(size=(1500, 42))).add_prefix("noise"))
    X.assign(y=y.clip(max=1), cut=y > 1).to_parquet(tmp_path / "rows.parquet")
    model = configured(Regressor(increasing="x", censored="cut", **QUICK), sample_rows=600, bucket_rows=500)
    model.fit(tmp_path / "rows.parquet", "y")
    assert model._model.n_rows == 1500 and model._model.encoders[0].ridge is not None
    assert_monotone(model, X)


def test_a_true_constraint_is_learned_with_its_interaction_and_conformal_intervals_hold():
    def table(n, seed):
        rng = np.random.default_rng(seed)
        X = pd.DataFrame(
            {"smoker": rng.random(n) < 0.5, "size": rng.choice(["small", "mid", "big"], n), "x": rng.random(n)}
        )
        X["size"] = pd.Categorical(X["size"], ["small", "mid", "big", "huge"], ordered=True)
        truth = 3 * X["smoker"] * (X["x"] > 0.5) + X["size"].cat.codes
        return X, truth, truth + 0.5 * rng.normal(size=n)

    X, _, y = table(2000, 0)
    model = Regressor(increasing=["x", "size"], n_members=2, random_state=0).fit(X, y)
    new, truth, y = table(3000, 1)
    assert np.abs(model.predict(new) - truth).mean() < 0.13
    assert (model.predict(new[:50].assign(size="huge")) >= model.predict(new[:50].assign(size="big"))).all()
    low, high = model.calibrate(new[:1000], y[:1000]).predict_interval(new[1000:], 0.8).T
    assert y[1000:].between(low, high).mean() == pytest.approx(0.8, abs=0.035)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"increasing": "xx"}, "no column 'xx'.*Did you mean 'x'"),
        ({"increasing": "a"}, "'a' is a category whose levels have no order"),
        ({"increasing": "x", "decreasing": "x"}, "both"),
        ({"increasing": "z", "exposure": "z"}, "another role"),
        ({"increasing": "x", "method": "uvote"}, "uvote.*a vote .* cannot keep increasing"),
    ],
)
def test_what_cannot_be_kept_is_refused_by_name(settings, cause):
    with pytest.raises(InputError, match=cause):
        Regressor(**settings).fit(*funnel(100))
