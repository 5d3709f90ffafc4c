"""Quantiles and modes by search, for many rows at once."""

from collections.abc import Callable

import torch
from torch import Tensor

from tailwise._utils.devices import steps_per_read

Curve = Callable[[Tensor], Tensor]
_FEW_ROWS = 64
_PLAIN_STEPS = 6
_LAST_STEP = 1e-6  # Newton's method squares the miss, so the step after this one needs no check


def bisect_integers(cdf: Curve, q: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """The smallest integer in [low, high] at which `cdf` reaches q."""
    for _ in range(int((high - low).max()).bit_length()):
        middle = ((low + high) / 2).floor()
        reached = cdf(middle) >= q
        low, high = torch.where(reached, low, torch.minimum(middle + 1, high)), torch.where(reached, middle, high)
    return high


def gallop(cdf: Curve, q: Tensor, guess: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """As `bisect_integers`, at a cost that grows with the guess's error in place of the range."""
    probe = guess.round().clamp(low, high)
    stride = 1.0
    low, high = low.expand_as(probe), high.expand_as(probe)
    every = steps_per_read(probe.device)
    for count in range(1, 257):
        reached = cdf(probe) >= q
        low, high = torch.where(reached, low, torch.minimum(probe + 1, high)), torch.where(reached, probe, high)
        if count % every == 0 and not bool((low < high).any()):
            break
        middle = ((low + high) / 2).floor()
        probe = torch.where(reached, torch.maximum(probe - stride, middle), torch.minimum(probe + stride, middle))
        stride *= 2
    return high


def interpolate_counts(cdf: Curve, q: Tensor, knots: Tensor, high: Tensor) -> Tensor:
    """The smallest count up to `high` at which `cdf` reaches q, from some counts in rising order to start with.

    The secant method runs on a count's root and its normal score, between which the relation is near a line.
    """

    def score(p: Tensor) -> Tensor:
        return torch.special.ndtri(p.clamp(1e-15, 1 - 1e-15))

    levels = cdf(knots).cummax(1).values
    place = torch.searchsorted(levels, q.contiguous())
    ends = torch.cat([torch.full_like(high, -1), knots, high], 1)
    low = ends.gather(1, place) + 1
    high = ends.gather(1, place + 1)
    place = place.clamp(1, knots.shape[1] - 1)
    roots = [(knots.gather(1, at) + 1).sqrt() for at in (place - 1, place)]
    misses = [score(levels).gather(1, at) - score(q) for at in (place - 1, place)]
    for count in range(400):
        if not bool((low < high).any()):
            break
        root = roots[1] - misses[1] * (roots[1] - roots[0]) / (misses[1] - misses[0])
        guess = (root.clamp(min=0).square() - 1).round()
        is_sound = guess.isfinite() & (guess > low - 3) & (guess < high + 2) & (count < _PLAIN_STEPS or count % 2 == 1)
        probe = torch.where(is_sound, guess, _middle(low + 1, high + 1).floor() - 1).minimum(high - 1).maximum(low)
        p = cdf(probe)
        low, high = torch.where(p >= q, low, torch.minimum(probe + 1, high)), torch.where(p >= q, probe, high)
        roots = [roots[1], (probe + 1).sqrt()]
        misses = [misses[1], score(p) - score(q)]
    return high


def _middle(low: Tensor, high: Tensor) -> Tensor:
    """Halfway, on a log scale where the ends have one sign and lie orders of magnitude apart."""
    ratio = high / low
    apart = ((ratio > 16) & (low != 0)) | ((ratio > 0) & (ratio < 1 / 16))
    return torch.where(apart, high.sign() * low.abs().sqrt() * high.abs().sqrt(), (low + high) / 2)


def newton(
    cdf: Curve, pdf: Curve, q: Tensor, guess: Tensor, low: Tensor, high: Tensor, falling: bool
) -> tuple[Tensor, Tensor]:
    """`invert` without its guards, which cost as much as the curves do. It also gives the rows that still need them."""
    target = q.logit()
    x = guess
    short = _short_step(low, high)
    flat = 1e3 * (high - low)
    before = torch.full_like(x, torch.inf)
    is_read = steps_per_read(x.device) == 1
    for _ in range(_PLAIN_STEPS):
        p = cdf(x)
        miss = _miss(p, target, falling)
        run = p.addcmul(p, p, value=-1).div_(pdf(x))  # for each 1 that the logit rises
        step = miss * run
        x = (x + step.nan_to_num(0.0, 0.0, 0.0)).clamp_(low, high)
        done = (miss.abs_() < _LAST_STEP) & (step.abs_() < short) & (run < flat)
        if is_read and int(((miss < before / 2) & ~done).any(1).sum()) <= len(x) / 10:
            break
        before = miss
    return x, (~done & (low < high)).any(1).nonzero()[:, 0]


def _short_step(low: Tensor, high: Tensor) -> Tensor:
    """Between two far modes, a tiny miss can still be a long way."""
    return 10 * _LAST_STEP * (high - low)


def _miss(p: Tensor, target: Tensor, falling: bool) -> Tensor:
    """How far the logit of p is short of the target."""
    return p.logit() - target if falling else target - p.logit()


def invert(
    cdf: Curve,
    pdf: Curve,
    q: Tensor,
    guess: Tensor,
    low: Tensor,
    high: Tensor,
    falling: bool = False,
    of_rows: Callable[[Tensor], tuple[Curve, Curve]] | None = None,
) -> Tensor:
    """Where `cdf` meets q in [low, high]: Newton's method on the logit, bisecting when that strays or stalls.

    With `falling`, the curve is a survival function. `of_rows` gives both curves for some rows, so that a few slow
    ones need not keep all the others busy.
    """
    target = q.logit()
    x = guess
    previous = high - low
    short = _short_step(low, high)
    done = torch.zeros_like(x, dtype=torch.bool)
    every = steps_per_read(x.device)
    for count in range(1, 201):
        p = cdf(x)
        miss = _miss(p, target, falling)
        step = miss * p * (1 - p) / pdf(x)
        done = done | (miss.abs() < 1e-11) | (high - low <= 4e-16 * x.abs()) | ((p - q).abs() <= 2e-16 * q)
        low, high = torch.where(miss > 0, x, low), torch.where(miss > 0, high, x)
        moved = x + step
        size = step.abs()
        stalls = moved == x
        done |= stalls & (size > 0)  # no float lies nearer
        sound = (moved.clamp(low, high) == moved) & (size <= 0.7 * previous) & ~stalls
        if every > 1 or not bool(sound.all()):
            moved = torch.where(sound, moved, _middle(low, high))
        x = torch.where(done, x, moved)
        previous = torch.where(sound, size, high - low)
        done |= sound & (miss.abs() < _LAST_STEP) & (size < short)
        if count % every:
            continue
        n_left = len(left := (~done.all(1)).nonzero()[:, 0])
        if not n_left:
            break
        if of_rows is not None and len(x) > _FEW_ROWS and n_left < len(x) / 3:
            rest = invert(*of_rows(left), q[left], x[left], low[left], high[left], falling, _within(of_rows, left))
            return x.index_copy(0, left, rest)
    return x


def _within(of_rows: Callable[[Tensor], tuple[Curve, Curve]], kept: Tensor) -> Callable[[Tensor], tuple[Curve, Curve]]:
    return lambda rows: of_rows(kept[rows])


def find_mode(log_prob: Curve, candidates: Tensor, whole: bool) -> Tensor:
    """The highest point near the best of each row's sorted candidates, by ever finer grids."""
    fractions = torch.linspace(0, 1, 9, dtype=candidates.dtype, device=candidates.device)[1:-1]
    for _ in range(40 if whole else 10):
        best = candidates.gather(1, log_prob(candidates).argmax(1, keepdim=True))
        last = candidates.shape[1] - 1
        low = candidates.gather(1, (torch.searchsorted(candidates, best) - 1).clamp(min=0))
        high = candidates.gather(1, torch.searchsorted(candidates, best, right=True).clamp(max=last))
        if whole and bool((high - low <= 2).all() & (best - low <= 1).all() & (high - best <= 1).all()):
            break
        candidates = torch.cat([low, low + (best - low) * fractions, best, best + (high - best) * fractions, high], 1)
        candidates = candidates.round() if whole else candidates
    return best


def subdivide(cdf: Curve, q: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Where `cdf` meets q in [low, high], to 4e-15 of that range, by steps that do not depend on the values."""
    multiples = torch.arange(1, 16, dtype=q.dtype, device=q.device)
    step = high - low
    for _ in range(12):
        step = step / 16
        points = low[..., None] + step[..., None] * multiples
        low = low + step * (cdf(points.flatten(1)).view_as(points) < q[..., None]).to(q.dtype).sum(-1)
    return low
