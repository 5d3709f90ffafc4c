"""Ordinary columns as network inputs."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tailwise._data.columns.column import Column
from tailwise._data.columns.schema import Rows
from tailwise._data.constraints import Constraint
from tailwise._encoders.base import Embed, Encoder, EncoderContext, Inputs, Shift, Weights
from tailwise._encoders.ridge import Ridge
from tailwise._encoders.table import screening, trees
from tailwise._encoders.table.arrays import ArrayOps
from tailwise._encoders.table.deep_forest import DeepForest
from tailwise._encoders.table.embedding import EmbeddingSizes, EmbeddingTables
from tailwise._encoders.table.forest import Forest
from tailwise._encoders.table.level_means import level_means
from tailwise._encoders.table.scales import NumericScaler, Scalers
from tailwise._encoders.table.shift import MonotoneShift, monotone_shifts
from tailwise._math import xp
from tailwise._utils.caching import cached_property

if TYPE_CHECKING:
    from torch.nn import Module

    from tailwise._encoders.embedding import Embedding


_MIN_ROWS_FOR_TREES = 50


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
    oblique_columns: list[int] = field(default_factory=list)
    """The positions among the kept features of those whose sums and differences the last forest reads too."""
    deep_forest: DeepForest | None = None
    oof_scales: list[NumericScaler] = field(default_factory=list)
    constraints: list[Constraint] = field(default_factory=list)
    """These are among the numbers. Trees learn with them, but only the shift ever sees a row's own values."""

    @classmethod
    def fit(cls, columns: list[Column], rows: Rows, context: EncoderContext) -> tuple[Self, Rows, Inputs]:
        constrained = {one.name for one in context.constraints}
        numbers = [column.name for column in columns if column.kind != "category" or column.name in constrained]
        dates = [column.name for column in columns if column.kind == "date" and column.name not in constrained]
        n_levels = {column.name: len(column.levels) for column in columns if column.name not in numbers}
        means = level_means([rows.values[name] for name in n_levels], list(n_levels.values()), context)
        self = cls(numbers, dates, list(n_levels), [table for table, _ in means], EmbeddingSizes.choose())
        self = replace(self, constraints=list(context.constraints))
        ops = ArrayOps(rows.n)
        x = self._features(rows.values, ops)
        for k, (table, out_of_fold) in enumerate(means, self._first_category):
            if not self.has_flags(table):  # with few levels, a row's own label hardly shows in the mean
                x[k] = out_of_fold
        is_train = context.split.in_folds
        scales = [NumericScaler.fit(values[is_train]) for values in x]
        kept = [k for k, scale in enumerate(scales) if len(scale.knots) > 1 or scale.has_gaps]
        self = replace(self, scales=scales, kept=kept)
        oof_features = list[np.ndarray]()
        if context.recipe.trees and context.deadline.left and kept and is_train.sum() >= _MIN_ROWS_FOR_TREES:
            self, oof_features = self._with_oof_features(x, ops, context)
            oof_features = (
                self._blinded_oof_features(x, oof_features, context)
                if self.constraints and oof_features
                else oof_features
            )
        self = replace(self, oof_scales=[NumericScaler.fit(values[is_train]) for values in oof_features])
        return self, rows, xp.as_tensors(self._inputs(rows.values, x, oof_features, ops))

    def _with_oof_features(self, x: list[Any], ops: ArrayOps, context: EncoderContext) -> tuple[Self, list[np.ndarray]]:
        """With its trees and, in a wide table, its ridge regression; and their out-of-fold predictions."""
        oof_features = []
        if len(self.kept) > screening.WIDE:
            context.on_progress("Screening columns", 0)
            scaled = ops.transform(self._scalers, ops.stack(x))
            ridge, out_of_fold = Ridge.cross_fit(scaled, context)
            useful = screening.useful_columns(ops.stack(x)[:, self.kept], scaled[:, self.kept], context)
            self = replace(self, ridge=ridge, kept=[self.kept[k] for k in useful])
            oof_features.append(out_of_fold)
        if not self.kept:
            return self, oof_features
        grown = trees.grow_all(ops.stack([x[k] for k in self.kept] + oof_features), self._scaled(x, ops), context)
        self = replace(
            self, forests=grown.forests, oblique_columns=grown.oblique_columns, deep_forest=grown.deep_forest
        )
        return self, oof_features + grown.out_of_fold

    def _blinded_oof_features(
        self, x: list[Any], oof_features: list[np.ndarray], context: EncoderContext
    ) -> list[np.ndarray]:
        """Out of fold still, but as if every row had the usual value in each constrained column."""
        n_rows = context.split.n_rows
        ops = ArrayOps(n_rows)
        fold = np.zeros(n_rows, int)
        for number, (_, validation) in enumerate(context.split.folds):
            fold[validation] = number
        blind = self._blinded(x, ops)
        ridge = [
            own + new - old
            for own, new, old in zip(oof_features, self._ridge(blind, ops), self._ridge(x, ops), strict=False)
        ]
        held, whole = (self._trees(blind, ridge, one) for one in (ArrayOps(n_rows, fold), ops))
        return ridge + [np.where(context.split.in_folds, *pair) for pair in zip(held, whole, strict=True)]

    @cached_property
    def _scalers(self) -> Scalers:
        return Scalers(self.scales)

    @cached_property
    def _kept_scalers(self) -> Scalers:
        return Scalers([self.scales[k] for k in self.kept])

    @cached_property
    def _input_scalers(self) -> tuple[Scalers, Scalers, Scalers]:
        """Of the numbers that the network reads, of those among them that it embeds, and of the constrained ones."""
        scales = [self.scales[k] for k in self._graded] + self.oof_scales
        embedded = [scale for scale in scales if len(scale.knots) > 2]
        return Scalers(scales), Scalers(embedded), Scalers([self.scales[k] for k in self._constrained])

    @property
    def _constrained(self) -> list[int]:
        return [self.numbers.index(one.name) for one in self.constraints]

    def _blinded(self, x: list[Any], ops: ArrayOps) -> list[Any]:
        """A missing value stays missing."""
        usual = {k: ops.constant(np.array([self.scales[k].median])) for k in self._constrained}
        return [0 * one + usual[k] if k in usual else one for k, one in enumerate(x)]

    def _ridge(self, x: list[Any], ops: ArrayOps) -> list[Any]:
        return (
            []
            if self.ridge is None
            else [ops.product(ops.transform(self._scalers, ops.stack(x)), self.ridge.coefficients[:, None])[:, 0]]
        )

    def _trees(self, x: list[Any], ridge: list[Any], ops: ArrayOps) -> list[Any]:
        scaled = self._scaled(x, ops) if self.oblique_columns or self.deep_forest else None
        tree_x = trees.with_diagonals(ops.stack([x[k] for k in self.kept] + ridge), scaled, self.oblique_columns, ops)
        boosted = [ops.trees(number, forest, tree_x) for number, forest in enumerate(self.forests)]
        return (
            boosted if self.deep_forest is None else [*boosted, ops.trees(len(self.forests), self.deep_forest, scaled)]
        )

    def _scaled(self, x: list[Any], ops: ArrayOps) -> Any:
        return ops.transform(self._kept_scalers, ops.stack([x[k] for k in self.kept]))

    def prepare(self, rows: Rows, without: np.ndarray | None = None) -> Inputs:
        return self.compute(rows.values, ArrayOps(rows.n, without))

    def compute(self, values: dict[str, Any], ops: ArrayOps) -> Inputs:
        x = self._features(values, ops)
        blind = self._blinded(x, ops)
        ridge = self._ridge(blind, ops)
        return self._inputs(values, x, ridge + self._trees(blind, ridge, ops), ops)

    @property
    def _input_sizes(self) -> tuple[int, list[int], list[int]]:
        """The number of unembedded inputs, each embedded number's bins, and each embedded category's levels."""
        scales = self._input_scalers[0].each
        tables = [table for _, table in self._kept_categories]
        n_flags = sum(scale.has_gaps for scale in scales) + sum(len(t) - 1 for t in tables if self.has_flags(t))
        n_bins = [len(scale.knots) - 1 for scale in scales if len(scale.knots) > 2]
        n_levels = [len(table) for table in tables if not self.has_flags(table)]
        return 1 + len(scales) + n_flags, n_bins, n_levels

    def embedding(self, n_members: int, training: bool) -> "Embedding":
        from tailwise._encoders.table.modules import TableEmbedding

        embedding = TableEmbedding(n_members, *self._input_sizes, self.sizes)
        embedding.from_trees = self._from_trees
        return embedding

    @property
    def _from_trees(self) -> list[int]:
        """Trees' predictions are the last of the numbers, both as they are and embedded."""
        n_plain, n_bins, _ = self._input_sizes
        of_trees = self.oof_scales[self.ridge is not None :]
        n_embedded = self.sizes.d_number * sum(len(scale.knots) > 2 for scale in of_trees)
        plain_end = 1 + len(self._input_scalers[0].each)
        embedded_end = n_plain + self.sizes.d_number * len(n_bins)
        return [*range(plain_end - len(of_trees), plain_end), *range(embedded_end - n_embedded, embedded_end)]

    def embedder(self, n_members: int, weights: Weights) -> Embed:
        return EmbeddingTables.of(weights, n_members, *self._input_sizes[1:], self.sizes)

    def _monotone(self, n_shifts: int) -> MonotoneShift:
        n_bins = [len(self.scales[k].knots) - 1 for k in self._constrained]
        return MonotoneShift(n_shifts, [one.sign for one in self.constraints], n_bins, self.sizes.n_bins)

    def shift(self, n_members: int, width: int, n_shifts: int) -> "Module | None":
        from tailwise._encoders.table.modules import ShiftModule

        return ShiftModule(self._monotone(n_shifts), n_members, width) if self.constraints else None

    def shifter(self, n_shifts: int, weights: Weights) -> Shift | None:
        if not self.constraints:
            return None
        values = {name: x.astype(float) for name, x in (weights | self._monotone(n_shifts).constants()).items()}
        return lambda inputs, features: monotone_shifts(values, n_shifts, inputs, features, slice(None))

    def ood_features(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        ops = ArrayOps(rows.n)
        pairs = list(zip(self.scales, self._features(rows.values, ops), strict=True))
        excesses: list[np.ndarray] = [np.zeros(rows.n)]
        for scale, values in pairs[: len(self.numbers)]:
            excesses.append(np.abs(scale.excess(values)) + np.isnan(values) * (0 if scale.has_gaps else 0.5))
        for name, table in zip(self.categories, self.means, strict=True):
            excesses.append((rows.values[name] < 0) * (2.0 if self.has_flags(table) else 0.1))
        return ops.stack([scale.normal_score(values) for scale, values in pairs]), np.max(excesses, axis=0)

    def has_flags(self, means: np.ndarray) -> bool:
        """Whether the category with this table of means has few enough levels for a flag each."""
        return len(means) - 1 <= self.sizes.few_levels

    @property
    def _first_category(self) -> int:
        return len(self.numbers) + 3 * len(self.dates)

    @cached_property
    def _graded(self) -> list[int]:
        """The kept features that the network reads as numbers. It reads a category of few levels as flags alone."""
        first = self._first_category
        return [k for k in self.kept if k < first or not self.has_flags(self.means[k - first])]

    @property
    def _kept_categories(self) -> list[tuple[str, np.ndarray]]:
        pairs = enumerate(zip(self.categories, self.means, strict=True), self._first_category)
        return [pair for position, pair in pairs if self.ridge is None or position in self.kept]

    def _features(self, values: dict[str, Any], ops: ArrayOps) -> list[Any]:
        ranks = {one.name: ops.constant(one.ranks) for one in self.constraints if one.ranks is not None}
        columns = [ranks[name][values[name]] if name in ranks else values[name] for name in self.numbers]
        columns += [part for name in self.dates for part in ops.calendar(values[name])]
        return columns + [ops.constant(x)[values[name]] for name, x in zip(self.categories, self.means, strict=True)]

    def _inputs(self, values: dict[str, Any], x: list[Any], oof_features: list[Any], ops: ArrayOps) -> Inputs:
        scalers, of_embedded, of_constrained = self._input_scalers
        scales = scalers.each
        blind = self._blinded(x, ops)
        graded = [blind[k] for k in self._graded] + oof_features
        plain = [ops.constant(np.zeros(1)).repeat(ops.n_rows)]  # so that a table with no usable column has an input
        plain += [ops.transform(scalers, ops.stack(graded))] if scales else []
        plain += [column != column for scale, column in zip(scales, graded, strict=True) if scale.has_gaps]  # is NaN
        embedded = [column for scale, column in zip(scales, graded, strict=True) if len(scale.knots) > 2]
        positions = [ops.positions(of_embedded, ops.stack(embedded))] if embedded else []
        levels = []
        offset = 0
        for name, table in self._kept_categories:
            if self.has_flags(table):
                plain.append(values[name][:, None] == ops.constant(np.arange(len(table) - 1)))
            else:
                levels.append(offset + values[name] % len(table))
                offset += len(table)
        inputs = {"plain": ops.table(plain, np.float32), "positions": ops.table(positions, np.float32)}
        if self.constraints:
            constrained = ops.stack([x[k] for k in self._constrained])
            inputs["places"] = ops.table([ops.positions(of_constrained, constrained)], np.float32)
            inputs["lines"] = ops.table([ops.transform(of_constrained, constrained)], np.float32)
        return inputs | {"levels": ops.table(levels, np.int64)}
