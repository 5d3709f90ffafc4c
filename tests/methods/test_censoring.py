"""The likelihood of labels that are not exact, against SciPy and against each family's own distribution."""

from dataclasses import replace

import mpmath
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import special, stats

from tailwise._data.adapters import RowAdapter
from tailwise._data.columns.label_roles import LabelRoles
from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._math import counts
from tailwise._math.count_sums import log_sum_of_masses
from tailwise._math.special import truncated_normal
from tailwise._methods.families.calibration import Recalibration
from tailwise._methods.recipe import assemble, parts_of
from tailwise._training.objective import Objective, as_labels
from tailwise.distributions._double_binomial import DoubleBinomial
from tailwise.metrics._inexact import log_likelihoods

INF = np.inf
RNG = np.random.default_rng(0)
HEAPED = np.append(RNG.gamma(3, 4, 300), [10.0] * 40 + [0.0] * 30)
CONTINUOUS = ["gaussian", "laplace", "logistic+mixture+spikes", "log_normal", "gamma", "weibull"]
CONTINUOUS += ["log_normal+mixture+spikes+zero_inflated"]
COUNTS = ["poisson", "negative_binomial", "double_poisson+mixture+spikes", "poisson+zero_inflated", "logistic"]
OUT_OF_N = ["binomial", "beta_binomial", "flexible_binomial"]


def labelled(y, **columns):
    roles = LabelRoles(**{role: role for role in columns})
    return RowAdapter().label(pd.DataFrame(columns, range(len(y))), np.array(y, float), roles=roles).observations


def setting(method, kind, bounds=(None, None)):
    target = TargetStats.fit(Observations.of(HEAPED.round() if kind == "count" else HEAPED), kind, bounds)
    target = replace(target, resolution=1.0 if kind == "count" else 1e-6)
    return assemble(parts_of(method, target)), target


def score(recipe, target, observed, raw):
    return recipe.family.score(raw, as_labels(Objective(recipe, target, observed).targets(observed)), target)


def outputs(recipe, target, n_rows):
    start = torch.tensor(recipe.family.intercept(target))[:, None]
    return (start + 0.4 * torch.randn(len(start), n_rows, generator=torch.Generator().manual_seed(0))).double()


@pytest.mark.parametrize(
    ("method", "kind"), [(m, "continuous") for m in CONTINUOUS] + [(m, "count") for m in COUNTS + OUT_OF_N]
)
@pytest.mark.parametrize("role", ["upper", "censored", "event", "entry"])
def test_the_loss_is_the_probability_of_what_is_known(method, kind, role):
    recipe, target = setting(method, kind, (0, 90) if method in OUT_OF_N else (None, None))
    y = np.array([10, 10, 3, 25, 1.0])
    raw = outputs(recipe, target, len(y)).requires_grad_()
    truth = recipe.family.distribution(raw.detach().numpy(), None, target, Recalibration())
    if kind == "count":
        under, over = truth.cdf(y - 0.5), truth.cdf(y + 0.5)
    else:
        under, over = truth.cdf(y - 1e-9), truth.cdf(y)
    if role == "upper":
        ends = np.array([14, INF, 10, 70, 4])
        observed = labelled([*y[:-1], np.nan], upper=ends)
        expected = truth.cdf(ends + 0.5 * (kind == "count")) - under * [1, 1, 1, 1, 0]
    elif role == "entry":
        entry = np.array([4, 9, 0, 10, -INF])
        observed = labelled(y, event=[False] * 5, entry=entry)
        expected = (1 - over) / truth.sf(entry + 0.5 * (kind == "count"))
    else:
        observed = labelled(y, **{role: [role == "censored"] * 5})
        expected = 1 - (under if role == "censored" else over)
    loss = score(recipe, target, observed, raw)
    np.testing.assert_allclose(loss.detach(), -np.log(expected), rtol=2e-3, atol=2e-3)
    if method != "logistic":
        np.testing.assert_allclose(log_likelihoods(observed, truth, 1e-6), np.log(expected), atol=1e-5)
    step = 1e-3 * torch.randn(raw.shape, generator=torch.Generator().manual_seed(1))
    change = (score(recipe, target, observed, raw + step) - score(recipe, target, observed, raw - step)) / 2
    slope = (torch.autograd.grad(loss.sum(), raw)[0] * step).sum(0)
    np.testing.assert_allclose(slope, change.detach(), rtol=0.02, atol=2e-5)


@pytest.mark.parametrize(("method", "kind"), [(m, "continuous") for m in CONTINUOUS] + [(m, "count") for m in COUNTS])
def test_a_label_on_a_bound_is_a_censored_one(method, kind):
    recipe, target = setting(method, kind, (2, 70))
    raw = outputs(recipe, target, 3)
    on_bounds = score(recipe, target, Observations.of(np.array([2.0, 7, 70])), raw)
    told = score(recipe, replace(target, bounds=[None, None]), labelled([np.nan, 7, 70], upper=[2, 7, INF]), raw)
    np.testing.assert_allclose(on_bounds, told)


