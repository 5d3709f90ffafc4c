"""The one place that reads scikit-learn's private view of its boosted trees."""

import numpy as np
import sklearn
from sklearn.ensemble import HistGradientBoostingRegressor

from tailwise._encoders.table.forest import Forest
from tailwise._utils import InputError
from tailwise._utils.deadline import Deadline


class Booster(HistGradientBoostingRegressor):
    """One that stops early at a deadline too."""

    deadline = Deadline()

    def _should_stop(self, scores: list[float]) -> bool:
        return not self.deadline.left or bool(super()._should_stop(scores))

    def _bin_data(self, X: np.ndarray, *weights: object, **options: object) -> np.ndarray:
        # Newer versions pass the weights, and then take ten times as long to cut the bins as to grow the trees.
        return super()._bin_data(X, *(None for _ in weights), **options)


def as_forest(booster: HistGradientBoostingRegressor, x: np.ndarray, n_leaves: int) -> tuple[Forest, np.ndarray]:
    """The trees as arrays, and each feature's total gain. They must predict the rows `x` as the booster does."""
    try:
        forest, gain = _read(booster, np.uint8 if n_leaves <= 8 else np.uint32, n_leaves)
        if np.allclose(forest.predict(x)[:, 0], booster.predict(x), rtol=1e-4, atol=1e-4):
            return forest, gain
    except (AttributeError, LookupError, TypeError, ValueError):
        pass
    raise InputError(
        f"scikit-learn {sklearn.__version__} stores its trees in a way that this tailwise cannot read. "
        "Upgrade tailwise, or install an earlier scikit-learn."
    )


def _read(booster: HistGradientBoostingRegressor, mask: type, n_leaves: int) -> tuple[Forest, np.ndarray]:
    trees = [predictor.nodes for (predictor,) in booster._predictors]
    nodes = np.concatenate(trees)
    sizes = [len(tree) for tree in trees]
    tree = np.repeat(np.arange(len(trees)), sizes)
    root = np.repeat(np.cumsum([0, *sizes[:-1]]), sizes)
    is_leaf = nodes["is_leaf"].astype(bool)
    # Nodes are stored depth first, so the leaves on a split's left lie between it and its right child.
    before = np.cumsum(is_leaf) - is_leaf
    first, end = before - before[root], before[root + nodes["right"]] - before[root]
    leaves = np.zeros((len(trees), n_leaves), np.float32)
    leaves[tree[is_leaf], first[is_leaf]] = nodes["value"][is_leaf]
    leaves[0] += booster._baseline_prediction.item()
    splits = nodes[~is_leaf]
    forest = Forest(
        tree[~is_leaf].astype(np.int32),
        splits["feature_idx"].astype(np.int32),
        splits["num_threshold"].copy(),
        splits["missing_go_to_left"].astype(bool),
        ((1 << end) - (1 << first))[~is_leaf].astype(mask),
        leaves,
        [0],
    )
    return forest, np.bincount(splits["feature_idx"], splits["gain"], booster.n_features_in_)
