"""Numbers and tables as people read them."""

import json
import math
from typing import Any


def figure(value: float | None, digits: int = 3) -> str:
    """About this many significant digits, without an exponent unless the number is extreme."""
    if value is None or math.isnan(value):
        return "-"
    if not 1e-5 <= abs(value) < 1e12:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def percent(share: float | None, decimals: int = 1) -> str:
    return "-" if share is None or math.isnan(share) else f"{share:.{decimals}%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def plain_table(cells: Any) -> str:
    """Of a pandas frame."""
    widths = {name: max(len(str(name)), *map(len, map(str, cells[name]))) + 1 for name in cells}
    return str(cells.rename_axis(None).to_string(col_space=widths))


def without_nan(data: Any) -> Any:
    return json.loads(json.dumps(data), parse_constant=lambda _: None)
