"""The offset between the experts' scales."""

import numpy as np
import pytest
from tables import amounts

from tailwise import Regressor
from tailwise._training.trainer import Trainer


def winners(monkeypatch, method, error):
    """Whether the weighted expert wins each row, if training leaves its log scale too large by `error`."""
    run = Trainer.run

    def run_and_disturb(self, on_progress):
        history = run(self, on_progress)
        head = self._network.head
        head.bias.data[:, 3] += error / head.lr_scale[3]
        return history

    X, y = amounts(800)
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "run", run_and_disturb)
        model = Regressor(method, effort="low", n_members=1, random_state=0).fit(X, y)
    with model._predicting(X) as (predictor, frame):
        return next(predictor.batches([frame])).output.shares()[0, 1]


@pytest.mark.parametrize("method", ["uvote", "uvote+published"])
def test_a_constant_error_in_one_scale_decides_only_the_published_vote(monkeypatch, method):
    lower, higher = (winners(monkeypatch, method, error) for error in (-0.12, 0.12))
    changed = np.mean(lower != higher)
    assert changed > 0.2 if "published" in method else changed == 0
