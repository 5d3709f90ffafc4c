"""Smooth functions of two numbers, read from a table by Lagrange's formula on eight nodes each way."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tailwise._compiled.jit import compiled
from tailwise._compiled.vectors import arrays, broadcast, vector_at

_N_NODES = 8
_STEP = 0.125
_TOLERANCE = 3e-8
_MARGIN = _N_NODES // 2
_BASIS = np.linalg.inv(np.vander(np.arange(_N_NODES) - _MARGIN + 0.5))
"""Each node's weight as a polynomial, highest power first, in the distance from the middle of the cell."""


class Table:
    """The function itself answers outside the ranges, and in any cell at whose middle the table is not accurate."""

    def __init__(
        self, function: Callable[[np.ndarray, np.ndarray], np.ndarray], xs: tuple[int, int], ys: tuple[int, int]
    ) -> None:
        """The function takes two vectors, and gives (results, points)."""
        self._function = function
        x, y = (low + _STEP * np.arange(1 - _MARGIN, (high - low) / _STEP + _MARGIN) for low, high in (xs, ys))
        grid = np.meshgrid(x, y, indexing="ij")
        self._values = np.ascontiguousarray(function(*map(np.ravel, grid)).reshape(-1, len(x), len(y)))
        self._corner = float(xs[0]), float(ys[0])
        cells = np.meshgrid(*(nodes[_MARGIN - 1 : -_MARGIN] + _STEP / 2 for nodes in (x, y)), indexing="ij")
        middles = [axis.ravel() for axis in cells]
        errors = _interpolate(self._values, np.ones(cells[0].shape, bool), *self._corner, *middles) - function(*middles)
        is_accurate = np.pad((abs(errors) < _TOLERANCE).all(0).reshape(cells[0].shape), 1, constant_values=True)
        # An error can vanish at one middle by chance, so the neighbours must be accurate too.
        self._is_usable = np.lib.stride_tricks.sliding_window_view(is_accurate, (3, 3)).all((2, 3))

    def __call__(self, x: np.ndarray, y: np.ndarray) -> np.ndarray:
        found = _interpolate(self._values, self._is_usable, *self._corner, x, y)
        if len(outside := np.isnan(found[0]).nonzero()[0]):
            found[:, outside] = self._function(x[outside], y[outside])
        return found


def _stencil_sum(typing: Any, values: Any, i: Any, j: Any, s: Any, t: Any) -> Any:
    """Over the nodes from (i, j) on, for a point that is s and t from their middle."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (values,) = arrays(context, builder, signature, arguments, 1)
        i, j, s, t = arguments[1:]
        vector = ir.VectorType(s.type, _N_NODES)
        flags = ["contract"]

        def weights(x: Any) -> Any:
            total = vector(_BASIS[0].tolist())
            for coefficients in _BASIS[1:].tolist():
                total = builder.fadd(
                    builder.fmul(total, broadcast(builder, x, _N_NODES), flags=flags), vector(coefficients), flags=flags
                )
            return total

        width = cgutils.unpack_tuple(builder, values.shape)[1]
        of_lines = weights(s)
        total = vector(None)
        for k in range(_N_NODES):
            offset = builder.add(builder.mul(builder.add(i, i.type(k)), width), j)
            line = builder.load(vector_at(builder, values, offset, _N_NODES), align=1)
            weight = broadcast(builder, builder.extract_element(of_lines, ir.IntType(32)(k)), _N_NODES)
            total = builder.fadd(builder.fmul(line, weight, flags=flags), total, flags=flags)
        total = builder.fmul(total, weights(t))
        for half in (4, 2, 1):
            turned = ir.VectorType(ir.IntType(32), _N_NODES)([k ^ half for k in range(_N_NODES)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, turned))
        return builder.extract_element(total, ir.IntType(32)(0))

    return types.float64(values, types.intp, types.intp, s, t), generate


_stencil: Any = intrinsic(_stencil_sum)


@compiled
def _interpolate(
    values: np.ndarray, is_usable: np.ndarray, first_x: float, first_y: float, x: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """NaN outside the usable cells."""
    found = np.empty((len(values), len(x)))
    for result in range(len(values)):
        table = values[result]
        for point in range(len(x)):
            s, t = (x[point] - first_x) / _STEP, (y[point] - first_y) / _STEP
            if 0 <= s < is_usable.shape[0] and 0 <= t < is_usable.shape[1] and is_usable[int(s), int(t)]:
                found[result, point] = _stencil(table, int(s), int(t), s - int(s) - 0.5, t - int(t) - 0.5)
            else:
                found[result, point] = np.nan
    return found
