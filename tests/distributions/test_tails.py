"""Every distribution and composition against brute-force integrals of SciPy's tails."""

from typing import NamedTuple

import numpy as np
import pytest
from oracles import Law
from scipy import stats

from tailwise import distributions as d
from tailwise.distributions._reflected import Reflected
from tailwise.distributions._spiked import Spiked
from tailwise.distributions._truncated import Truncated
from tailwise.distributions._waring import Waring

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning:scipy")

SPIKES = [5.0, 10.0, 20.0, 50.0, 500.0]
SHARES = [0.02, 0.1, 0.05, 0.03, 0.001]


class Case(NamedTuple):
    dist: d.Distribution
    law: Law
    xi: float = 0.0
    """The heavier tail's shape."""
    rtol: float = 1e-6

    def given(self, xi=None, **window):
        return Case(self.dist.given(**window), self.law.given(**window), self.xi if xi is None else xi, self.rtol)

    def rounded(self, step):
        return Case(d.Rounded(self.dist, step), self.law.rounded(step), self.xi, 1e-5)

    def clipped(self, low, high):
        xi = self.xi if high == np.inf else 0.0
        return Case(d.Clipped(self.dist, low, high), self.law.clipped(low, high), xi, self.rtol)

    def spiked(self):
        shares = np.array([SHARES[::-1]], float)
        dist = Spiked._of(self.dist, np.array(SPIKES[::-1], float), shares)[0]
        return self._replace(dist=dist, law=self.law.spiked(SPIKES, SHARES))

    def with_zeros(self, zero):
        return self._replace(dist=d.ZeroInflated(self.dist, zero), law=self.law.spiked([0.0], [zero]))

    def reflected(self):
        return self._replace(dist=Reflected._of(self.dist)[0], law=self.law.reflected())


def column(*values):
    return np.array(values, float)[:, None]


def mixed(cases, weights):
    dists, laws, shapes, tolerances = zip(*cases, strict=True)
    return Case(d.Mixture(dists, weights), Law.mixed(laws, weights), max(shapes), max(tolerances))


def count(dist, frozen, last):
    return Case(dist, Law.table(np.arange(last), frozen.pmf(np.arange(last))))


def normal(loc, scale):
    return Case(d.Normal(loc, scale), Law.of(stats.norm(loc, scale)))


def logistic(loc, scale):
    return Case(d.Logistic(loc, scale), Law.of(stats.logistic(loc, scale)))


def log_normal(mu, sigma):
    return Case(d.LogNormal(mu, sigma), Law.of(stats.lognorm(sigma, scale=np.exp(mu))))


def pareto(xi, scale, loc):
    return Case(d.GeneralizedPareto(xi, scale, loc), Law.of(stats.genpareto(xi, loc, scale)), xi)


def waring(mean, index):
    return Case(Waring._of(column(mean), column(index))[0], Law.waring(mean, index), 1 / index, 1e-5)


def double_poisson(mu, gamma):
    k = np.arange(int(mu + 25 * np.sqrt(mu / gamma) + 120 / gamma))
    logs = (1 - gamma) * stats.poisson.logpmf(k, k) + gamma * stats.poisson.logpmf(k, mu)
    return Case(d.DoublePoisson(mu, gamma), Law.table(k, np.exp(logs - logs.max())))


def amounts(xi):
    def member(shift):
        body = mixed([log_normal(2 + shift, 0.5), log_normal(3, 1 + shift)], [0.3, 0.7])
        cut = Truncated._of(body.dist, column(-np.inf), column(80 + shift))[0]
        parts = [Case(cut, body.law.given(below=80 + shift)), pareto(xi - shift / 9, 40, 80 + shift)]
        return mixed(parts, [0.93, 0.07]).spiked().with_zeros(0.2 + shift)

    return mixed([member(0), member(0.2)], [0.5, 0.5])


def counts(index):
    body = mixed([double_poisson(3, 0.7), double_poisson(40, 0.2)], [0.6, 0.4])
    return mixed([body, waring(60, index)], [0.97, 0.03])


def signed(xi):
    body = mixed([logistic(-1, 2), logistic(4, 0.5)], [0.5, 0.5])
    return mixed([body, pareto(xi, 3, 9), pareto(xi / 2, 2, 8).reflected()], [0.9, 0.06, 0.04])


