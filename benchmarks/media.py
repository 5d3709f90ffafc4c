"""The papers' kinds of input: texts, pairs, images, point clouds and depth maps."""

import argparse
import time
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import tailwise
from benchmarks import peers
from benchmarks.common import GROUPS, DataSet, data_sets, over_seeds, show
from benchmarks.coverage import inside
from benchmarks.papers import DDPN_METHODS, output
from tailwise import metrics

NEEDS_DATA = True
_SETTINGS: dict[str, dict[str, Any]] = {
    "mall_count": {"image": "image"},
    "reviews": {"text": "text"},
    "stsb_dir": {"text_pair": ("sentence1", "sentence2")},
    "utkface_age": {"image": "image"},
    "qm9_points": {"points": "cloud"},
}


def _table(title: str, rows: dict[str, Any], digits: int = 3) -> None:
    show(title, pd.DataFrame(rows).T.rename_axis("method"), digits)


def _fit(data: DataSet, settings: dict[str, Any], method: str, seed: int = 0) -> Any:
    return data.model(method, random_state=seed, **settings).fit(data.X, data.y)


def reviews(folder: Path) -> None:
    data, verses = DataSet.read(folder), pd.read_csv(folder / "ood.csv.gz")

    def score(method: str) -> dict[str, float]:
        model = _fit(data, {"text": "text"}, method if method == "auto" else f"{method}+uncalibrated")
        found = tailwise.evaluate(model, data.X_test, data.y_test, ood=verses, point="median").to_dict()
        paper = {f"variance: {name.upper()}": value for name, value in found["ood"]["variance"].items()}
        return {
            "MAE": found["mae"],
            "CRPS": found["crps"],
            "ood_score: AUROC": found["ood"]["ood_score"]["auroc"],
        } | paper

    _table("reviews, against Bible verses", {method: score(method) for method in ("auto", *DDPN_METHODS)})


def mall_count(folder: Path) -> None:
    data = DataSet.read(folder)

    def score(method: str) -> dict[str, float]:
        model = _fit(data, {"image": "image", "files": folder / "images.zip"}, method)
        found = tailwise.evaluate(model, data.X_test, data.y_test).to_dict()
        return {"MAE": found["mae"], "CRPS": found["crps"], "in 90% interval": found["coverage"]}

    _table("mall_count", {m: score(m) for m in ("auto", "ddpn", "poisson", "negative_binomial", "gaussian")})


def kitchen_depth(folder: Path) -> None:
    from tailwise._data.media import files, images

    train, test = (pd.read_csv(folder / f"{part}.csv.gz") for part in ("train", "test"))
    known, truth = (
        np.array([images.target_map(files.File(folder / "images.zip", name), 0) for name in part.depth])
        for part in (train, test)
    )
    valid, seen = ~np.isnan(truth), ~np.isnan(known)
    mean_map = np.where(seen.any(0), np.nansum(known, 0) / seen.sum(0).clip(1), np.nanmean(known))
    maps = {"the mean depth map": np.broadcast_to(mean_map, truth.shape)}
    for method in ("auto", "l2", "uvote"):
        model = tailwise.Regressor(method, image="image", dense=True, files=folder / "images.zip", random_state=0)
        maps[method] = model.fit(train[["image"]], train.depth).predict(test)
    region = metrics.regions(truth[valid], known[seen])
    _table(
        "kitchen_depth: RMSE, mm",
        {m: metrics.by_region(metrics.rmse, region, truth[valid], own[valid]) for m, own in maps.items()},
        0,
    )


def _faces(folder: Path) -> tuple[DataSet, dict[str, Any]]:
    faces = folder.with_name("utkface_age")
    return DataSet.read(faces), {"image": "image", "files": faces / "images.zip"}


def experts(folder: Path) -> None:
    """UVOTE on a test set balanced as the paper's are, with at most 30 rows of each age."""
    data, settings = _faces(folder)
    balanced = np.flatnonzero(pd.Series(data.y_test).groupby(data.y_test).cumcount() < 30)
    y = data.y_test[balanced]
    region = metrics.regions(y, data.y, thresholds=(20, 100))
    print(pd.Series(region).value_counts().to_dict())

    def score(method: str, seed: int) -> dict[str, float]:
        model = _fit(data, settings | {"n_members": 1}, method, seed)
        found = output(model, data.X_test.iloc[balanced])
        wins = 1 - found.shares()[0, 0, region == "few"].mean()
        print(method, seed, f"the weighted experts win {wins:.0%} of the rare rows", flush=True)
        return metrics.by_region(metrics.mae, region, y, found.vote())

    methods = ["l1", "laplace", "uvote+uncalibrated", *(f"uvote(experts={count})" for count in range(1, 7))]
    _table("utkface_age, balanced: MAE", {method: over_seeds(partial(score, method), 2) for method in methods})


