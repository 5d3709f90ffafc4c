"""How unlike the training rows a row is.

Four signs are read: the distance to the nearest cluster of training rows, the distance from the subspace that they
span, how far a value lies beyond its training range, and the predicted variance, which is the DDPN paper's score.
Each becomes a surprise, −log P(an ordinary row shows as much), and the greatest surprise is ranked once more.
"""

import warnings
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import scipy

STRANGE = 0.95
_MAX_AXES = 32
_MAX_CLUSTERS = 16
_MIN_CLUSTER = 5
_ROUNDING = 1e-9  # where columns repeat each other, the axes span them all, and what is left over is no sign
_TIE = 1e-6  # values this close are ranked as equal
_RAMP = 2e-3  # the distance past a tie over which the surprise may rise by a few nats
_LEAST_STRIDE = 0.01  # of a sign for each nat on average, or one that barely varies would magnify rounding errors
_HANDICAPS = (0.0, 0.0, 0.0, 2.5)  # noisy rows are ordinary too, so the variance must be rare indeed to count


def too_many_strange(n_strange: int, n_rows: int) -> bool:
    """Whether it is over twice the usual share, and more than chance would give."""
    usual = 1 - STRANGE
    return n_strange > 2 * usual * n_rows and bool(scipy.special.bdtrc(n_strange - 1, n_rows, 1.3 * usual) < 1e-3)


@dataclass(frozen=True)
class TailRank:
    """−log of the share of reference values that are as large. It goes on rising beyond the largest."""

    values: np.ndarray
    surprises: np.ndarray
    stride: float

    @classmethod
    def fit(cls, reference: np.ndarray, usual_stride: float = 1.0) -> Self:
        ordered = np.sort(reference)
        shares = np.geomspace(1, 1 / len(ordered), 100)
        values = np.unique(ordered[np.round((1 - shares) * len(ordered)).astype(int)])
        surprises = -np.log((len(ordered) - np.searchsorted(ordered, values) + 0.5) / (len(ordered) + 0.5))
        if len(values) > 1:
            values += (values - values[0]) * max(_LEAST_STRIDE * surprises[-1] / np.ptp(values) - 1, 0)
        start = len(values) // 2
        stride = (values[-1] - values[start]) / (surprises[-1] - surprises[start]) if len(values) > 2 else usual_stride
        return cls(values, surprises, float(min(stride, usual_stride)))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Reference values that differ by rounding alone would make a cliff. They count as one, and a ramp follows."""
        surprises = np.interp(values, self.values, self.surprises) + (values - self.values[-1]).clip(0) / self.stride
        for tie in np.flatnonzero(np.diff(self.values) < _TIE):
            past = ((values - self.values[tie] - 10 * _TIE) / _RAMP).clip(0, 20)
            surprises = np.minimum(surprises, self.surprises[tie] + np.expm1(past + past**2))
        return surprises


def _variance_sign(variance: np.ndarray) -> np.ndarray:
    return np.log(variance + 1e-300) / 8


def _clusters(x: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """The rows of each k-means cluster that is large enough not to give a row away."""
    count = int(np.clip(len(x) // (8 * x.shape[1] + 20), 1, _MAX_CLUSTERS))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # an empty cluster is dropped
        _, nearest = scipy.cluster.vq.kmeans2(x, x[rng.choice(len(x), count, replace=False)], iter=12, minit="matrix")
    return [x[nearest == k] for k in np.flatnonzero(np.bincount(nearest) >= _MIN_CLUSTER)] or [x]


@dataclass(frozen=True)
class Novelty:
    centre: np.ndarray
    axes: np.ndarray
    """(features, d)"""
    means: np.ndarray
    """(clusters, d)"""
    whiteners: np.ndarray
    """(clusters, d, d)"""
    log_weights: np.ndarray
    handicaps: list[float]
    """What is taken off each sign's surprise."""
    max_axes: int
    rarities: list[TailRank] = field(default_factory=list)
    overall: TailRank | None = None

    @classmethod
    def fit(cls, known: np.ndarray, held_out: tuple[np.ndarray, ...], rng: np.random.Generator) -> Self:
        """`known` is where training rows lie, and `held_out` is the arguments of `score` for other ordinary rows."""
        centre = known.mean(0)
        axes = np.linalg.svd(known[:2000] - centre, full_matrices=False).Vh[:_MAX_AXES].T
        x = (known - centre) @ axes
        clusters = _clusters(x, rng)
        identity = np.eye(x.shape[1])
        residuals = [rows - rows.mean(0) for rows in clusters]
        pooled = sum(rows.T @ rows for rows in residuals) / len(x)
        covariances = [(r.T @ r + x.shape[1] * pooled) / (len(r) + x.shape[1]) + 2e-3 * identity for r in residuals]
        whiteners = np.linalg.cholesky(np.linalg.inv(covariances)).astype(np.float32)
        log_weights = np.log([len(rows) for rows in clusters]) + np.log(np.diagonal(whiteners, 0, 1, 2)).sum(1)
        means = np.array([rows.mean(0) for rows in clusters])
        self = cls(centre, axes, means, whiteners, log_weights, list(_HANDICAPS), _MAX_AXES)
        self = replace(self, rarities=[TailRank.fit(sign, 0.15) for sign in self._signs(*held_out)])
        return replace(self, overall=TailRank.fit(self._surprise(*held_out)))

    def with_variances(self, old: np.ndarray, new: np.ndarray) -> Self:
        """For a model whose variances of some ordinary rows have changed so. Each rank keeps its surprise."""
        before, after = (np.sort(_variance_sign(x)) for x in (old, new))
        *others, rank = self.rarities
        values = np.maximum.accumulate(rank.values + np.interp(rank.values, before, after - before))
        stride = rank.stride * max(1.0, float(after.std() / max(before.std(), _TIE)))
        return replace(self, rarities=[*others, TailRank(values, rank.surprises, stride)])

    def _signs(self, ood_features: np.ndarray, range_excess: np.ndarray, variance: np.ndarray) -> list[np.ndarray]:
        x = (ood_features - self.centre) @ self.axes
        clusters = zip(self.means, self.whiteners, strict=True)
        distances = np.array([(((x - mean) @ whitener) ** 2).sum(1) for mean, whitener in clusters])
        sparseness = np.logaddexp.reduce(self.log_weights) - np.logaddexp.reduce(
            self.log_weights[:, None] - distances / 2, axis=0
        )
        aside = np.linalg.norm(ood_features - self.centre - x @ self.axes.T, axis=1) * (len(self.axes) > self.max_axes)
        aside = aside * (aside > _ROUNDING)
        return [np.log1p(sparseness.clip(0)), np.log1p(aside), np.log1p(range_excess), _variance_sign(variance)]

    def _surprise(self, *evidence: np.ndarray) -> np.ndarray:
        parts = zip(self.rarities, self._signs(*evidence), self.handicaps, strict=True)
        return np.max([rarity(sign) - handicap for rarity, sign, handicap in parts], axis=0)

    def score(self, ood_features: np.ndarray, range_excess: np.ndarray, variance: np.ndarray) -> np.ndarray:
        """From 0 to 1, and about uniform on ordinary rows."""
        assert self.overall is not None
        surprise = self.overall(self._surprise(ood_features, range_excess, variance))
        # Far out, 1 − exp(−surprise) would round to 1, and strange rows could no longer be ranked.
        return -np.expm1(-np.minimum(surprise, 10 + np.log1p((surprise - 10).clip(0))))
