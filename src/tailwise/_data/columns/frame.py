"""Any table as a pandas frame, and its columns by name."""

import functools
import math
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy
from pandas.api.extensions import ExtensionArray

from tailwise._data.columns.arrow import from_arrow, series_from_arrow
from tailwise._data.columns.text import STRING, Cells
from tailwise._math import xp
from tailwise._utils import InputError, abridged, choices, reading
from tailwise._utils.limits import MAX_SPARSE_CELLS

_UNUSUAL = (pd.ArrowDtype, pd.SparseDtype)
_DTYPES = {"string": STRING, "boolean": "boolean"}
_NUMBERED = "tailwise numbered"


def has_names(X: Any) -> bool:
    """A label of any type is a name, but for the 0, 1, 2 and so on that pandas gives to columns that have none."""
    if isinstance(X, pd.DataFrame):
        return _has_text(X.columns) or list(map(str, X.columns)) != list(map(str, range(X.shape[1])))
    if _is_dict(X) or is_records(X):
        return True
    return hasattr(X, "__arrow_c_stream__") and (hasattr(X, "columns") or hasattr(X, "column_names"))


def _is_dict(X: Any) -> bool:
    return isinstance(X, Mapping) and not hasattr(X, "shape")  # one kind of sparse matrix is a dict


def is_records(X: Any) -> bool:
    return isinstance(X, list | tuple) and len(X) > 0 and all(isinstance(row, Mapping) for row in X)


def is_dask(X: Any) -> bool:
    return isinstance(X, getattr(sys.modules.get("dask.dataframe"), "DataFrame", ()))


def _from_dict(X: Mapping) -> pd.DataFrame:
    """One row or, if every value is a sequence, whole columns."""
    if not all(map(pd.api.types.is_list_like, X.values())):
        return _from_records([X])
    if len({len(values) for values in X.values()}) > 1:
        raise InputError("a dict must hold one row's values, or columns of one length.")
    return pd.DataFrame({name: _as_column(values).reset_index(drop=True) for name, values in X.items()})


def _as_column(values: Any) -> pd.Series:
    if (series := from_library(values)) is not None:
        return series
    if isinstance(values, np.ndarray) and values.ndim == 1:
        return pd.Series(unmasked(values) if isinstance(values, np.ma.MaskedArray) else values)
    return _typed(pd.Series(np.fromiter(values, object), dtype=object))


def typed_records(rows: Sequence[Mapping]) -> pd.DataFrame:
    return pd.DataFrame({name: _typed(values) for name, values in _from_records(rows).items()})


def _typed(values: pd.Series) -> pd.Series:
    """pandas' own inference would turn whole numbers into floats wherever one is None."""
    held = pd.api.types.infer_dtype(values)
    if held == "integer":
        whole = values.dropna()
        fits = whole.min() >= -(2**63) and whole.max() < 2**63
        return whole.astype("Int64").reindex(values.index) if fits else values
    return values.astype(_DTYPES[held]) if held in _DTYPES else values.infer_objects()


def _from_records(rows: Sequence[Mapping]) -> pd.DataFrame:
    """The values stay as objects."""
    labels = tuple(dict.fromkeys(label for row in rows for label in row))
    cells = np.fromiter((row.get(label) for row in rows for label in labels), object).reshape(len(rows), len(labels))
    return pd.DataFrame(cells, columns=_index(*labels), dtype=object, copy=False)


@functools.lru_cache(16, typed=True)
def _index(*labels: Any) -> pd.Index:
    """A server is given the same keys again and again."""
    return pd.Index(labels, object, tupleize_cols=False)


def from_library(values: Any) -> pd.Series | None:
    """A column of pandas, Polars or Arrow as a Series. None for anything else."""
    if isinstance(values, pd.Series | pd.Index | ExtensionArray):
        return plain_series(values if isinstance(values, pd.Series) else pd.Series(values))
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return series_from_arrow(values)
    if hasattr(values, "to_arrow") and not has_names(values):
        return series_from_arrow(values.to_arrow()).rename(values.name or None)
    return None


def _has_text(labels: pd.Index) -> bool:
    return labels.inferred_type == "string" or any(isinstance(label, str) for label in labels)