def rare_focus(folder: Path) -> None:
    """`auto` with a focus of 0.5, over `l1`. The tables are in the folder `tables`, beside the media's."""
    tables = [(data, {}) for data in data_sets(folder.parent.with_name("tables")) if data.kind == "continuous"]

    def score(data: DataSet, settings: dict[str, Any], seed: int) -> dict[str, float]:
        groups = data.X[GROUPS[data.name]] if data.name in GROUPS else None
        found = []
        for method, focus in (("l1", None), ("auto", 0.5)):
            model = data.model(method, random_state=seed, **settings).fit(data.X, data.y, groups=groups)
            errors = peers.scores(data, model.predict(data.X_test, rare_focus=focus))
            found.append(pd.Series(errors | {"crps": metrics.crps(data.y_test, model.predict_dist(data.X_test))}))
        return dict(found[1] / found[0])

    rows = {}
    for data, settings in [*sorted(tables, key=lambda table: len(table[0].y)), _faces(folder)]:
        rows[data.name] = over_seeds(partial(score, data, settings))
        print(data.name, rows[data.name], flush=True)
    _table("auto with rare_focus=0.5, over l1", rows)


def coverage(folder: Path) -> None:
    """The frames of mall_count are consecutive, and its test frames come later."""
    rows = {}
    for name, settings in _SETTINGS.items():
        data = DataSet.read(folder.with_name(name))
        settings = settings | {"files": next(folder.with_name(name).glob("*.zip"), None)}
        frame = np.arange(len(data.y) + len(data.y_test))
        ways: dict[str, tuple[dict, Any]] = {name: ({}, None)}
        if name == "mall_count":
            ways |= {
                f"{name}, groups of 100": ({}, frame[: len(data.y)] // 100),
                f"{name}, time": ({"time": "frame"}, None),
            }
        for way, (more, groups) in ways.items():
            X, X_test = data.X, data.X_test
            if more:
                X, X_test = X.assign(frame=frame[: len(X)]), X_test.assign(frame=frame[len(X) :])
            model = data.model(**settings | more).fit(X, data.y, groups=groups)
            found = model.predict_dist(X_test)
            rows[way] = {
                "inside 90%": inside(data.y_test, found).mean(),
                "MAE": metrics.mae(data.y_test, found.median()),
            }
            rows[way] |= {"CRPS": metrics.crps(data.y_test, found), "printed CRPS": model._model.held_out.crps}
            print(way, rows[way], flush=True)
    rows |= _depth_coverage(folder.with_name("kitchen_depth"))
    _table("auto, by the randomised PIT", rows)


def _depth_coverage(folder: Path) -> dict[str, Any]:
    """One video, whose test frames come later."""
    train, test = (pd.read_csv(folder / f"{part}.csv.gz") for part in ("train", "test"))
    rows = {}
    for way, groups in (("kitchen_depth, groups of 35", np.arange(len(train)) // 35), ("kitchen_depth", None)):
        model = tailwise.Regressor(image="image", dense=True, files=folder / "images.zip", random_state=0)
        model.fit(train[["image"]], train.depth, groups=groups)
        found = tailwise.evaluate(model, test[::15], test.depth[::15]).to_dict()
        rows[way] = {"inside 90%": found["pit_coverage"]["0.9"], "MAE": found["median_mae"], "CRPS": found["crps"]}
        rows[way]["printed CRPS"] = model._model.held_out.crps
        print(way, rows[way], flush=True)
    return rows


def run(arguments: argparse.Namespace) -> None:
    every = (reviews, experts, rare_focus, mall_count, kitchen_depth, coverage)
    parts = {part.__name__: part for part in every}
    for name in arguments.only or parts:
        start = time.perf_counter()
        parts[name](arguments.data / name)
        print(f"\n{name} took {(time.perf_counter() - start) / 60:.1f} minutes", flush=True)
