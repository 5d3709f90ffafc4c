"""From a fitted model and a history to its forecast. Nothing here needs scikit-learn or any part of training."""

from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tailwise._data.columns.frame import as_frame, find
from tailwise._data.columns.spelling import GroupNames
from tailwise._data.columns.text import as_text
from tailwise._data.target.stats import Bounds, Kind
from tailwise._data.validation import check_labels
from tailwise._forecasting.forecast import Forecast
from tailwise._forecasting.origins import choose_series
from tailwise._forecasting.predictions import Predictions, Shut, Source
from tailwise._series.launches import Cells, Launches
from tailwise._series.layout import Layout, Reading, Table
from tailwise._series.model import SeriesModel
from tailwise._series.names import usual_spellings
from tailwise._series.requests import Requests
from tailwise._utils import InputError, ProgressCallback, abridged, numbered, offenders, progress_bar, warn
from tailwise._utils.threads import limited

_FEW_RETURNS = 0.01  # of the labels


class Resources(NamedTuple):
    device: str = "auto"
    n_threads: int | None = None
    verbose: bool = False

    @contextmanager
    def working(self, has_backbone: bool) -> Iterator[ProgressCallback]:
        with limited(self.n_threads, self.device, has_backbone), progress_bar(bool(self.verbose)) as on_progress:
            yield on_progress


def make_forecast(
    fitted: SeriesModel, history: Any, future: Any, horizon: int | None, resources: Resources
) -> Forecast:
    layout = fitted.layout
    horizon = fitted.plan.horizon if horizon is None else horizon
    if not isinstance(horizon, Integral) or not 1 <= horizon <= fitted.plan.horizon:
        raise InputError(
            f"horizon must be a whole number from 1 to the fitted horizon, {fitted.plan.horizon}, but it is "
            f"{horizon!r}. Fit again for a longer one."
        )
    table = _checked(layout.table(as_frame(history)), fitted)
    future = None if future is None else as_frame(future)
    if future is None:
        ignored = filled_ahead(table, layout, horizon)
    else:
        ignored = [name for name in layout.past if name in future and future[name].notna().any()]
    if ignored:
        warn(
            f"the future's {abridged(list(map(repr, ignored)), 5)} is not read. To plan with a column, name it "
            "as known when you fit."
        )
    reading = layout.read(table, future, horizon)
    panel = reading.panel
    series, left_out = choose_series(reading, fitted)
    window, step = np.divmod(np.arange(len(series) * horizon), horizon)
    with resources.working(fitted.guide is not None) as on_progress:
        on_progress("Forecasting", 0)
        predictions, explanation = _predictions(fitted, reading, series, resources.device, on_progress)
    index = panel.keys.iloc[series[window]].reset_index(drop=True).assign(**{layout.time: reading.times[step]})
    assert fitted.dependence is not None
    groups = [panel.groups(name)[series] for name in fitted.dependence.groupings]
    attributes = _attributes(table, reading.plan, layout).reindex(panel.names[series])
    parts = {"index": index, "steps": step + 1, "attributes": attributes, "names": panel.names[series]}
    parts |= {"horizon": int(horizon), "groups": groups, "recent": _recent(reading, series, fitted)}
    return Forecast._of(predictions, left_out, explanation=explanation, **parts)