def as_frame(X: Any) -> pd.DataFrame:
    """Rows are in their given order. Columns with no names are called x0, x1 and so on."""
    is_named = has_names(X)
    if isinstance(X, pd.DataFrame):
        frame = X
    elif _is_dict(X):
        frame = _from_dict(X)
    elif is_records(X):
        frame = typed_records(X)
    elif hasattr(X, "collect") and not is_named:
        raise InputError("a lazy frame has no rows yet. Give this its .collect() or, from Spark, its .toPandas().")
    elif is_dask(X):
        raise InputError("only methods that give numbers for each row take a Dask frame. Give this its .compute().")
    else:
        with reading("the table"):
            frame = from_arrow(pa.table(X)) if is_named else pd.DataFrame(_as_array(X))
    if 0 in frame.shape:
        raise InputError(f"the table is empty: it has {frame.shape[0]} rows and {frame.shape[1]} columns.")
    labels = frame.columns.tolist()
    names = list(map(str, labels)) if is_named else [f"x{position}" for position in range(len(labels))]
    if len(set(names)) < len(names):
        raise InputError(f"the table has two columns named {Counter(names).most_common(1)[0][0]!r}. Rename one.")
    if names != labels:
        is_numbered = is_named and not _has_text(frame.columns)
        frame = frame.set_axis(names, axis=1)
        frame.attrs |= {_NUMBERED: True} if is_numbered else {}
    if unusual := [name for name, cells in cells_by_name(frame).items() if isinstance(cells.dtype, _UNUSUAL)]:
        frame = frame.copy(deep=False)
        for name in unusual:
            with reading(f"column {name!r}"):
                frame[name] = plain_series(frame[name])
    return frame


def cells_by_name(frame: pd.DataFrame) -> dict[str, Cells]:
    # pandas has no public way to a column's array but through a Series, which takes 20 times as long to make.
    return dict(zip(frame.columns.tolist(), frame._iter_column_arrays(), strict=True))


def plain_series(values: pd.Series) -> pd.Series:
    """In a type that every operation of pandas takes."""
    if isinstance(values.dtype, pd.ArrowDtype):
        return series_from_arrow(pa.array(values)).set_axis(values.index).rename(values.name)
    if isinstance(values.dtype, pd.SparseDtype):
        return values.sparse.to_dense()
    return values


def unmasked(values: np.ma.MaskedArray) -> np.ndarray:
    """With None where it was masked. What lies under a mask is a filler, such as −999."""
    if values.dtype.kind in "mMf":
        return np.where(values.mask, np.array(np.nan if values.dtype.kind == "f" else "NaT", values.dtype), values.data)
    return np.where(values.mask, np.array(None), values.data) if np.ma.is_masked(values) else values.data


def as_numpy(values: Any) -> np.ndarray:
    """From an array of any kind, such as a tensor that has a gradient, or from a list."""
    return unmasked(values) if isinstance(values, np.ma.MaskedArray) else np.asarray(xp.as_floats(values))


def _as_array(X: Any) -> np.ndarray:
    from sklearn.utils import check_array

    if scipy.sparse.issparse(X):
        if math.prod(X.shape) > MAX_SPARSE_CELLS:
            raise InputError(
                f"a sparse matrix may have {MAX_SPARSE_CELLS:,} cells, zeros included, but its shape is {X.shape}. "
                "Give categories and texts as they are, without encoding them, or reduce it with TruncatedSVD."
            )
        X = X.toarray()
    elif isinstance(X, np.ma.MaskedArray) or hasattr(X, "detach"):
        X = as_numpy(X)
    elif not (hasattr(X, "shape") or hasattr(X, "__array__")):
        rows = [unmasked(x) if isinstance(x, np.ma.MaskedArray) else x for x in X] if isinstance(X, list) else X
        X = np.array(rows, dtype=object)
    return check_array(X, dtype=None, ensure_all_finite=False)


def _loosely(name: str) -> str:
    spaced = re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()
    return re.sub(r"^(\d+)\.0$", r"\1", spaced)


def _spellings(frame: pd.DataFrame, name: str) -> list[str]:
    if name in frame:
        return [name]
    if frame.attrs.get(_NUMBERED) and re.fullmatch(r"x\d+", name):  # as if its columns had no names
        return list(frame.columns[int(name[1:]) :][:1])
    return [own for own in frame if _loosely(own) == _loosely(name)]


def find(frame: pd.DataFrame, names: Iterable[str], purpose: str) -> list[str]:
    """The table's own spelling of each name. Letter case and spacing may differ, if that leaves one match."""
    matches = [(name, _spellings(frame, name)) for name in map(str, names)]
    if absent := [name for name, spellings in matches if len(spellings) != 1]:
        listed = abridged(list(map(repr, absent)), 8)
        raise InputError(f"the table has no column {listed} ({purpose}). {choices(absent[0], frame.columns)}")
    return [spellings[0] for _, spellings in matches]


def has_column(frame: pd.DataFrame, name: str) -> bool:
    return bool(_spellings(frame, name))


def column(frame: pd.DataFrame, name: str, purpose: str) -> pd.Series:
    return frame[find(frame, [name], purpose)[0]]


def listed(frame: pd.DataFrame, given: Iterable[str] | None, purpose: str) -> list[str]:
    """The columns that these name. "a,b" is two, unless a column has that very name."""
    names = [name for text in given or () for name in ([text] if text in frame else text.split(","))]
    return list(dict.fromkeys(find(frame, names, purpose)))
