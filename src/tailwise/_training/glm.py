"""Cross-fitting a generalised linear model to labels that may be censored, within any constraints."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from tailwise._data.columns.column import Column
from tailwise._data.splitters import Split
from tailwise._encoders.base import Inputs
from tailwise._encoders.table.arrays import ArrayOps
from tailwise._encoders.table.linear import Design, LinearModel
from tailwise._encoders.table.scales import NumericScaler
from tailwise._math import xp
from tailwise._math.glm import InverseLink, Labels, fit_glm, fit_signed_glm, mean_of
from tailwise._math.working_residuals import working_residuals
from tailwise._training.data import FitData
from tailwise._utils.deadline import Deadline

HIDDEN_SHARE = 0.04
"""Of labels that are censored or truncated, by which the rest say little of the total or of the noise's shape."""
_MAX_FLAGS = 1000
_MAX_FOR_SPREAD = 40  # columns
_MAX_SQUARE = 12.0  # times the mean square, so that one wild label cannot set the spread's slopes


class Response(NamedTuple):
    """What is regressed. The arrays have an entry for each of the fit's rows."""

    labels: np.ndarray
    """(3, rows): each label, and the least and the greatest value that it allows."""
    precision: np.ndarray
    """What a row's exposure makes it worth. With 0 it is left out."""
    inverse: InverseLink
    power: float = 0.0
    """The variance goes as this power of the mean."""
    shift_unit: float = 1.0
    """How far the linear predictor moves for each 1 of the constrained columns' shift."""
    adapts: bool = False
    """Whether the fit is to follow the shape of the noise, and so give a centre that need not be the mean."""


