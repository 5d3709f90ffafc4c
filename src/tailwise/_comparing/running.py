"""Fitting and scoring every method at every seed."""

import os
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from platformdirs import user_cache_path

from tailwise._columns.frame import as_frame, has_names
from tailwise._columns.schema import as_series
from tailwise._comparing.ranking import Comparison
from tailwise._comparing.store import Arrays, digest, remembered
from tailwise._errors import InputError, warn
from tailwise._estimators import ESTIMATORS, Estimator
from tailwise._labels import check_kind, check_labels, infer_kind, read_groups, read_weights
from tailwise._methods import names
from tailwise._methods.recipe import name_of
from tailwise._preparing import read_labels, read_seed
from tailwise._rare_focus import check_rare_focus
from tailwise._scoring.pit import pit_bounds, pit_within
from tailwise._scoring.rows import COVERAGE
from tailwise._target.histogram import REGIONS
from tailwise._target.profile import Kind
from tailwise._training.folds import N_FOLDS, Split
from tailwise._wording import counted

PLAIN = "plain"
USUAL_METHODS: dict[Kind, list[str]] = {
    "count": ["auto", "ddpn", "negative_binomial", "poisson"],
    "continuous": ["auto", "uvote", "sqinv+lds"],
}
_FEWEST_ROWS = 4 * N_FOLDS


