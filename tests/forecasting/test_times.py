"""Frequencies, zones, gaps and repeats. Only one of these needs a fit."""

import warnings

import numpy as np
import pandas as pd
import pytest
from series import QUICK, long

from tailwise import Forecaster, InputError, TailwiseWarning
from tailwise._forecasting import training
from tailwise._series.decomposition import find_seasons


def read(frame, horizon=3, **settings):
    model = Forecaster("t", horizon, series="id", **settings)
    layout = model._layout(frame, "y")
    return layout.read(layout.table(frame), None, horizon)


def panel(times):
    return long(np.arange(2 * len(times)).reshape(2, -1), times)


RULES = {
    "first of the month": pd.date_range("2020-01-01", periods=33, freq="MS"),
    "last of the month": pd.date_range("2020-01-31", periods=33, freq="ME"),
    "middle of the month": pd.date_range("2020-01-01", periods=33, freq="MS") + pd.Timedelta(days=14),
    "Tuesdays": pd.date_range("2020-01-07", periods=33, freq="W-TUE"),
    "fortnights": pd.date_range("2020-01-07", periods=33, freq="2W-TUE"),
    "working days": pd.date_range("2020-01-02", periods=33, freq="B"),
    "closed on Sundays": pd.bdate_range("2020-01-01", periods=66, freq="C", weekmask="1111110"),
    "twice a month": pd.date_range("2020-01-01", periods=33, freq="SMS"),
    "quarters": pd.date_range("2010-03-31", periods=33, freq="QE"),
    "years": pd.date_range("1990-01-01", periods=33, freq="YS"),
    "quarter hours": pd.date_range("2020-01-01 09:15", periods=33, freq="15min"),
    "local days": pd.date_range("2024-02-29", periods=33, tz="Europe/Berlin"),
    "six hours of UTC": pd.date_range("2024-03-25", periods=33, freq="6h", tz="UTC").tz_convert("Europe/Berlin"),
    "periods": pd.Index(range(1, 34)),
    "every fifth year": pd.Index(range(1850, 2015, 5)),
}


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("as_text", [False, True])
def test_the_future_follows_the_same_rule(rule, as_text):
    times = RULES[rule]
    if as_text and rule == "local days":  # text has no zone's name, and this stretch ends before the clocks change
        times = pd.date_range("2024-03-20", periods=33, tz="Europe/Berlin")
    frame = panel(times[:-3])
    with warnings.catch_warnings(action="error"):
        assert list(read(frame.astype({"t": str}) if as_text else frame).times) == list(times[-3:])
    with pytest.warns(TailwiseWarning, match="4 rows absent"):
        assert list(read(panel(times[:-3].delete([1, 7]))).times) == list(times[-3:])


@pytest.mark.parametrize(
    ("times", "freq", "cause"),
    [
        (RULES["Tuesdays"], "W-MON", "must follow the frequency W-MON"),
        (RULES["Tuesdays"], "D", "no two times"),
        (RULES["working days"], "MS", "must follow"),
        (RULES["periods"], "D", "numbered periods"),
        (RULES["Tuesdays"], "weekly", "pandas' names"),
        (RULES["Tuesdays"].insert(5, pd.Timestamp("2020-02-05")), None, "2020-02-05 does not"),
        (pd.to_datetime(np.sort(np.random.default_rng(0).uniform(0, 1e7, 40).round()), unit="s"), None, "no regular"),
        (pd.Index([202410, 202411, 202412]), None, "dates written as numbers"),
        (pd.Index(["spring", "summer"]), None, "must hold dates"),
    ],
)
def test_times_that_contradict_a_frequency_are_refused(times, freq, cause):
    with pytest.raises(InputError, match=cause):
        read(panel(times), freq=freq)


def test_gaps_are_counted_and_are_zeros_only_when_told():
    days = pd.date_range("2024-01-01", periods=28)
    frame = long(np.where(days.day_of_week == 5, 50, 10)[None], days).drop([3, 4, 16])
    with pytest.warns(TailwiseWarning, match=r"3 rows absent.*'s0', 2024-01-04.*--gaps zero"):
        y = read(frame).panel.y
    assert np.flatnonzero(y == 50).tolist() == [5, 12, 19, 26]
    assert np.flatnonzero(np.isnan(y)).tolist() == [3, 4, 16]
    with warnings.catch_warnings(action="error"):
        assert np.flatnonzero(read(frame, gaps="zero").panel.y == 0).tolist() == [3, 4, 16]


