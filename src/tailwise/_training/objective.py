"""A recipe's whole loss: its family, weights, heads and regularisers."""

import numpy as np
import torch
from torch import Tensor

from tailwise._data.target.stats import Target
from tailwise._methods.families.base import Labels
from tailwise._methods.families.location_scale import log_error
from tailwise._methods.part import Recipe
from tailwise._methods.rebalancing.heads import ballot
from tailwise._methods.rebalancing.weights import SquareRootInverse
from tailwise._model.network import Head
from tailwise._utils.processes import Team

Batch = dict[str, Tensor]
"""What `Objective.labels` gives, for some rows."""


class Objective:
    def __init__(
        self, recipe: Recipe, target: Target, y: np.ndarray, weight: np.ndarray, team: Team | None = None
    ) -> None:
        """`y` and `weight` are the training rows', from which the frequencies come."""
        self._recipe, self._target = recipe, target
        own = [] if recipe.weighting is None else [recipe.weighting.table(y, weight)]
        self._tables = recipe.heads.tables(y, weight) or own
        # Experts are there for common and rare rows alike, so their vote is judged halfway between the two.
        self._judges = [SquareRootInverse().table(y, weight)] if recipe.heads.experts_differ else own
        self.ripe_at, self.state = recipe.heads.ripe_at, dict[str, Tensor]()
        self._regularisers = [
            regulariser.start(target, self.state, team or Team()) for regulariser in recipe.regularisers
        ]

    def labels(self, y: np.ndarray, exposure: np.ndarray | None, weight: np.ndarray) -> Batch:
        """Everything that the loss needs of each row, with rows on the first axis."""
        target = self._target
        arrays = {
            "y": self._recipe.family.encode(y, exposure, target),
            "standard": target.plain(y),
            "weight": np.column_stack([weight * table(y) for table in self._tables] or [weight]).astype(np.float32),
            "judge": np.prod([weight, *(table(y) for table in self._judges)], axis=0).astype(np.float32),
        }
        if exposure is not None:
            arrays["log_exposure"] = np.log(exposure / target.exposure_unit).astype(arrays["y"].dtype)
        if target.bounds != [None, None]:
            arrays["at_bound"] = (y == target.bounds[1]).astype(np.float32) - (y == target.bounds[0])
        if self._regularisers:
            arrays["bin"] = target.histogram.bin(y)
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def loss(self, features: Tensor, head: Head, batch: Batch, trains: Tensor, progress: float) -> Tensor:
        """Summed over members. `trains` is (members, rows)."""
        total: Tensor | float = 0.0
        for regularise in self._regularisers:
            features, penalty = regularise(features, batch["standard"], batch["bin"], trains, progress)
            total = total + penalty
        raw, labels = head(features).to(batch["y"].dtype), as_labels(batch, trains[:, None])
        by_head = (self._recipe.family.loss(raw, labels, self._target) * (batch["weight"].T * trains[:, None])).mean(2)
        first, other = self._recipe.heads.shares(progress)
        return total + (
            by_head.sum() if first == other == 1 else first * by_head[:, 0].sum() + other * by_head[:, 1:].sum()
        )

    def score(self, raw: Tensor, batch: Batch) -> Tensor:
        """The weighted sums of the rows' scores, of their errors and of 1, each a mean over the members."""
        family, target, heads = self._recipe.family, self._target, self._recipe.heads
        places = family.location(raw.double(), batch.get("log_exposure"), target)
        places = (places - target.plain.centre) / target.plain.scale
        vote = (places * ballot(heads.rule, places, family.doubt(raw), batch["standard"])).sum(-2)
        scores = errors = (vote - batch["standard"]).abs().float().mean(0)
        if not heads.experts_differ:
            scores = family.score(raw.to(batch["y"].dtype), as_labels(batch), target).mean((0, 1))
        return torch.stack([(terms * batch["judge"]).sum().double() for terms in (scores, errors, 1)])

    def in_nats(self, mean_score: float) -> float:
        return (log_error if self._recipe.heads.experts_differ else self._recipe.family.in_nats)(mean_score)


def as_labels(batch: Batch, trains: Tensor | None = None) -> Labels:
    return Labels(batch["y"], batch.get("log_exposure"), batch.get("at_bound"), trains)
