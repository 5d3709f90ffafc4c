"""An evaluation of censored or truncated labels, as tables and as a verdict."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from tailwise._evaluation.finding import MIN_ROWS, Finding, Scores, against_baseline
from tailwise._evaluation.rows import COVERAGE
from tailwise._utils import figure, percent

_TOLERATED_GAP = 0.05
_TOLERATED = 0.1  # in the log of the observed events over the expected


def cells(scores: Scores) -> dict[str, str]:
    shown = {"not exact": percent(scores["inexact_share"], 0), "log score": figure(scores["log_score"])}
    shown |= {"Brier": figure(scores["brier"]), "baseline": figure(scores["baseline_brier"])}
    shown |= {"concordance": figure(scores["concordance"]), f"in {COVERAGE:.0%} interval": percent(scores["coverage"])}
    events = scores["events"]
    return shown | {
        "events (expected)": "-" if events is None else f"{events['observed']:,} ({events['expected']:,.0f})"
    }


def findings(scores: Scores) -> Iterator[Finding]:
    yield _accuracy(scores)
    if scores["events"] is not None and scores["rows"] >= MIN_ROWS:
        yield _survival(scores)
        yield from _weak_groups(scores)


def _accuracy(scores: Scores) -> Finding:
    ranked = scores["concordance"]
    detail = "" if math.isnan(ranked) else f"It puts {percent(ranked, 0)} of pairs of rows in the right order. "
    detail += f"{percent(scores['inexact_share'], 0)} of the labels are not exact, so there is no MAE or CRPS."
    if math.isnan(scores["brier"]):
        tells = ranked > 0.55
        return Finding(
            "good" if tells else "neutral", f"The model {'tells' if tells else 'hardly tells'} rows apart.", detail
        )
    first, last = scores["brier_range"]
    detail = (
        f"From {figure(first)} to {figure(last)} its Brier score is {figure(scores['brier'])}, and that of one "
        f"Kaplan–Meier curve for all rows is {figure(scores['baseline_brier'])}. {detail}"
    )
    return against_baseline(scores["brier"], scores["baseline_brier"], detail)


def _excess(scores: Scores, n_errors: float) -> float:
    """The log of the observed events over the expected, over the tolerance or the sampling error, if larger."""
    observed, expected = (count + 0.5 for count in scores["events"].values())
    return math.log(observed / expected) / max(_TOLERATED, n_errors * math.sqrt(2 / (observed + expected)))


def _events(scores: Scores) -> str:
    observed, expected = scores["events"].values()
    return f"{observed:,} events were observed, and the model expected {expected:,.0f}."


def _survival(scores: Scores) -> Finding:
    detail = _events(scores)
    curves = scores["survival"]
    is_apart = False
    if curves["times"]:
        times, predicted, seen, followed = map(np.array, curves.values())
        errors = predicted * np.sqrt((1 - predicted).clip(0) / followed)  # Peto's
        gaps = np.abs(predicted - seen) / np.maximum(_TOLERATED_GAP, 3 * errors)
        worst = gaps.argmax()
        detail += (
            f" The clearest gap is at {figure(times[worst])}: it gives {percent(predicted[worst], 0)} of rows a value "
            f"over that, and Kaplan–Meier {percent(seen[worst], 0)}."
        )
        is_apart = gaps[worst] > 1
    if abs(excess := _excess(scores, 2.5)) > 1:
        return Finding("bad", f"The predictions are too {'high' if excess > 0 else 'low'}.", detail)
    if is_apart:
        return Finding("bad", "Predicted survival has the wrong shape.", detail)
    return Finding("good", "Predicted survival agrees with Kaplan–Meier.", detail)


def _weak_groups(scores: Scores) -> Iterator[Finding]:
    groups = {level: group for level, group in scores.get("groups", {}).items() if group["rows"] >= MIN_ROWS}
    if len(groups) < 2:
        return
    n_errors = -float(ndtri(0.005 / len(groups)))  # among many groups, some look bad by chance
    level = max(groups, key=lambda level: abs(_excess(groups[level], n_errors)))
    if abs(excess := _excess(groups[level], n_errors)) > 1:
        headline = f"The predictions are too {'high' if excess > 0 else 'low'} where {scores['by']} is {level[:60]!r}."
        yield Finding("bad", headline, f"There, {_events(groups[level])}")
