"""Labels that are cut short: real survival tables, and complete tables that are censored at random."""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import DataSet, geometric_mean, show, timed
from benchmarks.coverage import inside
from tailwise import metrics
from tailwise._data.target.follow_up import SurvivalCurve

NEEDS_DATA = True
_SHARE = 0.25
_N_SCORED = 2000


def survival(folder: Path) -> dict[str, object]:
    """The Brier score is a plain mean over 19 quantiles of the training events, as that of the stored peers is."""
    data = DataSet.read(folder)
    flag = json.loads((folder / "about.json").read_text())["censored"]
    seen, seen_test = (X.pop(flag).astype(int).to_numpy() == 0 for X in (data.X, data.X_test))
    seconds, model = timed(partial(data.model(event="event").fit, data.X.assign(event=seen), data.y))
    times = np.quantile(data.y[seen], np.arange(1, 20) / 20, method="lower")
    chances = model.predict_dist(data.X_test).sf(times[:, None]).T
    y = data.y_test[:, None]
    followed = SurvivalCurve.fit(data.y_test + 1e-9, seen_test, np.ones(len(y)))
    ended = (y <= times) * seen_test[:, None] * chances**2 / followed(y).clip(0.02)
    brier = (ended + (y > times) * (1 - chances) ** 2 / followed(times + 2e-9).clip(0.02)).mean()
    peers = pd.read_json(folder / "peers.jsonl", lines=True).set_index("peer").brier
    row = {"rows": f"{len(seen):,}", "censored": f"{1 - seen.mean():.0%}", "Brier": f"{brier:.4f}"}
    return row | {"best peer": peers.idxmin(), "Brier / best": brier / peers.min(), "seconds": f"{seconds:.1f}"}


def cut_short(data: DataSet, seed: int) -> dict[str, float]:
    """Limits are drawn evenly from zero up, as far as leaves a quarter of the labels at or over theirs."""
    draws = np.random.default_rng(seed).random(len(data.y))
    limits = draws * np.quantile(data.y / draws, 1 - _SHARE)
    limits = np.ceil(limits) if data.kind == "count" else limits
    is_cut = data.y >= limits
    seen = np.minimum(data.y, limits)
    fits = {
        "whole": partial(data.model(random_state=seed).fit, data.X, data.y),
        "cut": partial(data.model(random_state=seed, censored="cut").fit, data.X.assign(cut=is_cut), seen),
    }
    seconds, models = zip(*map(timed, fits.values()), strict=True)
    whole, cut = (model.predict_dist(data.X_test) for model in models)
    y = data.y_test
    return {
        "labels' mean": seen.mean() / data.y.mean(),
        "predicted mean": cut.mean().mean() / whole.mean().mean(),
        "CRPS": metrics.crps(y[:_N_SCORED], cut[:_N_SCORED]) / metrics.crps(y[:_N_SCORED], whole[:_N_SCORED]),
        "time": seconds[1] / seconds[0],
        "inside 90%": inside(y, cut).mean(),
    }


def run(arguments: argparse.Namespace) -> None:
    folders = [path.parent for path in sorted(arguments.data.glob("*/about.json"))]
    folders = [folder for folder in folders if folder.name in (arguments.only or [folder.name])]
    if "censored" in json.loads((folders[0] / "about.json").read_text()):
        table = pd.DataFrame({folder.name: survival(folder) for folder in folders}).T.rename_axis("set")
        table.loc["geometric mean", "Brier / best"] = geometric_mean(table["Brier / best"])
        show("Survival tables", table)
        return
    rows = {}
    for data in map(DataSet.read, folders):
        rows[data.name] = pd.DataFrame([cut_short(data, seed) for seed in range(arguments.seeds)]).mean()
        print(data.name, rows[data.name].round(3).to_dict(), flush=True)
    show("With a quarter of the labels cut short, over the same with none", pd.DataFrame(rows).T.rename_axis("set"))
