"""A value is read alike whatever holds it, and a column that contradicts its role is named."""

import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from tables import BRIEF, QUICK

from tailwise import CountRegressor, InputError, Regressor, TailwiseWarning, evaluate, monitor
from tailwise._data.adapters import RowAdapter
from tailwise._data.columns.frame import as_frame
from tailwise._data.columns.hints import Hints
from tailwise._data.columns.schema import Schema
from tailwise._data.io.reading import Source
from tailwise._data.io.writing import write_table
from tailwise._training.prepare import read_table

DAYS = pd.to_datetime(["2024-01-05", "2024-07-06", "2025-01-07"])


def inferred(frame):
    return Schema.infer(frame, True, None, [], [], Path())


def read(path):
    return pd.concat(Source(path, print, Hints(), None, None).chunks())


def test_a_tables_decimal_mark_is_found_in_either_type_of_text():
    frame = pd.DataFrame({"a": ["1,5", "2,25"], "b": ["1.234", "2.500"]})
    for dtype in (object, "string"):
        assert inferred(frame.astype(dtype))[1].values["b"].tolist() == [1234, 2500]


def test_periods_in_parquet_are_dates_in_a_fresh_process(tmp_path):
    pd.DataFrame({"x": DAYS.to_period("M")}).to_parquet(tmp_path / "t.parquet")
    code = "import sys, pathlib, tailwise._data.io.parquet as p\n"
    code += "print(next(p.chunks(pathlib.Path(sys.argv[1]), print)).x[0])"
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "t.parquet"], text=True).strip() == "2024-01"


def test_quotes_in_a_tsv_file(tmp_path):
    texts = ["fine"] * 100
    texts[3] = '"Great" film'
    path = tmp_path / "t.tsv"
    path.write_text("text\ty\n" + "".join(f"{text}\t1\n" for text in texts))
    assert read(path)["text"].tolist() == texts
    texts[9], texts[59] = '"Good', 'size 5"'
    pd.DataFrame({"text": [*texts, "two\nlines"], "y": 1}).to_csv(path, sep="\t", index=False)
    assert read(path)["text"].tolist() == [*texts, "two\nlines"]
    path.write_text("text\ty\n" + "".join(f"{text}\t1\n" for text in texts))
    with pytest.raises(InputError, match="quote opens on line 11 and closes on line 61"):
        read(path)


def test_a_category_whose_levels_grow_is_written(tmp_path):
    parts = [pd.DataFrame({"x": pd.Categorical(map(str, range(size)))}) for size in (50, 350)]
    write_table(parts, tmp_path / "t.parquet")
    assert pd.read_parquet(tmp_path / "t.parquet")["x"].tolist() == pd.concat(parts)["x"].tolist()


def subscribers():
    rng = np.random.default_rng(0)
    days, followed = rng.exponential(700, 600), rng.uniform(100, 900, 600)
    return pd.DataFrame({"age": rng.uniform(20, 70, 600), "left": days < followed}), np.minimum(days, followed)


def test_a_column_that_gives_censoring_away_is_left_out():
    X, y = subscribers()
    X["left on"] = (pd.Timestamp("2020") + pd.to_timedelta(y, "D")).where(X["left"])
    with pytest.warns(TailwiseWarning, match="'left on' is not used"):
        model = Regressor("weibull+linear", event="left").fit(X, y)
    assert model.predict_dist(X[["age"]]).cdf(90).mean() == pytest.approx(1 - np.exp(-90 / 700), 0.25)


def test_a_duration_that_is_blank_where_censored_is_refused():
    X, y = subscribers()
    with pytest.raises(InputError, match="blank in nearly every row"):
        Regressor(event="left").fit(X, np.where(X["left"], y, np.nan))


