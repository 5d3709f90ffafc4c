"""Dense regression as a table whose rows are pixels."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from tailwise._data.columns.schema import Rows
from tailwise._data.media import images
from tailwise._data.media.items import each, objects
from tailwise._utils.errors import InputError, row_number


class Pixel(NamedTuple):
    image: Any
    x: float
    y: float
    """From −1 to 1 across the image."""


def by_image(pixels: Iterable[Pixel]) -> list[list[Pixel]]:
    return [list(run) for _, run in itertools.groupby(pixels, lambda pixel: id(pixel.image))]


def at_pixels(maps: Sequence[Tensor], pixels: Sequence[Pixel]) -> Tensor:
    """Each pixel's place, and what one image's maps, each (channels, height, width), hold there."""
    place = torch.tensor([pixel[1:] for pixel in pixels]).to(maps[0].device, non_blocking=True)
    found = (grid_sample(own[None], place[None, None], padding_mode="border", align_corners=False) for own in maps)
    return torch.cat([place, *(own[0, :, 0].T for own in found)], 1)


def _expanded(rows: Rows, name: str, shapes: list[tuple[int, ...]], places: list[np.ndarray]) -> Rows:
    pixels: list[Pixel] = []
    for image, (height, width), own in zip(rows.values[name], shapes, places, strict=True):
        xs, ys = (2 * (own % width) + 1) / width - 1, (2 * (own // width) + 1) / height - 1
        pixels += (Pixel(image, x, y) for x, y in zip(xs.tolist(), ys.tolist(), strict=True))
    repeated = rows[np.repeat(np.arange(rows.n), [len(own) for own in places])]
    return replace(repeated, values=repeated.values | {name: objects(pixels)})


def every_pixel(rows: Rows, name: str) -> tuple[Rows, list[tuple[int, ...]]]:
    """With each image's shape."""
    shapes: list[tuple[int, ...]] = [images.shape(image) for image in rows.values[name]]
    return _expanded(rows, name, shapes, [np.arange(height * width) for height, width in shapes]), shapes


def valid_pixels(
    rows: Rows, name: str, maps: np.ndarray, target_name: str, invalid: float | str | None, most: int, exactly: bool
) -> tuple[Rows, np.ndarray, np.ndarray]:
    """An even sample of each image's valid pixels, their labels, and the image of each.

    With `exactly`, an image that has too few repeats some. One that has none is left out.
    """
    rng = np.random.default_rng(0)
    shapes = []
    places = []
    labels = []
    for number, found in enumerate(each(lambda item: images.target_map(item, invalid), maps, target_name)):
        height, width = images.shape(rows.values[name][number])
        if abs(np.log(found.shape[0] / found.shape[1] * width / height)) > 0.05:
            raise InputError(
                f"row {row_number(number)}: the map is {found.shape[1]} × {found.shape[0]}, and its image is "
                f"{width} × {height}. They must show the same view."
            )
        valid = rng.permutation(np.flatnonzero(~np.isnan(found)))[:most]
        shapes.append(found.shape)
        places.append(np.sort(np.resize(valid, most) if exactly and len(valid) else valid))
        labels.append(found.ravel()[places[-1]])
    owners = np.repeat(np.arange(rows.n), [len(own) for own in places])
    return _expanded(rows, name, shapes, places), np.concatenate(labels), owners
