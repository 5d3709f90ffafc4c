"""Ordinary columns as network inputs."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch

from tailwise._data.columns.column import Column
from tailwise._data.columns.schema import Rows
from tailwise._encoders.base import Embedding, Encoder, EncoderContext, Inputs
from tailwise._encoders.ridge import Ridge
from tailwise._encoders.table import boosting, screening
from tailwise._encoders.table.calendar import calendar
from tailwise._encoders.table.embedding import EmbeddingSizes, TableEmbedding
from tailwise._encoders.table.forest import Forest
from tailwise._encoders.table.level_means import level_means
from tailwise._encoders.table.scales import NumericScaler

_MIN_ROWS_FOR_TREES = 50


def _stack(columns: list[np.ndarray], n_rows: int) -> np.ndarray:
    return np.array(columns, dtype=float).reshape(len(columns), n_rows).T


@dataclass(frozen=True)
class TableEncoder(Encoder):
    """Its features are the numbers and dates, the dates' calendars, then each category's mean label, in that order."""

    kinds = ("number", "boolean", "date", "time", "category")

    numbers: list[str]
    dates: list[str]
    categories: list[str]
    means: list[np.ndarray]
    sizes: EmbeddingSizes
    scales: list[NumericScaler] = field(default_factory=list)
    kept: list[int] = field(default_factory=list)
    """The features that vary and, in a wide table, matter."""
    ridge: Ridge | None = None
    forests: list[Forest] = field(default_factory=list)
    helper_scales: list[NumericScaler] = field(default_factory=list)

    @classmethod
    def fit(cls, columns: list[Column], rows: Rows, context: EncoderContext) -> tuple[Self, Rows, Inputs]:
        categories = [column for column in columns if column.kind == "category"]
        fitted = [level_means(rows.values[column.name], len(column.levels), context) for column in categories]
        self = cls(
            numbers=[column.name for column in columns if column.kind != "category"],
            dates=[column.name for column in columns if column.kind == "date"],
            categories=[column.name for column in categories],
            means=[table for table, _ in fitted],
            sizes=EmbeddingSizes.choose(),
        )
        x = self._features(rows)
        is_train = context.split.in_folds
        for position, (column, (_, out_of_fold)) in enumerate(
            zip(categories, fitted, strict=True), self._first_category
        ):
            if (
                len(column.levels) > self.sizes.few_levels
            ):  # with few levels, a row's own label hardly shows in the mean
                x[:, position] = out_of_fold
        scales = [NumericScaler.fit(values) for values in x[is_train].T]
        kept = [position for position, scale in enumerate(scales) if len(scale.knots) > 1 or scale.has_gaps]
        self = replace(self, scales=scales, kept=kept)

        helpers: list[np.ndarray] = []
        if context.recipe.trees and kept and is_train.sum() >= _MIN_ROWS_FOR_TREES:
            if len(kept) > screening.WIDE:
                context.on_progress("Screening columns", 0)
                scaled = self._transform(x)
                ridge, out_of_fold = Ridge.cross_fit(scaled, context)
                useful = screening.useful_columns(x[:, kept], scaled[:, kept], context)
                self = replace(self, ridge=ridge, kept=[kept[position] for position in useful])
                helpers.append(out_of_fold)
            forests = []
            tree_x = np.column_stack([x[:, self.kept], *helpers])
            for done, growth in enumerate((boosting.SHALLOW, boosting.DEEP)):
                context.on_progress("Growing trees", done / 2)
                forest, out_of_fold = boosting.cross_fit(tree_x, context, growth)
                forests.append(forest)
                helpers.append(out_of_fold)
            self = replace(
                self, forests=forests, helper_scales=[NumericScaler.fit(values[is_train]) for values in helpers]
            )
        return self, rows, self._inputs(rows, x, helpers)

    def prepare(self, rows: Rows, without: np.ndarray | None = None) -> Inputs:
        x = self._features(rows)
        helpers = [] if self.ridge is None else [self.ridge.predict(self._transform(x))]
        tree_x = np.column_stack([x[:, self.kept], *helpers])
        for forest in self.forests:
            by_fold = forest.predict(tree_x)
            helpers.append(by_fold.mean(1) if without is None else by_fold[np.arange(rows.n), without])
        return self._inputs(rows, x, helpers)

    def embedding(self, n_members: int, training: bool) -> Embedding:
        scales = [self.scales[position] for position in self._graded] + self.helper_scales
        tables = [table for _, table in self._kept_categories]
        n_flags = sum(scale.has_gaps for scale in scales) + sum(len(t) - 1 for t in tables if self.has_flags(t))
        n_bins = [len(scale.knots) - 1 for scale in scales if len(scale.knots) > 2]
        n_levels = [len(table) for table in tables if not self.has_flags(table)]
        return TableEmbedding(n_members, 1 + len(scales) + n_flags, n_bins, n_levels, self.sizes)

    def ood_features(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        x = self._features(rows)
        range_excess = np.zeros(rows.n)
        for scale, values in zip(self.scales[: len(self.numbers)], x.T, strict=False):
            range_excess = np.maximum(
                range_excess, np.abs(scale.excess(values)) + np.isnan(values) * (not scale.has_gaps) / 2
            )
        for name, table in zip(self.categories, self.means, strict=True):
            range_excess = np.maximum(range_excess, (rows.values[name] < 0) * (2.0 if self.has_flags(table) else 0.1))
        return _stack(
            [scale.normal_score(values) for scale, values in zip(self.scales, x.T, strict=True)], rows.n
        ), range_excess

    def has_flags(self, means: np.ndarray) -> bool:
        """Whether the category with this table of means has few enough levels for a flag each."""
        return len(means) - 1 <= self.sizes.few_levels

    @property
    def _first_category(self) -> int:
        return len(self.numbers) + 3 * len(self.dates)

    @property
    def _graded(self) -> list[int]:
        """The kept features that the network reads as numbers. It reads a category of few levels as flags alone."""
        first = self._first_category
        return [
            position for position in self.kept if position < first or not self.has_flags(self.means[position - first])
        ]

    @property
    def _kept_categories(self) -> list[tuple[str, np.ndarray]]:
        pairs = enumerate(zip(self.categories, self.means, strict=True), self._first_category)
        return [pair for position, pair in pairs if self.ridge is None or position in self.kept]

    def _features(self, rows: Rows) -> np.ndarray:
        columns = [rows.values[name] for name in self.numbers]
        columns += [part for name in self.dates for part in calendar(rows.values[name])]
        columns += [table[rows.values[name]] for name, table in zip(self.categories, self.means, strict=True)]
        return _stack(columns, rows.n)

    def _transform(self, x: np.ndarray) -> np.ndarray:
        return _stack([scale.transform(values) for scale, values in zip(self.scales, x.T, strict=True)], len(x))

    def _inputs(self, rows: Rows, x: np.ndarray, helpers: list[np.ndarray]) -> Inputs:
        graded = [(self.scales[position], x[:, position]) for position in self._graded]
        graded += zip(self.helper_scales, helpers, strict=True)
        plain = [np.zeros(rows.n)]  # so that a table with no usable column still has an input
        plain += [scale.transform(values) for scale, values in graded]
        plain += [np.isnan(values) for scale, values in graded if scale.has_gaps]
        positions = [scale.position(values) for scale, values in graded if len(scale.knots) > 2]
        levels = []
        offset = 0
        for name, table in self._kept_categories:
            if self.has_flags(table):
                plain.extend(rows.values[name] == np.arange(len(table) - 1)[:, None])
            else:
                levels.append(offset + rows.values[name] % len(table))
                offset += len(table)
        parts = {
            "plain": (plain, torch.float32),
            "positions": (positions, torch.float32),
            "levels": (levels, torch.int64),
        }
        return {
            name: torch.from_numpy(_stack(columns, rows.n)).to(dtype).contiguous()
            for name, (columns, dtype) in parts.items()
        }
