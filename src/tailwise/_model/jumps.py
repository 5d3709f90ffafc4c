"""The few extreme values that decide a long-tailed sum, drawn apart from the many ordinary ones.

A row is ordinary within some distance of its mean, chosen for each group so that at most twenty of its rows lie beyond.
The sum of the ordinary values is near a gamma or a Gaussian. The others are a Poisson number of jumps.
"""

from typing import NamedTuple

import numpy as np

from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise._model.output import EnsembleOutput
from tailwise.distributions import Distribution
from tailwise.distributions._core import Core

_MAX_EXPECTED = 20
_DISTANCES = np.geomspace(0.1, 1000, 17)  # in a group's typical deviations
_POOL_SIZE = 400
_LEAST_LEVEL = 1e-12
_DEEPEST = 16  # the pool reaches jumps that are exp(−16) as likely as one of the least size


class Jumps(NamedTuple):
    moments: np.ndarray
    """Of each row's ordinary values, as (2, rows, members)."""
    sums: np.ndarray
    """Of each group's jumps, as (groups, members, draws)."""


def draw_jumps(
    output: EnsembleOutput, rows: np.ndarray, group: np.ndarray, n_draws: int, rng: np.random.Generator
) -> Jumps:
    """`group` numbers these rows' groups from 0, in rising order."""
    members = output.members[rows]
    means = output.member_moments[0, rows]
    sizes = np.bincount(group)
    signs = (1,) if output.support[0] > -np.inf else (1, -1)

    typical = np.exp(np.bincount(group, np.log(output.body.member_moments[1, rows].mean(1) + 1e-300)) / sizes / 2)
    distances = _DISTANCES[:, None] * typical
    below = {sign: members.cdf(means + sign * distances[:, group, None]) for sign in signs}
    chances = {sign: (1 - x).clip(0) if sign > 0 else x for sign, x in below.items()}  # a count's sf is far slower
    expected = np.array([np.bincount(group, x) for x in np.sum([*chances.values()], 0).mean(2)])
    picked = (expected > np.minimum(_MAX_EXPECTED, sizes / 20)).sum(0).clip(max=len(_DISTANCES) - 1)
    distance = distances[picked, np.arange(len(sizes))]
    reach = distance[group, None]
    moments = _moments_within(members, means, reach, -1 in signs)
    sums = np.zeros((len(sizes), output.n_members, n_draws))
    edges = np.exp(-np.linspace(0, _DEEPEST, _POOL_SIZE + 1))
    for sign in signs:
        beyond = chances[sign][picked[group], np.arange(len(group))] + 1e-300
        by_group = np.split(beyond, np.cumsum(sizes)[:-1])
        flat = np.array([rng.choice(part.size, _POOL_SIZE, p=part.ravel() / part.sum()) for part in by_group])
        picks = np.unravel_index(flat + (np.cumsum(sizes) - sizes)[:, None] * output.n_members, beyond.shape)
        levels = (beyond[picks] * np.sqrt(edges[:-1] * edges[1:])).clip(_LEAST_LEVEL)
        pools = members[picks].ppf(1 - levels if sign > 0 else levels) - moments[0][picks]
        for k, (pool, part) in enumerate(zip(pools, by_group, strict=True)):
            counts = rng.poisson(part.sum(0)[:, None], sums.shape[1:]).ravel()
            strata = (rng.exponential(size=counts.sum()) * _POOL_SIZE / _DEEPEST).astype(int).clip(max=_POOL_SIZE - 1)
            sums[k] += np.bincount(np.repeat(np.arange(len(counts)), counts), pool[strata], len(counts)).reshape(
                -1, n_draws
            )
    return Jumps(moments, sums)


def _moments_within(members: Distribution, means: np.ndarray, reach: np.ndarray, is_signed: bool) -> np.ndarray:
    """The mean and the variance, given a value within reach of the mean or, unless it is signed, under that."""

    def partial(part: Core, cells: Array) -> Array:
        low, high, centre = xp.columns(cells)
        return part._partial(low, high, centre, 2)[..., 0].T

    low = means - reach if is_signed else np.full_like(means, -np.inf)
    mass, first, second = members._apply(np.stack([low, means + reach, means]), partial)
    shift = first / mass.clip(1e-300)
    return np.stack([means + shift, (second / mass.clip(1e-300) - shift**2).clip(0)])
