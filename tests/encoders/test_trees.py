import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

from tailwise._encoders.table.boosting import as_forest
from tailwise._encoders.table.forest import Forest


@pytest.mark.parametrize(("n_leaves", "mask"), [(6, np.uint8), (32, np.uint32)])
def test_forests_predict_what_their_boosters_do(n_leaves, mask):
    rng = np.random.default_rng(0)
    x, fresh = np.where(rng.random((2, 1500, 5)) < 0.1, np.nan, rng.normal(size=(2, 1500, 5)).round(1))
    y = np.nan_to_num(x[:, 0] * x[:, 1], nan=3) + rng.normal(size=1500)
    boosters = [HistGradientBoostingRegressor(max_leaf_nodes=n_leaves, max_iter=n).fit(x, y) for n in (1, 150, 40)]
    forest = Forest.together([as_forest(booster, mask, n_leaves)[0] for booster in boosters])
    np.testing.assert_allclose(forest.predict(fresh).T, [booster.predict(fresh) for booster in boosters], atol=1e-5)
