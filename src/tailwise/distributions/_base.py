"""The face that every distribution shows to users: NumPy in and out, a block of rows at a time."""

import math
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise._utils.caching import cached_property
from tailwise._utils.errors import InputError, warn
from tailwise._utils.limits import CELLS_PER_BLOCK
from tailwise.distributions._core import Core
from tailwise.distributions._parameters import checked

_MATERIAL_CHANCE = 0.05


class Distribution(Core):
    """A batch of distributions, usually one for each row of a table.

    Arguments broadcast against `shape` as in SciPy: for n rows, `ppf(0.5)` is (n,) and `ppf([[0.1], [0.9]])` is
    (2, n). Index it like an array to pick rows. It can be multiplied by, and added to, a number or one for each row,
    as in `1.05 * rows + 20`. The subclasses are the ones in `tailwise.distributions`.

    Attributes
    ----------
    shape : tuple of int
        The shape of the batch: () for one distribution, and (n,) for n rows.

    Examples
    --------
    >>> from tailwise.distributions import Poisson
    >>> rows = Poisson([1, 10, 100])
    >>> rows.ppf([[0.1], [0.9]]).tolist()
    [[0.0, 6.0, 87.0], [2.0, 14.0, 113.0]]
    >>> rows[1:].mean().tolist()
    [10.0, 100.0]
    """

    _follow_up: float | None = None
    """The last value that any training row was followed to, if the target goes on beyond it."""

    def _warn_if_beyond(self, values: Any) -> Any:
        if self._follow_up is not None and np.greater(values, self._follow_up).any():
            warn(
                f"some answers are about values past {self._follow_up:g}, the last value that training rows were "
                "followed to, and rest on the family's shape. Read such a quantile as more than that."
            )
        return values

    def _warn_if_mean_is_a_guess(self) -> None:
        if self._follow_up is not None and (self.cdf(self._follow_up) < 1 - _MATERIAL_CHANCE).any():
            warn(
                f"some rows may well pass {self._follow_up:g}, the last value that training rows were followed to, "
                "so their means, deviations and totals rest on the family's shape. Prefer the chance of passing a "
                "value (sf, or --exceed), or a mean up to it (limited_mean, or --layer)."
            )

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single distribution has no length")
        return self.shape[0]

    @xp.quiet
    def __getitem__(self, key: Any) -> Self:
        rows = np.array(np.arange(math.prod(self.shape)).reshape(self.shape)[key])
        picked = self._take(rows.ravel())
        picked.shape = rows.shape
        picked._follow_up = self._follow_up
        return picked

    __array_ufunc__ = None  # so that an array or a Series on the left leaves the arithmetic to this class
    __pandas_priority__ = 5000

    def __mul__(self, factor: ArrayLike) -> "Distribution":
        from tailwise.distributions._arithmetic import affine  # it subclasses this class

        return affine(self, factor=factor)

    def __add__(self, shift: ArrayLike) -> "Distribution":
        from tailwise.distributions._arithmetic import affine

        return affine(self, shift=shift)

    __rmul__ = __mul__
    __radd__ = __add__

    def __neg__(self) -> "Distribution":
        return self * -1

    def __sub__(self, shift: ArrayLike) -> "Distribution":
        return self + (shift if isinstance(shift, Distribution) else np.negative(shift, dtype=float))

    def __rsub__(self, shift: ArrayLike) -> "Distribution":
        return -self + shift

    @xp.quiet
    def __truediv__(self, divisor: ArrayLike) -> "Distribution":
        return self * (divisor if isinstance(divisor, Distribution) else np.divide(1.0, divisor))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape})"

    @property
    def discrete(self) -> bool:
        """Whether all the probability lies on a grid, as a count's does.

        Returns
        -------
        bool
            False for a continuous distribution, even one with probability at single values.
        """
        return self._grid is not None

    def logpdf(self, y: ArrayLike) -> np.ndarray:
        """The log density or, at a value that has a probability, the log of that probability.

        `logpmf` is another name for it.

        Parameters
        ----------
        y : array_like
            Values, broadcast against `shape`.

        Returns
        -------
        ndarray
            Natural logs, and −inf outside the support.
        """
        return self._at(y, lambda part, y: part._log_prob(y), -math.inf, -math.inf)

    def pdf(self, y: ArrayLike) -> np.ndarray:
        """The density or, at a value that has a probability, that probability.

        `pmf` is another name for it.

        Parameters
        ----------
        y : array_like
            Values, broadcast against `shape`.

        Returns
        -------
        ndarray
            Densities or probabilities, and 0 outside the support.
        """
        return np.exp(self.logpdf(y))

    logpmf = logpdf
    pmf = pdf

    def cdf(self, y: ArrayLike) -> np.ndarray:
        """The cumulative distribution function.

        Parameters
        ----------
        y : array_like
            Values, broadcast against `shape`.

        Returns
        -------
        ndarray
            P(Y ≤ y).
        """
        return self._at(y, lambda part, y: part._cdf(y), 0.0, 1.0)

    def sf(self, y: ArrayLike) -> np.ndarray:
        """The survival function, which keeps its digits where 1 − `cdf` loses them.

        Parameters
        ----------
        y : array_like
            Values, broadcast against `shape`.

        Returns
        -------
        ndarray
            P(Y > y).
        """
        self._warn_if_beyond(y)
        return self._at(y, lambda part, y: part._sf(y), 1.0, 0.0)

    def logsf(self, y: ArrayLike) -> np.ndarray:
        """The log of the survival function.

        Parameters
        ----------
        y : array_like
            Values, broadcast against `shape`.

        Returns
        -------
        ndarray
            log P(Y > y).
        """
        return self._at(y, lambda part, y: part._log_sf(y), 0.0, -math.inf)

    def crps(self, y: ArrayLike) -> np.ndarray:
        """The continuous ranked probability score. Lower is better.

        Parameters
        ----------
        y : array_like
            Observed values, broadcast against `shape`.

        Returns
        -------
        ndarray
            Scores, in the unit of y.
        """
        return self._at(y, lambda part, y: part._crps(y), math.inf, math.inf)

    def ppf(self, q: ArrayLike) -> np.ndarray:
        """The quantile function.

        Parameters
        ----------
        q : array_like
            Probabilities from 0 to 1, broadcast against `shape`.

        Returns
        -------
        ndarray
            The smallest value at which `cdf` reaches q. At 0 and 1, the ends of the support.
        """
        return self._warn_if_beyond(self._quantiles(checked("q", q, "between 0 and 1"), upper=False))

    def isf(self, q: ArrayLike) -> np.ndarray:
        """The inverse survival function, which stays exact far in the tail, where `ppf(1 - q)` cannot.

        Parameters
        ----------
        q : array_like
            Tail probabilities from 0 to 1, broadcast against `shape`.

        Returns
        -------
        ndarray
            The smallest value at which `sf` is at most q. At 1 and 0, the ends of the support.
        """
        return self._warn_if_beyond(self._quantiles(checked("q", q, "between 0 and 1"), upper=True))

    def limited_mean(self, limit: ArrayLike) -> np.ndarray:
        """The mean of the value capped at a limit.

        Parameters
        ----------
        limit : array_like
            Caps, broadcast against `shape`. An infinite one gives the mean.

        Returns
        -------
        ndarray
            E[min(Y, limit)].
        """
        self._warn_if_beyond(limit)
        unlimited = self.mean() if np.isposinf(np.asarray(limit, dtype=np.float64)).any() else math.inf
        return self._at(limit, lambda part, limit: part._limited_mean(limit), -math.inf, unlimited)

    def expected_excess(self, threshold: ArrayLike) -> np.ndarray:
        """The mean amount by which the value exceeds a threshold, counting 0 when it does not.

        Parameters
        ----------
        threshold : array_like
            Thresholds, broadcast against `shape`.

        Returns
        -------
        ndarray
            E[max(Y − threshold, 0)], which keeps its relative precision far in the tail.
        """
        self._warn_if_mean_is_a_guess()
        return self._at(threshold, lambda part, threshold: part._excess(threshold), math.inf, 0.0)

    def expected_shortfall(self, level: ArrayLike) -> np.ndarray:
        """The mean of the highest 1 − `level` share of outcomes.

        A value that straddles the level counts for the part of its probability that lies above it.

        Parameters
        ----------
        level : array_like
            Probabilities from 0 to 1, broadcast against `shape`.

        Returns
        -------
        ndarray
            q + expected_excess(q) / (1 − level), for q = ppf(level). At 0 the mean, and at 1 the end of the support.
        """
        self._warn_if_mean_is_a_guess()
        tails = 1 - checked("level", level, "between 0 and 1")
        inside = (tails > 0) & (tails < 1)

        def shortfall(part: Core, tail: Array) -> Array:
            quantile = part._isf(tail)
            return quantile + part._excess(quantile) / tail

        means = self._apply(np.where(inside, tails, 0.5), shortfall)
        if inside.all():
            return means
        return np.where(inside, means, np.where(tails == 0, self.ppf(1), self.mean()))[()]

    def given(self, *, above: ArrayLike | None = None, below: ArrayLike | None = None) -> "Distribution":
        """The distribution of Y given that above < Y ≤ below.

        Parameters
        ----------
        above : array_like, optional
            Values that Y exceeds, broadcast against `shape`. By default this side is open.
        below : array_like, optional
            Values that Y does not exceed, broadcast against `shape`. By default this side is open.

        Returns
        -------
        Distribution
            A batch with the broadcast shape.

        Raises
        ------
        InputError
            If the condition has no probability in some row, or less than 1e-290.
        """
        from tailwise.distributions._truncated import condition  # it subclasses this class

        return condition(self, -math.inf if above is None else above, math.inf if below is None else below)

    def interval(self, coverage: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The central interval that holds at least a share of the probability.

        Parameters
        ----------
        coverage : float, default=0.9
            The share, from 0 to 1.

        Returns
        -------
        low, high : ndarray
            The ends, each of shape `shape`. Both belong to the interval.
        """
        tail = (1 - float(checked("coverage", coverage, "between 0 and 1"))) / 2
        low, high = self.ppf(np.reshape([tail, 1 - tail], (2,) + (1,) * len(self.shape)))
        return low, high

    def median(self) -> np.ndarray:
        """The median.

        Returns
        -------
        ndarray
            `ppf(0.5)`, of shape `shape`.
        """
        return self.ppf(0.5)

    def mean(self) -> np.ndarray:
        """The mean.

        Returns
        -------
        ndarray
            E[Y], of shape `shape`. It is infinite where a tail is too heavy for it to exist.
        """
        self._warn_if_mean_is_a_guess()
        return self._apply(np.zeros(()), lambda part, _: part._means())

    def var(self) -> np.ndarray:
        """The variance.

        Returns
        -------
        ndarray
            E[(Y − E[Y])²], of shape `shape`. It is infinite where a tail is too heavy for it to exist.
        """
        self._warn_if_mean_is_a_guess()
        return self._apply(np.zeros(()), lambda part, _: part._moments()[1])

    def std(self) -> np.ndarray:
        """The standard deviation.

        Returns
        -------
        ndarray
            The square root of `var`, of shape `shape`.
        """
        return np.sqrt(self.var())

    def mode(self) -> np.ndarray:
        """The most likely value.

        Returns
        -------
        ndarray
            Where `pdf` is highest, of shape `shape`.
        """
        return self._apply(np.zeros(()), lambda part, _: part._mode())

    def sample(self, size: int | None = None, random_state: int | np.random.Generator | None = None) -> np.ndarray:
        """Random draws, independent between rows.

        Parameters
        ----------
        size : int, optional
            The number of draws a row. By default there is one, and no new axis.
        random_state : int or numpy.random.Generator, optional
            The seed or the generator. By default the draws differ from call to call.

        Returns
        -------
        ndarray
            Draws of shape `shape`, or (size, *shape).
        """
        shape = self.shape if size is None else (size, *self.shape)
        uniform = np.random.default_rng(random_state).random(shape).clip(1e-16)
        return self._apply(np.asarray(uniform), lambda part, u: part._draw(u))

    def _ordered_draws(self, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        """(rows, draws), in rising order. They are stratified, so they stray less than independent ones."""
        uniform = (np.arange(n_draws) + rng.random((len(self), n_draws))) / n_draws
        return np.sort(self._apply(uniform.clip(1e-16, 1 - 1e-16).T, lambda part, u: part._draw(u)).T)

    def _draw_between(self, uniform: Array, low: Array, high: Array) -> Array:
        from tailwise.distributions._truncated import Truncated  # it subclasses this class

        return Truncated._of(self, low, high)._draw_by_inversion(uniform)

    def _quantiles(self, levels: np.ndarray, upper: bool) -> np.ndarray:
        inside = (levels > 0) & (levels < 1)
        quantiles = self._apply(np.where(inside, levels, 0.5), lambda part, q: part._isf(q) if upper else part._ppf(q))
        if inside.all():
            return quantiles
        ends = self._apply(levels, lambda part, q: np.where(q == int(upper), *part._support()))
        return np.where(inside, quantiles, ends)[()]

    def _deviation(self, y: ArrayLike) -> np.ndarray:
        """E|Y − y|."""
        return self._at(y, lambda part, y: part._distance(y, 1), math.inf, math.inf)

    def _mean_and_var(self) -> np.ndarray:
        """Both moments from one pass, as (2, *shape)."""
        pair = np.zeros((2,) + (1,) * len(self.shape))
        return self._apply(pair, lambda part, _: np.concat(part._moments(), 1))

    def _at(
        self, y: ArrayLike, compute: Callable[[Core, Array], Array], far_below: float, far_above: ArrayLike
    ) -> np.ndarray:
        points = np.asarray(y, dtype=np.float64)
        finite = np.isfinite(points)
        if finite.all():
            return self._apply(points, compute)
        limits = np.where(points < 0, far_below, np.where(points > 0, far_above, np.nan))
        return np.where(finite, self._apply(np.where(finite, points, 0.0), compute), limits)[()]

    @xp.quiet
    def _apply(self, argument: np.ndarray, compute: Callable[[Core, Array], Array]) -> np.ndarray:
        """Run `compute` on (rows, points) blocks, and give the result the broadcast shape."""
        try:
            shape = np.broadcast_shapes(argument.shape, self.shape)
        except ValueError:
            raise InputError(
                f"values of shape {argument.shape} do not broadcast against distributions of shape {self.shape}. "
                "Give one value, one for each row, or a column such as [[1], [2]] to ask every row about each."
            ) from None
        padded = (1,) * (len(shape) - len(self.shape)) + self.shape
        axes = sorted(range(len(shape)), key=lambda axis: padded[axis] == 1)  # the batch axes come first
        arranged = np.broadcast_to(argument, shape).transpose(axes)
        if arranged.size == 0:
            return np.empty(shape)
        result = np.array(arranged, float, order="C")
        cells = result.reshape(math.prod(self.shape), -1)
        for rows, part in self._blocks(max(cells.shape[1], self._least_points)):
            cells[rows] = compute(part, cells[rows])
        return result.transpose(np.argsort(axes))[()]

    @property
    def _least_points(self) -> int:
        """What a block holds for each component, however few points are asked for."""
        return 48 if self._is_tabulated else 4

    def _blocks(self, n_points: int) -> Iterator[tuple[Array | slice, Core]]:
        size = max(1, CELLS_PER_BLOCK // (self._n_components * n_points))
        if math.prod(self.shape) <= size:
            yield slice(None), self
            return
        starts = range(0, math.prod(self.shape), size)
        for rows in xp.runs(self._order, size) if self._is_tabulated else (slice(k, k + size) for k in starts):
            yield rows, self._take(rows)

    @cached_property
    def _order(self) -> Array:
        """Of the rows. With tables a block costs what its widest row does, so like goes with like."""
        order = np.arange(math.prod(self.shape))
        size = max(1, CELLS_PER_BLOCK // 4 // self._n_components)
        widths = np.concat([high - low for low, high in (self._take(rows)._span() for rows in xp.runs(order, size))])
        return (32 * np.log1p(widths)).astype(np.int16).ravel().argsort(stable=True)
