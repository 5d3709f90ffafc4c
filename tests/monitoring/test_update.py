import copy

import numpy as np
import pytest
from models.make import FOLDER
from tables import QUICK, amounts, counts, features, signal

import tailwise
from tailwise import CountRegressor, InputError, Regressor, TailwiseWarning

TEST = features(1000, 9)


@pytest.fixture(scope="module")
def fitted():
    return Regressor(**QUICK).fit(*amounts(2000))


@pytest.fixture
def model(fitted):
    return copy.copy(fitted)


def true_mean(X):
    return np.exp(signal(X) + 0.25**2 / 2).mean()


@pytest.mark.parametrize(("n_rows", "least", "most"), [(50, 1.01, 1.1), (3000, 1.22, 1.28)])
def test_inflation_moves_the_mean_as_far_as_the_rows_allow(model, n_rows, least, most):
    X, y = amounts(n_rows, 1)
    model.update(X, 1.25 * y)
    assert least < model.predict(TEST).mean() / true_mean(TEST) < most
    assert least - 0.02 < model.update_.mean[1] / model.update_.mean[0] < most + 0.02


@pytest.mark.parametrize("n_rows", [1, 300, 3000])
def test_unchanged_rows_cost_little(model, n_rows):
    X, y = amounts(3000, 2)
    before = model.predict_dist(X).crps(y).mean()
    assert model.update(*amounts(n_rows, 1)).predict_dist(X).crps(y).mean() < 1.005 * before


def nearly_exact(n, seed):
    X = features(n, seed)
    return X, 10 + 3 * X["a"].to_numpy() + 0.05 * np.random.default_rng([seed, 1]).normal(size=n)


@pytest.fixture(scope="module")
def precise():
    return Regressor(**QUICK).fit(*nearly_exact(1000, 0))


@pytest.mark.parametrize(("n_rows", "factor"), [(50, 1.3), (1500, 1.3), (200, 0.6)])
def test_a_change_of_many_deviations_is_followed_in_full(precise, n_rows, factor):
    X, y = nearly_exact(n_rows, 1)
    fresh, truth = nearly_exact(1000, 2)
    lower, upper = copy.copy(precise).update(X, factor * y).predict_interval(fresh).T
    assert 0.8 < np.mean((lower <= factor * truth) & (factor * truth <= upper)) < 0.97
    assert np.mean(upper - lower) == pytest.approx(factor * 3.29 * 0.05, rel=0.3)


def test_one_wild_label_proves_no_change(model):
    X, y = amounts(20, 1)
    assert model.update(X, y * np.r_[1000, np.ones(19)]).update_.credibility == pytest.approx(20 / 220, abs=0.01)


@pytest.mark.parametrize("n_rows", [6, 500])
def test_a_change_that_it_cannot_follow_is_told(n_rows):
    """A named method's mean only shifts, and here the slope has doubled too."""
    model = Regressor("laplace", **QUICK).fit(*nearly_exact(1000, 0))
    X, y = nearly_exact(n_rows, 1)
    with pytest.warns(TailwiseWarning, match="still miss"):
        model.update(X, 2 * y)


def test_a_wider_spread(model):
    X = features(6000, 3)
    y = np.exp(signal(X) + 0.45 * np.random.default_rng(0).normal(size=6000))
    lower, upper = model.update(X[:4000], y[:4000]).predict_interval(X[4000:]).T
    assert 0.86 < np.mean((lower <= y[4000:]) & (y[4000:] <= upper)) < 0.93


def test_censored_rows_and_a_constraint():
    def table(n, seed, factor):
        X = features(n, seed)
        rng = np.random.default_rng([seed, 1])
        y = factor * np.exp(X["a"] + 0.4 * rng.normal(size=n))
        end = rng.uniform(0.5, 4, n)
        return X.assign(open=y > end), np.minimum(y, end)

    model = Regressor(censored="open", increasing="a", **QUICK).fit(*table(1500, 0, 1)).update(*table(3000, 1, 1.25))
    assert model.predict(TEST, point="median").mean() / np.exp(TEST["a"]).mean() == pytest.approx(1.25, 0.04)
    line = TEST.iloc[[0] * 50].assign(a=np.linspace(-2, 2, 50))
    assert (np.diff(model.predict_quantiles(line, [0.01, 0.5, 0.999]), axis=0) >= 0).all()


@pytest.mark.parametrize("method", ["auto", "negative_binomial"])
def test_counts(method):
    model = CountRegressor(method, **QUICK).fit(*counts(1500))
    X = features(2000, 1)
    model.update(X, np.random.default_rng(0).poisson(1.25 * np.exp(1.5 + signal(X))))
    assert model.predict(TEST, point="mean").mean() / np.exp(1.5 + signal(TEST)).mean() == pytest.approx(1.25, 0.04)


def test_a_model_of_format_2():
    model = tailwise.load(FOLDER / "2-gamma.tailwise")
    X = features(1500, 1).assign(seats=40, ended=True)
    before = model.predict_dist(X)
    model.update(X, 1.25 * before.sample(random_state=0))
    assert model.predict(X, point="mean").mean() / before.mean().mean() == pytest.approx(1.25, 0.04)


def test_a_total_knows_that_its_mean_now_rests_on_few_rows(model):
    X = features(20_000, 4)
    before = model.predict_total(X).std()
    assert model.update(*amounts(200, 1)).predict_total(X).std() > 1.15 * before


def test_a_conformal_calibration_is_dropped_aloud(model):
    model.calibrate(*amounts(200, 5))
    with pytest.warns(TailwiseWarning, match="conformal"):
        model.update(*amounts(200, 1))
    np.testing.assert_allclose(model.predict_interval(TEST), model.predict_quantiles(TEST, [0.05, 0.95]))


def test_labels_that_the_model_rules_out_leave_it_as_it_was(model, fitted):
    X, y = amounts(100, 1)
    with pytest.raises(InputError, match="allows nothing under 0"):
        model.update(X, y - 1)
    assert model._model is fitted._model


def test_the_command(model, run):
    X, y = amounts(500, 1)
    model.save("m")
    X.assign(y=1.25 * y).to_parquet("new.parquet")
    status, printed, _ = run("update", "m", "new.parquet", "--out", "n")
    assert (status, printed) == (0, f"{model.update(X, 1.25 * y).update_}\nSaved n.\n")
    np.testing.assert_allclose(tailwise.load("n").predict(TEST), model.predict(TEST))


def test_ordinary_rows_do_not_become_strange():
    X = features(3000, 1)
    y = X["a"] + np.random.default_rng(0).normal(size=3000)
    model = Regressor(**QUICK).fit(X[:1000], y[:1000]).update(X[1000:], 1.5 * y[1000:])
    assert (model.ood_score(TEST) > 0.95).mean() < 0.12
    assert (model.ood_score(TEST.assign(b=30)) > 0.95).all()
