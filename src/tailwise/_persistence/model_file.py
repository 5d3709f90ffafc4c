"""A fit's settings and its model, to and from an archive."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tailwise._encoders.base import Encoder
from tailwise._math import xp
from tailwise._model.compound import CompoundModel
from tailwise._model.config import FitConfig
from tailwise._model.fitted import Model
from tailwise._persistence import archive, codec
from tailwise._persistence.codec import saved_fields
from tailwise._persistence.description import describe
from tailwise._persistence.migrations import FORMAT, migrate
from tailwise._series.model import SeriesModel
from tailwise._utils import InputError

Saved = Model | CompoundModel | SeriesModel


def _plain(value: Any) -> Any:
    """What JSON can hold of a setting. A module or a random generator is left out."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    if xp.is_module(value) or not (np.isscalar(value) or np.iterable(value)):
        return None
    return list(map(_plain, value)) if np.iterable(value) else value


def settings_of(config: FitConfig) -> dict[str, Any]:
    return {name: _plain(getattr(config, name)) for name in saved_fields(FitConfig)}


def write(path: Path, settings: dict[str, Any], model: Saved) -> None:
    arrays: dict[str, np.ndarray] = {}
    settings = _plain(settings)
    content = codec.encode({"settings": settings, "model": model}, arrays)
    archive.write(path, content, arrays, describe(settings, model, FORMAT))


def _with_tuples(settings: dict[str, Any]) -> dict[str, Any]:
    return settings | {name: tuple(settings[name]) for name in ("bounds", "text_pair") if settings.get(name)}


def _of_estimator(settings: dict[str, Any]) -> dict[str, Any]:
    return _with_tuples({name: settings[name] for name in saved_fields(FitConfig)})


def read(path: Path, encoder: Any, checks: bool = True) -> tuple[dict[str, Any], Saved, int]:
    """The settings, the model, and the format that the file has."""
    with archive.opened(path) as (document, arrays):
        number = int(document["format"])
        migrate(document["content"], number)
        content = codec.decode(document["content"], arrays)
        model = content["model"]
        is_series = isinstance(model, SeriesModel)
        if checks:
            (model.model if is_series else model).check()
        settings = content["settings"]
        if isinstance(model, CompoundModel):
            settings = {name: _of_estimator(settings[name]) for name in ("frequency", "severity")}
        else:
            settings = _with_tuples(settings) if is_series else _of_estimator(settings)
    if encoder is None:
        return settings, model, number
    if is_series:
        return (
            settings | {"encoder": encoder},
            replace(model, guide=model.guide and model.guide.moved(str(encoder))),
            number,
        )
    media = {column.name: column for column in model.schema.used if column.sources}
    if not media:
        raise InputError(f"{path} is a model of plain columns, which has no encoder to be given.")

    # These import PyTorch.
    from tailwise._encoders.media.choice import for_column
    from tailwise._encoders.media.encoder import MediaEncoder

    def with_source(saved: Encoder) -> Encoder:
        if not isinstance(saved, MediaEncoder):
            return saved
        return saved.with_source(for_column(encoder, media[saved.column], list(media.values())))

    return settings | {"encoder": encoder}, replace(model, encoders=list(map(with_source, model.encoders))), number


def of_rows(model: Saved, path: Path) -> Model:
    if isinstance(model, SeriesModel):
        raise InputError(f"{path} is a forecaster, which only `tailwise forecast --model` and `inspect` take.")
    return model.as_model() if isinstance(model, CompoundModel) else model


def of_one_fit(model: Saved, path: Path, purpose: str) -> Model:
    if isinstance(model, CompoundModel):
        raise InputError(f"{path} is a compound of two models, and {purpose} takes one. Give it each of those instead.")
    return of_rows(model, path)
