"""Which columns are texts, images or point clouds, from an estimator's settings."""

from collections import Counter
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import scipy

from tailwise._data.columns.column import Column, ColumnKind
from tailwise._data.columns.frame import find, has_names
from tailwise._data.media.items import objects
from tailwise._math import xp
from tailwise._utils import InputError

ROLES: dict[str, ColumnKind] = {"text": "text", "text_pair": "pair", "image": "image", "points": "points"}


def named(frame: pd.DataFrame, given: Any, role: str) -> list[str]:
    """The columns that a setting names: none, one or several, by name or by number."""
    items = [] if given is None else [given] if isinstance(given, str | Integral) else list(given)
    names = [frame.columns[x] if isinstance(x, Integral) and 0 <= int(x) < frame.shape[1] else str(x) for x in items]
    return find(frame, names, f"named as {role}")


def as_one_column(X: Any) -> Any:
    """A bare stack of images, list of clouds or list of texts, as a table. Any other table stays as it is."""
    if (
        has_names(X)
        or isinstance(X, pd.DataFrame | str)
        or scipy.sparse.issparse(X)
        or not hasattr(X, "__len__")
        or not len(X)
    ):
        return X
    cells = xp.to_numpy(X)
    first = next(iter(cells))
    is_row = np.ndim(first) == 1 and not isinstance(cells, pd.Series) if not isinstance(first, list | tuple) else True
    return cells if is_row else pd.DataFrame({0: objects(cells)})


def media_columns(frame: pd.DataFrame, roles: dict[str, Any], encoder: Any, taken: list[str]) -> list[Column]:
    """`roles` is what each of `ROLES` names. With none, a user's module reads every column that is not `taken`."""
    columns = []
    for role, kind in ROLES.items():
        sources = named(frame, roles[role], role)
        if kind == "pair" and len(sources) not in (0, 2):
            raise InputError(f"text_pair must name two columns, but it names {len(sources)}.")
        together = [sources] if kind == "pair" and sources else [[source] for source in sources]
        columns += [Column(" & ".join(names), kind, sources=names) for names in together]
    if not columns and xp.is_module(encoder):
        sources = [name for name in frame if name not in taken]
        columns.append(Column(sources[0] if len(sources) == 1 else "features", "array", sources=sources))
    uses = Counter(source for column in columns for source in column.sources)
    if twice := [source for source, count in uses.items() if count > 1]:
        raise InputError(f"column {twice[0]!r} is named twice among text, text_pair, image and points.")
    return columns
