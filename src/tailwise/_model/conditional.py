"""Predictions for rows whose values are known to have passed some point."""

import numpy as np

from tailwise._model.output import EnsembleOutput, Uncertainty
from tailwise._utils import InputError, offenders
from tailwise.distributions import Distribution
from tailwise.distributions._core import LEAST_MASS


def given_above(output: EnsembleOutput, above: np.ndarray, name: str) -> tuple[Distribution, Uncertainty]:
    """NaN sets no condition. A member counts by the chance that it gave a row of coming so far."""
    above = np.where(np.isnan(above), -np.inf, above)
    chances = output.members.sf(above[:, None])
    if (impossible := ~(chances.mean(1) > 1e3 * LEAST_MASS)).any():
        raise InputError(
            f"the model must give each row a chance of passing {name!r}, but {offenders(impossible, above, 'too far')}."
        )
    distribution = output.watched.given(above=above)
    is_possible = chances > 1e3 * LEAST_MASS
    means = output.members.given(above=np.where(is_possible, above[:, None], -np.inf)).mean()
    shares = chances * is_possible / chances.sum(1, keepdims=True)
    epistemic = (shares * (means - (shares * means).sum(1, keepdims=True)) ** 2).sum(1)
    total = distribution.var()
    return distribution, Uncertainty((total - epistemic).clip(0), epistemic, total)
