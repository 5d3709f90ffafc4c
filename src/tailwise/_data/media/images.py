"""Images of any mode and size as plain RGB, and per-pixel targets as floats."""

import io
import warnings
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


def _as_bytes(array: np.ndarray) -> np.ndarray:
    """Floats run from 0 to 1, and 16-bit values to 65,535."""
    if array.ndim == 3 and array.shape[0] in (1, 3, 4) and array.shape[2] > 4:
        array = np.moveaxis(array, 0, 2)
    array = array[..., 0] if array.shape[2:] == (1,) else array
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


def pixels(item: Any, height: int, width: int) -> np.ndarray:
    """(3, height, width) bytes. The image is stretched, never cropped, so all that is in it stays in it."""
    image = _rgb(_opened(item, at_least=2 * max(height, width)))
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
