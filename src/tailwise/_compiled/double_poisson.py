"""Sums over a Double Poisson's masses, at a cost that does not grow with μ.

A short run of counts is added term by term. In a longer one the masses are smooth, and the sum is an integral, by
Gauss–Legendre in √y, with Euler–Maclaurin terms at its ends. The counts near zero are always added one by one.
"""

import math

import numpy as np

from tailwise._compiled.elementary import exp, log, log_ratio
from tailwise._compiled.jit import compiled, helper, inlined

REACH = 28.0
"""A window ends where the masses have fallen to about exp(−28) of the peak."""
SHORT_RUN = 128
N_POINTS = 2 * SHORT_RUN
"""The length of the rows of `work`, of which there are two: the points of a sum, and their weighted masses."""
_N_HEAD = 16
_N_LISTED = 4096
_LEAST_LOG_MU = -30.0
_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(40)
_JOINT = (
    np.array([0, 0, -1, 1, 0, 0]) / 24
    - np.array([0, -1, 3, -3, 1, 0]) * 17 / 5760
    + np.array([-1, 5, -10, 10, -5, 1]) * 367 / 967680
)
"""The sum from k on is the integral from k − ½, plus these times the terms from k − 3 to k + 2."""
_K_LOG_K = np.array([k * math.log(k or 1) for k in range(_N_LISTED)])
_LOG_BASE = _K_LOG_K - np.arange(_N_LISTED) - np.array([math.lgamma(k + 1) for k in range(_N_LISTED)])
"""The log mass of a Poisson at its own mean."""


@inlined
def window(log_mu: float, gamma: float) -> tuple[float, float]:
    """Whole numbers, outside which γ times the deviance exceeds the reach."""
    mu = exp(log_mu)
    reach = REACH / gamma
    spread = math.sqrt(2 * reach * mu)
    above = reach / 3 + math.sqrt(reach * reach / 9 + spread * spread)  # Bernstein's bound
    for _ in range(2):  # the deviance is convex, so Newton's steps from above stay above the root
        ratio = log(above) - log_mu
        slope = ratio if ratio > 36 else log_ratio(1 + exp(ratio), 1.0)
        above = max((above + reach) / slope - mu, spread, 1e-3) if slope > 1e-4 else above
    return np.floor(max(mu - spread, 0.0)), np.ceil(mu + above)


@inlined
def listed_log_kernel(k: int, log_mu: float, mu: float, gamma: float) -> float:
    """Of a count in the tables. The kernel is the mass times the normaliser, over √γ."""
    return _LOG_BASE[k] - gamma * (_K_LOG_K[k] - k * (log_mu + 1) + mu)


@inlined
def smooth_kernel(y: float, log_mu: float, mu: float, gamma: float, shift: float) -> float:
    """Of a y of 13 or more, times exp(−shift). `mu` is floored."""
    deviance = y * (log_ratio(y, mu) + max(_LEAST_LOG_MU - log_mu, 0.0)) - (y - mu)
    r = 1 / y
    stirling = r * (1 / 12 - r * r * (1 / 360 - r * r * (1 / 1260 - r * r * (1 / 1680))))
    return exp(-gamma * deviance - stirling - shift) * math.sqrt(r * (0.5 / math.pi))


@inlined
def floored_mu(log_mu: float) -> float:
    return exp(max(log_mu, _LEAST_LOG_MU))


@inlined
def is_listed(k: float, gamma: float) -> bool:
    """The tables' formula cancels, by more as the count and γ grow."""
    return k < _N_HEAD or k * max(gamma, 1.0) < _N_LISTED


@helper
def peak(log_mu: float, gamma: float) -> float:
    """A shift that keeps the largest term near 1. Without one, all of a very narrow kernel's would underflow."""
    if gamma < 100 or log_mu > 20:
        return 0.0
    mu = math.exp(log_mu)
    k = np.floor(mu)
    below = mu if k == 0 else k * math.log1p((k - mu) / mu) - (k - mu)
    return -gamma * min(below, (k + 1) * (math.log(k + 1) - log_mu) - (k + 1 - mu) if k < 100 else below)


