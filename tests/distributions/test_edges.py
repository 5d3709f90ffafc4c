"""Limits, atoms, gradients and batches of the tail methods and the families."""

import mpmath
import numpy as np
import pytest
import torch
from scipy import stats

from tailwise import distributions as d
from tailwise._utils.errors import InputError
from tailwise.distributions._reflected import Reflected
from tailwise.distributions._spiked import Spiked
from tailwise.distributions._truncated import Truncated
from tailwise.distributions._waring import Waring

N_ROWS = 12
VALUES = np.array([0.1, 9.99, 25.0, 100.0])


def column(*values):
    return np.array(values, float)[:, None]


def random_batches():
    rng = np.random.default_rng(0)

    def spread(low, high, depth=1):
        return 10 ** rng.uniform(low, high, N_ROWS * depth)

    def stack(low, high, depth=3):
        return column(*rng.uniform(low, high, N_ROWS * depth))

    def mixture(stacks, n_rows, n_components):
        return d.Mixture._of(stacks, rng.dirichlet(np.ones(n_components), n_rows))

    joint = stack(30, 90)
    body = mixture([d.LogNormal._of(stack(1, 5, 12), stack(0.1, 2, 12))], 3 * N_ROWS, 4)
    tail = d.GeneralizedPareto._of(stack(-0.5, 0.95), stack(5, 50), joint)
    spliced = mixture([Truncated._of(body, joint - np.inf, joint), tail], 3 * N_ROWS, 2)
    members = d.ZeroInflated._of(Spiked._of(spliced, VALUES, stack(0, 0.1, 12).reshape(-1, 4)), stack(0, 0.6))
    amounts = mixture([members], N_ROWS, 3)
    bulk = mixture([d.DoublePoisson._of(stack(-2, 7, 6), stack(-3, 2, 6))], 3 * N_ROWS, 2)
    members = mixture([bulk, Waring._of(stack(1, 500), stack(1.05, 4))], 3 * N_ROWS, 2)
    return {
        "gamma": d.Gamma(spread(-1.5, 4), spread(-3, 3)),
        "weibull": d.Weibull(spread(-0.7, 1.5), spread(-3, 3)),
        "pareto": d.GeneralizedPareto(rng.uniform(-2, 0.99, N_ROWS), spread(-2, 2), spread(0, 2)),
        "poisson": d.Poisson(spread(-4, 7)),
        "negative_binomial": d.NegativeBinomial(spread(-3, 6), spread(-4, 1)),
        "double_poisson": d.DoublePoisson(spread(-2, 6), spread(-2, 2)),
        "binomial": d.Binomial(spread(0, 6).round(), spread(-3, 0)),
        "beta_binomial": d.BetaBinomial(spread(0, 3).round(), spread(-2, 4), spread(-2, 4)),
        "amounts": amounts,
        "prices": d.Rounded(amounts, 0.01),
        "counts": mixture([members], N_ROWS, 3),
        "given": amounts.given(above=spread(-1, 3), below=spread(3, 5)),
    }


BATCHES = random_batches()
every = pytest.mark.parametrize("dist", BATCHES.values(), ids=BATCHES)


@every
def test_the_capped_and_the_excess_parts_make_the_mean(dist):
    limits = dist.isf([[0.99], [0.4], [1e-3], [1e-9]]) * 1.01
    total = dist.limited_mean(limits) + dist.expected_excess(limits)
    np.testing.assert_allclose(total, np.broadcast_to(dist.mean(), total.shape), rtol=1e-5)
    np.testing.assert_allclose(dist[3].expected_excess(limits[:, 3]), dist.expected_excess(limits)[:, 3], rtol=1e-6)


@every
def test_isf_inverts_sf(dist):
    tails = np.array([[0.7], [0.02], [1e-7], [1e-18]])
    y = dist.isf(tails)
    step = dist._grid.step if dist.discrete else 0
    assert (dist.sf(y * (1 + 1e-9 * (step == 0))) <= tails * (1 + 1e-12)).all()
    assert (dist.sf(y * (1 - 1e-9) - step / 2 - 1e-300) >= tails).all()


@every
def test_infinite_and_extreme_arguments(dist):
    mean = dist.mean()
    np.testing.assert_array_equal(dist.limited_mean([[np.inf], [-np.inf]]), [mean, mean - np.inf])
    np.testing.assert_array_equal(dist.expected_excess([[np.inf], [-np.inf]]), [0 * mean, mean + np.inf])
    np.testing.assert_array_equal(dist.expected_shortfall([[0], [1]]), [mean, dist.ppf(1)])
    np.testing.assert_array_equal(dist.isf([[0], [1]]), dist.ppf([[1], [0]]))
    np.testing.assert_allclose(dist.limited_mean(1e140), mean, rtol=1e-5, atol=1e-15)
    np.testing.assert_allclose(dist.expected_excess(-1e6), mean + 1e6, rtol=1e-9)


