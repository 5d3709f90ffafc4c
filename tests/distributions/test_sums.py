"""Sums by Fourier transform, against Panjer's recursion, closed forms and simulations."""

import numpy as np
import pytest
from scipy import optimize, stats

from tailwise import distributions as d
from tailwise.distributions._cells import Cells
from tailwise.distributions._compound import Claims, CompoundSum
from tailwise.distributions._fourier import KatzCounts, sum_quantiles
from tailwise.distributions._tabulated import LEVELS, Tabulated, with_error

ASKED = np.array([0.05, 0.5, 0.9, 0.99, 0.995, 0.999])


def compound(frequency, severity, deductible=0.0, limit=np.inf):
    claims = Claims(frequency[None], severity[None], np.array([deductible], float), np.array([limit], float))
    return CompoundSum._of(claims, np.zeros((1, 1), int))[0]


def panjer(a, b, at_zero, masses):
    """The masses of the sum, for a count with P(n) / P(n − 1) = a + b / n whose generating function is `at_zero`."""
    total = np.zeros(len(masses))
    total[0] = at_zero(masses[0])
    for k in range(1, len(masses)):
        total[k] = ((a + b * np.arange(1, k + 1) / k) * masses[1 : k + 1]) @ total[k - 1 :: -1] / (1 - a * masses[0])
    return total


@pytest.mark.parametrize(
    ("mean", "dispersion", "law", "ours", "deductible", "limit", "step"),
    [
        (0.15, 0.0, stats.lognorm(1.3, scale=1000), d.LogNormal(np.log(1000), 1.3), 0, np.inf, 5),
        (3, 0.5, stats.lognorm(1.3, scale=1000), d.LogNormal(np.log(1000), 1.3), 500, 20_000, 10),
        (20, 0.1, stats.genpareto(0.67, scale=1), d.GeneralizedPareto(0.67), 0, np.inf, 0.125),
        (2, 0.0, stats.genpareto(0.9, scale=1), d.GeneralizedPareto(0.9), 1, np.inf, 0.125),
        (400, 0.02, stats.gamma(400, scale=0.01), d.Gamma(400, 0.01), 0, np.inf, 0.25),
    ],
)
def test_a_policy_agrees_with_panjers_recursion(mean, dispersion, law, ours, deductible, limit, step):
    edges = step * (np.arange(12_000) + 0.5)
    masses = np.diff(np.where(edges < limit, law.cdf(deductible + edges), 1.0), prepend=0)
    odds = mean * dispersion
    if dispersion:
        a = odds / (1 + odds)
        total = panjer(a, (1 / dispersion - 1) * a, lambda z: (1 + odds * (1 - z)) ** (-1 / dispersion), masses)
    else:
        total = panjer(0, mean, lambda z: np.exp(mean * (z - 1)), masses)
    assert total.sum() > ASKED[-1]
    cost = compound(d.NegativeBinomial(mean, dispersion), ours, deductible, limit)
    np.testing.assert_allclose(cost.ppf(ASKED), step * total.cumsum().searchsorted(ASKED), rtol=0.01, atol=step)
    assert cost.cdf(0) == pytest.approx(d.NegativeBinomial(mean * law.sf(deductible), dispersion).pmf(0), abs=1e-6)


@pytest.mark.parametrize("mean", [0.01, 1, 30, 5000])
def test_a_poisson_number_of_gammas_has_its_closed_form(mean):
    n = np.arange(1, 6000)
    masses = stats.poisson.pmf(n, mean)
    cost = compound(d.Poisson(mean), d.Gamma(0.7, 50))
    assert cost.mean() == pytest.approx(35 * mean) and cost.var() == pytest.approx(mean * 0.7 * 1.7 * 2500)
    for level in ASKED[np.exp(-mean) < ASKED]:
        exact = optimize.brentq(lambda x, q=level: masses @ stats.gamma.sf(x, 0.7 * n, scale=50) - (1 - q), 1e-12, 1e7)
        assert cost.ppf(level) == pytest.approx(exact, rel=0.005)
    over = cost.ppf(0.995)
    excess = masses @ d.Gamma(0.7 * n, 50).expected_excess(over)
    assert cost.expected_excess(over) == pytest.approx(excess, rel=0.03)


