import itertools
import math

import numpy as np
import pandas as pd
import pytest
import torch
from pictures import squares
from tables import BRIEF, QUICK

import tailwise
from tailwise import InputError, effect, explain, plots


def policies(n, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(20, 80, n), "area": rng.choice(["town", "farm", None], n), "same": 1})
    X["start"] = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(700, size=n), "D")
    X["years"] = np.exp(rng.uniform(np.log(0.1), np.log(10), n))
    y = rng.poisson(X["years"] * X["age"] / 10 * np.where(X["area"] == "town", 2, 1))
    return X.assign(age=X["age"].mask(rng.random(n) < 0.1)).set_axis(np.arange(n)[::-1] * 2), y


X, Y = policies(900)
PLAYERS = ["age", "area", "start", "years"]


@pytest.fixture(scope="module")
def model():
    return tailwise.CountRegressor(exposure="years", **QUICK).fit(X, Y)


@pytest.fixture(scope="module")
def wide():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1500, 9))).add_prefix("c")
    y = X.to_numpy() @ np.linspace(0, 1, 9) + X["c0"] * X["c8"] + np.exp(X["c1"] / 2) * rng.normal(size=1500)
    return tailwise.Regressor("gaussian+trees", **QUICK).fit(X, y), X


def answer(model, rows, of):
    dist = model.predict_dist(rows)
    return dist.mean() if of == "mean" else dist.std() if of == "sd" else dist.ppf(of)


def by_enumeration(model, row, background, players, of):
    subsets = [frozenset(some) for size in range(len(players) + 1) for some in itertools.combinations(players, size)]
    mixed = pd.concat([background.assign(**{name: row[name] for name in some}) for some in subsets])
    worth = dict(zip(subsets, answer(model, mixed, of).reshape(len(subsets), -1).mean(1), strict=True))
    n = len(players)
    return [
        sum((worth[s | {name}] - worth[s]) / (n * math.comb(n - 1, len(s))) for s in subsets if name not in s)
        for name in players
    ]


@pytest.mark.parametrize("of", ["mean", "sd", 0.95])
def test_the_parts_are_shapley_values_of_the_users_own_columns(model, of):
    rows = X[:4].assign(note="not a feature")
    why = explain(model, rows, X[10:40], of)
    assert list(why.parts) == list(rows) and why.parts.index.equals(rows.index)
    assert (why.parts[["same", "note"]] == 0).all(axis=None)
    np.testing.assert_allclose(why.base + why.parts.sum(axis=1), answer(model, rows, of))
    np.testing.assert_allclose(
        why.parts[PLAYERS].iloc[1], by_enumeration(model, rows.iloc[1], X[10:40], PLAYERS, of), atol=1e-8
    )


def test_a_row_has_the_same_parts_alone_in_a_batch_and_after_loading(wide, tmp_path):
    model, X = wide
    model.save(tmp_path / "m")
    in_batch = explain(model, X[:20], X).parts.iloc[17]
    for one in (model, tailwise.load(tmp_path / "m")):
        np.testing.assert_allclose(explain(one, X[17:18], X).parts.iloc[0], in_batch, atol=1e-10)


@pytest.mark.slow
def test_sampled_parts_are_near_those_of_the_shap_package(wide):
    shap = pytest.importorskip("shap")
    model, X = wide
    background = X[100:160]
    masker = shap.maskers.Independent(background.to_numpy(), max_samples=60)
    exact = shap.explainers.Exact(lambda rows: model.predict(rows, point="mean"), masker)(X[:2].to_numpy(), silent=True)
    ours = explain(model, X[:2], background).to_shap()
    np.testing.assert_allclose(ours.base_values, exact.base_values, atol=1e-8)
    assert np.abs(ours.values - exact.values).mean() < 0.04 * np.abs(exact.values).mean()
    assert ours.feature_names == list(X)


