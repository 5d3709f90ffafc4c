"""The feature columns of a table, and the columns with a role."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from tailwise._data.columns import numbers
from tailwise._data.columns.column import Column, infer
from tailwise._data.columns.frame import as_numpy, cells_by_name, find, from_library
from tailwise._data.columns.hints import Decimal, Hints, hints_of
from tailwise._data.columns.label_roles import LabelRoles
from tailwise._data.columns.text import as_text, is_text
from tailwise._data.media.items import objects, read_items
from tailwise._data.observations import Observations
from tailwise._utils import InputError, offenders, reading, warn
from tailwise._utils.limits import MAX_COUNT

EXPOSURE = "the model's exposure"
TRIALS = "the model's trials"
FEATURE = "a feature of the model"
_LARGEST = 1e150  # beyond that, a square overflows


@dataclass(frozen=True)
class Rows:
    """A table's typed values, by column. The exposure is among them."""

    n: int
    values: dict[str, np.ndarray]

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        values = {name: np.concatenate([part.values[name] for part in parts]) for name in parts[0].values}
        return cls(sum(part.n for part in parts), values)

    def __len__(self) -> int:
        return self.n

    def __getitem__(self, rows: np.ndarray | slice) -> "Rows":
        n = len(np.broadcast_to(0, self.n)[rows])
        return Rows(n, {name: values[rows] for name, values in self.values.items()})

    take = __getitem__


@dataclass(frozen=True)
class Schema:
    columns: list[Column]
    exposure: str | None
    names: list[str]
    """Every column of the training table, in order."""
    named: bool
    """Whether those names were the user's own."""
    missing: list[str]
    dense: bool = False
    """Whether the target is a map, with a value for each pixel of the image."""
    invalid: float | str | None = "auto"
    numbered: bool = True
    """Whether unnamed columns are known to have been 0, 1, 2 and so on. Format 1 kept no labels but strings."""
    roles: LabelRoles = field(default_factory=LabelRoles)
    """Trials are the exposure too, since the mean grows with them."""
    least_entry: float | None = None
    """An entry up to this cuts nothing off, as 0 does not for a duration."""

    @classmethod
    def infer(
        cls,
        frame: pd.DataFrame,
        named: bool,
        exposure: str | None,
        categories: Collection[str],
        media: list[Column],
        root: Path,
        roles: LabelRoles | None = None,
    ) -> tuple[Self, Rows]:
        roles = roles or LabelRoles()
        hints = hints_of(frame)
        mark = usual_mark(frame)
        exposure = None if exposure is None else find(frame, [exposure], "named as the exposure")[0]
        categories = find(frame, categories, "named as a category")
        taken = {exposure, *roles.of_inexact.values(), *(source for column in media for source in column.sources)}
        inferred = []
        for name in (name for name in frame if name not in taken):
            with reading(f"column {name!r}"):
                inferred.append(infer(name, frame[name], hints, mark, name in categories))
        values = {column.name: _finite(column.name, read) for column, read in inferred if column.kind != "unused"}
        values |= {column.name: _items(column, frame, hints, root) for column in media}
        schema = cls(
            [column for column, _ in inferred] + media, exposure, list(frame), named, list(hints.missing), roles=roles
        )
        return schema, Rows(len(frame), values | schema._read_exposure(frame, hints))

    @cached_property
    def used(self) -> list[Column]:
        return [column for column in self.columns if column.kind != "unused"]

    @property
    def image(self) -> str:
        return next(column.name for column in self.columns if column.kind == "image")

    def without(self, names: Collection[str], why: str, rows: Rows) -> tuple[Self, Rows]:
        """With these columns no longer used."""
        columns = [Column(one.name, "unused", why_unused=why) if one.name in names else one for one in self.columns]
        values = {name: x for name, x in rows.values.items() if name not in names}
        return replace(self, columns=columns), Rows(rows.n, values)

    def hints(self, frame: pd.DataFrame | pd.Series) -> Hints:
        given = hints_of(frame)
        return given._replace(missing=(*given.missing, *self.missing))

    def check_columns(self, frame: pd.DataFrame) -> None:
        find(frame, self.needed, FEATURE)

    @cached_property
    def needed(self) -> list[str]:
        """The columns that prediction reads."""
        return list(dict.fromkeys(self._features if self.exposure is None else [*self._features, self.exposure]))

    @cached_property
    def _features(self) -> list[str]:
        return [name for column in self.used for name in column.sources or [column.name]]

    def read(self, frame: pd.DataFrame, root: Path = Path()) -> Rows:
        hints = self.hints(frame)
        cells = cells_by_name(frame)
        if absent := [name for name in self._features if name not in cells]:
            cells |= {name: cells[own] for name, own in zip(absent, find(frame, absent, FEATURE), strict=True)}
        mark = usual_mark(frame) if any(is_text(cells[name]) for name in self._numbers) else None
        values = {}
        for column in self.used:
            if column.sources:
                values[column.name] = _items(column, frame, hints, root)
            else:
                values[column.name] = _finite(column.name, column.marked(mark).read(cells[column.name], hints))
        return Rows(len(frame), values | self._read_exposure(frame, hints))

    @cached_property
    def _numbers(self) -> list[str]:
        return [column.name for column in self.used if column.kind == "number"]

    def exposure_of(self, rows: Rows) -> np.ndarray | None:
        return None if self.exposure is None else rows.values[self.exposure]

    def complete(self, observations: Observations, rows: Rows) -> Observations:
        """With the rows' exposure, and without the entries that mean nothing."""
        entry = None if observations.entry is None else self.entries(observations.entry)
        return replace(observations, exposure=self.exposure_of(rows), entry=entry)

    def entries(self, given: np.ndarray) -> np.ndarray:
        """With −inf for a blank, and for one that every label exceeds."""
        return np.where(given > (-np.inf if self.least_entry is None else self.least_entry), given, -np.inf)

    def _read_exposure(self, frame: pd.DataFrame, hints: Hints) -> dict[str, np.ndarray]:
        if self.exposure is None:
            return {}
        given = cells_by_name(frame)[find(frame, [self.exposure], TRIALS if self.roles.trials else EXPOSURE)[0]]
        mark = usual_mark(frame) if is_text(given) else None
        values = Column(self.exposure, "number", decimal=mark, is_duration=True).read(given, hints)
        if self.roles.trials and (bad := ~((values >= 1) & (values <= MAX_COUNT) & (values == values.round()))).any():
            raise InputError(
                f"trials column {self.exposure!r} must hold whole numbers from 1 to 1e12, but "
                f"{offenders(bad, values, 'not')}. Correct or remove those rows."
            )
        if (bad := ~((values > 0) & (values < np.inf))).any():
            raise InputError(
                f"exposure column {self.exposure!r} must be positive, but {offenders(bad, values, 'not')}. "
                "Correct or remove those rows."
            )
        return {self.exposure: values}


