"""What a date says besides its place in time."""

import numpy as np


def calendar(days: np.ndarray) -> list[np.ndarray]:
    """The weekday, the day of the year and the hour."""
    whole = np.floor(days)
    when = np.nan_to_num(whole).astype("datetime64[D]")
    day_of_year = (when - when.astype("datetime64[Y]")).astype(float)
    return [(whole + 3) % 7, np.where(np.isnan(days), np.nan, day_of_year), np.round((days - whole) * 24, 6)]
