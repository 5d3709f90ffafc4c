"""Real processes, on loopback."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pictures
import psutil
import pytest
from tables import QUICK, amounts

import tailwise
from tailwise import Regressor, metrics

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--rdzv-backend", "c10d"]
TORCHRUN += ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
LOOPBACK["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
SCRIPT = """
import os, numpy, pandas, tailwise
from tables import configured
def keep(name, model, X):
    numpy.save(f"{name}{os.environ['RANK']}", model.predict(X))
    model.save(f"{name}{os.environ['RANK']}.tailwise")
texts = pandas.read_csv("texts.csv")
model = tailwise.Regressor(text="text", encoder="bert", finetune="all", effort="low")
keep("tuned", model.fit(texts[["text"]], texts.y), texts)
model = configured(tailwise.Regressor(effort="low", random_state=0), sample_rows=1000)
keep("streamed", model.fit("parts", "y"), pandas.read_parquet("parts"))
"""


def launch(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*TORCHRUN, *arguments], env=os.environ | LOOPBACK, **pipes)


def test_two_processes_learn_what_one_does(run):
    (X, y), (fresh, truth) = amounts(1501), amounts(2000, seed=1)
    X.assign(y=y).to_csv("t.csv", index=False)
    fit = ["fit", "t.csv", "--target", "y", "--method", "auto+lds+fds+training(batch=77)", "--effort", "low"]
    with launch("-m", "tailwise", *fit, "--out", "two") as job:
        out, err = job.communicate(timeout=300)
    assert job.returncode == 0 and out.count("Saved two") == 1, err
    run(*fit, "--out", "one")
    one, two = (tailwise.load(name) for name in ("one", "two"))
    assert metrics.crps(truth, two.predict_dist(fresh)) == pytest.approx(
        metrics.crps(truth, one.predict_dist(fresh)), rel=0.05
    )
    np.testing.assert_allclose(*(model._model.histories[0].scores[0] for model in (one, two)), rtol=2e-3)


def test_a_fine_tuned_encoder_and_uneven_files(run):
    (texts, n_good), (X, y) = pictures.texts(201), amounts(3001)
    texts.assign(y=n_good).to_csv("texts.csv", index=False)
    pictures.text_encoder("bert")
    Path("parts").mkdir()
    for name, rows in (("a", slice(7)), ("b", slice(7, None))):
        X.assign(y=y).sort_values("y")[rows].to_parquet(f"parts/{name}.parquet", index=False)
    Path("script.py").write_text(SCRIPT)
    with launch("script.py") as job:
        _, err = job.communicate(timeout=300)
    assert job.returncode == 0, err
    for name, truth in (("tuned", n_good), ("streamed", np.sort(y))):
        assert Path(f"{name}0.tailwise").read_bytes() == Path(f"{name}1.tailwise").read_bytes()
        assert metrics.pearson(truth, np.load(f"{name}0.npy")) > 0.88
    streamed = tailwise.load("streamed0.tailwise")._model
    assert streamed.n_rows == 3001 and streamed.target.histogram.counts.sum() < 1010


def test_a_killed_worker_ends_the_job(run):
    X, y = amounts(500)
    X.assign(y=y).to_csv("t.csv", index=False)
    with launch(
        "-m", "tailwise", "fit", "t.csv", "--target", "y", "--method", "l1+training(epochs=20000)", "--out", "m"
    ) as job:
        assert any(line.startswith("Training") for line in job.stderr)
        psutil.Process(job.pid).children()[-1].send_signal(signal.SIGKILL)
        job.communicate(timeout=120)
    assert job.returncode != 0 and not Path("m").exists()


def test_the_dask_example_on_a_local_cluster(tmp_path):
    X, y = amounts(600)
    model = Regressor(**QUICK).fit(X, y)
    model.save(tmp_path / "m")
    (tmp_path / "in").mkdir()
    for number in range(3):
        X[200 * number : 200 * (number + 1)].to_parquet(tmp_path / "in" / f"{number}.parquet")
    example = Path(__file__).parents[2] / "examples" / "score_with_dask.py"
    subprocess.run(
        [sys.executable, example, tmp_path / "m", tmp_path / "in", tmp_path / "out"], check=True, timeout=300
    )
    found = pd.read_parquet(tmp_path / "out")
    np.testing.assert_allclose(found[["lower", "upper"]], model.predict_interval(X))
