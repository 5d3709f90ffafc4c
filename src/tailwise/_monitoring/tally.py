"""Sums over a table's rows, by day and group. Memory grows with those, and not with the rows."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from tailwise._data.columns.frame import column as column_of
from tailwise._data.columns.spelling import GroupNames
from tailwise._data.observations import Observations
from tailwise._data.validation import check_labels
from tailwise._evaluation.chance import capped_moments
from tailwise._model.novelty import STRANGE
from tailwise._model.predictor import PredictionBatch, Predictor
from tailwise._model.profile import Profile, unknowns
from tailwise._monitoring.periods import Periods
from tailwise._utils import InputError, numbered
from tailwise._utils.limits import MAX_GROUPS, MAX_PERIODS
from tailwise.distributions import Distribution
from tailwise.metrics._inexact import log_likelihoods, pit_range
from tailwise.metrics._pit import pit_over, pit_within

_FURTHEST = 4.0  # of a normal score, so that one outlier raises no alarm
_OF_LABELS = ["labels", "normal_score", "outside", "over_99", "over_99.9", "log_score", "exact"]
_OF_EXACT = ["observed", "predicted", "capped", "capped_mean", "capped_variance", "crps"]


class Tally:
    def __init__(self, predictor: Predictor, periods: Periods, by: str | None) -> None:
        self._predictor = predictor
        self._model = predictor.model
        self._periods = periods
        self._by = by
        self.profile: Profile | None = self._model.profile
        """The training rows' or, for a model that did not keep it, that of the first rows here."""
        self.sums = pd.DataFrame()
        """By period, time and group."""
        self.counts: dict[str, pd.Series] = {}
        """Of each column, by period and bin."""
        self._timed = [one.name for one in self._model.schema.used if one.kind == "date" or one.name == periods.name]

    def add(self, chunks: Iterable[tuple[pd.DataFrame, Any]]) -> None:
        """A chunk's labels may be None, and single ones missing."""
        n_rows = 0
        names = GroupNames()
        for frame, y in chunks:
            with numbered(n_rows + np.arange(len(frame))):
                times = self._periods.read(frame)
                labels = None if y is None else self._labels(frame, y)
            groups = np.full(len(frame), "", object)
            if self._by is not None:
                groups = names(column_of(frame, self._by, "to monitor by")).to_numpy(object)
            for batch in self._predictor.batches([frame], n_rows):
                rows = batch.positions
                self._add(batch, times[rows], groups[rows], None if labels is None else labels[rows])
            n_rows += len(frame)

    def _labels(self, frame: pd.DataFrame, y: Any) -> Observations:
        schema = self._model.schema
        labels = self._predictor.adapter.label(frame, y, hints=schema.hints(frame), roles=schema.roles).observations
        check_labels(
            np.where(np.isnan(labels.y), 0, labels.y), self._model.target_name, self._model.target.kind, (None, None)
        )
        return labels

    def _add(self, batch: PredictionBatch, times: np.ndarray, groups: np.ndarray, labels: Observations | None) -> None:
        schema = self._model.schema
        self.profile = self.profile or Profile.of(schema, batch.rows)
        unseen, missing = unknowns(schema, batch.rows)
        terms = pd.DataFrame({"rows": 1, "strange": self._is_strange(batch), "unseen": unseen, "missing": missing})
        terms = terms.reindex(columns=[*terms, *_OF_LABELS, *_OF_EXACT], fill_value=0).astype(float)
        if labels is not None and len(known := np.flatnonzero(~np.isnan(labels.y))):
            found = self._scores(schema.complete(labels, batch.rows)[known], batch.output.distribution[known])
            terms.loc[known, list(found)] = np.column_stack(list(found.values()))
        periods = self._periods.of(times)
        sums = terms.groupby([periods, times, groups]).sum()
        self.sums = sums if self.sums.empty else self.sums.add(sums, fill_value=0)
        self._check_size()
        for column in schema.used:
            if column.name in self.profile.bins and column.name not in self._timed:
                codes = self.profile.bins[column.name].codes(column, batch.rows.values[column.name])
                counts = terms["rows"].groupby([periods, codes]).sum()
                self.counts[column.name] = counts.add(self.counts.get(column.name, 0 * counts), fill_value=0)

    def _check_size(self) -> None:
        n_periods, _, n_groups = self.sums.index.levshape
        if n_periods > MAX_PERIODS:
            raise InputError(
                f"there may be {MAX_PERIODS:,} periods, but {self._periods.name!r} has more. Give dates, a longer freq "
                "or numbered periods."
            )
        if n_groups > MAX_GROUPS:
            raise InputError(f"there may be {MAX_GROUPS:,} groups, but {self._by!r} has more levels. Merge some.")

    def _is_strange(self, batch: PredictionBatch) -> np.ndarray:
        """Whether each row is out-of-distribution. A date after the training rows' does not count."""
        assert self.profile is not None
        bins = self.profile.bins
        dates = [name for name in self._timed if name in bins and batch.rows.values[name].dtype.kind == "f"]
        usual = {name: np.full(batch.rows.n, np.median(bins[name].edges)) for name in dates}
        return self._model.ood_score(replace(batch.rows, values=batch.rows.values | usual), batch.output) > STRANGE

    def _scores(self, labels: Observations, distribution: Distribution) -> dict[str, np.ndarray]:
        target = self._model.target
        low, high = pit_range(labels, distribution, target.resolution)
        found = {
            "labels": np.ones(len(labels)),
            "normal_score": normal_scores(low, high),
            "outside": 1 - pit_within(low, high, 0.9),
            "over_99": pit_over(low, high, 0.99),
            "over_99.9": pit_over(low, high, 0.999),
            "log_score": -log_likelihoods(labels, distribution, target.resolution),
        }
        if labels.low is not None or target.follow_up is not None:  # the exact labels alone are not like the rest
            return found
        cap, mean, variance = capped_moments(distribution, target.zero_share)
        found |= {"exact": found["labels"], "observed": labels.y, "predicted": distribution.mean()}
        found |= {"capped": np.minimum(labels.y, cap), "capped_mean": mean, "capped_variance": variance}
        return found | {"crps": distribution.crps(labels.y)}


def normal_scores(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The mean of a standard normal between these quantiles. If the model is right, their variance is at most 1."""
    ends = ndtri(np.clip([low, high], 0, 1))
    below, above = np.exp(-(ends**2) / 2) / np.sqrt(2 * np.pi)
    middle = ndtri(np.clip((low + high) / 2, 0, 1))
    return np.where(high - low > 1e-7, (below - above) / (high - low).clip(1e-7), middle).clip(-_FURTHEST, _FURTHEST)
