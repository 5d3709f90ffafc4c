"""Tables larger than memory, with the sample and the buckets made small."""

import numpy as np
import pandas as pd
import pytest
from tables import amounts, counts

import tailwise
from tailwise import CountRegressor, InputError, Regressor, metrics


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr("tailwise._data.stream.MAX_ROWS", 3000)
    monkeypatch.setattr("tailwise._training.streaming.spool._ROWS_PER_BUCKET", 2500)
    monkeypatch.setattr("tailwise._data.io.reading.CHUNK_SIZE", 1700)


def folder_of(table, folder):
    folder.mkdir()
    for number, rows in enumerate(np.split(np.arange(len(table)), [100, len(table) // 2])):
        table.iloc[rows].to_parquet(folder / f"part-{number}.parquet")
    return folder


@pytest.mark.parametrize(("kind", "table"), [(Regressor, amounts), (CountRegressor, counts)])
def test_files_sorted_by_the_target_fit_as_well_as_memory_does(kind, table, tmp_path):
    (X, y), (fresh, truth) = table(12_000), table(4000, seed=1)
    folder = folder_of(X.assign(y=y).sort_values("y"), tmp_path / "parts")
    streamed, whole = (kind(effort="low", random_state=0).fit(*given) for given in ((folder, "y"), (X, y)))
    assert streamed._model.n_rows == 12_000 and streamed._model.target.histogram.counts.sum() < 3010
    assert metrics.crps(truth, streamed.predict_dist(fresh)) < 1.02 * metrics.crps(truth, whole.predict_dist(fresh))


def test_rows_outside_the_sample_train_and_groups_stay_whole(tmp_path, monkeypatch):
    X, y = amounts(9000)
    seen, encode = [], tailwise._training.streaming.loader.SpoolLoader._bucket

    def spy(self, number):
        batch = encode(self, number)
        seen.append(pd.DataFrame(batch.train_mask.numpy()).assign(group=self._spool.bucket(number).rows.exposure))
        return batch

    monkeypatch.setattr("tailwise._training.streaming.loader.SpoolLoader._bucket", spy)
    folder = folder_of(X.assign(y=y, group=1 + np.arange(9000) % 300), tmp_path / "parts")
    Regressor("l1+training(epochs=0.99)", exposure="group", random_state=0).fit(folder, "y", groups="group")
    train_mask = pd.concat(seen).groupby("group")
    assert train_mask.size().sum() == 9000 and (train_mask.nunique() == 1).all(axis=None)
    assert (train_mask.first().sum(axis=1) == 4).all()


def test_a_fault_outside_the_sample_is_named_with_its_row(tmp_path):
    X, y = counts(9000)
    folder = folder_of(X.assign(y=y, years=np.where(np.arange(9000) == 7776, 0, 1)), tmp_path / "parts")
    with pytest.raises(InputError, match="row 7777"):
        CountRegressor(exposure="years").fit(folder, "y")


def test_the_command_line_streams(run, tmp_path):
    X, y = counts(6000)
    folder_of(X.assign(y=y), tmp_path / "parts")
    status, out, err = run("fit", "parts", "--target", "y", "--method", "poisson", "--effort", "low", "--out", "m")
    assert status == 0 and "6,000 rows" in out and "Shuffling" in err
    model = tailwise.load("m")
    run("predict", "m", "parts", "--out", "p.parquet")
    np.testing.assert_allclose(pd.read_parquet("p.parquet")["mean"], model.predict(X, point="mean"))
    run("predict", "m", "parts", "--out", "t.csv", "--total-by", "kind")
    assert pd.read_csv("t.csv")["mean"].sum() == pytest.approx(model.predict_total(X).mean())
