"""The effect of one column, and the parts of one row's prediction."""

from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, date2num
from matplotlib.figure import Figure

from tailwise._explanation.effects import ABOUT
from tailwise._explanation.explanation import Explanation
from tailwise._utils import InputError, counted, figure
from tailwise.plots._colours import BLUE, GREY, INK, PALE, RED
from tailwise.plots._style import blank, canvas, legend, literal, name_rows, styled

_MAX_PARTS = 8
_MAX_STRONGEST = 15
_NEGLIGIBLE = 0.02
_DWARFED = 5.0


def effect(curve: pd.DataFrame) -> Figure:
    """The mean and its uncertainty along one column, with the share of the rows at each value under it.

    The interval is drawn behind the mean or, if it is so wide that it would flatten the mean, in a panel of its own.

    Parameters
    ----------
    curve : pandas.DataFrame
        What `tailwise.effect` returns.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, which pyplot does not manage.
    """
    about = getattr(curve, "attrs", {}).get(ABOUT)
    if about is None or len(about["shares"]) != len(curve):
        raise InputError("this plot takes what tailwise.effect returns, with all its rows.")
    values = curve["value"]
    is_date = values.dtype.kind == "M"
    is_level = values.dtype.kind not in "fM"
    x = np.arange(len(curve)) if is_level else date2num(values) if is_date else values.to_numpy()
    band = curve[["mean_lower", "mean_upper"]].to_numpy()
    is_apart = bool(np.ptp(curve[["lower", "upper"]].to_numpy()) > _DWARFED * np.ptp(band))
    picture = blank(3.9 if is_apart else 3.4)
    heights = [5, 2, 1] if is_apart else [6, 1]
    panels = list(picture.subplots(len(heights), sharex=True, height_ratios=heights))
    for panel, label in zip(panels, [literal(about["target"]), *["range"] * is_apart, "rows"], strict=True):
        styled(panel, y=label).use_sticky_edges = label == "rows"
    top, wide, bottom = panels[0], panels[-2], panels[-1]
    top.margins(y=0.1)
    bands: list[tuple[Any, ...]] = [
        (wide, curve["lower"], curve["upper"], PALE, f"{about['coverage']:.0%} of outcomes"),
        (top, *band.T, "#a6c3e3", "its uncertainty"),
    ]
    drawn = []
    for panel, low, high, colour, label in bands:
        draw = (
            panel.bar(x, high - low, 0.6, low, color=colour, label=label)
            if is_level
            else panel.fill_between(x, low, high, color=colour, label=label)
        )
        drawn.append(draw)
    drawn += top.plot(x, curve["mean"], "o" if is_level else "-", color=BLUE, markersize=5, label="mean")
    wide.locator_params(axis="y", nbins=2 if is_apart else 6)
    legend(top, handles=drawn[::-1])
    if is_level or len(x) == 1:
        bottom.bar(x, about["shares"], 0.6, color=GREY)
    else:
        edges = np.concatenate([x[:1], (x[1:] + x[:-1]) / 2, x[-1:]])
        widths = np.diff(edges)
        bottom.stairs(about["shares"] / np.maximum(widths, np.median(widths)), edges, fill=True, color=GREY)
    bottom.set(yticks=[], xlabel=literal(about["column"]))
    if is_level:
        names = [literal(str(value), 14) for value in values]
        is_crowded = len(names) * max(map(len, names)) > 45
        bottom.set_xticks(x, names, rotation=60 * is_crowded, ha="right" if is_crowded else "center", fontsize=8)
    elif is_date:
        bottom.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=6))
        bottom.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    return picture


def _cell(value: object) -> str:
    if not np.isscalar(value) and not isinstance(value, pd.Timestamp):
        return "" if value is not None and value is not pd.NA and value is not pd.NaT else " = (blank)"
    if isinstance(value, Real) and not isinstance(value, bool):
        value = "" if value != value else f"{value:g}" if abs(float(value)) < 1e6 else f"{value:,.0f}"
    return f" = {literal(str(value).removesuffix(' 00:00:00'), 16)}"


def explanation(why: Explanation, row: int | None = 0) -> Figure:
    """The steps from the average prediction to one row's, or each column's average part over all rows.

    Parameters
    ----------
    why : Explanation
        What `tailwise.explain` returns.
    row : int or None, default=0
        The row's position. None shows the average size of each column's parts.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, which pyplot does not manage.
    """
    if not isinstance(why, Explanation):
        raise InputError(f"this plot takes what tailwise.explain returns, but got a {type(why).__name__}.")
    if row is None:
        sizes = why.parts.abs().mean().nlargest(_MAX_STRONGEST)
        sizes = sizes[sizes > 0]
        picture, axes = canvas(f"average change in the {literal(why._subject, 34)}", height=1 + 0.25 * len(sizes))
        axes.barh(range(len(sizes)), sizes, color=BLUE)
        name_rows(axes, [literal(str(name)) for name in sizes.index])
        return picture
    if not isinstance(row, Integral) or not -len(why.base) <= row < len(why.base):
        raise InputError(f"row must be a position among the {counted(len(why.base), 'row')}, but it is {row!r}.")
    parts = why.parts.iloc[row].to_numpy()
    order = np.argsort(-np.abs(parts), kind="stable")[: np.count_nonzero(parts)]
    n_named = min(int((np.abs(parts) > _NEGLIGIBLE * np.abs(parts).max()).sum()), _MAX_PARTS - 1)
    named, rest = np.split(order, [n_named + (len(order) == n_named + 1)])
    names = [literal(str(why.parts.columns[k]), 18) + _cell(why._values.iloc[row, k]) for k in named]
    steps = np.append(parts[named], parts[rest].sum() if len(rest) else [])
    names += [counted(len(rest), "other column")] if len(rest) else []
    ends = why.base[row] + np.cumsum([0, *steps])
    picture, axes = canvas(literal(why._subject, 40), height=1.3 + 0.27 * len(steps))
    bars = axes.barh(1 + np.arange(len(steps)), steps, 0.65, ends[:-1], color=np.where(steps > 0, RED, BLUE))
    axes.vlines(ends, np.arange(len(ends)), np.arange(len(ends)) + 1, color=GREY, linewidth=0.8)
    axes.plot(ends[[0, -1]], [0, len(ends)], "D", color=INK, markersize=5)
    words = [f"{'+' if step > 0 else '−'}{figure(abs(step), 2)}" for step in steps]
    axes.bar_label(bars, words, padding=3, fontsize=8.5, color=INK)
    name_rows(axes, [f"usual: {figure(ends[0])}", *names, f"this row: {figure(ends[-1])}"])
    for label in axes.get_yticklabels()[:: len(ends)]:
        label.set_fontweight("bold")
    axes.use_sticky_edges = False
    axes.margins(x=0.25)
    axes.locator_params(axis="x", nbins=4)
    return picture
