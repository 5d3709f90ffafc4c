"""Damped Newton steps, for a cost of a few dozen parameters whose curvature is known roughly."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

_MIN_STEPS = 12  # whatever the time, since the first ones overshoot
_MAX_STEPS = 40
_LONGEST = 2.0


class Quadratic(NamedTuple):
    cost: float
    gradient: np.ndarray
    curvature: np.ndarray
    """Positive definite."""


def minimise(
    expand: Callable[[np.ndarray], Quadratic], start: np.ndarray, go_on: Callable[[], bool], settled: float
) -> np.ndarray:
    """Levenberg and Marquardt's method. It ends at a gain under `settled`, with the best point that it has seen."""
    best = start
    at = expand(start)
    damping = 0.1
    for number in range(_MAX_STEPS):
        if number >= _MIN_STEPS and not go_on():
            break
        units = np.diag(at.curvature) ** -0.5
        step = -units * np.linalg.solve(
            at.curvature * np.outer(units, units) + damping * np.eye(len(units)), units * at.gradient
        )
        step /= max(np.abs(step).max() / _LONGEST, 1)
        tried = expand(best + step)
        gain = at.cost - tried.cost
        expected = -at.gradient @ step
        if not (gain > 0 and np.isfinite(tried.curvature).all()):
            damping = max(8 * damping, 0.02)
            if expected < settled:
                break
            continue
        best = best + step
        at = tried
        if max(gain, expected / 4) < settled and damping < 0.1:  # a step that overshoots can gain little too
            break
        damping = max(damping / 4, 1e-12)
    return best
