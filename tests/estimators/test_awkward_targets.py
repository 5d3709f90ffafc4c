"""Targets and weights of the kinds that break regression libraries."""

import warnings

import numpy as np
import pandas as pd
import pytest
from tables import BRIEF, QUICK, counts, noisy_line

from tailwise import CountRegressor, InputError, Regressor, TailwiseWarning


@pytest.mark.parametrize("huge", [1e4, 1e6])
@pytest.mark.parametrize("method", ["auto", "ddpn", "poisson", "negative_binomial"])
def test_one_huge_count_among_ten(huge, method):
    X = np.arange(10.0)[:, None]
    model = CountRegressor(method, **QUICK).fit(X, [huge, 1, 1, 1, 0, 0, 0, 0, 0, 0])
    assert all(np.isfinite(history.losses).all() for history in model._model.histories)
    assert np.isfinite([model.predict(X), *model.predict_interval(X).T, model.predict_uncertainty(X).total]).all()


@pytest.mark.parametrize("method", ["auto", "ddpn", "poisson", "negative_binomial"])
@pytest.mark.slow
def test_a_few_flagged_rows_among_zeros(method):
    flag = np.arange(365) % 31 == 0
    y = flag * np.random.default_rng(0).poisson(80, 365)
    quiet, busy = CountRegressor(method, random_state=0).fit(flag[:, None], y).predict([[False], [True]], point="mean")
    assert quiet < 0.3 and busy == pytest.approx(y[flag].mean(), rel=0.08)


@pytest.mark.slow
def test_the_dispersion_does_not_drift_to_where_the_likelihood_is_flat():
    flag = np.arange(365) % 31 == 0
    y = flag * np.random.default_rng(0).poisson(80, 365)
    fits = [CountRegressor(n_members=2, random_state=seed).fit(flag[:, None], y) for seed in range(3)]
    assert np.median([model.predict_dist([[True]]).std() for model in fits]) < 40  # the truth is 9, and geometric 80


@pytest.mark.parametrize("rate", [1e3, 1e30])
def test_an_absurd_learning_rate_leaves_finite_weights(rate):
    X, y = noisy_line(200)
    with pytest.warns(TailwiseWarning, match="diverged"):
        model = Regressor(f"gaussian+training(rate={rate:.0f})", **QUICK).fit(X, y)
    assert all(np.isfinite(weights).all() for weights in model._model.weights.values())
    assert np.isfinite(model.predict_interval(X)).all()


@pytest.mark.parametrize("outlier", [False, True])
@pytest.mark.parametrize("method", ["auto", "uvote"])
def test_a_line_without_noise(outlier, method):
    x = np.linspace(0, 1, 300)
    y = np.where(outlier & (np.arange(300) == 77), 1e9, 2 * x)
    model = Regressor(method, **QUICK).fit(x[:, None], y)
    spread = model.predict_dist(x[:, None]).std()
    assert np.isfinite(spread).all() and (spread > 0).all()
    assert np.median(np.abs(model.predict(x[:, None], point="median") - 2 * x)) < 0.05


@pytest.mark.parametrize("method", ["auto", "uvote", "sqinv+lds+fds", "bmc", "ranksim"])
@pytest.mark.slow
def test_the_unit_of_the_target_makes_no_difference(method):
    X, y = noisy_line(300)
    plain = Regressor(method, **QUICK).fit(X, y)
    scaled = Regressor(method, **QUICK).fit(X, 1e6 * y)
    np.testing.assert_allclose(scaled.predict(X) / 1e6, plain.predict(X), atol=0.01 * y.std())
    np.testing.assert_allclose(scaled.predict_interval(X) / 1e6, plain.predict_interval(X), atol=0.01 * y.std())
    assert Regressor(method, **QUICK).fit(X, y + 1e9).score(X, y + 1e9) == pytest.approx(plain.score(X, y), abs=0.03)


