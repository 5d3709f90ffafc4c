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
from benchmarks.common import best_times, show
from benchmarks.speed import Ratio, fit, table
from tailwise._utils import counted

NEEDS_DATA = False


def asking() -> Iterator[Ratio]:
    X, amount, count = table(110_000)
    new = X[10_000:]
    long_tailed = amount * (1 + np.random.default_rng(0).pareto(2.5, len(X)))
    targets = {"a value": amount, "a count": count, "an amount with a fitted tail": long_tailed}
    targets["a count in the hundreds"] = np.random.default_rng(1).poisson(200 * amount)
    for name, y in targets.items():
        model = fit(X[:10_000], y[:10_000])
        loss = "MultiQuantile:alpha=0.05,0.5,0.95"
        peer = CatBoostRegressor(
            1000, loss_function=loss, cat_features=["level"], thread_count=1, allow_writing_files=False
        )
        ask_peer = partial(peer.fit(X[:10_000], y[:10_000], verbose=False).predict, thread_count=1)
        for rows, repeats in ((new, 2), (new[:1], 100)):
            times = best_times([partial(model.predict_interval, rows), partial(ask_peer, rows)], repeats)
            yield f"intervals of {name}, {counted(len(rows), 'row')}", "CatBoost", *times
        some = new[:10_000]
        works = [partial(tailwise.evaluate, model, some, y[10_000:20_000]), partial(model.predict_interval, some)]
        yield f"evaluate {name}, 10,000 rows", "its intervals", *best_times(works, 1)
        if y is amount:
            asks = [lambda n=n, model=model: model.set_params(n_threads=n).predict_interval(new) for n in (1, 2)]
            yield "intervals on one thread, wall time", "on two", *best_times(asks, 3, time.perf_counter)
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
    parts = [part for part in (asking, explaining) if part.__name__ in (arguments.only or [part.__name__])]
    columns = ["task", "baseline", "task, s", "baseline, s"]
    times = pd.DataFrame([ratio for part in parts for ratio in part()], columns=columns).set_index("task")
    show("Answers", times.assign(ratio=times["task, s"] / times["baseline, s"]), 4)
