"""Each way that people save a table reads as the clean one does, or is refused with the cause and the remedy."""

import csv
import gzip
import json
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import BRIEF, QUICK, noisy_line

from tailwise import InputError, Regressor, TailwiseWarning
from tailwise._data.columns.column import Column, infer
from tailwise._data.columns.hints import Hints
from tailwise._data.columns.schema import Schema
from tailwise._data.io.reading import Source

N = 40
RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "price": RNG.uniform(-2000, 90_000, N).round(2),
        "size": np.where(np.arange(N) % 7 == 3, np.nan, RNG.uniform(0, 9, N).round(1)),
        "town": RNG.choice(["Zürich", "NA", "None", 'St. "Peter", Ost'], N),
        "code": RNG.choice(["007", "010", "120"], N),
        "open": RNG.random(N) < 0.5,
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(300, size=N), "D"),
        "y": RNG.normal(size=N).round(2),
    }
)


def text(table=CLEAN, **options):
    return table.to_csv(index=False, **options)


def lines(change):
    return "\n".join(change(text().splitlines())) + "\n"


def workbook(path):
    CLEAN.to_excel(path, index=False, startrow=2, startcol=1, engine="openpyxl")


FORMS = {
    "tabs.tsv": text(sep="\t"),
    "european.csv": text(sep=";", decimal=",", date_format="%d.%m.%Y"),
    "quoted.csv": text(quoting=csv.QUOTE_ALL, lineterminator="\r\n"),
    "old mac.csv": text(lineterminator="\r"),
    "bom.csv": text().encode("utf-8-sig"),
    "unicode.txt": text(sep="\t").encode("utf-16"),
    "windows.csv": text().encode("cp1252"),
    "zipped.csv.gz": gzip.compress(text().encode()),
    "title.csv": lines(lambda own: ["Sales, 2024", "", *own]),
    "padded title.csv": lines(lambda own: ["Sales,,,,,,", ",,,,,,", *own]),
    "separator line.csv": "sep=;\n" + text(sep=";"),
    "empty rows.csv": lines(lambda own: [*own[:9], "", ",,,,,,", *own[9:], ",,,,,,", ""]),
    "empty columns.csv": lines(lambda own: [f",{line},," for line in own]),
    "second header.csv": lines(lambda own: [*own[:20], "", "The other region", own[0], *own[20:]]),
    "index.csv": CLEAN.to_csv(),
    "names.csv": text(CLEAN.rename(columns=lambda name: f" {name.title()} ")),
    "thousands.csv": text(CLEAN.assign(price=CLEAN["price"].map("{:,.2f}".format))),
    "money.csv": text(CLEAN.assign(price=CLEAN["price"].map("${:,.2f}".format))),
    **{f"missing {k}.csv": text(na_rep=word) for k, word in enumerate(["NA", "n/a", "NULL", "-", "?", "#N/A", "***"])},
    "hard spaces.csv": text().replace(", Ost", ",\u00a0Ost"),
    "yes and no.csv": text(CLEAN.assign(open=CLEAN["open"].map({True: "Yes", False: "no"}))),
    "ones.csv": text(CLEAN.astype({"open": int})),
    "american.csv": text(date_format="%m/%d/%Y"),
    "months.csv": text(date_format="%d %b %Y"),
    "lines.jsonl": CLEAN.to_json(orient="records", lines=True, date_format="iso"),
    "table.parquet": CLEAN.to_parquet(),
    "book.xlsx": workbook,
}


