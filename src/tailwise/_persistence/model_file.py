"""A fit's settings and its model, to and from an archive."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tailwise._encoders.base import Encoder
from tailwise._math import xp
from tailwise._model.config import FitConfig
from tailwise._model.fitted import Model
from tailwise._persistence import archive, codec
from tailwise._persistence.codec import saved_fields
from tailwise._persistence.description import describe
from tailwise._persistence.migrations import FORMAT, migrate
from tailwise._series.model import SeriesModel
from tailwise._utils import InputError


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


def write(path: Path, settings: dict[str, Any], model: Model | SeriesModel) -> None:
    arrays: dict[str, np.ndarray] = {}
    settings = _plain(settings)
    content = codec.encode({"settings": settings, "model": model}, arrays)
    archive.write(path, content, arrays, describe(settings, model, FORMAT))


def read(path: Path, encoder: Any, checks: bool = True) -> tuple[dict[str, Any], Model | SeriesModel, int]:
    """The settings, the model, and the format that the file has."""
    with archive.opened(path) as (document, arrays):
        number = int(document["format"])
        migrate(document["content"], number)
        content = codec.decode(document["content"], arrays)
        model = content["model"]
        is_series = isinstance(model, SeriesModel)
        if checks:
            Model.check(model.model if is_series else model)
        settings = {
            name: content["settings"][name] for name in (content["settings"] if is_series else saved_fields(FitConfig))
        }
        settings |= {name: tuple(settings[name]) for name in ("bounds", "text_pair") if settings.get(name)}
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


def of_rows(model: Model | SeriesModel, path: Path) -> Model:
    if isinstance(model, SeriesModel):
        raise InputError(f"{path} is a forecaster, which only `tailwise forecast --model` and `inspect` take.")
    return model
