"""Tests of each period and of the runs that end in it, with a correction for repeated testing.

Each check compares a sum with what the model expects of it. Its variance has three parts: sampling noise, raised where
a day's rows are correlated; the fit's own sampling error, which later rows do not average away; and a margin for a
model that is not exactly right. The 5% of false alarms is shared out by Bonferroni's rule.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, xlogy

from tailwise._model.novelty import STRANGE
from tailwise._model.profile import Profile
from tailwise._utils import figure, percent

_FALSE_ALARMS = 0.05  # in two years
_RUNS = (1, 2, 4, 8, 16)  # periods
_LOOKS_PER_PERIOD = 2  # independent tests that those runs amount to, since they overlap
_MIN_ROWS = 30
_LEAST_SHARE = 0.005  # of rows with unseen levels or missing values, under which they are not worth an alarm


class Alarm(NamedTuple):
    """A sign that the model, or the rows that it is given, have changed."""

    period: str
    group: str | None
    check: str
    """One of "shift", "balance", "coverage", "tail", "strange", "unseen" and "missing"."""
    message: str


class Check(NamedTuple):
    rows: str
    observed: str
    expected: float | str
    """For each row, or the name of a sum."""
    budget: float
    """Its share of the false alarms."""
    margin: float
    """Relative to what is expected or, if that may be 0, in a row's deviations."""
    is_two_sided: bool = False
    fitted_share: float = 1.0
    """The share of the training rows from which its expectation was estimated."""


def checks_of(profile: Profile) -> dict[str, Check]:
    return {
        "shift": Check("labels", "normal_score", 0.0, 0.45, 0.012, True),
        "balance": Check("exact", "capped", "capped_mean", 0.2, 0.012, True),
        "coverage": Check("labels", "outside", 0.1, 0.1, 0.08, True),
        "tail": Check("labels", "over_99", 0.01, 0.1, 0.2),
        "strange": Check("rows", "strange", 1 - STRANGE, 0.1, 0.2, fitted_share=0.2),
        "unseen": Check("rows", "unseen", profile.unseen + _LEAST_SHARE, 0.025, 0.1),
        "missing": Check("rows", "missing", profile.missing + _LEAST_SHARE, 0.025, 0.1),
    }


def find_alarms(
    days: pd.DataFrame, checks: dict[str, Check], n_fitted: np.ndarray, n_looks: np.ndarray, is_signed: bool
) -> list[tuple[int, int, str, str]]:
    """Of one group's sums by period and time: where each run ends and starts, its check, and what it shows.

    `n_fitted` and `n_looks` are by period: the training rows that were like this group's, and the looks in two years.
    """
    found = []
    periods = days.groupby(level=0).sum()
    for name, check in checks.items():
        sums = _sums(days, name, check, is_signed)
        running = np.vstack([np.zeros(4), sums.cumsum(0)])
        ends = np.arange(1, len(running))
        starts = (ends - np.array(_RUNS)[:, None]).clip(0)
        runs = np.moveaxis(running[ends] - running[starts], -1, 0)
        z = _z(name, check, runs, n_fitted * check.fitted_share, is_signed)
        level = _FALSE_ALARMS * check.budget / (n_looks * _LOOKS_PER_PERIOD * (1 + check.is_two_sided))
        # The latest period must deviate in the same direction, so that an alarm ends when its cause does.
        is_live = (runs[0] >= _MIN_ROWS) & (z[0] * np.sign(z) > 1)
        strength = np.where(is_live, abs(z) if check.is_two_sided else z, 0)
        for end in np.flatnonzero(strength.max(0) > -ndtri(level)):
            start = starts[strength[:, end].argmax(), end]
            found.append((int(end), int(start), name, _message(name, periods.iloc[start : end + 1].sum())))
    return found


def _sums(days: pd.DataFrame, name: str, check: Check, is_signed: bool) -> np.ndarray:
    """By period: the rows, what they showed, what was expected, and its sampling variance."""
    n = days[check.rows]
    expected = days[check.expected] if isinstance(check.expected, str) else check.expected * n
    variance = n if name == "shift" else days["capped_variance"] if name == "balance" else expected
    terms = pd.DataFrame({"n": n, "observed": days[check.observed], "expected": expected, "variance": variance})
    whole = terms.groupby(level=0).transform("sum")
    share = (variance / whole["variance"]).fillna(0)
    residual = terms["observed"] - expected - share * (whole["observed"] - whole["expected"])
    seen, allowed, n_days = (x.groupby(level=0).sum() for x in (residual**2, variance * (1 - share), n > 0))
    sums = terms.groupby(level=0).sum()
    if name != "shift" and not (name == "balance" and is_signed):  # a sum that has risen varies more in any case
        allowed *= (sums["observed"] / sums["expected"]).clip(1) ** (2 if name == "balance" else 1)
    design_effect = (seen / allowed.where(n_days > 1) / (1 + np.sqrt(2 / (n_days - 1).clip(1)))).fillna(1).clip(1)
    return sums.assign(variance=sums["variance"] * design_effect).to_numpy()


@np.errstate(all="ignore")
def _z(name: str, check: Check, runs: np.ndarray, n_fitted: np.ndarray, is_signed: bool) -> np.ndarray:
    """Positive where the rows showed more than was expected. For a skewed sum it is the root of a deviance."""
    n, observed, expected, variance = runs
    is_mean = name in ("shift", "balance")
    variance = variance * (1 + n / n_fitted) + check.margin**2 * (variance * n if is_mean else expected**2)
    if name == "shift" or (is_mean and is_signed):
        return np.nan_to_num((observed - expected) / np.sqrt(variance))
    ratio = (observed / expected).clip(0)
    of_poisson = xlogy(ratio, ratio) - (ratio - 1)
    deviance = np.where(ratio > 1, ratio - 1 - np.log(ratio), of_poisson) if is_mean else of_poisson
    return np.nan_to_num(np.sign(ratio - 1) * np.sqrt(2 * deviance.clip(0) / variance) * expected)


def _message(name: str, sums: pd.Series) -> str:
    if name in ("shift", "balance"):
        is_high = sums["normal_score"] > 0 if name == "shift" else sums["capped"] > sums["capped_mean"]
        totals = f" Their total is {figure(sums['observed'])}, for a predicted {figure(sums['predicted'])}."
        return f"Labels run {'higher' if is_high else 'lower'} than predicted." + totals * bool(sums["exact"])
    if name == "coverage":
        return f"The 90% intervals hold {percent(1 - sums['outside'] / sums['labels'], 0)} of the labels."
    if name == "tail":
        return f"{percent(sums['over_99'] / sums['labels'])} of the labels exceed their 99% quantile."
    what = {"strange": "are out-of-distribution", "unseen": "have an unseen level", "missing": "have a missing value"}[
        name
    ]
    return f"{percent(sums[name] / sums['rows'], 0)} of the rows {what}."
