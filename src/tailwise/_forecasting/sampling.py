"""Which forecasts of the past a forecaster trains and is calibrated on, and how time is cut into folds."""

from typing import NamedTuple, Self

import numpy as np

from tailwise._data.splitters import N_FOLDS
from tailwise._series.dependence import MAX_PAIRED
from tailwise._series.features import FeaturePlan
from tailwise._series.panel import Panel
from tailwise._series.requests import Requests, slack

_HALF_LIFE = 0.6  # of the history's length
_USES_OF_A_LABEL = 8
_MAX_CELLS = 5_000_000  # of all windows
_SHORT_SHARE = 0.04
_EARLY = 1.4  # the first steps differ most from each other, so they are drawn more often
_LATE_SHARE = 0.05
_LATE_ODDS = 0.5
_MAX_BLOCKS = 20
_MIN_ORIGINS = 24
_MAX_ORIGINS = 400


def _recency(positions: np.ndarray) -> np.ndarray:
    return 0.5 ** ((positions.max() - positions) / max(_HALF_LIFE * np.ptp(positions), 1))


def _pick(weight: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Without replacement, in rising order."""
    return np.sort(np.argsort(rng.exponential(size=len(weight)) / weight)[:count])


def _labelled(panel: Panel, requests: Requests) -> Requests:
    return requests.where(~np.isnan(panel.at(panel.y, *requests.targets)))


def training_requests(panel: Panel, plan: FeaturePlan, n_rows: int, rng: np.random.Generator) -> Requests:
    """Recent origins are likelier. A few see only their last steps, as a new series does, and a few look further."""
    series, origins = panel.labelled
    # Before a season has passed no forecast knows the season, and their one fold would set the far tail.
    start = min(plan.main_season - 1, np.ptp(origins) // 5)
    is_used = origins - origins.min() >= start
    is_used |= not (is_used & (origins < panel.span[1][series])).any()
    series, origins = series[is_used], origins[is_used]
    room = panel.span[1][series] - origins
    n_rows = min(n_rows, max(_USES_OF_A_LABEL * len(series), 2000))
    n_origins = min(int((room > 0).sum()), n_rows // min(plan.horizon, 2), _MAX_CELLS // plan.length)
    picked = _pick(_recency(origins) * np.minimum(room / plan.horizon, 1) + 1e-300, n_origins, rng)
    n_each = min(-(-n_rows // n_origins), plan.horizon)
    longest = np.minimum(room[picked], plan.horizon + slack(plan.horizon) * (rng.random(n_origins) < _LATE_SHARE))
    skew = _EARLY if n_each < plan.horizon else 1
    leads = 1 + (((np.arange(n_each) + rng.random((n_origins, 1))) / n_each) ** skew * longest[:, None]).astype(int)
    is_first = np.diff(leads, prepend=0) > 0
    is_short = rng.random(n_origins) < _SHORT_SHARE * (len(panel) > 1)
    memory = np.where(is_short, np.exp(rng.uniform(0, np.log(plan.length / 2), n_origins)).astype(int), plan.length)
    return _labelled(panel, Requests(series[picked], origins[picked], memory, is_first.nonzero()[0], leads[is_first]))


def calibration_requests(
    panel: Panel, plan: FeaturePlan, groups: list[np.ndarray], late: int, n_rows: int, rng: np.random.Generator
) -> Requests:
    """Every step of many series, from each of some origins in turn. Series of one group tend to come together.

    The origins whose forecasts reach the position `late` get a fixed share of the sampling weight.
    """
    n_paths = max(min(n_rows // plan.horizon, _MAX_CELLS // plan.length), _MIN_ORIGINS)
    width = min(len(panel), MAX_PAIRED, max(n_paths // _MIN_ORIGINS, 4))
    positions = np.unique(panel.labelled[1])[:-1]
    is_mature = positions - positions[0] >= min(2 * max(plan.seasons, default=4), np.ptp(positions) // 3)
    weight = _recency(positions) * np.minimum((positions[-1] + 1 - positions) / plan.horizon, 1) * (is_mature + 1e-6)
    is_late = positions + (plan.horizon + 1) // 2 >= late
    weight[is_late] *= max(_LATE_ODDS * weight[~is_late].sum() / (weight[is_late].sum() or 1), 1)
    chosen = []
    for number, origin in enumerate(positions[_pick(weight, min(-(-n_paths // width), _MAX_ORIGINS), rng)]):
        present = rng.permutation(np.flatnonzero(~np.isnan(panel.at(panel.y, np.arange(len(panel)), origin))))
        if groups and len(present) > width:
            codes = np.nan_to_num(groups[number % len(groups)][present], nan=-1).astype(int) + 1
            together = present[np.argsort(rng.permutation(codes.max() + 1)[codes], kind="stable")[: width // 2]]
            present = np.concatenate([together, present[~np.isin(present, together)]])
        chosen += [(one, origin) for one in present[:width]]
    series, origins = np.array(chosen).T
    return _labelled(panel, Requests.next_steps(series, origins, plan.length, plan.horizon))


class Blocks(NamedTuple):
    """Stretches of time. All forecasts of one stretch are in one fold, whatever their series and origin.

    The last is in the first member's fold, whose forecasts of it are thus later than all that it trained on.
    """

    starts: np.ndarray
    folds: np.ndarray

    @classmethod
    def fit(cls, positions: np.ndarray, horizon: int, rng: np.random.Generator) -> Self:
        distinct = np.unique(positions)
        count = N_FOLDS * int(np.clip(len(distinct) // (horizon * N_FOLDS), 1, _MAX_BLOCKS // N_FOLDS))
        starts = np.unique(np.quantile(positions, np.arange(count) / count, method="higher"))
        starts = distinct[:: -(-len(distinct) // N_FOLDS)] if len(starts) < N_FOLDS else starts
        # In one fixed order, a fold could be the same season of every year.
        rounds = [rng.permutation(min(N_FOLDS, len(starts))) for _ in range(-(-len(starts) // N_FOLDS))]
        folds = np.concatenate(rounds)[: len(starts)]
        return cls(starts, (folds - folds[-1]) % (folds.max() + 1))

    def of(self, positions: np.ndarray) -> np.ndarray:
        return (self.starts.searchsorted(positions, "right") - 1).clip(0)
