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

CONVERSION_ERRORS = (ValueError, TypeError, OverflowError, NotImplementedError, KeyError)
_ROW_IDS: ContextVar[np.ndarray | None] = ContextVar("row_ids", default=None)


class InputError(ValueError):
    """Something that the user gave cannot be used. It is a ValueError, and gives the rule and the remedy."""


class TailwiseWarning(UserWarning):
    """The work went ahead, but the result deserves a second look."""


def warn(message: str) -> None:
    """Warn from the first frame outside this package, which is the user's own line."""
    package = str(Path(__file__).parents[1])
    frame = inspect.currentframe()
    level = 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame = frame.f_back
        level = level + 1
    warnings.warn(message, TailwiseWarning, stacklevel=level)


def abridged(names: list[str], limit: int) -> str:
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


def choices(given: object, known: Iterable[object]) -> str:
    """The sentence that follows an unknown name: the likely intent, then what there is."""
    names = [str(name) for name in known]
    close = difflib.get_close_matches(str(given), names, n=1)
    return (f"Did you mean {close[0]!r}? " if close else "") + f"Choose from: {abridged(names, 40)}."


@contextmanager
def numbered(row_ids: np.ndarray) -> Iterator[None]:
    """The block sees only these rows of a table. Its messages still number them as the user does."""
    token = _ROW_IDS.set(row_ids)
    try:
        yield
    finally:
        _ROW_IDS.reset(token)


def row_number(position: int) -> int:
    """Rows count from 1, without the header."""
    row_ids = _ROW_IDS.get()
    return 1 + (position if row_ids is None or position >= len(row_ids) else int(row_ids[position]))


def offenders(bad: np.ndarray, values: object, state: str) -> str:
    """Such as '3 rows are negative (first: row 17, -2)'."""
    first = int(np.argmax(bad))
    count = int(bad.sum())
    value = np.asarray(values)[first]
    shown = f"{value:g}" if isinstance(value, float | np.number) else repr(str(value)[:60])
    return f"{count:,} {'row is' if count == 1 else 'rows are'} {state} (first: row {row_number(first)}, {shown})"


def require(module: str, extra: str, purpose: str) -> Any:
    """An optional dependency."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"{purpose} needs {module.partition('.')[0]}, which did not import ({error}). "
            f'In the tailwise folder, run: pip install ".[{extra}]"'
        ) from None


@contextmanager
def reading(what: str) -> Iterator[None]:
    """What pandas, Arrow or NumPy cannot convert becomes an `InputError` that names it."""
    try:
        yield
    except CONVERSION_ERRORS as error:
        raise unreadable(what, error) from None


def unreadable(what: str, error: Exception) -> InputError:
    if isinstance(error, InputError):
        return error
    cause = " ".join(str(error).split())
    cause = cause if len(cause) < 400 else f"{cause[:150]} ... {cause[-200:]}"
    return InputError(f"cannot read {what}: {cause.rstrip('.')}. It must hold numbers, dates or text.")
