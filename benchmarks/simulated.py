"""Tables with little noise, useless columns or many levels, which the real sets lack."""

from collections.abc import Callable

import numpy as np
import pandas as pd

Table = tuple[pd.DataFrame, np.ndarray]


def _frame(x: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(x, columns=[f"x{place}" for place in range(x.shape[1])])


def smooth(rng: np.random.Generator, n: int) -> Table:
    """Almost noise-free waves, whose phase and slope depend on two categories."""
    x, a, b = rng.uniform(-1, 1, (n, 6)), rng.integers(6, size=n), rng.integers(4, size=n)
    phase, slope = rng.uniform(0, 6, 6), rng.normal(size=(6, 4))
    y = np.sin(3 * x[:, 0] + phase[a]) * (1 + x[:, 1]) + slope[a, b] * x[:, 2] + np.exp(x[:, 3] * x[:, 4])
    return _frame(x).assign(a=[f"a{k}" for k in a], b=[f"b{k}" for k in b]), y + 0.005 * rng.normal(size=n)


def useless(rng: np.random.Generator, n: int) -> Table:
    """Friedman's function of five columns, with uneven noise, among 295 columns that say nothing."""
    x = rng.uniform(size=(n, 300))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    return _frame(x[:, rng.permutation(300)]), y + (0.5 + x[:, 3]) * rng.normal(size=n)


def levels(rng: np.random.Generator, n: int) -> Table:
    """Two categories of 500 and 200 unevenly common levels, with effects on the intercept and on a slope."""
    shares = 1 / np.arange(5, 505)
    x, shop, item = rng.normal(size=(n, 4)), rng.choice(500, n, p=shares / shares.sum()), rng.integers(200, size=n)
    y = rng.normal(size=500)[shop] + rng.normal(size=200)[item] * (1 + 0.5 * x[:, 0]) + np.sin(2 * x[:, 1])
    return _frame(x).assign(shop=[f"s{k}" for k in shop], item=[f"i{k}" for k in item]), y + 0.3 * rng.normal(size=n)


SIMULATED: dict[str, tuple[Callable[[np.random.Generator, int], Table], int]] = {
    "smooth": (smooth, 12_000),
    "useless": (useless, 6000),
    "levels": (levels, 15_000),
}
