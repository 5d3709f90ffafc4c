from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

from tailwise import InputError
from tailwise._data.observations import Observations
from tailwise._data.splitters import Split, k_fold
from tailwise._encoders.base import EncoderContext
from tailwise._encoders.table.boosting import DEEP, grow
from tailwise._encoders.table.deep_forest import DeepForest
from tailwise._encoders.table.forest import Forest
from tailwise._encoders.table.sklearn_trees import as_forest
from tailwise._encoders.table.trees import grow_all
from tailwise._utils.deadline import Deadline


@pytest.mark.parametrize("n_leaves", [6, 32])
def test_forests_predict_what_their_boosters_do(n_leaves):
    rng = np.random.default_rng(0)
    x, fresh = np.where(rng.random((2, 1500, 5)) < 0.1, np.nan, rng.normal(size=(2, 1500, 5)).round(1))
    y = np.nan_to_num(x[:, 0] * x[:, 1], nan=3) + rng.normal(size=1500)
    boosters = [HistGradientBoostingRegressor(max_leaf_nodes=n_leaves, max_iter=n).fit(x, y) for n in (1, 150, 40)]
    forest = Forest.together([as_forest(booster, x[:9], n_leaves)[0] for booster in boosters])
    np.testing.assert_allclose(forest.predict(fresh).T, [booster.predict(fresh) for booster in boosters], atol=1e-5)


def test_trees_that_are_misread_stop_the_fit(monkeypatch):
    x = np.linspace(0, 1, 200)[:, None]
    booster = HistGradientBoostingRegressor(max_leaf_nodes=6, max_iter=5).fit(x, x[:, 0])
    monkeypatch.setattr(booster, "predict", lambda x: np.full(len(x), 9.0))
    with pytest.raises(InputError, match=r"scikit-learn .* cannot read"):
        as_forest(booster, x, 6)


def context_of(y, tree_budget=1, **more):
    observations, rng = Observations.of(y), np.random.default_rng(0)
    split = Split.by_folds(len(y), list(k_fold(observations, rng)), 5)
    return EncoderContext(observations, split, None, tree_budget, rng, None, lambda *_: None, {}, **more)


def test_a_deep_forest_finds_subjects_that_return_and_predicts_as_its_trees_did():
    rng = np.random.default_rng(0)
    subject = np.arange(2000) % 400
    x = rng.normal(size=(400, 4))[subject]
    context = context_of(rng.normal(size=400)[subject] + 0.3 * rng.normal(size=2000))
    forest, out_of_fold = DeepForest.cross_fit(x, [x[:, 0]], context)
    for number, (_, validation) in enumerate(context.split.folds):
        np.testing.assert_allclose(forest.predict(x[validation])[:, number], out_of_fold[validation], atol=1e-5)
    assert np.std(out_of_fold - context.observations.y) < 0.6
    assert DeepForest.cross_fit(x, [x[:, 0]], context_of(x[:, 0] + rng.normal(size=2000))) is None
    with pytest.raises(ValueError, match="leads nowhere"):
        replace(forest, skip=forest.skip + 1)


def test_at_high_effort_trees_cut_across_the_axes():
    x = np.random.default_rng(0).normal(size=(800, 3))
    y = np.sign(x[:, 0] - x[:, 1])
    grown = grow_all(x, x, context_of(y, tree_budget=3))
    errors = [np.std(predicted - y) for predicted in grown.out_of_fold]
    assert {0, 1} <= set(grown.oblique_columns) and errors[2] < 0.6 * min(errors[:2])


def test_readings_in_a_series_get_no_trees_that_would_learn_them_from_their_neighbours():
    walks = np.random.default_rng(0).normal(size=(2000, 4)).cumsum(0) / 20
    walks[:, 3] = np.sin(8 * walks[:, 3])
    shuffled = np.random.default_rng(0).permutation(walks)
    grown = [grow_all(rows[:, :3], rows[:, :3], context_of(rows[:, 3])) for rows in (walks, shuffled)]
    assert [trees.deep_forest is None for trees in grown] == [True, False]


def test_a_booster_stops_at_its_deadline():
    x = np.random.default_rng(0).normal(size=(2000, 3))
    context = context_of(x[:, 0])
    sizes = [
        len(grow(x, replace(context, deadline=deadline), context.split.folds[0], DEEP, 0).forest.leaves)
        for deadline in (Deadline(0), Deadline())
    ]
    assert sizes[0] == 1 and sizes[1] > 20
