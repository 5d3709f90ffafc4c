import json
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from series import QUICK, long, sales

import tailwise
from tailwise import Forecaster, InputError, TailwiseWarning
from tailwise.metrics._pit import pit_bounds, pit_within

TABLE = sales(n_days=133)
HISTORY = TABLE[TABLE["t"] < "2024-05-06"].drop(columns="rate")
FUTURE = TABLE[TABLE["t"] >= "2024-05-06"].reset_index(drop=True)
PLAN = FUTURE[["id", "t", "promo"]]
AWKWARD = pd.concat(
    [
        HISTORY,
        *(HISTORY[HISTORY["id"] == "s5"][-size:].assign(id=f"short {size}") for size in (1, 2, 5)),
        HISTORY[HISTORY["id"] == "s0"].assign(id="zeros", y=0),
        HISTORY[HISTORY["id"] == "s0"].assign(id="sevens", y=7),
        HISTORY[HISTORY["id"] == "s0"].assign(id="late")[:-2],
        HISTORY[HISTORY["id"] == "s0"].assign(id="ended", t=lambda own: own["t"] - pd.Timedelta(days=364)),
    ]
)


@pytest.fixture(scope="module")
def model():
    return Forecaster(time="t", series="id", horizon=7, known=["promo"], **QUICK).fit(AWKWARD, "y")


@pytest.fixture(scope="module")
def forecast(model):
    return model.forecast(HISTORY, PLAN)


def test_the_means_are_near_the_truth(model, forecast):
    frame = forecast.to_frame(quantiles=[0.05, 0.95])
    assert list(frame)[:5] == ["id", "t", "step", "prediction", "mean"]
    assert (model.freq_, model.seasons_) == ("D", [7])
    both = frame.merge(FUTURE)
    assert len(both) == 84
    assert np.abs(np.log(both["mean"] / both["rate"])).mean() < 0.08
    np.testing.assert_allclose(frame["mean"], forecast.dist.mean())
    np.testing.assert_allclose(frame["sd"], forecast.dist.std())
    np.testing.assert_array_equal(frame[["q0.05", "q0.95"]], frame[["lower", "upper"]])


def test_a_promotion_triples_its_own_step(model):
    step = (PLAN["t"] - PLAN["t"].min()).dt.days + 1
    plain, promoted = (model.forecast(HISTORY, PLAN.assign(promo=x)).dist.mean() for x in (0, 1 * (step == 3)))
    np.testing.assert_allclose((promoted / plain).reshape(12, 7).mean(0), [1, 1, 3, 1, 1, 1, 1], rtol=0.12)


def test_a_missing_future_row_is_named(model):
    with pytest.raises(InputError, match="no row for series 's1' at 2024-05-08"):
        model.forecast(HISTORY, PLAN.drop(9))
    with pytest.raises(InputError, match="future must give 'promo'"):
        model.forecast(HISTORY)
    with pytest.raises(InputError, match="never blank in training, but it is for series 's0' at 2024-05-07"):
        model.forecast(HISTORY, PLAN.assign(promo=PLAN["promo"].mask(PLAN.index == 1)))


def test_a_plan_in_another_unit_is_named(model):
    with pytest.warns(TailwiseWarning, match="'promo' lay between 0 and 1 in training, but is 100"):
        model.forecast(HISTORY, PLAN.assign(promo=100 * PLAN["promo"]))


def test_rows_after_the_last_label_are_a_future(model, forecast):
    together = pd.concat([HISTORY, FUTURE.drop(columns=["y", "rate"])])
    pd.testing.assert_frame_equal(model.forecast(together).to_frame(), forecast.to_frame())


def test_one_series_does_not_move_another(model, forecast):
    changed = HISTORY.assign(y=HISTORY["y"].where(HISTORY["id"] != "s1", 10**6))
    before, after = forecast.to_frame(), model.forecast(changed, PLAN).to_frame()
    pd.testing.assert_frame_equal(before[before["id"] != "s1"], after[after["id"] != "s1"], rtol=1e-9)
    assert after["mean"][after["id"] == "s1"].min() > 3e5


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_the_order_of_rows_and_the_type_of_ids_do_not_matter(model, forecast, dtype):
    names = {"s0": 9 if dtype is object else "9", "s1": "10", "s2": "b"}
    history, plan = (x[x["id"].isin(names)].sample(frac=1, random_state=0) for x in (HISTORY, PLAN))
    history = history.assign(id=history["id"].map(names).astype(dtype))
    got = model.forecast(history, plan.assign(id=plan["id"].map(names).astype(str))).to_frame()
    wanted = forecast.to_frame()
    for old, new in names.items():
        np.testing.assert_allclose(got["mean"][got["id"] == new], wanted["mean"][wanted["id"] == old], rtol=1e-9)


