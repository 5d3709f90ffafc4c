"""The rows that every method is fitted and scored on."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from tailwise._data.columns.frame import as_frame
from tailwise._data.columns.roles import as_one_column
from tailwise._data.hashing import digest
from tailwise._data.media.files import find_root
from tailwise._data.observations import check_kind, infer_kind, read_groups, read_labels, read_weights
from tailwise._data.splitters import N_FOLDS, Split
from tailwise._data.target.histogram import REGIONS
from tailwise._data.target.stats import Kind
from tailwise._data.validation import aligned, as_target, labelled
from tailwise._estimators.base import ESTIMATORS
from tailwise._evaluation.rows import COVERAGE
from tailwise._evaluation.store import Arrays
from tailwise._methods.recipe import assemble, name_of, parts_of
from tailwise._model.predictor import PredictionBatch
from tailwise._training.prepare import has_media, prepare
from tailwise._utils.errors import InputError
from tailwise.metrics._pit import pit_bounds, pit_within

_MIN_ROWS = 4 * N_FOLDS
Pair = tuple[Any, Any] | None


@dataclass(frozen=True)
class Experiment:
    X: Any
    y: pd.Series
    weight: np.ndarray
    groups: np.ndarray | None
    validation: Pair
    test: Pair
    kind: Kind
    rare_focus: float | None
    settings: dict[str, Any]

    @classmethod
    def of(
        cls,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        validation: Pair,
        test: Pair,
        kind: Kind | None,
        rare_focus: float | None,
        given: dict[str, Any],
    ) -> Self:
        settings = ESTIMATORS["count"](**given).get_params() | {"verbose": False}
        frame = as_frame(X := as_one_column(X) if has_media(settings) else X)
        series = as_target(y, len(frame), settings["dense"])
        weight = read_weights(sample_weight, len(frame))
        if not settings["dense"]:
            series = pd.Series(read_labels(series, frame), name=series.name)
        if test is not None and (not isinstance(test, tuple | list) or len(test) != 2):
            raise InputError("test must be a pair (X, y).")
        if test is None and (weight > 0).sum() < _MIN_ROWS:
            raise InputError(f"comparing needs {_MIN_ROWS} rows or a test table, but there are {(weight > 0).sum()}.")
        check_kind(kind := kind or infer_kind(series[weight > 0])[0])
        return cls(X, series, weight, read_groups(groups, len(frame)), validation, test, kind, rare_focus, settings)

    def distinct(self, methods: Sequence[str]) -> tuple[list[str], str]:
        """Each method once, checked, with the last one last; and a digest of the contest."""
        job = prepare(
            self.kind,
            self.settings | {"method": methods[-1]},
            self.X,
            self.y,
            self.weight,
            self.groups,
            self.validation,
        )
        spelled: dict[str, str] = {}
        for method in methods:
            assemble(parts := parts_of(method, job.target)).family.check(job.y, job.target)
            spelled.setdefault(name_of(parts), method)
        last = spelled.pop(name_of(job.parts))
        test = None
        if self.test is not None:
            frame = aligned(self.test[0], job.schema, "compare")
            root = find_root(self.settings["files"])
            test = labelled(frame, self.test[1], job.schema, f"{job.target_name} (test)", self.kind, root, 1)
        values = {name: own[:: job.unit] for name, own in job.rows.values.items()}
        rows = (values, job.rows.exposure, job.y, self.weight, self.groups, job.n_given, test)
        return [*spelled.values(), last], digest(
            rows, job.schema, job.target, job.choices, job.n_members, job.effort, self.rare_focus
        )

    def held_out(self, first_seed: int, turn: int) -> np.ndarray:
        """Which rows the test is drawn from. Five turns in a row test five different fifths."""
        held = np.zeros(len(self.y), bool)
        used = self.weight > 0
        if self.test is None:
            rng = np.random.default_rng([first_seed, turn // N_FOLDS])
            groups = None if self.groups is None else self.groups[used]
            fold = Split.of(
                np.zeros(used.sum()) if self.settings["dense"] else self.y.to_numpy()[used], groups, 0, 1, rng
            ).fold
            held[used] = fold == turn % (fold.max() + 1)
        return held

    def score(self, method: str, seed: int, held: np.ndarray) -> Arrays:
        estimator = ESTIMATORS[self.kind](**self.settings).set_params(method=method, random_state=seed)
        start = time.perf_counter()
        estimator.fit(self.X, self.y, self.weight * ~held, groups=self.groups, validation_data=self.validation)
        seconds = time.perf_counter() - start
        X, y = self.test or (self.X, self.y)
        with estimator._predicting(X) as (predictor, frame):
            clusters = np.arange(len(frame)) if self.test or self.groups is None else self.groups
            if self.test is None:
                frame = frame[held]
                y = y[held]
                clusters = clusters[held]
            parts = [
                self._scores(one) | {"cluster": clusters[one.row_ids]}
                for one in estimator._labelled(predictor, frame, y)
            ]
        arrays = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return arrays | {"seconds": np.full(len(arrays["crps"]), seconds, np.float32)}

    def _scores(self, answer: PredictionBatch) -> Arrays:
        y = answer.y
        distribution = answer.output.distribution
        target = answer.model.target
        # MAE asks for a median, and would be unfair to a method whose own point is the mean.
        points = {"prediction": answer.point("median" if answer.model.point == "mean" else None)}
        if self.rare_focus is not None:
            points["focused"] = answer.point(None, self.rare_focus)
        return {name: np.abs(point - y) for name, point in points.items()} | {
            "crps": distribution.crps(y),
            "coverage": pit_within(*pit_bounds(y, distribution, target.resolution), COVERAGE),
            "region": (target.histogram.regions()[target.histogram.bin(y), None] == REGIONS).argmax(1),
        }
