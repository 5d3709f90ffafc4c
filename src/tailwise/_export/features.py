"""The table encoder's operations in PyTorch, which can be traced. Tests hold the two to the same answers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tailwise._encoders.table.arrays import ArrayOps
from tailwise._encoders.table.scales import NumericScaler

TREES = "ai.onnx.ml::TreeEnsembleRegressor"


def constant(value: object) -> Tensor:
    """Plain numbers would be written to the graph as float32."""
    return torch.tensor(np.asarray(value, float))


class TracedOps(ArrayOps):
    def constant(self, values: np.ndarray) -> Tensor:
        return constant(values)

    def stack(self, columns: list[Tensor]) -> Tensor:
        return (
            torch.cat([(x[:, None] if x.ndim == 1 else x).double() for x in columns], 1) if columns else torch.zeros(0)
        )

    def table(self, columns: list[Tensor], dtype: type) -> Tensor:
        stacked = self.stack(columns)
        return stacked.long() if dtype is np.int64 else stacked.float().double() if dtype is np.float32 else stacked

    def calendar(self, days: Tensor) -> list[Tensor]:
        def days_before(year: Tensor) -> Tensor:
            leaps = ((year - 1) / 4).floor() - ((year - 1) / 100).floor() + ((year - 1) / 400).floor()
            return 365 * (year - 1970) + leaps - 477

        whole = days.floor()
        guess = (1970 + whole / 365.2425 + 0.01).floor()  # it is right, or one too late
        year = torch.where(days_before(guess) > whole, guess - 1, guess)
        hour = ((days - whole) * 24e6).round() / 1e6
        return [whole + 3 - 7 * ((whole + 3) / 7).floor(), whole - days_before(year), hour]

    def transform(self, scales: list[NumericScaler], columns: list[Tensor]) -> Tensor:
        median, width, centre, deviation = constant([[s.median, s.width, s.centre, s.deviation] for s in scales]).T
        x = self.stack(columns)
        z = (torch.where(x.isnan(), median, x) - median) / width
        return (z.sign() * (z.abs() + (z * z + 1).sqrt()).log() - centre) / deviation

    def position(self, scale: NumericScaler, values: Tensor) -> Tensor:
        filled = torch.where(values.isnan(), constant([scale.median]), values)
        return ((filled[:, None] - constant(scale.knots[:-1])) / constant(np.diff(scale.knots))).clamp(0, 1).sum(1)

    def trees(self, number: int, forest: Any, x: Tensor) -> Tensor:
        """The node carries the forest's number, until the graph is given its trees."""
        options = {"dtype": torch.float32, "shape": [x.shape[0], 1], "version": 3}
        return torch.onnx.ops.symbolic(TREES, [x], {"n_targets": number}, **options)[:, 0].double()  # type: ignore[arg-type]
