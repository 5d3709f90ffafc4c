"""The count families. In each, the true mean is proportional to exposure."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from tailwise import distributions
from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._math import counts, normaliser
from tailwise._math.count_sums import log_sum_of_masses
from tailwise._methods.families.base import COUNTS, Family, Labels, Link, Point, relative, soft_clip
from tailwise._methods.families.calibration import Recalibration
from tailwise._methods.families.censoring import BaseLikelihood
from tailwise.distributions._core import Core


def usual_moments(target: TargetStats) -> tuple[float, float]:
    mean = max(target.plain.centre, 1e-6)
    return mean, max(target.plain.scale**2, 1e-3 * mean)


def log_mean_unit(target: TargetStats) -> float:
    """The log mean's step for each 1 of the first output. Counts near 1e6 may differ by only 0.1%."""
    return min(max(target.warped.scale, (usual_moments(target)[0] + 1) ** -0.5), 1.0)


def paper_loss(y: Tensor, log_mu: Tensor, log_gamma: Tensor, beta: float) -> Tensor:
    """DDPN's loss, which takes the normaliser to be 1."""
    return (log_gamma.exp() * counts.deviance(y, log_mu) - 0.5 * log_gamma) * (-beta * log_gamma.detach()).exp()


def limited_log_gamma(raw: Tensor) -> Tensor:
    return soft_clip(raw, -22, 8)


def _exact_log_mass(y: Tensor, log_mu: Tensor, log_gamma: Tensor, target: TargetStats) -> Tensor:
    if target.whole:
        return normaliser.double_poisson_log_mass(y, log_mu, log_gamma)
    # A label of 2.25 is three parts 2 and one part 3. The mass read at 2.25 itself grows without limit as it narrows.
    below, above = (normaliser.double_poisson_log_mass(y.floor() + k, log_mu, log_gamma) for k in (0, 1))
    return below + y.frac() * (above - below)


