"""Far tails and a level from held-out rows, in place of the network's own. Training is the inner family's.

A network sees too few extreme labels to learn each row's tail, and a mean read from such a tail can be anything. So
all rows share one tail shape, and the network gives only where each row's tail starts and how wide it is there.
"""

import math
from dataclasses import dataclass
from typing import cast

from tailwise._data.target.stats import TargetStats
from tailwise._math import xp
from tailwise._math.search import subdivide
from tailwise._math.xp import Array
from tailwise._methods.families.base import POSITIVE, Labels, Link, relative
from tailwise._methods.families.calibration import Recalibration, WaringTail
from tailwise._methods.families.wrapper import Wrapper, as_likelihood
from tailwise._methods.part import Part, Priority, Recipe
from tailwise.distributions import Distribution, GeneralizedPareto, Mixture
from tailwise.distributions._core import Core
from tailwise.distributions._reflected import Reflected
from tailwise.distributions._spliced import Spliced
from tailwise.distributions._truncated import Truncated
from tailwise.distributions._waring import Waring


@dataclass(frozen=True)
class WithTails(Wrapper):
    def intercept(self, target: TargetStats) -> list[float]:
        return self.inner.intercept(target)

    def log_likelihood(self, raw: Array, labels: Labels, target: TargetStats) -> Array:
        return self.inner.log_likelihood(raw, labels, target)

    def penalty(self, raw: Array, target: TargetStats) -> Array | None:
        return self.inner.penalty(raw, target)

    def location(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        return self.inner.location(raw, log_exposure, target)

    def link(self, target: TargetStats) -> Link | None:
        return self.inner.link(target)

    def residuals(self, raw: Array, labels: Labels, target: TargetStats) -> Array | None:
        return self.inner.residuals(raw, labels, target)

    def log_unit(self, log_exposure: Array | None) -> Array:
        """What a positive amount's whole distribution is multiplied by. Its tail must follow, for its mean to."""
        return log_exposure.reshape(-1, 1) if self.support == POSITIVE and log_exposure is not None else 0.0

    def log_widths(self, quantiles: Array, log_unit: Array, target: TargetStats) -> Array:
        """What a tail's chance and scale follow, as (rows, 2): the gaps between its three quantiles.

        A gap may shrink as a constrained column rises. So then an amount's tail follows its threshold, and any other
        tail is the same in every row.
        """
        if not target.is_constrained:
            return xp.log(abs(quantiles[:, 1:] - quantiles[:, :-1]).clip(min=1e-30)) - log_unit
        zeros = xp.zeros_like(quantiles[:, :1])
        return xp.concat([xp.log(quantiles[:, 1:2]) - log_unit if self.support == POSITIVE else zeros, zeros], 1)

    def distribution(self, raw: Array, log_exposure: Array | None, target: TargetStats, spread: Recalibration) -> Core:
        if spread.mean_multiplier != 1:
            log_exposure = xp.zeros_like(raw[0]) + relative(log_exposure) + math.log(spread.mean_multiplier)
        body = self.inner.distribution(raw, log_exposure, target, spread)
        if not spread.tails:
            return body
        ones = xp.ones_like(body._column)
        ends = {-1: -math.inf * ones, 1: math.inf * ones}
        parts: list[Core] = []
        weights = []
        for tail in spread.tails:
            if isinstance(tail, WaringTail):
                parts.append(
                    Waring._of(tail.ratio * self.location(raw, log_exposure, target)[:, None], tail.index * ones)
                )
                weights.append(tail.weight * ones)
                continue
            quantiles = row_quantiles(body, tail.quantile_levels(tail.sign, tail.level))
            log_unit = self.log_unit(log_exposure)
            weight, scale = tail.weight_and_scale(self.log_widths(quantiles, log_unit, target))
            ends[tail.sign] = quantiles[:, 1:2]
            pareto = GeneralizedPareto._of(tail.shape * ones, scale * xp.exp(log_unit), tail.sign * ends[tail.sign])
            parts.append(pareto if tail.sign > 0 else Reflected._of(pareto))
            weights.append(weight)
        shares = xp.concat([ones - sum(weights), *weights], 1)
        if self.support.discrete:
            return Mixture._of([body, *parts], shares)
        return Spliced._of([Truncated._of(body, ends[-1], ends[1]), *parts], shares)


def row_quantiles(body: Core, levels: list[float]) -> Array:
    """(rows, levels). An exported graph cannot loop until a search is done, so it takes a fixed number of steps."""
    q = xp.zeros_like(body._column) + xp.array(levels, body._column)
    if not xp.is_tensor(q):
        for rows, part in cast(Distribution, body)._blocks(len(levels)):
            q[rows] = part._ppf(q[rows])
        return q
    mean, variance = body._moments()
    reach = xp.sqrt(variance / xp.minimum(q, 1 - q))  # by Chebyshev's inequality
    return subdivide(body._cdf, q, mean - reach, mean + reach)


@dataclass(frozen=True)
class Tails(Part):
    priority = Priority.TAILS

    def usual_family(self, target: TargetStats) -> str:
        return "double_poisson" if target.kind == "count" else "logistic"

    def apply(self, recipe: Recipe) -> None:
        recipe.family = WithTails(as_likelihood(recipe.family, "a fitted tail"))
