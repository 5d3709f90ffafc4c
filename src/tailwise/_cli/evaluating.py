"""`evaluate` and `calibrate`."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from tailwise._cli.inputs import note, show, source
from tailwise._cli.options import Machine, Reading
from tailwise._cli.predicting import chunks, open_model
from tailwise._data.columns.frame import as_frame, column
from tailwise._estimators.base import Estimator
from tailwise._evaluation.evaluation import evaluate_chunks
from tailwise._methods.families.base import Point
from tailwise._utils.files import check_writable
from tailwise._utils.formatting import counted


def _labels(estimator: Estimator, frame: pd.DataFrame) -> pd.Series:
    return column(frame, estimator._model.target_name, "the model's target")


def evaluate(
    model: Path,
    table: Path,
    as_json: bool,
    report: Path | None,
    ood: Path | None,
    by: str | None,
    point: Point | None,
    rare_focus: float | None,
    reading: Reading,
    machine: Machine,
) -> None:
    if report is not None:
        check_writable(report, [model, table, ood])
    estimator = open_model(model, table, reading, machine)

    def labelled() -> Iterator[tuple[pd.DataFrame, pd.Series]]:
        for frame in chunks(table, reading, machine):
            yield frame, _labels(estimator, frame)

    strange = None if ood is None else chunks(ood, reading, machine)
    with estimator._working() as progress:
        evaluation = evaluate_chunks(estimator._predictor(progress), labelled(), by, strange, point, rare_focus)
    show(evaluation, as_json)
    if report is not None:
        evaluation.report(report)
        note(f"Wrote {report}.")


def calibrate(model: Path, table: Path, out: Path, by: str | None, reading: Reading, machine: Machine) -> None:
    check_writable(out, [table])
    estimator = open_model(model, table, reading, machine)
    frame = as_frame(source(table, reading).read())
    estimator.calibrate(frame, _labels(estimator, frame), by).save(out)
    conformal = estimator._model.conformal
    assert conformal is not None
    within = f", within {counted(len(conformal.level_scores), 'level')} of {conformal.by!r}" if conformal.by else ""
    print(f"The intervals are now conformal, on {counted(len(conformal.scores), 'row')}{within}.\nSaved {out}.")
