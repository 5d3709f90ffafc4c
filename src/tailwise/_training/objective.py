"""A recipe's whole loss: its family, weights, heads and regularisers."""

from collections.abc import Callable

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._methods.families.base import Labels, Window
from tailwise._methods.families.location_scale import log_error
from tailwise._methods.families.windows import encode_windows
from tailwise._methods.part import Recipe
from tailwise._methods.rebalancing.base import RegulariserSetting
from tailwise._methods.rebalancing.heads import expert_weights
from tailwise._methods.rebalancing.weights import SquareRootInverse
from tailwise._utils import ProcessGroup

BatchTargets = dict[str, Tensor]
"""What `Objective.targets` gives, for some rows."""


class Objective:
    def __init__(
        self,
        recipe: Recipe,
        target: TargetStats,
        train: Observations,
        processes: ProcessGroup | None = None,
        n_epochs: float = 10,
    ) -> None:
        """The labels' frequencies come from the rows in `train`."""
        self._recipe = recipe
        self._target = target
        tables = [] if recipe.weighting is None else [recipe.weighting.table(train)]
        self._tables = recipe.heads.tables(train) or tables
        # Experts are there for common and rare rows alike, so their vote is judged halfway between the two.
        self._judges = [SquareRootInverse().table(train)] if recipe.heads.experts_differ else tables
        if not recipe.conventions.weighs_checks:
            self._judges = []
        self.min_progress = recipe.heads.min_progress
        self.state = dict[str, Tensor]()
        setting = RegulariserSetting(target, self.state, processes or ProcessGroup(), recipe.conventions, n_epochs)
        self._regularisers = [one.start(setting) for one in recipe.regularisers]

    def targets(self, observations: Observations) -> BatchTargets:
        """Everything that the loss needs of each row, with rows on the first axis."""
        target = self._target
        y = observations.y
        weight = observations.weight
        arrays = {
            "y": self._recipe.family.encode(observations, target),
            "standard": target.plain(y),
            "weight": np.column_stack([weight * table(y) for table in self._tables] or [weight]).astype(np.float32),
            "judge": np.prod([weight, *(table(y) for table in self._judges)], axis=0).astype(np.float32),
        }
        if observations.exposure is not None:
            arrays["log_exposure"] = np.log(observations.exposure / target.exposure_unit).astype(arrays["y"].dtype)
        if not observations.is_fully_observed:
            arrays["least"], arrays["most"] = map(target.plain, observations.ends)
        if target.spikes:
            arrays["spike"] = pd.Index(target.spikes).get_indexer(y)
        if self._regularisers:
            arrays["bin"] = target.histogram.bin(y)
        windows = encode_windows(self._recipe.family, observations, target)
        parts = {f"{name}.{field}": x for name, window in windows.items() for field, x in window._asdict().items()}
        return {name: torch.from_numpy(array) for name, array in arrays.items()} | parts

    def loss(
        self,
        features: Tensor,
        head: Callable[[Tensor], Tensor],
        targets: BatchTargets,
        train_mask: Tensor,
        progress: float,
    ) -> Tensor:
        """Summed over members. `train_mask` is (members, rows)."""
        total: Tensor | float = 0.0
        for regularise in self._regularisers:
            features, penalty = regularise(features, targets["standard"], targets["bin"], train_mask, progress)
            total = total + penalty
        raw = head(features).to(targets["y"].dtype)
        labels = as_labels(targets, train_mask[:, None])
        weight = targets["weight"].T * train_mask[:, None]
        by_head = (self._recipe.family.loss(raw, labels, self._target) * weight).mean(2)
        first, other = self._recipe.heads.shares(progress)
        if first == other == 1:
            return total + by_head.sum()
        return total + (first * by_head[:, 0].sum() + other * by_head[:, 1:].sum())

    def score(self, raw: Tensor, targets: BatchTargets) -> Tensor:
        """(3, rows): the weighted scores and errors, each a mean over the members, and the weights."""
        family = self._recipe.family
        target = self._target
        heads = self._recipe.heads
        locations = family.location(raw.double(), targets.get("log_exposure"), target)
        locations = (locations - target.plain.centre) / target.plain.scale
        vote = (locations * expert_weights(heads.rule, locations, family.log_scale(raw), targets["standard"])).sum(-2)
        nearest = targets["standard"]
        if "least" in targets:  # how far a point lies past the last follow-up is not learned, and says nothing
            vote = vote.clamp(max=(target.plain.high - target.plain.centre) / target.plain.scale)
            nearest = vote.clamp(targets["least"].double(), targets["most"].double())
        scores = errors = (vote - nearest).abs().float().mean(0)
        if not heads.experts_differ:
            scores = family.score(raw.to(targets["y"].dtype), as_labels(targets), target).mean((0, 1))
        return torch.stack([(terms * targets["judge"]).double() for terms in (scores, errors, 1)])

    def winners(self, raw: Tensor) -> Tensor:
        """The expert with the smallest scale, as (members, rows)."""
        log_scales = self._recipe.family.log_scale(raw)
        assert log_scales is not None
        return log_scales.argmin(-2)

    def in_nats(self, mean_score: float) -> float:
        return (log_error if self._recipe.heads.experts_differ else self._recipe.family.in_nats)(mean_score)


def as_labels(targets: BatchTargets, train_mask: Tensor | None = None) -> Labels:
    window, entry = (
        Window(*(targets[f"{name}.{field}"] for field in Window._fields)) if f"{name}.applies" in targets else None
        for name in ("window", "entry")
    )
    return Labels(targets["y"], targets.get("log_exposure"), window, train_mask, targets.get("spike"), entry)
