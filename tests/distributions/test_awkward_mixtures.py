"""Scores and quantiles of mixtures whose components differ widely in place, width and weight."""

import numpy as np
import pytest
from oracles import double_poisson_table
from scipy import stats

from tailwise import distributions as d
from tailwise.distributions._spliced import Spliced
from tailwise.distributions._truncated import Truncated

N_ROWS = 500
SHAPES = [(4, 1, 2, 0.3), (4, 30, 3, 0.1), (3, 1e4, 1, 0.05), (20, 0.5, 0.5, 1)]


def gaussians(n_components, apart, log_widths, evenness):
    rng = np.random.default_rng(0)
    means = 100 + apart * rng.normal(size=(N_ROWS, n_components))
    deviations = np.exp(log_widths * rng.normal(size=means.shape))
    weights = rng.dirichlet([evenness] * n_components, N_ROWS)
    mixture = d.Mixture([d.Normal(*pair) for pair in zip(means.T, deviations.T, strict=True)], weights)
    return mixture, means, deviations, weights


def mean_size(mean, deviation):
    """E|X|, for a Gaussian X."""
    return mean * (2 * stats.norm.cdf(mean / deviation) - 1) + 2 * deviation * stats.norm.pdf(mean / deviation)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_crps_is_the_closed_form_of_gaussians(shape):
    mixture, means, deviations, weights = gaussians(*shape)
    y = mixture.sample(random_state=1) + np.resize([0, 0, 30, -30], N_ROWS)
    between = mean_size(means[:, :, None] - means[:, None], np.hypot(deviations[:, :, None], deviations[:, None]))
    half_gap = np.einsum("ri,rj,rij->r", weights, weights, between) / 2
    expected = (weights * mean_size(means - y[:, None], deviations)).sum(1) - half_gap
    np.testing.assert_allclose(mixture.crps(y), expected, rtol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_quantile_has_its_level(shape):
    mixture, means, deviations, weights = gaussians(*shape)
    levels = np.random.default_rng(1).random(N_ROWS)
    for quantiles, tail in ((mixture.ppf(levels), stats.norm.cdf), (mixture.isf(levels), stats.norm.sf)):
        np.testing.assert_allclose((weights * tail(quantiles[:, None], means, deviations)).sum(1), levels, atol=1e-8)


def test_quantiles_among_the_members_thresholds():
    def member(threshold, share):
        start, shape, scale, top = np.array([threshold, 0.4, 3, np.inf], float).reshape(4, 1, 1)
        parts = [Truncated._of(d.Normal([0.0]), -top, start), d.GeneralizedPareto._of(shape, scale, start)]
        return Spliced._of(parts, np.array([[1 - share, share]], float))

    def cdf(y, threshold, share):
        body = stats.truncnorm.cdf(y, -np.inf, threshold)
        return (1 - share) * body + share * stats.genpareto.cdf(y, 0.4, threshold, 3)

    members = [(1.5, 0.1), (1.7, 0.02), (1.75, 0.05)]
    y = np.r_[np.linspace(1, 2.5, 301), np.add.outer([1.5, 1.7, 1.75], [-1e-7, 1e-7]).ravel()]
    levels = np.mean([cdf(y, *one) for one in members], 0)
    np.testing.assert_allclose(d.Mixture([member(*one) for one in members]).ppf(levels), y, rtol=1e-6)


@pytest.mark.parametrize("mu", [0.1, 20, 400, 3e4])
@pytest.mark.parametrize("gamma", [0.03, 1, 100])
def test_the_mean_distance_of_counts_is_their_sum(mu, gamma):
    y = np.array([-2, 0, 0.5, mu, round(1.05 * mu), 3 * mu + 1000.25])
    tables = [double_poisson_table(centre, gamma)[:2] for centre in (mu, 1.2 * mu)]
    sums = np.array([np.abs(counts - y[:, None]) @ mass for counts, mass in tables], float)
    mixture = d.Mixture([d.DoublePoisson(centre, gamma) for centre in (mu, 1.2 * mu)], [0.3, 0.7])
    np.testing.assert_allclose(mixture._deviation(y), np.array([0.3, 0.7]) @ sums, rtol=1e-6, atol=1e-8)
