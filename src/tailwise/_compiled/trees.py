"""Scoring trees."""

from typing import Any

import numpy as np
from numba import boolean
from numba.extending import intrinsic

from tailwise._compiled.jit import compiled

_ROWS_PER_BLOCK = 64


def _count_trailing_zeros(typing: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, _, values: builder.cttz(values[0], context.get_constant(boolean, False))


_trailing_zeros: Any = intrinsic(_count_trailing_zeros)


@compiled
def boosted_sums(
    slots: np.ndarray, entries: np.ndarray, table: np.ndarray, leaves: np.ndarray, booster: np.ndarray, sums: np.ndarray
) -> None:
    """Add each tree's leaf to its booster's sum. A block of trees serves all rows before the next, to stay in cache."""
    size = table.shape[1]
    allowed = np.empty(size, table.dtype)
    for block in range(len(entries)):
        first = block * size
        n_trees = min(size, len(leaves) - first)
        for row in range(len(slots)):
            masks = table[entries[block, slots[row, 0]]]
            for tree in range(size):
                allowed[tree] = masks[tree]
            for feature in range(1, slots.shape[1]):
                masks = table[entries[block, slots[row, feature]]]
                for tree in range(size):
                    allowed[tree] &= masks[tree]
            start = 0
            while start < n_trees:
                number, end = booster[first + start]
                end = min(end - first, n_trees)
                total = 0.0
                for tree in range(np.uint64(start), np.uint64(end)):
                    place = min(np.uint64(_trailing_zeros(np.uint32(allowed[tree]))), np.uint64(leaves.shape[1] - 1))
                    total += leaves[np.uint64(first) + tree, place]
                sums[row, number] += total
                start = end


@compiled
def deep_means(
    x: np.ndarray, feature: np.ndarray, value: np.ndarray, skip: np.ndarray, roots: np.ndarray, means: np.ndarray
) -> None:
    """A block of rows walks down a tree together, so that no row waits for its own last read."""
    nodes = np.empty(_ROWS_PER_BLOCK, np.uint64)
    for fold in range(len(roots)):
        for root in roots[fold]:
            for first in range(0, len(x), _ROWS_PER_BLOCK):
                block = x[first : first + _ROWS_PER_BLOCK]
                nodes[:] = root
                moving = np.uint64(1)
                while moving:
                    moving = np.uint64(0)
                    for row in range(len(block)):
                        node = nodes[row]
                        right = np.uint64(skip[node])
                        goes_left = np.uint64(block[row, feature[node]] <= value[node]) & np.uint64(right > 0)
                        nodes[row] = node + right + goes_left * (np.uint64(1) - right)
                        moving |= right
                for row in range(len(block)):
                    means[first + row, fold] += np.float64(value[nodes[row]]) / roots.shape[1]
