"""The Gaussian likelihood, and three repairs for its habit of giving up on hard rows."""

from dataclasses import dataclass

from tailwise._data.target.stats import TargetStats
from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise._methods.families.base import Labels, Likelihood, Link, soft_clip
from tailwise._methods.families.location_scale import LocationScaleFamily, LocationScaleLikelihood


@dataclass(frozen=True)
class _GaussianHead(LocationScaleFamily):
    """The outputs are the mean and the log variance."""

    def _link(self, raw: Array, target: TargetStats) -> tuple[Array, Array]:
        return raw[0], soft_clip(raw[1] / 2, -10, 5)

    def score(self, raw: Array, labels: Labels, target: TargetStats) -> Array:
        return Likelihood.score(Gaussian(), raw, labels, target)


@dataclass(frozen=True)
class Gaussian(_GaussianHead, LocationScaleLikelihood):
    def link(self, target: TargetStats) -> Link:
        return Link("mean", 0, target.plain.centre, target.plain.scale)


@dataclass(frozen=True)
class BetaGaussian(_GaussianHead):
    """Seitzer, Tavakoli, Antic and Martius, 2022."""

    beta: float = 0.5

    def __post_init__(self) -> None:
        self._require("beta", 0 <= self.beta <= 1, "from 0 to 1")

    def loss(self, raw: Array, labels: Labels, target: TargetStats) -> Array:
        deviation = self._fitted(xp.detach(raw), labels.log_exposure, target)._scale
        return self.score(raw, labels, target) * deviation ** (2 * self.beta)


@dataclass(frozen=True)
class FaithfulGaussian(_GaussianHead):
    """Stirn and others, 2023: the mean trains exactly as it would alone."""

    sources = ("features", "detached")

    def loss(self, raw: Array, labels: Labels, target: TargetStats) -> Array:
        fitted = self._fitted(raw, labels.log_exposure, target)
        held = self.standard._bare(xp.detach(fitted._loc), fitted._scale)
        return 0.5 * (labels.y - fitted._loc) ** 2 - held._log_prob(labels.y)


@dataclass(frozen=True)
class NaturalGaussian(LocationScaleLikelihood):
    """Immer and others, 2023: the outputs are the natural parameters."""

    def intercept(self, target: TargetStats) -> list[float]:
        return [0.0, 0.5]

    def _link(self, raw: Array, target: TargetStats) -> tuple[Array, Array]:
        precision = xp.softplus(raw[1]) + 1e-4  # −2η₂
        return raw[0] / precision, -0.5 * xp.log(precision)

    def log_scale(self, raw: Array) -> Array:
        return -0.5 * xp.log(xp.softplus(raw[1]) + 1e-4)
