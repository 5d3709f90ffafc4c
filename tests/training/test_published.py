"""With `published`, training is the papers' own."""

import numpy as np
import pytest
import torch
from pictures import squares
from tables import amounts

from tailwise import Regressor
from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._methods.recipe import assemble, parts_of
from tailwise._model.network import TrainedParameter
from tailwise._training.objective import Objective
from tailwise._training.optimiser import Optimiser
from tailwise._utils import ProcessGroup

LABELS = Observations.of(amounts(300)[1])
TARGET = TargetStats.fit(LABELS, "continuous")


@pytest.mark.parametrize("method", ["published", "l1"])
def test_only_its_steps_are_those_of_pytorchs_adamw(method):
    ours, theirs = (torch.nn.Parameter(torch.linspace(-2, 3, 6)) for _ in range(2))
    conventions = assemble(parts_of(method, TARGET)).conventions
    optimiser = Optimiser([TrainedParameter(ours, decays=True)], False, conventions, ProcessGroup())
    oracle = torch.optim.AdamW([theirs], lr=0.1, weight_decay=0.01)
    for _ in range(40):
        optimiser.step(ours.pow(4).sum(), 0.1, 0.01)
        oracle.zero_grad()
        theirs.pow(4).sum().backward()
        oracle.step()
    assert torch.allclose(ours, theirs, atol=1e-4) == (method == "published")


@pytest.mark.parametrize("method", ["uvote", "sqinv"])
def test_held_out_rows_count_alike(method):
    usual, published = (
        Objective(assemble(parts_of(name, TARGET)), TARGET, LABELS).targets(LABELS)["judge"]
        for name in (method, f"{method}+published")
    )
    assert (published == 1).all() and usual.max() > 2


def test_rates_weights_and_layers(monkeypatch):
    steps = []
    step = Optimiser.step

    def recorded(self, loss, rate, decay):
        step(self, loss, rate, decay)
        steps.append((rate, self.weights.clone()))

    monkeypatch.setattr(Optimiser, "step", recorded)
    X, y = squares(100)
    encoder = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 6, 6), torch.nn.AdaptiveAvgPool2d(1))
    method = "rrt+published+training(epochs=9,batch=10,rate=0.001,schedule=steps)"
    model = Regressor(method, image=0, encoder=encoder, n_members=1, random_state=0).fit(X, y)._model
    first_stage = np.repeat([1e-3, 1e-4, 1e-5], [60, 20, 10])
    np.testing.assert_allclose([rate for rate, _ in steps[:91]], [*first_stage, 1e-4])
    assert len(steps) == 120 and set(model.weights) == {"head.weight", "head.bias"}
    history = model.histories[1]
    _, kept = steps[90 + history.steps[history.best] - 1]
    np.testing.assert_allclose(model.weights["head.weight"].ravel(), kept[:4], atol=1e-7)
