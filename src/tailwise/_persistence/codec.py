"""Fitted state as JSON and plain arrays."""

import dataclasses
import functools
import math
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from tailwise._persistence.integrity import check_ranges
from tailwise._persistence.tags import CLASSES

_hints = functools.cache(get_type_hints)


def _classes(with_backbones: bool) -> dict[str, type]:
    if not with_backbones:
        return CLASSES
    from tailwise._persistence import backbone_tags

    return CLASSES | backbone_tags.CLASSES


def saved_fields(cls: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(cls) if field.metadata.get("saved", True)]


def encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """JSON-ready data for `value`, whose arrays are added to `arrays`."""
    if isinstance(value, np.ndarray):
        key = str(len(arrays))
        arrays[key] = np.array(value, order="C")
        return {"@": "array", "key": key}
    if dataclasses.is_dataclass(value):
        tags = {cls: tag for tag, cls in _classes(type(value) not in CLASSES.values()).items()}
        fields = {name: encode(getattr(value, name), arrays) for name in saved_fields(value)}
        return {"@": tags[type(value)]} | fields
    if isinstance(value, dict):
        return {"@": "map", "items": [[encode(key, arrays), encode(item, arrays)] for key, item in value.items()]}
    if isinstance(value, list | tuple):
        return [encode(item, arrays) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):  # JSON has no such numbers
        return {"@": "float", "value": str(value)}
    return value


def decode(data: Any, arrays: dict[str, np.ndarray]) -> Any:
    if isinstance(data, list):
        return [decode(item, arrays) for item in data]
    if not isinstance(data, dict):
        return data
    if data["@"] == "array":
        return arrays[data["key"]]
    if data["@"] == "float":
        return float(data["value"])
    if data["@"] == "map":
        return {key: decode(item, arrays) for key, item in data["items"]}
    cls = _classes(data["@"] not in CLASSES)[data["@"]]
    values = {name: decode(data[name], arrays) for name in saved_fields(cls)}
    if wrong := [name for name, value in values.items() if not _is(value, _hints(cls)[name])]:
        raise TypeError(f"the {wrong[0]} of its {data['@']} is of the wrong type")
    check_ranges(data["@"], values)
    return cls(**values)


def _is(value: Any, hint: Any) -> bool:
    origin = get_origin(hint)
    arguments = get_args(hint)
    if origin in (Union, UnionType):
        return any(_is(value, one) for one in arguments)
    if origin is Literal:
        return isinstance(value, str) and value in arguments
    if origin is dict:
        return isinstance(value, dict) and all(_is(k, arguments[0]) and _is(x, arguments[1]) for k, x in value.items())
    if origin is not None:
        return isinstance(value, list) and all(_is(item, arguments[0]) for item in value)
    return isinstance(value, int | float if hint is float else hint)
