"""Fitting the far tails to held-out labels."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, exprel, logit, logsumexp
from scipy.stats import genpareto

from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._math import xp
from tailwise._methods.families.base import POSITIVE
from tailwise._methods.families.calibration import ParetoTail, WaringTail
from tailwise._methods.families.tails import WithTails, row_quantiles
from tailwise._methods.families.wrapper import Wrapper
from tailwise._model.output import EnsembleOutput
from tailwise._utils import warn
from tailwise.distributions import Distribution
from tailwise.distributions._waring import Waring

_MAX_SHAPE = 0.95
_PRIOR_MEANS = np.array([0.2, 0.7, 0.3])  # the shape, then the slopes on the two log widths
_PRIOR_SDS = np.array([0.35, 0.3, 0.3])
_LIMITS = [(0, _MAX_SHAPE), (-0.3, 1.3), (-0.3, 1.3)]
_MONOTONE_LIMITS = [(0, _MAX_SHAPE), (0, 1), (0, 1)]
_WEIGHT_SLOPE_SD = 0.3
_EVIDENCE = 7.0  # the nats that a tail must gain where the family has a fair one already
_LINEAR_EVIDENCE = 3.0
_FURTHER_EVIDENCE = 3.0  # what a tail must gain over one that starts nearer
_ENOUGH_EXCEEDANCES = 200
_FEWEST_EXCEEDANCES = 10
_MOST_UNSEEN = 3.0  # what a count's tail may add to the means, over the labels that it accounts for
_HARMLESS = 0.01  # of the means


class FittedTails(NamedTuple):
    tails: list[ParetoTail | WaringTail]
    caps: np.ndarray
    """Where each row's right Pareto tail starts, or infinity."""
    tail_error: float = 0.0
    """The standard error of what that tail adds to a row's mean, in the labels' unit."""


def tails_of(family: object) -> WithTails | None:
    while isinstance(family, Wrapper) and not isinstance(family, WithTails):
        family = family.inner
    return family if isinstance(family, WithTails) else None


@xp.quiet
def fit_tails(held: EnsembleOutput, observations: Observations) -> FittedTails:
    """`held` has one member for each row, unless it is of counts.

    Zeros and spikes that have probabilities of their own play no part.
    """
    target = held.target
    family = held.recipe.family
    rows = np.flatnonzero(~np.isin(observations.y, target.spikes + ([0] if family.support == POSITIVE else [])))
    caps = np.full(len(observations), np.inf)
    if len(rows) < 20 or not np.ptp(observations.y[rows]) or (family.grid(target) and not family.support.discrete):
        return FittedTails([], caps)
    raw = held.raw[:, :, 0, rows].mT.reshape(len(held.raw), -1)
    log_exposure = None if held.log_exposure is None else held.log_exposure[rows].repeat(held.n_members)
    while not isinstance(family, WithTails):
        assert isinstance(family, Wrapper)
        raw, log_exposure = family.inner_arguments(raw, log_exposure, target)
        family = family.inner
    body = family.inner.distribution(raw, log_exposure, target, held.spread)
    assert isinstance(body, Distribution)
    used = observations[rows]
    if family.support.discrete:
        means = family.location(raw, log_exposure, target).reshape(len(rows), -1)
        return FittedTails([] if target.bounds[1] is not None else _fit_waring(body, means, used), caps)
    tails: list[ParetoTail | WaringTail] = []
    error = 0.0
    for sign, bound in zip((-1, 1), target.bounds, strict=True):
        if bound is not None or (sign < 0 and target.positive is not None):
            continue
        found = _nearest_tail(partial(_Exceedances, body, used, family, log_exposure, target, sign), used)
        if found is None:
            continue
        exceedances, tail = found
        of_amounts = _LINEAR_EVIDENCE if held.recipe.linear else -np.inf  # a network's own tail is never trusted there
        if exceedances.gain(tail) > (of_amounts if family.support == POSITIVE else _worthwhile(used)):
            tails.append(tail)
            exceedances.warn_if_no_mean(tail)
            if sign > 0:
                caps[rows] = exceedances.thresholds
                error = exceedances.error(tail) * used.weight.sum() / observations.weight.sum()
    return FittedTails(tails, caps, error)


