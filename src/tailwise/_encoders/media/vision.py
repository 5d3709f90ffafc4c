"""Images, by any Transformers backbone or by a ResNet from scratch. For dense regression, each pixel gets a vector."""

import inspect
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import layer_norm

from tailwise._data.media.pixels import by_image
from tailwise._encoders.media.backbone import Backbone, BackboneRequest, Body, FinetuneSchedule
from tailwise._encoders.media.framing import Framing
from tailwise._encoders.media.hub import Pretrained
from tailwise._encoders.media.pretrained import PretrainedBackbone, PretrainedBody, spaced
from tailwise._encoders.media.resnet import DEPTHS, ResNet
from tailwise._encoders.media.vectors import at_pixels
from tailwise._utils import InputError

DEFAULT = "facebook/dinov2-small"
_USUAL_COLOURS = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
_PLACE_AND_COLOUR = 5


class ImageBody(Body):
    """An image's vector sums up its feature maps. A pixel's is the maps upsampled to its place, which with the
    members' layers makes an all-MLP decoder (Xie and others, 2021).
    """

    def __init__(self, framing: Framing, dense: bool, *more: Any) -> None:
        super().__init__(*more)
        self._framing = framing
        self._dense = dense

    @abstractmethod
    def _features(self, x: Tensor) -> tuple[list[Tensor], Tensor]:
        """Feature maps, as (images, channels, height, width), and each image's vector."""

    def forward(self, items: Sequence[Any]) -> Tensor:
        if not self._dense:
            return self._features(self._framing.batch(items, self.device, self.training)[0])[1]
        runs = by_image(items)
        maps = self.maps([run[0].image for run in runs])
        return torch.cat([at_pixels([layer[number] for layer in maps], run) for number, run in enumerate(runs)])

    def maps(self, images: Sequence[Any]) -> list[Tensor]:
        """The colours and the feature maps. Those of an image that augmentation flipped are flipped back."""
        x, flipped = self._framing.batch(images, self.device, self.training)
        return [torch.where(flipped, layer.flip(3), layer).float() for layer in (x, *self._features(x)[0])]


def _standard(x: Tensor, colours: Sequence[Sequence[float]]) -> Tensor:
    return torch.stack([(channel - mean) / sd for channel, mean, sd in zip(x.unbind(1), *colours, strict=True)], 1)


@dataclass(frozen=True)
class VisionBackbone(PretrainedBackbone):
    finetune_schedule = FinetuneSchedule(batch=32, epochs=3, rate=2e-5)
    items_per_pass = 16
    framing: Framing
    dense: bool
    colours: Sequence[Sequence[float]]
    """The means and the deviations that are divided out, in the order of the model's channels."""
    blue_first: bool

    @classmethod
    def suits(cls, request: BackboneRequest) -> bool:
        return request.kind == "image"

    @classmethod
    def choose(cls, request: BackboneRequest, items: np.ndarray) -> Self:
        source = Pretrained.find(request.name or DEFAULT)
        config = source.config()
        config = getattr(config, "vision_config", config)
        if getattr(config, "num_channels", None) != 3:
            raise InputError(
                f"column {request.column!r} holds images, and the encoder {source.name!r} does not read them."
            )
        patch = getattr(config, "patch_size", 1)
        # Small things are lost in a patch unless the image is enlarged, and counts and maps depend on them.
        fine = request.dense or request.target_kind == "count"
        framing = Framing.fit(request, items, int(np.ravel(patch)[0]), smallest_side=196 if fine else 98)
        chosen = cls(source, framing, request.dense, *source.colour_handling() or (_USUAL_COLOURS, False))
        try:
            with torch.no_grad():
                chosen.build(None).eval()(items[:1])
        except (RuntimeError, ValueError):  # it takes only the size that it was trained on
            side = config.image_size if isinstance(config.image_size, int) else config.image_size[0]
            return replace(chosen, framing=replace(framing, height=side, width=side))
        return chosen

    def build(self, module: torch.nn.Module | None) -> Body:
        return _PretrainedImageBody(self)

    @property
    def title(self) -> str:
        return f"{self.source}, at {self.framing.width} × {self.framing.height}"

    def n_direct(self, d: int) -> int:
        return _PLACE_AND_COLOUR * self.dense


class _PretrainedImageBody(ImageBody, PretrainedBody):
    n_layers_read = 4

    def __init__(self, backbone: VisionBackbone) -> None:
        super().__init__(backbone.framing, backbone.dense, backbone.source)
        model = backbone.source.model()
        self.model = getattr(model, "vision_model", model)
        self._backbone = backbone
        arguments = inspect.signature(self.model.forward).parameters
        self._hides_patches = "noise" in arguments and hasattr(self.model.config, "mask_ratio")
        if self._hides_patches:
            self.model.config.mask_ratio = 0.0
        self._options = {"interpolate_pos_encoding": True} if "interpolate_pos_encoding" in arguments else {}

    def _features(self, x: Tensor) -> tuple[list[Tensor], Tensor]:
        inputs = {"pixel_values": _standard(x.flip(1) if self._backbone.blue_first else x, self._backbone.colours)}
        if self._hides_patches:  # a masked autoencoder sorts its patches by this, which is otherwise random
            n_patches = x.shape[2] * x.shape[3] // self.model.config.patch_size**2
            inputs["noise"] = torch.arange(n_patches, device=x.device).float().expand(len(x), -1)
        output = self._run(inputs, not (self.training and self._framing.shift), **self._options)
        states = getattr(output, "reshaped_hidden_states", None) or output.hidden_states
        maps = []
        for state in spaced(states, self.n_layers_read):
            if state.ndim == 3:  # tokens: any special ones, then the patches row by row
                rows, columns = (side // self.model.config.patch_size for side in x.shape[2:])
                patches = layer_norm(state[:, -rows * columns :].float(), state.shape[-1:])
                state = patches.mT.unflatten(2, (rows, columns))
            maps.append(state.float())
        whole = [layer_norm(states[-1][:, 0].float(), states[-1].shape[-1:])] if states[-1].ndim == 3 else []
        sums = [part for z in maps for part in (z.mean((2, 3)), (z.var((2, 3), correction=0) + 1e-6).sqrt())]
        return maps[-2:], torch.cat(whole + sums, 1)


@dataclass(frozen=True)
class ResNetBackbone(Backbone):
    finetune_schedule = FinetuneSchedule(batch=32, epochs=20, rate=1.5e-3, min_steps=400)
    name: str
    framing: Framing
    dense: bool

    @classmethod
    def suits(cls, request: BackboneRequest) -> bool:
        return request.kind == "image" and request.name in DEPTHS

    @classmethod
    def choose(cls, request: BackboneRequest, items: np.ndarray) -> Self:
        return cls(str(request.name), Framing.fit(request, items, smallest_side=32), request.dense)

    def build(self, module: torch.nn.Module | None) -> Body:
        return _ResNetBody(self)

    @property
    def title(self) -> str:
        return f"{self.name} from scratch, at {self.framing.width} × {self.framing.height}"


class _ResNetBody(ImageBody):
    def __init__(self, backbone: ResNetBackbone) -> None:
        super().__init__(backbone.framing, backbone.dense)
        self.model = ResNet(backbone.name)

    def blocks(self) -> Sequence[torch.nn.Module]:
        return list(self.model.stages)

    def _features(self, x: Tensor) -> tuple[list[Tensor], Tensor]:
        maps = self.model(_standard(x, _USUAL_COLOURS))
        return maps, maps[-1].mean((2, 3))
