"""Checking and broadcasting the parameters that users give to a distribution."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from tailwise._math.xp import Array
from tailwise._utils.errors import InputError

Rule = Literal["finite", "positive", "zero or positive", "between 0 and 1", "a whole number, zero or positive"]

_RULES: dict[Rule, Callable[[np.ndarray], np.ndarray]] = {
    "finite": np.isfinite,
    "positive": lambda value: value > 0,
    "zero or positive": lambda value: value >= 0,
    "between 0 and 1": lambda value: (value >= 0) & (value <= 1),
    "a whole number, zero or positive": lambda value: (value >= 0) & (value == np.floor(value)),
}


def checked(name: str, value: ArrayLike, rule: Rule) -> np.ndarray:
    array = np.asarray(value, dtype=np.float64)
    good = np.isfinite(array) & _RULES[rule](array)
    if not good.all():
        raise InputError(f"{name} must be {rule}, but it holds {array[~good].flat[0]:g}.")
    return array


def columns(*arrays: np.ndarray) -> tuple[tuple[int, ...], list[Array]]:
    """The arrays' common shape, and a copy of each as an (n, 1) array."""
    spread = np.broadcast_arrays(*arrays)
    return spread[0].shape, [array.flatten()[:, None] for array in spread]
