"""What the commands import, and how the work is laid out. Times themselves are in the benchmarks."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from tables import QUICK, amounts
from torch.utils._python_dispatch import TorchDispatchMode

from tailwise import Regressor
from tailwise._utils import devices

X, Y = amounts(300)


@pytest.fixture(scope="module")
def model():
    return Regressor("logistic+mixture+trees", **QUICK).fit(X, Y)


def imported(*words):
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tailwise", *words], capture_output=True, text=True, check=True
    )
    return {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}


def test_a_command_imports_only_what_it_uses(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m")
    X[:25].to_csv("t.csv", index=False)
    heavy = {"sklearn", "scipy.stats", "scipy.optimize", "matplotlib", "transformers", "tailwise._training"}
    assert imported("predict", "m", "t.csv", "--out", "p.csv") & {"torch", *heavy} == {"torch"}
    assert Path("p.csv").exists()
    assert imported("inspect", "m") & {"numpy", "torch", "pandas", *heavy} == {"numpy"}


def test_threads_give_the_same_answers_and_leave_the_setting_alone(model):
    rows = amounts(40_000, 1)[0]
    alone = model.predict_interval(rows)
    torch.set_num_threads(2)
    try:
        np.testing.assert_array_equal(model.predict_interval(rows), alone)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)


def test_an_accelerators_blocks_take_few_operations_and_few_reads(model, monkeypatch):
    rows = amounts(5000, 1)[0]
    expected = model.predict_interval(rows)
    monkeypatch.setattr(devices, "_is_accelerator", lambda _: True)
    calls = Counter()

    class Counting(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, arguments=(), options=None):
            calls[operation.overloadpacket.__name__] += 1
            return operation(*arguments, **options or {})

    with Counting():
        np.testing.assert_allclose(model.predict_interval(rows), expected, rtol=1e-9)
    reads = sum(calls[name] for name in ("_local_scalar_dense", "is_nonzero", "item", "nonzero", "equal"))
    print(calls.total(), reads)
    assert calls.total() < 2000 and 0 < reads < 12
