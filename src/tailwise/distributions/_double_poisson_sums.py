"""The two ways to sum a Double Poisson over its window, neither of which grows with μ.

Parameters are (n, 1). Counts passed to `crps` lie within the window.
"""

import functools
import math

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor
from torch.nn.functional import pad

from tailwise._math import counts, search
from tailwise._utils.caching import cached_property
from tailwise.distributions._masses import Masses, steps

MAX_TABLE = 256
_N_HEAD = 32
_DEGREE = 48


@functools.cache
def _basis(device: torch.device) -> Tensor:
    """The terms of the log kernel that depend on the count alone, in bits, for the first counts."""
    k = torch.arange(2 * MAX_TABLE, dtype=torch.float64, device=device)
    return torch.stack([k - torch.xlogy(k, k), k, counts.log_base(k), torch.ones_like(k)]) / math.log(2)


class Table(Masses):
    """Every term of a narrow window."""

    def __init__(self, log_mu: Tensor, log_gamma: Tensor, low: Tensor, high: Tensor) -> None:
        first = int(low.min())
        last = int(high.max())
        width = int((high - low).max()) + 1
        self._log_mu = log_mu
        self._log_gamma = log_gamma
        self.is_shared = last < 2 * MAX_TABLE and last - first < 3 * width
        if self.is_shared:
            # On counts that all rows share, the log kernel is one matrix product.
            gamma = log_gamma.exp()
            factors = [gamma, gamma * log_mu, torch.ones_like(gamma), 0.5 * log_gamma - gamma * log_mu.exp()]
            bits = torch.cat(factors, 1) @ _basis(low.device)[:, first : last + 1]
            self.start = torch.full_like(low, first)
        else:
            bits = counts.double_poisson_log_kernel(low + steps(width, low), log_mu, log_gamma) / math.log(2)
            self.start = low
        self._peak: Tensor | float = 0.0
        if log_gamma.max() > 5:  # only then can every term underflow
            self._peak = bits.amax(1, keepdim=True)
            bits.sub_(self._peak).clamp_(min=-1000)
        self.kernel = bits.exp2_()

    @property
    def log_z(self) -> Tensor:
        return self.kernel.sum(1, keepdim=True).log() + self._peak * math.log(2)

    def tail_moments(self, k: Tensor, upper: bool) -> Tensor:
        """E[Y − μ] beside E[(Y − μ)²], over the counts above k or over those up to it."""
        gap = self.start - self._log_mu.exp() + steps(self.kernel.shape[1], self.kernel)
        terms = self.kernel / self.kernel.sum(1, keepdim=True)
        place = (k - self.start + 1).clamp(0, terms.shape[1]).long()
        moments = []
        for _ in range(2):
            terms = terms * gap
            running = pad(terms.flip(1).cumsum(1).flip(1), (0, 1)) if upper else pad(terms.cumsum(1), (1, 0))
            moments.append(running.gather(1, place))
        return torch.cat(moments, 1)


@functools.cache
def _chebyshev(device: torch.device) -> tuple[Tensor, ...]:
    """Nodes on [−1, 1], and the matrices that take values there to coefficients, integrals and slopes."""
    nodes = chebyshev.chebpts2(_DEGREE + 1)
    to_coefficients = np.linalg.inv(chebyshev.chebvander(nodes, _DEGREE))
    integral = chebyshev.chebvander(nodes, _DEGREE + 1) @ chebyshev.chebint(to_coefficients, lbnd=-1)
    slope = chebyshev.chebvander(nodes, _DEGREE - 1) @ chebyshev.chebder(to_coefficients)
    return tuple(torch.tensor(part, device=device) for part in (nodes[:, None], to_coefficients, integral, slope))


