"""The rows that every method is fitted and scored on."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from tailwise._data.observations import LabelledTable
from tailwise._data.splitters import N_FOLDS, k_fold
from tailwise._data.target.histogram import REGIONS
from tailwise._estimators.base import Estimator
from tailwise._evaluation.rows import COVERAGE, score_rows
from tailwise._evaluation.store import Arrays
from tailwise._methods.recipe import assemble, name_of, parts_of
from tailwise._model.predictor import PredictionBatch
from tailwise._training.prepare import prepare, read_pair
from tailwise.metrics._terms import point_terms


@dataclass(frozen=True)
class Experiment:
    estimator: Estimator
    """Unfitted, with every setting but the method and the seed."""
    table: LabelledTable
    validation: tuple[Any, Any] | None
    test: tuple[Any, Any] | None
    rare_focus: float | None

    def distinct(self, methods: Sequence[str]) -> tuple[list[str], str]:
        """Each method once, checked, with the last one last; and a digest of the experiment."""
        config = replace(self.estimator._config(), method=methods[-1])
        data = prepare(self.table, config, self.validation)
        spelled: dict[str, str] = {}
        for method in methods:
            parts = parts_of(method, data.target)
            assemble(parts).family.check(data.observations.y, data.target)
            spelled.setdefault(name_of(parts), method)
        last = spelled.pop(name_of(data.parts))
        test = self.test and read_pair(self.test, "test", data.schema, config, f"{data.target_name} (test)", 1)
        return [*spelled.values(), last], data.digest(test, self.rare_focus)

    def held_out(self, first_seed: int, repeat: int) -> np.ndarray:
        """The mask of the test rows. Five repeats in a row test five different fifths."""
        held = np.zeros(len(self.table), bool)
        if self.test is None:
            used = self.table.observations[self.table.observations.weight > 0]
            folds = list(k_fold(used, np.random.default_rng([first_seed, repeat // N_FOLDS])))
            held[np.isin(self.table.observations.row_ids, used.row_ids[folds[repeat % len(folds)].validation])] = True
        return held

    def score(self, method: str, seed: int, held: np.ndarray) -> Arrays:
        estimator = type(self.estimator)(**self.estimator.get_params() | {"method": method, "random_state": seed})
        observed = self.table.observations
        frame = self.table.frame
        X = frame if self.table.named else frame.set_axis(range(frame.shape[1]), axis=1)
        y = pd.Series(observed.y, name=self.table.target_name)
        start = time.perf_counter()
        estimator.fit(X, y, observed.weight * ~held, groups=observed.groups, validation_data=self.validation)
        seconds = time.perf_counter() - start
        X, y = self.test or (X[held], y[held])
        with estimator._predicting(X) as (predictor, frame):
            clusters = np.arange(len(frame)) if self.test else observed.group_codes()[held]
            batches = predictor.labelled_batches(predictor.label([(frame, y)]))
            parts = [self._scores(batch) | {"cluster": clusters[batch.positions]} for batch in batches]
        arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return arrays | {"seconds": np.full(len(arrays["crps"]), seconds, np.float32)}

    def _scores(self, batch: PredictionBatch) -> Arrays:
        # MAE asks for a median, and would be unfair to a method whose own point is the mean.
        predicted, terms = score_rows(batch, "median" if batch.model.point == "mean" else None, None)
        scores = {name: terms[name].to_numpy(float) for name in ("mae", "crps", "coverage")}
        scores["pit_coverage"] = terms[f"{COVERAGE:g}"].to_numpy()
        scores["region"] = (batch.model.target.histogram.regions()[predicted.bin.to_numpy(), None] == REGIONS).argmax(1)
        if self.rare_focus is not None:
            scores["focused"] = point_terms(batch.observations.y, batch.point(None, self.rare_focus))["mae"]
        return scores
