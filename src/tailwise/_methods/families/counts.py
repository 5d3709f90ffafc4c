"""The count families. In each, the true mean is proportional to exposure."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import ClassVar

import numpy as np

from tailwise import distributions
from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._math import counts, xp
from tailwise._math.count_sums import log_sum_of_masses
from tailwise._math.xp import Array
from tailwise._methods.families.base import COUNTS, Family, Labels, Link, Point, relative, soft_clip
from tailwise._methods.families.calibration import Recalibration
from tailwise._methods.families.censoring import BaseLikelihood
from tailwise.distributions._core import Core
from tailwise.distributions._double_poisson import true_log_mean


def _normaliser() -> ModuleType:
    """It imports PyTorch, so only training and export may ask for it."""
    from tailwise._math import normaliser

    return normaliser


def usual_moments(target: TargetStats) -> tuple[float, float]:
    mean = max(target.plain.centre, 1e-6)
    return mean, max(target.plain.scale**2, 1e-3 * mean)


def log_mean_unit(target: TargetStats) -> float:
    """The log mean's step for each 1 of the first output. Counts near 1e6 may differ by only 0.1%."""
    return min(max(target.warped.scale, (usual_moments(target)[0] + 1) ** -0.5), 1.0)


def paper_loss(y: Array, log_mu: Array, log_gamma: Array, beta: float) -> Array:
    """DDPN's loss, which takes the normaliser to be 1."""
    return (xp.exp(log_gamma) * counts.deviance(y, log_mu) - 0.5 * log_gamma) * xp.exp(-beta * xp.detach(log_gamma))


def limited_log_gamma(raw: Array) -> Array:
    return soft_clip(raw, -22, 8)


def _exact_log_mass(y: Array, log_mu: Array, log_gamma: Array, target: TargetStats) -> Array:
    if target.whole:
        return _normaliser().double_poisson_log_mass(y, log_mu, log_gamma)
    # A label of 2.25 is three parts 2 and one part 3. The mass read at 2.25 itself grows without limit as it narrows.
    below, above = (_normaliser().double_poisson_log_mass(xp.floor(y) + k, log_mu, log_gamma) for k in (0, 1))
    return below + y % 1 * (above - below)


