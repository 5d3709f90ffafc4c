import json

import numpy as np
import pytest
from tables import QUICK, amounts, counts

from tailwise import CountRegressor, InputError, Regressor, TailwiseWarning, compare, evaluate, metrics
from tailwise._evaluation.result import Request, evaluate_chunks


@pytest.mark.parametrize(("kind", "method", "table"), [(Regressor, "uvote", amounts), (CountRegressor, "auto", counts)])
def test_evaluation_agrees_with_the_metrics(kind, method, table):
    (train, labels), (X, y) = table(600), table(900, seed=1)
    model = kind(method, **QUICK).fit(train, labels)
    point, distribution, interval = model.predict(X), model.predict_dist(X), model.predict_interval(X).T
    evaluation = evaluate(model, X, y, by="kind")
    found, region = json.loads(json.dumps(evaluation.to_dict(), allow_nan=False)), metrics.regions(y, labels)
    arguments = dict.fromkeys(["mae", "rmse", "pearson", "balanced_mae"], (y, point)) | dict.fromkeys(
        ["crps", "log_score"], (y, distribution)
    )
    for name, given in (
        arguments | {"coverage": (y, *interval), "width": interval, "uce": (y, point, distribution)}
    ).items():
        expected = metrics.by_region(getattr(metrics, name), region, *given)
        assert {"all": found[name]} | {r: own[name] for r, own in found["regions"].items()} == pytest.approx(
            expected, rel=1e-4
        )
    assert found["groups"]["u"]["mae"] == pytest.approx(np.abs(y - point)[X["kind"] == "u"].mean())
    assert all(word in str(evaluation) for word in ("many", "medium", "few", "ignores the features"))

    pieces = [(X[k : k + 250], y[k : k + 250]) for k in range(0, 900, 250)]
    with model._predictor() as predictor:
        streamed = evaluate_chunks(predictor, pieces, Request("kind")).scores
    assert streamed["regions"]["few"]["crps"] == pytest.approx(found["regions"]["few"]["crps"])
    assert streamed["groups"]["v"]["rows"] == found["groups"]["v"]["rows"]


def test_missing_labels_are_reported():
    X, y = amounts(200)
    model = Regressor(**QUICK).fit(X, y)
    with pytest.warns(TailwiseWarning, match="3 rows of 200 had no value"):
        evaluation = evaluate(model, X, np.where(np.arange(200) < 3, np.nan, y))
    assert (evaluation.to_dict()["missing_labels"], evaluation.to_dict()["rows"]) == (3, 197)
    assert "3 rows had no label" in str(evaluation)
    with pytest.raises(InputError, match="nothing to score"):
        evaluate(model, X, y * np.nan)


def test_compare_and_evaluate_mean_the_same_by_a_score(tmp_path):
    train, test = counts(200), counts(300, seed=1)
    row = compare(*train, ["poisson"], test=test, n_seeds=1, checkpoint=tmp_path, **QUICK).table.loc["poisson"]
    scores = evaluate(CountRegressor("poisson", **QUICK).fit(*train), *test).to_dict()
    for name in ("mae", "crps", "coverage"):
        assert row[name] == pytest.approx(scores[name])
    assert row["pit_coverage"] == pytest.approx(scores["pit_coverage"]["0.9"]) and row["pit_coverage"] < row["coverage"]
