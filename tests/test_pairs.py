"""Every cell of the reference's table of pairs: each works, or is refused by name."""

import functools
import itertools
from pathlib import Path

import numpy as np
import pytest
from sklearn.model_selection import KFold
from tables import configured, counts

import tailwise
from tailwise import CountRegressor, InputError
from tailwise._export.writing import _refuse_what_cannot_go

X, Y = counts(120)
X = X.assign(week=np.arange(120) // 10, years=0.5 + np.arange(120) % 3, seats=40, cut=np.arange(120) % 9 == 0)
SETTINGS = {
    "censored": "cut",
    "time": "week",
    "cv": KFold(5),
    "increasing": "a",
    "exposure": "years",
    "trials": "seats",
}
SETTINGS |= {"bounds": (0, 40), "streaming": None}
USES = {
    "calibrate": lambda model: model.calibrate(X, Y).predict_interval(X),
    "totals": lambda model: model.predict_total(X[:6]).interval(0.9),
    "explain": lambda model: tailwise.explain(model, X[:1], X[1:3]).parts.to_numpy(),
    "export": lambda model: _refuse_what_cannot_go(model._model) or 0,  # tests/export runs the graphs
}
pytestmark = pytest.mark.filterwarnings("ignore::tailwise.TailwiseWarning")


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
    model = CountRegressor("auto+training(epochs=1,width=8)", n_members=2, effort="low", random_state=0, **settings)
    X.assign(y=Y).to_parquet(folder / "rows.parquet")
    if "streaming" in names:
        model = configured(model, sample_rows=60, bucket_rows=60)
    model.fit(folder / "rows.parquet", "y").save(folder / "m")
    return tailwise.load(folder / "m")


def test_the_table_is_whole():
    assert set(documented()) == {*itertools.combinations(SETTINGS, 2), *itertools.product(SETTINGS, USES)}


@pytest.mark.parametrize(("pair", "works"), documented().items(), ids=str)
def test_the_pair(pair, works, tmp_path_factory):
    def answer():
        folder = tmp_path_factory.getbasetemp()
        return USES[pair[1]](fitted(folder, pair[0])) if pair[1] in USES else fitted(folder, *pair).predict_interval(X)

    if works:
        assert np.isfinite(answer()).all()
    else:
        with pytest.raises(InputError, match=pair[0]):
            answer()


def test_totals_after_calibrate_are_the_models_own(tmp_path):
    model = fitted(tmp_path, "increasing", "exposure")
    before = model.predict_total(X).interval(0.9)
    assert model.calibrate(X, Y).predict_total(X).interval(0.9) == before
