"""A monitor's figures over time."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from tailwise.plots._colours import BLUE, GREY, RED, SERIES
from tailwise.plots._style import canvas, legend, literal

_N_TICKS = 4
_N_COLUMNS = 5


def _name_periods(axes: Axes, periods: pd.Index) -> None:
    places = np.unique(np.linspace(0, len(periods) - 1, _N_TICKS).round().astype(int))
    axes.set_xticks(places, periods[places])


def over_time(values: pd.Series, at_fit: float | None, is_alarm: np.ndarray, name: str, is_share: bool) -> Figure:
    figure, axes = canvas("", name, 2.8)
    places = np.arange(len(values))
    axes.plot(places, values.to_numpy(), color=BLUE, marker="." if len(values) <= 60 else "", label="each period")
    if at_fit is not None and np.isfinite(at_fit):
        axes.axhline(at_fit, color=GREY, linestyle="--", label="the fit")
    if is_alarm.any():
        axes.scatter(places[is_alarm], values.to_numpy()[is_alarm], color=RED, zorder=3, label="alarm")
    if is_share:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    _name_periods(axes, values.index)
    legend(axes)
    return figure


def stability(indices: pd.DataFrame) -> Figure:
    figure, axes = canvas("", "population stability index", 2.8)
    names = indices.mean().nlargest(_N_COLUMNS).index
    lines = [axes.plot(indices[name].to_numpy(), color=colour)[0] for name, colour in zip(names, SERIES, strict=False)]
    axes.set_ylim(0, max(0.3, 1.05 * indices.max().max()))
    _name_periods(axes, indices.index)
    legend(axes, handles=lines, labels=[literal(name, 14) for name in names])
    return figure
