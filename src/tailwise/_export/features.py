"""The table encoder's `prepare` in PyTorch, which can be traced. Tests hold the two to the same answers."""

import math

import numpy as np
import torch
from torch import Tensor

from tailwise._encoders.base import Inputs
from tailwise._encoders.table.encoder import TableEncoder
from tailwise._encoders.table.scales import NumericScaler

TREES = "ai.onnx.ml::TreeEnsembleRegressor"


def constant(value: object) -> Tensor:
    """Plain numbers would be written to the graph as float32."""
    return torch.tensor(np.asarray(value, float))


def _filled(scales: list[NumericScaler], x: Tensor) -> Tensor:
    return torch.where(x.isnan(), constant([scale.median for scale in scales]), x)


def _transform(scales: list[NumericScaler], x: Tensor) -> Tensor:
    median, width, centre, deviation = constant([[s.median, s.width, s.centre, s.deviation] for s in scales]).T
    z = (_filled(scales, x) - median) / width
    return (z.sign() * (z.abs() + (z * z + 1).sqrt()).log() - centre) / deviation


def _place(scale: NumericScaler, filled: Tensor) -> Tensor:
    return ((filled[:, None] - constant(scale.knots[:-1])) / constant(np.diff(scale.knots))).clamp(0, 1).sum(1)


def _calendar(days: Tensor) -> list[Tensor]:
    def days_before(year: Tensor) -> Tensor:
        leaps = ((year - 1) / 4).floor() - ((year - 1) / 100).floor() + ((year - 1) / 400).floor()
        return 365 * (year - 1970) + leaps - 477

    whole = days.floor()
    guess = (1970 + whole / 365.2425 + 0.01).floor()  # it is right, or one too late
    year = torch.where(days_before(guess) > whole, guess - 1, guess)
    return [whole + 3 - 7 * ((whole + 3) / 7).floor(), whole - days_before(year), ((days - whole) * 24e6).round() / 1e6]


def prepare(encoder: TableEncoder, values: dict[str, Tensor]) -> Inputs:
    """A category's value is its level's place, with the number of levels for an unknown one."""
    columns = [torch.where(values[name].abs() < math.inf, values[name], math.nan) for name in encoder.numbers]
    columns += [part for name in encoder.dates for part in _calendar(values[name])]
    columns += [constant(means)[values[name]] for name, means in zip(encoder.categories, encoder.means, strict=True)]
    x = torch.stack(columns, 1)
    helpers = (
        [] if encoder.ridge is None else [(_transform(encoder.scales, x) * constant(encoder.ridge.coefficients)).sum(1)]
    )
    for number, _ in enumerate(encoder.forests):
        tree_x = torch.stack(
            [*(columns[position] for position in encoder.kept), *helpers[: encoder.ridge is not None]], 1
        )
        sums = torch.onnx.ops.symbolic(
            TREES, [tree_x], {"n_targets": number}, dtype=torch.float32, shape=[x.shape[0], 1], version=3
        )
        helpers.append(sums[:, 0].double())

    scales = [encoder.scales[position] for position in encoder._graded] + encoder.helper_scales
    plain = [torch.zeros_like(x[:, :1])]
    positions = []
    levels = []
    offset = 0
    if scales:
        graded = torch.stack([columns[position] for position in encoder._graded] + helpers, 1)
        filled = _filled(scales, graded)
        plain += [
            _transform(scales, graded),
            *(graded[:, k, None].isnan().double() for k, s in enumerate(scales) if s.has_gaps),
        ]
        positions = [_place(scale, filled[:, k]) for k, scale in enumerate(scales) if len(scale.knots) > 2]
    for name, means in encoder._kept_categories:
        if encoder.has_flags(means):
            plain.append((values[name][:, None] == torch.arange(len(means) - 1)).double())
        else:
            levels.append(offset + values[name])
            offset += len(means)
    inputs = {"plain": torch.cat(plain, 1)} | {
        name: torch.stack(part, 1) for name, part in (("positions", positions), ("levels", levels)) if part
    }
    return {name: part.float().double() if part.is_floating_point() else part for name, part in inputs.items()}
