"""From a batch's labels to what a family's loss takes. It is one operator, which `torch.compile` does not look into."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from tailwise._data.observations import Observations
from tailwise._data.validation import check_labels, read_weights
from tailwise._math import xp
from tailwise._methods import names
from tailwise._methods.families.windows import encode_windows
from tailwise._methods.recipe import check_method
from tailwise._utils import InputError, offenders
from tailwise.nn._head import checked_exposure
from tailwise.nn._state import State, as_bytes, unpacked

N_NAMED = 9
"""The label as encoded, as standardised, its bin, its spike, the log exposure, and four fields of its window."""


def n_fields(state: State) -> int:
    """After the named ones come whether the window holds each spike, and each table's weight."""
    return N_NAMED + len(state.target.spikes) + max(len(state.tables), 1)


@torch.library.custom_op("tailwise::encode_labels", mutates_args=())
def encode_labels(
    packed: Tensor, y: Tensor, mask: Tensor, weight: Tensor, exposure: Tensor | None, censored: Tensor | None, size: int
) -> Tensor:
    """(size, rows), in float64. A masked row gets an ordinary label, whatever it held."""
    state = unpacked(as_bytes(packed))
    assert state is not None
    kept = xp.to_numpy(mask)
    target = state.target if exposure is None else state.with_exposure()
    values = np.where(kept, xp.as_floats(y), target.quantiles[len(target.quantiles) // 2])
    labels = Observations.of(values)
    if exposure is not None or target.exposure_unit is not None:
        given = 1.0 if exposure is None else xp.as_floats(exposure)
        labels = replace(labels, exposure=checked_exposure(np.where(kept, given, target.exposure_unit or 1.0)))
    if censored is not None:
        flags = np.where(kept, xp.as_floats(censored), 0)
        if (bad := ~np.isin(flags, (0, 1))).any():
            raise InputError(f"censored must be true or false, but {offenders(bad, flags, 'not')}.")
        labels = replace(labels, low=np.nextafter(values, -np.inf), high=np.where(flags, np.inf, values))
    try:
        check_labels(values, "y", target.kind, (target.bounds[0], target.bounds[1]))
    except InputError as error:
        raise InputError(f"{error} For padding, pass a mask.") from None
    check_method(names.parse_all(state.method), labels, target)
    family = state.recipe.family
    encoded = family.encode(labels, target)
    log_exposure = 0 * values if labels.exposure is None else np.log(labels.exposure / (target.exposure_unit or 1))
    fields = [
        encoded,
        target.plain(values),
        target.histogram.bin(values),
        pd.Index(target.spikes).get_indexer(values),
        log_exposure,
    ]
    window = encode_windows(family, labels, target).get("window")
    if window is None:
        fields += [0 * values, encoded, np.inf + values, *[0 * values] * (1 + len(target.spikes))]
    else:
        applies, low, high, holds_zero, holds_spike = map(xp.to_numpy, window)
        fields += [
            applies,
            np.where(applies, low, encoded),
            np.where(applies, high, np.inf),
            holds_zero,
            *holds_spike.T,
        ]
    weights = read_weights(np.where(kept, xp.as_floats(weight), 0), len(values), all_may_be_zero=True)
    fields += [weights * table(values) for table in state.tables] or [weights]
    return torch.from_numpy(np.array(fields, float)).to(y.device)


@encode_labels.register_fake
def _(
    packed: Tensor, y: Tensor, mask: Tensor, weight: Tensor, exposure: Tensor | None, censored: Tensor | None, size: int
) -> Tensor:
    return y.new_empty((size, y.shape[0]), dtype=torch.float64)
