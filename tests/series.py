"""Small generated panels."""

import numpy as np
import pandas as pd
import pytest

from tailwise._forecasting import training

QUICK = {"effort": "low", "n_members": 2, "random_state": 0}


@pytest.fixture(scope="module")
def few_rows():
    """For tests that do not need the network at its best."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(training._ROWS, "low", 2000)
        yield


def long(values, times, target="y", **columns):
    """From (series, times) arrays. The series are called s0, s1 and so on."""
    n_series, n_times = np.shape(values)
    frame = pd.DataFrame(
        {"id": np.repeat([f"s{k:0{len(str(n_series)) if n_series > 12 else 1}}" for k in range(n_series)], n_times)}
    )
    frame["t"] = pd.Index(times)[np.tile(np.arange(n_times), n_series)]
    cells = {name: np.broadcast_to(x, (n_series, n_times)).ravel() for name, x in {target: values, **columns}.items()}
    return frame.assign(**cells)


def sales(n_series=12, n_days=126, seed=0):
    """Daily counts that double on Saturdays and triple on promotion. `rate` is the true mean."""
    rng = np.random.default_rng(seed)
    days = pd.date_range("2024-01-01", periods=n_days)
    promo = (rng.random((n_series, n_days)) < 0.12) * 1
    rate = np.geomspace(8, 40, n_series)[:, None] * np.where(days.day_of_week == 5, 2, 1) * 3.0**promo
    store = np.array(["north", "south"])[np.arange(n_series) % 2, None]
    return long(rng.poisson(rate), days, promo=promo, store=store, rate=rate)
