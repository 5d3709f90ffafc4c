"""The ensemble's network. All members run at once, by batched products: tensors are (members, rows, features)."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module, ModuleList, Parameter

from tailwise._data.target.stats import TargetStats
from tailwise._encoders.base import Embedding, Inputs
from tailwise._methods.part import Recipe
from tailwise._utils.devices import seeded

EVERY = slice(None)
_DEPTH = 3


class TrainedParameter(NamedTuple):
    parameter: Parameter
    lr_scale: float = 1.0
    """Its share of the learning rate."""
    decays: bool = False
    is_matrix: bool = False
    """Whether it is (members, d_in, d_out), and to be preconditioned."""


def _uniform(reach: float, shape: tuple[int, ...], generator: torch.Generator | None) -> Parameter:
    return Parameter(torch.empty(shape).uniform_(-reach, reach, generator=generator))


class Layer(Module):
    def __init__(self, n_members: int, d_in: int, d_out: int, generator: torch.Generator | None) -> None:
        super().__init__()
        self.matrix = _uniform(d_in**-0.5, (n_members, d_in, d_out), generator)
        self.bias = _uniform(0.1, (n_members, 1, d_out), generator)

    def forward(self, x: Tensor, members: slice) -> Tensor:
        return torch.nn.functional.silu(torch.baddbmm(self.bias[members], x, self.matrix[members]))


class Head(Module):
    """Linear heads, which start at the family's intercept."""

    def __init__(
        self, n_members: int, d_in: int, recipe: Recipe, target: TargetStats, generator: torch.Generator | None
    ) -> None:
        super().__init__()
        intercept = recipe.family.intercept(target)
        self.n_heads = recipe.heads.n_heads
        self.weight = _uniform(0.02, (n_members, len(intercept) * self.n_heads, d_in), generator)
        self.bias = Parameter(torch.zeros(n_members, len(intercept) * self.n_heads, 1))
        sources = recipe.family.sources()
        self._all_read_features = sources is None
        # Adam moves every weight alike, so scaling an output scales its learning rate.
        constants = {
            "start": intercept,
            "lr_scale": [1.0] + [recipe.heads.spread_lr_scale] * (len(intercept) - 1),
            "attached": [float(source == "features") for source in sources or ()],
            "detached": [float(source == "detached") for source in sources or ()],
        }
        self.start: Tensor
        self.lr_scale: Tensor
        self.attached: Tensor
        self.detached: Tensor
        for name, values in constants.items():
            column = torch.tensor(values, dtype=torch.float32, device="cpu").repeat_interleave(self.n_heads)[:, None]
            self.register_buffer(name, column, persistent=False)

    def forward(self, features: Tensor, members: slice = EVERY) -> Tensor:
        """Raw outputs, as (n_outputs, members, heads, rows)."""
        weight = self.weight[members] * self.lr_scale
        bias = torch.addcmul(self.start, self.bias[members], self.lr_scale)
        if self._all_read_features:
            raw = torch.baddbmm(bias, weight, features.mT)
        else:
            raw = bias + (weight * self.attached) @ features.mT + (weight * self.detached) @ features.detach().mT
        return raw.unflatten(1, (-1, self.n_heads)).transpose(0, 1).contiguous()


class Network(Module):
    def __init__(
        self, embeddings: Sequence[Embedding], n_members: int, width: int, head: Head, generator: torch.Generator | None
    ) -> None:
        super().__init__()
        widths = [sum(embedding.d_out for embedding in embeddings)] + [width] * _DEPTH
        self.embeddings = ModuleList(embeddings)
        self.layers = ModuleList(Layer(n_members, d_in, width, generator) for d_in in widths[:-1])
        self.head = head
        self.rows_per_pass = min(embedding.rows_per_pass for embedding in embeddings)
        self._backbones = [embedding for embedding in embeddings if embedding.backbone_rate]

    def trained_parameters(self, rate: float | None) -> list[TrainedParameter]:
        """Backbones learn at their own rates, here as shares of this one. With none, they learn as the rest does."""
        lr_scales = {
            id(p): own.backbone_rate / rate if rate else 1.0 for own in self._backbones for p in own.parameters()
        }
        return [
            TrainedParameter(p, lr_scales[id(p)], p.ndim > 1)
            if id(p) in lr_scales
            else TrainedParameter(p, 1.0, name.endswith(("matrix", "table")), name.endswith("matrix"))
            for name, p in self.named_parameters()
            if p.requires_grad
        ]

    def running_statistics(self) -> dict[str, Tensor]:
        return {name: buffer for name, buffer in self.named_buffers() if name.endswith(("running_mean", "running_var"))}

    def trunk_weights(self) -> dict[str, np.ndarray]:
        """Without the backbones, whose encoders keep them."""
        return {name: own.cpu().numpy().copy() for name, own in self.state_dict().items() if ".backbone." not in name}

    @contextmanager
    def learning(self, seed: int) -> Iterator[None]:
        """Dropout and augmentation are on in backbones that train. They draw from this seed alone."""
        active = [own for own in self._backbones if any(p.requires_grad for p in own.parameters())]
        with seeded(seed, self.head.weight.device) if active else nullcontext():
            for embedding in active:
                embedding.train()
            yield

    def features(self, inputs: Inputs, members: slice = EVERY) -> Tensor:
        parts = [embedding(inputs, members) for embedding in self.embeddings]
        x = parts[0] if len(parts) == 1 else torch.cat(parts, -1)
        for layer in self.layers:
            x = layer(x, members)
        return x

    def forward(self, inputs: Inputs, members: slice = EVERY) -> Tensor:
        return self.head(self.features(inputs, members), members)
