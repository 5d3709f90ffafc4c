"""Duplicate rows, as a join, an append or a resample leaves them.

A validation row with a duplicate in training says nothing of new rows, so duplicates share a fold. Rows that coincide
by chance do not: new rows will coincide with them too, and one fold would take all the rows of a kind.
"""

import hashlib
from typing import Any

import numpy as np
import pandas as pd

from tailwise._data.columns.schema import Rows, Schema
from tailwise._data.diagnostics import is_row_id

_MIN_SHARE = 0.01
_MAX_COPIES = 12  # a row on average. With more, the table is a few situations that recur
_UNLIKELY = 0.05
_RARE_TIES = 0.02
_AGREEMENT = 0.7  # Cohen's kappa


def features(schema: Schema, rows: Rows) -> dict[str, np.ndarray]:
    """The columns that say what a row is like, as numbers. A row id, which a duplicate may get anew, does not."""
    ids = [c.name for c in schema.used if c.kind == "number" and is_row_id(c.name, rows.values[c.name])]
    return {name: _hashable(values) for name, values in rows.values.items() if name not in ids or len(rows.values) == 1}


def row_hashes(columns: list[np.ndarray]) -> np.ndarray:
    return pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(columns))), index=False).to_numpy()


def codes_of(columns: list[np.ndarray], n_rows: int) -> np.ndarray:
    """A number for each distinct row, from 0."""
    return pd.factorize(row_hashes(columns))[0] if columns else np.zeros(n_rows, int)


def find_copies(columns: list[np.ndarray], y: np.ndarray) -> np.ndarray | None:
    """A number for each row that only its duplicates share, or None if the table has almost none."""
    n = len(y)
    row = codes_of([*columns, y], n)
    _, first, sizes = np.unique(row, return_index=True, return_counts=True)
    if not columns or not _MIN_SHARE * n < n - len(first) or n > _MAX_COPIES * len(first):
        return None
    log_chance = np.log(len(first)) + sum(_log_shares(values[first]) for values in (*columns, y))
    unlikely = (log_chance < np.log(_UNLIKELY))[row]
    is_copy = unlikely & (sizes[row] > 1)
    if is_copy.sum() <= _MIN_SHARE * n or not _labels_agree(codes_of(columns, n)[unlikely], row[unlikely], y[unlikely]):
        return None
    return np.where(is_copy, row, n + np.arange(n))


def _hashable(values: np.ndarray) -> np.ndarray:
    return np.array([_item_hash(item) for item in values], np.uint64) if values.dtype == object else values


def _item_hash(item: Any) -> int:
    data = repr(item).encode(errors="replace") if isinstance(item, str | tuple) else np.asarray(item).tobytes()
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest())


def _log_shares(values: np.ndarray) -> np.ndarray:
    """Of each value among distinct rows. Measurements and media that all differ would never coincide by chance."""
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    shares = np.bincount(codes)[codes] / len(codes)
    is_measured = values.dtype == np.uint64 or (values % 1 > 0).any()
    return np.log(shares) * (2 if is_measured and codes.max() > max(0.9 * len(codes), 20) else 1)


def _labels_agree(cell: np.ndarray, row: np.ndarray, y: np.ndarray) -> bool:
    """Columns that go together, such as a shop's many attributes, make coincidences look less likely than they are.

    But rows that merely share their features agree on the label little more often than any two rows do.
    """
    by_chance = float(np.square(np.unique(y, return_counts=True)[1] / len(y)).sum())
    mates, copies = (np.bincount(codes)[codes] - 1 for codes in (cell, row))
    agreement = np.mean(copies[mates > 0] / mates[mates > 0])
    return bool(by_chance < _RARE_TIES or agreement - by_chance > _AGREEMENT * (1 - by_chance))
