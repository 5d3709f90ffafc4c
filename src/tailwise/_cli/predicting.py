"""`predict`, which streams its table."""

import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from tailwise._cli.inputs import by_column, note, numbers, root, source
from tailwise._cli.options import Machine, Reading
from tailwise._data.columns.frame import as_frame, listed
from tailwise._data.columns.text import as_text
from tailwise._data.io.maps import Maps
from tailwise._data.io.writing import table_format, write_table
from tailwise._estimators.base import Estimator, load
from tailwise._methods.families.base import Point
from tailwise._model.novelty import STRANGE, too_many_strange
from tailwise._model.predictor import PredictionBatch, Predictor, check_coverage
from tailwise._model.rare_focus import check_rare_focus
from tailwise._model.totals import Totals
from tailwise._utils.errors import InputError, numbered, warn
from tailwise._utils.files import check_writable
from tailwise._utils.formatting import counted, percent
from tailwise.distributions import Distribution

_SECONDS_PER_NOTE = 5


@dataclass(frozen=True)
class PredictOptions:
    coverage: float
    quantiles: list[float]
    point: Point | None
    rare_focus: float | None
    keep: list[str]
    total_by: str | None

    @classmethod
    def of(
        cls,
        coverage: float,
        quantiles: str | None,
        point: Point | None,
        rare_focus: float | None,
        keep: list[str],
        total_by: str | None,
    ) -> Self:
        check_coverage(coverage)
        if rare_focus is not None:
            check_rare_focus(rare_focus)
        levels = [level for level in numbers(quantiles or "", "--quantiles", "0.05,0.95") if level is not None]
        if outside := [level for level in levels if not 0 < level < 1]:
            raise InputError(f"--quantiles must lie between 0 and 1, such as 0.05,0.95, but one is {outside[0]:g}.")
        if total_by is not None and (keep or rare_focus is not None or point == "vote"):
            raise InputError("--total-by writes totals, and --keep, --rare-focus and --point vote are for single rows.")
        return cls(coverage, list(dict.fromkeys(levels)), point, rare_focus, keep, total_by)

    def quantile_columns(self, distribution: Distribution) -> dict[str, np.ndarray]:
        found = distribution.ppf(np.reshape(self.quantiles, (-1, 1)))
        return {f"q{level:.15g}": values for level, values in zip(self.quantiles, found, strict=True)}


def open_model(path: Path, table: Path, reading: Reading, machine: Machine) -> Estimator:
    estimator = load(path, encoder=by_column(reading.encoder, "--encoder"), files=root(table, reading))
    estimator.set_params(**machine.settings)
    return estimator


def chunks(table: Path, reading: Reading, machine: Machine) -> Iterator[pd.DataFrame]:
    """The table, with a line of progress now and then."""
    n_rows = 0
    noted = time.monotonic()
    for frame in source(table, reading).chunks():
        yield as_frame(frame)
        n_rows += len(frame)
        if not machine.quiet and time.monotonic() > noted + _SECONDS_PER_NOTE:
            note(f"{table.name}: {n_rows:,} rows so far")
            noted = time.monotonic()


def _row_columns(answer: PredictionBatch, options: PredictOptions) -> dict[str, np.ndarray]:
    output = answer.output
    lower, upper = answer.interval(options.coverage).T
    return {
        "prediction": answer.point(options.point, options.rare_focus),
        "mean": output.point("mean"),
        "median": output.distribution.median(),
        "sd": np.sqrt(output.uncertainty.total),
        "lower": lower,
        "upper": upper,
        "aleatoric_var": output.uncertainty.aleatoric,
        "epistemic_var": output.uncertainty.epistemic,
        "ood_score": answer.ood_score(),
    } | options.quantile_columns(output.distribution)


def predict(model: Path, table: Path, out: Path, options: PredictOptions, reading: Reading, machine: Machine) -> None:
    table_format(out)
    check_writable(out, [model, table])
    estimator = open_model(model, table, reading, machine)
    totals = Totals(estimator._model.n_rows)
    levels = dict[str, int]()
    n_rows = 0
    n_scored = 0
    n_strange = 0

    def outputs(predictor: Predictor, maps: Maps | None) -> Iterator[pd.DataFrame]:
        nonlocal n_rows, n_scored, n_strange
        for frame in chunks(table, reading, machine):
            kept = frame[listed(frame, options.keep, "named by --keep")]
            with numbered(np.arange(n_rows, n_rows := n_rows + len(frame))):
                for answer in predictor.answers(frame):
                    columns = {"ood_score": answer.ood_score()} if options.total_by else _row_columns(answer, options)
                    n_scored = n_scored + answer.rows.n
                    n_strange = n_strange + int((columns["ood_score"] > STRANGE).sum())
                    if options.total_by:
                        by = as_text(answer.levels(options.total_by, "named by --total-by"))
                        totals.add(answer.output, np.array([levels.setdefault(level, len(levels)) for level in by]))
                    elif maps is None:
                        yield _beside(kept.iloc[answer.row_ids], columns)
                    else:
                        yield _beside(kept.iloc[answer.row_ids[:1]], maps.add(columns, answer.shape))
        if options.total_by:
            yield _beside(pd.DataFrame({options.total_by: list(levels)}), _total_columns(totals, options))

    with (
        estimator._working() as report,
        Maps.beside(out) if estimator._model.schema.dense and not options.total_by else nullcontext() as maps,
    ):
        write_table(outputs(estimator._predictor(report), maps), out)
    if too_many_strange(n_strange, n_scored):
        of_all = counted(n_scored, "pixel" if estimator._model.schema.dense else "row")
        warn(
            f"{n_strange:,} of {of_all} ({percent(n_strange / n_scored, 0)}) look strange: they have an ood_score "
            f"over {STRANGE}, where about 5% is usual. Check their units and spelling against the training rows."
        )
    written = counted(len(levels), "total") if options.total_by else counted(n_rows, "prediction")
    print(f"Wrote {written} to {out}" + (f", and their maps to {maps.path}." if maps else "."))


def _total_columns(totals: Totals, options: PredictOptions) -> dict[str, np.ndarray]:
    distribution = totals.distribution()
    lower, upper = distribution.interval(options.coverage)
    return {
        "rows": totals.sizes,
        "prediction": getattr(distribution, options.point or "mean")(),
        "mean": distribution.mean(),
        "median": distribution.median(),
        "sd": distribution.std(),
        "lower": lower,
        "upper": upper,
    } | options.quantile_columns(distribution)


def _beside(kept: pd.DataFrame, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """A kept column that shares a name with one of ours gains the prefix input_."""
    renamed = kept.rename(columns={name: f"input_{name}" for name in columns}).reset_index(drop=True)
    return pd.concat([renamed, pd.DataFrame(columns)], axis=1)
