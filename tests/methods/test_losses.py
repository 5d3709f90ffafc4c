"""Each loss and weighting against a value worked out from its formula, with plain loops and SciPy."""

import mpmath
import numpy as np
import pytest
import torch
from oracles import double_poisson_table
from scipy import special, stats

from tailwise import InputError, rarity_weights
from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._math.gamma_tail import log_gamma_tail
from tailwise._methods import names
from tailwise._methods.families.balanced_mse import _prior
from tailwise._methods.families.base import Labels, Recalibration, soft_clip
from tailwise._methods.rebalancing.base import RegulariserSetting
from tailwise._methods.rebalancing.heads import expert_weights
from tailwise._methods.rebalancing.ranksim_loss import _BlackBoxRank
from tailwise._methods.recipe import assemble, parts_of
from tailwise._model.network import Architecture, Head
from tailwise._training.objective import Objective
from tailwise._utils.processes import ProcessGroup

RNG = np.random.default_rng(0)
STANDARD = stats.zscore(RNG.normal(size=4000))
CONTINUOUS, COUNT = (
    TargetStats.fit(Observations.of(STANDARD), "continuous"),
    TargetStats.fit(Observations.of(np.array([0.0, 0, 0, 1, 30, 11])), "count"),
)
Y, K = np.array([-1.2, 0.3, 2.0]), np.array([0.0, 4, 19])
FIRST, SECOND = np.array([-0.5, 0.4, 0.9]), np.array([-0.7, 0.2, 0.5])
MU = 7 * np.exp(FIRST)


def losses(method, target, y, *outputs):
    """The rows' losses, and their gradients by the outputs."""
    raw = torch.tensor(np.array(outputs), requires_grad=True)
    loss = assemble(parts_of(method, target)).family.loss(raw, Labels(torch.tensor(y)), target)
    return loss.detach().numpy(), torch.autograd.grad(loss.sum(), raw)[0].numpy()


def deviance(y, mu):
    return special.xlogy(y, y / mu) - y + mu


GAUSSIAN = -stats.norm.logpdf(Y, FIRST, np.exp(SECOND / 2))
PRECISION = np.log1p(np.exp(SECOND))


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("l1", np.abs(Y - FIRST)),
        ("l2", (Y - FIRST) ** 2),
        ("laplace", np.exp(-SECOND) * np.abs(Y - FIRST) + SECOND + np.log(2)),
        ("gaussian", GAUSSIAN),
        ("beta_gaussian", GAUSSIAN * np.exp(SECOND) ** 0.5),
        ("beta_gaussian(beta=1)", GAUSSIAN * np.exp(SECOND)),
        ("faithful_gaussian", GAUSSIAN + (Y - FIRST) ** 2 / 2),
        ("natural_gaussian", -stats.norm.logpdf(Y, FIRST / PRECISION, PRECISION**-0.5)),
    ],
)
def test_continuous_losses(method, expected):
    np.testing.assert_allclose(losses(method, CONTINUOUS, Y, FIRST, SECOND)[0], expected, rtol=1e-3)


def test_logistic_mixture_is_the_mass_of_the_labels_cell():
    half, parts = CONTINUOUS.resolution / 2, stats.logistic([FIRST, -FIRST], np.exp([SECOND, -SECOND]))
    expected = -np.log([0.25, 0.75] @ (parts.cdf(Y + half) - parts.cdf(Y - half)))
    logits = np.zeros(3), np.full(3, np.log(3))
    found = losses("logistic+mixture(components=2)", CONTINUOUS, Y, FIRST, -FIRST, SECOND, -SECOND, *logits)[0]
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_hurdle():
    target = TargetStats.fit(Observations.of(np.array([0, 0, 1 / np.e, np.e])), "continuous")
    y, zero = np.array([0, 0.5, 3.0]), special.expit(FIRST)
    positive = (1 - zero) * stats.lognorm.pdf(y, np.exp(SECOND - 2), scale=np.exp(FIRST))
    found = losses("log_normal+zero_inflated", target, y, FIRST, SECOND - 2, FIRST)[0]
    np.testing.assert_allclose(found, -np.log(np.where(y == 0, zero, positive)), rtol=2e-2)


