"""Tables larger than memory. It makes its own data, and runs each command in its own process."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import tailwise
from benchmarks.common import configured, show
from benchmarks.speed import fit, table

NEEDS_DATA = False
_ROWS_PER_FILE = 250_000


def _command(*arguments: object) -> dict[str, float]:
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "tailwise", *map(str, arguments)], stdout=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments[0]} failed")
    return {
        "wall, s": time.perf_counter() - start,
        "CPU, s": usage.ru_utime + usage.ru_stime,
        "peak, MB": usage.ru_maxrss / 1024,
    }


def _large(n_rows: int, commands: list[str], threads: int) -> dict[str, dict[str, float]]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, model = Path(scratch, "parts"), Path(scratch, "model")
        folder.mkdir()
        for number in range(n_rows // _ROWS_PER_FILE):
            X, y, _ = table(_ROWS_PER_FILE, number)
            X.assign(y=y).to_parquet(folder / f"{number:03}.parquet")
        words = {
            "fit": (folder, "--target", "y", "--out", model),
            "predict": (model, folder, "--out", Path(scratch, "out.parquet")),
            "evaluate": (model, folder, "--report", Path(scratch, "report.html")),
        }
        found = {f"{name}, {n_rows:,} rows": _command(name, *words[name], "--threads", threads) for name in commands}
        for report in Path(scratch).glob("*.html"):
            print(f"The report on {n_rows:,} rows is {report.stat().st_size / 1e6:.2f} MB.")
        return found


def streamed() -> None:
    (X, y, _), (fresh, truth, _) = table(100_000), table(20_000, 1)
    scores = {"in memory": tailwise.metrics.crps(truth, fit(X, y).predict_dist(fresh))}
    with tempfile.TemporaryDirectory() as scratch:
        X.assign(y=y).sort_values("y").to_parquet(path := Path(scratch, "sorted.parquet"))
        model = configured(tailwise.Regressor(random_state=0), sample_rows=30_000).fit(path, "y")
        scores["streamed"] = tailwise.metrics.crps(truth, model.predict_dist(fresh))
    show("100,000 rows sorted by the target, with a sample of 30,000", pd.DataFrame({"CRPS": scores}), 4)


def run(arguments: argparse.Namespace) -> None:
    parts = arguments.only or ["1e6", "1e7", "streamed"]
    for part in parts:
        size, _, only = part.partition(":")
        if part == "streamed":
            streamed()
        else:
            commands = only.split(",") if only else ["fit", "predict", "evaluate"]
            show("Streaming", pd.DataFrame(_large(int(float(size)), commands, arguments.threads)).T, 0)
