"""Ordinary columns as network inputs."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch

from tailwise._data.columns.column import FEW_LEVELS, Column
from tailwise._data.columns.schema import Rows
from tailwise._encoders.base import Embedding, Encoder, Inputs, Lesson
from tailwise._encoders.ridge import Ridge
from tailwise._encoders.table import boosting, screening
from tailwise._encoders.table.calendar import calendar
from tailwise._encoders.table.embedding import TableEmbedding
from tailwise._encoders.table.forest import Forest
from tailwise._encoders.table.level_means import level_means
from tailwise._encoders.table.scales import Scale
from tailwise._utils.codec import saved

_FEWEST_ROWS_FOR_TREES = 50


def _stack(columns: list[np.ndarray], n_rows: int) -> np.ndarray:
    return np.array(columns, dtype=float).reshape(len(columns), n_rows).T


@saved("table_encoder")
@dataclass(frozen=True)
class TableEncoder(Encoder):
    """Its features are the numbers and dates, the dates' calendars, then each category's mean label, in that order."""

    kinds = ("number", "boolean", "date", "time", "category")

    numbers: list[str]
    dates: list[str]
    categories: list[str]
    means: list[np.ndarray]
    scales: list[Scale] = field(default_factory=list)
    kept: list[int] = field(default_factory=list)
    """The features that vary and, in a wide table, matter."""
    ridge: Ridge | None = None
    forests: list[Forest] = field(default_factory=list)
    helper_scales: list[Scale] = field(default_factory=list)

    @classmethod
    def fit(cls, columns: list[Column], rows: Rows, lesson: Lesson) -> tuple[Self, Rows, Inputs]:
        categories = [column for column in columns if column.kind == "category"]
        fitted = [level_means(rows.values[column.name], len(column.levels), lesson) for column in categories]
        self = cls(
            numbers=[column.name for column in columns if column.kind != "category"],
            dates=[column.name for column in columns if column.kind == "date"],
            categories=[column.name for column in categories],
            means=[table for table, _ in fitted],
        )
        x, taught = self._features(rows), lesson.fold >= 0
        for place, (column, (_, unseen)) in enumerate(zip(categories, fitted, strict=True), self._first_category):
            if len(column.levels) > FEW_LEVELS:  # with few levels, a row's own label hardly shows in the mean
                x[:, place] = unseen
        scales = [Scale.of(values) for values in x[taught].T]
        kept = [place for place, scale in enumerate(scales) if len(scale.knots) > 1 or scale.has_gaps]
        self = replace(self, scales=scales, kept=kept)

        helpers: list[np.ndarray] = []
        if lesson.recipe.trees and kept and taught.sum() >= _FEWEST_ROWS_FOR_TREES:
            if len(kept) > screening.WIDE:
                lesson.report("Screening columns", 0)
                tame = self._tame(x)
                ridge, unseen = Ridge.cross_fit(tame, lesson)
                useful = screening.useful_columns(x[:, kept], tame[:, kept], lesson)
                self = replace(self, ridge=ridge, kept=[kept[place] for place in useful])
                helpers.append(unseen)
            forests, tree_x = [], np.column_stack([x[:, self.kept], *helpers])
            for done, growth in enumerate((boosting.SHALLOW, boosting.DEEP)):
                lesson.report("Growing trees", done / 2)
                forest, unseen = boosting.cross_fit(tree_x, lesson, growth)
                forests.append(forest)
                helpers.append(unseen)
            self = replace(self, forests=forests, helper_scales=[Scale.of(values[taught]) for values in helpers])
        return self, rows, self._inputs(rows, x, helpers)

    def prepare(self, rows: Rows, without: np.ndarray | None = None) -> Inputs:
        x = self._features(rows)
        helpers = [] if self.ridge is None else [self.ridge.predict(self._tame(x))]
        tree_x = np.column_stack([x[:, self.kept], *helpers])
        for forest in self.forests:
            by_fold = forest.predict(tree_x)
            helpers.append(by_fold.mean(1) if without is None else by_fold[np.arange(rows.n), without])
        return self._inputs(rows, x, helpers)

    def embedding(self, n_members: int, training: bool) -> Embedding:
        scales = [self.scales[place] for place in self._graded] + self.helper_scales
        sizes = [len(table) for _, table in self._kept_categories]
        n_flags = sum(scale.has_gaps for scale in scales) + sum(size - 1 for size in sizes if size - 1 <= FEW_LEVELS)
        return TableEmbedding(
            n_members,
            n_plain=1 + len(scales) + n_flags,
            n_bins=[len(scale.knots) - 1 for scale in scales if len(scale.knots) > 2],
            n_levels=[size for size in sizes if size - 1 > FEW_LEVELS],
        )

    def landmarks(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        x, beyond = self._features(rows), np.zeros(rows.n)
        for scale, values in zip(self.scales[: len(self.numbers)], x.T, strict=False):
            beyond = np.maximum(beyond, np.abs(scale.excess(values)) + np.isnan(values) * (not scale.has_gaps) / 2)
        for name, table in zip(self.categories, self.means, strict=True):
            beyond = np.maximum(beyond, (rows.values[name] < 0) * (2.0 if len(table) - 1 <= FEW_LEVELS else 0.1))
        return _stack(
            [scale.normal_score(values) for scale, values in zip(self.scales, x.T, strict=True)], rows.n
        ), beyond

    @property
    def _first_category(self) -> int:
        return len(self.numbers) + 3 * len(self.dates)

    @property
    def _graded(self) -> list[int]:
        """The kept features that the network reads as numbers. It reads a category of few levels as flags alone."""
        first = self._first_category
        return [place for place in self.kept if place < first or len(self.means[place - first]) - 1 > FEW_LEVELS]

    @property
    def _kept_categories(self) -> list[tuple[str, np.ndarray]]:
        pairs = enumerate(zip(self.categories, self.means, strict=True), self._first_category)
        return [pair for place, pair in pairs if self.ridge is None or place in self.kept]

    def _features(self, rows: Rows) -> np.ndarray:
        columns = [rows.values[name] for name in self.numbers]
        columns += [part for name in self.dates for part in calendar(rows.values[name])]
        columns += [table[rows.values[name]] for name, table in zip(self.categories, self.means, strict=True)]
        return _stack(columns, rows.n)

    def _tame(self, x: np.ndarray) -> np.ndarray:
        return _stack([scale.tame(values) for scale, values in zip(self.scales, x.T, strict=True)], len(x))

    def _inputs(self, rows: Rows, x: np.ndarray, helpers: list[np.ndarray]) -> Inputs:
        graded = [(self.scales[place], x[:, place]) for place in self._graded]
        graded += zip(self.helper_scales, helpers, strict=True)
        plain = [np.zeros(rows.n)]  # so that a table with no usable column still has an input
        plain += [scale.tame(values) for scale, values in graded]
        plain += [np.isnan(values) for scale, values in graded if scale.has_gaps]
        places = [scale.place(values) for scale, values in graded if len(scale.knots) > 2]
        levels, offset = [], 0
        for name, table in self._kept_categories:
            if len(table) - 1 <= FEW_LEVELS:
                plain.extend(rows.values[name] == np.arange(len(table) - 1)[:, None])
            else:
                levels.append(offset + rows.values[name] % len(table))
                offset += len(table)
        parts = {"plain": (plain, torch.float32), "places": (places, torch.float32), "levels": (levels, torch.int64)}
        return {
            name: torch.from_numpy(_stack(columns, rows.n)).to(dtype).contiguous()
            for name, (columns, dtype) in parts.items()
        }