def amount(method, mean, shape):
    if method == "gamma":
        return stats.gamma(shape, scale=mean / shape)
    return stats.weibull_min(shape, scale=mean / special.gamma(1 + 1 / shape))


def capped(low=0.4, high=2.5):
    """Its labels' logs have a centre of 0 and a scale of 1."""
    return TargetStats.fit(Observations.of(np.array([1 / np.e, np.e])), "continuous", (low, high))


@pytest.mark.parametrize(("shape", "ratio"), [(0.02, 1e5), (3, 400), (3, 1e-120), (2000, 0.3), (2000, 2.5), (50, 1.1)])
def test_a_gamma_tail_holds_where_it_underflows(shape, ratio):
    def exact(log_shape, z):
        x = mpmath.exp(log_shape + z)
        ends = (x, mpmath.inf) if ratio > 1 else (0, x)
        return mpmath.log(mpmath.gammainc(mpmath.exp(log_shape), *ends, regularized=True))

    point = (np.log(shape), np.log(ratio))
    inputs = torch.tensor(point, requires_grad=True)
    tail = log_gamma_tail(*inputs[:, None], ratio > 1)
    expected = [float(mpmath.diff(exact, point, order)) for order in ((0, 0), (1, 0), (0, 1))]
    np.testing.assert_allclose([tail.item(), *torch.autograd.grad(tail.sum(), inputs)[0]], expected, rtol=1e-6)


def out_of(n, low=0):
    """Its labels' share of successes is a half, and they are so spread that the first output is the logit."""
    return TargetStats.fit(Observations.of(np.array([0.0, n])), "count", (low, n))


@pytest.mark.parametrize("method", ["gamma", "weibull", "binomial", "beta_binomial"])
@pytest.mark.parametrize("factor", [0.05, 0.9, 1.5, 1000])
def test_calibration_scales_the_deviation_and_leaves_the_mean(method, factor):
    family = names.parse(method)
    target = out_of(19) if family.support.discrete else capped()
    raw = torch.tensor(np.array([FIRST, [-40, 0.5, 40]]))
    before, after = (family.distribution(raw, None, target, Recalibration(one))._moments() for one in (1, factor))
    variance = factor**2 * before[1]
    if family.support.discrete:  # from a binomial's variance to that of all or nothing
        least = before[0] * (1 - before[0] / 19)
        variance = variance.clamp(least, 19 * least)
    np.testing.assert_allclose(after[0][:, 0], family.location(raw, None, target), rtol=1e-9)
    np.testing.assert_allclose(after[1], variance, rtol=1e-3 if family.support.discrete else 1e-6)


def test_what_is_detached_gets_no_gradient():
    error, variance = FIRST - Y, np.exp(SECOND)
    np.testing.assert_allclose(losses("faithful_gaussian", CONTINUOUS, Y, FIRST, SECOND)[1][0], error, rtol=1e-3)
    by_mean, by_variance = losses("beta_gaussian(beta=1)", CONTINUOUS, Y, FIRST, SECOND)[1]
    np.testing.assert_allclose([by_mean, by_variance], [error, (variance - error**2) / 2], atol=1e-4)
    np.testing.assert_allclose(losses("ddpn(beta=1)", COUNT, K, FIRST, SECOND)[1][0], MU - K, rtol=1e-3)


def test_faithful_variance_does_not_move_the_features():
    recipe = assemble([names.parse("faithful_gaussian")])
    head = Head(1, Architecture.choose(4, recipe, CONTINUOUS), recipe, None)
    features = torch.ones(1, 3, 4, requires_grad=True)
    by_mean, by_variance = (torch.autograd.grad(head(features)[k].sum(), features)[0] for k in (0, 1))
    assert by_mean.all() and not by_variance.any()


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        ("poisson", -stats.poisson.logpmf(K, MU)),
        ("negative_binomial", -stats.nbinom.logpmf(K, np.exp(-SECOND), 1 / (1 + np.exp(SECOND) * MU))),
        *[
            (f"ddpn(beta={beta})", np.exp(-beta * SECOND) * (np.exp(SECOND) * deviance(K, MU) - SECOND / 2))
            for beta in (0, 0.5, 1)
        ],
        (
            "poisson+zero_inflated",
            -np.log(special.expit(SECOND) * (K == 0) + special.expit(-SECOND) * stats.poisson.pmf(K, MU)),
        ),
    ],
)
def test_count_losses(method, expected):
    np.testing.assert_allclose(losses(method, COUNT, K, FIRST, SECOND)[0], expected, rtol=1e-4)


