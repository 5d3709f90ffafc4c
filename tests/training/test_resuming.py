import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from pictures import squares
from tables import amounts, configured

from tailwise import Regressor

FIT = ["fit", "t.csv", "--target", "y", "--method", "auto+training(epochs=40)", "--members", "2"]


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_a_killed_fit_resumes_to_the_same_model(run):
    X, y = amounts(2000)
    X.assign(y=y).to_csv("t.csv", index=False)
    assert run(*FIT, "--out", "unbroken")[0] == 0
    Path("m").write_text("earlier")
    resuming, state = [*FIT, "--out", "m", "--checkpoint", "state", "--resume"], None
    for blow, status in ((signal.SIGKILL, -9), (signal.SIGINT, 130)):
        with subprocess.Popen(
            [sys.executable, "-m", "tailwise", *resuming],
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process:
            while (now := [path.stat().st_mtime_ns for path in Path("state").glob("*.checkpoint")]) in ([], state):
                assert process.poll() is None
                time.sleep(0.01)
            process.send_signal(blow)
            assert process.wait() == status and b"Traceback" not in process.stderr.read()
        state = now
        assert Path("m").read_text() == "earlier"

    assert "of other rows, other settings" in run(*resuming, "--seed", 1)[2]
    assert "Resuming at step" in run(*resuming)[2]
    assert Path("m").read_bytes() == Path("unbroken").read_bytes()


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
def test_a_kill_while_writing_leaves_the_earlier_file_whole(run):
    X, y = amounts(100)
    X.to_csv("t.csv", index=False)
    Regressor(effort="low").fit(X, y).save("m")
    Path("p.csv").write_text("earlier")
    code = "import os; os.fsync = lambda _: os.kill(os.getpid(), 9); from tailwise._cli import main; main()"
    assert subprocess.run([sys.executable, "-c", code, "predict", "m", "t.csv", "--out", "p.csv"]).returncode == -9
    assert Path("p.csv").read_text() == "earlier"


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
