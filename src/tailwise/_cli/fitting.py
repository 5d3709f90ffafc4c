"""`fit` and `compare`."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tailwise._cli.inputs import by_column, model_settings, note, numbers, root, show, source
from tailwise._cli.options import CompareOptions, FitOptions, Learning, Machine, Reading
from tailwise._data.adapters import adapter_for
from tailwise._data.columns.frame import as_frame, column, listed
from tailwise._data.columns.label_roles import MEANINGS
from tailwise._data.stream import SAMPLE_ROWS, Stream, StreamSample
from tailwise._data.target.stats import Kind
from tailwise._data.validation import infer_kind
from tailwise._estimators.regressors import ESTIMATORS
from tailwise._evaluation.compare import compare as compare_methods
from tailwise._persistence import description
from tailwise._training.checkpoint import SUFFIX
from tailwise._training.data import FitData
from tailwise._utils import InputError, check_writable, counted, find_process_group, is_rank_zero, progress_bar
from tailwise._utils.devices import find_device


class _Task(NamedTuple):
    table: StreamSample
    kind: Kind
    why_kind: str
    settings: dict[str, Any]


def _labelled(path: Path | None, learning: Learning, reading: Reading) -> tuple[Any, ...] | None:
    """Its features and labels, and its weights if it has their column."""
    if path is None:
        return None
    frame = as_frame(source(path, reading).read())
    y = column(frame, learning.target, f"the target, in {path.name}")
    try:
        return frame, y, column(frame, learning.weight, "the weight") if learning.weight else None
    except InputError:
        return frame, y


def _read_task(path: Path, learning: Learning, reading: Reading, machine: Machine, max_rows: int | None) -> _Task:
    label_roles = {role: getattr(learning, role) for role in MEANINGS}
    settings = (
        machine.settings
        | label_roles
        | model_settings(learning)
        | {
            "time": learning.time,
            "dense": learning.dense,
            "invalid": "auto" if learning.invalid == "auto" else numbers(learning.invalid, "--invalid", "0")[0],
            "files": root(path, reading),
            "encoder": by_column(reading.encoder, "--encoder"),
            "finetune": by_column(
                learning.finetune, "--finetune", lambda text: int(text) if text.isdecimal() else text
            ),
        }
    )
    media = {"text": learning.text, "image": learning.image, "points": learning.points}
    media["text_pair"] = [learning.text_pair] if learning.text_pair else None
    media_names = [name for names in media.values() for name in names or ()]
    spared = media_names + [name for name in (learning.exposure, learning.time) if name]
    roles = (learning.target, learning.weight, learning.group, learning.drop or (), spared)
    stream = Stream(source(path, reading), adapter_for(learning.dense), *roles, label_roles)
    processes = find_process_group(find_device(machine.device))
    with progress_bar(not machine.quiet) as on_progress:
        table = stream.sample(None if media_names else max_rows, on_progress, processes)
    for role, names in (
        media | {role: getattr(learning, role) for role in ("category", "increasing", "decreasing")}
    ).items():
        settings[role] = listed(table.frame, names, f"named as {role}") or None
    inferred, why = infer_kind(table.observations.y[table.observations.weight > 0], learning.trials is not None)
    why_kind = "" if learning.kind else f", since {why}. Pass --kind to choose otherwise"
    return _Task(table, learning.kind or inferred, why_kind, settings)


def fit(path: Path, learning: Learning, options: FitOptions, reading: Reading, machine: Machine) -> None:
    if is_rank_zero():
        check_writable(options.out, [path, learning.valid])
    if options.resume and options.checkpoint is None:
        raise InputError("--resume needs --checkpoint, with the folder that the first run was given.")
    table, kind, why_kind, settings = _read_task(path, learning, reading, machine, SAMPLE_ROWS)

    def on_read(data: FitData) -> None:
        if prefix := data.checkpoint_prefix:
            data.processes.run_on_rank_zero(lambda: _take_up_checkpoints(prefix, options.resume))
        if is_rank_zero():
            print(f"Target {data.target_name!r}, in {counted(data.n_table_rows, 'row')}: {kind}{why_kind}.")
            if data.schema.roles.of_inexact or not data.observations.is_fully_observed:
                print(description.labels(data.observations[: data.n_train], is_sample=data.spool is not None))
            print(description.columns(data.schema, data.choices), flush=True)

    estimator = ESTIMATORS[kind](options.method, checkpoint=options.checkpoint, **settings)
    config = replace(estimator._config(), started=machine.started)
    estimator._fit(table, config, _labelled(learning.valid, learning, reading), on_read)
    if is_rank_zero():
        estimator.save(options.out)
        print(description.outcome(estimator._model), f"Saved {options.out}.", sep="\n")


def _take_up_checkpoints(prefix: Path, resume: bool) -> None:
    ours = list(prefix.parent.glob(f"{prefix.name}*{SUFFIX}"))
    if resume and not ours:
        if any(prefix.parent.glob(f"*{SUFFIX}")):
            raise InputError(
                f"the checkpoints in {prefix.parent} are of other rows, other settings or another version. "
                "Run the first command again as it was, or leave out --resume to start afresh."
            )
        note("There is no checkpoint yet, so this starts from the beginning.")
    for path in () if resume else ours:
        path.unlink()


def compare(path: Path, learning: Learning, options: CompareOptions, reading: Reading, machine: Machine) -> None:
    if options.report is not None:
        check_writable(options.report, [path, options.test, learning.valid])
    table, kind, why_kind, settings = _read_task(path, learning, reading, machine, None)
    if why_kind:
        note(f"Target {table.target_name!r}: {kind}{why_kind}.")
    settings |= {"n_seeds": options.seeds, "rare_focus": options.rare_focus, "checkpoint": options.checkpoint}
    settings |= {"sample_weight": table.observations.weight, "groups": table.observations.groups}
    settings["validation_data"] = _labelled(learning.valid, learning, reading)
    settings["test"] = _labelled(options.test, learning, reading)
    y = pd.Series(table.observations.given_y, name=table.target_name)
    show(compare_methods(table.frame, y, options.methods, kind=kind, **settings), options.json, options.report)
