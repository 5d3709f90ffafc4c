"""Between the user's table and the model's rows. A dense target's rows are pixels, and only this module knows it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tailwise._data.columns.hints import Hints, hints_of
from tailwise._data.columns.label_roles import LabelRoles
from tailwise._data.columns.schema import Rows, Schema, as_numbers, as_series, usual_mark
from tailwise._data.columns.spelling import GroupNames
from tailwise._data.inexact import with_roles, without_signs
from tailwise._data.media import pixels
from tailwise._data.media.items import objects
from tailwise._data.observations import LabelledTable, Observations
from tailwise._data.target.stats import Kind
from tailwise._data.validation import check_labels, read_weights
from tailwise._utils import InputError, numbered, reading

Check = Callable[[np.ndarray], None]
Shape = tuple[int, ...]


class RowAdapter:
    """For an ordinary target, where each row of the table is one row of the model's."""

    unit = "row"
    chunk_size = 2048  # whose numbers stay in a core's cache
    labelled_chunk_size = 12_500

    def label(
        self,
        frame: pd.DataFrame,
        y: Any,
        weight: Any = None,
        groups: Any = None,
        hints: Hints | None = None,
        roles: LabelRoles | None = None,
    ) -> LabelledTable:
        """The table with its target, weights and groups, each taken by position."""
        if y is None:
            raise InputError("fit requires y to be passed, but the target y is None.")
        hints = hints or hints_of(frame)
        with reading("y"):
            name, observations = self._read_target(y, frame, hints)
        with reading("groups"):
            names = None if groups is None else GroupNames()(as_series(groups, "groups", len(frame))).to_numpy(object)
        observations = replace(observations, weight=read_weights(weight, len(frame)), groups=names)
        return LabelledTable(frame, with_roles(observations, frame, roles or LabelRoles(), hints), name)

    def _read_target(self, y: Any, frame: pd.DataFrame, hints: Hints) -> tuple[str, Observations]:
        series, sign = without_signs(as_series(y, "y", len(frame)))
        mark = usual_mark(frame) if series.dtype.kind == "O" else None
        return str(series.name), Observations.of(as_numbers(series, hints, mark), sign=sign)

    def check_early(self, table: LabelledTable, check: Check) -> None:
        """Check the labels now, unless `labelled_rows` must first read them from files."""
        check(table.observations.y)

    def rows_per_unit(self, n_units: int) -> int:
        """How many of the model's rows training takes from each of the table's."""
        return 1

    def labelled_rows(
        self, rows: Rows, table: LabelledTable, schema: Schema, root: Path, check: Check, size: int | None = None
    ) -> tuple[Rows, Observations]:
        """The model's rows and their labels. Given a `size`, each of the table's rows gives exactly that many."""
        return rows, schema.complete(table.observations, rows)

    def all_rows(self, rows: Rows, schema: Schema) -> tuple[Rows, Shape]:
        """The model's rows for a chunk that is to be predicted, and the shape of one row's prediction."""
        return rows, ()

    def collect(self, answers: Sequence[tuple[np.ndarray, Shape]]) -> np.ndarray:
        return np.concatenate([values for values, _ in answers])


class PixelAdapter(RowAdapter):
    """For a target that is a map, with a value for each pixel of the row's image."""

    unit = "pixel"
    chunk_size = 1
    labelled_chunk_size = 8

    def _read_target(self, y: Any, frame: pd.DataFrame, hints: Hints) -> tuple[str, Observations]:
        series = as_series(y if isinstance(y, pd.Series) else pd.Series(objects(y)), "y", len(frame))
        maps = objects(None if isinstance(x, str) and not x.strip() else x for x in series)
        return str(series.name), Observations.of(maps)

    def check_early(self, table: LabelledTable, check: Check) -> None:
        """Maps are checked as they are read."""

    def rows_per_unit(self, n_units: int) -> int:
        return int(np.clip(200_000 // n_units, 64, 1024))

    def labelled_rows(
        self, rows: Rows, table: LabelledTable, schema: Schema, root: Path, check: Check, size: int | None = None
    ) -> tuple[Rows, Observations]:
        _, images = super().labelled_rows(rows, table, schema, root, check)
        rows, labels, owners = pixels.valid_pixels(rows, table, schema, root, size)
        observations = replace(images[owners], y=labels, groups=images.group_codes()[owners])
        with numbered(observations.row_ids):
            check(labels)
        return rows, observations

    def all_rows(self, rows: Rows, schema: Schema) -> tuple[Rows, Shape]:
        return pixels.every_pixel(rows, schema.image)

    def collect(self, answers: Sequence[tuple[np.ndarray, Shape]]) -> np.ndarray:
        """Each row's entry is a map. Maps of several sizes come as an array of arrays."""
        maps = [values.reshape(*shape, *values.shape[1:]) for values, shape in answers]
        return np.stack(maps) if len({one.shape for one in maps}) == 1 else objects(maps)


def adapter_for(dense: bool) -> RowAdapter:
    return PixelAdapter() if dense else RowAdapter()


def read_labelled(
    table: LabelledTable, schema: Schema, kind: Kind, root: Path, size: int | None = None
) -> tuple[Rows, Observations]:
    """The rows that have a label, as a fitted schema reads them."""
    table = table.where(pd.notna(table.observations.y))
    if not len(table):
        return Rows(0, {}), table.observations
    adapter = adapter_for(schema.dense)
    check = partial(check_labels, name=table.target_name, kind=kind, bounds=(None, None))
    with numbered(table.observations.row_ids):
        adapter.check_early(table, check)
        return adapter.labelled_rows(schema.read(table.frame, root), table, schema, root, check, size)
