"""A count's distribution as a table."""

from collections.abc import Callable

import torch
from torch import Tensor

from tailwise._math.moments import powers
from tailwise._utils.caching import cached_property


def steps(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, dtype=like.dtype, device=like.device)


class Masses:
    """`kernel` is (n, width), and in proportion to the masses of the counts from `start`, which is (n, 1)."""

    def __init__(self, start: Tensor, kernel: Tensor) -> None:
        self.start = start
        self.kernel = kernel

    @cached_property
    def _cumulative(self) -> Tensor:
        running = self.kernel.cumsum(1)
        return running.div_(running[:, -1:].clone())

    def cdf(self, k: Tensor) -> Tensor:
        place = k - self.start
        return self._cumulative.gather(1, place.clamp(0, self.kernel.shape[1] - 1).long()) * (place >= 0)

    def ppf(self, q: Tensor) -> Tensor:
        return self.start + torch.searchsorted(self._cumulative, q.contiguous())

    def moments(self) -> Tensor:
        places = steps(self.kernel.shape[1], self.kernel)
        sums = self.kernel @ torch.stack([torch.ones_like(places), places, places * places], 1)
        mean, square = (sums[:, 1:] / sums[:, :1]).split(1, 1)
        return torch.cat([self.start + mean, (square - mean * mean).clamp(min=0)], 1)

    def crps(self, k: Tensor) -> Tensor:
        # Σ (F − [j ≥ k])² = Σ F² − 2 Σ_{j ≥ k} F + the number of j ≥ k.
        cdf = self._cumulative
        place = (k - self.start).long()
        running = cdf.cumsum(1)
        onward = running[:, -1:] - running.gather(1, place) + cdf.gather(1, place)
        squares = torch.linalg.vector_norm(cdf, dim=1, keepdim=True).square()
        return (squares - 2 * onward + (cdf.shape[1] - place)).clamp(min=0)

    def distance(self, y: Tensor, power: int) -> Tensor:
        """The CRPS for a power of 2, and E|Y − y| for 1."""
        if power == 1:
            return self._expectation(lambda counts: (counts - y[..., None]).abs())
        inside = y.clamp(self.start, self.start + self.kernel.shape[1] - 1)
        k = inside.floor()
        return self.crps(k) + (y - inside).abs() + (inside - k) * (2 * self.cdf(k) - 1)

    def moments_under(self, high: Tensor, centre: Tensor, order: int) -> Tensor:
        """E[(Y − centre)^j; Y ≤ high], for j from 0 to `order`."""
        return self._expectation(lambda counts: powers(counts - centre[..., None], order) * (counts <= high[..., None]))

    def _expectation(self, of_counts: Callable[[Tensor], Tensor]) -> Tensor:
        values = of_counts((self.start + steps(self.kernel.shape[1], self.kernel))[:, None])
        return (values * self.kernel[:, None]).sum(-1) / self.kernel.sum(1, keepdim=True)
