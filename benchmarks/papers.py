"""The two papers' comparisons, on the tables at hand. Each figure is a mean ± a standard deviation over three seeds."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

import tailwise
from benchmarks.common import DataSet, over_seeds, show
from tailwise import metrics
from tailwise._data.columns.schema import Schema
from tailwise._model.output import EnsembleOutput

NEEDS_DATA = True
DDPN_METHODS = ["poisson", "negative_binomial", "gaussian", "faithful_gaussian", "natural_gaussian"]
DDPN_METHODS += ["beta_gaussian(beta=0.5)", "beta_gaussian(beta=1)", "ddpn(beta=0)", "ddpn(beta=0.5)", "ddpn(beta=1)"]
_BASELINES = ["l1", "ranksim", "rrt", "rrt+lds+fds", "rrt+ranksim", "sqinv", "sqinv+lds+fds", "sqinv+ranksim", "bmc"]
_BASELINES += ["denseweight", "sqinv+lds+fds+heads"]
_ABLATIONS = ["uvote", "laplace", "uvote(experts=3)", "uvote(uncertainty=false)", "uvote(weighting=false)"]
_ABLATIONS += ["uvote(schedule=false)", "uvote(density=kde)"]
_COMPARED = ["poisson", "negative_binomial", "gaussian", "beta_gaussian", "ddpn(beta=0)", "ddpn"]
_BETAS = (0, 0.5, 1)
_AS_PUBLISHED = "+uncalibrated+training(epochs={})"  # one round, and the spread that the loss learned


def _read(folder: Path) -> DataSet:
    """Typed once, and not again by each of a hundred fits."""
    data = DataSet.read(folder)
    schema, rows = Schema.infer(data.X, True, None, [], [], Path())
    tables = []
    for given, values in ((data.X, rows.values), (data.X_test, schema.read(data.X_test).values)):
        tables.append(given.assign(**{own.name: values[own.name] for own in schema.used if own.kind == "number"}))
    return replace(data, X=tables[0], X_test=tables[1])


def output(model: Any, X: pd.DataFrame) -> EnsembleOutput:
    with model._predicting(X) as (predictor, frame):
        return EnsembleOutput.joined([batch.output for batch in predictor.batches([frame])])


def scorings(found: EnsembleOutput) -> dict[str, Any]:
    """The distribution of a count as tailwise predicts it and, for a Gaussian, also as the authors score it."""
    if found.recipe.family.support.discrete:
        return {"": found.distribution}
    return {", rounded": found.distribution, ", continuous": found.unlimited}


def ddpn(folder: Path, _: Path) -> None:
    data = _read(folder / "length_of_stay")

    @cache
    def fitted(method: str, seed: int) -> dict[str, Any]:
        model = data.model(method + _AS_PUBLISHED.format(8), n_members=1, random_state=seed).fit(data.X, data.y)
        return scorings(output(model, data.X_test))

    def score(method: str, way: str, seed: int) -> dict[str, float]:
        found = fitted(method, seed)[way]
        return {"MAE": metrics.mae(data.y_test, found.mode()), "CRPS": metrics.crps(data.y_test, found)}

    rows = {m + way: over_seeds(partial(score, m, way)) for m in _COMPARED for way in fitted(m, 0)}
    show(data.name, pd.DataFrame(rows).T.rename_axis("method"))


def _wave(x: np.ndarray) -> np.ndarray:
    """The masses of y = 0 … 30, where y = 30 − k and P(k) goes as Poisson(k; 10 sin x + 10) to the fifth power."""
    masses = stats.poisson.pmf(30 - np.arange(31), 10 * np.sin(x)[:, None] + 10) ** 5
    return masses / masses.sum(1, keepdims=True)


def _wave_rows(n: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    x = rng.uniform(0, 2 * np.pi, n)
    return x[:, None], (_wave(x).cumsum(1) < rng.random((n, 1))).sum(1)


def wave(_: Path, pictures: Path) -> None:
    x, y = np.linspace(0, 2 * np.pi, 200), np.arange(31)
    true = np.sqrt(_wave(x) @ y**2 - (_wave(x) @ y) ** 2 + 1e-12)
    figure = Figure(figsize=(7, 3.2), layout="constrained")
    axes = figure.add_subplot(xlabel="x", ylabel="standard deviation")
    axes.plot(x, true, "k", linewidth=3, label="true")

    def score(method: str, seed: int) -> dict[str, float]:
        model = tailwise.CountRegressor(method + "+uncalibrated", n_members=1, random_state=seed).fit(
            *_wave_rows(2000, seed)
        )
        deviation, (X_test, y_test) = model.predict_dist(x[:, None]).std(), _wave_rows(4000, 100)
        if not seed:
            axes.plot(x, deviation, label=method)
        return {
            "CRPS": metrics.crps(y_test, model.predict_dist(X_test)),
            "error in the deviation": np.abs(deviation - true).mean(),
        }

    rows = {
        method: over_seeds(partial(score, method)) for method in ("poisson", "negative_binomial", "gaussian", "ddpn")
    }
    show("The synthetic wave", pd.DataFrame(rows).T.rename_axis("method"))
    figure.legend(loc="outside right upper", frameon=False)
    figure.savefig(pictures / "wave.png", dpi=110)


def _by_beta(title: str, score: Callable[[float, int], dict[str, float]]) -> None:
    show(title, pd.DataFrame({f"{beta}": over_seeds(partial(score, beta)) for beta in _BETAS}).T.rename_axis("β"))


def beta(folder: Path, _: Path) -> None:
    data = _read(folder / "length_of_stay")

    def convergence(beta: float, seed: int) -> dict[str, float]:
        method = (
            f"ddpn(beta={beta})+uncalibrated+training(epochs=15,batch=128,rate=0.001,optimiser=adamw,schedule=cosine)"
        )
        model = data.model(method, n_members=1, random_state=seed).fit(data.X, data.y)._model
        errors = np.array(model.histories[0].errors) * model.target.plain.scale
        return {f"after {share}0%": errors[share - 1] for share in (1, 2, 5, 10)}

    def corruption(beta: float, seed: int) -> dict[str, float]:
        # Labels go wrong only in rows that one column picks out, so the network can learn where.
        rng, marked = np.random.default_rng(seed), [np.arange(len(y)) % 5 == 0 for y in (data.y, data.y_test)]
        X, X_test = (rows.assign(source=own) for rows, own in zip((data.X, data.X_test), marked, strict=True))
        y = np.where(marked[0] & (rng.random(len(X)) < 0.5), rng.integers(0, 60, len(X)), data.y)
        model = data.model(f"ddpn(beta={beta})" + _AS_PUBLISHED.format(8), n_members=1, random_state=seed).fit(X, y)
        found, clean = model.predict_dist(X_test), ~marked[1]
        return {
            "MAE of clean rows": metrics.mae(data.y_test[clean], found.mode()[clean]),
            "deviation, clean": found.std()[clean].mean(),
            "deviation, corrupted": found.std()[~clean].mean(),
        }

    _by_beta("Validation MAE of μ as training goes on, with AdamW", convergence)
    _by_beta("Loss attenuation: half the labels of a marked fifth of the rows are noise", corruption)


def _uvote_on(data: DataSet) -> None:
    groups, region = data.X.pop("year") if data.name == "storms_wind" else None, metrics.regions(data.y_test, data.y)

    @cache
    def fitted(method: str, seed: int) -> Any:
        model = data.model(method + _AS_PUBLISHED.format(12), n_members=1, random_state=seed)
        return model.fit(data.X, data.y, groups=groups)

    def error(method: str, vote: Any, seed: int) -> dict[str, float]:
        with fitted(method, seed)._predicting(data.X_test) as (predictor, frame):
            point = next(predictor.batches([frame])).output.vote(vote, data.y_test)
        return metrics.by_region(metrics.mae, region, data.y_test, point)

    def uce(method: str, against: str, seed: int) -> dict[str, float]:
        predicted = fitted(method, seed).predict(data.X_test), fitted(method, seed).predict_dist(data.X_test)
        return metrics.by_region(metrics.uce, region, data.y_test, *predicted, against=against)

    rows = {method: over_seeds(partial(error, method, None), 2) for method in _BASELINES + _ABLATIONS}
    for vote in ("average", "inverse_scale", "oracle"):
        rows[f"uvote(vote={vote})"] = over_seeds(partial(error, "uvote", vote), 2)
    show(f"{data.name}: MAE", pd.DataFrame(rows).T.rename_axis("method"))
    rows = {
        f"{m}, against {a}": over_seeds(partial(uce, m, a), 2)
        for a in ("sd", "deviation")
        for m in ("laplace", "uvote")
    }
    show(f"{data.name}: UCE", pd.DataFrame(rows).T.rename_axis("method"))


def uvote(folder: Path, _: Path) -> None:
    for name in ("storms_wind", "cpu_act"):
        _uvote_on(_read(folder / name))


def exposure(folder: Path, _: Path) -> None:
    data = _read(folder / "datacar_claims")

    def score(method: str, seed: int) -> dict[str, float]:
        model = data.model(method, effort="low", n_members=1, random_state=seed).fit(data.X, data.y)
        found = model.predict_dist(data.X_test)
        doubled = model.predict_dist(data.X_test.assign(exposure=2 * data.X_test["exposure"].astype(float))).mean()
        return {
            "log score": metrics.log_score(data.y_test, found),
            "expected / true claims": found.mean().sum() / data.y_test.sum(),
            "worst error on doubling, %": 100 * np.abs(doubled / found.mean() / 2 - 1).max(),
        }

    methods = ("poisson", "negative_binomial", "ddpn", "double_poisson", "zero_inflated")
    show(
        "Exposure on datacar_claims",
        pd.DataFrame({m: over_seeds(partial(score, m), 4) for m in methods}).T.rename_axis("method"),
    )


def run(arguments: argparse.Namespace) -> None:
    for part in (ddpn, wave, beta, exposure, uvote):
        if part.__name__ in (arguments.only or [part.__name__]):
            part(arguments.data, arguments.pictures)
