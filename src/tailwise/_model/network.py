"""The ensemble's network. All members run at once, by batched products: tensors are (members, rows, features)."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module, ModuleList, Parameter

from tailwise._encoders.base import Encoder, Inputs
from tailwise._encoders.embedding import Embedding
from tailwise._methods.part import Recipe
from tailwise._model.architecture import Architecture
from tailwise._utils.devices import seeded

EVERY = slice(None)
_LEVEL_LR_SCALE = 0.15  # otherwise the embedding of a rare level overfits before the rest has converged


class TrainedParameter(NamedTuple):
    parameter: Parameter
    lr_scale: float = 1.0
    """Its share of the learning rate."""
    decays: bool = False
    is_matrix: bool = False
    """Whether it is (members, d_in, d_out), and to be preconditioned."""


def _uniform(reach: float, shape: tuple[int, ...], generator: torch.Generator | None) -> Parameter:
    return Parameter(torch.empty(shape).uniform_(-reach, reach, generator=generator))


def shift_of(encoders: Sequence[Encoder], head: "Head") -> Module | None:
    n_members, _, width = head.weight.shape
    return next(filter(None, (encoder.shift(n_members, width, len(head.shifted)) for encoder in encoders)), None)


def blend(runs: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """The weights of an ensemble whose members come from each of these in turn."""
    blended = {name: array.copy() for name, array in runs[0].items()}
    for name, array in blended.items():
        axis = -2 if name.endswith("table") else 0
        for number, weights in enumerate(runs):
            array.swapaxes(0, axis)[number :: len(runs)] = weights[name].swapaxes(0, axis)[number :: len(runs)]
    return blended


class Layer(Module):
    def __init__(self, n_members: int, d_in: int, d_out: int, generator: torch.Generator | None) -> None:
        super().__init__()
        self.matrix = _uniform(d_in**-0.5, (n_members, d_in, d_out), generator)
        self.bias = _uniform(0.1, (n_members, 1, d_out), generator)

    def forward(self, x: Tensor, members: slice) -> Tensor:
        x = torch.baddbmm(self.bias[members], x, self.matrix[members])
        return torch.nn.functional.silu(x, inplace=not x.requires_grad)


class Head(Module):
    """Linear heads, which start at the architecture's offsets."""

    offsets: Tensor
    lr_scale: Tensor
    attached: Tensor
    detached: Tensor
    shifted: Tensor
    unshifted: Tensor

    def __init__(self, n_members: int, sizes: Architecture, recipe: Recipe, generator: torch.Generator | None) -> None:
        super().__init__()
        self.n_heads = recipe.heads.n_heads
        self.weight = _uniform(0.02, (n_members, len(sizes.offsets) * self.n_heads, sizes.width), generator)
        self.bias = Parameter(torch.zeros(*self.weight.shape[:2], 1))
        sources = recipe.family.sources
        shifted = torch.eye(len(sizes.offsets), device="cpu")[recipe.family.shifted]
        self.register_buffer("shifted", shifted, persistent=False)
        unshifted = torch.ones(len(sizes.offsets), 1, 1, 1, device="cpu")
        unshifted[recipe.family.only_shifted] = 0
        self.register_buffer("unshifted", unshifted, persistent=False)
        constants = {
            "offsets": sizes.offsets,
            "lr_scale": [1.0] + [sizes.spread_lr_scale] * (len(sizes.offsets) - 1),
            "attached": [float(source == "features") for source in sources],
            "detached": [float(source == "detached") for source in sources],
        }
        for name, values in constants.items():
            column = torch.tensor(values, dtype=torch.float32, device="cpu").repeat_interleave(self.n_heads)[:, None]
            self.register_buffer(name, column, persistent=False)

    def forward(self, features: Tensor, members: slice = EVERY) -> Tensor:
        """Raw outputs, as (n_outputs, members, heads, rows)."""
        weight = self.weight[members] * self.lr_scale
        bias = torch.addcmul(self.offsets, self.bias[members], self.lr_scale)
        if len(self.attached):
            raw = bias + (weight * self.attached) @ features.mT + (weight * self.detached) @ features.detach().mT
        else:
            raw = torch.baddbmm(bias, weight, features.mT)
        return raw.unflatten(1, (-1, self.n_heads)).transpose(0, 1).contiguous()


