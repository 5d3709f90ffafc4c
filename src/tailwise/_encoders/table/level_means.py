"""The shrunken mean label of each level of a category."""

import numpy as np

from tailwise._encoders.base import EncoderContext


def level_means(codes: np.ndarray, n_levels: int, context: EncoderContext) -> tuple[np.ndarray, np.ndarray]:
    """A table with one more entry for unknown levels, and each row's mean from its fold's training rows."""
    levels = codes % (n_levels + 1)

    def sums(rows: np.ndarray) -> list[np.ndarray]:
        part = context.observations[rows]
        return [np.bincount(levels[rows], terms, n_levels + 1) for terms in (part.weight, part.weight * part.y)]

    usable = context.split.in_folds
    mass, total = sums(usable)
    y = context.observations.y[usable].astype(float)
    weight = context.observations.weight[usable]
    # Shrink as a random effect does, by the ratio of the variance within levels to that between them.
    within = weight @ (y - (total / mass.clip(1e-12))[levels[usable]]) ** 2 / max(len(y) - (mass > 0).sum(), 1)
    prior = max(within / max(np.average(y * y, weights=weight) - within, 1e-4 * within, 1e-12), 0.1)
    table = total / (mass + prior)
    out_of_fold = table[levels]
    for train, validation in context.split.folds:
        mass, total = sums(train)
        out_of_fold[validation] = (total / (mass + prior))[levels[validation]]
    return table, out_of_fold
