"""A trained model that is not yet calibrated, and its predictions for validation rows."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import torch

from tailwise._data.columns.schema import Rows
from tailwise._data.splitters import Split
from tailwise._encoders.base import Encoder, Inputs
from tailwise._methods.part import Part
from tailwise._methods.recipe import is_auto
from tailwise._model.fitted import Model
from tailwise._model.history import History
from tailwise._model.network import Architecture
from tailwise._model.output import EnsembleOutput
from tailwise._training.data import FitData
from tailwise._training.loader import take
from tailwise._training.schedule import Regime


class HeldRows(NamedTuple):
    rows: Rows
    whole: EnsembleOutput
    """By every member, from out-of-fold inputs."""
    held: EnsembleOutput
    """By the members that did not train on the row."""


class Candidate(NamedTuple):
    model: Model
    data: FitData
    """With its rows as far as the encoders have read them."""
    inputs: Inputs
    """Out of fold."""
    parts: list[Part]
    holds_out_whole: bool
    """Whether those inputs give a prediction by all members that does not depend on any validation label."""
    optimism: float = 1.0
    """How many times larger its validation errors would be, had other rows chosen it."""
    runs: Mapping[Regime, list[History]] = MappingProxyType({})
    """The trainings that its members come from."""
    experts: Model | None = None
    """Trained on the same inputs, for a pool to take or leave."""

    @property
    def is_tuned(self) -> bool:
        """Then every row that is read costs a pass through a backbone."""
        return any(isinstance(x, np.ndarray) for x in self.inputs.values())

    def read(self, picked: np.ndarray) -> Rows:
        """In the table's order, which keeps an image's pixels together for its backbone."""
        return self.model.read(self.data.rows[np.sort(picked)], self.data.device)[picked.argsort().argsort()]

    def predict_held(self, split: Split, picked: np.ndarray) -> HeldRows:
        model = self.model
        rows = self.read(picked)
        inputs = take(self.inputs, torch.from_numpy(picked))
        if tuned := [name for name, x in inputs.items() if not isinstance(x, torch.Tensor)]:
            inputs |= {name: x for name, x in model.inputs(rows).items() if name in tuned}
        whole = model.output_of(model.raw(inputs), rows)
        return HeldRows(rows, whole, whole if self.holds_out_whole else whole.by(split.val_mask[:, picked].argmax(0)))


def assemble_model(
    data: FitData,
    method: str,
    architecture: Architecture,
    encoders: list[Encoder],
    weights: dict[str, np.ndarray],
    histories: list[History],
) -> Model:
    model = Model(
        schema=data.schema,
        target_name=data.target_name,
        target=data.target,
        method=method,
        point="mean",
        n_rows=data.n_all_rows // data.unit,
        n_members=int(data.config.n_members),
        architecture=architecture,
        encoders=encoders,
        weights=weights,
        histories=histories,
        usual_values={} if data.time is None else {data.time: float(np.median(data.rows.values[data.time]))},
    )
    return model if is_auto(data.config.method) else replace(model, point=model.recipe.point)
