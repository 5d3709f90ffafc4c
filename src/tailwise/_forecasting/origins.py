"""Which series can be forecast from a history, and whether their future is given as it should be."""

from typing import Any

import numpy as np

from tailwise._series.clock import shown
from tailwise._series.launches import FEWEST_OTHERS
from tailwise._series.layout import Layout, Reading
from tailwise._series.model import SeriesModel
from tailwise._series.requests import Requests, slack
from tailwise._utils import InputError, abridged, warn

_UNFINISHED = 0.6  # of the least recent label
_N_RECENT = 24
_LEAST_STEADY = 20


def live_series(reading: Reading, layout: Layout, horizon: int) -> np.ndarray:
    """The mask of those that have a recent label, or that are new and can be compared with others.

    The future must have their rows.
    """
    panel = reading.panel
    is_new = panel.span[1] < 0
    is_live = ~is_new & (reading.ends >= reading.origin - slack(horizon))
    is_live |= is_new & reading.is_planned.any(1) & (_obstacle_to_new(reading, layout) is None)
    is_needed = is_live[:, None] & reading.is_open
    if layout.planned and (absent := ~reading.is_planned & is_needed).any():
        series, step = np.argwhere(absent)[0]
        raise InputError(
            f"the future must give {abridged(list(map(repr, layout.planned)), 5)} for every series and "
            f"all {len(reading.times)} steps, but it has no row for {panel.name(series)} at "
            f"{shown(reading.times[step])} ({absent.sum():,} absent in all). Add such rows to the future table "
            "(future=, or --future), or leave the series out of the history."
        )
    for name in layout.never_blank:
        if (
            blank := np.isnan(panel.at(panel.columns[name], np.arange(len(panel))[:, None], reading.positions))
            & is_needed
        ).any():
            series, step = np.argwhere(blank)[0]
            raise InputError(
                f"the known column {name!r} was never blank in training, but it is for {panel.name(series)} at "
                f"{shown(reading.times[step])} ({blank.sum():,} blank in all). Fill it in."
            )
    return is_live


def _obstacle_to_new(reading: Reading, layout: Layout) -> str | None:
    if (reading.panel.span[1] >= 0).sum() < FEWEST_OTHERS:
        return f"it has no history, and fewer than {FEWEST_OTHERS} others have"
    if absent := [name for name in layout.static if name not in reading.plan.frame]:
        return f"it has no history, and the future does not give its {abridged(list(map(repr, absent)), 5)}"
    return None


def choose_series(reading: Reading, fitted: SeriesModel) -> tuple[np.ndarray, dict[Any, str]]:
    """Those that can be forecast, and the reason for each of the others."""
    panel = reading.panel
    layout = fitted.layout
    last = reading.ends
    is_new = panel.span[1] < 0
    is_live = live_series(reading, layout, fitted.plan.horizon)
    _warn_of_far_values(reading, layout, np.flatnonzero(is_live))
    _warn_of_unfinished(reading, fitted, np.flatnonzero(is_live & ~is_new))
    rows = np.flatnonzero(~is_live)
    no_history = _obstacle_to_new(reading, layout) or "it has no history, and no row in the future"
    reasons = [no_history if is_new[row] else f"it ended at {shown(panel.grid[last[row]])}" for row in rows]
    if reasons:
        listed = [f"{panel.names[row]!r} ({reason})" for row, reason in zip(rows, reasons, strict=True)]
        warn(f"{len(rows):,} of {len(panel):,} series are left out, and are in no total: {abridged(listed, 10)}.")
    if len(late := np.flatnonzero(is_live & ~is_new & (last < reading.origin))):
        listed = [f"{panel.names[row]!r} ({shown(panel.grid[last[row]])})" for row in late]
        warn(
            f"{len(late):,} of {len(panel):,} series lack their latest labels, and are forecast as if they go on, from "
            f"their last: {abridged(listed, 5)}. If one has ended, leave it out."
        )
    if len(new := np.flatnonzero(is_live & is_new)):
        warn(
            f"{len(new):,} of {len(panel):,} series have no history, and are forecast as new products, from how "
            f"similar series began: {abridged(list(map(repr, panel.names[new])), 5)}."
        )
    keys = [key if len(key) > 1 else key[0] for key in panel.keys.iloc[rows].itertuples(index=False, name=None)]
    return np.flatnonzero(is_live), dict(zip(keys, reasons, strict=True))


def _warn_of_far_values(reading: Reading, layout: Layout, series: np.ndarray) -> None:
    panel = reading.panel
    for name, (low, high) in layout.ranges.items():
        planned = panel.at(panel.columns[name], series[:, None], reading.positions)
        planned = np.where(reading.is_open[series], planned, np.nan)
        least, most = layout.limits(name)
        if (is_far := (planned < least) | (planned > most)).any():
            row, step = np.argwhere(is_far)[0]
            warn(
                f"{name!r} lay between {low:g} and {high:g} in training, but is {planned[row, step]:g} for "
                f"{panel.name(series[row])} at {shown(reading.times[step])} ({is_far.sum():,} such in all). Those "
                "forecasts are guesses. Check the unit."
            )


def _warn_of_unfinished(reading: Reading, fitted: SeriesModel, series: np.ndarray) -> None:
    panel = reading.panel
    recent = panel.window(panel.y, series, panel.span[1][series], _N_RECENT + 1)
    least = np.fmin.reduce(recent[:, :-1], 1)
    is_steady = (least >= _LEAST_STEADY) & ((recent == recent).sum(1) > _N_RECENT / 2)
    is_fallen = is_steady & (recent[:, -1] < _UNFINISHED * least)
    if not len(fallen := series[is_fallen]):
        return
    # A holiday, a known column or the exposure may account for it.
    requests = Requests.next_steps(fallen, panel.span[1][fallen] - 1, fitted.plan.length, 1)
    smoothing = fitted.plan.smoothing(panel, fitted.layout, requests)
    if len(fallen := fallen[smoothing.centre + smoothing.mean * smoothing.scale > _UNFINISHED * least[is_fallen]]):
        warn(
            f"the last label is far under all the recent ones in {abridged(list(map(panel.name, fallen)), 5)}, and "
            "drags the forecast down. If its period is unfinished, leave that row out."
        )
