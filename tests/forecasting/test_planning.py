"""From an export of sales to orders and a hierarchy's totals."""

import numpy as np
import pandas as pd
import pytest
from series import QUICK, few_rows, long, sales  # noqa: F401

from tailwise import Forecaster, InputError, TailwiseWarning, backtest, load
from tailwise._data.columns.hints import Hints
from tailwise._forecasting.exports import added_up
from tailwise._series import holidays
from tailwise._series.clock import Clock, read_times

pytestmark = pytest.mark.usefixtures("few_rows")
TABLE = sales(6).drop(columns=["rate", "promo"]).assign(lead=lambda t: 2 + t["id"].str[1].astype(int))
HISTORY = TABLE[TABLE["t"] < "2024-04-22"]


@pytest.fixture(scope="module")
def model():
    return Forecaster("t", 14, series="id", seasons=[7], **QUICK).fit(HISTORY, "y")


def test_a_shorter_horizon_is_the_first_steps(model):
    whole, short = model.forecast(HISTORY).to_frame(), model.forecast(HISTORY, horizon=3)
    pd.testing.assert_frame_equal(short.to_frame(), whole[whole["step"] <= 3].reset_index(drop=True))
    assert short.sample(5).shape == (5, 18) and short.total().mean() == pytest.approx(short.dist.mean().sum())
    with pytest.raises(InputError, match="fitted horizon, 14"):
        model.forecast(HISTORY, horizon=15)


def test_totals_over_a_range_and_over_each_items_lead_time(model):
    forecast = model.forecast(HISTORY)
    means, paths = forecast.dist.mean().reshape(6, 14), forecast.sample(4000, 0).reshape(-1, 6, 14)
    for steps, own in (("lead", slice(5)), ((8, 14), slice(7, 14))):
        total = forecast.total(by="id", steps=steps)["s3"]
        assert total.mean() == pytest.approx(means[3, own].sum())
        assert total.ppf(0.9) == pytest.approx(np.quantile(paths[:, 3, own].sum(1), 0.9), rel=0.03)
    with pytest.raises(InputError, match="from 1 to the horizon, 3"):
        model.forecast(HISTORY, horizon=3).total(steps="lead")


def test_a_hierarchy_adds_up_by_week(model):
    forecast = model.forecast(HISTORY)
    found = forecast.aggregate([[], ["store"], ["store", "id"]], freq="W", quantiles=[0.9])
    assert list(found)[:5] == ["store", "id", "t", "step", "steps"] and len(found) == 2 * (1 + 2 + 6)
    by_level = found.groupby([found[["store", "id"]].notna().sum(axis=1), "t"])["mean"].sum().unstack()
    np.testing.assert_allclose(by_level, [forecast.dist.mean().reshape(6, 2, 7).sum((0, 2))] * 3)
    assert found["t"][1] == pd.Timestamp("2024-04-29") and (found["steps"] == 7).all()
    assert found["q0.9"][1] == pytest.approx(forecast.total(steps=(8, 14)).ppf(0.9), rel=0.02)
    assert found["q0.9"][0] < found["q0.9"][6::2].sum()


def test_a_backtest_with_no_refit_gives_the_models_own_forecasts(model):
    found = backtest(model, TABLE, "y", windows=1, refit=False).to_frame()
    np.testing.assert_array_equal(found["mean"], model.forecast(HISTORY).to_frame()["mean"])
    np.testing.assert_array_equal(found["actual"], TABLE["y"][TABLE["t"] >= "2024-04-22"])
    with pytest.warns(TailwiseWarning, match="trained on labels up to 2024-04-21"):
        backtest(model, TABLE, "y", windows=2, refit=False)


def test_an_explanation_adds_up_and_names_the_season(model):
    forecast = model.forecast(HISTORY)
    why = forecast.explain()
    assert list(why) == ["id", "t", "step", "base", "level", "trend", "season 7", "other", "mean"]
    np.testing.assert_allclose(why.loc[:, "base":"other"].sum(axis=1), forecast.dist.mean())
    sums = why.groupby(why["t"].dt.day_of_week == 5)[["base", "season 7"]].mean()
    usual = np.geomspace(8, 40, 6).mean() * 1.24  # with its promotions
    assert sums["season 7"].diff().iloc[1] == pytest.approx(usual, rel=0.25)
    assert sums.sum(axis=1)[False] == pytest.approx(usual, rel=0.2)


@pytest.fixture(scope="module")
def shops():
    """Large ones sell five times as much. Each takes three days to catch on, and all are shut on Sundays."""
    rng = np.random.default_rng(0)
    days = pd.date_range("2024-01-01", periods=77)
    size = np.array(["small", "large"] * 20)[:, None]
    ages = np.arange(77) - np.append(rng.integers(0, 50, 36), [70, 70, 72, 72])[:, None]
    hours = np.array([8, 8, 8, 8, 8, 4, 0])[days.day_of_week]
    rate = np.where(size == "large", 10, 2) * rng.lognormal(0, 0.15, (40, 1)) * hours * np.where(ages < 3, 0.4, 1)
    table = long(rng.poisson(rate), days, size=size, hours=hours, rate=rate)[ages.ravel() >= 0]
    history, future = table[table["t"] < days[70]].drop(columns="rate"), table[table["t"] >= days[70]]
    return Forecaster("t", 7, series="id", exposure="hours", **QUICK).fit(history, "y"), history, future


