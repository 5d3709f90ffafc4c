"""How well a score tells out-of-distribution rows from ordinary ones."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

from tailwise.metrics._arrays import as_vectors


def _pooled(ordinary: ArrayLike, strange: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """Which rows are out-of-distribution, and the scores' ranks, which are finite even where a variance is not."""
    (usual,) = as_vectors(ordinary=ordinary)
    (unusual,) = as_vectors(strange=strange)
    return np.repeat([0, 1], [len(usual), len(unusual)]), scipy.stats.rankdata(np.concatenate([usual, unusual]))


def auroc(ordinary: ArrayLike, strange: ArrayLike) -> float:
    """The probability that an out-of-distribution row scores higher than an ordinary one.

    Parameters
    ----------
    ordinary : array-like
        The scores of ordinary rows, such as their `ood_score`.
    strange : array-like
        The scores of out-of-distribution rows.

    Returns
    -------
    float
        1 is perfect, and 0.5 is a random guess.
    """
    from sklearn.metrics import roc_auc_score

    return float(roc_auc_score(*_pooled(ordinary, strange)))


def aupr(ordinary: ArrayLike, strange: ArrayLike) -> float:
    """The average precision in finding the out-of-distribution rows.

    Parameters
    ----------
    ordinary : array-like
        The scores of ordinary rows, such as their `ood_score`.
    strange : array-like
        The scores of out-of-distribution rows.

    Returns
    -------
    float
        From 0 to 1. Higher is better.
    """
    from sklearn.metrics import average_precision_score

    return float(average_precision_score(*_pooled(ordinary, strange)))


def fpr80(ordinary: ArrayLike, strange: ArrayLike) -> float:
    """The false positive rate at the highest threshold that finds 80% of the out-of-distribution rows.

    Parameters
    ----------
    ordinary : array-like
        The scores of ordinary rows, such as their `ood_score`.
    strange : array-like
        The scores of out-of-distribution rows.

    Returns
    -------
    float
        From 0 to 1. Lower is better.
    """
    is_strange, scores = _pooled(ordinary, strange)
    threshold = -np.quantile(-scores[is_strange == 1], 0.8, method="inverted_cdf")
    return float((scores[is_strange == 0] >= threshold).mean())