def label_ends(data: FitData, support_low: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The labels, and the least and the greatest value that each allows. One on a bound allows all beyond it."""
    observed = data.for_training(data.observations)
    y = observed.y
    low, high = (np.where(observed.is_exact, y, end) for end in observed.ends)
    least, most = data.target.bounds
    low = np.where(low <= least, -np.inf, low) if least is not None and least > support_low else low
    return y, low, high if most is None else np.where(high >= most, np.inf, high)


def choose_design(data: FitData, columns: Sequence[Column], rows: np.ndarray, logs: bool) -> Design:
    """With `logs`, a column that is skewed and never negative is read by its log."""

    def scale(values: np.ndarray) -> NumericScaler:
        known = values[~np.isnan(values)]
        is_skewed = logs and len(np.unique(known)) > 2 and known.min() >= 0 and scipy.stats.skew(known) > 1
        return NumericScaler.logarithmic(values) if is_skewed else NumericScaler.linear(values)

    numbers = [column.name for column in columns if column.kind != "category"]
    most = max(_MAX_FLAGS // max(len(columns) - len(numbers), 1), 8)
    n_flags = {column.name: min(len(column.levels), most) for column in columns if column.kind == "category"}
    return Design(numbers, [scale(data.rows.values[name][rows]) for name in numbers], n_flags)


@dataclass(frozen=True)
class GLMTrainer:
    data: FitData
    design: Design
    response: Response
    deadline: Deadline
    most_rows: int | None = None
    """A fit takes a sample of this size, if it has more."""

    def _matrix(self, rows: np.ndarray) -> np.ndarray:
        names = [*self.design.numbers, *self.design.n_flags]
        values = {name: self.data.rows.values[name][rows] for name in names}
        return np.ascontiguousarray(self.design.matrix(values, ArrayOps(len(rows))))

    def members(self, model: LinearModel, rows: np.ndarray) -> Inputs:
        return xp.as_tensors(model.members(self._matrix(rows), ArrayOps(len(rows))))

    def cross_fit(self, split: Split, rows: np.ndarray) -> tuple[LinearModel, Inputs]:
        """The model of all training rows, and these rows' members. A held-out row's are out of fold."""
        whole = self.fit(np.flatnonzero(split.in_folds))
        inputs = self.members(whole, rows)
        for train, validation in split.folds if split.members_hold_folds else ():
            places = np.flatnonzero(np.isin(rows, validation))
            for name, tensor in self.members(self.fit(train), rows[places]).items() if len(places) else ():
                inputs[name][places] = tensor
        return whole, inputs

    @cached_property
    def _signs(self) -> np.ndarray:
        signs = {one.name: one.sign for one in self.data.constraints}
        n_columns = self._matrix(np.arange(1)).shape[1]
        return np.pad([signs.get(name, 0.0) for name in self.design.numbers], (0, n_columns))[:n_columns]

    def _sample(self, rows: np.ndarray) -> np.ndarray:
        is_used = self.response.precision[rows] > 0
        rows = rows[is_used] if is_used.any() else rows
        if self.most_rows is None or len(rows) <= self.most_rows:
            return rows
        return np.sort(np.random.default_rng(self.data.seed).choice(rows, self.most_rows, replace=False))

    def _weight(self, rows: np.ndarray) -> np.ndarray:
        """Adding up to the number of independent rows."""
        observed = self.data.observations[rows]
        n_distinct = len(np.unique(np.column_stack([observed.group_codes(), observed.y]), axis=0))
        weight = observed.weight * (self.response.precision[rows] + 1e-300)
        return weight / weight.sum() * observed.effective_weight.sum() * n_distinct / len(rows)

    def fit(self, rows: np.ndarray) -> LinearModel:
        response = self.response
        rows = self._sample(rows)
        x = self._matrix(rows)
        weight = self._weight(rows)
        labels = Labels(*response.labels[:, rows])
        deadline = self.deadline.share(1 / 4)
        signs = self._signs
        fit = fit_signed_glm(x, labels, weight, response.inverse, response.power, lambda: deadline.left > 0, signs)
        if response.adapts:
            working = _working_labels(labels, fit.intercept + (x - fit.centre) @ fit.coefficients, weight)
            again = fit_signed_glm(x, working, weight, "identity", 0, lambda: deadline.left > 0, signs)
            fit = again._replace(squares=fit.squares)
        x = x - fit.centre
        mean = mean_of(fit.intercept + x @ fit.coefficients, response.inverse)
        squares = fit.squares / (1 if response.inverse == "identity" else (mean + 0.05) ** response.power)
        is_free = signs == 0
        of_location = fit.coefficients * is_free
        location = fit.intercept + x @ of_location
        of_spread = is_free * _spread_coefficients(x * is_free, of_location, squares * response.precision[rows], weight)
        reach = (4.0, 3.0) if response.inverse == "exp" else (1e6, 1e6)
        spread = x @ of_spread
        limits = [[location.min() - reach[0], location.max() + reach[1]], [spread.min() - 0.5, spread.max() + 1]]
        directions = np.random.default_rng(self.data.seed).normal(size=(fit.draws.shape[1], self.data.config.n_members))
        directions -= directions.mean(1, keepdims=True)
        coefficients = np.column_stack([of_location, of_spread])
        limits = np.array(limits).tolist()
        linear = LinearModel(
            fit.centre, [fit.intercept, 0.0], coefficients, limits, fit.draws * is_free[:, None], directions
        )
        if is_free.all():
            return linear
        slopes = fit.coefficients[:, None] + fit.draws @ directions
        slopes = slopes * (slopes * signs[:, None] > 0)
        slopes *= (fit.coefficients / np.where(slopes.any(1), slopes.mean(1), np.inf))[:, None]
        shift = x @ (fit.coefficients - of_location)
        ends = (shift.min() - reach[0], shift.max() + reach[1] / 2)
        limits.append([float(end) / response.shift_unit for end in ends])
        return replace(linear, slopes=slopes / response.shift_unit, limits=limits)


def _working_labels(labels: Labels, fitted: np.ndarray, weight: np.ndarray) -> Labels:
    """Censored labels hide the noise's shape, so the more there are, the less is changed."""
    is_exact = labels.low == labels.high
    trust = np.exp(-np.average(~is_exact, weights=weight) / HIDDEN_SHARE)
    residuals = labels.y - fitted
    change = is_exact * trust * (working_residuals(residuals, weight) - residuals)
    return Labels(*(x + change for x in labels))


def _spread_coefficients(x: np.ndarray, location: np.ndarray, squares: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Of the log of the squared residuals' mean, on the location and the columns that matter most to it."""
    coefficients = np.zeros(x.shape[1])
    deviation = (x @ location).std()
    if len(x) < 40 or not squares.any():
        return coefficients
    strongest = np.argsort(-np.abs(location), kind="stable")[: min(_MAX_FOR_SPREAD, len(x) // 20)]
    direction = location / (deviation + 1e-9)
    squares = np.minimum(squares, _MAX_SQUARE * squares.mean())
    columns = np.column_stack([x @ direction, x[:, strongest]])
    fitted = fit_glm(columns, Labels(*[squares / squares.mean()] * 3), weight, "exp", 2, lambda: True).coefficients
    coefficients[strongest] = fitted[1:]
    return coefficients + fitted[0] * direction