@pytest.mark.filterwarnings("ignore:.*new products")
def test_a_day_that_is_shut_teaches_nothing_and_sells_nothing(shops):
    model, history, future = shops
    forecast = model.forecast(history, future)
    found = forecast.to_frame([0.999]).merge(future)
    is_shut = found["hours"] == 0
    assert not found.loc[is_shut, ["mean", "sd", "q0.999"]].any(axis=None)
    assert not forecast.sample(9)[:, 6::7].any()
    assert found["mean"].sum() == pytest.approx(found["rate"].sum(), rel=0.05)
    with pytest.raises(InputError, match="means shut, but 'hours' is 0 and 'y' is 3"):
        model.forecast(history.assign(y=history["y"].replace(0, 3)), future)


def test_a_new_product_begins_as_like_ones_did(shops):
    model, history, future = shops
    with pytest.warns(TailwiseWarning, match="4 of 40 series have no history"):
        forecast = model.forecast(history, future)
    found = forecast.to_frame().merge(future, how="left")[-28:]
    assert found["mean"][found["rate"].isna()].tolist() == [0] * 4  # before their first rows
    found = found[found["rate"] > 0]
    assert np.abs(np.log(found["mean"] / found["rate"])).mean() < 0.25
    assert found["y"].between(found["lower"], found["upper"]).mean() > 0.8
    total = forecast.total(by="id")["s37"]
    assert total.std() > 1.3 * np.sqrt(forecast.dist.var()[37 * 7 : 38 * 7].sum())  # its level is uncertain throughout
    assert set(forecast.total(by="size")) == {"small", "large"}


def test_holidays_by_day_week_and_month():
    days = pd.date_range("2024-03-28", "2024-04-02")  # Good Friday and Easter Monday
    assert holidays.counts("GB-ENG", days, 1).tolist() == [[0, 1, 0, 0, 1, 0], [1, 0, 0, 1, 0, 0], [0, 0, 1, 0, 0, 1]]
    assert holidays.counts("GB-ENG", pd.date_range("2024-03-18", periods=4, freq="7D"), 7)[0].tolist() == [0, 1, 1, 0]
    for freq in ("MS", "ME"):
        assert holidays.counts("GB-ENG", pd.date_range("2024-03-01", periods=4, freq=freq), 30.4)[0].tolist() == [
            1,
            1,
            2,
            0,
        ]
    with pytest.raises(InputError, match="none for 'Narnia'"):
        holidays.counts("Narnia", days, 1)


@pytest.mark.slow
def test_a_moving_holiday_is_learned_for_each_country(tmp_path):
    days = pd.date_range("2023-01-01", "2024-03-31")
    countries = np.array(["DE", "US"])[:, None]
    marks = np.array([holidays.counts(country, days, 1) for country in countries[:, 0]]).clip(max=1)
    rate = 100 * np.where(marks[:, 0], 0.2, np.where(marks[:, 1], 1.6, 1))
    table = long(np.random.default_rng(0).poisson(rate), days, country=countries)
    history = table[table["t"] < "2024-03-27"]
    Forecaster("t", 3, series="id", holidays="country", method="auto+training(epochs=8)", **QUICK).fit(
        history, "y"
    ).save(tmp_path / "m")
    means = load(tmp_path / "m").forecast(history).dist.mean()
    assert means[:6] == pytest.approx([100, 160, 20, 100, 100, 100], rel=0.3)


def test_order_lines_are_added_up(run):
    rng = np.random.default_rng(0)
    when = pd.Timestamp("2024-01-03") + pd.to_timedelta(rng.integers(24 * 150, size=3000), "h")
    lines = pd.DataFrame(
        {"when": when, "sku": rng.choice(["a", "b"], 3000), "units": 2, "price": rng.uniform(size=3000)}
    )
    lines.to_csv("lines.csv", index=False)
    words = ["forecast", "lines.csv", "--target", "units", "--time", "when", "--series", "sku", "--horizon", 3]
    words += ["--effort", "low", "--out", "f.csv"]
    assert "--sum" in run(*words)[2]
    status, _, said = run(*words, "--sum", "--freq", "W", "--save", "m")
    found = pd.read_csv("f.csv")
    assert status == 0 and "2024-01-01 and 2024-05-27" in said and found["when"][0] == "2024-05-27"
    assert found["mean"].mean() == pytest.approx(140, rel=0.1)
    assert (
        run("forecast", "lines.csv", "--sum", "--model", "m", "--horizon", 2, "--steps", "2-2", "--out", "t.csv")[0]
        == 0
    )
    np.testing.assert_allclose(pd.read_csv("t.csv")["mean"], found["mean"][found["step"] == 2], rtol=1e-5)
    assert run("backtest", "lines.csv", "--sum", "--model", "m", "--windows", 1, "--out", "b.csv")[0] == 0
    assert pd.read_csv("b.csv")["actual"].sum() == 2 * ((when >= "2024-05-06") & (when < "2024-05-27")).sum()


