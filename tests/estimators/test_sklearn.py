import pickle
import random

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from tables import BRIEF, QUICK, counts, noisy_line

from tailwise import CountRegressor, Regressor

pytestmark = pytest.mark.filterwarnings("ignore::tailwise.TailwiseWarning")

EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{form}_data": "a repeated row can fall in two batches, and a weighted one "
    "cannot, so the two fits agree only statistically"
    for form in ("dense", "sparse")
}


@parametrize_with_checks(
    [
        CountRegressor("poisson+training(epochs=12)", effort="low", n_members=2),
        Regressor("auto+training(epochs=12)", effort="low", n_members=2),
    ],
    expected_failed_checks=lambda model: {} if isinstance(model, CountRegressor) else EXPECTED_FAILURES,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_model_selection_prefers_the_better_model():
    X, y = noisy_line(400)
    methods = ["l1+training(epochs=0.01)", "l1"]
    assert GridSearchCV(Regressor(**QUICK), {"method": methods}, cv=2).fit(X, y).best_params_ == {"method": "l1"}
    pipeline = make_pipeline(StandardScaler(), Regressor(**QUICK))
    assert cross_val_score(pipeline, X[["a", "b"]], y, cv=2).min() > 0.7


def test_a_column_with_a_role_travels_through_cross_validation():
    X, y = counts(400)
    X["years"] = np.random.default_rng(0).integers(1, 5, len(y))
    assert cross_val_score(CountRegressor(exposure="years", **QUICK), X, y * X["years"], cv=2).min() > 0.5


def test_clone_and_pickle():
    X, y = counts(100)
    model = CountRegressor("auto" + BRIEF, **QUICK).fit(X, y)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), model.predict(X))
    np.testing.assert_array_equal(clone(model).fit(X, y).predict(X), model.predict(X))
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize("seed", [0, None])
def test_global_random_state_is_left_alone(seed):
    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    X, y = noisy_line(100)
    before = states()
    Regressor("auto" + BRIEF, random_state=seed).fit(X, y).predict_total(X)
    assert states() == before


def test_another_seed_gives_another_fit():
    X, y = noisy_line(100)
    first, second = (Regressor("auto" + BRIEF, random_state=seed).fit(X, y).predict(X) for seed in (0, 1))
    assert not np.allclose(first, second)
