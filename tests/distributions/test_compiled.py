"""The compiled formulas, against NumPy, SciPy and direct sums."""

import subprocess
import sys

import numba
import numpy as np
import pytest
from oracles import crps_of_table, double_poisson_table
from scipy import special, stats

from tailwise._compiled import elementary
from tailwise.distributions import DoublePoisson, Laplace, Logistic, LogNormal, Mixture, Normal, ZeroInflated


@numba.njit(fastmath={"contract", "reassoc", "nsz"}, error_model="numpy")
def in_a_loop(x):
    found = np.empty((5, len(x)))
    for k in range(len(x)):
        size = abs(x[k])
        found[0, k], found[1, k] = elementary.exp(x[k]), elementary.log(size)
        found[2, k], found[3, k] = elementary.log_ratio(3 + size, 3.0), elementary.asinh(x[k])
        found[4, k] = elementary.normal_tail(size)[0]
    return found


def test_elementary_functions():
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(-37, 37, 5000), rng.normal(size=5000), 10 ** rng.uniform(-12, 0, 2000)]
    size = np.abs(x)
    expected = [np.exp(x), np.log(size), np.log1p((3 + size - 3) / 3), np.arcsinh(x), special.ndtr(-size)]
    for found, right, rtol in zip(in_a_loop(x), expected, [1e-15, 1e-15, 3e-15, 1e-15, 5e-13], strict=True):
        np.testing.assert_allclose(found, right, rtol=rtol)


@pytest.mark.parametrize("seed", range(12))
def test_a_mixture_of_counts_is_its_table(seed):
    rng = np.random.default_rng(seed)
    mus, gammas = 10 ** (seed / 4 + rng.uniform(-1.5, 0.5, 4)), 10 ** rng.uniform(-2, 1.5, 4)
    weights, zero = rng.dirichlet(np.ones(4) / 2), 0.3 * (seed % 2)
    masses = np.zeros(100_000)
    masses[0] = zero
    for mu, gamma, weight in zip(mus, gammas, weights, strict=True):
        counts, own, _ = double_poisson_table(mu, gamma)
        masses[counts.astype(int)] += (1 - zero) * weight * own
    found = Mixture([ZeroInflated(DoublePoisson(mus, gammas), zero)[k] for k in range(4)], weights)
    stacked = Mixture._of([ZeroInflated(DoublePoisson(mus, gammas), zero)], found._weights)[0]
    levels = np.r_[1e-5, rng.random(40), 1 - 1e-5]
    counts = masses.cumsum().searchsorted(levels)
    np.testing.assert_allclose(stacked.cdf(counts), masses.cumsum()[counts], atol=1e-9)
    np.testing.assert_array_equal(stacked.ppf(levels), counts)
    labels = np.r_[-2, 0, counts[:4], 10 * counts[-1]]
    expected = [crps_of_table(np.arange(len(masses)), masses, label) for label in labels]
    np.testing.assert_allclose(stacked.crps(labels), expected, rtol=1e-5)
    assert [stacked.ppf(level) for level in levels[:9]] == counts[:9].tolist()


@pytest.mark.parametrize(
    ("family", "oracle"),
    [
        (Normal, stats.norm),
        (Logistic, stats.logistic),
        (Laplace, stats.laplace),
        (LogNormal, lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu))),
    ],
)
def test_a_continuous_mixtures_quantiles_have_their_levels(family, oracle):
    rng = np.random.default_rng(0)
    loc, scale, weights = rng.normal(0, 3, (50, 7)), 10 ** rng.uniform(-2, 0.5, (50, 7)), rng.dirichlet([0.4] * 7, 50)
    found = Mixture._of([family(loc.ravel(), scale.ravel())], np.array(weights))
    for level in (1e-14, 1e-3, 0.3, 0.5, 0.97):
        for name, inverse in (("cdf", found.ppf), ("sf", found.isf)):
            y = inverse(level)
            np.testing.assert_allclose((weights * getattr(oracle(loc, scale), name)(y[:, None])).sum(1), level, 1e-9)
            np.testing.assert_allclose(getattr(found, name)(y), level, 1e-9)


def test_it_works_where_nothing_can_be_written_and_says_that_it_compiles():
    """Root may write anywhere, so Numba is left with no place to look."""
    code = (
        "from numba.core.caching import CacheImpl; CacheImpl._locator_classes = []\n"
        "import logging; logging.basicConfig(level='INFO')\n"
        "from tailwise.distributions import DoublePoisson; print(DoublePoisson(1, 1).mean().round(6))"
    )
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert ran.stdout == "1.0\n" and ran.stderr.count("Compiling for this machine") == 1
