"""Fitting and scoring every method at every seed."""

import os
import sys
from collections.abc import Sequence
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tailwise._data.hashing import digest
from tailwise._data.target.stats import Kind
from tailwise._data.validation import check_kind, infer_kind
from tailwise._estimators.regressors import ESTIMATORS, CountRegressor, Regressor
from tailwise._evaluation.comparison import Comparison
from tailwise._evaluation.experiment import Experiment
from tailwise._evaluation.store import cached
from tailwise._methods import names
from tailwise._model.config import draw_seed
from tailwise._model.rare_focus import check_rare_focus
from tailwise._training.prepare import read_table
from tailwise._utils import InputError, cache_folder

_MIN_ROWS = 20


def compare(
    X: Any,
    y: ArrayLike,
    methods: str | Sequence[str] | None = None,
    *,
    kind: Kind | None = None,
    test: tuple[Any, ...] | None = None,
    n_seeds: int = 3,
    rare_focus: float | None = None,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    validation_data: tuple[Any, ...] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    random_state: int = 0,
    **settings: Any,
) -> Comparison:
    """Fit each method, and an L1 baseline named "plain", on the same splits and seeds, and rank them.

    For censored labels and counts out of n, the baseline is the simplest likelihood.

    Parameters
    ----------
    X : table or array
        As in `fit`, but not a path.
    y : array-like of shape (rows,)
        The labels.
    methods : str or list of str, default=None
        Such as ["uvote", "sqinv+lds"]. None is a few that suit the kind of target.
    kind : {"count", "continuous"}, default=None
        None infers it from the labels.
    test : tuple (X, y) or (X, y, sample_weight), default=None
        The rows to score on. With None, each seed tests another fifth of the rows or, given `time` or `cv`, another
        span of time or split, from the last.
    n_seeds : int, default=3
        How many times to fit each method.
    rare_focus : float, default=None
        Scores each chosen method once more, with this focus.
    sample_weight : array-like of shape (rows,), default=None
        As in `fit`. Scores are weighted too.
    groups : array-like of shape (rows,), default=None
        As in `fit`. A group is also tested whole.
    validation_data : tuple (X, y) or (X, y, sample_weight), default=None
        As in `fit`.
    checkpoint : str or path, default=None
        The folder that keeps finished fits' scores, which the same call reuses. None is the user's cache.
    random_state : int, default=0
        The first seed.
    **settings : dict
        Any other parameters of the estimators.

    Returns
    -------
    Comparison
        Print it, or read its `table` or `best`.

    Examples
    --------
    >>> import numpy as np
    >>> import tailwise
    >>> X = np.random.default_rng(0).uniform(size=(200, 1))
    >>> y = np.random.default_rng(1).poisson(9 * X[:, 0])
    >>> sorted(tailwise.compare(X, y, ["poisson"], n_seeds=1, effort="low", n_members=1).table.index)
    ['plain', 'poisson']
    """
    if not isinstance(n_seeds, Integral) or n_seeds < 1:
        raise InputError(f"the number of seeds must be 1 or more, but it is {n_seeds!r}.")
    if rare_focus is not None:
        check_rare_focus(rare_focus)
    if unknown := sorted(set(settings) - (set(Regressor().get_params()) - {"method"})):
        raise InputError(f"compare has no setting {unknown[0]!r}.")
    if isinstance(X, str | os.PathLike):
        raise InputError("compare takes a table in memory. Read the file first, or use `tailwise compare`.")
    if np.iterable(settings.get("cv")):
        settings["cv"] = list(settings["cv"])  # a generator would serve one fit
    table = read_table(X, y, CountRegressor(**settings)._config(), weight=sample_weight, groups=groups)
    used = table.observations[table.observations.weight > 0]
    if test is None and len(used) < _MIN_ROWS:
        raise InputError(f"comparing needs {_MIN_ROWS} rows or a test table, but there are {len(used)}.")
    kind = kind or infer_kind(used.y, settings.get("trials") is not None)[0]
    check_kind(kind)
    experiment = Experiment(ESTIMATORS[kind](**settings | {"verbose": False}), table, validation_data, test, rare_focus)
    methods = names.split(methods, ",") if isinstance(methods, str) else methods
    chosen, fingerprint = experiment.distinct(experiment.usual_methods if methods is None else methods)
    first_seed = int(random_state) if isinstance(random_state, Integral) else draw_seed(random_state)
    folder = cache_folder("compare") if checkpoint is None else Path(checkpoint)
    results = []
    n_reused = 0
    for repeat, seed in enumerate(range(first_seed, first_seed + n_seeds)):
        shares = experiment.shares(first_seed, repeat)
        for number, method in enumerate(chosen, 1 + repeat * len(chosen)):
            path = folder / f"{digest(fingerprint, method, first_seed, repeat, shares)}.safetensors"
            arrays, reused = cached(path, partial(experiment.score, method, seed, *shares))
            n_reused += reused
            if settings.get("verbose"):
                took = "reused" if reused else f"{arrays['seconds'][0]:.1f} s"
                print(f"[{number}/{n_seeds * len(chosen)}] {method}, seed {seed}: {took}", file=sys.stderr)
            scored = pd.DataFrame(arrays).rename_axis("row").reset_index().assign(seed=seed)
            results.append(scored.assign(method=method))
            if rare_focus is not None and method != chosen[-1]:
                results.append(scored.assign(method=f"{method}, rare focus {rare_focus:g}", mae=scored.focused))
    about = {"target": table.target_name, "kind": kind, "plain": chosen[-1], "reused_fits": n_reused}
    return Comparison._of(pd.concat(results, ignore_index=True), about)
