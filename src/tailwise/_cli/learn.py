"""`fit` and `compare`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tailwise._cli import describing
from tailwise._cli.inputs import listed, note, numbers, show, source
from tailwise._cli.options import Learning, Machine, Reading
from tailwise._columns.frame import as_frame, column, find
from tailwise._comparing import running
from tailwise._errors import InputError
from tailwise._estimators import ESTIMATORS
from tailwise._files.writing import check_writable
from tailwise._labels import infer_kind, read_weights
from tailwise._preparing import read_labels
from tailwise._target.profile import Kind
from tailwise._wording import counted


@dataclass(frozen=True)
class _Task:
    X: pd.DataFrame
    y: pd.Series
    kind: Kind
    why_kind: str
    settings: dict[str, Any]
    extras: dict[str, Any]
    """The other arguments of `fit`."""


def _labels(frame: pd.DataFrame, target: str, path: Path, say: Callable[[str], None]) -> pd.Series:
    given = column(frame, target, "named by --target")
    y = pd.Series(read_labels(given, frame), name=given.name)
    if y.isna().all():
        raise InputError(f"in {path}, no row has a value of {given.name!r}.")
    if y.isna().any():
        say(
            f"{path.name}: left out {counted(int(y.isna().sum()), 'row')} of {len(y):,} with no value of {given.name!r}."
        )
    return y


def _labelled(path: Path | None, target: str, reading: Reading) -> tuple[pd.DataFrame, pd.Series] | None:
    if path is None:
        return None
    frame = as_frame(source(path, reading).read())
    y = _labels(frame, target, path, note)
    return frame[y.notna().to_numpy()], y.dropna()


def _task(table: Path, learning: Learning, reading: Reading, machine: Machine) -> _Task:
    bounds = None if learning.bounds is None else tuple(numbers(learning.bounds, "--bounds", "1,5 or 0,"))
    frame = as_frame(source(table, reading).read())
    y = _labels(frame, learning.target, table, note)
    given = {"--weight": learning.weight, "--group": learning.group, "--exposure": learning.exposure}
    roles = {flag: find(frame, [name], f"named by {flag}")[0] for flag, name in given.items() if name is not None}
    dropped = listed(frame, learning.drop, "--drop")
    if clash := [flag for flag, name in roles.items() if name == y.name] + ["--drop"] * (y.name in dropped):
        raise InputError(f"column {y.name!r} is the target, so {clash[0]} cannot name it too.")
    unused = {y.name, roles.get("--weight"), roles.get("--group"), *dropped} - {roles.get("--exposure")}
    X = frame.drop(columns=[name for name in frame if name in unused])
    if not X.shape[1]:
        raise InputError(f"{table} has no column left to predict {y.name!r} from.")
    weight = read_weights(frame.get(roles.get("--weight")), len(frame)) * y.notna().to_numpy()
    inferred, why = infer_kind(y.to_numpy()[(weight > 0) & np.isfinite(y)])
    settings = machine.settings | {
        "n_members": learning.members,
        "effort": learning.effort,
        "bounds": bounds,
        "exposure": roles.get("--exposure"),
        "category": [name for name in listed(frame, learning.category, "--category") if name in X] or None,
        "random_state": learning.seed,
    }
    extras = {
        "sample_weight": weight,
        "groups": frame.get(roles.get("--group")),
        "validation_data": _labelled(learning.valid, learning.target, reading),
    }
    why_kind = "" if learning.kind else f", since {why}. Pass --kind to choose otherwise"
    return _Task(X, y, learning.kind or inferred, why_kind, settings, extras)


def fit(table: Path, out: Path, method: str, learning: Learning, reading: Reading, machine: Machine) -> None:
    check_writable(out, [table, learning.valid])
    task = _task(table, learning, reading, machine)
    estimator = ESTIMATORS[task.kind](method, **task.settings)
    job = estimator._prepare(task.X, task.y, **task.extras)
    print(f"Target {job.target_name!r}, in {counted(job.n_rows, 'row')}: {task.kind}{task.why_kind}.")
    print(describing.columns(job.schema), flush=True)
    estimator._run(job).save(out)
    print(describing.outcome(estimator._model), f"Saved {out}.", sep="\n")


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
    task = _task(table, learning, reading, machine)
    if task.why_kind:
        note(f"Target {task.y.name!r}: {task.kind}{task.why_kind}.")
    options |= task.settings | task.extras | {"test": _labelled(test, learning.target, reading)}
    comparison = running.compare(task.X, task.y, kind=task.kind, **options)
    show(comparison, as_json)
    if report is not None:
        comparison.report(report)
        note(f"Wrote {report}.")
