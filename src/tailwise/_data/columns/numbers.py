"""Numbers written as text, with either decimal mark."""

import numpy as np
import pandas as pd

from tailwise._data.columns.hints import Decimal, Hints
from tailwise._utils import InputError

_SIGNS = "$€£¥₹₩₽₺₪₴₦₱฿"
_GAPS = " \u00a0\u202f'\u2019"
_MARKS: dict[Decimal, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}


def _pattern(decimal: str, thousands: str) -> str:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{thousands}{_GAPS}]\d{{3}})+)"
    pattern = rf"[+-]?(?:(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][+-]?\d+)?|[iI]nf(?:inity)?)"
    return pattern.replace(r"\d", "[0-9]")  # some versions of pandas would match the digits of any script


def _bare(text: pd.Series) -> pd.Series:
    """Without currency signs and percent signs, and with an ordinary minus in front."""
    if not text.str.contains(f"[{_SIGNS}%−–(]|-$").any():
        return text
    bare = text.str.replace(f"[{_GAPS[:3]}]*[{_SIGNS}%][{_GAPS[:3]}]*", "", regex=True)
    bare = bare.str.replace("[−–]", "-", regex=True).str.replace(r"^([^-]+?) ?-$", r"-\1", regex=True)
    return bare.str.replace(r"^\((.+)\)$", r"-\1", regex=True)


def fits(text: pd.Series) -> dict[Decimal, np.ndarray]:
    """Which values are numbers under each decimal mark."""
    bare = _bare(text)
    return {name: bare.str.fullmatch(_pattern(*marks)).to_numpy(bool) for name, marks in _MARKS.items()}


def settled_mark(matches: dict[Decimal, np.ndarray]) -> Decimal | None:
    """The decimal mark that the values themselves show, if any does."""
    point, comma = (int(matches[name].sum()) for name in _MARKS)
    return None if point == comma else "point" if point > comma else "comma"


def choose_mark(
    text: pd.Series, matches: dict[Decimal, np.ndarray], hints: Hints, usual: Decimal | None
) -> Decimal | None:
    """`usual` is what the rest of the table, or the training table, used. None if the mark makes no difference."""
    if mark := hints.decimal or settled_mark(matches):
        return mark
    marked = matches["point"] & text.str.contains("[.,]").to_numpy(bool)
    if usual or not marked.any():
        return usual
    example = text[marked].iloc[0]
    if "." in example and hints.separator != ";":
        return "point"
    raise InputError(
        f"column {text.name!r} holds {example!r}, in which the mark may be a decimal mark or a thousands separator. "
        "Pass --decimal point or --decimal comma, or convert the column to numbers."
    )


def parse(text: pd.Series, usable: np.ndarray, mark: Decimal) -> np.ndarray:
    decimal, thousands = _MARKS[mark]
    written = text[usable]
    values = np.full(len(text), np.nan)
    digits = _bare(written).str.replace(f"^[+]|[{thousands}{_GAPS}]", "", regex=True).str.replace(decimal, ".")
    values[usable] = digits.astype("float64[pyarrow]").to_numpy(float)
    values[usable] /= np.where(written.str.contains("%", regex=False).to_numpy(bool), 100, 1)
    return values
