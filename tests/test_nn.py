import numpy as np
import pytest
import torch
from scipy import stats

from tailwise import InputError, Regressor, distributions, metrics, nn


@pytest.mark.parametrize(
    ("method", "kind"),
    [("auto", "count"), ("ddpn", "count"), ("uvote", "continuous"), ("laplace+lds+fds+ranksim", "continuous")],
)
def test_a_network_of_ones_own_learns(method, kind):
    torch.manual_seed(0)
    x = torch.rand(400, 1) * 2 - 1
    y = torch.poisson((3 + x[:, 0]).exp())
    body, head = torch.nn.Sequential(torch.nn.Linear(1, 16), torch.nn.Tanh()), nn.Head(16, y, method, kind)
    loss, optimiser = nn.Loss(head), torch.optim.Adam([*body.parameters(), *head.parameters()], 0.02)
    for step in range(200):
        optimiser.zero_grad()
        loss(body(x), y, progress=step / 200).backward()
        optimiser.step()
    outputs = head(body(x))
    assert np.abs(head.predict(outputs) - (3 + x[:, 0]).exp().numpy()).mean() < 2
    low, high = head.distribution(outputs).interval(0.9)
    assert 0.8 < ((y.numpy() >= low) & (y.numpy() <= high)).mean() < 0.99

    for again in (nn.Head(16, 1000 * y[:50], method, kind), nn.Head(16, method=method, kind=kind), nn.Head(16)):
        again.load_state_dict(head.state_dict())
        np.testing.assert_array_equal(again.predict(again(body(x))), head.predict(outputs))
        assert nn.Loss(again).eval()(body(x), y, 0.5) == loss.eval()(body(x), y, 0.5)


def test_double_poisson_loss():
    log_mu, y = torch.tensor([0.0, 2.0, 16.0]), torch.tensor([0, 9, 8_886_000])
    exact = nn.DoublePoissonLoss(reduction="none")(log_mu, torch.zeros(3), y)
    np.testing.assert_allclose(exact, -stats.poisson.logpmf(y, log_mu.double().exp()), atol=1e-4)
    paper = nn.DoublePoissonLoss(beta=0.5)(torch.zeros(1), torch.tensor([4.0]).log(), torch.tensor([2]))
    assert paper.item() == pytest.approx((4 * (2 * np.log(2) - 1) - np.log(2)) / 2)


@pytest.mark.parametrize("beta", [None, 0, 1])
def test_wild_outputs(beta):
    raw = torch.cartesian_prod(*[torch.tensor([-100.0, 100.0])] * 2, torch.tensor([0.0, 1.0])).requires_grad_()
    loss = nn.DoublePoissonLoss(beta)(raw[:, 0], raw[:, 1], raw[:, 2].detach())
    assert loss.isfinite() and torch.autograd.grad(loss, raw)[0].isfinite().all()


def test_mistakes_are_named():
    y = torch.arange(20.0)
    with pytest.raises(InputError, match="one shape"):
        nn.DoublePoissonLoss()(torch.zeros(20, 1), torch.zeros(20, 1), y)
    with pytest.raises(InputError, match="Pass progress"):
        nn.Loss(nn.Head(3, y, "uvote"))(torch.zeros(20, 3), y)
    with pytest.raises(InputError, match="more than once"):
        nn.Head(3, y, "rrt")
    with pytest.raises(InputError, match="point alone"):
        nn.Head(3, y, "l1").distribution(torch.zeros(20, 1, 1))
    head = nn.Head(3, y, kind="count")
    for label in (-100, np.nan):
        with pytest.raises(InputError, match="pass a mask"):
            nn.Loss(head)(torch.zeros(1, 3), [label])
    with pytest.raises(InputError, match="progress must be"):
        nn.Loss(head)(torch.zeros(20, 3), y, progress=5)
    with pytest.raises(InputError, match="no labels"):
        nn.Loss(nn.Head(3))(torch.zeros(20, 3), y)
    with pytest.raises(InputError, match="takes every label as exact"):
        nn.Loss(nn.Head(3, y, "l1"))(torch.zeros(20, 3), y, censored=y > 5)


def batch(seed=0):
    generator = torch.Generator().manual_seed(seed)
    features = torch.randn(4, 6, 3, generator=generator)
    weight, exposure, chance = torch.rand(3, 4, 6, generator=generator) + 0.5
    y = torch.poisson(4 * exposure, generator) + 1
    return features, y, {"weight": weight, "exposure": exposure, "censored": chance > 1.2, "mask": chance > 0.7}


def test_weights_padding_exposure_and_censoring_against_scipy():
    features, y, given = batch()
    head = nn.Head(3, y, "poisson", "count", exposure=given["exposure"])
    weight, exposure, censored, mask = (x.numpy() for x in given.values())
    mean = head.predict(head(features), "mean") * exposure
    np.testing.assert_allclose(head.distribution(head(features), exposure).mean(), mean, 1e-6)
    expected = -np.where(censored, stats.poisson.logsf(y - 1, mean), stats.poisson.logpmf(y, mean)) * weight * mask
    padded = features.masked_fill(~given["mask"][..., None], np.nan).requires_grad_()
    for reduction, value in (
        ("none", expected),
        ("sum", expected.sum()),
        ("mean", expected.sum() / weight[mask].sum()),
    ):
        found = nn.Loss(head, reduction)(padded, y.masked_fill(~given["mask"], -100), **given)
        np.testing.assert_allclose(found.detach(), value, 1e-4)
        assert all(x.isfinite().all() for x in torch.autograd.grad(found.sum(), [padded, *head.parameters()]))