@pytest.mark.parametrize("value", [7, 0])
@pytest.mark.parametrize(
    ("kind", "method"), [(Regressor, "auto"), (Regressor, "uvote"), (CountRegressor, "auto"), (CountRegressor, "ddpn")]
)
def test_a_constant_target(kind, method, value):
    X, _ = counts(100)
    model = kind(method, **QUICK).fit(X, np.full(100, value))
    low, high = model.predict_interval(X).T
    np.testing.assert_allclose(model.predict(X), value, atol=0.03)
    assert (low <= value).all() and (high >= value).all() and (high - low).max() < 0.01


def test_a_negative_count_is_named():
    X, y = counts(50)
    with pytest.raises(InputError, match=r"'visits' must hold counts, but 1 row is negative \(first: row 17, -100\)"):
        CountRegressor().fit(X, pd.Series(np.where(np.arange(50) == 16, -100, y), name="visits"))


def test_fractional_counts_warn_and_are_not_rounded():
    X, _ = counts(200)
    with pytest.warns(TailwiseWarning, match="200 rows are fractional"):
        model = CountRegressor(**QUICK).fit(X, np.full(200, 2.5))
    np.testing.assert_allclose(model.predict(X), 2.5, atol=0.2)


def test_the_dtype_of_the_target_makes_no_difference():
    X, y = counts(80)
    with warnings.catch_warnings(action="error"):
        forms = [pd.Series(y * 8, dtype=dtype) for dtype in ("uint8", "int64", "Int64", "float64")]
        found = [CountRegressor("auto" + BRIEF, **QUICK).fit(X, form).predict(X) for form in forms]
    assert (np.array(found) == found[0]).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
def test_the_shape_of_the_target():
    X, y = noisy_line(50)
    model = Regressor("l1" + BRIEF, **QUICK)
    np.testing.assert_array_equal(model.fit(X, y[:, None]).predict(X), model.fit(X, y).predict(X))
    with pytest.raises(InputError, match=r"\(50, 2\)"):
        model.fit(X, np.column_stack([y, y]))


def test_series_act_by_position():
    X, y = noisy_line(80)
    weight, index = np.linspace(0.5, 2, 80), np.random.default_rng(0).permutation(80)
    model = Regressor("auto" + BRIEF, **QUICK)
    expected = model.fit(X, y, weight).predict(X)
    np.testing.assert_array_equal(
        model.fit(X, pd.Series(y, index), pd.Series(weight, index[::-1])).predict(X), expected
    )


@pytest.mark.parametrize("batch", [4, 64, 400])
@pytest.mark.parametrize(
    ("kind", "method"), [(CountRegressor, "poisson"), (CountRegressor, "auto"), (Regressor, "l2"), (Regressor, "auto")]
)
@pytest.mark.slow
def test_weights_set_the_mean_at_any_batch_size(kind, method, batch):
    X, y = np.ones((400, 1)), np.arange(400) % 2 * 10
    model = kind(f"{method}+training(batch={batch},epochs={5 + batch // 3})", n_members=2, random_state=0)
    model.fit(X, y, np.where(y, 3, 1))
    assert model.predict(X[:1], point="mean")[0] == pytest.approx(7.5, abs=0.4)


def test_rows_of_no_weight_leave_no_trace():
    X, y = counts(120)
    used, model = np.arange(120) % 4 > 0, CountRegressor("auto" + BRIEF, **QUICK)
    expected = model.fit(X[used], y[used]).predict(X)
    np.testing.assert_array_equal(model.fit(X, np.where(used, y, -1e9), used).predict(X), expected)


def test_a_last_batch_of_one_row():
    X, y = noisy_line(257)
    model = Regressor("bmc+training(batch=256,epochs=40)", **QUICK).fit(X, y)
    assert model.score(X, y) > 0.6


@pytest.mark.parametrize("n", [1, 2, 3, 9, 10])
@pytest.mark.parametrize("kind", [Regressor, CountRegressor])
def test_very_few_rows(n, kind):
    X, y = counts(n)
    assert np.isfinite(kind(**QUICK).fit(X, y).predict_interval(counts(5, seed=1)[0])).all()