@dataclass(frozen=True)
class CountFamily(Family):
    point: ClassVar[Point] = "mode"

    support = COUNTS

    def encode(self, observations: Observations, target: TargetStats) -> np.ndarray:
        # float32 resolves a mean to about a millionth, which is too coarse beside the spread of a huge count.
        return observations.y.astype(np.float32 if target.histogram.edges[-1] < 1e5 else np.float64)

    def _log_mean(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        return soft_clip(raw[0] * log_mean_unit(target) + math.log(usual_moments(target)[0]), -25, 32) + relative(
            log_exposure
        )

    def location(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        return xp.exp(self._log_mean(raw, log_exposure, target))


@dataclass(frozen=True)
class CountLikelihood(CountFamily, BaseLikelihood):
    @abstractmethod
    def _variance_ratio(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        """Roughly, the variance over the mean."""

    def _top(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        """The greatest count."""
        return xp.array(math.inf, raw)

    def link(self, target: TargetStats) -> Link | None:
        return Link("log_mean", 1, math.log(usual_moments(target)[0]), log_mean_unit(target))

    def log_between(
        self, raw: Array, low: Array, high: Array, log_exposure: Array | None, target: TargetStats
    ) -> Array:
        mean = self.location(xp.detach(raw), log_exposure, target)
        variance = mean * self._variance_ratio(xp.detach(raw), log_exposure, target)
        log_mass = partial(self.log_density, raw, log_exposure=log_exposure, target=target)
        top = self._top(raw, log_exposure, target)
        return log_sum_of_masses(log_mass, xp.minimum(xp.floor(low) + 1, top), xp.floor(high), mean, variance, top)


def _double_poisson(log_mean: Array, log_gamma: Array) -> Core:
    return distributions.DoublePoisson._with_mean(log_mean[:, None], log_gamma[:, None])


@dataclass(frozen=True)
class Poisson(CountLikelihood):
    def intercept(self, target: TargetStats) -> list[float]:
        return [0.0]

    def log_density(self, raw: Array, y: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        return counts.poisson_log_mass(y, self._log_mean(raw, log_exposure, target))

    def _variance_ratio(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        return xp.ones_like(raw[0])

    def distribution(self, raw: Array, log_exposure: Array | None, target: TargetStats, spread: Recalibration) -> Core:
        log_mean = self._log_mean(raw, log_exposure, target)
        if spread.factor == 1:
            return distributions.Poisson._of(xp.exp(log_mean)[:, None])
        return _double_poisson(log_mean, xp.full_like(log_mean, -2 * math.log(spread.factor)))


@dataclass(frozen=True)
class NegativeBinomial(CountLikelihood):
    def intercept(self, target: TargetStats) -> list[float]:
        mean, variance = usual_moments(target)
        return [0.0, math.log(max(variance - mean, 0.05 * mean) / mean**2)]

    def log_density(self, raw: Array, y: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        return counts.negative_binomial_log_mass(y, self._log_mean(raw, log_exposure, target), self.log_scale(raw) * 2)

    def _variance_ratio(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        return 1 + xp.exp(2 * self.log_scale(raw) + self._log_mean(raw, log_exposure, target))

    def log_scale(self, raw: Array) -> Array:
        return soft_clip(raw[1], -20, 7) / 2

    def distribution(self, raw: Array, log_exposure: Array | None, target: TargetStats, spread: Recalibration) -> Core:
        log_mean = self._log_mean(raw, log_exposure, target)
        mean = xp.exp(log_mean)
        ratio = spread.factor**2 * (1 + xp.exp(2 * self.log_scale(raw)) * mean)  # of the variance to the mean
        if spread.factor < 0.85:  # the data are narrower than any negative binomial can be
            return _double_poisson(log_mean, -xp.log(ratio))
        return distributions.NegativeBinomial._of(mean[:, None], ((ratio - 1) / mean)[:, None])


@dataclass(frozen=True)
class _DoublePoissonHead(CountFamily):
    def intercept(self, target: TargetStats) -> list[float]:
        mean, variance = usual_moments(target)
        return [0.0, math.log(mean / variance)]

    def log_scale(self, raw: Array) -> Array:
        # Relative to a Poisson's: the plain deviation grows with the mean, so the tail's experts would never win.
        return -raw[1] / 2

    @abstractmethod
    def _log_mu(self, log_mean: Array, log_gamma: Array) -> Array: ...

    def _true_log_mean(self, log_mean: Array, log_gamma: Array) -> Array:
        """With no gradient."""
        log_mu = self._log_mu(log_mean, log_gamma)
        if xp.is_exporting(log_mu):
            return xp.log(_normaliser().true_moments(log_mu, log_gamma)[0])
        return xp.log(distributions.DoublePoisson._of(log_mu[:, None], log_gamma[:, None])._means()[:, 0])

    def parameters(self, raw: Array, log_exposure: Array | None, target: TargetStats, factor: float) -> Array:
        """The log mean at the mean exposure, roughly; log γ; and the log exposure, if there is one."""
        log_mean, log_gamma = self._log_mean(raw, None, target), limited_log_gamma(raw[1])
        if log_exposure is None or target.exposure_unit is None:  # then it is the level alone, which need not be exact
            return xp.stack([log_mean + relative(log_exposure), log_gamma])
        return xp.stack([log_mean, log_gamma, log_exposure + xp.zeros_like(log_mean)])

    def with_parameters(self, parameters: Array, target: TargetStats, spread: Recalibration) -> Core:
        log_mean, log_gamma, *log_exposure = parameters
        if not target.exposure_varies:
            if spread.factor == 1 and not log_exposure:
                return distributions.DoublePoisson._of(self._log_mu(log_mean, log_gamma)[:, None], log_gamma[:, None])
            log_mean = self._true_log_mean(log_mean, log_gamma).clip(min=math.log(1e-12))
        return _double_poisson(sum(log_exposure, log_mean), log_gamma - 2 * math.log(spread.factor))

    def distribution(self, raw: Array, log_exposure: Array | None, target: TargetStats, spread: Recalibration) -> Core:
        return self.with_parameters(self.parameters(raw, log_exposure, target, spread.factor), target, spread)


@dataclass(frozen=True)
class DoublePoisson(_DoublePoissonHead, CountLikelihood):
    """The exactly normalised likelihood."""

    def _log_mu(self, log_mean: Array, log_gamma: Array) -> Array:
        # At low counts μ is far from the mean. This keeps the first output near the log mean, which trains better.
        return counts.rough_log_mu(log_mean, log_gamma)

    def _true_log_mean(self, log_mean: Array, log_gamma: Array) -> Array:
        if xp.is_exporting(log_mean):
            return super()._true_log_mean(log_mean, log_gamma)
        return xp.array(true_log_mean(xp.to_numpy(log_mean), xp.to_numpy(log_gamma)), log_mean)

    def log_density(self, raw: Array, y: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        log_mean, log_gamma = self._log_mean(raw, log_exposure, target), limited_log_gamma(raw[1])
        solve = self._log_mu if log_exposure is None else _normaliser().log_mu_for_mean
        return _exact_log_mass(y, solve(log_mean, log_gamma), log_gamma, target)

    def _variance_ratio(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        return xp.minimum(xp.exp(-limited_log_gamma(raw[1])), 3 + 2 * self.location(raw, log_exposure, target))

    def penalty(self, raw: Array, target: TargetStats) -> Array:
        # Once γ (1 + mean) is far below 1 the shape is all but geometric, and γ no longer changes it.
        log_size = xp.softplus(self._log_mean(xp.detach(raw), None, target))
        return 0.3 * (-1.5 - raw[1] - log_size).clip(min=0)


@dataclass(frozen=True)
class DDPN(_DoublePoissonHead):
    """The loss of Young, Jenkins, Da, Dotson and Wei (2025)."""

    beta: float = 0.5

    def __post_init__(self) -> None:
        self._require("beta", 0 <= self.beta <= 1, "from 0 to 1")

    def _log_mu(self, log_mean: Array, log_gamma: Array) -> Array:
        return log_mean

    def loss(self, raw: Array, labels: Labels, target: TargetStats) -> Array:
        log_mu = self._log_mean(raw, labels.log_exposure, target)
        return paper_loss(labels.y, log_mu, limited_log_gamma(raw[1]), self.beta)

    def score(self, raw: Array, labels: Labels, target: TargetStats) -> Array:
        log_mu, log_gamma = self._log_mean(raw, labels.log_exposure, target), limited_log_gamma(raw[1])
        if labels.log_exposure is not None:
            log_mu = _normaliser().log_mu_for_mean(log_mu, log_gamma)
        return -_exact_log_mass(labels.y, log_mu, log_gamma, target)
