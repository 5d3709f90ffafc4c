"""The rows that every method is fitted and scored on."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tailwise._data.columns.schema import Rows
from tailwise._data.given_folds import read_cv
from tailwise._data.observations import LabelledTable, Observations
from tailwise._data.splitters import N_FOLDS, Fold, k_fold, latest
from tailwise._data.target.histogram import REGIONS
from tailwise._data.validation import read_weights
from tailwise._estimators.base import Estimator
from tailwise._evaluation.inexact import score_inexact_rows, unpacked
from tailwise._evaluation.rows import COVERAGE, score_rows
from tailwise._evaluation.store import Arrays
from tailwise._methods.recipe import check_method, name_of, parts_of, plain_likelihood
from tailwise._model.predictor import PredictionBatch
from tailwise._training.data import FitData
from tailwise._training.prepare import prepare
from tailwise._training.validation_rows import read_given
from tailwise._utils import InputError
from tailwise.metrics._inexact import brier, concordance
from tailwise.metrics._pit import pit_within
from tailwise.metrics._terms import point_terms

PLAIN = "plain"
_USUAL_METHODS = {
    "count": ["auto", "ddpn", "negative_binomial", "poisson"],
    "continuous": ["auto", "uvote", "sqinv+lds"],
}


@dataclass(frozen=True)
class Experiment:
    estimator: Estimator
    """Unfitted, with every setting but the method and the seed."""
    table: LabelledTable
    validation: tuple[Any, ...] | None
    test: tuple[Any, ...] | None
    rare_focus: float | None

    @cached_property
    def _data(self) -> FitData:
        return prepare(self.table, replace(self.estimator._config(), method=PLAIN), self.validation)

    @cached_property
    def _test_rows(self) -> tuple[Rows, Observations] | None:
        data = self._data
        if self.test is None:
            return None
        return read_given(self.test, "test", data.schema, data.config, f"{data.target_name} (test)", 1)

    @cached_property
    def _is_plain(self) -> bool:
        """Whether the rows that are tested have exact labels."""
        return (self._data.observations if self._test_rows is None else self._test_rows[1]).is_fully_observed

    @property
    def usual_methods(self) -> list[str]:
        target = self._data.target
        if target.has_trials:
            return ["auto", "beta_binomial"]
        if target.follow_up is not None:
            return ["auto", plain_likelihood(target, "negative_binomial", "weibull")]
        return _USUAL_METHODS[target.kind]

    def distinct(self, methods: Sequence[str]) -> tuple[list[str], str]:
        """Each method once, checked, with the baseline last; and a digest of the experiment."""
        data = self._data
        spelled: dict[str, str] = {}
        for method in [*methods, PLAIN]:
            parts = parts_of(method, data.target)
            check_method(parts, data.observations, data.target)
            spelled.setdefault(name_of(parts), method)
        last = spelled.pop(name_of(data.parts))
        if self.rare_focus is not None and not self._is_plain:
            raise InputError(
                "a point prediction cannot be scored on censored or truncated labels. Leave out rare_focus."
            )
        return [*spelled.values(), last], data.digest(self._test_rows, self.rare_focus, data.config.time_limit)

    def shares(self, first_seed: int, repeat: int) -> tuple[np.ndarray, np.ndarray]:
        """How much of each of the table's rows trains, and how much is tested."""
        if self.test is not None:
            return np.ones(len(self.table)), np.zeros(len(self.table))
        observed = self._data.observations[: self._data.n_train]
        position = pd.Index(self.table.observations.row_ids).get_indexer(observed.row_ids)
        fold = self._fold(observed, first_seed, repeat)
        whole, train, test = (np.bincount(position[rows], minlength=len(self.table)) for rows in (slice(None), *fold))
        return train / whole.clip(1), test / whole.clip(1)

    def _fold(self, observed: Observations, first_seed: int, repeat: int) -> Fold:
        """Repeats take turns over the five folds, the user's splits from the last, or the latest spans of time."""
        if self.estimator.cv is not None:
            folds = list(deque(read_cv(self.estimator.cv, self.table, observed.row_ids), maxlen=repeat + 1))[::-1]
        elif observed.time is not None:
            folds = [latest(observed.time)]
            while len(folds) < N_FOLDS and 2 * len(earlier := folds[-1].train) > len(observed):
                if len(np.unique(observed.time[earlier])) < 3:
                    break
                folds.append(Fold(*(earlier[side] for side in latest(observed.time[earlier]))))
        else:
            folds = list(k_fold(observed, np.random.default_rng([first_seed, repeat // N_FOLDS])))
        return folds[repeat % len(folds)]

    def score(self, method: str, seed: int, train: np.ndarray, test: np.ndarray) -> Arrays:
        """`train` and `test` are what `shares` gives."""
        settings = {"method": method, "random_state": seed, "cv": self._inner_cv(train > 0)}
        estimator = type(self.estimator)(**self.estimator.get_params(deep=False) | settings)
        observed = self.table.observations
        frame = self.table.frame
        X = frame if self.table.named else frame.set_axis(range(frame.shape[1]), axis=1)
        y = pd.Series(observed.given_y, name=self.table.target_name)
        start = time.perf_counter()
        estimator.fit(X, y, observed.weight * train, groups=observed.groups, validation_data=self.validation)
        seconds = time.perf_counter() - start
        held = test > 0
        X, y, weight = (*self.test, None)[:3] if self.test else (X[held], y[held], (observed.weight * test)[held])
        with estimator._predicting(X) as (predictor, frame):
            clusters = np.arange(len(frame)) if self.test else self._clusters()[held]
            of_rows = {"cluster": clusters, "weight": read_weights(weight, len(frame))}
            batches = predictor.labelled_batches(predictor.label([(frame, y)]))
            parts = [self._scores(b).assign(**{name: x[b.positions] for name, x in of_rows.items()}) for b in batches]
        rows = pd.concat(parts, ignore_index=True)
        if not self._is_plain:
            rows = _of_inexact(rows, estimator._model.target.scoring_times)
        return {name: rows[name].to_numpy() for name in rows} | {"seconds": np.full(len(rows), seconds, np.float32)}

    def _inner_cv(self, trains: np.ndarray) -> Any:
        """A list of positions loses the split that is being tested, and may have none left."""
        cv = self.estimator.cv
        if not isinstance(cv, list):
            return cv
        return [pair for pair in cv if all(len(side) and trains[np.asarray(side)].any() for side in pair)] or None

    def _clusters(self) -> np.ndarray:
        """For each of the table's rows, a number that its group or its duplicates share."""
        observed = self._data.observations[: self._data.n_train]
        codes = pd.Series(observed.group_codes(), observed.row_ids).groupby(level=0).first()
        return codes.reindex(self.table.observations.row_ids, fill_value=-1).to_numpy()

    def _scores(self, batch: PredictionBatch) -> pd.DataFrame:
        if not self._is_plain:
            return score_inexact_rows(batch)
        # The median minimises MAE, and would be unfair to a method whose own point is the mean.
        predicted, terms = score_rows(batch, "median" if batch.model.point == "mean" else None, None)
        scores = {name: terms[name].to_numpy(float) for name in ("mae", "crps", "coverage")}
        scores["pit_coverage"] = terms[f"{COVERAGE:g}"].to_numpy()
        scores["region"] = (batch.model.target.histogram.regions()[predicted.bin.to_numpy(), None] == REGIONS).argmax(1)
        if self.rare_focus is not None:
            scores["focused"] = point_terms(batch.observations.y, batch.point(None, self.rare_focus))["mae"]
        return pd.DataFrame(scores)


def _of_inexact(rows: pd.DataFrame, times: np.ndarray) -> pd.DataFrame:
    observed, survival = unpacked(rows)
    found = brier(observed, times, survival)
    return rows[["cluster", "weight", "log_score"]].assign(
        brier=np.nan if found is None else found.terms,
        concordance=concordance(observed, survival.mean(1)),
        pit_coverage=pit_within(rows.pit_low.to_numpy(), rows.pit_high.to_numpy(), COVERAGE),
    )
