"""A forest as the attributes of ONNX's tree ensemble."""

from typing import Any

import numpy as np

from tailwise._encoders.table.forest import Forest


def tree_attributes(forest: Forest, onnx: Any) -> dict[str, Any]:
    """Splits are stored depth first, and each one's mask says where its left leaves end."""
    nodes: list[tuple[int, int, int, float, bool, int, int, str]] = []
    leaves: list[tuple[int, int, float]] = []
    for tree, values in enumerate(forest.leaves):
        own = np.flatnonzero(forest.tree == tree)
        splits = iter(own)
        waiting = [(0, len(own) + 1)]
        number = 0
        while waiting:
            first, end = waiting.pop()
            if end - first == 1:
                nodes.append((tree, number, 0, 0.0, False, 0, 0, "LEAF"))
                leaves.append((tree, number, values[first] / len(forest.first_trees)))
            else:
                middle = int(forest.left_leaves[split := next(splits)]).bit_length()
                rule = (forest.feature[split], forest.threshold[split], forest.missing_left[split])
                nodes.append((tree, number, *rule, number + 1, number + 2 * (middle - first), "BRANCH_LEQ"))
                waiting += [(middle, end), (first, middle)]
            number += 1
    names = (
        "treeids",
        "nodeids",
        "featureids",
        "values_as_tensor",
        "missing_value_tracks_true",
        "truenodeids",
        "falsenodeids",
        "modes",
    )
    columns = {f"nodes_{name}": own for name, own in zip(names, zip(*nodes, strict=True), strict=True)}
    columns |= dict(
        zip(("target_treeids", "target_nodeids", "target_weights_as_tensor"), zip(*leaves, strict=True), strict=True)
    )

    def attribute(name: str, values: tuple[Any, ...]) -> Any:
        if name.endswith("tensor"):
            return onnx.numpy_helper.from_array(np.array(values, float))
        return list(values if name.endswith("modes") else map(int, values))

    return {name: attribute(name, values) for name, values in columns.items()} | {
        "n_targets": 1,
        "target_ids": [0] * len(leaves),
    }
