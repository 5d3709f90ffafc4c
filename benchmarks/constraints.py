"""What a constraint costs, and how well an effect's doubt holds, on simulated tables whose constraints are true."""

import argparse
from collections.abc import Callable

import numpy as np
import pandas as pd

import tailwise
from benchmarks.common import show

NEEDS_DATA = False
Truth = Callable[[pd.DataFrame], pd.Series]
MEANS: dict[str, Truth] = {
    "value": lambda X: 2 * np.tanh(3 * X["up"]) * (1 + X["kind"] / 2) - X["down"] ** 3 + np.sin(3 * X["free"]),
    "count": lambda X: np.exp(0.5 + 0.8 * (X["up"] > 0.2) * X["kind"] / 2 - 0.6 * X["down"] + X["free"] ** 2),
    "amount": lambda X: np.exp(np.sqrt(1 + X["up"]) * (1 + X["free"] / 2) - 0.5 * X["down"].clip(lower=0)),
}


def table(name: str, n_rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    X = pd.DataFrame(rng.uniform(-1, 1, (n_rows, 5)), columns=["up", "down", "free", "noise", "twin"])
    X = X.assign(twin=(X["up"] + X["twin"]) / 2, kind=rng.integers(3, size=n_rows))
    mean = MEANS[name](X).to_numpy()
    noisy = {
        "value": lambda: rng.normal(mean),
        "count": lambda: rng.poisson(mean),
        "amount": lambda: rng.gamma(3, mean / 3),
    }
    return X, noisy[name]()


def one_seed(name: str, n_rows: int, seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    training, (X, y) = table(name, n_rows, rng), table(name, 3000, rng)
    kind = tailwise.CountRegressor if name == "count" else tailwise.Regressor
    free, kept = (
        kind(random_state=seed, **more).fit(*training) for more in ({}, {"increasing": "up", "decreasing": "down"})
    )
    curve = tailwise.effect(free, X[:200], "up")
    truth = pd.Series([MEANS[name](X[:200].assign(up=value)).mean() for value in curve["value"]])
    return {
        "CRPS over the free model's": kept.predict_dist(X).crps(y).mean() / free.predict_dist(X).crps(y).mean(),
        "the effect's 90% doubt holds": truth.between(curve["mean_lower"], curve["mean_upper"]).mean(),
    }


def run(arguments: argparse.Namespace) -> None:
    results = {
        f"{name}, {n_rows:,} rows": pd.DataFrame(
            [one_seed(name, n_rows, seed) for seed in range(arguments.seeds)]
        ).mean()
        for n_rows in (200, 4000)
        for name in MEANS
    }
    show(f"Means of {arguments.seeds} seeds", pd.DataFrame(results).T)
