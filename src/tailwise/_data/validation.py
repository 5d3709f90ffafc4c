"""The rows that a fitted schema is asked about, with their labels."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tailwise._data.columns.frame import as_frame, has_names
from tailwise._data.columns.roles import as_one_column
from tailwise._data.columns.schema import Rows, Schema, as_series
from tailwise._data.media.items import located, objects
from tailwise._data.media.pixels import valid_pixels
from tailwise._data.observations import check_labels, read_labels
from tailwise._data.target.stats import Kind
from tailwise._utils.errors import InputError, numbered, warn
from tailwise._utils.formatting import counted

_MAX_SCORED_PIXELS = 4096


class Labelled(NamedTuple):
    rows: Rows
    """Those with a label or, in dense regression, valid pixels."""
    y: np.ndarray
    row_ids: np.ndarray
    """Each one's row in the table."""
    n_missing: int


def aligned(X: Any, schema: Schema, reader: str) -> pd.DataFrame:
    """Columns are matched by name or, where either table has none, by place."""
    X = as_one_column(X) if len(schema.names) == 1 and schema.columns and schema.columns[0].sources else X
    frame = as_frame(X)
    if schema.named and has_names(X):
        return frame
    if frame.shape[1] != len(schema.names):
        if has_names(X) and set(schema.names) <= set(frame.columns):
            return frame
        raise InputError(
            f"X has {frame.shape[1]} features, but {reader} is expecting {len(schema.names)} features as input."
        )
    return frame.set_axis(schema.names, axis=1)


def as_target(y: Any, n_rows: int, dense: bool) -> pd.Series:
    """A number for each row or, in dense regression, a map or its file."""
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    return as_series(pd.Series(objects(y)) if dense and not isinstance(y, pd.Series) else y, "y", n_rows)


def has_map(target: pd.Series) -> np.ndarray:
    """Which rows of a dense target hold a map or name its file. A blank cell is missing."""
    return np.array([not isinstance(cell, str) or bool(cell.strip()) for cell in target]) & target.notna().to_numpy()


def labelled(
    frame: pd.DataFrame,
    y: Any,
    schema: Schema,
    name: str,
    kind: Kind,
    root: Path,
    most_pixels: int = _MAX_SCORED_PIXELS,
    exactly: bool = False,
) -> Labelled:
    series = as_target(y, len(frame), schema.dense)
    if schema.dense:
        known = has_map(series)
    else:
        labels = read_labels(series, frame, schema)
        check_labels(labels, name, kind, (None, None), known := ~np.isnan(labels))
    row_ids = np.flatnonzero(known)
    n_missing = int((~known).sum())
    if not known.any():
        return Labelled(Rows(0, {}, None), np.empty(0), row_ids, n_missing)
    with numbered(row_ids):
        rows = schema.read(frame if known.all() else frame[known], root)
        if not schema.dense:
            return Labelled(rows, labels[known], row_ids, n_missing)
        maps = located(series[known], root)
        rows, labels, owners = valid_pixels(rows, schema.image, maps, name, schema.invalid, most_pixels, exactly)
        with numbered(owners):
            check_labels(labels, name, kind, (None, None))
    return Labelled(rows, labels, row_ids[owners], len(frame) - len(np.unique(owners)))


def warn_of_missing(n_missing: int, n_rows: int, name: str) -> None:
    if n_missing == n_rows:
        raise InputError(f"no row has a value of {name!r}, so there is nothing to score.")
    if n_missing:
        warn(f"{counted(n_missing, 'row')} of {n_rows:,} had no value of {name!r}, and went unused.")
