"""What the gamma and the Weibull share."""

import math
from abc import abstractmethod

from numpy.typing import ArrayLike

from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise.distributions._family import Family
from tailwise.distributions._parameters import checked, columns


class ShapeScale(Family):
    """A positive amount whose density near 0 goes as y ** (shape − 1), and which is exponential at a shape of 1."""

    _per_row = ("_concentration", "_scale")

    def __init__(self, shape: ArrayLike, scale: ArrayLike) -> None:
        self.shape, arrays = columns(checked("shape", shape, "positive"), checked("scale", scale, "positive"))
        self._set(*arrays)

    def _set(self, concentration: Array, scale: Array) -> None:
        self._concentration = concentration
        self._scale = scale

    @abstractmethod
    def _log_density(self, y: Array) -> Array:
        """For positive y."""

    @abstractmethod
    def _half_gap(self) -> Array:
        """Half the mean distance between two draws."""

    def _support(self) -> tuple[Array, Array]:
        return self._full(0.0), self._full(math.inf)

    def _log_prob(self, y: Array) -> Array:
        at_zero = xp.where(self._concentration < 1, math.inf, -math.inf)
        at_zero = xp.where(self._concentration == 1, -xp.log(self._scale), at_zero)
        inside = self._log_density(xp.where(y > 0, y, xp.detach(self._scale)))
        return xp.where(y > 0, inside, xp.where(y == 0, at_zero, -math.inf))

    def _distance(self, y: Array, power: int) -> Array:
        deviation = super()._distance(y, 1)
        return deviation if power == 1 else (deviation - self._half_gap()).clip(min=0)
