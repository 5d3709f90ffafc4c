import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import tailwise
from tailwise import CountRegressor, InputError, Regressor, plots

AREAS = {"a": 1.0, "b": 1.4, "c": 0.7, "d": 1.1}


def policies(n, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"area": rng.choice(list(AREAS), n, p=[0.5, 0.25, 0.2, 0.05]), "years": rng.uniform(0.1, 2, n)})
    X["age"] = (rng.uniform(20, 70, n) + 15 * (X["area"] == "b")).round()
    X["doors"] = rng.choice([2, 3, 4], n, p=[0.3, 0.2, 0.5])
    return X, rng.poisson(2 * X["years"] * X["area"].map(AREAS) * np.exp(-0.02 * X["age"]))


@pytest.fixture(scope="module")
def linear():
    X, y = policies(8000, 0)
    design = sm.add_constant(pd.get_dummies(X[["area", "age", "doors"]], drop_first=True, dtype=float))
    glm = sm.GLM(y, design, sm.families.Poisson(), exposure=X["years"]).fit()
    return CountRegressor("poisson+linear", exposure="years", random_state=0).fit(X, y), X, glm


def test_a_linear_models_relativities_and_intervals_are_a_glms(linear):
    model, X, glm = linear
    found = tailwise.relativities(model, X).set_index(["column", "level"])
    assert list(found.columns) == ["share", "relativity", "lower", "upper"] and "years" not in found.index
    names = ["area_b", "area_c", "area_d"]
    areas = found.loc["area"]
    np.testing.assert_allclose(np.log(areas["relativity"][1:]), glm.params[names], atol=0.03)
    np.testing.assert_allclose(np.log(areas["upper"] / areas["relativity"])[1:], 1.645 * glm.bse[names], rtol=0.1)
    np.testing.assert_allclose(areas["share"], X.groupby("area")["years"].sum() / X["years"].sum())
    assert areas.loc["a"].tolist()[1:] == [1, 1, 1] and found.loc[("doors", "4"), "relativity"] == 1
    assert len(found.loc["age"]) == 8 and found.loc["age", "relativity"].is_monotonic_decreasing


def test_a_base_is_a_level_or_a_value_in_a_band(linear):
    model, X, _ = linear
    usual, moved = (tailwise.relativities(model, X, base) for base in (None, {"Area": "c", "age": 21}))
    assert moved[moved["relativity"] == 1]["level"].tolist() == ["c", usual["level"][4], "4"]
    assert moved["relativity"][0] == pytest.approx(1 / usual["relativity"][2])
    for base, words in (({"area": "e"}, "no level 'e'"), ({"age": 200}, "no level 200"), ({"x": 1}, "no column 'x'")):
        with pytest.raises(InputError, match=words):
            tailwise.relativities(model, X, base)


def test_the_command_line_writes_a_table_or_a_picture_and_inspect_has_the_coefficients(linear, run, tmp_path):
    model, X, glm = linear
    model.save("m")
    X[:500].to_csv("t.csv", index=False)
    assert run("relativities", "m", "t.csv", "--out", "r.csv", "--base", "area=b")[0] == 0
    expected = tailwise.relativities(model, X[:500], {"area": "b"})
    np.testing.assert_allclose(pd.read_csv("r.csv")["relativity"], expected["relativity"], rtol=1e-5)
    assert len(plots.relativities(expected).axes) == 3
    assert run("relativities", "m", "t.csv", "--out", "r.png")[0] == 0
    assert (tmp_path / "r.png").read_bytes().startswith(b"\x89PNG")
    found = json.loads(run("inspect", "m", "--json")[1])["coefficients"]
    assert found["terms"]["age"] == pytest.approx(glm.params["age"], rel=0.03)
    assert found["intercept"] == pytest.approx(glm.params["const"], abs=0.05)
    assert np.exp(found["terms"]["area = b"]) == pytest.approx(1 / expected["relativity"][0], rel=0.005)
    assert "area = b" in run("inspect", "m")[1]


def test_a_mean_that_is_not_positive_has_no_relativity():
    X = pd.DataFrame({"x": np.arange(100.0)})
    with pytest.raises(InputError, match="positive means"):
        tailwise.relativities(Regressor("gaussian+linear").fit(X, X["x"] - 50 + X["x"] % 3), X)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["poisson+linear", "auto"])
def test_the_intervals_hold_about_nine_truths_in_ten(method):
    holds = []
    for seed in range(25):
        X, y = policies(2000, seed)
        model = CountRegressor(method, exposure="years", effort="low", random_state=seed).fit(X, y)
        areas = tailwise.relativities(model, X).query("column == 'area' and level != 'a'")
        holds += list(areas["level"].map(AREAS).between(areas["lower"], areas["upper"]))
    assert 0.82 < np.mean(holds) < 0.98