@pytest.mark.parametrize("method", ["uvote", "bmc", "l1+lds+fds+ranksim"])
def test_a_masked_row_is_as_if_it_were_not_there(method):
    features, y, given = batch()
    mask = given["mask"]
    head = nn.Head(3, y, method)
    assert nn.Loss(head)(features, y, 0.5, mask=mask).item() == pytest.approx(
        nn.Loss(head)(features[mask], y[mask], 0.5).item(), 1e-5
    )


def test_a_label_on_a_bound_stands_for_all_beyond_it():
    head = nn.Head(3, [1, 2, 3, 5, 5, 4], "double_poisson", "count", bounds=(1, 5))
    y, features = torch.arange(1.0, 6), torch.zeros(5, 3)
    chances = (-nn.Loss(head, "none")(features, y)).exp().detach()
    assert chances.sum() == pytest.approx(1, 1e-3)
    np.testing.assert_allclose(chances, head.distribution(head(features)).pmf(y), 1e-3)


@pytest.mark.parametrize(
    ("method", "kind", "names"),
    [
        ("auto", "count", ["weight", "mask", "exposure", "censored"]),
        ("ddpn", "count", ["weight", "mask", "exposure"]),
        ("auto", "continuous", ["weight", "mask", "censored"]),
        ("uvote", "continuous", ["mask"]),
    ],
)
@pytest.mark.slow
def test_it_compiles_whole(method, kind, names):
    features, y, given = batch()
    given = {name: given[name] for name in names}
    loss = nn.Loss(nn.Head(3, y, method, kind))
    features.requires_grad_()
    torch.compiler.reset()
    eager, compiled = (
        f(features, y, 0.5, **given) for f in (loss, torch.compile(loss, fullgraph=True, backend="aot_eager"))
    )
    torch.testing.assert_close(compiled, eager)
    torch.testing.assert_close(*(torch.autograd.grad(x, features)[0] for x in (compiled, eager)))


def test_fds_keeps_its_statistics_and_rests_under_eval():
    features, y, _ = batch()
    head = nn.Head(3, y, "l1+fds")
    loss, again = nn.Loss(head), nn.Loss(head)
    loss(features, y, 0.5)
    kept = {name: x.clone() for name, x in loss.state_dict().items()}
    assert kept["fds"][..., 0].sum() == y.numel()
    loss.eval()(9 * features, y, 0.5)
    torch.testing.assert_close(dict(loss.state_dict()), kept)
    again.load_state_dict(kept)
    assert again(2 * features, y, 0.5) == loss.train()(2 * features, y, 0.5)


def test_a_state_dict_of_the_last_release():
    """It held the weights alone, and a head of amounts with many zeros had 10 outputs."""
    y = np.r_[np.zeros(30), np.random.default_rng(0).lognormal(5, 1, 70)]
    old = {"linear.weight": torch.randn(1, 10, 3), "linear.bias": torch.randn(1, 10, 1)}
    head, named = nn.Head(3, y), nn.Head(3, y, "hurdle")
    head.load_state_dict(old)
    named.linear.weight.data, named.linear.bias.data = old.values()
    features = torch.randn(5, 3)
    np.testing.assert_allclose(head.predict(head(features)), named.predict(named(features)), 1e-5)
    with pytest.raises(InputError, match="same labels"):
        nn.Head(3).load_state_dict(old)


def test_the_double_poisson_against_a_direct_sum():
    mu = torch.tensor([0.01, 0.7, 6, 40, 900], dtype=torch.float64)[:, None].requires_grad_()
    gamma = torch.tensor([0.05, 0.5, 1, 8], dtype=torch.float64).requires_grad_()
    k = torch.arange(4000.0, dtype=torch.float64)[:, None, None]
    logs = (torch.xlogy(k, k) - k - (k + 1).lgamma() + gamma * (k - mu + k * mu.log() - torch.xlogy(k, k))).log_softmax(
        0
    )
    mean = (logs.exp() * k).sum(0)
    found = nn.DoublePoisson(mu, gamma)
    pairs = [
        (found.log_prob(k[:9]), logs[:9]),
        (found.mean, mean),
        (found.variance, (logs.exp() * (k - mean) ** 2).sum(0)),
    ]
    for ours, direct in pairs:
        torch.testing.assert_close(ours, direct, rtol=2e-4, atol=2e-5)
        slopes = [torch.autograd.grad(x.sum(), [mu, gamma], retain_graph=True) for x in (ours, direct)]
        torch.testing.assert_close(*slopes, rtol=1e-3, atol=1e-4)
    torch.manual_seed(0)
    draws = torch.distributions.Independent(found, 1).sample((2000,))
    assert ((draws.mean(0) - mean).abs() < 4 * (found.variance / 2000).sqrt() + 1e-3).all()
    assert found.expand((2, 5, 4)).sample().shape == (2, 5, 4)


def test_tensors_of_any_kind_and_a_callers_own_settings():
    y = torch.tensor([1.0, 2, 4])
    assert metrics.mae(y.bfloat16(), (y + 1).requires_grad_()) == 1
    assert metrics.crps(y.bfloat16(), distributions.Normal([1, 2, 4])) < 0.24
    X = np.random.default_rng(0).normal(size=(100, 2))
    model = Regressor("gaussian+training(epochs=2)", n_members=2, effort="low", random_state=0)
    expected = model.fit(X, X[:, 0]).predict(X)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.no_grad():
            np.testing.assert_array_equal(model.fit(X, X[:, 0]).predict(X), expected)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_a_head_that_was_built_with_no_memory_is_filled_by_assignment():
    features, y, _ = batch()
    head = nn.Head(3, y, "ddpn", "count")
    with torch.device("meta"):
        again = nn.Head(3, method="ddpn", kind="count")
    again.load_state_dict(head.state_dict(), assign=True)
    np.testing.assert_array_equal(again.predict(again(features), "mean"), head.predict(head(features), "mean"))
