"""The columns that flags request, of rows and of totals."""

import copy
import math

import numpy as np
import pandas as pd

from tailwise._cli.inputs import numbers
from tailwise._cli.options import Asked
from tailwise._model.columns import beside, quantile_columns
from tailwise._model.groups import Groups
from tailwise._model.predictor import check_coverage
from tailwise._utils import InputError
from tailwise.distributions import Distribution


def check_asked(options: Asked) -> None:
    check_coverage(options.coverage)
    if outside := [level for level in _quantiles(options) if not 0 < level < 1]:
        raise InputError(f"--quantiles must lie between 0 and 1, such as 0.05,0.95, but one is {outside[0]:g}.")
    _thresholds(options)
    _layer(options)
    if options.shortfall is not None and not 0 < options.shortfall < 1:
        raise InputError(f"--shortfall must lie between 0 and 1, such as 0.995, but it is {options.shortfall:g}.")


def _quantiles(options: Asked) -> list[float]:
    return [level for level in numbers(options.quantiles or "", "--quantiles", "0.05,0.95") if level is not None]


def _thresholds(options: Asked) -> list[float]:
    if options.exceed is None:
        return []
    values = [value for value in numbers(options.exceed, "--exceed", "1000,5000") if value is not None]
    if not values or not all(map(math.isfinite, values)):
        raise InputError(f"--exceed must be finite numbers, such as 1000,5000, but it is {options.exceed!r}.")
    return values


def _layer(options: Asked) -> tuple[float, float] | None:
    if options.layer is None:
        return None
    match numbers(options.layer, "--layer", "500,5000"):
        case [float(low), None] if math.isfinite(low):
            return low, math.inf
        case [float(low), float(high)] if -math.inf < low < high:
            return low, high
    raise InputError(
        f"--layer must be a bottom and a higher top, such as 500,5000, but it is {options.layer!r}. "
        "For no top, end with the comma."
    )


def _layer_mean(distribution: Distribution, low: float, high: float) -> np.ndarray:
    if high == math.inf:
        return distribution.expected_excess(low)
    # Both differences are the same in theory. That of the smaller terms keeps its digits, and is finite.
    unwatched = copy.copy(distribution)
    unwatched._follow_up = None  # what lies past the layer cancels
    over_low, over_high = unwatched.expected_excess([[low], [high]])
    under_low, under_high = distribution.limited_mean([[low], [high]])
    is_far = over_low < np.abs(under_high)
    larger, smaller = np.where(is_far, [over_low, over_high], [under_high, under_low])
    return np.clip(larger - smaller, 0, high - low)


def asked_columns(distribution: Distribution, options: Asked) -> dict[str, np.ndarray]:
    columns = quantile_columns(distribution, _quantiles(options))
    columns |= {f"exceed{value:.15g}": distribution.sf(value) for value in _thresholds(options)}
    if layer := _layer(options):
        columns["layer"] = _layer_mean(distribution, *layer)
    if options.shortfall is not None:
        columns["shortfall"] = distribution.expected_shortfall(options.shortfall)
    return columns


def total_table(totals: Groups, sums: Distribution, by: list[str], point: str, options: Asked) -> pd.DataFrame:
    lower, upper = sums.interval(options.coverage)
    columns = {"rows": totals.sizes, "prediction": getattr(sums, point)()}
    columns |= {"mean": sums.mean(), "median": sums.median(), "sd": sums.std(), "lower": lower, "upper": upper}
    return beside(pd.DataFrame(list(totals.levels), columns=by), columns | asked_columns(sums, options))
