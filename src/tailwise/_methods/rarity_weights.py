"""The methods' weights as a NumPy array, for any estimator that takes `sample_weight`."""

import numpy as np
from numpy.typing import ArrayLike

from tailwise._data.columns.schema import as_numbers, as_series
from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._data.validation import check_labels
from tailwise._methods.recipe import assemble, parts_of
from tailwise._utils import InputError


def rarity_weights(y: ArrayLike, method: str = "sqinv") -> np.ndarray:
    """A weight for each label, higher for rare ones, with a mean of 1. The unit of y makes no difference.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The training labels.
    method : {"sqinv", "inv", "denseweight", "sqinv+lds", "inv+lds"}, default="sqinv"
        How a label's frequency becomes its weight.

    Returns
    -------
    ndarray of shape (rows,)
        For any estimator's `sample_weight`.

    Examples
    --------
    >>> from tailwise import rarity_weights
    >>> rarity_weights([1, 1, 1, 1, 9]).round(2).tolist()
    [0.83, 0.83, 0.83, 0.83, 1.67]
    """
    labels = as_numbers(as_series(y, "y", len(np.atleast_1d(y))))
    if not len(labels):
        raise InputError("y is empty.")
    check_labels(labels, "y", "continuous", (None, None))
    weighting = assemble(parts_of(method, TargetStats.fit(Observations.of(labels), "continuous"))).weighting
    if weighting is None:
        raise InputError(f"method {method!r} has no weights. Use sqinv, inv, denseweight, sqinv+lds or inv+lds.")
    return weighting.table(Observations.of(labels))(labels)
