"""When `auto` trains UVOTE's experts, and whether the pool keeps them.

They read no tree's prediction. The main network leans on those and then stops gaining, though a smooth signal with
little noise has far more to give.
"""

import numpy as np
import scipy

from tailwise._data.splitters import MIN_ROWS
from tailwise._methods.families.kernels import UnboundedKernel
from tailwise._methods.recipe import assemble
from tailwise._model.pool import Pool
from tailwise._training.data import FitData
from tailwise._training.pooling import HeldPredictions
from tailwise._training.schedule import EFFORT_PRESETS, Regime

_MANY_ROWS = 5000
_WIDE_COUNT = 10.0  # the labels' deviation
_LEAST_GAIN = 0.005
_N_REWEIGHTINGS = 20


def experts_regime(data: FitData) -> Regime | None:
    """None if there are to be no experts. Few rows need less width, and with many the last round is slow."""
    n_rounds = EFFORT_PRESETS[data.config.effort].expert_rounds
    if data.n_all_rows < MIN_ROWS or not (n_rounds and _suit_labels(data) and _suit_fit(data)):
        return None
    return Regime(n_rounds=n_rounds - 1) if data.n_all_rows > _MANY_ROWS else Regime(n_rounds=n_rounds, width=0.5)


def _suit_labels(data: FitData) -> bool:
    """Experts weigh rows by their labels, which must be exact. Their median says little of zeros or of small counts."""
    target = data.target
    if target.has_trials or not data.observations.is_fully_observed:
        return False
    return target.plain.scale >= _WIDE_COUNT if target.asinh is None else not target.asinh.has_zero_mass


def _suit_fit(data: FitData) -> bool:
    """They could not keep a constraint, and would double the work on a backbone, on pixels or on lagged rows."""
    recipe = assemble(data.parts)
    is_slow = data.finetune is not None or data.unit > 1 or data.config.is_derived
    return recipe.is_pooled and recipe.is_free and not (data.constraints or is_slow)


def experts_help(pool: Pool, held: HeldPredictions) -> bool:
    """Whether the best blend of the learners' held-out predictions has clearly less error with the last among them."""
    kernel = held.family.kernel
    assert isinstance(kernel, UnboundedKernel)
    locations = held.evidence(pool).locations
    points = kernel.location(locations[None], held.labels.log_exposure, held.target).mean((1, 2)).numpy()
    x, y = ((values - held.target.plain.centre) / held.target.plain.scale for values in (points, held.observations.y))
    weight = held.observations.weight
    return _least_error(x, y, weight) < (1 - _LEAST_GAIN) * _least_error(x[:-1], y, weight)


def _least_error(predictions: np.ndarray, y: np.ndarray, weight: np.ndarray) -> float:
    """The mean absolute error with an intercept and no negative slope, by reweighted least squares."""
    x = np.column_stack([*predictions, np.ones(len(y)), -np.ones(len(y))])
    errors = np.abs(y - np.median(predictions, 0))
    for _ in range(_N_REWEIGHTINGS):
        root = np.sqrt(weight / np.maximum(errors, 0.01 * np.median(errors) + 1e-12))
        errors = np.abs(y - x @ scipy.optimize.nnls(x * root[:, None], y * root)[0])
    return float(np.average(errors, weights=weight))
