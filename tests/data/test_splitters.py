import numpy as np
import pandas as pd
import pytest

from tailwise import InputError
from tailwise._data.observations import Observations
from tailwise._data.splitters import Fold, Split, k_fold
from tailwise._encoders.base import EncoderContext
from tailwise._encoders.ridge import Ridge
from tailwise._encoders.table import boosting
from tailwise._encoders.table.level_means import level_means

RNG = np.random.default_rng(0)


def test_folds_keep_groups_together_and_use_every_row():
    groups = RNG.integers(40, size=500)
    split = Split.by_folds(500, list(k_fold(Observations.of(RNG.normal(size=500), groups=groups), RNG)), 5)
    assert (pd.Series(split.val_mask.argmax(0)).groupby(groups).nunique() == 1).all()
    assert (split.val_mask.sum(0) == 1).all() and (split.train_mask.sum(0) == 4).all()
    assert np.ptp(split.val_mask.sum(1)) < 20
    with pytest.raises(InputError, match="at least two groups"):
        list(k_fold(Observations.of(np.zeros(20), groups=np.zeros(20)), RNG))


@pytest.mark.parametrize("n", [50, 503, 4000])
def test_every_fold_gets_its_share_of_the_largest_labels(n):
    y = RNG.lognormal(size=n)
    folds = list(k_fold(Observations.of(y), RNG))
    assert [np.isin(y.argsort()[-5:], validation).sum() for _, validation in folds] == [1] * 5
    assert np.ptp([len(validation) for _, validation in folds]) <= 1


def test_held_out_rows_judge_every_member_and_teach_no_encoder():
    split = Split.by_holdout(Observations.of(np.arange(30.0)), Fold(np.arange(20), np.arange(20, 30)), 3, RNG)
    assert split.train_mask[:, :20].all() and split.val_mask[:, 20:].all()
    assert not (split.train_mask & split.val_mask).any() and list(split.in_folds) == [True] * 20 + [False] * 10


@pytest.mark.parametrize("learner", ["trees", "ridge", "level means"])
def test_an_out_of_fold_input_owes_nothing_to_rows_outside_the_fold(learner):
    """The folds run forward in time, so the last rows are on neither side of the first."""
    rng = np.random.default_rng(0)
    codes = rng.integers(4, size=600)
    folds = [Fold(np.arange(200), np.arange(200, 400)), Fold(np.arange(400), np.arange(400, 600))]

    def first_fold(y):
        split = Split(600, folds, folds)
        context = EncoderContext(Observations.of(y), split, None, 1, np.random.default_rng(0), None, None, {})
        x = np.eye(4)[codes]
        if learner == "trees":
            return boosting.cross_fit(x, boosting.Bins.fit(x), context, boosting.SHALLOW)[1][200:400]
        return (Ridge.cross_fit(x, context) if learner == "ridge" else level_means([codes], [4], context)[0])[1][
            200:400
        ]

    y = codes - 1.5 + 0.1 * rng.normal(size=600)
    np.testing.assert_allclose(first_fold(y - (np.arange(600) >= 400) * (codes == 0)), first_fold(y), atol=0.05)


def test_a_rare_levels_mean_is_freed_of_another_categorys_effects():
    rng = np.random.default_rng(0)
    shop, item = rng.integers(200, size=2000), rng.integers(50, size=2000)
    of_shop = rng.normal(size=200)
    observations = Observations.of(of_shop[shop] + 3 * rng.normal(size=50)[item] + 0.1 * rng.normal(size=2000))
    split = Split.by_folds(2000, list(k_fold(observations, rng)), 5)
    context = EncoderContext(observations, split, None, 1, rng, None, None, {})
    alone, together = level_means([shop], [200], context)[0], level_means([shop, item], [200, 50], context)[0]
    assert np.std(together[1] - of_shop[shop]) < 0.25 * np.std(alone[1] - of_shop[shop])
