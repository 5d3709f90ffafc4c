"""Small and wide tables, against scikit-learn's linear models and the textbook's intervals."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import Lasso, LinearRegression, PoissonRegressor

from tailwise import CountRegressor, InputError, Regressor, metrics
from tailwise._math.shrinkage import ShrinkageRegression
from tailwise._math.working_residuals import working_residuals

QUICK = {"effort": "low", "random_state": 0}


def rmse(predicted, truth):
    return np.sqrt(np.mean((predicted - truth) ** 2))


@pytest.mark.parametrize("n", [20, 50, 200])
@pytest.mark.parametrize("is_count", [False, True])
@pytest.mark.slow
def test_a_small_linear_table_is_fitted_about_as_well_as_by_the_right_model(n, is_count):
    errors = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(n + 500, 4))
        mean = np.exp(1.5 + X @ [0.5, -0.4, 0.3, 0.2]) if is_count else X @ [2, -1, 1, 0.5]
        y = rng.poisson(mean) if is_count else rng.normal(mean)
        ours = (CountRegressor if is_count else Regressor)("linear" if seed else "auto", **QUICK).fit(X[:n], y[:n])
        peer = (PoissonRegressor(alpha=0) if is_count else LinearRegression()).fit(X[:n], y[:n])
        errors.append([rmse(ours.predict(X[n:], point="mean"), mean[n:]), rmse(peer.predict(X[n:]), mean[n:])])
    assert np.divide(*np.mean(errors, 0)) < 1.2


@pytest.mark.parametrize("n_real", [0, 3])
@pytest.mark.slow
def test_a_thousand_columns_on_two_hundred_rows(n_real):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 1000))
    mean = X[:, :n_real].sum(1)
    y = rng.normal(mean)
    model = Regressor(**QUICK).fit(X[:200], y[:200])
    distribution = model.predict_dist(X[200:])
    held = model._model.held_out
    assert (np.abs(metrics.pit(y[200:], distribution) - 0.5) < 0.45).mean() == pytest.approx(0.9, abs=0.04)
    if n_real:
        assert rmse(distribution.mean(), mean[200:]) < rmse(
            Lasso(0.15).fit(X[:200], y[:200]).predict(X[200:]), mean[200:]
        )
    else:
        assert held.crps > 0.98 * held.baseline_crps


def test_the_network_claims_no_skill_on_noise_either():
    rng = np.random.default_rng(0)
    model = Regressor("logistic+trees", **QUICK).fit(rng.normal(size=(200, 500)), rng.normal(size=200))
    assert model._model.held_out.crps > 0.97 * model._model.held_out.baseline_crps


def test_a_curve_is_left_to_the_network():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 2))
    assert "linear" not in Regressor(**QUICK).fit(X, rng.normal(X[:, 0] + X[:, 1] ** 2, 0.5)).method_


def test_its_doubt_is_that_of_least_squares():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3)) @ [[1, 0.8, 0], [0, 0.6, 0], [0, 0, 1]]
    y = rng.normal(X @ [9, -8, 7])
    noise = np.sum((y - LinearRegression().fit(X, y).predict(X)) ** 2) / 56
    new = 10 * rng.normal(size=(20, 3))
    expected = noise * np.einsum("ij,jk,ik->i", new - X.mean(0), np.linalg.inv(59 * np.cov(X.T)), new - X.mean(0))
    model = Regressor("linear", random_state=0).fit(X, y)
    np.testing.assert_allclose(model.predict_uncertainty(new).epistemic, expected, rtol=0.05)


@pytest.mark.parametrize("n", [80, 400])
def test_the_posterior_is_the_textbook_one_with_fewer_rows_than_columns_or_more(n):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 120))
    y = rng.normal(X @ rng.normal(size=120) / 6)
    regression = ShrinkageRegression(120, y.std())
    regression.observe(X, y, np.ones(n), n)
    for _ in range(5):
        regression.step()
    X = X - X.mean(0)
    covariance = np.linalg.inv(X.T @ X / regression._noise + np.diag(regression._site_precision))
    mean = covariance @ (X.T @ y / regression._noise + regression._site_precision * regression._site_mean)
    draws = regression.draws(rng)
    assert np.square(draws).sum() == pytest.approx(np.trace(covariance), rel=0.06)
    assert np.square(X @ draws).sum() == pytest.approx(np.trace(X @ covariance @ X.T), rel=0.06)
    regression.step()
    np.testing.assert_allclose(regression.coefficients, mean, atol=1e-8)


@pytest.mark.parametrize(("noise", "information"), [(stats.norm(), 1), (stats.loggamma(2), 2), (stats.t(3), 2 / 3)])
def test_working_residuals_have_the_least_variance_that_the_noise_allows(noise, information):
    residuals = noise.ppf((np.arange(2000) + 0.5) / 2000) - noise.mean()
    assert working_residuals(residuals, np.ones(2000)).var() == pytest.approx(1 / information, rel=0.04)


def test_levels_gaps_and_exposure_enter_a_poisson_regression():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"x": rng.normal(size=2000), "g": rng.choice(list("abc"), 2000), "years": rng.uniform(0.1, 5, 2000)}
    )
    X.loc[:399, "x"] = np.nan
    mean = X.years * np.exp((0.5 * X.x).fillna(1) + X.g.map({"a": 0, "b": 1, "c": -1}))
    model = CountRegressor("poisson+linear", exposure="years", random_state=0).fit(X, rng.poisson(mean))
    assert np.abs(np.log(model.predict(X, point="mean") / mean)).mean() < 0.04
    assert np.isfinite(model.predict_interval(X[:2].assign(x=1e100, g="new"))).all()


def test_noise_that_grows_with_a_column_is_followed():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    model = Regressor("linear", random_state=0).fit(X, rng.normal(X[:, 0], np.exp(X[:, 1] / 2)))
    np.testing.assert_allclose(model.predict_dist([[0, -1, 0], [0, 1, 0]]).std(), np.exp([-0.5, 0.5]), rtol=0.15)


@pytest.mark.parametrize(("method", "reason"), [("l1+linear", "no linear form"), ("linear+trees", "no trees")])
def test_what_a_linear_model_cannot_do_is_refused(method, reason):
    with pytest.raises(InputError, match=reason):
        Regressor(method).fit(np.sin(np.arange(10.0))[:, None], np.arange(10.0))
