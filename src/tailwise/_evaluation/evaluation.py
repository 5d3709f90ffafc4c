"""A fitted model's scores on labelled rows."""

import json
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tailwise import metrics
from tailwise._data.columns.frame import column
from tailwise._data.columns.schema import Rows
from tailwise._data.columns.text import as_text
from tailwise._data.validation import aligned, as_target, warn_of_missing
from tailwise._estimators.base import Estimator, check_estimator
from tailwise._evaluation.accumulator import MetricAccumulator, Sample
from tailwise._evaluation.rows import COVERAGE, score_rows
from tailwise._evaluation.summary import summarise
from tailwise._methods.families.base import Point
from tailwise._model.fitted import Model
from tailwise._model.output import EnsembleOutput
from tailwise._model.predictor import Predictor
from tailwise._utils.errors import numbered
from tailwise._utils.formatting import counted, figure, percent, plain_table
from tailwise._utils.progress import silent

_MAX_SHOWN_GROUPS = 30
_HEADINGS = {
    "mae": "MAE",
    "rmse": "RMSE",
    "bias": "bias",
    "pearson": "Pearson",
    "crps": "CRPS",
    "log_score": "log score",
    "coverage": f"in {COVERAGE:.0%} interval",
    "width": "its width",
    "uce": "UCE",
}


