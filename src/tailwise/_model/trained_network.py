"""A trained network as NumPy arrays, which compiled code runs. Tests compare it with the `Network` that was trained."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tailwise._compiled.dense import Dense
from tailwise._encoders.base import Embed, Encoder, Inputs, Shift, Weights
from tailwise._methods.part import Recipe
from tailwise._model.architecture import Architecture


@dataclass(frozen=True)
class TrainedNetwork:
    embedders: list[Embed]
    layers: list[Dense]
    head: Dense
    """Its bias is apart, to be added in float64."""
    bias: np.ndarray
    shift: Shift | None
    recipe: Recipe

    @classmethod
    def of(cls, encoders: list[Encoder], sizes: Architecture, weights: Weights, n_members: int, recipe: Recipe) -> Self:
        dtype = np.dtype(sizes.precision if sizes.depth else float)

        def under(prefix: str) -> Weights:
            return {
                name.removeprefix(prefix): x.astype(dtype) for name, x in weights.items() if name.startswith(prefix)
            }

        n_heads = recipe.heads.n_heads
        if weights["head.weight"].shape != (n_members, len(sizes.offsets) * n_heads, sizes.width):
            raise ValueError("its head does not fit its architecture")
        scales = [1.0] + [sizes.spread_lr_scale] * (len(sizes.offsets) - 1)
        offsets, scale = np.array([sizes.offsets, scales], np.float32).astype(float).repeat(n_heads, 1)[..., None]
        layers = [under(f"layers.{k}.") for k in range(sizes.depth)]
        shifts = [encoder.shifter(len(recipe.family.shifted), under("shift.")) for encoder in encoders]
        return cls(
            [encoder.embedder(n_members, under(f"embeddings.{k}.")) for k, encoder in enumerate(encoders)],
            [Dense.of(layer["matrix"], layer["bias"], dtype) for layer in layers],
            Dense.of((weights["head.weight"] * scale).mT, 0.0, dtype),
            (offsets + weights["head.bias"] * scale).swapaxes(0, 1),
            next(filter(None, shifts), None),
            recipe,
        )

    def __call__(self, inputs: Inputs) -> np.ndarray:
        """Raw outputs, as (n_outputs, members, heads, rows)."""
        parts = [embed(inputs) for embed in self.embedders]
        n_members = self.bias.shape[1]
        each = [part if len(part) == n_members else part.repeat(n_members, 0) for part in parts]
        x = each[0] if len(each) == 1 else np.concatenate(each, -1)
        for layer in self.layers:
            x = layer(x, activate=True)
        raw = np.add(self.head(x).transpose(2, 0, 1), self.bias, order="C")
        raw = raw.reshape(-1, self.recipe.heads.n_heads, *raw.shape[1:]).swapaxes(1, 2)
        if self.shift is not None:
            family = self.recipe.family
            raw[family.only_shifted] = 0
            raw[family.shifted] += self.shift(inputs, x.astype(float)).transpose(2, 0, 1)[:, :, None]
        return raw
