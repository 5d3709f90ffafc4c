"""What is known about how a table's text was written. It travels with the table."""

from typing import Literal, NamedTuple

import pandas as pd

Decimal = Literal["point", "comma"]
DateOrder = Literal["day-first", "month-first"]


class Hints(NamedTuple):
    decimal: Decimal | None = None
    dates: DateOrder | None = None
    missing: tuple[str, ...] = ()
    """More spellings of a missing value."""
    separator: str | None = None

    def attach(self, frame: pd.DataFrame) -> pd.DataFrame:
        frame.attrs["tailwise"] = self
        return frame


def hints_of(frame: pd.DataFrame | pd.Series) -> Hints:
    attached = frame.attrs.get("tailwise")
    return attached if isinstance(attached, Hints) else Hints()
