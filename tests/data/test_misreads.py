"""A value is read alike whatever holds it, and a column that contradicts its role is named."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tailwise import InputError, Regressor, TailwiseWarning
from tailwise._data.columns.frame import as_frame
from tailwise._data.columns.hints import Hints
from tailwise._data.columns.schema import Schema
from tailwise._data.io.reading import Source
from tailwise._data.io.writing import write_table

DAYS = pd.to_datetime(["2024-01-05", "2024-07-06", "2025-01-07"])
VALUES = {
    "dates": DAYS,
    "zoned": DAYS.tz_localize("Asia/Tokyo"),
    "durations": DAYS - DAYS[0],
    "floats": pd.Index([0.1, 2.0, 3.5], "float32"),
    "whole": pd.Index([1, 2, 30]),
    "words": pd.Index(["a", "b", "c d"]),
    "quarters": DAYS.to_period("Q"),
}


def inferred(frame):
    return Schema.infer(frame, True, None, [], [], Path())


def read(path):
    return pd.concat(Source(path, print, Hints(), None, None).chunks())


@pytest.mark.parametrize("as_category", [False, True])
@pytest.mark.parametrize("name", VALUES)
def test_neither_the_number_of_rows_nor_the_container_matters(name, as_category):
    values = pd.Series(VALUES[name][np.random.default_rng(0).integers(3, size=150)])
    frame = pd.DataFrame({"x": values.astype("category") if as_category else values})
    schema, rows = inferred(frame)
    assert len(set(rows.values["x"])) == 3
    for size in (1, 99, 100):
        for given in (frame[:size], pa.table(frame[:size])):
            np.testing.assert_array_equal(schema.read(as_frame(given)).values["x"], rows.values["x"][:size])


def test_a_tables_decimal_mark_is_found_in_either_type_of_text():
    frame = pd.DataFrame({"a": ["1,5", "2,25"], "b": ["1.234", "2.500"]})
    for dtype in (object, "string"):
        assert inferred(frame.astype(dtype))[1].values["b"].tolist() == [1234, 2500]


def test_periods_in_parquet_are_dates_in_a_fresh_process(tmp_path):
    pd.DataFrame({"x": DAYS.to_period("M")}).to_parquet(tmp_path / "t.parquet")
    code = "import sys, pathlib, tailwise._data.io.parquet as p\n"
    code += "print(next(p.chunks(pathlib.Path(sys.argv[1]), print)).x[0])"
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "t.parquet"], text=True).strip() == "2024-01"
    assert inferred(pd.DataFrame({"x": VALUES["quarters"]}))[0].columns[0].kind == "date"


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
