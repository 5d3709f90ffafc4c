import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

from tailwise import InputError
from tailwise._encoders.table.forest import Forest
from tailwise._encoders.table.sklearn_trees import as_forest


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
