"""The scores of rows whose labels are censored or truncated. None takes such a label as exact."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from tailwise._data.observations import Observations
from tailwise._data.target.follow_up import SurvivalCurve
from tailwise._evaluation.accumulator import SAMPLE_SIZE, frame_reservoir
from tailwise._evaluation.rows import COVERAGE
from tailwise._model.novelty import STRANGE
from tailwise._model.predictor import PredictionBatch
from tailwise.metrics._inexact import brier, concordance, is_right_censored, log_likelihoods, pit_range
from tailwise.metrics._pit import LEVELS, pit_coverage

_MIN_AT_RISK = 5


def score_inexact_rows(batch: PredictionBatch) -> pd.DataFrame:
    """Survival at each of the target's scoring times is under that time's position."""
    observed = batch.observations
    distribution = batch.output.distribution
    resolution = batch.model.target.resolution
    columns = dict(zip(("low", "high"), observed.ends, strict=True))
    columns |= dict(zip(("pit_low", "pit_high"), pit_range(observed, distribution, resolution), strict=True))
    columns |= {
        "y": observed.y,
        "weight": observed.weight,
        "log_score": -log_likelihoods(observed, distribution, resolution),
    }
    columns |= {} if observed.entry is None else {"entry": observed.entry}
    columns |= {"ood_score": batch.ood_score, "total": batch.output.uncertainty.total}
    return pd.DataFrame(columns).join(pd.DataFrame(batch.survival))


def unpacked(rows: pd.DataFrame) -> tuple[Observations, np.ndarray]:
    """Their labels, and their survival."""
    fields = {name: rows[name].to_numpy() for name in ("low", "high", "entry", "weight") if name in rows}
    survival = rows[[name for name in rows if isinstance(name, int)]].to_numpy()
    return Observations.of(rows.y.to_numpy(), **fields), survival


class InexactAccumulator:
    """Its scores need the rows together, so they are those of an even sample of a large table."""

    def __init__(self, times: np.ndarray) -> None:
        self._times = times
        self._sizes = pd.Series(dtype=int)
        self.predicted = frame_reservoir(SAMPLE_SIZE)

    def add(self, rows: pd.DataFrame, groups: pd.Series | None) -> None:
        rows = rows.assign(group="" if groups is None else groups.to_numpy())
        self._sizes = self._sizes.add(rows.group.value_counts(), fill_value=0)
        self.predicted.add(rows)

    def scores(self, has_groups: bool) -> dict[str, Any]:
        sample = self.predicted.sample()
        scores = _scores(sample, self._times, int(self._sizes.sum()))
        if has_groups:
            parts = sample.groupby("group")
            scores["groups"] = {str(key): _scores(rows, self._times, int(self._sizes[key])) for key, rows in parts}
        return scores


def _scores(rows: pd.DataFrame, times: np.ndarray, n_rows: int) -> dict[str, Any]:
    rows = rows[rows.weight > 0] if rows.weight.any() else rows.assign(weight=1.0)
    observed, survival = unpacked(rows)
    weight = observed.weight
    held = pit_coverage(rows.pit_low.to_numpy(), rows.pit_high.to_numpy(), LEVELS, weight)
    coverages = {f"{level:g}": float(share) for level, share in zip(LEVELS, held, strict=True)}
    found = brier(observed, times, survival)
    scores = {
        "rows": n_rows,
        "effective_rows": round(float(n_rows * weight.mean() ** 2 / (weight**2).mean()), 6),
        "inexact_share": float(1 - observed.is_exact.mean()),
        **dict.fromkeys(["mae", "rmse", "crps"], np.nan),
        "log_score": float(np.average(rows.log_score, weights=weight)),
        "brier": np.nan if found is None else float(np.average(found.terms, weights=weight)),
        "baseline_brier": np.nan if found is None else found.baseline,
        "brier_range": None if found is None else found.times[[0, -1]].tolist(),
        "concordance": concordance(observed, survival.mean(1)),
        "coverage": coverages[f"{COVERAGE:g}"],
        "pit_coverage": coverages,
        "strange_share": float((rows.ood_score > STRANGE).mean()),
    }
    if not is_right_censored(observed):
        return scores | {"events": None, "survival": None}
    return scores | {"events": _events(rows, observed), "survival": _curves(observed, times, survival)}


def _events(rows: pd.DataFrame, observed: Observations) -> dict[str, float]:
    """Under a correct model, the rows' cumulative hazards add up to the number of events."""
    before, after = ((1 - rows[name].to_numpy()).clip(1e-12) for name in ("pit_low", "pit_high"))
    is_wide = observed.is_exact & (before - after > 1e-6 * before)
    over_cell = 1 - (xlogy(before, before) - xlogy(after, after)) / np.where(is_wide, before - after, 1)
    hazards = np.where(is_wide, over_cell, -np.log(before))
    weight = observed.weight * observed.weight.sum() / (observed.weight**2).sum()  # to count as the effective rows
    return {"observed": round(weight @ observed.is_exact), "expected": float(weight @ hazards)}


def _curves(observed: Observations, times: np.ndarray, survival: np.ndarray) -> dict[str, list[float]]:
    """Survival at the times when several rows were still at risk. With entries, each step uses that risk set."""
    low, _ = observed.ends
    is_watched = low[:, None] >= times
    predicted = np.average(survival, 0, observed.weight)
    kaplan_meier = SurvivalCurve.of(observed, with_entry=True)(times)
    usable = is_watched.sum(0) >= _MIN_AT_RISK
    if observed.entry is not None and observed.has_entries:
        is_watched &= observed.entry[:, None] <= times
        usable = is_watched.sum(0) >= _MIN_AT_RISK
        first = int(usable.argmax())
        steps = ((survival[:, 1:] / survival[:, :-1].clip(1e-12)).clip(0, 1) - 1) * is_watched[:, :-1]
        predicted = np.cumprod(
            np.append(1, 1 + observed.weight @ steps / (observed.weight @ is_watched[:, :-1]).clip(1e-300))
        )
        predicted *= kaplan_meier[first] / max(predicted[first], 1e-12)
    curves = {"times": times, "predicted": predicted, "kaplan_meier": kaplan_meier, "followed": is_watched.sum(0)}
    return {name: values[usable].tolist() for name, values in curves.items()}
