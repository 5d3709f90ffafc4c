import json

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from tables import QUICK, amounts

import tailwise
from tailwise import Compound, CountRegressor, InputError, Regressor, monitor
from tailwise._monitoring.tally import normal_scores


@pytest.fixture(scope="module")
def model():
    return Regressor(**QUICK).fit(*amounts(2000))


def months(n_months=6, size=300, seed=1):
    X, y = amounts(n_months * size, seed)
    month = np.arange(len(X)) // size
    days = pd.to_timedelta(np.random.default_rng(seed).integers(28, size=len(X)), "D")
    return X.assign(date=pd.date_range("2024-01-01", periods=n_months, freq="MS")[month] + days), y, month


def raised(found):
    return {(alarm.period, alarm.group, alarm.check) for alarm in found.alarms}


@pytest.mark.parametrize("ends", [(0, 0.9), (0.2, 0.3), (0.97, 1), (0.4, 0.4 + 1e-9)])
def test_a_normal_score_is_the_mean_between_two_quantiles(ends):
    expected = integrate.quad(stats.norm.ppf, *ends)[0] / (ends[1] - ends[0])
    assert normal_scores(*np.array(ends)[:, None]) == pytest.approx(expected, 1e-6)


def test_each_period_has_the_figures_of_its_own_rows(model):
    X, y, month = months()
    found = monitor(model, X, y, by="kind")
    assert found.alarms == []
    table = found.to_frame()
    for group, rows in ((None, month == 2), ("u", (month == 2) & (X["kind"] == "u"))):
        own = table[(table["period"] == "2024-03") & table["group"].isin([group])].iloc[0]
        scores = tailwise.evaluate(model, X[rows], y[rows]).to_dict()
        assert own["rows"] == rows.sum()
        assert own[["balance", "crps", "coverage"]].tolist() == pytest.approx(
            [scores["balance"], scores["crps"], scores["pit_coverage"]["0.9"]]
        )


def test_an_alarm_starts_and_ends_with_its_cause_and_reads_no_later_period(model):
    X, y, month = months()
    y = y * np.where(np.isin(month, [2, 3]), 1.2, 1)
    found = monitor(model, X, y)
    assert {alarm.period for alarm in found.alarms} == {"2024-03", "2024-04"}
    assert "higher" in found.alarms[0].message
    assert monitor(model, X[month < 3], y[month < 3]).alarms == [one for one in found.alarms if one.period == "2024-03"]
    order = np.random.default_rng(0).permutation(len(y))
    assert raised(monitor(model, X.iloc[order], y[order])) == raised(found)


def test_changes_that_cancel_are_found_by_group(model):
    X, y, month = months()
    y = y * np.where(month == 5, X["kind"].map({"u": 1.0, "v": 1.25, "w": 0.8}), 1)
    assert {group for _, group, check in raised(monitor(model, X, y, by="kind")) if check == "shift"} == {"v", "w"}


def test_a_wider_spread_and_a_longer_tail(model):
    X, y, month = months(size=600)
    rng = np.random.default_rng(0)
    y = y * np.exp((month == 1) * rng.normal(0, 0.3, len(y)) + 2 * (month == 4) * (rng.random(len(y)) < 0.06))
    assert {("2024-02", None, "coverage"), ("2024-05", None, "tail")} <= raised(monitor(model, X, y))


def test_rows_of_a_day_that_go_together_raise_no_alarm(model):
    X, y, _ = months(12, 600)
    of_days = np.random.default_rng(0).normal(0, 0.1, 400)[pd.factorize(X["date"])[0]]
    assert not {check for *_, check in raised(monitor(model, X, y * np.exp(of_days)))} & {"shift", "balance"}


def test_without_labels(model):
    X, _, month = months()
    X.loc[month == 1, "b"] += 4
    X.loc[(month == 3) & (X["kind"] == "w"), "kind"] = "new"
    X.loc[month == 5, "a"] = np.nan
    found = monitor(model, X)
    assert {("2024-02", None, "strange"), ("2024-04", None, "unseen"), ("2024-06", None, "missing")} <= raised(found)
    assert found.to_frame()["moved"].tolist() == ["", "b", "", "kind", "", "a"]
    assert found.to_frame()["balance"].isna().all()


def test_the_latest_labels_may_be_missing(model):
    X, y, month = months()
    table = monitor(model, X, np.where(month == 5, np.nan, y)).to_frame()
    assert table[["rows", "labels"]].to_numpy().tolist() == [[300, 300]] * 5 + [[300, 0]]


def test_a_later_date_is_not_strange():
    X, y, _ = months(6, 200)
    model = Regressor("log_normal+linear").fit(X, y)
    later = months(4, 300, 2)[0]
    assert monitor(model, later.assign(date=later["date"] + pd.Timedelta(days=500))).alarms == []


def test_censored_labels():
    X, y, month = months(8, 500)
    y = y * np.where(month == 7, 1.15, 1)
    end = np.random.default_rng(0).uniform(0.5, 4, len(y))
    X["open"] = y > end
    y = np.minimum(y, end)
    model = Regressor(censored="open", **QUICK).fit(X[month < 4].drop(columns="date"), y[month < 4])
    found = monitor(model, X[month >= 4], y[month >= 4])
    assert {alarm.period for alarm in found.alarms} == {"2024-08"}
    assert found.to_frame()["balance"].isna().all()


def test_a_compound():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.normal(size=3000)})
    frequency = CountRegressor("poisson+linear").fit(X, rng.poisson(1, 3000))
    cost = Compound(frequency, Regressor("gamma+linear").fit(X, rng.gamma(2, 50, 3000)))
    later = X[:400].assign(month=np.repeat([1, 2], 200))
    found = monitor(cost, later, rng.gamma(2 * rng.poisson(later["month"]), 50), time="month")
    assert {alarm.period for alarm in found.alarms} == {"2"}


@pytest.mark.parametrize(("freq", "first"), [("W", "2024-01-01"), ("quarterly", "2024Q1"), ("MS", "2024-01")])
def test_periods(model, freq, first):
    X = months(2, 100)[0]
    for dates in (X["date"], X["date"].dt.strftime("%d/%m/%Y"), X["date"].dt.tz_localize("Asia/Tokyo")):
        assert monitor(model, X.assign(date=dates), freq=freq).to_frame()["period"][0] == first


def test_bad_input(model):
    X, y, _ = months(2, 100)
    for given, message in (({"freq": "x"}, "freq must"), ({"time": "when"}, "no column 'when'"), ({"by": "z"}, "'z'")):
        with pytest.raises(InputError, match=message):
            monitor(model, X, y, **given)
    with pytest.raises(InputError, match="empty"):
        monitor(model, X.assign(date=X["date"].mask(X.index == 3)), y)
    with pytest.raises(InputError, match="5,000 periods"):
        monitor(model, amounts(5001)[0].assign(date=range(5001)))


def test_the_command_exits_with_3_on_an_alarm(model, run):
    X, y, month = months(3)
    model.save("m")
    X.assign(y=y).to_csv("same.csv", index=False)
    X.assign(y=y * (1 + (month == 2))).to_csv("risen.csv", index=False)
    X.to_csv("bare.csv", index=False)
    for table in ("same.csv", "bare.csv"):
        status, printed, _ = run("monitor", "m", table, "--time", "date")
        assert (status, "No alarm" in printed) == (0, True)
    status, printed, _ = run("monitor", "m", "risen.csv", "--time", "date", "--json")
    assert (status, json.loads(printed)["alarms"][0]["period"]) == (3, "2024-03")
