"""One fit's rows, read and checked."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from tailwise._data.columns.schema import Rows, Schema
from tailwise._data.constraints import Constraint
from tailwise._data.hashing import digest
from tailwise._data.observations import Observations
from tailwise._data.splitters import Fold
from tailwise._data.stretches import Stretches
from tailwise._data.target.irregular import winsorising_limits
from tailwise._data.target.stats import TargetStats
from tailwise._encoders.media.backbone import FinetuneSchedule
from tailwise._encoders.media.choice import BackboneChoice
from tailwise._methods.part import Part
from tailwise._methods.recipe import assemble
from tailwise._model.config import FitConfig
from tailwise._training.streaming.spool import Spool
from tailwise._utils import ProcessGroup


@dataclass(frozen=True)
class FitData:
    config: FitConfig
    schema: Schema
    rows: Rows
    observations: Observations
    n_train: int
    """How many of the rows are training rows. Given validation rows follow them."""
    target_name: str
    target: TargetStats
    parts: list[Part]
    choices: dict[str, BackboneChoice]
    device: torch.device
    processes: ProcessGroup
    seed: int
    unit: int
    """How many consecutive rows come from one row of the table."""
    spool: Spool | None = None
    """Every row of a table too large for memory. `rows` is then an even sample of it."""
    checkpoint_prefix: Path | None = None
    time: str | None = None
    """The name of the column of times."""
    given_folds: list[Fold] | None = None
    """From `cv`."""
    constraints: tuple[Constraint, ...] = ()
    stretches: Stretches | None = None
    """Of a series that the rows turned out to be. They are the groups of `observations`."""

    @property
    def n_all_rows(self) -> int:
        return self.n_train if self.spool is None else self.spool.n_rows

    @property
    def n_table_rows(self) -> int:
        """The user's rows that are in use, whole, as pixels or in pieces."""
        return len(np.unique(self.observations.row_ids[: self.n_train])) if self.spool is None else self.spool.n_rows

    @property
    def finetune(self) -> FinetuneSchedule | None:
        """The longest schedule among the backbones that train."""
        tuned = [choice.finetune_schedule for choice in self.choices.values() if choice.finetune_schedule is not None]
        return max(tuned, key=lambda schedule: schedule.epochs, default=None)

    @property
    def frozen(self) -> "FitData | None":
        """The same fit with no pretrained backbone fine-tuned, or None if it is this one."""
        tuned = {name: one for name, one in self.choices.items() if one.finetune and one.backbone.pretrained}
        choices = self.choices | {name: replace(one, finetune=0) for name, one in tuned.items()}
        return replace(self, choices=choices, checkpoint_prefix=None) if tuned else None

    @property
    def mean_label(self) -> float:
        """Over every training row."""
        if self.target.follow_up is not None:
            return self.target.plain.centre
        train = self.observations[: self.n_train]
        return float(np.average(train.y, weights=train.weight)) if self.spool is None else self.spool.mean_label

    @cached_property
    def _exposure_is_constant(self) -> bool:
        return self.observations.exposure is None or (self.observations.exposure == self.target.exposure_unit).all()

    def with_varying_exposure(self, observations: Observations) -> Observations:
        """An exposure that never varies trains exactly as none does."""
        return replace(observations, exposure=None) if self._exposure_is_constant else observations

    @cached_property
    def _limits(self) -> np.ndarray:
        """Of the labels, then of their rates."""
        train = self.with_varying_exposure(self.observations[: self.n_train])
        return np.array([winsorising_limits(train.y / x) for x in (1, 1 if train.exposure is None else train.exposure)])

    def for_training(self, observations: Observations) -> Observations:
        """The learners of a pool see a lone extreme label pulled in. The pool sees it whole, and gives it a tail."""
        observations = self.with_varying_exposure(observations)
        recipe = assemble(self.parts)
        if not recipe.is_pooled:
            return observations
        exposure = 1 if observations.exposure is None else observations.exposure
        (low, high), (least_rate, most_rate) = self._limits
        limits = (np.minimum(low, least_rate * exposure), np.maximum(high, most_rate * exposure))
        y = observations.y.clip(*(np.round(limits) if self.target.kind == "count" else limits))
        return observations.with_exact(y)

    def digest(self, *more: object) -> str:
        """Of the rows and of every setting but the method and the seed."""
        values = {name: x[:: self.unit] if x.dtype == object else x for name, x in self.rows.values.items()}
        rows = (values, self.observations.arrays(), self.n_train, self.given_folds, self.spool and self.spool.digest)
        return digest(
            rows,
            self.schema,
            self.target,
            self.choices,
            self.constraints,
            self.config.n_members,
            self.config.effort,
            *more,
        )
