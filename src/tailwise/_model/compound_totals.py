"""A compound model's totals, from the number of a group's claims and the size of one picked from them all."""

import numpy as np
import pandas as pd

from tailwise._math import xp
from tailwise._model.compound_output import CompoundOutput
from tailwise._model.groups import GroupTotals
from tailwise._model.sums import LATTICE_SIZE, Total, systematic_sample
from tailwise.distributions import Distribution
from tailwise.distributions._cells import Cells, PooledCells
from tailwise.distributions._fourier import KatzCounts, Quantiles, sum_quantiles
from tailwise.distributions._tabulated import with_error

_ROWS_PER_GROUP = 48  # in a chunk; their claim sizes stand for those of all its rows
_GROUPS_PER_BLOCK = 64
_WIDEST = 1e4  # times its squared mean, where a mean square says which rows to sample


class CompoundTotals(GroupTotals):
    def __init__(self, n_counted: float, n_sized: float) -> None:
        """They are the numbers of claims that the frequency model and the severity model have learned from."""
        super().__init__()
        self._n_counted = n_counted
        self._n_sized = n_sized
        self._cells = PooledCells()
        self._sums: dict[str, np.ndarray] = {}
        self._is_whole = True

    @xp.quiet
    def add(self, output: CompoundOutput, columns: list[pd.Series]) -> None:
        _ = output.watched
        claims = output.claims
        group = self.number(columns, len(output.limit))
        (count, variance), (paid, square) = claims.of_count, claims.of_one
        means = claims.moments[0]
        terms = {"count": count, "variance": variance, "mean": means, "extra": (variance - count) * paid**2}
        for name, relative in zip(("frequency", "severity"), output.relative_means, strict=True):
            terms[name] = means[:, None] * relative
            terms[f"{name} alone"] = terms[name].var(1)
        self.accumulate(self._sums, group, terms)
        self._is_whole &= claims.is_whole
        # Rows are sampled for their part in the mean and in the variance alike.
        parts = [count, means, count * np.minimum(square, _WIDEST * paid**2)]
        sizes = sum(part / np.bincount(group, part).clip(min=1e-300)[group] for part in parts)
        rows, weights = systematic_sample(group, np.asarray(sizes), paid, _ROWS_PER_GROUP)
        self._cells.add(claims.cells(rows), weights * count[rows].clip(min=1e-200), group[rows])

    def distribution(self) -> Distribution:
        found = list(map(self._quantiles, xp.runs(np.arange(len(self.levels)), _GROUPS_PER_BLOCK)))
        return Total.of(found, self._sums["mean"], self._is_whole, False)

    @xp.quiet
    def _quantiles(self, groups: np.ndarray) -> Quantiles:
        sums = {name: x[groups] for name, x in self._sums.items()}
        count = sums["count"].clip(min=1e-300)
        paid = (sums["mean"] / count).clip(min=1e-150)
        cells = self._cells[groups]
        cells = cells.moved(factor=np.where(cells.expectation > 0, paid / cells.expectation, 1.0))
        # Each model's error is that of its training rows' mean, and its members' disagreement across rows.
        of_frequency, of_severity = (
            (sums[name].var(1) - sums[f"{name} alone"]).clip(min=0) / (count * paid) ** 2
            for name in ("frequency", "severity")
        )
        of_frequency = np.nan_to_num(of_frequency + sums["variance"] / count / self._n_counted)
        of_severity = np.nan_to_num(of_severity + _seen_variance(cells, self._n_sized) / paid**2 / self._n_sized)
        variance = (count + sums["extra"] / paid**2).clip(min=0) + of_frequency * count**2
        counts = KatzCounts(count[:, None], variance[:, None])
        found = sum_quantiles(Cells(*(part[:, None] for part in cells)), counts, LATTICE_SIZE)
        pairs = zip(found.with_mean(sums["mean"], False).values, np.sqrt(np.log1p(of_severity)), strict=True)
        return found._replace(values=np.array([with_error(*pair, True) for pair in pairs]))


def _seen_variance(cells: Cells, n_claims: float) -> np.ndarray:
    """Of a claim that is capped at the largest that so many would show. Without the cap it may be infinite."""
    order = np.argsort(-cells.mean, 1)
    mass, mean = (np.take_along_axis(part, order, 1) for part in (cells.mass, cells.mean))
    share = np.minimum(1 / n_claims, (mass * (mean > 0)).sum(1, keepdims=True) / 2)
    capped = np.minimum(mean, np.take_along_axis(mean, (mass.cumsum(1) >= share).argmax(1)[:, None], 1))
    return (mass * capped**2).sum(1) - (mass * capped).sum(1) ** 2
