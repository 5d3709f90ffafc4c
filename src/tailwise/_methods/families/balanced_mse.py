"""Balanced MSE (Ren, Zhang, Yu and Liu, 2022): a squared error with the labels' own frequency divided out."""

import functools
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tailwise._data.target.stats import TargetStats
from tailwise._math.gaussian_mixture import fit_gaussian_mixture
from tailwise._methods.families.base import Labels, soft_clip
from tailwise._methods.families.point import L2, PointFamily


@dataclass(frozen=True)
class BalancedMSE(PointFamily):
    """The second output is the log of the noise variance, which all rows share."""

    sources = ("features", "constant")

    def intercept(self, target: TargetStats) -> list[float]:
        return [0.0, -1.0]

    def _link(self, raw: Tensor, target: TargetStats) -> tuple[Tensor, Tensor]:
        # The loss tells labels apart only by their ratios of likelihood, so its outputs can run far past them all.
        # With every label in the training range equally likely, the likeliest is the nearest end of that range.
        plain = target.plain
        low, high = (round((end - plain.centre) / plain.scale, 6) for end in (plain.low, plain.high))
        return super()._link(raw.clamp(low, high), target)

    @abstractmethod
    def _log_evidence(self, prediction: Tensor, variance: Tensor, labels: Labels, target: TargetStats) -> Tensor: ...

    def _negative_log_likelihood(self, raw: Tensor, labels: Labels, target: TargetStats) -> tuple[Tensor, Tensor]:
        error = L2()._error(raw, labels, target)
        variance = soft_clip(raw[1], -14, 5).exp()
        evidence = self._log_evidence(labels.y + error, variance, labels, target)
        return error.square() / (2 * variance) + evidence, variance

    def loss(self, raw: Tensor, labels: Labels, target: TargetStats) -> Tensor:
        loss, variance = self._negative_log_likelihood(raw, labels, target)
        return loss * 2 * variance.detach()

    def score(self, raw: Tensor, labels: Labels, target: TargetStats) -> Tensor:
        return self._negative_log_likelihood(raw, labels, target)[0]

    def in_nats(self, mean_score: float) -> float:
        return mean_score


@dataclass(frozen=True)
class BatchBalancedMSE(BalancedMSE):
    """BMC: the other labels in the batch stand for the training frequency."""

    def _log_evidence(self, prediction: Tensor, variance: Tensor, labels: Labels, target: TargetStats) -> Tensor:
        logits = (prediction[..., None] - labels.y).square() / (-2 * variance[..., None])
        if labels.train_mask is not None:
            logits = logits - 1e30 * ~labels.train_mask[..., None, :]
        return logits.logsumexp(-1).clamp(min=-1e20)


@dataclass(frozen=True)
class MixtureBalancedMSE(BalancedMSE):
    """GAI: a Gaussian mixture stands for the training frequency."""

    components: int = 8

    def __post_init__(self) -> None:
        self._require("components", 1 <= self.components <= 32, "from 1 to 32")

    def _log_evidence(self, prediction: Tensor, variance: Tensor, labels: Labels, target: TargetStats) -> Tensor:
        key = target.plain(target.quantiles).tobytes()
        weights, means, deviations = _prior(key, self.components, prediction.device)
        spread = variance[..., None] + deviations.square()
        logits = weights.log() - 0.5 * spread.log() - (prediction[..., None] - means).square() / (2 * spread)
        return 0.5 * variance.log() + logits.logsumexp(-1)


@functools.lru_cache(maxsize=8)
def _prior(quantiles: bytes, n_components: int, device: torch.device) -> Tensor:
    """Fitted to the labels' quantiles, which are an even sample of them."""
    fitted = fit_gaussian_mixture(np.frombuffer(quantiles, np.float32), n_components, least_deviation=0.05)[0]
    with torch.inference_mode(False):
        return torch.tensor(fitted, dtype=torch.float32, device=device)
