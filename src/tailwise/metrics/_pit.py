"""The probability integral transform, for distributions that may have point masses."""

import numpy as np

from tailwise.distributions import Distribution

LEVELS = np.array([0.5, 0.8, 0.9, 0.95])
TAIL_LEVELS = (0.99, 0.999)


def pit_bounds(y: np.ndarray, distribution: Distribution, resolution: float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """P(Y < y) and P(Y ≤ y). A rounded continuous label stands for every value that rounds to it."""
    if distribution._grid is not None:
        step = distribution._grid.step
        low, high = distribution.cdf(np.stack([y - step / 2, y + step * 0.4999]))
    else:
        low, high = distribution.cdf(np.stack([np.nextafter(y - resolution / 2, -np.inf), y + resolution / 2]))
    return low, high


def pit_under(low: np.ndarray, high: np.ndarray, point: float) -> np.ndarray:
    """Each row's probability that its randomised PIT is at or under the point."""
    return ((point - low) / np.maximum(high - low, 1e-12)).clip(0, 1)


def pit_over(low: np.ndarray, high: np.ndarray, point: float) -> np.ndarray:
    return 1 - pit_under(low, high, point)


def pit_within(low: np.ndarray, high: np.ndarray, level: float) -> np.ndarray:
    return pit_under(low, high, (1 + level) / 2) - pit_under(low, high, (1 - level) / 2)


def pit_coverage(low: np.ndarray, high: np.ndarray, levels: np.ndarray, weight: np.ndarray | None = None) -> np.ndarray:
    return np.array([np.average(pit_within(low, high, level), weights=weight) for level in levels])
