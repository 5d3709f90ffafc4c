"""The shrunken mean label of each level of a category."""

import numpy as np

from tailwise._encoders.base import Lesson


def level_means(codes: np.ndarray, n_levels: int, lesson: Lesson) -> tuple[np.ndarray, np.ndarray]:
    """A table with one more entry for unknown levels, and each training row's mean from the other folds."""
    taught, places = lesson.fold >= 0, codes % (n_levels + 1)

    def sums(rows: np.ndarray) -> np.ndarray:
        weight = lesson.weight[rows]
        return np.array([np.bincount(places[rows], part, n_levels + 1) for part in (weight, weight * lesson.y[rows])])

    mass, total = everything = sums(taught)
    y, weight = lesson.y[taught].astype(float), lesson.weight[taught]
    # Shrink as a random effect does, by the ratio of the variance within levels to that between them.
    within = weight @ (y - (total / mass.clip(1e-12))[places[taught]]) ** 2 / max(len(y) - (mass > 0).sum(), 1)
    prior = max(within / max(np.average(y * y, weights=weight) - within, 1e-4 * within, 1e-12), 0.1)

    table = total / (mass + prior)
    unseen = table[places]
    for fold in np.unique(lesson.fold[taught]):
        held = lesson.fold == fold
        other_mass, other_total = everything - sums(held)
        unseen[held] = (other_total / (other_mass + prior))[places[held]]
    return table, unseen