@pytest.mark.parametrize(("method", "kind"), [(m, "continuous") for m in CONTINUOUS] + [(m, "count") for m in COUNTS])
def test_far_and_wild_rows_give_a_finite_loss_and_a_gradient_towards_them(method, kind):
    recipe, target = setting(method, kind)
    observed = labelled([300, np.nan, 280], upper=[INF, 1, 300], entry=[1, -INF, 250])
    raw = torch.tensor(recipe.family.intercept(target))[:, None].repeat(1, 3).requires_grad_()
    loss = score(recipe, target, observed, raw)
    gradient = torch.autograd.grad(loss.sum(), raw)[0]
    assert loss.isfinite().all() and gradient.isfinite().all()
    if "mixture" not in method:
        assert gradient[0, 0] < 0 < gradient[0, 1]
    wild = (
        torch.randint(2, (len(raw), 32, 3), generator=torch.Generator().manual_seed(0)) * 200.0 - 100
    ).requires_grad_()
    loss = score(recipe, target, observed, wild)
    assert loss.isfinite().all() and torch.autograd.grad(loss.sum(), wild)[0].isfinite().all()


def test_forty_deviations_out():
    recipe, target = setting("gaussian", "continuous")
    observed = labelled([target.plain.centre + 40 * np.exp(-3) * target.plain.scale], censored=[True])
    assert score(recipe, target, observed, torch.tensor([[0.0], [-6]])).item() == pytest.approx(804.608, rel=2e-3)


@pytest.mark.parametrize("method", CONTINUOUS)
def test_a_narrow_interval_is_an_exact_value(method):
    recipe, target = setting(method, "continuous")
    y = np.array([3.0, 17])
    raw = outputs(recipe, target, 2)
    narrow, exact = (score(recipe, target, one, raw) for one in (labelled(y, upper=y + 1e-9), Observations.of(y)))
    np.testing.assert_allclose(narrow, exact)


@pytest.mark.parametrize("mean", [0.05, 3, 68, 2000, 1e7])
@pytest.mark.parametrize("dispersion", [1e-9, 0.02, 0.5, 8])
def test_sums_of_masses_at_any_size(mean, dispersion):
    truth = stats.nbinom(1 / dispersion, 1 / (1 + dispersion * mean))
    cuts = np.unique(np.floor(mean + truth.std() * np.array([-30, -3, -0.5, 0.2, 1, 4, 15])).clip(0))
    first, last = np.array([(a, b) for a in (0, *cuts + 1) for b in (*cuts, INF) if a <= b]).T
    in_upper_half = first > mean
    expected = np.where(in_upper_half, truth.sf(first - 1) - truth.sf(last), truth.cdf(last) - truth.cdf(first - 1))
    means = torch.full((len(first),), mean, dtype=torch.float64)

    def log_mass(k):
        return counts.negative_binomial_log_mass(k, means.log(), torch.full_like(means, np.log(dispersion)))

    ends = map(torch.from_numpy, (first, last))
    found = log_sum_of_masses(log_mass, *ends, means, means + dispersion * means**2, torch.tensor(INF)).numpy()
    np.testing.assert_allclose(found[expected > 0], np.log(expected[expected > 0]), atol=3e-3, rtol=1e-4)


@pytest.mark.parametrize(("n", "p", "precision"), [(1, 0.3, 1), (12, 0.02, 3), (500, 0.9, 5), (3000, 0.4, 1)])
def test_the_double_binomial_against_its_formula(n, p, precision):
    k = np.arange(n + 1)
    at_best = stats.binom.logpmf(k, n, k / n)
    masses = special.softmax(at_best + precision * (stats.binom.logpmf(k, n, p) - at_best))
    found = DoubleBinomial._of(*np.array([[[n]], [[special.logit(p)]], [[precision]]], float))
    np.testing.assert_allclose(found.pmf(k[:, None])[:, 0], masses, atol=1e-12)
    np.testing.assert_allclose(found.cdf(k[:, None])[:, 0], masses.cumsum(), atol=1e-11)
    np.testing.assert_allclose([found.mean()[0], found.var()[0]], [k @ masses, (k - k @ masses) ** 2 @ masses])
    assert found.sf(n) == 0 and found.mode() == masses.argmax() and found.ppf(0.3) == masses.cumsum().searchsorted(0.3)


@pytest.mark.parametrize(("low", "high"), [(-INF, 0.3), (1, INF), (-2, -1), (40, INF), (-INF, INF)])
def test_the_moments_of_a_truncated_normal(low, high):
    ends = [low, high] if low != 40 else [40, 40.1, 41, 50]
    mass, first, second = (
        mpmath.quad(lambda x, j=j: x**j * mpmath.exp((max(low, 0) ** 2 - x * x) / 2), ends) for j in range(3)
    )
    found = truncated_normal(np.array([low]), np.array([high]))
    np.testing.assert_allclose(
        np.ravel(found), [float(first / mass), float(second / mass - (first / mass) ** 2)], atol=1e-6
    )
