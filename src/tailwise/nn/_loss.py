"""A head's loss."""

from typing import Any, Literal, get_args

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from tailwise._methods.families.base import Labels, Window
from tailwise._methods.rebalancing.base import RegulariserSetting
from tailwise._methods.rebalancing.fds import FDS
from tailwise._utils import InputError, ProcessGroup, choices
from tailwise.nn._head import Head
from tailwise.nn._labels import N_NAMED, encode_labels, n_fields
from tailwise.nn._state import State

Reduction = Literal["mean", "sum", "none"]
Values = ArrayLike | Tensor
_MAX_BINS = 128  # of a histogram, so that the statistics' shape does not depend on the labels
_N_EPOCHS = 10


def check_reduction(reduction: str) -> None:
    if reduction not in get_args(Reduction):
        raise InputError(f"there is no reduction {reduction!r}. {choices(reduction, get_args(Reduction))}")


def _flat(values: Values, name: str, features: Tensor) -> Tensor:
    tensor = values if isinstance(values, Tensor) else torch.from_numpy(np.array(values, float))
    shape = features.shape[:-1]
    if tensor.shape not in (shape, (*shape, 1)):
        raise InputError(
            f"{name} must have the shape {tuple(shape)}, as the features do, but has {tuple(tensor.shape)}."
        )
    return tensor.detach().reshape(-1).to(features.device)


