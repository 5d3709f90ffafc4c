"""Times as days since 1970 on one zone's wall clock, which is the clock that people's habits follow."""

import datetime
import re
import zoneinfo
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from tailwise._data.columns.text import Cells, cells_of
from tailwise._utils import InputError, warn

_FIXED = re.compile(r"UTC([+-])(\d\d):(\d\d)")
_RULES_KNOWN = np.array(["1900", "2200"], "M8[us]")
_SUMMER_TIME = ["Europe/Berlin", "Europe/London", "Europe/Athens", "America/New_York", "America/Chicago"]
_SUMMER_TIME += ["America/Denver", "America/Los_Angeles", "America/Anchorage", "America/Halifax", "America/Santiago"]
_SUMMER_TIME += ["Australia/Sydney", "Australia/Adelaide", "Pacific/Auckland", "Asia/Jerusalem", "Africa/Cairo"]
"""One zone for each widely used rule of summer time."""
_NO_ZONE = np.timedelta64("NaT", "us")


class Times(NamedTuple):
    local: np.ndarray
    """As written, without the zone."""
    offsets: np.ndarray
    """From UTC. NaT for a time that has no zone."""
    named_zone: str | None = None

    @classmethod
    def of(cls, values: pd.Series | Cells) -> Self:
        """From a column of a date type, or of date objects. A period counts as its start."""
        cells = cells_of(values)
        if isinstance(cells.dtype, pd.PeriodDtype):
            cells = cells_of(pd.PeriodIndex(cells).to_timestamp())
        if not isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
            local = _naive(cells)
            return cls(local, local - _naive(cells.tz_convert("UTC")), _name(cells.tz))
        if cells.dtype.kind == "M":
            return cls(cells.astype("M8[us]"), np.full(len(cells), _NO_ZONE))
        stamps = [
            pd.NaT if pd.isna(x) else x.start_time if isinstance(x, pd.Period) else pd.Timestamp(x) for x in cells
        ]
        zones = {stamp.tzinfo for stamp in stamps if stamp is not pd.NaT}
        offsets = np.array([None if x is pd.NaT else x.utcoffset() for x in stamps], "m8[us]")
        local = np.array([stamp.tz_localize(None).asm8 for stamp in stamps], "M8[us]")
        return cls(local, offsets, _name(zones.pop()) if len(zones) == 1 else None)

    def days(self, zone: str | None) -> np.ndarray:
        """A time that has no zone is taken to be in this one. Without a `zone`, each stays on its own clock."""
        local = self.local
        if zone is not None:
            instants = local - self.offsets
            local = np.where(np.isnat(instants), local, instants + _offsets(instants, zone))
        return (local - np.datetime64(0, "us")) / np.timedelta64(1, "D")

    def find_zone(self, column: str) -> str | None:
        """The zone that gives every offset. Text has only the offsets, which change with summer time."""
        known = ~np.isnat(self.local - self.offsets)
        if self.named_zone is not None or not known.any():
            return self.named_zone
        instants = (self.local - self.offsets)[known]
        offsets = self.offsets[known]
        if (offsets == offsets[0]).all():
            minutes = int(offsets[0] / np.timedelta64(1, "m"))
            return f"UTC{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}:{abs(minutes) % 60:02}"
        for zone in _SUMMER_TIME:
            if (_offsets(instants, zone) == offsets).all():
                return zone
        warn(
            f"column {column!r} holds times of several zones, or of a rare rule of summer time, so each is read on its "
            "own clock. Give new rows in their local time too, or give the column a zone by name, as Parquet can."
        )
        return None


def _naive(zoned: Any) -> np.ndarray:
    return np.asarray(zoned.tz_localize(None)).astype("M8[us]")


def _name(zone: datetime.tzinfo | None) -> str | None:
    """zoneinfo and pytz each have their own attribute for it."""
    return getattr(zone, "key", None) or getattr(zone, "zone", None)


def _offsets(instants: np.ndarray, zone: str) -> np.ndarray:
    rules: datetime.tzinfo
    if fixed := _FIXED.fullmatch(zone):
        rules = datetime.timezone(datetime.timedelta(hours=int(fixed[1] + fixed[2]), minutes=int(fixed[1] + fixed[3])))
    else:
        try:
            rules = zoneinfo.ZoneInfo(zone)
        except (zoneinfo.ZoneInfoNotFoundError, ValueError):
            raise InputError(f"this machine does not know the time zone {zone!r}. Install or upgrade tzdata.") from None
    limited = instants.clip(*_RULES_KNOWN)
    return _naive(pd.DatetimeIndex(limited, tz="UTC").tz_convert(rules)) - limited
