import pickle
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from oracles import crps_of_table
from scipy import integrate, stats

from tailwise import distributions as d
from tailwise._utils.errors import InputError

LOC, SCALE, MU = np.array([-3.0, 0.5, 40.0]), np.array([0.4, 1.0, 90.0]), np.array([0.3, 6.0, 900.0])
LEVELS = np.array([0.001, 0.05, 0.3, 0.5, 0.8, 0.95, 0.999])[:, None]


def mixed(first, second, share):
    return lambda y: share * first.cdf(y) + (1 - share) * second.cdf(y)


def clipped(cdf, low, high):
    return lambda y: np.where(y < low, 0, np.where(y >= high, 1, cdf(y)))


NB = stats.nbinom(2, 2 / (2 + MU))
DRAWS = np.random.default_rng(0).poisson(MU[:, None], (3, 400))
CASES = {  # each beside a cdf made from SciPy's
    "normal": (d.Normal(LOC, SCALE), stats.norm(LOC, SCALE).cdf),
    "laplace": (d.Laplace(LOC, SCALE), stats.laplace(LOC, SCALE).cdf),
    "logistic": (d.Logistic(LOC, SCALE), stats.logistic(LOC, SCALE).cdf),
    "log_normal": (d.LogNormal(np.log(MU), 0.7), stats.lognorm(0.7, scale=MU).cdf),
    "poisson": (d.Poisson(MU), stats.poisson(MU).cdf),
    "double_poisson": (d.DoublePoisson(MU, 1), stats.poisson(MU).cdf),
    "negative_binomial": (d.NegativeBinomial(MU, 0.5), NB.cdf),
    "gamma": (d.Gamma([1.5, 4, 300], SCALE), stats.gamma([1.5, 4, 300], scale=SCALE).cdf),
    "weibull": (d.Weibull([1.2, 2, 9], SCALE), stats.weibull_min([1.2, 2, 9], scale=SCALE).cdf),
    "pareto": (d.GeneralizedPareto([-0.4, 0, 0.05], SCALE, LOC), stats.genpareto([-0.4, 0, 0.05], LOC, SCALE).cdf),
    "binomial": (d.Binomial([1, 20, 3000], [0.3, 0.9, 0.4]), stats.binom([1, 20, 3000], [0.3, 0.9, 0.4]).cdf),
    "beta_binomial": (
        d.BetaBinomial([1, 20, 90], [2, 0.5, 9], 0.7),
        stats.betabinom([1, 20, 90], [2, 0.5, 9], 0.7).cdf,
    ),
    "mixture": (
        d.Mixture([d.Normal(LOC, SCALE / 50), d.Logistic(LOC + 3 * SCALE, SCALE)], [0.35, 0.65]),
        mixed(stats.norm(LOC, SCALE / 50), stats.logistic(LOC + 3 * SCALE, SCALE), 0.35),
    ),
    "count_mixture": (
        d.Mixture([d.DoublePoisson(2, 1), d.NegativeBinomial(MU, 0.5)]),
        mixed(stats.poisson(2), NB, 0.5),
    ),
    "zero_inflated": (d.ZeroInflated(d.Poisson(MU), 0.6), mixed(stats.poisson(0), stats.poisson(MU), 0.6)),
    "amount": (
        d.Mixture([d.ZeroInflated(d.LogNormal(np.log(MU), 0.7), zero) for zero in (0.3, 0.5)]),
        mixed(stats.poisson(0), stats.lognorm(0.7, scale=MU), 0.4),
    ),
    "clipped": (d.Clipped(d.Normal(LOC, SCALE), -3, 60), clipped(stats.norm(LOC, SCALE).cdf, -3, 60)),
    "clipped_count": (d.Clipped(d.Poisson(MU), 1, 905), clipped(stats.poisson(MU).cdf, 1, 905)),
    "rounded": (d.Rounded(d.Laplace(LOC, SCALE)), lambda y: stats.laplace(LOC, SCALE).cdf(np.floor(y) + 0.5)),
    "empirical": (d.Empirical(DRAWS), lambda y: (np.asarray(y)[..., None] >= DRAWS).mean(-1)),
}
every = pytest.mark.parametrize(("dist", "cdf"), CASES.values(), ids=CASES)


