"""Arrays and point clouds, from .npy and PLY files or from memory."""

import io
import math
import re
from typing import Any

import numpy as np

from tailwise._data.media.files import File
from tailwise._utils import require
from tailwise._utils.limits import MAX_POINTS


def load_array(item: Any) -> np.ndarray:
    if isinstance(item, File):
        data = io.BytesIO(item.read())
        npy = np.lib.format
        read_header = npy.read_array_header_1_0 if npy.read_magic(data) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(data)
        if math.prod(shape) * dtype.itemsize > len(
            data.getbuffer()
        ):  # NumPy would allocate whatever size the header claims
            raise ValueError("it is cut short")
        data.seek(0)
        item = np.load(data, allow_pickle=False)
    if isinstance(item, np.ma.MaskedArray):
        item = np.ma.filled(item.astype(float), np.nan)
    array = np.asarray(item)
    if array.dtype == object and array.ndim == 1:  # Arrow's lists of lists
        array = np.array([load_array(row) for row in array])
    if array.dtype.kind not in "biuf" or not array.size:
        raise ValueError("it is not an array of numbers")
    return array


def finite_array(item: Any) -> np.ndarray:
    array = load_array(item)
    if not (np.abs(array) < 1e30).all():
        raise ValueError("it holds NaN or infinite values")
    return array


def cloud(item: Any) -> np.ndarray:
    """(points, channels): x, y and z, then whatever else each point has."""
    array = finite_array(_ply(item) if isinstance(item, File) and item.name.lower().endswith(".ply") else item)
    if array.ndim != 2 or array.shape[1] < 2 or len(array) > MAX_POINTS:
        raise ValueError(
            f"a cloud is (points, channels), with {MAX_POINTS:,} points at most, and its shape is {array.shape}"
        )
    return array.astype(float)


def _ply(file: File) -> np.ndarray:
    plyfile = require("plyfile", "media", "reading PLY files")
    data = file.read()
    if any(int(count) > len(data) for count in re.findall(rb"element\s+\S+\s+(\d+)", data.partition(b"end_header")[0])):
        raise ValueError("it is cut short")
    try:
        vertices = plyfile.PlyData.read(io.BytesIO(data))["vertex"].data
    except plyfile.PlyParseError as error:
        raise ValueError(error) from None
    others = [name for name in vertices.dtype.names if name not in ("x", "y", "z") and vertices[name].dtype != object]
    return np.column_stack([vertices[name] for name in ("x", "y", "z", *others)])
