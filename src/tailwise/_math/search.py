"""Quantiles and modes by search, for many rows at once."""

import math
from collections.abc import Callable

import numpy as np

from tailwise._math import xp
from tailwise._math.xp import Array

Curve = Callable[[Array], Array]
_FEW_ROWS = 64
_PLAIN_STEPS = 6
_LAST_STEP = 1e-6  # Newton's method squares the miss, so the step after this one needs no check


def searchsorted(ordered: Array, values: Array, right: bool = False) -> Array:
    """NumPy's, within each row."""
    places = np.zeros(values.shape, int)
    rows = np.arange(len(values))[:, None]
    size = ordered.shape[1]
    for power in reversed(range(size.bit_length())):
        further = np.minimum(places + (1 << power), size)
        passed = ordered[rows, further - 1]
        places = np.where(passed > values if right else passed >= values, places, further)
    return places


def bisect_integers(cdf: Curve, q: Array, low: Array, high: Array) -> Array:
    """The smallest integer in [low, high] at which `cdf` reaches q."""
    for _ in range(int((high - low).max()).bit_length()):
        middle = np.floor((low + high) / 2)
        reached = cdf(middle) >= q
        low, high = np.where(reached, low, np.minimum(middle + 1, high)), np.where(reached, middle, high)
    return high


def gallop(cdf: Curve, q: Array, guess: Array, low: Array, high: Array) -> Array:
    """As `bisect_integers`, at a cost that grows with the guess's error in place of the range."""
    probe = guess.round().clip(low, high)
    stride = 1.0
    low, high = np.broadcast_to(low, probe.shape), np.broadcast_to(high, probe.shape)
    for _ in range(256):
        reached = cdf(probe) >= q
        low, high = np.where(reached, low, np.minimum(probe + 1, high)), np.where(reached, probe, high)
        if not bool((low < high).any()):
            break
        middle = np.floor((low + high) / 2)
        probe = np.where(reached, np.maximum(probe - stride, middle), np.minimum(probe + stride, middle))
        stride *= 2
    return high


def interpolate_counts(cdf: Curve, q: Array, knots: Array, high: Array) -> Array:
    """The smallest count up to `high` at which `cdf` reaches q, from some counts in rising order to start with.

    The secant method runs on a count's root and its normal score, between which the relation is near a line.
    """

    def score(p: Array) -> Array:
        return xp.ndtri(p.clip(1e-15, 1 - 1e-15))

    levels = np.maximum.accumulate(cdf(knots), 1)
    place = searchsorted(levels, q)
    ends = np.concat([np.full_like(high, -1), knots, high], 1)
    low = np.take_along_axis(ends, place, 1) + 1
    high = np.take_along_axis(ends, place + 1, 1)
    place = place.clip(1, knots.shape[1] - 1)
    roots = [np.sqrt(np.take_along_axis(knots, at, 1) + 1) for at in (place - 1, place)]
    misses = [np.take_along_axis(score(levels), at, 1) - score(q) for at in (place - 1, place)]
    for count in range(400):
        if not bool((low < high).any()):
            break
        root = roots[1] - misses[1] * (roots[1] - roots[0]) / (misses[1] - misses[0])
        guess = (root.clip(min=0) ** 2 - 1).round()
        is_sound = (
            np.isfinite(guess) & (guess > low - 3) & (guess < high + 2) & (count < _PLAIN_STEPS or count % 2 == 1)
        )
        probe = np.maximum(
            np.minimum(np.where(is_sound, guess, np.floor(_middle(low + 1, high + 1)) - 1), high - 1), low
        )
        p = cdf(probe)
        low, high = np.where(p >= q, low, np.minimum(probe + 1, high)), np.where(p >= q, probe, high)
        roots = [roots[1], np.sqrt(probe + 1)]
        misses = [misses[1], score(p) - score(q)]
    return high


def _middle(low: Array, high: Array) -> Array:
    """Halfway, on a log scale where the ends have one sign and lie orders of magnitude apart."""
    ratio = high / low
    apart = ((ratio > 16) & (low != 0)) | ((ratio > 0) & (ratio < 1 / 16))
    return np.where(apart, np.sign(high) * np.sqrt(abs(low)) * np.sqrt(abs(high)), (low + high) / 2)


