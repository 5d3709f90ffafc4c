"""A file's rows, chunk by chunk, parted into features and the columns with a role."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tailwise._data.columns.frame import as_frame, find, listed
from tailwise._data.io.reading import Source
from tailwise._data.observations import read_labels, read_weights
from tailwise._utils.errors import InputError, numbered
from tailwise._utils.formatting import counted
from tailwise._utils.progress import ProgressCallback, silent

MAX_ROWS = 300_000
MAX_CELLS = 15_000_000


class Chunk(NamedTuple):
    X: pd.DataFrame
    y: pd.Series
    weight: np.ndarray
    """Zero for a row with no label."""
    groups: pd.Series | None
    row_ids: np.ndarray
    """Each row's place in the file."""

    def pick(self, rows: np.ndarray) -> "Chunk":
        groups = None if self.groups is None else self.groups.iloc[rows]
        return Chunk(self.X.iloc[rows], self.y.iloc[rows], self.weight[rows], groups, self.row_ids[rows])

    @classmethod
    def joined(cls, chunks: Sequence["Chunk"]) -> "Chunk":
        def join(parts: tuple[Any, ...]) -> Any:
            if parts[0] is None or len(parts) == 1:
                return parts[0]
            return np.concatenate(parts) if isinstance(parts[0], np.ndarray) else pd.concat(parts, ignore_index=True)

        whole = cls(*map(join, zip(*chunks, strict=True)))
        whole.X.attrs = chunks[0].X.attrs
        return whole


@dataclass(frozen=True)
class Stream:
    source: Source
    target: str
    weight: str | None = None
    group: str | None = None
    drop: Sequence[str] = ()
    spared: Sequence[str] = ()
    """Columns that stay among the features, though another role names them too."""
    dense: bool = False

    def chunks(self) -> Iterator[Chunk]:
        start = 0
        first = None
        for frame in map(as_frame, self.source.chunks()):
            first = list(frame.columns) if first is None else first
            frame = frame[find(frame, first, "which earlier rows have")].set_axis(first, axis=1)
            row_ids = np.arange(start, start := start + len(frame))
            with numbered(row_ids):
                chunk = self._parted(frame, row_ids)
            yield chunk

    def _parted(self, frame: pd.DataFrame, row_ids: np.ndarray) -> Chunk:
        given = {"target": self.target, "weight": self.weight, "group": self.group}
        roles = {
            role: find(frame, [name], f"named as the {role}")[0] for role, name in given.items() if name is not None
        }
        target = roles.pop("target")
        dropped = listed(frame, self.drop, "named to be dropped")
        spared = listed(frame, self.spared, "named with a role")
        if target in (*roles.values(), *dropped, *spared):
            raise InputError(f"column {target!r} is the target, so it can have no other role.")
        X = frame.drop(columns=list({target, *roles.values(), *dropped} - set(spared)))
        if not X.shape[1]:
            raise InputError(f"{self.source.path} has no column left to predict {target!r} from.")
        y = frame[target].replace("", None) if self.dense else pd.Series(read_labels(frame[target], frame), name=target)
        weight = read_weights(frame.get(roles.get("weight")), len(frame), all_may_be_zero=True) * y.notna().to_numpy()
        return Chunk(X, y, weight, frame.get(roles.get("group")), row_ids)

    def sample(self, whole: bool = False, on_progress: ProgressCallback = silent) -> tuple[Chunk, int]:
        """Every row or, of a large table, an even sample with its least and greatest label; and the number of rows."""
        rng = np.random.default_rng(0)
        kept = list[Chunk]()
        keys = np.empty(0)
        n_rows = 0
        n_missing = 0
        for chunk in self.chunks():
            n_rows = n_rows + len(chunk.y)
            n_missing = n_missing + int(chunk.y.isna().sum())
            kept = [*kept, chunk]
            keys = np.append(keys, rng.random(len(chunk.y)) + (chunk.weight == 0))
            most = max(min(MAX_ROWS, MAX_CELLS // chunk.X.shape[1]), min(MAX_ROWS, 5000))
            if len(keys) > most and not whole:
                on_progress("Sampling a large table", 0)
                both = Chunk.joined(kept)
                labels = np.ma.masked_where(both.weight == 0, both.y.to_numpy())
                rows = np.union1d(np.argpartition(keys, most)[:most], [labels.argmin(), labels.argmax()])
                kept = [both.pick(rows)]
                keys = keys[rows]
        sample = Chunk.joined(kept)
        if n_missing == n_rows:
            raise InputError(f"in {self.source.path}, no row has a value of {sample.y.name!r}.")
        if n_missing:
            left_out = f"left out {counted(n_missing, 'row')} of {n_rows:,} with no value of {sample.y.name!r}"
            self.source.notify(f"{self.source.path.name}: {left_out}.")
        return sample, n_rows

    def quietly(self) -> "Stream":
        return replace(self, source=replace(self.source, notify=lambda _: None))
