"""Times as days since 1970 on one zone's wall clock, which is the clock that people's habits follow."""

import datetime
import re
import zoneinfo
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from tailwise._utils import InputError, warn

_FIXED = re.compile(r"UTC([+-])(\d\d):(\d\d)")
_RULES_KNOWN = np.array(["1900", "2200"], "M8[us]")
# Many zones agree over any few years, and these are the names that people know them by.
_FAMILIAR = ["Europe/Berlin", "Europe/London", "Europe/Athens", "Australia/Sydney", "Pacific/Auckland"]
_FAMILIAR += ["America/New_York", "America/Chicago", "America/Denver", "America/Los_Angeles"]


class Times(NamedTuple):
    local: np.ndarray
    """As written, without the zone."""
    offsets: np.ndarray
    """From UTC. NaT for a time that has no zone."""
    named_zone: str | None = None

    @classmethod
    def of(cls, values: pd.Series) -> Self:
        """From a column of a date type, or of date objects."""
        if values.dtype.kind != "M":
            stamps = [pd.NaT if pd.isna(value) else pd.Timestamp(value) for value in values]
            zones = {stamp.tzinfo for stamp in stamps if stamp is not pd.NaT}
            offsets = np.array([None if x is pd.NaT else x.utcoffset() for x in stamps], "m8[us]")
            local = _naive(pd.to_datetime(pd.Series([stamp.tz_localize(None) for stamp in stamps])))
            return cls(local, offsets, _name(zones.pop()) if len(zones) == 1 else None)
        local = _naive(values)
        if isinstance(values.dtype, np.dtype):
            return cls(local, np.full(len(local), "NaT", "m8[us]"))
        return cls(local, local - _naive(values.dt.tz_convert("UTC")), _name(values.dt.tz))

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
        telling = np.unique(offsets, return_index=True)[1]
        for zone in _FAMILIAR + sorted(name for name in zoneinfo.available_timezones() if "/" in name):
            if all((_offsets(instants[rows], zone) == offsets[rows]).all() for rows in (telling, slice(None))):
                return zone
        warn(
            f"column {column!r} holds times of several zones, so each counts as its own wall clock's. "
            "Give new rows in their local time too, or convert the column to one zone."
        )
        return None


def _naive(values: pd.Series) -> np.ndarray:
    naive = values if isinstance(values.dtype, np.dtype) else values.dt.tz_localize(None)
    return naive.to_numpy().astype("datetime64[us]")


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
    return _naive(pd.Series(limited).dt.tz_localize("UTC").dt.tz_convert(rules)) - limited
