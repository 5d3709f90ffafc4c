"""`forecast` and `backtest`."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import pandas as pd

from tailwise._cli.asked import asked_columns, check_asked, total_table
from tailwise._cli.inputs import by_column, model_settings, note, show, source
from tailwise._cli.options import ForecastOptions, Machine, Reading, SeriesOptions
from tailwise._data.columns.frame import as_frame, find, listed
from tailwise._data.columns.roles import named
from tailwise._data.columns.text import as_text
from tailwise._data.io.writing import table_format, write_table
from tailwise._forecasting.forecast import STEP
from tailwise._forecasting.forecaster import Forecaster
from tailwise._loading import load
from tailwise._persistence import description
from tailwise._series.layout import series_names
from tailwise._utils import InputError, abridged, check_writable, counted

_LISTS = ("series", "known", "category", "increasing", "decreasing")


def _read(path: Path, flags: SeriesOptions, reading: Reading) -> pd.DataFrame:
    frame = as_frame(source(path, reading).read())
    return frame.drop(columns=listed(frame, flags.drop, "named by --drop"))


def _forecaster(history: pd.DataFrame, flags: SeriesOptions, reading: Reading, machine: Machine) -> Forecaster:
    if flags.target is None or flags.time is None or flags.horizon is None:
        absent = next(name for name in ("target", "time", "horizon") if getattr(flags, name) is None)
        raise InputError(f"--{absent} is missing. A fit needs --target, --time and --horizon.")
    lists: dict[str, Any] = {
        name: listed(history, getattr(flags, name), f"named by --{name}") or None for name in _LISTS
    }
    same = {name: getattr(flags, name) for name in ("freq", "gaps", "kind", "method")}
    encoder = by_column(reading.encoder, "--encoder")
    return Forecaster(
        flags.time, flags.horizon, encoder=encoder, **lists, **same, **model_settings(flags), **machine.settings
    )


def _known_columns(history: pd.DataFrame, future: pd.DataFrame, model: Forecaster, target: str) -> list[str]:
    """The future table's columns, but for those that have a role or never change within a series."""
    series = named(history, model.series, "the series")
    roles = find(history, filter(None, [model.time, target, model.censored, model.exposure, *series]), "it has a role")
    names = pd.concat([pd.Series(series_names(table, series)) for table in (history, future)]).to_numpy()
    known = []
    for name in history.columns.difference(roles, sort=False):
        try:
            values = pd.concat([as_text(table[find(table, [name], "")[0]]) for table in (history, future)])
        except InputError:
            continue
        is_blank = (values.iloc[len(history) :] == "").all()
        known += [name] if not is_blank and values.groupby(names).nunique().max() > 1 else []
    return known


def _saved(history: pd.DataFrame, flags: SeriesOptions, path: Path, reading: Reading, machine: Machine) -> Forecaster:
    model = load(path, encoder=by_column(reading.encoder, "--encoder"))
    if not isinstance(model, Forecaster):
        raise InputError(f"{path} is a model of rows, for `tailwise predict`. A forecaster comes from --save.")
    own = model.get_params() | {"target": model._fitted.layout.target, "kind": model._fitted.kind}
    own |= {"members": model.n_members, "seed": model.random_state, "drop": flags.drop}
    own |= {name: [own[name]] for name in _LISTS if isinstance(own[name], str)}
    given = model_settings(flags) | {
        name: listed(history, getattr(flags, name), f"named by --{name}") for name in _LISTS
    }
    for one in fields(flags):
        if (value := getattr(flags, one.name)) != one.default and given.get(one.name, value) != own[one.name]:
            flag = f"--{one.name.replace('_', '-')}"
            raise InputError(
                f"{path} was fitted with {flag} as {own[one.name]}. Leave out {flag}, or --model to fit anew."
            )
    return model.set_params(**machine.settings)


def forecast(path: Path, flags: SeriesOptions, options: ForecastOptions, reading: Reading, machine: Machine) -> None:
    check_asked(options)
    table_format(options.out)
    outputs = [one for one in (options.out, options.save, options.report) if one is not None]
    if len({one.resolve() for one in outputs}) < len(outputs):
        raise InputError("--out, --save and --report must name different files.")
    for output in outputs:
        check_writable(output, [path, options.future, options.model])
    history = _read(path, flags, reading)
    future = None if options.future is None else as_frame(source(options.future, reading).read())
    model = (
        _forecaster(history, flags, reading, machine)
        if options.model is None
        else _saved(history, flags, options.model, reading, machine)
    )
    if options.steps is not None and not 1 <= options.steps <= model.horizon:
        raise InputError(f"--steps must be from 1 to the horizon, {model.horizon}, but it is {options.steps}.")
    by = listed(history.iloc[:1].assign(**{STEP: 1}), options.total_by, "named by --total-by")
    names = series_names(history, named(history, model.series, "the series"))
    for name in set(by) - {STEP, *named(history, model.time, "the time")}:
        if as_text(history[name]).replace("", None).groupby(names).nunique().max() > 1:
            raise InputError(
                f"--total-by takes the time, or columns that are constant within a series, and {name!r} is not."
            )
    if options.model is None:
        assert flags.target is not None
        if future is not None and model.known is None:
            model.known = _known_columns(history, future, model, flags.target) or None
        model._fit(history, flags.target, future, checks_future=True)
        print(description.forecaster(model._fitted), flush=True)
    if options.save is not None:
        model.save(options.save)
        print(f"Saved {options.save}.")
    result = model.forecast(history, future)
    if by or options.steps:
        by = by or model._fitted.layout.series
        table = total_table(*result._totals(by, options.steps), by, "mean", options)
    else:
        table = result._frame(asked_columns(result.dist, options), options.coverage)
    written = counted(write_table([table], options.out), "total" if by or options.steps else "forecast")
    without = f", without {abridged(list(map(str, result.left_out)), 5)}" if result.left_out else ""
    print(f"Wrote {written} to {options.out}{without}.")
    if options.report is not None:
        from tailwise._report.forecasts import write_forecast

        write_forecast(result, options.report, by, options.steps)
        note(f"Wrote {options.report}.")


def backtest(
    path: Path,
    flags: SeriesOptions,
    windows: int,
    as_json: bool,
    report: Path | None,
    reading: Reading,
    machine: Machine,
) -> None:
    from tailwise._forecasting.backtest import backtest as run

    if report is not None:
        check_writable(report, [path])
    history = _read(path, flags, reading)
    show(
        run(_forecaster(history, flags, reading, machine), history, str(flags.target), windows=windows), as_json, report
    )
