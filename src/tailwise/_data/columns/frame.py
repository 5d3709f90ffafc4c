"""Any table as a pandas frame, and its columns by name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.utils import check_array

from tailwise._utils import InputError, abridged, choices


def has_names(X: Any) -> bool:
    if isinstance(X, pd.DataFrame):
        return any(isinstance(name, str) for name in X.columns)
    return hasattr(X, "__arrow_c_stream__") and hasattr(X, "columns")


def as_frame(X: Any) -> pd.DataFrame:
    """Rows are in their given order. Columns with no names are called x0, x1 and so on."""
    if isinstance(X, pd.DataFrame):
        frame = X
    elif has_names(X):
        frame = pa.table(X).to_pandas(integer_object_nulls=False)
    else:
        values = X if hasattr(X, "shape") or hasattr(X, "__array__") else np.array(X, dtype=object)
        frame = pd.DataFrame(check_array(values, dtype=None, ensure_all_finite=False))
    if 0 in frame.shape:
        raise InputError(f"the table is empty: it has {frame.shape[0]} rows and {frame.shape[1]} columns.")
    names = [str(name) if has_names(X) else f"x{position}" for position, name in enumerate(frame.columns)]
    if len(set(names)) < len(names):
        raise InputError(f"the table has two columns named {Counter(names).most_common(1)[0][0]!r}. Rename one.")
    return frame if names == list(frame.columns) else frame.set_axis(names, axis=1)


def _loosely(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def find(frame: pd.DataFrame, names: Iterable[str], purpose: str) -> list[str]:
    """The table's own spelling of each name. Letter case and spacing may differ, if that leaves one match."""
    matches = [(x, [x] if x in frame else [name for name in frame if _loosely(name) == _loosely(x)]) for x in names]
    if absent := [name for name, spellings in matches if len(spellings) != 1]:
        listed = abridged(list(map(repr, absent)), 8)
        raise InputError(f"the table has no column {listed} ({purpose}). {choices(absent[0], frame.columns)}")
    return [spellings[0] for _, spellings in matches]


def column(frame: pd.DataFrame, name: str, purpose: str) -> pd.Series:
    return frame[find(frame, [name], purpose)[0]]


def listed(frame: pd.DataFrame, given: Iterable[str] | None, purpose: str) -> list[str]:
    """The columns that these name. "a,b" is two, unless a column has that very name."""
    names = [name for text in given or () for name in ([text] if text in frame else text.split(","))]
    return list(dict.fromkeys(find(frame, names, purpose)))
