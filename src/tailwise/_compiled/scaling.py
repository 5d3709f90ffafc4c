"""Numbers as tame values, as places among knots, and in linear predictors. Arrays are (columns, rows)."""

import numpy as np

from tailwise._compiled.elementary import asinh
from tailwise._compiled.jit import compiled, helper

_ROWS_PER_BLOCK = 64


@helper
def count_under(ordered: np.ndarray, size: int, values: np.ndarray, counts: np.ndarray) -> None:
    """How many of the first `size` are under each value. All bisect together, so none waits for its own last read."""
    for row in range(len(values)):
        counts[row] = 0
    while size:
        half = np.uint64((size + 1) // 2)
        for row in range(len(values)):
            counts[row] += half * np.uint64(ordered[counts[row] + half - np.uint64(1)] < values[row])
        size //= 2


@compiled
def transform(x: np.ndarray, constants: np.ndarray) -> np.ndarray:
    """`constants` has each column's median, width, centre and deviation."""
    found = np.empty_like(x)
    for column in range(len(x)):
        median, width = constants[column, 0], constants[column, 1]
        centre, deviation = constants[column, 2], constants[column, 3]
        for row in range(x.shape[1]):
            gap = x[column, row] - median
            found[column, row] = (asinh(gap / width if abs(gap) >= 0 else 0.0) - centre) / deviation
    return found


@compiled
def positions(x: np.ndarray, knots: np.ndarray, n_knots: np.ndarray, constants: np.ndarray) -> np.ndarray:
    """Each knot's position is its number, and between two the position is linear."""
    found = np.zeros_like(x)
    values = np.empty(_ROWS_PER_BLOCK)
    counts = np.empty(_ROWS_PER_BLOCK, np.uint64)
    for column in range(len(x)):
        own = knots[column]
        for start in range(0, x.shape[1] * (n_knots[column] > 1), _ROWS_PER_BLOCK):
            block = x[column, start : start + _ROWS_PER_BLOCK]
            for row in range(len(block)):
                values[row] = block[row] if block[row] == block[row] else constants[column, 0]
            count_under(own[1:], n_knots[column] - 2, values[: len(block)], counts)
            for row in range(len(block)):
                low, high = own[counts[row]], own[counts[row] + np.uint64(1)]
                found[column, start + row] = counts[row] + min(max((values[row] - low) / (high - low), 0.0), 1.0)
    return found


@compiled
def product(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The matrix's transpose times x."""
    if len(x) != len(matrix):
        raise ValueError("its coefficients do not fit its columns")
    found = np.zeros((matrix.shape[1], x.shape[1]))
    for start in range(0, x.shape[1], 4 * _ROWS_PER_BLOCK):
        rows = range(np.uint64(start), np.uint64(min(start + 4 * _ROWS_PER_BLOCK, x.shape[1])))
        for column in range(len(x)):
            for output in range(len(found)):
                factor = matrix[column, output]
                for row in rows:
                    found[output, row] += factor * x[column, row]
    return found


def padded(rows: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """As one matrix, and their lengths."""
    lengths = np.array(list(map(len, rows)), int)
    matrix = np.full((len(rows), lengths.max(initial=1)), np.inf)
    for line, row in zip(matrix, rows, strict=True):
        line[: len(row)] = row
    return matrix, lengths
