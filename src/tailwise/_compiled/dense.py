"""Embeddings and dense layers. Every row meets the same instructions in the same order, alone or among others."""

from typing import Any, NamedTuple, Self

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tailwise._compiled.elementary import exp, silu
from tailwise._compiled.jit import compiled
from tailwise._compiled.vectors import arrays, broadcast, read, vector_at

_N_ROWS = 8
_N_COLUMNS = 16
"""A tile of a product, whose sums stay in registers."""


class Dense(NamedTuple):
    """One layer of every member, padded to whole tiles."""

    matrix: np.ndarray
    """(members, tiles, 1 + inputs, a tile's columns). The bias comes first."""
    width: int

    @classmethod
    def of(cls, matrix: np.ndarray, bias: np.ndarray | float, dtype: np.dtype) -> Self:
        """From (members, inputs, outputs)."""
        n_members, n_inputs, width = matrix.shape
        whole = np.zeros((n_members, 1 + n_inputs, width + -width % _N_COLUMNS), dtype)
        whole[:, :1, :width] = bias
        whole[:, 1:, :width] = matrix
        return cls(whole.reshape(n_members, 1 + n_inputs, -1, _N_COLUMNS).swapaxes(1, 2).copy(), width)

    def __call__(self, x: np.ndarray, activate: bool = False) -> np.ndarray:
        """Of (members, rows, inputs)."""
        if (len(x), 1 + x.shape[2]) != self.matrix.shape[::2]:  # the compiled code checks no index
            raise ValueError("its layers do not fit together")
        found = np.empty((*x.shape[:2], self.matrix.shape[1] * _N_COLUMNS), self.matrix.dtype)
        _products(np.ascontiguousarray(x, found.dtype), self.matrix, found)
        if activate:
            (_activate if found.dtype == np.float32 else _activate_float64)(found.reshape(-1))
        return found[..., : self.width]


def _tile_product(typing: Any, x: Any, matrix: Any, found: Any, row: Any, column: Any) -> Any:
    """Fill one tile of `found`. A tile that passes the last row computes that row again."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        inputs, weights, outputs = arrays(context, builder, signature, values, 3)
        index = values[3].type
        vector = ir.VectorType(context.get_value_type(x.dtype), _N_COLUMNS)
        name = f"llvm.fmuladd.v{_N_COLUMNS}f{x.dtype.bitwidth}"
        fused = cgutils.get_or_insert_function(builder.module, ir.FunctionType(vector, [vector] * 3), name)
        n_rows, n_inputs = cgutils.unpack_tuple(builder, inputs.shape)
        width = cgutils.unpack_tuple(builder, outputs.shape)[1]
        wanted = [builder.add(values[3], index(k)) for k in range(_N_ROWS)]
        rows = [builder.select(builder.icmp_signed("<", one, n_rows), one, values[3]) for one in wanted]
        bias = builder.load(vector_at(builder, weights, index(0), _N_COLUMNS), align=1)
        sums = [cgutils.alloca_once_value(builder, bias) for _ in rows]
        with cgutils.for_range(builder, n_inputs) as loop:
            offset = builder.mul(builder.add(loop.index, index(1)), index(_N_COLUMNS))
            weight = builder.load(vector_at(builder, weights, offset, _N_COLUMNS), align=1)
            for one, total in zip(rows, sums, strict=True):
                spread = broadcast(
                    builder, read(builder, inputs, builder.add(builder.mul(one, n_inputs), loop.index)), _N_COLUMNS
                )
                builder.store(builder.call(fused, [spread, weight, builder.load(total)]), total)
        for one, total in zip(rows, sums, strict=True):
            place = vector_at(builder, outputs, builder.add(builder.mul(one, width), values[4]), _N_COLUMNS)
            builder.store(builder.load(total), place, align=1)

    return types.void(x, matrix, found, types.intp, types.intp), generate


_tile: Any = intrinsic(_tile_product)


@compiled
def _products(x: np.ndarray, matrix: np.ndarray, found: np.ndarray) -> None:
    for member in range(len(x)):
        for row in range(0, x.shape[1], _N_ROWS):
            for tile in range(matrix.shape[1]):
                _tile(x[member], matrix[member, tile], found[member], row, tile * _N_COLUMNS)


@compiled
def _activate(x: np.ndarray) -> None:
    for k in range(len(x)):
        x[k] = silu(x[k])


@compiled
def _activate_float64(x: np.ndarray) -> None:
    for k in range(len(x)):
        x[k] /= 1 + exp(-x[k])


@compiled
def embed(
    plain: np.ndarray, positions: np.ndarray, levels: np.ndarray, at_knots: np.ndarray, of_levels: np.ndarray
) -> np.ndarray:
    """(members, rows, features): the plain inputs, then each number's embedding, then each level's."""
    n_plain = np.uint64(plain.shape[1])
    n_members, n_numbers, n_knots, d_number = at_knots.shape
    d_level = of_levels.shape[2]
    width = plain.shape[1] + n_numbers * d_number + levels.shape[1] * d_level
    found = np.empty((n_members, len(plain), width), plain.dtype)
    for member in range(n_members):
        for row in range(len(plain)):
            for k in range(n_plain):
                found[member, row, k] = plain[row, k]
            at = n_plain
            for number in range(n_numbers):
                knot = np.uint64(max(min(int(positions[row, number]), n_knots - 2), 0))
                share = positions[row, number] - np.float32(knot)
                for d in range(d_number):
                    low = at_knots[member, number, knot, d]
                    found[member, row, at] = low + share * (at_knots[member, number, knot + np.uint64(1), d] - low)
                    at += np.uint64(1)
            for category in range(levels.shape[1]):
                for d in range(d_level):
                    found[member, row, at] = of_levels[member, np.uint64(levels[row, category]), d]
                    at += np.uint64(1)
    return found
