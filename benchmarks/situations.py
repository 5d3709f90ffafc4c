"""Tables that fool held-out rows, each with new rows of the kind that its model would meet."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

_N_NEW = 2000


@dataclass(frozen=True)
class Situation:
    X: pd.DataFrame
    y: np.ndarray
    X_new: pd.DataFrame
    y_new: np.ndarray
    is_count: bool = False
    settings: dict[str, Any] = field(default_factory=dict)
    arguments: dict[str, Any] = field(default_factory=dict)
    """Of `fit`."""


def _curved(rng: np.random.Generator, n: int) -> tuple[pd.DataFrame, np.ndarray]:
    x = rng.normal(size=(n, 8))
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] / 2 + x[:, 3] + rng.normal(size=n)
    return pd.DataFrame(x).add_prefix("x"), y


def copies(rng: np.random.Generator, times: int | None) -> Situation:
    """None is a bootstrap resample."""
    X, y = _curved(rng, 1500)
    rows = rng.integers(1500, size=1500) if times is None else rng.permutation(np.arange(1500 * times) % 1500)
    return Situation(X.iloc[rows], y[rows], *_curved(rng, _N_NEW))


def _flags(rng: np.random.Generator, n: int) -> tuple[pd.DataFrame, np.ndarray]:
    x = rng.integers(2, size=(n, 3))
    return pd.DataFrame(x).add_prefix("x"), rng.poisson(0.5 + 3 * (x[:, 0] ^ x[:, 1]) + x[:, 2])


def coincidences(rng: np.random.Generator) -> Situation:
    return Situation(*_flags(rng, 1500), *_flags(rng, _N_NEW), is_count=True)


def frequencies(rng: np.random.Generator) -> Situation:
    X, y = _flags(rng, 5000)
    table = X.assign(y=y).value_counts().reset_index()
    arguments = {"sample_weight": table.pop("count")}
    return Situation(table[list(X)], table.y.to_numpy(), *_flags(rng, _N_NEW), is_count=True, arguments=arguments)


def weighted(rng: np.random.Generator, validation_has_weights: bool) -> Situation:
    """High labels are sampled a ninth as often as they occur, and weigh nine times as much."""

    def draw(n: int, share: float) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        X, y = _curved(rng, n)
        is_high = rng.random(n) < share
        return X, y + 10 * is_high, 1 + 8.0 * is_high

    X, y, weight = draw(1500, 0.5)
    arguments = {"sample_weight": weight, "validation_data": draw(600, 0.5)[: 2 + validation_has_weights]}
    return Situation(X, y, *draw(_N_NEW, 0.9)[:2], arguments=arguments)


def families(rng: np.random.Generator) -> Situation:
    """Ten rows share their features, nearly, and much of their noise. New rows are of new families."""

    def draw(n: int) -> tuple[pd.DataFrame, np.ndarray]:
        X, y = _curved(rng, n)
        rows = np.arange(10 * n) // 10
        return X.iloc[rows] + 0.05 * rng.normal(size=(10 * n, 8)), y[rows] + 0.3 * rng.normal(size=10 * n)

    settings = {"cv": GroupKFold(5)}
    return Situation(*draw(250), *draw(_N_NEW // 5), settings=settings, arguments={"groups": np.arange(2500) // 10})


def weekly_sales(rng: np.random.Generator, **settings: Any) -> Situation:
    """40 products whose demand wanders, for 100 weeks. The next ten weeks are new."""
    week, product = np.divmod(np.arange(110 * 40), 40)
    level = rng.normal(3.5, 0.5, 40) + 0.06 * rng.normal(size=(110, 40)).cumsum(0)
    on_offer = rng.random(len(week)) < 0.2
    y = rng.poisson(np.exp(level.ravel() + 0.4 * on_offer + 0.2 * np.sin(2 * np.pi * week / 52)))
    dates = pd.Timestamp("2022-01-03") + pd.to_timedelta(7 * week, "D")
    X = pd.DataFrame({"date": dates, "product": [f"p{number}" for number in product], "on_offer": on_offer})
    return Situation(X[week < 100], y[week < 100], X[week >= 100], y[week >= 100], is_count=True, settings=settings)


def linear(rng: np.random.Generator, n: int, n_columns: int, n_real: int) -> Situation:
    X = pd.DataFrame(rng.normal(size=(n + _N_NEW, n_columns))).add_prefix("x")
    y = X.to_numpy()[:, :n_real].sum(1) + rng.normal(size=len(X))
    return Situation(X[:n], y[:n], X[n:], y[n:])


def curved(rng: np.random.Generator, n: int, **settings: Any) -> Situation:
    return Situation(*_curved(rng, n), *_curved(rng, _N_NEW), settings=settings)


SITUATIONS: dict[str, Callable[[np.random.Generator], Situation]] = {
    "plain": partial(curved, n=1500),
    "twice": partial(copies, times=2),
    "thrice": partial(copies, times=3),
    "bootstrap": partial(copies, times=None),
    "coincidences": coincidences,
    "frequencies": frequencies,
    "weights": partial(weighted, validation_has_weights=True),
    "weights_in_training_only": partial(weighted, validation_has_weights=False),
    "cv_by_group": families,
    "time": partial(weekly_sales, time="date"),
    "cv_by_time": partial(weekly_sales, cv=TimeSeriesSplit(9)),
    "noise_columns": partial(linear, n=200, n_columns=1000, n_real=0),
    "three_real_columns": partial(linear, n=200, n_columns=1000, n_real=3),
    "30_rows_linear": partial(linear, n=30, n_columns=4, n_real=4),
    "50_rows_curved": partial(curved, n=50),
    "200_rows_curved": partial(curved, n=200),
    "time_limit": partial(curved, n=50_000, time_limit=5),
}
