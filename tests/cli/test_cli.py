import errno
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tables import BRIEF, amounts, counts

import tailwise

COLUMNS = ["prediction", "mean", "median", "sd", "lower", "upper", "aleatoric_var", "epistemic_var", "ood_score"]
FIT = ("fit", "train.csv", "--target", "y", "--effort", "low", "--members", "2", "--out", "m")


@pytest.fixture
def table(run):
    X, y = counts(300)
    X.assign(y=y).to_csv("train.csv", index=False)
    return X.assign(y=y)


@pytest.fixture
def model(run, table):
    assert run(*FIT, "--method", "auto" + BRIEF)[0] == 0
    return tailwise.load("m")


def test_help_does_not_import_torch():
    code = "import sys; sys.modules['torch'] = None; from tailwise._cli import main; main()"
    for command in ([], ["fit"]):
        assert "Usage" in subprocess.check_output([sys.executable, "-c", code, *command, "--help"], text=True)


def test_fit_says_how_it_read_the_table(run, table):
    status, out, err = run(*FIT)
    assert status == 0 and "Training" in err and "Training" not in out
    assert "count, since it is whole numbers" in out and "number:   a, b" in out and "kind (3 levels)" in out
    facts = json.loads(run("inspect", "m", "--json")[1])
    assert (facts["kind"], facts["rows"], facts["columns"]["kind"]) == ("count", 300, "category")
    assert "count_pool" in run("inspect", "m")[1]


@pytest.mark.parametrize("name", ["p.csv", "p.csv.gz", "p.tsv", "p.parquet"])
def test_predict_writes_what_python_gives(run, table, model, name):
    X = table.drop(columns="y")
    X.to_parquet("new.parquet")
    assert (
        run(
            "predict", "m", "new.parquet", "--out", name, "--quantiles", "0.05,0.5", "--coverage", 0.8, "--keep", "kind"
        )[0]
        == 0
    )
    found = pd.read_parquet(name) if "parquet" in name else pd.read_csv(name, sep="\t" if "tsv" in name else ",")
    assert list(found) == ["kind", *COLUMNS, "q0.05", "q0.5"] and list(found["kind"]) == list(X["kind"])
    np.testing.assert_allclose(found["prediction"], model.predict(X))
    np.testing.assert_allclose(found[["lower", "upper"]], model.predict_interval(X, 0.8))
    np.testing.assert_allclose(found["sd"] ** 2, found["aleatoric_var"] + found["epistemic_var"])


def test_points_focus_and_totals(run, table, model):
    for flags, expected in [(("--point", "mode"), {"point": "mode"}), (("--rare-focus", 0.5), {"rare_focus": 0.5})]:
        run("predict", "m", "train.csv", "--out", "p.csv", *flags)
        np.testing.assert_allclose(pd.read_csv("p.csv")["prediction"], model.predict(table, **expected))
    run("predict", "m", "train.csv", "--out", "p.csv", "--total-by", "kind")
    totals = pd.read_csv("p.csv", index_col="kind").sort_index()
    np.testing.assert_allclose(totals["mean"], pd.Series(model.predict(table)).groupby(table["kind"]).sum())
    assert ((totals["lower"] < totals["mean"]) & (totals["mean"] < totals["upper"])).all()


def test_predict_says_when_rows_are_out_of_distribution(run, table, model):
    assert "strange" not in run("predict", "m", "train.csv", "--out", "p.csv")[2]
    table.assign(b=table["b"] * 100).to_csv("far.csv", index=False)
    assert "out of distribution" in run("predict", "m", "far.csv", "--out", "p.csv")[2]
    assert (
        json.loads(run("evaluate", "m", "train.csv", "--ood", "far.csv", "--json")[1])["ood"]["ood_score"]["auroc"]
        > 0.9
    )


def test_evaluate_and_calibrate(run, table, model):
    found = json.loads(run("evaluate", "m", "train.csv", "--json", "--by", "kind")[1])
    assert found["mae"] == pytest.approx(np.abs(model.predict(table) - table["y"]).mean())
    assert all(region in run("evaluate", "m", "train.csv")[1] for region in ("many", "medium", "few"))
    status, out, _ = run("calibrate", "m", "train.csv", "--out", "m2", "--by", "kind")
    assert status == 0 and "3 levels of 'kind'" in out
    expected = model.calibrate(table, table["y"], by="kind").predict_interval(table)
    np.testing.assert_array_equal(tailwise.load("m2").predict_interval(table), expected)


def test_columns_with_a_role(run, table):
    table.assign(w=2, g=np.arange(300) // 5, years=np.arange(300) % 3 + 1, junk=1.5, zip=np.arange(300) % 4).to_csv(
        "train.csv", index=False
    )
    roles = ("--weight", "w", "--group", "g", "--exposure", "years", "--drop", "junk,b", "--category", "zip")
    assert run(*FIT, *roles, "--valid", "train.csv", "--bounds", "0,", "--method", "poisson" + BRIEF)[0] == 0
    facts = json.loads(run("inspect", "m", "--json")[1])
    assert facts["columns"] == {"a": "number", "kind": "category", "zip": "category"}
    assert (facts["exposure"], facts["bounds"]) == ("years", [0, None])


def test_rows_with_no_target_are_counted_and_keep_their_numbers(run, table):
    table.assign(y=table["y"].mask(table.index < 4), a=table["a"].astype(str).mask(table.index == 9, "oops")).to_csv(
        "train.csv", index=False
    )
    status, _, err = run(*FIT)
    assert status == 2 and "left out 4 rows of 300" in err and "row 10, 'oops'" in err


