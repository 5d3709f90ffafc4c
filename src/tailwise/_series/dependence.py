"""A Gaussian copula of the errors, across steps and across series.

A series' normal scores are a sum of independent parts: one that all series share, one for each of its groups, such as
its store, and its own. Each part has its own covariance between steps. In a small panel the series' own parts are
correlated too, pair by pair.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import scipy

from tailwise._math.special import truncated_normal

MAX_PAIRED = 150
_MOST_DRAWS = 200_000
_MOST_IN_MEMORY = 100_000_000  # normal scores
_MAX_SHARED = 0.98
_LEAST_PIT = 1e-5
_SMOOTHING = 0.2  # of a step's number


class Scores(NamedTuple):
    """Validation errors from one origin, as (series, steps). Both are 0 where there is none."""

    series: np.ndarray
    z: np.ndarray
    """The mean of the normal score, over the values that the label allows."""
    information: np.ndarray
    """1 less their variance. Two means vary together by the correlation times both of these, to first order."""


def normal_scores(pit_low: np.ndarray, pit_high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`z` and `information`. A small count hides most of its normal score, and would otherwise hide its dependence."""
    low = scipy.special.ndtri(pit_low.clip(_LEAST_PIT, 1 - 2 * _LEAST_PIT))
    high = np.maximum(scipy.special.ndtri(pit_high.clip(2 * _LEAST_PIT, 1 - _LEAST_PIT)), low + 1e-3)
    z, variance = truncated_normal(low, high)
    return z, 1 - variance


