"""How the training rows' columns were distributed, for comparison with later rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tailwise._data.columns.column import Column
from tailwise._data.columns.schema import Rows, Schema

_N_BINS = 10
_N_LEVELS = 20
_MAX_ROWS = 20_000


@dataclass(frozen=True)
class Bins:
    edges: list[float]
    """A number's deciles, or what parts the codes of a category's commonest levels from each other and the rest."""
    shares: list[float]
    """The last is of missing numbers, or of unseen levels."""

    @classmethod
    def of(cls, column: Column, values: np.ndarray) -> Self:
        if column.kind == "category":
            edges = np.arange(min(len(column.levels) - 1, _N_LEVELS)) + 0.5
        else:
            known = values[~np.isnan(values)]
            edges = np.unique(np.quantile(known if len(known) else [0.0], np.arange(1, _N_BINS) / _N_BINS))
        counts = np.bincount(cls(edges.tolist(), []).codes(column, values), minlength=len(edges) + 2)
        return cls(edges.tolist(), (counts / len(values)).round(6).tolist())

    def codes(self, column: Column, values: np.ndarray) -> np.ndarray:
        return np.where(_is_unknown(column, values), len(self.edges) + 1, np.searchsorted(self.edges, values))


@dataclass(frozen=True)
class Profile:
    bins: dict[str, Bins]
    unseen: float
    """The share of rows with a level that the model does not know, as it does not one that came only once."""
    missing: float
    """The share of rows that lack a number or a date."""

    @classmethod
    def of(cls, schema: Schema, rows: Rows) -> Self:
        picked = np.random.default_rng(0).permutation(rows.n)[:_MAX_ROWS]
        columns = [column for column in schema.used if not column.sources]
        rows = Rows(len(picked), {column.name: rows.values[column.name][picked] for column in columns})
        shares = (float(flags.mean()) for flags in unknowns(schema, rows))
        return cls({column.name: Bins.of(column, rows.values[column.name]) for column in columns}, *shares)


def _is_unknown(column: Column, values: np.ndarray) -> np.ndarray:
    return values < 0 if column.kind == "category" else np.isnan(values)


def unknowns(schema: Schema, rows: Rows) -> np.ndarray:
    """(2, rows): whether each has an unseen level, and whether it lacks a number or a date."""
    flags = np.zeros((2, rows.n), bool)
    for column in schema.used:
        if not column.sources:
            flags[int(column.kind != "category")] |= _is_unknown(column, rows.values[column.name])
    return flags