def test_exact_double_poisson_is_normalised():
    mus = MU * (1 + 1 / (np.e * MU)) ** (1 - np.exp(-SECOND))  # the head's link from its mean to μ
    tables = [double_poisson_table(mu, gamma) for mu, gamma in zip(mus, np.exp(SECOND), strict=True)]
    expected = [-np.log(float(mass[counts == k][0])) for (counts, mass, _), k in zip(tables, K, strict=True)]
    np.testing.assert_allclose(losses("double_poisson", COUNT, K, FIRST, SECOND)[0], expected, atol=2e-4)


def test_balanced_mse():
    v = np.exp(-0.7)
    fit = (FIRST - Y) ** 2 / (2 * v)
    batch = [np.log(sum(np.exp(-((p - y) ** 2) / (2 * v)) for y in Y)) for p in FIRST]
    np.testing.assert_allclose(losses("bmc", CONTINUOUS, Y, FIRST, [-0.7] * 3)[0], 2 * v * (fit + batch), rtol=1e-3)
    assert losses("bmc", CONTINUOUS, Y[:1], FIRST[:1], [-0.7])[0] == pytest.approx(0)

    pi, m, sd = _prior(CONTINUOUS.plain(CONTINUOUS.quantiles).tobytes(), 8)
    assert (pi @ m, pi @ (sd**2 + m**2)) == pytest.approx((0, 1), abs=0.06)
    prior = [np.log(sum(pi * (v + sd**2) ** -0.5 * np.exp(-((p - m) ** 2) / (2 * (v + sd**2))))) for p in FIRST]
    expected = 2 * v * (fit + np.log(v) / 2 + prior)
    np.testing.assert_allclose(losses("gai", CONTINUOUS, Y, FIRST, [-0.7] * 3)[0], expected, rtol=1e-3)


SIZES = np.array([400, 100, 0, 25, 2, 9])
LABELS = np.repeat(np.arange(6.0), SIZES)


def normalised(by_bin):
    weights = np.repeat(by_bin, SIZES)
    return weights / weights.mean()


def test_inverse_weights():
    np.testing.assert_allclose(rarity_weights(LABELS, "inv"), normalised(1 / SIZES.clip(5)))
    np.testing.assert_allclose(rarity_weights(LABELS), normalised(SIZES.clip(1) ** -0.5))
    smooth = [sum(np.exp(-((b - c) ** 2) / 8) * SIZES[c] ** 0.5 for c in range(6) if abs(b - c) <= 2) for b in range(6)]
    np.testing.assert_allclose(rarity_weights(LABELS, "sqinv+lds"), normalised(1 / np.array(smooth)))


def test_denseweight():
    density = stats.gaussian_kde(STANDARD, 1.06 * len(STANDARD) ** -0.2)(STANDARD)
    expected = np.maximum(1 - (density - density.min()) / np.ptp(density), 1e-6)
    np.testing.assert_allclose(rarity_weights(STANDARD, "denseweight"), expected / expected.mean(), atol=0.02)


@pytest.mark.parametrize("method", ["inv", "sqinv", "lds", "inv+lds", "denseweight"])
def test_weights_owe_nothing_to_the_unit_and_are_bounded(method):
    y = np.random.default_rng(0).lognormal(size=2000)
    unit = (y - y.min()) / np.ptp(y)
    for rescaled in (10 * unit - 5, 3e6 * unit):
        np.testing.assert_allclose(rarity_weights(rescaled, method), rarity_weights(unit, method), rtol=1e-6)
    weights = rarity_weights(np.append(y, 1e9), method)
    assert weights.mean() == pytest.approx(1) and 1 < weights[-1] < 60
    assert weights[:-1][y > 10].min() > 1.5 * weights[:-1][y < 1].mean()
    assert np.average(y, weights=weights[:-1]) > 1.3 * y.mean()


