"""Which rows are held out. Nothing here trains."""

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, RepeatedKFold, TimeSeriesSplit

from tailwise import InputError, Regressor, TailwiseWarning
from tailwise._evaluation.experiment import Experiment
from tailwise._training.fit import draw_split
from tailwise._training.prepare import prepare, read_table

pytestmark = pytest.mark.filterwarnings("error::tailwise.TailwiseWarning")


def prepared(X, y, weight=None, groups=None, validation=None, **settings):
    config = Regressor(random_state=0, **settings)._config()
    data = prepare(read_table(X, y, config, weight=weight, groups=groups), config, validation)
    return data, draw_split(data, np.random.default_rng(0))


def table(n, columns=3, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n, columns))).add_prefix("x")
    return X, X.x0.to_numpy() + rng.normal(size=n)


def n_folds_of_each(split, keys):
    return pd.Series(split.val_mask.argmax(0)).groupby(np.asarray(keys)).nunique()


@pytest.mark.parametrize(
    "rows", [np.arange(600) % 300, np.arange(900) % 300, np.random.default_rng(0).choice(300, 300)]
)
@pytest.mark.parametrize("variant", ["plain", "one column of counts", "new ids", "gaps"])
def test_copies_are_held_out_together(rows, variant):
    X, y = table(300, 1 if "one column" in variant else 3)
    y = np.abs(y).round() if "counts" in variant else y
    X = X.where(X < 1) if variant == "gaps" else X
    X = X.iloc[rows].assign(**{"id": np.arange(len(rows))} if variant == "new ids" else {})
    with warnings.catch_warnings(action="ignore"):  # of the id
        _, split = prepared(X, y[rows])
    assert (n_folds_of_each(split, rows) == 1).mean() > 0.99


@pytest.mark.parametrize("variant", ["flags", "shops", "mostly zeros"])
def test_rows_that_coincide_by_chance_are_not_copies(variant):
    rng = np.random.default_rng(0)
    attributes = rng.normal(size=(300, 10))[rng.integers(300, size=1500)]
    X = rng.integers(2, size=(1500, 3)) if variant == "flags" else attributes
    y = rng.poisson((0.1 if variant == "mostly zeros" else 2) * np.exp(X[:, 0] / 2))
    assert prepared(X, y)[0].observations.groups is None


@pytest.mark.parametrize("scale", [1, 1 / 20_000])
def test_every_fold_gets_a_share_of_a_row_that_stands_for_many(scale):
    rng = np.random.default_rng(0)
    level = rng.integers(3, size=20_000)
    cases = pd.DataFrame({"level": level, "y": rng.poisson(1 + level)}).value_counts().reset_index()
    data, split = prepared(cases[["level"]], cases.y, cases["count"] * scale)
    observed = data.observations
    shares = np.bincount(observed.row_ids, observed.weight) / observed.weight.sum()
    np.testing.assert_allclose(shares, cases["count"] / 20_000)
    assert (n_folds_of_each(split, observed.row_ids)[cases["count"] > 100] == 5).all()
    assert data.n_table_rows == len(cases)


def test_survey_weights_leave_rows_whole():
    X, y = table(300)
    weight = np.random.default_rng(0).integers(100, 5000, 300)
    assert prepared(X, y.round(), weight)[0].rows.n == 300
    person = np.arange(900) // 3
    visits = np.random.default_rng(0).poisson(3, 900)
    assert prepared(X.iloc[person], visits, weight[person])[0].rows.n == 900


def dated(n=1000):
    X, y = table(n)
    return X.assign(date=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n) * 37 % 100, "D")), y


def test_by_time_nothing_learns_from_the_rows_that_judge_or_from_later_ones():
    X, y = dated()
    _, split = prepared(X, y, time="date")
    learns = split.train_mask.any(0) | split.in_folds
    assert X.date[learns].max() < X.date[split.val_mask.all(0)].min()
    assert (learns ^ split.val_mask.all(0)).all() and split.refit


def test_by_time_short_groups_stay_whole_and_long_ones_draw_a_warning():
    X, y = dated()
    groups = (X.date.dt.day_of_year + 3 * (np.arange(1000) % 7 == 0)) // 7
    assert (pd.Series(prepared(X, y, groups=groups, time="date")[1].val_mask[0]).groupby(groups).nunique() == 1).all()
    with pytest.warns(TailwiseWarning, match="time alone"):
        prepared(X, y, groups=np.arange(1000) % 7, time="date")


def test_a_time_that_leaves_little_to_train_on_draws_a_warning():
    X, y = table(100)
    with pytest.warns(TailwiseWarning, match="only 5 rows came before"):
        prepared(X.assign(year=2020 + (np.arange(100) >= 5)), y, time="year")