@helper
def terms(first: float, last: float, log_mu: float, gamma: float, shift: float, work: np.ndarray) -> int:
    """Fill `work` for the sum from `first` to `last`, and give its length. A short run has just its counts.

    Past the first counts `last` may be a fraction, for the smooth curve through the running sums.
    """
    points, masses = work[0], work[1]
    mu = floored_mu(log_mu)
    is_short = last - first < SHORT_RUN and last == np.floor(last)
    n_listed = int(max(last + 1 - first if is_short and is_listed(last, gamma) else min(_N_HEAD, last + 1) - first, 0))
    start = np.uint64(first) if n_listed else np.uint64(0)
    for j in range(n_listed):
        points[j] = first + j
        masses[j] = exp(listed_log_kernel(start + np.uint64(j), log_mu, mu, gamma) - shift)
    edge = first + n_listed
    places, weights = points[n_listed:], masses[n_listed:]
    if is_short:
        n_smooth = int(max(last + 1 - edge, 0))
        for j in range(n_smooth):
            places[j] = edge + j
            weights[j] = 1.0
    else:
        n_smooth = len(_ROOTS) + 2 * len(_JOINT)
        near = math.sqrt(edge - 0.5)
        half = (last + 1 - edge) / (math.sqrt(last + 0.5) + near) / 2
        for j in range(len(_ROOTS)):
            step = half * (_ROOTS[j] + 1)
            places[j] = (edge - 0.5) + step * (2 * near + step)
            weights[j] = 2 * (near + step) * half * _WEIGHTS[j]
        for j in range(len(_JOINT)):
            at = len(_ROOTS) + 2 * j
            places[at], weights[at] = edge + (j - 3), _JOINT[j]
            places[at + 1], weights[at + 1] = last + (j - 2), -_JOINT[j]
    for j in range((n_smooth + 7) & ~7):  # whole vectors
        weights[j] *= smooth_kernel(places[j], log_mu, mu, gamma, shift)
    return n_listed + n_smooth


@helper
def sums(
    first: float, last: float, log_mu: float, gamma: float, shift: float, work: np.ndarray
) -> tuple[float, float, float]:
    """Of the kernel times 1, y − μ and (y − μ)²."""
    mu = exp(log_mu)
    total = moment = square = 0.0
    for j in range(terms(first, last, log_mu, gamma, shift, work)):
        gap = work[0, j] - mu
        total += work[1, j]
        moment += work[1, j] * gap
        square += work[1, j] * gap * gap
    return total, moment, square


@compiled
def summaries(log_mu: np.ndarray, gamma: np.ndarray) -> np.ndarray:
    """The log of the kernel's sum, the mean and the variance, as (3, rows)."""
    work = np.ones((2, N_POINTS))
    points, masses = work[0], work[1]
    found = np.empty((3, len(log_mu)))
    for row in range(len(log_mu)):
        found[0, row], found[1, row] = window(log_mu[row], gamma[row])
    for row in range(len(log_mu)):
        first = found[0, row]
        shift = peak(log_mu[row], gamma[row])
        n_terms = terms(first, found[1, row], log_mu[row], gamma[row], shift, work)
        total = moment = square = 0.0
        for j in range(n_terms):
            total += masses[j]
            moment += masses[j] * (points[j] - first)
        mean = first + moment / total
        for j in range(n_terms):
            square += masses[j] * (points[j] - mean) ** 2
        found[0, row], found[1, row], found[2, row] = log(total) + shift, mean, square / total
    return found


