"""The deviance of the predicted means, at a power that suits both the training labels and the scored ones."""

from collections.abc import Mapping

import numpy as np

from tailwise._data.target.stats import TargetStats
from tailwise.metrics._terms import deviance_terms, outside_tweedie, tweedie_power


def is_signed(target: TargetStats) -> bool:
    return target.positive is None and target.zero_share < 1


def _powers(target: TargetStats) -> list[float]:
    """The training labels' own power, then those with wider domains, which a later chunk may turn out to need."""
    power = tweedie_power(signed=is_signed(target), count=target.kind == "count", zeros=target.zero_share > 0)
    return [power, *(wider for wider in (1.5, 0.0) if wider < power)]


def deviance_columns(
    y: np.ndarray, mean: np.ndarray, rival: np.ndarray | None, exposure: np.ndarray | None, target: TargetStats
) -> dict[str, np.ndarray]:
    baseline = target.plain.centre * (np.ones(len(y)) if exposure is None else exposure / target.exposure_unit)
    terms = {}
    for power in _powers(target):
        outside = outside_tweedie(y, power)
        labels = np.where(outside, 1.0, y)
        terms[f"outside {power:g}"] = outside
        terms[f"deviance {power:g}"] = deviance_terms(labels, mean, power)
        terms[f"baseline_deviance {power:g}"] = deviance_terms(labels, baseline, power)
        if rival is not None:
            terms[f"against_deviance {power:g}"] = deviance_terms(labels, rival, power)
            gain = terms[f"against_deviance {power:g}"] - terms[f"deviance {power:g}"]
            terms[f"gain {power:g}_square"] = gain**2
    return terms


def deviance_power(sums: Mapping[str, float], target: TargetStats) -> float:
    """The first whose domain holds every label. It does not depend on the predictions, so models can be compared."""
    return next(power for power in _powers(target) if not sums[f"outside {power:g}"])
