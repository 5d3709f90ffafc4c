"""Everything that `fit` reads and checks before the long work starts."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tailwise._data.adapters import Check
from tailwise._data.columns.frame import as_frame, has_names
from tailwise._data.columns.label_roles import LabelRoles, one_column
from tailwise._data.columns.roles import as_one_column, media_columns, named
from tailwise._data.columns.schema import Rows, Schema
from tailwise._data.constraints import read_constraints
from tailwise._data.copies import features, find_copies
from tailwise._data.diagnostics import warn_of_outliers, warn_of_suspects, without_row_ids
from tailwise._data.frequencies import count_pieces
from tailwise._data.given_folds import read_cv, usable_folds
from tailwise._data.hashing import digest
from tailwise._data.inexact import check_learnable, warn_of_signs, without_giveaways
from tailwise._data.io.reading import Source
from tailwise._data.media.files import find_root
from tailwise._data.observations import LabelledTable, Observations
from tailwise._data.shards import check_same
from tailwise._data.stream import Stream, StreamSample
from tailwise._data.stretches import Stretches, find_stretches, stretches_of_maps
from tailwise._data.target.stats import TargetStats
from tailwise._data.times import read_times, with_times
from tailwise._data.validation import check_labels
from tailwise._encoders.media.backbone import BackboneRequest
from tailwise._encoders.media.choice import BackboneChoice, for_column
from tailwise._methods.part import Recipe
from tailwise._methods.recipe import assemble, check_method, names_real_family, parts_of
from tailwise._model.config import FitConfig, draw_seed
from tailwise._training.data import FitData
from tailwise._training.streaming.relatives import Relatives
from tailwise._training.streaming.spool import Spool
from tailwise._training.validation_rows import read_given, warn_of_other_scale, weighted_like
from tailwise._utils import InputError, ProgressCallback, find_process_group, numbered, silent, warn
from tailwise._utils.devices import find_device


def read_table(
    X: Any, y: Any, config: FitConfig, *, weight: Any, groups: Any, on_progress: ProgressCallback = silent
) -> LabelledTable:
    """From a table in memory, or from a file, of which a sample may have to do."""
    if not isinstance(X, str | os.PathLike):
        X = as_one_column(X) if config.has_media else X
        frame = as_frame(X)
        roles = LabelRoles.find(frame, config.label_roles)
        return replace(config.adapter.label(frame, y, weight, groups, roles=roles), named=has_names(X))
    if not isinstance(y, str) or not all(isinstance(name, str | None) for name in (weight, groups)):
        raise InputError("when X is a path, y, sample_weight and groups are the names of its columns.")
    spared = [name for name in (config.exposure, config.time) if isinstance(name, str)]
    stream = Stream(
        Source(Path(X), warn), config.adapter, y, weight, groups, spared=spared, label_roles=config.label_roles
    )
    processes = find_process_group(find_device(config.device))
    return stream.sample(None if config.has_media else config.sample_rows, on_progress, processes)


def prepare(
    table: LabelledTable, config: FitConfig, validation: Any, on_progress: ProgressCallback = silent
) -> FitData:
    device = find_device(config.device)
    name = table.target_name
    is_streamed = isinstance(table, StreamSample) and len(table) < table.n_rows
    if config.cv is not None and (validation is not None or is_streamed):
        other = "a file that is too large for memory. Use time or groups" if is_streamed else "validation rows"
        raise InputError(f"cv chooses the validation rows, so it cannot go with {other}.")
    check = partial(check_labels, name=name, kind=config.kind, bounds=config.limits)
    used = table.where(table.observations.weight > 0)  # the others must leave no trace, in scales and levels either
    warn_of_signs(used.observations, name)
    with numbered(used.observations.row_ids):
        config.adapter.check_early(used, check)
    schema, rows, observations, unit = _read_rows(used, config, check)
    is_told = any(given is not None for given in (validation, config.cv, config.time))
    stretches = None
    if unit == 1 and not config.is_derived:
        rows, observations, stretches = _related(schema, rows, observations, is_told, is_streamed)
    elif schema.dense and not is_told:
        stretches = stretches_of_maps(observations)
    if stretches is not None:
        stretches.announce()
        observations = replace(observations, groups=stretches.codes)
    observations = replace(observations, weight=observations.weight / observations.weight.mean())
    with numbered(observations.row_ids):
        check_learnable(observations, schema.roles, config.kind == "count")
        if unit == 1 and not config.is_derived:
            warn_of_outliers(observations, name)
    target = TargetStats.fit(observations, config.kind, config.limits)
    if schema.roles.trials:  # a spike could lie above another row's trials
        target = replace(target, has_trials=True, spikes=[], spike_shares=[])
    schema, constraints = read_constraints(table.frame, schema, config.increasing, config.decreasing)
    target = replace(target, is_constrained=bool(constraints))
    _warn_if_start_is_hidden(target, name)
    parts = parts_of(config.method, target)
    recipe = assemble(parts)
    with numbered(observations.row_ids):
        check_method(parts, observations, target)
        choices = _choose_backbones(schema, rows, config, recipe)
    n_train = rows.n
    if validation is not None:
        more_rows, more = _read_validation(validation, schema, config, name, unit, observations)
        check_method(parts, more, target)
        warn_of_other_scale(schema, rows, more_rows)
        rows = Rows.concat([rows, more_rows])
        observations = Observations.concat([replace(observations, time=None), replace(more, groups=None)])
    processes = find_process_group(device)
    seed = 0 if config.random_state is None and config.checkpoint else config.random_state
    seed = processes.run_on_rank_zero(partial(draw_seed, seed))
    device = processes.device(device)
    data = FitData(
        config, schema, rows, observations, n_train, name, target, parts, choices, device, processes, seed, unit
    )
    data = replace(
        data, time=one_column(table.frame, config.time, "the time"), constraints=constraints, stretches=stretches
    )
    check_same(processes, partial(_problem, data, is_streamed))
    if config.cv is not None:
        folds = read_cv(config.cv, table, observations.row_ids)
        usable = partial(usable_folds, folds, rows.n)
        data = replace(data, given_folds=processes.run_on_rank_zero(usable))
    if isinstance(table, StreamSample) and is_streamed:
        checks = [lambda observed: check(observed.y), lambda observed: check_method(parts, observed, target)]
        relative = Relatives(data.rows[:n_train], observations[:n_train], used, schema, data.time, stretches)
        spool = Spool(table, schema, checks, relative, config.bucket_rows, processes, on_progress)
        data = replace(data, spool=spool)
    if config.checkpoint is None:
        return data
    prefix = processes.run_on_rank_zero(partial(_checkpoint_prefix, data, Path(config.checkpoint)))
    return replace(data, checkpoint_prefix=prefix)


def _warn_if_start_is_hidden(target: TargetStats, name: str) -> None:
    if target.follow_up is not None and target.follow_up.is_left_truncated:
        warn(
            f"few rows were observed while {name!r} was up to {target.follow_up.earliest_entry:g}, so the probability "
            "of that rests on the family's shape. Predictions given that it has passed that value do not: use "
            "--given-above, or predict_dist(X).given(above=...)."
        )


def _problem(data: FitData, is_streamed: bool) -> dict[str, object]:
    """What every process must agree on. The seed, the splits and the encoders' weights come from rank zero."""
    config = data.config
    observed = data.observations
    values = {name: x[:: data.unit] if x.dtype == object else x for name, x in data.rows.values.items()}
    settings = [config.kind, str(config.method), int(config.n_members), str(config.effort), config.limits, data.time]
    settings += [config.cv is None, config.checkpoint is None, config.time_limit is None]
    settings += [(one.name, one.sign) for one in data.constraints]
    return {
        "version of tailwise": digest(),
        "settings": (settings, {name: choice.finetune for name, choice in data.choices.items()}),
        "columns": [(column.name, column.sources) for column in data.schema.columns],
        "rows": (
            data.n_train,
            is_streamed,
            digest(values, observed.y, observed.low, observed.high, observed.entry, observed.row_ids),
        ),
        "weights and groups": digest(observed.weight, observed.group_codes()),
    }


