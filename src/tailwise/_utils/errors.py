"""The one error and the one warning that users meet."""

import difflib
import importlib
import inspect
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

_PLACES: ContextVar[np.ndarray | None] = ContextVar("places", default=None)


class InputError(ValueError):
    """Something that the user gave cannot be used. The message gives the rule, the value and the remedy."""


class TailwiseWarning(UserWarning):
    """The work went ahead, but the result deserves a second look."""


def warn(message: str) -> None:
    """Warn from the first frame outside this package, which is the user's own line."""
    package, frame, level = str(Path(__file__).parents[1]), inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TailwiseWarning, stacklevel=level)


def choices(given: object, known: Iterable[object], most: int = 40) -> str:
    """The sentence that follows an unknown name: the likely intent, then what there is."""
    names = [str(name) for name in known]
    close = difflib.get_close_matches(str(given), names, n=1)
    listed = ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
    return (f"Did you mean {close[0]!r}? " if close else "") + f"Choose from: {listed}."


@contextmanager
def numbered(places: np.ndarray) -> Iterator[None]:
    """The block sees only these rows of a table. Its messages still number them as the user does."""
    outer = _PLACES.get()
    token = _PLACES.set(places if outer is None else outer[places])
    try:
        yield
    finally:
        _PLACES.reset(token)


def row_number(place: int) -> int:
    """Rows count from 1, without the header."""
    places = _PLACES.get()
    return 1 + (place if places is None or place >= len(places) else int(places[place]))


def offenders(bad: np.ndarray, values: object, state: str) -> str:
    """Such as '3 rows are negative (first: row 17, -2)'."""
    first, count = int(np.argmax(bad)), int(bad.sum())
    value = np.asarray(values)[first]
    shown = f"{value:g}" if isinstance(value, float | np.number) else repr(str(value)[:60])
    return f"{count:,} {'row is' if count == 1 else 'rows are'} {state} (first: row {row_number(first)}, {shown})"


def require(module: str, extra: str, purpose: str) -> Any:
    """An optional dependency."""
    try:
        return importlib.import_module(module)
    except ImportError as fault:
        raise InputError(
            f"{purpose} needs {module.partition('.')[0]}, which did not import ({fault}). "
            f'In the tailwise folder, run: pip install ".[{extra}]"'
        ) from None