def _predictions(
    fitted: SeriesModel, reading: Reading, series: np.ndarray, device: str, on_progress: ProgressCallback
) -> tuple[Predictions, dict[str, np.ndarray]]:
    """With the parts of the smoothing forecast, for the rows that the model forecasts."""
    panel = reading.panel
    layout = fitted.layout
    horizon = len(reading.times)
    origins = panel.span[1][series]
    every = Requests.next_steps(series, origins, fitted.plan.length, horizon)
    positions = np.tile(reading.positions, len(series))
    # An hour that comes twice may follow itself. It is then forecast as the next hour is.
    every = every._replace(leads=(positions - origins[every.window]).clip(1))
    is_open = reading.is_open[series].ravel()
    is_new = origins[every.window] < 0
    sources: list[Source] = []
    explanation = {}
    if len(rows := np.flatnonzero(is_open & ~is_new)):
        requests = every.where(is_open & ~is_new)
        features = fitted.plan.compute(panel, layout, requests)
        output = fitted.output(features, requests.leads)
        if (guide := fitted.guide) is not None:
            centres = guide.centres(panel, layout, requests, device, on_progress)
            output = output.moved(guide.weight * output.gaps_to(centres))
        sources.append(output)
        explanation = features.explanation
    if len(new := np.flatnonzero(is_open & is_new)):
        own = series[every.window]
        means = Predictions(fitted, sources, 0 * rows).means if sources else np.zeros(0)
        others = Cells(own[rows], positions[rows], means)
        sources.append(Launches.fit(fitted, panel, own[new], positions[new], others))
    if not is_open.all():
        sources.append(Shut(int((~is_open).sum()), fitted.plan.is_count))
    which = np.unique(np.where(is_open, is_new, 2), return_inverse=True)[1]
    return Predictions(fitted, sources, which), explanation


def _checked(table: Table, fitted: SeriesModel) -> Table:
    """With a few returns read as zeros, for a model that has met none."""
    y = table.y
    target = fitted.layout.target
    if not fitted.plan.is_signed and 0 < (y < 0).sum() <= max(_FEW_RETURNS * len(y), 1):
        warn(f"in {target!r}, {offenders(y < 0, y, 'negative')}. None was in training, so each is read as 0.")
        y = np.where(y < 0, 0, y)
    check_series_labels(y, target, fitted.kind, (fitted.bounds[0], fitted.bounds[1]))
    if not fitted.plan.is_signed and (y < 0).any():
        raise InputError(
            f"{target!r} was never negative in training, but {offenders(y < 0, y, 'negative')}. Fit again."
        )
    return table._replace(y=y)


def check_series_labels(y: np.ndarray, name: str, kind: Kind, bounds: Bounds) -> None:
    with numbered(np.flatnonzero(y == y)):
        check_labels(y[y == y], name, kind, bounds)


def filled_ahead(table: Table, layout: Layout, horizon: int) -> list[str]:
    """The past-only columns that have every value for a whole horizon after the last label."""
    if not layout.past:
        return []
    frame = table.frame
    is_ahead = table.times.isin(
        layout.clock.after(table.times[table.y == table.y].sort_values()[-1:], horizon, layout.time)
    )
    if table.times[is_ahead].nunique() < horizon:
        return []
    return [name for name in layout.past if name in frame and (as_text(frame[name][is_ahead]) != "").all()]


def _attributes(history: Table, plan: Table, layout: Layout) -> pd.DataFrame:
    """The columns that are constant within each series, by its name. A new series has them from the future."""
    others = history.frame.drop(columns=find(history.frame, [layout.time, layout.target], "the history"))
    unused = {one.name for one in layout.schema.columns if one.kind == "unused"}
    usable = [name for name in others if name in layout.static or name in unused]
    codes, names = pd.factorize(history.names)
    columns = {}
    for name in usable:
        text = GroupNames()(others[name])
        words = pd.factorize(text)[0]
        by_series = pd.Series(words).where((text != "").to_numpy(bool)).groupby(codes)
        if by_series.nunique().max() <= 1:
            columns[name] = usual_spellings(others[name], words).reindex(by_series.last()).array
    found = pd.DataFrame(columns, names)
    if not (is_new := ~pd.Index(plan.names).isin(names)).any():
        return found
    return pd.concat([found, plan.frame[is_new].reindex(columns=list(found)).groupby(plan.names[is_new]).last()])


def _recent(reading: Reading, series: np.ndarray, fitted: SeriesModel) -> pd.DataFrame:
    """The latest labels, with a column for each time."""
    panel = reading.panel
    origin = reading.origin
    length = min(max(4 * fitted.plan.horizon, 3 * fitted.naive_season, 60), origin + 1)
    labels = panel.window(panel.y, series, np.full(len(series), origin), length)
    return pd.DataFrame(labels, columns=panel.grid[origin + 1 - length : origin + 1])
