"""A fitted model: all that is saved, and all that prediction needs."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from tailwise._compiled.tracing import Program
from tailwise._data.columns.schema import Rows, Schema
from tailwise._data.target.stats import TargetStats
from tailwise._encoders.base import Encoder, Inputs
from tailwise._encoders.table.arrays import ArrayOps
from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise._methods import names
from tailwise._methods.families.adaptive import Adaptive
from tailwise._methods.families.base import Point
from tailwise._methods.families.calibration import Recalibration
from tailwise._methods.part import Recipe
from tailwise._methods.recipe import assemble, name_of
from tailwise._model.architecture import Architecture
from tailwise._model.conformal import Conformal
from tailwise._model.experts import RECIPE, Experts, joined
from tailwise._model.groups import GroupTotals
from tailwise._model.held_out import HeldOut
from tailwise._model.history import History
from tailwise._model.novelty import Novelty
from tailwise._model.output import EnsembleOutput
from tailwise._model.pool import Pool
from tailwise._model.profile import Profile
from tailwise._model.rare_focus import FocusRule
from tailwise._model.totals import Totals
from tailwise._model.trained_network import TrainedNetwork
from tailwise._utils import ProgressCallback, silent

CHUNK_SIZE = 2048
_ROWS_PER_PASS = 256  # whose layers stay in a core's cache


@dataclass(frozen=True)
class Model:
    schema: Schema
    target_name: str
    target: TargetStats
    method: str
    """Every part with every option, so that a later release's defaults cannot change this model."""
    point: Point
    n_rows: int
    n_members: int
    architecture: Architecture
    encoders: list[Encoder]
    weights: dict[str, np.ndarray]
    histories: list[History]
    spread: Recalibration = field(default_factory=Recalibration)
    held_out: HeldOut = field(default_factory=HeldOut)
    novelty: Novelty | None = None
    conformal: Conformal | None = None
    focus_rule: FocusRule = field(default_factory=FocusRule)
    usual_values: dict[str, float] = field(default_factory=dict)
    """What `ood_score` reads in place of these columns. To come later than the training rows is not strange."""
    pool: Pool | None = None
    experts: Experts | None = None
    profile: Profile | None = None
    n_since_update: float | None = None
    """After an update, it stands in for `n_effective` in the error of the labels' overall mean."""

    def __getstate__(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self)}  # without what is cached

    @cached_property
    def recipe(self) -> Recipe:
        return assemble(names.parse_all(self.method))

    @property
    def n_effective(self) -> float:
        """How many independent rows would tell the labels' mean as well as the training rows do."""
        return self.n_rows if self.pool is None else self.pool.n_effective

    @property
    def n_for_mean(self) -> float:
        return self.n_since_update or self.n_effective

    @property
    def short_method(self) -> str:
        return name_of(names.parse_all(self.method))

    @cached_property
    def _network(self) -> TrainedNetwork:
        return TrainedNetwork.of(self.encoders, self.architecture, self.weights, self.n_members, self.recipe)

    @cached_property
    def _experts(self) -> TrainedNetwork | None:
        if self.experts is None:
            return None
        return TrainedNetwork.of(self.encoders, self.experts.architecture, self.experts.weights, self.n_members, RECIPE)

    def _unpooled(self, inputs: Inputs) -> np.ndarray:
        raw = self._network(inputs)
        return raw if self._experts is None else joined(raw, self._experts(inputs))

    def check(self) -> None:
        """Run one row through, so that a model whose parts do not fit together fails when it is opened."""
        for one in (self,) if self.experts is None else (self, self.experts):
            if one.architecture.depth > len(one.weights) or not all(np.isfinite(x).all() for x in one.weights.values()):
                raise ValueError("some weights are missing or not finite")
        if (self.experts is not None) != (self.pool is not None and self.pool.has_experts):
            raise ValueError("its pool does not fit its learners")
        rows = self.blank_row()
        output = self.output(rows)
        answers = [self.ood_score(rows, output), output.distribution.median()]
        if self.conformal is not None and self.conformal.anchors is not None:
            answers += self.conformal.anchors(output.distribution)
        if not np.isfinite(answers).all():
            raise ValueError("it predicts nothing")

    def blank_row(self) -> Rows:
        values = {column.name: np.zeros(1, int if column.kind == "category" else float) for column in self.schema.used}
        values |= {name: zeros for encoder in self.encoders for name, zeros in encoder.blank().items()}
        return Rows(1, values if self.schema.exposure is None else values | {self.schema.exposure: np.ones(1)})

    def read(self, rows: Rows, device: Any, on_progress: ProgressCallback = silent) -> Rows:
        """With texts and files as numbers, which is how the other methods take them."""
        for encoder in self.encoders:
            rows = encoder.read(rows, device, on_progress)
        return rows

    def output(self, rows: Rows) -> EnsembleOutput:
        chunks = (rows[start : start + CHUNK_SIZE] for start in range(0, rows.n, CHUNK_SIZE))
        return self.output_of(_side_by_side([self.raw(self.inputs(chunk)) for chunk in chunks]), rows)

    def inputs(self, rows: Rows, without: np.ndarray | None = None) -> Inputs:
        inputs = {name: x for encoder in self.encoders for name, x in encoder.prepare(rows, without).items()}
        return inputs if self.pool is None else inputs | self.pool.inputs(rows.values, ArrayOps(rows.n))

    def pooled(self, raw: Array, inputs: Inputs) -> Array:
        """The outputs of the whole model, from its networks'."""
        if self.pool is None:
            return raw
        assert isinstance(self.recipe.family, Adaptive)
        return self.pool(raw, inputs, self.recipe.family, self.target)

    def _pooled_quickly(self, raw: np.ndarray, inputs: Inputs) -> np.ndarray:
        """Each member of each row is a row of the program."""
        if self.pool is None:
            return raw
        names = self.pool.names
        stacked = np.empty((len(raw) + 3 * len(names), *raw.shape[1:]))
        stacked[: len(raw)] = raw
        for start, name in zip(range(len(raw), len(stacked), 3), names, strict=True):
            stacked[start : start + 3] = inputs[name].T[:, :, None]
        lanes = stacked.reshape(len(stacked), 1, 1, -1)

        def pooled(traced: Array) -> list[Array]:
            of_network, *predicted = xp.split(traced, [len(raw), *[3] * len(names)])
            return [
                self.pooled(of_network, {name: np.transpose(x[:, 0]) for name, x in zip(names, predicted, strict=True)})
            ]

        if "_program" not in vars(self):
            vars(self)["_program"] = Program.trace(pooled, [lanes])
        return vars(self)["_program"](lanes)[0].reshape(-1, *raw.shape[1:])

    @xp.quiet
    def raw(self, inputs: Inputs) -> np.ndarray:
        """The inputs may be training's tensors."""
        pieces = zip(*(xp.runs(xp.to_numpy(x), _ROWS_PER_PASS) for x in inputs.values()), strict=True)
        parts = [dict(zip(inputs, piece, strict=True)) for piece in pieces]
        return _side_by_side([self._pooled_quickly(self._unpooled(part), part) for part in parts])

    def output_of(self, raw: np.ndarray, rows: Rows) -> EnsembleOutput:
        exposure = self.schema.exposure_of(rows)
        log_exposure = None if exposure is None else np.log(exposure / self.target.exposure_unit)
        return EnsembleOutput(raw, log_exposure, self.recipe, self.target, self.spread)

    def totals(self) -> GroupTotals:
        return Totals(self.n_for_mean)

    def parts(self, rows: Rows) -> list[tuple["Model", Rows, np.ndarray]]:
        """The fitted models that make it, each with these rows as it reads them, and their weights in its training."""
        return [(self, rows, np.ones(rows.n))]

    def ood_features(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        rows = Rows(rows.n, rows.values | {name: np.full(rows.n, x) for name, x in self.usual_values.items()})
        positions, range_excess = zip(*(encoder.ood_features(rows) for encoder in self.encoders), strict=True)
        return np.hstack([np.zeros((rows.n, 1)), *positions]), np.max(range_excess, axis=0)

    def evidence(self, rows: Rows, output: EnsembleOutput) -> tuple[np.ndarray, ...]:
        """What the novelty score reads. A long exposure is no sign of strangeness, so it is divided out."""
        exposure = self.schema.exposure_of(rows)
        relative = 1.0 if exposure is None else exposure / self.target.exposure_unit
        return *self.ood_features(rows), output.body.uncertainty.total / self.target.plain.scale**2 / relative

    def ood_score(self, rows: Rows, output: EnsembleOutput) -> np.ndarray:
        assert self.novelty is not None
        return self.novelty.score(*self.evidence(rows, output))


def _side_by_side(parts: list[np.ndarray]) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, -1)
