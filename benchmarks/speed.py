"""Ratios of CPU time, each measured side by side on generated rows."""

import argparse
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import gammaln, xlogy

import tailwise
from benchmarks.common import best_times, configured, show
from tailwise.distributions import DoublePoisson

NEEDS_DATA = False
Ratio = tuple[str, str, float, float]


def table(n: int, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Twelve numbers and a category, with a long-tailed value and a count."""
    rng = np.random.default_rng(seed)
    x, level = rng.normal(size=(n, 12)), rng.integers(8, size=n)
    signal = 0.5 * np.sin(2 * x[:, 0]) + 0.3 * x[:, 1] * (x[:, 2] > 0) + 0.1 * level
    X = pd.DataFrame(x).add_prefix("x").assign(level=pd.Categorical(level))
    return X, np.exp(signal + 0.4 * rng.normal(size=n)), rng.poisson(np.exp(1 + signal))


def fit(X: pd.DataFrame, y: np.ndarray, method: str = "auto", **settings: object) -> tailwise.Regressor:
    kind = tailwise.CountRegressor if y.dtype.kind == "i" else tailwise.Regressor
    return kind(method, random_state=0, **settings).fit(X, y)


def small() -> Iterator[Ratio]:
    X, amount, count = table(1000)
    code = "import time; start = time.process_time(); import torch; print(time.process_time() - start)"
    importing = min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3))
    for name, seconds in zip(
        ("a value", "a count"), best_times([partial(fit, X, y) for y in (amount, count)]), strict=True
    ):
        yield f"fit 1,000 rows of {name}", "import PyTorch", seconds, importing


def members() -> Iterator[Ratio]:
    X, y, _ = table(16_000)
    for method in ("auto", "uvote"):
        fits = [partial(fit, X, y, f"{method}+training(epochs=12)", n_members=n) for n in (5, 1)]
        yield f"fit five members of {method}", "fit one member", *best_times(fits, 2)


def loss() -> Iterator[Ratio]:
    X, _, y = table(16_000)
    steps: dict[str, list[float]] = {"double_poisson": [], "ddpn": []}

    @contextmanager
    def timing(times: list[float], batch: object) -> Iterator[None]:
        start = time.process_time()
        yield
        times.append(time.process_time() - start)

    for family, times in [*steps.items()] * 4:
        model = tailwise.CountRegressor(f"{family}+uncalibrated+training(epochs=3)", random_state=0)
        configured(model, around_step=partial(timing, times)).fit(X, y)
    exact, paper = (1000 * np.median(times) for times in steps.values())
    yield "1,000 steps of the exact Double Poisson loss", "of DDPN's loss", exact, paper


def plain_table(mu: np.ndarray, gamma: np.ndarray, y: np.ndarray) -> None:
    """The paper's way: 2,000 terms for every row."""
    k = np.arange(2000.0)
    k_log_k, base = xlogy(k, k), xlogy(k, k) - k - gammaln(k + 1)
    for rows in np.array_split(np.arange(len(mu)), len(mu) // 100):
        m, g = mu[rows, None], gamma[rows, None]
        mass = np.exp(base - g * (k_log_k - k * np.log(m) - k + m))
        mass /= mass.sum(1, keepdims=True)
        cdf = mass.cumsum(1)
        _ = mass @ k, (cdf < 0.05).sum(1), (cdf < 0.95).sum(1), ((cdf - (k >= y[rows, None])) ** 2).sum(1)


def distribution() -> Iterator[Ratio]:
    rng = np.random.default_rng(0)
    gamma, unit = np.exp(rng.uniform(np.log(0.3), np.log(3), 100_000)), rng.random(100_000)

    def ours(mu: np.ndarray) -> None:
        made = DoublePoisson(mu, gamma)
        _ = made.mean(), made.interval(0.9), made.crps(mu.round())

    low, fifty, million = 1 + 49 * unit, 45 + 10 * unit, 1e6 * (0.9 + 0.2 * unit)
    times = best_times(
        [partial(plain_table, low, gamma, low.round()), *(partial(ours, mu) for mu in (low, fifty, million))]
    )
    yield "Double Poisson, means 1 to 50", "a direct sum of 2,000 terms a row", times[1], times[0]
    yield "Double Poisson, means near 1e6", "means near 50", times[3], times[2]


def rows() -> Iterator[Ratio]:
    X, y, _ = table(100_000)
    yield "fit 100,000 rows", "fit 10,000", *best_times([partial(fit, X[:n], y[:n]) for n in (100_000, 10_000)], 1)
    model = fit(X[:10_000], y[:10_000])
    yield (
        "intervals for 100,000 rows",
        "for 10,000",
        *best_times([partial(model.predict_interval, X[:n]) for n in (100_000, 10_000)], 2),
    )


def threads() -> Iterator[Ratio]:
    X, y, _ = table(30_000)
    yield (
        "fit on two threads, wall time",
        "on one",
        *best_times([partial(fit, X, y, n_threads=n) for n in (2, 1)], 2, time.perf_counter),
    )


def run(arguments: argparse.Namespace) -> None:
    parts = [
        part
        for part in (small, members, loss, distribution, rows, threads)
        if part.__name__ in (arguments.only or [part.__name__])
    ]
    columns = ["task", "baseline", "task, s", "baseline, s"]
    times = pd.DataFrame([ratio for part in parts for ratio in part()], columns=columns).set_index("task")
    show("Speed", times.assign(ratio=times["task, s"] / times["baseline, s"]), 2)
