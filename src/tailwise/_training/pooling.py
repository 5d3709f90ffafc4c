"""Fitting the pool to held-out predictions, by the likelihood that trained the network.

The cost is the log score of the labels as they were observed, a prior, and a penalty on the gap between the total of
the means and that of the labels. Its curvature is the outer product of the rows' gradients (Berndt, Hall, Hall and
Hausman, 1974).
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._encoders.base import Inputs
from tailwise._math.newton import Quadratic, minimise
from tailwise._methods.families.adaptive import Adaptive
from tailwise._methods.families.base import Labels
from tailwise._methods.families.kernels import UnboundedKernel
from tailwise._methods.part import Recipe
from tailwise._model.pool import TAIL_RATIO, Evidence, Pool
from tailwise._training.glm import HIDDEN_SHARE
from tailwise._training.objective import Objective, as_labels
from tailwise._training.tails import warn_of_no_mean
from tailwise._utils.deadline import Deadline

_MAX_ROWS = 4000
_SETTLED = 0.05  # nats
_TAIL_COUNT = 0.3  # the prior's labels in the nearest tail component
_TAIL_DECAY = 6.0  # how many times fewer it has in the next. Over the ratio, so that the prior has a mean.
_ONWARD_COUNT = 0.5  # the labels from which it decays beyond the labels' reach
_MOST_BEYOND = 5  # components
_REACH_SHARE = 0.002  # the labels that lie beyond the reach
_LAST_POWER = 60
_LEAST_WEIGHT = 1e-5  # of a component that is kept
_BALANCE = 0.25  # the gap in the total that costs half a nat, in standard errors of the labels' total
_VERY_FAR = 16.0  # deviations
_FEWEST_FAR = 15
_ERROR_WIDTHS = (-0.3, 0.3)
_FREEDOM = 3.0  # of the priors
_FURTHEST = 5.0  # scales: the deviation of a Gaussian factor, which keeps a parameter from running away


class Prior(NamedTuple):
    """Student's t, which holds a parameter against a few labels and lets many take it far."""

    mean: list[float]
    scale: float