def test_awkward_series_get_a_sane_forecast_or_are_named(model):
    names = [*AWKWARD["id"].unique(), "new"]
    plan = pd.DataFrame([(name, day, 0) for name in names for day in PLAN["t"].unique()], columns=PLAN.columns)
    with pytest.warns(TailwiseWarning) as caught:
        forecast = model.forecast(AWKWARD, plan)
    assert "2 of 20 series are left out" in str(caught[0].message) and "'late' (2024-05-03)" in str(caught[1].message)
    assert forecast.left_out == {
        "ended": "it ended at 2023-05-07",
        "new": "it has no history, and the future does not give its 'store'",
    }
    frame = forecast.to_frame()
    means = frame.groupby("id")["mean"].median()
    assert means["zeros"] < 0.3 and 6 < means["sevens"] < 8 and 6 < means["late"] < 10
    assert means[["short 1", "short 2", "short 5"]].between(8, 40).all()
    assert np.isfinite(frame.select_dtypes("number")).all(axis=None)
    assert np.isfinite(forecast.dist.crps(np.full(len(frame), 10))).all()


def test_paths_keep_each_step_and_give_the_totals(forecast):
    paths = forecast.sample(3000, random_state=0)
    assert paths.shape == (3000, 84)
    np.testing.assert_array_equal(paths, forecast.sample(3000, random_state=0))
    at = forecast.dist.ppf([[0.1], [0.5], [0.95]])
    np.testing.assert_allclose((paths <= at[:, None]).mean(1), forecast.dist.cdf(at), atol=0.02)
    frame = forecast.to_frame().merge(HISTORY[["id", "store"]].drop_duplicates())
    rows = ((frame["store"] == "north") & (frame["step"] <= 4)).to_numpy()
    total = forecast.total(by="store", steps=4)["north"]
    assert total.mean() == pytest.approx(frame["mean"][rows].sum())
    assert total.ppf(0.95) == pytest.approx(np.quantile(paths[:, rows].sum(1), 0.95), rel=0.01)
    assert list(forecast.total(by=["store", "step"], steps=1)) == [("north", 1), ("south", 1)]
    with pytest.raises(InputError, match="steps must be"):
        forecast.total(steps=8)
    with pytest.raises(InputError, match="no column 'promo'"):
        forecast.total(by="promo")


def test_a_saved_forecaster_answers_alike_and_holds_no_history(model, forecast, tmp_path):
    model.save(tmp_path / "m")
    loaded = tailwise.load(tmp_path / "m")
    assert loaded.get_params() == model.get_params()
    again = loaded.forecast(HISTORY, PLAN)
    pd.testing.assert_frame_equal(again.to_frame(), forecast.to_frame())
    np.testing.assert_array_equal(again.sample(5, 0), forecast.sample(5, 0))
    saved = json.loads(zipfile.ZipFile(tmp_path / "m").read("model.json"))["content"]["items"][1][1]
    assert set(saved) == {
        "@",
        "layout",
        "plan",
        "bounds",
        "model",
        "factors",
        "dependence",
        "guide",
        "last_time",
        "network_share",
        "plain_factors",
    }


@pytest.mark.slow
def test_random_walks_spread_and_add_up_as_they_should():
    walks = np.random.default_rng(0).normal(size=(60, 200)).cumsum(1)
    history = long(walks, range(200))
    forecast = Forecaster("t", 25, series="id", **QUICK).fit(history, "y").forecast(history)
    deviations = forecast.dist.std().reshape(60, 25).mean(0)
    np.testing.assert_allclose(deviations[[0, 8, 24]], [1, 3, 5], rtol=0.15)
    assert np.abs(forecast.dist.mean()[::25] - walks[:, -1]).mean() < 0.3
    sums = [total.std() for total in forecast.total(by="id", steps=10).values()]
    assert np.mean(sums) == pytest.approx(np.sqrt(385), rel=0.12)


