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
from tailwise._evaluation.comparison import COLUMNS, LEGEND, Comparison
from tailwise._evaluation.evaluation import Evaluation
from tailwise._evaluation.rows import COVERAGE
from tailwise._evaluation.summary import summarise
from tailwise._utils import check_writable, counted, figure, percent, replacing

_CAPTIONS = tomllib.loads(files(__package__).joinpath("captions.toml").read_text(encoding="utf-8"))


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
    scores = evaluation._result.scores
    model = evaluation._result.model
    layout = {
        "How accurate is it?": ["maps", "predictions", "target_histogram", "error_along_target", "rare_focus"],
        "Do the means and the tail hold?": ["lift", "tail"],
        "Do the intervals hold?": ["coverage:level", "coverage:region", "coverage:group", "pit", "rootogram"],
        "How sure is it?": ["row_distributions", "dispersion", "uncertainty", "ood_scores"],
        "What did it learn?": ["importance", "training", "expert_errors", "expert_wins"],
    }
    applies = {"maps": model.schema.dense, "coverage:group": "groups" in scores, "rootogram": scores["kind"] == "count"}
    applies |= {"uncertainty": model.n_members > 1, "importance": bool(model.schema.used)}
    applies["training"] = bool(model.histories)
    applies |= dict.fromkeys(["expert_errors", "expert_wins"], model.recipe.heads.experts_differ)
    sections = {
        heading: [_card(name, evaluation, by=scores["by"]) for name in names if applies.get(name, True)]
        for heading, names in layout.items()
    }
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
    scored = counted(scores["rows"], scores["unit"])
    about = f"A model trained on {counted(model.n_rows, 'row')}, and scored on {scored}."
    notes = f"The method is {scores['method']}, and the tables give the errors of its {scores['point']}."
    if len(evaluation._result.features) < scores["rows"]:
        notes += " The figures count every row. UCE, Gini and most pictures use an even sample."
    content = {"findings": summarise(scores), "tiles": tiles, "sections": sections, "tables": evaluation._tables()}
    _write(path, title=f"Predicting {scores['target']}", about=about, notes=notes, **content)


def write_comparison(comparison: Comparison, path: Path) -> None:
    check_writable(path)
    scored = [name for name in COLUMNS if comparison.table[name].notna().any()]
    sections = {"Score by score": [_card("comparison", comparison, name, score=COLUMNS[name]) for name in scored]}
    content = {"findings": comparison._summarise(), "ranking": comparison._cells(), "sections": sections}
    title = f"Methods for {comparison._about['target']}"
    _write(path, title=title, about=f"{comparison._title()}.", legend=LEGEND, **content)


def _write(path: Path, **content: object) -> None:
    loader = jinja2.PackageLoader(__package__, ".")
    template = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("page.html")
    with replacing(path) as temporary:
        page = template.render(content, version=version("tailwise"))
        temporary.write_text(page, encoding="utf-8", errors="replace")
