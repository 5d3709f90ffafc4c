"""The few extreme values that decide a long-tailed sum, drawn apart from the many ordinary ones.

A row is ordinary within some distance of its mean, chosen for each group so that about twenty of its rows lie beyond.
The sum of the ordinary values is near a gamma or a Gaussian. The others are a Poisson number of jumps.
"""

from typing import NamedTuple

import numpy as np

from tailwise._model.output import EnsembleOutput

_MAX_EXPECTED = 20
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

    def chances(distance: np.ndarray, sign: int) -> np.ndarray:
        below = members.cdf(means + sign * distance[group, None])  # a count's sf has more digits, and is far slower
        return (1 - below).clip(0) if sign > 0 else below

    log_distance = np.bincount(group, np.log(output.body.member_moments[1, rows].mean(1) + 1e-300)) / sizes / 2
    for step in 4 / 2 ** np.arange(6):
        expected = np.bincount(group, sum(chances(np.exp(log_distance), sign) for sign in signs).mean(1))  # type: ignore[union-attr]
        log_distance += np.where(expected > np.minimum(_MAX_EXPECTED, sizes / 20), step, -step)
    distance = np.exp(log_distance)
    reach = distance[group, None]
    moments = members.given(above=means - reach if -1 in signs else None, below=means + reach)._mean_and_var()
    sums = np.zeros((len(sizes), output.n_members, n_draws))
    edges = np.exp(-np.linspace(0, _DEEPEST, _POOL_SIZE + 1))
    for sign in signs:
        beyond = chances(distance, sign) + 1e-300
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
