"""Images of any mode and size as RGB, and per-pixel targets as floats."""

import io
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from tailwise._data.media.arrays import load_array
from tailwise._data.media.files import File
from tailwise._utils import require
from tailwise._utils.limits import MAX_PIXELS

_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "WEBP", "GIF", "PPM")
_TOO_LARGE = f"an image may have {MAX_PIXELS:,} pixels, and it has more"


def _opened(item: Any, at_least: int | None = None) -> Any:
    """Upright, and decoded. A JPEG may be decoded smaller, with its sides at least this long."""
    pillow, operations = (require(f"PIL.{name}", "media", "reading images") for name in ("Image", "ImageOps"))
    if isinstance(item, File):
        try:
            with warnings.catch_warnings(action="ignore", category=pillow.DecompressionBombWarning):
                item = pillow.open(io.BytesIO(item.read()), formats=_FORMATS)
        except pillow.DecompressionBombError:
            raise ValueError(_TOO_LARGE) from None
        except pillow.UnidentifiedImageError:
            raise ValueError(f"it is not an image in {', '.join(_FORMATS)}") from None
        if item.width * item.height > MAX_PIXELS:
            raise ValueError(_TOO_LARGE)
        if at_least:
            item.draft(None, (at_least, at_least))
    elif not isinstance(item, pillow.Image):
        item = pillow.fromarray(_as_bytes(np.asarray(item)))
    return operations.exif_transpose(item)


def _channels_last(array: np.ndarray) -> np.ndarray:
    if array.ndim == 3 and array.shape[0] in (1, 3, 4) and array.shape[2] > 4:
        array = np.moveaxis(array, 0, 2)
    return array[..., 0] if array.shape[2:] == (1,) else array


def _as_bytes(array: np.ndarray) -> np.ndarray:
    """Floats run from 0 to 1, and 16-bit values to 65,535."""
    array = _channels_last(array)
    if array.ndim < 2 or array.shape[2:] not in ((), (2,), (3,), (4,)) or not array.size:
        raise ValueError(f"an image is (height, width) or (height, width, channels), and its shape is {array.shape}")
    top = 1 if array.dtype.kind in "fb" else 65535 if array.dtype.itemsize == 2 else 255
    if not (-0.01 * top <= array.min() and array.max() <= 1.01 * top):
        raise ValueError(
            f"as {array.dtype} it must run from 0 to {top}, but it runs from {array.min():g} to {array.max():g}"
        )
    return array if array.dtype == np.uint8 else (array * (255 / top)).round().clip(0, 255).astype(np.uint8)


def _rgb(image: Any) -> Any:
    pillow = require("PIL.Image", "media", "reading images")
    if image.mode.startswith(("I", "F")):  # Pillow's own conversion would clip all but the darkest values
        array = np.asarray(image)
        image = pillow.fromarray(_as_bytes(array if image.mode == "F" else array.clip(0, 65535).astype(np.uint16)))
    if image.has_transparency_data:
        image = pillow.alpha_composite(pillow.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def check(item: Any) -> None:
    _rgb(_opened(item, at_least=16))


def shape(item: Any) -> tuple[int, int]:
    width, height = _opened(item).size
    return height, width


def _deep(item: Any) -> np.ndarray | None:
    """(height, width, 1 or 3), if the image has 16 bits a value. It is an array or one that `_opened` gave."""
    if hasattr(item, "getbands"):
        return np.asarray(item).clip(0, 65535)[..., None] if item.mode.startswith("I") else None
    array = _channels_last(np.asarray(item))
    is_deep = array.dtype.kind in "iu" and array.dtype.itemsize == 2 and array.shape[2:] in ((), (3,))
    return np.atleast_3d(array).clip(0) if is_deep else None


def _decoded(item: Any, at_least: int) -> Any:
    return _opened(item, at_least) if isinstance(item, File) or hasattr(item, "getbands") else item


def white_level(items: Iterable[Any]) -> int | None:
    """The top of the range that the 16-bit images use: sensors store 10, 12 or 14 bits in them."""
    tops = [int(deep.max()) for item in items if (deep := _deep(_decoded(item, 16))) is not None]
    return next((1 << bits) - 1 for bits in (8, 10, 12, 14, 16) if max(tops) < 1 << bits) if tops else None


def loses_depth(item: Any) -> bool:
    """Pillow keeps only the top byte of 16-bit colour, which leaves a 10-bit or 12-bit picture nearly black."""
    if not isinstance(item, File):
        return False
    pillow = require("PIL.Image", "media", "reading images")
    with warnings.catch_warnings(action="ignore", category=pillow.DecompressionBombWarning):
        image = pillow.open(io.BytesIO(item.read()), formats=_FORMATS)
    return image.mode.startswith("RGB") and ";16" in str(image.tile) and np.asarray(image)[..., :3].max() < 16


def pixels(item: Any, height: int, width: int, white: int | None = None) -> np.ndarray:
    """(3, height, width), from 0 to 255. The image is stretched, never cropped, so all that is in it stays in it.

    Given their `white` value, 16-bit images keep every shade, as floats. Any other image gives bytes.
    """
    item = _decoded(item, at_least=2 * max(height, width))
    if white is not None and (deep := _deep(item)) is not None:
        pillow = require("PIL.Image", "media", "reading images")
        planes = (pillow.fromarray(plane.astype(np.float32) * 255 / white) for plane in np.moveaxis(deep, 2, 0))
        resized = [np.asarray(plane.resize((width, height), reducing_gap=3.0)) for plane in planes]
        return np.broadcast_to(resized, (3, height, width))
    image = _rgb(item if hasattr(item, "getbands") else _opened(item))
    return np.asarray(image.resize((width, height), reducing_gap=3.0)).transpose(2, 0, 1)


def target_map(item: Any, invalid: float | str | None) -> np.ndarray:
    """(height, width), with NaN for invalid pixels. Under "auto", those are the zeros of a file of whole numbers."""
    is_image = isinstance(item, File) and not item.name.lower().endswith(".npy")
    array = np.asarray(_opened(item) if is_image else load_array(item))
    array = array[..., 0] if array.shape[2:] == (1,) else array
    if array.ndim != 2:
        raise ValueError(f"a map has one value for each pixel, and its shape is {array.shape}")
    if invalid == "auto":
        invalid = 0 if is_image and array.dtype.kind in "iu" else None
    return np.where(np.isfinite(array) & (array != invalid), array.astype(float), np.nan)
