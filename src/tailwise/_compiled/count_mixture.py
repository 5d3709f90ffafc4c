"""The cdf and the quantiles of a mixture of Double Poissons and point masses.

`components` is (4, rows, components): the weight, log μ, γ, and the log of the kernel's sum.
"""

import math

import numpy as np

from tailwise._compiled import double_poisson
from tailwise._compiled.double_poisson import (
    N_POINTS,
    REACH,
    SHORT_RUN,
    floored_mu,
    is_listed,
    listed_log_kernel,
    window,
)
from tailwise._compiled.elementary import exp
from tailwise._compiled.jit import compiled, helper, inlined

_WALK = 48  # counts, whose masses cost what one cdf does
_RUN = 32
_FROM_ZERO = 600  # the centre up to which a walk from zero is the quickest way
_LONGEST_WALK = 20_000
_SLACK = 1e-9  # of the smaller tail, so that the quantile of a count's own cdf is that count


@helper
def _row_cdf(
    row: np.ndarray, values: np.ndarray, shares: np.ndarray, k: np.ndarray, p: np.ndarray, work: np.ndarray
) -> None:
    """Of one row, whose components are as `_load` leaves them."""
    greatest = 0.0
    for point in range(len(k)):
        greatest = max(greatest, k[point])
        p[point] = 0.0
        for atom in range(len(values)):
            p[point] += shares[atom] * (values[atom] <= k[point])
    for c in range(row.shape[1]):
        weight, log_mu, gamma, log_sum, low, high = row[0, c], row[1, c], row[2, c], row[3, c], row[4, c], row[5, c]
        n_summed = 0
        for point in range(len(k)):
            if k[point] >= high:
                p[point] += weight
            elif k[point] < low:
                continue
            elif k[point] - low < SHORT_RUN:
                if not n_summed:  # running sums serve every point among the first counts
                    last = min(greatest, high, low + SHORT_RUN - 1)
                    n_summed = double_poisson.terms(low, last, log_mu, gamma, log_sum, work[0])
                    for j in range(1, n_summed):
                        work[0, 1, j] += work[0, 1, j - 1]
                p[point] += weight * work[0, 1, int(k[point] - low)]
            elif k[point] < exp(log_mu):
                p[point] += weight * double_poisson.sums(low, k[point], log_mu, gamma, log_sum, work[1])[0]
            else:
                p[point] += weight * (1 - double_poisson.sums(k[point] + 1, high, log_mu, gamma, log_sum, work[1])[0])


@helper
def _load(components: np.ndarray, number: int, row: np.ndarray) -> None:
    """With the windows' ends, and μ."""
    for part in range(4):
        for c in range(row.shape[1]):
            row[part, c] = components[part, number, c]
    for c in range(row.shape[1]):
        row[4, c], row[5, c] = window(row[1, c], row[2, c])
        row[6, c] = floored_mu(row[1, c])


@compiled
def cdf(components: np.ndarray, values: np.ndarray, shares: np.ndarray, k: np.ndarray) -> np.ndarray:
    """At whole numbers, as (rows, points)."""
    work = np.ones((2, 2, N_POINTS))
    row = np.empty((7, components.shape[2]))
    p = np.empty_like(k)
    for number in range(len(k)):
        _load(components, number, row)
        _row_cdf(row, values, shares[number], k[number], p[number], work)
    return p


@helper
def _mass(row: np.ndarray, values: np.ndarray, shares: np.ndarray, k: float, greatest_gamma: float) -> float:
    total = 0.0
    for atom in range(len(values)):
        total += shares[atom] * (values[atom] == k)
    if is_listed(k, greatest_gamma):
        place = np.uint64(k)
        for c in range(row.shape[1]):
            total += row[0, c] * exp(listed_log_kernel(place, row[1, c], row[6, c], row[2, c]) - row[3, c])
    else:
        for c in range(row.shape[1]):
            total += row[0, c] * double_poisson.smooth_kernel(k, row[1, c], row[6, c], row[2, c], row[3, c])
    return total


@helper
def _walk_from_zero(
    components: np.ndarray,
    number: int,
    values: np.ndarray,
    shares: np.ndarray,
    levels: np.ndarray,
    found: np.ndarray,
    mus: np.ndarray,
    masses: np.ndarray,
) -> int:
    """Find a row's first quantiles from the masses of whole runs of counts, and give the number found."""
    weights, log_mus, gammas, log_sums = (
        components[0, number],
        components[1, number],
        components[2, number],
        components[3, number],
    )
    centre = greatest_gamma = 0.0
    for c in range(len(weights)):
        mus[c] = floored_mu(log_mus[c])
        centre += weights[c] * mus[c]
    for c in range(len(weights)):
        greatest_gamma = max(greatest_gamma, gammas[c])
    n_found, p = 0, 0.0
    for first in range(0, 2 * _FROM_ZERO if centre < _FROM_ZERO else 0, len(masses)):
        if not is_listed(first + len(masses) - 1, greatest_gamma):
            break
        for j in range(len(masses)):
            masses[j] = 0.0
        for c in range(len(weights)):
            weight, log_mu, mu, gamma, log_sum = weights[c], log_mus[c], mus[c], gammas[c], log_sums[c]
            nearest = np.uint64(min(max(mu, first), first + len(masses) - 1))
            if weight and (
                first <= mu < first + len(masses) or listed_log_kernel(nearest, log_mu, mu, gamma) - log_sum > -REACH
            ):
                for j in range(len(masses)):
                    masses[j] += weight * exp(listed_log_kernel(np.uint64(first + j), log_mu, mu, gamma) - log_sum)
        for atom in range(len(values)):
            if first <= values[atom] < first + len(masses):
                masses[int(values[atom]) - first] += shares[atom]
        for j in range(len(masses)):
            p += masses[j]
            while p >= _lowered(levels[n_found]):
                found[n_found] = first + j
                n_found += 1
                if n_found == len(levels):
                    return n_found
    return n_found


