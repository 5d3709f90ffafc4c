import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from oracles import crps_of_table, double_poisson_log_kernel, double_poisson_table
from scipy import stats

from tailwise._math.counts import double_poisson_log_kernel as log_kernel
from tailwise._math.normaliser import double_poisson_log_mass, log_mu_for_mean
from tailwise.distributions import DoublePoisson

MUS = [1e-3, 0.1, 0.5, 4.5, 20, 70, 400, 2700, 3e4, 1e7]
GAMMAS = [1e-3, 0.03, 0.3, 1, 7, 100, 1e3]
LEVELS = np.array([1e-6, 0.01, 0.05, 0.33, 0.5, 0.95, 0.999, 1 - 1e-6])


def agrees_with_a_direct_sum(mu, gamma):
    counts, mass, log_z = double_poisson_table(mu, gamma)
    cdf, dist = np.cumsum(mass), DoublePoisson(mu, gamma)
    places = np.unique([*np.searchsorted(cdf, LEVELS), 0, 1, min(31, len(cdf) - 1), min(32, len(cdf) - 1)])
    mean = float((mass * counts).sum())
    log_mass = [float(double_poisson_log_kernel(y, mu, gamma)) - log_z for y in counts[places]]
    np.testing.assert_allclose(dist.logpmf(counts[places]), log_mass, rtol=1e-7, atol=1e-7)
    np.testing.assert_allclose(dist.cdf(counts[places]), cdf[places].astype(float), atol=1e-7)
    np.testing.assert_allclose(dist.mean(), mean, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(dist.var(), float((mass * (counts - mean) ** 2).sum()), rtol=1e-6, atol=1e-6)
    labels = [*counts[places], 0, counts[-1] + 50]
    np.testing.assert_allclose(dist.crps(labels), [crps_of_table(counts, mass, y) for y in labels], 1e-6, 1e-6)
    np.testing.assert_array_equal(dist.ppf(LEVELS[1:-1]), counts[np.searchsorted(cdf, LEVELS[1:-1])])
    assert mass[int(dist.mode() - counts[0])] == pytest.approx(mass.max(), rel=1e-9)


@pytest.mark.parametrize(("mu", "gamma"), list(itertools.product(MUS, GAMMAS)))
def test_agrees_with_a_direct_sum_on_a_grid(mu, gamma):
    agrees_with_a_direct_sum(mu, gamma)


@given(st.floats(-3, 5), st.floats(-3, 3))
def test_agrees_with_a_direct_sum_anywhere(log_mu, log_gamma):
    agrees_with_a_direct_sum(10**log_mu, 10**log_gamma)


def test_a_row_does_not_depend_on_its_batch():
    rng = np.random.default_rng(0)
    mu, gamma = 10 ** rng.uniform(-3, 7, 6000), 10 ** rng.uniform(-3, 3, 6000)
    batch, y = DoublePoisson(mu, gamma), np.round(mu)
    together = np.array([batch.mean(), batch.var(), batch.ppf(0.9), batch.cdf(y), batch.logpmf(y), batch.crps(y)])
    for row in range(0, 6000, 60):
        one, at = DoublePoisson(mu[row], gamma[row]), y[row]
        alone = [one.mean(), one.var(), one.ppf(0.9), one.cdf(at), one.logpmf(at), one.crps(at)]
        np.testing.assert_allclose(together[:, row], alone, rtol=1e-8, atol=1e-8)


def test_gamma_one_is_poisson():
    mu = np.array([0.1, 10, 2000, 1e7])
    y = np.round(mu) + np.array([[0], [1], [7]])
    np.testing.assert_allclose(DoublePoisson(mu, 1).logpmf(y), stats.poisson.logpmf(y, mu), atol=1e-6)
    np.testing.assert_allclose(DoublePoisson(mu, 1).cdf(y), stats.poisson.cdf(y, mu), atol=1e-7)


def test_far_tail_keeps_its_digits():
    np.testing.assert_allclose(DoublePoisson(3, 1).logsf([20, 40, 90]), stats.poisson.logsf([20, 40, 90], 3), rtol=1e-3)


def test_from_mean_has_that_mean():
    rng = np.random.default_rng(0)
    mean = np.concatenate([10 ** rng.uniform(-6, 7, 20000), rng.integers(1, 9, 2000) / 2])
    gamma = 10 ** rng.uniform(-3, 3, len(mean))
    np.testing.assert_allclose(DoublePoisson.from_mean(mean, gamma).mean(), mean, rtol=2e-4)


def log_normaliser(log_mu, log_gamma):
    y = log_mu.detach().exp().round()
    return log_kernel(y, log_mu, log_gamma) - double_poisson_log_mass(y, log_mu, log_gamma)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-4), (torch.float32, 1e-3)])
def test_training_normaliser(dtype, tolerance):
    rng = np.random.default_rng(0)
    log_mu = torch.tensor(rng.uniform(np.log(1e-3), np.log(1e5), 1500), dtype=dtype)
    log_gamma = torch.tensor(rng.uniform(np.log(0.01), np.log(100), 1500), dtype=dtype)
    pairs = zip(log_mu.double().exp().tolist(), log_gamma.double().exp().tolist(), strict=True)
    expected = [double_poisson_table(mu, gamma)[2] for mu, gamma in pairs]
    np.testing.assert_allclose(log_normaliser(log_mu, log_gamma), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("function", [log_normaliser, lambda mean, gamma: log_mu_for_mean(mean, gamma, 8)])
def test_gradients(function):
    mu = torch.tensor([0.01, 0.2, 1, 4.3, 30, 100, 5000, 1e5], dtype=torch.float64)
    gamma = torch.tensor([0.1, 5, 0.02, 30, 1, 0.05, 3, 0.01], dtype=torch.float64)
    arguments = (mu.log().requires_grad_(), gamma.log().requires_grad_())
    assert torch.autograd.gradcheck(function, arguments, atol=1e-3, rtol=1e-3)