MISTAKES = [
    (("fit", "train.csv", "--target", "z", "--out", "kept.csv"), "no column 'z'"),
    (("fit", "negative.csv", "--target", "y", "--out", "kept.csv"), "negative (first: row 3, -2)"),
    (("fit", "empty.csv", "--target", "y", "--out", "kept.csv"), "it is empty"),
    (("fit", "header.csv", "--target", "y", "--out", "kept.csv"), "has no rows"),
    (("fit", "absent.csv", "--target", "y", "--out", "kept.csv"), "there is no file"),
    (("fit", "train.csv", "--target", "y", "--out", "nowhere/m"), "there is no folder"),
    (("fit", "train.csv", "--target", "y", "--out", "train.csv"), "would be overwritten"),
    (("fit", "train.csv", "--target", "y", "--out", "kept.csv", "--method", "ddnp"), "Did you mean 'ddpn'"),
    (("fit", "train.csv", "--target", "y", "--out", "kept.csv", "--bounds", "a,b"), "--bounds must be numbers"),
    (("fit", "train.csv", "--target", "y", "--out", "kept.csv", "--weight", "y"), "no other role"),
    (("fit", "train.csv", "--target", "y", "--out", "kept.csv", "--resume"), "needs --checkpoint"),
    (("predict", "cut", "train.csv", "--out", "kept.csv"), "truncated"),
    (("predict", "train.csv", "m", "--out", "kept.csv"), "not a whole tailwise model"),
    (("predict", "m", "narrow.csv", "--out", "kept.csv"), "no column 'b'"),
    (("predict", "m", "train.csv", "--out", "kept.csv", "--quantiles", "5"), "between 0 and 1"),
    (("predict", "m", "train.csv", "--out", "p.doc"), "End its name in"),
    (("evaluate", "m", "narrow.csv"), "no column 'y'"),
]


def test_a_mistake_is_one_message_and_harms_nothing(run, table, model):
    table.assign(y=table["y"].mask(table.index == 2, -2)).to_csv("negative.csv", index=False)
    table[:0].to_csv("header.csv", index=False)
    table[["a", "kind"]].to_csv("narrow.csv", index=False)
    for name, content in {"empty.csv": b"", "kept.csv": b"earlier", "cut": Path("m").read_bytes()[:-99]}.items():
        Path(name).write_bytes(content)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    for command, message in MISTAKES:
        status, out, err = run(*command)
        assert (status, out) == (2, "") and message in err and err.count("\n") == 1, (command, err)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_full_disk_leaves_the_earlier_files_whole(run, table, model, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "full")

    Path("p.csv").write_text("earlier")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr("os.fsync", full)
    for command in [(*FIT, "--seed", 1), ("predict", "m", "train.csv", "--out", "p.csv")]:
        status, _, err = run(*command)
        assert status == 1 and "No space left" in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_kept_text_stays_text_in_a_spreadsheet(run, table, model):
    notes = ["=1+1", "@SUM(A1)", "+cmd", "-2+3", "\t=1", "-5", "007", "plain"]
    table[:8].assign(**{"=note": notes}).to_csv("new.csv", index=False)
    run("predict", "m", "new.csv", "--out", "p.csv", "--keep", "=note")
    assert list(pd.read_csv("p.csv", dtype=str)["'=note"]) == [f"'{note}" for note in notes[:5]] + notes[5:]


def test_compare_ranks_and_goes_on_after_an_interruption(run, monkeypatch):
    X, y = amounts(400)
    X.assign(y=y).to_csv("train.csv", index=False)
    command = ("compare", "train.csv", "--target", "y", "--effort", "low", "--members", 1, "--seeds", 2, "--json")
    command += ("--methods", "laplace,l1+training(epochs=0.01,batch=8),l1+heads(count=1)")
    fits, fit = [], tailwise.Regressor.fit

    def interrupted(self, *arguments, **options):
        fits.append(self.method)
        if len(fits) == 4:
            raise KeyboardInterrupt
        return fit(self, *arguments, **options)

    monkeypatch.setattr(tailwise.Regressor, "fit", interrupted)
    assert run(*command)[0] == 130
    found = json.loads(run(*command)[1])
    assert found["reused_fits"] == 3 and len(fits) == 9
    rows = {row["method"]: row for row in found["methods"]}
    assert list(rows)[-1].startswith("l1+training") and not found["methods"][-1]["crps_within_noise"]
    assert rows["plain"]["mae"] == rows["l1+heads(count=1)"]["mae"] and rows["plain"]["mae_sd"] > 0
    assert rows["plain"]["mae_within_noise"]
    assert "within the noise" in run(*(word for word in command if word != "--json"))[1]


def test_compare_scores_every_family_on_the_integers(tmp_path):
    (X, y), test = counts(200), counts(100, seed=1)
    settings = {"effort": "low", "n_members": 1, "random_state": 5}
    result = tailwise.compare(X, y, ["gaussian"], test=test, n_seeds=1, checkpoint=tmp_path, **settings)
    model = tailwise.CountRegressor("gaussian", **settings).fit(X, y)
    assert model.predict_dist(test[0]).discrete and set(result.table.index) == {"gaussian", "plain"}
    assert result.table.loc["gaussian", "crps"] == pytest.approx(
        tailwise.metrics.crps(test[1], model.predict_dist(test[0]))
    )
    assert (
        tailwise.compare(X, y + 1, ["gaussian"], test=test, n_seeds=1, checkpoint=tmp_path, **settings).to_dict()[
            "reused_fits"
        ]
        == 0
    )
