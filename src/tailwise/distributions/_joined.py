"""A batch whose rows come from several others."""

from collections.abc import Callable, Iterator, Sequence
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import pad

from tailwise.distributions._base import Distribution
from tailwise.distributions._core import Core


def _by_part(name: str) -> Callable[..., Tensor]:
    """The method of this name, which each part answers for its own rows."""

    def method(self: "Joined", *arguments: Tensor | int, **options: bool) -> Tensor:
        def ask(part: Core, rows: Tensor) -> Tensor:
            return getattr(part, name)(*(x[rows] if isinstance(x, Tensor) else x for x in arguments), **options)

        return self._gather(ask)

    return method


class Joined(Distribution):
    """`which` is (n, 1), and names each row's part. A part has its rows in the same order. All share one grid."""

    _per_row = ("_which",)

    def _set(self, parts: Sequence[Core], which: Tensor) -> None:
        self._parts = parts
        self._which = which.double()
        self._rows = [(which[:, 0] == number).nonzero()[:, 0] for number in range(len(parts))]
        self._grid = parts[0]._grid
        self._n_components = max(part._n_components for part in parts)
        self._heavy = any(part._heavy for part in parts)
        self._has_atoms = any(part._has_atoms for part in parts)

    def _take(self, rows: Tensor) -> Self:
        which = self._which[rows]
        picked = (torch.searchsorted(own, rows[which[:, 0] == number]) for number, own in enumerate(self._rows))
        return self._of([part._take(own) for part, own in zip(self._parts, picked, strict=True)], which)

    def _present(self) -> Iterator[tuple[Core, Tensor]]:
        return ((part, rows) for part, rows in zip(self._parts, self._rows, strict=True) if len(rows))

    def _blocks(self, n_points: int) -> Iterator[tuple[Tensor | slice, Core]]:
        for part, rows in self._present():
            assert isinstance(part, Distribution)
            yield from ((rows.cpu()[some], block) for some, block in part._blocks(n_points))

    def _gather(self, ask: Callable[[Core, Tensor], Tensor]) -> Tensor:
        """Answers have rows on their last axis but one. A narrower one repeats its last column."""
        answers = [ask(part, rows) for part, rows in self._present()]
        width = max(answer.shape[-1] for answer in answers)
        wide = [x if x.shape[-1] == width else pad(x, (0, width - x.shape[-1]), "replicate") for x in answers]
        return torch.cat(wide, -2)[..., torch.cat(self._rows).argsort(), :]

    def _pair(self, name: str) -> tuple[Tensor, Tensor]:
        both = self._gather(lambda part, _: torch.cat(getattr(part, name)(), 1))
        return both[:, :1], both[:, 1:]

    def _support(self) -> tuple[Tensor, Tensor]:
        return self._pair("_support")

    def _span(self) -> tuple[Tensor, Tensor]:
        return self._pair("_span")

    def _moments(self) -> tuple[Tensor, Tensor]:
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
