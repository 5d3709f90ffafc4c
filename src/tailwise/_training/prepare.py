"""Everything that `fit` checks and reads before the long work starts."""

import secrets
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.utils import check_random_state

from tailwise._data.columns.frame import as_frame, has_names
from tailwise._data.columns.roles import ROLES, as_one_column, media_columns, named
from tailwise._data.columns.schema import Rows, Schema
from tailwise._data.diagnostics import warn_of_suspects
from tailwise._data.media.files import find_root
from tailwise._data.media.items import located
from tailwise._data.media.pixels import valid_pixels
from tailwise._data.observations import check_labels, read_bounds, read_groups, read_labels, read_weights
from tailwise._data.target.stats import Kind, TargetStats
from tailwise._data.validation import Labelled, aligned, as_target, labelled, warn_of_missing
from tailwise._encoders.media.choice import BackboneChoice, for_column
from tailwise._methods import names
from tailwise._methods.recipe import assemble, parts_of
from tailwise._training.data import FitData
from tailwise._training.schedule import EFFORT_PRESETS
from tailwise._utils.devices import check_threads, find_device
from tailwise._utils.errors import InputError, choices, numbered
from tailwise._utils.processes import find_process_group

_MAX_MEMBERS = 100
_PIXELS_IN_ALL = 200_000
_MIN_PIXELS = 64
_MAX_PIXELS = 1024


def has_media(settings: dict[str, Any]) -> bool:
    return any(settings[role] is not None for role in ROLES) or isinstance(settings["encoder"], torch.nn.Module)


def prepare(
    kind: Kind,
    settings: dict[str, Any],
    X: Any,
    y: Any,
    sample_weight: Any,
    groups: Any,
    validation_data: Any,
    row_ids: np.ndarray | None = None,
) -> FitData:
    """`row_ids` numbers the rows of X in messages, if they are a sample of a file's."""
    check_settings(settings)
    X = as_one_column(X) if has_media(settings) else X
    device = find_device(settings["device"])
    bounds = read_bounds(settings["bounds"])
    frame = as_frame(X)
    root = find_root(settings["files"])
    series = as_target(y, len(frame), settings["dense"])
    dense = bool(settings["dense"])
    unit = 1
    name = str(series.name)
    row_ids = np.arange(len(frame)) if row_ids is None else row_ids
    with numbered(row_ids):
        weight = read_weights(sample_weight, len(frame))
        group = read_groups(groups, len(frame))
        if not dense:
            check_labels(labels := read_labels(series, frame), name, kind, bounds, weight > 0)
    if not (used := weight > 0).all():  # a row of no weight must leave no trace, in the scales and levels either
        frame = frame[used]
        weight = weight[used]
        group = None if group is None else group[used]
    with numbered(row_ids[used]):
        schema, rows = _schema(frame, has_names(X), settings, root)
        if dense:
            unit = int(np.clip(_PIXELS_IN_ALL // rows.n, _MIN_PIXELS, _MAX_PIXELS))
            rows, labels, owners = valid_pixels(
                rows, schema.image, located(series[used], root), name, schema.invalid, unit, True
            )
            if not len(labels):
                raise InputError(
                    f"no map in {name!r} has a valid pixel. Say which value marks an invalid one with --invalid."
                )
            weight = weight[owners]
            group = owners if group is None else group[owners]
        else:
            labels = labels[used]
            owners = np.arange(rows.n)
        target = TargetStats.fit(labels, kind, weight := weight / weight.mean(), rows.exposure, bounds)
        parts = parts_of(settings["method"], target)
        recipe = assemble(parts)
        with numbered(owners):
            if dense:
                check_labels(labels, name, kind, bounds)
            recipe.family.check(labels, target)
        media = [column for column in schema.used if column.sources]
        backbones = {
            column.name: BackboneChoice.choose(
                column,
                rows.values[column.name],
                for_column(settings["encoder"], column, media),
                for_column(settings["finetune"], column, media),
                recipe.media,
                kind,
                dense,
            )
            for column in media
        }

    given = Labelled(rows[:0], np.empty(0), np.empty(0), 0)
    if validation_data is not None:
        given = _validation(validation_data, schema, f"{name} (validation)", kind, root, unit)
        check_labels(given.y, f"{name} (validation)", kind, bounds)
        recipe.family.check(given.y, target)
    if not dense:
        warn_of_suspects(schema, rows, labels, row_ids[used], in_runs_matters=group is None and validation_data is None)
    processes = find_process_group(device)
    return FitData(
        schema=schema,
        rows=rows + given.rows if given.rows.n else rows,
        y=np.append(labels, given.y),
        weight=np.append(weight, np.ones(len(given.y))),
        groups=group,
        n_given=len(given.y),
        target_name=name,
        target=target,
        parts=parts,
        is_auto="auto" in names.split(settings["method"], "+"),
        choices=backbones,
        n_members=int(settings["n_members"]),
        effort=settings["effort"],
        device=processes.device(device),
        processes=processes,
        seed=processes.run_on_rank_zero(
            lambda: read_seed(
                0 if settings["random_state"] is None and settings["checkpoint"] else settings["random_state"]
            )
        ),
        unit=unit,
    )


def _schema(frame: pd.DataFrame, is_named: bool, settings: dict[str, Any], root: Path) -> tuple[Schema, Rows]:
    exposure = named(frame, settings["exposure"], "the exposure")
    media = media_columns(frame, settings)
    if len(exposure) > 1:
        raise InputError(f"exposure must name one column, but it names {len(exposure)}.")
    if not media and (given := [key for key in ("encoder", "finetune") if settings[key] is not None]):
        raise InputError(f"{given[0]} is for a column of text, images or points, and none is named.")
    schema, rows = Schema.infer(
        frame, is_named, next(iter(exposure), None), named(frame, settings["category"], "a category"), media, root
    )
    return replace(schema, dense=bool(settings["dense"]), invalid=settings["invalid"]), rows


def _validation(pair: Any, schema: Schema, name: str, kind: Kind, root: Path, unit: int) -> Labelled:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputError("validation_data must be a pair (X, y).")
    given = labelled(frame := aligned(pair[0], schema, "fit"), pair[1], schema, name, kind, root, unit)
    warn_of_missing(given.n_missing, len(frame), name)
    return given


def check_settings(settings: dict[str, Any]) -> None:
    n_members = settings["n_members"]
    effort = settings["effort"]
    if not isinstance(n_members, Integral) or not 1 <= int(n_members) <= _MAX_MEMBERS:
        raise InputError(f"n_members must be a whole number from 1 to {_MAX_MEMBERS}, but it is {n_members!r}.")
    check_threads(settings["n_threads"])
    if not isinstance(effort, str) or effort not in EFFORT_PRESETS:
        raise InputError(f"there is no effort {effort!r}. {choices(effort, EFFORT_PRESETS)}")
    if not isinstance(settings["invalid"], Real | None) and settings["invalid"] != "auto":
        raise InputError(f"invalid must be a number, None or 'auto', but it is {settings['invalid']!r}.")


def read_seed(random_state: Any) -> int:
    if random_state is None:  # drawing from NumPy's global state would change it
        return secrets.randbits(31)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    try:
        return int(check_random_state(random_state).randint(2**31))
    except ValueError:
        raise InputError(f"the seed must be a whole number from 0 to 2**32 − 1, but it is {random_state!r}.") from None
