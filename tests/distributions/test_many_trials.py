"""Counts out of very many trials, against every mass added up."""

import numpy as np
import pytest
from scipy import special, stats

from tailwise.distributions import BetaBinomial
from tailwise.distributions._double_binomial import DoubleBinomial


@pytest.mark.parametrize(
    ("alpha", "beta"), [(60, 140), (0.1, 0.3), (2, 1e4), (0.5, 1e6), (3e6, 1e6), (5e3, 1.5), (1, 1), (300, 1e6)]
)
def test_a_beta_binomials_cdf(alpha, beta):
    trials = np.array([400_000, 70_000, 1500, 200, 150, 3])
    found = BetaBinomial(trials, alpha, beta)
    shares = np.random.default_rng(0).beta(alpha, beta, 60)[:, None]
    k = np.vstack([np.round(shares * trials), 0 * trials, trials - 1, trials, np.minimum(trials, 96)]).astype(int)
    for row, n in enumerate(trials):
        j = np.arange(n)
        masses = special.softmax(np.r_[0, np.log((n - j) * (j + alpha) / ((j + 1) * (n - j - 1 + beta))).cumsum()])
        np.testing.assert_allclose(found.cdf(k)[:, row], masses.cumsum()[k[:, row]], atol=3e-8)


@pytest.mark.parametrize(("chance", "precision"), [(0.3, 1.0), (0.5, 30.0), (0.002, 1.2), (0.99, 4.0)])
def test_a_double_binomials_cdf_and_moments(chance, precision):
    trials = np.array([400_000, 9000, 40])
    found = DoubleBinomial._of(
        *(np.array(x + 0.0 * trials)[:, None] for x in (trials, special.logit(chance), precision))
    )
    for row, n in enumerate(trials):
        k = np.arange(n + 1)
        logs = precision * stats.binom.logpmf(k, n, chance) + (1 - precision) * stats.binom.logpmf(k, n, k / n)
        masses = special.softmax(logs)
        near = k[masses > 1e-7][::7]
        np.testing.assert_allclose(found.cdf(near[:, None])[:, row], masses.cumsum()[near], atol=3e-8)
        assert found.mean()[row] == pytest.approx(k @ masses, rel=1e-8)
        assert found.var()[row] == pytest.approx((k - k @ masses) ** 2 @ masses, rel=1e-6)
        assert found.mode()[row] == masses.argmax()
