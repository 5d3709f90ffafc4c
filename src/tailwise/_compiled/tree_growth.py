"""Growing a regression tree, best leaf first, from histograms of binned columns (Ke and others, 2017).

A sum is a complex number, with the weighted residuals as its real part and the weights as its imaginary part, so that
one vector instruction adds both. A leaf's rows are a span of one array, and the leaves' spans run left to right.
"""

import numpy as np

from tailwise._compiled.jit import compiled, helper

_L2 = 5.0  # in rows of the mean weight
_EMPTY = 1e-6  # a difference of histograms leaves rounding errors

SPLIT = np.dtype(
    [
        ("gain", float),
        ("column", np.int32),
        ("bin", np.int32),  # the last on the left
        ("missing_left", bool),
        ("first", np.int64),  # the number, from the left, of the first leaf on its left
        ("middle", np.int64),  # and of the first on its right
    ],
    align=True,
)


@helper
def _total(histogram: np.ndarray, starts: np.ndarray) -> complex:
    total = 0j
    for place in range(starts[1]):
        total += histogram[place]
    return total


@helper
def _fill(histogram: np.ndarray, codes: np.ndarray, starts: np.ndarray, terms: np.ndarray, rows: np.ndarray) -> None:
    for place in range(len(histogram)):
        histogram[place] = 0
    for row in rows:
        term = terms[row]
        for column in range(codes.shape[1]):
            histogram[starts[column] + codes[row, column]] += term


@helper
def _find_split(
    split: np.void, histogram: np.ndarray, starts: np.ndarray, draws: np.ndarray, n_tried: int, least: float
) -> None:
    """Among `n_tried` columns, which the uniform `draws` pick. A column's last bin holds its missing values."""
    total = _total(histogram, starts)
    unsplit = total.real**2 / (total.imag + _L2)
    best = unsplit + 1e-9
    split["gain"] = 0
    for column in range(len(draws)):
        if total.imag < 2 * least or draws[column] * (len(draws) - column) >= n_tried:
            continue
        n_tried -= 1
        bins = histogram[starts[column] : starts[column + 1]]
        has_missing = bins[-1].imag > _EMPTY
        for missing_left in range(1 + has_missing):
            left = bins[-1] * missing_left
            for place in range(np.uint64(len(bins) - 1)):
                left += bins[place]
                right = total - left
                under = (left.imag + _L2) * (right.imag + _L2)
                over = left.real**2 * (right.imag + _L2) + right.real**2 * (left.imag + _L2)
                if over > best * under and min(left.imag, right.imag) >= least:
                    best = over / under * (1 + 1e-9)  # so that rounding cannot choose among equals
                    split["gain"] = best - unsplit
                    split["column"] = column
                    split["bin"] = place
                    split["missing_left"] = missing_left > 0 if has_missing else left.imag > right.imag
    if split["gain"] > 0:  # cut midway across any bins that hold none of these rows
        bins = histogram[starts[split["column"]] : starts[split["column"] + 1]]
        last = split["bin"]
        while last + 3 < len(bins) and bins[last + 1].imag < _EMPTY:
            last += 1
        split["bin"] = (split["bin"] + last) // 2


@helper
def _partition(rows: np.ndarray, spare: np.ndarray, codes: np.ndarray, split: np.void, missing: int) -> int:
    """Those that go left come first, and each side keeps its order. It gives how many go left."""
    column = np.uint64(split["column"])
    last = split["bin"]
    also = missing if split["missing_left"] else -1
    n_left = np.uint64(0)
    n_right = np.uint64(0)
    for row in rows:
        code = codes[row, column]
        goes_left = np.uint64((code <= last) | (code == also))
        rows[n_left] = row
        spare[n_right] = row
        n_left += goes_left
        n_right += np.uint64(1) - goes_left
    for place in range(n_right):
        rows[n_left + place] = spare[place]
    return int(np.int64(n_left))


@helper
def _n_before(leaves: np.ndarray, start: int) -> int:
    count = 0
    for leaf in range(len(leaves)):
        count += leaves[leaf, 0] < start
    return count


@compiled
def grow_tree(
    codes: np.ndarray,
    starts: np.ndarray,
    terms: np.ndarray,
    predicted: np.ndarray,
    draws: np.ndarray,
    n_tried: int,
    least: float,
    rate: float,
    histograms: np.ndarray,
    splits: np.ndarray,
    values: np.ndarray,
) -> None:
    """Fill `splits` and the leaves' `values`, take the tree from the `terms`, and add it to what is `predicted`.

    The rows of `codes` are the training rows, which have terms, and then the predicted ones. `starts` says where each
    column's bins are in a histogram. There is a histogram for each leaf, and there are two rows of `draws`.
    """
    n_leaves = len(histograms)
    order = np.empty(len(codes), np.uint32)
    for row in range(len(codes)):
        order[row] = row
    spare = np.empty(len(codes), np.uint32)
    found = np.empty(n_leaves, SPLIT)
    leaves = np.empty((n_leaves, 4), np.int64)  # where its training rows start and end, then its predicted rows
    leaves[0, 0] = 0
    leaves[0, 1] = leaves[0, 2] = len(terms)
    leaves[0, 3] = len(codes)
    _fill(histograms[0], codes, starts, terms, order[: len(terms)])
    _find_split(found[0], histograms[0], starts, draws[0], n_tried, least)
    size = 1
    while size < n_leaves:
        parent = 0
        for leaf in range(size):
            parent = leaf if found[leaf]["gain"] > found[parent]["gain"] else parent
        if found[parent]["gain"] <= 0:
            break
        splits[size - 1] = found[parent]
        split = splits[size - 1]
        missing = np.int64(starts[split["column"] + 1] - starts[split["column"]]) - 1
        split["first"] = leaves[parent, 0]
        is_left_smaller = True
        for side in (0, 2):
            start = leaves[parent, side]
            end = leaves[parent, side + 1]
            middle = start + _partition(order[start:end], spare, codes, split, missing)
            if side == 0:
                is_left_smaller = 2 * middle < start + end
                split["middle"] = middle
            # The smaller child is the new leaf. The larger keeps the parent's histogram, less the smaller's.
            leaves[size, side] = start if is_left_smaller else middle
            leaves[size, side + 1] = middle if is_left_smaller else end
            leaves[parent, side + 1 - is_left_smaller] = middle
        _fill(histograms[size], codes, starts, terms, order[leaves[size, 0] : leaves[size, 1]])
        for place in range(histograms.shape[1]):
            histograms[parent, place] -= histograms[size, place]
        if size + 1 < n_leaves:
            _find_split(found[parent], histograms[parent], starts, draws[2 * size], n_tried, least)
            _find_split(found[size], histograms[size], starts, draws[2 * size + 1], n_tried, least)
        size += 1
    for number in range(size - 1):
        splits[number]["first"] = _n_before(leaves[:size], splits[number]["first"])
        splits[number]["middle"] = _n_before(leaves[:size], splits[number]["middle"])
    for leaf in range(size):
        total = _total(histograms[leaf], starts)
        value = np.float32(rate * total.real / (total.imag + _L2))
        values[_n_before(leaves[:size], leaves[leaf, 0])] = value
        for row in order[leaves[leaf, 0] : leaves[leaf, 1]]:
            terms[row] -= value * terms[row].imag
        for row in order[leaves[leaf, 2] : leaves[leaf, 3]]:
            predicted[row - len(terms)] += value
