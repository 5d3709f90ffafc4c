"""What each report holds, and in what order."""

import base64
import inspect
import io
import warnings
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib.style
from matplotlib.figure import Figure

from tailwise import plots
from tailwise._evaluation.comparison import COLUMNS, LEGEND, Comparison
from tailwise._evaluation.evaluation import Evaluation
from tailwise._evaluation.rows import COVERAGE
from tailwise._evaluation.summary import summarise
from tailwise._utils.files import check_writable, replacing
from tailwise._utils.formatting import counted, figure, percent

_REGION_CAVEAT = (
    "Regions go by the true value, so even a perfect model holds fewer of the rare ones: they are the surprises. "
    "The promise is over all rows."
)


class Card(NamedTuple):
    title: str
    caption: str
    source: str


def _card(title: str, plot: Callable[..., Figure], *arguments: Any, caption: str | None = None) -> Card:
    """A plot's docstring is its caption. Its text stays text, for the browser to draw in any script."""
    with (
        warnings.catch_warnings(),
        matplotlib.style.context(["default", {"svg.fonttype": "none", "svg.hashsalt": "0"}]),
    ):
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        plot(*arguments).savefig(svg := io.BytesIO(), format="svg", dpi=160, metadata={"Date": None, "Creator": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
    return Card(title, caption or inspect.getdoc(plot) or title, source)


def write_evaluation(evaluation: Evaluation, path: Path) -> None:
    check_writable(path)
    scores = evaluation._scores
    model = evaluation._model

    def cards(*wanted: tuple[str, Callable[[Evaluation], Figure], bool]) -> list[Card]:
        return [_card(title, plot, evaluation) for title, plot, applies in wanted if applies]

    coverages = [
        _card(
            "Coverage by level",
            plots.coverage,
            evaluation,
            caption="A line under the ideal means intervals that are too narrow.",
        ),
        _card("Coverage by region", plots.coverage, evaluation, "region", caption=_REGION_CAVEAT),
    ]
    if "groups" in scores:
        caption = "The largest groups, with their numbers of rows. A red dot is short by more than chance."
        coverages.append(_card(f"Coverage by {scores['by']}", plots.coverage, evaluation, "group", caption=caption))
    experts = model.recipe.heads.experts_differ
    sections = {
        "How accurate is it?": cards(
            ("Maps", plots.maps, model.schema.dense),
            ("Predictions and their intervals", plots.predictions, True),
            ("Common and rare values", plots.target_histogram, True),
            ("Error and bias along the target", plots.error_along_target, True),
            ("Trading common values for rare ones", plots.rare_focus, True),
        ),
        "Do the intervals hold?": coverages
        + cards(
            ("Probability integral transform", plots.pit, True),
            ("Rootogram", plots.rootogram, scores["kind"] == "count"),
        ),
        "How sure is it?": cards(
            ("Single rows", plots.row_distributions, True),
            ("Dispersion", plots.dispersion, True),
            ("Noise against doubt", plots.uncertainty, model.n_members > 1),
            ("Strange rows", plots.ood_scores, True),
        ),
        "What did it learn?": cards(
            ("Which columns matter", plots.importance, bool(model.schema.used)),
            ("Training", plots.training, True),
            ("The experts' errors", plots.expert_errors, experts),
            ("Who wins the vote", plots.expert_wins, experts),
        ),
    }
    tiles = [
        ("Typical error", figure(scores["median_mae"]), f"{figure(scores['baseline_mae'])} ignoring the features"),
        ("CRPS", figure(scores["crps"]), f"{figure(scores['baseline_crps'])} ignoring the features"),
        (
            f"In the {COVERAGE:.0%} interval",
            percent(scores["coverage"]),
            f"which is {figure(scores['width'])} wide on average",
        ),
    ]
    about = (
        f"A model trained on {counted(model.n_rows, 'row')}, and scored on {counted(scores['rows'], scores['unit'])}."
    )
    notes = f"The method is {scores['method']}, and the tables give the errors of its {scores['point']}."
    if len(evaluation._features) < scores["rows"]:
        notes += " The figures count every row. UCE and most pictures use an even sample."
    _write(
        path,
        title=f"Predicting {scores['target']}",
        about=about,
        findings=summarise(scores),
        tiles=tiles,
        sections=sections,
        tables=evaluation._tables(),
        notes=notes,
    )


def write_comparison(comparison: Comparison, path: Path) -> None:
    check_writable(path)
    scored = [name for name in COLUMNS if comparison.table[name].notna().any()]
    sections = {"Score by score": [_card(COLUMNS[name], plots.comparison, comparison, name) for name in scored]}
    _write(
        path,
        title=f"Methods for {comparison._about['target']}",
        about=f"{comparison._title()}.",
        findings=comparison._summarise(),
        ranking=comparison._cells(),
        legend=LEGEND,
        sections=sections,
    )


def _write(path: Path, **content: object) -> None:
    loader = jinja2.PackageLoader(__package__, ".")
    template = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("page.html")
    with replacing(path) as temporary:
        page = template.render(content, version=version("tailwise"))
        temporary.write_text(page, encoding="utf-8", errors="replace")
