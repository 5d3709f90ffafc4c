"""From the flags to tables and values."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from tailwise._cli.options import Reading
from tailwise._columns.frame import find
from tailwise._columns.hints import Hints
from tailwise._errors import InputError
from tailwise._files.reading import Source


def note(message: str) -> None:
    print(message, file=sys.stderr)


def show(result: Any, as_json: bool) -> None:
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)


def source(path: Path, reading: Reading) -> Source:
    hints = Hints(reading.decimal, reading.dates, tuple(reading.missing or ()))
    return Source(path, note, hints, reading.encoding, reading.sheet)


def listed(frame: pd.DataFrame, given: Iterable[str] | None, flag: str) -> list[str]:
    """The columns that a repeated flag names. "a,b" is two, unless a column has that very name."""
    names = [name for text in given or () for name in ([text] if text in frame else text.split(","))]
    return list(dict.fromkeys(find(frame, names, f"named by {flag}")))


def numbers(text: str, flag: str, example: str) -> list[float | None]:
    try:
        return [None if word.strip().lower() in ("", "none") else float(word) for word in text.split(",")]
    except ValueError:
        raise InputError(f"{flag} must be numbers parted by commas, such as {example}, but it is {text!r}.") from None
