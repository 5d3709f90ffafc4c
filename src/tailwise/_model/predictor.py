"""Predictions for a table of any size, a batch of rows at a time."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tailwise._data.adapters import RowAdapter, Shape, adapter_for, read_labelled
from tailwise._data.columns.frame import column
from tailwise._data.columns.schema import Rows
from tailwise._data.observations import LabelledTable, Observations
from tailwise._data.validation import warn_of_missing
from tailwise._methods.families.base import Point
from tailwise._model.conformal import ANCHORS, Conformal, surprise
from tailwise._model.fitted import Model
from tailwise._model.output import EnsembleOutput
from tailwise._model.rare_focus import check_rare_focus, focused_median
from tailwise._utils import InputError, ProgressCallback, numbered, silent
from tailwise._utils.caching import cached_property
from tailwise._utils.threads import limited
from tailwise.metrics._inexact import survival_at


@dataclass(frozen=True)
class PredictionBatch:
    """Some of the model's rows: rows of a table, or pixels of their images."""

    model: Model
    rows: Rows
    frame: pd.DataFrame
    positions: np.ndarray
    """Each one's row in the frame."""
    shape: Shape = ()
    """Of the image, if these are all of one's pixels."""
    labelled: Observations | None = None
    first_row: int = 0
    """How many of the table's rows came before the frame."""

    @property
    def observations(self) -> Observations:
        assert self.labelled is not None
        return self.labelled

    @cached_property
    def output(self) -> EnsembleOutput:
        return self.model.output(self.rows)

    def levels(self, name: str, purpose: str) -> pd.Series:
        return column(self.frame, name, purpose).iloc[self.positions]

    def point(self, point: Point | None = None, rare_focus: float | None = None) -> np.ndarray:
        if rare_focus is None:
            point = point or self.model.point
            values = self.output.point(point, None if self.labelled is None else self.labelled.y)
            if point == "mean":
                self.output.watched._warn_if_mean_is_a_guess()
                return values
            return self.output.watched._warn_if_beyond(values)
        check_rare_focus(rare_focus)
        if point not in (None, "median"):
            raise InputError(f"rare_focus gives a median, so it cannot go with the point {point!r}. Choose one.")
        return focused_median(self.output.watched, self.model.target.histogram, self.model.focus_rule, rare_focus)

    def interval(self, coverage: float) -> np.ndarray:
        check_coverage(coverage)
        conformal = self.model.conformal
        if conformal is None:
            return np.column_stack(self.output.watched.interval(coverage))
        levels = None if conformal.by is None else self.levels(conformal.by, "the model is calibrated by it")
        return conformal.interval(self.output.distribution, coverage, levels)

    def variances(self) -> np.ndarray:
        """(rows, 3): aleatoric, epistemic and total."""
        self.output.watched._warn_if_mean_is_a_guess()
        return np.column_stack(self.output.uncertainty)

    @cached_property
    def survival(self) -> np.ndarray:
        """(rows, the target's scoring times)"""
        return survival_at(self.output.distribution, self.model.target.scoring_times)

    @cached_property
    def ood_score(self) -> np.ndarray:
        return self.model.ood_score(self.rows, self.output)


@dataclass(frozen=True)
class Predictor:
    """Its methods take a table as consecutive chunks, and number rows in messages across them."""

    model: Model
    device: Any
    """Or its name. Only backbones run on it."""
    root: Path
    on_progress: ProgressCallback = silent
    n_threads: int | None = None

    @property
    def adapter(self) -> RowAdapter:
        return adapter_for(self.model.schema.dense)

    def limited(self) -> AbstractContextManager:
        return limited(self.n_threads, self.device, any(column.sources for column in self.model.schema.used))

    def batches(self, frames: Iterable[pd.DataFrame], n_rows: int = 0) -> Iterator[PredictionBatch]:
        """`n_rows` came before the first of the frames."""
        for frame in frames:
            with numbered(n_rows + np.arange(len(frame))):
                whole = self.model.schema.read(frame, self.root)
            for part, on_progress in self._parts(len(frame), self.adapter.chunk_size):
                positions = np.arange(part.start, part.stop)
                with numbered(n_rows + positions):
                    rows, shape = self.adapter.all_rows(whole[part], self.model.schema)
                    rows = self.model.read(rows, self.device, on_progress)
                positions = np.resize(positions, rows.n)
                yield PredictionBatch(self.model, rows, frame, positions, shape, first_row=n_rows)
            n_rows += len(frame)

    def label(self, chunks: Iterable[tuple[pd.DataFrame, Any]]) -> Iterator[LabelledTable]:
        n_rows = 0
        for frame, y in chunks:
            row_ids = n_rows + np.arange(len(frame))
            with numbered(row_ids):
                table = self.adapter.label(
                    frame, y, hints=self.model.schema.hints(frame), roles=self.model.schema.roles
                )
            yield LabelledTable(frame, replace(table.observations, row_ids=row_ids), self.model.target_name)
            n_rows += len(frame)

    def labelled_batches(self, tables: Iterable[LabelledTable]) -> Iterator[PredictionBatch]:
        """For the rows that have a label. It warns of the others."""
        n_rows = n_labelled = 0
        for table in tables:
            for part, on_progress in self._parts(len(table), self.adapter.labelled_chunk_size):
                rows, observed = read_labelled(table.take(part), self.model.schema, self.model.target.kind, self.root)
                if rows.n:
                    with numbered(observed.row_ids):
                        rows = self.model.read(rows, self.device, on_progress)
                    n_labelled += len(np.unique(observed.row_ids))
                    positions = observed.row_ids - n_rows
                    yield PredictionBatch(self.model, rows, table.frame, positions, labelled=observed)
            n_rows += len(table)
        warn_of_missing(n_rows - n_labelled, n_rows, self.model.target_name)

    def conformalise(self, chunks: Iterable[tuple[pd.DataFrame, Any]], by: str | None) -> Model:
        scores, levels = [], []
        anchors = None if self.model.target.is_constrained else ANCHORS
        for batch in self.labelled_batches(self.label(chunks)):
            if not batch.observations.is_fully_observed:
                raise InputError(
                    "conformal intervals need exact labels, and some of these are censored or truncated. The exact "
                    "ones alone would not be like new rows, so the guarantee would not hold. Use evaluate to check "
                    "the model's own intervals."
                )
            levels += [] if by is None else [batch.levels(by, "to calibrate by")]
            scores.append(
                (surprise if anchors is None else anchors.score)(batch.output.distribution, batch.observations.y)
            )
        conformal = Conformal.fit(np.concatenate(scores), pd.concat(levels) if levels else None, anchors)
        return replace(self.model, conformal=conformal)

    def _parts(self, n_rows: int, size: int) -> Iterator[tuple[slice, ProgressCallback]]:
        for start in range(0, n_rows, size):
            part = slice(start, min(start + size, n_rows))

            def on_progress(stage: str, done: float, part: slice = part) -> None:
                self.on_progress(stage, (part.start + done * (part.stop - part.start)) / n_rows)

            yield part, on_progress


def check_coverage(coverage: object) -> None:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise InputError(f"coverage must be between 0 and 1, such as 0.9, but it is {coverage!r}.")
