"""`predict`, which streams its table."""

import copy
import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from tailwise._cli.inputs import by_column, note, numbers, root, source
from tailwise._cli.options import Machine, PredictOptions, Reading
from tailwise._data.columns.frame import as_frame, listed
from tailwise._data.columns.schema import as_numbers, usual_mark
from tailwise._data.columns.text import as_text
from tailwise._data.io.maps import Maps
from tailwise._data.io.writing import table_format, write_table
from tailwise._estimators.base import Estimator
from tailwise._estimators.regressors import load
from tailwise._model.conditional import given_above
from tailwise._model.novelty import STRANGE, too_many_strange
from tailwise._model.output import Uncertainty
from tailwise._model.predictor import PredictionBatch, check_coverage
from tailwise._model.rare_focus import check_rare_focus
from tailwise._model.totals import Totals
from tailwise._utils import InputError, check_writable, counted, numbered, percent, warn
from tailwise.distributions import Distribution

_SECONDS_PER_NOTE = 5
_TOTAL_BY = "named by --total-by"


def open_model(path: Path, table: Path, reading: Reading, machine: Machine) -> Estimator:
    estimator = load(path, encoder=by_column(reading.encoder, "--encoder"), files=root(table, reading))
    return estimator.set_params(**machine.settings)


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
    estimator = open_model(model, table, reading, machine)
    if by := options.total_by:
        frames = map(as_frame, replace(source(table, reading), notify=lambda _: None).chunks())
        Totals.check_levels([as_text(frame[name]) for name in listed(frame, by, _TOTAL_BY)] for frame in frames)
    tally = Counter[str]()

    def counting(batches: Iterable[PredictionBatch]) -> Iterator[PredictionBatch]:
        for batch in batches:
            tally.update(rows=batch.rows.n, strange=int((batch.ood_score > STRANGE).sum()))
            yield batch

    has_maps = estimator._model.schema.dense and not options.total_by
    with estimator._predictor() as predictor, Maps.beside(options.out) if has_maps else nullcontext() as maps:
        batches = counting(predictor.batches(chunks(table, reading, machine)))
        if options.total_by:
            n_written = write_table([_totals(batches, predictor.model.n_rows, options.total_by, options)], options.out)
        else:
            n_written = write_table((_rows(batch, options, maps) for batch in batches), options.out)
    if too_many_strange(tally["strange"], tally["rows"]):
        warn(
            f"{tally['strange']:,} of {counted(tally['rows'], predictor.adapter.unit)} "
            f"({percent(tally['strange'] / tally['rows'], 0)}) look strange: they have an ood_score over {STRANGE}, "
            "where about 5% is usual. Check their units and spelling against the training rows."
        )
    written = counted(n_written, "total" if options.total_by else "prediction")
    print(f"Wrote {written} to {options.out}" + (f", and their maps to {maps.path}." if maps else "."))


def _check(options: PredictOptions) -> None:
    check_coverage(options.coverage)
    table_format(options.out)
    if options.rare_focus is not None:
        check_rare_focus(options.rare_focus)
    if outside := [level for level in _quantiles(options) if not 0 < level < 1]:
        raise InputError(f"--quantiles must lie between 0 and 1, such as 0.05,0.95, but one is {outside[0]:g}.")
    _thresholds(options)
    _layer(options)
    if options.shortfall is not None and not 0 < options.shortfall < 1:
        raise InputError(f"--shortfall must lie between 0 and 1, such as 0.995, but it is {options.shortfall:g}.")
    if options.total_by and (options.keep or options.rare_focus is not None or options.point == "vote"):
        raise InputError("--total-by writes totals, and --keep, --rare-focus and --point vote are for single rows.")
    if options.given_above and (options.total_by or options.rare_focus is not None or options.point == "vote"):
        raise InputError("--given-above cannot go with --total-by, --rare-focus or --point vote.")


def _quantiles(options: PredictOptions) -> list[float]:
    return [level for level in numbers(options.quantiles or "", "--quantiles", "0.05,0.95") if level is not None]


def _thresholds(options: PredictOptions) -> list[float]:
    if options.exceed is None:
        return []
    values = [value for value in numbers(options.exceed, "--exceed", "1000,5000") if value is not None]
    if not values or not all(map(math.isfinite, values)):
        raise InputError(f"--exceed must be finite numbers, such as 1000,5000, but it is {options.exceed!r}.")
    return values


