"""Everything that evaluation needs to know about each row."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tailwise._errors import numbered
from tailwise._families.base import Point
from tailwise._labels import check_labels
from tailwise._preparing import read_labels
from tailwise._scoring.pit import pit_bounds
from tailwise.distributions import Empirical

if TYPE_CHECKING:
    from tailwise._estimators import Estimator

COVERAGE = 0.9


def score_rows(
    estimator: Estimator, X: Any, y: Any, point: Point | None, rare_focus: float | None
) -> tuple[pd.DataFrame, pd.DataFrame, int]:
    """The rows that have a label, their scores, and how many rows have none."""
    frame, model = estimator._frame(X), estimator._model
    labels = read_labels(y, frame, model.schema)
    known = ~np.isnan(labels)
    check_labels(labels, model.target_name, model.target.kind, (None, None), known)
    frame, labels = frame[known], labels[known]
    if not known.any():
        return frame, pd.DataFrame(), len(known)
    with numbered(np.flatnonzero(known)), estimator._forecasting(frame) as (_, rows, forecast):
        distribution, ignorant = forecast.distribution, Empirical(model.target.quantiles)
        prediction = estimator._point(forecast, point, rare_focus, labels)
        lower, upper = estimator._interval(frame, distribution, COVERAGE).T
        pit_low, pit_high = pit_bounds(labels, distribution, model.target.resolution)
        scores = {
            "y": labels,
            "bin": model.target.histogram.bin(labels),
            "prediction": prediction,
            "mean": forecast.point("mean"),
            "median": distribution.median(),
            "lower": lower,
            "upper": upper,
            "pit_low": pit_low,
            "pit_high": pit_high,
            "crps": distribution.crps(labels),
            "log_score": -distribution.logpdf(labels),
            "deviation": distribution._deviation(prediction),
            "aleatoric": forecast.uncertainty.aleatoric,
            "epistemic": forecast.uncertainty.epistemic,
            "ood_score": model.ood_score(rows, forecast),
            "baseline_mae": np.abs(labels - ignorant.median()),
            "baseline_crps": ignorant.crps(labels),
        }
    return frame, pd.DataFrame(scores), int((~known).sum())
