"""A CUDA device beside the CPU of the same machine, on generated rows."""

import argparse
import time
from functools import partial

import numpy as np
import pandas as pd
import torch

import tailwise
from benchmarks.common import show, timed
from benchmarks.speed import table

NEEDS_DATA = False


def run(arguments: argparse.Namespace) -> None:
    if not torch.cuda.is_available():
        raise SystemExit("this benchmark needs a CUDA device")
    X, amount, count = table(250_000)
    images = np.random.default_rng(0).integers(256, size=(1000, 64, 64, 3), dtype=np.uint8)
    jobs = {
        "250,000 values": (tailwise.Regressor(), X, amount),
        "250,000 counts": (tailwise.CountRegressor(), X, count),
        "1,000 images, resnet18": (
            tailwise.Regressor("uvote+training(epochs=2)", image=0, encoder="resnet18"),
            images,
            amount[:1000],
        ),
    }
    found: dict[str, dict[str, float]] = {name: {} for name in jobs}
    for name, (model, rows, y) in jobs.items():
        for device in ("cpu", "cuda"):
            model.set_params(device=device, random_state=0)
            found[name][f"fit on {device}"] = timed(partial(model.fit, rows, y), time.perf_counter)[0]
            found[name][f"intervals on {device}"] = timed(partial(model.predict_interval, rows), time.perf_counter)[0]
    show(f"Seconds, with a {torch.cuda.get_device_name()}", pd.DataFrame(found).T, 1)
