"""What every family supplies.

Raw outputs have the family's parameters on the first axis and rows on the last. In training they are
(n_outputs, members, heads, rows); for a distribution they are float64 and (n_outputs, rows).
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise._methods.families.calibration import Recalibration
from tailwise._methods.part import Part, Priority, Recipe
from tailwise._utils import InputError, offenders
from tailwise.distributions._core import Core, Grid

Point = Literal["mean", "median", "mode", "vote"]
Source = Literal["features", "detached", "constant"]
_FAR_PAST = 3.0


class Support(NamedTuple):
    """The values to which a family gives probability."""

    low: float
    discrete: bool


REAL = Support(-math.inf, discrete=False)
POSITIVE = Support(0, discrete=False)
COUNTS = Support(0, discrete=True)


class Link(NamedTuple):
    """How a linear model sets a family's first output: (f(mean) − centre) / scale."""

    of: Literal["mean", "log_mean", "mean_log"]
    """What is linear: the mean, its log, or the mean of the labels' logs."""
    power: float
    """The variance goes as this power of the mean."""
    centre: float
    scale: float
    exact: bool = True
    """If not, other outputs move the mean too, and the first is fitted with them."""


class Window(NamedTuple):
    """For each row, the values over `low` and up to `high`, as the family's `encode` gives them."""

    applies: Array
    """The other rows have an exact label."""
    low: Array
    high: Array
    """Either may be infinite."""
    holds_zero: Array
    holds_spike: Array
    """(rows, spikes)"""


class Labels(NamedTuple):
    """What a loss knows about a batch. Rows are on the last axis."""

    y: Array
    """As the family's `encode` gives it."""
    log_exposure: Array | None = None
    """Relative to the target's exposure unit."""
    window: Window | None = None
    """Where the real value lies, for labels that are censored or on a bound."""
    train_mask: Array | None = None
    """(members, 1, rows): whether the member trains on the row."""
    spike: Array | None = None
    """The label's position among the target's spikes, or −1."""
    entry: Window | None = None
    """Where the value had to lie for the row to be seen."""


@dataclass(frozen=True)
class Family(Part):
    priority = Priority.FAMILY
    point: ClassVar[Point] = "mean"
    """What `predict` gives by default."""
    support: ClassVar[Support] = REAL
    sources: ClassVar[tuple[Source, ...]] = ()
    """What each output is computed from, unless all simply read the features."""
    needs_calibration: ClassVar[bool] = False
    """Whether it has no spread until held-out residuals give it one."""
    takes_trials: ClassVar[bool] = False
    takes_pool: ClassVar[bool] = False

    def apply(self, recipe: Recipe) -> None:
        recipe.family = self

    @property
    def shifted(self) -> list[int]:
        """The outputs that a constrained column moves."""
        return [0]

    @property
    def only_shifted(self) -> list[int]:
        """Those of them that nothing else moves."""
        return []

    @property
    def has_extra_zeros(self) -> bool:
        return False

    def check(self, y: np.ndarray, target: TargetStats) -> None:
        """Refuse labels outside the support."""
        if target.has_trials and not self.takes_trials:
            raise InputError(
                "this method gives probability to counts over their trials. "
                "Use auto, binomial, beta_binomial or flexible_binomial."
            )
        if self.support.discrete and target.kind != "count":
            raise InputError(
                "this method describes counts, but the target is continuous. Use CountRegressor, or pass --kind count."
            )
        if self.support == POSITIVE and (y <= 0).any():
            raise InputError(
                f"this method needs positive labels, but {offenders(y <= 0, y, 'not')}. "
                "For amounts that can be zero, add +zero_inflated or use the method 'hurdle'."
            )
        if self.support == POSITIVE and target.positive is None:
            raise InputError("this method needs positive labels, but the target has negative ones or only zeros.")

    @abstractmethod
    def encode(self, observations: Observations, target: TargetStats) -> np.ndarray:
        """The labels as the loss takes them. Their dtype sets the precision of the loss."""

    @abstractmethod
    def intercept(self, target: TargetStats) -> list[float]:
        """The raw outputs of a model that ignores the features, where the head's bias starts."""

    @abstractmethod
    def loss(self, raw: Array, labels: Labels, target: TargetStats) -> Array: ...

    def score(self, raw: Array, labels: Labels, target: TargetStats) -> Array:
        """A proper score for each row, by which checkpoints are chosen."""
        return self.loss(raw, labels, target)

    def in_nats(self, mean_score: float) -> float:
        """The mean score, on a scale where 0.01 less is about 1% less error."""
        return mean_score

    @abstractmethod
    def distribution(
        self, raw: Array, log_exposure: Array | None, target: TargetStats, spread: Recalibration
    ) -> Core: ...

    def grid(self, target: TargetStats) -> Grid | None:
        """The grid that a continuous distribution is rounded to."""
        return Grid() if target.kind == "count" else None

    def cell(self, target: TargetStats) -> float:
        """The width of the values that one label stands for, where there is no grid."""
        return 0.0

    @abstractmethod
    def location(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        """The head's own point for each row, in the target's unit. It is at or near the mean, and is quick."""

    def link(self, target: TargetStats) -> Link | None:
        """None if the family cannot go with `linear`."""
        return None

    def log_scale(self, raw: Array) -> Array | None:
        """The log spread by which experts vote, if this family has one."""
        return None

    def residuals(self, raw: Array, labels: Labels, target: TargetStats) -> Array | None:
        """Standardised residuals, if calibration is to learn their shape."""
        return None


@dataclass(frozen=True)
class Likelihood(Family):
    """A family trained by its own log-likelihood, and so fit to be part of a mixture."""

    @abstractmethod
    def log_likelihood(self, raw: Array, labels: Labels, target: TargetStats) -> Array: ...

    def penalty(self, raw: Array, target: TargetStats) -> Array | None:
        """A cost for outputs where the likelihood is too flat for training to find its way back."""
        return None

    def loss(self, raw: Array, labels: Labels, target: TargetStats) -> Array:
        score = self.score(raw, labels, target)
        penalty = self.penalty(raw, target)
        return score if penalty is None else score + penalty

    def score(self, raw: Array, labels: Labels, target: TargetStats) -> Array:
        score = -self.log_likelihood(raw, labels, target)
        if labels.entry is None:
            return score
        seen = self.log_likelihood(raw, labels._replace(window=labels.entry), target)
        return score + xp.where(labels.entry.applies, seen, 0.0)


def soft_clip(x: Array, low: float, high: float) -> Array:
    """Like clamp, but an output that has strayed keeps a gradient to come back by."""
    clipped = x + xp.excess(low - x) - xp.excess(x - high)
    # A linear model's line search, in float64, needs the true slope. A compiled graph cannot hold the hook.
    if not getattr(x, "requires_grad", False) or x.dtype.itemsize == 8 or xp.is_exporting(x):
        return clipped
    # Far past a limit the slope is nil, and one wild step would leave a rare kind of row there for good.
    past = xp.detach(x - clipped).hardshrink(_FAR_PAST)
    way_back = x - xp.detach(x)
    way_back.register_hook(lambda gradient: gradient * (gradient * past > 0))
    return clipped + way_back


def relative(log_exposure: Array | None) -> Array:
    return 0.0 if log_exposure is None else log_exposure
