"""Reading and writing a method's name, such as "sqinv+lds(sigma=3)+fds"."""

import dataclasses
import math
import re
from typing import Any, Literal, get_args, get_origin, get_type_hints

from tailwise._methods.families.adaptive import Adaptive, AdaptiveCount, AdaptiveTrials
from tailwise._methods.families.monotone import Monotone
from tailwise._methods.part import Part
from tailwise._methods.registry import PARTS
from tailwise._utils import InputError, choices

_WORD = re.compile(r"([a-z0-9_-]+)(?:\(([^()]*)\))?")
# These come with `auto` or with a constraint, so they are not offered.
_IMPLIED: dict[str, type[Part]] = {
    "monotone": Monotone,
    "pool": Adaptive,
    "count_pool": AdaptiveCount,
    "trials_pool": AdaptiveTrials,
}
_KNOWN: dict[str, type[Part]] = {**PARTS, **_IMPLIED}
_NAMES = {part: name for name, part in _KNOWN.items()}


def split(text: str, separator: str) -> list[str]:
    """Split where the separator is outside brackets."""
    return re.split(rf"{re.escape(separator)}(?![^()]*\))", "".join(text.lower().split()))


def parse(word: str, also_known: tuple[str, ...] = ()) -> Part:
    match = _WORD.fullmatch(word)
    if match is None:
        raise InputError(f"a method is names joined by +, such as 'sqinv+lds' or 'ddpn(beta=1)', but got {word!r}.")
    name = match[1]
    options = match[2]
    if name in also_known:
        raise InputError(f"{name} takes no options. Name the parts themselves to set theirs.")
    if name not in _KNOWN:
        raise InputError(f"there is no method {name!r}. {choices(name, [*also_known, *PARTS])}")
    hints = get_type_hints(_KNOWN[name])
    known = {field.name: hints[field.name] for field in dataclasses.fields(_KNOWN[name])}
    values = {}
    for option, _, text in (item.partition("=") for item in filter(None, (options or "").split(","))):
        if option not in known:
            raise InputError(f"{name} has no option {option!r}. {choices(option, known) if known else 'It has none.'}")
        values[option] = _value(option, text, known[option])
    return _KNOWN[name](**values)


def spell(part: Part, in_full: bool = False) -> str:
    """The word that `parse` turns back into this part. In full, it does not lean on today's defaults."""
    names = [one.name for one in dataclasses.fields(part) if in_full or getattr(part, one.name) != one.default]
    options = [f"{name}={str(getattr(part, name)).lower()}" for name in names]
    return _NAMES[type(part)] + (f"({','.join(options)})" if options else "")


def _value(option: str, text: str, hint: Any) -> object:
    kinds = [hint] if get_origin(hint) is Literal else get_args(hint) or [hint]
    words: dict[str, object] = {}
    for kind in kinds:
        values = {bool: (True, False), type(None): (None,)}.get(kind, get_args(kind))
        words |= {str(value).lower(): value for value in values}
    if text in words:
        return words[text]
    numbers = {kind: name for kind, name in ((int, "a whole number"), (float, "a number")) if kind in kinds}
    for kind in numbers:
        try:
            if math.isfinite(kind(text)):
                return kind(text)
        except (ValueError, OverflowError):
            continue
    raise InputError(f"{option} must be {' or '.join([*numbers.values(), *words])}, but it is {text!r}.")


def parse_all(method: str) -> list[Part]:
    """Of a method whose every part is spelled out, as a saved one's is."""
    return [parse(word) for word in split(method, "+")]