class Series:
    """A wide window, where the masses are smooth: Chebyshev series in √y, and Euler–Maclaurin from integrals to sums.

    The masses are not smooth near zero, so the counts under 32 are summed one by one. Nodes run along the first axis.
    """

    def __init__(self, log_mu: Tensor, log_gamma: Tensor, low: Tensor, high: Tensor) -> None:
        nodes, self._to_coefficients, self._integral, self._slope = _chebyshev(low.device)
        self._low = low
        self._high = high
        self._start = low.clamp(min=_N_HEAD)
        self._mu = log_mu.exp()
        self._gamma = log_gamma.exp()
        self._half = (high.sqrt() - self._start.sqrt()) / 2
        root = torch.addcmul(self._start.sqrt().T, nodes + 1, self._half.T)
        self._stretch = root * (2 * self._half.T)  # dy/dx
        y = root.square()
        self._gap = y - self._mu.T

        floored = log_mu.clamp(min=-30).T
        deviance = (self._gap / floored.exp()).log1p_().add_(floored - log_mu.T).mul_(y).sub_(self._gap)
        r = y.reciprocal_()
        stirling = r.square().mul_(1 / 360).sub_(1 / 12).mul_(r)
        bits = stirling.addcmul_(deviance, self._gamma.T, value=-1).mul_(1 / math.log(2))
        self._kernel = bits.exp2_().div_(root).mul_((self._gamma.T / (2 * math.pi)).sqrt())

        self._counts = steps(_N_HEAD if bool((low < _N_HEAD).any()) else 1, low)
        self._head = counts.double_poisson_log_kernel(self._counts, log_mu, log_gamma).exp() * (low < _N_HEAD)
        self._z = self._head.sum(1, keepdim=True) + self._total(self._kernel)

    def _total(self, values: Tensor) -> Tensor:
        """The sum over all counts from the start, of values that vanish at the far end."""
        ends = values[:1] / 2 - (self._slope[:1] @ values) / (12 * self._stretch[:1])
        return (self._integral[-1:] @ (values * self._stretch) + ends).T

    def _running(self, values: Tensor) -> Tensor:
        """At each node, the sum over the counts from the start to there."""
        ends = (self._slope @ values).div_(self._stretch).div_(12)
        first = values[:1] / 2 - ends[:1]
        return ends.add_(values, alpha=0.5).add_(first).addmm_(self._integral, values * self._stretch)

    def _evaluate(self, coefficients: Tensor, k: Tensor) -> Tensor:
        x = ((k.clamp(self._start, self._high).sqrt() - self._start.sqrt()) / self._half - 1).T.contiguous()
        later, last = torch.zeros_like(x), torch.zeros_like(x)
        for coefficient in coefficients.unbind()[:0:-1]:  # Clenshaw's recurrence
            later, last = torch.sub(coefficient, last, out=last).addcmul_(x, later, value=2), later
        return (coefficients[0] - last + x * later).T

    def _pick(self, head: Tensor, k: Tensor) -> Tensor:
        return head.gather(1, k.clamp(0, head.shape[1] - 1).long())

    @cached_property
    def _head_cdf(self) -> Tensor:
        return self._head.cumsum(1) / self._z

    @cached_property
    def _node_cdf(self) -> Tensor:
        return self._running(self._kernel).div_(self._z.T).add_(self._head_cdf[:, -1])

    @cached_property
    def _coefficients(self) -> Tensor:
        return self._to_coefficients @ self._node_cdf

    @property
    def log_z(self) -> Tensor:
        return self._z.log()

    def cdf(self, k: Tensor) -> Tensor:
        smooth = torch.where(k < self._high, self._evaluate(self._coefficients, k).clamp(0, 1), 1.0)
        return torch.where(k < self._start, self._pick(self._head_cdf, k), smooth)

    def ppf(self, q: Tensor) -> Tensor:
        z = torch.special.ndtri(q)
        guess = self._mu + z * (self._mu / self._gamma).sqrt() + (z * z - 1) / (6 * self._gamma)  # Cornish–Fisher
        return search.gallop(self.cdf, q, guess, self._low, self._high)

    def moments(self) -> Tensor:
        gaps = self._counts - self._mu
        tilted = self._kernel * self._gap
        shift = (self._total(tilted) + (self._head * gaps).sum(1, keepdim=True)) / self._z
        square = (self._total(tilted * self._gap) + (self._head * gaps * gaps).sum(1, keepdim=True)) / self._z
        return torch.cat([self._mu + shift, square - shift * shift], 1)

    def tail_moments(self, k: Tensor, upper: bool) -> Tensor:
        """E[Y − μ] beside E[(Y − μ)²], over the counts above k or over those up to it."""
        moments = []
        for order in (1, 2):
            head = (self._head * (self._counts - self._mu) ** order).cumsum(1)
            running = self._running(self._kernel * self._gap**order) + head[:, -1]
            under = torch.where(
                k < self._start, self._pick(head, k), self._evaluate(self._to_coefficients @ running, k)
            )
            moments.append((running[-1:].T - under if upper else under) / self._z)
        return torch.cat(moments, 1)

    def crps(self, k: Tensor) -> Tensor:
        # Σ (F − [j ≥ k])² = Σ (1 − F)² + Σ_{j < k} (2F − 1), both over the window.
        used = (self._counts >= self._low) & (self._counts < self._start)
        squares = self._total((1 - self._node_cdf).square_()) + ((1 - self._head_cdf) ** 2 * used).sum(1, keepdim=True)
        head = self._pick(((2 * self._head_cdf - 1) * used).cumsum(1), k - 1) * (k > 0)
        series = self._to_coefficients @ self._running(2 * self._node_cdf - 1)
        return squares + head + self._evaluate(series, k - 1) * (k > self._start)
