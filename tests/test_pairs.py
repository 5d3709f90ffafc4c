"""Every cell of the reference's table of pairs: each recovers a known distribution, or is refused by name."""

import functools
import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.model_selection import KFold
from tables import configured

import tailwise
from tailwise import CountRegressor, InputError
from tailwise._export.writing import _refuse_what_cannot_go

N_ROWS = 500
LIMIT = 14  # of censoring, which a sixth of the rows reach
BOUND = 16
SETTINGS = {
    "censored": "cut",
    "time": "week",
    "cv": KFold(5),
    "increasing": "a",
    "exposure": "years",
    "trials": "seats",
    "bounds": (0, BOUND),
    "streaming": None,
}
COUNTS = np.arange(100)[:, None]
pytestmark = pytest.mark.filterwarnings("ignore::tailwise.TailwiseWarning")


def table(names, seed):
    """Rows, their labels, and each row's true cdf at COUNTS."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"a": rng.uniform(-1, 1, N_ROWS), "b": rng.normal(size=N_ROWS), "week": np.arange(N_ROWS) // 10})
    if "exposure" in names:
        X["years"] = rng.uniform(0.5, 1.5, N_ROWS)
    truth = stats.poisson(9 * np.exp(X["a"] / 2) * X.get("years", 1))
    if "trials" in names:
        X["seats"] = rng.integers(12, 28, N_ROWS)
        truth = stats.binom(X["seats"], special.expit(X["a"]))
    most = BOUND if "bounds" in names else np.inf
    y = np.minimum(truth.rvs(random_state=rng), most)
    if "censored" in names:
        X["cut"] = y >= LIMIT
        y = np.minimum(y, LIMIT)
    return X, y, np.where(most <= COUNTS, 1, truth.cdf(COUNTS))


def check_distribution(model, names):
    X, _, cdf = table(names, 1)
    found = model.predict_dist(X[:100])
    means = (1 - cdf[:, :100]).sum(0)
    assert np.abs(found.mean() / means - 1).mean() < 0.08
    assert np.abs(found.cdf(COUNTS[:40]) - cdf[:40, :100]).max(0).mean() < 0.1


def check_calibrated(model, names):
    X, y, cdf = table(names, 1)
    low, high = model.calibrate(X, y).predict_interval(X).astype(int).T
    rows = np.arange(N_ROWS)
    assert 0.87 < np.mean(cdf[high, rows] - np.where(low > 0, cdf[low - 1, rows], 0)) < 0.96


def check_total(model, names):
    X, _, cdf = table(names, 1)
    masses = np.diff(cdf[:, :30], axis=0, prepend=0)
    means = (COUNTS * masses).sum(0)
    deviation = np.sqrt(((COUNTS - means) ** 2 * masses).sum())
    total = model.predict_total(X[:30])
    assert total.mean() == pytest.approx(means.sum(), rel=0.08)
    assert 0.85 < np.ptp(total.interval(0.9)) / (3.29 * deviation) < 1.5


def check_explanation(model, names):
    X, _, cdf = table(names, 1)
    high, low = (X["a"].sub(a).abs().idxmin() for a in (0.8, -0.8))
    rows = X.loc[[high, high]].assign(a=X["a"][[high, low]].to_numpy())
    parts = tailwise.explain(model, rows[:1], rows[1:]).parts.iloc[0]
    relative = special.expit(-0.8) / special.expit(0.8) if "trials" in names else np.exp(-0.8)
    assert parts["a"] == pytest.approx((1 - cdf[:, high]).sum() * (1 - relative), rel=0.25)
    assert parts["b"] == pytest.approx(0, abs=1e-9)


USES = {
    "calibrate": check_calibrated,
    "totals": check_total,
    "explain": check_explanation,
    "export": lambda model, _: _refuse_what_cannot_go(model._model),  # tests/export runs the graphs
}


def documented():
    text = (Path(__file__).parents[1] / "docs" / "reference.md").read_text(encoding="utf-8")
    lines = [
        line
        for line in text.partition("## Features in pairs")[2].split("\n## ")[0].splitlines()
        if line.startswith("|")
    ]
    (_, *names), _, *rows = ([cell.strip(" `") for cell in line.strip("|").split("|")] for line in lines)
    return {(row, name): cell == "yes" for row, *cells in rows for name, cell in zip(names, cells, strict=True) if cell}


@functools.cache
def fitted(folder, *names):
    """Saved and opened again."""
    settings = {name: SETTINGS[name] for name in names if name != "streaming"}
    model = CountRegressor("auto+training(epochs=12,width=8)", n_members=2, effort="low", random_state=0, **settings)
    X, y, _ = table(names, 0)
    X.assign(y=y).to_parquet(folder / "rows.parquet")
    if "streaming" in names:
        model = configured(model, sample_rows=400, bucket_rows=400)
    model.fit(folder / "rows.parquet", "y").save(folder / "m")
    return tailwise.load(folder / "m")


def test_the_table_is_whole():
    assert set(documented()) == {*itertools.combinations(SETTINGS, 2), *itertools.product(SETTINGS, USES)}


@pytest.mark.parametrize(("pair", "works"), documented().items(), ids=str)
@pytest.mark.slow
def test_the_pair(pair, works, tmp_path_factory):
    def check():
        names = [name for name in pair if name in SETTINGS]
        USES.get(pair[1], check_distribution)(fitted(tmp_path_factory.getbasetemp(), *names), names)

    if works:
        check()
    else:
        with pytest.raises(InputError, match=pair[0]):
            check()


def test_totals_after_calibrate_are_the_models_own(tmp_path):
    names = ("increasing", "exposure")
    model = fitted(tmp_path, *names)
    X, y, _ = table(names, 1)
    before = model.predict_total(X[:50]).interval(0.9)
    assert model.calibrate(X, y).predict_total(X[:50]).interval(0.9) == before