@pytest.mark.parametrize("cv", [KFold(3), GroupKFold(4), RepeatedKFold(n_repeats=2, random_state=0)])
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_members_hold_out_the_users_folds(cv):
    X, y = table(120)
    groups = np.arange(120) % 12
    _, split = prepared(X, y, groups=groups, cv=cv)
    for fold, pair in zip(split.folds, cv.split(X, y, groups), strict=False):
        np.testing.assert_equal(tuple(fold), pair)
    assert split.members_hold_folds and (split.val_mask.any(0)).all() and not split.refit


def test_many_folds_are_merged_and_other_splits_give_their_last():
    X, y = table(120)
    assert [len(fold.validation) for fold in prepared(X, y, cv=LeaveOneOut())[1].folds] == [24] * 5
    _, split = prepared(X, y, cv=TimeSeriesSplit(5, gap=4))
    np.testing.assert_equal(tuple(split.members[0]), (np.arange(96), np.arange(100, 120)))
    assert split.refit and not split.in_folds[96:].any()


def test_positions_count_rows_of_no_weight_too():
    X, y = table(120)
    data, split = prepared(X, y, np.arange(120) >= 10, cv=[(np.arange(100), np.arange(100, 120))])
    assert data.observations.row_ids[split.members[0].validation].tolist() == list(range(100, 120))


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"cv": [([0, 1, 2], [2, 3])]}, "position 2 is on both sides"),
        ({"cv": [([0], [5000])]}, "cannot split 1,000 rows"),
        ({"cv": []}, "no split"),
        ({"cv": "five"}, "scikit-learn splitter"),
        ({"cv": GroupKFold()}, "groups"),
        ({"cv": 3, "time": "date"}, "Give one"),
        ({"cv": 3, "validation": dated(20)}, "validation rows"),
        ({"time": "dat"}, "Did you mean 'date'"),
        ({"time": "quarter"}, "read as a category"),
        ({"time": "late"}, r"1 row is empty \(first: row 1"),
        ({"time_limit": 0}, "positive number of seconds"),
        ({"time_limit": 5, "checkpoint": "folder"}, "takes no checkpoint"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(settings, reason):
    X, y = dated()
    with pytest.raises(InputError, match=reason):
        prepared(X.assign(quarter=["Q1", "Q2"] * 500, late=X.date.shift()), y, **settings)


def two_heaps(n, share, seed=0):
    rng = np.random.default_rng(seed)
    is_high = rng.random(n) < share
    return table(n, seed=seed)[0], 10 * is_high + rng.normal(size=n), 1 + 8 * is_high


def test_validation_rows_end_up_weighted_as_the_training_rows_are():
    def mean(validation):
        observed = prepared(*two_heaps(1000, 0.5), validation=validation)[0].observations[1000:]
        return np.average(observed.y, weights=observed.weight)

    assert mean(two_heaps(1000, 0.5, 1)) == pytest.approx(9, abs=0.3)
    assert mean(two_heaps(1000, 0.9, 1)[:2]) == pytest.approx(9, abs=0.3)
    with pytest.warns(TailwiseWarning, match="validation rows have none"):
        assert mean(two_heaps(1000, 0.5, 1)[:2]) == pytest.approx(9, abs=0.4)


def test_validation_rows_on_another_scale_draw_a_warning():
    X, y = table(200)
    prepared(X, y, validation=table(15, seed=1))
    for raw in (X + 50, X * 30, X / 100):
        with pytest.warns(TailwiseWarning, match="another scale.*transform_input"):
            prepared(X, y, validation=(raw, y))


def shares(X, y, weight=None, **settings):
    estimator = Regressor(**settings)
    experiment = Experiment(estimator, read_table(X, y, estimator._config(), weight=weight, groups=None), *[None] * 3)
    return [experiment.shares(0, repeat) for repeat in range(2)]


def test_compare_tests_on_rows_that_are_new_to_its_fits():
    X, y = dated()
    (train, test), (earlier_train, earlier_test) = shares(X, y, time="date")
    assert X.date[train > 0].max() < X.date[test > 0].min()
    assert X.date[earlier_train > 0].max() < X.date[earlier_test > 0].min()
    assert X.date[earlier_test > 0].max() < X.date[test > 0].min()
    assert [test.argmax() for _, test in shares(X, y, cv=KFold(4))] == [750, 500]
    rows = np.arange(2000) % 1000
    _, test = shares(X.iloc[rows], y[rows])[0]
    assert (test[:1000] == test[1000:]).all() and test.mean() == 0.2
    train, test = shares([[0], [0], [1], [1]], [0, 1, 0, 1], [900, 100, 400, 600])[0]
    np.testing.assert_allclose([train, test], [[0.8] * 4, [0.2] * 4], atol=0.08)
