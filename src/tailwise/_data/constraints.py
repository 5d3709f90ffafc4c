"""The columns with which the target may only rise, or only fall."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tailwise._data.columns.column import Column
from tailwise._data.columns.hints import Hints
from tailwise._data.columns.roles import named
from tailwise._data.columns.schema import Schema
from tailwise._data.columns.text import as_text
from tailwise._utils import InputError


@dataclass(frozen=True)
class Constraint:
    name: str
    sign: int
    ranks: np.ndarray | None = None
    """For an ordered category, each level's place in the order. The last, for a new level, is NaN."""

    def __post_init__(self) -> None:
        if self.sign not in (-1, 1):
            raise ValueError("its constraint has no direction")


def read_constraints(
    frame: pd.DataFrame, schema: Schema, increasing: Any, decreasing: Any
) -> tuple[Schema, tuple[Constraint, ...]]:
    """A column that is not used keeps its constraint already. An ordered category gains the levels that no row has."""
    signs = dict.fromkeys(named(frame, increasing, "increasing"), 1)
    for name in named(frame, decreasing, "decreasing"):
        if signs.setdefault(name, -1) > 0:
            raise InputError(f"column {name!r} is named as both increasing and decreasing. Choose one, or drop it.")
    columns = {column.name: column for column in schema.columns if not column.sources}
    if other := [name for name in signs if name not in columns]:
        raise InputError(
            f"only a number, a date or an ordered category can be increasing or decreasing, and {other[0]!r} has "
            "another role."
        )
    used = {name: _ranked(columns[name], frame[name].dtype) for name in signs if columns[name].kind != "unused"}
    schema = replace(schema, columns=[used.get(one.name, [one])[0] for one in schema.columns])
    return schema, tuple(Constraint(name, signs[name], ranks) for name, (_, ranks) in used.items())


def _ranked(column: Column, dtype: Any) -> tuple[Column, np.ndarray | None]:
    if column.kind != "category":
        return column, None
    if not getattr(dtype, "ordered", False):
        raise InputError(
            f"column {column.name!r} is a category whose levels have no order, so it cannot be increasing or "
            "decreasing. Number its levels, or make it a pandas Categorical with ordered=True."
        )
    declared = pd.Series(dtype.categories)
    column = replace(column, levels=[*column.levels, *as_text(declared)[column.read(declared, Hints()) < 0]])
    ranks = np.full(len(column.levels) + 1, np.nan)
    ranks[column.read(declared, Hints())] = np.arange(len(dtype.categories))
    ranks[-1] = np.nan
    return column, ranks
