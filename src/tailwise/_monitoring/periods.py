"""From a column of dates or numbers to periods."""

import re

import numpy as np
import pandas as pd

from tailwise._data.columns.column import Column
from tailwise._data.columns.frame import column
from tailwise._data.columns.schema import Schema
from tailwise._utils import InputError, offenders

_IN_TWO_YEARS = {"D": 730, "W": 104, "M": 24, "Q": 8, "Y": 2}
_NAME = re.compile(r"([DWMQY])(?:[SE]|AY|AILY|(?:EEK|ONTH|UARTER|EAR)(?:LY)?)?(-[A-Z]{3})?")


class Periods:
    def __init__(self, name: str, freq: str, schema: Schema) -> None:
        """A column of numbers has a period for each value."""
        self.name = name
        self._schema = schema
        self._column = next((one for one in schema.used if one.name == name and one.kind in ("date", "number")), None)
        try:
            letter, anchor = _NAME.fullmatch(freq.upper()).groups("")  # type: ignore[union-attr]
            self._freq = pd.Period("2000", letter + anchor).freqstr
        except (AttributeError, ValueError):
            raise InputError(f"freq must be D, W, M, Q or Y, or such as W-MON, but it is {freq!r}.") from None

    @property
    def _has_dates(self) -> bool:
        return self._column is not None and self._column.kind == "date"

    @property
    def n_looks(self) -> int:
        """How many periods the false alarms are shared among."""
        return _IN_TWO_YEARS[self._freq[0] if self._has_dates else "M"]

    def read(self, frame: pd.DataFrame) -> np.ndarray:
        """Whole days, or the numbers."""
        values = column(frame, self.name, "named as the time")
        is_first = self._column is None
        if self._column is None:
            is_number = (
                not isinstance(values.dtype, pd.PeriodDtype)
                and pd.to_numeric(values.astype(str), errors="coerce").notna().any()
            )
            self._column = Column(self.name, "number" if is_number else "date")
        times, self._column = self._column._read(values, self._schema.hints(frame), learning=is_first)
        if (missing := ~np.isfinite(times)).any():
            raise InputError(
                f"in the time column {self.name!r}, {offenders(missing, times, 'empty')}. Fill or remove them."
            )
        return np.floor(times) if self._has_dates else times

    def of(self, times: np.ndarray) -> np.ndarray:
        """A number for each time's period."""
        return pd.to_datetime(times, unit="D").to_period(self._freq).asi8 if self._has_dates else times

    def label(self, period: float) -> str:
        if not self._has_dates:
            return f"{period:.15g}"
        return str(pd.Period(ordinal=int(period), freq=self._freq)).partition("/")[0]
