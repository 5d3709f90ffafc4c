"""The pool: from the network's outputs and the other learners' predictions to one larger mixture of the same family.

The learners' locations are averaged. The network's components follow that average. Beside them stand components that
have the shape of the held-out errors, and components ever further out in the tails. docs/model.md has the formulas.
"""

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from tailwise._data.target.stats import TargetStats
from tailwise._encoders.base import Inputs
from tailwise._encoders.table.arrays import ArrayOps
from tailwise._encoders.table.linear import Design, LinearModel
from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise._methods.families.adaptive import Adaptive, Outputs
from tailwise._methods.families.kernels import Kernel, UnboundedKernel
from tailwise._model import experts

TAIL_RATIO = 3.0  # between neighbouring tail components' distances
_FURTHEST_TILT = 27.0  # deviations
_SHARPNESS = 4.0  # of the soft maximum

Parameters = dict[str, Array]
"""Each is (entries, 1, 1, 1), or has the rows on its last axis."""


@dataclass(frozen=True)
class LinearLearner:
    design: Design
    model: LinearModel
    predicts: Literal["location", "mean", "zero"]
    """The kernel's first output, the mean at the mean exposure, or the logit of a zero."""
    offset: float
    unit: float
    """Its prediction is the offset plus the unit times the linear predictor."""

    def predict(self, values: dict[str, Any], ops: ArrayOps) -> Array:
        return self.arranged(self.model.members(self.design.matrix(values, ops), ops))

    def arranged(self, members: Inputs) -> Array:
        """(rows, members, 3): the prediction without the constrained columns, with them, and the log variance."""
        free = self.offset + self.unit * members["locations"]
        whole = free + self.unit * members["shift"] if "shift" in members else free
        return xp.stack([free, whole, xp.broadcast_to(members["spread"], free.shape)], -1)


class Evidence(NamedTuple):
    """What the learners say of some rows, which no parameter of the pool changes."""

    outputs: Outputs
    summary: Array
    """The network's mixture as one component."""
    locations: Array
    """(learners, …), the network first and any experts last."""
    shifts: Array
    """What the constrained columns add to each other learner's location."""
    widths: Array
    """The network's dispersion, then the other learners' log deviations."""
    width_of: list[int]
    """For each location, which of those is its own. The linear models share one."""
    zeros: Array
    """The logits of a zero, the network's first."""


