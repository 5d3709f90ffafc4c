"""The columns that say more about each label: that it is cut short, seen only past an entry, or out of some trials."""

from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from tailwise._data.columns.roles import named
from tailwise._utils import InputError

MEANINGS = {
    "censored": "where it is true, the real value is at least the label",
    "event": "where it is false, the real value is more than the label",
    "upper": "the real value lies between the label and it",
    "entry": "a row is seen only because its value passed it",
    "trials": "the count is out of so many",
}


@dataclass(frozen=True)
class LabelRoles:
    censored: str | None = None
    event: str | None = None
    upper: str | None = None
    entry: str | None = None
    trials: str | None = None

    @classmethod
    def find(cls, frame: pd.DataFrame, given: dict[str, Any]) -> Self:
        """`given` is each role's setting: a name, a number or None."""
        names = {role: one_column(frame, setting, role) for role, setting in given.items() if setting is not None}
        if len(ends := [role for role in ("censored", "event", "upper") if role in names]) > 1:
            raise InputError(f"{ends[0]} and {ends[1]} each say where a real value lies. Give one of them.")
        if len(set(names.values())) < len(names):
            raise InputError(f"{' and '.join(names)} must name different columns.")
        return cls(**names)

    @property
    def of_inexact(self) -> dict[str, str]:
        """The columns that only labelled rows need, by role."""
        return {role: name for role, name in vars(self).items() if name is not None and role != "trials"}


def one_column(frame: pd.DataFrame, given: Any, role: str) -> str | None:
    names = named(frame, given, role)
    if len(names) > 1:
        raise InputError(f"{role.removeprefix('the ')} must name one column, but it names {len(names)}.")
    return next(iter(names), None)
