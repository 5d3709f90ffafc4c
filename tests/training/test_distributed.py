"""Real processes, on loopback."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pictures
import pytest
from tables import amounts

import tailwise
from tailwise import metrics

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--rdzv-backend", "c10d"]
TORCHRUN += ["--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
LOOPBACK["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
FIT = ["fit", "t.csv", "--target", "y", "--method", "auto+lds+fds+training(batch=77)", "--effort", "low"]
SCRIPT = """
import contextlib, json, os, sys, numpy, pandas, tailwise
from tables import BRIEF, QUICK, configured
from tailwise._cli import main
rank = int(os.environ["RANK"])
def command(*arguments):
    sys.argv[1:] = arguments
    with contextlib.suppress(SystemExit):
        main()
def keep(name, model, X):
    numpy.save(f"{name}{rank}", model.predict(X))
    model.save(f"{name}{rank}.tailwise")
command(*sys.argv[1:], "--out", "two")
texts = pandas.read_csv("texts.csv")
model = tailwise.Regressor(text="text", encoder="bert", finetune="all", effort="low")
keep("tuned", model.fit(texts[["text"]], texts.y), texts)
table = pandas.read_parquet("parts")
for name, path in (("streamed", "parts"), ("sharded", f"parts/{rank}.parquet")):
    model = configured(tailwise.Regressor("logistic", **QUICK), sample_rows=1000)
    keep(name, model.fit(path, "y"), table)
command("fit", f"parts/{rank}.parquet", "--target", "y", "--method", "l1" + BRIEF, "--out", "pooled")
refusals = []
own = table[rank::2]
for method, *given in [
    ("l1", own[["a"]], own.y),
    ("l1", own[["a"]][: 99 + rank], own.y[: 99 + rank]),
    ("l1", table[["a"]], table.y, 1 + rank * table.y),
    (["l1", "l2"][rank], table[["a"]], table.y),
    ("l1", ["t.csv", "other.csv"][rank], "y"),
    ("l1", ["parts", "parts/1.parquet"][rank], "y"),
    ("l1", ["parts", "stale.parquet"][rank], "y"),
]:
    try:
        tailwise.Regressor(method + BRIEF, **QUICK).fit(*given)
    except tailwise.InputError as error:
        refusals.append(str(error))
with open(f"refusals{rank}", "w") as file:
    json.dump(refusals, file)
def dying(batch):
    return os.kill(os.getpid(), 9) if rank else contextlib.nullcontext()
configured(tailwise.Regressor("l1"), around_step=dying).fit("t.csv", "y").save("unfinished")
"""


def launch(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*TORCHRUN, *arguments], env=os.environ | LOOPBACK, **pipes)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """One launch does all the fits, since starting the processes takes longer than any of them. The last is killed."""
    folder = tmp_path_factory.mktemp("job")
    with contextlib.chdir(folder):
        (texts, n_good), (X, y) = pictures.texts(201), amounts(3001)
        texts.assign(y=n_good).to_csv("texts.csv", index=False)
        pictures.text_encoder("bert")
        X.assign(y=y)[:1501].to_csv("t.csv", index=False)
        X.assign(y=y)[1500:].to_csv("other.csv", index=False)
        Path("parts").mkdir()
        table = X.assign(y=y).sort_values("y")
        for number, rows in enumerate((slice(700), slice(700, None))):
            table[rows].to_parquet(f"parts/{number}.parquet", index=False)
        table[5:].to_parquet("stale.parquet", index=False)
        Path("script.py").write_text(SCRIPT)
        with launch("script.py", *FIT) as process:
            out, err = process.communicate(timeout=300)
    assert (folder / "refusals1").exists(), err
    return SimpleNamespace(folder=folder, out=out, err=err, status=process.returncode)


def test_two_processes_learn_what_one_does(job, run):
    folder, (fresh, truth) = job.folder, amounts(2000, seed=1)
    assert job.out.count("Saved two") == 1
    run("fit", folder / "t.csv", *FIT[2:], "--out", "one")
    one, two = (tailwise.load(path) for path in ("one", folder / "two"))
    assert metrics.crps(truth, two.predict_dist(fresh)) == pytest.approx(
        metrics.crps(truth, one.predict_dist(fresh)), rel=0.05
    )
    np.testing.assert_allclose(*(model._model.histories[0].scores[0] for model in (one, two)), rtol=2e-3)


@pytest.mark.parametrize("name", ["tuned", "streamed", "sharded"])
def test_every_process_ends_with_the_same_good_model(job, name):
    folder = job.folder
    truth = pictures.texts(201)[1] if name == "tuned" else np.sort(amounts(3001)[1])
    assert (folder / f"{name}0.tailwise").read_bytes() == (folder / f"{name}1.tailwise").read_bytes()
    assert metrics.pearson(truth, np.load(folder / f"{name}0.npy")) > 0.88


@pytest.mark.parametrize("name", ["streamed", "sharded"])
def test_uneven_files_count_by_their_rows(job, name):
    """The first file has the lowest quarter of the labels, so equal shares would pull the means far down."""
    folder, y = job.folder, amounts(3001)[1]
    model = tailwise.load(folder / f"{name}0.tailwise")._model
    assert model.n_rows == 3001 and 990 < model.target.histogram.counts.sum() < 1010
    assert model.target.plain.centre == pytest.approx(y.mean(), rel=0.06)
    assert np.load(folder / f"{name}0.npy").mean() == pytest.approx(y.mean(), rel=0.08)


def test_small_shards_are_pooled_whole(job):
    assert tailwise.load(job.folder / "pooled")._model.n_rows == 3001


def test_any_other_mismatch_is_refused_by_all(job):
    first, second = (json.loads((job.folder / f"refusals{rank}").read_text()) for rank in range(2))
    causes = ["same rows", "same rows", "same weights", "same settings", "same rows", "1.parquet", "100% of the rows"]
    assert first == second and [cause in found for cause, found in zip(causes, first, strict=True)] == [True] * 7


def test_a_killed_worker_ends_the_job(job):
    assert job.status != 0 and "SIGKILL" in job.err and not (job.folder / "unfinished").exists()
