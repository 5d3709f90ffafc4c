"""tailwise beside its peers, on real and simulated tables.

CatBoost always runs, for its time. Another peer's scores are read from a set's peers.jsonl if they are there.
"""

import argparse
import json
from functools import partial

import numpy as np
import pandas as pd

from benchmarks.common import DataSet, data_sets, geometric_mean, show, timed
from benchmarks.rivals import LEVELS, RIVALS, label_bins, pinball_crps, typed
from benchmarks.simulated import SIMULATED

NEEDS_DATA = True
_LARGE = 10_000


def scores(data: DataSet, prediction: np.ndarray) -> dict[str, float]:
    """CRPS is twice the mean pinball loss. Rare rows lie in the emptiest bins, which hold 5% of the training rows."""
    prediction = prediction.round().clip(0) if data.kind == "count" else prediction
    error, (place, sizes) = (
        np.abs(data.y_test - (prediction if prediction.ndim == 1 else prediction[:, 49])),
        label_bins(data.y, data.y_test),
    )
    order = sizes.argsort(kind="stable")
    rare = np.isin(place, order[sizes[order].cumsum() <= 0.05 * sizes.sum()])
    results = {"mae": error.mean(), "rare_mae": error[rare].mean() if rare.any() else np.nan}
    if prediction.ndim == 2:
        results["crps"] = pinball_crps(data.y_test, prediction)
    return results


def peers(data: DataSet, arguments: argparse.Namespace) -> pd.DataFrame:
    path, (X, X_test) = arguments.data / data.name / "peers.jsonl", typed(data)
    results = {row["peer"]: row for row in map(json.loads, path.read_text().splitlines())} if path.exists() else {}
    y = data.y.astype(int) if data.kind == "count" else data.y
    for name, rival in RIVALS.items():
        if name not in [*results, *arguments.without] or name == "catboost":
            seconds, prediction = timed(partial(rival, X, y, X_test, arguments.threads))
            results[name] = results.get(name, scores(data, prediction)) | {"seconds": seconds}
    return pd.DataFrame(results).T[["crps", "mae", "rare_mae", "seconds"]].astype(float)


def measure(data: DataSet, arguments: argparse.Namespace) -> tuple[dict[str, object], list[dict[str, object]]]:
    others, efforts = peers(data, arguments), []
    for effort in ("medium",) if data.name in SIMULATED else ("low", "high", "medium"):
        model = data.model(effort=effort)
        seconds, prediction = timed(
            lambda model=model: model.fit(data.X, data.y).predict_quantiles(data.X_test, LEVELS)
        )
        ours = scores(data, prediction)
        ratios = {"CRPS / best": ours["crps"] / others.crps.min(), "MAE / best": ours["mae"] / others.mae.min()}
        ratios["time / CatBoost"] = seconds / others.seconds["catboost"]
        efforts.append({"effort": effort, "large": len(data.y) > _LARGE} | ratios)
    row = {
        "set": data.name,
        "rows": f"{len(data.y):,}",
        "CRPS": f"{ours['crps']:,.5g}",
        "best peer": others.crps.idxmin(),
    } | ratios
    if data.kind == "continuous" and data.name not in SIMULATED:
        focused, weighted = scores(data, model.predict(data.X_test, rare_focus=0.5)), others.loc["lightgbm_sqinv"]
        row |= {"focus: rare": focused["rare_mae"] / weighted.rare_mae, "focus: all": focused["mae"] / weighted.mae}
    print(row, flush=True)
    return row | {"seconds": f"{seconds:.1f}"}, efforts


def run(arguments: argparse.Namespace) -> None:
    if real := data_sets(arguments.data, arguments.only):
        rows, efforts = zip(*(measure(data, arguments) for data in real), strict=True)
        table, by_effort = (
            pd.DataFrame(rows).set_index("set"),
            pd.DataFrame([row for of_set in efforts for row in of_set]),
        )
        table.loc["geometric mean"] = table.select_dtypes("number").apply(geometric_mean)
        show("Real tables", table)
        by_effort["time / CatBoost"] = by_effort["time / CatBoost"].where(by_effort.pop("large"))
        show(f"Effort (times are for sets of over {_LARGE:,} rows)", by_effort.groupby("effort").agg(geometric_mean))
    if names := [name for name in SIMULATED if name in (arguments.only or SIMULATED)]:
        rows = [measure(DataSet.simulate(name), arguments)[0] for name in names]
        show("Simulated tables", pd.DataFrame(rows).set_index("set"))
