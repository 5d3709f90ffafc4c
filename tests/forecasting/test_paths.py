"""The copula against scores with a known covariance, and the wrappers of a forecast against SciPy."""

import numpy as np
import pytest
from scipy import stats

from tailwise._series import placing
from tailwise._series.dependence import Dependence, Scores, normal_scores
from tailwise.distributions import Gamma, Mixture, Normal, Poisson

STEPS = 6


def scores(rng, n_series, shared, in_store):
    """A lasting shock for all, a passing one for each store of five, and each series' own autoregression."""
    lags = np.abs(np.subtract.outer(range(STEPS), range(STEPS)))
    own = rng.multivariate_normal(np.zeros(STEPS), 0.6**lags, n_series)
    stores = rng.normal(size=(n_series // 5, STEPS)).repeat(5, 0)
    return np.sqrt(shared) * rng.normal() + np.sqrt(in_store) * stores + np.sqrt(1 - shared - in_store) * own


def drawn(dependence, names, groups):
    return np.concatenate([z for _, z in dependence.draw(names, groups, 4000, 7, np.random.default_rng(1))]).swapaxes(
        0, 1
    )


@pytest.mark.parametrize(("shared", "in_store"), [(0, 0), (0.2, 0), (0.1, 0.3)])
@pytest.mark.parametrize("mean", [0.3, 1000])
def test_sums_of_paths_vary_as_the_errors_did_even_behind_small_counts(shared, in_store, mean):
    rng = np.random.default_rng(0)
    truth = np.array([scores(rng, 20, shared, in_store) for _ in range(2500)])
    y = stats.poisson.ppf(stats.norm.cdf(truth[:600]), mean)
    z, information = normal_scores(*stats.poisson.cdf([y - 1, y], mean))
    names, stores = np.arange(20).astype(str), np.arange(20.0) // 5
    dependence = Dependence.fit(
        [Scores(np.arange(20), *pair) for pair in zip(z, information, strict=True)], {"store": stores}, names
    )
    paths = drawn(dependence, names, [stores])
    np.testing.assert_allclose(paths.std(0), 1, atol=0.06)
    for series, steps in ((1, 6), (5, 1), (5, 6), (20, 6)):
        assert paths[:, :series, :steps].sum((1, 2)).std() == pytest.approx(
            truth[:, :series, :steps].sum((1, 2)).std(), rel=0.13
        )


def test_shared_errors_that_have_lately_grown_widen_the_sum_of_all_series():
    rng = np.random.default_rng(0)
    z = [scores(rng, 20, 0.3 * (k >= 200), 0) for k in range(300)]
    names = np.arange(20).astype(str)
    dependence = Dependence.fit([Scores(np.arange(20), one, np.ones_like(one)) for one in z], {}, names)
    halfway = np.std([scores(rng, 20, 0.2, 0).sum() for _ in range(2000)])
    assert drawn(dependence, names, []).sum((1, 2)).std() == pytest.approx(halfway, rel=0.1)


def test_two_series_that_take_from_each_other():
    z = np.random.default_rng(0).multivariate_normal([0, 0], [[1, -0.7], [-0.7, 1]], (200, STEPS)).swapaxes(1, 2)
    names = np.array(["a", "b"])
    paths = drawn(Dependence.fit([Scores(np.arange(2), one, np.ones_like(one)) for one in z], {}, names), names, [])
    assert np.corrcoef(paths[:, :, 0].T)[0, 1] == pytest.approx(-0.7, abs=0.06)


def agrees(ours, theirs, y):
    levels = np.array([[1e-4], [0.3], [0.95]])
    np.testing.assert_allclose(ours.ppf(levels), theirs.ppf(levels))
    np.testing.assert_allclose(ours.isf(levels), theirs.isf(levels))
    np.testing.assert_allclose(
        [ours.mean(), ours.var(), ours.cdf(y), ours.sf(y)], [*theirs.stats(), theirs.cdf(y), theirs.sf(y)]
    )
    np.testing.assert_allclose(ours.logpdf(y), getattr(theirs, "logpmf" if ours.discrete else "logpdf")(y))
    np.testing.assert_allclose(ours.given(above=y).sf(y + 1), theirs.sf(y + 1) / theirs.sf(y))
    draws = theirs.rvs((200_000, 3), 0)
    np.testing.assert_allclose(ours.expected_excess(y), (draws - y).clip(0).mean(0), rtol=0.03)
    crps = np.abs(draws - y).mean(0) - np.abs(draws[1:] - draws[:-1]).mean(0) / 2
    np.testing.assert_allclose(ours.crps(y), crps, rtol=0.03)
    np.testing.assert_allclose(ours.sample(20_000, 0).mean(0), theirs.mean(), rtol=0.03)


def test_a_moved_and_stretched_distribution():
    ours = placing.stretched(Gamma([2, 3, 5], 1), np.array([-1.0, 0, 40]), np.array([2, 0.5, 10]))
    agrees(ours, stats.gamma([2, 3, 5], [-1, 0, 40], [2, 0.5, 10]), np.array([3, 1.5, 80]))


def test_rows_from_several_distributions():
    which = np.array([1, 0, 1, 0])
    counts = placing.joined([Poisson([5, 9]), Mixture([Poisson([2, 30])] * 2)], which)
    agrees(counts[[3, 0, 2]], stats.poisson([9, 2, 30]), np.array([9, 2, 28]))
    values = placing.joined([Normal([5, 9], 2), Normal([2, 30], 1)], which)
    agrees(values[:3], stats.norm([2, 5, 30], [1, 2, 1]), np.array([2.5, 4, 30]))
