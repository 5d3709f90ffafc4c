"""Special functions, in forms that keep their digits."""

import numpy as np
import scipy

from tailwise._math import xp
from tailwise._math.xp import Array


def incomplete_gamma(a: Array, x: Array, upper: bool) -> Array:
    """The regularised integral up to x, or from x on. A tensor's has fewer digits, and is only for export."""
    if xp.is_tensor(x):
        return 1 - a.igamma(x) if upper else a.igamma(x)
    return (scipy.special.gammaincc if upper else scipy.special.gammainc)(a, x)


def incomplete_beta(a: Array, b: Array, x: Array, upper: bool) -> Array:
    """The regularised integral up to x, or from x on."""
    lower = scipy.special.betainc(a, b, x)
    if not upper:
        return lower
    rest = 1 - lower
    small = rest < 1e-3  # SciPy's complement is several times slower, so it is kept for where it matters
    if bool(small.any()):
        rest[small] = scipy.special.betaincc(*(xp.broadcast_to(part, rest.shape)[small] for part in (a, b, x)))
    return rest


def log_rising(x: Array, a: Array) -> Array:
    """log Γ(x + a) − log Γ(x) for a ≥ 0, in a form that does not cancel at large x. It is differentiable."""
    large = x.clip(min=100.0)
    top = large + a
    first, last = 1 / large, 1 / top
    series = (last - first) / 12 - (last * last * last - first * first * first) / 360
    by_series = (large - 0.5) * xp.log1p(a * first) + a * (xp.log(top) - 1) + series
    if not xp.is_tensor(x) and not (x < 100).any():
        return by_series
    small = x.clip(max=100.0)
    return xp.where(x < 100, xp.lgamma(small + a) - xp.lgamma(small), by_series)


def log1p_ratio(u: Array) -> Array:
    """log(1 + u) / u, whose value and gradient are smooth through 0."""
    near = abs(u) < 0.01
    small = xp.where(near, u, 0.0)
    series = xp.zeros_like(u)
    for term in range(8, 0, -1):
        series = 1 / term - small * series
    large = xp.where(near, 1.0, u)
    return xp.where(near, series, xp.log1p(large) / large)


def truncated_normal(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of a standard normal between these ends, which may be infinite or equal."""
    sign = np.where(low > -high, -1.0, 1.0)  # the lower tail keeps its digits
    a, b = np.sort([sign * low, sign * high], axis=0).clip(-1e3, 1e3)
    is_narrow = b - a < 1e-4
    a = np.where(is_narrow, b - 1, a)
    log_mass = scipy.special.log_ndtr(b) + np.log(-np.expm1(scipy.special.log_ndtr(a) - scipy.special.log_ndtr(b)))
    at_a, at_b = (np.exp(-x * x / 2 - log_mass) / np.sqrt(2 * np.pi) for x in (a, b))
    variance = (1 + a * at_a - b * at_b - (at_a - at_b) ** 2).clip(0, 1)
    return sign * np.where(is_narrow, b, at_a - at_b), variance * ~is_narrow
