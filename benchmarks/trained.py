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
import torch

from benchmarks.common import DataSet, best_times, show
from benchmarks.coverage import inside
from benchmarks.papers import scorings
from tailwise import metrics, nn
from tailwise._encoders.media import text
from tailwise._encoders.media.backbone import BackboneRequest, Body
from tailwise._encoders.media.hub import Pretrained
from tailwise._encoders.media.vectors import mixed_precision
from tailwise._methods.settings import Media
from tailwise._model.output import EnsembleOutput

NEEDS_DATA = True
_STARS = (1, 5)
_REVIEW_LOSSES = [("ddpn", _STARS), ("beta_gaussian", None), ("poisson", None), ("negative_binomial", None)]
_REVIEW_LOSSES += [("ddpn", None)]
_N_VERSES = 1000
_N_TOKENS = 64
_BATCH = 32


def _timed_rows(title: str, methods: list, score: Callable[[Any], dict[str, dict]], digits: int) -> None:
    rows = {}
    for method in methods:
        start = time.process_time()
        rows |= score(method)
        print(method, f"{time.process_time() - start:.0f} s", rows, flush=True)
    show(title, pd.DataFrame(rows).T.rename_axis("method"), digits)


def _train_on_texts(
    texts: pd.Series, y: np.ndarray, method: str, bounds: tuple[int, int] | None
) -> Callable[[pd.Series], EnsembleOutput]:
    """One epoch of the whole encoder under a head of `tailwise.nn`, with the authors' optimiser and schedule."""
    torch.manual_seed(0)
    source = Pretrained.find(text.DEFAULT)
    tokenizer = source.tokenizer()
    encoder = source.model()
    head = nn.Head(encoder.config.hidden_size, y, method, "count", bounds=bounds)
    loss = nn.Loss(head)

    def features(some: pd.Series) -> torch.Tensor:
        tokens = tokenizer(list(some), padding=True, truncation=True, max_length=_N_TOKENS, return_tensors="pt")
        with mixed_precision(encoder.device, on_cpu=True):
            states = encoder(**tokens).last_hidden_state
        mask = tokens.attention_mask[..., None]
        return (states.float() * mask).sum(1) / mask.sum(1)

    groups = [{"params": encoder.parameters(), "lr": 1e-4}, {"params": head.parameters(), "lr": 1e-3}]
    optimiser = torch.optim.AdamW(groups, weight_decay=1e-5, fused=True)
    batches = np.array_split(np.random.default_rng(0).permutation(len(y)), len(y) // _BATCH)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, len(batches))
    for rows in batches:
        optimiser.zero_grad()
        loss(features(texts.iloc[rows]), y[rows]).backward()
        optimiser.step()
        schedule.step()

    @torch.no_grad()
    def predict(new: pd.Series) -> EnsembleOutput:
        parts = [head(features(new.iloc[start : start + _BATCH])) for start in range(0, len(new), _BATCH)]
        return head._output(torch.cat(parts), None)

    return predict


def reviews(folder: Path) -> None:
    data = DataSet.read(folder / "reviews")
    verses = pd.read_csv(folder / "reviews" / "ood.csv.gz").text[:_N_VERSES]

    def score(case: tuple[str, tuple[int, int] | None]) -> dict[str, dict]:
        method, bounds = case
        predict = _train_on_texts(data.X.text.fillna(""), data.y, method, bounds)
        unusual = scorings(predict(verses))
        name = method + (f", bounds={bounds}" if bounds else "")
        rows = {}
        for way, found in scorings(predict(data.X_test.text.fillna(""))).items():
            row = {"MAE": metrics.mae(data.y_test, found.mode()), "CRPS": metrics.crps(data.y_test, found)}
            rows[name + way] = row | {"variance: AUROC": metrics.auroc(found.var(), unusual[way].var())}
        return rows

    _timed_rows("reviews, with the whole encoder trained", _REVIEW_LOSSES, score, 3)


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
