"""Scores of predictions: plain functions over arrays and distributions. Labels come first.

A NaN among the labels is an error, never skipped. `by_region` gives any score for common and rare labels apart.
"""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import average_precision_score, roc_auc_score

from tailwise._data.target.histogram import REGIONS, Histogram
from tailwise._utils.errors import InputError, choices, offenders
from tailwise.distributions import Distribution
from tailwise.metrics._pit import pit_bounds

__all__ = [
    "aupr",
    "auroc",
    "balanced_mae",
    "by_region",
    "coverage",
    "crps",
    "fpr80",
    "log_score",
    "mae",
    "pearson",
    "pit",
    "regions",
    "rmse",
    "uce",
    "width",
]


def _vectors(**given: ArrayLike) -> list[np.ndarray]:
    vectors = []
    for name, values in given.items():
        array = np.asarray(values, dtype=float)
        if array.ndim == 0 or array.shape[1:] not in ((), (1,)) or not len(array):
            raise InputError(f"{name} must hold one value for each row, but its shape is {array.shape}.")
        if (absent := np.isnan(array.ravel())).any():
            raise InputError(f"in {name}, {offenders(absent, array.ravel(), 'NaN')}. Leave those rows out first.")
        vectors.append(array.ravel())
    if len({len(vector) for vector in vectors}) > 1:
        raise InputError(f"{' and '.join(given)} must be equally long, but have {[len(v) for v in vectors]} rows.")
    return vectors


def _labels(y: ArrayLike, distribution: Distribution) -> np.ndarray:
    (labels,) = _vectors(y=y)
    if distribution.shape not in ((), labels.shape):
        raise InputError(f"y has {len(labels):,} rows, but the distribution's shape is {distribution.shape}.")
    return labels


def mae(y: ArrayLike, prediction: ArrayLike) -> float:
    """The mean absolute error."""
    return float(np.abs(np.subtract(*_vectors(y=y, prediction=prediction))).mean())


def rmse(y: ArrayLike, prediction: ArrayLike) -> float:
    """The root of the mean squared error."""
    return float(np.sqrt(np.square(np.subtract(*_vectors(y=y, prediction=prediction))).mean()))


def pearson(y: ArrayLike, prediction: ArrayLike) -> float:
    """The correlation, from −1 to 1. It is NaN where either side is constant."""
    labels, points = _vectors(y=y, prediction=prediction)
    return float(np.corrcoef(labels, points)[0, 1]) if np.ptp(labels) and np.ptp(points) else np.nan


def balanced_mae(y: ArrayLike, prediction: ArrayLike, edges: ArrayLike | None = None) -> float:
    """The mean over the target's bins of each bin's MAE. By default the bins adapt to `y`."""
    labels, points = _vectors(y=y, prediction=prediction)
    bins = Histogram.fit(labels).bin(labels) if edges is None else _binned(labels, edges)
    return float(np.mean([mean for _, mean in _bin_means(bins, np.abs(labels - points))]))


def log_score(y: ArrayLike, distribution: Distribution) -> float:
    """The mean negative log mass, or log density, of the labels. Lower is better."""
    return float(-distribution.logpdf(_labels(y, distribution)).mean())


def crps(y: ArrayLike, distribution: Distribution) -> float:
    """The mean continuous ranked probability score, in the unit of y. For a point forecast it is the MAE."""
    return float(distribution.crps(_labels(y, distribution)).mean())


def coverage(y: ArrayLike, lower: ArrayLike, upper: ArrayLike) -> float:
    """The share of labels within their intervals, ends included."""
    labels, low, high = _vectors(y=y, lower=lower, upper=upper)
    return float(((labels >= low) & (labels <= high)).mean())


def width(lower: ArrayLike, upper: ArrayLike) -> float:
    """The intervals' mean width."""
    return float(np.subtract(*_vectors(upper=upper, lower=lower)).mean())


def pit(y: ArrayLike, distribution: Distribution, random_state: int | np.random.Generator | None = 0) -> np.ndarray:
    """Each label's place in its distribution: uniform for a calibrated model. It is randomised for counts."""
    low, high = pit_bounds(_labels(y, distribution), distribution)
    return low + (high - low) * np.random.default_rng(random_state).random(len(low))


