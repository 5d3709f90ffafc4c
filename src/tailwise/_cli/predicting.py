"""`predict`, which streams its table."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from tailwise._cli.inputs import listed, note, numbers, source
from tailwise._cli.options import Machine, Reading
from tailwise._columns.frame import as_frame, chunks_of, column
from tailwise._columns.text import as_text
from tailwise._errors import InputError, numbered, warn
from tailwise._estimators import Estimator, check_coverage, load
from tailwise._families.base import Point
from tailwise._files.writing import check_writable, table_format, write_table
from tailwise._novelty import STRANGE, too_many_strange
from tailwise._rare_focus import check_rare_focus
from tailwise._runtime import check_threads, find_device
from tailwise._totals import Totals
from tailwise._wording import counted, percent
from tailwise.distributions import Distribution

_SECONDS_A_NOTE = 5


@dataclass(frozen=True)
class Wish:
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


def open_model(path: Path, machine: Machine) -> Estimator:
    check_threads(machine.threads)
    find_device(machine.device)
    estimator: Estimator = load(path).set_params(**machine.settings)
    return estimator


def chunks(table: Path, reading: Reading, machine: Machine) -> Iterator[pd.DataFrame]:
    """The table, with a line of progress now and then."""
    n_rows, noted = 0, time.monotonic()
    for large in source(table, reading).chunks():
        for frame in chunks_of(as_frame(large)):
            yield frame.reset_index(drop=True)
            n_rows += len(frame)
            if not machine.quiet and time.monotonic() > noted + _SECONDS_A_NOTE:
                note(f"{table.name}: {n_rows:,} rows so far")
                noted = time.monotonic()


def predict(model: Path, table: Path, out: Path, wish: Wish, reading: Reading, machine: Machine) -> None:
    table_format(out)
    check_writable(out, [model, table])
    estimator, n_rows, n_strange = open_model(model, machine), 0, 0
    totals, levels = Totals(estimator._model.n_rows), dict[str, int]()

    def answers() -> Iterator[pd.DataFrame]:
        nonlocal n_rows, n_strange
        for frame in chunks(table, reading, machine):
            kept = frame[listed(frame, wish.keep, "--keep")]
            by = None if wish.total_by is None else column(frame, wish.total_by, "named by --total-by")
            with (
                numbered(np.arange(n_rows, n_rows := n_rows + len(frame))),
                estimator._forecasting(frame) as (_, rows, forecast),
            ):
                ood_score = estimator._model.ood_score(rows, forecast)
                n_strange += int((ood_score > STRANGE).sum())
                if by is not None:
                    totals.add(forecast, np.array([levels.setdefault(level, len(levels)) for level in as_text(by)]))
                    continue
                lower, upper = estimator._interval(frame, forecast.distribution, wish.coverage).T
                columns = {
                    "prediction": estimator._point(forecast, wish.point, wish.rare_focus),
                    "mean": forecast.point("mean"),
                    "median": forecast.distribution.median(),
                    "sd": np.sqrt(forecast.uncertainty.total),
                    "lower": lower,
                    "upper": upper,
                    "aleatoric_var": forecast.uncertainty.aleatoric,
                    "epistemic_var": forecast.uncertainty.epistemic,
                    "ood_score": ood_score,
                } | wish.quantile_columns(forecast.distribution)
            yield _beside(kept, columns)
        if wish.total_by is not None:
            yield _beside(pd.DataFrame({wish.total_by: list(levels)}), _total_columns(totals, wish))

    write_table(answers(), out)
    if too_many_strange(n_strange, n_rows):
        warn(
            f"{n_strange:,} of {counted(n_rows, 'row')} ({percent(n_strange / n_rows, 0)}) look strange: they have an "
            f"ood_score over {STRANGE}, where about 5% is usual. Check their units and spelling against the training rows."
        )
    print(
        f"Wrote {counted(n_rows, 'prediction') if wish.total_by is None else counted(len(levels), 'total')} to {out}."
    )


def _total_columns(totals: Totals, wish: Wish) -> dict[str, np.ndarray]:
    distribution = totals.distribution()
    lower, upper = distribution.interval(wish.coverage)
    return {
        "rows": totals.sizes,
        "prediction": getattr(distribution, wish.point or "mean")(),
        "mean": distribution.mean(),
        "median": distribution.median(),
        "sd": distribution.std(),
        "lower": lower,
        "upper": upper,
    } | wish.quantile_columns(distribution)


def _beside(kept: pd.DataFrame, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """A kept column that shares a name with one of ours gains the prefix input_."""
    return pd.concat([kept.rename(columns={name: f"input_{name}" for name in columns}), pd.DataFrame(columns)], axis=1)
