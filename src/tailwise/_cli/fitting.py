"""`fit` and `compare`."""

from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from tailwise._cli import describing
from tailwise._cli.inputs import by_column, is_rank_zero, note, numbers, root, show, source
from tailwise._cli.options import Learning, Machine, Reading
from tailwise._data.columns.frame import as_frame, column, listed
from tailwise._data.observations import infer_kind
from tailwise._data.stream import Chunk, Stream
from tailwise._data.target.stats import Kind
from tailwise._estimators.base import ESTIMATORS
from tailwise._evaluation import compare as running
from tailwise._training import start
from tailwise._training.data import FitData
from tailwise._utils.errors import InputError
from tailwise._utils.files import check_writable
from tailwise._utils.formatting import counted
from tailwise._utils.progress import progress_bar


class _Task(NamedTuple):
    stream: Stream
    sample: Chunk
    n_rows: int
    kind: Kind
    why_kind: str
    settings: dict[str, Any]
    validation: tuple[pd.DataFrame, pd.Series] | None


def _labelled(path: Path | None, target: str, reading: Reading) -> tuple[pd.DataFrame, pd.Series] | None:
    if path is None:
        return None
    frame = as_frame(source(path, reading).read())
    return frame, column(frame, target, f"the target, in {path.name}")


def _task(table: Path, learning: Learning, reading: Reading, machine: Machine, whole: bool) -> _Task:
    bounds = None if learning.bounds is None else tuple(numbers(learning.bounds, "--bounds", "1,5 or 0,"))
    invalid = "auto" if learning.invalid == "auto" else numbers(learning.invalid, "--invalid", "0")[0]
    media = {"text": learning.text, "image": learning.image, "points": learning.points}
    media["text_pair"] = [learning.text_pair] if learning.text_pair else None
    spared = [name for names in media.values() for name in names or ()]
    roles = (learning.target, learning.weight, learning.group, learning.drop or ())
    stream = Stream(
        source(table, reading), *roles, spared + ([learning.exposure] if learning.exposure else []), learning.dense
    )
    with progress_bar(not machine.quiet) as report:
        sample, n_rows = stream.sample(whole or bool(spared), report)
    settings = machine.settings | {
        "n_members": learning.members,
        "effort": learning.effort,
        "bounds": bounds,
        "exposure": learning.exposure,
        "dense": learning.dense,
        "invalid": invalid,
        "files": root(table, reading),
        "encoder": by_column(reading.encoder, "--encoder"),
        "finetune": by_column(learning.finetune, "--finetune", lambda text: int(text) if text.isdecimal() else text),
        "random_state": learning.seed,
    }
    for role, names in (media | {"category": learning.category}).items():
        settings[role] = listed(sample.X, names, f"named as {role}") or None
    inferred, why = infer_kind(sample.y[sample.weight > 0])
    why_kind = "" if learning.kind else f", since {why}. Pass --kind to choose otherwise"
    validation = _labelled(learning.valid, learning.target, reading)
    return _Task(stream, sample, n_rows, learning.kind or inferred, why_kind, settings, validation)


def fit(
    table: Path,
    out: Path,
    method: str,
    checkpoint: Path | None,
    resume: bool,
    learning: Learning,
    reading: Reading,
    machine: Machine,
) -> None:
    if is_rank_zero():
        check_writable(out, [table, learning.valid])
    if resume and checkpoint is None:
        raise InputError("--resume needs --checkpoint, with the folder that the first run was given.")
    task = _task(table, learning, reading, machine, whole=False)
    estimator = ESTIMATORS[task.kind](method, checkpoint=checkpoint, **task.settings)
    with estimator._working() as report:
        job = start.start_streamed(
            task.kind, estimator.get_params(), task.stream, task.sample, task.n_rows, task.validation, report
        )
        job = start.with_checkpoints(job, checkpoint)
        job.processes.run_on_rank_zero(lambda: _take_up_checkpoints(job, resume))
    if is_rank_zero():
        print(
            f"Target {job.target_name!r}, in {counted(job.n_all_rows // job.unit, 'row')}: {task.kind}{task.why_kind}."
        )
        print(
            describing.columns(job.schema, {name: (one.backbone, one.finetune) for name, one in job.choices.items()}),
            flush=True,
        )
    del task
    with estimator._working() as report:
        estimator._run(job, report)
    if is_rank_zero():
        estimator.save(out)
        print(describing.outcome(estimator._model), f"Saved {out}.", sep="\n")


def _take_up_checkpoints(job: FitData, resume: bool) -> None:
    own = start.checkpoints_of(job)
    if resume and not own:
        if others := start.checkpoints_of(job, others=True):
            raise InputError(
                f"the checkpoints in {others[0].parent} are of other rows, other settings or another version. "
                "Run the first command again as it was, or leave out --resume to start afresh."
            )
        note("There is no checkpoint yet, so this starts from the beginning.")
    for path in () if resume else own:
        path.unlink()


def compare(
    table: Path,
    test: Path | None,
    as_json: bool,
    report: Path | None,
    options: dict[str, Any],
    learning: Learning,
    reading: Reading,
    machine: Machine,
) -> None:
    if report is not None:
        check_writable(report, [table, test, learning.valid])
    task = _task(table, learning, reading, machine, whole=True)
    X, y, weight, groups, _ = task.sample
    if task.why_kind:
        note(f"Target {y.name!r}: {task.kind}{task.why_kind}.")
    options |= {"validation_data": task.validation, "test": _labelled(test, learning.target, reading)}
    comparison = running.compare(X, y, kind=task.kind, sample_weight=weight, groups=groups, **options, **task.settings)
    show(comparison, as_json)
    if report is not None:
        comparison.report(report)
        note(f"Wrote {report}.")