def test_other_numbers_are_averaged_however_they_are_written():
    lines = pd.DataFrame(
        {"day": [1, 1, 2], "units": [1, 2, 4], "price": ["1,50", "1.002,50", "3,25"], "note": list("abc")}
    )
    found = added_up(lines.astype({"price": "string"}), "day", [], ["units"], None)
    assert found.to_dict("list") == {"day": [1, 2], "units": [3, 4], "price": [502, 3.25], "note": ["b", "c"]}


@pytest.mark.filterwarnings("ignore:the rows cover only a part")
@pytest.mark.parametrize(
    ("stamps", "first", "last", "freq", "sums"),
    [
        ("MS", "2024-01-01", "2024-05-01", "M", [1] * 5),
        ("ME", "2024-02-01", "2024-12-31", "Q", [3] * 3),
        ("B", "2024-01-03", "2024-01-26", "W", [5] * 3),
        ("B", "2024-06-03", "2024-07-29", "M", [20]),
    ],
)
def test_only_a_period_that_lacks_rows_is_left_out(stamps, first, last, freq, sums):
    lines = pd.DataFrame({"day": pd.date_range(first, last, freq=stamps), "units": 1})
    assert added_up(lines, "day", [], ["units"], freq)["units"].tolist() == sums


def test_a_period_is_censored_if_any_of_its_lines_is():
    lines = pd.DataFrame({"day": [1, 1, 2], "units": [1, 2, 4], "out": ["yes", "no", "no"]})
    assert added_up(lines, "day", [], ["units"], None, "out")["out"].tolist() == [1, 0]


def test_totals_join_the_spellings_of_a_static_column(model):
    history = HISTORY.assign(store=HISTORY["store"].mask(HISTORY.index == HISTORY.index[-1], "south "))
    assert list(model.forecast(history).total(by="store", steps=1)) == ["north", "south"]


def test_a_column_for_each_month(run):
    months = pd.date_range("2021-01-01", periods=30, freq="MS").strftime("%b-%y")
    wide = pd.DataFrame(
        np.random.default_rng(0).poisson([[20], [200]], (2, 30)), pd.Index(["a", "b"], name="sku"), months
    )
    wide.to_csv("wide.csv")
    words = [
        "forecast",
        "wide.csv",
        "--target",
        "units",
        "--time",
        "month",
        "--horizon",
        1,
        "--effort",
        "low",
        "--out",
        "f.csv",
    ]
    assert "--wide" in run(*words)[2] and run(*words, "--wide")[0] == 0
    found = pd.read_csv("f.csv")
    assert found["month"].tolist() == ["2023-07-01"] * 2 and found["mean"].tolist() == pytest.approx([20, 200], rel=0.2)


@pytest.mark.parametrize(
    ("freq", "write"),
    [
        *(("MS", form) for form in ("%b-%y", "%b %Y", "%B %Y", "%m/%Y", "%Y%m", "%Y-%b")),
        ("MS", lambda t: f"{t.year}-{t.month}"),
        ("QS", lambda t: f"{t.year}Q{t.quarter}"),
        ("QS", lambda t: f"Q{t.quarter} {t.year}"),
        ("QS", lambda t: 10 * t.year + t.quarter),
        *(("W-MON", form) for form in ("%G-W%V", "%G%V")),
        *(("D", form) for form in ("%y-%m-%d", "%Y%m%d", "%d/%m/%y")),
        *((freq, lambda t: (t - pd.Timestamp("1899-12-30")) / pd.Timedelta(days=1)) for freq in ("D", "h")),
    ],
)
def test_periods_as_people_write_them(freq, write):
    times = pd.date_range("2019-11-01", periods=40, freq=freq)
    written = pd.Series(times.strftime(write) if isinstance(write, str) else list(map(write, times)), name="t")
    assert read_times(written, Hints(), None)[0].tolist() == times.tolist()


@pytest.mark.parametrize("freq", ["M", "Q", "Y"])
def test_periods_take_their_own_freq(freq):
    times = read_times(pd.Series(pd.period_range("2000", periods=9, freq=freq)), Hints(), None)[0]
    assert Clock.fit(times, freq, "t", False).positions(times, "t")[0].tolist() == list(range(9))


@pytest.mark.parametrize(
    ("zone", "freq", "last"), [("America/Santiago", "D", "2023-09-01"), ("Europe/Berlin", "2h", "2024-03-30 22:00")]
)
def test_a_horizon_across_a_skipped_hour(zone, freq, last):
    times = pd.date_range(end=last, periods=30, freq=freq).tz_localize(zone)
    history = long([np.arange(30)], times)
    layout = Forecaster("t", 4)._layout(history, "y")
    reading = layout.read(layout.table(history), None, 4)
    assert reading.positions.tolist() == [30, 31, 32, 33]
