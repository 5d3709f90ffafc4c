"""Scores of censored labels, against scikit-survival."""

import json
from pathlib import Path

import numpy as np
import pytest
from sksurv import metrics as oracle
from sksurv.nonparametric import kaplan_meier_estimator
from sksurv.util import Surv
from tables import QUICK, amounts

from tailwise import InputError, Regressor, compare, evaluate, plots
from tailwise._data.target.follow_up import SurvivalCurve


def followed(n, seed, stretch=1.0):
    """In whole days, so that events and censoring tie. Follow-up ends on day 60."""
    X, y = amounts(n, seed)
    y = np.ceil(25 * stretch * y)
    limit = np.ceil(np.random.default_rng(seed + 9).uniform(0, 100, n)).clip(max=60)
    return X.assign(died=y <= limit), np.minimum(y, limit)


@pytest.fixture(scope="module")
def model():
    return Regressor(event="died", **QUICK).fit(*followed(1200, 0))


def test_the_scores_are_those_of_scikit_survival(model):
    X, y = followed(800, 1)
    scores = evaluate(model, X, y, by="kind").to_dict()
    found = model.predict_dist(X)
    times = model._model.target.scoring_times
    assert scores["concordance"] == pytest.approx(model.score(X, y))
    risk = -found.sf(times[:, None]).mean(0)
    assert scores["concordance"] == pytest.approx(oracle.concordance_index_censored(X.died, y, risk)[0], abs=1e-6)
    times = times[times <= scores["brier_range"][1]]
    labels = Surv.from_arrays(X.died, y + 0.01 * ~X.died)  # a row is still followed on the day that it is lost
    expected = oracle.integrated_brier_score(labels, labels, found.sf(times[:, None]).T, times)
    assert scores["brier"] == pytest.approx(expected) and scores["brier"] < 0.4 * scores["baseline_brier"]
    assert scores["log_score"] == pytest.approx(-np.where(X.died, found.logpdf(y), found.logsf(y)).mean())
    assert scores["mae"] is scores["crps"] is None and scores["coverage"] == pytest.approx(0.9, abs=0.03)
    rows = X.kind == "u"
    days, curve = kaplan_meier_estimator(X.died[rows], y[rows])
    times, predicted, seen, _ = scores["groups"]["u"]["survival"].values()
    np.testing.assert_allclose(seen, np.append(1, curve)[days.searchsorted(times, "right")])
    np.testing.assert_allclose(predicted, found[rows.to_numpy()].sf(np.c_[times]).mean(1), atol=1e-9)


def test_kaplan_meier_with_entries_and_weights():
    X, y = followed(300, 2)
    entry = np.floor(y * np.random.default_rng(0).uniform(0, 0.9, 300))
    weight = 1 + np.arange(300) % 3
    days, expected = kaplan_meier_estimator(*(np.repeat(x, weight) for x in (X.died.to_numpy(), y, entry)))
    np.testing.assert_allclose(SurvivalCurve.fit(y, ~X.died.to_numpy(), weight.astype(float), entry)(days), expected)


@pytest.mark.parametrize(("stretch", "verdict"), [(1, "agrees with Kaplan"), (0.8, "too high"), (1.25, "too low")])
def test_the_verdict(stretch, verdict):
    model = Regressor("log_normal", event="died", random_state=0, effort="low").fit(*followed(2500, 0))
    assert verdict in str(evaluate(model, *followed(800, 3, stretch)))


def test_rows_that_enter_late_are_judged_given_that(model):
    X, y = followed(3000, 4)
    X = X.assign(entry=np.random.default_rng(0).uniform(0, 40, 3000) * (X.b > -0.5))
    late = Regressor(event="died", entry="entry", **QUICK).fit(X[y > X.entry][:1200], y[y > X.entry][:1200])
    evaluation = evaluate(late, X[y > X.entry][1200:], y[y > X.entry][1200:])
    assert "agrees with Kaplan" in str(evaluation) and "The intervals hold" in str(evaluation)


def test_times_past_all_of_training_give_finite_scores_over_a_stated_range(model):
    X, y = followed(200, 5)
    scores = evaluate(model, X, np.where(y == 60, 500, y)).to_dict()
    assert np.isfinite([scores[name] for name in ("log_score", "brier", "concordance")]).all()
    assert 0 < scores["brier_range"][0] < scores["brier_range"][1] <= 60
    assert evaluate(model, X.assign(died=False), y).to_dict()["events"]["observed"] == 0


def test_exact_labels_get_the_ordinary_scores_and_the_column_is_required(model):
    X, y = amounts(100)
    assert evaluate(model, X.assign(died=True), 25 * y).to_dict()["crps"] > 0
    with pytest.raises(InputError, match=r"no column 'died'.*more than the label"):
        evaluate(model, X, y)


def test_the_report_and_its_plots(model, tmp_path):
    evaluation = evaluate(model, *followed(300, 6), by="kind")
    evaluation.report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "Chart: Survival by kind" in page and "Brier score" in page and "Typical error" not in page
    curves = evaluation.to_dict()["survival"]
    lines = plots.survival(evaluation).axes[0].lines
    np.testing.assert_allclose([line.get_ydata() for line in lines], [curves["predicted"], curves["kaplan_meier"]])
    with pytest.raises(InputError, match="needs exact labels"):
        plots.lift(evaluation)


def test_compare(run):
    X, y = followed(400, 7)
    X.assign(y=y).to_csv("t.csv", index=False)
    flags = (
        "--target",
        "y",
        "--kind",
        "continuous",
        "--event",
        "died",
        "--effort",
        "low",
        "--members",
        1,
        "--seeds",
        1,
    )
    found = json.loads(run("compare", "t.csv", *flags, "--methods", "gaussian", "--json", "--report", "r.html")[1])
    assert {row["method"] for row in found["methods"]} == {"plain", "gaussian"}
    assert found["methods"][0]["log_score"] < found["methods"][1]["log_score"] < 2.6
    assert all(row["brier"] < 0.1 < 0.8 < row["concordance"] for row in found["methods"])
    assert "Chart: Brier" in Path("r.html").read_text(encoding="utf-8")
    with pytest.raises(InputError, match="'l1' takes every label as exact"):
        compare(X, y, ["l1"], event="died")
