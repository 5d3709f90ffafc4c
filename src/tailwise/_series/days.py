"""Days of the month that stand out, such as its last, or a pay day."""

import numpy as np
import pandas as pd

from tailwise._series.clock import Clock

_FEWEST = 3
_CLEAR = 5.0  # standard errors, since some thirty days are tried, and errors are not Gaussian


def marks(days: list[int], grid: pd.Index, clock: Clock) -> np.ndarray:
    """(days, positions). −1 is the month's last working day, and any other moves on to the next working day."""
    if not days:
        return np.zeros((0, len(grid)), bool)
    dates = grid.to_numpy("datetime64[D]")
    months = dates.astype("datetime64[M]")
    found = []
    for day in days:
        named = (months + (day < 0)).astype("datetime64[D]") + day - (day > 0)
        worked = np.busday_offset(named, 0, "backward" if day < 0 else "forward", clock.working_days)
        found.append(dates == worked)
    return np.array(found)


def find_days(residuals: np.ndarray, positions: np.ndarray, grid: pd.Index, clock: Clock) -> list[int]:
    """Errors are correlated across series, so each date counts once. A day must stand out consistently."""
    if clock.freq is None or clock.days > 1.5:
        return []
    is_seen = residuals == residuals
    dates = grid.to_numpy("datetime64[D]")[positions[is_seen]]
    by_date = pd.Series(residuals[is_seen]).groupby(dates).mean()
    days = [-1, *range(1, 29)]
    noise = 1.25 * (by_date - by_date.median()).abs().mean()
    clearness = {}
    for day, is_marked in zip(days, marks(days, by_date.index, clock), strict=True):
        if len(own := by_date[is_marked]) >= _FEWEST:
            clearness[day] = abs(own.mean()) * np.sqrt(len(own)) / (max(noise, own.std()) + 1e-9)
    return [day for day, z in clearness.items() if z > _CLEAR]