def test_every_exported_class_has_a_case():
    assert {type(dist).__name__ for dist, _ in CASES.values()} == set(d.__all__) - {"Distribution"}


@every
def test_cdf_sf_and_quantiles(dist, cdf):
    q = dist.ppf(LEVELS)
    np.testing.assert_allclose(dist.cdf(q + 0.25), cdf(q + 0.25), atol=1e-8)
    np.testing.assert_allclose(dist.sf(q), 1 - cdf(q), atol=1e-8)
    assert (cdf(q) >= LEVELS - 1e-9).all()
    assert (cdf(q - 1e-6) <= LEVELS + 1e-9).all()
    assert (dist.ppf(0) <= q[0]).all()
    assert (dist.ppf(1) >= q[-1]).all()


@pytest.mark.parametrize("name", [name for name in CASES if name not in ("gamma", "weibull", "pareto")])
@pytest.mark.parametrize("row", range(3))
def test_moments_and_crps(name, row):
    dist, cdf = CASES[name]  # test_tails.py integrates the three that are left out
    one = dist[row]
    low, high = one.ppf([1e-13, 1 - 1e-13])
    labels = [one.ppf(0.2), one.ppf(0.9) + 0.3, low - 4]
    if dist.discrete:
        x = np.arange(low - 5, high + 5)
        mass = np.diff(cdf(x[:, None])[:, row], prepend=0)
        mean = mass @ x
        var = mass @ (x - mean) ** 2
        crps = [np.interp(y % 1, [0, 1], [crps_of_table(x, mass, y // 1 + k) for k in (0, 1)]) for y in labels]
        np.testing.assert_allclose(one.pmf(x), mass, atol=1e-9)
        assert one.pmf(one.mode()) == pytest.approx(mass.max(), rel=1e-6)
    else:
        knots = [low - 5, *one.ppf(np.linspace(1e-6, 1 - 1e-6, 12)), low, high, *labels]

        def area(f):
            ends = np.unique(knots)
            return sum(integrate.quad(lambda x: f(x, cdf(x)[row]), a, b)[0] for a, b in pairwise(ends))

        mean = low - 5 + area(lambda x, p: 1 - p)
        knots.append(mean)
        var = area(lambda x, p: 2 * abs(x - mean) * (p if x < mean else 1 - p))
        crps = [area(lambda x, p, y=y: (p - (x >= y)) ** 2) for y in labels]
    np.testing.assert_allclose([one.mean(), one.var(), one.std()], [mean, var, var**0.5], rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(one.crps(labels), crps, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(
    "name", ["normal", "laplace", "logistic", "log_normal", "gamma", "weibull", "pareto", "mixture"]
)
def test_density_is_the_slope_of_the_cdf_and_peaks_at_the_mode(name):
    dist, cdf = CASES[name]
    y = dist.ppf(np.linspace(0.01, 0.99, 50)[:, None])
    np.testing.assert_allclose(dist.pdf(y), (cdf(y + 1e-6) - cdf(y - 1e-6)) / 2e-6, rtol=1e-3)
    assert (dist.pdf(dist.mode()) >= dist.pdf(y).max(0)).all()


@every
def test_samples_follow_the_cdf(dist, cdf):
    draws, q = dist.sample(8000, random_state=0), dist.ppf(LEVELS)
    np.testing.assert_allclose((draws[:, None] <= q).mean(0), cdf(q), atol=0.02)
    np.testing.assert_array_equal(dist.sample(random_state=1), dist.sample(random_state=1))


@every
def test_indexes_and_broadcasts_like_an_array(dist, cdf):
    assert len(dist) == 3
    np.testing.assert_allclose(dist[::-1].mean(), dist.mean()[::-1], rtol=1e-6)
    np.testing.assert_allclose(dist[:, None].ppf(LEVELS.ravel()), dist.ppf(LEVELS).T, atol=1e-8)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(dist)).cdf(1), dist.cdf(1))
    assert dist[np.array([True, False, True])].shape == (2,)
    assert dist[:0].mode().shape == (0,)
    np.testing.assert_array_equal(dist.cdf([np.nan, -np.inf, np.inf]), [np.nan, 0, 1])


def test_known_values():
    np.testing.assert_allclose(d.Poisson([1e6, 1e7]).logpmf([1e6, 1e7]), [-7.8267, -8.9780], atol=1e-4)
    np.testing.assert_allclose(d.Poisson([1, 400]).crps([0, 1000]), [0.476222, 588.71797], rtol=1e-6)
    assert d.NegativeBinomial(10, 1 / 5).var() == pytest.approx(30)
    assert d.Normal().logsf(40) == pytest.approx(-804.608, abs=1e-3)
    assert list(d.Poisson(3).ppf([0.05, 0.5, 0.95])) == [1, 3, 6]
    assert d.Poisson(3).cdf(6) - d.Poisson(3).cdf(0) == pytest.approx(0.9167, abs=1e-4)
    np.testing.assert_allclose(d.NegativeBinomial(7, 0).logpmf([0, 7]), stats.poisson.logpmf([0, 7], 7), atol=1e-6)


def test_a_decimal_grid_gives_back_its_labels():
    dist = d.Rounded(d.Normal(0.3, 0.01), step=0.1)
    assert dist.median() == 0.3
    assert dist.pmf(0.1 + 0.2) == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: d.Poisson(-1),
        lambda: d.DoublePoisson(1, 0),
        lambda: d.Normal(np.nan),
        lambda: d.Normal().ppf(1.5),
        lambda: d.Mixture([d.Normal(), d.Poisson(1)]),
        lambda: d.Mixture([d.Normal()], [1, 2]),
        lambda: d.ZeroInflated(d.Normal(), 0.5),
        lambda: d.Clipped(d.Normal(), 2, 1),
        lambda: d.Rounded(d.Poisson(1)),
        lambda: d.Empirical([]),
        lambda: d.Gamma(0, 1),
        lambda: d.Weibull(1, -1),
        lambda: d.GeneralizedPareto(np.inf),
        lambda: d.Binomial(2.5, 0.5),
        lambda: d.Binomial(2, 1.5),
        lambda: d.BetaBinomial(-1, 1, 1),
        lambda: d.Normal().isf(-0.1),
        lambda: d.Normal().expected_shortfall(2),
    ],
)
def test_bad_parameters_are_refused(make):
    with pytest.raises(InputError, match="must"):
        make()


@pytest.mark.skipif(sys.platform != "linux", reason="the memory cap is Linux's")
def test_a_million_rows_with_one_huge_mean_fit_in_little_memory():
    script = """
import resource, numpy as np
from tailwise.distributions import DoublePoisson, Mixture
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
mu = np.full(1_000_000, 0.5); mu[7] = 1e9
print(Mixture([DoublePoisson(mu, 1), DoublePoisson(mu, 2)]).ppf(0.5)[7])
"""
    assert float(subprocess.check_output([sys.executable, "-c", script])) == pytest.approx(1e9, abs=1)


@pytest.mark.parametrize(
    ("ours", "theirs"), [("Normal", stats.norm), ("Laplace", stats.laplace), ("Logistic", stats.logistic)]
)
def test_mean_absolute_deviation(ours, theirs):
    family = getattr(d, ours)
    expected = np.mean([theirs(*pair).expect(lambda x: abs(x - 0.7)) for pair in ((0, 1), (3, 2))])
    assert d.Mixture([family(0, 1), family(3, 2)])._deviation(0.7) == pytest.approx(expected, rel=1e-5)