def test_an_absent_zero_takes_its_known_values_from_its_time_or_its_series():
    frame = long(np.ones((2, 30)), range(30), holiday=np.arange(30.0) % 4, price=np.arange(60.0).reshape(2, 30))
    columns = read(frame.drop(4), gaps="zero", known=["holiday", "price"]).panel.columns
    assert (columns["holiday"][3:6].tolist(), columns["price"][3:6].tolist()) == ([3, 0, 1], [3, 3, 5])
    with pytest.raises(InputError, match="'price' has no value in the 9 absent rows"):
        read(frame.drop(range(2, 20, 2)), gaps="zero", known=["holiday", "price"])


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize(("n_days", "seasons"), [(13, [10, 60]), (27, [54])])
def test_hours_that_are_never_open_are_no_steps(zone, n_days, seasons):
    hours = pd.date_range(end="2024-04-02 23:00", periods=24 * (n_days + 3), freq="h", tz=zone)
    closing = np.where((hours.day_of_week == 5) & (n_days > 21), 10, 16)
    hours = hours[(hours.hour >= 7) & (hours.hour <= closing) & (hours.day_of_week < 6)]
    frame = panel(hours[:-20])
    with warnings.catch_warnings(action="error"):
        assert list(read(frame, 20).times) == list(hours[-20:])
    assert Forecaster("t", 3, series="id")._layout(frame, "y").clock.seasons == seasons


def test_a_no_break_space_makes_no_other_series():
    frame = long(np.ones((1, 9)), range(9)).assign(id=["a b"] * 4 + ["a\xa0b", "a\tb", "a b\0"] + ["a b"] * 2)
    assert read(frame).panel.names.tolist() == ["a b"]


def test_names_that_differ_in_case_are_two_series_if_they_share_a_time():
    frame = long(np.ones((2, 30)), range(30)).assign(id=["aB"] * 30 + ["Ab"] * 30).drop(range(30, 57))
    assert read(frame).panel.names.tolist() == ["Ab", "aB"]


def test_a_future_may_spell_a_series_in_its_own_way():
    history = long(np.ones((2, 9)), range(9), price=np.arange(9.0)).assign(id=["007"] * 9 + ["East"] * 9)
    layout = Forecaster("t", 1, series="id", known="price")._layout(history, "y")
    reading = layout.read(layout.table(history), pd.DataFrame({"id": ["7", "EAST"], "t": 9, "price": 1.0}), 1)
    assert reading.panel.keys["id"].tolist() == ["007", "East"] and reading.is_planned.all()


def test_a_repeat_is_named_before_training():
    frame = long(np.ones((300, 20)), pd.date_range("2024-01-01", periods=20))
    with pytest.raises(InputError, match="series 's299' repeats 2024-01-18"):
        Forecaster("t", 2, series="id").fit(pd.concat([frame, frame[-3:-2]]), "y")


@pytest.mark.parametrize(("period", "usual", "found"), [(7, [7, 12], [7]), (10, [], [10]), (None, [7, 12], [])])
def test_seasons_come_from_the_data(period, usual, found):
    rng = np.random.default_rng(0)
    walks = rng.normal(size=(8, 200)).cumsum(1)
    assert find_seasons(walks + (3 * np.sin(2 * np.pi * np.arange(200) / period) if period else 0), usual) == found


def test_a_peak_stays_at_eight_when_the_clocks_change(monkeypatch):
    monkeypatch.setitem(training._ROWS, "low", 2000)
    hours = pd.date_range("2024-03-20", "2024-11-05", freq="h", tz="Europe/Berlin")
    frame = long(np.random.default_rng(0).poisson(np.where(hours.hour == 8, 60, 5))[None], hours).drop(columns="id")
    with warnings.catch_warnings(action="error", category=TailwiseWarning):
        model = Forecaster("t", 30, **QUICK).fit(frame[hours < "2024-04-08"], "y")
        for end in ("2024-03-30 20:00", "2024-04-01 20:00", "2024-10-26 20:00", "2024-10-28 20:00"):
            is_past = hours <= pd.Timestamp(end, tz=hours.tz)
            forecast = model.forecast(frame[is_past]).to_frame()
            assert list(forecast["t"]) == list(hours[~is_past][:30])
            assert forecast["t"].dt.tz == hours.tz
            assert forecast["t"][forecast["mean"] > 30].dt.hour.tolist() == [8]
