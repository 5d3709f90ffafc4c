"""The network's raw outputs for some rows, as distributions and points."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast, get_args

import numpy as np

from tailwise._data.target.stats import TargetStats
from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise._methods.families.base import Point
from tailwise._methods.families.calibration import Recalibration
from tailwise._methods.part import Recipe
from tailwise._methods.rebalancing.heads import Vote, expert_weights
from tailwise._utils import InputError, choices
from tailwise._utils.caching import cached_property
from tailwise.distributions import Clipped, Distribution, Mixture, Rounded
from tailwise.distributions._core import Core


class Uncertainty(NamedTuple):
    """Variances, one for each row."""

    aleatoric: np.ndarray
    """The noise in the target: the mean of the members' variances."""
    epistemic: np.ndarray
    """The model's own uncertainty: the variance of the members' means."""
    total: np.ndarray
    """Their sum, which is the variance of the predicted distribution."""


def split_variance(means: np.ndarray, variances: np.ndarray) -> Uncertainty:
    """From each member's moments, as (rows, members)."""
    aleatoric = variances.mean(1)
    epistemic = means.var(1)
    return Uncertainty(aleatoric, epistemic, aleatoric + epistemic)


@dataclass(frozen=True)
class EnsembleOutput:
    raw: Array
    """(n_outputs, members, heads, rows), in float64."""
    log_exposure: Array | None
    recipe: Recipe
    target: TargetStats
    spread: Recalibration

    @property
    def n_members(self) -> int:
        return self.raw.shape[1]

    @cached_property
    @xp.quiet
    def _unlimited_members(self) -> Core:
        """One distribution for each row and member, the member changing fastest."""
        raw = self.raw
        family = self.recipe.family
        heads = self.recipe.heads
        log_scale = family.log_scale(raw) if heads.experts_differ else None
        if log_scale is not None and heads.rule in ("uncertainty", "oracle"):
            raw = xp.take_along(raw, log_scale.argmin(1, keepdims=True)[None], 2)
            log_scale = None
        _, n_members, n_heads, _ = raw.shape
        log_exposure = None if self.log_exposure is None else xp.repeat(self.log_exposure, n_members * n_heads)
        stack = family.distribution(
            xp.flatten(xp.permute(raw, (0, 3, 1, 2)), 1), log_exposure, self.target, self.spread
        )
        if n_heads == 1:
            return stack
        shares = expert_weights("average" if log_scale is None else heads.rule, raw[0], log_scale)
        return Mixture._of([stack], xp.permute(shares, (2, 0, 1)).reshape(-1, n_heads))

    @xp.quiet
    def _limit(self, distribution: Core) -> Distribution:
        """Put it on the target's grid and within its bounds."""
        low, high = self.target.bounds
        grid = self.recipe.family.grid(self.target)
        if distribution._grid is None and grid is not None:
            distribution = Rounded._of(distribution, grid)
            low = max(low or 0, 0) if self.target.kind == "count" else low
        if low is not None and bool((distribution._take(np.zeros(1, int))._support()[0] >= low).all()):
            low = None
        limited = distribution if low is None and high is None else Clipped._of(distribution, low, high)
        return cast(Distribution, limited)

    @cached_property
    def members(self) -> Distribution:
        """Of shape (rows, members)."""
        members = copy.copy(self._limit(self._unlimited_members))
        members.shape = (self.raw.shape[-1], self.n_members)
        return members

    @cached_property
    def distribution(self) -> Distribution:
        return self._limit(self.unlimited)

    @property
    def watched(self) -> Distribution:
        """The distribution as users get it, which warns of an answer that rests on what no row was followed to."""
        if self.target.follow_up is None or self.target.follow_up.end is None:
            return self.distribution
        distribution = copy.copy(self.distribution)
        distribution._follow_up = self.target.follow_up.end
        return distribution

    @property
    def unlimited(self) -> Core:
        """Before it is rounded or clipped."""
        if self.n_members == 1:
            return self._unlimited_members
        return Mixture._of([self._unlimited_members], xp.ones_like(self.raw[0, :, 0].T) / self.n_members)

    @property
    @xp.quiet
    def support(self) -> tuple[float, float]:
        """The least and the greatest value that the target can take in any row."""
        low, high = self.distribution[:1]._support()
        return low.item(), (self.target.bounds[1] or np.inf) if self.target.has_trials else high.item()

    @cached_property
    def member_moments(self) -> np.ndarray:
        """Means and variances, as (2, rows, members)."""
        return self.members._mean_and_var()

    @cached_property
    def member_means(self) -> np.ndarray:
        """The first of those, which is quicker alone."""
        return self.members._apply(np.zeros(()), lambda part, _: part._means())

    @property
    def uncertainty(self) -> Uncertainty:
        return split_variance(*self.member_moments)

    @property
    def body(self) -> "EnsembleOutput":
        """Without the fitted tails, so that every variance is finite."""
        return replace(self, spread=replace(self.spread, tails=[])) if self.spread.tails else self

    @staticmethod
    def joined(parts: Sequence["EnsembleOutput"]) -> "EnsembleOutput":
        exposures = [part.log_exposure for part in parts if part.log_exposure is not None]
        raw = xp.concat([part.raw for part in parts], -1)
        return replace(parts[0], raw=raw, log_exposure=xp.concat(exposures) if exposures else None)

    def __getitem__(self, rows: slice | np.ndarray) -> "EnsembleOutput":
        log_exposure = None if self.log_exposure is None else self.log_exposure[rows]
        return replace(self, raw=self.raw[..., rows], log_exposure=log_exposure)

    def by(self, member: np.ndarray) -> "EnsembleOutput":
        """Each row by one member alone."""
        index = member.reshape(1, 1, 1, -1)
        return replace(self, raw=xp.take_along(self.raw, index, 1))

    @xp.quiet
    def locations(self) -> Array:
        """Every head's own point, as (members, heads, rows)."""
        log_exposure = (
            None if self.log_exposure is None else xp.broadcast_to(self.log_exposure, self.raw[0].shape).reshape(-1)
        )
        return self.recipe.family.location(xp.flatten(self.raw, 1), log_exposure, self.target).reshape(
            self.raw[0].shape
        )

    @xp.quiet
    def shares(self, rule: Vote | None = None, y: np.ndarray | None = None) -> Array:
        """Every head's share of its member's vote."""
        labels = None if y is None else y
        log_scales = self.recipe.family.log_scale(self.raw)
        return expert_weights(rule or self.recipe.heads.rule, self.locations(), log_scales, labels)

    def vote(self, rule: Vote | None = None, y: np.ndarray | None = None) -> np.ndarray:
        """The mean over members of each one's vote. A count's is a count."""
        vote = (self.locations() * self.shares(rule, y)).sum(1).mean(0)
        return (vote.round() if self.target.kind == "count" else vote).clip(*self.support)

    def point(self, point: Point, y: np.ndarray | None = None) -> np.ndarray:
        """Only the oracle vote reads the labels."""
        check_point(point)
        if point == "mean":
            return self.member_means.mean(1).clip(*self.support)
        return self.vote(y=y) if point == "vote" else getattr(self.distribution, point)()


def check_point(point: str) -> None:
    if point not in get_args(Point):
        raise InputError(f"there is no point {point!r}. {choices(point, get_args(Point))}")
