"""Slow, plain references that share no code with the product."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import mpmath
import numpy as np
from scipy import special


def double_poisson_log_kernel(y, mu, gamma):
    with mpmath.workdps(40):
        y, mu, gamma = mpmath.mpf(float(y)), mpmath.mpf(float(mu)), mpmath.mpf(float(gamma))
        y_log_y = y * mpmath.log(y) if y else 0
        deviance = y_log_y - y * mpmath.log(mu) - y + mu
        return mpmath.log(gamma) / 2 - gamma * deviance + y_log_y - y - mpmath.loggamma(y + 1)


def double_poisson_table(mu, gamma):
    """Counts, their masses and log Z by a direct sum: exact ratios of neighbours, anchored by mpmath."""
    reach = 12 * np.sqrt(mu / gamma) + 10
    counts = np.arange(max(0, int(mu - reach)), int(mu + reach + 60 / gamma))
    k = counts[:-1].astype(np.longdouble)
    bend = k * np.log1p(1 / np.maximum(k, 1)) - 1
    logs = np.concatenate([[0], np.cumsum((1 - gamma) * bend - gamma * np.log((k + 1) / mu))])
    peak = logs.argmax()
    mass = np.exp(logs - logs[peak])
    log_z = float(double_poisson_log_kernel(counts[peak], mu, gamma)) + float(np.log(mass.sum()))
    return counts.astype(float), mass / mass.sum(), log_z


def crps_of_table(counts, mass, y):
    outside = max(counts[0] - y, 0) + max(y - counts[-1] - 1, 0)
    return float(((np.cumsum(mass) - (counts >= y)) ** 2).sum() + outside)


@dataclass(frozen=True)
class Law:
    """One distribution, known by both of its tails, whose integrals are taken by brute force."""

    cdf: Callable
    sf: Callable
    knots: tuple = (0.0,)
    step: float = 0.0

    @classmethod
    def of(cls, frozen):
        return cls(frozen.cdf, frozen.sf, tuple(x for x in (*frozen.support(), frozen.median()) if np.isfinite(x)))

    @classmethod
    def table(cls, values, mass, step=1.0):
        mass = np.asarray(mass) / np.sum(mass)
        under = np.append(0, np.cumsum(mass)).astype(float)
        over = np.append(np.cumsum(mass[::-1])[::-1], 0).astype(float)

        def look_up(column):
            return lambda y: column[np.searchsorted(values, y, side="right")]

        return cls(look_up(under), look_up(over), tuple(values), step)

    @classmethod
    def waring(cls, mean, a):
        b = mean * (a - 1)

        def sf(y):
            return np.exp(special.betaln(a, b + np.maximum(np.floor(y) + 1, 0)) - special.betaln(a, b))

        return cls(lambda y: 1 - sf(y), sf, step=1.0)

    @classmethod
    def mixed(cls, laws, weights):
        return cls(
            lambda y: sum(weight * law.cdf(y) for law, weight in zip(laws, weights, strict=True)),
            lambda y: sum(weight * law.sf(y) for law, weight in zip(laws, weights, strict=True)),
            tuple({knot for law in laws for knot in law.knots}),
            laws[0].step,
        )

    def spiked(self, values, shares):
        return Law.mixed([self, Law.table(values, shares)], [1 - sum(shares), sum(shares)])

    def reflected(self):
        return Law(lambda y: self.sf(-y), lambda y: self.cdf(-y), tuple(-knot for knot in self.knots))

    def given(self, above=-np.inf, below=np.inf):
        def between(low, high):
            under = self.cdf(high)
            return np.where(under < 0.5, under - self.cdf(low), self.sf(low) - self.sf(high))

        low, high = np.clip([above, below], -1e250, 1e250)
        kept = between(low, high)
        return Law(
            lambda y: between(low, np.clip(y, low, high)) / kept,
            lambda y: between(np.clip(y, low, high), high) / kept,
            tuple(x for x in (*self.knots, above, below) if np.isfinite(x)),
            self.step,
        )

    def clipped(self, low, high):
        return replace(
            self,
            cdf=lambda y: np.where(y < low, 0, np.where(y >= high, 1, self.cdf(y))),
            sf=lambda y: np.where(y < low, 1, np.where(y >= high, 0, self.sf(y))),
            knots=tuple(x for x in (*self.knots, low, high) if np.isfinite(x)),
        )

    def rounded(self, step):
        def edge(y):
            return (np.floor(y / step + 1e-9) + 0.5) * step

        return Law(lambda y: self.cdf(edge(y)), lambda y: self.sf(edge(y)), step=step)

    def area(self, origin, upper, power=1, order=1):
        """The integral of order × distance^(order − 1) × tail^power, from the origin outward."""
        ladder = 2.0 ** np.concatenate([np.arange(-40, -6), np.arange(-6, 16, 0.25), np.arange(16, 330)])
        sign = 1 if upper else -1
        near = sign * np.concatenate([self.knots, ladder[:122:2], -ladder[:122:2]]) - sign * origin
        if self.step:
            near = np.append(near, (np.floor(sign * origin / self.step) + np.arange(2600)) * self.step - sign * origin)
        edges = np.unique(np.concatenate([[0], ladder, near[near > 0]]))
        nodes, weights = np.polynomial.legendre.leggauss(6)
        half = np.diff(edges)[:, None] / 2
        distance = edges[:-1, None] + half * (nodes + 1)
        with np.errstate(all="ignore"):
            tail = (self.sf if upper else self.cdf)(origin + sign * distance)
        return float((order * distance ** (order - 1) * tail**power * half * weights).sum())
