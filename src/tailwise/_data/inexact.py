"""Reading and checking what the columns of `LabelRoles` say about each label."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tailwise._data.columns.frame import column
from tailwise._data.columns.hints import Hints
from tailwise._data.columns.label_roles import MEANINGS, LabelRoles
from tailwise._data.columns.schema import Rows, Schema, as_numbers, usual_mark
from tailwise._data.columns.text import BOOLEANS, as_text
from tailwise._data.observations import SIGNS, Observations
from tailwise._utils import InputError, counted, offenders, warn

_FEWEST_TELLING = 10
_REMEDIES = {
    "censored": "If true marks a value that was seen in full, name it as event.",
    "event": "If true marks a value that was cut short, name it as censored.",
    "upper": "Give exact rows an upper end that equals the label.",
}


def without_signs(labels: pd.Series) -> tuple[pd.Series, np.ndarray | None]:
    """The labels less any sign such as that of <0.006 or ≥100, and each sign's position in `SIGNS`, if there is one."""
    if labels.dtype.kind != "O":
        return labels, None
    parts = as_text(labels).str.replace("≤", "<=").str.replace("≥", ">=")
    is_limit = parts.str.match(r"[<>]=? ?\D?\D?\d").to_numpy(bool)
    if not is_limit.any():
        return labels, None
    parts = parts[is_limit].str.extract(r"([<>]=?) ?(.*)")
    sign = np.zeros(len(labels), np.int8)
    sign[is_limit] = parts[0].astype(object).map(SIGNS.index)
    bare = labels.to_numpy(object, copy=True)
    bare[is_limit] = parts[1]
    return pd.Series(bare, name=labels.name, dtype=object), sign


def _with_signs(observations: Observations) -> Observations:
    if observations.sign is None:
        return observations
    y = observations.y
    under = np.nextafter(y, -np.inf)
    low, high = observations.ends
    low = np.choose(observations.sign, [low, -np.inf, -np.inf, y, under])
    return replace(observations, low=low, high=np.choose(observations.sign, [high, under, y, np.inf, np.inf]))


def warn_of_signs(observations: Observations, name: str) -> None:
    if observations.sign is not None and observations.sign.any():
        first = observations.sign.astype(bool).argmax()
        warn(
            f"{counted(int(np.count_nonzero(observations.sign)), 'label')} of {name!r}, such as "
            f"{SIGNS[observations.sign[first]]}{observations.y[first]:g}, give a limit in place of the value. They "
            "are read as censored, and predictions are of the real value, which can lie beyond the limits."
        )


