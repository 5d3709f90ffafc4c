"""The table encoder's operations in PyTorch, which can be traced. Tests hold the two to the same results."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from tailwise._encoders.table.arrays import ArrayOps
from tailwise._encoders.table.scales import Scalers

TREES = "ai.onnx.ml::TreeEnsembleRegressor"


def constant(value: object) -> Tensor:
    """Python floats would be written to the graph as float32."""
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

    def transform(self, scalers: Scalers, x: Tensor) -> Tensor:
        median, width, centre, deviation = constant(scalers.constants).T
        z = (torch.where(x.isnan(), median, x) - median) / width
        return (z.sign() * (z.abs() + (z * z + 1).sqrt()).log() - centre) / deviation

    def positions(self, scalers: Scalers, x: Tensor) -> Tensor:
        filled = torch.where(x.isnan(), constant(scalers.constants[:, 0]), x)
        ramps = [
            (filled[:, k : k + 1] - constant(scale.knots[:-1])) / constant(np.diff(scale.knots))
            for k, scale in enumerate(scalers.each)
        ]
        return self.stack([one.clamp(0, 1).sum(1) for one in ramps])

    def product(self, x: Tensor, matrix: np.ndarray) -> Tensor:
        return x @ constant(matrix)

    def trees(self, number: int, forest: Any, x: Tensor) -> Tensor:
        """The node carries the forest's number, until the graph is given its trees."""
        options = {"dtype": torch.float32, "shape": [x.shape[0], 1], "version": 3}
        return torch.onnx.ops.symbolic(TREES, [x], {"n_targets": number}, **options)[:, 0].double()  # type: ignore[arg-type]
