"""How long answers take beside CatBoost's, in CPU time on one thread, with the two taking turns."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor

import tailwise
from benchmarks.common import DataSet, best_times, data_sets, show
from benchmarks.rivals import typed
from benchmarks.speed import Ratio, fit, table
from tailwise._utils import counted

NEEDS_DATA = True
_N_ASKED = 100_000
_TABLES = ("king_county_houses", "california_housing", "rand_hie_visits", "bike_hourly")


def frames(data: DataSet, folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The training and the test rows as pandas reads them, with categories for words, and dates."""
    both = pd.concat([pd.read_csv(folder / data.name / f"{part}.csv.gz") for part in ("train", "test")])[list(data.X)]
    for name in both.select_dtypes(exclude=["number", "bool"]):
        dates = pd.to_datetime(both[name], format="ISO8601", errors="coerce")
        both[name] = dates if dates.notna().all() else both[name].astype("category")
    return both[: len(data.y)], both[len(data.y) :]


def asking(data: DataSet, folder: Path, is_first: bool) -> Iterator[Ratio]:
    """CatBoost takes no dates, so it is given the same rows as numbers and categories."""
    X, X_test = frames(data, folder)
    theirs, theirs_test = typed(data)
    picked = np.random.default_rng(0).integers(len(X_test), size=_N_ASKED)
    new, their_new = X_test.iloc[picked], theirs_test.iloc[picked]
    model = data.model().fit(X, data.y)
    settings = {"cat_features": list(theirs.select_dtypes("category")), "thread_count": 1, "allow_writing_files": False}
    peer = CatBoostRegressor(1000, loss_function="MultiQuantile:alpha=0.05,0.5,0.95", **settings)
    ask_peer = partial(peer.fit(theirs, data.y, verbose=False).predict, thread_count=1)
    for n_rows, repeats in ((_N_ASKED, 2), (1, 100)):
        works = [partial(model.predict_interval, new[:n_rows]), partial(ask_peer, their_new[:n_rows])]
        yield f"{data.name}: intervals, {counted(n_rows, 'row')}", "CatBoost", *best_times(works, repeats)
    some = new[:10_000]
    works = [partial(model.predict, some), partial(model.predict_interval, some)]
    works.append(partial(tailwise.evaluate, model, some, data.y_test[picked[:10_000]]))
    means, intervals, evaluation = best_times(works, 1)
    yield f"{data.name}: means, 10,000 rows", "its intervals", means, intervals
    yield f"{data.name}: evaluate, 10,000 rows", "its intervals", evaluation, intervals
    if is_first:
        asks = [lambda n=n: model.set_params(n_threads=n).predict_interval(new) for n in (1, 2)]
        yield "intervals on one thread, wall time", "on two", *best_times(asks, 2, time.perf_counter)
        yield from starting(model, new[:25])


def starting(model: tailwise.Regressor, rows: pd.DataFrame) -> Iterator[Ratio]:
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "m")
        rows.to_csv(Path(folder) / "t.csv", index=False)
        commands = [["-m", "tailwise", "predict", "m", "t.csv", "--out", "p.csv"], ["-m", "tailwise", "inspect", "m"]]
        commands.append(["-c", "import torch, pandas"])
        runs = [
            partial(subprocess.run, [sys.executable, *one], cwd=folder, capture_output=True, check=True)
            for one in commands
        ]
        predicting, inspecting, importing = best_times(runs, 5, time.perf_counter)
    yield "`tailwise predict`, 25 rows, wall time", "import torch, pandas", predicting, importing
    yield "`tailwise inspect`, wall time", "import torch, pandas", inspecting, importing


def explaining() -> Iterator[Ratio]:
    X, y, _ = table(105_000)
    X = X.join(pd.DataFrame(np.random.default_rng(1).normal(size=(len(X), 7))).add_prefix("z"))
    model = fit(X[:5000], y[:5000])
    works = [partial(tailwise.explain, model, X[-100:], X[:5000]), partial(model.predict, X[5000:])]
    yield "explain 100 rows of 20 columns", "100,000 means", *best_times(works, 2)


def run(arguments: argparse.Namespace) -> None:
    tables = data_sets(arguments.data, arguments.only or list(_TABLES))
    parts = [asking(data, arguments.data, data is tables[0]) for data in tables] + [explaining()]
    columns = ["task", "baseline", "task, s", "baseline, s"]
    times = pd.DataFrame([ratio for part in parts for ratio in part], columns=columns).set_index("task")
    show("Answers", times.assign(ratio=times["task, s"] / times["baseline, s"]), 4)
