"""Extra zeros, on a count or a positive amount."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tailwise._data.target.stats import TargetStats
from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise._methods.families.adaptive import Adaptive
from tailwise._methods.families.base import Labels, Link, soft_clip
from tailwise._methods.families.calibration import Recalibration
from tailwise._methods.families.wrapper import Wrapper, as_likelihood
from tailwise._methods.part import Part, Priority, Recipe
from tailwise._utils import InputError, offenders
from tailwise.distributions import ZeroInflated
from tailwise.distributions._core import Core


@dataclass(frozen=True)
class Inflated(Wrapper):
    """The last output is the logit of an extra zero."""

    @property
    def has_extra_zeros(self) -> bool:
        return True

    def check(self, y: np.ndarray, target: TargetStats) -> None:
        if (y < 0).any():
            raise InputError(f"this method needs labels that are zero or more, but {offenders(y < 0, y, 'negative')}.")
        self.inner.check(y[y > 0], target)

    def intercept(self, target: TargetStats) -> list[float]:
        share = min(max(target.zero_share / (2 if self.support.discrete else 1), 1e-3), 1 - 1e-3)
        return [*self.inner.intercept(target), math.log(share / (1 - share))]

    def _shares(self, raw: Array, log_exposure: Array | None) -> tuple[Array, Array, Array | None]:
        """The log probabilities of an extra zero and of none, and the exposure that the inner family sees."""
        logit = soft_clip(raw[-1], -16, 16)
        log_zero, log_rest = xp.logsigmoid(logit), xp.logsigmoid(-logit)
        if log_exposure is None or self.support.discrete:
            return log_zero, log_rest, log_exposure
        # An amount is zero when no event falls in its exposure. Its size takes up what keeps the mean proportional.
        exposed = log_zero * xp.exp(log_exposure)
        some = xp.log(-xp.expm1(exposed))
        return exposed, some, log_exposure + log_rest - some

    def inner_arguments(
        self, raw: Array, log_exposure: Array | None, target: TargetStats
    ) -> tuple[Array, Array | None]:
        return raw[:-1], self._shares(raw, log_exposure)[2]

    def log_likelihood(self, raw: Array, labels: Labels, target: TargetStats) -> Array:
        log_zero, log_rest, log_exposure = self._shares(raw, labels.log_exposure)
        rest = log_rest + self.inner.log_likelihood(raw[:-1], labels._replace(log_exposure=log_exposure), target)
        window = labels.window
        may_be_zero = labels.y == 0 if window is None else xp.where(window.applies, window.holds_zero, labels.y == 0)
        return xp.where(may_be_zero, xp.logaddexp(log_zero, rest), rest)

    def link(self, target: TargetStats) -> Link | None:
        inner = self.inner.link(target)
        power = 1 if self.support.discrete else 1.5
        return inner and Link("log_mean", power, math.log(max(target.plain.centre, 1e-300)), inner.scale, exact=False)

    def penalty(self, raw: Array, target: TargetStats) -> Array | None:
        return self.inner.penalty(raw[:-1], target)

    def location(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        _, log_rest, log_exposure = self._shares(raw, log_exposure)
        return xp.exp(log_rest) * self.inner.location(raw[:-1], log_exposure, target)

    def distribution(self, raw: Array, log_exposure: Array | None, target: TargetStats, spread: Recalibration) -> Core:
        log_zero, _, log_exposure = self._shares(raw, log_exposure)
        inner = self.inner.distribution(raw[:-1], log_exposure, target, spread)
        return ZeroInflated._of(inner, xp.exp(log_zero)[:, None])


@dataclass(frozen=True)
class InflateZeros(Part):
    priority = Priority.ZEROS

    def usual_family(self, target: TargetStats) -> str:
        return "double_poisson" if target.kind == "count" else "log_normal"

    def apply(self, recipe: Recipe) -> None:
        if isinstance(recipe.family, Adaptive):
            recipe.family = replace(recipe.family, zeros=True)
            return
        inflated = Inflated(as_likelihood(recipe.family, "zero inflation"))
        if inflated.support.low < 0:
            raise InputError(
                "zero inflation needs a family that is never negative: a count's, or one such as log_normal."
            )
        recipe.family = inflated
