"""Which backbone reads a column, and how much of it trains. A new backbone is a line in `BACKBONES`."""

import os
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
import torch

from tailwise._data.columns.column import Column
from tailwise._data.media.items import each
from tailwise._encoders.media import custom, points, text, vision
from tailwise._encoders.media.backbone import Backbone, BackboneRequest, FinetuneSchedule
from tailwise._utils import InputError, choices

BACKBONES: list[type[Backbone]] = [
    custom.CustomBackbone,
    text.TextBackbone,
    vision.ResNetBackbone,
    vision.VisionBackbone,
    points.PointsBackbone,
]
"""The first that suits is taken."""


def for_column(setting: Any, column: Column, media: list[Column]) -> Any:
    """A setting is one value for all, or a dict by column."""
    if not isinstance(setting, dict):
        return setting
    setting = {str(name): value for name, value in setting.items()}
    known = [source for one in media for source in one.sources]
    if unknown := [name for name in setting if name not in known]:
        raise InputError(f"{unknown[0]!r} is not a column of text, images or points. {choices(unknown[0], known)}")
    return next((setting[source] for source in column.sources if source in setting), None)


@dataclass(frozen=True)
class BackboneChoice:
    backbone: Backbone
    finetune: int | Literal["all"]
    """How many of its last blocks train."""
    module: torch.nn.Module | None

    @classmethod
    def choose(cls, request: BackboneRequest, items: np.ndarray, finetune: Any) -> Self:
        if not isinstance(request.encoder, str | os.PathLike | torch.nn.Module | None):
            raise InputError(f"encoder must be a name, a folder or a torch.nn.Module, but it is {request.encoder!r}.")
        if finetune not in (None, "all") and not (isinstance(finetune, Integral) and int(finetune) >= 0):
            raise InputError(f"finetune must be a number of last blocks, or 'all', but it is {finetune!r}.")
        module = request.module
        sample = items[np.random.default_rng(0).permutation(len(items))[:200]]
        backbone = next(one for one in BACKBONES if one.suits(request)).choose(request, sample)
        check_items(backbone, items, request.column)
        if finetune is None:
            learns = module is None or any(parameter.requires_grad for parameter in module.parameters())
            finetune = "all" if learns and not backbone.pretrained else 0
        elif finetune != "all" and not backbone.pretrained and module is None:
            raise InputError(f"{backbone.title} has learned nothing yet, so all of it must train. Leave finetune out.")
        return cls(backbone, finetune if finetune == "all" else int(finetune), module)

    @property
    def finetune_schedule(self) -> FinetuneSchedule | None:
        return self.backbone.finetune_schedule if self.finetune else None


def check_items(backbone: Backbone, items: np.ndarray, name: str) -> None:
    if type(backbone).check is not Backbone.check:
        for _ in each(backbone.check, items, name):
            pass
