"""A column of media as an array of items, each checked before any long work."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tailwise._data.columns.text import as_text
from tailwise._data.media import arrays, images
from tailwise._data.media.files import File
from tailwise._utils import InputError, row_number
from tailwise._utils.files import READ_ERRORS

MEDIA_KINDS = ("text", "pair", "image", "points", "array")
_CHECKS: dict[str, Callable] = {"image": images.check, "points": arrays.cloud, "array": arrays.finite_array}


def objects(items: Iterable[Any]) -> np.ndarray:
    """One entry for each item, even if the items are arrays or tuples."""
    return np.fromiter(items, object)


def located(cells: Iterable[Any], root: Path) -> np.ndarray:
    """A cell that is text or a path names a file."""
    return objects(File(root, os.fspath(x).strip()) if isinstance(x, str | os.PathLike) else x for x in cells)


def each(work: Callable[[Any], Any], items: np.ndarray, name: str) -> Iterable[Any]:
    """The work's result for each item. The first failure is named with its row."""
    for position, item in enumerate(items):
        where = f"column {name!r}, row {row_number(position)}"
        if item is None or item is pd.NA or isinstance(item, float) or (isinstance(item, File) and not item.name):
            raise InputError(f"{where} is empty. Fill it, or remove the row.")
        try:
            yield work(item)
        except InputError:
            raise
        except READ_ERRORS as error:
            raise InputError(
                f"{where}: cannot use {repr(item.name) if isinstance(item, File) else 'the value'}: {error}."
            ) from None


def read_items(kind: str, columns: list[pd.Series], root: Path) -> np.ndarray:
    if kind in ("text", "pair"):
        texts = [as_text(column).tolist() for column in columns]
        return objects(texts[0] if kind == "text" else zip(*texts, strict=True))
    items = located(columns[0], root)
    for _ in each(_CHECKS[kind], items, str(columns[0].name)):
        pass
    return items
