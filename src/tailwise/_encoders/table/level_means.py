"""The shrunken mean label of each level of a category."""

import numpy as np

from tailwise._encoders.base import EncoderContext


def level_means(codes: np.ndarray, n_levels: int, context: EncoderContext) -> tuple[np.ndarray, np.ndarray]:
    """A table with one more entry for unknown levels, and each training row's mean from the other folds."""
    is_train = context.fold >= 0
    places = codes % (n_levels + 1)

    def sums(rows: np.ndarray) -> np.ndarray:
        weight = context.weight[rows]
        return np.array([np.bincount(places[rows], part, n_levels + 1) for part in (weight, weight * context.y[rows])])

    mass, total = everything = sums(is_train)
    y = context.y[is_train].astype(float)
    weight = context.weight[is_train]
    # Shrink as a random effect does, by the ratio of the variance within levels to that between them.
    within = weight @ (y - (total / mass.clip(1e-12))[places[is_train]]) ** 2 / max(len(y) - (mass > 0).sum(), 1)
    prior = max(within / max(np.average(y * y, weights=weight) - within, 1e-4 * within, 1e-12), 0.1)

    table = total / (mass + prior)
    out_of_fold = table[places]
    for fold in np.unique(context.fold[is_train]):
        held = context.fold == fold
        other_mass, other_total = everything - sums(held)
        out_of_fold[held] = (other_total / (other_mass + prior))[places[held]]
    return table, out_of_fold
