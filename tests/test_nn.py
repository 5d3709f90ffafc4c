import numpy as np
import pytest
import torch
from scipy import stats

from tailwise import InputError, nn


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

    again = nn.Head(16, y, method, kind)
    again.load_state_dict(head.state_dict())
    assert torch.equal(again(body(x)), outputs)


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
