"""Whether intervals hold, and whether strange rows are found."""

import argparse
from dataclasses import replace

import numpy as np
import pandas as pd

import tailwise
from benchmarks.common import GROUPS, DataSet, data_sets, show
from tailwise import metrics
from tailwise._methods.families.calibration import Recalibration

NEEDS_DATA = True
_STRANGE = ("abalone_rings", "california_housing", "cpu_act")


def coverage(data: DataSet, model: tailwise.Regressor) -> dict[str, float]:
    scores = tailwise.evaluate(model, data.X_test, data.y_test).to_dict()
    calibrated = model._model
    bare = model._adopt(replace(calibrated, spread=Recalibration()), model._settings).predict_dist(data.X_test)
    model._adopt(calibrated, model._settings)
    levels = {f"{float(level):.0%}": 100 * share for level, share in scores["pit_coverage"].items()}
    change = 100 * (scores["crps"] / metrics.crps(data.y_test, bare) - 1)
    return levels | {"2 s.e. at 50%": 100 / np.sqrt(len(data.y_test)), "change in CRPS, %": change}


def strangeness(data: DataSet, model: tailwise.Regressor) -> dict[str, float]:
    """One number in each row moves three ranges past its column's greatest value, or each column is shuffled alone."""
    rng, X = np.random.default_rng(0), data.X_test
    numbers = [column.name for column in model._model.schema.used if column.kind == "number"]
    far, moved = X.copy(), rng.choice(numbers, len(X))
    for name in numbers:
        values = pd.to_numeric(data.X[name], errors="coerce")
        far.loc[moved == name, name] = str(values.max() + 3 * (values.max() - values.min()))
    found = {"ordinary over 0.95": float((model.ood_score(X) > 0.95).mean())}
    for name, strange in (("far", far), ("shuffled", X.apply(rng.permutation))):
        found[f"{name}: ood_score"] = metrics.auroc(model.ood_score(X), model.ood_score(strange))
        found[f"{name}: variance"] = metrics.auroc(*(model.predict_uncertainty(rows).total for rows in (X, strange)))
    return found


def run(arguments: argparse.Namespace) -> None:
    held, strange = {}, {}
    for data in data_sets(arguments.data, arguments.only):
        model = data.model().fit(data.X, data.y)
        held[data.name] = coverage(data, model)
        if data.name in _STRANGE:
            strange[data.name] = strangeness(data, model)
        name, groups = data.name, None
        if data.name in GROUPS:
            name, groups = f"{name}, by {GROUPS[name]}", data.X.pop(GROUPS[name])
            held[name] = coverage(data, data.model().fit(data.X, data.y, groups=groups))
        if data.kind == "continuous":
            held[f"{name}, uvote"] = coverage(data, data.model("uvote").fit(data.X, data.y, groups=groups))
    show("Coverage in percent, from the PIT", pd.DataFrame(held).T.rename_axis("set"), 1)
    show("AUROC", pd.DataFrame(strange).T.rename_axis("set"))
