"""The pages of a forecast and of a backtest."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from tailwise._evaluation.finding import Finding
from tailwise._forecasting.backtest import Backtest
from tailwise._forecasting.forecast import Forecast, Steps
from tailwise._forecasting.windows import COVERAGE, ORDER
from tailwise._report.page import Card, card, write_page
from tailwise._series.clock import shown
from tailwise._utils import abridged, check_writable, counted, figure, percent
from tailwise.plots._forecasts import coverage_by_step, error_by_step, fan, parts

_N_FANS = 12
_N_EXPLAINED = 3
_N_LISTED = 30
_BANDS = "In a fan chart, the darker band should hold half of the outcomes, and both bands nine in ten."
_SCORES = (
    "CRPS is the mean error of a whole distribution, in the target's unit. MASE is the median's absolute error, over "
    "the series' usual change in a season. Bias is the sum of the means less that of the outcomes, as a share of it. "
    "The naive forecast repeats the last season, and the recent one is the spread of the series' latest values. "
    "ETS is exponential smoothing, with a trend and a season where they help."
)


def _fans(forecast: Forecast, series: Iterable[int], outcomes: pd.Series | None = None) -> list[Card]:
    target = forecast._predictions.fitted.layout.target
    return [card("fan", partial(fan, forecast, one, outcomes), name=forecast._names[one] or target) for one in series]


def _explanations(forecast: Forecast) -> list[Card]:
    """Of the total, and of the largest series."""
    rows = np.arange(len(forecast._steps)).reshape(len(forecast._names), -1)
    shown_rows = {"All series together": rows.ravel()} if len(rows) > 1 else {}
    for one in _largest(forecast)[:_N_EXPLAINED]:
        shown_rows[forecast._names[one] or forecast._predictions.fitted.layout.target] = rows[one]
    return [card("forecast_parts", partial(parts, forecast, own), name=name) for name, own in shown_rows.items()]


def _largest(forecast: Forecast) -> np.ndarray:
    return np.argsort(-np.abs(forecast._predictions.means).reshape(len(forecast._names), -1).sum(1), kind="stable")


def write_forecast(forecast: Forecast, path: Path, by: list[str], steps: Steps) -> None:
    layout = forecast._predictions.fitted.layout
    if isinstance(steps, str | tuple):
        span = f"each series' {steps}" if isinstance(steps, str) else f"steps {steps[0]} to {steps[1]}"
    else:
        span = counted(steps or forecast._horizon, "step")
    whole = forecast._totals([], steps)[1][0]
    low, high = map(float, whole.interval(COVERAGE))
    detail = f"Nine times in ten it will lie between {figure(low)} and {figure(high)}."
    findings = [Finding("neutral", f"The total over {span} is expected to be {figure(float(whole.mean()))}.", detail)]
    if forecast.left_out:
        listed = abridged([f"{name} ({why})" for name, why in forecast.left_out.items()], 10)
        findings.append(Finding("bad", f"{len(forecast.left_out):,} series are left out.", listed))
    origin = shown(forecast._recent.columns[-1])
    totals, sums = forecast._totals(by or layout.series, steps)
    largest = np.argsort(-np.abs(sums.mean()), kind="stable")[:_N_LISTED]
    sums = sums[largest]
    columns = {"mean": sums.mean(), "5%": sums.ppf(0.05), "median": sums.median(), "95%": sums.ppf(0.95)}
    names = pd.Index([" | ".join(map(shown, key)) or layout.target for key in totals.levels])[largest]
    heading = f"{'The largest totals' if len(totals.levels) > _N_LISTED else 'Totals'} over {span}"
    write_page(
        path,
        title=f"Forecasting {layout.target}",
        about=f"{len(forecast._names):,} series, for {counted(forecast._horizon, 'step')} after {origin}.",
        findings=findings,
        sections={
            "The largest series": _fans(forecast, _largest(forecast)[:_N_FANS]),
            "What moves the forecast": _explanations(forecast),
        },
        tables={heading: pd.DataFrame(columns, names).map(figure)},
        glossary=f"{_BANDS} Stock equal to a total's 95% quantile is enough 19 times in 20. A backtest checks that.",
    )


def write_backtest(result: Backtest, path: Path) -> None:
    check_writable(path)
    scores = result._scores
    naive = scores["baselines"]["seasonal_naive"]
    totals = scores["totals"]
    last = result._windows[-1]
    sections = {
        "The largest series, in the last window": _fans(last.forecast, _largest(last.forecast)[:4], last.rows["y"]),
        "Step by step": [card(plot.__name__, partial(plot, scores)) for plot in (error_by_step, coverage_by_step)],
    }
    worst = []
    for name in list(scores["worst_series"])[:4] if scores["series"] > 4 else ():
        window = max(result._windows, key=lambda one: one.rows["crps"][one.rows["series"] == name].sum())
        worst += _fans(window.forecast, np.flatnonzero(window.forecast._names == name), window.rows["y"])
    write_page(
        path,
        title=f"Backtest of {scores['target']}",
        about=f"{result._about()}.",
        findings=result._findings(),
        tiles=[
            ("CRPS", figure(scores["crps"]), f"{figure(naive['crps'])} for the naive forecast"),
            ("MASE", figure(scores["mase"]), f"{figure(naive['mase'])} for the naive forecast"),
            (
                f"In the {COVERAGE:.0%} interval",
                percent(scores["coverage"]),
                f"and {percent(totals['coverage'])} of totals",
            ),
            (
                f"Covered by a {ORDER:.0%} order",
                percent(totals["order_covers"]),
                f"of {counted(totals['count'], 'total')}",
            ),
        ],
        sections=sections | ({"The worst series, each in its worst window": worst} if worst else {}),
        tables=result._tables(),
        glossary=f"{_BANDS} {_SCORES}",
    )
