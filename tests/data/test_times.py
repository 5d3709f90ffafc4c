"""An instant or a duration is one number, whatever holds it."""

import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tailwise import InputError, TailwiseWarning
from tailwise._data.columns.frame import as_frame
from tailwise._data.columns.schema import Schema, as_numbers, as_series
from tailwise._data.io.reading import Source


def inferred(X):
    schema, rows = Schema.infer(as_frame(X), True, None, [], [], Path())
    return schema, rows.values["a"]


HOLDERS = {
    "typed": lambda x: pd.DataFrame({"a": x}),
    "objects": lambda x: pd.DataFrame({"a": x.astype(object)}),
    "text": lambda x: pd.DataFrame({"a": x.map(str, na_action="ignore")}),
    "iso": lambda x: pd.DataFrame({"a": x.map(lambda one: one.isoformat(), na_action="ignore")}),
    "arrow": lambda x: pa.table({"a": x}).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda x: pl.from_arrow(pa.table({"a": x})),
}
WALL = pd.Series(pd.to_datetime(["2024-01-15 08:00", "2024-03-20 08:00", "2024-07-01 23:30", None]))


@pytest.mark.parametrize("zone", ["America/New_York", "Australia/Adelaide", "Asia/Kolkata", "UTC"])
@pytest.mark.parametrize("holder", HOLDERS)
def test_an_instant_is_read_on_the_clock_of_training(zone, holder):
    times = WALL.dt.tz_localize(zone)
    expected = [19737 + 8 / 24, 19802 + 8 / 24, 19905 + 23.5 / 24, np.nan]
    schema, found = inferred(HOLDERS[holder](times))
    np.testing.assert_allclose(found, expected, rtol=1e-13)
    for asked in (times.dt.tz_convert("UTC"), times.dt.tz_convert("Europe/Berlin"), WALL):
        for hold in HOLDERS.values():
            np.testing.assert_allclose(schema.read(as_frame(hold(asked))).values["a"], expected, rtol=1e-13)


def test_times_of_many_places_keep_their_own_clocks_aloud():
    with pytest.warns(TailwiseWarning, match="several zones"):
        found = inferred(pd.DataFrame({"a": ["2024-01-01 06:00+09:00", "2024-01-02 6:00 pm -0500"]}))[1]
    np.testing.assert_array_equal(found, [19723.25, 19724.75])


SPANS = pd.Series(pd.to_timedelta([93_784, 1800.5, -3600, None], "s"))
DAYS = np.array([93_784, 1800.5, -3600, np.nan]) / 86_400
SPAN_HOLDERS = HOLDERS | {
    "python": lambda x: pd.DataFrame({"a": [*(str(one.to_pytimedelta()) for one in x[:3]), "NA"]}),
    "hours": lambda _: pd.DataFrame({"a": ["26:03:04", "0:30:00.5", "-01:00:00", ""]}),
}


@pytest.mark.parametrize("holder", SPAN_HOLDERS)
def test_a_duration_counts_days(holder):
    X = as_frame(SPAN_HOLDERS[holder](SPANS))
    schema, found = inferred(X)
    for read in (found, as_numbers(as_series(X["a"], "y", 4))):
        np.testing.assert_allclose(read, DAYS)
    for hold in SPAN_HOLDERS.values():
        np.testing.assert_allclose(schema.read(as_frame(hold(SPANS))[1:2]).values["a"], DAYS[1])
    short = inferred(pd.DataFrame({"a": ["02:00:00", "03:00:00"]}))[0]
    np.testing.assert_allclose(short.read(X).values["a"], 24 * DAYS)


def test_a_workbook_of_durations(tmp_path):
    from openpyxl import Workbook

    book = Workbook()
    for row in (["a", "b"], [datetime.timedelta(hours=36), 1], [datetime.timedelta(hours=6), 2]):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    np.testing.assert_allclose(inferred(Source(tmp_path / "t.xlsx", print).read())[1], [1.5, 0.25])


def test_plain_numbers_are_not_mixed_with_durations_in_silence():
    schema, _ = inferred(pd.DataFrame({"a": [90, 120]}))
    with pytest.raises(InputError, match="row 1, '26:03:04'"):
        schema.read(pd.DataFrame({"a": ["26:03:04"]}))
    with pytest.warns(TailwiseWarning, match="read as days"):
        schema.read(pd.DataFrame({"a": SPANS}))
