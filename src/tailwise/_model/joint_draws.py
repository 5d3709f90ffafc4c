"""Sums of rows by simulation, for the estimators and the forecaster alike.

A joint draw is a standard normal score for each row, put through the row's own quantile function. An estimator's scores
are independent, and a forecaster's come from its copula. Each quantile function is tabulated once, so a draw costs one
look-up, and a sum can have enough draws for its far quantiles.
"""

from collections.abc import Iterable, Iterator

import numpy as np
import scipy

from tailwise._math import xp
from tailwise.distributions import Distribution
from tailwise.distributions._cells import Cells
from tailwise.distributions._fourier import Quantiles
from tailwise.distributions._tabulated import LEVELS

ROWS_PER_BLOCK = 2000
_FEWEST_DRAWS = 10_000
_MOST_DRAWS = 1_000_000
_DRAWS_IN_ALL = 20_000_000  # of single rows
_MOST_IN_MEMORY = 60_000_000  # draws of the sums that are begun and not finished
_N_SCORES = 4096
_LARGEST_SCORE = 5.5


def n_draws_for(sums: np.ndarray, n_scores: int = 0) -> int:
    """`sums` is (rows, groupings), and numbers the sums that each row is part of. A draw may need more scores."""
    first = np.unique(sums, return_index=True)[1] // sums.shape[1]
    last = len(sums) - 1 - np.unique(sums[::-1], return_index=True)[1] // sums.shape[1]
    n_open = (np.bincount(first, minlength=len(sums) + 1) - np.bincount(last + 1)).cumsum().max()
    affordable = np.clip(_DRAWS_IN_ALL // max(len(sums), n_scores), _FEWEST_DRAWS, _MOST_DRAWS)
    return int(min(affordable, _MOST_IN_MEMORY // n_open))


def drawn_sums(
    marginals: Iterable[Distribution], means: np.ndarray, scores: Iterable[np.ndarray], sums: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Each sum's number and draws, as soon as its last row is in.

    All arguments follow the rows' order: `marginals` in blocks, and `scores` with one row's normal scores at a time.
    """
    n_missing = np.bincount(sums.ravel())
    begun: dict[int, np.ndarray] = {}
    for table, z, numbers in zip(_tables(marginals, means), scores, sums.tolist(), strict=True):
        draws = table.take((z * (_N_SCORES / 2 / _LARGEST_SCORE) + _N_SCORES / 2).astype(np.intp), mode="clip")
        for number in numbers:
            begun[number] = begun[number] + draws if number in begun else draws
            n_missing[number] -= 1
            if not n_missing[number]:
                yield number, begun.pop(number)


def _tables(marginals: Iterable[Distribution], means: np.ndarray) -> Iterator[np.ndarray]:
    """Each row's quantiles, at evenly spaced normal scores."""
    probabilities = scipy.special.ndtr(((np.arange(_N_SCORES) + 0.5) * 2 / _N_SCORES - 1) * _LARGEST_SCORE)
    start = 0
    for block in marginals:
        cells = _cells(block, means[start : start + len(block)], 16 if len(means) <= ROWS_PER_BLOCK else 4)
        start += len(block)
        ends = np.pad(cells.mass.cumsum(1), ((0, 0), (1, 0))).repeat(2, 1)[:, 1:-1]
        edges = cells.mean[..., None] + np.sqrt(3 * cells.variance)[..., None] * [-1, 1]
        for own_ends, own_edges in zip(ends, edges, strict=True):
            yield np.interp(probabilities, own_ends, own_edges.ravel())


@xp.quiet
def _cells(distribution: Distribution, means: np.ndarray, per_gap: int) -> Cells:
    """With each row's exact mean, since a small error in all of them would add up over a large sum."""
    least, most = (np.ravel(end) * np.ones(len(means)) for end in distribution._support())
    is_signed = bool((least < 0).any())
    cells = Cells.of(distribution, np.full(len(means), -np.inf if is_signed else 0.0), most, per_gap)
    error = np.where(np.isfinite(means), means - cells.expectation, 0.0)
    if is_signed:
        return cells.moved(error)
    return cells.moved(factor=np.where(cells.expectation > 0, 1 + error / cells.expectation, 1.0))


def quantiles_of(draws: np.ndarray, is_whole: bool, is_signed: bool) -> Quantiles:
    """One sum's draws in the form that a Fourier transform gives."""
    ordered = np.sort(draws.round() if is_whole else draws)
    n_zeros = 0 if is_signed else int(ordered.searchsorted(0, "right"))
    rest = ordered[min(n_zeros, len(draws) - 1) :]
    ranks = LEVELS * len(rest)
    values = rest[ranks.astype(int).clip(max=len(rest) - 1)]
    if is_whole:  # each count is spread over the values that round to it, so the table keeps its probability
        first, end = rest.searchsorted(values), rest.searchsorted(values, "right")
        values = values + 0.999 * ((ranks - first) / (end - first) - 0.5)
    return Quantiles(np.array([n_zeros / len(draws)]), values[None])
