"""Fitting and scoring every method at every seed."""

import os
import sys
from collections.abc import Sequence
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from tailwise._data.hashing import digest
from tailwise._data.target.stats import Kind
from tailwise._estimators.base import ESTIMATORS
from tailwise._evaluation.comparison import Comparison
from tailwise._evaluation.experiment import Experiment
from tailwise._evaluation.store import cached
from tailwise._methods import names
from tailwise._model.rare_focus import check_rare_focus
from tailwise._training.prepare import read_seed
from tailwise._utils.errors import InputError
from tailwise._utils.files import cache_folder

PLAIN = "plain"
USUAL_METHODS: dict[Kind, list[str]] = {
    "count": ["auto", "ddpn", "negative_binomial", "poisson"],
    "continuous": ["auto", "uvote", "sqinv+lds"],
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
    if unknown := sorted(set(settings) - (set(ESTIMATORS["count"]().get_params()) - {"method"})):
        raise InputError(f"compare has no setting {unknown[0]!r}.")
    experiment = Experiment.of(X, y, sample_weight, groups, validation_data, test, kind, rare_focus, settings)
    listed = (
        USUAL_METHODS[experiment.kind]
        if methods is None
        else names.split(methods, ",")
        if isinstance(methods, str)
        else methods
    )
    chosen, fingerprint = experiment.distinct([*listed, PLAIN])
    first_seed = int(random_state) if isinstance(random_state, Integral) else read_seed(random_state)
    folder = cache_folder("compare") if checkpoint is None else Path(checkpoint)

    results = []
    n_reused = 0
    for turn, seed in enumerate(range(first_seed, first_seed + n_seeds)):
        held = experiment.held_out(first_seed, turn)
        for place, method in enumerate(chosen, 1 + turn * len(chosen)):
            path = folder / f"{digest(fingerprint, method, first_seed, turn)}.safetensors"
            arrays, reused = cached(path, partial(experiment.score, method, seed, held))
            n_reused += reused
            if settings.get("verbose"):
                took = "reused" if reused else f"{arrays['seconds'][0]:.1f} s"
                print(f"[{place}/{n_seeds * len(chosen)}] {method}, seed {seed}: {took}", file=sys.stderr)
            scored = pd.DataFrame(arrays).rename_axis("row").reset_index().assign(seed=seed)
            results.append(scored.assign(method=method, mae=scored.prediction))
            if rare_focus is not None and method != chosen[-1]:
                results.append(scored.assign(method=f"{method}, rare focus {rare_focus:g}", mae=scored.focused))
    return Comparison._of(
        pd.concat(results, ignore_index=True), str(experiment.y.name), experiment.kind, chosen[-1], n_reused
    )
