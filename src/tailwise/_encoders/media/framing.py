"""Images as a batch of one size, and their augmentation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from tailwise._data.media import images
from tailwise._encoders.media.backbone import BackboneRequest
from tailwise._utils import warn

_MAX_SIDE = 224


@dataclass(frozen=True)
class Framing:
    height: int
    width: int
    flip: bool
    shift: bool
    keep_all: bool
    """Whether nothing may leave the frame, as it may be one of the things that are counted."""
    white: int | None = None
    """The value that is white in a 16-bit image. With None, such an image is cut to its top eight bits."""

    @classmethod
    def fit(cls, request: BackboneRequest, items: np.ndarray, multiple: int = 1, smallest_side: int = 0) -> Self:
        """The images' usual shape, with sides that are multiples of a patch."""
        pictures = [item.image if request.dense else item for item in items]
        if all(map(images.loses_depth, pictures[:20])):
            warn(
                f"column {request.column!r} holds 16-bit colour files that use 12 bits or fewer, and only their top "
                "eight bits are read. Scale them to the whole range, or pass them as uint16 arrays."
            )
        shapes = np.array([images.shape(picture) for picture in pictures[:100]])
        side = math.sqrt(np.median(shapes.prod(1)))
        aspect = math.sqrt(np.clip(np.median(shapes[:, 0] / shapes[:, 1]), 0.25, 4))
        side = request.media.size or min(max(side, smallest_side), _MAX_SIDE)
        height, width = (max(1, round(length / multiple)) * multiple for length in (side * aspect, side / aspect))
        shift = request.media.shift and not request.dense
        return cls(
            height, width, request.media.flip, shift, request.target_kind == "count", images.white_level(pictures)
        )

    def batch(self, items: Sequence[Any], device: torch.device, augment: bool) -> tuple[Tensor, Tensor]:
        """(items, 3, height, width), from 0 to 1, and whether each was flipped, as (items, 1, 1, 1)."""
        x = torch.from_numpy(np.stack([images.pixels(item, self.height, self.width, self.white) for item in items]))
        x = x.to(device, non_blocking=True) / 255
        flipped = torch.zeros(len(items), 1, 1, 1, dtype=torch.bool, device=device)
        if augment and self.flip:
            flipped = torch.rand(flipped.shape, device=device) < 0.5
            x = torch.where(flipped, x.flip(3), x)
        return (self._shifted(x) if augment and self.shift else x), flipped

    def _shifted(self, x: Tensor) -> Tensor:
        """A padded crop, by up to a fourteenth of each side. To keep everything, the image first shrinks by as much."""
        reach = 1 / 7 * (torch.rand(len(x), 1, 1, device=x.device) if self.keep_all else x.new_ones(len(x), 1, 1))
        offset = reach * (2 * torch.rand(len(x), 2, 1, device=x.device) - 1)
        theta = torch.cat([torch.eye(2, device=x.device) * (1 + self.keep_all * reach), offset], 2)
        grid = torch.nn.functional.affine_grid(theta, list(x.shape), align_corners=False)
        return torch.nn.functional.grid_sample(x, grid, align_corners=False)
