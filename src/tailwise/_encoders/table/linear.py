"""A linear model in the network's place: its members' predictions go straight to the head."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from tailwise._encoders.base import Embed, Inputs, Shift, Weights
from tailwise._encoders.table.arrays import ArrayOps
from tailwise._encoders.table.encoder import TableEncoder
from tailwise._encoders.table.scales import NumericScaler, Scalers
from tailwise._math import xp
from tailwise._math.glm import positive
from tailwise._math.xp import Array
from tailwise._utils.caching import cached_property

if TYPE_CHECKING:
    from torch.nn import Module

    from tailwise._encoders.embedding import Embedding


@dataclass(frozen=True)
class Design:
    """The numbers as they are, a flag for each that can be missing, then a flag for each common level."""

    numbers: list[str]
    scales: list[NumericScaler]
    n_flags: dict[str, int]

    @cached_property
    def _scalers(self) -> Scalers:
        return Scalers(self.scales)

    def matrix(self, values: dict[str, Any], ops: ArrayOps) -> Any:
        numbers = [values[name] for name in self.numbers]
        parts = [ops.transform(self._scalers, ops.stack(numbers))] if numbers else []
        flags = [x != x for scale, x in zip(self.scales, numbers, strict=True) if scale.has_gaps]  # is NaN
        flags += [values[name][:, None] == ops.constant(np.arange(n)) for name, n in self.n_flags.items()]
        return ops.stack(parts + ([2 * ops.stack(flags)] if flags else []))


@dataclass(frozen=True)
class LinearModel:
    """Two linear predictors: of the location, and of the log of the noise's relative variance."""

    centre: np.ndarray
    intercepts: list[float]
    coefficients: np.ndarray
    """(columns, 2)"""
    limits: list[list[float]]
    """The least and the greatest value of each, and of any shift."""
    draws: np.ndarray
    """(columns, draws), whose products add up to the covariance of the location's coefficients."""
    directions: np.ndarray
    """(draws, members), adding up to zero over the members."""
    slopes: np.ndarray | None = None
    """(columns, members), of the shift. A constrained column has one here, and no coefficient or draw."""

    @cached_property
    def _matrix(self) -> np.ndarray:
        """To the two predictors, the members' steps, any shifts and the draws."""
        slopes = [] if self.slopes is None else [self.slopes]
        return np.hstack([self.coefficients, self.draws @ self.directions, *slopes, self.draws])

    def members(self, x: Any, ops: ArrayOps) -> Inputs:
        """The members lie about the location, with exactly the variance that the coefficients' uncertainty gives it."""
        n_draws, n_members = self.directions.shape
        products = ops.product(x - ops.constant(self.centre), self._matrix)
        location, spread = (products[:, :2] + ops.constant(np.array(self.intercepts))).T
        steps = products[:, 2 : 2 + n_members]
        draws = products[:, self._matrix.shape[1] - n_draws :]
        stretch = ((draws * draws).sum(1) / ((steps * steps).sum(1) / n_members + 1e-30)) ** 0.5
        locations = location.clip(*self.limits[0])[:, None] + steps * stretch[:, None]
        columns = {"locations": locations.clip(*self.limits[0]), "spread": spread.clip(*self.limits[1])[:, None]}
        columns |= (
            {}
            if self.slopes is None
            else {"shift": products[:, 2 + n_members : 2 + 2 * n_members].clip(*self.limits[2])}
        )
        return columns


@dataclass(frozen=True, kw_only=True)
class LinearEncoder(TableEncoder):
    design: Design
    linear: LinearModel
    takes_log: bool
    """Whether the location is a mean, of which the head needs the log."""

    def compute(self, values: dict[str, Any], ops: ArrayOps) -> Inputs:
        return self.linear.members(self.design.matrix(values, ops), ops)

    def embedding(self, n_members: int, training: bool) -> "Embedding":
        from tailwise._encoders.table.modules import LinearEmbedding

        return LinearEmbedding(self.takes_log)

    def embedder(self, n_members: int, weights: Weights) -> Embed:
        return lambda inputs: features(inputs, self.takes_log)

    def shift(self, n_members: int, width: int, n_shifts: int) -> "Module | None":
        from tailwise._encoders.table.modules import LinearShift

        return None if self.linear.slopes is None else LinearShift(n_shifts)

    def shifter(self, n_shifts: int, weights: Weights) -> Shift | None:
        return None if self.linear.slopes is None else lambda inputs, _: shifts(inputs, n_shifts)


def features(inputs: Inputs, takes_log: bool) -> Array:
    """(members, rows, 2)"""
    locations = inputs["locations"].T
    locations = xp.log(positive(locations)) if takes_log else locations
    return xp.stack([locations, xp.broadcast_to(inputs["spread"].T, locations.shape)], -1)


def shifts(inputs: Inputs, n_shifts: int) -> Array:
    """(members, rows, shifts). It has a slope on the last shift alone."""
    shift = inputs["shift"].T
    return xp.stack([*[xp.zeros_like(shift)] * (n_shifts - 1), shift], -1)
