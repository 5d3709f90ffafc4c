"""`update` after inflation and after no change, `monitor`'s false and true alarms, and MLflow's server."""

import argparse
import copy
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import tailwise
from benchmarks.common import show, timed
from tailwise import CountRegressor, Regressor

NEEDS_DATA = False
_N_TRAIN = 5000
_RUNS_PER_FIT = 5
Draw = Callable[[np.random.Generator, np.ndarray], np.ndarray]
LABELS: dict[str, Draw] = {
    "gamma": lambda rng, mean: rng.gamma(2, 500 * mean),
    "log-normal, σ = 1.5": lambda rng, mean: 1000 * mean * rng.lognormal(-1.125, 1.5, len(mean)),
    "Pareto, index 1.5": lambda rng, mean: 500 * mean * rng.pareto(1.5, len(mean)),
    "counts": lambda rng, mean: rng.negative_binomial(2, 1 / (1 + mean / 2)),
}


def table(name: str, n_rows: int, rng: np.random.Generator, rise: float = 1.0) -> tuple[pd.DataFrame, np.ndarray]:
    X = pd.DataFrame({"a": rng.uniform(-1, 1, n_rows), "b": rng.normal(size=n_rows)})
    X["region"] = rng.choice(["north", "south", "west"], n_rows)
    mean = np.exp(0.5 * np.sin(2 * X["a"]) + 0.3 * (X["region"] == "north")).to_numpy()
    return X, LABELS[name](rng, rise * mean)


def updates(name: str, model: Regressor, fit_time: float, rng: np.random.Generator) -> dict[str, float]:
    X, y = table(name, 3000, rng)
    mean, crps = model.predict(X).mean(), model.predict_dist(X).crps(y).mean()
    found = {}
    for n_rows in (50, 3000):
        risen = copy.copy(model)
        seconds, _ = timed(lambda risen=risen, n_rows=n_rows: risen.update(*table(name, n_rows, rng, 1.25)))
        found[f"mean, {n_rows:,} rows up 25%"] = risen.predict(X).mean() / mean
    for n_rows in (300, 3000):
        same = copy.copy(model).update(*table(name, n_rows, rng))
        found[f"CRPS, {n_rows:,} like rows"] = same.predict_dist(X).crps(y).mean() / crps
    return found | {"time over the fit's": seconds / fit_time}


def alarms(name: str, model: Regressor, rng: np.random.Generator) -> dict[str, float]:
    """1,000 rows a month. The rise follows two months with no change."""
    dates = pd.Timestamp("2025-01-01") + pd.to_timedelta(np.arange(24_000) * 730 // 24_000, "D")
    X, y = table(name, 24_000, rng)
    found = {"false alarms in two years": bool(tailwise.monitor(model, X.assign(date=dates), y, by="region").alarms)}
    later, risen = table(name, 2000, rng, 1.2)
    X = pd.concat([X[:2000], later]).assign(month=np.arange(4000) // 1000)
    raised = tailwise.monitor(model, X, np.r_[y[:2000], risen], "month").alarms
    return found | {"a rise of 20% caught in two months": any(alarm.period in ("2", "3") for alarm in raised)}


def simulate(n_seeds: int) -> None:
    of_updates, of_alarms = [], []
    for name in LABELS:
        for seed in range(n_seeds):
            rng = np.random.default_rng(seed)
            model = (CountRegressor if name == "counts" else Regressor)(random_state=seed)
            fit_time, _ = timed(lambda model=model, name=name, rng=rng: model.fit(*table(name, _N_TRAIN, rng)))
            of_updates.append({"labels": name} | updates(name, model, fit_time, rng))
            of_alarms += [{"labels": name} | alarms(name, model, rng) for _ in range(_RUNS_PER_FIT)]
    groups = pd.DataFrame(of_updates).groupby("labels", sort=False)
    show(
        "After an update, over before: mean (least to most)",
        groups.agg(lambda x: f"{x.mean():.3f} ({x.min():.2f} to {x.max():.2f})"),
    )
    groups = pd.DataFrame(of_alarms).groupby("labels", sort=False)
    show("Runs with an alarm", groups.agg(lambda x: f"{x.sum()} of {len(x)}"))


def serve() -> None:
    import tailwise.mlflow

    X, y = table("gamma", _N_TRAIN, np.random.default_rng(0))
    model = Regressor(random_state=0).fit(X, y)
    rows = X[:400].to_dict("records")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(row: dict) -> tuple[float, float]:
        start = time.perf_counter()
        body = json.dumps({"dataframe_records": [row]}).encode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": "application/json"}
        )
        return json.load(opener.open(request))["predictions"][0]["mean"], 1000 * (time.perf_counter() - start)

    def is_listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    found = {}
    with tempfile.TemporaryDirectory() as folder:
        tailwise.mlflow.save_model(model, folder)
        settings = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        command = [
            "mlflow",
            "models",
            "serve",
            "-m",
            folder,
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
            "--env-manager",
            "local",
        ]
        quiet = subprocess.DEVNULL
        server = subprocess.Popen(command, env=settings, stdout=quiet, stderr=quiet, start_new_session=True)
        try:
            while server.poll() is None and not is_listening():
                time.sleep(0.2)
            post(rows[0])
            for n_clients in (1, 8):
                start = time.perf_counter()
                with ThreadPoolExecutor(n_clients) as clients:
                    means, waits = np.array(list(clients.map(post, rows))).T
                rate = len(rows) / (time.perf_counter() - start)
                same = np.isclose(means, model.predict(X[:400]), 1e-12, 0).mean()
                found[n_clients] = [*np.quantile(waits, [0.5, 0.99]), rate, 100 * same]
        finally:
            os.killpg(server.pid, signal.SIGTERM)
    show(
        "MLflow's server, by clients",
        pd.DataFrame(found, ["median, ms", "99%, ms", "a second", "equal to Python's, %"]).T,
        1,
    )


def run(arguments: argparse.Namespace) -> None:
    parts = {"simulate": lambda: simulate(arguments.seeds), "serve": serve}
    for name in arguments.only or parts:
        parts[name]()
