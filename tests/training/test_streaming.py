"""Tables larger than memory, with the sample and the buckets made small."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest
from tables import amounts, configured, counts

import tailwise
from tailwise import CountRegressor, InputError, Regressor, metrics
from tailwise._data.stream import SAMPLE_ROWS

SMALL = {"sample_rows": 3000, "bucket_rows": 2500}


def folder_of(table, folder):
    folder.mkdir()
    for number, rows in enumerate(np.split(np.arange(len(table)), [100, len(table) // 2])):
        table.iloc[rows].to_parquet(folder / f"part-{number}.parquet")
    return folder


@pytest.mark.parametrize(("kind", "table"), [(Regressor, amounts), (CountRegressor, counts)])
@pytest.mark.slow
def test_files_sorted_by_the_target_fit_as_well_as_memory_does(kind, table, tmp_path):
    (X, y), (fresh, truth) = table(12_000), table(4000, seed=1)
    folder = folder_of(X.assign(y=y).sort_values("y"), tmp_path / "parts")
    streamed, whole = (
        configured(kind(effort="low", random_state=0), **SMALL).fit(*given) for given in ((folder, "y"), (X, y))
    )
    assert streamed._model.n_rows == 12_000 and streamed._model.target.histogram.counts.sum() < 3010
    assert metrics.crps(truth, streamed.predict_dist(fresh)) < 1.02 * metrics.crps(truth, whole.predict_dist(fresh))


def test_rows_outside_the_sample_train_and_groups_stay_whole(tmp_path):
    X, y = amounts(9000)
    seen = []

    def spy(batch):
        seen.append(pd.DataFrame(batch.train_mask.numpy()).assign(group=batch.targets["log_exposure"].numpy()))
        return nullcontext()

    folder = folder_of(X.assign(y=y, group=1 + np.arange(9000) % 300), tmp_path / "parts")
    model = Regressor("l1+training(epochs=1.2)", exposure="group", random_state=0)
    configured(model, around_step=spy, **SMALL).fit(folder, "y", groups="group")
    first_epoch = pd.concat(seen)[:9000].groupby("group")
    assert list(first_epoch.size()) == [30] * 300 and (first_epoch.nunique() == 1).all(axis=None)
    assert (first_epoch.first().sum(axis=1) == 4).all()


@pytest.mark.parametrize("time", [None, "week"])
def test_later_rows_and_copies_outside_the_sample_are_held_out_too(time, tmp_path):
    X, y = amounts(4500)
    table = X.assign(y=y, week=np.arange(4500) // 45, row=1 + np.arange(4500)).iloc[np.arange(9000) % 4500]
    seen = []

    def spy(batch):
        seen.append(pd.DataFrame(batch.train_mask.numpy()).assign(row=batch.targets["log_exposure"].numpy()))
        return nullcontext()

    model = Regressor("l1+training(epochs=1.2)", exposure="row", time=time, random_state=0)
    configured(model, around_step=spy, **SMALL).fit(folder_of(table, tmp_path / "parts"), "y")
    first_epoch = pd.concat(seen)[:9000].groupby("row")
    assert (first_epoch.nunique() == 1).all(axis=None)
    trains = first_epoch.first().to_numpy()
    if time:
        assert trains[:3800].all() and not trains[4000:].any() and seen[-1].iloc[:, :5].all(axis=None)
    else:
        assert trains.mean() < 0.9


def test_a_fault_outside_the_sample_is_named_with_its_row(tmp_path):
    X, y = counts(9000)
    folder = folder_of(X.assign(y=y, years=np.where(np.arange(9000) == 7776, 0, 1)), tmp_path / "parts")
    with pytest.raises(InputError, match="row 7777"):
        configured(CountRegressor(exposure="years"), **SMALL).fit(folder, "y")


def test_the_command_line_streams(run, tmp_path):
    X, y = counts(SAMPLE_ROWS + 1000)
    folder_of(X[["a"]].assign(y=y), tmp_path / "all")
    quick = ("--method", "poisson+training(epochs=0.05)", "--members", 1)
    status, out, err = run("fit", "all", "--target", "y", *quick, "--out", "m")
    assert status == 0 and f"{len(y):,} rows" in out and "Shuffling" in err
    model = tailwise.load("m")
    X = X[:600]
    folder_of(X, tmp_path / "parts")
    run("predict", "m", "parts", "--out", "p.parquet")
    np.testing.assert_allclose(pd.read_parquet("p.parquet")["mean"], model.predict(X, point="mean"))
    run("predict", "m", "parts", "--out", "t.csv", "--total-by", "kind")
    assert pd.read_csv("t.csv")["mean"].sum() == pytest.approx(model.predict_total(X).mean())