def _layer(options: PredictOptions) -> tuple[float, float] | None:
    if options.layer is None:
        return None
    match numbers(options.layer, "--layer", "500,5000"):
        case [float(low), None] if math.isfinite(low):
            return low, math.inf
        case [float(low), float(high)] if -math.inf < low < high:
            return low, high
    raise InputError(
        f"--layer must be a bottom and a higher top, such as 500,5000, but it is {options.layer!r}. "
        "For no top, end with the comma."
    )


def _layer_mean(distribution: Distribution, low: float, high: float) -> np.ndarray:
    if high == math.inf:
        return distribution.expected_excess(low)
    # Both differences are the same in theory. That of the smaller terms keeps its digits, and is finite.
    unwatched = copy.copy(distribution)
    unwatched._follow_up = None  # what lies past the layer cancels
    over_low, over_high = unwatched.expected_excess([[low], [high]])
    under_low, under_high = distribution.limited_mean([[low], [high]])
    is_far = over_low < np.abs(under_high)
    larger, smaller = np.where(is_far, [over_low, over_high], [under_high, under_low])
    return np.clip(larger - smaller, 0, high - low)


def _asked_columns(distribution: Distribution, options: PredictOptions) -> dict[str, np.ndarray]:
    levels = _quantiles(options)
    quantiles = distribution.ppf(np.reshape(levels, (-1, 1)))
    columns = dict(zip((f"q{level:.15g}" for level in levels), quantiles, strict=True))
    columns |= {f"exceed{value:.15g}": distribution.sf(value) for value in _thresholds(options)}
    if layer := _layer(options):
        columns["layer"] = _layer_mean(distribution, *layer)
    if options.shortfall is not None:
        columns["shortfall"] = distribution.expected_shortfall(options.shortfall)
    return columns


def _rows(batch: PredictionBatch, options: PredictOptions, maps: Maps | None) -> pd.DataFrame:
    kept = batch.frame[listed(batch.frame, options.keep, "named by --keep")].iloc[np.unique(batch.positions)]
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
    columns = {
        "prediction": prediction,
        "mean": mean,
        "median": distribution.median(),
        "sd": np.sqrt(uncertainty.total),
        "lower": lower,
        "upper": upper,
        "aleatoric_var": uncertainty.aleatoric,
        "epistemic_var": uncertainty.epistemic,
        "ood_score": batch.ood_score,
    } | _asked_columns(distribution, options)
    return _beside(kept, columns if maps is None else maps.add(columns, batch.shape))


def _conditioned(batch: PredictionBatch, name: str) -> tuple[Distribution, Uncertainty]:
    if batch.model.conformal is not None:
        warn("with --given-above the intervals are the model's own, since conformal ones do not hold for such rows.")
    hints = batch.model.schema.hints(batch.frame)
    with numbered(batch.first_row + batch.positions):
        above = as_numbers(batch.levels(name, "named by --given-above"), hints, usual_mark(batch.frame))
        return given_above(batch.output, above, name)


def _totals(
    batches: Iterable[PredictionBatch], n_training_rows: int, by: list[str], options: PredictOptions
) -> pd.DataFrame:
    totals = Totals(n_training_rows)
    for batch in batches:
        by = listed(batch.frame, by, _TOTAL_BY)
        totals.add(batch.output, [as_text(batch.levels(name, _TOTAL_BY)) for name in by])
    sums = totals.distribution()
    lower, upper = sums.interval(options.coverage)
    columns = {"rows": totals.sizes, "prediction": getattr(sums, options.point or "mean")()}
    columns |= {"mean": sums.mean(), "median": sums.median(), "sd": sums.std(), "lower": lower, "upper": upper}
    return _beside(pd.DataFrame(list(totals.levels), columns=by), columns | _asked_columns(sums, options))


def _beside(kept: pd.DataFrame, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """A kept column that shares a name with one of ours gains the prefix input_."""
    renamed = kept.rename(columns={name: f"input_{name}" for name in columns}).reset_index(drop=True)
    return pd.concat([renamed, pd.DataFrame(columns)], axis=1)