@dataclass(frozen=True)
class CountFamily(Family):
    point: ClassVar[Point] = "mode"

    support = COUNTS

    def encode(self, observations: Observations, target: TargetStats) -> np.ndarray:
        # float32 resolves a mean to about a millionth, which is too coarse beside the spread of a huge count.
        return observations.y.astype(np.float32 if target.histogram.edges[-1] < 1e5 else np.float64)

    def _log_mean(self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        return soft_clip(raw[0] * log_mean_unit(target) + math.log(usual_moments(target)[0]), -25, 32) + relative(
            log_exposure
        )

    def location(self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        return self._log_mean(raw, log_exposure, target).exp()


@dataclass(frozen=True)
class CountLikelihood(CountFamily, BaseLikelihood):
    @abstractmethod
    def _variance_ratio(self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        """Roughly, the variance over the mean."""

    def _top(self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        """The greatest count."""
        return raw.new_tensor(math.inf)

    def link(self, target: TargetStats) -> Link | None:
        return Link("log_mean", 1, math.log(usual_moments(target)[0]), log_mean_unit(target))

    def log_between(
        self, raw: Tensor, low: Tensor, high: Tensor, log_exposure: Tensor | None, target: TargetStats
    ) -> Tensor:
        mean = self.location(raw.detach(), log_exposure, target)
        variance = mean * self._variance_ratio(raw.detach(), log_exposure, target)
        log_mass = partial(self.log_density, raw, log_exposure=log_exposure, target=target)
        top = self._top(raw, log_exposure, target)
        return log_sum_of_masses(log_mass, (low.floor() + 1).minimum(top), high.floor(), mean, variance, top)


def true_mean(log_mu: Tensor, log_gamma: Tensor) -> Tensor:
    """Of Double Poissons, with no gradient. The arguments are vectors."""
    if torch.compiler.is_compiling():
        return normaliser.true_moments(log_mu, log_gamma)[0]
    return distributions.DoublePoisson._of(log_mu[:, None], log_gamma[:, None])._moments()[0][:, 0]


def _double_poisson(log_mean: Tensor, log_gamma: Tensor) -> Core:
    return distributions.DoublePoisson._with_mean(log_mean[:, None], log_gamma[:, None])


@dataclass(frozen=True)
class Poisson(CountLikelihood):
    def intercept(self, target: TargetStats) -> list[float]:
        return [0.0]

    def log_density(self, raw: Tensor, y: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        return counts.poisson_log_mass(y, self._log_mean(raw, log_exposure, target))

    def _variance_ratio(self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        return torch.ones_like(raw[0])

    def distribution(
        self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats, spread: Recalibration
    ) -> Core:
        log_mean = self._log_mean(raw, log_exposure, target)
        if spread.factor == 1:
            return distributions.Poisson._of(log_mean.exp()[:, None])
        return _double_poisson(log_mean, torch.full_like(log_mean, -2 * math.log(spread.factor)))


@dataclass(frozen=True)
class NegativeBinomial(CountLikelihood):
    def intercept(self, target: TargetStats) -> list[float]:
        mean, variance = usual_moments(target)
        return [0.0, math.log(max(variance - mean, 0.05 * mean) / mean**2)]

    def log_density(self, raw: Tensor, y: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        return counts.negative_binomial_log_mass(y, self._log_mean(raw, log_exposure, target), self.log_scale(raw) * 2)

    def _variance_ratio(self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        return 1 + (2 * self.log_scale(raw) + self._log_mean(raw, log_exposure, target)).exp()

    def log_scale(self, raw: Tensor) -> Tensor:
        return soft_clip(raw[1], -20, 7) / 2

    def distribution(
        self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats, spread: Recalibration
    ) -> Core:
        log_mean = self._log_mean(raw, log_exposure, target)
        mean = log_mean.exp()
        ratio = spread.factor**2 * (1 + (2 * self.log_scale(raw)).exp() * mean)  # of the variance to the mean
        if spread.factor < 0.85:  # the data are narrower than any negative binomial can be
            return _double_poisson(log_mean, -ratio.log())
        return distributions.NegativeBinomial._of(mean[:, None], ((ratio - 1) / mean)[:, None])


@dataclass(frozen=True)
class _DoublePoissonHead(CountFamily):
    def intercept(self, target: TargetStats) -> list[float]:
        mean, variance = usual_moments(target)
        return [0.0, math.log(mean / variance)]

    def log_scale(self, raw: Tensor) -> Tensor:
        # Relative to a Poisson's: the plain deviation grows with the mean, so the tail's experts would never win.
        return -raw[1] / 2

    @abstractmethod
    def _log_mu(self, log_mean: Tensor, log_gamma: Tensor) -> Tensor: ...

    def distribution(
        self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats, spread: Recalibration
    ) -> Core:
        log_mean, log_gamma = self._log_mean(raw, None, target), limited_log_gamma(raw[1])
        if target.exposure_unit is None and log_exposure is not None:  # it is the level alone, which need not be exact
            log_mean, log_exposure = log_mean + log_exposure, None
        if not target.exposure_varies:
            log_mu = self._log_mu(log_mean, log_gamma)
            if spread.factor == 1 and log_exposure is None:
                return distributions.DoublePoisson._of(log_mu[:, None], log_gamma[:, None])
            log_mean = true_mean(log_mu, log_gamma).clamp(min=1e-12).log()
        return _double_poisson(log_mean + relative(log_exposure), log_gamma - 2 * math.log(spread.factor))


@dataclass(frozen=True)
class DoublePoisson(_DoublePoissonHead, CountLikelihood):
    """The exactly normalised likelihood."""

    def _log_mu(self, log_mean: Tensor, log_gamma: Tensor) -> Tensor:
        # At low counts μ is far from the mean. This keeps the first output near the log mean, which trains better.
        return normaliser.rough_log_mu(log_mean, log_gamma)

    def log_density(self, raw: Tensor, y: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        log_mean, log_gamma = self._log_mean(raw, log_exposure, target), limited_log_gamma(raw[1])
        solve = self._log_mu if log_exposure is None else normaliser.log_mu_for_mean
        return _exact_log_mass(y, solve(log_mean, log_gamma), log_gamma, target)

    def _variance_ratio(self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        return (-limited_log_gamma(raw[1])).exp().minimum(3 + 2 * self.location(raw, log_exposure, target))

    def penalty(self, raw: Tensor, target: TargetStats) -> Tensor:
        # Once γ (1 + mean) is far below 1 the shape is all but geometric, and γ no longer changes it.
        log_size = softplus(self._log_mean(raw.detach(), None, target))
        return 0.3 * (-1.5 - raw[1] - log_size).relu()


@dataclass(frozen=True)
class DDPN(_DoublePoissonHead):
    """The loss of Young, Jenkins, Da, Dotson and Wei (2025)."""

    beta: float = 0.5

    def __post_init__(self) -> None:
        self._require("beta", 0 <= self.beta <= 1, "from 0 to 1")

    def _log_mu(self, log_mean: Tensor, log_gamma: Tensor) -> Tensor:
        return log_mean

    def loss(self, raw: Tensor, labels: Labels, target: TargetStats) -> Tensor:
        log_mu = self._log_mean(raw, labels.log_exposure, target)
        return paper_loss(labels.y, log_mu, limited_log_gamma(raw[1]), self.beta)

    def score(self, raw: Tensor, labels: Labels, target: TargetStats) -> Tensor:
        log_mu, log_gamma = self._log_mean(raw, labels.log_exposure, target), limited_log_gamma(raw[1])
        if labels.log_exposure is not None:
            log_mu = normaliser.log_mu_for_mean(log_mu, log_gamma)
        return -_exact_log_mass(labels.y, log_mu, log_gamma, target)
