"""All of a head but its weights, and that as a tensor of one size, which any checkpoint format can hold."""

import functools
import json
import zlib
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor

from tailwise._data.observations import Observations
from tailwise._data.target.stats import Bounds, Kind, TargetStats
from tailwise._methods import names
from tailwise._methods.part import Recipe
from tailwise._methods.rebalancing.base import WeightTable
from tailwise._methods.recipe import assemble, is_auto, name_of, parts_of, replace_auto
from tailwise._persistence import codec
from tailwise._persistence.migrations import FORMAT, migrate
from tailwise._utils import InputError

SIZE = 1 << 16
_AUTO_OUTPUTS = 12  # whichever family the labels call for, so that a head's shape is known without them


def _auto(target: TargetStats) -> str:
    """For a head, which has no validation rows to fit a pool to. A `state_dict` of 0.2.0 depends on it."""
    if target.kind == "count":
        return "double_poisson+mixture(components=2)"
    is_hurdle = target.positive is not None and target.zero_share >= 0.1 and target.grid is None
    return "hurdle" if is_hurdle else "logistic+mixture"


@dataclass(frozen=True)
class State:
    method: str
    """Every part, with every option."""
    target: TargetStats
    tables: list[WeightTable]
    """The weights of rare labels, for each head or for all."""
    n_stored: int
    """The outputs that the weights have room for."""
    has_labels: bool
    recipe: Recipe
    offsets: list[float]
    is_double: bool
    """Whether the loss needs float64."""

    @classmethod
    def fit(cls, labels: Observations, method: str, kind: Kind, bounds: Bounds, has_labels: bool) -> Self:
        target = TargetStats.fit(labels, kind, bounds)
        parts = parts_of(replace_auto(method, _auto(target)), target)
        recipe = assemble(parts)
        if recipe.retrain_head or any(len(part.variants()) > 1 for part in parts):
            raise InputError(f"method {method!r} trains more than once, which is up to your own training loop.")
        if has_labels:
            recipe.family.check(labels.y, target)
        tables = recipe.heads.tables(labels) or ([] if recipe.weighting is None else [recipe.weighting.table(labels)])
        tables = [replace(table, weights=table.weights.astype(np.float32)) for table in tables]
        offsets = [float(x) for x in recipe.family.intercept(target)]
        n_stored = max(len(offsets), _AUTO_OUTPUTS * (is_auto(method) and kind == "continuous"))
        is_double = recipe.family.encode(labels[:1], target).dtype == np.float64
        return cls(name_of(parts, in_full=True), target, tables, n_stored, has_labels, recipe, offsets, is_double)

    def with_exposure(self) -> TargetStats:
        """If the training labels came with none, they are taken to be for an exposure of 1."""
        return (
            self.target if self.target.exposure_unit else replace(self.target, exposure_unit=1.0, exposure_varies=True)
        )

    def packed(self) -> Tensor:
        arrays: dict[str, np.ndarray] = {}
        fields = {name: x for name, x in vars(self).items() if name != "recipe"}
        fields["tables"] = [[table.histogram, table.weights] for table in self.tables]
        text = json.dumps([FORMAT, codec.encode(fields, arrays)]).encode()
        packed = zlib.compress(text + b"\n" + safetensors.numpy.save(arrays))
        return torch.frombuffer(bytearray(packed.ljust(SIZE, b"\0")), dtype=torch.uint8)


def as_bytes(packed: Tensor) -> bytes:
    return packed.cpu().numpy().tobytes()


@functools.lru_cache(16)
def unpacked(packed: bytes) -> State | None:
    """None if it is no state, but memory that was never filled."""
    try:
        text, _, arrays = zlib.decompress(packed).partition(b"\n")
    except zlib.error:
        return None
    number, content = json.loads(text)
    if number > FORMAT:
        raise InputError("this head was saved by a later release of tailwise. Upgrade it.")
    migrate(content, number)
    fields: dict[str, Any] = codec.decode(content, safetensors.numpy.load(arrays))
    fields["tables"] = [WeightTable(*pair) for pair in fields["tables"]]
    return State(**fields, recipe=assemble(names.parse_all(fields["method"])))
