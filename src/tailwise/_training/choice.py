"""Choosing between candidates on held-out rows, and what the choice does to the score of those same rows."""

from dataclasses import replace

import numpy as np

from tailwise._data.observations import Observations
from tailwise._data.splitters import Split
from tailwise._methods.families.calibration import SpreadCalibration
from tailwise._model.history import N_PARTS, History
from tailwise._training.candidate import Candidate
from tailwise._training.spread import ScoredOutput, residual_shape

_MAX_ROWS = 5000
_MAX_GAP = 4.0  # nats, so that no one row decides
_MIN_GAIN = 2.0  # nats in all, since a few rows give no standard error to rely on
_FAR_WORSE = 1.15
_MAX_NEGATIVE = 3.0  # labels expected under zero, where none was seen


def parts_of_rows(observations: Observations) -> np.ndarray:
    """Deals the rows into parts, any four of which can make a choice for the fifth to judge."""
    codes = observations.group_codes()
    return np.random.default_rng(0).permutation(codes.max() + 1)[codes] % N_PARTS


def checkpoint_optimism(histories: list[History]) -> float:
    """The error of the checkpoints that other parts of the held-out rows choose, over that of the one that all do."""
    checks = [check for history in histories for check in history.by_part]
    if not checks:
        return 1.0
    scores, errors = np.array(checks).swapaxes(0, 1)
    chosen = (scores.sum(1, keepdims=True) - scores).argmin(0)
    return _ratio(errors[chosen, np.arange(N_PARTS)].sum(), errors[scores.sum(1).argmin()].sum())


def judging_rows(split: Split) -> np.ndarray:
    return np.random.default_rng(0).permutation(np.flatnonzero(split.val_mask.any(0)))[:_MAX_ROWS]


def point_errors(candidate: Candidate, split: Split, picked: np.ndarray) -> np.ndarray:
    """The absolute errors of its quick point, weighted so that their plain mean is the weighted one."""
    observed = candidate.data.observations[picked]
    points = candidate.predict_held(split, picked).held.locations().mean((0, 1)).cpu().numpy()
    return np.abs(observed.y - points) * observed.weight / observed.weight.mean()


def fails_to_learn(linear: Candidate, network: Candidate, split: Split) -> bool:
    """Whether the linear model alone fits the once held-out rows worse than the rest. Both have trained on all."""
    later = judging_rows(split)
    earlier = np.random.default_rng(0).permutation(split.members[0].train)[:_MAX_ROWS]
    errors, usual = (point_errors(linear, split, rows) for rows in (later, earlier))
    is_worse = errors.mean() > usual.mean() + 2.5 * usual.std() * np.sqrt(1 / len(later) + 1 / len(earlier))
    return bool(is_worse and errors.mean() > _FAR_WORSE * point_errors(network, split, later).mean())


def simplest_adequate(candidates: list[Candidate], split: Split) -> tuple[int, float]:
    """The position of the best, and the optimism of choosing it.

    They come simplest first. Each takes the lead only with a log score that is a standard error better.
    """
    if len(candidates) == 1:
        return 0, 1.0
    picked = judging_rows(split)
    observed = candidates[0].data.observations[picked]
    scores, errors = np.array([_scores(one, split, picked, observed) for one in candidates]).swapaxes(0, 1)
    best = _leader(scores, observed)
    part = parts_of_rows(observed)
    chosen = np.array([_leader(scores[:, part != k], observed[part != k]) for k in range(N_PARTS)])
    weight = observed.weight
    return best, _ratio(weight @ errors[chosen[part], np.arange(len(part))], weight @ errors[best])


def _ratio(honest: float, seen: float) -> float:
    return float(np.clip(honest / seen, 1, 2)) if seen > 0 else 1.0


def _scores(candidate: Candidate, split: Split, picked: np.ndarray, observed: Observations) -> list[np.ndarray]:
    """Each row's log score, and its absolute error."""
    held = candidate.predict_held(split, picked).held
    distribution = replace(
        held, spread=SpreadCalibration(shape=residual_shape(ScoredOutput(held, observed)))
    ).distribution
    y = observed.y
    scores = (
        distribution.logpdf(y)
        if distribution._grid is None
        else distribution.logpmf(y.round() if held.target.kind == "count" else y)
    )
    if held.recipe.linear and y.min() >= 0 and distribution.cdf(-1e-300).sum() > _MAX_NEGATIVE:
        scores = scores - _MAX_GAP
    return [np.nan_to_num(scores, nan=-1e3).clip(-1e3, 1e3), np.abs(y - held.locations().mean((0, 1)).cpu().numpy())]


def _leader(scores: np.ndarray, observed: Observations) -> int:
    leader = 0
    if not len(observed):
        return leader
    weight = observed.effective_weight
    for challenger in range(1, len(scores)):
        gains = (scores[challenger] - scores[leader]).clip(-_MAX_GAP, _MAX_GAP)
        gain = np.average(gains, weights=weight)
        error = np.linalg.norm(np.bincount(observed.group_codes(), weight * (gains - gain)))
        if gain * weight.sum() > max(error, _MIN_GAIN):
            leader = challenger
    return leader
