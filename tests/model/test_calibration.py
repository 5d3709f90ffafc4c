import numpy as np
import pandas as pd
import pytest
from crepes import ConformalRegressor
from tables import QUICK, amounts, counts, noisy_line

from tailwise import CountRegressor, Regressor, TailwiseWarning, load, metrics
from tailwise._model.conformal import ANCHORS, threshold


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "line"
    Regressor("l1", **QUICK).fit(*noisy_line(600)).save(path)
    return path


@pytest.mark.parametrize("method", ["auto", "uvote", "l1"])
def test_default_intervals_hold_at_every_level(method):
    X, y = amounts(20_000, seed=1)
    model = Regressor(method, random_state=0).fit(*amounts(4000))
    for level in (0.5, 0.8, 0.9, 0.95):
        assert metrics.coverage(y, *model.predict_interval(X, level).T) == pytest.approx(level, abs=0.025)


@pytest.mark.parametrize("method", ["uvote", "l1"])
def test_intervals_hold_when_most_rows_are_exact_and_a_few_leap(method):
    def table(n, seed):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-1, 1, (n, 3))
        return x, 3 * x[:, 0] + x[:, 1] ** 2 + (rng.random(n) < 0.1) * rng.uniform(3, 20, n)

    X, y = table(3000, 1)
    model = Regressor(method, random_state=0).fit(*table(1000, 0))
    for level in (0.5, 0.8, 0.95):
        assert metrics.coverage(y, *model.predict_interval(X, level).T) == pytest.approx(level, abs=0.06)
    assert metrics.crps(y, model.predict_dist(X)) < 1.2  # the true distribution's is 1.06


def test_the_mixture_is_calibrated_and_not_its_members():
    def table(n, seed):
        x = np.random.default_rng(seed).uniform(-1, 1, (n, 5))
        return x, np.sin(3 * x[:, 0]) * x[:, 1] + x[:, 2] * x[:, 3]  # with no noise, members' errors average away

    X, y = table(4000, 1)
    model = Regressor("auto+training(epochs=20)", random_state=0).fit(*table(1500, 0))
    assert metrics.coverage(y, *model.predict_interval(X, 0.8).T) == pytest.approx(0.8, abs=0.08)


@pytest.mark.parametrize("spread", [0.4, 3])
def test_a_poisson_gets_the_spread_of_the_data_and_keeps_its_mean(spread):
    rng = np.random.default_rng(0)
    X, y = np.zeros((3000, 1)), rng.normal(100, 10 * spread, 3000).round().clip(0)
    found = CountRegressor("poisson", **QUICK).fit(X, y).predict_dist(X[:1])
    assert found.mean()[0] == pytest.approx(y.mean(), rel=0.01)
    assert found.std()[0] == pytest.approx(y.std(), rel=0.08)


def test_the_conformal_threshold():
    assert threshold(np.arange(1, 20), 0.9) == 18
    assert threshold(np.arange(1, 7), 0.9) == np.inf


@pytest.mark.parametrize("by", [None, "kind"])
def test_conformal_intervals_match_crepes(saved, by):
    (X, y), (fresh, _) = noisy_line(333, seed=1), noisy_line(60, seed=2)
    model = load(saved).calibrate(X, y, by=by)
    (median, under, over), (centre, below, above) = (ANCHORS(model.predict_dist(rows)) for rows in (X, fresh))
    bins, fresh_bins = (None if by is None else rows[by].to_numpy() for rows in (X, fresh))
    theirs = ConformalRegressor().fit(y - median, sigmas=np.where(y < median, under, over), bins=bins)
    low, high = (theirs.predict_int(centre, sigmas=unit, bins=fresh_bins, confidence=0.9) for unit in (below, above))
    np.testing.assert_allclose(model.predict_interval(fresh, 0.9), np.column_stack([low[:, 0], high[:, 1]]))


def test_conformal_intervals_hold_within_levels_and_nothing_else_changes(saved, tmp_path):
    def table(n, seed):
        X, y = noisy_line(n, seed)
        return X.assign(side=X["b"] > 0), y + 1  # shifted, so that the model's own intervals fail

    (X, y), before = table(6000, 2), load(saved)
    load(saved).calibrate(*table(3000, 1), by="side").save(tmp_path / "after")
    after = load(tmp_path / "after")
    low, high = after.predict_interval(X, 0.8).T
    np.testing.assert_allclose(pd.Series((y >= low) & (y <= high)).groupby(X["side"]).mean(), 0.8, atol=0.03)
    assert metrics.coverage(y, *before.predict_interval(X, 0.8).T) < 0.6
    np.testing.assert_array_equal(
        after.predict_quantiles(X[:99], [0.1, 0.9]), before.predict_quantiles(X[:99], [0.1, 0.9])
    )


def test_too_few_rows_and_new_levels_are_said(saved):
    X, y = noisy_line(200, seed=1)
    with pytest.warns(TailwiseWarning, match="too few calibration rows"):
        interval = load(saved).calibrate(X[:6], y[:6]).predict_interval(X[:2])
    assert (interval == [-np.inf, np.inf]).all()
    with pytest.warns(TailwiseWarning, match="'z', were not among the calibration rows"):
        load(saved).calibrate(X, y, by="kind").predict_interval(X.assign(kind="z"))


def test_conformal_count_intervals_are_integers():
    model = CountRegressor(**QUICK).fit(*counts(300)).calibrate(*counts(1000, seed=1))
    X, y = counts(3000, seed=2)
    interval = model.predict_interval(X)
    assert (interval == interval.round()).all() and interval.min() >= 0
    assert 0.88 < metrics.coverage(y, *interval.T) < 0.93


@pytest.mark.parametrize(("kind", "table"), [(CountRegressor, counts), (Regressor, amounts)])
@pytest.mark.slow
def test_totals_cover_simulated_portfolios(kind, table, monkeypatch):
    monkeypatch.setattr("tailwise._model.joint_draws._MOST_DRAWS", 4000)
    covered = {5: [], 150: []}
    for seed in range(5):  # a large portfolio shares the fit's own error, so one fit would be one trial
        model = kind(effort="low", random_state=seed).fit(*table(800, seed))
        for size, own in covered.items():
            X, y = table(30 * size, seed + 100)
            totals = model.predict_total(X.assign(book=np.arange(len(y)) % 30), by="book")
            own += [total.ppf(0.05) <= y[book::30].sum() <= total.ppf(0.95) for book, total in totals.items()]
    assert all(0.83 < np.mean(own) < 0.98 for own in covered.values())


def test_a_total_keeps_the_members_doubt():
    X, y = noisy_line(300)
    model, far = Regressor("gaussian", effort="low", random_state=0).fit(X, y), X[:1].assign(a=6.0)
    total, one = model.predict_total(far.loc[[0] * 2000]), model.predict_uncertainty(far)
    assert total.mean() == pytest.approx(2000 * model.predict(far, point="mean")[0])
    assert total.var() > 0.9 * 2000**2 * one.epistemic[0]


def test_totals_of_large_counts_agree_with_their_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 1))
    model = CountRegressor("negative_binomial", effort="low", n_members=1, random_state=0)
    model.fit(X, rng.poisson(1e5 * np.exp(X[:, 0] / 2) * rng.gamma(10, 0.1, 600)))
    levels = [0.01, 0.5, 0.99]
    of_rows = np.quantile(model.predict_dist(X[:3]).sample(20_000, 0).sum(1), levels)
    assert model.predict_total(X[:3]).ppf(levels) == pytest.approx(of_rows, rel=0.03)