def newton(
    cdf: Curve, pdf: Curve, q: Array, guess: Array, low: Array, high: Array, falling: bool
) -> tuple[Array, Array]:
    """`invert` without its guards, which cost as much as the curves do. It also gives the rows that still need them."""
    target = xp.logit(q)
    x = guess
    short = _short_step(low, high)
    flat = 1e3 * (high - low)
    before = np.full_like(x, math.inf)
    for _ in range(_PLAIN_STEPS):
        p = cdf(x)
        miss = _miss(p, target, falling)
        run = (p - p * p) / pdf(x)  # for each 1 that the logit rises
        step = miss * run
        x = (x + np.nan_to_num(step, nan=0.0, posinf=0.0, neginf=0.0)).clip(low, high)
        done = (abs(miss) < _LAST_STEP) & (abs(step) < short) & (run < flat)
        if int(((miss < before / 2) & ~done).any(1).sum()) <= len(x) / 10:
            break
        before = miss
    return x, (~done & (low < high)).any(1).nonzero()[0]


def _short_step(low: Array, high: Array) -> Array:
    """Between two far modes, a tiny miss can still be a long way."""
    return 10 * _LAST_STEP * (high - low)


def _miss(p: Array, target: Array, falling: bool) -> Array:
    """How far the logit of p is short of the target."""
    return xp.logit(p) - target if falling else target - xp.logit(p)


def invert(
    cdf: Curve,
    pdf: Curve,
    q: Array,
    guess: Array,
    low: Array,
    high: Array,
    falling: bool = False,
    of_rows: Callable[[Array], tuple[Curve, Curve]] | None = None,
) -> Array:
    """Where `cdf` meets q in [low, high]: Newton's method on the logit, bisecting when that strays or stalls.

    With `falling`, the curve is a survival function. `of_rows` gives both curves for some rows, so that a few slow
    ones need not keep all the others busy.
    """
    target = xp.logit(q)
    x = guess
    previous = high - low
    short = _short_step(low, high)
    done = np.zeros_like(x, dtype=bool)
    for _ in range(200):
        p = cdf(x)
        miss = _miss(p, target, falling)
        step = miss * p * (1 - p) / pdf(x)
        done = done | (abs(miss) < 1e-11) | (high - low <= 4e-16 * abs(x)) | (abs(p - q) <= 2e-16 * q)
        low, high = np.where(miss > 0, x, low), np.where(miss > 0, high, x)
        moved = x + step
        size = abs(step)
        stalls = moved == x
        done |= stalls & (size > 0)  # no float lies nearer
        sound = (moved.clip(low, high) == moved) & (size <= 0.7 * previous) & ~stalls
        if not bool(sound.all()):
            moved = np.where(sound, moved, _middle(low, high))
        x = np.where(done, x, moved)
        previous = np.where(sound, size, high - low)
        done |= sound & (abs(miss) < _LAST_STEP) & (size < short)
        n_left = len(left := (~done.all(1)).nonzero()[0])
        if not n_left:
            break
        if of_rows is not None and len(x) > _FEW_ROWS and n_left < len(x) / 3:
            rest = invert(*of_rows(left), q[left], x[left], low[left], high[left], falling, _within(of_rows, left))
            x[left] = rest
            return x
    return x


def _within(of_rows: Callable[[Array], tuple[Curve, Curve]], kept: Array) -> Callable[[Array], tuple[Curve, Curve]]:
    return lambda rows: of_rows(kept[rows])


def find_mode(log_prob: Curve, candidates: Array, whole: bool) -> Array:
    """The highest point near the best of each row's sorted candidates, by ever finer grids."""
    fractions = np.linspace(0, 1, 9)[1:-1]
    for _ in range(40 if whole else 10):
        best = np.take_along_axis(candidates, log_prob(candidates).argmax(1, keepdims=True), 1)
        last = candidates.shape[1] - 1
        low = np.take_along_axis(candidates, (searchsorted(candidates, best) - 1).clip(min=0), 1)
        high = np.take_along_axis(candidates, searchsorted(candidates, best, right=True).clip(max=last), 1)
        if whole and bool((high - low <= 2).all() & (best - low <= 1).all() & (high - best <= 1).all()):
            break
        candidates = np.concat([low, low + (best - low) * fractions, best, best + (high - best) * fractions, high], 1)
        candidates = candidates.round() if whole else candidates
    return best


def subdivide(cdf: Curve, q: Array, low: Array, high: Array) -> Array:
    """Where `cdf` meets q in [low, high], to 4e-15 of that range, by steps that do not depend on the values."""
    multiples = xp.array(range(1, 16), q)
    step = high - low
    for _ in range(12):
        step = step / 16
        points = low[..., None] + step[..., None] * multiples
        low = low + step * (
            xp.ones_like(points) * (cdf(xp.flatten(points, 1)).reshape(points.shape) < q[..., None])
        ).sum(-1)
    return low