def test_a_limit_keeps_its_own_chance_and_whole_sizes_stay_whole():
    cost = compound(d.Poisson(0.1), d.Gamma(1, 1000), 200, 1500)
    paid = 0.1 * np.exp(-0.2)
    assert cost.pmf(1500) == pytest.approx(paid * np.exp(-paid) * np.exp(-1.5), rel=1e-5)
    assert cost.ppf(0.99) == 1500 and cost.mean() == pytest.approx(paid * 1000 * -np.expm1(-1.5))
    units = compound(d.Poisson(2), d.Poisson(3))
    exact = panjer(0, 2, lambda z: np.exp(2 * (z - 1)), stats.poisson.pmf(np.arange(40), 3))
    assert units.discrete
    np.testing.assert_allclose(units.cdf(np.arange(40)), exact.cumsum(), atol=2e-3)


def test_a_deductible_that_no_claim_reaches():
    cost = compound(d.Poisson(2), d.Gamma(2, 1), 1e4)
    assert cost.mean() == cost.var() == cost.ppf(0.999) == 0 and cost.cdf(0) == 1


def total_of(distribution, numbers):
    """Of so many copies of each row."""
    ends = np.full(len(distribution), np.inf)
    cells = Cells.of(distribution, -ends, ends)
    cells = Cells(*(part[None] for part in cells.moved(-cells.expectation)))
    values = sum_quantiles(cells, KatzCounts(np.array([numbers], float), np.zeros((1, len(numbers)))), 4096).values
    return Tabulated._of(values + distribution.mean() @ numbers)[0]


@pytest.mark.parametrize("numbers", [(1, 1), (3, 50), (1e6, 1e4)])
def test_fixed_numbers_of_gammas_and_of_gaussians(numbers):
    levels = np.r_[0.001, ASKED]
    exact = stats.gamma(np.dot([0.5, 4], numbers), scale=10)
    found = total_of(d.Gamma([0.5, 4], 10), numbers).ppf(levels)
    np.testing.assert_allclose(found, exact.ppf(levels), atol=0.02 * exact.std())
    exact = stats.norm(np.dot([-5, 2], numbers), np.sqrt(np.dot([1, 900], numbers)))
    found = total_of(d.Normal([-5, 2], [1, 30]), numbers).ppf(levels)
    np.testing.assert_allclose(found, exact.ppf(levels), atol=0.02 * exact.std())


def test_a_heavy_tailed_total_agrees_with_a_simulation():
    # Given all values but the largest, the chance of passing a level is known (Asmussen and Kroese, 2006).
    law = stats.genpareto(0.75)
    others = law.rvs((20_000, 199), random_state=0)
    sums, largest = others.sum(1), others.max(1)
    found = total_of(d.GeneralizedPareto([0.75]), [200]).ppf(ASKED[2:])
    for level, value in zip(ASKED[2:], found, strict=True):
        exact = optimize.brentq(lambda x, q=level: 200 * law.sf(np.maximum(largest, x - sums)).mean() - (1 - q), 1, 1e7)
        assert value == pytest.approx(exact, rel=0.01)


@pytest.mark.parametrize("deviation", [0.001, 0.05, 1.0])
def test_an_error_widens_a_table_as_it_should(deviation):
    z = stats.norm.ppf(LEVELS.clip(1e-8, 1 - 1e-8))
    both = np.hypot(0.05, deviation)
    inner = slice(60, -60)
    np.testing.assert_allclose(with_error(0.05 * z, deviation, False)[inner], both * z[inner], atol=0.02 * both)
    logs = np.log(with_error(np.exp(0.05 * z), deviation, True)[inner])
    np.testing.assert_allclose(logs, both * z[inner] - deviation**2 / 2, atol=0.02 * both)


def test_a_table_scores_as_the_distribution_it_was_taken_from():
    exact = d.LogNormal(0, 0.8)
    table = Tabulated._of(exact.ppf(LEVELS.clip(0, 1 - 1e-8))[None])[0]
    y = np.array([0.1, 1, 7])
    for name in ("cdf", "crps", "limited_mean", "expected_excess"):
        np.testing.assert_allclose(getattr(table, name)(y), getattr(exact, name)(y), rtol=3e-3)
    np.testing.assert_allclose([table.mean(), table.var()], [exact.mean(), exact.var()], rtol=3e-3)
