"""Dense regression as a table whose rows are pixels."""

import itertools
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tailwise._data.columns.schema import Rows, Schema
from tailwise._data.media import images
from tailwise._data.media.items import each, located, objects
from tailwise._data.observations import LabelledTable
from tailwise._utils import InputError, row_number

_MAX_SCORED_PIXELS = 4096


class Pixel(NamedTuple):
    image: Any
    x: float
    y: float
    """From −1 to 1 across the image."""


def by_image(pixels: Iterable[Pixel]) -> list[list[Pixel]]:
    return [list(run) for _, run in itertools.groupby(pixels, lambda pixel: id(pixel.image))]


def _expanded(rows: Rows, name: str, shapes: list[tuple[int, ...]], positions: list[np.ndarray]) -> Rows:
    pixels: list[Pixel] = []
    for image, (height, width), flat in zip(rows.values[name], shapes, positions, strict=True):
        xs, ys = (2 * (flat % width) + 1) / width - 1, (2 * (flat // width) + 1) / height - 1
        pixels += (Pixel(image, x, y) for x, y in zip(xs.tolist(), ys.tolist(), strict=True))
    repeated = rows[np.repeat(np.arange(rows.n), [len(flat) for flat in positions])]
    return replace(repeated, values=repeated.values | {name: objects(pixels)})


def every_pixel(row: Rows, name: str) -> tuple[Rows, tuple[int, ...]]:
    """Of one row's image, with its shape."""
    height, width = images.shape(row.values[name][0])
    return _expanded(row, name, [(height, width)], [np.arange(height * width)]), (height, width)


def valid_pixels(
    rows: Rows, table: LabelledTable, schema: Schema, root: Path, size: int | None
) -> tuple[Rows, np.ndarray, np.ndarray]:
    """An even sample of each image's valid pixels, their labels, and the image of each.

    Given a `size`, an image that has too few repeats some. One that has none is left out.
    """
    rng = np.random.default_rng(0)
    shapes, positions, labels = [], [], []
    items = located(table.observations.y, root)
    for number, values in enumerate(each(lambda x: images.target_map(x, schema.invalid), items, table.target_name)):
        height, width = images.shape(rows.values[schema.image][number])
        if abs(np.log(values.shape[0] / values.shape[1] * width / height)) > 0.05:
            raise InputError(
                f"row {row_number(number)}: the map is {values.shape[1]} × {values.shape[0]}, and its image is "
                f"{width} × {height}. They must show the same view."
            )
        valid = rng.permutation(np.flatnonzero(~np.isnan(values)))[: size or _MAX_SCORED_PIXELS]
        shapes.append(values.shape)
        positions.append(np.sort(np.resize(valid, size) if size and len(valid) else valid))
        labels.append(values.ravel()[positions[-1]])
    owners = np.repeat(np.arange(rows.n), list(map(len, positions)))
    return _expanded(rows, schema.image, shapes, positions), np.concatenate(labels), owners
