"""`update` and `monitor`, which stream their table."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import typer

from tailwise._cli.evaluating import labelled
from tailwise._cli.inputs import show
from tailwise._cli.options import Machine, MonitorOptions, Reading
from tailwise._cli.predicting import chunks, open_predictor, predictor_of, read_model
from tailwise._data.columns.frame import column, has_column
from tailwise._monitoring.monitor import monitor_chunks
from tailwise._persistence import model_file
from tailwise._utils import check_writable

_ALARM = 3


def update(model: Path, table: Path, out: Path, reading: Reading, machine: Machine) -> None:
    # These import PyTorch.
    from tailwise._training.updating import updated
    from tailwise._utils.devices import threads

    check_writable(out, [table])
    settings, saved = read_model(model, reading)
    old = model_file.of_one_fit(saved, model, "update")
    with predictor_of(old, table, reading, machine) as predictor, threads(machine.threads):
        tables = predictor.label(labelled(chunks(table, reading, machine), old.target_name))
        new, changes = updated(old, predictor.labelled_batches(tables))
    model_file.write(out, settings, new)
    print(f"{changes}\nSaved {out}.")


def _with_any_labels(frames: Iterator[pd.DataFrame], target: str) -> Iterator[tuple[pd.DataFrame, pd.Series | None]]:
    return ((frame, column(frame, target, "the target") if has_column(frame, target) else None) for frame in frames)


def monitor(model: Path, table: Path, options: MonitorOptions, reading: Reading, machine: Machine) -> None:
    if options.report is not None:
        check_writable(options.report, [model, table])
    with open_predictor(model, table, reading, machine) as predictor:
        given = _with_any_labels(chunks(table, reading, machine), predictor.model.target_name)
        result = monitor_chunks(predictor, given, options.time, options.freq, options.by)
    show(result, options.json, options.report)
    if result.alarms:
        raise typer.Exit(_ALARM)