@dataclass(frozen=True)
class HeldPredictions:
    """Some rows' labels, and the learners' predictions of them."""

    raw: Tensor
    """The network's and any experts', by one member or by all."""
    inputs: Inputs
    """The linear models'."""
    observations: Observations
    recipe: Recipe
    target: TargetStats

    def __getitem__(self, rows: np.ndarray) -> "HeldPredictions":
        inputs = {name: x[rows] for name, x in self.inputs.items()}
        return replace(self, raw=self.raw[..., rows], inputs=inputs, observations=self.observations[rows])

    @property
    def family(self) -> Adaptive:
        assert isinstance(self.recipe.family, Adaptive)
        return self.recipe.family

    def evidence(self, pool: Pool) -> Evidence:
        return pool.evidence(self.raw, self.inputs, self.family, self.target)

    def scores_and_means(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's log score and mean, under the mixture of the members."""
        scores = -(-self.family.score(pooled, self.labels, self.target)).logsumexp(0).mean(0)
        return scores, self.family.mean(pooled, self.labels.log_exposure, self.target).mean((0, 1))

    @cached_property
    def labels(self) -> Labels:
        targets = Objective(replace(self.recipe, weighting=None), self.target, self.observations).targets(
            self.observations
        )
        return as_labels({name: x.double() if x.is_floating_point() else x for name, x in targets.items()})


def fit_pool(
    pool: Pool, held: HeldPredictions, others: HeldPredictions | None, rng: np.random.Generator, deadline: Deadline
) -> Pool:
    """`pool` has its learners and their limits, and the rest is fitted here. No member held the `others` out."""
    evidence = held.evidence(pool)
    usual = {name: getattr(evidence, name).flatten(1).mean(1).numpy() for name in ("locations", "widths", "zeros")}
    pool = replace(pool, usual=usual)
    pace = _width_pace(evidence, held)
    start = {name: np.array(prior.mean) for name, prior in _priors(pool, evidence, pace).items()}
    if others is not None:
        held = _with_far_rows(replace(pool, parameters=start), held, others)
    distances = _distances(replace(pool, parameters=start), held)
    pool = replace(pool, steps=_tail_steps(distances) if isinstance(held.family.kernel, UnboundedKernel) else [])
    weight = held.observations.effective_weight
    counts = _prior_counts(pool, held.family, distances)
    seen = [weight[np.abs(np.log(np.maximum(distances / step, 1e-9))) < 0.55].sum() / 4 for step in pool.steps]
    shares = counts + np.array([weight.sum() / 2, *[weight.sum() / 2 / len(_ERROR_WIDTHS)] * len(_ERROR_WIDTHS), *seen])
    priors = _priors(pool, evidence, pace) | {"logits": Prior(np.log(shares / shares.sum()).tolist(), 10.0)}
    pool = replace(pool, parameters={name: np.array(prior.mean) for name, prior in priors.items()})
    sample, weight = _sample(pool, held, distances, rng)
    pool = _pruned(_Cost(pool, sample, weight, priors, counts).minimised(deadline), sample, weight)
    if held.target.positive is not None:
        _warn_if_no_mean(_distances(pool, held))
    return pool


def refit_location(
    pool: Pool, held: HeldPredictions, worth: float, rng: np.random.Generator, deadline: Deadline
) -> Pool:
    """The pool with its location alone fitted again, to rows that count as `worth` against what it was."""
    priors = _priors(pool, held.evidence(pool))
    free = ("shares", "root_slope", "intercept", "follows", "zero")
    priors = {name: Prior(pool.parameters[name].tolist(), priors[name].scale) for name in free}
    sample, weight = _sample(pool, held, _distances(pool, held), rng)
    weight = weight * min(worth / weight.sum(), 1)
    return _Cost(pool, sample, weight, priors, np.zeros(0)).minimised(deadline)


def _priors(pool: Pool, evidence: Evidence, pace: float = 1.0) -> dict[str, Prior]:
    outputs = evidence.outputs
    n_errors = len(_ERROR_WIDTHS)
    n_others = len(evidence.widths) - 1
    n_zeros = len(evidence.zeros) * bool(len(outputs.zero))
    return {
        "shares": Prior([0.5] + [0.0] * (len(evidence.locations) - 1), 1.5),
        "root_slope": Prior([1.0], 0.2),
        "intercept": Prior([0.0], 1.0),
        "follows": Prior([1.5], 1.5),
        "network_width": Prior([0.0], 0.3 * pace),
        "narrowing": Prior([0.0], 2.0),
        "flattening": Prior([0.0], 0.5),
        "offsets": Prior([0.0] * n_errors, 0.5),
        "widths": Prior(list(_ERROR_WIDTHS), 0.5 * pace),
        "width_slopes": Prior([0.0, 0.6] + [0.3 / max(n_others, 1)] * n_others, 0.3),
        "tail_slopes": Prior([0.0] * 4, 0.6),
        "share_slope": Prior([1.0], 0.5),
        "growth": Prior([0.0] * (1 + n_errors + len(pool.steps)) * len(outputs.growth), 0.5),
        "zero": Prior([0.0] * len(outputs.zero), 1.0),
        "zero_slopes": Prior([1 / max(n_zeros, 1)] * n_zeros, 0.5),
        "spikes": Prior([0.0] * len(outputs.spikes), 1.0),
    }


def _width_pace(evidence: Evidence, held: HeldPredictions) -> float:
    """The change in a component's log deviation that multiplies its deviation on the link's scale by e.

    It is about σ² for a wide log-normal, which a prior of one width for all would not let narrow.
    """
    kernel = held.family.kernel
    if not isinstance(kernel, UnboundedKernel):
        return 1.0
    usual = evidence.summary.flatten(1).mean(1)
    usual[1] = kernel.capped(usual[1], held.target)
    wider = usual + torch.tensor([0, 0.1 * kernel.widening])
    rise = (kernel.deviation(wider, held.target) / kernel.deviation(usual, held.target)).log()
    return 0.1 / max(float(rise), 0.01)


def _distances(pool: Pool, held: HeldPredictions) -> np.ndarray:
    """Each label's step among the tail components, or 0 if it lies on a point mass."""
    kernel = held.family.kernel
    target = held.target
    y = held.observations.y
    if not isinstance(kernel, UnboundedKernel):
        return np.zeros(len(y))
    evidence = held.evidence(pool)
    base = pool.base(evidence, pool.columns(held.raw), kernel, target)
    if len(evidence.outputs.shifts):
        base = torch.stack([base[0] + evidence.outputs.shifts[0], base[1]])
    log_exposure = held.labels.log_exposure
    power = 1.0 if target.asinh is None else target.asinh.exposure_power
    rate = torch.from_numpy(y) * (1 if log_exposure is None else (-power * log_exposure).exp())
    distances = kernel.steps_to(kernel.centred_at(base, target), rate, target).mean((0, 1)).numpy()
    has_zero_mass = target.asinh is not None and target.asinh.is_log
    return np.where(np.isin(y, [*target.spikes, 0] if has_zero_mass else target.spikes), 0, distances)


def _with_far_rows(pool: Pool, held: HeldPredictions, others: HeldPredictions) -> HeldPredictions:
    """A very far label is as far for a member that trained on it. So each counts by its share of all the rows."""
    far = np.flatnonzero(np.abs(_distances(pool, others)) > _VERY_FAR)
    both = Observations.concat([held.observations, others.observations[far]])
    is_far = np.append(np.abs(_distances(pool, held)) > _VERY_FAR, np.ones(len(far), bool))
    share = len(held.observations) / (len(held.observations) + len(others.observations))
    return replace(
        held,
        raw=torch.cat([held.raw, others.raw[..., far]], -1),
        inputs={name: torch.cat([x, others.inputs[name][far]]) for name, x in held.inputs.items()},
        observations=replace(both, weight=both.weight * np.where(is_far, share, 1)),
    )


def _warn_if_no_mean(distances: np.ndarray) -> None:
    """By Hill's estimate of the tail index, from the furthest √n of the n labels that lie on no point mass."""
    distances = distances[distances != 0]
    n_far = math.isqrt(len(distances))
    if n_far < _FEWEST_FAR:
        return
    furthest = np.sort(distances - np.median(distances))[-n_far - 1 :].clip(1e-9)
    index = 1 / (np.log(furthest[1:] / furthest[0]).mean() + 1e-9)
    if index * (1 - n_far**-0.5) < 1 and furthest[0] > TAIL_RATIO / 2:
        warn_of_no_mean(index)


def _reach(distances: np.ndarray) -> float:
    """On few rows it is about the furthest label. Among many, a lone one may be a mistake, and shows no tail."""
    return float(np.quantile(distances, 1 - _REACH_SHARE).clip(1, TAIL_RATIO**_LAST_POWER))


def _tail_steps(distances: np.ndarray) -> list[float]:
    """On each side the nearest two, those that a label lies nearest to, and the next beyond each of those.

    The further the labels reach, the more components lie beyond them.
    """
    steps = []
    for sign in (-1, 1):
        powers = np.round(np.log(np.maximum(sign * distances, 1)) / math.log(TAIL_RATIO)).clip(max=_LAST_POWER)
        last = round(math.log(_reach(sign * distances), TAIL_RATIO))
        beyond = range(last + 1, last + 1 + min(2 * last - 1, _MOST_BEYOND))
        steps += [sign * TAIL_RATIO**power for power in sorted({1, 2, *powers, *powers + 1, *beyond} - {0})]
    return [float(step) for step in steps]


def _prior_counts(pool: Pool, family: Adaptive, distances: np.ndarray) -> np.ndarray:
    """Of the Dirichlet prior on the weights. A tail that has shown far labels is expected to go on beyond them.

    A count cannot fall far, so its lower tail needs labels to show it.
    """
    steps = np.array(pool.steps)
    of_tails = _TAIL_COUNT * _TAIL_DECAY ** (1 - np.log(np.abs(steps)) / math.log(TAIL_RATIO))
    for sign in (-1, 1):
        furthest = _reach(sign * distances)
        gone = np.log(np.maximum(sign * steps, 1) / furthest) / math.log(TAIL_RATIO)
        of_tails += (gone > 0) * _ONWARD_COUNT * _TAIL_DECAY ** -gone.clip(0) * max(1 - TAIL_RATIO / furthest, 0)
    of_tails = of_tails * np.where((steps < 0) & family.support.discrete, 1e-4, 1)
    return np.array([2.0, *[1.0] * len(_ERROR_WIDTHS), *of_tails])


def _sample(
    pool: Pool, held: HeldPredictions, distances: np.ndarray, rng: np.random.Generator
) -> tuple[HeldPredictions, np.ndarray]:
    """Of many rows, all that lie far out and a sample of the others, with weights that stand for the whole."""
    observed = held.observations
    weight = observed.effective_weight
    if len(weight) <= _MAX_ROWS:
        return held, weight
    errors = np.abs(observed.y - np.median(observed.y))
    interest = weight * (1 + np.minimum(np.abs(distances), 100) + errors / (errors.mean() + 1e-300))
    chances = np.minimum(_MAX_ROWS * interest / interest.sum(), 1)
    predicted = (
        held.family.location(pool.of_network(held.raw), held.labels.log_exposure, held.target).mean((0, 1)).numpy()
    )
    # A systematic sample in the labels' order has nearly the whole's total. Ties are in their predictions' order.
    order = np.lexsort((predicted, observed.y))
    rows = order[np.diff(np.floor(rng.random() + np.append(0, chances[order].cumsum()))) > 0]
    return held[rows], (weight / chances)[rows]


def _weights_by_row(raw: Tensor, held: HeldPredictions, n_added: int) -> Tensor:
    """(1 + added components, rows): of the network's components together, then of each of the others."""
    weights = held.family.split(raw, held.target).logits.softmax(0).mean((1, 2))
    return torch.cat([weights[:-n_added].sum(0, keepdim=True), weights[-n_added:]])


def _pruned(pool: Pool, held: HeldPredictions, weight: np.ndarray) -> Pool:
    """Without the tail components that give neither a probability nor a mean anything."""
    n_added = len(pool.parameters["logits"]) - 1
    n_body = 1 + n_added - len(pool.steps)
    raw = pool.combine(held.evidence(pool), pool.columns(held.raw), held.family, held.target)
    weights = np.average(_weights_by_row(raw, held, n_added).numpy(), 1, weight)[n_body:]
    is_kept = (weights > _LEAST_WEIGHT) | (weights * np.array(pool.steps) > 1e-3)
    kept = np.append(np.ones(n_body, bool), is_kept)
    parameters = {
        name: x[kept] if name in ("logits", "growth") and len(x) else x for name, x in pool.parameters.items()
    }
    return replace(pool, steps=np.array(pool.steps)[is_kept].tolist(), parameters=parameters)


@dataclass(frozen=True)
class _Cost:
    pool: Pool
    held: HeldPredictions
    weight: np.ndarray
    priors: dict[str, Prior]
    """Of the parameters that are free."""
    counts: np.ndarray
    """Of the prior on the weights, if those are free."""

    def minimised(self, deadline: Deadline) -> Pool:
        """The tolerance comes from the pool's own errors, so it is fitted again whenever those have halved."""
        settled = _SETTLED * max(self.weight.mean(), 1) ** 2  # a sample's own noise is then the limit
        best = self._start
        tolerance = self._tolerance(best)
        while True:
            with torch.enable_grad():
                best = minimise(partial(self._expand, tolerance), best, lambda: deadline.left > 0, settled)
            last, tolerance = tolerance, self._tolerance(best)
            if not tolerance < last / 2:
                return self._pool_at(best)

    def _pool_at(self, values: np.ndarray) -> Pool:
        parts = torch.from_numpy(values).split(self._sizes)
        found = {name: part.numpy().round(6) for name, part in zip(self.priors, parts, strict=True)}
        return replace(self.pool, parameters=self.pool.parameters | found)

    @cached_property
    def _sizes(self) -> list[int]:
        return [len(prior.mean) for prior in self.priors.values()]

    @cached_property
    def _start(self) -> np.ndarray:
        return np.concatenate([prior.mean for prior in self.priors.values()])

    @cached_property
    def _evidence(self) -> Evidence:
        return self.held.evidence(self.pool)

    def _tolerance(self, values: np.ndarray) -> float:
        """The gap in the total that costs half a nat. It widens with the share of labels that hide their values."""
        held = self.held
        labels = held.labels
        y = held.observations.y
        raw = self.pool.combine(self._evidence, self._pool_at(values).columns(held.raw), held.family, held.target)
        errors = y - held.family.location(raw, labels.log_exposure, held.target).mean((0, 1)).numpy()
        is_hidden = np.any(
            [np.zeros(len(y), bool)] + [w.applies.numpy() for w in (labels.window, labels.entry) if w], 0
        )
        share = np.average(is_hidden, weights=self.weight)
        least = 1.0 if held.family.support.discrete else 1e-6 * held.target.plain.scale
        error = math.hypot(math.sqrt(self.weight @ errors**2), least)
        return _BALANCE * error + math.expm1(share / HIDDEN_SHARE) * float(self.weight @ np.abs(errors))

    def _expand(self, tolerance: float, values: np.ndarray) -> Quadratic:
        held = self.held
        n_rows = len(self.weight)
        by_row = torch.from_numpy(values)[:, None].repeat(1, n_rows).requires_grad_()
        free = dict(zip(self.priors, by_row[:, None, None].split(self._sizes), strict=True))
        raw = self.pool.combine(self._evidence, self.pool.columns(held.raw) | free, held.family, held.target)
        scores, means = held.scores_and_means(raw)
        of_weights, by_rows = self._weights_prior(raw)
        gradients = torch.autograd.grad(scores.sum() + by_rows, by_row, retain_graph=True)[0].numpy()
        of_gap = torch.autograd.grad(means.sum(), by_row)[0].numpy() @ self.weight / tolerance
        gap = self.weight @ (means.detach().numpy() - held.observations.y) / tolerance
        prior = self._prior(values)
        return Quadratic(
            self.weight @ scores.detach().numpy() + gap**2 / 2 + of_weights + prior.cost,
            gradients @ self.weight + gap * of_gap + prior.gradient,
            (gradients * self.weight) @ gradients.T + np.outer(of_gap, of_gap) + prior.curvature,
        )

    def _weights_prior(self, raw: Tensor) -> tuple[float, Tensor | float]:
        """The Dirichlet prior's cost, and a sum over the rows whose weighted gradients add up to the cost's.

        It is on the weights' means over the rows, so it leaves the tails' slopes free to say which rows are heavy.
        """
        if not len(self.counts):
            return 0.0, 0.0
        weights = _weights_by_row(raw, self.held, len(self.counts) - 1)
        totals = weights.detach().numpy() @ self.weight + 1e-300
        return -self.counts @ np.log(totals), -torch.from_numpy(self.counts / totals) @ weights.sum(1)

    def _prior(self, values: np.ndarray) -> Quadratic:
        precision = np.repeat([prior.scale**-2 for prior in self.priors.values()], self._sizes)
        squares = precision * (values - self._start) ** 2
        cost = (_FREEDOM + 1) / 2 * np.log1p(squares / _FREEDOM).sum() + squares.sum() / 2 / _FURTHEST**2
        precision = precision * ((_FREEDOM + 1) / (_FREEDOM + squares) + _FURTHEST**-2)
        gradient = precision * (values - self._start)
        is_logit = np.repeat(list(self.priors), self._sizes) == "logits"
        if is_logit.any():
            log_weights = values[is_logit] - np.logaddexp.reduce(values[is_logit])
            # The rows' gradients say nothing of the curvature for a component that no label lies in.
            precision[is_logit] += np.minimum(self.weight.sum() * np.exp(log_weights), 1) + np.minimum(self.counts, 0.3)
        return Quadratic(cost, gradient, np.diag(precision))
