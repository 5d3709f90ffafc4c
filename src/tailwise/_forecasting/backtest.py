"""Forecasts from rolling origins, scored beside those that need no training."""

import os
from functools import cached_property
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import clone

from tailwise._data.columns.frame import as_frame, find
from tailwise._evaluation.evaluation import without_nan
from tailwise._evaluation.finding import MIN_ROWS, Finding, Scores
from tailwise._forecasting.forecaster import Forecaster
from tailwise._forecasting.windows import BASELINES, COVERAGE, ORDER, Window, run_window
from tailwise._model.columns import beside
from tailwise._series.clock import shown
from tailwise._utils import InputError, counted, figure, percent, plain_table, progress_bar, warn

NAMES = {
    "seasonal_naive": "the seasonal naive forecast",
    "recent_quantiles": "each series' recent quantiles",
    "ets": "ETS",
}
_N_WORST = 10
_MAX_SHOWN_STEPS = 14
_NOTABLE_BIAS = 0.1
_NOTABLE_MISS = 0.05


class Backtest:
    """What `backtest` returns. Print it, take its `to_dict` or `to_frame`, or write its `report`."""

    _windows: list[Window]

    @classmethod
    def _of(cls, windows: list[Window]) -> Self:
        result = cls()
        result._windows = windows
        return result

    def to_dict(self) -> dict[str, Any]:
        """Give every figure, ready for JSON.

        Returns
        -------
        dict
            "crps", "mase", "bias" and "coverage" over all forecasts, with the first two for each of the "baselines".
            The same are under "by_step", "by_window" and "worst_series". "totals" has, for each series' sum over the
            horizon, the "coverage" of its 90% interval and how often a 95% order covers it. What is undefined is None.
        """
        return dict(without_nan(self._scores))

    def to_frame(self, quantiles: ArrayLike = (), coverage: float = 0.9) -> pd.DataFrame:
        """Give the forecasts beside what happened.

        Parameters
        ----------
        quantiles : array-like of float, default=()
            Probabilities for more columns, such as [0.05, 0.95] for `q0.05` and `q0.95`.
        coverage : float, default=0.9
            The share that `lower` and `upper` should hold.

        Returns
        -------
        pandas.DataFrame
            The columns of `Forecast.to_frame`, then the `origin` of the window, the `actual` label and its `crps`. The
            last two are missing where there was no label.
        """
        frames = []
        for forecast, rows, _ in self._windows:
            frame = forecast.to_frame(quantiles, coverage)
            outcomes = rows[["y", "crps"]].reindex(frame.index).to_numpy().T
            origin = forecast._recent.columns[[-1]].repeat(len(frame))
            frames.append(beside(frame, {"origin": origin, "actual": outcomes[0], "crps": outcomes[1]}))
        return pd.concat(frames, ignore_index=True)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file that works offline: a verdict, fan charts, scores by step and the worst series.

        Parameters
        ----------
        path : str or path
            The file to write.
        """
        from tailwise._report.forecasts import write_backtest  # Matplotlib is slow to import

        write_backtest(self, Path(path))

    def __repr__(self) -> str:
        tables = [f"{heading}\n{plain_table(cells)}" for heading, cells in self._tables().items()]
        findings = "\n".join(f"- {finding}" for finding in self._findings())
        return "\n\n".join([f"{self._scores['target']}: {self._about()}", *tables, findings])

    @cached_property
    def _rows(self) -> pd.DataFrame:
        return pd.concat(
            {shown(one.forecast._recent.columns[-1]): one.rows for one in self._windows}, names=["origin", "row"]
        )

    @cached_property
    def _scores(self) -> Scores:
        rows = self._rows
        totals = pd.concat([one.totals for one in self._windows])
        fitted = self._windows[-1].forecast._predictions.fitted
        sums = rows.groupby("series")[["crps", *(f"{name} crps" for name in BASELINES)]].sum()
        worst = (sums["crps"] - sums.iloc[:, 1:].min(axis=1)).nlargest(_N_WORST).index
        return {
            "target": fitted.layout.target,
            "horizon": fitted.plan.horizon,
            "season": fitted.naive_season,
            "windows": len(self._windows),
            "series": len(sums),
            "censored_share": float(rows["censored"].mean()),
            **_means(rows),
            "totals": {"count": len(totals), **totals.mean().to_dict()},
            "by_step": {str(step): _means(own) for step, own in rows.groupby("step")},
            "by_window": {origin: _means(own) for origin, own in rows.groupby("origin", sort=False)},
            "worst_series": {name: _means(rows[rows["series"] == name]) for name in worst},
        }

    def _about(self) -> str:
        scores = self._scores
        steps = counted(scores["horizon"], "step")
        windows = counted(scores["windows"], "window")
        return f"{counted(scores['rows'], 'forecast')} of {scores['series']:,} series, in {windows} of {steps}"

    def _tables(self) -> dict[str, pd.DataFrame]:
        scores = self._scores
        width = -(-scores["horizon"] // _MAX_SHOWN_STEPS)
        by_steps = (own for _, own in self._rows.groupby((self._rows["step"] - 1) // width))
        steps = {" to ".join(map(str, sorted({own.step.min(), own.step.max()}))): _means(own) for own in by_steps}
        tables = {"By the origin of the window": {"all": scores, **scores["by_window"]}, "By step": steps}
        if scores["series"] > 1:
            tables["The series that lose most to a baseline, or gain least"] = scores["worst_series"]
        return {
            heading: pd.DataFrame(map(_cells, parts.values()), [name[:30] for name in parts])
            for heading, parts in tables.items()
        }

    def _findings(self) -> list[Finding]:
        scores = self._scores
        name, rival = min(scores["baselines"].items(), key=lambda item: item[1]["crps"])
        gain = 1 - scores["crps"] / rival["crps"] if rival["crps"] else 0.0
        detail = f"Its CRPS is {figure(scores['crps'])}, against {figure(rival['crps'])}."
        findings = [
            Finding(
                "good" if gain >= 0.1 else "neutral",
                f"The model has {percent(gain, 0)} less error than {NAMES[name]}.",
                detail,
            )
            if gain >= 0.01
            else Finding("bad", f"The model is {'worse' if gain < -0.01 else 'no better'} than {NAMES[name]}.", detail),
            _held(f"The {COVERAGE:.0%} intervals held", scores["coverage"], COVERAGE, scores["rows"], "value"),
            _held(
                f"A {ORDER:.0%} order for a series' whole horizon covered",
                scores["totals"]["order_covers"],
                ORDER,
                scores["totals"]["count"],
                "total",
            ),
        ]
        if scores["bias"] == scores["bias"]:
            headline = (
                f"The means were {percent(abs(scores['bias']))} too {'high' if scores['bias'] > 0 else 'low'} in all."
            )
            findings.append(Finding("bad" if abs(scores["bias"]) > _NOTABLE_BIAS else "good", headline, ""))
        if scores["censored_share"]:
            detail = "Errors count only up to such a label. Coverage and bias lean on the model for what lies beyond."
            findings.append(
                Finding("neutral", f"{percent(scores['censored_share'], 0)} of the labels are censored.", detail)
            )
        return findings


def _held(subject: str, share: float, wanted: float, count: int, noun: str) -> Finding:
    if not count:
        return Finding("neutral", f"No {noun} was seen in full.", "")
    headline = f"{subject} {percent(share, 0)} of {counted(count, noun)}."
    if count < MIN_ROWS:
        return Finding("neutral", headline, "That is too few to judge. Use more windows.")
    if abs(share - wanted) <= max(_NOTABLE_MISS, 2 * np.sqrt(wanted * (1 - wanted) / count)):
        return Finding("good", headline, "")
    caution = "Errors are often correlated across series, so look at each window."
    return Finding(
        "bad" if share < wanted else "neutral",
        headline,
        f"The forecasts were too {'confident' if share < wanted else 'cautious'}. {caution}",
    )


def _means(rows: pd.DataFrame) -> Scores:
    size = rows["real"].abs().sum()
    return {
        "rows": len(rows),
        **{name: float(rows[name].mean()) for name in ("crps", "mase", "coverage")},
        "bias": float((rows["mean"] - rows["real"]).sum() / size) if size else np.nan,
        "baselines": {
            one: {name: float(rows[f"{one} {name}"].mean()) for name in ("crps", "mase")} for one in BASELINES
        },
    }


def _cells(scores: Scores) -> dict[str, str]:
    naive, recent, ets = scores["baselines"].values()
    return {
        "rows": f"{scores['rows']:,}",
        "CRPS": figure(scores["crps"]),
        "naive CRPS": figure(naive["crps"]),
        "recent CRPS": figure(recent["crps"]),
        "ETS CRPS": figure(ets["crps"]),
        "MASE": figure(scores["mase"]),
        "naive MASE": figure(naive["mase"]),
        "bias": percent(scores["bias"]),
        f"in {COVERAGE:.0%} interval": percent(scores["coverage"]),
    }


def backtest(model: Forecaster, history: Any, target: str, *, windows: int = 3, refit: bool = True) -> Backtest:
    """Forecast the last stretches of a history, each from the rows before it, and score them.

    Parameters
    ----------
    model : Forecaster
        It is left as it is.
    history : table
        One row for each series and time.
    target : str
        The column to forecast.
    windows : int, default=3
        How many stretches of one horizon each, the last of which ends with the history.
    refit : bool, default=True
        Whether each window gets a fresh fit. If not, a fitted model is used as it is, and any other is fitted once, to
        the rows before the first window.

    Returns
    -------
    Backtest
        Print it, or call its `to_dict` or `report`.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from tailwise import Forecaster, backtest
    >>> history = pd.DataFrame({"week": range(80), "units": np.random.default_rng(0).poisson(20, 80)})
    >>> model = Forecaster(time="week", horizon=4, effort="low", random_state=0)
    >>> backtest(model, history, "units", windows=1).to_dict()["rows"]
    4
    """
    if not isinstance(model, Forecaster):
        raise InputError(f"model must be a Forecaster, but it is a {type(model).__name__}.")
    if not isinstance(windows, Integral) or windows < 1:
        raise InputError(f"windows must be a whole number, at least 1, but it is {windows!r}.")
    model._config("continuous")
    frame = as_frame(history)
    is_ready = not refit and hasattr(model, "_fitted")
    layout = model._fitted.layout if is_ready else model._layout(frame, target)
    if is_ready and find(frame, [target], "the target") != find(frame, [layout.target], "the model's target"):
        raise InputError(f"the model forecasts {layout.target!r}, not {target!r}.")
    table = layout.table(frame)
    places, grid = layout.clock.positions(table.times, layout.time)
    labelled = np.unique(places[~np.isnan(table.y)])
    origins = _origins(labelled, model.horizon, windows, layout.gaps == "zero")
    if is_ready and (last := model._fitted.last_time) is not None:
        start = grid[origins[0]]
        if (int(last) if layout.clock.freq is None else pd.Timestamp(last)) > start:
            warn(
                f"the model was trained on labels up to {last}, and the first window follows {shown(start)}, so the "
                "scores are too good. Use fewer windows, or let it refit."
            )
    own = model if is_ready else clone(model)
    results = []
    for number, origin in enumerate(origins):
        with progress_bar(bool(model.verbose)) as on_progress:
            on_progress(f"Window {number + 1} of {windows}", 0)
        n_silent = int(origin - labelled[labelled <= origin][-1])
        results.append(run_window(own, layout, table, places <= origin, n_silent, refit or not (is_ready or number)))
    return Backtest._of(results)


def _origins(labelled: np.ndarray, horizon: int, count: int, gaps_are_zeros: bool) -> list[int]:
    """Positions a horizon or more apart. Each has a label, and another within the horizon."""
    seen = np.arange(labelled[0], labelled[-1] + 1) if gaps_are_zeros else labelled
    usable = seen[:-1][(np.diff(seen) <= horizon) & (seen[:-1] + 1 - seen[0] >= max(horizon, 4))]
    origins = [int(seen[-1])]
    while len(origins) <= count:
        if not len(earlier := usable[usable <= origins[-1] - horizon]):
            raise InputError(
                f"{counted(count, 'window')} of {counted(horizon, 'step')} leave too little of the history's "
                f"{len(seen):,} steps to train on. Use fewer windows, or a shorter horizon."
            )
        origins.append(int(earlier[-1]))
    return origins[:0:-1]
