"""Readings of a series are held out in stretches, and independent rows are not, however they are sorted."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from tables import BRIEF, QUICK, configured

from tailwise import Regressor, TailwiseWarning, metrics
from tailwise._data.columns.schema import Schema
from tailwise._data.stretches import find_stretches
from tailwise._training.prepare import prepare, read_table


def slow(rng, *shape):
    return lfilter([0.2], [1, -0.98], rng.normal(size=shape))


def found(X, y):
    return find_stretches(*Schema.infer(X, True, None, [], [], Path()), np.asarray(y))


def tracks(n, seed):
    """Position and label drift together in time, but the position says nothing of another track's label."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(slow(rng, 4, n).T).add_prefix("x"), slow(rng, n)


def shops(seed):
    rng = np.random.default_rng(seed)
    days = pd.date_range("2024-01-01", periods=200)
    X = pd.DataFrame({"shop": np.repeat(list("abcde"), 200), "date": np.tile(days, 5)})
    return X, (slow(rng, 5, 200) + np.arange(5)[:, None]).ravel()


@pytest.mark.parametrize("seed", range(5))
def test_independent_rows_are_no_series_however_they_are_sorted(seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.uniform(0, 10, 400), "kind": rng.choice(list("abcdef"), 400)})
    X["year"] = rng.integers(2000, 2012, 400)
    grid = pd.DataFrame({"x": np.linspace(0, 10, 400), "z": rng.normal(size=400)})
    assert found(grid, np.sin(grid["x"]) + 0.01 * rng.normal(size=400)) is None
    for signal in (np.sin(X["x"]), X["kind"].map(ord) % 4, X["year"] % 5):
        table = X.assign(y=signal + 0.1 * rng.normal(size=400))
        for keys in ([], ["y"], ["x"], ["kind"], ["year"], ["kind", "x"], ["kind", "y"], ["year", "y"]):
            rows = table.sort_values(keys)
            assert found(rows[list(X)], rows["y"]) is None, keys


@pytest.mark.parametrize("order", ["shop", "date"])
def test_a_panel_is_cut_by_its_dates_in_either_order(order):
    X, y = shops(0)
    rows = X.sort_values(order, kind="stable").index
    stretches = found(X.loc[rows], y[rows])
    assert stretches.clock == "date"
    np.testing.assert_array_equal(stretches.codes, rows % 200 // 20)


def test_a_few_series_with_no_dates_are_each_cut():
    X, y = shops(0)
    np.testing.assert_array_equal(found(X[["shop"]], y).codes, np.arange(1000) % 200 // 20)


@pytest.mark.parametrize("has_dates", [False, True])
def test_a_streamed_row_shares_the_stretch_of_its_neighbour_in_the_sample(tmp_path, has_dates):
    X, y = tracks(1000, 0)
    X = X.assign(date=pd.date_range("2020-01-01", periods=1000)) if has_dates else X
    X.assign(y=y).to_parquet(tmp_path / "t.parquet")
    config = configured(Regressor("l1" + BRIEF, **QUICK), sample_rows=600)._config()
    with pytest.warns(TailwiseWarning, match="whole stretches"):
        data = prepare(read_table(tmp_path / "t.parquet", "y", config, weight=None, groups=None), config, None)
    bucket = data.spool.bucket(0)
    codes = data.observations.groups[bucket.group_row[bucket.observations.row_ids.argsort()]]
    assert len(codes) == 1000 and (np.diff(codes) >= 0).all() and len(set(codes)) == 10


@pytest.mark.slow
def test_intervals_hold_on_another_series():
    with pytest.warns(TailwiseWarning, match="whole stretches of consecutive rows"):
        model = Regressor(effort="low", random_state=0).fit(*tracks(3000, 0))
    X, y = tracks(20_000, 1)
    assert metrics.coverage(y[::10], *model.predict_interval(X[::10]).T) == pytest.approx(0.9, abs=0.06)
