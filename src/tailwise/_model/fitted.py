"""A fitted model: all that is saved, and all that prediction needs."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
import torch

from tailwise._data.columns.schema import Rows, Schema
from tailwise._data.target.stats import TargetStats
from tailwise._encoders.base import Encoder, Inputs
from tailwise._encoders.table.arrays import ArrayOps
from tailwise._methods import names
from tailwise._methods.families.adaptive import Adaptive
from tailwise._methods.families.base import Point
from tailwise._methods.families.calibration import Recalibration
from tailwise._methods.part import Recipe
from tailwise._methods.recipe import assemble, name_of
from tailwise._model.conformal import Conformal
from tailwise._model.held_out import HeldOut
from tailwise._model.history import History
from tailwise._model.network import Architecture, Head, Network, shift_of
from tailwise._model.novelty import Novelty
from tailwise._model.output import EnsembleOutput
from tailwise._model.pool import Pool
from tailwise._model.rare_focus import FocusRule
from tailwise._utils import ProgressCallback, silent
from tailwise._utils.devices import cells_per_block

CHUNK_SIZE = 16_384
_CELLS_PER_ROW = 256  # about one layer of all members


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

    def __getstate__(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(self)}  # without what is cached

    @cached_property
    def recipe(self) -> Recipe:
        return assemble([names.parse(word) for word in names.split(self.method, "+")])

    @property
    def n_effective(self) -> float:
        """How many independent rows would tell the labels' mean as well as the training rows do."""
        return self.n_rows if self.pool is None else self.pool.n_effective

    @property
    def short_method(self) -> str:
        return name_of([names.parse(word) for word in names.split(self.method, "+")])

    @cached_property
    def _networks(self) -> dict[torch.device, Network]:
        return {}

    def _network(self, device: torch.device) -> Network:
        """In float64, so that a row's answer does not depend on the rows beside it."""
        if device not in self._networks:
            with torch.device("meta"):  # nothing is allocated on the word of a file's sizes
                embeddings = [encoder.embedding(self.n_members, training=False) for encoder in self.encoders]
                head = Head(self.n_members, self.architecture, self.recipe, None)
                network = Network(
                    embeddings,
                    self.architecture,
                    head,
                    None,
                    shift_of(self.encoders, head),
                )
            network.load_state_dict({name: torch.tensor(array) for name, array in self.weights.items()}, assign=True)
            network.to(device, torch.float64).requires_grad_(False)
            for matrix in (p for name, p in network.layers.named_parameters() if name.endswith("matrix")):
                matrix.data = matrix.mT.contiguous().mT  # stored by columns, a product takes a fifth less time
            self._networks[device] = network
        return self._networks[device]

    def check(self) -> None:
        """Run one row through, so that a model whose parts do not fit together fails when it is opened."""
        if self.architecture.depth > len(self.weights) or not all(np.isfinite(x).all() for x in self.weights.values()):
            raise ValueError("some weights are missing or not finite")
        values = {column.name: np.zeros(1, int if column.kind == "category" else float) for column in self.schema.used}
        values |= {name: zeros for encoder in self.encoders for name, zeros in encoder.blank().items()}
        rows = Rows(1, values if self.schema.exposure is None else values | {self.schema.exposure: np.ones(1)})
        output = self.output(rows, torch.device("cpu"))
        answers = [self.ood_score(rows, output), output.distribution.median()]
        if self.conformal is not None and self.conformal.anchors is not None:
            answers += self.conformal.anchors(output.distribution)
        if not np.isfinite(answers).all():
            raise ValueError("it predicts nothing")

    def read(self, rows: Rows, device: torch.device, on_progress: ProgressCallback = silent) -> Rows:
        """With texts and files as numbers, which is how the other methods take them."""
        for encoder in self.encoders:
            rows = encoder.read(rows, device, on_progress)
        return rows

    def output(self, rows: Rows, device: torch.device) -> EnsembleOutput:
        chunks = (rows[start : start + CHUNK_SIZE] for start in range(0, rows.n, CHUNK_SIZE))
        return self.output_of(torch.cat([self.raw(self.inputs(chunk), device) for chunk in chunks], -1), rows)

    def inputs(self, rows: Rows, without: np.ndarray | None = None) -> Inputs:
        inputs = {name: x for encoder in self.encoders for name, x in encoder.prepare(rows, without).items()}
        return inputs if self.pool is None else inputs | self.pool.inputs(rows.values, ArrayOps(rows.n))

    def pooled(self, raw: torch.Tensor, inputs: Inputs) -> torch.Tensor:
        """The outputs of the whole model, from the network's."""
        if self.pool is None:
            return raw
        assert isinstance(self.recipe.family, Adaptive)
        return self.pool(raw, inputs, self.recipe.family, self.target)

    def raw(self, inputs: Inputs, device: torch.device) -> torch.Tensor:
        network = self._network(device)
        outputs = []
        size = cells_per_block(device) // _CELLS_PER_ROW
        for pieces in zip(*(tensor.split(size) for tensor in inputs.values()), strict=True):
            moved = (piece.to(device, torch.float64 if piece.is_floating_point() else None) for piece in pieces)
            some = dict(zip(inputs, moved, strict=True))
            outputs.append(self.pooled(network(some), some))
        return torch.cat(outputs, -1)

    def output_of(self, raw: torch.Tensor, rows: Rows) -> EnsembleOutput:
        exposure = self.schema.exposure_of(rows)
        log_exposure = None if exposure is None else raw.new_tensor(np.log(exposure / self.target.exposure_unit))
        return EnsembleOutput(raw, log_exposure, self.recipe, self.target, self.spread)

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
