"""A fitted model's scores on labelled rows."""

import math
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import pandas as pd
from numpy.typing import ArrayLike

from tailwise._data.columns.schema import as_numbers, as_series
from tailwise._data.validation import aligned, read_weights
from tailwise._estimators.predicting import Predicting, check_model
from tailwise._evaluation import inexact_summary
from tailwise._evaluation.finding import Scores, is_inexact
from tailwise._evaluation.result import EvaluationResult, Request, evaluate_chunks
from tailwise._evaluation.rows import COVERAGE
from tailwise._evaluation.summary import summarise
from tailwise._evaluation.tail_findings import level_name, row_count
from tailwise._methods.families.base import Point
from tailwise._utils import counted, figure, percent, plain_table
from tailwise._utils.formatting import without_nan

_MAX_SHOWN_GROUPS = 30
_LINE_WIDTH = 120
_NAME_WIDTHS = (12, 60)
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

    _result: EvaluationResult

    @classmethod
    def _wrap(cls, result: EvaluationResult) -> Self:
        evaluation = cls()
        evaluation._result = result
        return evaluation

    def to_dict(self) -> dict[str, Any]:
        """Give every figure, ready for JSON.

        Returns
        -------
        dict
            The scores over all rows, such as "mae", "crps" and "coverage", and the same under "regions" and, with `by`,
            under "groups". "balance", "total", "capped_total", "deviance", "gini" and "tail" judge the means and the
            far quantiles, over all rows and in each group. With an exposure, "gini" is of the rates. "against" has
            the same of any other predictions, and "z", the model's lead in standard errors.
            A figure that is undefined or infinite is None.
            If labels are censored or truncated, the scores are "log_score", "brier" over "brier_range", "concordance",
            "pit_coverage", "events" and "survival", which has the predicted curve beside the Kaplan–Meier one.
        """
        return dict(without_nan(self._result.scores))

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file that works offline: a verdict in words, then the plots.

        Parameters
        ----------
        path : str or path
            The file to write.
        """
        from tailwise._report.pages import write_evaluation  # Matplotlib is slow to import

        write_evaluation(self, Path(path))

    def __repr__(self) -> str:
        scores = self._result.scores
        size = counted(scores["rows"], scores["unit"])
        title = f"{scores['target']}: {size}, {scores['method']}"
        title += "" if is_inexact(scores) else f", by its {scores['point']}"
        tables = [f"{heading}\n{plain_table(cells)}" for heading, cells in self._tables().items()]
        findings = "\n".join(f"- {finding}" for finding in summarise(scores))
        return "\n\n".join([title, *tables, findings])

    def _tables(self) -> dict[str, pd.DataFrame]:
        scores = self._result.scores
        held = {f"{float(level):.0%}": percent(share) for level, share in scores["pit_coverage"].items()}
        coverage = {"Coverage of each interval, from the PIT": pd.DataFrame(held, ["observed"])}
        if is_inexact(scores):
            tables = {"Scores that allow for censoring": _cells({"all": scores}, inexact_summary.cells)} | coverage
            of_groups = {"By": inexact_summary.cells}
        else:
            regions = _cells({"all": scores, **scores["regions"]}, _errors)
            tables = {"By how common the true value was in training": regions} | coverage
            tables[f"Means and tails (deviance of power {scores['deviance_power']:g})"] = _cells(
                {"all": scores}, _decisions
            )
            if "against" in scores:
                sides = {"model": scores, scores["against"]["name"]: scores["against"] | {"rows": scores["rows"]}}
                tables["Against the other predictions"] = _cells(sides, _means)
            of_groups = {"By": _errors, "Means and tails by": _decisions}
        if groups := sorted(scores.get("groups", {}).items(), key=lambda item: -item[1]["rows"]):
            more = f" (the {_MAX_SHOWN_GROUPS} largest of {len(groups):,})" if len(groups) > _MAX_SHOWN_GROUPS else ""
            largest = dict(groups[:_MAX_SHOWN_GROUPS])
            tables |= {f"{words} {scores['by']}{more}": _cells(largest, shown) for words, shown in of_groups.items()}
        if "ood" in scores:
            cells = pd.DataFrame(scores["ood"]).T.map("{:.3f}".format).rename(columns=str.upper)
            tables[f"Detecting {counted(scores['ood_rows'], 'out-of-distribution row')}"] = cells
        return tables


def _errors(scores: Scores) -> dict[str, str]:
    return {_HEADINGS[n]: (percent if n == "coverage" else figure)(scores[n]) for n in _HEADINGS if n in scores}


def _means(scores: Scores) -> dict[str, str]:
    gini = "-" if math.isnan(scores["gini"]) else f"{scores['gini']:.3f}"
    return {"balance": figure(scores["balance"]), "deviance": figure(scores["deviance"], 4), "Gini": gini}


def _decisions(scores: Scores) -> dict[str, str]:
    cells = {
        "balance": figure(scores["balance"]),
        "deviance": figure(scores["deviance"]),
        "baseline": figure(scores["baseline_deviance"]),
        "Gini": "-" if math.isnan(scores["gini"]) else f"{scores['gini']:.3f}",
    }
    for level, tail in scores["tail"].items():
        cells[f"over {level_name(level)} (expected)"] = f"{row_count(tail['observed'])} ({row_count(tail['expected'])})"
    return cells


def _cells(parts: dict[str, Scores], shown: Callable[[Scores], dict[str, str]]) -> pd.DataFrame:
    """A row for each part, whose name is cut to the room that the figures leave."""
    cells = pd.DataFrame([{"rows": f"{scores['rows']:,}"} | shown(scores) for scores in parts.values()])
    least, most = _NAME_WIDTHS
    room = min(max(_LINE_WIDTH - len(plain_table(cells).splitlines()[0]), least), most)
    return cells.set_axis([f"{name[: room - 1]}…" if len(name) > room else name or "(blank)" for name in parts])


def evaluate(
    model: Predicting,
    X: Any,
    y: ArrayLike,
    *,
    by: str | None = None,
    ood: Any = None,
    point: Point | None = None,
    rare_focus: float | None = None,
    against: str | ArrayLike | None = None,
    sample_weight: str | ArrayLike | None = None,
) -> Evaluation:
    """Score a fitted model on rows that it has not seen: overall, and on common and rare labels apart.

    Parameters
    ----------
    model : CountRegressor, Regressor or Compound
        A fitted estimator.
    X : table or array
        Rows with the training table's columns.
    y : array-like of shape (rows,)
        Their labels. Rows with none are counted, and are in no score.
    by : str, default=None
        A column of `X`. Each of its levels is also scored on its own.
    ood : table or array, default=None
        Out-of-distribution rows, to score how well they are detected.
    point : {"mean", "median", "mode", "vote"}, default=None
        As in `predict`.
    rare_focus : float, default=None
        As in `predict`.
    against : str or array-like of shape (rows,), default=None
        Other predictions of each row's mean, such as the tariff in force: a column of `X`, or the values. They are for
        the row's own exposure, as the model's are.
    sample_weight : str or array-like of shape (rows,), default=None
        How much each row counts: a column of `X`, or the values. None gives every row 1.

    Returns
    -------
    Evaluation
        Print it, or call its `to_dict` or `report`.

    Examples
    --------
    >>> import numpy as np
    >>> import tailwise
    >>> rng = np.random.default_rng(0)
    >>> X = rng.uniform(size=(900, 1))
    >>> y = rng.poisson(20 * X[:, 0])
    >>> model = tailwise.CountRegressor(effort="low", random_state=0).fit(X[:600], y[:600])
    >>> scores = tailwise.evaluate(model, X[600:], y[600:]).to_dict()
    >>> scores["rows"], scores["crps"] < scores["baseline_crps"]
    (300, True)
    """
    check_model(model, "evaluate", takes_maps=True)
    with model._predicting(X) as (predictor, frame):
        strange = None if ood is None else [aligned(ood, predictor.model.schema, "evaluate")]
        rival = against if isinstance(against, str | None) else as_numbers(as_series(against, "against", len(frame)))
        weight = sample_weight if isinstance(sample_weight, str | None) else read_weights(sample_weight, len(frame))
        request = Request(by, point, rare_focus, rival, weight)
        return Evaluation._wrap(evaluate_chunks(predictor, [(frame, y)], request, strange))
