"""What a file or a container means is what is read."""

import io
import json
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import sparse
from tables import BRIEF, QUICK, noisy_line

from tailwise import InputError, Regressor, TailwiseWarning, load, metrics
from tailwise._data.adapters import RowAdapter
from tailwise._data.columns.frame import as_frame, has_names
from tailwise._data.columns.schema import Schema
from tailwise._data.io.reading import Source
from tailwise._data.media import images
from tailwise._data.media.arrays import cloud
from tailwise._data.validation import aligned

KEYS = [1_700_000_000_000_000_001, None, 1_700_000_000_000_000_003]


def inferred(X):
    return Schema.infer(as_frame(X), has_names(X), None, [], [], Path())


def values(X, name="a"):
    return inferred(X)[1].values[name]


def read(path, notes=None):
    return Source(Path(path), ([] if notes is None else notes).append).read()


def read_as(schema, X):
    return schema.read(aligned(X, schema, "it")).values


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "m"
    X, y = noisy_line(30)
    Regressor("l1" + BRIEF, **QUICK).fit(X[["a"]], y).save(path)
    return path


@pytest.mark.parametrize("n_rows", [2, 3000])
@pytest.mark.parametrize(("form", "sign"), [("€{}", 1), ("−{}", -1), ("{} £", 1), ("{}-", -1), ("({}%)", -0.01)])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_signs_survive_any_encoding(tmp_path, n_rows, form, sign, encoding):
    expected = np.arange(n_rows) + 0.25
    text = "a,≥\n" + "".join(f"{form.format(x)},1\n" for x in expected)
    text = text.replace("≥", "b").replace("−", "–") if encoding == "cp1252" else text
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    frame = read(tmp_path / "t.csv")
    assert list(frame) == text.partition("\n")[0].split(",")
    np.testing.assert_allclose(values(frame), sign * expected)


def test_utf8_is_found_after_a_start_that_is_plain(tmp_path, monkeypatch):
    monkeypatch.setattr("tailwise._data.io.reading._SAMPLE_BYTES", 64)
    (tmp_path / "t.csv").write_bytes(("true,y\n" + "1,2\n" * 50 + "é,2\n").encode())
    assert read(tmp_path / "t.csv")["true"].iloc[-1] == "é"


RNG = np.random.default_rng(0)
SALES = pd.DataFrame({"shop": RNG.choice(["north", "south"], 30), "cost": RNG.uniform(1, 900, 30).round(2)})
SALES["units"] = RNG.poisson(4, 30)


def summary(label, rows=SALES, how="sum"):
    return pd.DataFrame([{"shop": label, **rows[["cost", "units"]].agg(how).round(2)}])


SUMMARISED = {
    "total": [SALES, summary("Total")],
    "no label": [SALES, summary("")],
    "one cell": [SALES, summary("TOTAL:").assign(units=None)],
    "a mean among the sums": [SALES, summary("Grand Total").assign(units=SALES["units"].mean())],
    "average": [SALES, summary("Average", how="mean")],
    "several": [SALES, summary("Sum"), summary("Mean", how="mean"), summary("Max", how="max")],
    "on top": [summary("Total"), SALES],
    "subtotals": [
        *(x for rows in (SALES[:9], SALES[9:10], SALES[10:]) for x in (rows, summary(f"{len(rows)} Total", rows))),
        summary("Total"),
    ],
}


@pytest.mark.parametrize("form", ["csv", "european", "chunks", "xlsx"])
@pytest.mark.parametrize("case", SUMMARISED)
def test_summary_rows_are_left_out_aloud(case, form, tmp_path, monkeypatch):
    table, path, notes = pd.concat(SUMMARISED[case]), tmp_path / "t", []
    if form == "chunks":
        monkeypatch.setattr("tailwise._data.io.delimited._CELLS_PER_CHUNK", 45)
    if form == "xlsx":
        with path.open("wb") as file:
            table.to_excel(file, index=False, engine="openpyxl")
    else:
        table.to_csv(path, index=False, **{"sep": ";", "decimal": ","} if form == "european" else {})
    np.testing.assert_allclose(values(read(path, notes), "cost"), SALES["cost"])
    assert len(notes) == 1 and f"left out {len(table) - 30} row" in notes[0]


@pytest.mark.parametrize("label", ["Total", "Average", "Total Energies"])
@pytest.mark.parametrize("rows", [slice(29, None), slice(2, None, 3)])
def test_a_level_that_reads_like_a_summary_stays(label, rows, tmp_path):
    table, notes = SALES.assign(closed=0), []
    table.loc[table.index[rows], "shop"] = label
    table.to_csv(tmp_path / "t.csv", index=False)
    assert len(read(tmp_path / "t.csv", notes)) == 30
    assert ["is kept" in note for note in notes] == [True] * (rows.step is None)


