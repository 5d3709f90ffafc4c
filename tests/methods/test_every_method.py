"""What every part in the registry must do. A new part is enrolled by its registry line."""

import functools

import numpy as np
import pytest
import torch
from tables import amounts, counts

from tailwise import CountRegressor, InputError, Regressor, load, metrics
from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._methods import names
from tailwise._methods.families.base import Family
from tailwise._methods.recipe import SHORTHANDS, assemble, parts_of
from tailwise._methods.registry import PARTS
from tailwise._training.objective import Objective, as_labels
from tailwise.distributions import Empirical

FOR_COUNTS = [name for name, part in PARTS.items() if issubclass(part, Family) and part.support.discrete]
COMBINED = ["sqinv+lds+fds", "rrt+ranksim", "rrt+lds+fds+ranksim", "bmc+heads", "sqinv+laplace", "uvote(experts=3)"]
COUNT_COMBINED = ["auto", "uvote+double_poisson", "uvote+ddpn", "zero_inflated+poisson", "gaussian", "l1", "uvote"]
CASES = [(Regressor, name) for name in [*PARTS, *SHORTHANDS, *COMBINED] if name not in FOR_COUNTS]
CASES += [(CountRegressor, name) for name in FOR_COUNTS + COUNT_COMBINED]
FAMILIES = [name for name, part in PARTS.items() if issubclass(part, Family)]
BOUNDS = {"binomial": (0, 60), "beta_binomial": (0, 60), "flexible_binomial": (0, 60)}
"""For the methods that need them."""
every = pytest.mark.parametrize(("kind", "method"), CASES)


@functools.cache
def fitted(kind, method):
    table = counts if kind is CountRegressor else amounts
    model = kind(method, bounds=BOUNDS.get(method), effort="low", n_members=3, random_state=0)
    return model.fit(*table(1200)), *table(1500, seed=1)


@every
def test_it_learns_and_its_intervals_hold(kind, method):
    model, X, y = fitted(kind, method)
    distribution = model.predict_dist(X)
    assert metrics.crps(y, distribution) < 0.6 * metrics.crps(y, Empirical(y))
    assert metrics.mae(y, model.predict(X)) < 0.6 * metrics.mae(y, np.full(len(y), np.median(y)))
    pit = metrics.pit(y, distribution)
    for level in (0.5, 0.9):
        assert (np.abs(pit - 0.5) < level / 2).mean() == pytest.approx(level, abs=0.065)


@every
def test_its_answers_agree(kind, method):
    model, X, _ = fitted(kind, method)
    X = X[:40].assign(a=np.linspace(-30, 30, 40) ** 3 / 1000)
    distribution, uncertainty = model.predict_dist(X), model.predict_uncertainty(X)
    quantiles = model.predict_quantiles(X, np.arange(1, 100) / 100)
    assert np.isfinite(quantiles).all() and (np.diff(quantiles) >= 0).all()
    np.testing.assert_allclose(model.predict_interval(X, 0.8), quantiles[:, [9, 89]], rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(model.predict(X, point="mean"), distribution.mean(), rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(uncertainty.aleatoric + uncertainty.epistemic, distribution.var(), rtol=1e-3)
    assert (distribution.cdf(quantiles[:, 69]) >= 0.7 - 1e-9).all()
    assert np.isfinite([model.predict(X, point=point) for point in ("mode", "vote")]).all()
    if kind is CountRegressor:
        assert (quantiles >= 0).all() and (quantiles == quantiles.round()).all()


@every
def test_it_is_saved_whole(kind, method, tmp_path):
    model, X, _ = fitted(kind, method)
    model.save(tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert type(loaded) is kind and loaded.get_params() == model.get_params()
    for ask in ("predict", "predict_interval", "ood_score"):
        np.testing.assert_array_equal(getattr(loaded, ask)(X[:50]), getattr(model, ask)(X[:50]))


@pytest.mark.parametrize("name", PARTS)
def test_its_name_survives_spelling(name):
    part = names.parse(name)
    assert names.spell(part) == name
    assert names.parse(names.spell(part, in_full=True)) == part


@pytest.mark.parametrize("method", [*FAMILIES, "auto", "hurdle", "zero_inflated+negative_binomial"])
@pytest.mark.parametrize("exposure", [None, np.array([0.1, 10.0])])
def test_wild_outputs_give_a_finite_loss_and_gradient(method, exposure):
    y = np.array([0.0, 1.0])
    observations = Observations.of(y, exposure=exposure)
    target = TargetStats.fit(observations, "count", BOUNDS.get(method, (None, None)))
    recipe = assemble(parts_of(method, target))
    labels = as_labels(Objective(recipe, target, observations).targets(observations))
    n_outputs = len(recipe.family.intercept(target))
    signs = torch.randint(2, (n_outputs, 64, 1, 1), generator=torch.Generator().manual_seed(0)) * 2.0 - 1
    raw = (100 * signs).repeat(1, 1, 1, 2).requires_grad_()
    loss = recipe.family.loss(raw, labels, target)
    assert loss.isfinite().all()
    assert torch.autograd.grad(loss.sum(), raw)[0].isfinite().all()


@pytest.mark.parametrize(
    ("method", "reason"),
    [
        ("l1+l2", "two losses"),
        ("inv+sqinv", "corrected twice"),
        ("bmc+sqinv", "corrected twice"),
        ("uvote+lds", "corrected twice"),
        ("uvote+l1", "vote by their own spread"),
        ("uvote+heads", "number of heads"),
        ("denseweight+lds", "smooth already"),
        ("l1+mixture", "true likelihood"),
        ("gaussian+zero_inflated", "never negative"),
        ("poisson", "describes counts"),
        ("fds+fds", "twice"),
        ("uvoet", "Did you mean 'uvote'"),
        ("uvote(experts=7)", "from 1 to 6"),
        ("uvote(expert=2)", "Did you mean 'experts'"),
        ("beta_gaussian(beta=high)", "must be a number"),
        ("", "names joined by"),
    ],
)
def test_nonsense_is_refused_with_the_reason(method, reason):
    with pytest.raises(InputError, match=reason):
        Regressor(method).fit(*amounts(30))
