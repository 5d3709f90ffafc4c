"""Rows as dicts, MLflow's server and Dask."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask.dataframe
import mlflow
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, wait
from tables import QUICK, amounts

import tailwise.mlflow
from tailwise import InputError, Regressor

X, Y = amounts(600)


@pytest.fixture(scope="module")
def model():
    return Regressor(**QUICK).fit(X, Y)


def test_a_dict_is_one_row(model):
    rows = X[:3].assign(b=[np.nan, 1, 2])
    records = [
        {"kind": row.kind, "a": row.a, "b": b, "id": "z"}
        for row, b in zip(rows.itertuples(), [None, 1, 2], strict=True)
    ]
    for ask in (model.predict, model.predict_interval, model.ood_score, lambda X: model.predict_dist(X).sf(1)):
        np.testing.assert_allclose(ask(records), ask(rows))
        np.testing.assert_allclose(ask(records[0]), ask(rows)[:1])
        np.testing.assert_allclose(ask(rows.to_dict("list")), ask(rows))
    assert model.predict_total(records).mean() == pytest.approx(model.predict(rows).sum())


def test_an_absent_key_is_named_alone_and_among_others(model):
    for rows in ({"a": 0, "kind": "u"}, [{"a": 0, "b": 1, "kind": "u"}, {"a": 0, "kind": "u"}]):
        with pytest.raises(InputError, match="'b'"):
            model.predict(rows)


def test_a_dask_frame_is_scored_lazily_by_name(model):
    rows = X.set_axis(X.index * 2)
    lazy = dask.dataframe.from_pandas(rows[["kind", "b", "a"]], npartitions=3)
    lazy = lazy.map_partitions(lambda part: part[part.index >= 400])  # the first partition is empty
    rows = rows[rows.index >= 400]
    pd.testing.assert_series_equal(
        model.predict(lazy).compute(), pd.Series(model.predict(rows), rows.index, name="prediction")
    )
    np.testing.assert_allclose(model.predict_interval(lazy).compute()[["lower", "upper"]], model.predict_interval(rows))
    assert list(model.predict_quantiles(lazy, [0.5, 0.9]).compute()) == ["q0.5", "q0.9"]
    np.testing.assert_allclose(model.predict_uncertainty(lazy).total.compute(), model.predict_uncertainty(rows).total)
    later = model.predict(lazy.assign(a="x"))
    with pytest.raises(InputError, match="'a' holds numbers"):
        later.compute()
    with pytest.raises(InputError, match="no column 'b'"):
        model.predict(lazy.drop(columns="b"))
    with pytest.raises(InputError, match="compute"):
        model.predict_total(lazy)


@pytest.mark.slow
def test_a_local_cluster_that_loses_a_worker(model, tmp_path):
    def slowly(rows):
        time.sleep(0.3)
        return rows

    X.to_parquet(tmp_path / "t.parquet", row_group_size=30)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as client:
        lazy = dask.dataframe.read_parquet(tmp_path / "t.parquet", split_row_groups=True).map_partitions(slowly)
        running = client.compute(model.predict_interval(lazy).to_delayed())
        wait(running, return_when="FIRST_COMPLETED")
        assert not all(future.done() for future in running)
        os.kill(next(iter(client.run(os.getpid).values())), signal.SIGKILL)
        np.testing.assert_allclose(pd.concat(client.gather(running)), model.predict_interval(X))


def test_an_mlflow_model_holds_the_model_file_and_no_pickle(model, tmp_path, run):
    tailwise.mlflow.save_model(model, tmp_path / "saved")
    assert {path.suffix for path in (tmp_path / "saved").iterdir()} == {"", ".tailwise", ".txt", ".yaml"}
    assert "torch" not in (tmp_path / "saved" / "requirements.txt").read_text()
    np.testing.assert_array_equal(tailwise.mlflow.load_model(tmp_path / "saved").predict(X), model.predict(X))
    params = {"coverage": 0.8, "quantiles": [0.99], "layer": [1.0, np.inf], "shortfall": 0.9}
    found = mlflow.pyfunc.load_model(str(tmp_path / "saved")).predict(X.assign(b=1), params)
    X.assign(b=1).to_parquet("t.parquet")
    flags = ["--coverage", 0.8, "--quantiles", 0.99, "--layer", "1,", "--shortfall", 0.9]
    run("predict", "saved/model.tailwise", "t.parquet", "--out", "p.parquet", *flags)
    pd.testing.assert_frame_equal(found, pd.read_parquet("p.parquet"))
    with pytest.raises(InputError, match="exists already"):
        tailwise.mlflow.save_model(model, tmp_path / "saved")


def test_a_logged_model_opens(model, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "runs").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    with mlflow.start_run():
        logged = tailwise.mlflow.log_model(model, name="severity")
    np.testing.assert_array_equal(tailwise.mlflow.load_model(logged.model_uri).predict(X), model.predict(X))


def test_mlflows_own_server(model, tmp_path):
    tailwise.mlflow.save_model(model, tmp_path / "saved")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(row):
        body = json.dumps({"dataframe_records": [row], "params": {"quantiles": [0.99]}}).encode()
        request = urllib.request.Request(
            f"http://127.0.0.1:{port}/invocations", body, {"Content-Type": "application/json"}
        )
        with opener.open(request, timeout=120) as reply:
            return json.load(reply)["predictions"][0]

    scripts = Path(sys.executable).parent
    command = [
        scripts / "mlflow",
        "models",
        "serve",
        "-m",
        tmp_path / "saved",
        "-p",
        str(port),
        "--env-manager",
        "local",
    ]
    settings = os.environ | {"PATH": f"{scripts}{os.pathsep}{os.environ['PATH']}"}
    server = subprocess.Popen([*command, "-h", "127.0.0.1"], env=settings, cwd=tmp_path, start_new_session=True)
    try:
        rows = X[:16].to_dict("records")
        for _ in range(600):
            assert server.poll() is None
            try:
                post(rows[0])
                break
            except urllib.error.URLError as error:
                assert isinstance(error.reason, ConnectionError)
                time.sleep(0.2)
        for bad in (rows[0] | {"b": "high"}, {"a": 1, "kind": "u"}):
            with pytest.raises(urllib.error.HTTPError) as refused:
                post(bad)
            assert refused.value.code == 400
            assert "'b'" in json.load(refused.value)["message"]
        with ThreadPoolExecutor(8) as clients:
            found = pd.DataFrame(clients.map(post, rows))
        np.testing.assert_allclose(found["mean"], model.predict(X[:16]))
        np.testing.assert_allclose(found[["q0.99"]], model.predict_quantiles(X[:16], [0.99]))
    finally:
        os.killpg(server.pid, signal.SIGTERM)
        server.wait()