def with_roles(observations: Observations, frame: pd.DataFrame, roles: LabelRoles, hints: Hints) -> Observations:
    def read(role: str) -> pd.Series:
        return column(frame, getattr(roles, role), f"named as {role}: {MEANINGS[role]}")

    def numbers(role: str) -> np.ndarray:
        return as_numbers(read(role), hints, usual_mark(frame))

    y = observations.y
    if roles.trials is not None:
        _require(~(y > numbers("trials")), y, f"no count may be over its trials in {roles.trials!r}", "larger")
    if not roles.of_inexact:
        return _with_signs(observations)
    is_labelled = ~np.isnan(y) & (observations.weight > 0)
    low = np.nextafter(y, -np.inf)
    high = y
    _refuse_blank_censored(frame, roles, y)
    if roles.censored is not None:
        high = np.where(_flags(read("censored"), is_labelled), np.inf, y)
    elif roles.event is not None:
        has_ended = _flags(read("event"), is_labelled)
        low = np.where(has_ended, low, y)
        high = np.where(has_ended, y, np.inf)
    elif roles.upper is not None:
        high = np.nan_to_num(numbers("upper"), nan=np.inf, posinf=np.inf, neginf=-np.inf)
        _require(~(y > high), y, f"no label may be over its upper end in {roles.upper!r}", "larger")
        low = np.where(np.isnan(y), -np.inf, low)
        y = np.where(low > -np.inf, y, np.where(high < np.inf, high, np.nan))
    observations = _with_signs(replace(observations, y=y, low=low, high=high))
    if roles.entry is None:
        return observations
    low, high = observations.ends
    entry = np.nan_to_num(numbers("entry"), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
    rule = f"each value must have passed its entry in {roles.entry!r}, which is on the label's own scale"
    _require(~(np.where(high < np.inf, high, y) < entry), y, rule, "lower")
    is_early = np.nextafter(low, np.inf) < entry
    return replace(
        observations, y=np.where(is_early, entry, y), low=np.where(is_early, entry, low), high=high, entry=entry
    )


def _refuse_blank_censored(frame: pd.DataFrame, roles: LabelRoles, y: np.ndarray) -> None:
    """To drop such rows, as other blank labels are dropped, would leave only the short values."""
    name = roles.censored or roles.event
    is_blank = np.isnan(y)
    if name is None or is_blank.all() or is_blank.sum() < _FEWEST_TELLING:
        return
    is_censored = _as_flags(column(frame, name, "named as censored or event"))[1] == (roles.censored is not None)
    if is_censored[is_blank].mean() > 0.9 and is_blank[is_censored].mean() > 0.9:
        raise InputError(
            f"the label is blank in nearly every row that {name!r} marks as censored. Give each of those the "
            "value that it had reached when it was last seen, such as the days up to the end of the study."
        )


def without_giveaways(schema: Schema, rows: Rows, observations: Observations) -> tuple[Schema, Rows]:
    """Leave out a column whose blanks tell which labels are censored, as those of a date of leaving do."""
    is_open = np.isinf(observations.ends[1])
    if min(is_open.sum(), (~is_open).sum()) < _FEWEST_TELLING:
        return schema, rows
    names = []
    for one in (one for one in schema.used if not one.sources):
        values = rows.values[one.name]
        is_blank = values == [*one.levels, ""].index("") if one.kind == "category" else np.isnan(values)
        if abs(is_blank[is_open].mean() - is_blank[~is_open].mean()) > 0.95:
            warn(f"column {one.name!r} is not used: its blanks tell which labels are censored, which a new row cannot.")
            names.append(one.name)
    return schema.without(names, "it gives censoring away", rows)


def check_learnable(observations: Observations, roles: LabelRoles, is_count: bool) -> None:
    """Of the training rows."""
    low, high = observations.ends
    if np.isinf(high).all() or np.isinf(low).all():
        role = next((role for role in _REMEDIES if role in roles.of_inexact), None)
        cause = role and f" Column {roles.of_inexact[role]!r} is named as {role}: {MEANINGS[role]}. {_REMEDIES[role]}"
        raise InputError(f"every row is censored on the same side, which leaves nothing to learn from.{cause or ''}")
    if is_count and observations.sign is not None:
        _require(high >= 0, observations.y, "no count is less than 0", "said to be")
    if is_count and observations.entry is not None:
        rule = f"a count must be over its entry in {roles.entry!r}"
        _require(high > observations.entry, observations.y, rule, "equal to it")


def _as_flags(values: pd.Series) -> tuple[pd.Series, np.ndarray]:
    words = as_text(values).str.lower().str.replace(r"[.,]0+$", "", regex=True)
    return words, words.map(BOOLEANS).to_numpy(float, na_value=np.nan)


def _flags(values: pd.Series, is_labelled: np.ndarray) -> np.ndarray:
    words, flags = _as_flags(values)
    rule = f"column {values.name!r} must be true or false, or 1 or 0, in every row that has a label"
    _require(np.isin(flags, (0, 1)) | ~is_labelled, words, rule, "not")
    return flags == 1


def _require(holds: np.ndarray, values: np.ndarray | pd.Series, rule: str, state: str) -> None:
    if not holds.all():
        raise InputError(f"{rule}, but {offenders(~holds, values, state)}. Correct or remove those rows.")
