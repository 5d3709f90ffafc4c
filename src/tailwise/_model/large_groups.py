"""The sum of many independent rows, by Fourier transform.

A group's rows are put in classes whose deviations are within a factor of two. Each row is taken less its mean, and the
rows of a class count as draws from their average distribution. That keeps the sum's mean, variance, skew and far tail.
A row that is nearly always zero is not centred, so that the sum keeps its probability of being zero.
"""

import numpy as np
import pandas as pd

from tailwise._math import xp
from tailwise._model.output import EnsembleOutput
from tailwise._model.sums import LATTICE_SIZE, systematic_sample
from tailwise.distributions._cells import Cells, PooledCells
from tailwise.distributions._fourier import KatzCounts, Quantiles, sum_quantiles

_N_KEYS = 1024  # of a group: two for each power of two
_ROWS_PER_CLASS = 24
_MOSTLY = 0.7


class LargeGroups:
    def __init__(self) -> None:
        self._cells = PooledCells()
        self._classes = pd.DataFrame(columns=["rows", "mean"], dtype=float)

    @xp.quiet
    def add(self, output: EnsembleOutput, group: np.ndarray) -> None:
        means = output.member_moments[0].mean(1)
        variances = output.body.uncertainty.total.clip(1e-150, 1e150)
        is_rare = output.distribution.cdf(0) > _MOSTLY if output.support[0] == 0 else np.zeros(len(group), bool)
        keys = group * _N_KEYS + 2 * (np.round(np.log2(variances) / 2).astype(int) + 250) + is_rare
        classes = pd.DataFrame({"rows": 1.0, "mean": means}).groupby(keys).sum()
        self._classes = self._classes.add(classes, fill_value=0)
        rows, weights = systematic_sample(keys, np.ones(len(keys)), variances, _ROWS_PER_CLASS)
        least, most = output.support
        low = np.full(len(rows), 0.0 if least == 0 else -np.inf)
        cells = Cells.of(output.distribution[rows], low, np.full(len(rows), most))
        # The sample is stretched to the variance of all the rows that it stands for.
        whole = pd.Series(variances).groupby(keys).transform("sum").to_numpy()[rows]
        sampled = pd.Series(weights * variances[rows]).groupby(keys[rows]).transform("sum").to_numpy()
        stretch = np.where(is_rare[rows], 1.0, np.sqrt(whole / sampled))
        self._cells.add(cells.moved(-cells.expectation * ~is_rare[rows], stretch), weights, keys[rows])

    @xp.quiet
    def quantiles(self, group: int) -> Quantiles:
        classes = self._classes.loc[group * _N_KEYS : (group + 1) * _N_KEYS - 1]
        keys = classes.index.to_numpy(np.int64)
        n_rows, means = classes["rows"].to_numpy(), classes["mean"].to_numpy()
        is_rare = keys % 2 == 1
        cells = self._cells[keys]
        factor = np.where(is_rare & (cells.expectation > 0), means / n_rows / cells.expectation, 1.0)
        cells = cells.moved(-cells.expectation * ~is_rare, factor)
        offset = means[~is_rare].sum()
        counts = KatzCounts(n_rows[None], np.zeros((1, len(n_rows))))
        found = sum_quantiles(Cells(*(part[None] for part in cells)), counts, LATTICE_SIZE)
        found = found._replace(zero=found.zero * (offset == 0), values=found.values + offset)
        return found.with_mean(np.array([means.sum()]), not is_rare.all())
