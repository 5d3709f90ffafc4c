"""The observed total over the predicted one, by the levels or bands of a column."""

import numpy as np
import pandas as pd

from tailwise._evaluation.result import EvaluationResult
from tailwise._evaluation.rows import FEATURE
from tailwise._explanation.bands import bands_of
from tailwise._utils import InputError, choices
from tailwise.distributions import Gamma

_COVERAGE = 0.95


def actual_against_expected(result: EvaluationResult, name: str) -> pd.DataFrame:
    """The range is that of a gamma with the total's mean and variance, computed without the farthest tail."""
    rows = result.sample[result.sample["weight"] > 0]
    columns = {column.name: column for column in result.model.schema.used if FEATURE.format(column.name) in rows}
    if str(name) not in columns:
        raise InputError(f"the model has no column {name!r} to cut into bands. {choices(str(name), columns)}")
    weight = rows["weight"].to_numpy()
    bands = bands_of(columns[str(name)], rows[FEATURE.format(name)].to_numpy(), weight * rows["exposure"].to_numpy())

    def total(values: pd.Series | np.ndarray) -> np.ndarray:
        return np.bincount(bands.codes + 1, weight * np.asarray(values), 1 + len(bands.names))[1:]

    actual, expected = total(rows["y"]), total(rows["mean"])
    if not (expected > 0).all():
        raise InputError("actual over expected is a ratio of positive totals, and some of these are not. Use lift.")
    # The capped labels' variance leaves out the largest. Those that occurred count, as far as the model allows them.
    seen = np.minimum(total(weight * (rows["y"] - rows["mean"]) ** 2), total(weight * rows["total"]))
    capped = (
        total(weight * rows["capped_variance"]) * (expected / total(rows["capped_predicted"]).clip(min=1e-300)) ** 2
    )
    variance = (np.maximum(capped, seen) / expected**2).clip(1e-12, 1e3)
    lower, upper = Gamma(1 / variance, variance).interval(_COVERAGE)
    found = {"level": bands.names, "expected": expected, "ratio": actual / expected, "lower": lower, "upper": upper}
    return pd.DataFrame(
        found | ({"against": actual / total(rows["against"]).clip(min=1e-300)} if "against" in rows else {})
    )
