"""The cdf and the quantiles of a mixture of Double Poissons and point masses.

`components` is (4, rows, components): the weight, log μ, γ, and the log of the kernel's sum.
"""

import math

import numpy as np

from tailwise._compiled import double_poisson
from tailwise._compiled.double_poisson import N_POINTS, SHORT_RUN, floored_mu, is_listed, window
from tailwise._compiled.elementary import exp
from tailwise._compiled.jit import compiled, helper

_WALK = 48  # counts, whose masses cost what one cdf does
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
            total += row[0, c] * exp(
                double_poisson.listed_log_kernel(place, row[1, c], row[6, c], row[2, c]) - row[3, c]
            )
    else:
        for c in range(row.shape[1]):
            total += row[0, c] * double_poisson.smooth_kernel(k, row[1, c], row[6, c], row[2, c], row[3, c])
    return total


@compiled
def quantiles(components: np.ndarray, values: np.ndarray, shares: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """For levels that rise along each row. The search walks from count to count, and jumps where the way is long."""
    work = np.ones((2, 2, N_POINTS))
    row = np.empty((7, components.shape[2]))
    probe = np.empty((2, 1))
    found = np.empty_like(levels)
    for number in range(len(levels)):
        _load(components, number, row)
        own = shares[number]
        greatest_gamma, top = 0.0, values[-1] if len(values) else 0.0
        for c in range(row.shape[1]):
            greatest_gamma, top = max(greatest_gamma, row[2, c]), max(top, row[5, c])
        centre = variance = 0.0
        for c in range(row.shape[1]):
            centre += row[0, c] * row[6, c]
            variance += row[0, c] * row[6, c] / row[2, c]
        deviation = math.sqrt(variance) + 1
        k, p, mass = -1.0, 0.0, 0.0
        for point in range(levels.shape[1]):
            q = levels[number, point]
            odds = math.log(q / (1 - q))
            q -= _SLACK * min(q, 1 - q) + 1e-15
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
