"""The papers' comparisons with an encoder that trains, at a size for two cores, and fine-tuning with the defaults."""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.common import DataSet, best_times, show
from benchmarks.coverage import inside
from tailwise import metrics
from tailwise._encoders.media import text
from tailwise._encoders.media.backbone import BackboneRequest, Body
from tailwise._methods.settings import Media

NEEDS_DATA = True
_LOSSES = ["ddpn(beta=0)", "ddpn(beta=0.5)", "ddpn(beta=1)", "gaussian", "beta_gaussian(beta=0.5)", "poisson"]
_LOSSES += ["negative_binomial"]
_N_VERSES = 1000


def _timed_rows(title: str, methods: list[str], score: Callable[[str], dict[str, dict]], digits: int) -> None:
    rows = {}
    for method in methods:
        start = time.process_time()
        rows |= score(method)
        print(method, f"{time.process_time() - start:.0f} s", rows, flush=True)
    show(title, pd.DataFrame(rows).T.rename_axis("method"), digits)


def reviews(folder: Path) -> None:
    data = DataSet.read(folder / "reviews")
    verses = pd.read_csv(folder / "reviews" / "ood.csv.gz")[:_N_VERSES]

    def score(loss: str) -> dict[str, dict]:
        method = f"{loss}+published+media(tokens=48)+training(epochs=2,rate=0.0007)"
        model = data.model(method, text="text", finetune=1, n_members=1).fit(data.X, data.y)
        usual, strange = model.predict_dist(data.X_test), model.predict_dist(verses)
        row = {"MAE": metrics.mae(data.y_test, usual.mode()), "CRPS": metrics.crps(data.y_test, usual)}
        return {loss: row | {"variance: AUROC": metrics.auroc(usual.var(), strange.var())}}

    _timed_rows("reviews, with the last block trained", _LOSSES, score, 3)


def _votes(model: Any, X: pd.DataFrame, y: np.ndarray, name: str) -> dict[str, np.ndarray]:
    with model._predicting(X) as (predictor, frame):
        output = next(predictor.batches([frame])).output
    if not name.startswith("uvote"):
        return {name: output.vote()}
    points = {name: output.vote()} | {f"its {rule}": output.vote(rule, y) for rule in ("average", "oracle")}
    return points | {f"its expert {k}": point for k, point in enumerate(output.locations()[0])}


def _sts_regions(y: np.ndarray) -> np.ndarray:
    """As published."""
    place = np.digitize(y.astype(np.float32), np.linspace(0, 5, 51, dtype=np.float32)[1:-1])
    many = [0, *range(10, 49, 2), 49]
    medium = [2, 4, 6, 8, 27, 35, 37]
    return np.select([np.isin(place, many), np.isin(place, medium)], ["many", "medium"], "few")


def stsb_dir(folder: Path) -> None:
    data = DataSet.read(folder / "stsb_dir")
    valid = pd.read_csv(folder / "stsb_dir" / "valid.csv.gz", keep_default_na=False)
    region = _sts_regions(data.y_test)

    def score(name: str) -> dict[str, dict]:
        settings = {"text_pair": ("sentence1", "sentence2"), "finetune": 1, "n_members": 1}
        model = data.model(f"{name}+published+training(epochs=2,rate=0.0007,decay=0)", **settings)
        model.fit(data.X, data.y, validation_data=(valid[list(data.X)], valid.score))
        return {
            key: {where: 100 * r for where, r in metrics.by_region(metrics.pearson, region, data.y_test, point).items()}
            for key, point in _votes(model, data.X_test, data.y_test, name).items()
        }

    methods = ["l2", "l2+sqinv+lds+fds", "uvote(experts=3,density=kde,bandwidth=0.5)"]
    _timed_rows("stsb_dir: Pearson, %, with the last block trained", methods, score, 1)


def utkface_age(folder: Path) -> None:
    data = DataSet.read(folder / "utkface_age")
    region = metrics.regions(data.y_test, data.y, thresholds=(20, 100))

    def score(name: str) -> dict[str, dict]:
        method = f"{name}+published+media(size=48)+training(epochs=24,batch=64,rate=0.001,decay=0,schedule=steps)"
        settings = {"image": "image", "files": folder / "utkface_age" / "images.zip", "encoder": "resnet10"}
        model = data.model(method, n_members=1, **settings).fit(data.X, data.y)
        votes = _votes(model, data.X_test, data.y_test, name)
        return {key: metrics.by_region(metrics.mae, region, data.y_test, point) for key, point in votes.items()}

    _timed_rows("utkface_age: MAE, with a ResNet from scratch", ["uvote", "l1", "sqinv+lds+fds"], score, 2)


def finetune(folder: Path) -> None:
    """The frozen fit comes second, so that the first one's time includes embedding, if the cache is empty."""
    data = DataSet.read(folder / "reviews")
    rows = {}
    for blocks in ("all", 0):
        start = time.monotonic()
        model = data.model(text="text", finetune=blocks).fit(data.X, data.y)
        minutes = (time.monotonic() - start) / 60
        found = model.predict_dist(data.X_test)
        row = {"CRPS": metrics.crps(data.y_test, found), "MAE": metrics.mae(data.y_test, found.median())}
        rows[blocks] = row | {"inside 90%": inside(data.y_test, found).mean(), "minutes": minutes}
        print(rows, model._model.held_out, flush=True)
    show("reviews, with the defaults", pd.DataFrame(rows).T.rename_axis("finetune"))


def step(folder: Path) -> None:
    """One step's forward and backward pass, on 32 reviews."""
    texts = DataSet.read(folder / "reviews").X.text.to_numpy(object)[:32]
    backbone = text.TextBackbone.choose(BackboneRequest("text", "text", None, Media(), "count", False), texts)
    whole, uncached, cached = (backbone.build(None) for _ in range(3))
    Body.train_only_last(uncached, 1)
    cached.train_only_last(1)

    def once(body: Body, tokens_per_pass: int = text._TOKENS_PER_PASS) -> None:
        with mock.patch.object(text, "_TOKENS_PER_PASS", tokens_per_pass):
            body(texts).square().sum().backward()

    steps = {"all blocks, padded to the longest": partial(once, whole, 10**9), "all blocks": partial(once, whole)}
    steps |= {"the last block, with no cache": partial(once, uncached), "the last block": partial(once, cached)}
    show("A step", pd.DataFrame({"seconds": best_times(list(steps.values()), 2)}, list(steps)), 2)


def run(arguments: argparse.Namespace) -> None:
    for part in (reviews, stsb_dir, utkface_age, step, finetune):
        if part.__name__ in (arguments.only or [part.__name__]):
            part(arguments.data)
