"""The shrunken mean label of each level of a category."""

import numpy as np

from tailwise._data.columns.column import FEW_LEVELS
from tailwise._data.observations import Observations
from tailwise._encoders.base import EncoderContext

_BACKFITS = 3


def level_means(
    codes: list[np.ndarray], n_levels: list[int], context: EncoderContext
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each category, a table with one more entry for unknown levels, and each row's mean out of fold."""
    levels = [column % (n + 1) for column, n in zip(codes, n_levels, strict=True)]

    def tables(rows: np.ndarray) -> list[np.ndarray]:
        return _effects([column[rows] for column in levels], n_levels, context.observations[rows])

    means = [(table, table[column]) for table, column in zip(tables(context.split.in_folds), levels, strict=True)]
    for train, validation in context.split.folds:
        for table, column, (_, out_of_fold) in zip(tables(train), levels, means, strict=True):
            out_of_fold[validation] = table[column[validation]]
    return means


def _effects(levels: list[np.ndarray], n_levels: list[int], observed: Observations) -> list[np.ndarray]:
    """Categories of many levels are backfitted, since a rare level's few rows are mostly the others' effects."""
    y = observed.y.astype(float)
    tables = [_shrunken(column, n, y, observed.weight) for column, n in zip(levels, n_levels, strict=True)]
    many = [k for k, n in enumerate(n_levels) if n > FEW_LEVELS]
    if len(many) > 1:
        residuals = y.copy()
        for k in many:
            tables[k] = np.zeros_like(tables[k])
        for k in sorted(many, key=n_levels.__getitem__) * _BACKFITS:  # a region before the towns within it
            residuals += tables[k][levels[k]]
            tables[k] = _shrunken(levels[k], n_levels[k], residuals, observed.weight)
            residuals -= tables[k][levels[k]]
    return tables


def _shrunken(levels: np.ndarray, n_levels: int, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """As a random effect is, by the ratio of the variance within levels to that between them."""
    mass, total = (np.bincount(levels, terms, n_levels + 1) for terms in (weight, weight * y))
    within = weight @ (y - (total / mass.clip(1e-12))[levels]) ** 2 / max(len(y) - (mass > 0).sum(), 1)
    prior = max(within / max(np.average(y * y, weights=weight) - within, 1e-4 * within, 1e-12), 0.1)
    return total / (mass + prior)