def usual_mark(frame: pd.DataFrame) -> Decimal | None:
    """The decimal mark of a table of text, if its columns of numbers show one and agree."""
    shown = set()
    for name, cells in cells_by_name(frame).items():
        if is_text(cells[:500]):
            with reading(f"column {name!r}"):
                matches = numbers.fits(as_text(cells[:500]))
            if (matches["point"] | matches["comma"]).mean() > 0.5:
                shown.add(numbers.settled_mark(matches))
    shown.discard(None)
    return shown.pop() if len(shown) == 1 else None


def _items(column: Column, frame: pd.DataFrame, hints: Hints, root: Path) -> np.ndarray:
    sources = [frame[name] for name in find(frame, column.sources, FEATURE)]
    if column.kind == "array" and np.ndim(sources[0].iloc[0]) == 0:  # ordinary columns, for a module of the user's
        matrix = np.column_stack([as_numbers(source, hints) for source in sources])
        sources = [pd.Series(objects(matrix), name=column.name)]
    return read_items(column.kind, sources, root)


def _finite(name: str, values: np.ndarray) -> np.ndarray:
    if np.count_nonzero(endless := np.abs(values) > _LARGEST):
        warn(f"in column {name!r}, {offenders(endless, values, 'infinite')}. They are read as missing.")
        return np.where(endless, np.nan, values)
    return values


def as_series(values: Any, name: str, n_rows: int) -> pd.Series:
    """One value for each row, taken by position. A Series keeps its own name."""
    from sklearn.utils import column_or_1d

    with reading(name):
        series = from_library(values)
        array = None if series is not None else as_numpy(values)
    if array is None:
        values = series
    else:
        if array.ndim != 1 and array.shape[1:] != (1,):
            raise InputError(
                f"{name} should be a 1d array, with one value for each row, but its shape is {array.shape}."
            )
        values = pd.Series(column_or_1d(array, warn=name == "y"), name=getattr(values, "name", None) or None)
    if len(values) != n_rows:
        raise InputError(f"X has {n_rows:,} rows but {name} has {len(values):,}: inconsistent numbers of samples.")
    return values if isinstance(values.name, str) else values.rename(name)


def as_numbers(values: pd.Series, hints: Hints | None = None, mark: Decimal | None = None) -> np.ndarray:
    """Durations count as days."""
    return Column(str(values.name), "number", decimal=mark, is_duration=True).read(values, hints or hints_of(values))
