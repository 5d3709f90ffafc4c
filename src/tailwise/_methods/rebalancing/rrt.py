"""Regressor re-training: learn the features without weights, then a fresh head with them."""

from dataclasses import dataclass

from tailwise._methods.part import Part, Recipe
from tailwise._methods.rebalancing.weights import SquareRootInverse


@dataclass(frozen=True)
class RRT(Part):
    def apply(self, recipe: Recipe) -> None:
        if recipe.weighting is None:
            SquareRootInverse().apply(recipe)
        recipe.retrain_head = True