def test_small_counts_do_not_add_up_by_chance(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n" + "1,0\n" * 6 + "6,0\n")
    assert len(read(tmp_path / "t.csv")) == 7


@pytest.mark.parametrize("slip", ["EAST", "east.", "\uff45ast"])
def test_a_rare_spelling_joins_the_usual_one(slip):
    with pytest.warns(TailwiseWarning, match=f"'{slip}' as 'east'"):
        schema, rows = inferred(pd.DataFrame({"a": [slip, *["east"] * 9, *["mg", "Mg"] * 5]}))
    assert schema.columns[0].levels == ["east", "Mg", "mg"] and not rows.values["a"][:10].any()


@pytest.mark.parametrize(
    "labels", [[2021, 2022], [1, 0], [0.5, 1.5], pd.to_datetime(["2021", "2022"]), [("a", 1), ("a", 2)]], ids=str
)
def test_columns_are_matched_by_labels_of_any_type(labels):
    X = pd.DataFrame([[1.0, 5.0], [2.0, 7.0]], columns=pd.Index(labels))
    schema, _ = inferred(X)
    for given in (X.iloc[:, ::-1], X.to_numpy()):
        np.testing.assert_array_equal(list(read_as(schema, given).values()), [[1, 2], [5, 7]])
    with pytest.raises(InputError, match="has no column"):
        read_as(schema, X.set_axis([8, 9], axis=1))


def test_a_setting_still_names_a_labelled_column_by_its_place():
    frame = as_frame(pd.DataFrame({2021: [1, 2], 2022: [3, 4]}))
    assert [x.kind for x in Schema.infer(frame, True, None, ["x1"], [], Path())[0].columns] == ["number", "category"]


@pytest.mark.parametrize("name", ["t.parquet", "t.jsonl"])
def test_kept_keys_keep_every_digit(run, model, name):
    table = pa.table({"key": KEYS, "a": [0.1, 0.2, 0.3]})
    pq.write_table(table, "t.parquet")
    Path("t.jsonl").write_text("\n".join(map(json.dumps, table.to_pylist())))
    for out in ("p.csv", "p.parquet"):
        assert run("predict", model, name, "--keep", "key", "--out", out)[0] == 0
    assert pq.read_table("p.parquet")["key"].to_pylist() == KEYS
    assert pd.read_csv("p.csv", dtype=str)["key"].fillna("None").tolist() == list(map(str, KEYS))


@pytest.mark.parametrize("make", [pl.Series, pa.array, lambda keys: pd.Series(keys, dtype="int64[pyarrow]")])
def test_long_keys_stay_apart_as_groups(make):
    table = RowAdapter().label(pd.DataFrame({"a": range(6)}), np.zeros(6), groups=make(KEYS * 2))
    assert pd.factorize(table.observations.group_codes())[0].tolist() == [0, 1, 2, 0, 3, 2]


@pytest.mark.parametrize("dtype", [float, int])
def test_a_masked_value_is_missing(dtype):
    masked = np.ma.masked_equal(np.array([1, -999, 3], dtype), -999)
    labels = RowAdapter().label(pd.DataFrame({"a": range(3)}), masked).observations.y
    for found in (values(masked[:, None], "x0"), values(list(masked[:, None]), "x0"), labels):
        np.testing.assert_array_equal(found, [1, np.nan, 3])
    np.testing.assert_array_equal(images.target_map(masked[None], "auto"), [[1, np.nan, 3]])
    with pytest.raises(InputError, match="row 2"):
        metrics.mae(masked, [1, 2, 3])


@pytest.mark.parametrize(
    "make", [sparse.csr_matrix, sparse.coo_array, lambda x: pd.DataFrame(x).astype("Sparse[float]")]
)
def test_a_sparse_matrix_reads_as_its_dense_form(make):
    np.testing.assert_array_equal(list(inferred(make(np.eye(3)))[1].values.values()), np.eye(3))


def test_a_huge_sparse_matrix_is_refused_before_it_is_filled():
    with pytest.raises(InputError, match=r"shape is \(1000000, 1000000\)"):
        as_frame(sparse.eye_array(10**6))


NESTED = pa.table({"list": [[1], [1], [2, 3]], "struct": [{"x": 1}, {"x": 1}, {"x": 2}], "a": ["u", "u", "v"]})


@pytest.mark.parametrize(
    "X",
    [NESTED, NESTED.to_pandas(types_mapper=pd.ArrowDtype), pl.from_arrow(NESTED).cast({"a": pl.Categorical})],
    ids=["arrow", "pandas", "polars"],
)
def test_lists_structs_and_categories_of_arrow_are_levels(X):
    np.testing.assert_array_equal(list(inferred(X)[1].values.values()), [[0, 0, 1]] * 3)


def test_a_list_of_lists_is_a_cloud():
    cell = as_frame(pa.table({"a": [[[1.0, 2.0], [3.0, 4.0]]]}))["a"][0]
    np.testing.assert_array_equal(cloud(cell), [[1, 2], [3, 4]])


PARTS = pa.table({"a": [1, 2, 3], "g": ["01234", None, "a b/c"], "year": [2020, 2021, None]})


def as_spark_does(folder):
    pq.write_to_dataset(PARTS, folder, partition_cols=["g", "year"])
    pq.write_to_dataset(PARTS, folder / "_temporary" / "0", partition_cols=["g", "year"])
    (folder / "_SUCCESS").touch()


@pytest.mark.parametrize(
    "write",
    [as_spark_does, lambda folder: pl.from_arrow(PARTS).write_parquet(folder, partition_by=["g", "year"])],
    ids=["spark", "polars"],
)
def test_a_parquet_folder_gives_each_row_once_as_written(write, tmp_path):
    write(tmp_path / "_t")
    assert (
        pa.Table.from_pandas(read(tmp_path / "_t").sort_values("a"), preserve_index=False).to_pylist()
        == PARTS.to_pylist()
    )


def test_a_partition_of_digits_is_a_code_and_a_late_timestamp_is_late(tmp_path):
    table = pa.table({"until": np.array(["9999-12-31"], "M8[us]"), "g": ["01234"]})
    pq.write_to_dataset(table, tmp_path, partition_cols=["g"], use_deprecated_int96_timestamps=True)
    frame = read(tmp_path)
    assert (frame["until"][0].year, frame["g"][0]) == (9999, "01234")


def test_json_lines_name_a_bad_line_and_draw_no_warning(tmp_path):
    (tmp_path / "t.jsonl").write_text('{"a": 1, "b": true}\n\n{"a": 2.5}\n')
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(values(read(tmp_path / "t.jsonl"), "b"), [1, np.nan])
    (tmp_path / "t.jsonl").write_text('{"a": 1}\n\n{"a": \n')
    with pytest.raises(InputError, match="line 3 is not JSON"):
        read(tmp_path / "t.jsonl")


def test_fit_on_a_narrow_console_with_a_stray_rank(run, monkeypatch):
    X, y = noisy_line(30)
    X.assign(y=y).rename(columns={"a": "温度"}).to_csv("t.csv", index=False)
    monkeypatch.setenv("RANK", "1")
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
        status = run("fit", "t.csv", "--target", "y", "--method", "l1" + BRIEF, "--out", "m")[0]
    assert status == 0 and Path("m").exists() and rb"\u6e29\u5ea6" in console.buffer.getvalue()


def test_too_many_totals_are_refused_before_a_row_is_predicted(run, model, monkeypatch):
    pd.DataFrame({"a": 0.0, "key": range(100_001)}).to_parquet("t.parquet")
    monkeypatch.setattr("tailwise._model.predictor.Predictor.batches", None)
    status, _, error = run("predict", model, "t.parquet", "--total-by", "key", "--out", "p.csv")
    assert status == 2 and "100,001 levels" in error
    with pytest.raises(InputError, match="100,001 levels"):
        load(model).predict_total(pd.read_parquet("t.parquet"), by="key")


def test_numbered_columns_are_matched_by_number():
    X = pd.DataFrame([[1.0, 5.0], [2.0, 7.0]])
    np.testing.assert_array_equal(read_as(inferred(X)[0], X[[1, 0]])["x0"], [1, 2])


def test_columns_of_numbers_read_alike_whatever_their_types():
    schema = inferred(pd.DataFrame(np.eye(5), columns=list("abcde")))[0]
    given = {"e": [3, -9], "other": [0, 0], "d": ["3,5", "-9"], "C": np.float32([3.5, -9]), "a": [np.inf, 1.0]}
    frame = pd.DataFrame(given | {"b": pd.array([3, None], "Int64")})
    with pytest.warns(TailwiseWarning, match="in column 'a', 1 row is infinite"):
        found = replace(schema, missing=["-9"]).read(frame).values
    expected = {"a": [np.nan, 1], "b": [3, np.nan], "c": [3.5, np.nan], "d": [3.5, np.nan], "e": [3, np.nan]}
    np.testing.assert_equal(found, {name: np.array(one) for name, one in expected.items()})
