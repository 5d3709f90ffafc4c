"""Scores of a table that comes in chunks, in bounded memory: exact sums, and an even sample of the rows."""

from typing import Any

import numpy as np
import pandas as pd

from tailwise import metrics
from tailwise._data.columns.schema import Rows
from tailwise._data.target.histogram import REGIONS
from tailwise._data.target.stats import TargetStats
from tailwise._model.novelty import STRANGE
from tailwise.metrics._pit import LEVELS, pit_within

_MEANS = ("mae", "median_mae", "bias", "crps", "log_score", "coverage", "width", "baseline_mae", "baseline_crps")


class Sample:
    """At most `size` rows, each as likely to be kept as any other, in their first order."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._rng = np.random.default_rng(0)
        self._keys = np.empty(0)
        self.frame = pd.DataFrame()
        self.rows: Rows | None = None

    def add(self, frame: pd.DataFrame, rows: Rows | None = None) -> None:
        """Both describe the same rows."""
        keys = np.append(self._keys, self._rng.random(len(frame)))
        kept = np.sort(np.argpartition(keys, min(self._size, len(keys)) - 1)[: self._size])
        both = pd.concat([self.frame, frame], ignore_index=True) if len(self.frame) else frame
        self.frame = both.iloc[kept].reset_index(drop=True)
        self._keys = keys[kept]
        if rows is not None:
            self.rows = (rows if self.rows is None else self.rows + rows)[kept]


class MetricAccumulator:
    def __init__(self, target: TargetStats) -> None:
        self._target = target
        self.by_bin = pd.DataFrame()
        self._by_group = pd.DataFrame()
        self.sample = Sample(200_000)

    def add(self, rows: pd.DataFrame, groups: pd.Series | None) -> None:
        error = rows.prediction - rows.y
        plain = self._target.plain
        y, prediction = ((rows[name] - plain.centre) / plain.scale for name in ("y", "prediction"))
        terms = rows[["crps", "log_score", "baseline_mae", "baseline_crps"]].assign(
            rows=1,
            mae=error.abs(),
            median_mae=(rows["median"] - rows.y).abs(),
            bias=error,
            square=error**2,
            coverage=rows.y.between(rows.lower, rows.upper),
            width=rows.upper - rows.lower,
            strange=rows.ood_score > STRANGE,
            **{"y": y, "p": prediction, "yy": y * y, "pp": prediction * prediction, "yp": y * prediction},
            **{f"{level:g}": pit_within(rows.pit_low.to_numpy(), rows.pit_high.to_numpy(), level) for level in LEVELS},
        )
        self.by_bin = pd.concat([self.by_bin, terms.groupby(rows.bin).sum()]).groupby(level=0).sum()
        if groups is not None:
            self._by_group = pd.concat([self._by_group, terms.groupby(groups.to_numpy()).sum()]).groupby(level=0).sum()
        self.sample.add(rows)

    def scores(self) -> dict[str, Any]:
        regions = self._target.histogram.regions()
        sample = self.sample.frame
        errors = (sample.prediction - sample.y).abs().to_numpy()
        spreads = {
            "uce": sample.deviation.to_numpy(),
            "uce_sd": np.sqrt(sample.aleatoric + sample.epistemic).to_numpy(),
        }

        def within(names: tuple[str, ...]) -> dict[str, Any]:
            bins = self.by_bin[np.isin(regions[self.by_bin.index], names)]
            rows = np.isin(regions[sample.bin], names)
            uces = {name: metrics._uce(errors[rows], x[rows]) if rows.any() else np.nan for name, x in spreads.items()}
            return _scores(bins.sum()) | {"balanced_mae": float((bins.mae / bins.rows).mean())} | uces

        found = within(REGIONS) | {"regions": {name: within((name,)) for name in REGIONS}}
        if len(self._by_group):
            found["groups"] = {str(level): _scores(sums) for level, sums in self._by_group.iterrows()}
        return found


def _scores(sums: pd.Series) -> dict[str, Any]:
    mean = sums / (sums["rows"] or np.nan)
    variances = (mean.yy - mean.y**2, mean.pp - mean.p**2)
    varies = variances[0] > 1e-12 * mean.yy and variances[1] > 1e-12 * mean.pp
    return {
        "rows": int(sums["rows"]),
        **{name: float(mean[name]) for name in _MEANS},
        "rmse": float(np.sqrt(mean.square)),
        "pearson": float((mean.yp - mean.y * mean.p) / np.sqrt(np.prod(variances))) if varies else np.nan,
        "pit_coverage": {f"{level:g}": float(mean[f"{level:g}"]) for level in LEVELS},
        "strange_share": float(mean.strange),
    }
