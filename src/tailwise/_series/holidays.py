"""Public holidays at each position of a grid, from the holidays package."""

import numpy as np
import pandas as pd

from tailwise._utils import InputError

NAME = "holidays"
SHIFTS = {"holiday": 0, "before a holiday": 1, "after a holiday": -1}
"""How many days, or longer steps, lie between a step and the holiday that marks it."""


def _days(region: str, years: range) -> pd.DatetimeIndex:
    import holidays

    country, _, subdivision = region.upper().partition("-")
    try:
        return pd.DatetimeIndex(sorted(holidays.country_holidays(country, subdivision or None, years)))
    except NotImplementedError:
        raise InputError(
            f"holidays takes a country such as 'GB', a subdivision such as 'DE-BY', or a column of those, and there "
            f"are none for {region!r}."
        ) from None


def counts(region: str, grid: pd.DatetimeIndex, step_days: float) -> np.ndarray:
    """(shifts, positions): the holidays in each step, and in the one after and the one before."""
    days = _days(region, range(grid[0].year - 1, grid[-1].year + 2))
    length = pd.Timedelta(days=1 if step_days < 2 else round(step_days))
    starts = grid.normalize()
    if step_days > 27:  # months, quarters and years may be stamped on any of their days
        months = round(step_days / 30.44)
        periods = grid.to_period("M") - (months - 1) * grid.is_month_end.all()
        edges = [(periods + k * months).to_timestamp() for k in range(-1, 3)]
    else:
        edges = [starts + k * length for k in range(-1, 3)]
    before = [days.searchsorted(edge) for edge in edges]
    return np.array([before[shift + 2] - before[shift + 1] for shift in SHIFTS.values()], float)
