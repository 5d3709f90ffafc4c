"""Asking a fitted model about a table, a chunk of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from tailwise._data.columns.frame import column
from tailwise._data.columns.schema import Rows
from tailwise._data.columns.text import as_text
from tailwise._data.media.pixels import every_pixel
from tailwise._data.validation import as_target, labelled
from tailwise._methods.families.base import Point
from tailwise._model.fitted import Model
from tailwise._model.output import EnsembleOutput
from tailwise._model.rare_focus import check_rare_focus, focused_median
from tailwise._utils.errors import InputError, numbered
from tailwise._utils.progress import ProgressCallback, silent

CHUNK_SIZE = 50_000
_IMAGES_PER_CHUNK = 8


@dataclass(frozen=True)
class PredictionBatch:
    """For some rows of a table or, in dense regression, for pixels of their images."""

    model: Model
    device: torch.device
    rows: Rows
    frame: pd.DataFrame
    row_ids: np.ndarray
    """Each one's row in the frame."""
    y: np.ndarray = field(default_factory=lambda: np.empty(0))
    shape: tuple[int, ...] = ()
    """Of the image, if these are all of one's pixels."""

    @cached_property
    def output(self) -> EnsembleOutput:
        return self.model.output(self.rows, self.device)

    def levels(self, name: str, purpose: str) -> pd.Series:
        return column(self.frame, name, purpose).iloc[self.row_ids]

    def point(self, point: Point | None = None, rare_focus: float | None = None) -> np.ndarray:
        if rare_focus is None:
            return self.output.point(point or self.model.point, self.y if len(self.y) else None)
        check_rare_focus(rare_focus)
        if point not in (None, "median"):
            raise InputError(f"rare_focus gives a median, so it cannot go with the point {point!r}. Choose one.")
        return focused_median(self.output.distribution, self.model.target.histogram, rare_focus)

    def interval(self, coverage: float) -> np.ndarray:
        check_coverage(coverage)
        distribution = self.output.distribution
        conformal = self.model.conformal
        if conformal is None:
            return np.column_stack(distribution.interval(coverage))
        levels = None if conformal.by is None else as_text(self.levels(conformal.by, "the model is calibrated by it"))
        return conformal.interval(distribution, coverage, levels)

    def ood_score(self) -> np.ndarray:
        return self.model.ood_score(self.rows, self.output)


@dataclass(frozen=True)
class Predictor:
    model: Model
    device: torch.device
    root: Path
    on_progress: ProgressCallback = silent

    def answers(self, frame: pd.DataFrame) -> Iterator[PredictionBatch]:
        """In order. In dense regression, one for each image."""
        model = self.model
        rows = self.model.schema.read(frame, self.root)
        size = 1 if model.schema.dense else CHUNK_SIZE
        for start in range(0, rows.n, size):
            row_ids = np.arange(start, min(start + size, rows.n))
            shapes = [tuple[int, ...]()]
            own = rows if rows.n <= size else rows[start : start + size]
            with numbered(row_ids):
                if model.schema.dense:
                    own, shapes = every_pixel(own, model.schema.image)
                own = model.read(own, self.device, self._part(start, size, rows.n))
            yield PredictionBatch(model, self.device, own, frame, np.resize(row_ids, own.n), shape=shapes[0])

    def labelled(self, frame: pd.DataFrame, y: Any) -> Iterator[tuple[PredictionBatch | None, int]]:
        """For the rows that have a label, each time with the number of rows that have none."""
        model = self.model
        series = as_target(y, len(frame), self.model.schema.dense)
        size = _IMAGES_PER_CHUNK if model.schema.dense else CHUNK_SIZE
        for start in range(0, len(frame), size):
            some = slice(start, start + size)
            with numbered(np.arange(len(frame))[some]):
                found = labelled(
                    frame.iloc[some], series.iloc[some], model.schema, model.target_name, model.target.kind, self.root
                )
                with numbered(found.row_ids):
                    rows = (
                        model.read(found.rows, self.device, self._part(start, size, len(frame)))
                        if found.rows.n
                        else None
                    )
            answer = (
                None
                if rows is None
                else PredictionBatch(model, self.device, rows, frame, start + found.row_ids, found.y)
            )
            yield answer, found.n_missing

    def _part(self, start: int, size: int, n_rows: int) -> ProgressCallback:
        return lambda stage, done: self.on_progress(stage, (start + done * min(size, n_rows - start)) / n_rows)


def check_coverage(coverage: object) -> None:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise InputError(f"coverage must be between 0 and 1, such as 0.9, but it is {coverage!r}.")
