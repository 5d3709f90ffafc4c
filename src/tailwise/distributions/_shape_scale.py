"""What the gamma and the Weibull share."""

import math
from abc import abstractmethod

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from tailwise.distributions._family import Family
from tailwise.distributions._parameters import checked, columns


class ShapeScale(Family):
    """A positive amount whose density near 0 goes as y ** (shape − 1), and which is exponential at a shape of 1."""

    _per_row = ("_concentration", "_scale")

    def __init__(self, shape: ArrayLike, scale: ArrayLike) -> None:
        self.shape, tensors = columns(checked("shape", shape, "positive"), checked("scale", scale, "positive"))
        self._set(*tensors)

    def _set(self, concentration: Tensor, scale: Tensor) -> None:
        self._concentration = concentration
        self._scale = scale

    @abstractmethod
    def _log_density(self, y: Tensor) -> Tensor:
        """For positive y."""

    @abstractmethod
    def _half_gap(self) -> Tensor:
        """Half the mean distance between two draws."""

    def _support(self) -> tuple[Tensor, Tensor]:
        return self._full(0.0), self._full(math.inf)

    def _log_prob(self, y: Tensor) -> Tensor:
        at_zero = torch.where(self._concentration < 1, math.inf, -math.inf)
        at_zero = torch.where(self._concentration == 1, -self._scale.log(), at_zero)
        inside = self._log_density(torch.where(y > 0, y, self._scale.detach()))
        return torch.where(y > 0, inside, torch.where(y == 0, at_zero, -math.inf))

    def _distance(self, y: Tensor, power: int) -> Tensor:
        deviation = super()._distance(y, 1)
        return deviation if power == 1 else (deviation - self._half_gap()).clamp(min=0)
