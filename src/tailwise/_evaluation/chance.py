"""The sampling error of a total, and of a count of rows in the tail.

A total's variance may be infinite, and one label may be most of it. So the labels are also summed with each one capped
at a far quantile of its own distribution. That sum has a known mean and a finite variance, however long the tail.

A standard error is the larger of the one that the model predicts and the one that its residuals show. The first is
too small when the sample holds a huge label, and the second when it holds none.
"""

import math
from collections.abc import Mapping

import numpy as np
from scipy.special import betainc

from tailwise._math.xp import Array
from tailwise.distributions import Distribution
from tailwise.distributions._core import Core

_CAPPED_SHARE = 0.01
# No distribution passes its mean by 5 × 2.58 deviations more than 0.6% of the time, by Cantelli's inequality.
_MOST_DEVIATIONS = 5


def total_terms(
    y: np.ndarray, distribution: Distribution, mean: np.ndarray, variance: np.ndarray, zero_share: float
) -> dict[str, np.ndarray]:
    cap, capped_mean, capped_variance = capped_moments(distribution, zero_share)
    terms = {}
    for name, labels, means, variances in (
        ("total", y, mean, variance),
        ("capped", np.minimum(y, cap), capped_mean, capped_variance),
    ):
        terms[f"{name}_observed"] = labels
        terms[f"{name}_predicted"] = means
        terms[f"{name}_variance"] = np.where(np.isnan(variances), np.inf, variances)
        terms[f"{name}_square"] = (means - labels) ** 2
    return terms


def capped_moments(distribution: Distribution, zero_share: float) -> np.ndarray:
    """The caps, and the mean and the variance of the capped labels, as (3, rows)."""
    # A share of the labels that are not zero, since the 99% quantile of a rare event is 0.
    tail = _CAPPED_SHARE * max(1 - zero_share, 1e-6)
    return distribution._apply(np.full((3, 1), tail), _capped_moments)


def _capped_moments(part: Core, tail: Array) -> Array:
    """The quantile c with this much beyond it, and the mean and variance of min(Y, c), as (n, 3)."""
    cap = part._ppf(1 - tail[:, :1])
    _, first, second = part._partial(part._full(-math.inf), cap, cap, 2)
    return np.concat([cap, cap + first, (second - first * first).clip(min=0)], 1)


def totals(sums: Mapping[str, float]) -> dict[str, dict[str, float]]:
    """From the sums of `total_terms`. z is the predicted total less the observed one, in standard errors."""

    def total(name: str) -> dict[str, float]:
        predicted = float(sums[f"{name}_predicted"])
        observed = float(sums[f"{name}_observed"])
        # An observed total may be low because no large label occurred, so it is judged with the full variance. A high
        # one is judged with the capped variance or its own squared residuals.
        expected = sums[f"{name}_variance" if predicted > observed else "capped_variance"]
        error = math.sqrt(max(expected, sums[f"{name}_square"]))
        if allowed := sums[f"{name}_variance"]:  # or an impossible label would inflate its own standard error
            error = min(error, _MOST_DEVIATIONS * math.sqrt(allowed))
        z = (predicted - observed) / error if 0 < error < math.inf else 0.0
        return {"predicted": predicted, "observed": observed, "z": z}

    return {"total": total("total"), "capped_total": total("capped")}


def chance_of_at_least(count: float, n_rows: float, share: float) -> float:
    """The binomial's upper tail, for a count that need not be whole."""
    return float(betainc(count, max(n_rows - count, 0) + 1, share)) if count > 0 else 1.0