def _read_rows(table: LabelledTable, config: FitConfig, check: Check) -> tuple[Schema, Rows, Observations, int]:
    """The model's rows, and how many of them come from each of the table's."""
    root = find_root(config.files)
    with numbered(table.observations.row_ids):
        schema, rows = _infer_schema(table, config, root)
        if (time := one_column(table.frame, config.time, "the time")) is not None:
            table = replace(table, observations=with_times(table.observations, read_times(time, schema, rows)))
        unit = config.adapter.rows_per_unit(rows.n)
        rows, observations = config.adapter.labelled_rows(rows, table, schema, root, check, unit)
    if not rows.n:
        raise InputError(
            f"no map in {table.target_name!r} has a valid pixel. Say which value marks an invalid one with --invalid."
        )
    if not observations.is_fully_observed:
        schema, rows = without_giveaways(schema, rows, observations)
    if not config.is_derived:
        needed = [
            name
            for given in (config.increasing, config.decreasing)
            for name in named(table.frame, given, "increasing or decreasing")
        ]
        schema, rows = without_row_ids(schema, rows, [*needed, time])
    return schema, rows, observations, unit


def _related(
    schema: Schema, rows: Rows, observations: Observations, is_told: bool, is_streamed: bool
) -> tuple[Rows, Observations, Stretches | None]:
    """Split a row that stands for many cases into equal parts, group duplicate rows, and find any series.

    `is_told` is whether the user has said which rows to validate on.
    """
    warn_of_suspects(schema, rows, observations)
    columns = list(features(schema, rows).values())
    pieces = np.ones(rows.n, int) if is_streamed else count_pieces(columns, observations)
    if pieces.max() > 1:
        source = np.repeat(np.arange(rows.n), pieces)
        return rows[source], replace(observations, weight=observations.weight / pieces)[source], None
    if observations.groups is not None:
        return rows, observations, None
    duplicates = find_copies(columns, observations.y)
    stretches = None if is_told else find_stretches(schema, rows, observations.y)
    if stretches is not None and duplicates is not None:
        _, first, group = np.unique(duplicates, return_index=True, return_inverse=True)
        stretches = stretches._replace(codes=stretches.codes[first[group]])
    return rows, replace(observations, groups=duplicates), stretches


