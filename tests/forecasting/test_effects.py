"""The regression on known columns, in the smoothing forecast."""

import numpy as np
import pandas as pd
import pytest
from series import QUICK, few_rows, long  # noqa: F401

from tailwise import Forecaster, load
from tailwise._series.features import FeaturePlan
from tailwise._series.requests import Requests

pytestmark = pytest.mark.usefixtures("few_rows")


def smoothed(table, horizon, signs=None):
    """The plan, and the smoothing forecast's means for the table's last steps, with no network."""
    is_past = table["t"] < table["t"].unique()[-horizon]
    layout = Forecaster("t", horizon, series="id", known="x")._layout(table[is_past], "y")
    panel = layout.read(layout.table(table[is_past]), table[~is_past].drop(columns="y"), horizon).panel
    plan = FeaturePlan.fit(panel, layout, horizon, False, signs or {}, None)
    found = plan.smoothing(
        panel, layout, Requests.next_steps(np.arange(len(panel)), panel.span[1], plan.length, horizon)
    )
    return plan, found.centre + found.mean * found.scale


@pytest.fixture(scope="module")
def power():
    """Demand is least at 18 degrees. The last three days are cold, mild and hot."""
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 36, 200), [4, 18, 32])
    return long([rng.normal(100 + 0.3 * (x - 18) ** 2, 3)], range(203), x=x)


def test_a_u_shaped_effect_is_forecast_explained_and_saved(power, tmp_path):
    history = power[:200]
    Forecaster("t", 3, known="x", **QUICK).fit(history, "y").save(tmp_path / "m")
    forecast = load(tmp_path / "m").forecast(history, power[200:])
    assert forecast.dist.mean() == pytest.approx([158.8, 100, 158.8], rel=0.05)
    effect = forecast.explain()["x"]
    assert (effect - effect[1]).tolist() == pytest.approx([58.8, 0, 58.8], abs=8)


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_constrained_effect_does_not_turn(power, sign):
    tables = [power.assign(x=power["x"].mask(power["t"] == 202, x)) for x in (4, 18, 32)]
    means = [smoothed(table, 1, {"x": sign})[1][0] for table in tables]
    assert (sign * np.diff(means) >= 0).all()


def test_series_that_differ_in_slope_make_no_bend():
    rng = np.random.default_rng(0)
    x = rng.normal([[-9], [0], [9]], 1, (3, 200))
    plan, _ = smoothed(long(rng.normal([[-2], [0], [2]] * x, 0.3), range(200), x=x), 3)
    assert not plan.curves


@pytest.mark.parametrize(("freq", "day"), [("h", 24), ("30min", 48)])
def test_a_column_with_a_daily_cycle_gets_its_own_effect(freq, day):
    rng = np.random.default_rng(0)
    phase = 2 * np.pi * np.arange(20 * day) / day
    x = 6 * np.sin(phase) + rng.normal(size=len(phase))
    x[-3:] += [0, 4, -4]
    truth = 20 * np.sin(phase + 1) + 3 * x
    table = long([rng.normal(truth, 0.3)], pd.date_range("2024-01-01", periods=len(x), freq=freq), x=x)
    assert smoothed(table, 3)[1] == pytest.approx(truth[-3:], abs=1)


def test_a_yearly_event_may_come_a_week_later():
    x = np.isin(np.arange(164), [5, 57, 109, 162]) * 1
    truth = 200 * (1 + x) * (1 + 0.3 * np.sin(2 * np.pi * np.arange(164) / 52))
    table = long([np.random.default_rng(0).normal(truth, 5)], pd.date_range("2020-01-01", periods=164, freq="W"), x=x)
    assert smoothed(table, 3)[1] == pytest.approx(truth[-3:], rel=0.1)
