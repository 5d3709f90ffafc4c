"""A compound model's outputs for some rows, as distributions and points."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tailwise._math import xp
from tailwise._methods.families.base import Point
from tailwise._model.output import EnsembleOutput, Uncertainty, check_point
from tailwise._utils.caching import cached_property
from tailwise.distributions import Distribution
from tailwise.distributions._compound import Claims, CompoundSum


@dataclass(frozen=True)
class CompoundOutput:
    """It answers what is asked of an `EnsembleOutput`."""

    frequency: EnsembleOutput
    severity: EnsembleOutput
    deductible: np.ndarray
    limit: np.ndarray
    entry: np.ndarray
    """A claim is counted only if its size exceeds this."""

    support = (0.0, np.inf)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        models = [EnsembleOutput.joined([getattr(part, name) for part in parts]) for name in ("frequency", "severity")]
        terms = [np.concatenate([getattr(part, name) for part in parts]) for name in ("deductible", "limit", "entry")]
        return cls(models[0], models[1], *terms)

    @cached_property
    def claims(self) -> Claims:
        sizes = self.severity.distribution
        counted = sizes.given(above=self.entry) if np.isfinite(self.entry).any() else sizes
        return Claims(self.frequency.distribution, counted, self.deductible, self.limit)

    @cached_property
    def distribution(self) -> Distribution:
        return CompoundSum._of(self.claims, np.arange(len(self.limit))[:, None])

    @cached_property
    def watched(self) -> Distribution:
        """Warns, if claims may be paid for sizes past the last that the severity's training rows showed."""
        self.frequency.watched._warn_if_mean_is_a_guess()
        sizes = self.severity.watched
        if sizes._follow_up is not None:
            sizes[self.deductible + self.limit > sizes._follow_up]._warn_if_mean_is_a_guess()
        return copy.copy(self.distribution)

    @cached_property
    def members(self) -> Distribution:
        """Of shape (rows, 1): the members are mixed before the claims are added up."""
        return self.distribution[:, None]

    @cached_property
    @xp.quiet
    def relative_means(self) -> list[np.ndarray]:
        """Of each model: its members' means over their average, as (rows, members)."""
        means = [output.member_means for output in (self.frequency, self.severity)]
        return [np.nan_to_num(each / each.mean(1, keepdims=True), nan=1.0) for each in means]

    @cached_property
    def member_moments(self) -> np.ndarray:
        """Of every pair of a frequency member and a severity member."""
        counts, sizes = self.relative_means
        means = self.claims.moments[0][:, None] * (counts[:, :, None] * sizes[:, None]).reshape(len(counts), -1)
        return np.stack([means, (self.claims.moments[1] - means.var(1)).clip(min=0)[:, None] + 0 * means])

    @property
    def uncertainty(self) -> Uncertainty:
        aleatoric = self.member_moments[1, :, 0]
        epistemic = self.member_moments[0].var(1)
        return Uncertainty(aleatoric, epistemic, aleatoric + epistemic)

    @property
    def body(self) -> Self:
        if not (self.frequency.spread.tails or self.severity.spread.tails):
            return self
        return replace(self, frequency=self.frequency.body, severity=self.severity.body)

    def point(self, point: Point, y: np.ndarray | None = None) -> np.ndarray:
        check_point(point)
        return self.claims.means if point in ("mean", "vote") else getattr(self.distribution, point)()
