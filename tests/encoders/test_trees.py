from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

from tailwise._data.observations import Observations
from tailwise._data.splitters import Split, k_fold
from tailwise._encoders.base import EncoderContext
from tailwise._encoders.table.bins import Bins
from tailwise._encoders.table.boosting import DEEP, SHALLOW, TreeSettings, grow
from tailwise._encoders.table.deep_forest import DeepForest
from tailwise._encoders.table.trees import grow_all
from tailwise._utils.deadline import Deadline


def context_of(y, tree_budget=1, **more):
    observations, rng = Observations.of(y), np.random.default_rng(0)
    split = Split.by_folds(len(y), list(k_fold(observations, rng)), 5)
    return EncoderContext(observations, split, None, tree_budget, rng, None, lambda *_: None, {}, **more)


def table_with_gaps(n):
    rng = np.random.default_rng(0)
    x = np.where(rng.random((n, 5)) < 0.1, np.nan, rng.normal(size=(n, 5)).round(2))
    x[:, 4] = np.nan
    return x, np.nan_to_num(x[:, 0] * x[:, 1], nan=3) + rng.normal(size=n)


@pytest.mark.parametrize("settings", [SHALLOW, DEEP])
def test_forests_predict_what_their_boosters_did_and_as_well_as_scikit_learns(settings):
    x, y = table_with_gaps(4000)
    context = context_of(y)
    trees = grow(Bins.fit(x), context, context.split.folds, settings)
    for number, (_, validation) in enumerate(context.split.folds):
        predicted = trees.forest.predict(x[validation])[:, number]
        np.testing.assert_allclose(predicted, trees.out_of_fold[validation], atol=1e-5)
    train, validation = context.split.folds[0]
    peer = HistGradientBoostingRegressor(max_leaf_nodes=settings.n_leaves).fit(x[train, :4], y[train])
    assert trees.losses[0] < 1.08 * np.mean((peer.predict(x[validation, :4]) - y[validation]) ** 2)
    assert trees.gains[:, :2].min() > 3 * trees.gains[:, 2:].max()


def test_a_leaf_is_its_rows_weighted_mean():
    x = np.tile([[0.0], [0.0], [1.0], [1.0]], (500, 1))
    context = context_of(np.tile([0.0, 4.0, 10.0, 20.0], 500))
    context = replace(context, observations=replace(context.observations, weight=np.tile([3.0, 1.0, 1.0, 4.0], 500)))
    forest = grow(Bins.fit(x), context, context.split.folds, TreeSettings(4, 20, 1.0)).forest
    np.testing.assert_allclose(forest.predict(np.array([[0.49], [0.51]])).mean(1), [1, 18], atol=0.1)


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
        len(grow(Bins.fit(x), replace(context, deadline=deadline), context.split.folds[:1], DEEP).forest.leaves)
        for deadline in (Deadline(0), Deadline())
    ]
    assert sizes[0] == 1 and sizes[1] > 20
