"""Scoring a table of any size, and all that comes of it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from tailwise import metrics
from tailwise._data.columns.schema import Rows
from tailwise._data.columns.text import as_text
from tailwise._data.observations import LabelledTable
from tailwise._data.sampling import Reservoir
from tailwise._evaluation.accumulator import SAMPLE_SIZE, MetricAccumulator, frame_reservoir
from tailwise._evaluation.importance import permutation_importance
from tailwise._evaluation.inexact import InexactAccumulator, score_inexact_rows
from tailwise._evaluation.rows import decision_terms, score_rows
from tailwise._methods.families.base import Point
from tailwise._model.fitted import Model
from tailwise._model.output import EnsembleOutput
from tailwise._model.predictor import PredictionBatch, Predictor
from tailwise._utils import InputError, silent
from tailwise._utils.threads import in_parallel

_FEATURE_SAMPLE_SIZE = 2000


@dataclass(frozen=True)
class EvaluationResult:
    predictor: Predictor
    scores: dict[str, Any]
    by_bin: pd.DataFrame
    """The sums of the scores' terms, for each bin of the target."""
    sample: pd.DataFrame
    """What was predicted for each row, or for an even sample of a large table."""
    features: Rows
    feature_sample: pd.DataFrame
    """A smaller sample, whose features are kept for the plots that ask the model again."""
    examples: LabelledTable
    """Three labelled rows as they came."""
    strange: pd.DataFrame | None

    @property
    def model(self) -> Model:
        return self.predictor.model

    @cached_property
    def importance(self) -> pd.DataFrame:
        return permutation_importance(self.predictor, self.features, self.feature_sample["y"].to_numpy())

    def output(self, rows: Rows | None = None) -> EnsembleOutput:
        return self.model.output(self.features if rows is None else rows)


def evaluate_chunks(
    predictor: Predictor,
    chunks: Iterable[tuple[pd.DataFrame, Any]],
    by: str | None = None,
    ood: Iterable[pd.DataFrame] | None = None,
    point: Point | None = None,
    rare_focus: float | None = None,
) -> EvaluationResult:
    model = predictor.model
    strange, n_strange = (None, 0) if ood is None else _strangeness(predictor, ood)
    accumulator = MetricAccumulator(model.target)
    inexact = InexactAccumulator(model.target.scoring_times)
    is_fully_observed = True
    features = Reservoir(_FEATURE_SAMPLE_SIZE, Rows.concat)
    feature_sample = frame_reservoir(_FEATURE_SAMPLE_SIZE)
    examples = Reservoir(3, LabelledTable.concat)
    n_missing = 0

    def tables() -> Iterator[LabelledTable]:
        nonlocal n_missing
        for table in predictor.label(chunks):
            n_missing += len(table)
            examples.add(table.where(pd.notna(table.observations.y)))
            yield table

    def scored(batch: PredictionBatch) -> tuple[PredictionBatch, pd.DataFrame | None, tuple[pd.DataFrame, ...]]:
        of_inexact = score_inexact_rows(batch) if model.schema.roles.of_inexact else None  # any row may be censored
        if not batch.observations.is_fully_observed:
            return batch, of_inexact, ()
        predicted, terms = score_rows(batch, point, rare_focus)
        return batch, of_inexact, (predicted, terms.join(decision_terms(batch, predicted)))

    for batch, of_inexact, of_exact in in_parallel(scored, predictor.labelled_batches(tables()), predictor.n_threads):
        n_missing -= len(np.unique(batch.positions))
        groups = None if by is None else as_text(batch.levels(by, "to score by"))
        is_fully_observed &= batch.observations.is_fully_observed
        if of_inexact is not None:
            predicted = of_inexact
            inexact.add(predicted, groups)
        if is_fully_observed:
            predicted, terms = of_exact
            accumulator.add(predicted, terms, groups)
        features.add(batch.rows)
        feature_sample.add(predicted)
    if not is_fully_observed and (point is not None or rare_focus is not None):
        raise InputError("censored or truncated labels cannot score one number, so point and rare_focus have no use.")
    sample = (accumulator if is_fully_observed else inexact).predicted.sample()
    scores = {
        "target": model.target_name,
        "kind": model.target.kind,
        "method": model.short_method,
        "point": (point or model.point) if rare_focus is None else f"median with rare focus {rare_focus:g}",
        "conformal": model.conformal is not None,
        "unit": predictor.adapter.unit,
        "by": by,
        "missing_labels": n_missing,
    } | (accumulator.scores() if is_fully_observed else inexact.scores(by is not None))
    if strange is not None:
        scorers = (metrics.auroc, metrics.aupr, metrics.fpr80)
        columns = {"ood_score": "ood_score", "variance": "total"}
        scores["ood_rows"] = n_strange
        scores["ood"] = {name: {f.__name__: f(sample[x], strange[x]) for f in scorers} for name, x in columns.items()}
    kept = (features.sample(), feature_sample.sample(), examples.sample())
    return EvaluationResult(replace(predictor, on_progress=silent), scores, accumulator.by_bin, sample, *kept, strange)


def _strangeness(predictor: Predictor, frames: Iterable[pd.DataFrame]) -> tuple[pd.DataFrame, int]:
    reservoir = frame_reservoir(SAMPLE_SIZE)
    n_rows = 0
    for batch in predictor.batches(frames):
        reservoir.add(pd.DataFrame({"ood_score": batch.ood_score, "total": batch.output.uncertainty.total}))
        n_rows += len(np.unique(batch.positions))
    return reservoir.sample(), n_rows