def test_a_method_without_weights_has_none_to_give():
    with pytest.raises(InputError, match="no weights"):
        rarity_weights(LABELS, "l1")


@pytest.mark.parametrize(
    ("options", "powers", "shares"),
    [
        ("", [0, 0.5, 1], [0.64, 0.36, 0.36]),
        ("schedule=false", [0, 0.5, 1], [1, 1, 1]),
        ("weighting=false", [0, 0, 0], [0.64, 0.36, 0.36]),
    ],
)
def test_uvote_loss(options, powers, shares):
    target, ones = TargetStats.fit(Observations.of(LABELS), "continuous"), np.ones(len(LABELS))
    recipe = assemble(parts_of(f"uvote(experts=3,{options})", target))
    objective = Objective(recipe, target, Observations.of(LABELS))
    head = Head(1, Architecture.choose(2, recipe, target), recipe, None)
    features = torch.randn(1, len(LABELS), 2, generator=torch.Generator().manual_seed(0)) * 10
    found = objective.loss(
        features, head, objective.targets(Observations.of(LABELS)), torch.ones(1, len(ones)).bool(), 0.6
    )
    places, log_scales = head(features).detach().numpy()[:, 0]
    expected = 0
    for place, log_scale, power, share in zip(places, log_scales, powers, shares, strict=True):
        scale = np.exp(log_scale) + 1 / LABELS.std() / 20  # never narrower than a twentieth of the labels' step
        weights = normalised(SIZES.clip(5) ** -float(power))
        expected += share * np.mean(weights * (np.abs(stats.zscore(LABELS) - place) / scale + np.log(2 * scale)))
    assert found.item() == pytest.approx(expected, rel=1e-3)


def test_uvote_kde_weights():
    y = np.random.default_rng(0).gamma(4, 5, 3000)
    found = names.parse("uvote(experts=3,density=kde,bandwidth=2)").tables(Observations.of(y))[1](y)
    ratios = (found / stats.norm.pdf(y[:, None], y, 2).sum(1) ** -0.5)[y < 45]
    assert found.mean() == pytest.approx(1) and ratios.max() < 1.03 * ratios.min()


@pytest.mark.parametrize("sizes", [(150_000, 40_000, 1000, 1), (12, 6, 2, 1)])
def test_each_expert_leans_further_than_the_last_and_no_weight_is_unbounded(sizes):
    y = np.repeat(np.arange(4.0), sizes)
    ratios = [np.ptp(np.log(table(y))) for table in names.parse("uvote(experts=4)").tables(Observations.of(y))]
    np.testing.assert_allclose(np.exp(ratios), min(200, sizes[0] / 5) ** (np.arange(4) / 3))
    for method in ("sqinv", "inv", "sqinv+lds"):
        assert np.ptp(np.log(rarity_weights(y, method))) <= np.log(200.001)


def test_vote_rules():
    places, log_scales = torch.tensor([[1.0], [4.0], [10.0]]), torch.tensor([[2.0], [1.0], [4.0]]).log()
    votes = {"uncertainty": 4, "average": 5, "inverse_scale": (1 / 2 + 4 + 10 / 4) / 1.75, "oracle": 10}
    for rule, vote in votes.items():
        assert (places * expert_weights(rule, places, log_scales, torch.tensor([8.0]))).sum().item() == pytest.approx(
            vote
        )


def regularise(method, features, bins):
    bins, start = (
        torch.tensor(bins),
        names.parse(method).start(
            RegulariserSetting(TargetStats.fit(Observations.of(LABELS), "continuous"), {}, ProcessGroup())
        ),
    )
    return start(features[None], bins.float(), bins, torch.ones(1, len(bins)).bool(), 0.5)


