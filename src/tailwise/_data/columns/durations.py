"""Durations written as text, in days."""

import numpy as np
import pandas as pd

_CLOCK = r"(?:(-?\d+) days?,? ?)?(?:([+-])?(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?))?"
_ISO = r"(-)?P(?:(-?\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?"


def looks_like(text: pd.Series) -> np.ndarray:
    """Such as 1 days 02:03:04, 26:03:04 or P1DT2H3M4S. 26:03 is not one, since it may be hours or minutes."""
    return (text.str.fullmatch(f"(?:{_CLOCK}|{_ISO})") & text.str.contains(r"\d")).to_numpy(bool)


def parse(text: pd.Series) -> np.ndarray:
    """NaN for what is none."""
    usable = looks_like(text)
    values = np.full(len(text), np.nan)
    if usable.any():
        clock, iso = (text[usable].str.extract(f"^{pattern}$").fillna("") for pattern in (_CLOCK, _ISO))
        on_clock = _seconds(clock[0], 86_400) + _sign(clock[1]) * _time(clock)
        values[usable] = (on_clock + _sign(iso[0]) * (_seconds(iso[1], 86_400) + _time(iso))) / 86_400
    return values


def _time(parts: pd.DataFrame) -> np.ndarray:
    return _seconds(parts[2], 3600) + _seconds(parts[3], 60) + _seconds(parts[4], 1)


def _seconds(digits: pd.Series, unit: int) -> np.ndarray:
    return digits.replace("", "0").astype(float).to_numpy() * unit


def _sign(marks: pd.Series) -> np.ndarray:
    return np.where((marks == "-").to_numpy(bool), -1, 1)
