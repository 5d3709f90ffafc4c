"""A column's values as a few levels: a category's own, or bands of a number that hold about equal shares."""

from typing import NamedTuple

import numpy as np

from tailwise._data.columns.column import Column
from tailwise._explanation.effects import shown_values

_N_BANDS = 8
_FEW_VALUES = 12
_MAX_LEVELS = 100


class Bands(NamedTuple):
    names: list[str]
    values: np.ndarray
    """One for each, as the model reads it. A band's is its middle value."""
    codes: np.ndarray
    """Each row's band, or −1 for a level that is new or too rare to list."""

    def shares(self, weight: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes + 1, weight, 1 + len(self.names))[1:] / weight.sum()


def bands_of(column: Column, values: np.ndarray, weight: np.ndarray) -> Bands:
    if column.kind == "category":
        seen = np.unique(values[values >= 0]).astype(int)[:_MAX_LEVELS]  # a column's levels are commonest first
        seen = np.array(sorted(seen, key=lambda k: _natural(column.levels[k])), int)
        codes = np.full(len(column.levels) + 1, -1)
        codes[seen] = np.arange(len(seen))
        return Bands([column.levels[k] or "(blank)" for k in seen], seen, codes[values.astype(int)])
    is_known = ~np.isnan(values)
    tops = np.unique(values[is_known])
    if len(tops) > _FEW_VALUES:
        levels = np.arange(1, _N_BANDS + 1) / _N_BANDS
        tops = np.unique(
            [*np.quantile(values[is_known], levels, weights=weight[is_known], method="inverted_cdf"), tops[-1]]
        )
    codes = np.where(is_known, tops.searchsorted(values), len(tops))
    names, middles = [], []
    for band in range(len(tops)):
        own = codes == band
        ends = dict.fromkeys(_text(x) for x in shown_values(column, np.array([values[own].min(), tops[band]])))
        names.append(" to ".join(ends))
        middles.append(np.quantile(values[own], 0.5, weights=weight[own], method="inverted_cdf"))
    blanks = int(not is_known.all())
    return Bands(names + ["(blank)"] * blanks, np.array(middles + [np.nan] * blanks), codes)


def _natural(level: str) -> tuple[float, str]:
    return (float(level), "") if level.replace(".", "", 1).isdecimal() else (np.inf, level)


def _text(value: object) -> str:
    return f"{value:.7g}" if isinstance(value, float) else str(value).removesuffix(" 00:00:00")
