"""Forecasts beside their history, and a backtest's scores by step."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from tailwise._evaluation.finding import Scores
from tailwise._forecasting.forecast import Forecast
from tailwise.plots._colours import AMBER, BLUE, GREY, INK, RED, SERIES
from tailwise.plots._style import canvas, legend, literal

_LABELS = {"ets": "ETS"}
_MAX_PARTS = 6


def _time_axis(axes: Axes, times: pd.Index) -> pd.Index:
    if not isinstance(times, pd.DatetimeIndex):
        return times
    axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=6))
    axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    return times.tz_localize(None)


def fan(forecast: Forecast, series: int, outcomes: pd.Series | None = None) -> Figure:
    """`outcomes` are the observed labels, in the order of the forecast's rows."""
    layout = forecast._predictions.fitted.layout
    rows = series * forecast._horizon + np.arange(forecast._horizon)
    times = pd.Index(forecast._index[layout.time].iloc[rows])
    recent = forecast._recent.iloc[series, -max(2 * len(rows), 30) :]
    figure, axes = canvas("", literal(layout.target), height=2.8)
    times = _time_axis(axes, times)
    bands = forecast._predictions[rows].distribution.ppf([[0.05], [0.95], [0.25], [0.75]]).reshape(2, 2, -1)
    for (low, high), alpha, label in zip(bands, (0.18, 0.3), ("90%", "50%"), strict=True):
        axes.fill_between(times, low, high, color=BLUE, alpha=alpha, linewidth=6 * (len(rows) == 1), label=label)
    axes.plot(recent.index, recent, ".-", color=INK, linewidth=1, markersize=2, label="seen")
    axes.plot(times, forecast._predictions.means[rows], ".-", color=BLUE, linewidth=1.4, markersize=2, label="mean")
    if outcomes is not None:
        axes.plot(times, outcomes.reindex(rows), ".-", color=AMBER, linewidth=1, markersize=4, label="outcome")
    legend(axes, ncols=5)
    return figure


def parts(forecast: Forecast, rows: np.ndarray) -> Figure:
    """The parts of these rows' means, added up at each step, as bars that start from the base."""
    layout = forecast._predictions.fitted.layout
    sums = pd.DataFrame(forecast._parts).iloc[rows].groupby(forecast._steps[rows]).sum()
    base = sums.pop("base").to_numpy()
    sizes = sums.drop(columns="other").abs().sum()
    kept = sizes[sizes > 0].nlargest(_MAX_PARTS - 1).index
    sums = sums[sizes.index.intersection(kept, sort=False)].assign(other=sums.drop(columns=kept).sum(axis=1))
    figure, axes = canvas("steps ahead", literal(layout.target), height=3.2)
    tops = bottoms = base
    for (name, part), colour in zip(sums.items(), [*SERIES[: sums.shape[1] - 1], GREY], strict=True):
        bars = axes.bar(
            sums.index, part, bottom=np.where(part > 0, tops, bottoms), color=colour, label=literal(str(name), 20)
        )
        for bar in bars:
            bar.sticky_edges.y.clear()
        tops, bottoms = tops + part.clip(lower=0), bottoms + part.clip(upper=0)
    axes.plot(sums.index, base, "--", color=INK, linewidth=1, label="base")
    axes.plot(sums.index, base + sums.sum(axis=1), ".-", color=INK, linewidth=1.2, markersize=4, label="mean")
    axes.locator_params(axis="x", integer=True)
    legend(axes, ncols=4)
    return figure


def _steps(scores: Scores) -> list[int]:
    return list(map(int, scores["by_step"]))


def error_by_step(scores: Scores) -> Figure:
    by_step = scores["by_step"].values()
    figure, axes = canvas("steps ahead", "CRPS")
    axes.plot(_steps(scores), [one["crps"] for one in by_step], ".-", color=BLUE, label="model")
    for name, colour in zip(scores["baselines"], (AMBER, GREY, RED), strict=True):
        errors = [one["baselines"][name]["crps"] for one in by_step]
        axes.plot(
            _steps(scores), errors, ".--", color=colour, linewidth=1, label=_LABELS.get(name, name.replace("_", " "))
        )
    axes.set_ylim(bottom=0)
    axes.locator_params(axis="x", integer=True)
    legend(axes)
    return figure


def coverage_by_step(scores: Scores) -> Figure:
    figure, axes = canvas("steps ahead", "% of values in the interval")
    axes.plot(
        _steps(scores), [100 * one["coverage"] for one in scores["by_step"].values()], ".-", color=BLUE, label="held"
    )
    axes.axhline(90, color=GREY, linestyle="--", linewidth=1, label="promised")
    axes.set_ylim(min(axes.get_ylim()[0], 60), 101)
    axes.locator_params(axis="x", integer=True)
    legend(axes)
    return figure
