"""The last windows of each set of series, each forecast by a fresh fit to the rows before it."""

import argparse
import json
import resource
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import geometric_mean, show, timed
from tailwise import Forecaster
from tailwise.metrics._pit import pit_bounds, pit_under, pit_within

NEEDS_DATA = True
LEVELS = np.arange(1, 100)[:, None] / 100


def scores(model: Forecaster, history: pd.DataFrame, future: pd.DataFrame, target: str) -> dict[str, float]:
    forecast = model.forecast(history, future.drop(columns=target))
    y = forecast._index.merge(future, how="left")[target].to_numpy(float)
    miss = y - forecast.dist.ppf(LEVELS)
    sums = y.reshape(-1, model.horizon).sum(1)
    of_totals = pit_bounds(sums, forecast._totals(model._fitted.layout.series, None)[1])
    return {
        "crps": 2 * np.maximum(LEVELS * miss, (LEVELS - 1) * miss).mean(),
        "90% holds": pit_within(*pit_bounds(y, forecast.dist), 0.9).mean(),
        "of totals": pit_within(*of_totals, 0.9).mean(),
        "95% order covers": pit_under(*of_totals, 0.95).mean(),
    }


def windows(folder: Path, encoder: str | None) -> Iterator[dict[str, object]]:
    """A fit with an encoder is the plain fit and then the encoder's weight, so one fit gives both."""
    about = json.loads((folder / "about.json").read_text())
    time, target, horizon = about["time"], about["target"], about["horizon"]
    table = pd.read_csv(folder / "all.csv.gz", parse_dates=[time])
    times = np.sort(table[time].unique())
    for back in range(about["windows"], 0, -1):
        window = times[-back * horizon :][:horizon]
        history, future = table[table[time] < window[0]], table[table[time].isin(window)]
        settings = {name: about[name] for name in ("series", "known", "kind")}
        model = Forecaster(time, horizon, **settings, encoder=encoder, random_state=0)
        about_fit = {"set": folder.name, "fit, s": timed(lambda: model.fit(history, target))[0]}  # noqa: B023
        if encoder is not None:
            yield (
                about_fit | {"model": encoder, "weight": model.encoder_weight_} | scores(model, history, future, target)
            )
            model._fitted = replace(model._fitted, guide=None)
            del about_fit["fit, s"]
        yield about_fit | {"model": "default"} | scores(model, history, future, target)


def accuracy(folders: list[Path], encoder: str | None) -> None:
    rows = pd.DataFrame([row for folder in folders for row in windows(folder, encoder)])
    peers = {one.name: pd.read_json(one / "peers.jsonl", lines=True).set_index("peer")["crps"] for one in folders}
    for name, own in rows.groupby("model"):
        table = own.drop(columns="model").groupby("set").mean().dropna(axis=1)
        table.insert(
            1, "over the best classical", table["crps"] / [peers[one].drop("chronos2").min() for one in table.index]
        )
        table.insert(2, "over Chronos-2", table["crps"] / [peers[one]["chronos2"] for one in table.index])
        means = {column: geometric_mean(x) if "over " in column else x.mean() for column, x in table.items()}
        table.loc["mean"] = means | {"crps": np.nan}
        show(str(name), table)


def classics(folder: Path, only: list[str] | None) -> None:
    """The last two horizons of each well-known series, beside the scores of statsmodels' ETS."""
    levels = np.arange(1, 40)[:, None] / 40
    peers = pd.read_csv(folder / "scores.csv", index_col=["name", "origin", "method"])["crps"]
    rows = []
    for name, horizon in pd.read_csv(folder / "catalogue.csv")[["name", "horizon"]].itertuples(index=False):
        table = pd.read_csv(folder / f"{name}.csv", parse_dates=["time"])
        for back in (1, 2) if name in (only or [name]) else ():
            history = table[table["time"] < np.sort(table["time"].unique())[-back * horizon]]
            model = Forecaster("time", horizon, series="series", random_state=0)
            forecast = model.fit(history, "value").forecast(history)
            miss = forecast._index.merge(table, how="left")["value"].to_numpy(float) - forecast.dist.ppf(levels)
            crps = 2 * np.maximum(levels * miss, (levels - 1) * miss).mean()
            holds = ((miss[1] >= 0) & (miss[-2] <= 0)).mean()
            rows.append({"set": name, "crps": crps, "ETS": peers[name, back, "ets"], "90% holds": holds})
    found = pd.DataFrame(rows).groupby("set").mean()
    found.insert(2, "over ETS", found["crps"] / found["ETS"])
    found.loc["mean"] = {"over ETS": geometric_mean(found["over ETS"]), "90% holds": found["90% holds"].mean()}
    show("Classic series", found)


def many_series(n_series: int) -> None:
    """It prints the CPU seconds and the peak megabytes of this process."""
    rng = np.random.default_rng(0)
    days = pd.date_range("2024-01-01", periods=200)
    rate = rng.lognormal(1, 1, (n_series, 1)) * np.exp(0.05 * rng.normal(size=(n_series, 200)).cumsum(1))
    table = pd.DataFrame({"sku": np.arange(n_series).repeat(200), "date": np.tile(days, n_series)})
    table["units"] = rng.poisson(rate * (1 + (days.day_of_week == 5))).ravel()
    model = Forecaster("date", 14, series="sku", random_state=0, n_threads=1)
    seconds = timed(lambda: model.fit(table, "units").forecast(table).to_frame())[0]
    print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)


def scale() -> None:
    code = "from benchmarks.forecasts import many_series; many_series({})"
    printed = {
        f"{n:,}": subprocess.check_output([sys.executable, "-c", code.format(n)]).split() for n in (1000, 10_000)
    }
    show("Fit and forecast", pd.DataFrame(printed, ["CPU s", "peak MB"]).T.astype(float).rename_axis("series"), 0)


def run(arguments: argparse.Namespace) -> None:
    if "classics" in (arguments.only or []):
        classics(arguments.data.parent / "classics", [name for name in arguments.only if name != "classics"])
    if "scale" in (arguments.only or ["scale"]):
        scale()  # first, since a process inherits its parent's peak memory
    folders = [path.parent for path in sorted(arguments.data.glob("*/about.json"))]
    if folders := [folder for folder in folders if folder.name in (arguments.only or [folder.name])]:
        accuracy(folders, arguments.encoder)
