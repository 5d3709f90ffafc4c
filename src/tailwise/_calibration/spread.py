"""Calibration of the distribution's own spread, from held-out predictions."""

import math
from dataclasses import replace

import numpy as np
import torch
from scipy.optimize import minimize_scalar

from tailwise._families.base import Labels, Spread
from tailwise._forecast import Forecast
from tailwise._maths.gaussian_mixture import fit_gaussian_mixture
from tailwise._rebalancing.heads import ballot
from tailwise._scoring.pit import LEVELS, pit_bounds, pit_coverage

_USUAL_LOG_FACTOR = 0.25  # with few rows, the factor is drawn towards 1 as by a prior this wide
_SMALLEST_SHRINK = 0.5


def calibrate_spread(whole: Forecast, trains: np.ndarray, y: np.ndarray, weight: np.ndarray) -> Spread:
    """`whole` is every member's forecast of rows that some member held out, and `trains` (members, rows) says which."""
    held = whole.held_out(trains)
    held = replace(held, spread=Spread(shape=_shape(held, y, weight)))
    factor = _factor(held, y, weight)
    if held.n_members < whole.n_members:
        factor *= _ensemble_shrink(replace(whole, spread=replace(held.spread, factor=factor)), trains)
    return replace(held.spread, factor=1.0 if abs(math.log(factor)) < 0.01 else round(factor, 4))


def _shape(held: Forecast, y: np.ndarray, weight: np.ndarray) -> np.ndarray | None:
    """No one factor makes a Laplace or a Gaussian hold at every level, so the residuals' own shape replaces it."""
    family, target, raw = held.recipe.family, held.target, held.raw
    exposure = None if held.log_exposure is None else np.ones(len(y))
    labels = Labels(torch.from_numpy(family.encode(y, exposure, target)).to(raw), held.log_exposure)
    if (residuals := family.residuals(raw, labels, target)) is None:
        return None
    rule = held.recipe.heads.rule
    shares = ballot("uncertainty" if rule == "oracle" else rule, raw[0], family.doubt(raw))
    z = (residuals * shares).sum(1).mean(0).float().cpu().numpy()
    narrowest = max(0.03 * float(np.median(np.abs(z - np.median(z)))), 1e-3 * float(np.abs(z).mean()), 1e-6)
    fits = [fit_gaussian_mixture(z, count, narrowest, weight) for count in (1, 2, 4) if count <= max(1, len(z) / 30)]
    return max(fits, key=lambda fit: 2 * len(z) * fit[1] - 3 * fit[0].shape[1] * math.log(len(z)))[0]  # by BIC


def _factor(held: Forecast, y: np.ndarray, weight: np.ndarray) -> float:
    """The factor under which central intervals cover as they should."""
    n_effective = weight.sum() ** 2 / (weight @ weight)

    def misfit(log_factor: float) -> float:
        distribution = replace(held, spread=replace(held.spread, factor=math.exp(log_factor))).distribution
        covered = pit_coverage(*pit_bounds(y, distribution, held.target.resolution), LEVELS, weight)
        errors = n_effective * (covered - LEVELS) ** 2 / (LEVELS * (1 - LEVELS))
        return round(float(errors.mean() + (log_factor / _USUAL_LOG_FACTOR) ** 2), 6)

    if misfit(0.0) < 1:  # as good as chance allows
        return 1.0
    # A bounded search from the middle suits the usual case. A Poisson on wild counts can be out by far more.
    best = minimize_scalar(misfit, bracket=(0.0, 0.1), options={"xtol": 0.05, "maxiter": 12})
    return math.exp(min(max(best.x, -4), 7))


def _ensemble_shrink(whole: Forecast, trains: np.ndarray) -> float:
    """How much narrower the members must be for their mixture, and not each alone, to be calibrated.

    Averaging removes the members' variance v from the error, and mixing adds it to the spread, so a member's own
    variance must give up 2v. Only members that agree in having trained on a row show v without that row's noise.
    """
    means, variances = whole.member_moments
    peers = trains.T if (trains.sum(0) >= 2).all() else np.ones_like(trains.T)
    disagreement = np.var(means, axis=1, ddof=1, where=peers) * (1 - 1 / whole.n_members)
    ratio = (disagreement / variances.mean(1).clip(1e-300)).clip(max=0.5)
    return math.sqrt(max(1 - 2 * ratio.mean(), _SMALLEST_SHRINK**2))
