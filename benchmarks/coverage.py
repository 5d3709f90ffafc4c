"""Whether 90% intervals hold, and whether the score that `fit` prints is the score on new rows."""

import argparse
import time

import numpy as np
import pandas as pd

import tailwise
from benchmarks.common import GROUPS, DataSet, data_sets, show
from benchmarks.situations import SITUATIONS, Situation
from tailwise import metrics
from tailwise.distributions import Distribution

NEEDS_DATA = False
_N_SCORED = 500


def inside(y: np.ndarray, distribution: Distribution) -> np.ndarray:
    """By the randomised PIT, which is fair to counts and ties."""
    return np.abs(metrics.pit(y, distribution) - 0.5) < 0.45


def judge(situation: Situation, seed: int) -> dict[str, float]:
    kind = tailwise.CountRegressor if situation.is_count else tailwise.Regressor
    start = time.monotonic()
    model = kind(random_state=seed, **situation.settings).fit(situation.X, situation.y, **situation.arguments)
    seconds = time.monotonic() - start
    distribution = model.predict_dist(situation.X_new)
    some = np.random.default_rng(seed).permutation(len(situation.y_new))[:_N_SCORED]
    return {
        "inside": 100 * inside(situation.y_new, distribution).mean(),
        "printed": model._model.held_out.crps,
        "new": metrics.crps(situation.y_new[some], distribution[some]),
        "seconds": seconds,
    }


def over_seeds(name: str, n_seeds: int) -> dict[str, object]:
    fits = pd.DataFrame([judge(SITUATIONS[name](np.random.default_rng(seed)), seed) for seed in range(n_seeds)])
    row = {"inside, %": f"{fits.inside.mean():.1f} ± {fits.inside.sem():.1f}"}
    row["least and most"] = f"{fits.inside.min():.0f} to {fits.inside.max():.0f}"
    row |= {"printed CRPS / new": f"{fits.printed.mean() / fits.new.mean():.2f}", "new CRPS": f"{fits.new.mean():.3g}"}
    print(name, row, flush=True)
    return row | {"longest fit, s": f"{fits.seconds.max():.1f}"}


def by_fifth(data: DataSet, groups: pd.Series | None = None) -> dict[str, float]:
    distribution = data.model().fit(data.X, data.y, groups=groups).predict_dist(data.X_test)
    fifth = 5 * distribution.mean().argsort().argsort() // len(data.y_test)
    shares = 100 * pd.Series(inside(data.y_test, distribution)).groupby(fifth).mean()
    names = ("lowest", "second", "third", "fourth", "highest")
    return dict(zip(names, shares, strict=True)) | {"2 s.e.": 60 / np.sqrt(len(fifth) / 5)}


def run(arguments: argparse.Namespace) -> None:
    if arguments.data is not None:
        rows = {}
        for data in data_sets(arguments.data, arguments.only):
            rows[data.name] = by_fifth(data)
            if data.name in GROUPS:
                rows[f"{data.name}, by {GROUPS[data.name]}"] = by_fifth(data, data.X.pop(GROUPS[data.name]))
        show("Inside the 90% interval, by fifth of the predicted mean", pd.DataFrame(rows).T.rename_axis("set"), 1)
        return
    table = {name: over_seeds(name, arguments.seeds) for name in arguments.only or SITUATIONS}
    show(f"New rows inside the 90% interval, over {arguments.seeds} seeds", pd.DataFrame(table).T.rename_axis("table"))
