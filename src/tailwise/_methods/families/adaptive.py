"""The default model's family: a flat mixture of one kernel, with point masses. docs/model.md has its formulas.

The outputs are each of the kernel's for every component, the components' logits and, if the exposure varies, the slopes
of their dispersions on its log. Then come the point masses' outputs, and last four that constrained columns move.
"""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tailwise._compiled.tracing import Program
from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise._methods.families import kernels
from tailwise._methods.families.base import COUNTS, Labels, Likelihood, soft_clip
from tailwise._methods.families.calibration import Recalibration
from tailwise._utils.caching import cached_property
from tailwise.distributions import Mixture, ZeroInflated
from tailwise.distributions._core import Core, Grid
from tailwise.distributions._spiked import Spiked

_N_GROUPS = 2
_N_SHIFTS = _N_GROUPS + 2
_ODDS_PACE = 4.0  # log odds for each 1 of a shift, since a chance needs a longer way than a location does


class Outputs(NamedTuple):
    """The raw outputs by their parts, at the mean exposure and before any shift."""

    components: Array
    """(the kernel's outputs, components, …)"""
    logits: Array
    growth: Array
    """(1 or 0, components, …)"""
    zero: Array
    """None or more of: the logit of a zero, and the logit of the power of the exposure at which its log falls."""
    spikes: Array
    shifts: Array
    """None or all of: one for each group of components, the tilt within the groups, and the log odds of keeping a
    value that is not zero."""

    def joined(self) -> Array:
        return xp.concat([xp.flatten(self.components, 0, 1), self.logits, xp.flatten(self.growth, 0, 1), *self[3:]])


class _Row(NamedTuple):
    """A row's mixture, at its own exposure and its own values of the constrained columns."""

    components: Array
    log_weights: Array
    log_size: Array | None
    """The exposure that the kernel sees."""
    log_zero: Array | None
    log_rest: Array | None
    log_shares: Array | None
    """Of the components together, then of each spike, among what is no extra zero."""


