"""`forecast` and `backtest`."""

import re
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from tailwise._cli.asked import asked_columns, check_asked, total_table
from tailwise._cli.inputs import by_column, model_settings, note, show, source
from tailwise._cli.options import BacktestOptions, ForecastOptions, Machine, Reading, SeriesOptions
from tailwise._data.columns.frame import as_frame, find, listed
from tailwise._data.columns.roles import named
from tailwise._data.columns.spelling import GroupNames
from tailwise._data.columns.text import as_text
from tailwise._data.io.writing import table_format, write_table
from tailwise._forecasting.exports import added_up, from_wide, refuse_wide
from tailwise._forecasting.forecast import STEP, Steps
from tailwise._forecasting.predicting import Resources, make_forecast
from tailwise._persistence import description, model_file
from tailwise._series.model import SeriesModel
from tailwise._series.names import series_names
from tailwise._utils import InputError, abridged, check_writable, counted

if TYPE_CHECKING:
    from tailwise._forecasting.forecaster import Forecaster

_LISTS = ("series", "known", "category", "increasing", "decreasing")


class _Saved(NamedTuple):
    path: Path
    settings: dict[str, Any]
    fitted: SeriesModel


def _read(
    path: Path, flags: SeriesOptions, reading: Reading, saved: _Saved | None
) -> tuple[pd.DataFrame, SeriesOptions]:
    """The history as a long table, and the flags with what its form implies."""
    frame = as_frame(source(path, reading).read())
    frame = frame.drop(columns=listed(frame, flags.drop, "named by --drop"))
    if saved is not None and not flags.wide:  # a fit checks this itself
        refuse_wide(frame, saved.fitted.layout.time)
    if not (flags.wide or flags.sum):
        return frame, flags
    layout = None if saved is None else saved.fitted.layout
    time, target = (layout.time, layout.target) if layout else (flags.time, flags.target)
    if time is None or target is None:
        raise InputError("--sum and --wide need --time and --target.")
    if flags.wide:
        frame = from_wide(frame, time, target)
        flags = flags if saved else replace(flags, series=flags.series or list(map(str, frame.columns[:-2])))
    if flags.sum:
        keys = layout.series if layout else listed(frame, flags.series, "named by --series")
        exposure = layout.schema.exposure if layout else flags.exposure
        freq = saved.settings["freq"] if saved else flags.freq
        censored = layout.censored if layout else flags.censored
        frame = added_up(frame, time, keys, [target, *filter(None, [exposure])], freq, censored)
        flags = flags if saved else replace(flags, gaps="zero")  # a period with no order line had no sale
    return frame, flags


def _steps(text: str | None, horizon: int) -> Steps:
    if text is None or not (numbers := re.fullmatch(r"(-?\d+)(?:-(\d+))?", text)):
        return text
    first, last = (1, int(text)) if numbers[2] is None else map(int, numbers.groups())
    if not 1 <= first <= last <= horizon:
        raise InputError(f"--steps must be from 1 to the horizon, {horizon}, but it is {text}.")
    return last if first == 1 else (first, last)


def _load(path: Path | None, reading: Reading) -> _Saved | None:
    if path is None:
        return None
    settings, model, _ = model_file.read(path, by_column(reading.encoder, "--encoder"))
    if not isinstance(model, SeriesModel):
        raise InputError(f"{path} is a model of rows, for `tailwise predict`. A forecaster comes from --save.")
    return _Saved(path, settings, model)


def _forecaster(history: pd.DataFrame, flags: SeriesOptions, reading: Reading, machine: Machine) -> "Forecaster":
    from tailwise._forecasting.forecaster import Forecaster  # a saved model forecasts without scikit-learn

    if flags.target is None or flags.time is None or flags.horizon is None:
        absent = next(name for name in ("target", "time", "horizon") if getattr(flags, name) is None)
        raise InputError(f"--{absent} is missing. A fit needs --target, --time and --horizon.")
    lists: dict[str, Any] = {
        name: listed(history, getattr(flags, name), f"named by --{name}") or None for name in _LISTS
    }
    same = {name: getattr(flags, name) for name in ("freq", "seasons", "holidays", "gaps", "kind", "method")}
    encoder = by_column(reading.encoder, "--encoder")
    return Forecaster(
        flags.time, flags.horizon, encoder=encoder, **lists, **same, **model_settings(flags), **machine.settings
    )


def _known_columns(history: pd.DataFrame, future: pd.DataFrame, model: "Forecaster", target: str) -> list[str]:
    """The future table's columns, but for those that have a role or never change within a series."""
    series = named(history, model.series, "the series")
    roles = find(history, filter(None, [model.time, target, model.censored, model.exposure, *series]), "it has a role")
    names = np.concatenate([series_names(history, series), series_names(future, series, history=history)])
    known = []
    for name in history.columns.difference(roles, sort=False):
        try:
            values = pd.concat([as_text(table[find(table, [name], "")[0]]) for table in (history, future)])
        except InputError:
            continue
        is_blank = (values.iloc[len(history) :] == "").all()
        known += [name] if not is_blank and values.groupby(names).nunique().max() > 1 else []
    return known


