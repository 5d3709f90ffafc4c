"""`evaluate` and `calibrate`, which stream their table."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from tailwise._cli.inputs import show
from tailwise._cli.options import EvaluateOptions, Machine, Reading
from tailwise._cli.predicting import chunks, open_predictor, predictor_of, read_model
from tailwise._data.columns.frame import column
from tailwise._evaluation.evaluation import Evaluation
from tailwise._evaluation.result import Request, evaluate_chunks
from tailwise._persistence import model_file
from tailwise._utils import check_writable, counted


def labelled(frames: Iterator[pd.DataFrame], target: str) -> Iterator[tuple[pd.DataFrame, pd.Series]]:
    return ((frame, column(frame, target, "the model's target")) for frame in frames)


def evaluate(model: Path, table: Path, options: EvaluateOptions, reading: Reading, machine: Machine) -> None:
    if options.report is not None:
        check_writable(options.report, [model, table, options.ood])
    strange = None if options.ood is None else chunks(options.ood, reading, machine)
    with open_predictor(model, table, reading, machine) as predictor:
        given = labelled(chunks(table, reading, machine), predictor.model.target_name)
        asked = Request(options.by, options.point, options.rare_focus, options.against, options.weight)
        result = evaluate_chunks(predictor, given, asked, strange)
    show(Evaluation._wrap(result), options.json, options.report)


def calibrate(model: Path, table: Path, out: Path, by: str | None, reading: Reading, machine: Machine) -> None:
    check_writable(out, [table])
    settings, saved = read_model(model, reading)
    with predictor_of(model_file.of_one_fit(saved, model, "calibrate"), table, reading, machine) as predictor:
        calibrated = predictor.conformalise(labelled(chunks(table, reading, machine), predictor.model.target_name), by)
    model_file.write(out, settings, calibrated)
    conformal = calibrated.conformal
    assert conformal is not None
    within = f", within {counted(len(conformal.level_scores), 'level')} of {conformal.by!r}" if conformal.by else ""
    print(f"The intervals are now conformal, on {counted(len(conformal.scores), 'row')}{within}.\nSaved {out}.")
