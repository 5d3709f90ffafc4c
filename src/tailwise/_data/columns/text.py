"""A column's values as clean text, and the spellings of missing values and booleans."""

import datetime
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray
from pandas.api.types import infer_dtype

Cells: TypeAlias = np.ndarray | ExtensionArray
"""A column's values without their index, which costs more to carry than one row costs to read."""

STRING = pd.StringDtype("pyarrow")
BOOLEANS = dict.fromkeys(["true", "yes", "t", "y", "1", "1.0"], 1)
BOOLEANS |= dict.fromkeys(["false", "no", "f", "n", "0", "0.0"], 0)
_MISSING = r"|n\.?/?a\.?|#n/a|<na>|nan|nat|null|none|nil|missing|\\n|[-–—.?*]+|#(div/0!|value!|ref!|num!)"


def cells_of(values: pd.Series | Cells) -> Cells:
    """A NumPy array if the type is one of NumPy's."""
    if isinstance(values.dtype, np.dtype):
        return np.asarray(values, None if values.dtype.isnative else values.dtype.newbyteorder())
    return values.array if isinstance(values, pd.Series) else values


def is_text(cells: Cells) -> bool:
    if cells.dtype.kind != "O":
        return False
    return infer_dtype(cells.categories if isinstance(cells, pd.Categorical) else cells) == "string"


def distinct_words(values: pd.Series | Cells) -> tuple[np.ndarray, list[str]]:
    """Each row's code, and the words that they stand for. A missing value is the empty string, and 3.0 is "3"."""
    cells = cells_of(values)
    if isinstance(cells, pd.Categorical):
        codes, used = pd.factorize(cells.codes)
        categories = cells.categories.array
        distinct = [None if place < 0 else categories[place] for place in used.tolist()]
    else:
        try:
            codes, distinct = pd.factorize(cells)
        except TypeError:  # lists and the like cannot be hashed
            codes, distinct = pd.factorize(pd.Series(cells).map(str, na_action="ignore"))
    words = [value if type(value) is str else _word(value) for value in distinct]
    return codes % (len(words) + 1), [*words, ""]


def _word(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return str(int(value)) if float(value).is_integer() else str(float(value))
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return str(pd.Timedelta(value))
    return "" if value is None else str(pd.Timestamp(value) if isinstance(value, np.datetime64) else value)


def as_text(values: pd.Series | Cells) -> pd.Series:
    """Stripped text."""
    if isinstance(values.dtype, pd.StringDtype):
        return pd.Series(cells_of(values).astype(STRING)).fillna("").str.strip()
    codes, words = distinct_words(values)
    return pd.Series(pd.array(words, dtype=STRING)[codes]).str.strip()


def is_missing(text: pd.Series, also: tuple[str, ...]) -> np.ndarray:
    """For a column of numbers, dates or booleans. Among categories, "NA" may be Namibia."""
    return (text.str.fullmatch(f"(?:{_MISSING})", case=False) | text.isin(also)).to_numpy(bool)