def _check_agreement(history: pd.DataFrame, flags: SeriesOptions, saved: _Saved) -> None:
    own = {"seasons": None, "holidays": None} | saved.settings
    own |= {"target": saved.fitted.layout.target, "kind": saved.fitted.kind}
    own |= {"members": own["n_members"], "seed": own["random_state"]}
    own |= {name: getattr(flags, name) for name in ("drop", "sum", "wide")}
    own |= {name: [own[name]] for name in _LISTS if isinstance(own[name], str)}
    given = model_settings(flags) | {
        name: listed(history, getattr(flags, name), f"named by --{name}") for name in _LISTS
    }
    for one in fields(flags):
        if (value := getattr(flags, one.name)) != one.default and given.get(one.name, value) != own[one.name]:
            flag = f"--{one.name.replace('_', '-')}"
            raise InputError(
                f"{saved.path} was fitted with {flag} as {own[one.name]}. Leave out {flag}, or --model to fit anew."
            )


def forecast(path: Path, flags: SeriesOptions, options: ForecastOptions, reading: Reading, machine: Machine) -> None:
    check_asked(options)
    table_format(options.out)
    outputs = [one for one in (options.out, options.save, options.report) if one is not None]
    if len({one.resolve() for one in outputs}) < len(outputs):
        raise InputError("--out, --save and --report must name different files.")
    for output in outputs:
        check_writable(output, [path, options.future, options.model])
    saved = _load(options.model, reading)
    history, flags = _read(path, flags, reading, saved)
    future = None if options.future is None else as_frame(source(options.future, reading).read())
    if saved is None:
        model = _forecaster(history, flags, reading, machine)
        settings = model.get_params()
    else:
        settings = saved.settings
        is_shorter = (flags.horizon or 0) <= settings["horizon"]
        _check_agreement(history, replace(flags, horizon=None) if is_shorter else flags, saved)
    horizon = settings["horizon"] if flags.horizon is None else flags.horizon
    steps = _steps(options.steps, horizon)
    if isinstance(steps, str):
        find(history, [steps], "named by --steps")
    by = listed(history.iloc[:1].assign(**{STEP: 1}), options.total_by, "named by --total-by")
    series = named(history, settings["series"], "the series")
    for name in [name for name in by if name not in (STEP, *series, *named(history, settings["time"], "the time"))]:
        if GroupNames()(history[name]).replace("", None).groupby(series_names(history, series)).nunique().max() > 1:
            raise InputError(
                f"--total-by takes the time, or columns that are constant within a series, and {name!r} is not."
            )
    if saved is None:
        assert flags.target is not None
        if future is not None and model.known is None:
            model.known = _known_columns(history, future, model, flags.target) or None
        model._fit(history, flags.target, future, checks_future=True)
        settings, fitted = model._settings, model._fitted
        print(description.forecaster(fitted), flush=True)
    else:
        fitted = saved.fitted
    if options.save is not None:
        model_file.write(options.save, settings, fitted)
        print(f"Saved {options.save}.")
    result = make_forecast(fitted, history, future, horizon, Resources(**machine.settings))
    if by or options.steps:
        by = by or fitted.layout.series
        table = total_table(*result._totals(by, steps), by, "mean", options)
    else:
        table = result._frame(lambda dist: asked_columns(dist, options), options.coverage)
    written = counted(write_table([table], options.out), "total" if by or options.steps else "forecast")
    without = f", without {abridged(list(map(str, result.left_out)), 5)}" if result.left_out else ""
    print(f"Wrote {written} to {options.out}{without}.")
    if options.report is not None:
        from tailwise._report.forecasts import write_forecast

        write_forecast(result, options.report, by, steps)
        note(f"Wrote {options.report}.")


def backtest(
    path: Path, flags: SeriesOptions, options: BacktestOptions, as_json: bool, reading: Reading, machine: Machine
) -> None:
    from tailwise._forecasting.backtest import backtest as run
    from tailwise._forecasting.forecaster import Forecaster

    for output in filter(None, (options.report, options.out)):
        check_writable(output, [path, options.model])
    if options.out is not None:
        table_format(options.out)
    saved = _load(options.model, reading)
    history, flags = _read(path, flags, reading, saved)
    if saved is None:
        result = run(_forecaster(history, flags, reading, machine), history, str(flags.target), windows=options.windows)
    else:
        _check_agreement(history, flags, saved)
        model = Forecaster(**saved.settings, **machine.settings)._adopt(saved.fitted, saved.settings)
        result = run(model, history, saved.fitted.layout.target, windows=options.windows, refit=False)
    show(result, as_json, options.report)
    if options.out is not None:
        note(f"Wrote {counted(write_table([result.to_frame()], options.out), 'forecast')} to {options.out}.")
