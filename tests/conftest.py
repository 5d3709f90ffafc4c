import os
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import settings
from threadpoolctl import threadpool_limits

os.environ["OMP_NUM_THREADS"] = "1"  # for the commands that tests start
os.environ["TAILWISE_TRACEBACK"] = "1"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
_CACHE = tempfile.TemporaryDirectory()
os.environ["TAILWISE_CACHE"] = _CACHE.name
settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)

SLOW_FILES = ("export", "recovery", "forecaster", "docs", "media", "calibration", "awkward_targets", "distributed")


def pytest_collection_modifyitems(items):
    """Each worker takes whole files, so a slow one must not come last."""
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in SLOW_FILES)


@pytest.fixture(autouse=True, scope="session")
def one_thread():
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True, scope="session")
def compiled():
    """Before any test with a time limit, or that reads what a command prints."""
    from tailwise import distributions

    for component in (distributions.DoublePoisson.from_mean([1, 2], 1), distributions.Normal([1, 2])):
        distributions.Mixture._of([component], np.full((1, 2), 0.5)).median()


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Run the command line in this process, in a folder of its own. It gives the exit status, stdout and stderr."""
    from tailwise._cli import main

    def command(*arguments):
        monkeypatch.setattr("sys.argv", ["tailwise", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    return command


@pytest.fixture
def shared():
    folder = Path(os.environ.get("TAILWISE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("needs other people's data sets, which are not in the repository: set TAILWISE_DATA")
    return folder