class Network(Module):
    is_read: Tensor | None

    def __init__(
        self,
        embeddings: Sequence[Embedding],
        sizes: Architecture,
        head: Head,
        generator: torch.Generator | None,
        shift: Module | None = None,
    ) -> None:
        super().__init__()
        widths = [sum(embedding.d_out for embedding in embeddings)] + [sizes.width] * sizes.depth
        self.embeddings = ModuleList(embeddings)
        self._embeddings = list(embeddings)
        self.layers = ModuleList(Layer(len(head.weight), d_in, sizes.width, generator) for d_in in widths[:-1])
        self.head = head
        self.shift = shift
        self.rows_per_pass = min(embedding.rows_per_pass for embedding in embeddings)
        self._backbones = [embedding for embedding in embeddings if embedding.backbone_rate]
        self.register_buffer("is_read", None, persistent=False)

    def ignore_trees(self) -> None:
        """The embeddings' features that come from trees' predictions count as 0."""
        parts = [~np.isin(np.arange(embedding.d_out), embedding.from_trees) for embedding in self._embeddings]
        if not (is_read := np.concatenate(parts)).all():
            self.is_read = torch.from_numpy(is_read).to(self.head.weight)

    def trained_parameters(self, rate: float | None) -> Iterator[TrainedParameter]:
        """Backbones learn at their own rates, here as shares of this one. With none, they learn as the rest does."""
        rates = {id(p): embedding.backbone_rate for embedding in self._backbones for p in embedding.parameters()}
        for name, p in self.named_parameters():
            if p.requires_grad and id(p) in rates:
                yield TrainedParameter(p, rates[id(p)] / rate if rate else 1.0, p.ndim > 1)
            elif p.requires_grad:
                lr_scale = _LEVEL_LR_SCALE if name.endswith("level_table") else 1.0
                yield TrainedParameter(p, lr_scale, name.endswith(("matrix", "table")), name.endswith("matrix"))

    def running_statistics(self) -> dict[str, Tensor]:
        return {name: buffer for name, buffer in self.named_buffers() if name.endswith(("running_mean", "running_var"))}

    def trunk_weights(self) -> dict[str, np.ndarray]:
        """Without the backbones, whose encoders keep them. A feature that is not read has weights of 0."""
        weights = self.state_dict()
        if self.is_read is not None:
            weights["layers.0.matrix"] = weights["layers.0.matrix"] * self.is_read[:, None]
        return {name: x.cpu().numpy().copy() for name, x in weights.items() if ".backbone." not in name}

    @contextmanager
    def backbones_resting(self) -> Iterator[None]:
        """The layers alone train, on what the backbones gave before."""
        trained = [p for embedding in self._backbones for p in embedding.parameters() if p.requires_grad]
        usual = self.rows_per_pass

        def switch(is_resting: bool, rows_per_pass: int) -> None:
            self.rows_per_pass = rows_per_pass
            for parameter in trained:
                parameter.requires_grad_(not is_resting)
            for embedding in self._backbones:
                embedding.is_resting = is_resting

        switch(True, Embedding.rows_per_pass)
        yield
        switch(False, usual)

    @contextmanager
    def learning(self, seed: int, has_dropout: bool) -> Iterator[None]:
        """Dropout and augmentation are on in backbones that train. All randomness comes from this seed alone."""
        active = [embedding for embedding in self._backbones if any(p.requires_grad for p in embedding.parameters())]
        with seeded(seed, self.head.weight.device) if active or has_dropout else nullcontext():
            for embedding in active:
                embedding.train()
            yield

    def features(self, inputs: Inputs, members: slice = EVERY, dropout: float = 0.0) -> Tensor:
        parts = [embedding(inputs, members) for embedding in self.embeddings]
        x = parts[0] if len(parts) == 1 else torch.cat(parts, -1)
        x = x if self.is_read is None else x * self.is_read
        for layer in self.layers:
            x = layer(x, members)
            x = x * (torch.rand_like(x[:1]) > dropout).div(1 - dropout) if dropout else x
        return x

    def outputs(self, inputs: Inputs, features: Tensor, members: slice = EVERY) -> Tensor:
        raw = self.head(features, members)
        if self.shift is None:
            return raw
        shifts = (self.shift(inputs, features, members) @ self.head.shifted).permute(2, 0, 1)[:, :, None]
        return raw * self.head.unshifted + shifts

    def forward(self, inputs: Inputs, members: slice = EVERY) -> Tensor:
        return self.outputs(inputs, self.features(inputs, members), members)
