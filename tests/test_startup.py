"""What the commands import, and how the work is laid out. Times themselves are in the benchmarks."""

import os
import pickle
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from models.make import FOLDER, as_given
from packaging.requirements import Requirement
from tables import QUICK, amounts
from threadpoolctl import ThreadpoolController

import tailwise
from tailwise import Regressor

X, Y = amounts(300)


@pytest.fixture(scope="module")
def model():
    return Regressor("logistic+mixture+trees", **QUICK).fit(X, Y)


def imported(*words):
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tailwise", *words], capture_output=True, text=True, check=True
    )
    return {line.rpartition("|")[2].strip() for line in ran.stderr.splitlines()}


def test_a_command_imports_only_what_it_uses(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m")
    X[:25].to_csv("t.csv", index=False)
    heavy = {"sklearn", "scipy.stats", "scipy.optimize", "matplotlib", "transformers", "tailwise._training"}
    assert imported("predict", "m", "t.csv", "--out", "p.csv") & {"torch", *heavy} == set()
    assert Path("p.csv").exists()
    assert imported("inspect", "m") & {"numpy", "torch", "pandas", *heavy} == {"numpy"}


SCORING = ["numpy", "scipy", "pandas", "pyarrow", "numba", "safetensors", "lazy-loader", "platformdirs", "joblib"]
SCORING += ["chardet", "python-calamine"]
"""With what they need. docs/production.md has the same lists."""
COMMAND_LINE = ["typer", "holidays"]


def environment(folder, names):
    """A folder that holds these packages and tailwise, and no others."""
    folder.mkdir()
    (folder / "tailwise").symlink_to(Path(tailwise.__file__).parent)
    waiting = [*names, "tailwise"]
    for name in waiting:
        package = metadata.distribution(name)
        for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (folder / top).exists():
                (folder / top).symlink_to(package.locate_file(top))
        needed = map(Requirement, package.requires or []) if name != "tailwise" else []
        waiting += [
            one.name
            for one in needed
            if one.name not in waiting and (not one.marker or one.marker.evaluate({"extra": ""}))
        ]
    return lambda *words: subprocess.run(
        [sys.executable, "-S", *words], env=os.environ | {"PYTHONPATH": str(folder)}, capture_output=True, text=True
    )


ASK_WITHOUT_TORCH = """
import importlib.util, pickle, sys, warnings
import tailwise
assert importlib.util.find_spec("torch") is None
warnings.simplefilter("ignore", tailwise.TailwiseWarning)
answers = []
for path, X in pickle.load(open("asked", "rb")):
    model = tailwise.load(path)
    answers.append([model.predict(X), *model.predict_interval(X).T, model.ood_score(X), model.predict_total(X).std()])
pickle.dump(answers, open("answers", "wb"))
"""


@pytest.mark.filterwarnings("ignore::tailwise.TailwiseWarning")
def test_models_of_every_format_answer_where_there_is_no_pytorch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Regressor(increasing="a", **QUICK).fit(X, Y).save("m")
    asked = [("m", X[:20])]
    for name in ("1-count", "1-uvote", "1-hurdle", "2-count", "2-continuous", "2-monotone", "2-gamma"):
        with np.load(FOLDER / f"{name}.npz") as kept:
            asked.append((str(FOLDER / f"{name}.tailwise"), as_given(dict(kept))))
    Path("asked").write_bytes(pickle.dumps(asked))
    ran = environment(tmp_path / "packages", [*SCORING, "scikit-learn"])("-c", ASK_WITHOUT_TORCH)
    assert ran.returncode == 0, ran.stderr
    for (path, rows), found in zip(asked, pickle.loads(Path("answers").read_bytes()), strict=True):
        here = tailwise.load(path)
        np.testing.assert_array_equal(found[:3], [here.predict(rows), *here.predict_interval(rows).T])


def test_the_command_line_needs_no_scikit_learn_either(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m")
    X[:25].to_csv("t.csv", index=False)
    history = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60), "y": np.arange(60) % 7})
    history.to_csv("h.csv", index=False)
    tailwise.Forecaster(time="day", horizon=3, effort="low", n_members=2).fit(history, "y").save("f")
    python = environment(tmp_path / "packages", SCORING + COMMAND_LINE)
    for words in (["predict", "m", "t.csv"], ["forecast", "h.csv", "--model", "f"]):
        ran = python("-m", "tailwise", *words, "--out", f"{words[0]}.csv")
        assert ran.returncode == 0, ran.stderr
    np.testing.assert_allclose(pd.read_csv("predict.csv")["mean"], model.predict(X[:25], point="mean"), rtol=1e-5)
    assert len(pd.read_csv("forecast.csv")) == 3


@pytest.mark.slow
def test_it_answers_where_no_folder_can_be_written_to(model, tmp_path, monkeypatch):
    """A file stands where each folder would go, since permissions do not stop root."""
    monkeypatch.chdir(tmp_path)
    model.save("m")
    X[:25].to_csv("t.csv", index=False)
    installed = tmp_path / "packages" / "tailwise"
    shutil.copytree(Path(tailwise.__file__).parent, installed, ignore=shutil.ignore_patterns("__pycache__"))
    for package in installed.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    Path("home").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PYTHONPATH", str(installed.parent))
    for name in ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    words = ["-m", "tailwise", "predict", "m", "t.csv", "--out", "p.csv"]
    ran = subprocess.run([sys.executable, *words], capture_output=True, text=True, check=True)
    assert "Compiling" in ran.stderr and not list(tmp_path.rglob("*.nbi"))
    np.testing.assert_allclose(pd.read_csv("p.csv")["mean"], model.predict(X[:25], point="mean"), rtol=1e-5)


def test_threads_give_the_same_answers_and_change_no_setting(model, monkeypatch):
    rows = amounts(10_000, 1)[0]
    alone = model.set_params(n_threads=1).predict_interval(rows)
    monkeypatch.setattr(torch, "set_num_threads", None)
    monkeypatch.setattr(ThreadpoolController, "limit", None)
    np.testing.assert_array_equal(model.set_params(n_threads=2).predict_interval(rows), alone)
