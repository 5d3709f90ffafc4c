"""What the benchmarks share: the data folder's layout, timing, and Markdown tables."""

import json
import os
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

import tailwise
from benchmarks.simulated import SIMULATED
from tailwise._data.io.reading import Source

GROUPS = {"storms_wind": "year"}
"""The column that keeps related rows together, in the sets that have such rows."""


@dataclass(frozen=True)
class DataSet:
    name: str
    kind: str
    exposure: str | None
    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    y_test: np.ndarray

    @classmethod
    def read(cls, folder: Path) -> "DataSet":
        """A folder holds train.csv.gz, test.csv.gz, and about.json with the target, its kind and any exposure."""
        about = json.loads((folder / "about.json").read_text())
        X, X_test = (Source(folder / f"{part}.csv.gz", print).read() for part in ("train", "test"))
        y, y_test = (frame.pop(about["target"]).astype(float).to_numpy() for frame in (X, X_test))
        return cls(folder.name, about["kind"], about.get("exposure"), X, y, X_test, y_test)

    @classmethod
    def simulate(cls, name: str) -> "DataSet":
        make, n = SIMULATED[name]
        (X, y), cut = make(np.random.default_rng(0), n), n * 4 // 5
        return cls(name, "continuous", None, X[:cut], y[:cut], X[cut:], y[cut:])

    def model(self, method: str = "auto", **settings: Any) -> Any:
        kind = tailwise.CountRegressor if self.kind == "count" else tailwise.Regressor
        return kind(method, **{"exposure": self.exposure, "random_state": 0} | settings)


def data_sets(folder: Path, only: list[str] | None = None) -> list[DataSet]:
    return [
        DataSet.read(path.parent)
        for path in sorted(folder.glob("*/about.json"))
        if not only or path.parent.name in only
    ]


def configured(estimator: Any, **changes: Any) -> Any:
    """The estimator, with fields of its FitConfig that no parameter sets."""
    config = replace(estimator._config(), **changes)
    estimator._config = lambda: config
    return estimator


def timed(work: Callable[[], Any], clock: Callable[[], float] = time.process_time) -> tuple[float, Any]:
    start = clock()
    result = work()
    return clock() - start, result


def best_times(
    works: list[Callable[[], Any]], repeats: int = 3, clock: Callable[[], float] = time.process_time
) -> np.ndarray:
    """Each one's best time. They take turns, so that a change in the machine's load falls on all alike."""
    return np.min([[timed(work, clock)[0] for work in works] for _ in range(repeats)], axis=0)


def over_seeds(score: Callable[[int], dict[str, float]], digits: int = 3) -> dict[str, str]:
    found = pd.DataFrame([score(seed) for seed in range(3)])
    return {name: f"{own.mean():.{digits}f} ± {own.std():.{digits}f}" for name, own in found.items()}


def geometric_mean(values: Any) -> float:
    return float(np.exp(np.nanmean(np.log(np.asarray(values, float)))))


def show(title: str, table: pd.DataFrame, digits: int = 3) -> None:
    def cell(value: object) -> str:
        return str(value) if not isinstance(value, float) else "" if np.isnan(value) else f"{value:,.{digits}f}"

    lines = [[table.index.name or "", *map(str, table.columns)], ["---"] + ["--:"] * table.shape[1]]
    lines += [[str(name), *map(cell, row)] for name, *row in table.itertuples()]
    print(f"\n{title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    names = (
        [line.split(":")[1].strip() for line in cpuinfo.read_text().splitlines() if "model name" in line]
        if cpuinfo.exists()
        else []
    )
    software = f"Python {platform.python_version()}, PyTorch {torch.__version__}"
    return f"{names[0] if names else platform.processor()}, {os.cpu_count()} cores, {software}"
