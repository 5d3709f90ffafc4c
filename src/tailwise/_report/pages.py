"""What each report holds, and in what order."""

import math
from functools import partial
from pathlib import Path
from typing import Any

from tailwise import plots
from tailwise._evaluation.comparison import LEGEND, Comparison
from tailwise._evaluation.evaluation import Evaluation
from tailwise._evaluation.finding import Scores, is_inexact
from tailwise._evaluation.rows import COVERAGE, FEATURE
from tailwise._evaluation.summary import summarise
from tailwise._report.explanations import explained_sections
from tailwise._report.page import Card, card, write_page
from tailwise._utils import check_writable, counted, figure, percent

_LAYOUT = {
    "How accurate is it?": ["maps", "predictions", "target_histogram", "error_along_target", "rare_focus"],
    "Do the means and the tail hold?": ["lift", "double_lift", "tail"],
    "Do the intervals hold?": ["coverage:level", "coverage:region", "coverage:group", "pit", "rootogram"],
    "How sure is it?": ["row_distributions", "dispersion", "uncertainty", "ood_scores"],
    "What did it learn?": ["importance", "training", "expert_errors", "expert_wins"],
}
_INEXACT_LAYOUT = {
    "Does it agree with what was seen?": ["survival", "survival:group"],
    "Do the intervals hold?": ["coverage:level", "coverage:group", "pit"],
    "What did it learn?": ["training", "ood_scores"],
}


def _card(name: str, *arguments: Any, **words: Any) -> Card:
    plot, _, by = name.partition(":")
    return card(name, partial(getattr(plots, plot), *arguments, *filter(None, [by])), **words)


def write_evaluation(evaluation: Evaluation, path: Path) -> None:
    check_writable(path)
    result = evaluation._result
    scores = result.scores
    model = result.model
    applies = {"maps": model.schema.dense, "rootogram": scores["kind"] == "count", "training": bool(model.histories)}
    applies |= {"uncertainty": model.n_members > 1, "importance": bool(model.schema.used)}
    applies |= {"coverage:group": "groups" in scores, "survival": bool(scores.get("survival"))}
    applies["double_lift"] = "against" in scores
    applies["survival:group"] = applies["survival"] and "groups" in scores
    applies |= dict.fromkeys(["expert_errors", "expert_wins"], model.recipe.heads.experts_differ)
    sections = {
        heading: [_card(name, evaluation, by=scores["by"]) for name in names if applies.get(name, True)]
        for heading, names in (_INEXACT_LAYOUT if is_inexact(scores) else _LAYOUT).items()
    }
    if not is_inexact(scores) and not math.isnan(scores["balance"]) and not model.schema.dense:
        names = (
            [name for name in result.importance.index if FEATURE.format(name) in result.sample][:2]
            if model.schema.used
            else []
        )
        draw = partial(plots.actual_expected, evaluation)
        sections["Do the means and the tail hold?"] += [
            card("actual_expected", partial(draw, name), name=name) for name in names
        ]
    sections |= explained_sections(result, is_inexact(scores))
    scored = counted(scores["rows"], scores["unit"])
    about = f"A model trained on {counted(model.n_rows, 'row')}, and scored on {scored}."
    notes = f"The method is {scores['method']}"
    notes += "." if is_inexact(scores) else f", and the tables give the errors of its {scores['point']}."
    if len(result.features) < scores["rows"] and not is_inexact(scores):
        notes += " The figures count every row. UCE, Gini and most pictures use an even sample."
    if (follow_up := model.target.follow_up) is not None and follow_up.end is not None:
        notes += f" No training row was followed past the value {follow_up.end:,g}, so predictions past it extrapolate."
    tiles = _inexact_tiles(scores) if is_inexact(scores) else _tiles(scores)
    content: dict[str, Any] = {"findings": summarise(scores), "tiles": tiles, "tables": evaluation._tables()}
    content["sections"] = {heading: cards for heading, cards in sections.items() if cards}
    write_page(
        path, title=f"Predicting {scores['target']}", about=about, notes=notes, inexact=is_inexact(scores), **content
    )


def _tiles(scores: Scores) -> list[tuple[str, str, str]]:
    width = f"which is {figure(scores['width'])} wide on average"
    tiles = [
        ("Typical error", figure(scores["median_mae"]), f"{figure(scores['baseline_mae'])} ignoring the features"),
        ("CRPS", figure(scores["crps"]), f"{figure(scores['baseline_crps'])} ignoring the features"),
        (f"In the {COVERAGE:.0%} interval", percent(scores["coverage"]), width),
    ]
    if not math.isnan(scores["balance"]):
        totals = (
            f"{figure(scores['total']['predicted'])} predicted in all, and {figure(scores['total']['observed'])} seen"
        )
        tiles.append(("Balance", figure(scores["balance"]), totals))
    return tiles


def _inexact_tiles(scores: Scores) -> list[tuple[str, str, str]]:
    tiles = [
        ("Concordance", figure(scores["concordance"]), "0.5 is random, and 1 is perfect"),
        (f"In the {COVERAGE:.0%} interval", percent(scores["coverage"]), "allowing for censoring"),
        ("Not exact", percent(scores["inexact_share"], 0), "of the labels"),
    ]
    if math.isnan(scores["brier"]):
        return tiles
    return [
        ("Brier score", figure(scores["brier"]), f"{figure(scores['baseline_brier'])} ignoring the features"),
        *tiles,
    ]


def write_comparison(comparison: Comparison, path: Path) -> None:
    check_writable(path)
    scored = {name: heading for name, heading in comparison._headings.items() if comparison.table[name].notna().any()}
    sections = {"Score by score": [_card("comparison", comparison, name, score=scored[name]) for name in scored]}
    content = {"findings": comparison._summarise(), "ranking": comparison._cells(), "sections": sections}
    title = f"Methods for {comparison._about['target']}"
    write_page(
        path, title=title, about=f"{comparison._title()}.", legend=LEGEND, inexact="crps" not in scored, **content
    )
