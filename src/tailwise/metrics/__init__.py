"""Scores of predictions: functions of arrays and distributions. Labels come first.

A NaN among the labels is an error, never skipped. `by_region` gives any score for common and rare labels apart.
"""

from tailwise.metrics._means import balance, deviance, gini
from tailwise.metrics._ood import aupr, auroc, fpr80
from tailwise.metrics._point import balanced_mae, mae, pearson, pinball, rmse
from tailwise.metrics._probabilistic import coverage, crps, log_score, pit, uce, width
from tailwise.metrics._regions import by_region, regions

__all__ = [
    "aupr",
    "auroc",
    "balance",
    "balanced_mae",
    "by_region",
    "coverage",
    "crps",
    "deviance",
    "fpr80",
    "gini",
    "log_score",
    "mae",
    "pearson",
    "pinball",
    "pit",
    "regions",
    "rmse",
    "uce",
    "width",
]