class _Exceedances:
    """The labels that lie beyond one quantile of their own rows' distributions."""

    def __init__(
        self,
        body: Distribution,
        observations: Observations,
        family: WithTails,
        log_exposure: np.ndarray | None,
        target: TargetStats,
        sign: int,
        level: float,
    ) -> None:
        log_unit = family.log_unit(log_exposure)
        self._is_constrained = target.is_constrained
        quantiles = row_quantiles(body, ParetoTail.quantile_levels(sign, level))
        self.thresholds = quantiles[:, 1]
        self._beyond = sign * (observations.y - self.thresholds) > 0
        self.excess = sign * (observations.y - self.thresholds)[self._beyond]
        self._weight = observations.effective_weight
        self._unit = np.exp(np.ravel(log_unit))
        log_widths = family.log_widths(quantiles, log_unit, target)
        self._start = ParetoTail(sign, level, 0.0, np.median(log_widths, 0).tolist(), [])
        self._x = log_widths - self._start.centres
        self._network_log_density = body[self._beyond].logpdf(observations.y[self._beyond])

    def _chances(self, coefficients: Sequence[float]) -> np.ndarray:
        return expit(coefficients[0] + self._x.clip(-2, 2) @ coefficients[1:]) / 2

    def _scales(self, coefficients: Sequence[float]) -> np.ndarray:
        return np.exp(coefficients[0] + self._x @ coefficients[1:]) * self._unit

    def _log_odds_terms(self, chances: np.ndarray | float) -> float:
        return float(self._weight @ np.log(np.where(self._beyond, chances, 1 - chances)))

    def _log_density(self, shape: float, coefficients: Sequence[float]) -> np.ndarray:
        scales = self._scales(coefficients)[self._beyond]
        shape = max(shape, 1e-9)
        return -(1 + 1 / shape) * np.log1p(shape * self.excess / scales) - np.log(scales)

    def fit(self) -> ParetoTail:
        """The likeliest tail among those whose means add up to the excesses."""
        usual = np.array([logit(2 * self._start.level), 0, 0])

        def chance_cost(coefficients: np.ndarray) -> float:
            prior = (((coefficients - usual) / [1, _WEIGHT_SLOPE_SD, _WEIGHT_SLOPE_SD]) ** 2).sum() / 2
            return float(prior - self._log_odds_terms(self._chances(coefficients.tolist())))

        fixed = [(None, None), (0, 0), (0, 0)] if self._is_constrained else None
        of_chance = minimize(chance_cost, usual, method="L-BFGS-B", bounds=fixed).x.round(3).tolist()
        expected = self._weight * self._chances(of_chance)
        weight = self._weight[self._beyond]

        def balanced(parameters: np.ndarray) -> list[float]:
            total = expected @ self._scales([0.0, *parameters[1:]]) / (1 - parameters[0])
            return [math.log(weight @ self.excess / total), *parameters[1:].tolist()]

        def cost(parameters: np.ndarray) -> float:
            prior = (((parameters - _PRIOR_MEANS) / _PRIOR_SDS) ** 2).sum() / 2
            return float(
                prior - weight @ (self._log_density(parameters[0], balanced(parameters)) + np.log(self.excess))
            )

        limits = _MONOTONE_LIMITS if self._is_constrained else _LIMITS
        best = minimize(cost, _PRIOR_MEANS, method="L-BFGS-B", bounds=limits).x.round(3)
        return replace(self._start, shape=float(best[0]), coefficients=[of_chance, balanced(best)])

    def gain(self, tail: ParetoTail) -> float:
        """In held-out log-likelihood over the network's own tail."""
        chances = self._chances(tail.coefficients[0])
        ratios = self._log_density(tail.shape, tail.coefficients[1]) - self._network_log_density + math.log(tail.level)
        in_chance = self._log_odds_terms(chances) - self._log_odds_terms(tail.level)
        return float(self._weight[self._beyond] @ ratios.clip(max=2 * _EVIDENCE) + in_chance)

    def error(self, tail: ParetoTail) -> float:
        """From the sampling errors of the chance, the scale and the shape, as far out as the labels reach."""
        rng = np.random.default_rng(0)
        n = self._weight[self._beyond].sum() + 1
        covariance = np.array([[2, -1], [-1, 1 + tail.shape]]) * (1 + tail.shape) / n
        log_scales, shapes = rng.multivariate_normal([0, tail.shape], covariance, 500).T
        limited_means = np.exp(log_scales) * math.log(4 * n) * exprel((shapes - 1) * math.log(4 * n))
        usual = self._chances(tail.coefficients[0]) * self._scales(tail.coefficients[1])
        return float(np.average(usual, weights=self._weight) * np.std(limited_means * rng.gamma(n, 1 / n, 500)))

    def warn_if_no_mean(self, tail: ParetoTail) -> None:
        """By the shape that the largest excesses have when nothing constrains it."""
        ordered = np.sort(self.excess / self._scales(tail.coefficients[1])[self._beyond])
        top = ordered[len(ordered) // 2 :] - ordered[len(ordered) // 2 - 1]
        if len(top) >= 15 and tail.shape > 0.5:
            shape = genpareto.fit(top, tail.shape, floc=0)[0]
            if shape + (1 + shape) / math.sqrt(len(top)) > 1:
                warn_of_no_mean(1 / shape)


def _nearest_tail(
    beyond: Callable[[float], _Exceedances], observations: Observations
) -> tuple[_Exceedances, ParetoTail] | None:
    """The threshold moves outwards while the network, or a tail that starts further out, describes the labels better.

    A second mode or a shoulder does that. A Pareto tail that started before it would be far too heavy.
    """
    level = float(np.clip(_ENOUGH_EXCEEDANCES / len(observations), 0.04, 0.15))
    found = None
    to_beat = -math.inf
    while True:
        exceedances = beyond(level)
        if len(exceedances.excess) < (3 if found is None else _FEWEST_EXCEEDANCES):
            return found
        tail = exceedances.fit()
        gain = exceedances.gain(tail)
        if gain < to_beat:
            return found
        found = exceedances, tail
        to_beat = gain + _FURTHER_EVIDENCE * _repeats(observations) if gain > -_EVIDENCE else -math.inf
        level /= 3


def _repeats(observations: Observations) -> float:
    """Related rows repeat each other's evidence."""
    return min(len(observations) / len(np.unique(observations.group_codes())), 10)


def _worthwhile(observations: Observations) -> float:
    """One member's tail can be a little short where the ensemble's is not, which many rows would detect."""
    return _EVIDENCE * _repeats(observations) + len(observations) / 500


def warn_of_no_mean(index: float) -> None:
    warn(
        f"the target's tail is so heavy (Pareto index about {index:.1f}) that its mean may not exist. Means and totals "
        "follow the training labels' sum, which a new label could outweigh. Prefer quantiles or a limited mean."
    )


def _fit_waring(body: Distribution, means: np.ndarray, observations: Observations) -> list[ParetoTail | WaringTail]:
    """`means` is (rows, members), and so is `body`, but flat."""
    y = observations.y.round()
    weight = observations.effective_weight
    log_mass = logsumexp(body.logpmf(y.repeat(means.shape[1])).reshape(means.shape).clip(-700), 1)
    total_mean = weight @ means.mean(1)

    def tail(parameters: np.ndarray) -> WaringTail:
        return WaringTail(float(expit(parameters[0])), math.exp(parameters[1]), float(1 / parameters[2]))

    def loss(parameters: np.ndarray) -> float:
        share, ratio, index = vars(tail(parameters)).values()
        heavy = Waring._bare(ratio * means, np.full_like(means, index))._log_mass(y[:, None])
        of_tail = math.log(share) + logsumexp(heavy, 1) - log_mass
        gains = np.logaddexp(math.log1p(-share), of_tail)
        # A few rows whose means are far too small would ask for a vast ratio, which every other row's mean would get.
        seen = weight @ (y * np.exp(of_tail - gains))
        excess = math.log(share * ratio * total_mean / (_MOST_UNSEEN * seen + _HARMLESS * total_mean))
        return float(weight.sum() * max(excess, 0) ** 2 - weight @ gains)

    # The likelihood is slow to search, and it can only gain where the network's tail has been surprised.
    starts = [np.array([log_odds, log_ratio, 0.4]) for log_odds, log_ratio in ((-7, 3), (-5, 1.5), (-3, 1), (-3, 0))]
    start = min(starts, key=loss)
    if loss(start) > -1:
        return []
    best = minimize(loss, start, method="L-BFGS-B", bounds=[(-12, -1), (-1, 6), (0.1, _MAX_SHAPE)], tol=1e-4)
    if -best.fun <= _worthwhile(observations):
        return []
    if best.x[2] > 0.9:
        warn_of_no_mean(1 / best.x[2])
    return [tail(best.x.round(3))]
