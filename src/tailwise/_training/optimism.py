"""What choosing a checkpoint on held-out rows does to the score of those same rows."""

import numpy as np

from tailwise._data.observations import Observations
from tailwise._model.history import N_PARTS, History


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
    seen = errors[scores.sum(1).argmin()].sum()
    return float(np.clip(errors[chosen, np.arange(N_PARTS)].sum() / seen, 1, 2)) if seen > 0 else 1.0
