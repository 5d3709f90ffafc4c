"""Ordinary short series, and last rows that are not ordinary."""

import warnings

import numpy as np
import pandas as pd
import pytest
from series import QUICK, few_rows, long  # noqa: F401

from tailwise import Forecaster, TailwiseWarning, backtest
from tailwise._series import kernels

pytestmark = pytest.mark.usefixtures("few_rows")
MONTHS = pd.date_range("2015-01-01", periods=80, freq="MS")


def test_smoothing_is_statsmodels():
    from statsmodels.tsa.holtwinters import Holt

    x = np.random.default_rng(0).normal(0.3, 1, 40).cumsum()
    settings = np.array([[0.6], [0.2], [0.9], [0.5]])
    level, trend, _ = kernels.damped_trend(x[None], np.ones((1, 40)), np.array([0.4]), settings)[0]
    rest = x - 0.2 * np.arange(40)
    holt = Holt(rest[1:], damped_trend=True, initialization_method="known", initial_level=x[0], initial_trend=0)
    expected = holt.fit(smoothing_level=0.6, smoothing_trend=0.2, damping_trend=0.9, optimized=False).forecast(3)
    np.testing.assert_allclose(level + trend * np.cumsum(0.9 ** np.arange(1, 4)), expected + 0.2 * 39)


@pytest.mark.parametrize(("freq", "season", "length"), [("MS", 12, 30), ("QS", 4, 12), ("D", 7, 21)])
def test_a_few_cycles_show_the_calendars_season(freq, season, length):
    rng = np.random.default_rng(0)
    truth = 500 * (1 + 0.3 * np.sin(2 * np.pi * (np.arange(length + season) + 0.5) / season))
    history = long([rng.normal(truth, 8)[:length]], pd.date_range("2020-01-01", periods=length, freq=freq))
    model = Forecaster("t", season, **QUICK).fit(history, "y")
    assert model.seasons_ == [season]
    assert np.abs(model.forecast(history).dist.mean() / truth[length:] - 1).mean() < 0.04


def test_a_straight_decline_goes_on():
    history = long([np.random.default_rng(0).normal(500 - 6 * np.arange(60), 3)], MONTHS[:60])
    model = Forecaster("t", 12, **QUICK).fit(history, "y")
    last = model.forecast(history).to_frame().iloc[-1]
    assert last["mean"] == pytest.approx(74, abs=9) and last["lower"] < 74 < last["upper"]
    assert set(model.seasons_) <= {12}


def test_steady_growth_goes_on():
    truth = 100 * 1.05 ** np.arange(72)
    history = long([truth[:60] * np.random.default_rng(0).lognormal(0, 0.02, 60)], MONTHS[:60])
    found = Forecaster("t", 12, **QUICK).fit(history, "y").forecast(history).to_frame()
    assert (found["lower"] < found["mean"]).all() and (found["mean"] < found["upper"]).all()
    np.testing.assert_allclose(found["mean"], truth[60:], rtol=0.1)


def test_the_seasonal_naive_baseline_keeps_the_calendars_season():
    history = long([np.tile(np.arange(100.5, 220, 10), 4)], MONTHS[:48])
    scores = backtest(Forecaster("t", 6, seasons=[], **QUICK), history, "y", windows=1).to_dict()
    assert scores["season"] == 12 and scores["baselines"]["seasonal_naive"]["crps"] == 0


def test_the_last_day_of_each_month():
    days = pd.date_range("2022-06-01", "2024-03-01")
    table = long([np.random.default_rng(0).poisson(np.where(days.is_month_end, 300, 100))], days)
    means = Forecaster("t", 3, **QUICK).fit(table[:-3], "y").forecast(table[:-3]).dist.mean()
    assert means == pytest.approx([100, 300, 100], rel=0.1)


def test_a_yearly_closure_is_known_though_no_window_holds_one():
    days = pd.date_range("2022-12-01", "2024-01-05")
    shut = 1 * (days.day_of_year == 1)
    table = long(np.random.default_rng(0).poisson([[60], [90], [200]] * (1 - shut)), days, shut=shut)
    history = table[table["t"] < "2023-12-31"]
    model = Forecaster("t", 3, series="id", known="shut", **QUICK).fit(history, "y")
    forecast = model.forecast(history, table)
    assert forecast.dist.mean() == pytest.approx([60, 0, 60, 90, 0, 90, 200, 0, 200], rel=0.1, abs=0.02 * 200)
    assert forecast.explain()["shut"][7] == pytest.approx(-200, rel=0.1)
    with warnings.catch_warnings(action="error", category=TailwiseWarning):
        assert model.forecast(table[table["t"] <= "2024-01-01"], table).dist.mean()[-3] == pytest.approx(200, rel=0.1)


