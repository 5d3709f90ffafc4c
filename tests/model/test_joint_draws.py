"""Sums from joint draws, against closed forms."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tailwise import CountRegressor
from tailwise._model.joint_draws import drawn_sums, n_draws_for, quantiles_of
from tailwise._model.sums import Total
from tailwise.distributions import Gamma, Normal, Poisson, ZeroInflated

FAR = np.array([0.005, 0.5, 0.995, 0.999])


def total_of(rows, correlation=0.0, is_signed=False):
    sums = np.zeros((len(rows), 1), int)
    rng = np.random.default_rng(0)
    shared, *own = rng.standard_normal((len(rows) + 1, n_draws_for(sums)), np.float32)
    scores = (np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * z for z in own)
    [(_, draws)] = drawn_sums([rows], rows.mean(), scores, sums)
    found = quantiles_of(draws, rows.discrete, is_signed)
    return Total.of([found], rows.mean().sum(keepdims=True), rows.discrete, is_signed)[0]


@pytest.mark.parametrize("n_rows", [1, 7, 100])
def test_far_quantiles_of_a_sum_of_gammas(n_rows):
    shapes = np.linspace(2, 0.2, n_rows)
    np.testing.assert_allclose(total_of(Gamma(shapes, 1)).ppf(FAR[1:]), stats.gamma(shapes.sum()).ppf(FAR[1:]), 0.01)


@pytest.mark.parametrize("means", [[0.02, 0.3], [0.05] * 60, [40, 900, 3]])
def test_a_sum_of_counts_keeps_each_probability(means):
    total, exact = total_of(Poisson(means)), stats.poisson(sum(means))
    counts = np.arange(exact.ppf(0.9999))
    np.testing.assert_allclose(total.cdf(counts), exact.cdf(counts), atol=0.006)
    assert total.sf(exact.ppf(0.995)) == pytest.approx(exact.sf(exact.ppf(0.995)), rel=0.12)
    assert total.var() == pytest.approx(exact.var(), rel=0.03)


def test_a_sum_keeps_its_probability_of_zero():
    assert total_of(ZeroInflated(Gamma([2, 3, 4], 1), 0.9)).cdf(0) == pytest.approx(0.9**3, abs=0.003)


def test_correlated_scores_widen_a_sum():
    total = total_of(Normal(np.full(20, -3.0), 2), 0.3, is_signed=True)
    exact = stats.norm(-60, 2 * np.sqrt(20 + 380 * 0.3))
    np.testing.assert_allclose(total.ppf(FAR), exact.ppf(FAR), atol=0.04 * exact.std())


def test_many_sums_keep_their_draws_unless_all_are_open_at_once():
    assert n_draws_for(np.arange(100_000).repeat(3)[:, None]) == 10_000
    assert n_draws_for(np.tile(np.arange(20_000), 3)[:, None]) == 3000


def test_a_total_does_not_depend_on_where_its_rows_stand(monkeypatch):
    monkeypatch.setattr("tailwise._model.totals._ROWS_PER_CHUNK", 50)
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=400)})
    model = CountRegressor("poisson", effort="low", n_members=1, random_state=0).fit(X, rng.poisson(np.exp(X["x"])))
    group = pd.Series(np.where(np.arange(400) % 20, "large", "small"))
    totals = model._model.totals()
    with model._predicting(X) as (predictor, frame):
        for start in range(0, 400, 40):
            [batch] = predictor.batches([frame[start : start + 40]])
            totals.add(batch.output, [group[start : start + 40]])
    found = totals.distribution()
    for (name,), number in totals.levels.items():
        alone = model.predict_total(X[group == name])
        np.testing.assert_allclose(found[number].ppf(FAR), alone.ppf(FAR), atol=0.005 * alone.mean() + 1)