POISSON = count(d.Poisson(100), stats.poisson(100), 500)
NEGATIVE_BINOMIAL = count(d.NegativeBinomial(30, 0.5), stats.nbinom(2, 2 / 32), 3000)
DRAWS = np.sort(np.random.default_rng(0).lognormal(size=64))
EMPIRICAL = Case(d.Empirical(DRAWS), Law.table(DRAWS, np.ones(64), 0.0))
CASES = {
    "normal": normal(3, 2),
    "laplace": Case(d.Laplace(-1, 3), Law.of(stats.laplace(-1, 3))),
    "logistic": logistic(5, 0.3),
    "log_normal": log_normal(1, 2),
    "gamma": Case(d.Gamma(0.4, 7), Law.of(stats.gamma(0.4, scale=7))),
    "narrow_gamma": Case(d.Gamma(900, 0.1), Law.of(stats.gamma(900, scale=0.1))),
    "weibull": Case(d.Weibull(0.6, 3), Law.of(stats.weibull_min(0.6, scale=3))),
    **{f"pareto_{xi}": pareto(xi, 2, 1) for xi in (0, 0.3, 0.5, 0.9, 1, 1.7)},
    "poisson": POISSON,
    "negative_binomial": NEGATIVE_BINOMIAL,
    "double_poisson": double_poisson(4, 2.5),
    "wide_double_poisson": double_poisson(300, 0.1),
    "binomial": count(d.Binomial(200, 0.3), stats.binom(200, 0.3), 201),
    "beta_binomial": count(d.BetaBinomial(150, 2, 60), stats.betabinom(150, 2, 60), 151),
    **{f"waring_{index}": waring(7, index) for index in (1.1, 2, 3.5)},
    "empirical": EMPIRICAL,
    "atoms_and_density": mixed([EMPIRICAL, normal(0, 1)], [0.5, 0.5]),
    "gap": mixed([pareto(-0.5, 1, 0), pareto(0.2, 1, 10)], [0.4, 0.6]),
    "zero_inflated_count": NEGATIVE_BINOMIAL.with_zeros(0.4),
    "spiked_count": NEGATIVE_BINOMIAL.spiked(),
    "reflected": pareto(0.4, 2, 1).reflected(),
    "rounded_log_normal": log_normal(0, 2.7).rounded(1),
    "clipped_count": POISSON.clipped(95, 160),
    "clipped_pareto": pareto(1.5, 2, 1).clipped(2, 1e6),
    "amounts": amounts(0.85),
    "wild_amounts": amounts(1.6),
    "rounded_amounts": amounts(0.4).rounded(0.5),
    "clipped_amounts": amounts(0.9).clipped(1, 5000),
    "heavy_counts": counts(1.1),
    "clipped_counts": counts(1.1).clipped(0, 2000),
    "signed": signed(0.4),
    "rounded_signed": signed(0.9).rounded(1).clipped(-30, np.inf),
    "far_normal": normal(0, 1).given(above=11.5),
    "far_left_normal": normal(0, 1).given(below=-11.5),
    "narrow_window": normal(0, 1).given(above=1, below=1.0001),
    "far_poisson": POISSON.given(above=235.5),
    "far_left_poisson": POISSON.given(below=10),
    "far_negative_binomial": NEGATIVE_BINOMIAL.given(above=1100),
    "far_double_poisson": double_poisson(30, 0.7).given(above=138),
    "far_left_double_poisson": double_poisson(150, 0.8).given(below=25),
    "far_rounded": normal(0, 9).rounded(1).given(above=103),
    "far_amounts": amounts(0.4).given(above=1e13),
    "positive_amounts": amounts(0.4).given(above=0, below=50),
    "far_waring": waring(7, 2.6).given(above=1e12),
    "cut_pareto": pareto(1, 2, 1).given(xi=0, below=1e9),
    "cut_waring": waring(7, 1.5).given(xi=0, above=2, below=2500),
    "cut_signed": signed(2.4).given(xi=0, above=-1e3, below=1e4),
}
every = pytest.mark.parametrize(("dist", "law", "xi", "rtol"), CASES.values(), ids=CASES)
TAILS = np.array([0.97, 0.61, 0.23, 0.03, 1e-5, 1e-15, 1e-30])


def nudge(y, law):
    return np.maximum(law.step, 1e-9 * np.abs(y) + 1e-300)


