"""A forest as the attributes of ONNX's tree ensemble."""

from itertools import pairwise
from typing import Any

import numpy as np

from tailwise._encoders.table.deep_forest import DeepForest
from tailwise._encoders.table.forest import Forest

_NODE_FIELDS = ["treeids", "nodeids", "featureids", "values_as_tensor", "missing_value_tracks_true"]
_NODE_FIELDS += ["truenodeids", "falsenodeids", "modes"]
_LEAF_FIELDS = ["treeids", "nodeids", "weights_as_tensor"]
Node = tuple[int, int, int, float, bool, int, int, str]
Leaf = tuple[int, int, float]


def _of_deep_forest(forest: DeepForest) -> tuple[list[Node], list[Leaf]]:
    nodes: list[Node] = []
    leaves: list[Leaf] = []
    for tree, (first, end) in enumerate(pairwise([*forest.roots.ravel(), len(forest.skip)])):
        fields = (x[first:end].tolist() for x in (forest.feature, forest.value, forest.skip))
        for number, (feature, value, skip) in enumerate(zip(*fields, strict=True)):
            if skip:
                nodes.append((tree, number, feature, value, False, number + 1, number + skip, "BRANCH_LEQ"))
            else:
                nodes.append((tree, number, 0, 0.0, False, 0, 0, "LEAF"))
                leaves.append((tree, number, value / forest.roots.size))
    return nodes, leaves


def _of_forest(forest: Forest) -> tuple[list[Node], list[Leaf]]:
    """Splits are stored depth first, and each one's mask says where its left leaves end."""
    nodes: list[Node] = []
    leaves: list[Leaf] = []
    for tree, values in enumerate(forest.leaves):
        of_tree = np.flatnonzero(forest.tree == tree)
        splits = iter(of_tree)
        waiting = [(0, len(of_tree) + 1)]
        number = 0
        while waiting:
            first, end = waiting.pop()
            if end - first == 1:
                nodes.append((tree, number, 0, 0.0, False, 0, 0, "LEAF"))
                leaves.append((tree, number, values[first] / len(forest.first_trees)))
            else:
                split = next(splits)
                middle = int(forest.left_leaves[split]).bit_length()
                rule = (forest.feature[split], forest.threshold[split], forest.missing_left[split])
                nodes.append((tree, number, *rule, number + 1, number + 2 * (middle - first), "BRANCH_LEQ"))
                waiting += [(middle, end), (first, middle)]
            number += 1
    return nodes, leaves


def tree_attributes(forest: Forest | DeepForest, onnx: Any) -> dict[str, Any]:
    nodes, leaves = _of_deep_forest(forest) if isinstance(forest, DeepForest) else _of_forest(forest)
    attributes: dict[str, Any] = {"n_targets": 1, "target_ids": [0] * len(leaves)}
    for prefix, names, rows in (("nodes", _NODE_FIELDS, nodes), ("target", _LEAF_FIELDS, leaves)):
        for name, column in zip(names, zip(*rows, strict=True), strict=True):
            is_tensor = name.endswith("tensor")
            entries = list(column if name == "modes" else map(float if is_tensor else int, column))
            attributes[f"{prefix}_{name}"] = onnx.numpy_helper.from_array(np.array(entries)) if is_tensor else entries
    return attributes