@dataclass(frozen=True)
class Pool:
    learners: list[LinearLearner]
    has_experts: bool = False
    """If so, the experts' outputs come after the network's in what the pool reads."""
    ranges: dict[str, np.ndarray] = field(default_factory=dict)
    """The least and the greatest in training, as (2, entries): of the network's components' locations, the evidence's
    locations and widths, and the labels. Past them a mean grows as a line and not as an exponential."""
    usual: dict[str, np.ndarray] = field(default_factory=dict)
    """The means of the evidence's locations, widths and zeros."""
    steps: list[float] = field(default_factory=list)
    """Where the tail components lie, in deviations."""
    parameters: dict[str, np.ndarray] = field(default_factory=dict)
    """The recalibration: all that is fitted to held-out predictions."""

    n_effective: float = 1.0
    """How many independent rows would tell the labels' mean as well as the training rows do."""

    def __post_init__(self) -> None:
        if not self.n_effective > 0 or not all(
            np.isfinite(x).all()
            for x in (*self.ranges.values(), *self.usual.values(), *self.parameters.values(), np.array(self.steps))
        ):
            raise ValueError("its pool is not finite")

    @property
    def shares(self) -> np.ndarray:
        """Of the location, the network's first."""
        return xp.softmax(self.parameters["shares"], 0)

    @property
    def names(self) -> list[str]:
        """Of the learners' predictions among the inputs."""
        return [f"learner {k}" for k in range(len(self.learners))]

    def inputs(self, values: dict[str, Any], ops: ArrayOps) -> Inputs:
        return {name: learner.predict(values, ops) for name, learner in zip(self.names, self.learners, strict=True)}

    def __call__(self, raw: Array, inputs: Inputs, family: Adaptive, target: TargetStats) -> Array:
        return self.combine(self.evidence(raw, inputs, family, target), self.columns(raw), family, target)

    def columns(self, like: Array) -> Parameters:
        return {name: column(x, like) for name, x in self.parameters.items()}

    def of_network(self, raw: Array) -> Array:
        return raw[: -experts.N_OUTPUTS] if self.has_experts else raw

    def evidence(self, raw: Array, inputs: Inputs, family: Adaptive, target: TargetStats) -> Evidence:
        kernel = family.kernel
        outputs = family.split(self.of_network(raw), target)
        first, *others = outputs.components
        outputs = outputs._replace(components=xp.stack([self._slowed(first, "components", kernel, target), *others]))
        summary = kernel.summary(outputs.components, xp.softmax(outputs.logits, 0), target)
        pairs = [xp.stack([summary[0], summary[0]])]
        widths = [summary[1] / kernel.widening]
        zeros = list(outputs.zero[:1])
        for name, learner in zip(self.names, self.learners, strict=True):
            predicted = xp.broadcast_to(xp.permute(inputs[name], (2, 1, 0))[:, :, None], (3, *raw.shape[1:]))
            if learner.predicts == "zero":
                zeros.append(predicted[0])
            elif learner.predicts == "mean":
                assert isinstance(kernel, UnboundedKernel)
                pairs.append(kernel.locate(predicted[:2], target))
            else:
                pairs.append(predicted[:2])
                widths.append(predicted[2] / 2)
        width_of = [0] + [1] * (len(pairs) - 1)
        if self.has_experts:
            assert isinstance(kernel, UnboundedKernel)
            location, width = experts.vote(raw[-experts.N_OUTPUTS :], kernel, target)
            pairs.append(xp.stack([location, location]))
            width_of.append(len(widths))
            widths.append(width)
        free, whole = (self._slowed(x, "locations", kernel, target) for x in xp.stack(pairs, 1))
        least, most = self._range("widths", raw)
        held_in = xp.minimum(xp.maximum(xp.stack(widths), least), most)
        return Evidence(outputs, summary, free, (whole - free)[1:], held_in, width_of, xp.stack(zeros or [0 * raw[0]]))

    def _range(self, name: str, like: Array) -> tuple[Array, Array]:
        least, most = self.ranges.get(name, ([-1e30], [1e30]))
        return column(least, like), column(most, like)

    def _slowed(self, location: Array, name: str, kernel: Kernel, target: TargetStats) -> Array:
        """A mean that falls towards 0 needs no slowing."""
        least, most = self._range(name, location)
        inside = xp.minimum(xp.maximum(location, least) if kernel.is_signed(target) else location, most)
        past = (location - inside) * kernel.nats(target)
        return inside + xp.sign(past) * xp.log1p(abs(past)) / kernel.nats(target)

    def base(self, evidence: Evidence, parameters: Parameters, kernel: Kernel, target: TargetStats) -> Array:
        """The pooled location and dispersion, as a `Kernel.summary`."""
        usual = {name: column(x, evidence.summary) for name, x in self.usual.items()}
        moved = (self._weights(evidence, parameters) * (evidence.locations - usual["locations"])).sum(0)
        least, most = (end[0] - usual["locations"][0] for end in self._range("locations", moved))
        clues = xp.concat([xp.minimum(xp.maximum(moved, least), most)[None], evidence.widths - usual["widths"]])
        width = usual["widths"][0] + (parameters["width_slopes"] * clues).sum(0)
        location = usual["locations"][0] + parameters["intercept"][0] + moved
        return xp.concat([xp.stack([location, kernel.capped(kernel.widening * width, target)]), evidence.summary[2:]])

    def _centred_at(self, summary: Array, kernel: Kernel, target: TargetStats) -> Array:
        """A component's width alone takes its mean no further than the labels go."""
        first, *others = kernel.centred_at(summary, target)
        least, most = (end[0] for end in self._range("labels", first))
        return xp.stack(
            [xp.maximum(xp.minimum(first, xp.maximum(most, summary[0])), xp.minimum(least, summary[0])), *others]
        )

    def _weights(self, evidence: Evidence, parameters: Parameters) -> Array:
        """A learner counts for less in a row where it is the less sure.

        None is negative, so constraints hold. With no signal all can be 0, and every row gets the same location.
        """
        widths = evidence.widths - column(self.usual["widths"], evidence.widths)
        logits = parameters["shares"] - parameters["share_slope"] * widths[evidence.width_of]
        return xp.softmax(logits, 0) * parameters["root_slope"] ** 2

    def _tail_tilts(self, base: Array, parameters: Parameters, kernel: Kernel) -> Array:
        """What a row's location and width add to the added components' logits: they change each tail's index."""
        clues = [
            base[0] - float(self.usual["locations"][0]),
            base[1] / kernel.widening - float(self.usual["widths"][0]),
        ]
        tilts = (xp.unflatten(parameters["tail_slopes"], 0, (2, 2)) * 2 * xp.tanh(xp.stack(clues) / 2)).sum(1)
        steps = np.array([0.0] * len(parameters["offsets"]) + self.steps)
        powers = np.log(np.abs(steps).clip(1, _FURTHEST_TILT)) / np.log(TAIL_RATIO)
        return column((steps < 0) * powers, base) * tilts[0] + column((steps > 0) * powers, base) * tilts[1]

    def combine(self, evidence: Evidence, parameters: Parameters, family: Adaptive, target: TargetStats) -> Array:
        kernel = family.kernel
        outputs = evidence.outputs
        base = self.base(evidence, parameters, kernel, target)
        follows = xp.sigmoid(parameters["follows"][0])
        alone = evidence.locations[0] + parameters["intercept"][0]
        # A very wide component of small weight costs the network little likelihood, but sets the top layer's price.
        wider = (outputs.components[1] - kernel.capped(evidence.summary[1], target)) / kernel.widening
        excess = xp.softplus(_SHARPNESS * wider) / _SHARPNESS
        own = _moved(
            kernel.by_centre(outputs.components, target),
            alone + follows * (base[0] - alone) - evidence.summary[0],
            parameters["network_width"] - xp.sigmoid(parameters["narrowing"]) * excess,
            kernel,
        )
        offsets = parameters["offsets"] * kernel.deviation(base, target)
        errors = _moved(base[:, None], offsets, parameters["widths"], kernel)
        parts = [self._centred_at(xp.concat([own, errors], 1), kernel, target)]
        if self.steps:
            assert isinstance(kernel, UnboundedKernel)
            centre = self._centred_at(base[:, None], kernel, target)
            parts.append(kernel.tail_components(centre, column(self.steps, base), target))
        components = xp.concat(parts, 1)
        n_own = len(outputs.logits)
        n_added = components.shape[1] - n_own
        added = xp.zeros_like(components[0, n_own:])
        of_added = added + parameters["logits"][1:]
        if self.steps:
            of_added = of_added + self._tail_tilts(base, parameters, kernel)
        # The errors' components may stand in for the network's bulk, and a second mode must then keep its weight.
        flattened = outputs.logits - parameters["flattening"] * xp.softmax(outputs.logits, 0)
        logits = xp.concat([xp.log_softmax(flattened, 0) + parameters["logits"][:1], of_added])
        growth = added[None][:0] if not len(outputs.growth) else (added + parameters["growth"][1:])[None]
        growth = xp.concat([outputs.growth + parameters["growth"][:1].sum(0), growth], 1)
        shifts = outputs.shifts
        if len(shifts):
            weights = self._weights(evidence, parameters)
            of_network = family.group_shifts(shifts, n_own + n_added)
            pooled = weights[0] * of_network + (weights[1:] * evidence.shifts).sum(0)
            of_own = of_network[:n_own] + follows * (pooled - of_network)[:n_own]
            n_fixed = family.n_with_spikes(target)
            components = _moved(
                components, xp.concat([0 * of_own[:n_fixed], of_own[n_fixed:], pooled[n_own:]]), added[:1], kernel
            )
            shifts = xp.concat([xp.zeros_like(shifts[:-2]), shifts[-2:]])
        zero = outputs.zero + parameters["zero"]
        if len(zero):
            clues = evidence.zeros - column(self.usual["zeros"], base)
            zero = xp.concat([zero[:1] - clues[0] + (parameters["zero_slopes"] * clues).sum(0), zero[1:]])
        return Outputs(components, logits, growth, zero, outputs.spikes + parameters["spikes"], shifts).joined()


def column(values: np.ndarray | list[float], like: Array) -> Array:
    return xp.array(values, like).reshape(-1, 1, 1, 1)


def _moved(components: Array, location: Array, log_factor: Array, kernel: Kernel) -> Array:
    first = components[0] + location
    steps = zip(components[1:], (kernel.widening, *kernel.further_widening), strict=True)
    return xp.stack([first, *(x + step * log_factor + xp.zeros_like(first) for x, step in steps)])
