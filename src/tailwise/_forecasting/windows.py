"""One window of a backtest: a fit to the rows before it, and the scores of its forecasts."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tailwise._data.columns.frame import find
from tailwise._data.columns.text import as_text
from tailwise._data.observations import Observations
from tailwise._forecasting import baselines
from tailwise._forecasting.forecast import Forecast
from tailwise._forecasting.forecaster import Forecaster
from tailwise._forecasting.predictions import Shut
from tailwise._series.layout import Layout, Table, censored_flags
from tailwise.distributions import Empirical
from tailwise.metrics._inexact import draw_labels, pit_range
from tailwise.metrics._pit import pit_under, pit_within

COVERAGE = 0.9
ORDER = 0.95
BASELINES = {
    "seasonal_naive": baselines.seasonal_naive,
    "recent_quantiles": baselines.recent_quantiles,
    "ets": baselines.exponential_smoothing,
}


class Window(NamedTuple):
    forecast: Forecast
    rows: pd.DataFrame
    """The terms of the scores, for each forecast that has a label, by its row."""
    totals: pd.DataFrame
    """For each series that has every label."""


def run_window(
    model: Forecaster, layout: Layout, table: Table, is_past: np.ndarray, n_silent: int, refit: bool
) -> Window:
    """`layout` only reads the table. The model finds its own, from the past alone.

    The past ends with `n_silent` steps that are zeros, and have no row.
    """
    given = pd.DataFrame({"name": table.names, "time": table.times, "row": np.arange(len(table.y))})
    history = table.frame[is_past]
    labelled = given[is_past & ~np.isnan(table.y)].sort_values("time")[-1:]
    times = layout.clock.after(pd.Index(labelled["time"]), n_silent + model.horizon, layout.time)
    if n_silent:
        zero = table.frame.iloc[labelled["row"]]
        history = pd.concat([history, zero]).assign(**{layout.time: table.times[is_past].append(times[[n_silent - 1]])})
        history[layout.target] = np.append(table.y[is_past], 0)
    if refit:
        model.fit(history, layout.target)
    forecast = model.forecast(
        history, _future(model._fitted.layout, table, given, np.unique(table.names[is_past]), times[n_silent:])
    )
    wanted = pd.MultiIndex.from_arrays([forecast._names.repeat(model.horizon), forecast._index[layout.time]])
    row = pd.MultiIndex.from_frame(given[["name", "time"]]).get_indexer(wanted)
    y = np.where(row >= 0, table.y[row], 0.0 if layout.gaps == "zero" else np.nan)
    flags = 0 * table.y if layout.censored is None else censored_flags(table.frame, layout.censored, table.y)
    is_censored = (row >= 0) & (flags[row] == 1)
    is_judged = ~forecast._predictions.is_from(Shut)  # a baseline cannot know of a day that is shut
    rows = _score_rows(forecast, np.where(is_judged, y, np.nan), is_censored)
    return Window(forecast, rows, _score_totals(forecast, np.where(is_judged, y, 0.0), is_censored))


def _future(layout: Layout, table: Table, given: pd.DataFrame, names: np.ndarray, times: pd.Index) -> pd.DataFrame:
    """An absent row has the values that all series share at its time, or else its series' latest."""
    wanted = pd.MultiIndex.from_product([times, names], names=["time", "name"]).to_frame(index=False)
    wanted = wanted.astype(given.dtypes[["time", "name"]])
    own, anyones = (pd.merge_asof(wanted, given.sort_values("time"), on="time", by=by)["row"] for by in ("name", None))
    constant = list(dict.fromkeys([*layout.series, *layout.static]))
    future = (
        table.frame[find(table.frame, constant, "the history")].iloc[own].assign(**{layout.time: wanted["time"].array})
    )
    for name in layout.planned:
        is_shared = as_text(table.frame[name]).groupby(table.times).nunique().max() == 1
        future[name] = table.frame[name].iloc[anyones if is_shared else own].array
    return future


def _observed(y: np.ndarray, is_censored: np.ndarray) -> Observations:
    return Observations.of(y, low=np.nextafter(y, -np.inf), high=np.where(is_censored, np.inf, y))


def _score_rows(forecast: Forecast, y: np.ndarray, is_censored: np.ndarray) -> pd.DataFrame:
    """A censored label judges a forecast only up to itself."""
    fitted = forecast._predictions.fitted
    horizon = fitted.plan.horizon
    seen = np.flatnonzero(y == y)
    observed = _observed(y[seen], is_censored[seen])
    dist = forecast.dist[seen]
    y = y[seen]
    cut = np.flatnonzero(is_censored[seen])
    cap = np.where(is_censored[seen], y, np.inf)[:, None]
    crps = dist.crps(y)
    if len(cut):
        crps[cut] = Empirical(np.minimum(dist[cut].ppf(baselines.PROBABILITIES[:, None]).T, cap[cut])).crps(y[cut])
    recent = forecast._recent.to_numpy()
    season = fitted.naive_season if recent.shape[1] > fitted.naive_season else 1
    unit = baselines.naive_error(recent, season).repeat(horizon)[seen]
    terms = {
        "series": forecast._names.repeat(horizon)[seen],
        "step": forecast._steps[seen],
        "y": y,
        "real": draw_labels(observed, dist, np.random.default_rng(0)).y,
        "censored": is_censored[seen],
        "mean": forecast._predictions.means[seen],
        "coverage": pit_within(*pit_range(observed, dist, 0.0), COVERAGE),
        "crps": crps,
        "mase": np.abs(np.minimum(dist.median(), cap[:, 0]) - y) / unit,
    }
    for name, baseline in BASELINES.items():
        quantiles = baseline(recent, season, horizon)[seen].clip(None if fitted.plan.is_signed else 0, cap)
        quantiles = quantiles.round() if fitted.kind == "count" else quantiles
        terms[f"{name} crps"] = Empirical(quantiles).crps(y)
        terms[f"{name} mase"] = np.abs(np.median(quantiles, 1) - y) / unit
    return pd.DataFrame(terms, seen)


def _score_totals(forecast: Forecast, y: np.ndarray, is_censored: np.ndarray) -> pd.DataFrame:
    sums = y.reshape(len(forecast._names), -1).sum(1)
    seen = np.flatnonzero(sums == sums)
    observed = _observed(sums, is_censored.reshape(len(sums), -1).sum(1) > 0)[seen]
    pit = pit_range(observed, forecast._totals(forecast._predictions.fitted.layout.series, None)[1][seen], 0.0)
    return pd.DataFrame({"coverage": pit_within(*pit, COVERAGE), "order_covers": pit_under(*pit, ORDER)})
