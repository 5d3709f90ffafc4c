"""Scoring a table of any size, and the result that plots and reports read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tailwise import metrics
from tailwise._data.columns.frame import column
from tailwise._data.columns.schema import Rows, as_numbers, usual_mark
from tailwise._data.columns.spelling import GroupNames
from tailwise._data.observations import LabelledTable
from tailwise._data.sampling import Reservoir
from tailwise._data.validation import read_weights
from tailwise._evaluation.accumulator import SAMPLE_SIZE, MetricAccumulator, frame_reservoir
from tailwise._evaluation.deviance import is_signed
from tailwise._evaluation.finding import OTHERS
from tailwise._evaluation.importance import permutation_importance
from tailwise._evaluation.inexact import InexactAccumulator, score_inexact_rows
from tailwise._evaluation.rows import decision_terms, row_facts, score_rows, weighted_terms
from tailwise._methods.families.base import Point
from tailwise._model.fitted import Model
from tailwise._model.output import EnsembleOutput
from tailwise._model.predictor import PredictionBatch, Predictor
from tailwise._utils import InputError, numbered, offenders, silent
from tailwise._utils.threads import in_parallel

_FEATURE_SAMPLE_SIZE = 2000


class Request(NamedTuple):
    by: str | None = None
    point: Point | None = None
    rare_focus: float | None = None
    against: str | np.ndarray | None = None
    weight: str | np.ndarray | None = None
    """Each of the last two is a column's name, or a value for each row of a table that comes whole."""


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
    """A smaller sample, whose features are kept for the plots that need more predictions."""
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
    request: Request,
    ood: Iterable[pd.DataFrame] | None = None,
) -> EvaluationResult:
    model = predictor.model
    by, point, rare_focus, against, weight = request
    strange, n_strange = (None, 0) if ood is None else _strangeness(predictor, ood)
    accumulator = MetricAccumulator(model.target)
    inexact = InexactAccumulator(model.target.scoring_times)
    is_fully_observed = True
    features = Reservoir(_FEATURE_SAMPLE_SIZE, Rows.concat)
    feature_sample = frame_reservoir(_FEATURE_SAMPLE_SIZE)
    examples = Reservoir(3, LabelledTable.concat)
    n_missing = 0
    names = GroupNames()
    may_be_inexact = bool(model.schema.roles.of_inexact) or model.target.follow_up is not None

    def tables() -> Iterator[LabelledTable]:
        nonlocal n_missing
        for table in predictor.label(chunks):
            table = _weighted(table, weight)
            n_missing += len(table)
            if by is not None:  # the whole chunk decides which spelling is the usual one
                names(column(table.frame, by, "to score by"))
            examples.add(table.where(pd.notna(table.observations.y)))
            yield table

    def scored(batch: PredictionBatch) -> tuple[PredictionBatch, pd.DataFrame | None, tuple[pd.DataFrame, ...]]:
        of_inexact = score_inexact_rows(batch) if may_be_inexact else None
        if not batch.observations.is_fully_observed:
            if of_inexact is None:
                raise InputError(
                    "some labels are limits, such as <5, but the model was fitted on exact labels and is scored on "
                    "those alone. Fit it on rows that include such labels."
                )
            if against is not None:
                raise InputError("against compares predicted means with exact labels, and some of these are censored.")
            return batch, of_inexact, ()
        predicted, terms = score_rows(batch, point, rare_focus)
        predicted = predicted.assign(
            **row_facts(batch), **({} if against is None else {"against": _rival(batch, against)})
        )
        terms = terms.join(decision_terms(batch, predicted))
        predicted = predicted.join(terms[["capped_predicted", "capped_variance"]])
        return batch, of_inexact, (predicted, weighted_terms(terms, predicted))

    for batch, of_inexact, of_exact in in_parallel(scored, predictor.labelled_batches(tables()), predictor.n_threads):
        n_missing -= len(np.unique(batch.positions))
        groups = None if by is None else names(batch.levels(by, "to score by"))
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
        raise InputError(
            "censored or truncated labels cannot score a point prediction. Leave out point and rare_focus."
        )
    sample = (accumulator if is_fully_observed else inexact).predicted.sample()
    scores: dict[str, Any] = {
        "target": model.target_name,
        "kind": model.target.kind,
        "method": model.short_method,
        "point": (point or model.point) if rare_focus is None else f"median with rare focus {rare_focus:g}",
        "conformal": model.conformal is not None,
        "unit": predictor.adapter.unit,
        "by": by,
        "has_exposure": model.schema.exposure is not None,
        "missing_labels": n_missing,
    } | (accumulator.scores() if is_fully_observed else inexact.scores(by is not None))
    if against is not None:
        scores["against"]["name"] = against if isinstance(against, str) else OTHERS
    if strange is not None:
        scorers = (metrics.auroc, metrics.aupr, metrics.fpr80)
        columns = {"ood_score": "ood_score", "variance": "total"}
        scores["ood_rows"] = n_strange
        scores["ood"] = {name: {f.__name__: f(sample[x], strange[x]) for f in scorers} for name, x in columns.items()}
    kept = (features.sample(), feature_sample.sample(), examples.sample())
    return EvaluationResult(replace(predictor, on_progress=silent), scores, accumulator.by_bin, sample, *kept, strange)


def _weighted(table: LabelledTable, weight: str | np.ndarray | None) -> LabelledTable:
    """A row of weight 0 is scored with the others, and counts for nothing."""
    if weight is None:
        return table
    given = column(table.frame, weight, "named as the weights") if isinstance(weight, str) else weight
    with numbered(table.observations.row_ids):
        weights = read_weights(given, len(table), all_may_be_zero=isinstance(weight, str))
    return replace(table, observations=replace(table.observations, weight=weights))


def _rival(batch: PredictionBatch, against: str | np.ndarray) -> np.ndarray:
    with numbered(batch.observations.row_ids):
        if isinstance(against, str):
            given = batch.levels(against, "to compare against")
            values = as_numbers(given, batch.model.schema.hints(batch.frame), usual_mark(batch.frame))
        else:
            values = against[batch.positions]
        is_bad = ~np.isfinite(values) | ((values < 0) & (not is_signed(batch.model.target)))
        if is_bad.any():
            raise InputError(
                f"against must hold a predicted mean for each row, but {offenders(is_bad, values, 'not one')}."
            )
    return values


def _strangeness(predictor: Predictor, frames: Iterable[pd.DataFrame]) -> tuple[pd.DataFrame, int]:
    reservoir = frame_reservoir(SAMPLE_SIZE)
    n_rows = 0
    for batch in predictor.batches(frames):
        reservoir.add(pd.DataFrame({"ood_score": batch.ood_score, "total": batch.output.uncertainty.total}))
        n_rows += len(np.unique(batch.positions))
    return reservoir.sample(), n_rows
