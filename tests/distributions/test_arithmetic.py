import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tailwise import InputError
from tailwise import distributions as d

LEVELS = np.array([[0.001], [0.3], [0.95]])


@pytest.mark.parametrize("factor", [1.05, -2.0, np.array([3.0, -0.5])])
def test_a_gaussian_stays_one(factor):
    moved = factor * d.Normal([1, 10], 2) + 20
    exact = d.Normal(factor * np.array([1, 10]) + 20, 2 * np.abs(factor))
    for name in ("ppf", "isf", "expected_shortfall"):
        np.testing.assert_allclose(getattr(moved, name)(LEVELS), getattr(exact, name)(LEVELS))
    for name in ("cdf", "sf", "pdf", "crps", "limited_mean", "expected_excess"):
        np.testing.assert_allclose(getattr(moved, name)([18, 15.5]), getattr(exact, name)([18, 15.5]), atol=1e-12)
    np.testing.assert_allclose([moved.mean(), moved.std()], [exact.mean(), exact.std()])


@pytest.mark.parametrize("factor", [0.1, np.array([0.1, 0.7]), -0.1])
def test_a_count_keeps_its_masses_on_the_moved_values(factor):
    k = np.arange(30.0)[:, None]
    moved = d.Poisson([3, 8]) * factor + 0.3
    values = k * factor + 0.3
    np.testing.assert_allclose(moved.pmf(values), stats.poisson.pmf(k, [3, 8]))
    below = stats.poisson.cdf(k, [3, 8]) if np.all(factor > 0) else stats.poisson.sf(k - 1, [3, 8])
    np.testing.assert_allclose(moved.cdf(values), below)
    assert not moved.pmf(values + 0.03).any()
    np.testing.assert_allclose(moved.crps(0.5), np.abs(factor) * d.Poisson([3, 8]).crps(0.2 / factor))
    np.testing.assert_allclose(moved.mean(), factor * np.array([3, 8]) + 0.3)


def test_point_masses_move_and_a_factor_of_zero_gives_a_constant():
    cost = d.Clipped(d.ZeroInflated(d.Gamma([1, 1], 1000), 0.6), high=700)
    loaded = 1.07 * cost + 20.1
    np.testing.assert_allclose(loaded.pmf([20.1, 1.07 * 700 + 20.1]), [0.6, 0.4 * np.exp(-0.7)])
    assert (loaded.cdf(1.07 * 700 + 20.1) == 1).all()
    ceded = pd.Series([0.0, 0.5]) * cost + 5
    np.testing.assert_allclose(ceded.mean(), [5, 5 + cost.mean()[1] / 2])
    assert ceded.ppf(0.999).tolist() == [5, 355] and ceded[0].std() == 0
    np.testing.assert_allclose((100 - cost / 4 - 1).mean(), 99 - cost.mean() / 4)


@pytest.mark.parametrize(
    ("combine", "words"),
    [
        (lambda x: x + x, "numbers only"),
        (lambda x: x * np.nan, "finite"),
        (lambda x: x / 0, "finite"),
        (lambda x: x + np.ones(3), "broadcast"),
    ],
)
def test_what_cannot_be_combined_is_named(combine, words):
    with pytest.raises(InputError, match=words):
        combine(d.Normal([0, 1]))
