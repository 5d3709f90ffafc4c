"""Each labelled row's predictions and scores. `evaluate` and `compare` both take theirs from here."""

import numpy as np
import pandas as pd

from tailwise._evaluation.chance import total_terms
from tailwise._evaluation.deviance import deviance_columns
from tailwise._math import xp
from tailwise._math.moments import weigh
from tailwise._methods.families.base import Point
from tailwise._model import held_out
from tailwise._model.novelty import STRANGE
from tailwise._model.predictor import PredictionBatch
from tailwise.metrics._pit import LEVELS, TAIL_LEVELS, pit_bounds, pit_over, pit_within
from tailwise.metrics._terms import is_covered, moment_terms, point_terms

COVERAGE = 0.9
FEATURE = "feature {}"
_MAX_FEATURES = 60


def score_rows(
    batch: PredictionBatch, point: Point | None, rare_focus: float | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """What was predicted, and the terms whose means are the scores."""
    target = batch.model.target
    y = batch.observations.y
    distribution = batch.output.distribution
    baseline = held_out.baseline(target, batch.observations)
    prediction = batch.point(point, rare_focus)
    lower, upper = batch.interval(COVERAGE).T
    pit_low, pit_high = pit_bounds(y, distribution, target.resolution)
    predicted = {"y": y, "bin": target.histogram.bin(y), "prediction": prediction, "mean": batch.output.point("mean")}
    predicted |= {"lower": lower, "upper": upper, "pit_low": pit_low, "pit_high": pit_high}
    predicted |= {"deviation": distribution._deviation(prediction), "ood_score": batch.ood_score}
    terms = point_terms(y, prediction) | {
        "rows": np.ones(len(y), int),
        "median_mae": point_terms(y, distribution.median())["mae"],
        "crps": distribution.crps(y),
        "log_score": -distribution.logpdf(y),
        "coverage": is_covered(y, lower, upper),
        "width": upper - lower,
        "strange_share": batch.ood_score > STRANGE,
        "baseline_mae": point_terms(y, baseline.median())["mae"],
        "baseline_crps": baseline.crps(y),
    }
    terms |= moment_terms(*((values - target.plain.centre) / target.plain.scale for values in (y, prediction)))
    terms |= {f"{level:g}": pit_within(pit_low, pit_high, level) for level in LEVELS}
    return pd.DataFrame(predicted | batch.output.uncertainty._asdict()), pd.DataFrame(terms)


def decision_terms(batch: PredictionBatch, predicted: pd.DataFrame) -> pd.DataFrame:
    """The terms for the means, their total and the far quantiles. `predicted` is what `score_rows` gave."""
    target = batch.model.target
    y, mean, variance, low, high = predicted[["y", "mean", "total", "pit_low", "pit_high"]].to_numpy(float).T
    terms = total_terms(y, batch.output.distribution, mean, variance, target.zero_share)
    exposure = batch.model.schema.exposure_of(batch.rows)
    rival = predicted["against"].to_numpy() if "against" in predicted else None
    terms |= deviance_columns(y, mean, rival, exposure, target)
    terms |= {} if rival is None else {"against_predicted": rival}
    terms |= {f"over {level:g}": pit_over(low, high, level) for level in TAIL_LEVELS}
    return pd.DataFrame(terms | {"negative": y < 0})


def row_facts(batch: PredictionBatch) -> dict[str, np.ndarray]:
    """What ranks and pictures need of each row, beside its predictions."""
    schema = batch.model.schema
    exposure = schema.exposure_of(batch.rows)
    names = [column.name for column in schema.used if not column.sources][:_MAX_FEATURES]
    facts = {"weight": batch.observations.weight, "exposure": np.ones(batch.rows.n) if exposure is None else exposure}
    return facts | {FEATURE.format(name): batch.rows.values[name] for name in names}


@xp.quiet
def weighted_terms(terms: pd.DataFrame, predicted: pd.DataFrame) -> pd.DataFrame:
    """A variance takes the square of its row's weight. "rows" becomes the weight, and "count" counts."""
    weight = predicted["weight"].to_numpy()
    powers = [2 if name.endswith(("_variance", "_square")) else 1 for name in terms]
    weighted = pd.DataFrame(weigh(weight[:, None] ** powers, terms.to_numpy(float)), columns=terms.columns)
    return weighted.assign(count=weight > 0, rows_square=weight**2)
