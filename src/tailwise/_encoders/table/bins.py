"""Columns cut into bins once, for all the boosters that read them."""

from typing import NamedTuple, Self

import numpy as np

_MAX_BINS = 255  # and one for missing values, in a byte
_MAX_ROWS = 50_000


class Bins(NamedTuple):
    codes: np.ndarray
    """(rows, columns): each value's bin in its column. The last is for missing values."""
    edges: np.ndarray
    """The greatest value in each bin, column after column."""
    starts: np.ndarray
    """Where each column's bins start among the edges, and where the last one's end."""

    @classmethod
    def fit(cls, x: np.ndarray) -> Self:
        codes = np.empty(x.shape, np.uint8)
        edges = []
        rows = np.random.default_rng(0).permutation(len(x))[:_MAX_ROWS]
        for number, column in enumerate(x.T):
            edges.append(np.append(_cuts(column[rows]), [np.inf, np.nan]))
            codes[:, number] = edges[-1].searchsorted(column)  # NaN sorts last
        return cls(codes, np.concatenate(edges), np.cumsum([0, *map(len, edges)]).astype(np.uint32))


def _cuts(column: np.ndarray) -> np.ndarray:
    """Midway between neighbouring values: all of them if they are few, and else those at evenly spaced quantiles."""
    values, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    cuts = values[:-1] / 2 + values[1:] / 2
    if len(values) <= _MAX_BINS:
        return cuts
    under = counts.cumsum()
    return cuts[np.unique(under.searchsorted(under[-1] * np.arange(1, _MAX_BINS) / _MAX_BINS).clip(max=len(cuts) - 1))]
