"""The tails, the density and the quantiles of a mixture of location-scale components and point masses.

`components` is (4, rows, components): the weight, the location, the scale and a unit. A component is a standard shape
on the scale of y, of log y, or of asinh(y / unit).
"""

import math

import numpy as np

from tailwise._compiled.elementary import asinh, exp, normal_tail
from tailwise._compiled.jit import compiled, helper, inlined

NORMAL, LOG_NORMAL, JOHNSON, LOGISTIC, LAPLACE = range(5)
_ROUNDING = 4e-16


@inlined
def _normal(z: float) -> tuple[float, float]:
    """P(Z ≤ z), with all its digits, and the density."""
    tail, density = normal_tail(abs(z))
    return (tail if z < 0 else 1 - tail), density


@helper
def _tail(kind: int, components: np.ndarray, row: int, t: float, sign: float) -> tuple[float, float]:
    """The components' mass under t, or over it for a sign of −1, and their density in t.

    Here t is log y for a log-normal, asinh(y / the first unit) for Johnson's, and y for the others.
    """
    weights, locations, scales, units = components[0, row], components[1, row], components[2, row], components[3, row]
    mass = density = 0.0
    if kind == JOHNSON:
        y = units[0] * math.sinh(min(max(t, -340.0), 340.0))
        for c in range(len(weights)):
            p, slope = _normal(sign * (asinh(y / units[c]) - locations[c]) / scales[c])
            mass += weights[c] * p
            density += weights[c] * slope / (scales[c] * math.sqrt(y * y + units[c] * units[c]))
        return mass, density * math.hypot(y, units[0])
    if kind <= LOG_NORMAL:
        for c in range(len(weights)):
            rate = 1 / scales[c]
            p, slope = _normal(sign * (t - locations[c]) * rate)
            mass += weights[c] * p
            density += weights[c] * slope * rate
        return mass, density
    for c in range(len(weights)):
        z = sign * (t - locations[c]) / scales[c]
        decay = exp(-abs(z))
        tail = decay / (1 + decay if kind == LOGISTIC else 2.0)
        mass += weights[c] * (tail if z < 0 else 1 - tail)
        density += weights[c] * (tail * (1 - tail) if kind == LOGISTIC else tail) / scales[c]
    return mass, density


@helper
def _coordinate(kind: int, y: float, unit: float) -> float:
    if kind == LOG_NORMAL:
        return math.log(y) if y > 0 else -np.inf
    return math.asinh(y / unit) if kind == JOHNSON else y


@compiled
def tails(
    kind: int, components: np.ndarray, values: np.ndarray, shares: np.ndarray, y: np.ndarray, upper: bool
) -> np.ndarray:
    """P(Y ≤ y) or P(Y > y), and the components' density, as (2, rows, points)."""
    found = np.empty((2, *y.shape))
    for row in range(len(y)):
        unit = components[3, row, 0]
        for point in range(y.shape[1]):
            at = y[row, point]
            mass, density = _tail(kind, components, row, _coordinate(kind, at, unit), -1.0 if upper else 1.0)
            for atom in range(len(values)):
                mass += shares[row, atom] * ((values[atom] > at) == upper)
            stretch = max(at, 1e-300) if kind == LOG_NORMAL else math.hypot(at, unit) if kind == JOHNSON else 1.0
            found[0, row, point] = min(mass, 1.0)
            found[1, row, point] = density / stretch
    return found


@helper
def _solve(
    kind: int, components: np.ndarray, row: int, level: float, sign: float, low: float, high: float, t: float
) -> float:
    """Where the components' mass on one side is `level`, from t: Newton's method on its log, with bisection.

    It is NaN where the mass rests on that level, between components that lie far apart.
    """
    narrowest, widest, stride = np.inf, 0.0, 0.0
    for c in range(components.shape[2]):
        narrowest = min(narrowest, components[2, row, c])
        widest = max(widest, components[2, row, c])
        stride += 2 * components[0, row, c] * components[2, row, c]
    if not low < t < high:
        t = (low + high) / 2 if high - low < np.inf else low + stride if t <= low else high - stride
    before = np.inf
    for _ in range(400):
        mass, density = _tail(kind, components, row, t, sign)
        is_short = mass < level if sign > 0 else mass > level
        low, high = (t, high) if is_short else (low, t)
        step = sign * math.log(level / mass) * mass / density
        if abs(mass - level) < 1e-9 * level and density * widest < 1e-7 * level:
            return np.nan
        if abs(step) < 1e-6 * narrowest:  # the next miss is this one's square
            return min(max(t + step, low), high)
        if high - low == np.inf:
            if not 0 < abs(step) < stride or t + step == t:
                step = stride if is_short else -stride
                stride *= 4
        elif not (low < t + step < high and abs(step) < 0.7 * before):
            step = (low + high) / 2 - t
            if high - low <= _ROUNDING * abs(t) + 1e-13 * narrowest:
                break
        before = abs(step)
        t += step
    return high


@compiled
def quantiles(
    kind: int, components: np.ndarray, values: np.ndarray, shares: np.ndarray, levels: np.ndarray, upper: bool
) -> np.ndarray:
    """The least y with P(Y ≤ y) ≥ each level or, if `upper`, with P(Y > y) ≤ it. The values are in rising order."""
    found = np.empty_like(levels)
    for row in range(len(levels)):
        unit = components[3, row, 0]
        total = centre = deviation = 0.0
        for c in range(components.shape[2]):
            total += components[0, row, c]
            centre += components[0, row, c] * components[1, row, c]
            deviation += components[0, row, c] * components[2, row, c]
        for point in range(levels.shape[1]):
            q = levels[row, point]
            sign = 1.0 if (q <= 0.5) != upper else -1.0  # the smaller side keeps its digits
            slack = _ROUNDING * q
            q = min(q, 1 - q)
            # Bisect for the first point mass that reaches the level.
            first, last, low, high, is_on_atom = 0, len(values), -np.inf, np.inf, False
            while first < last:
                middle = (first + last) // 2
                t = _coordinate(kind, values[middle], unit)
                smooth = _tail(kind, components, row, t, sign)[0]
                at = smooth + (shares[row, : middle + 1] if sign > 0 else shares[row, middle + 1 :]).sum()
                if sign * (at - q) >= -slack:
                    last, high = middle, t
                    is_on_atom = sign * (at - q) - shares[row, middle] <= slack or t == -np.inf
                else:
                    first, low = middle + 1, t
            level = q - (shares[row, :first] if sign > 0 else shares[row, first:]).sum()
            if is_on_atom or not total > 0:
                found[row, point] = values[min(first, len(values) - 1)] if len(values) else np.nan
                continue
            z = math.sqrt(-2 * math.log(min(max(level / total, 1e-300), 0.9)))
            guess = (centre - sign * (z - 2.7 / (1.1 + z)) * deviation) / total
            t = _solve(kind, components, row, level, sign, low, high, guess)
            found[row, point] = math.exp(t) if kind == LOG_NORMAL else unit * math.sinh(t) if kind == JOHNSON else t
    return found
