"""Common and rare labels apart."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tailwise._data.target.histogram import REGIONS, Histogram
from tailwise._utils import InputError
from tailwise.distributions import Distribution
from tailwise.metrics._arrays import as_vectors, binned


def regions(
    y: ArrayLike, y_train: ArrayLike, *, edges: ArrayLike | None = None, thresholds: tuple[float, float] | None = None
) -> np.ndarray:
    """Each label's region, "many", "medium" or "few", by how many training labels share its bin.

    By default the bins adapt to the labels. The emptiest are "few" up to 5% of the training rows, and "medium" up to
    20%. `thresholds=(20, 100)` gives the papers' rule: "few" under 20 rows, and "many" over 100.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The labels.
    y_train : array-like
        The training labels.
    edges : array-like, default=None
        The edges of the bins. None gives about 50 that adapt to the labels.
    thresholds : (float, float), default=None
        A bin with fewer rows than the first is "few", and one with more than the second is "many".

    Returns
    -------
    ndarray of str of shape (rows,)
        Each label's region.
    """
    (labels,) = as_vectors(y=y)
    (known,) = as_vectors(y_train=y_train)
    histogram = Histogram.fit(known)
    bins = histogram.bin(labels)
    counts = histogram.counts
    if edges is not None:
        bins = binned(labels, edges)
        counts = np.bincount(binned(known, edges), minlength=np.size(edges) - 1)
    if thresholds is None:
        return Histogram(0.0, 1.0, counts).regions()[bins]
    return np.array(REGIONS)[(counts <= thresholds[1]).astype(int) + (counts < thresholds[0])][bins]


def by_region(metric: Callable[..., float], region: ArrayLike, *arguments: Any, **options: Any) -> dict[str, float]:
    """A score for all rows and for each region, as in `by_region(mae, regions(y, y_train), y, prediction)`.

    Each argument is an array or a distribution, with an entry for each row. A region with no rows scores NaN.

    Parameters
    ----------
    metric : callable
        A score from this module.
    region : array-like of str
        As `regions` gives it.
    *arguments : array-like or Distribution
        The score's arguments.
    **options : dict
        Its keyword arguments, which are passed whole.

    Returns
    -------
    dict of float
        With the keys "all", "many", "medium" and "few".

    Examples
    --------
    >>> from tailwise import metrics
    >>> metrics.by_region(metrics.mae, ["many", "medium", "few"], [1, 2, 9], [1, 3, 4])
    {'all': 2.0, 'many': 0.0, 'medium': 1.0, 'few': 5.0}
    """
    names = np.asarray(region)
    columns = [given if isinstance(given, Distribution) else np.asanyarray(given) for given in arguments]
    if any(column.shape[:1] != names.shape for column in columns):
        raise InputError(f"every argument must have the {len(names):,} rows that the regions have.")
    picks = {"all": np.ones(len(names), bool)} | {name: names == name for name in REGIONS}
    return {
        name: metric(*(column[rows] for column in columns), **options) if rows.any() else np.nan
        for name, rows in picks.items()
    }
