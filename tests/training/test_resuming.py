import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from pictures import squares
from tables import BRIEF, QUICK, amounts, configured

from tailwise import Regressor

FIT = ["fit", "t.csv", "--target", "y", "--method", "auto+training(epochs=20,batch=32)", "--members", "2"]
HEED_INTERRUPTS = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background job ignores them


def forked(work, *arguments):
    """A process that has nothing left to import."""
    process = multiprocessing.get_context("fork").Process(target=work, args=arguments)
    process.start()
    return process


def wait_for_a_checkpoint(is_running):
    def times():
        return [path.stat().st_mtime_ns for path in Path("state").glob("*.checkpoint")]

    before = times()
    while times() == before:
        assert is_running()
        time.sleep(0.01)


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and sends POSIX signals")
@pytest.mark.slow
def test_a_killed_fit_resumes_to_the_same_model(run):
    X, y = amounts(300)
    X.assign(y=y).to_csv("t.csv", index=False)
    assert run(*FIT, "--out", "unbroken")[0] == 0
    Path("m").write_text("earlier")
    resuming = [*FIT, "--out", "m", "--checkpoint", "state", "--resume"]
    killed = forked(run, *resuming)
    wait_for_a_checkpoint(killed.is_alive)
    killed.kill()
    killed.join()
    assert killed.exitcode == -9
    with subprocess.Popen(
        [sys.executable, "-m", "tailwise", *resuming],
        stderr=subprocess.PIPE,
        preexec_fn=HEED_INTERRUPTS,
    ) as interrupted:
        wait_for_a_checkpoint(lambda: interrupted.poll() is None)
        interrupted.send_signal(signal.SIGINT)
        assert interrupted.wait() == 130 and b"Traceback" not in interrupted.stderr.read()
    assert Path("m").read_text() == "earlier"

    assert "of other rows, other settings" in run(*resuming, "--seed", 1)[2]
    assert "Resuming at step" in run(*resuming)[2]
    assert Path("m").read_bytes() == Path("unbroken").read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="forks, and sends POSIX signals")
def test_a_kill_while_writing_leaves_the_earlier_file_whole(run, monkeypatch):
    X, y = amounts(100)
    X.to_csv("t.csv", index=False)
    Regressor("l1" + BRIEF, **QUICK).fit(X, y).save("m")
    Path("p.csv").write_text("earlier")
    monkeypatch.setattr("os.fsync", lambda _: os.kill(os.getpid(), signal.SIGKILL))
    process = forked(run, "predict", "m", "t.csv", "--out", "p.csv")
    process.join()
    assert process.exitcode == -9 and Path("p.csv").read_text() == "earlier"


@pytest.mark.parametrize("case", ["two stages", "streamed", "augmented"])
def test_every_kind_of_state_is_kept(case, tmp_path, monkeypatch):
    X, y = squares(60) if case == "augmented" else amounts(300)
    settings = {"method": "rrt+fds+training(epochs=8)", "n_members": 2, "random_state": 0}
    given = (X, y)
    if case == "augmented":
        settings |= {"method": "l2+training(epochs=5,batch=16)", "image": 0, "encoder": "resnet10"}
    if case == "streamed":
        X.assign(y=y).to_parquet(tmp_path / "t.parquet")
        given = (tmp_path / "t.parquet", "y")
    sizes = {"sample_rows": 100, "bucket_rows": 120}
    expected = configured(Regressor(**settings), **sizes).fit(*given).predict(X)
    n_steps = []

    @contextmanager
    def failing(batch):
        n_steps.append(1)
        if len(n_steps) % 17 == 0:
            raise KeyboardInterrupt
        yield

    monkeypatch.setattr("tailwise._training.checkpoint._MIN_PAUSE", 0)
    monkeypatch.setattr("tailwise._training.checkpoint._PAUSES_PER_WRITE", 0)
    model = configured(Regressor(**settings, checkpoint=tmp_path / "state"), around_step=failing, **sizes)
    for _ in range(10):
        try:
            model.fit(*given)
            break
        except KeyboardInterrupt:
            continue
    assert len(n_steps) > 17
    np.testing.assert_array_equal(model.predict(X), expected)
