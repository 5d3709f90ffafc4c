"""A module of the user's own. A model file holds its weights, and never its code."""

import copy
import inspect
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from tailwise._data.media.arrays import cloud, load_array
from tailwise._encoders.media.backbone import Backbone, BackboneRequest, Body, FinetuneSchedule
from tailwise._encoders.media.framing import Framing
from tailwise._encoders.media.vision import ImageBody
from tailwise._utils import InputError


@dataclass(frozen=True)
class CustomBackbone(Backbone):
    finetune_schedule = FinetuneSchedule(batch=32, epochs=20, rate=2e-3, min_steps=400)
    class_name: str
    kind: str
    framing: Framing | None
    dense: bool
    shape: list[int] | None

    @classmethod
    def suits(cls, request: BackboneRequest) -> bool:
        return request.module is not None

    @classmethod
    def choose(cls, request: BackboneRequest, items: np.ndarray) -> Self:
        framing = Framing.fit(request, items) if request.kind == "image" else None
        shape = list(load_array(items[0]).shape) if request.kind == "array" else None
        return cls(type(request.module).__name__, request.kind, framing, request.dense, shape)

    def build(self, module: torch.nn.Module | None) -> Body:
        if module is None:
            raise InputError(
                f"this model's encoder is a {self.class_name} of your own, and a model file holds no code. "
                f"Open it in Python, with load(path, encoder={self.class_name}(...))."
            )
        module = copy.deepcopy(module).float()
        return _CustomImageBody(module, self.framing, self.dense) if self.framing else _CustomBody(module, self.kind)

    @property
    def title(self) -> str:
        return f"your own {self.class_name}"

    def check(self, item: Any) -> None:
        if self.shape is not None and (shape := list(load_array(item).shape)) != self.shape:
            raise ValueError(f"its shape is {shape}, where the training rows' is {self.shape}")


def _checked(output: object, n_items: int, n_axes: int = 2) -> Tensor:
    if not isinstance(output, Tensor) or output.ndim < n_axes or len(output) != n_items:
        wanted = "(images, channels, height, width)" if n_axes == 4 else "(rows, features)"
        raise InputError(
            f"the encoder must return a tensor of {wanted}, but gave {getattr(output, 'shape', type(output))}."
        )
    return output


class _CustomBody(Body):
    def __init__(self, module: torch.nn.Module, kind: str) -> None:
        super().__init__()
        self.model = module
        self._kind = kind

    def blocks(self) -> Sequence[torch.nn.Module]:
        return [child for child in self.model.children() if any(True for _ in child.parameters())] or [self.model]

    def forward(self, items: Sequence[Any]) -> Tensor:
        # Raw numbers need every digit: bfloat16 cannot tell the year 2001 from 2004.
        with torch.autocast(self.device.type, enabled=False) if self._kind in ("array", "points") else nullcontext():
            return _checked(self.model(*self._arguments(items)), len(items)).flatten(1)

    def _arguments(self, items: Sequence[Any]) -> list[Any]:
        if self._kind in ("text", "pair"):
            return [list(items)] if self._kind == "text" else [list(side) for side in zip(*items, strict=True)]
        if self._kind == "array":
            return [torch.tensor(np.stack([load_array(item) for item in items]), dtype=torch.float32).to(self.device)]
        clouds = [cloud(item) for item in items]
        positions = np.arange(max(map(len, clouds)))  # a short cloud repeats its points, which no maximum notices
        points = torch.tensor(np.stack([xyz[positions % len(xyz)] for xyz in clouds]), dtype=torch.float32)
        mask = torch.tensor(np.stack([positions < len(xyz) for xyz in clouds]))
        n_arguments = len(inspect.signature(self.model.forward).parameters)
        return [tensor.to(self.device) for tensor in (points, mask)[:n_arguments]]


class _CustomImageBody(ImageBody):
    def __init__(self, module: torch.nn.Module, framing: Framing, dense: bool) -> None:
        super().__init__(framing, dense)
        self.model = module

    blocks = _CustomBody.blocks  # type: ignore[assignment]

    def _features(self, x: Tensor) -> tuple[list[Tensor], Tensor]:
        output = _checked(self.model(x), len(x), 4 if self._dense else 2)
        return [output], output.flatten(1)