def uce(
    y: ArrayLike,
    prediction: ArrayLike,
    distribution: Distribution,
    against: Literal["deviation", "sd"] = "deviation",
) -> float:
    """The uncertainty calibration error: how far the MAE is from the one foretold, over ten bins of the latter.

    What is foretold is the distribution's mean absolute deviation from the prediction. "sd" takes its standard
    deviation, as the UVOTE paper does. A perfect Laplace then scores 0.41 × MAE, and overconfidence is rewarded.
    """
    if against not in ("deviation", "sd"):
        raise InputError(f"against cannot be {against!r}. {choices(against, ('deviation', 'sd'))}")
    labels, points = _vectors(y=_labels(y, distribution), prediction=prediction)
    foretold = distribution._deviation(points) if against == "deviation" else distribution.std()
    return _uce(np.abs(labels - points), np.broadcast_to(foretold, labels.shape))


def _uce(error: np.ndarray, foretold: np.ndarray) -> float:
    bins = _binned(foretold, np.linspace(foretold.min(), foretold.max(), 11))
    return float(sum(size * abs(gap) for size, gap in _bin_means(bins, error - foretold)) / len(error))


def _binned(values: np.ndarray, edges: ArrayLike) -> np.ndarray:
    return np.digitize(values, np.asarray(edges)[1:-1])


def _bin_means(bins: np.ndarray, values: np.ndarray) -> list[tuple[int, float]]:
    return [
        (size, total / size) for size, total in zip(np.bincount(bins), np.bincount(bins, values), strict=True) if size
    ]


def regions(
    y: ArrayLike, y_train: ArrayLike, *, edges: ArrayLike | None = None, thresholds: tuple[float, float] | None = None
) -> np.ndarray:
    """Each label's region, "many", "medium" or "few", by how many training labels share its bin.

    By default the bins adapt to the labels. The emptiest are "few" up to 5% of the training rows, and "medium" up to
    20%. `thresholds=(20, 100)` gives the papers' rule: "few" under 20 rows, and "many" over 100.
    """
    (labels,) = _vectors(y=y)
    (known,) = _vectors(y_train=y_train)
    histogram = Histogram.fit(known)
    bins = histogram.bin(labels)
    counts = histogram.counts
    if edges is not None:
        bins = _binned(labels, edges)
        counts = np.bincount(_binned(known, edges), minlength=np.size(edges) - 1)
    if thresholds is None:
        return Histogram(0.0, 1.0, counts).regions()[bins]
    return np.array(REGIONS)[(counts <= thresholds[1]).astype(int) + (counts < thresholds[0])][bins]


def by_region(metric: Callable[..., float], region: ArrayLike, *arguments: Any, **options: Any) -> dict[str, float]:
    """A score for all rows and for each region, as in `by_region(mae, regions(y, y_train), y, prediction)`.

    Each argument is an array or a distribution, with an entry for each row. A region with no rows scores NaN.
    """
    names = np.asarray(region)
    columns = [given if isinstance(given, Distribution) else np.asarray(given) for given in arguments]
    if any(column.shape[:1] != names.shape for column in columns):
        raise InputError(f"every argument must have the {len(names):,} rows that the regions have.")
    picks = {"all": np.ones(len(names), bool)} | {name: names == name for name in REGIONS}
    return {
        name: metric(*(column[rows] for column in columns), **options) if rows.any() else np.nan
        for name, rows in picks.items()
    }


def _pooled(ordinary: ArrayLike, strange: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    (usual,) = _vectors(ordinary=ordinary)
    (unusual,) = _vectors(strange=strange)
    return np.repeat([0, 1], [len(usual), len(unusual)]), np.concatenate([usual, unusual])


def auroc(ordinary: ArrayLike, strange: ArrayLike) -> float:
    """The chance that a strange row scores higher than an ordinary one."""
    return float(roc_auc_score(*_pooled(ordinary, strange)))


def aupr(ordinary: ArrayLike, strange: ArrayLike) -> float:
    """The average precision in finding the strange rows."""
    return float(average_precision_score(*_pooled(ordinary, strange)))


def fpr80(ordinary: ArrayLike, strange: ArrayLike) -> float:
    """The share of ordinary rows flagged at the highest threshold that finds 80% of the strange ones."""
    is_strange, scores = _pooled(ordinary, strange)
    threshold = -np.quantile(-scores[is_strange == 1], 0.8, method="inverted_cdf")
    return float((scores[is_strange == 0] >= threshold).mean())
