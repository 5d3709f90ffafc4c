"""Plots of calibration: coverage, the PIT and the rootogram."""

from typing import Any, Literal

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from tailwise._evaluation.evaluation import Evaluation
from tailwise._evaluation.result import EvaluationResult
from tailwise._evaluation.rows import COVERAGE
from tailwise._utils import InputError, choices
from tailwise.metrics._pit import pit_coverage, pit_under
from tailwise.plots._colours import AMBER, BLUE, GREY, INK, PALE, RED
from tailwise.plots._style import canvas, legend, literal, name_rows, target_name, unwrap

_MAX_GROUPS = 15


def coverage(evaluation: Evaluation, by: Literal["level", "region", "group"] = "level") -> Figure:
    """The intervals' observed coverage: against the nominal coverage, or at 90% in each region or group.

    Parameters
    ----------
    evaluation : Evaluation
        What `tailwise.evaluate` returns.
    by : {"level", "region", "group"}, default="level"
        What each point stands for. "group" needs an evaluation that was given `by`.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, which pyplot does not manage.
    """
    result = unwrap(evaluation, needs_exact=by == "region")
    scores = result.scores
    if by == "level":
        return _by_level(result)
    if by not in ("region", "group"):
        raise InputError(f"coverage cannot be by {by!r}. {choices(by, ('level', 'region', 'group'))}")
    if by == "group" and "groups" not in scores:
        raise InputError("this evaluation has no groups. Pass by= to evaluate.")
    parts = (
        scores["regions"].items() if by == "region" else sorted(scores["groups"].items(), key=lambda x: -x[1]["rows"])
    )
    return _by_part([(name, part) for name, part in parts if part["rows"]][:_MAX_GROUPS])


def _by_level(result: EvaluationResult) -> Figure:
    rows = result.sample
    levels = np.linspace(0, 1, 41)[1:-1]
    chance = 2 * np.sqrt(levels * (1 - levels) / len(rows))
    figure, axes = canvas("nominal coverage", "observed coverage")
    axes.fill_between(levels, levels - chance, levels + chance, color=PALE, label="sampling error")
    axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1, label="ideal")
    held = pit_coverage(rows.pit_low.to_numpy(), rows.pit_high.to_numpy(), levels)
    axes.plot(levels, held, color=BLUE, label="model")
    axes.set(xlim=(0, 1), ylim=(0, 1))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend(axes)
    return figure


def _by_part(parts: list[tuple[str, dict[str, Any]]]) -> Figure:
    figure, axes = canvas(f"observed coverage of the {COVERAGE:.0%} interval", height=max(3.3, 1 + 0.25 * len(parts)))
    held, sizes = (np.array([part[name] for _, part in parts]) for name in ("coverage", "rows"))
    chance = 2 * np.sqrt(COVERAGE * (1 - COVERAGE) / sizes)
    places = np.arange(len(parts))
    widths = np.minimum(2 * chance, 1 - COVERAGE + chance)
    axes.barh(places, widths, 0.6, COVERAGE - chance, color=PALE, label="sampling error")
    axes.axvline(COVERAGE, color=GREY, linestyle="--", linewidth=1)
    is_short = held < COVERAGE - np.maximum(chance, 0.02)
    axes.scatter(held, places, c=np.where(is_short, RED, BLUE), zorder=3, clip_on=False)
    name_rows(axes, [f"{literal(name, 18)} ({part['rows']:,})" for name, part in parts])
    axes.set_xlim(max(0, min(held.min() - 0.05, 0.7)), 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    legend(axes)
    return figure


def pit(evaluation: Evaluation) -> Figure:
    """The labels' predicted cdf values. Flat is calibrated; a U means too narrow, and a hump too wide.

    Parameters
    ----------
    evaluation : Evaluation
        What `tailwise.evaluate` returns.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, which pyplot does not manage.
    """
    result = unwrap(evaluation, needs_exact=False)
    low, high = result.sample.pit_low.to_numpy(), result.sample.pit_high.to_numpy()
    n_bins = 20 if len(low) >= 1000 else 10
    edges = np.linspace(0, 1, n_bins + 1)
    chance = 2 * np.sqrt((n_bins - 1) / len(low))
    under = [0, *(pit_under(low, high, edge).mean() for edge in edges[1:-1]), 1]
    figure, axes = canvas("the true value's place in its distribution", "density")
    axes.bar(edges[:-1] + 0.5 / n_bins, n_bins * np.diff(under), 0.92 / n_bins, color=BLUE)
    axes.axhspan(max(0, 1 - chance), 1 + chance, color=AMBER, alpha=0.3, linewidth=0, label="sampling error")
    axes.axhline(1, color=INK, linestyle="--", linewidth=1, label="ideal")
    legend(axes)
    return figure


def rootogram(evaluation: Evaluation) -> Figure:
    """Each count's observed frequency, hung from its expected frequency. Each bar should end at zero.

    Parameters
    ----------
    evaluation : Evaluation
        What `tailwise.evaluate` returns, for a count.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, which pyplot does not manage.
    """
    result = unwrap(evaluation)
    if result.model.target.kind != "count":
        raise InputError("a rootogram is for counts, and this target is continuous. Use plots.pit.")
    y = result.feature_sample.y
    first, last = np.floor(y.quantile([0.002, 0.998])) + np.array([0, 1])
    step = np.ceil((last - first) / 40)
    edges = np.arange(first, last + step + 1, step) - 0.5
    cumulative = result.output().distribution.cdf(edges[:, None]).sum(1)
    expected = np.sqrt(np.diff(cumulative).clip(0))
    seen = np.sqrt(np.histogram(y, edges)[0])
    figure, axes = canvas(target_name(result), "√ rows")
    axes.bar(edges[:-1] + step / 2, seen, 0.85 * step, expected - seen, color=BLUE, alpha=0.45, label="seen")
    axes.plot(edges[:-1] + step / 2, expected, "o-", color=RED, markersize=3, label="expected")
    axes.axhline(0, color=INK, linewidth=1)
    axes.use_sticky_edges = False
    legend(axes)
    return figure