def test_a_count_comes_back_from_its_own_tail_probability():
    k = np.arange(0, 60.0)
    for dist in (d.Poisson(3), d.ZeroInflated(d.NegativeBinomial(3, 1), 0.3), d.Rounded(d.Gamma(2, 3))):
        np.testing.assert_array_equal(dist.isf(dist.sf(k)), k)


def test_shortfall_splits_a_value_that_straddles_the_level():
    assert d.Empirical([0, 1, 2, 10]).expected_shortfall(0.6) == pytest.approx((0.25 * 10 + 0.15 * 2) / 0.4)


@pytest.mark.parametrize(
    ("dist", "y", "exact"),
    [
        (d.Gamma(30, 2), 4000, lambda: mpmath.gammainc(30, 2000, regularized=True)),
        (d.Poisson(3), 400, lambda: mpmath.gammainc(401, 0, 3, regularized=True)),
        (d.Poisson(1e6), 1_008_000, lambda: 1 - mpmath.gammainc(1_008_001, 10**6, regularized=True)),
        (d.NegativeBinomial(5, 4), 900, lambda: mpmath.betainc(901, 0.25, 0, 20 / 21, regularized=True)),
        (d.Binomial(900, 0.1), 700, lambda: mpmath.betainc(701, 200, 0, 0.1, regularized=True)),
        (Waring._of(column(4), column(1.5))[0], 1e15, lambda: mpmath.beta(1.5, 10**15 + 3) / mpmath.beta(1.5, 2)),
    ],
)
def test_log_survival_far_out(dist, y, exact):
    with mpmath.workdps(40):
        assert dist.logsf(y) == pytest.approx(float(mpmath.log(exact())), abs=1e-6)


def test_an_ensemble_gives_a_spike_exactly_across_its_share():
    dist = BATCHES["amounts"]
    for value in (0.0, *VALUES.tolist()):
        top = dist.cdf(value)
        share = top - dist.cdf(np.nextafter(value, -1))
        levels = top - share * np.array([[1e-9], [0.5], [1 - 1e-9]])
        assert (dist.ppf(levels) == value).all()
        assert (dist.isf(1 - levels) == value).all()
        np.testing.assert_allclose(dist.pdf(value), share, rtol=1e-9)


def test_a_quantile_in_a_gap_is_the_gaps_start():
    dist = d.Mixture([d.GeneralizedPareto(-1, 2), d.GeneralizedPareto(0.1, 1, 50)], [0.25, 0.75])
    assert dist.ppf(0.25) == dist.isf(0.75) == 2


def test_moments_that_do_not_exist_are_infinite():
    wild = d.GeneralizedPareto([0.6, 1.2, 2.5])
    expected = [[False, True, True], [True, True, True], [False, False, True]]
    both_sides = d.Mixture([wild, Reflected._of(wild)])
    for dist in (wild, both_sides, d.ZeroInflated(wild, 0), d.Rounded(wild), d.Clipped(wild, 1), wild.given(above=5)):
        answers = np.array([dist.mean(), dist.var(), dist.crps(7)])
        np.testing.assert_array_equal(answers == np.inf, expected)
        assert not np.isnan(answers).any()


def test_a_tail_without_weight_does_not_count():
    wild = d.GeneralizedPareto(2.5)
    unused = d.Mixture([d.Gamma(2, 3), wild], [1, 0])
    np.testing.assert_allclose([unused.mean(), unused.var(), unused.crps(4)], [6, 18, d.Gamma(2, 3).crps(4)], rtol=1e-6)
    np.testing.assert_allclose(d.Rounded(unused, 0.01).var(), 18, rtol=1e-5)
    nothing = d.ZeroInflated(wild, 1)
    np.testing.assert_allclose(
        [nothing.mean(), nothing.var(), nothing.expected_excess(0), nothing.crps(2)], [0, 0, 0, 2]
    )


def test_a_component_without_weight_may_have_an_empty_window():
    empty = Truncated._of(d.LogNormal([50.0], 0.1), column(-np.inf), column(1.0))
    dist = d.Mixture._of([empty, d.Gamma([2.0], 3)], column(0, 1).T)
    answers = [dist.mean(), dist.var(), dist.ppf(0.3), dist.logpdf(0.5)]
    frozen = stats.gamma(2, scale=3)
    np.testing.assert_allclose(np.ravel(answers), [6, 18, frozen.ppf(0.3), frozen.logpdf(0.5)])


def test_given_broadcasts_and_finds_probability_between_two_peaks():
    dist = d.Mixture([d.Normal(0, 1), d.Normal(100, 1)]).given(above=[[20], [-np.inf]], below=[60, 70, 75])
    assert dist.shape == (2, 3)
    np.testing.assert_allclose(dist[0].median(), stats.norm.isf(stats.norm.sf(20) / 2))
    np.testing.assert_allclose(dist[1].var(), 1)


