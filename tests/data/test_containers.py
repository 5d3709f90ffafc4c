"""A value is read the same way whatever the number of rows, the frame library and the file's format."""

import datetime
import json
import warnings
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tailwise import TailwiseWarning
from tailwise._data.columns.frame import as_frame
from tailwise._data.columns.schema import Schema
from tailwise._data.io.reading import Source

N = 130
SIZES = (1, 2, 99, 100, N)


def days(rng):
    return pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.choice(700, 5, replace=False), "D")


def times(rng):
    return days(rng) + pd.to_timedelta(rng.integers(6 * 60, 23 * 60, size=5), "min")


def since_1970(stamps):
    return [(stamp.replace(tzinfo=None) - datetime.datetime(1970, 1, 1)) / datetime.timedelta(1) for stamp in stamps]


def starts(periods):
    return since_1970(periods.to_timestamp())


def floats(values):
    return list(map(float, values))


# Five distinct values, and the numbers that they mean. None is for a column that is always a category.
TYPES = {
    "floats": (lambda rng: pd.array(rng.uniform(-9, 9, 5).round(3), "Float64"), floats),
    "float32": (lambda rng: pd.array(rng.uniform(-9, 9, 5).round(2), "Float32"), floats),
    "whole": (lambda rng: pd.array(rng.choice(5000, 5, replace=False) - 99, "Int64"), floats),
    "long keys": (lambda rng: pd.array(17 * 10**17 + rng.choice(99, 5, replace=False), "Int64"), None),
    "decimals": (lambda rng: pd.Index([Decimal(f"{k}.50") for k in rng.choice(99, 5, replace=False)]), floats),
    "booleans": (lambda rng: pd.array([True, False], "boolean"), floats),
    "words": (lambda rng: pd.array(["NA", "Zürich", "a b", "007", "mg"], "string"), None),
    "days": (days, since_1970),
    "date objects": (lambda rng: pd.Index(days(rng).date), lambda x: since_1970(pd.to_datetime(x))),
    "far dates": (lambda rng: pd.Index(np.array(["9999-12-31", "2020-02-29", "1900-01-01"], "M8[us]")), since_1970),
    "times": (times, since_1970),
    "zoned times": (lambda rng: times(rng).tz_localize("Asia/Tokyo"), since_1970),
    "durations": (lambda rng: times(rng) - pd.Timestamp("2022-12-01"), lambda x: x.total_seconds() / 86_400),
    "months": (lambda rng: days(rng).to_period("M").unique(), starts),
    "quarters": (lambda rng: days(rng).to_period("Q").unique(), starts),
    "weeks": (lambda rng: days(rng).to_period("W").unique(), starts),
}


def objects(x):
    return [None if pd.isna(value) else value for value in x.astype(object)]


def arrow(x):
    return pa.Table.from_pandas(x.to_frame(), preserve_index=False)


def from_file(write, name):
    def hold(x):
        write(x, name)
        return Source(Path(name), print).read()

    return hold


def json_lines(x, name):
    Path(name).write_text("".join(json.dumps({"x": value}, default=str) + "\n" for value in objects(x)))


CONTAINERS = {
    "pandas": lambda x: x.to_frame(),
    "objects": lambda x: pd.DataFrame({"x": objects(x)}, dtype=object),
    "categorical": lambda x: x.astype("category").to_frame(),
    "dict": lambda x: {"x": objects(x) if len(x) > 1 else objects(x)[0]},
    "records": lambda x: [{"x": value} for value in objects(x)],
    "arrow": arrow,
    "arrow in pandas": lambda x: arrow(x).to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True),
    "polars": lambda x: pl.from_arrow(arrow(x)),
    "parquet": from_file(lambda x, name: pq.write_table(arrow(x), name), "t.parquet"),
    "csv": from_file(lambda x, name: x.to_frame().assign(y=1).to_csv(name, index=False), "t.csv"),
    "json lines": from_file(json_lines, "t.jsonl"),
}


def draw(name, seed):
    """A column with gaps, each row's position among the distinct values, and what each of those means."""
    rng = np.random.default_rng([seed, list(TYPES).index(name)])
    make, meaning = TYPES[name]
    distinct = make(rng)
    picked = rng.integers(len(distinct) + 1, size=N)
    values = pd.Series(distinct).reindex(picked).reset_index(drop=True).rename("x")
    return values, picked, meaning and np.append(meaning(distinct), np.nan), rng


def containers(values):
    is_period = isinstance(values.dtype, pd.PeriodDtype)
    return [name for name in CONTAINERS if not (is_period and name == "polars")]  # Polars has no periods


def fit(X, categories):
    return Schema.infer(as_frame(X)[["x"]], True, None, categories, [], Path())


@pytest.fixture(autouse=True)
def quietly(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with warnings.catch_warnings(action="error", category=TailwiseWarning):
        yield


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
@pytest.mark.parametrize("as_category", [False, True])
@pytest.mark.parametrize("name", TYPES)
def test_a_column_fitted_from_any_container_is_read_alike_from_every_other(name, as_category, seed):
    values, picked, meanings, rng = draw(name, seed)
    as_category |= meanings is None
    first = rng.choice([one for one in containers(values) if as_category or one != "categorical"])
    schema, rows = fit(CONTAINERS[first](values), ["x"] * as_category)
    expected = rows.values["x"]
    if as_category:
        np.testing.assert_array_equal(pd.factorize(expected)[0], pd.factorize(picked)[0], first)
    else:
        np.testing.assert_allclose(expected, meanings[picked], rtol=1e-7 if name == "float32" else 1e-13, err_msg=first)
    for second in containers(values):
        for size in (1, rng.choice(SIZES[1:])):
            start = rng.integers(N - size + 1)
            some = slice(start, start + size)
            found = schema.read(as_frame(CONTAINERS[second](values[some]))).values["x"]
            message = f"fitted from {first}, {size} rows from {second}"
            np.testing.assert_allclose(found, expected[some], 1e-7 if name == "float32" else 1e-13, err_msg=message)


def test_a_typed_number_is_never_read_with_a_decimal_comma():
    schema, _ = fit(pd.DataFrame({"x": ["1,5", "2,25"]}), [])
    for given in (pd.Series([1.234, "NA", "2,5"]), pd.Series([1.234, None, 2.5], dtype="category")):
        np.testing.assert_array_equal(schema.read(given.to_frame("x")).values["x"], [1.234, np.nan, 2.5])