def _choose_backbones(schema: Schema, rows: Rows, config: FitConfig, recipe: Recipe) -> dict[str, BackboneChoice]:
    media = [column for column in schema.used if column.sources]
    choices = {}
    for column in media:
        encoder, finetune = (for_column(setting, column, media) for setting in (config.encoder, config.finetune))
        request = BackboneRequest(column.name, column.kind, encoder, recipe.media, config.kind, schema.dense)
        choices[column.name] = BackboneChoice.choose(request, rows.values[column.name], finetune)
    return choices


def _read_validation(
    given: Any, schema: Schema, config: FitConfig, name: str, unit: int, train: Observations
) -> tuple[Rows, Observations]:
    rows, observations = read_given(given, "validation_data", schema, config, f"{name} (validation)", unit)
    check_labels(observations.y, f"{name} (validation)", "continuous", config.limits)
    has_weights = len(given) == 3 and given[2] is not None
    return rows, observations if has_weights else weighted_like(observations, train)


def _infer_schema(table: LabelledTable, config: FitConfig, root: Path) -> tuple[Schema, Rows]:
    roles = LabelRoles.find(table.frame, config.label_roles)
    exposure = roles.trials or one_column(table.frame, config.exposure, "the exposure")
    categories = named(table.frame, config.category, "a category")
    media = media_columns(
        table.frame, config.roles, config.encoder, [exposure or "", *categories, *roles.of_inexact.values()]
    )
    if config.dense and [column.kind for column in media] != ["image"]:
        raise InputError(
            "dense regression needs one image column, and no other text, image or cloud. Name it with --image."
        )
    if any(exposure in column.sources for column in media):
        raise InputError(f"column {exposure!r} is the exposure, so it can have no other role.")
    if not media and (given := [key for key in ("encoder", "finetune") if getattr(config, key) is not None]):
        raise InputError(f"{given[0]} is for a column of text, images or points, and none is named.")
    schema, rows = Schema.infer(table.frame, table.named, exposure, categories, media, root, roles)
    least_entry = None if roles.entry is None else _least_entry(table.observations.y, config)
    return replace(schema, dense=bool(config.dense), invalid=config.invalid, least_entry=least_entry), rows


def _least_entry(y: np.ndarray, config: FitConfig) -> float | None:
    """Amounts start at 0, unless the method names a family that does not. A count of 0 can be cut off."""
    if config.kind == "count":
        return -0.5
    return None if y.min() < 0 or names_real_family(config.method) else 0.0


def _checkpoint_prefix(data: FitData, folder: Path) -> Path:
    """Checkpoints are named for the rows and the settings, so no fit can take up another's."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot keep checkpoints in {folder}: {error.strerror}.") from None
    return folder / data.digest(data.parts, data.seed)
