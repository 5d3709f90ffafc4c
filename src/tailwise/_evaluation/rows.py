"""Everything that evaluation needs to know about each row."""

import numpy as np
import pandas as pd

from tailwise._methods.families.base import Point
from tailwise._model.predictor import PredictionBatch
from tailwise.distributions import Empirical
from tailwise.metrics._pit import pit_bounds

COVERAGE = 0.9


def score_rows(answer: PredictionBatch, point: Point | None, rare_focus: float | None) -> pd.DataFrame:
    model = answer.model
    output = answer.output
    labels = answer.y
    distribution = output.distribution
    ignorant = Empirical(model.target.quantiles)
    prediction = answer.point(point, rare_focus)
    lower, upper = answer.interval(COVERAGE).T
    pit_low, pit_high = pit_bounds(labels, distribution, model.target.resolution)
    scores = {
        "y": labels,
        "bin": model.target.histogram.bin(labels),
        "prediction": prediction,
        "mean": output.point("mean"),
        "median": distribution.median(),
        "lower": lower,
        "upper": upper,
        "pit_low": pit_low,
        "pit_high": pit_high,
        "crps": distribution.crps(labels),
        "log_score": -distribution.logpdf(labels),
        "deviation": distribution._deviation(prediction),
        "aleatoric": output.uncertainty.aleatoric,
        "epistemic": output.uncertainty.epistemic,
        "ood_score": answer.ood_score(),
        "baseline_mae": np.abs(labels - ignorant.median()),
        "baseline_crps": ignorant.crps(labels),
    }
    return pd.DataFrame(scores)
