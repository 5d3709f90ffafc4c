"""`predict`, which streams its table."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tailwise._cli.asked import asked_columns, check_asked, total_table
from tailwise._cli.compounding import with_terms
from tailwise._cli.inputs import by_column, note, root, source
from tailwise._cli.options import Machine, PredictOptions, Reading
from tailwise._data.columns.frame import as_frame, listed
from tailwise._data.columns.schema import as_numbers, usual_mark
from tailwise._data.columns.spelling import GroupNames
from tailwise._data.io.maps import Maps
from tailwise._data.io.writing import table_format, write_table
from tailwise._data.media.files import find_root
from tailwise._model.columns import beside
from tailwise._model.conditional import given_above
from tailwise._model.fitted import Model
from tailwise._model.groups import Groups, GroupTotals
from tailwise._model.novelty import STRANGE, too_many_strange
from tailwise._model.output import Uncertainty
from tailwise._model.predictor import PredictionBatch, Predictor
from tailwise._model.rare_focus import check_rare_focus
from tailwise._persistence import model_file
from tailwise._utils import InputError, check_writable, counted, numbered, percent, progress_bar, warn
from tailwise._utils.threads import in_parallel
from tailwise.distributions import Distribution

_SECONDS_PER_NOTE = 5
_TOTAL_BY = "named by --total-by"


def open_predictor(path: Path, table: Path, reading: Reading, machine: Machine) -> AbstractContextManager[Predictor]:
    return predictor_of(model_file.of_rows(read_model(path, reading)[1], path), table, reading, machine)


def read_model(path: Path, reading: Reading) -> tuple[dict[str, Any], model_file.Saved]:
    """The settings that it was fitted with, and the model."""
    return model_file.read(path, by_column(reading.encoder, "--encoder"))[:2]


@contextmanager
def predictor_of(model: Model, table: Path, reading: Reading, machine: Machine) -> Iterator[Predictor]:
    """It needs no estimator, and so none of scikit-learn, which is slow to import."""
    with progress_bar(not machine.quiet) as on_progress:
        predictor = Predictor(model, machine.device, find_root(root(table, reading)), on_progress, machine.threads)
        with predictor.limited():
            yield predictor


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


def predict(model: Path, table: Path, options: PredictOptions, reading: Reading, machine: Machine) -> None:
    _check(options)
    check_writable(options.out, [model, table])
    names = defaultdict[str, GroupNames](GroupNames)
    if by := options.total_by:
        frames = map(as_frame, replace(source(table, reading), notify=lambda _: None).chunks())
        Groups.check_levels([names[name](frame[name]) for name in listed(frame, by, _TOTAL_BY)] for frame in frames)
    tally = Counter[str]()

    def count(batch: PredictionBatch) -> PredictionBatch:
        tally.update(rows=batch.rows.n, strange=int((batch.ood_score > STRANGE).sum()))
        return batch

    with ExitStack() as opened:
        predictor = opened.enter_context(open_predictor(model, table, reading, machine))
        predictor = replace(predictor, model=with_terms(predictor.model, options.deductible, options.limit))
        has_maps = predictor.model.schema.dense and not options.is_total
        maps = opened.enter_context(Maps.beside(options.out)) if has_maps else None
        batches = predictor.batches(chunks(table, reading, machine))
        if options.is_total:
            totals = _totals(map(count, batches), predictor.model.totals(), names, options)
            n_written = write_table([totals], options.out)
        else:
            answers = in_parallel(lambda batch: (batch, row_columns(batch, options)), batches, predictor.n_threads)
            n_written = write_table(
                (_rows(count(batch), columns, options, maps) for batch, columns in answers), options.out
            )
    if too_many_strange(tally["strange"], tally["rows"]):
        warn(
            f"{tally['strange']:,} of {counted(tally['rows'], predictor.adapter.unit)} "
            f"({percent(tally['strange'] / tally['rows'], 0)}) are out of distribution, with an ood_score "
            f"over {STRANGE}, where about 5% is usual. Check their units and spelling against the training rows."
        )
    written = counted(n_written, "total" if options.is_total else "prediction")
    print(f"Wrote {written} to {options.out}" + (f", and their maps to {maps.path}." if maps else "."))


def _check(options: PredictOptions) -> None:
    check_asked(options)
    table_format(options.out)
    if options.rare_focus is not None:
        check_rare_focus(options.rare_focus)
    if options.is_total and (options.keep or options.rare_focus is not None or options.point == "vote"):
        raise InputError("--keep, --rare-focus and --point vote are for single rows, not for --total or --total-by.")
    if options.given_above and (options.is_total or options.rare_focus is not None or options.point == "vote"):
        raise InputError("--given-above cannot go with --total, --total-by, --rare-focus or --point vote.")


def _rows(
    batch: PredictionBatch, columns: dict[str, np.ndarray], options: PredictOptions, maps: Maps | None
) -> pd.DataFrame:
    kept = batch.frame[listed(batch.frame, options.keep, "named by --keep")].iloc[np.unique(batch.positions)]
    return beside(kept, columns if maps is None else maps.add(columns, batch.shape))


def row_columns(batch: PredictionBatch, options: PredictOptions) -> dict[str, np.ndarray]:
    if options.given_above is None:
        distribution = batch.output.watched
        uncertainty = batch.output.uncertainty
        lower, upper = batch.interval(options.coverage).T
        prediction = batch.point(options.point, options.rare_focus)
        mean = batch.point("mean")
    else:
        distribution, uncertainty = _conditioned(batch, options.given_above)
        lower, upper = distribution.interval(options.coverage)
        point = options.point or batch.model.point
        prediction = getattr(distribution, "mean" if point == "vote" else point)()
        mean = distribution.mean()
    return {
        "prediction": prediction,
        "mean": mean,
        "median": distribution.median(),
        "sd": np.sqrt(uncertainty.total),
        "lower": lower,
        "upper": upper,
        "aleatoric_var": uncertainty.aleatoric,
        "epistemic_var": uncertainty.epistemic,
        "ood_score": batch.ood_score,
    } | asked_columns(distribution, options)


def _conditioned(batch: PredictionBatch, name: str) -> tuple[Distribution, Uncertainty]:
    if batch.model.conformal is not None:
        warn("with --given-above the intervals are the model's own, since conformal ones do not hold for such rows.")
    hints = batch.model.schema.hints(batch.frame)
    with numbered(batch.first_row + batch.positions):
        above = as_numbers(batch.levels(name, "named by --given-above"), hints, usual_mark(batch.frame))
        return given_above(batch.output, above, name)


def _totals(
    batches: Iterable[PredictionBatch], totals: GroupTotals, names: dict[str, GroupNames], options: PredictOptions
) -> pd.DataFrame:
    for batch in batches:
        by = listed(batch.frame, options.total_by, _TOTAL_BY)
        totals.add(batch.output, [names[name](batch.levels(name, _TOTAL_BY)) for name in by])
    return total_table(totals, totals.distribution(), by, options.point or "mean", options)
