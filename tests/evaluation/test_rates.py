"""`evaluate` with an exposure, with weights, and against other predictions."""

import json

import numpy as np
import pandas as pd
import pytest

from tailwise import CountRegressor, InputError, Regressor, evaluate, metrics, plots
from tailwise._explanation.actual_expected import actual_against_expected


def policies(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(20, 70, n), "noise": rng.normal(size=n), "years": rng.uniform(0.02, 1, n)})
    mean = X["years"] * np.exp(1 - 0.04 * X["age"])
    return X, rng.poisson(mean), mean


@pytest.fixture(scope="module")
def model():
    return CountRegressor("poisson+linear", exposure="years", random_state=0).fit(*policies(4000, 0)[:2])


def test_an_exposure_alone_is_no_skill():
    X, y, _ = policies(8000, 0)
    X = X.drop(columns="age")
    blind = CountRegressor("poisson+linear", exposure="years", random_state=0).fit(X[:4000], y[:4000])
    result = evaluate(blind, X[4000:], y[4000:])
    scores = result.to_dict()
    assert abs(scores["gini"]) < 0.05 and metrics.gini(y[4000:], blind.predict(X[4000:], point="mean")) > 0.3
    assert scores["baseline_crps"] == pytest.approx(scores["crps"], rel=0.01)
    assert "no better than one that ignores the features" in str(result)
    predicted = plots.lift(result).axes[0].lines[0].get_ydata()
    assert np.ptp(predicted) < 0.15 * predicted.mean()


def test_a_small_gain_on_rare_amounts_is_called_a_gain():
    X, n_claims, _ = policies(9000, 1)
    y = np.random.default_rng(0).gamma(n_claims * (np.arange(9000) % 3 == 0), 1000)
    cost = Regressor("gamma+zero_inflated+linear", exposure="years").fit(X[:5000], y[:5000])
    assert "less error than one that ignores the features" in str(evaluate(cost, X[5000:], y[5000:]))


def test_whole_weights_are_repeated_rows(model):
    X, y, mean = policies(400, 1)
    weight = np.arange(400) % 4
    again = np.repeat(np.arange(400), weight)
    X = X.assign(tariff=1.1 * mean**0.5, w=weight)
    weighted = evaluate(model, X, y, sample_weight="w", against="tariff").to_dict()
    repeated = evaluate(model, X.iloc[again], y[again], against=X["tariff"].to_numpy()[again]).to_dict()
    for name in ("crps", "mae", "rmse", "pearson", "coverage", "balance", "deviance", "baseline_deviance", "gini"):
        assert weighted[name] == pytest.approx(repeated[name]), name
    assert weighted["against"]["deviance"] == pytest.approx(repeated["against"]["deviance"])
    assert (weighted["rows"], weighted["effective_rows"]) == (300, pytest.approx(600**2 / 1400))
    assert weighted["tail"]["0.99"]["expected"] == pytest.approx(6**2 / 14)
    scaled = evaluate(model, X, y, sample_weight=1000 * weight).to_dict()
    assert scaled["total"]["z"] == pytest.approx(weighted["total"]["z"])


def test_the_gini_index_of_weighted_rows_is_that_of_repeated_ones():
    rng = np.random.default_rng(0)
    y, prediction, weight = rng.poisson(2, 50), rng.integers(5, size=50), rng.integers(4, size=50)
    assert metrics.gini(y, prediction, weight) == pytest.approx(
        metrics.gini(y.repeat(weight), prediction.repeat(weight))
    )


def test_against_a_flat_tariff_and_against_the_truth(model, run):
    X, y, mean = policies(4000, 2)
    X = X.assign(flat=0.55 * X["years"], truth=mean, y=y, w=1)
    result = evaluate(model, X, y, against="flat")
    rival = result.to_dict()["against"]
    assert rival["gini"] == pytest.approx(0, abs=1e-9) and rival["deviance"] == pytest.approx(
        metrics.deviance(y, X["flat"])
    )
    assert "significantly better than 'flat'" in str(result)
    assert "no significant difference from 'truth'" in str(evaluate(model, X, y, against="truth"))
    ours, theirs, observed = (line.get_ydata() for line in plots.double_lift(result).axes[0].lines)
    np.testing.assert_allclose(theirs, 0.55)
    assert abs(ours - observed).mean() < abs(theirs - observed).mean() / 3
    model.save("m")
    X[:300].to_csv("t.csv", index=False)
    printed = run("evaluate", "m", "t.csv", "--against", "flat", "--weight", "w", "--json")[1]
    assert json.loads(printed)["against"]["name"] == "flat"
    with pytest.raises(InputError, match=r"first: row 3"):
        evaluate(model, X, y, against=X["flat"].mask(X.index == 2))
    with pytest.raises(InputError, match="against"):
        plots.double_lift(evaluate(model, X[:50], y[:50]))


def test_actual_against_expected_shows_a_band_that_is_wrong_and_allows_for_chance(model):
    outside = []
    for seed in range(10):
        X, y, _ = policies(1500, 10 + seed)
        y = np.random.default_rng(seed).poisson(model.predict(X, point="mean") * np.where(X["age"] < 26, 1.5, 1))
        result = evaluate(model, X, y)
        found = actual_against_expected(result._result, "age")
        outside.append(~found["ratio"].between(found["lower"], found["upper"]))
    assert np.mean(outside, 0)[0] == 1 and 0 < np.mean(outside, 0)[2:].mean() < 0.12
    assert len(plots.actual_expected(result, "age").axes[0].patches) == 8
