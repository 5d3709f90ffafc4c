"""Predicted survival beside what was seen."""

from typing import Literal

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from tailwise._evaluation.evaluation import Evaluation
from tailwise._utils import InputError, choices
from tailwise.plots._colours import AMBER, BLUE, GREY, INK, RED
from tailwise.plots._style import canvas, legend, literal, target_name, unwrap

_COLOURS = (BLUE, AMBER, RED, INK, GREY)


def survival(evaluation: Evaluation, by: Literal["all", "group"] = "all") -> Figure:
    """The predicted share of rows over each value, as a line, and the Kaplan–Meier estimate, as dots.

    Parameters
    ----------
    evaluation : Evaluation
        What `tailwise.evaluate` returns for censored labels.
    by : {"all", "group"}, default="all"
        "group" draws the five largest groups of an evaluation that was given `by`.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, which pyplot does not manage.
    """
    result = unwrap(evaluation, needs_exact=False)
    scores = result.scores
    if by not in ("all", "group"):
        raise InputError(f"survival cannot be by {by!r}. {choices(by, ('all', 'group'))}")
    if not scores.get("survival"):
        raise InputError("a Kaplan–Meier curve is for right-censored labels, with no intervals among them.")
    if by == "group" and "groups" not in scores:
        raise InputError("this evaluation has no groups. Pass by= to evaluate.")
    parts = [("predicted", scores)] if by == "all" else sorted(scores["groups"].items(), key=lambda x: -x[1]["rows"])
    figure, axes = canvas(target_name(result), "share of rows over it")
    for (name, part), colour in zip(parts, _COLOURS, strict=False):
        times, predicted, seen, _ = part["survival"].values()
        axes.plot(times, predicted, color=colour, label=f" {literal(name, 16)}")  # a leading _ would hide it
        axes.plot(times, seen, "o", color=colour, markersize=3, label="Kaplan–Meier" if by == "all" else None)
    axes.set_ylim(top=1.01)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend(axes)
    return figure