class Loss(torch.nn.Module):
    """The loss of a head's method, with its weights, its experts' schedule and its regularisers.

    It takes the features that the head reads, and not the head's outputs, as FDS and RankSim act on the features.
    FDS keeps its statistics in the `state_dict`, and is off under `eval()`.

    Parameters
    ----------
    head : Head
        The head to train. Give its parameters to your optimiser.
    reduction : {"mean", "sum", "none"}, default="mean"
        How the rows' losses are combined. The mean is weighted, and is over the rows that are not masked.
    """

    def __init__(self, head: Head, reduction: Reduction = "mean") -> None:
        super().__init__()
        check_reduction(reduction)
        self.reduction = reduction
        self._heads = [head]  # in a list, so that its parameters are not this module's too
        self._n_restarts = head._n_restarts
        recipe = head._state.recipe
        if any(isinstance(one, FDS) for one in recipe.regularisers):
            for name in ("fds", "fds_running")[: 1 + recipe.conventions.fds_each_epoch]:
                self.register_buffer(name, torch.zeros(1, _MAX_BINS, 1 + 2 * head.d_in))
            self.register_buffer("fds_epoch", torch.zeros(()))

    def _load_from_state_dict(self, given: dict[str, Tensor], prefix: str, *others: Any) -> None:
        """Release 0.2.0 saved no statistics."""
        given |= {name: x for name, x in self.state_dict(prefix=prefix).items() if name not in given}
        super()._load_from_state_dict(given, prefix, *others)

    def forward(
        self,
        features: Tensor,
        y: Values,
        progress: float | None = None,
        *,
        weight: Values | None = None,
        mask: Values | None = None,
        exposure: Values | None = None,
        censored: Values | None = None,
    ) -> Tensor:
        """Compute the loss of a batch.

        Parameters
        ----------
        features : Tensor of shape (…, d_in)
            What the head reads, with any leading shape. The arrays below have that shape.
        y : array-like or Tensor
            The labels.
        progress : float, default=None
            The share of training that is done, from 0 to 1. UVOTE, FDS and RankSim need it.
        weight : array-like or Tensor, default=None
            How much each row counts. None gives every row 1.
        mask : array-like or Tensor, default=None
            True where a row counts. The others may hold anything, such as −100 or NaN.
        exposure : array-like or Tensor, default=None
            What the mean is proportional to. None is 1.
        censored : array-like or Tensor, default=None
            True where the real value is at least the label.

        Returns
        -------
        Tensor
            Reduced as `reduction` says. With "none" it has the leading shape, and is 0 where masked.
        """
        head = self._heads[0]
        head._check(features)
        state = head._current()
        recipe = state.recipe
        if progress is None and (recipe.heads.shares(0) != (1, 1) or recipe.regularisers):
            raise InputError("this method follows a schedule. Pass progress, such as epoch / n_epochs.")
        if progress is not None and not 0 <= progress <= 1:
            raise InputError(f"progress must be from 0 to 1, such as epoch / n_epochs, but it is {progress!r}.")
        labels = _flat(y, "y", features)
        kept = torch.ones_like(labels, dtype=torch.bool) if mask is None else _flat(mask, "mask", features) != 0
        weights = torch.ones_like(labels) if weight is None else _flat(weight, "weight", features)
        exposure = None if exposure is None else _flat(exposure, "exposure", features)
        censored = None if censored is None else _flat(censored, "censored", features)
        fields = encode_labels(head.state, labels, kept, weights, exposure, censored, n_fields(state))
        with torch.autocast(features.device.type, enabled=False):
            rows = torch.where(kept[:, None], features.reshape(-1, head.d_in), 0).to(head.linear.weight.dtype)
            rows, penalty = self._regularised(rows[None], fields, kept, state, progress or 0.0)
            losses = _losses(
                head._raw(rows, state), fields, kept, state, exposure is not None, censored is not None, progress or 0.0
            )
            weights = torch.where(kept, weights, 0).to(losses.dtype)
            losses = losses + weights * penalty
        if self.reduction == "none":
            return losses.reshape(features.shape[:-1])
        return losses.sum() / (weights.sum().clamp(min=1e-30) if self.reduction == "mean" else 1)

    def _regularised(
        self, features: Tensor, fields: Tensor, kept: Tensor, state: State, progress: float
    ) -> tuple[Tensor, Tensor | float]:
        total: Tensor | float = 0.0
        if not state.recipe.regularisers:
            return features, total
        n_bins = len(state.target.histogram.counts)
        kept_here = {name.replace("_", "."): x[:, :n_bins] if x.ndim else x for name, x in self.named_buffers()}
        if self._n_restarts != self._heads[0]._n_restarts:  # then these were never filled either
            self._n_restarts = self._heads[0]._n_restarts
            for buffer in self.buffers():
                buffer.zero_()
        statistics = {name: x.to(features, copy=True) for name, x in kept_here.items()}
        setting = RegulariserSetting(state.target, statistics, ProcessGroup(), state.recipe.conventions, _N_EPOCHS)
        for one in state.recipe.regularisers:
            if isinstance(one, FDS) and not kept_here:
                raise InputError("the head's checkpoint brought FDS with it. Build the Loss after loading that.")
            if self.training or not isinstance(one, FDS):
                features, penalty = one.start(setting)(
                    features, fields[1].float(), fields[2].long(), kept[None], progress
                )
                total = total + penalty
        for name, buffer in kept_here.items():
            buffer.copy_(statistics[name])
        return features, total


def _losses(
    raw: Tensor, fields: Tensor, kept: Tensor, state: State, has_exposure: bool, is_censored: bool, progress: float
) -> Tensor:
    """Each row's, weighted, and summed over the heads."""
    target = state.with_exposure() if has_exposure else state.target
    fields = fields.to(torch.float64 if state.is_double else torch.float32)
    y, _, _, spike, log_exposure, applies, low, high, holds_zero = fields[:N_NAMED]
    holds_spike, weights = fields[N_NAMED:].tensor_split([len(target.spikes)])
    window = Window(applies != 0, low, high, holds_zero != 0, holds_spike.T != 0)
    labels = Labels(
        y,
        None if target.exposure_unit is None else log_exposure,
        window if is_censored or target.bounds != [None, None] else None,
        kept[None, None],
        spike.long() if target.spikes else None,
    )
    by_head = (state.recipe.family.loss(raw.to(y.dtype), labels, target) * weights)[0]
    first, other = state.recipe.heads.shares(progress)
    return first * by_head[0] + other * by_head[1:].sum(0)
