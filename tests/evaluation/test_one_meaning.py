"""A score has one value wherever it is shown, and a cached one belongs to one experiment."""

import pytest
from tables import BRIEF, counts

import tailwise
from tailwise import metrics
from tailwise._evaluation.experiment import Experiment

SETTINGS = {"effort": "low", "n_members": 1}


def test_coverage_and_balanced_mae_are_one_number_each(tmp_path):
    (X, y), (fresh, truth) = counts(60), counts(80, seed=1)
    method = "poisson" + BRIEF
    model = tailwise.CountRegressor(method, random_state=0, **SETTINGS).fit(X, y)
    evaluated = tailwise.evaluate(model, fresh, truth).to_dict()
    compared = tailwise.compare(X, y, [method], test=(fresh, truth), n_seeds=1, checkpoint=tmp_path, **SETTINGS).table
    coverage = metrics.coverage(truth, *model.predict_interval(fresh).T)
    assert [evaluated["coverage"], compared.loc[method, "coverage"]] == pytest.approx([coverage] * 2)
    assert evaluated["balanced_mae"] == pytest.approx(metrics.balanced_mae(truth, model.predict(fresh)))


def test_seeds_and_repeats_never_share_a_cached_result(tmp_path, monkeypatch):
    X, y = counts(30)
    score, first = Experiment.score, []

    def once(*arguments):
        first[:] = first or [score(*arguments)]
        return first[0]

    monkeypatch.setattr(Experiment, "score", once)
    for seed, n_seeds in ((2, 11), (21, 1)):
        found = tailwise.compare(X, y, [], n_seeds=n_seeds, random_state=seed, checkpoint=tmp_path, **SETTINGS)
        assert found.to_dict()["reused_fits"] == 0
    assert len(list(tmp_path.iterdir())) == 12