def assay(n=1500):
    """A concentration, reported only between two limits."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.uniform(size=n)})
    real = np.exp(3 * X["x"] + rng.normal(size=n)).to_numpy()
    return X, real, np.where(real < 2, "<2", np.where(real > 20, "> 20", real.round(3).astype(str)))


def test_labels_that_are_limits_are_censored_aloud():
    X, real, y = assay()
    with pytest.warns(TailwiseWarning, match="such as <2.*read as censored"):
        model = Regressor("log_normal+linear").fit(X, y)
    uncensored = Regressor("log_normal+linear").fit(X, real)
    found, expected = (one.predict_quantiles({"x": [0.05, 0.5, 0.95]}, [0.3, 0.7]) for one in (model, uncensored))
    np.testing.assert_allclose(found, expected, rtol=0.05)
    assert model.score(X, y) > 0.65
    assert evaluate(model, X, y).to_dict()["rows"] == len(y)
    assert not monitor(model, X.assign(month=1), y, time="month").alarms
    with pytest.raises(InputError, match="fitted on exact labels"):
        evaluate(uncensored, X, y)


@pytest.mark.parametrize(("sign", "limit"), [("<", 5), ("<=", 4), ("≤", 4)])
@pytest.mark.filterwarnings("ignore::tailwise.TailwiseWarning")
def test_a_suppressed_count_is_under_its_limit(sign, limit):
    rng = np.random.default_rng(0)
    y = rng.poisson(4, 3000)
    written = np.where(y < 5, f"{sign}{limit}", np.where(y > 7, ">7", y.astype(str)))
    model = CountRegressor("poisson+linear").fit(rng.normal(size=(3000, 1)), written)
    assert model.predict([[0]], point="mean")[0] == pytest.approx(4, abs=0.1)


def test_limits_in_one_chunk_of_a_file_reach_compare_as_they_were(tmp_path, monkeypatch):
    monkeypatch.setattr("tailwise._data.io.delimited._CELLS_PER_CHUNK", 4)
    (tmp_path / "t.csv").write_text("x;y\n1;1,5\n2;2,5\n3;<0,25\n4;≥9\n", encoding="utf-8")
    table = read_table(tmp_path / "t.csv", "y", Regressor()._config(), weight=None, groups=None)
    again = RowAdapter().label(table.frame, table.observations.given_y)
    for found in (table.observations, again.observations):
        np.testing.assert_allclose(found.ends, [[1.5, 2.5, -np.inf, 9], [1.5, 2.5, 0.25, np.inf]])


@pytest.mark.parametrize("holder", ["polars", "parquet"])
def test_an_ordered_category_keeps_its_order_in_any_container(holder, tmp_path):
    rng = np.random.default_rng(0)
    order = ["small", "medium", "large", "huge"]
    rank = rng.integers(4, size=400)
    table = pl.DataFrame(
        {"size": pl.Series(np.array(order)[rank], dtype=pl.Enum(order)), "y": rank + rng.normal(size=400)}
    )
    table.write_parquet(tmp_path / "t.parquet")
    given = (table.drop("y"), table["y"]) if holder == "polars" else (tmp_path / "t.parquet", "y")
    model = Regressor("gaussian" + BRIEF, increasing="size", **QUICK).fit(*given)
    assert (np.diff(model.predict({"size": order})) > 0).all()


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl"])
def test_lists_and_the_last_date_pass_through_every_command(run, name):
    rng = np.random.default_rng(0)
    is_open = rng.random(200) < 0.3
    ends = np.where(is_open, np.datetime64("9999-12-31"), np.datetime64("2024-01-01") + rng.integers(300, size=200))
    table = pl.DataFrame(
        {"tags": [[k] * (k % 3) for k in range(200)], "ends": ends, "y": 5 * is_open + rng.normal(size=200)}
    )
    table.write_parquet("t.parquet")
    table.write_ndjson("t.jsonl")
    assert run("fit", name, "--target", "y", "--method", "linear", "--out", "m")[0] == 0
    for out in ("p.csv", "p.parquet"):
        assert run("predict", "m", name, "--keep", "tags,ends", "--out", out)[0] == 0
    assert list(map(json.loads, pl.read_parquet("p.parquet")["tags"])) == table["tags"].to_list()
    found = pd.read_csv("p.csv")
    assert found["ends"][is_open.argmax()].startswith("9999-12-31")
    np.testing.assert_allclose(found["mean"].groupby(is_open).mean(), [0, 5], atol=0.4)


@pytest.mark.filterwarnings("ignore::tailwise.TailwiseWarning")
def test_names_of_groups_are_cleaned_as_levels_are(run):
    shops = ["east side"] * 40 + ["west"] * 40 + [" east  side", "EAST SIDE", "west.", "West "]
    X = pd.DataFrame({"x": np.arange(84) % 7, "shop": shops, "month": 1})
    y = X["x"] + np.random.default_rng(0).normal(size=84)
    assert np.bincount(RowAdapter().label(X, y, groups=shops).observations.group_codes()).tolist() == [42, 42]
    model = Regressor("linear").fit(X[["x"]], y)
    assert list(model.predict_total(X, by="shop")) == ["east side", "west"]
    for result in (monitor(model, X, y, time="month", by="shop"), evaluate(model, X, y, by="shop")):
        assert set(re.findall(r'(?i)"( *(?:east +side|west)[ .]*)"', json.dumps(result.to_dict()))) == {
            "east side",
            "west",
        }
    model.save("m")
    X.to_csv("t.csv", index=False)
    assert run("predict", "m", "t.csv", "--total-by", "shop", "--out", "p.csv")[0] == 0
    assert pd.read_csv("p.csv")[["shop", "rows"]].to_numpy().tolist() == [["east side", 42], ["west", 42]]
    assert run("predict", "m", "t.csv", "--total", "--out", "p.csv")[0] == 0
    assert pd.read_csv("p.csv")["mean"].item() == pytest.approx(model.predict(X, point="mean").sum())
    model.calibrate(X, y, by="shop")
    np.testing.assert_array_equal(*(model.predict_interval({"x": 1, "shop": name}) for name in ("west", "WEST")))


def test_a_row_id_that_follows_the_labels_is_left_out():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"claim_id": 1000 + np.arange(300), "x": rng.normal(size=300)})
    y = np.sort(rng.normal(size=300))
    with pytest.warns(TailwiseWarning, match="'claim_id' is not used"):
        model = Regressor("linear").fit(X, y)
    assert model.predict({"x": 0})[0] == pytest.approx(y.mean(), abs=0.05)


@pytest.mark.parametrize(
    ("column", "named"),
    [
        (pd.Series([10**400, 1], dtype=object), "column 'c'"),
        (pd.Series(["\udc80", "a"], dtype=object), "column 'c'"),
        (pa.array([0, 1], pa.timestamp("s", "Mars/Olympus")), "the table"),
    ],
)
def test_what_a_library_cannot_convert_is_named(column, named):
    X = pa.table({"c": column}) if isinstance(column, pa.Array) else column.to_frame("c")
    schema, _ = inferred(pd.DataFrame({"c": [1, 2]}))
    for work in (lambda: Regressor().fit(X, [1, 2]), lambda: schema.read(as_frame(X))):
        with pytest.raises(InputError, match=f"cannot read {named}"):
            work()


def test_tensors_are_read_as_their_values():
    x = torch.tensor([[0.5], [2.0]], requires_grad=True).bfloat16()
    table = RowAdapter().label(as_frame(x), 2 * x[:, 0], x[:, 0])
    assert (table.frame["x0"].tolist(), table.observations.y.tolist()) == ([0.5, 2], [1, 4])


@pytest.mark.parametrize(("error", "message"), [(torch.OutOfMemoryError, "--device cpu"), (KeyError, "KeyError")])
def test_the_command_line_shows_no_traceback(run, monkeypatch, error, message):
    def fail(*_):
        raise error("it broke")

    monkeypatch.delenv("TAILWISE_TRACEBACK")
    monkeypatch.setattr("tailwise._cli.inspecting.inspect", fail)
    status, _, printed = run("inspect", "m")
    assert status == 1 and message in printed and printed.count("\n") == 1


def test_serial_numbers_in_place_of_dates_are_named():
    with pytest.raises(InputError, match=r"'45292'.*serial numbers"):
        inferred(pd.DataFrame({"x": DAYS}))[0].read(pd.DataFrame({"x": [45292]}))
