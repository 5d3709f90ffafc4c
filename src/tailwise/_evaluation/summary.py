"""The verdict of an evaluation."""

import math
from collections.abc import Iterator

from scipy.special import ndtri

from tailwise._evaluation import inexact_summary
from tailwise._evaluation.finding import MIN_ROWS, OTHERS, Finding, Scores, against_baseline, is_inexact
from tailwise._evaluation.rows import COVERAGE
from tailwise._evaluation.tail_findings import passed_too_often, tail_findings
from tailwise._evaluation.total_findings import is_short, total_findings
from tailwise._model.novelty import STRANGE, too_many_strange
from tailwise._utils import counted, figure, percent


def summarise(scores: Scores) -> list[Finding]:
    if is_inexact(scores):
        intervals = _intervals(scores)
        if scores["inexact_share"]:
            note = " A censored row counts by its probability of being inside, so this check is weaker than usual."
            intervals = intervals._replace(detail=intervals.detail + note)
        return [*inexact_summary.findings(scores), intervals, *_rows(scores)]
    return [
        _accuracy(scores),
        *_rival(scores),
        *total_findings(scores),
        *tail_findings(scores),
        _intervals(scores),
        *_weak_regions(scores),
        *_weak_groups(scores),
        *_rows(scores),
    ]


def _accuracy(scores: Scores) -> Finding:
    if scores["has_exposure"] and 0 < scores["baseline_deviance"] < math.inf:  # rare events' medians are all 0
        detail = (
            f"The deviance of its means is {figure(scores['deviance'])}, and that of one rate for all rows is "
            f"{figure(scores['baseline_deviance'])}. Its Gini index, of rates, is {scores['gini']:.3f}."
        )
        return against_baseline(scores["deviance"], scores["baseline_deviance"], detail)
    detail = (
        f"Its median is off by {figure(scores['median_mae'])} on average. A model that ignores the features is off by "
        f"{figure(scores['baseline_mae'])}. Scored as whole distributions (CRPS), they have {figure(scores['crps'])} "
        f"and {figure(scores['baseline_crps'])}."
    )
    return against_baseline(scores["crps"], scores["baseline_crps"], detail)


def _rival(scores: Scores) -> Iterator[Finding]:
    if (rival := scores.get("against")) is None:
        return
    name = repr(rival["name"][:60]) if rival["name"] != OTHERS else OTHERS
    detail = (
        f"Their deviances are {figure(scores['deviance'], 4)} and {figure(rival['deviance'], 4)}, and their Gini "
        f"indices {scores['gini']:.3f} and {rival['gini']:.3f}."
    )
    if abs(rival["z"]) < 2:
        yield Finding("neutral", f"These rows show no significant difference from {name}.", detail)
    elif rival["z"] > 0:
        yield Finding("good", f"The model is significantly better than {name}.", detail)
    else:
        yield Finding("bad", f"The model is significantly worse than {name}.", detail)


def _excess(scores: Scores, level: float, n_errors: float) -> float:
    """Observed less nominal coverage, in units of the tolerance: two points, or the sampling error if larger."""
    tolerance = max(0.02, n_errors * math.sqrt(level * (1 - level) / scores["effective_rows"]))
    return float(scores["pit_coverage"][f"{level:g}"] - level) / tolerance


def _intervals(scores: Scores) -> Finding:
    detail = f"The {COVERAGE:.0%} intervals held {percent(scores['coverage'])} of the true values."
    if scores["rows"] < MIN_ROWS:
        return Finding("neutral", "There are too few rows to judge the intervals.", detail)
    fair = scores["pit_coverage"][f"{COVERAGE:g}"]
    if scores["conformal"] and not is_inexact(scores):
        short = scores["coverage"] < COVERAGE - max(
            0.02, 2.5 * math.sqrt(COVERAGE * (1 - COVERAGE) / scores["effective_rows"])
        )
        if short:
            detail += " These rows differ from the calibration rows."
            return Finding("bad", "The intervals are too narrow.", detail)
        return Finding("good", "The conformal intervals hold.", detail)
    if scores["coverage"] > fair + 0.01:
        detail += f" Counting values on an interval's ends in part, by the PIT, it is {percent(fair)}."
    level = max(map(float, scores["pit_coverage"]), key=lambda level: abs(_excess(scores, level, 2.5)))
    if abs(excess := _excess(scores, level, 2.5)) <= 1:
        return Finding("good", "The intervals hold.", detail)
    if level != COVERAGE:
        detail += f" The {level:.0%} intervals held {percent(scores['pit_coverage'][f'{level:g}'])}."
    if excess > 0 and not is_inexact(scores) and (passed_too_often(scores) or is_short(scores)):
        detail += " Do not narrow them: the model already expects too little of large values."
        return Finding("neutral", "The distributions have the wrong shape.", detail)
    if excess > 0:
        return Finding("neutral", "The intervals are wider than they need be.", detail)
    remedy = "If rows are related, fit with groups." + ("" if is_inexact(scores) else " Or calibrate on fresh rows.")
    return Finding("bad", "The intervals are too narrow.", f"{detail} {remedy}")


def _weak_regions(scores: Scores) -> Iterator[Finding]:
    few = scores["regions"]["few"]
    many = scores["regions"]["many"]
    if min(few["rows"], many["rows"]) < 5:
        return
    detail = f"The error is {figure(few['mae'])} on rare values, and {figure(many['mae'])} on common ones."
    if few["mae"] <= 1.5 * many["mae"]:
        yield Finding("good", "Rare values are predicted about as well as common ones.", detail)
        return
    if abs(few["bias"]) > few["mae"] / 2:
        side = "high" if few["bias"] > 0 else "low"
        detail += f" Predictions of rare ones are too {side}, by {figure(abs(few['bias']))} on average."
    detail += " Expect that of a noisy target. rare_focus lowers that error, but biases totals."
    yield Finding("neutral", "The model is weakest on rare values.", detail)


def _weak_groups(scores: Scores) -> Iterator[Finding]:
    groups = {level: group for level, group in scores.get("groups", {}).items() if group["rows"] >= MIN_ROWS}
    if len(groups) < 2:
        return
    n_errors = -float(ndtri(0.01 / len(groups)))  # among many groups, some look bad by chance
    level = min(groups, key=lambda level: _excess(groups[level], COVERAGE, n_errors))
    if _excess(groups[level], COVERAGE, n_errors) < -1 and groups[level]["coverage"] < COVERAGE - 0.02:
        group = groups[level]
        detail = f"They held {percent(group['coverage'])} of its {group['rows']:,} rows. Calibrate by this column."
        yield Finding("bad", f"The intervals are too narrow where {scores['by']} is {level[:60]!r}.", detail)
    level = max(groups, key=lambda level: groups[level]["mae"])
    if groups[level]["mae"] > 1.5 * scores["mae"]:
        detail = f"It is {figure(groups[level]['mae'])} there, and {figure(scores['mae'])} over all rows."
        yield Finding("neutral", f"The error is largest where {scores['by']} is {level[:60]!r}.", detail)


def _rows(scores: Scores) -> Iterator[Finding]:
    if too_many_strange(round(scores["strange_share"] * scores["rows"]), scores["rows"]):
        detail = f"{percent(scores['strange_share'], 0)} have an ood_score over {STRANGE}, where about 5% is usual."
        yield Finding("bad", "Many rows are unlike the training rows.", detail)
    if scores["missing_labels"]:
        yield Finding("neutral", f"{counted(scores['missing_labels'], 'row')} had no label.", "They are in no score.")
