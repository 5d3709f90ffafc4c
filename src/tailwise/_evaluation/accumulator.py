"""Scores of a table that comes in chunks, in bounded memory: exact sums, and an even sample of the rows."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tailwise import metrics
from tailwise._data.sampling import Reservoir
from tailwise._data.target.histogram import REGIONS, Histogram
from tailwise.metrics._pit import LEVELS
from tailwise.metrics._probabilistic import binned_gap
from tailwise.metrics._terms import correlation

SAMPLE_SIZE = 200_000
_MEANS = ("mae", "median_mae", "bias", "crps", "log_score", "coverage", "width", "baseline_mae", "baseline_crps")


def frame_reservoir(size: int) -> Reservoir[pd.DataFrame]:
    return Reservoir(size, partial(pd.concat, ignore_index=True))


class MetricAccumulator:
    def __init__(self, histogram: Histogram) -> None:
        self._regions = histogram.regions()
        self._by_group = pd.DataFrame()
        self.by_bin = pd.DataFrame()
        self.predicted = frame_reservoir(SAMPLE_SIZE)

    def add(self, predicted: pd.DataFrame, terms: pd.DataFrame, groups: pd.Series | None) -> None:
        self.by_bin = pd.concat([self.by_bin, terms.groupby(predicted.bin).sum()]).groupby(level=0).sum()
        if groups is not None:
            self._by_group = pd.concat([self._by_group, terms.groupby(groups.to_numpy()).sum()]).groupby(level=0).sum()
        self.predicted.add(predicted)

    def scores(self) -> dict[str, Any]:
        sample = self.predicted.sample()

        def within(*regions: str) -> dict[str, Any]:
            sums = self.by_bin[np.isin(self._regions[self.by_bin.index], regions)].sum()
            return _from_sums(sums) | _from_sample(sample[np.isin(self._regions[sample.bin], regions)])

        scores = within(*REGIONS) | {"regions": {name: within(name) for name in REGIONS}}
        if len(self._by_group):
            scores["groups"] = {str(level): _from_sums(sums) for level, sums in self._by_group.iterrows()}
        return scores


def _from_sums(sums: pd.Series) -> dict[str, Any]:
    means = sums / (sums["rows"] or np.nan)
    return {
        "rows": int(sums["rows"]),
        **{name: float(means[name]) for name in (*_MEANS, "strange_share")},
        "rmse": float(np.sqrt(means["mse"])),
        "pearson": correlation(means),
        "pit_coverage": {f"{level:g}": float(means[f"{level:g}"]) for level in LEVELS},
    }


def _from_sample(rows: pd.DataFrame) -> dict[str, float]:
    """The scores whose bins adapt to the rows, and so cannot be summed as they come."""
    if not len(rows):
        return dict.fromkeys(["balanced_mae", "uce", "uce_sd"], np.nan)
    errors = (rows.prediction - rows.y).abs().to_numpy()
    return {
        "balanced_mae": metrics.balanced_mae(rows.y, rows.prediction),
        "uce": binned_gap(errors, rows.deviation.to_numpy()),
        "uce_sd": binned_gap(errors, np.sqrt(rows.total.to_numpy())),
    }
