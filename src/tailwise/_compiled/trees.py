"""Scoring trees."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from tailwise._compiled.jit import compiled, helper
from tailwise._compiled.scaling import count_under
from tailwise._compiled.vectors import arrays, broadcast, read, vector_at

ROWS_PER_BLOCK = 64
_WALKERS = 256


def _tree_leaves(typing: Any, bins: Any, splits: Any, leaves: Any, totals: Any) -> Any:
    """Add to each of a block's totals the leaf of one tree that its row ends in."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        bins, splits, leaves, totals = arrays(context, builder, signature, arguments, 4)
        n_splits = cgutils.unpack_tuple(builder, splits.shape)[0]
        index = n_splits.type
        bits = ir.IntType(32)

        def for_all(value: Any) -> Any:
            return broadcast(builder, value, ROWS_PER_BLOCK)

        allowed = cgutils.alloca_once_value(builder, for_all(bits(-1)))
        with cgutils.for_range(builder, n_splits) as loop:
            line = builder.mul(loop.index, index(3))
            offset, cut, kept = (read(builder, splits, builder.add(line, index(k))) for k in range(3))
            column = builder.load(vector_at(builder, bins, offset, ROWS_PER_BLOCK), align=1)
            is_over = builder.icmp_signed(">", column, for_all(cut))
            before = builder.load(allowed)
            builder.store(builder.select(is_over, builder.and_(before, for_all(kept)), before), allowed)
        value = cgutils.alloca_once_value(builder, for_all(read(builder, leaves, n_splits)))
        with cgutils.for_range(builder, n_splits) as loop:
            leaf = builder.sub(builder.sub(n_splits, index(1)), loop.index)
            own = builder.and_(builder.load(allowed), for_all(builder.shl(bits(1), builder.trunc(leaf, bits))))
            is_allowed = builder.icmp_unsigned("!=", own, for_all(bits(0)))
            builder.store(builder.select(is_allowed, for_all(read(builder, leaves, leaf)), builder.load(value)), value)
        place = vector_at(builder, totals, index(0), ROWS_PER_BLOCK)
        total = builder.load(place, align=1)
        builder.store(builder.fadd(total, builder.fpext(builder.load(value), total.type)), place, align=1)

    return types.void(bins, splits, leaves, totals), generate


_leaves: Any = intrinsic(_tree_leaves)


@compiled
def boosted_sums(
    x: np.ndarray, cuts: np.ndarray, n_cuts: np.ndarray, splits: np.ndarray, trees: np.ndarray, leaves: np.ndarray
) -> np.ndarray:
    """From (features, rows) to (boosters, rows). `_encoders/table/forest.py` describes the other arguments."""
    sums = np.empty((trees[-1, 0] + 1, x.shape[1]))
    storage = np.zeros((2 * len(x) + 1) * ROWS_PER_BLOCK, np.int32)
    bins = storage[-storage.ctypes.data % 64 // 4 :]  # so that no vector straddles two lines of the cache
    places = np.zeros(ROWS_PER_BLOCK, np.uint64)
    for start in range(0, x.shape[1], ROWS_PER_BLOCK):
        n_rows = min(ROWS_PER_BLOCK, x.shape[1] - start)
        for feature in range(len(x)):
            block = x[feature, start : start + n_rows]
            count_under(cuts[feature], n_cuts[feature], block, places)
            for row in range(n_rows):
                is_missing = block[row] != block[row]
                bins[2 * feature * ROWS_PER_BLOCK + row] = n_cuts[feature] if is_missing else np.int64(places[row])
                bins[(2 * feature + 1) * ROWS_PER_BLOCK + row] = 0 if is_missing else np.int64(places[row])
        totals = np.zeros((len(sums), ROWS_PER_BLOCK))
        _add_trees(bins, splits, trees, leaves, totals)
        for booster in range(len(sums)):
            for row in range(n_rows):
                sums[booster, start + row] = totals[booster, row]
    return sums


@helper
def _add_trees(bins: np.ndarray, splits: np.ndarray, trees: np.ndarray, leaves: np.ndarray, totals: np.ndarray) -> None:
    for tree in range(len(trees)):
        _leaves(bins, splits[trees[tree, 1] : trees[tree, 2]], leaves[tree], totals[trees[tree, 0]])


@compiled
def deep_means(
    x: np.ndarray, feature: np.ndarray, value: np.ndarray, skip: np.ndarray, roots: np.ndarray, means: np.ndarray
) -> None:
    """The rows that have not reached a leaf take each step together, so that no row waits for its own last read."""
    nodes = np.empty(_WALKERS, np.uint32)
    rows = np.empty(_WALKERS, np.uint32)
    ends = np.empty(_WALKERS, np.uint32)
    for fold in range(len(roots)):
        for root in roots[fold]:
            for first in range(0, len(x), _WALKERS):
                block = x[first : first + _WALKERS]
                for row in range(len(block)):
                    nodes[row], rows[row] = root, row
                n_walking = np.uint64(len(block))
                while n_walking:
                    n_left = np.uint64(0)
                    for k in range(n_walking):
                        node, own = nodes[k], rows[k]
                        right = np.uint32(skip[node])
                        goes_left = np.uint32(block[own, feature[node]] <= value[node])
                        ends[own] = node
                        nodes[n_left], rows[n_left] = node + right + goes_left * (np.uint32(1) - right), own
                        n_left += np.uint64(right > 0)
                    n_walking = n_left
                for row in range(len(block)):
                    means[first + row, fold] += np.float64(value[ends[row]]) / roots.shape[1]