def test_a_leap_stays_in_the_far_tail_alone():
    y = np.random.default_rng(0).poisson(20, 50)
    y[40] = 2000
    history = long([y], range(50))
    dist = Forecaster("t", 2, **QUICK).fit(history, "y").forecast(history).dist
    assert (dist.ppf(0.9) < 32).all() and (dist.sf(500) > 1e-4).all()


@pytest.fixture(scope="module")
def steady():
    rng = np.random.default_rng(0)
    price = np.geomspace(1, 8, 6)[:, None] * rng.uniform(0.9, 1.1, (6, 214))
    table = long(rng.poisson(40, (6, 214)), pd.date_range("2024-01-01", periods=214), price=price, out=False)
    table.loc[table["t"] > "2024-07-18", "y"] = np.nan
    return Forecaster("t", 14, series="id", censored="out", **QUICK).fit(table, "y"), table


def test_rows_that_are_filled_in_after_the_last_label_are_the_plan(steady):
    assert steady[0]._fitted.layout.known == ["price"]


def test_one_bulk_order_leaves_the_next_fortnight(steady):
    model, table = steady
    table = table.assign(y=table["y"].mask(table.index == 199, 4000))
    assert model.forecast(table).total(by="id")["s0"].mean() == pytest.approx(560, rel=0.1)


def test_one_return_stops_no_series(steady):
    model, table = steady
    with pytest.warns(TailwiseWarning, match="row 8.*read as 0"):
        found = model.forecast(table.assign(y=table["y"].mask(table.index == 7, -1)))
    assert found.dist.mean() == pytest.approx(40, rel=0.1)


def test_demand_outlasts_a_long_stock_out(steady):
    model, table = steady
    is_out = (table.index >= 60) & (table.index < 200)
    found = model.forecast(table.assign(y=table["y"].mask(is_out, 0), out=is_out))
    assert found.dist.mean()[:14].mean() == pytest.approx(40, rel=0.2)


def test_an_unfinished_period_is_named(steady):
    model, table = steady
    with pytest.warns(TailwiseWarning, match="series 's0'.*unfinished"):
        model.forecast(table.assign(y=table["y"].mask(table.index == 199, 9)))


@pytest.mark.parametrize("n_items", [1, 8])
def test_a_discount_beyond_an_items_own_prices_follows_the_elasticity(n_items):
    rng = np.random.default_rng(0)
    change = np.hstack([rng.uniform(0.9, 1.1, (n_items, 200)), np.tile([1, 0.7, 1.3], (n_items, 1))])
    price = np.geomspace(1, 20, n_items)[:, None] * change
    table = long(rng.poisson(200 * change**-2), range(203), price=price)
    history = table[table["t"] < 200]
    model = Forecaster("t", 3, series="id", known="price", **QUICK).fit(history, "y")
    with warnings.catch_warnings(action="error", category=TailwiseWarning):
        means = model.forecast(history, table).dist.mean()
    np.testing.assert_allclose(means, 200 * change[:, 200:].ravel() ** -2, rtol=0.15)


@pytest.mark.parametrize("spelling", ["s0 ", "S0", "s0."])
def test_a_misspelt_row_stays_in_its_series(steady, spelling):
    model, table = steady
    with warnings.catch_warnings(action="ignore"):
        found = model.forecast(table.assign(id=table["id"].mask(table.index == 0, spelling))).to_frame()
    pd.testing.assert_frame_equal(found, model.forecast(table).to_frame())


@pytest.mark.parametrize(("n_decomposed", "usual"), [(1, "Caf\u00e9"), (45, "Cafe\u0301")])
def test_composed_and_decomposed_accents_name_one_series(steady, n_decomposed, usual):
    model, table = steady
    table = table[table["t"].isin(table["t"].unique()[-60:])].replace({"id": {"s0": "Caf\u00e9"}})
    mixed = table.assign(id=table["id"].mask(np.arange(len(table)) < n_decomposed, "Cafe\u0301"))
    expected = model.forecast(table).total(by="id")["Caf\u00e9"].mean()
    found = model.forecast(mixed).total(by="id")
    assert len(found) == table["id"].nunique()
    assert found[usual].mean() == expected