@inlined
def _lowered(q: float) -> float:
    return q - _SLACK * min(q, 1 - q) - 1e-15


@compiled
def quantiles(components: np.ndarray, values: np.ndarray, shares: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """For levels that rise along each row. The search walks from count to count, and jumps where the way is long."""
    work = np.ones((2, 2, N_POINTS))
    row = np.empty((7, components.shape[2]))
    probe = np.empty((2, 1))
    found = np.empty_like(levels)
    masses = np.empty(_RUN)
    for number in range(len(levels)):
        own = shares[number]
        n_found = _walk_from_zero(components, number, values, own, levels[number], found[number], row[6], masses)
        if n_found == levels.shape[1]:
            continue
        _load(components, number, row)
        greatest_gamma, top = 0.0, values[-1] if len(values) else 0.0
        for c in range(row.shape[1]):
            greatest_gamma, top = max(greatest_gamma, row[2, c]), max(top, row[5, c])
        centre = variance = 0.0
        for c in range(row.shape[1]):
            centre += row[0, c] * row[6, c]
            variance += row[0, c] * row[6, c] / row[2, c]
        deviation = math.sqrt(variance) + 1
        k, p, mass = -1.0, 0.0, 0.0
        for point in range(n_found, levels.shape[1]):
            q = levels[number, point]
            odds = math.log(q / (1 - q))
            q = _lowered(q)
            low, high = (k if p >= q else k + 1), (k if p >= q else top)
            n_walked = n_jumps = 0
            while low < high:
                step = (odds - math.log(p / (1 - p))) * p * (1 - p) / mass
                if k < 0 or (mass == 0 and not n_jumps):
                    step = centre + 0.55 * odds * deviation - k
                if (abs(step) < _WALK and n_walked < 2 * _WALK) or high - low < 4:
                    n_walked += 1
                    if p < q:
                        k += 1
                        mass = _mass(row, values, own, k, greatest_gamma)
                        p += mass
                    elif p - mass >= q:
                        k -= 1
                        p -= mass
                        mass = _mass(row, values, own, k, greatest_gamma)
                else:
                    n_walked = 0
                    n_jumps += 1
                    k = np.rint(k + step)
                    if not low <= k < high or (n_jumps > 4 and n_jumps % 2):
                        k = max(np.floor(math.sqrt(low + 1) * math.sqrt(high + 1)) - 1, low)
                    probe[0, 0] = k
                    _row_cdf(row, values, own, probe[0], probe[1], work)
                    p = probe[1, 0]
                    mass = _mass(row, values, own, k, greatest_gamma)
                if p < q:
                    low = k + 1
                else:
                    low, high = (low, k - 1) if p - mass >= q else (k, k)
            found[number, point] = min(low, high) if high >= 0 else 0.0
            if k != found[number, point]:  # the next level starts from this one's answer
                k = probe[0, 0] = found[number, point]
                _row_cdf(row, values, own, probe[0], probe[1], work)
                p = probe[1, 0]
                mass = _mass(row, values, own, k, greatest_gamma)
    return found


@compiled
def crps(components: np.ndarray, values: np.ndarray, shares: np.ndarray, y: np.ndarray) -> np.ndarray:
    """By a walk over the counts, as (rows, points). It is NaN for a row whose walk would be too long."""
    row = np.empty((7, components.shape[2]))
    found = np.zeros_like(y)
    for number in range(len(y)):
        _load(components, number, row)
        first, top = (values[0], values[-1]) if len(values) else (np.inf, 0.0)
        greatest_gamma = reach = 0.0
        for c in range(row.shape[1]):
            first, top, greatest_gamma = min(first, row[4, c]), max(top, row[5, c]), max(greatest_gamma, row[2, c])
            reach += row[0, c] * row[5, c]
        k, p, own, greatest = first, 0.0, 0.0, -np.inf
        for point in range(y.shape[1]):
            greatest = max(greatest, y[number, point])
        while reach - first < _LONGEST_WALK and k - first < _LONGEST_WALK:
            p += _mass(row, values, shares[number], k, greatest_gamma)
            own += p * (1 - p)
            for point in range(y.shape[1]):
                under = min(max(y[number, point] - k, 0.0), 1.0)  # the share of the way to the next count
                found[number, point] += under * p * p + (1 - under) * (1 - p) ** 2
            k += 1
            if k > top or ((1 - p) ** 2 * (top - k) < 1e-8 * own and k > greatest):
                break
        else:
            for point in range(y.shape[1]):
                found[number, point] = np.nan
        for point in range(y.shape[1]):
            found[number, point] += max(first - y[number, point], 0.0) + max(y[number, point] - k, 0.0)
    return found