@compiled
def half_gaps(log_mu: np.ndarray, gamma: np.ndarray, log_sum: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """Half the mean distance between two draws, which is E[(Y − mean) (2 F(Y) − P(Y))]."""
    work = np.ones((2, 2, N_POINTS))
    found = np.zeros(len(log_mu))
    for row in range(len(log_mu)):
        first, last = window(log_mu[row], gamma[row])
        mu = floored_mu(log_mu[row])
        running = 0.0
        for j in range(terms(first, last, log_mu[row], gamma[row], log_sum[row], work[0])):
            y, weighted = work[0, 0, j], work[0, 1, j]
            if y == first + j:
                mass = weighted
                running += mass
            else:
                mass = smooth_kernel(y, log_mu[row], mu, gamma[row], log_sum[row])
                running = sums(first, y, log_mu[row], gamma[row], log_sum[row], work[1])[0]
            found[row] += weighted * (y - mean[row]) * (2 * running - mass)
    return found


@compiled
def tail_moments(log_mu: np.ndarray, gamma: np.ndarray, log_sum: np.ndarray, k: np.ndarray, upper: bool) -> np.ndarray:
    """E[Y − μ] and E[(Y − μ)²] over the counts above k, or over those up to it, as (2, rows, points)."""
    work = np.ones((2, N_POINTS))
    found = np.empty((2, *k.shape))
    for row in range(len(k)):
        low, high = window(log_mu[row], gamma[row])
        for point in range(k.shape[1]):
            cut = min(max(k[row, point], low - 1), high)
            first, last = (cut + 1, high) if upper else (low, cut)
            _, found[0, row, point], found[1, row, point] = sums(
                first, last, log_mu[row], gamma[row], log_sum[row], work
            )
    return found


def solve_for_means(log_mean: np.ndarray, gamma: np.ndarray, guess: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log μ at which the means are these, by Newton's method within a bracket, and its `summaries`."""
    log_mu = guess.copy()
    found = np.empty((3, len(log_mu)))
    bracket = np.tile([[-np.inf], [np.inf]], len(log_mu))
    rows = np.arange(len(log_mu))
    for number in range(80):
        now = summaries(log_mu[rows], gamma[rows])
        bisects = number > 5 and number % 3 == 0  # with little variance the mean is a staircase in μ
        rows = _newton_step(rows, now, log_mean, gamma, log_mu, bracket, found, bisects)
        if not len(rows):
            break
    return log_mu, found


@compiled
def _newton_step(
    rows: np.ndarray,
    now: np.ndarray,
    log_mean: np.ndarray,
    gamma: np.ndarray,
    log_mu: np.ndarray,
    bracket: np.ndarray,
    found: np.ndarray,
    bisects: bool,
) -> np.ndarray:
    """It gives the rows that need another. After a very short step, the summaries follow from their derivatives."""
    n_left = 0
    for j in range(len(rows)):
        row = rows[j]
        mean, variance = max(now[1, j], 1e-300), now[2, j]
        miss = log_mean[row] - log(mean)
        bracket[int(miss < 0), row] = log_mu[row]
        step = miss * mean / (gamma[row] * max(variance, 1e-9 * min(mean, 1.0)))
        step = math.copysign(min(abs(step), 1 + 4 * (1 + abs(miss)) / gamma[row]), step)
        found[0, row], found[1, row], found[2, row] = now[0, j], mean, variance
        if abs(miss) < 1e-13:
            continue
        if abs(miss) < 3e-7 and abs(step) * gamma[row] * math.sqrt(1 + variance) < 1e-5:
            mu = exp(log_mu[row])
            found[0, row] += gamma[row] * step * (mean - mu + step * (gamma[row] * variance - mu) / 2)
            found[1, row] = exp(log_mean[row])
            log_mu[row] += step
            continue
        moved = log_mu[row] + step
        low, high = bracket[0, row], bracket[1, row]
        log_mu[row] = moved if high - low == np.inf or (low <= moved <= high and not bisects) else (low + high) / 2
        rows[n_left] = row
        n_left += 1
    return rows[:n_left]
