"""Checks on tables, labels and weights, made before any long work."""

from typing import Any, get_args

import numpy as np
import pandas as pd

from tailwise._data.columns.frame import as_frame, has_names, is_records
from tailwise._data.columns.roles import as_one_column
from tailwise._data.columns.schema import Schema, as_numbers, as_series
from tailwise._data.target.stats import Bounds, Kind
from tailwise._utils import InputError, choices, counted, offenders, warn
from tailwise._utils.limits import MAX_COUNT


def read_bounds(bounds: Any) -> Bounds:
    ends = (None, None) if bounds is None or (isinstance(bounds, tuple | list) and not bounds) else bounds
    try:
        low, high = (None if end is None or np.isinf(end) else float(end) for end in ends)
        if (-np.inf if low is None else low) < (np.inf if high is None else high):
            return low, high
    except (TypeError, ValueError):
        pass
    raise InputError(f"bounds must be (low, high) with low under high, and None for an open side, but is {bounds!r}.")


def read_weights(sample_weight: Any, n_rows: int, all_may_be_zero: bool = False) -> np.ndarray:
    if sample_weight is None:
        return np.ones(n_rows)
    given = np.full(n_rows, sample_weight) if np.isscalar(sample_weight) else sample_weight
    series = as_series(given, "sample_weight", n_rows)
    weight = as_numbers(series)
    if (bad := ~((weight >= 0) & (weight < np.inf))).any():
        raise InputError(f"weights must be zero or more, but in {series.name!r} {offenders(bad, weight, 'not')}.")
    if not (weight.any() or all_may_be_zero):
        raise InputError("every weight is zero, which leaves no rows to learn from.")
    return weight


def check_kind(kind: str) -> None:
    if kind not in get_args(Kind):
        raise InputError(f"there is no kind {kind!r}. {choices(kind, get_args(Kind))}")


def check_labels(y: np.ndarray, name: str, kind: Kind, bounds: Bounds) -> None:
    low, high = bounds
    rules = [(~(np.abs(y) < 1e150), "finite numbers", "NaN or infinite", "Remove those rows.")]
    if kind == "count":
        other = "Fix them, or use Regressor (--kind continuous)."
        rules += [(y < 0, "counts", "negative", other), (y > MAX_COUNT, "counts up to 1e12", "larger", other)]
    if low is not None:
        rules.append((y < low, f"values of at least {low:g}", "lower", "Fix them, or widen the bounds."))
    if high is not None:
        rules.append((y > high, f"values of at most {high:g}", "higher", "Fix them, or widen the bounds."))
    for broken, rule, state, remedy in rules:
        if broken.any():
            raise InputError(f"column {name!r} must hold {rule}, but {offenders(broken, y, state)}. {remedy}")
    if kind == "count" and (fractional := y != np.round(y)).any():
        warn(f"column {name!r} should hold counts, but {offenders(fractional, y, 'fractional')}. None is rounded.")


def infer_kind(labels: np.ndarray, has_trials: bool = False) -> tuple[Kind, str]:
    """The kind of target, and the reason."""
    if has_trials:
        return "count", "it has trials"
    if labels.dtype != float:
        return "continuous", "it is a map"
    y = labels[np.isfinite(labels)]
    if not len(y):
        return "continuous", "it has no values"
    if (y != np.round(y)).any():
        return "continuous", "it has fractions"
    if y.min() < 0:
        if (y < 0).mean() <= 0.01:  # more likely a code for "unknown", which the check on counts then names
            return "count", "it is whole numbers"
        return "continuous", "it has negative values"
    if y.min() > 100 or np.median(y) > 1000:
        return "continuous", "its whole numbers are too large to behave as counts"
    if np.gcd.reduce(y.astype(np.int64)) > 1 and len(np.unique(y)) > 2:
        return "continuous", "it moves in steps of more than 1"
    return "count", "it is whole numbers, none negative"


def aligned(X: Any, schema: Schema, reader: str) -> pd.DataFrame:
    """Columns are matched by name or, where either table has none, by place."""
    X = as_one_column(X) if len(schema.names) == 1 and schema.columns and schema.columns[0].sources else X
    frame = as_frame(X)
    if is_records(X):
        _check_keys(X, frame, schema)
    if schema.named and has_names(X):
        return frame
    if schema.named and isinstance(X, pd.DataFrame) and set(schema.names) <= set(map(str, X.columns)):
        return frame.set_axis(list(map(str, X.columns)), axis=1)
    labels = [str(position) for position in range(len(schema.names))]
    if not schema.named and schema.numbered and frame.shape[1] == len(labels) and set(frame) == set(labels):
        frame = frame[labels]
    features = [name for name in schema.names if name not in schema.roles.of_inexact.values()]
    if frame.shape[1] == len(features) < len(schema.names):
        return frame.set_axis(features, axis=1)
    if frame.shape[1] != len(schema.names):
        if has_names(X) and set(schema.names) <= set(frame.columns):
            return frame
        raise InputError(
            f"X has {frame.shape[1]} features, but {reader} is expecting {len(schema.names)} features as input."
        )
    return frame.set_axis(schema.names, axis=1)


def _check_keys(rows: list[dict], frame: pd.DataFrame, schema: Schema) -> None:
    """A key that a row lacks is an error among other rows, as it is alone."""
    needed = set(schema.needed)
    for number, row in enumerate(rows, 1):
        if len(row) < frame.shape[1] and (absent := needed.intersection(frame).difference(map(str, row))):
            raise InputError(f"row {number:,} has no key {min(absent)!r}. Give None for a missing value.")


def warn_of_missing(n_missing: int, n_rows: int, name: str) -> None:
    if n_missing == n_rows:
        raise InputError(f"no row has a value of {name!r}, so there is nothing to score.")
    if n_missing:
        warn(f"{counted(n_missing, 'row')} of {n_rows:,} had no value of {name!r}, and went unused.")
