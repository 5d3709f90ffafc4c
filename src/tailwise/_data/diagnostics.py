"""Columns and labels that make a model look better than it is."""

import re

import numpy as np
import pandas as pd
import scipy

from tailwise._data.columns.column import Column
from tailwise._data.columns.schema import Rows, Schema
from tailwise._data.observations import Observations
from tailwise._data.target.irregular import usual_range
from tailwise._utils import offenders, warn

_MIN_ROWS = 30
_MAX_ROWS = 5000
_ID = r"(?i:(?:^|[\W_])(?:id|key)$|^unnamed)|[a-z]I[dD]$"
_SENTINEL = r"-9{2,}|9{3,}|-[1-9]00+"


def warn_of_suspects(schema: Schema, rows: Rows, observations: Observations) -> None:
    y = observations.y
    if rows.n < _MIN_ROWS or not np.ptp(y):
        return
    some = np.linspace(0, rows.n - 1, min(rows.n, _MAX_ROWS)).astype(int)
    ranks = scipy.stats.rankdata(y[some])
    for column in schema.used:
        if column.sources:
            continue
        values = rows.values[column.name]
        if observations.time is values:
            continue
        if column.kind == "number" and is_row_id(column.name, values):
            warn(f"column {column.name!r} looks like a row id, which says nothing of new rows. If it is one, drop it.")
        elif _gives_away(column, values[some], ranks):
            warn(f"column {column.name!r} gives the target away. If it is not known when you predict, drop it.")
    numbers = {f"column {c.name!r}": rows.values[c.name] for c in schema.used if c.kind == "number"}
    for where, values in (numbers | {"the target": y}).items():
        if (code := _sentinel(values[some])) is not None:
            warn(
                f"{where} often holds {code}, far from its other values. If that means missing, pass --missing {code}."
            )
            break


def warn_of_outliers(observations: Observations, name: str) -> None:
    """A label is one only if its rate is too, so that a large exposure makes none."""
    y = observations.y
    is_outlier = np.ones(len(y), bool)
    for values in (y,) if observations.exposure is None else (y, y / observations.exposure):
        low, high = usual_range(values)
        is_outlier &= (values < low) | (values > high)
    if is_outlier.any():
        outliers = offenders(is_outlier, y, "far beyond all the others")
        warn(
            f"in the target {name!r}, {outliers}. Such a label is kept, so means and totals allow for it. "
            "If it is a code or a mistake, pass it to --missing."
        )


def without_row_ids(schema: Schema, rows: Rows, needed: list[str | None]) -> tuple[Schema, Rows]:
    """Leave out a column that is a row id by both its name and its values. Its order may give the labels away."""
    numbers = [one.name for one in schema.used if one.kind == "number" and one.name not in needed]
    names = [name for name in numbers if re.search(_ID, name) and is_row_id(name, rows.values[name])]
    if rows.n < _MIN_ROWS or len(names) in (0, len(schema.used)):
        return schema, rows
    for name in names:
        warn(f"column {name!r} is not used: it is a row id, which says nothing of new rows. To use it, rename it.")
    return schema.without(names, "a row id", rows)


def is_row_id(name: str, values: np.ndarray) -> bool:
    if (values != np.round(values)).any() or len(np.unique(values)) < len(values):
        return False
    is_named = re.search(rf"{_ID}|(?i:(?:^|[\W_])index$)", name)
    return bool(is_named or np.ptp(values) < 2 * len(values))


def _gives_away(column: Column, values: np.ndarray, ranks: np.ndarray) -> bool:
    """Whether it alone puts the labels in order, or each of its common levels has one label."""
    known = ~np.isnan(values)
    if known.mean() < 0.5 or not np.ptp(ranks[known]) or not np.ptp(values[known]):
        return False
    if column.kind == "category":
        within = ranks - pd.Series(ranks).groupby(values).transform("mean")
        return bool(len(np.unique(values)) < len(values) / 5 and within.var() < 0.002 * ranks.var())
    return bool(abs(np.corrcoef(scipy.stats.rankdata(values[known]), ranks[known])[0, 1]) > 0.998)


def _sentinel(values: np.ndarray) -> int | None:
    """A number such as −999, at one end of a column and far from the rest."""
    known = values[~np.isnan(values)]
    for end in (known.min(), known.max()) if len(known) else ():
        rest = known[known != end]
        if not re.fullmatch(_SENTINEL, f"{end:.15g}") or len(known) - len(rest) < 3 or len(np.unique(rest)) < 6:
            continue
        if np.abs(rest - end).min() > 4 * np.subtract(*np.quantile(rest, [0.75, 0.25])) > 0:
            return int(end)
    return None
