"""A batch whose rows come from several others."""

from collections.abc import Callable, Iterator, Sequence
from typing import Self

import numpy as np

from tailwise._math.xp import Array
from tailwise.distributions._base import Distribution
from tailwise.distributions._core import Core


def _by_part(name: str) -> Callable[..., Array]:
    """The method of this name, which each part answers for its own rows."""

    def method(self: "Joined", *arguments: Array | int, **options: bool) -> Array:
        def ask(part: Core, rows: Array) -> Array:
            return getattr(part, name)(*(x[rows] if isinstance(x, np.ndarray) else x for x in arguments), **options)

        return self._gather(ask)

    return method


class Joined(Distribution):
    """`which` is (n, 1), and names each row's part. A part has its rows in the same order. All share one grid."""

    _per_row = ("_which",)

    def _set(self, parts: Sequence[Core], which: Array) -> None:
        self._parts = parts
        self._which = which.astype(float)
        self._rows = [(which[:, 0] == number).nonzero()[0] for number in range(len(parts))]
        self._grid = parts[0]._grid
        self._n_components = max(part._n_components for part in parts)
        self._heavy = any(part._heavy for part in parts)
        self._has_atoms = any(part._has_atoms for part in parts)

    def _take(self, rows: Array) -> Self:
        rows = np.arange(self._n_rows)[rows]
        which = self._which[rows]
        picked = (np.searchsorted(own, rows[which[:, 0] == number]) for number, own in enumerate(self._rows))
        return self._of([part._take(own) for part, own in zip(self._parts, picked, strict=True)], which)

    def _present(self) -> Iterator[tuple[Core, Array]]:
        return ((part, rows) for part, rows in zip(self._parts, self._rows, strict=True) if len(rows))

    def _blocks(self, n_points: int) -> Iterator[tuple[Array | slice, Core]]:
        for part, rows in self._present():
            assert isinstance(part, Distribution)
            yield from ((rows[some], block) for some, block in part._blocks(n_points))

    def _gather(self, ask: Callable[[Core, Array], Array]) -> Array:
        """Answers have rows on their last axis but one. A narrower one repeats its last column."""
        answers = [ask(part, rows) for part, rows in self._present()]
        width = max(answer.shape[-1] for answer in answers)
        wide = [x[..., np.arange(width).clip(max=x.shape[-1] - 1)] for x in answers]
        return np.concat(wide, -2)[..., np.concat(self._rows).argsort(), :]

    def _pair(self, name: str) -> tuple[Array, Array]:
        both = self._gather(lambda part, _: np.concat(getattr(part, name)(), 1))
        return both[:, :1], both[:, 1:]

    def _support(self) -> tuple[Array, Array]:
        return self._pair("_support")

    def _span(self) -> tuple[Array, Array]:
        return self._pair("_span")

    def _moments(self) -> tuple[Array, Array]:
        return self._pair("_moments")

    _log_prob = _by_part("_log_prob")
    _log_atom = _by_part("_log_atom")
    _pdf = _by_part("_pdf")
    _cdf = _by_part("_cdf")
    _log_sf = _by_part("_log_sf")
    _ppf = _by_part("_ppf")
    _isf = _by_part("_isf")
    _bracket = _by_part("_bracket")
    _partial = _by_part("_partial")
    _draw = _by_part("_draw")
    _draw_between = _by_part("_draw_between")
    _knots = _by_part("_knots")
    _peaks = _by_part("_peaks")
    _tail_shapes = _by_part("_tail_shapes")
