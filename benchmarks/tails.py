"""What CRPS cannot see: whether means add up, and whether far quantiles and totals hold, on long tails."""

import argparse
import json
import time
from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.metrics import mean_tweedie_deviance

import tailwise
from benchmarks.common import data_sets, geometric_mean, show

NEEDS_DATA = False
_ROWS = 3000
_PORTFOLIO = 2000
_N_PORTFOLIOS = 200

Noise = Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]
NOISES: dict[str, Noise] = {
    "log-normal 1": lambda rng, shape: rng.lognormal(0, 1, shape),
    "log-normal 1.5": lambda rng, shape: rng.lognormal(0, 1.5, shape),
    "log-normal 2": lambda rng, shape: rng.lognormal(0, 2, shape),
    "Pareto 2.5": lambda rng, shape: 1 + rng.pareto(2.5, shape),
    "Pareto 1.5": lambda rng, shape: 1 + rng.pareto(1.5, shape),
    "Weibull 0.5": lambda rng, shape: rng.weibull(0.5, shape),
    "log-normal 1.5, 8% zeros": lambda rng, shape: rng.lognormal(0, 1.5, shape) * (rng.random(shape) > 0.08),
    "Student 3": lambda rng, shape: 1 + rng.standard_t(3, shape),
    "count, Pareto 2.5": lambda rng, shape: rng.pareto(2.5, shape),
}


def simulate(name: str, seed: int) -> dict[str, float]:
    """The label is 1000 exp(x / 2) times the noise. A count is a Poisson's, at a two-hundredth of that."""
    rng = np.random.default_rng([seed, *name.encode()])
    is_count = name.startswith("count")

    def labels(X: np.ndarray, repeats: int) -> np.ndarray:
        y = 1000 * np.exp(X[:, 0] / 2) * NOISES[name](rng, (repeats, len(X)))
        return rng.poisson(y / 200) if is_count else y

    X = rng.normal(size=(_ROWS, 3))
    (y,) = labels(X, 1)
    model = (tailwise.CountRegressor if is_count else tailwise.Regressor)(random_state=seed).fit(X, y)
    fresh = rng.normal(size=(_PORTFOLIO, 3))
    outcomes = labels(fresh, _N_PORTFOLIOS)
    low, high = model.predict_total(fresh).interval(0.9)
    first, last = model.predict_quantiles(fresh, [0.001, 0.999]).T
    return {
        "balance": model.predict(X).sum() / y.sum(),
        "over the 99.9% quantile, in 1,000": 1000 * (outcomes > last).mean(),
        "under the 0.1% quantile, in 1,000": 1000 * (outcomes < first).mean(),
        "totals in the 90% interval": ((outcomes.sum(1) >= low) & (outcomes.sum(1) <= high)).mean(),
    }


def simulated(names: list[str], n_seeds: int) -> None:
    rows = {}
    for name in names:
        fits = pd.DataFrame([simulate(name, seed) for seed in range(n_seeds)])
        balance = fits.pop("balance")
        rows[name] = {"least balance": balance.min(), "greatest": balance.max()} | dict(fits.mean())
        print(name, np.round(list(rows[name].values()), 3), flush=True)
    show(f"Simulated tails, over {n_seeds} fits each", pd.DataFrame(rows).T.rename_axis("noise"))


def real(arguments: argparse.Namespace) -> None:
    rows = {}
    for data in data_sets(arguments.data, arguments.only):
        start = time.process_time()
        model = data.model().fit(data.X, data.y)
        seconds = time.process_time() - start
        power = 1 if data.kind == "count" else 2 if data.y.min() > 0 else 1.5
        peers = map(json.loads, (arguments.data / data.name / "peers.jsonl").read_text().splitlines())
        deviance = mean_tweedie_deviance(data.y_test, model.predict(data.X_test), power=power)
        rows[data.name] = {
            "balance": model.predict(data.X).sum() / data.y.sum(),
            "deviance / best": deviance / min(peer["deviance"] for peer in peers),
            "over the 99.9% quantile": str((data.y_test > model.predict_quantiles(data.X_test, [0.999])[:, 0]).sum()),
            "expected": f"{len(data.y_test) / 1000:.1f}",
            "seconds": f"{seconds:.0f}",
        }
    rows["geometric mean"] = {"deviance / best": geometric_mean([row["deviance / best"] for row in rows.values()])}
    show("Real claims", pd.DataFrame(rows).T.rename_axis("set"))


def run(arguments: argparse.Namespace) -> None:
    if arguments.data is not None:
        real(arguments)
    else:
        simulated(arguments.only or list(NOISES), arguments.seeds)
