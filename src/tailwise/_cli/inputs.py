"""From the flags to tables and values."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tailwise._cli.options import Modelling, Reading
from tailwise._data.columns.hints import Hints
from tailwise._data.io.reading import Source
from tailwise._utils import InputError, is_rank_zero


def note(message: str) -> None:
    if is_rank_zero():
        print(message, file=sys.stderr)


def show(result: Any, as_json: bool, report: Path | None) -> None:
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)
    if report is not None:
        result.report(report)
        note(f"Wrote {report}.")


def source(path: Path, reading: Reading) -> Source:
    hints = Hints(reading.decimal, reading.dates, tuple(reading.missing or ()))
    return Source(path, note, hints, reading.encoding, reading.sheet)


def root(table: Path, reading: Reading) -> Path:
    return reading.files or table.parent


def by_column(given: list[str] | None, flag: str, read: Callable[[str], Any] = str) -> Any:
    """One value for all columns, or a dict from COL=VALUE."""
    if not given or (len(given) == 1 and ("=" not in given[0] or Path(given[0]).exists())):
        return read(given[0]) if given else None
    if not all("=" in item for item in given):
        raise InputError(f"give {flag} once, or once for each column as COL=VALUE.")
    return {name: read(value) for name, _, value in (item.partition("=") for item in given)}


def numbers(text: str, flag: str, example: str) -> list[float | None]:
    try:
        return [None if word.strip().lower() in ("", "none") else float(word) for word in text.split(",")]
    except ValueError:
        raise InputError(
            f"{flag} must be numbers separated by commas, such as {example}, but it is {text!r}."
        ) from None


def model_settings(flags: Modelling) -> dict[str, Any]:
    bounds = None if flags.bounds is None else tuple(numbers(flags.bounds, "--bounds", "1,5 or 0,"))
    same = {name: getattr(flags, name) for name in ("effort", "exposure", "censored", "time_limit")}
    return same | {"n_members": flags.members, "bounds": bounds, "random_state": flags.seed}
