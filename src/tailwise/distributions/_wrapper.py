"""What the distributions that alter one other distribution share."""

import numpy as np

from tailwise._math.xp import Array
from tailwise.distributions._base import Distribution
from tailwise.distributions._core import Core


class Wrapper(Distribution):
    """A change to `_base`, whose traits and knots it keeps."""

    def _wrap(self, base: Core, adds_atoms: bool = False) -> None:
        self._base = base
        self._grid = base._grid
        self._n_components = base._n_components
        self._heavy = base._heavy
        self._is_tabulated = base._is_tabulated
        self._has_atoms = base._grid is None and (adds_atoms or base._has_atoms)

    def _knots(self) -> Array:
        return self._base._knots()

    def _tail_shapes(self) -> Array:
        if not self._heavy:
            return super()._tail_shapes()
        return self._base._tail_shapes() * np.isinf(np.concat(self._support(), 1))
