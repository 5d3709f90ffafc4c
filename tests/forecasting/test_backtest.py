"""Backtests, the two commands, and a pretrained forecaster."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import torch
from series import QUICK, few_rows, long, sales  # noqa: F401

import tailwise
from tailwise import Forecaster, InputError, TailwiseWarning, backtest
from tailwise._forecasting import baselines, ets
from tailwise._series import kernels, pretrained
from tailwise._series.requests import Requests

pytestmark = pytest.mark.usefixtures("few_rows")
TABLE = sales(6, 98).drop(columns="rate")
FLAGS = ["--target", "y", "--time", "t", "--series", "id", "--horizon", 7, "--effort", "low", "--members", 2]
MODEL = Forecaster("t", 7, series="id", known="promo", **QUICK)


@pytest.fixture(scope="module")
def result():
    return backtest(MODEL, TABLE, "y", windows=1)


def test_a_window_knows_nothing_of_its_future(result):
    is_later = TABLE["t"] > "2024-03-31"
    changed = TABLE.assign(y=TABLE["y"].mask(is_later, 100.5 * TABLE["y"]), store=TABLE["store"].mask(is_later, "new"))
    frames = [one._windows[0].forecast.to_frame() for one in (result, backtest(MODEL, changed, "y", windows=1))]
    pd.testing.assert_frame_equal(*frames, check_exact=True)
    assert not hasattr(MODEL, "freq_")


def test_the_scores_are_those_of_the_forecasts(result):
    forecast = result._windows[0].forecast
    rows = forecast.to_frame().merge(TABLE)
    scores = json.loads(json.dumps(result.to_dict()))
    assert (scores["rows"], scores["season"], list(scores["by_window"])) == (42, 7, ["2024-03-31"])
    assert scores["crps"] == pytest.approx(forecast.dist.crps(rows["y"]).mean())
    assert scores["bias"] == pytest.approx(rows["mean"].sum() / rows["y"].sum() - 1)
    past = TABLE[TABLE["t"] <= "2024-03-31"].groupby("id").tail(60)
    units = past.groupby("id")["y"].diff(7).abs().groupby(past["id"]).mean()
    assert scores["mase"] == pytest.approx(((rows["median"] - rows["y"]).abs() / rows["id"].map(units)).mean())
    assert scores["crps"] < 0.65 * min(one["crps"] for one in scores["baselines"].values())
    assert scores["totals"]["count"] == 6
    assert "less error than" in str(result)


def test_the_baselines():
    recent = np.array([[1.0, 2, 3, 1, 2, 3, 1, np.nan, 3]])
    np.testing.assert_array_equal(np.unique(baselines.seasonal_naive(recent, 3, 4), axis=1), [[1], [2], [3], [1]])
    assert baselines.recent_quantiles(recent, 3, 2).mean(1) == pytest.approx([2, 2], abs=0.03)


def test_ets_is_statsmodels():
    from statsmodels.tsa.exponential_smoothing.ets import ETSModel

    rng = np.random.default_rng(0)
    y = pd.Series(rng.normal(0.3, 1, 40).cumsum() + np.tile([3, -1, 0, -2], 10))
    settings = np.array([[0.5, 0.1, 0.2, 0.9]])
    states, squares = kernels.holt_winters(y.to_numpy()[None].copy(), np.array([[1, 0.2, 2, 0, -1, -1]]), settings)
    means, deviations = ets.forecast(ets.Fit(np.zeros(1), states, settings, squares / 40), 9)
    starts = {"initial_level": 1, "initial_trend": 0.2, "initial_seasonal": [2, 0, -1, -1]}
    model = ETSModel(y, "add", "add", True, "add", 4, initialization_method="known", **starts)
    expected = model.smooth(settings[0]).get_prediction(40, 48)
    np.testing.assert_allclose([means[0], deviations[0] ** 2], [expected.predicted_mean, expected.forecast_variance])


def test_ets_finds_each_series_own_form():
    steps = np.arange(56)
    pattern = np.tile([1.3, 0.8, 1, 0.9], 14)
    truth = np.array([np.full(56, 50), 40 - 2 * steps, 20 * 1.04**steps * pattern])
    recent = truth[:, :48] + np.random.default_rng(0).normal(0, 0.2, (3, 48))
    recent[1, :9] = np.nan
    medians = np.median(baselines.exponential_smoothing(recent, 4, 8), 1)
    np.testing.assert_allclose(medians, truth[:, 48:].ravel(), rtol=0.03)


def test_windows_stay_apart_where_a_slow_mover_has_no_rows():
    days = pd.date_range("2024-01-01", periods=60)
    sold = pd.DataFrame({"t": days, "y": 1 + np.arange(60) % 3}).iloc[[*range(0, 38, 2), 59]]
    scores = backtest(Forecaster("t", 5, freq="D", gaps="zero", **QUICK), sold, "y", windows=2).to_dict()
    assert (scores["rows"], list(scores["by_window"])) == (10, ["2024-02-19", "2024-02-24"])


def test_too_many_windows():
    with pytest.raises(InputError, match="fewer windows"):
        backtest(MODEL, TABLE, "y", windows=14)


def test_from_a_sales_file_to_an_order(run, result):
    is_past = TABLE["t"] <= "2024-03-31"
    TABLE[is_past].sample(frac=1, random_state=0).to_csv("sales.csv", index=False)
    TABLE[~is_past].drop(columns="y").to_csv("plan.csv", index=False)
    given = ["sales.csv", "--future", "plan.csv"]
    status, printed, _ = run("forecast", *given, *FLAGS, "--quantiles", 0.95, "--out", "f.csv", "--save", "m")
    assert status == 0 and "Known:      promo\nStatic:     store\n" in printed
    wanted = result._windows[0].forecast
    pd.testing.assert_frame_equal(pd.read_csv("f.csv", parse_dates=["t"]), wanted.to_frame([0.95]), check_dtype=False)
    assert run("forecast", *given, "--model", "m", "--steps", 4, "--quantiles", 0.95, "--out", "o.csv")[0] == 0
    orders = {name: total.ppf(0.95) for name, total in wanted.total("id", 4).items()}
    assert pd.read_csv("o.csv", index_col="id")["q0.95"].to_dict() == orders
    assert json.loads(run("inspect", "m", "--json")[1])["seasons"] == [7]
    for words, cause in [
        (["forecast", *given, "--model", "m", "--horizon", 9, "--out", "x.csv"], "fitted with --horizon as 7"),
        (["forecast", *given, "--model", "m", "--out", "plan.csv"], "would be overwritten"),
        (["forecast", "sales.csv", *FLAGS, "--known", "promo", "--out", "x.csv"], "future must give 'promo'"),
        (["forecast", "sales.csv", "--out", "x.csv"], "--target is missing"),
        (["predict", "m", "sales.csv", "--out", "x.csv"], "is a forecaster"),
        (["export", "m", "--out", "x.onnx"], "is a forecaster"),
    ]:
        status, _, error = run(*words)
        assert status == 2 and cause in error


@pytest.fixture(scope="module")
def tiny_chronos(tmp_path_factory):
    chronos = pytest.importorskip("chronos.chronos2")
    patches = {"input_patch_size": 16, "input_patch_stride": 16, "output_patch_size": 16, "max_output_patches": 4}
    own = patches | {"context_length": 64, "quantiles": pretrained.DECILES, "use_reg_token": True}
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    config = chronos.Chronos2CoreConfig(**sizes, chronos_config=own, chronos_pipeline_class="Chronos2Pipeline")
    folder = tmp_path_factory.mktemp("chronos")
    torch.manual_seed(0)
    chronos.Chronos2Model(config).save_pretrained(folder)
    return folder


def test_a_pretrained_forecaster_gets_categories_as_such_and_no_censored_label(monkeypatch):
    tasks = []

    def predict_quantiles(inputs, n_steps, levels, batch_size):
        tasks.extend(inputs)
        return [torch.zeros(1, n_steps, len(levels))] * len(inputs), None

    monkeypatch.setattr(pretrained, "open_pipeline", lambda *_: SimpleNamespace(predict_quantiles=predict_quantiles))
    table = long([np.arange(32.0)], range(32), event=list("abcdefgh") * 4, out=np.arange(32) == 5)
    layout = Forecaster("t", 2, known="event", censored="out")._layout(table, "y")
    panel = layout.read(layout.table(table), None, 2).panel
    requests = Requests.next_steps(np.array([0]), np.array([29]), 30, 2)
    pretrained.Guide(SimpleNamespace(name=""), 1.0).centres(panel, layout, requests, None, lambda *_: None)
    past, coming = (tasks[0][key]["event"] for key in ("past_covariates", "future_covariates"))
    assert past.dtype.kind == "U" and len(set(past)) == 8 and list(coming) == list(past[6:8])
    assert np.flatnonzero(np.isnan(tasks[0]["target"])).tolist() == [5]


@pytest.mark.parametrize("is_right", [True, False])
def test_held_out_windows_decide_how_far_a_pretrained_forecaster_counts(tiny_chronos, monkeypatch, tmp_path, is_right):
    """The real pipeline runs, and its answers are then replaced: by the true means, or by noise."""
    rng = np.random.default_rng(0)
    rate = np.exp(3 + 0.5 * rng.normal(size=(6, 62)))
    table = long(rng.poisson(rate), range(62), price=rng.random(rate.shape), event=rng.choice(["a", "b"], 62))
    history = table[table["t"] < 60]
    centres = pretrained.Guide.centres

    def answer(self, panel, layout, requests, *more):
        assert np.isfinite(centres(self, panel, layout, requests, *more)).all()
        return rate[requests.targets] if is_right else 400 * rng.random(len(requests.leads)) ** 8

    monkeypatch.setattr(pretrained.Guide, "centres", answer)
    model = Forecaster("t", 2, series="id", known=["price", "event"], encoder=tiny_chronos, **QUICK)
    if not is_right:
        with pytest.warns(TailwiseWarning, match="is not used"):
            assert model.fit(history, "y").encoder_weight_ == 0
        return
    model.fit(history, "y").save(tmp_path / "m")
    dist = tailwise.load(tmp_path / "m").forecast(history, table).dist
    assert model.encoder_weight_ >= 0.7 and dist.discrete
    assert np.abs(np.log(dist.mean() / rate[:, 60:].ravel())).mean() < 0.17