def test_fds():
    z = torch.tensor([[1.0, 7], [3, 7], [10, 7], [20, 7], [5, 7]], requires_grad=True)
    before = z.detach().clone()
    found, _ = regularise("fds", z, [0, 0, 1, 1, 3])  # bin 2 is empty, bin 3 has one row, and a feature is constant
    means, variances, expected = {0: 2, 1: 15, 3: 5}, {0: 1, 1: 25, 3: 0}, []
    for value, b in [(1, 0), (3, 0), (10, 1), (20, 1)]:
        window = [np.exp(-((b - c) ** 2) / 8) * (abs(b - c) <= 2) for c in means]
        mean, variance = (np.average(list(stat.values()), weights=window) for stat in (means, variances))
        expected.append((value - means[b]) * np.sqrt(np.clip(variance / variances[b], 0.1, 10)) + mean)
    np.testing.assert_allclose(found.detach()[0].T, [[*expected, 5], [7] * 5], rtol=1e-5)
    assert torch.equal(z, before)


def test_published_fds_uses_the_running_means_of_finished_epochs():
    target = TargetStats.fit(Observations.of(LABELS), "continuous")
    conventions = assemble(parts_of("published", target)).conventions
    smooth = names.parse("fds").start(RegulariserSetting(target, {}, ProcessGroup(), conventions, n_epochs=3))
    z = np.random.default_rng(0).normal(size=(3, 2, 2, 4))  # epochs, steps, bins, rows
    bins = torch.arange(2).repeat_interleave(4)
    window = np.exp(-np.array([[0, 1], [1, 0]]) / 8) / (1 + np.exp(-1 / 8))
    for epoch, step in np.ndindex(3, 2):
        features = torch.tensor(z[epoch, step]).view(1, 8, 1)
        found = smooth(features, bins, bins, torch.ones(1, 8).bool(), (2 * epoch + step) / 6 + 1e-9)[0].view(2, 4)
        expected = z[epoch, step]
        if epoch:
            shares = [[1], [0.9, 0.1]][epoch - 1]
            mean, variance = ((shares @ stat(z[:epoch], (1, 3)))[:, None] for stat in (np.mean, np.var))
            expected = (expected - mean) * np.sqrt(window @ variance / variance) + window @ mean
        np.testing.assert_allclose(found, expected, rtol=1e-6)


def test_ranksim():
    z, y = np.random.default_rng(0).normal(size=(6, 3)), np.array([0, 1, 3, 1, 7, 12])
    rows, expected = [0, 1, 2, 4, 5], 0
    unit = z[rows] / np.linalg.norm(z[rows], axis=1, keepdims=True)
    for anchor, label in zip(unit, y[rows], strict=True):
        expected += np.mean((stats.rankdata(unit @ anchor) / 5 - stats.rankdata(-np.abs(label - y[rows])) / 5) ** 2)
    assert regularise("ranksim", torch.tensor(z).float(), y)[1].item() == pytest.approx(expected)

    tied = torch.tensor(z).float().requires_grad_()
    penalty = regularise("ranksim", tied, [2] * 6)[1]
    assert penalty == 0 and not torch.autograd.grad(penalty, tied)[0].any()


def test_ranksim_backward_pass():
    scores, g = torch.tensor([0.1, 0.5, 0.3], requires_grad=True), torch.tensor([0.3, -0.05, 0.0])
    _BlackBoxRank.apply(scores, torch.tensor(3)).backward(g)
    np.testing.assert_allclose(scores.grad, (stats.rankdata([0.7, 0.4, 0.3]) - np.array([1, 3, 2])) / 3 / 2, atol=1e-6)


@pytest.mark.parametrize("wanted", [-100.0, 0.0, 100.0])
def test_an_output_far_past_its_limit_is_drawn_back_and_never_pushed_further(wanted):
    x = torch.tensor([-45.0, -1.0, 30.0], requires_grad=True)
    clipped = soft_clip(x, -22, 8)
    ((clipped - wanted).square() / 2).sum().backward()
    pull = np.array([-22, -1, 8]) - wanted
    np.testing.assert_allclose(clipped.detach(), [-22, -1, 8], atol=1e-5)
    np.testing.assert_allclose(x.grad, [min(pull[0], 0), pull[1], max(pull[2], 0)], atol=1e-4)
