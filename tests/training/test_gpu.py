from contextlib import contextmanager

import numpy as np
import pytest
import torch
from pictures import clouds, squares
from tables import QUICK, amounts, configured, counts

from tailwise import CountRegressor, Regressor, load, metrics

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
METHODS = [(Regressor, amounts, method) for method in ("auto", "uvote", "sqinv+lds+fds+ranksim", "bmc", "gai")]
METHODS += [(CountRegressor, counts, method) for method in ("auto", "ddpn", "negative_binomial+zero_inflated")]


@pytest.mark.parametrize(("kind", "table", "method"), METHODS)
def test_a_gpu_fits_as_well_as_a_cpu_and_its_model_opens_on_one(kind, table, method, tmp_path):
    fresh, truth = table(2000, seed=1)
    gpu, cpu = (kind(method, device=device, random_state=0).fit(*table(3000)) for device in ("auto", "cpu"))
    found = gpu.predict_dist(fresh)
    assert metrics.crps(truth, found) < 1.1 * metrics.crps(truth, cpu.predict_dist(fresh))
    gpu.save(tmp_path / "m")
    moved = load(tmp_path / "m").set_params(device="cpu")
    np.testing.assert_allclose(moved.predict_dist(fresh).crps(truth), found.crps(truth), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize(("kind", "table", "method"), METHODS)
def test_a_step_does_not_wait_for_the_device(kind, table, method):
    strict = []

    @contextmanager
    def watched(batch):
        done = len(strict)
        strict.append(done > 10 and (done + 1) % 20)  # the others build constants or renew the optimiser's basis
        torch.cuda.set_sync_debug_mode("error" if strict[-1] else "default")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")

    configured(kind(f"{method}+training(epochs=8)", **QUICK), around_step=watched).fit(*table(500))
    assert any(strict)


@pytest.mark.parametrize(
    ("table", "settings"), [(squares, {"image": 0, "encoder": "resnet10"}), (clouds, {"points": 0})]
)
def test_a_backbone_learns_in_mixed_precision(table, settings):
    assert Regressor(**settings, **QUICK).fit(*table(400)).score(*table(100, seed=1)) > 0.6