@dataclass(frozen=True)
class Dependence:
    groupings: list[str]
    """Static categories. Before them comes the group of all series."""
    roots: np.ndarray
    """(2 + groupings, steps, steps): square roots of the parts' covariances, with the series' own last."""
    names: list[str]
    mixing: np.ndarray
    """A square root of the correlation of those series' own parts."""

    @classmethod
    def fit(cls, windows: list[Scores], groups: dict[str, np.ndarray], names: np.ndarray) -> Self:
        """`windows` are in the order of time. `groups` have a code for each series, or NaN."""
        z, information = (np.concatenate([window[k] for window in windows]) for k in (1, 2))
        variance = max((z**2).sum() / max(information.sum(), 1e-9), 1e-9)
        windows = [window._replace(z=window.z / np.sqrt(variance)) for window in windows]
        steps = _between_steps(z / np.sqrt(variance), information)
        codes = [np.zeros(len(names)), *groups.values()]
        # A network that has trained on both sides of a window knows part of what the series shared in it. So larger
        # shared errors in the latest windows, which follow its training rows, count for half.
        overall, latest = (_between_series(some, codes) for some in (windows, windows[2 * len(windows) // 3 :]))
        between = (overall + latest) / 2 if latest[1].sum() > overall[1].sum() else overall
        shared = [_shared_part(steps, *pair) for pair in between.T]
        room = [_MAX_SHARED * size(steps) / max(sum(map(size, shared)), 1e-9) for size in (np.trace, np.sum)]
        shared = [part * min(1, *room) for part in shared]
        roots = np.array([_root(part) for part in (*shared, steps - sum(shared))])
        roots /= np.sqrt((roots**2).sum((0, 2)))[:, None]
        if not 1 < len(names) <= MAX_PAIRED:
            return cls(list(groups), roots.astype(np.float32), [], np.zeros((0, 0), np.float32))
        mixing = _own_mixing(windows, codes, (roots**2).sum(2).mean(1))
        return cls(list(groups), roots.astype(np.float32), list(map(str, names)), mixing.astype(np.float32))

    @property
    def most_draws(self) -> int:
        """The series that are correlated pair by pair are all drawn at once, and must fit in memory."""
        return min(_MOST_IN_MEMORY // (self.roots.shape[1] * max(len(self.names), 8)), _MOST_DRAWS)

    def draw(
        self, names: np.ndarray, groups: list[np.ndarray], n_draws: int, size: int, rng: np.random.Generator
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """Normal scores as (series, draws, steps), for at most `size` series at a time."""
        shape = (n_draws, self.roots.shape[1])
        seed = int(rng.integers(2**62))
        places = {name: place for place, name in enumerate(self.names)}
        paired = rng.standard_normal((len(self.names), np.prod(shape)), np.float32)

        @lru_cache(_MOST_IN_MEMORY // 5 // int(np.prod(shape)) + 1)
        def shared(number: int, code: int) -> np.ndarray:
            return np.random.default_rng([seed, number, code]).standard_normal(shape, np.float32) @ self.roots[number].T

        for start in range(0, len(names), size):
            some = slice(start, start + size)
            own = rng.standard_normal((len(names[some]), *shape), np.float32)
            if known := [row for row, name in enumerate(names[some]) if name in places]:
                own[known] = (self.mixing[[places[name] for name in names[some][known]]] @ paired).reshape(-1, *shape)
            z = own @ self.roots[-1].T
            for number, codes in enumerate([np.zeros(len(names)), *groups]):
                alone = np.nanmax(codes, initial=0) + 1 + np.arange(len(names))
                for row, code in enumerate(np.where(np.isnan(codes), alone, codes)[some]):
                    z[row] += shared(number, int(code)) if self.roots[number].any() else 0
            yield some, z


def _root(covariance: np.ndarray) -> np.ndarray:
    """Of the nearest matrix that is a covariance."""
    values, vectors = np.linalg.eigh(covariance)
    return (vectors * np.sqrt(values.clip(0))) @ vectors.T


def _between_steps(z: np.ndarray, information: np.ndarray) -> np.ndarray:
    """The correlation, smoothed along each diagonal. Steps that were never seen together are taken to move as one."""
    n_steps = z.shape[1]
    moments = np.stack([z.T @ z, information.T @ information])
    correlation = np.eye(n_steps)
    for lag in range(1, n_steps):
        running = np.pad(np.diagonal(moments, lag, 1, 2).cumsum(1), ((0, 0), (1, 0)))
        first = np.arange(n_steps - lag)
        reach = (_SMOOTHING * first).astype(int)
        products, weights = running[:, np.minimum(first + reach + 1, len(first))] - running[:, first - reach]
        usual = correlation[first, first + lag - 1] if lag > 1 else 0.5
        correlation[first, first + lag] = correlation[first + lag, first] = (products + usual) / (weights + 1)
    root = _root(correlation.clip(-1, 1))
    root /= np.linalg.norm(root, axis=1, keepdims=True)
    return root @ root.T


def _between_series(windows: list[Scores], codes: list[np.ndarray]) -> np.ndarray:
    """(2, groups): the covariance that sharing each group adds, at one step and on average over all pairs of steps."""
    gram = np.zeros((2, len(codes), len(codes)))
    moments = np.zeros((2, len(codes)))
    for series, z, information in windows:
        pairs = np.triu_indices(len(series), 1)
        shares = np.array([code[series][pairs[0]] == code[series][pairs[1]] for code in codes], float)
        for k, (x, weight) in enumerate([(z, information), (z.sum(1)[:, None], information.sum(1)[:, None])]):
            moments[k] += shares @ (x @ x.T)[pairs]
            gram[k] += (shares * (weight @ weight.T)[pairs]) @ shares.T
    roots = np.linalg.cholesky(gram + np.eye(len(codes)) * (1 + 1e-9 * gram.max()))
    return np.array(
        [scipy.optimize.nnls(root.T, np.linalg.solve(root, y))[0] for root, y in zip(roots, moments, strict=True)]
    )


def _shared_part(steps: np.ndarray, at_once: float, overall: float) -> np.ndarray:
    """A covariance with this diagonal and this mean, which lasts as the errors do, or longer, or less long."""
    variance = max(at_once, overall)
    usual = steps.mean()
    if variance <= 0 or len(steps) == 1:
        return variance * steps
    other = np.ones_like(steps) if overall > usual * variance else np.eye(len(steps))
    share = np.clip((overall / variance - usual) / (other.mean() - usual or 1), 0, 1)
    return variance * (share * other + (1 - share) * steps)


def _own_mixing(windows: list[Scores], codes: list[np.ndarray], variances: np.ndarray) -> np.ndarray:
    """What the groups leave unexplained, shrunk by its noise, which shows between the earlier and later windows."""
    n_series = len(codes[0])
    moments = np.zeros((2, 2, n_series, n_series))
    for number, (series, z, information) in enumerate(windows):
        moments[int(2 * number >= len(windows))][:, series[:, None], series] += [z @ z.T, information @ information.T]
    explained = sum(share * (code[:, None] == code) for share, code in zip(variances, codes, strict=False))
    is_pair = ~np.eye(n_series, dtype=bool)
    early, late = is_pair * (moments[:, 0] - explained * moments[:, 1]) / (moments[:, 1] + 5)
    rest = (early + late) / 2
    reliability = np.clip((early * late).sum() / max((rest**2).sum(), 1e-12), 0, 1)
    root = _root(np.eye(n_series) + (reliability * rest / max(variances[-1], 0.05)).clip(-0.98, 0.98))
    return root / np.linalg.norm(root, axis=1, keepdims=True)
