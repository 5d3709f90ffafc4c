"""The labels, with their weights, groups and other facts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

SIGNS = ("", "<", "<=", ">", ">=")


@dataclass(frozen=True)
class Observations:
    """Every field is None or has an entry for each row. Slicing, joining and spooling need no change for a new one."""

    y: np.ndarray
    """NaN for a missing label. Maps, or their files, until an adapter turns them into pixels."""
    weight: np.ndarray
    row_ids: np.ndarray
    """Each row's position in the user's table or file, from 0."""
    exposure: np.ndarray | None = None
    groups: np.ndarray | None = None
    """Names of any type. A row with none is a group of its own."""
    time: np.ndarray | None = None
    """A number that orders the rows, if the latest are to be the validation set."""
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    """The real value is over `low` and at most `high`, and `y` is an end that is finite. `low` is the float just under
    `y` if the value may equal it, and `high` is that float if the value is less than `y`."""
    entry: np.ndarray | None = None
    """The row is seen only because its value is over this, which may be −inf."""
    sign: np.ndarray | None = None
    """The position in `SIGNS` of what was written before the label, as in <0.006."""

    @classmethod
    def of(cls, y: np.ndarray, **fields: Any) -> Self:
        """With equal weights and the rows in order, unless `fields` says otherwise."""
        return cls(y, **{"weight": np.ones(len(y)), "row_ids": np.arange(len(y))} | fields)

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        names = {name for part in parts for name in part.arrays()}
        return cls(**{name: np.concatenate([part._filled(name) for part in parts]) for name in names})

    def _filled(self, name: str) -> np.ndarray:
        """A field, or what its absence means."""
        if name in ("low", "high"):
            return self.ends[name == "high"]
        return self.arrays().get(name, np.zeros(len(self), np.int8) if name == "sign" else np.full(len(self), None))

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: array for name, array in vars(self).items() if array is not None}

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(**{name: array[rows] for name, array in self.arrays().items()})

    @property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        if self.low is None or self.high is None:
            return np.nextafter(self.y, -np.inf), self.y
        return self.low, self.high

    @property
    def is_exact(self) -> np.ndarray:
        low, high = self.ends
        return high <= np.nextafter(low, np.inf)

    @property
    def is_fully_observed(self) -> bool:
        """Whether every label is exact, and none had to pass an entry."""
        return self.low is None or bool(self.is_exact.all() and not self.has_entries)

    @property
    def has_entries(self) -> bool:
        return self.entry is not None and bool(np.isfinite(self.entry).any())

    @property
    def given_y(self) -> np.ndarray:
        """As the user gave it, with −inf for an open lower end, and text for a label such as <0.006."""
        y = self.y if self.low is None else np.where(self.low == -np.inf, -np.inf, self.y)
        if self.sign is None:
            return y
        written = y.astype(object)
        for row in np.flatnonzero(self.sign):
            written[row] = f"{SIGNS[self.sign[row]]}{self.y[row]:.16e}"
        return written

    def with_exact(self, y: np.ndarray) -> Self:
        """With these in place of the exact labels, where their entries allow."""
        if self.low is None or self.high is None:
            return replace(self, y=y)
        moves = self.is_exact & (y != self.y) & (True if self.entry is None else y > self.entry)
        low = np.where(moves, np.nextafter(y, -np.inf), self.low)
        return replace(self, y=np.where(moves, y, self.y), low=low, high=np.where(moves, y, self.high))

    def errors(self, points: np.ndarray) -> np.ndarray:
        """How far each point is from the nearest value that its label allows."""
        return np.abs(points - (self.y if self.low is None else points.clip(*self.ends)))

    def edges(self, origin: float | None, step: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`low`, `high` and `entry`, where a label stands for a cell this wide: on a grid, if that has an origin."""
        low, high = self.ends
        entry = np.full(len(self), -np.inf) if self.entry is None else self.entry
        is_closed = np.nextafter(low, np.inf) == self.y

        def over(x: np.ndarray) -> np.ndarray:
            return x + step / 2 if origin is None else origin + step * (np.floor((x - origin) / step + 1e-6) + 0.5)

        low = np.where(is_closed, low - step / 2 if origin is None else over(self.y - 2e-6 * step), over(low))
        is_strict = np.nextafter(high, np.inf) == self.y
        high = np.where(is_strict, high - (step if origin is None else 2e-6 * step), high)
        if origin is not None:
            low = np.where(over(entry) < over(high), np.maximum(low, over(entry)), low)
        return low, over(high), np.minimum(over(entry), low)

    @property
    def effective_weight(self) -> np.ndarray:
        """Rescaled to add up to the number of equal rows that the weights are worth (Kish, 1965)."""
        return self.weight * self.weight.sum() / (self.weight @ self.weight)

    def group_codes(self) -> np.ndarray:
        """A number for each row's group."""
        if self.groups is None:
            return np.arange(len(self))
        codes = pd.factorize(pd.Series(self.groups, dtype=object).replace("", None))[0]
        return np.where(codes < 0, len(self) + np.arange(len(self)), codes)


@dataclass(frozen=True)
class LabelledTable:
    """A table with its labels, before its columns are typed."""

    frame: pd.DataFrame
    observations: Observations
    target_name: str
    named: bool = True
    """Whether the columns' names are the user's."""

    @staticmethod
    def concat(parts: Sequence["LabelledTable"]) -> "LabelledTable":
        frame = pd.concat([part.frame for part in parts], ignore_index=True)
        frame.attrs = parts[0].frame.attrs
        return LabelledTable(frame, Observations.concat([part.observations for part in parts]), parts[0].target_name)

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: np.ndarray | slice) -> "LabelledTable":
        return LabelledTable(self.frame.iloc[rows], self.observations[rows], self.target_name, self.named)

    def where(self, kept: np.ndarray) -> "LabelledTable":
        return self if kept.all() else self.take(np.flatnonzero(kept))