@every
def test_quantiles_are_the_least_values_that_reach_their_levels(dist, law, xi, rtol):
    y = dist.isf(TAILS)
    assert (law.sf(y + (law.step == 0) * nudge(y, law)) <= TAILS * (1 + 1e-7)).all()
    assert (law.sf(y - nudge(y, law)) >= TAILS * (1 - 1e-7)).all()
    np.testing.assert_allclose(dist.sf(y), law.sf(y), rtol=rtol, atol=1e-11 * (dist.ppf(1) < np.inf and not law.step))
    levels = np.array([1e-9, 0.013, 0.27, 0.52, 0.94, 0.9993])
    y = dist.ppf(levels)
    assert (law.cdf(y + (law.step == 0) * nudge(y, law)) >= levels * (1 - 1e-7)).all()
    assert (law.cdf(y - nudge(y, law)) <= levels * (1 + 1e-7)).all()
    np.testing.assert_allclose(dist.cdf(y), law.cdf(y), atol=1e-8)


@every
def test_moments_and_limited_means(dist, law, xi, rtol):
    centre = float(dist.median())
    left = law.area(centre, upper=False)
    assert dist.limited_mean(centre) == pytest.approx(centre - left, abs=rtol * left + 1e-9)
    if xi >= 1:
        assert dist.mean() == dist.expected_excess(centre) == dist.expected_shortfall(0.9) == np.inf
    else:
        right = law.area(centre, upper=True)
        assert dist.mean() == pytest.approx(centre + right - left, abs=rtol * (left + right))
        assert dist._deviation(centre) == pytest.approx(left + right, rel=rtol)
        limits = np.append(dist.isf(TAILS[1:5:3]) + 0.3 * law.step, -10)
        total = dist.limited_mean(limits) + dist.expected_excess(limits)
        np.testing.assert_allclose(total, dist.mean(), atol=rtol * (left + right))
    if xi >= 0.5:
        assert dist.var() == np.inf
    else:
        square = law.area(centre, False, order=2) + law.area(centre, True, order=2)
        assert dist.var() == pytest.approx(square - (right - left) ** 2, rel=rtol)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.xi < 1])
def test_excess_and_shortfall_keep_their_digits_in_the_tail(name):
    dist, law, _, rtol = CASES[name]
    tails = np.array([0.9, 0.03] if dist.ppf(1) < np.inf else [0.9, 0.03, 2.0**-50, 1e-30])
    y = dist.isf(tails)
    excess = np.array([law.area(at, upper=True) for at in y])
    np.testing.assert_allclose(dist.expected_excess(y), excess, rtol=10 * rtol)
    np.testing.assert_allclose(dist.expected_shortfall(1 - tails[:3]), (y + excess / tails)[:3], rtol=10 * rtol)


@every
def test_crps(dist, law, xi, rtol):
    labels = dist.isf([0.8, 0.01]) + 0.3 * law.step
    expected = [law.area(y, False, power=2) + law.area(y, True, power=2) for y in labels]
    np.testing.assert_allclose(dist.crps(labels), expected, rtol=1e-5)


@every
def test_draws_follow_the_law(dist, law, xi, rtol):
    y = dist.isf([0.95, 0.7, 0.4, 0.1, 0.02])
    draws = dist.sample(600, random_state=0)
    np.testing.assert_allclose((draws[:, None] <= y).mean(0), law.cdf(y), atol=0.06)
    assert (dist.logpdf(draws[:50]) > -np.inf).all()


@every
def test_density_and_mode(dist, law, xi, rtol):
    y = dist.isf([0.9, 0.61, 0.33, 0.02])
    if dist.discrete:
        np.testing.assert_allclose(dist.pmf(y), law.sf(y - law.step) - law.sf(y), rtol=1e-5, atol=1e-13)
        assert dist.pmf(dist.mode()) >= dist.pmf(y).max() * (1 - 1e-9)
        return
    h = 1e-7 * np.abs(y) + 1e-12
    atom = law.sf(y - h) - law.sf(y) if np.isin(y, law.knots).any() else 0.0
    slope = (law.sf(y - h) - law.sf(y + h)) / (2 * h)
    np.testing.assert_allclose(dist.pdf(y), np.where(np.isin(y, law.knots), atom, slope), rtol=1e-4)
    assert dist.pdf(dist.mode()) > 0