def test_the_shap_package_plots_dates_gaps_and_strings(model):
    shap = pytest.importorskip("shap")
    from matplotlib import pyplot

    rows = X[:30].assign(start=X["start"][:30].mask(np.arange(30) == 3))
    found = explain(model, rows, X[:10]).to_shap()
    np.testing.assert_array_equal(found[:, "age"].data, rows["age"])
    np.testing.assert_allclose(
        found[:, "start"].data, rows["start"].dt.year + rows["start"].dt.day_of_year / 365, atol=0.01
    )
    for name in PLAYERS:
        shap.plots.scatter(found[:, name], color=found, show=False)
        if name == "area":
            assert {tick.get_text() for tick in pyplot.gcf().axes[0].get_xticklabels()} == {"town", "farm", ""}
    pyplot.figure()
    shap.plots.waterfall(found[0], show=False)
    assert any(str(rows["start"].iloc[0].date()) in tick.get_text() for tick in pyplot.gcf().axes[0].get_yticklabels())
    pyplot.close("all")


def test_the_spread_has_its_own_cause(wide):
    model, X = wide
    assert explain(model, X[:20], X, of="sd").parts.abs().mean().idxmax() == "c1"


def test_an_image_is_one_part():
    images, y = squares(40)
    table = pd.DataFrame({"photo": list(images), "hour": np.arange(40) % 4})
    module = torch.nn.Sequential(torch.nn.Conv2d(3, 2, 6, 6), torch.nn.ReLU())
    model = tailwise.Regressor("gaussian+media(size=24)" + BRIEF, image="photo", encoder=module, **QUICK).fit(table, y)
    why = explain(model, table[:1], table[4:5])  # which differ in their images alone
    first, other = model.predict(table.iloc[[0, 4]], point="mean")
    np.testing.assert_allclose(why.parts, [[first - other, 0]], atol=1e-6)
    assert first != other and len(plots.explanation(why).axes[0].patches) == 1


def test_an_effect_is_the_average_of_predictions(model):
    curve = effect(model, X[:60], "age")
    assert list(curve) == ["value", "mean", "mean_lower", "mean_upper", "lower", "upper"]
    varied = X[:60].assign(age=curve["value"][5])
    np.testing.assert_allclose(
        curve.loc[5, ["mean", "lower", "upper"]],
        [model.predict(varied).mean(), *model.predict_interval(varied).mean(0)],
    )
    assert ((curve["mean_lower"] < curve["mean"]) & (curve["mean"] < curve["mean_upper"])).all()
    by_area = effect(model, X[:60], "area").set_index("value")["mean"]
    assert len(by_area) == 3 and by_area["town"] / by_area["farm"] == pytest.approx(2, rel=0.1)
    by_date = effect(model, X[:20], "start")
    assert by_date["value"].isin(X["start"]).all()
    for one in (curve, by_date):
        np.testing.assert_array_equal(plots.effect(one).axes[0].lines[0].get_ydata(), one["mean"])


def test_the_plot_walks_from_the_base_to_the_answer(model):
    why = explain(model, X[:3], X[:30])
    axes = plots.explanation(why, 2).axes[0]
    assert sorted(bar.get_width() for bar in axes.patches) == pytest.approx(sorted(why.parts[PLAYERS].iloc[2]))
    np.testing.assert_allclose(axes.lines[0].get_xdata(), [why.base[2], model.predict(X[2:3])[0]])


def test_the_command_writes_the_parts(model, run):
    model.save("m")
    X[:5].assign(policy=list("abcde")).to_csv("rows.csv", index=False)
    X[:40].to_csv("usual.csv", index=False)
    assert (
        run("explain", "m", "rows.csv", "--background", "usual.csv", "--of", 0.9, "--keep", "policy", "--out", "p.csv")[
            0
        ]
        == 0
    )
    written = pd.read_csv("p.csv")
    assert list(written)[:3] == ["policy", "prediction", "base"]
    np.testing.assert_allclose(written[list(X)], explain(model, X[:5], X[:40], 0.9).parts, atol=1e-9)


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        (lambda model: explain(model, X, of="median"), "of must be"),
        (lambda model: explain(model, X, of=95), "of must be"),
        (lambda model: explain(model, X[:1]), "Give a background"),
        (lambda model: explain(tailwise.Forecaster("t", 1), X), "got a Forecaster"),
        (lambda model: effect(model, X, "agee"), "Did you mean 'age'"),
        (lambda model: effect(model, X, "same"), "no effect to show"),
    ],
)
def test_refusals(model, ask, cause):
    with pytest.raises(InputError, match=cause):
        ask(model)
