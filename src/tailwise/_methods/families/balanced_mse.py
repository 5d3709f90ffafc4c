"""Balanced MSE (Ren, Zhang, Yu and Liu, 2022): a squared error with the labels' own frequency divided out."""

import functools
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from tailwise._data.target.stats import TargetStats
from tailwise._math import xp
from tailwise._math.gaussian_mixture import fit_gaussian_mixture
from tailwise._math.xp import Array
from tailwise._methods.families.base import Labels, soft_clip
from tailwise._methods.families.point import L2, PointFamily


@dataclass(frozen=True)
class BalancedMSE(PointFamily):
    """The second output is the log of the noise variance, which all rows share."""

    sources = ("features", "constant")

    def intercept(self, target: TargetStats) -> list[float]:
        return [0.0, -1.0]

    def _link(self, raw: Array, target: TargetStats) -> tuple[Array, Array]:
        # The loss tells labels apart only by their ratios of likelihood, so its outputs can run far past them all.
        # With every label in the training range equally likely, the likeliest is the nearest end of that range.
        plain = target.plain
        low, high = (round((end - plain.centre) / plain.scale, 6) for end in (plain.low, plain.high))
        return super()._link(raw.clip(low, high), target)

    @abstractmethod
    def _log_evidence(self, prediction: Array, variance: Array, labels: Labels, target: TargetStats) -> Array: ...

    def _negative_log_likelihood(self, raw: Array, labels: Labels, target: TargetStats) -> tuple[Array, Array]:
        error = L2()._error(raw, labels, target)
        variance = xp.exp(soft_clip(raw[1], -14, 5))
        evidence = self._log_evidence(labels.y + error, variance, labels, target)
        return error**2 / (2 * variance) + evidence, variance

    def loss(self, raw: Array, labels: Labels, target: TargetStats) -> Array:
        loss, variance = self._negative_log_likelihood(raw, labels, target)
        return loss * 2 * xp.detach(variance)

    def score(self, raw: Array, labels: Labels, target: TargetStats) -> Array:
        return self._negative_log_likelihood(raw, labels, target)[0]

    def in_nats(self, mean_score: float) -> float:
        return mean_score


@dataclass(frozen=True)
class BatchBalancedMSE(BalancedMSE):
    """BMC: the other labels in the batch stand for the training frequency."""

    def _log_evidence(self, prediction: Array, variance: Array, labels: Labels, target: TargetStats) -> Array:
        logits = (prediction[..., None] - labels.y) ** 2 / (-2 * variance[..., None])
        if labels.train_mask is not None:
            logits = logits - 1e30 * ~labels.train_mask[..., None, :]
        return xp.logsumexp(logits, -1).clip(min=-1e20)


@dataclass(frozen=True)
class MixtureBalancedMSE(BalancedMSE):
    """GAI: a Gaussian mixture stands for the training frequency."""

    components: int = 8

    def __post_init__(self) -> None:
        self._require("components", 1 <= self.components <= 32, "from 1 to 32")

    def _log_evidence(self, prediction: Array, variance: Array, labels: Labels, target: TargetStats) -> Array:
        key = target.plain(target.quantiles).tobytes()
        weights, means, deviations = xp.array(_prior(key, self.components), prediction)
        spread = variance[..., None] + deviations**2
        logits = xp.log(weights) - 0.5 * xp.log(spread) - (prediction[..., None] - means) ** 2 / (2 * spread)
        return 0.5 * xp.log(variance) + xp.logsumexp(logits, -1)


@functools.lru_cache(maxsize=8)
def _prior(quantiles: bytes, n_components: int) -> Array:
    """Fitted to the labels' quantiles, which are an even sample of them."""
    return fit_gaussian_mixture(np.frombuffer(quantiles, np.float32), n_components, least_deviation=0.05)[0]