@pytest.mark.parametrize(
    ("window", "cause"),
    [
        ({"above": [1, 5]}, r"1 of 2 rows \(first: row 1, where 5 < Y <= inf has a probability of 0"),
        ({"above": 2.2, "below": 2.8}, "has a probability of 0"),
        ({"above": 3, "below": 1}, "is empty"),
        ({"below": np.nan}, "below must be a number"),
        ({"above": [1, 2, 3]}, "must broadcast"),
    ],
)
def test_an_impossible_condition_is_refused(window, cause):
    with pytest.raises(InputError, match=cause):
        d.Binomial([5, 5], 0.5).given(**window)


def test_a_beta_binomial_with_too_many_trials_for_a_table():
    k = np.arange(70_001)
    mass = stats.betabinom(70_000, 0.6, 30).pmf(k)
    dist = d.BetaBinomial(70_000, 0.6, 30)
    np.testing.assert_allclose(dist.cdf([0, 900, 5000]), mass.cumsum()[[0, 900, 5000]], rtol=1e-6)
    np.testing.assert_allclose(dist.sf(60_000), mass[60_001:].sum(), rtol=1e-6)
    np.testing.assert_allclose(dist.expected_excess(60_000), mass @ (k - 60_000).clip(0), rtol=1e-6)


def test_a_certain_binomial():
    dist = d.Binomial([0, 4, 4], [0.5, 0, 1])
    for answer in (dist.mean(), dist.mode(), dist.ppf(0.3), dist.isf(1e-20), dist.sample(), dist.expected_excess(0)):
        np.testing.assert_array_equal(answer, [0, 0, 4])
    np.testing.assert_allclose(dist.pmf([[0], [4]]), [[1, 1, 0], [0, 0, 1]], atol=1e-14)


@pytest.mark.parametrize(
    ("family", "frozen", "y", "parameters"),
    [
        (d.Gamma, lambda a, s: stats.gamma(a, scale=s).logpdf, [0.1, 3, 60], [[0.3, 1, 40], [2, 1, 2]]),
        (d.Weibull, lambda a, s: stats.weibull_min(a, scale=s).logpdf, [0.1, 3, 2], [[0.3, 1, 9], [2, 1, 2]]),
        (
            d.GeneralizedPareto,
            lambda xi, s, loc: stats.genpareto(xi, loc, s).logpdf,
            [2, 3, 4, 90],
            [[-0.3, 0, 1e-3, 2], [2, 1, 2, 3], [0, 1, 0, 1]],
        ),
        (d.Binomial, lambda n, p: stats.binom(n, p).logpmf, [0, 3, 40], [[5, 9, 40], [0.2, 0.5, 0.9]]),
        (
            d.BetaBinomial,
            lambda n, a, b: stats.betabinom(n, a, b).logpmf,
            [0, 3, 40, 0],
            [[5, 9, 40, 0], [0.2, 3, 900, 1], [2, 0.5, 70, 1]],
        ),
    ],
)
def test_log_probabilities_serve_a_loss(family, frozen, y, parameters):
    labels = torch.tensor(y, dtype=torch.float64)
    tensors = [torch.tensor(values, dtype=torch.float64) for values in parameters]
    expected = frozen(*map(np.array, parameters))(y)
    np.testing.assert_allclose(family._bare(*tensors)._log_prob(labels), expected, atol=1e-10)
    single = family._bare(*(tensor.float() for tensor in tensors))._log_prob(labels.float())
    assert single.dtype == torch.float32
    np.testing.assert_allclose(single, expected, atol=1e-4)
    fixed = tensors[:1] if family in (d.Binomial, d.BetaBinomial) else []
    free = [tensor.requires_grad_() for tensor in tensors[len(fixed) :]]
    assert torch.autograd.gradcheck(lambda *free: family._bare(*fixed, *free)._log_prob(labels), free)


@pytest.mark.parametrize("mu", [40, 1e3, 1e6])
def test_many_draws_are_the_quantiles_of_the_same_uniforms(mu):
    """Where a row spans far more counts than it has draws, they are interpolated."""
    uniform = np.random.default_rng(0).random(1500)
    cases = [(d.Poisson(mu), stats.poisson(mu)), (d.DoublePoisson(mu, 1), stats.poisson(mu))]
    for ours, theirs in [*cases, (d.NegativeBinomial(mu, 0.5), stats.nbinom(2, 2 / (2 + mu)))]:
        found, exact = theirs.cdf(ours.sample(1500, 0)), theirs.cdf(theirs.ppf(uniform))
        np.testing.assert_allclose(found, exact, rtol=0, atol=5e-4 if mu > 1e3 else 0)


def test_values_that_do_not_fit_the_rows_are_refused_with_the_remedy():
    with pytest.raises(InputError, match=r"shape \(2,\).*shape \(3,\).*a column"):
        d.Poisson([1, 2, 3]).sf([1, 2])