@dataclass(frozen=True)
class Adaptive(Likelihood):
    zeros: bool = False
    """Whether it has extra zeros whatever the labels are."""

    takes_pool = True
    kernel: ClassVar[kernels.Kernel] = kernels.Johnson()
    n_free: ClassVar[int] = 4
    """The network's components."""
    group_size: ClassVar[int] = 3
    """With constraints, they are in groups instead. A group shares its dispersion, so its components are in order."""

    @property
    def shifted(self) -> list[int]:
        return list(range(-_N_SHIFTS, 0))

    @property
    def only_shifted(self) -> list[int]:
        return self.shifted[:-1]

    @property
    def has_extra_zeros(self) -> bool:
        return True

    def encode(self, observations: Observations, target: TargetStats) -> np.ndarray:
        return self.kernel.encode(observations, target)

    def grid(self, target: TargetStats) -> Grid | None:
        return self.kernel.grid(target)

    def _has_zero_mass(self, target: TargetStats) -> bool:
        return self.zeros or target.has_trials or (target.asinh is not None and target.asinh.has_zero_mass)

    def spikes(self, target: TargetStats) -> list[int]:
        """Positions among the target's. A fixed value could not follow an exposure."""
        kept = [k for k, value in enumerate(target.spikes) if value or not self._has_zero_mass(target)]
        return kept if target.exposure_unit is None else []

    def _sizes(self, target: TargetStats) -> tuple[int, int, int, int]:
        """Of the growth for each component, and of the last three parts."""
        grows = target.exposure_varies and not target.has_trials
        n_zero = self._has_zero_mass(target) * (1 + (grows and not self.support.discrete))
        return int(grows), n_zero, len(self.spikes(target)), _N_SHIFTS * target.is_constrained

    def intercept(self, target: TargetStats) -> list[float]:
        n_growth, n_zero, _, n_shifts = self._sizes(target)
        n_components = _N_GROUPS * self.group_size if n_shifts else self.n_free
        offsets = np.linspace(-1, 1, n_components) * (n_components > 1)  # components that start alike stay alike
        spacing = np.tile(np.linspace(-1, 1, self.group_size), _N_GROUPS) if n_shifts else 0.3 * offsets
        location, *others = self.kernel.intercept(target)
        share = min(max(target.zero_share / (2 if self.support.discrete else 1), 1e-3), 1 - 1e-3)
        is_thinned = n_shifts and self._is_never_negative(target)
        share = 1 - math.sqrt(1 - share) if is_thinned else share
        log_odds = math.log(share / (1 - share))
        shares = [target.spike_shares[k] for k in self.spikes(target)]
        rest = max(1 - sum(shares) - target.zero_share * bool(n_zero), 1e-3)
        return [
            *(location + spacing),
            *(x for other in others for x in other + 0.5 * offsets),
            *[0.0] * n_components * (1 + n_growth),
            *[log_odds, 1.0][:n_zero],
            *(math.log(share / rest) for share in shares),
            *[0.0, 0.0, 0.0, -log_odds / _ODDS_PACE][:n_shifts],
        ]

    def _is_never_negative(self, target: TargetStats) -> bool:
        return self.support.discrete or (target.asinh is not None and target.asinh.is_log)

    def split(self, raw: Array, target: TargetStats) -> Outputs:
        n_growth, *sizes = self._sizes(target)
        n_kernel = self.kernel.n_outputs
        of_components, *others = xp.split(raw, [len(raw) - sum(sizes), *sizes])
        table = xp.unflatten(of_components, 0, (n_kernel + 1 + n_growth, -1))
        shared = table
        if target.is_constrained:
            n_grouped = _N_GROUPS * self.group_size
            shared = table[:, [k - k % self.group_size if k < n_grouped else k for k in range(table.shape[1])]]
        return Outputs(xp.concat([table[:1], shared[1:n_kernel]]), table[n_kernel], shared[n_kernel + 1 :], *others)

    def group_shifts(self, shifts: Array, n_components: int) -> Array:
        """For each component. Those in no group move with the groups' mean."""
        grouped = xp.repeat(shifts[:_N_GROUPS], self.group_size, 0)
        rest = xp.broadcast_to(shifts[:_N_GROUPS].mean(0), (n_components - len(grouped), *shifts.shape[1:]))
        return xp.concat([grouped, rest])

    def n_with_spikes(self, target: TargetStats) -> int:
        """How many components, from the first on, trade weight with the spikes. A shift must leave those alone."""
        return self.group_size if self.spikes(target) and not self.support.discrete else 0

    def _row(self, raw: Array, log_exposure: Array | None, target: TargetStats, factor: float = 1.0) -> _Row:
        outputs = self.split(raw, target)
        location, dispersion, *others = outputs.components
        log_weights = xp.log_softmax(outputs.logits, 0)
        log_shares = None
        if len(outputs.spikes):
            log_shares = xp.log_softmax(xp.concat([xp.zeros_like(raw[:1]), soft_clip(outputs.spikes, -30, 16)]), 0)
        if len(outputs.shifts):
            tilt = _ODDS_PACE * outputs.shifts[_N_GROUPS]
            n_fixed = self.n_with_spikes(target)
            log_weights = self._tilted(log_weights, location, tilt, n_fixed)
            location = xp.concat(
                [location[:n_fixed], (location + self.group_shifts(outputs.shifts, len(location)))[n_fixed:]]
            )
            if n_fixed:
                assert log_shares is not None and isinstance(self.kernel, kernels.Johnson)
                values = [target.spikes[k] for k in self.spikes(target)]
                moved, gains = self.kernel.tilted(outputs.components[:, :n_fixed], values, tilt, target, factor)
                location = xp.concat([moved, location[n_fixed:]])
                log_weights, log_shares = _traded(log_weights, log_shares, gains, n_fixed)
        if len(outputs.growth) and log_exposure is not None:
            dispersion = dispersion + self.kernel.widening * xp.tanh(outputs.growth[0]) * log_exposure
        log_zero, log_rest, log_size = self._zero(outputs, log_exposure, target)
        return _Row(xp.stack([location, dispersion, *others]), log_weights, log_size, log_zero, log_rest, log_shares)

    def _tilted(self, log_weights: Array, location: Array, tilt: Array, first: int) -> Array:
        """Each group from this component on keeps its weight, and passes it upwards as the tilt rises."""
        last = _N_GROUPS * self.group_size
        groups = xp.unflatten(log_weights[first:last], 0, (-1, self.group_size))
        tilted = groups + xp.unflatten(tilt * location[first:last], 0, (-1, self.group_size))
        tilted = xp.log_softmax(tilted, 1) + xp.logsumexp(groups, 1, True)
        return xp.concat([log_weights[:first], xp.flatten(tilted, 0, 1), log_weights[last:]])

    def _zero(
        self, outputs: Outputs, log_exposure: Array | None, target: TargetStats
    ) -> tuple[Array | None, Array | None, Array | None]:
        """The log chances of an extra zero and of none, and the exposure that the kernel sees."""
        if not len(outputs.zero):
            return None, None, log_exposure
        logit = soft_clip(outputs.zero[0], -16, 16)
        log_zero = xp.logsigmoid(logit)
        log_rest = xp.logsigmoid(-logit)
        if log_exposure is not None and not self.support.discrete:
            # An amount is zero when no event falls in its exposure. Its size takes up what keeps the mean proportional.
            power = xp.sigmoid(outputs.zero[1]) if len(outputs.zero) > 1 else 1.0
            log_zero = log_zero * xp.exp(power * log_exposure)
            exposed = xp.log(-xp.expm1(log_zero))
            log_exposure = log_exposure + log_rest - exposed
            log_rest = exposed
        if len(outputs.shifts) and self._is_never_negative(target):
            kept = soft_clip(_ODDS_PACE * outputs.shifts[-1], -16, 16)
            log_zero = xp.logaddexp(log_zero, log_rest + xp.logsigmoid(-kept))
            log_rest = log_rest + xp.logsigmoid(kept)
        return log_zero, log_rest, log_exposure

    def log_likelihood(self, raw: Array, labels: Labels, target: TargetStats) -> Array:
        row = self._row(raw, labels.log_exposure, target)
        window = labels.window
        each = self.kernel.log_likelihood(row.components, labels._replace(log_exposure=row.log_size), target)
        total = xp.logsumexp(each + row.log_weights, 0)

        def with_mass(total: Array, log_mass: Array, is_at: Array, is_inside: Any) -> Array:
            """A label on a point mass has no density, but a count has a mass there too."""
            both = xp.logaddexp(log_mass, total)
            exact = xp.where(is_at, both if self.support.discrete else log_mass, total)
            return exact if window is None else xp.where(window.applies, xp.where(is_inside, both, total), exact)

        if row.log_shares is not None:
            total = total + row.log_shares[0]
            for k, log_share in zip(self.spikes(target), row.log_shares[1:], strict=True):
                total = with_mass(total, log_share, labels.spike == k, window and window.holds_spike[:, k])
        if row.log_zero is not None and row.log_rest is not None:
            total = with_mass(total + row.log_rest, row.log_zero, labels.y == 0, window and window.holds_zero)
        return total

    def penalty(self, raw: Array, target: TargetStats) -> Array | None:
        outputs = self.split(raw, target)
        penalty = self.kernel.penalty(outputs.components, target)
        return None if penalty is None else (penalty * xp.softmax(xp.detach(outputs.logits), 0)).sum(0)

    def _mean_of(self, row: _Row, means: Array, target: TargetStats) -> Array:
        mean = (means * xp.exp(row.log_weights)).sum(0)
        if row.log_shares is not None:
            values = [mean, *(target.spikes[k] for k in self.spikes(target))]
            mean = xp.stack([x * share for x, share in zip(values, xp.exp(row.log_shares), strict=True)]).sum(0)
        return mean if row.log_rest is None else mean * xp.exp(row.log_rest)

    def location(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        row = self._row(raw, log_exposure, target)
        return self._mean_of(row, self.kernel.location(row.components, row.log_size, target), target)

    def mean(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        """Exactly, where `location` may only be near it."""
        row = self._row(raw, log_exposure, target)
        return self._mean_of(row, self.kernel.mean(row.components, row.log_size, target), target)

    def _parameters(self, target: TargetStats, factor: float, raw: Array, log_exposure: Array = None) -> list[Array]:
        """The kernel's, the components' weights, the spikes' shares, and the chance of an extra zero if it has one."""
        row = self._row(raw, log_exposure, target, factor)
        return [
            self.kernel.parameters(row.components, row.log_size, target, factor),
            xp.exp(row.log_weights),
            raw[:0] if row.log_shares is None else xp.exp(row.log_shares[1:]),
            raw[:0] if row.log_zero is None else xp.exp(row.log_zero)[None],
        ]

    @cached_property
    def _programs(self) -> dict[tuple[int, float, int, int], tuple[TargetStats, Program]]:
        """Each keeps its target alive, so that no other can get that one's id."""
        return {}

    def _compiled_parameters(self, target: TargetStats, factor: float, *arrays: np.ndarray) -> list[np.ndarray]:
        key = (id(target), factor, len(arrays), len(arrays[0]))
        if key not in self._programs:
            self._programs[key] = target, Program.trace(partial(self._parameters, target, factor), arrays)
        return self._programs[key][1](*arrays)

    def distribution(self, raw: Array, log_exposure: Array | None, target: TargetStats, spread: Recalibration) -> Core:
        compute = self._parameters if xp.is_tensor(raw) else self._compiled_parameters
        arrays = [raw] if log_exposure is None else [raw, log_exposure]
        parameters, weights, shares, zeros = compute(target, spread.factor, *arrays)
        stack = self.kernel.with_parameters(xp.flatten(parameters.mT, 1), target, spread)
        whole: Core = Mixture._of([stack], weights.T)
        values = [target.spikes[k] for k in self.spikes(target)]
        zero = zeros[0] if len(zeros) else None
        if zero is not None and not self._is_never_negative(target):  # then it is a spike like the others
            place = sum(value < 0 for value in values)
            values.insert(place, 0.0)
            shares = xp.concat([shares[:place] * (1 - zero), zero[None], shares[place:] * (1 - zero)])
            zero = None
        if values:
            whole = Spiked._of(whole, values, shares.T)
        return whole if zero is None else ZeroInflated._of(whole, zero[:, None])


def _traded(log_weights: Array, log_shares: Array, log_gains: Array, n_components: int) -> tuple[Array, Array]:
    """The first components and the spikes, with their weights multiplied by the gains and their total as it was."""
    joint = log_weights + log_shares[0]
    before = xp.concat([joint[:n_components], log_shares[1:]])
    after = xp.log_softmax(before + log_gains, 0) + xp.logsumexp(before, 0)
    joint = xp.concat([after[:n_components], joint[n_components:]])
    return xp.log_softmax(joint, 0), xp.concat([xp.logsumexp(joint, 0, True), after[n_components:]])


@dataclass(frozen=True)
class AdaptiveCount(Adaptive):
    support = COUNTS
    kernel: ClassVar[kernels.Kernel] = kernels.Count()
    n_free = 2
    group_size = 2


@dataclass(frozen=True)
class AdaptiveTrials(AdaptiveCount):
    takes_trials = True
    kernel = kernels.Successes()
    n_free = 1