@pytest.mark.filterwarnings("ignore:.*rest on the family's shape")
def test_sold_out_days_give_a_forecast_of_demand():
    rng = np.random.default_rng(0)
    demand = rng.poisson(20, (6, 100))
    stock = rng.integers(12, 23, demand.shape)
    history = long(np.minimum(demand, stock), range(100), sold_out=demand >= stock)
    assert history["y"].mean() < 17.5
    model = Forecaster("t", 3, series="id", censored="sold_out", **QUICK).fit(history, "y")
    dist = model.forecast(history).dist
    assert dist.mean().mean() == pytest.approx(20, rel=0.05)
    assert dist.ppf(0.95).mean() == pytest.approx(28, rel=0.12)


@pytest.mark.filterwarnings("ignore:.*Check the unit")
def test_amounts_with_zeros_an_exposure_a_bound_and_a_price_that_only_lowers():
    rng = np.random.default_rng(0)
    hours, price = rng.uniform(0.5, 2, (2, 15, 84))
    size = np.geomspace(1, 30, 15)[:, None] * hours / price
    y = (size * rng.lognormal(0, 0.4, size.shape) * (rng.random(size.shape) < 0.7)).clip(max=60)
    table = long(y, range(84), hours=hours, price=price)
    history, future = table[table["t"] < 80], table[table["t"] >= 80].sort_values(["id", "t"])
    settings = {"known": "price", "decreasing": "price", "exposure": "hours", "bounds": (0, 60)}
    model = Forecaster("t", 4, series="id", **settings, **QUICK).fit(history, "y")
    dist = model.forecast(history, future).dist
    assert dist.cdf(0).mean() == pytest.approx(0.3, abs=0.08)
    assert (dist.ppf(0) == 0).all() and (dist.ppf(1) == 60).all()
    assert pit_within(*pit_bounds(future["y"].to_numpy(), dist), 0.9).mean() > 0.8
    doubled = model.forecast(history, future.assign(hours=2 * future["hours"])).dist
    np.testing.assert_allclose(doubled.mean()[:4], 2 * dist.mean()[:4], rtol=0.01)
    answers = []
    for value in np.geomspace(0.05, 20, 12):
        dist = model.forecast(history, future.assign(price=value)).dist
        answers.append([dist.mean(), *dist.ppf([[0.4], [0.9], [0.999]])])
    assert (np.diff(answers, axis=0) <= 1e-9).all()
    assert np.mean(answers[4][0]) > 1.7 * np.mean(answers[7][0])


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"horizon": 0}, "horizon must be"),
        ({"time": "day"}, "no column 'day'"),
        ({"series": None}, "repeats 2024-01-01"),
        ({"known": "y"}, "two roles"),
        ({"gaps": "zeros"}, "Did you mean 'zero'"),
        ({"decreasing": "promo"}, "only a known column"),
        ({"known": "promo", "decreasing": "promo", "encoder": "amazon/chronos-2"}, "cannot keep to decreasing"),
        ({"bounds": (0, 5)}, "at most 5"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, cause):
    with pytest.raises(InputError, match=cause), warnings.catch_warnings(action="error"):
        Forecaster(**{"time": "t", "horizon": 7, "series": "id"} | settings).fit(HISTORY, "y")


@pytest.mark.parametrize("sizes", [[1], [1, 0.3, 3]])
def test_steady_weekly_sales_get_their_true_mean_and_far_quantile(sizes):
    days = pd.date_range("2024-01-01", periods=140 // len(sizes) + 7)
    rates = np.outer(sizes, np.where(days.day_of_week == 5, 30, 10))
    table = pd.DataFrame({"sku": np.arange(len(sizes)).repeat(len(days) - 7), "date": np.tile(days[:-7], len(sizes))})
    table["units"] = np.random.default_rng(0).poisson(rates[:, :-7]).ravel()
    model = Forecaster(time="date", series="sku", horizon=7, effort="low", random_state=0)
    found = model.fit(table, "units").forecast(table).dist
    truth = stats.poisson(rates[:, -7:].ravel())
    assert found.mean().sum() == pytest.approx(truth.mean().sum(), rel=0.1)
    assert found.ppf(0.999).sum() == pytest.approx(truth.ppf(0.999).sum(), rel=0.4)
