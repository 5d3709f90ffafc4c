"""Fitted state as JSON and plain arrays. Only classes marked with `saved` can be built from a file."""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

_T = TypeVar("_T", bound=type)
_CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}


def saved(tag: str) -> Callable[[_T], _T]:
    """Let a dataclass into model files. Its tag and its field names are then part of the format."""

    def enrol(cls: _T) -> _T:
        _CLASSES[tag], _TAGS[cls] = cls, tag
        return cls

    return enrol


def _saved_fields(cls: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(cls) if field.metadata.get("saved", True)]


def encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """JSON-ready data for `value`, whose arrays are added to `arrays`."""
    if isinstance(value, np.ndarray):
        key = str(len(arrays))
        arrays[key] = np.array(value, order="C")
        return {"@": "array", "key": key}
    if type(value) in _TAGS:
        return {
            "@": _TAGS[type(value)],
            **{name: encode(getattr(value, name), arrays) for name in _saved_fields(value)},
        }
    if isinstance(value, dict):
        return {"@": "map", "items": [[key, encode(item, arrays)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [encode(item, arrays) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def decode(data: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(data, list):
        return [decode(item, arrays) for item in data]
    if not isinstance(data, dict):
        return data
    if data["@"] == "array":
        return arrays[data["key"]]
    if data["@"] == "map":
        return {key: decode(item, arrays) for key, item in data["items"]}
    cls = _CLASSES[data["@"]]
    return cls(**{name: decode(data[name], arrays) for name in _saved_fields(cls)})
