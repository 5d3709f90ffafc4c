"""Scores of a table that comes in chunks, in bounded memory: exact sums, and an even sample of the rows."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tailwise import metrics
from tailwise._data.sampling import Reservoir
from tailwise._data.target.histogram import REGIONS
from tailwise._data.target.stats import TargetStats
from tailwise._evaluation.chance import totals
from tailwise._evaluation.deviance import deviance_power, is_signed
from tailwise.metrics._pit import LEVELS, TAIL_LEVELS
from tailwise.metrics._probabilistic import binned_gap
from tailwise.metrics._terms import correlation, ratio

SAMPLE_SIZE = 200_000
_MEANS = ("mae", "median_mae", "bias", "crps", "log_score", "coverage", "width", "baseline_mae", "baseline_crps")


def frame_reservoir(size: int) -> Reservoir[pd.DataFrame]:
    return Reservoir(size, partial(pd.concat, ignore_index=True))


class MetricAccumulator:
    def __init__(self, target: TargetStats) -> None:
        self._target = target
        self._regions = target.histogram.regions()
        self._by_group = pd.DataFrame()
        self.by_bin = pd.DataFrame()
        self.predicted = frame_reservoir(SAMPLE_SIZE)

    def add(self, predicted: pd.DataFrame, terms: pd.DataFrame, groups: pd.Series | None) -> None:
        self.by_bin = pd.concat([self.by_bin, terms.groupby(predicted.bin).sum()]).groupby(level=0).sum()
        if groups is not None:
            self._by_group = pd.concat([self._by_group, terms.groupby(groups.to_numpy()).sum()]).groupby(level=0).sum()
            predicted = predicted.assign(group=groups.to_numpy())
        self.predicted.add(predicted)

    def scores(self) -> dict[str, Any]:
        sample = self.predicted.sample()

        def within(*regions: str) -> dict[str, Any]:
            sums = self.by_bin[np.isin(self._regions[self.by_bin.index], regions)].sum()
            return _from_sums(sums) | _from_sample(sample[np.isin(self._regions[sample.bin], regions)])

        whole = self.by_bin.sum()
        power = deviance_power(whole, self._target)
        signed = is_signed(self._target) or bool(whole["negative"])

        def decisions(sums: pd.Series, rows: np.ndarray | slice) -> dict[str, Any]:
            """Not computed by region: for rows that are selected by their labels, even the true model is biased."""
            found = _decisions(sums, power, signed) | {"gini": _gini(sample.iloc[rows], "mean")}
            if "against" in sample:
                found["against"] = _against(sums, power, signed) | {"gini": _gini(sample.iloc[rows], "against")}
            return found

        scores = within(*REGIONS) | decisions(whole, slice(None)) | {"deviance_power": power}
        scores["regions"] = {name: within(name) for name in REGIONS}
        if len(self._by_group):
            sampled = sample.groupby("group").indices
            scores["groups"] = {
                str(level): _from_sums(sums) | decisions(sums, sampled.get(level, slice(0)))
                for level, sums in self._by_group.iterrows()
            }
        return scores


def _effective_rows(sums: pd.Series) -> float:
    """Kish's effective sample size."""
    return round(float(sums["rows"] ** 2 / sums["rows_square"]), 6) if sums["rows_square"] else 0.0


def _gini(rows: pd.DataFrame, name: str) -> float:
    """Of the rates, weighted by exposure. Otherwise a long exposure would pass for a high risk."""
    weight = rows["weight"] * rows["exposure"]
    return metrics.gini(rows["y"] / rows["exposure"], rates(rows, name), weight) if weight.any() else np.nan


def rates(rows: pd.DataFrame, name: str) -> np.ndarray:
    """To nine digits, so that rounding does not rank equal rates by their exposures."""
    fraction, power = np.frexp((rows[name] / rows["exposure"]).to_numpy(float))
    return np.ldexp(fraction.round(9), power)


def _against(sums: pd.Series, power: float, signed: bool) -> dict[str, float]:
    """z is how much less deviance the model has, in standard errors."""
    gain = sums[f"against_deviance {power:g}"] - sums[f"deviance {power:g}"]
    error = np.sqrt(sums[f"gain {power:g}_square"])
    return {
        "balance": np.nan if signed else ratio(sums["against_predicted"], sums["total_observed"]),
        "deviance": float(sums[f"against_deviance {power:g}"] / (sums["rows"] or np.nan)),
        "z": float(gain / error) if 0 < error < np.inf else 0.0 if error == 0 else float(np.sign(gain) * np.inf),
    }


def _from_sums(sums: pd.Series) -> dict[str, Any]:
    means = sums / (sums["rows"] or np.nan)
    return {
        "rows": int(sums["count"]),
        "weight": float(sums["rows"]),
        "effective_rows": _effective_rows(sums),
        **{name: float(means[name]) for name in (*_MEANS, "strange_share")},
        "rmse": float(np.sqrt(means["mse"])),
        "pearson": correlation(means),
        "pit_coverage": {f"{level:g}": float(means[f"{level:g}"]) for level in LEVELS},
    }


def _decisions(sums: pd.Series, power: float, signed: bool) -> dict[str, Any]:
    n_rows = _effective_rows(sums)
    weight = sums["rows"] or np.nan
    return {
        "balance": np.nan if signed else ratio(sums["total_predicted"], sums["total_observed"]),
        **totals(sums),
        **{name: float(sums[f"{name} {power:g}"] / weight) for name in ("deviance", "baseline_deviance")},
        "tail": {
            f"{level:g}": {
                "observed": float(sums[f"over {level:g}"] * n_rows / weight),
                "expected": round(n_rows * (1 - level), 6),
            }
            for level in TAIL_LEVELS
        },
    }


def _from_sample(rows: pd.DataFrame) -> dict[str, float]:
    """The scores whose bins adapt to the rows, and so cannot be summed as they come."""
    if not rows.weight.any():
        return dict.fromkeys(["balanced_mae", "uce", "uce_sd"], np.nan)
    if np.ptp(rows.weight):
        rows = rows.iloc[systematic_picks(rows.weight.to_numpy())]
    errors = (rows.prediction - rows.y).abs().to_numpy()
    return {
        "balanced_mae": metrics.balanced_mae(rows.y, rows.prediction),
        "uce": binned_gap(errors, rows.deviation.to_numpy()),
        "uce_sd": binned_gap(errors, np.sqrt(rows.total.to_numpy())),
    }


def systematic_picks(weight: np.ndarray) -> np.ndarray:
    """Rows, some repeated, in proportion to their weights."""
    size = max(len(weight), 20_000)
    return weight.cumsum().searchsorted((np.arange(size) + 0.5) / size * weight.sum()).clip(max=len(weight) - 1)