class Evaluation:
    """What `evaluate` returns. Print it, take its figures from `to_dict`, or give it to `tailwise.plots`."""

    _predictor: Predictor
    _scores: dict[str, Any]
    _by_bin: pd.DataFrame
    _rows: pd.DataFrame
    """Each row's scores, or those of an even sample of a large table."""
    _features: Rows
    _feature_scores: pd.DataFrame
    """A smaller sample, with its features, for the pictures that ask the model again."""
    _strange: pd.DataFrame | None
    _first: tuple[pd.DataFrame, pd.Series]
    """The first chunk as it came, for the maps of dense regression."""

    @property
    def _model(self) -> Model:
        return self._predictor.model

    def _output(self, rows: Rows | None = None) -> EnsembleOutput:
        return self._model.output(self._features if rows is None else rows, self._predictor.device)

    def to_dict(self) -> dict[str, Any]:
        """Every figure, ready for JSON. One that is undefined or infinite is None."""
        return dict(without_nan(self._scores))

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file that works offline: a verdict in plain words, then the pictures."""
        from tailwise._report.pages import write_evaluation  # Matplotlib is slow to import

        write_evaluation(self, Path(path))

    def __repr__(self) -> str:
        scores = self._scores
        size = counted(scores["rows"], scores["unit"])
        title = f"{scores['target']}: {size}, {scores['method']}, by its {scores['point']}"
        tables = [f"{heading}\n{plain_table(cells)}" for heading, cells in self._tables().items()]
        findings = "\n".join(f"- {finding}" for finding in summarise(scores))
        return "\n\n".join([title, *tables, findings])

    def _tables(self) -> dict[str, pd.DataFrame]:
        scores = self._scores
        tables = {
            "By how common the true value was in training": _cells({"all": scores, **scores["regions"]}),
            "Coverage by level, from the PIT": pd.DataFrame(
                {f"{float(level):.0%}": percent(share) for level, share in scores["pit_coverage"].items()}, ["held"]
            ),
        }
        if groups := sorted(scores.get("groups", {}).items(), key=lambda item: -item[1]["rows"]):
            more = f" (the {_MAX_SHOWN_GROUPS} largest of {len(groups):,})" * (len(groups) > _MAX_SHOWN_GROUPS)
            tables[f"By {scores['by']}{more}"] = _cells(dict(groups[:_MAX_SHOWN_GROUPS]))
        if "ood" in scores:
            found = pd.DataFrame(scores["ood"]).T.map("{:.3f}".format).rename(columns=str.upper)
            tables[f"Telling {counted(scores['ood_rows'], 'strange row')} from these"] = found
        return tables


def without_nan(data: Any) -> Any:
    return json.loads(json.dumps(data), parse_constant=lambda _: None)


def _cells(parts: dict[str, dict[str, Any]]) -> pd.DataFrame:
    def cells(own: dict[str, Any]) -> dict[str, str]:
        shown = {_HEADINGS[n]: (percent if n == "coverage" else figure)(own[n]) for n in _HEADINGS if n in own}
        return {"rows": f"{own['rows']:,}"} | shown

    return pd.DataFrame([cells(own) for own in parts.values()], [name[:60] or "(blank)" for name in parts])


def evaluate(
    model: Estimator,
    X: Any,
    y: ArrayLike,
    *,
    by: str | None = None,
    ood: Any = None,
    point: Point | None = None,
    rare_focus: float | None = None,
) -> Evaluation:
    """Score a fitted model on rows that it has not seen: overall, by region, and within the levels of column `by`.

    `ood` is a table of strange rows, to see how well they are told from these. `point` and `rare_focus` are as in
    `predict`. Rows with no label are counted, and are in no score.
    """
    check_estimator(model)
    with model._predicting(X) as (predictor, frame):
        strange = None if ood is None else [aligned(ood, predictor.model.schema, "evaluate")]
        return evaluate_chunks(predictor, [(frame, y)], by, strange, point, rare_focus)


def evaluate_chunks(
    predictor: Predictor,
    chunks: Iterable[tuple[pd.DataFrame, Any]],
    by: str | None,
    strange_chunks: Iterable[pd.DataFrame] | None,
    point: Point | None,
    rare_focus: float | None,
) -> Evaluation:
    model = predictor.model
    made = Evaluation()
    made._strange, n_strange = (None, 0) if strange_chunks is None else _strangeness(predictor, strange_chunks)
    accumulator = MetricAccumulator(model.target)
    sample = Sample(2000)
    n_missing = 0
    start = 0
    for X, y in chunks:
        if by is not None:
            column(X, by, "to score by")
        if not start and model.schema.dense:
            made._first = X, as_target(y, len(X), dense=True)
        with numbered(np.arange(start, start := start + len(X))):
            for answer, missing in predictor.labelled(X, y):
                n_missing += missing
                if answer is not None:
                    rows = score_rows(answer, point, rare_focus)
                    accumulator.add(rows, None if by is None else as_text(answer.levels(by, "to score by")))
                    sample.add(rows, answer.rows)
    warn_of_missing(n_missing, start, model.target_name)
    assert sample.rows is not None

    made._predictor = replace(predictor, on_progress=silent)
    made._by_bin = accumulator.by_bin
    made._rows = accumulator.sample.frame
    made._features = sample.rows
    made._feature_scores = sample.frame
    made._scores = {
        "target": model.target_name,
        "kind": model.target.kind,
        "method": model.short_method,
        "point": (point or model.point) if rare_focus is None else f"median with rare focus {rare_focus:g}",
        "conformal": model.conformal is not None,
        "unit": "pixel" if model.schema.dense else "row",
        "by": by,
        "missing_labels": n_missing,
    } | accumulator.scores()
    if made._strange is not None:
        usual = {"ood_score": made._rows.ood_score, "variance": made._rows.aleatoric + made._rows.epistemic}
        scorers = (metrics.auroc, metrics.aupr, metrics.fpr80)
        made._scores["ood_rows"] = n_strange
        made._scores["ood"] = {
            name: {f.__name__: f(own, made._strange[name]) for f in scorers} for name, own in usual.items()
        }
    return made


def _strangeness(predictor: Predictor, chunks: Iterable[pd.DataFrame]) -> tuple[pd.DataFrame, int]:
    sample = Sample(200_000)
    start = 0
    for X in chunks:
        with numbered(np.arange(start, start := start + len(X))):
            for answer in predictor.answers(X):
                sample.add(pd.DataFrame({"ood_score": answer.ood_score(), "variance": answer.output.uncertainty.total}))
    return sample.frame, start