def saved(folder, name, content):
    path = folder / name
    if callable(content):
        content(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def read(path, **hints):
    return Source(path, lambda _: None, Hints(**hints)).read()


def inferred(frame):
    return Schema.infer(frame, True, None, [], [], Path())


@pytest.mark.parametrize("name", FORMS)
def test_a_saved_form_reads_as_the_clean_table_does(name, tmp_path):
    frame, (schema, expected) = read(saved(tmp_path, name, FORMS[name])), inferred(CLEAN)
    for found in (inferred(frame)[1], schema.read(frame)):  # as in fit, and as in predict
        np.testing.assert_allclose(list(found.values.values()), list(expected.values.values()))
    own = inferred(frame)[0]
    assert [column.levels for column in own.used] == [column.levels for column in schema.used]
    for row in range(5):
        alone = own.read(frame[row : row + 1])
        np.testing.assert_allclose(list(alone.values.values()), list(expected[row : row + 1].values.values()))


@pytest.mark.parametrize(
    ("content", "message", "hints", "expected"),
    [
        ("a,b\n03/04/2024,1\n05/04/2024,2\n", "--dates day-first", {"dates": "day-first"}, [19816, 19818]),
        ('a,b\n"1,234",1\n"2,500",2\n', "--decimal point", {"decimal": "comma"}, [1.234, 2.5]),
        ("a;b\n1.234;1\n2.500;2\n", "--decimal point", {"decimal": "comma"}, [1234, 2500]),
        (
            "a,b\n" + "".join(f"{k},1\n" for k in range(20)) + "lost,1\n",
            "row 21, 'lost'.*--missing",
            {"missing": ("lost",)},
            [*range(20), np.nan],
        ),
    ],
)
def test_what_is_ambiguous_names_the_flag_that_settles_it(tmp_path, content, message, hints, expected):
    path = saved(tmp_path, "t.csv", content)
    with pytest.raises(InputError, match=message):
        inferred(read(path))
    np.testing.assert_allclose(inferred(read(path, **hints))[1].values["a"], expected)


def two_sheets(path):
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        for name in ("north", "south"):
            CLEAN.to_excel(book, sheet_name=name, index=False)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "a,b,c\n1,2,3\n1,2,3\n4,5\n", "line 4 has 2 cells"),
        ("t.csv", "a,b\n1,2\n1,2\n4,5,6\n", "line 4 has 3 cells"),
        ("t.csv", 'a,b\n1,2\n3,"open\n4,5\n', "line 3 has a stray or unclosed quote"),
        ("t.csv", "a,a\n1,2\n", "two columns named 'a'"),
        ("t.csv.gz", gzip.compress(text().encode())[:-30], "cannot read"),
        ("t.parquet", CLEAN.to_parquet()[:-30], "cannot read"),
        ("t.jsonl", '{"a": 1}\n{"a": \n', "cannot read"),
        ("t.xlsx", two_sheets, "--sheet with one of: north, south"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_broken_file_is_refused_with_the_cause(run, tmp_path, name, content, message):
    status, _, error = run("fit", saved(tmp_path, name, content), "--target", "a", "--out", "m")
    assert status == 2 and message in error


def test_predict_reads_each_column_as_fit_did(run):
    CLEAN.to_csv("t.csv", index=False, date_format="%d/%m/%Y")
    assert run("fit", "t.csv", "--target", "y", "--method", "l1" + BRIEF, "--out", "m")[0] == 0
    rows = {"a.csv": "1,,NA,007,true,03/04/2024", "b.csv": "1.0,NA,NA,7,1,2024-04-03"}
    for name, row in rows.items():
        Path(name).write_text(f"price,size,town,code,open,day\n{row}\n")
        assert run("predict", "m", name, "--out", f"p{name}")[0] == 0
    assert Path("pa.csv").read_text() == Path("pb.csv").read_text()


def test_suspect_columns_and_rows_are_warned_of():
    X, y = noisy_line(300)
    suspects = [
        (X.assign(No=np.arange(300)), y, "'No' looks like a row id"),
        (X.assign(ref=[f"r{k}" for k in range(300)]), y, "'ref' is not used"),
        (X.assign(tax=np.exp(y).round(3)), y, "'tax' gives the target away"),
        (X.assign(band=(y > 0).astype(str)).replace({"True": "hi", "False": "lo"}), 1.0 * (y > 0), "'band' gives"),
        (X.assign(b=X["b"].mask(X["a"] > 0.8, -999)), y, "--missing -999"),
        (X, np.sin(np.arange(300) / 9), "whole stretches of consecutive rows"),
    ]
    for table, labels, message in suspects:
        with pytest.warns(TailwiseWarning, match=message):
            Regressor("l1" + BRIEF, **QUICK).fit(table, labels)
    with warnings.catch_warnings(action="error"):
        Regressor("l1" + BRIEF, **QUICK).fit(X.iloc[y.argsort()], np.sort(y))


@given(st.lists(st.text(max_size=12) | st.floats().map(str) | st.dates().map(str), min_size=1, max_size=12))
def test_any_text_is_typed_or_refused_and_reads_the_same_again(cells):
    values = pd.Series(cells, dtype=object)
    try:
        with warnings.catch_warnings(action="ignore", category=TailwiseWarning):
            column, found = infer("a", values, Hints(), None, as_category=False)
    except InputError:
        return
    if column.kind != "unused":
        np.testing.assert_array_equal(column.read(values, Hints()), found)


@given(st.lists(st.integers(-(10**11), 10**11), min_size=1), st.sampled_from([".,", ",.", ", ", ".'"]))
def test_numbers_survive_any_marks(cents, marks):
    written = [f"{value / 100:,.2f}".translate(str.maketrans(".,", marks)) for value in cents]
    np.testing.assert_allclose(Column("a", "number").read(pd.Series(written), Hints()), np.array(cents) / 100)


UNDER_PER_CAP = """
import json, resource, sys
from tailwise._cli import fitting, main, predicting
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (2 << 30),) * 2)
for sys.argv[1:] in json.loads(sys.argv[1]):
    try:
        main()
    except SystemExit as stop:
        print(stop.code)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.slow
def test_past_a_limit_the_refusal_is_clear_and_takes_little_memory(tmp_path):
    def bomb(name, member, megabytes):
        with (
            zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
            archive.open(member, "w") as file,
        ):
            for _ in range(megabytes):
                file.write(b" " * (1 << 20))

    bomb("book.xlsx", "xl/workbook.xml", 1030)
    bomb("model", "model.json", 260)
    tables = {
        "wide.csv": ("y," + ",".join(f"c{k}" for k in range(20_000)) + "\n" + "1," * 20_000 + "1\n", "20,000 columns"),
        "cell.csv": ("y,a\n1,b\n2," + "x" * 1_000_001 + "\n", "1,000,000 characters"),
        "line.csv.gz": (gzip.compress(b"y,a\n1,") + gzip.compress(b"x" * (1 << 24), 1) * 200, "a line may hold"),
        "levels.csv": ("y,a\n" + "".join(f"{k % 5},l{k // 2}\n" for k in range(200_004)), "100,000 levels"),
        "count.csv": ("y,a\n1,1\n2,2\n1e13,3\n", "counts up to 1e12"),
    }
    for name, (content, _) in tables.items():
        saved(tmp_path, name, content)
    commands = [["fit", name, "--target", "y", "--kind", "count", "--out", "m"] for name in [*tables, "book.xlsx"]]
    done = subprocess.run(
        [sys.executable, "-c", UNDER_PER_CAP, json.dumps([*commands, ["inspect", "model"]])],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.stdout.split() == ["2"] * 7, done.stderr
    for message in [*(message for _, message in tables.values()), "unpack to 1,024 MB", "at most 256 MB"]:
        assert message in done.stderr


def test_real_messy_files_fit_or_say_what_to_do(run, shared):
    for about in json.loads((shared / "messy" / "about.json").read_text()):
        command = ("fit", shared / "messy" / about["file"], "--target", about["suggested_target"], "--out", "m")
        status, _, error = run(*command, "--method", "l1+training(epochs=0.1)")
        assert status == 0 or (status == 2 and "line 171 has 13 cells" in error), error


@pytest.mark.parametrize("cells", [["18:00", "0:45"], ["18.00.00", "00.45.00"], ["6:00 PM", "12:45 am"]])
def test_times_of_day_are_hours(cells):
    np.testing.assert_allclose(inferred(pd.DataFrame({"a": cells}))[1].values["a"], [18, 0.75])
