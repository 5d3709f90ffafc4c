"""Whether `auto` describes a target that is never negative on its own scale, or on the log scale.

Training both would double a fit's time. So a ridge regression on the network's inputs, among which are the trees,
predicts each log label out of fold, and a mixture is fitted to the errors on each scale.
"""

from dataclasses import replace

import numpy as np
import torch
from scipy.special import ndtr

from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._encoders.base import EncoderContext, Inputs
from tailwise._encoders.ridge import Ridge
from tailwise._math.gaussian_mixture import fit_gaussian_mixture

_MAX_ROWS = 5000
_MIN_ROWS = 30
_WORTHWHILE = 0.02  # nats a row
_MAX_NEGATIVE = 1e-3
_MANY_INEXACT = 0.3  # past this share, the exact labels say too little of the scale


def prefers_log_scale(observations: Observations, inputs: Inputs, target: TargetStats, context: EncoderContext) -> bool:
    """It does if the logs fit clearly better, or if the plain scale would give negative values a real chance."""
    y = observations.y
    if target.kind == "count" or target.positive is None or target.grid is not None or y.min() < 0:
        return False
    if (follow_up := target.follow_up) is not None and (
        follow_up.hides_start or follow_up.inexact_share > _MANY_INEXACT
    ):
        return not follow_up.hides_start
    rng = np.random.default_rng(0)
    rows = np.sort(
        rng.permutation(
            np.flatnonzero((y > 0) & observations.is_exact & ~np.isin(y, target.spikes) & context.split.in_folds)
        )[:_MAX_ROWS]
    )
    if target.exposure_varies and target.zero_share > 0:  # only a hurdle makes the chance of zero follow the exposure
        return True
    if len(rows) < _MIN_ROWS:
        return target.zero_share >= 0.1 or target.warped.floor is not None
    context = context.take(rows)
    exposure = context.observations.exposure
    logs = np.log(y[rows] / (1 if exposure is None else exposure))
    logs -= logs.mean()
    columns = [x[rows].numpy() for x in inputs.values() if isinstance(x, torch.Tensor) and x.is_floating_point()]
    x = np.column_stack([np.zeros(len(rows)), *columns])
    x = (x - x.mean(0)) / x.std(0).clip(1e-9)
    pilot = replace(context, observations=replace(context.observations, y=logs), rng=rng)
    errors = (logs - Ridge.cross_fit(x, pilot)[1]).clip(-50, 50)
    narrowest = max(0.1 * float(np.median(np.abs(errors - np.median(errors)))), 1e-6)
    _, of_logs = fit_gaussian_mixture(errors, 3, narrowest)
    (weights, means, deviations), of_ratios = fit_gaussian_mixture(np.exp(errors), 3, narrowest)
    return bool(
        of_logs - errors.mean() > of_ratios + _WORTHWHILE or weights @ ndtr(-means / deviations) > _MAX_NEGATIVE
    )
