"""Everything that `fit` reads and checks before the long work starts."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tailwise._data.adapters import read_labelled
from tailwise._data.columns.frame import as_frame, has_names
from tailwise._data.columns.roles import as_one_column, media_columns, named
from tailwise._data.columns.schema import Rows, Schema
from tailwise._data.diagnostics import screen_strays, warn_of_suspects
from tailwise._data.io.reading import Source
from tailwise._data.media.files import find_root
from tailwise._data.observations import LabelledTable, Observations
from tailwise._data.stream import Stream, StreamSample
from tailwise._data.target.stats import TargetStats
from tailwise._data.validation import aligned, check_labels, warn_of_missing
from tailwise._encoders.media.backbone import BackboneRequest
from tailwise._encoders.media.choice import BackboneChoice, for_column
from tailwise._methods.recipe import assemble, is_auto, parts_of
from tailwise._model.config import FitConfig, draw_seed
from tailwise._training.data import FitData
from tailwise._training.streaming.spool import Spool
from tailwise._utils import InputError, ProgressCallback, find_process_group, numbered, silent, warn
from tailwise._utils.devices import find_device


def read_table(
    X: Any, y: Any, config: FitConfig, *, weight: Any, groups: Any, on_progress: ProgressCallback = silent
) -> LabelledTable:
    """From a table in memory, or from a file, of which a sample may have to do."""
    if not isinstance(X, str | os.PathLike):
        X = as_one_column(X) if config.has_media else X
        return replace(config.adapter.label(as_frame(X), y, weight, groups), named=has_names(X))
    if not isinstance(y, str) or not all(isinstance(name, str | None) for name in (weight, groups)):
        raise InputError("when X is a path, y, sample_weight and groups are the names of its columns.")
    spared = [config.exposure] if isinstance(config.exposure, str) else []
    stream = Stream(Source(Path(X), warn), config.adapter, y, weight, groups, spared=spared)
    return stream.sample(None if config.has_media else config.sample_rows, on_progress)


def prepare(
    table: LabelledTable, config: FitConfig, validation: Any, on_progress: ProgressCallback = silent
) -> FitData:
    device = find_device(config.device)
    root = find_root(config.files)
    name = table.target_name
    check = partial(check_labels, name=name, kind=config.kind, bounds=config.limits)
    used = table.where(table.observations.weight > 0)  # the others must leave no trace, in scales and levels either
    with numbered(used.observations.row_ids):
        config.adapter.check_early(used, check)
        is_used = screen_strays(used, leave_out=is_auto(config.method))
    used = used.where(is_used(used.observations))
    with numbered(used.observations.row_ids):
        schema, rows = _infer_schema(used, config, root)
        unit = config.adapter.rows_per_unit(rows.n)
        rows, observations = config.adapter.labelled_rows(rows, used, schema, root, check, unit)
    if not rows.n:
        raise InputError(f"no map in {name!r} has a valid pixel. Say which value marks an invalid one with --invalid.")
    observations = replace(observations, weight=observations.weight / observations.weight.mean())
    target = TargetStats.fit(observations, config.kind, config.limits)
    parts = parts_of(config.method, target)
    recipe = assemble(parts)
    media = [column for column in schema.used if column.sources]
    choices = {}
    with numbered(observations.row_ids):
        recipe.family.check(observations.y, target)
        for column in media:
            encoder, finetune = (for_column(setting, column, media) for setting in (config.encoder, config.finetune))
            request = BackboneRequest(column.name, column.kind, encoder, recipe.media, config.kind, schema.dense)
            choices[column.name] = BackboneChoice.choose(request, rows.values[column.name], finetune)
    if unit == 1:
        warn_of_suspects(schema, rows, observations, has_validation=validation is not None)
    n_train = rows.n
    if validation is not None:
        more_rows, more = read_pair(validation, "validation_data", schema, config, f"{name} (validation)", unit)
        check_labels(more.y, f"{name} (validation)", "continuous", config.limits)
        recipe.family.check(more.y, target)
        rows = Rows.concat([rows, more_rows])
        observations = Observations.concat([observations, replace(more, groups=None)])
    processes = find_process_group(device)
    seed = 0 if config.random_state is None and config.checkpoint else config.random_state
    seed = processes.run_on_rank_zero(partial(draw_seed, seed))
    device = processes.device(device)
    data = FitData(
        config, schema, rows, observations, n_train, name, target, parts, choices, device, processes, seed, unit
    )
    if isinstance(table, StreamSample) and len(table) < table.n_rows:
        checks = [check, partial(recipe.family.check, target=target)]
        data = replace(data, spool=Spool(table, schema, checks, is_used, config.bucket_rows, processes, on_progress))
    if config.checkpoint is None:
        return data
    prefix = processes.run_on_rank_zero(partial(_checkpoint_prefix, data, Path(config.checkpoint)))
    return replace(data, checkpoint_prefix=prefix)


def _infer_schema(table: LabelledTable, config: FitConfig, root: Path) -> tuple[Schema, Rows]:
    exposure = named(table.frame, config.exposure, "the exposure")
    categories = named(table.frame, config.category, "a category")
    media = media_columns(table.frame, config.roles, config.encoder, exposure + categories)
    if config.dense and [column.kind for column in media] != ["image"]:
        raise InputError(
            "dense regression needs one image column, and no other text, image or cloud. Name it with --image."
        )
    if len(exposure) > 1:
        raise InputError(f"exposure must name one column, but it names {len(exposure)}.")
    if any(name in column.sources for column in media for name in exposure):
        raise InputError(f"column {exposure[0]!r} is the exposure, so it can have no other role.")
    if not media and (given := [key for key in ("encoder", "finetune") if getattr(config, key) is not None]):
        raise InputError(f"{given[0]} is for a column of text, images or points, and none is named.")
    schema, rows = Schema.infer(table.frame, table.named, next(iter(exposure), None), categories, media, root)
    return replace(schema, dense=bool(config.dense), invalid=config.invalid), rows


def read_pair(
    pair: Any, role: str, schema: Schema, config: FitConfig, name: str, size: int
) -> tuple[Rows, Observations]:
    """The labelled rows of a pair (X, y) that has the training table's columns."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError(f"{role} must be a pair (X, y).")
    frame = aligned(pair[0], schema, "fit")
    table = replace(config.adapter.label(frame, pair[1], hints=schema.hints(frame)), target_name=name)
    rows, observations = read_labelled(table, schema, config.kind, find_root(config.files), size)
    warn_of_missing(len(table) - len(set(observations.row_ids)), len(table), name)
    return rows, observations


def _checkpoint_prefix(data: FitData, folder: Path) -> Path:
    """Checkpoints are named for the rows and the settings, so no fit can take up another's."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot keep checkpoints in {folder}: {error.strerror}.") from None
    return folder / data.digest(data.parts, data.seed)