@dataclass(frozen=True)
class _Contest:
    frame: pd.DataFrame
    y: pd.Series
    weight: np.ndarray
    groups: np.ndarray | None
    validation: tuple[pd.DataFrame, np.ndarray] | None
    test: tuple[pd.DataFrame, np.ndarray] | None
    rare_focus: float | None

    def held_out(self, first_seed: int, turn: int) -> np.ndarray:
        """Which rows the test is drawn from. Five turns in a row test five different fifths."""
        held, used = np.zeros(len(self.y), bool), self.weight > 0
        if self.test is None:
            rng = np.random.default_rng([first_seed, turn // N_FOLDS])
            fold = Split.of(self.y.to_numpy()[used], None if self.groups is None else self.groups[used], 0, 1, rng).fold
            held[used] = fold == turn % (fold.max() + 1)
        return held

    def score(self, estimator: Estimator, held: np.ndarray) -> Arrays:
        start = time.perf_counter()
        estimator.fit(self.frame, self.y, self.weight * ~held, groups=self.groups, validation_data=self.validation)
        seconds, model = time.perf_counter() - start, estimator._model
        X, y = self.test or (self.frame[held], self.y.to_numpy()[held])
        with estimator._forecasting(X) as (_, _, forecast):
            distribution, histogram = forecast.distribution, model.target.histogram
            # MAE asks for a median, and would be unfair to a method whose own point is the mean.
            points = {"prediction": forecast.point("median" if model.point == "mean" else model.point, y)}
            if self.rare_focus is not None:
                points["focused"] = estimator._point(forecast, None, self.rare_focus)
            return {name: np.abs(point - y) for name, point in points.items()} | {
                "crps": distribution.crps(y),
                "coverage": pit_within(*pit_bounds(y, distribution, model.target.resolution), COVERAGE),
                "region": (histogram.regions()[histogram.bin(y), None] == REGIONS).argmax(1),
                "seconds": np.full(len(y), seconds, np.float32),
            }


def compare(
    X: Any,
    y: ArrayLike,
    methods: str | Sequence[str] | None = None,
    *,
    kind: Kind | None = None,
    test: tuple[Any, ArrayLike] | None = None,
    n_seeds: int = 3,
    rare_focus: float | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    validation_data: tuple[Any, ArrayLike] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    random_state: int = 0,
    **settings: Any,
) -> Comparison:
    """Fit each method, and the plain L1 model, on the same splits and seeds, and rank them.

    Without `test`, a pair (X, y), each seed holds out another fifth of the rows. `rare_focus` scores each chosen method
    once more, with that focus. The scores of finished fits are kept in the folder `checkpoint`, or else in the user's
    cache, and the same call reuses them. Other settings go to the estimators.
    """
    if not isinstance(n_seeds, Integral) or n_seeds < 1:
        raise InputError(f"the number of seeds must be 1 or more, but it is {n_seeds!r}.")
    if rare_focus is not None:
        check_rare_focus(rare_focus)
    contest = _contest(X, y, sample_weight, groups, validation_data, test, rare_focus)
    kind = kind or infer_kind(contest.y.to_numpy()[contest.weight > 0])[0]
    check_kind(kind)
    chosen = _distinct(methods, contest, kind, settings)
    first_seed = int(random_state) if isinstance(random_state, Integral) else read_seed(random_state)
    folder = Path(checkpoint) if checkpoint is not None else user_cache_path("tailwise") / "compare"
    decisive = sorted((k, v) for k, v in settings.items() if k not in ("verbose", "n_threads"))
    data = (contest.frame, contest.y.to_numpy(), contest.weight, contest.groups, *(contest.validation or [None]))
    shared = digest(*data, *(contest.test or [None]), kind, rare_focus, first_seed, decisive)

    results, n_reused = [], 0
    for turn in range(n_seeds):
        held = contest.held_out(first_seed, turn)
        rows = np.flatnonzero(held) if contest.test is None else np.arange(len(contest.test[1]))
        cluster = contest.groups[rows] if contest.test is None and contest.groups is not None else rows
        for place, method in enumerate(chosen, 1 + turn * len(chosen)):
            estimator = ESTIMATORS[kind](method, **settings | {"random_state": first_seed + turn, "verbose": False})
            path = folder / f"{digest(shared, method, turn)}.safetensors"
            arrays, reused = remembered(path, partial(contest.score, estimator, held))
            n_reused += reused
            if settings.get("verbose"):
                took = "reused" if reused else f"{arrays['seconds'][0]:.1f} s"
                print(f"[{place}/{n_seeds * len(chosen)}] {method}, seed {first_seed + turn}: {took}", file=sys.stderr)
            scored = pd.DataFrame(arrays).assign(seed=first_seed + turn, row=rows, cluster=cluster)
            results.append(scored.assign(method=method, mae=scored.prediction))
            if rare_focus is not None and method != PLAIN:
                results.append(scored.assign(method=f"{method}, rare focus {rare_focus:g}", mae=scored.focused))
    return Comparison._of(pd.concat(results, ignore_index=True), str(contest.y.name), kind, chosen[-1], n_reused)


def _contest(
    X: Any, y: Any, sample_weight: Any, groups: Any, validation_data: Any, test: Any, rare_focus: float | None
) -> _Contest:
    frame = as_frame(X)

    def pair(given: Any, name: str) -> tuple[pd.DataFrame, np.ndarray] | None:
        if given is None:
            return None
        if not isinstance(given, tuple | list) or len(given) != 2:
            raise InputError(f"{name} must be a pair (X, y).")
        other = as_frame(given[0])
        if not (has_names(X) and has_names(given[0])) and other.shape[1] == frame.shape[1]:
            other = other.set_axis(frame.columns, axis=1)
        labels = read_labels(given[1], other)
        if (absent := np.isnan(labels)).all():
            raise InputError(f"no row of the {name} has a label.")
        if absent.any():
            warn(f"{counted(int(absent.sum()), 'row')} of the {name} had no label, and went unused.")
        return other[~absent], labels[~absent]

    series, weight = as_series(y, "y", len(frame)), read_weights(sample_weight, len(frame))
    labels = pd.Series(read_labels(series, frame), name=series.name)
    check_labels(labels.to_numpy(), str(series.name), "continuous", (None, None), weight > 0)
    if test is None and (weight > 0).sum() < _FEWEST_ROWS:
        raise InputError(f"comparing needs {_FEWEST_ROWS} rows or a test table, but there are {(weight > 0).sum()}.")
    pairs = pair(validation_data, "validation_data"), pair(test, "test")
    return _Contest(frame, labels, weight, read_groups(groups, len(frame)), *pairs, rare_focus)


def _distinct(
    methods: str | Sequence[str] | None, contest: _Contest, kind: Kind, settings: dict[str, Any]
) -> list[str]:
    """Each method once, with the plain one last. All are checked against the data before any is fitted."""
    if methods is None:
        methods = USUAL_METHODS[kind]
    if unknown := sorted(set(settings) - set(ESTIMATORS[kind]().get_params()) | set(settings) & {"method"}):
        raise InputError(f"compare has no setting {unknown[0]!r}.")
    spelled: dict[str, str] = {}
    for method in [*(names.split(methods, ",") if isinstance(methods, str) else methods), PLAIN]:
        estimator = ESTIMATORS[kind](method, **settings)
        job = estimator._prepare(contest.frame, contest.y, contest.weight, contest.groups, contest.validation)
        spelled.setdefault(name_of(job.parts), method)
    if contest.test is not None:
        job.schema.read(contest.test[0])
        check_labels(contest.test[1], f"{contest.y.name} (test)", kind, (None, None))
    plain = spelled.pop(name_of(job.parts))
    return [*spelled.values(), plain]
