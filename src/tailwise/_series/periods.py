"""The ways in which people write months, quarters, weeks and days, as the dates on which they start."""

import numpy as np
import pandas as pd

_YEAR = r"((?:19|20|21)\d\d)"
_MONTH = r"(0?[1-9]|1[0-2])"
_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_PATTERNS = (
    (rf"{_NAME}[- /]{_YEAR}", r"\2 \1", "%Y %b"),
    (rf"{_NAME}[- /]'?(\d\d)", r"\2 \1", "%y %b"),
    (rf"{_YEAR}[- /]{_NAME}", r"\1 \2", "%Y %b"),
    (rf"{_MONTH}[-/.]{_YEAR}", r"\2 \1", "%Y %m"),
    (rf"{_YEAR}[-/m]{_MONTH}", r"\1 \2", "%Y %m"),
    (rf"{_YEAR}[- ]?w(\d\d?)", r"\1 \2 1", "%G %V %u"),
    (rf"{_YEAR}(0[1-9]|1[0-2])([0-3]\d)", r"\1 \2 \3", "%Y %m %d"),
)
_SERIALS = (32_874, 54_789)  # a spreadsheet's days from 1990 to 2050


def starts(text: pd.Series) -> pd.DatetimeIndex | None:
    """None unless all are periods, written in one way."""
    codes, distinct = pd.factorize(text.str.lower())
    found = _starts(pd.Series(distinct, dtype=object))
    return None if found is None or found.isna().any() else pd.DatetimeIndex(found)[codes]


def _starts(text: pd.Series) -> pd.Series | None:
    def written(pattern: str, order: str) -> pd.Series | None:
        return text.str.replace(f"^{pattern}$", order, regex=True) if text.str.fullmatch(pattern).all() else None

    for pattern, order, form in _PATTERNS:
        if (standard := written(pattern, order)) is not None:
            found = pd.to_datetime(standard, format=form, errors="coerce")
            # In Jan-20 the number may be a day, and is if few months have many numbers.
            return None if "%y" in form and found.dt.year.nunique() > 5 * found.dt.month.nunique() else found
    quarters = [(rf"{_YEAR}[- ]?q([1-4])", r"\1Q\2"), (rf"q([1-4])[- /]?{_YEAR}", r"\2Q\1")]
    quarters += [(rf"{_YEAR}([1-4])", r"\1Q\2")] * (text.str[:4].nunique() > 1)
    for pattern, order in quarters:
        if (standard := written(pattern, order)) is not None:
            return pd.Series(pd.PeriodIndex(standard, freq="Q").to_timestamp())
    if (standard := written(rf"{_YEAR}([0-5]\d)", r"\1 \2")) is not None:
        numbers = standard.str[5:].astype(int)
        if numbers.max() > 12:
            return pd.to_datetime(standard + " 1", format="%G %V %u", errors="coerce")
        if standard.str[:4].nunique() > 1:  # within one year they could as well be weeks
            return pd.to_datetime(standard, format="%Y %m", errors="coerce")
    if text.str.fullmatch(r"\d{5}(\.\d+)?").all() and text.astype(float).between(*_SERIALS).all():
        return pd.to_datetime(text.astype(float), unit="D", origin="1899-12-30").dt.round("s")
    return None


def year_first(text: pd.Series) -> pd.DatetimeIndex | None:
    """Days such as 24-03-31, if they lie closer together with the year first than with it last."""
    codes, distinct = pd.factorize(text)
    written = pd.Series(distinct, dtype=object)
    if not written.str.fullmatch(r"\d\d[-/.]\d\d[-/.]\d\d").all():
        return None
    standard = written.str.replace(r"[/.]", "-", regex=True)
    first, *others = (pd.to_datetime(standard, format=f, errors="coerce") for f in ("%y-%m-%d", "%d-%m-%y", "%m-%d-%y"))
    spans = [np.ptp(one.to_numpy()) for one in others if one.notna().all()]
    is_closer = first.notna().all() and all(np.ptp(first.to_numpy()) < span for span in spans)
    return pd.DatetimeIndex(first)[codes] if is_closer else None
