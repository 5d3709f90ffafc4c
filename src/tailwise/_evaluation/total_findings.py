"""The verdict on the sum of the predicted means."""

import math
from collections.abc import Iterator

from scipy.special import ndtri

from tailwise._evaluation.finding import MIN_ROWS, Finding, Scores
from tailwise._utils import figure, percent

_FALSE_ALARMS = 0.01
_TOLERATED = 0.02
_SERIOUS = 0.05
_ERRORS_PER_SIZE = 4  # where labels can be negative, this many typical errors stand in for a label's size


def total_findings(scores: Scores) -> Iterator[Finding]:
    if scores["rows"] < MIN_ROWS:
        return
    if not _is_finite(scores):
        yield Finding("bad", "The predicted total is infinite.", "Some rows' tails are too long to have a mean.")
        return
    yield from _overall(scores)
    groups = {level: group for level, group in scores.get("groups", {}).items() if group["rows"] >= MIN_ROWS}
    if len(groups) < 2:
        return
    gaps = {level: abs(_proven_gap(group, len(groups))) for level, group in groups.items()}
    level = max(gaps, key=gaps.__getitem__)
    if gaps[level]:
        headline = f"The predicted total is {_how_far(groups[level])} where {scores['by']} is {level[:60]!r}."
        detail = _both_totals(groups[level])
        if (n_off := sum(map(bool, gaps.values()))) > 1:
            detail += f" It is the worst of {n_off:,} groups that are significantly off."
        yield Finding("bad" if gaps[level] > _SERIOUS else "neutral", headline, detail)


def is_short(scores: Scores) -> bool:
    return scores["rows"] >= MIN_ROWS and _is_finite(scores) and _proven_gap(scores) < 0


def _overall(scores: Scores) -> Iterator[Finding]:
    detail = _both_totals(scores)
    capped = _gap(scores, "capped_total")
    if gap := _proven_gap(scores):
        detail += " The difference is significant."
        yield Finding(
            "bad" if abs(gap) > _SERIOUS else "neutral", f"The predicted total is {_how_far(scores)}.", detail
        )
    elif not _has_ratio(scores):
        return
    elif abs(capped) > _SERIOUS and abs(scores["capped_total"]["z"]) > _limit(1):
        detail += f" With the largest values capped it is {_how_far(scores, 'capped_total')}, which is significant."
        yield Finding("neutral", "The largest values hide an error in the total.", detail)
    elif abs(_gap(scores, "total")) > _SERIOUS:
        detail += " These rows are too few, or too much rests on rare large values, to tell."
        yield Finding("neutral", f"The predicted total is {_how_far(scores)}, which is not significant.", detail)
    else:
        yield Finding("good", "The predicted total is about right.", detail)


def _proven_gap(scores: Scores, n_groups: int = 1) -> float:
    """The total's relative error as far as a test finds it significant, or 0 if that is small."""
    gap = _gap(scores, "total")
    side = math.copysign(1, gap)
    tests = [name for name in ("total", "capped_total") if side * scores[name]["z"] > _limit(n_groups)]
    size = min(abs(gap), max((abs(_gap(scores, name)) for name in tests), default=0.0))
    return side * size if size > _TOLERATED else 0.0


def _limit(n_groups: int) -> float:
    return -float(ndtri(_FALSE_ALARMS / 2 / n_groups))


def _gap(scores: Scores, name: str) -> float:
    total = scores[name]
    size = total["observed"] if _has_ratio(scores) else _ERRORS_PER_SIZE * scores["weight"] * scores["median_mae"]
    excess = total["predicted"] - total["observed"]
    return float(excess / size) if size > 0 else math.copysign(math.inf, excess) if excess else 0.0


def _is_finite(scores: Scores) -> bool:
    return all(_is_number(scores[name]["predicted"]) for name in ("total", "capped_total"))


def _has_ratio(scores: Scores) -> bool:
    return _is_number(scores["balance"])


def _is_number(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def _how_far(scores: Scores, name: str = "total") -> str:
    gap = _gap(scores, name)
    if not _has_ratio(scores) or math.isinf(gap):
        amount = figure(abs(scores[name]["predicted"] - scores[name]["observed"]))
        return f"too {'low' if gap < 0 else 'high'} by {amount}"
    if gap >= 1:
        return f"{figure(1 + gap, 2)} times the true one"
    return f"{percent(abs(gap), 0)} {'short' if gap < 0 else 'too high'}"


def _both_totals(scores: Scores) -> str:
    total = scores["total"]
    return f"The means add up to {figure(total['predicted'])}, and the true values to {figure(total['observed'])}."
