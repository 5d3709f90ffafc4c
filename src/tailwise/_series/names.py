"""The names of series, cleaned as a category's levels are."""

import numpy as np
import pandas as pd

from tailwise._data.columns.frame import column
from tailwise._data.columns.spelling import GroupNames, distinct_names, loosely
from tailwise._utils import InputError, offenders


def series_names(
    frame: pd.DataFrame, series: list[str], times: pd.Index | None = None, history: pd.DataFrame | None = None
) -> np.ndarray:
    """One text for each row, so that 9 and "9" are one series. Any spelling of a name in `history` is that name.

    Two spellings that have rows at one of the `times` are two series, however rare one of them is.
    """
    columns = [column(frame, name, "it names the series").rename(name) for name in series]
    codes = np.zeros(len(frame), np.int64)
    names = np.array([""], object)
    for values, distinct in zip(columns, _told_apart(columns, times), strict=True):
        known = [] if history is None else distinct_names(column(history, str(values.name), "it names the series"))[1]
        text = GroupNames([*known, *distinct])(values).str.strip("\0")  # fixed-width exports pad with it
        if (is_blank := (text == "").to_numpy(bool)).any():
            raise InputError(
                f"in the series column {values.name!r}, {offenders(is_blank, text, 'empty')}. Fill or remove them."
            )
        own, words = pd.factorize(text)
        codes, pairs = pd.factorize(codes * len(words) + own)
        before, last = np.divmod(pairs, max(len(words), 1))
        names = np.where(names == "", "", names + " | ")[before] + words.to_numpy(object)[last]
    return names[codes]


def _told_apart(columns: list[pd.Series], times: pd.Index | None) -> list[list[str]]:
    """For each column, the spellings that would give a series two rows at one time if they were joined."""
    spellings = list(map(distinct_names, columns))
    folded = [pd.factorize(np.array(list(map(loosely, words)), object))[0] for _, words in spellings]
    if times is None or all(len(set(one)) == len(one) for one in folded):
        return [[] for _ in columns]
    rows = pd.DataFrame({k: one[codes] for k, (one, (codes, _)) in enumerate(zip(folded, spellings, strict=True))})
    is_repeat = rows.assign(time=times).duplicated(keep=False).to_numpy()
    return [[words[code] for code in np.unique(codes[is_repeat])] for codes, words in spellings]


def usual_spellings(values: pd.Series, codes: np.ndarray) -> pd.Series:
    """For each code in turn, the value that most of its rows have, as the user wrote it."""
    pairs = pd.factorize(codes * (len(values) + 1) + pd.factorize(values)[0] + 1)[0]
    return values.iloc[pd.Series(np.bincount(pairs)[pairs]).groupby(codes).idxmax()].reset_index(drop=True)
