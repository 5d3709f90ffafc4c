"""Small and wide tables whose truth is linear, against least squares, the right GLM and the lasso."""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import GammaRegressor, LassoCV, LinearRegression, PoissonRegressor

import tailwise
from benchmarks.common import show
from benchmarks.coverage import inside

NEEDS_DATA = False
_N_NEW = 1000
_GLMS = {"poisson": PoissonRegressor, "gamma": GammaRegressor}
TABLES = [
    ("normal", 30, 4, 4),
    ("normal", 100, 50, 50),
    ("normal", 200, 4, 4),
    ("normal", 50, 200, 2),
    ("normal", 200, 1000, 3),
    ("normal", 1000, 10, 10),
    ("normal", 1000, 1000, 20),
    ("student", 500, 4, 4),
    ("poisson", 30, 4, 4),
    ("poisson", 200, 100, 5),
    ("poisson", 1000, 10, 10),
    ("gamma", 300, 4, 4),
]
"""The noise, the rows, the columns, and how many of those matter."""


def judge(noise: str, n: int, n_columns: int, n_real: int, seed: int) -> dict[str, float]:
    """Errors are the root mean squared distance from the true mean, on new rows."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n + _N_NEW, n_columns))
    for column in range(1, n_columns):
        X[:, column] = 0.3 * X[:, column - 1] + np.sqrt(1 - 0.3**2) * X[:, column]
    effects = rng.choice([-1, 1], n_real) * rng.uniform(0.25, 1.5, n_real) * min(1, 2 / np.sqrt(n_real))
    signal = X[:, rng.permutation(n_columns)[:n_real]] @ effects
    mean = np.exp(1 + 0.35 * signal) if noise in _GLMS else signal
    y = {
        "normal": lambda: rng.normal(mean),
        "student": lambda: mean + rng.standard_t(3, len(X)),
        "poisson": lambda: rng.poisson(mean),
        "gamma": lambda: rng.gamma(2, mean / 2),
    }[noise]()
    peers = {"least squares": LinearRegression(), "lasso": LassoCV(alphas=30)}
    peers |= {"GLM": _GLMS[noise](alpha=0)} if noise in _GLMS else {}
    model = (tailwise.CountRegressor if noise == "poisson" else tailwise.Regressor)(random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        points = {name: one.fit(X[:n], y[:n]).predict(X[n:]) for name, one in (peers | {"ours": model}).items()}
    errors = {name: float(np.sqrt(np.mean((point - mean[n:]) ** 2))) for name, point in points.items()}
    return errors | {
        "inside": inside(y[n:], model.predict_dist(X[n:])).mean(),
        "linear": 1 - model._model.pool.shares[0],
    }


def run(arguments: argparse.Namespace) -> None:
    rows = []
    for noise, n, n_columns, n_real in TABLES:
        if noise in (arguments.only or [noise]):
            means = pd.DataFrame([judge(noise, n, n_columns, n_real, seed) for seed in range(arguments.seeds)]).mean()
            peers = means.drop(["ours", "inside", "linear"])
            row = {"noise": noise, "rows": f"{n:,}", "columns": f"{n_columns:,}", "real ones": n_real}
            row |= {"error": means.ours, "best peer": peers.idxmin(), "error / best": f"{means.ours / peers.min():.2f}"}
            rows.append(row | {"inside 90%": f"{means.inside:.1%}", "linear weight": f"{means.linear:.0%}"})
            print(rows[-1], flush=True)
    show(f"Means over {arguments.seeds} seeds", pd.DataFrame(rows).set_index("noise"))
