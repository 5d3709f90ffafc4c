"""What each report holds, and in what order."""

import base64
import io
import math
import tomllib
import warnings
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import matplotlib.style

from tailwise import plots
from tailwise._evaluation.comparison import LEGEND, Comparison
from tailwise._evaluation.evaluation import Evaluation
from tailwise._evaluation.finding import Scores, is_inexact
from tailwise._evaluation.rows import COVERAGE
from tailwise._evaluation.summary import summarise
from tailwise._utils import check_writable, counted, figure, percent, replacing

_CAPTIONS = tomllib.loads(files(__package__).joinpath("captions.toml").read_text(encoding="utf-8"))
_LAYOUT = {
    "How accurate is it?": ["maps", "predictions", "target_histogram", "error_along_target", "rare_focus"],
    "Do the means and the tail hold?": ["lift", "tail"],
    "Do the intervals hold?": ["coverage:level", "coverage:region", "coverage:group", "pit", "rootogram"],
    "How sure is it?": ["row_distributions", "dispersion", "uncertainty", "ood_scores"],
    "What did it learn?": ["importance", "training", "expert_errors", "expert_wins"],
}
_INEXACT_LAYOUT = {
    "Does it agree with what was seen?": ["survival", "survival:group"],
    "Do the intervals hold?": ["coverage:level", "coverage:group", "pit"],
    "What did it learn?": ["training", "ood_scores"],
}


def _card(name: str, *arguments: Any, **words: Any) -> dict[str, str]:
    """`words` fill in the title. The plot's text stays text, for the browser to draw in any script."""
    svg = io.BytesIO()
    style = ["default", {"svg.fonttype": "none", "svg.hashsalt": "0"}]
    with warnings.catch_warnings(), matplotlib.style.context(style):  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        plot, _, by = name.partition(":")
        drawn = getattr(plots, plot)(*arguments, *filter(None, [by]))
        drawn.savefig(svg, format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return _CAPTIONS[name] | {"title": _CAPTIONS[name]["title"].format(**words), "source": source}


def write_evaluation(evaluation: Evaluation, path: Path) -> None:
    check_writable(path)
    result = evaluation._result
    scores = result.scores
    model = result.model
    applies = {"maps": model.schema.dense, "rootogram": scores["kind"] == "count", "training": bool(model.histories)}
    applies |= {"uncertainty": model.n_members > 1, "importance": bool(model.schema.used)}
    applies |= {"coverage:group": "groups" in scores, "survival": bool(scores.get("survival"))}
    applies["survival:group"] = applies["survival"] and "groups" in scores
    applies |= dict.fromkeys(["expert_errors", "expert_wins"], model.recipe.heads.experts_differ)
    sections = {
        heading: [_card(name, evaluation, by=scores["by"]) for name in names if applies.get(name, True)]
        for heading, names in (_INEXACT_LAYOUT if is_inexact(scores) else _LAYOUT).items()
    }
    scored = counted(scores["rows"], scores["unit"])
    about = f"A model trained on {counted(model.n_rows, 'row')}, and scored on {scored}."
    notes = f"The method is {scores['method']}"
    notes += "." if is_inexact(scores) else f", and the tables give the errors of its {scores['point']}."
    if len(result.features) < scores["rows"] and not is_inexact(scores):
        notes += " The figures count every row. UCE, Gini and most pictures use an even sample."
    tiles = _inexact_tiles(scores) if is_inexact(scores) else _tiles(scores)
    content: dict[str, Any] = {"findings": summarise(scores), "tiles": tiles, "tables": evaluation._tables()}
    content["sections"] = {heading: cards for heading, cards in sections.items() if cards}
    _write(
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
        ("Concordance", figure(scores["concordance"]), "0.5 is chance, and 1 is perfect"),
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
    _write(path, title=title, about=f"{comparison._title()}.", legend=LEGEND, inexact="crps" not in scored, **content)


def _write(path: Path, **content: object) -> None:
    loader = jinja2.PackageLoader(__package__, ".")
    template = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("page.html")
    with replacing(path) as temporary:
        page = template.render(content, version=version("tailwise"))
        temporary.write_text(page, encoding="utf-8", errors="replace")
