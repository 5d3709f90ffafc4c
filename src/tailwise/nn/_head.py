"""The last layer of a network of one's own."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from tailwise._data.columns.schema import as_numbers, as_series
from tailwise._data.observations import Observations
from tailwise._data.target.stats import Bounds, Kind
from tailwise._data.validation import check_kind, check_labels, read_bounds
from tailwise._math import xp
from tailwise._methods.families.base import Point
from tailwise._methods.families.calibration import Recalibration
from tailwise._model import network
from tailwise._model.architecture import Architecture
from tailwise._model.output import EnsembleOutput
from tailwise._utils import InputError, offenders
from tailwise.distributions import Distribution
from tailwise.nn._state import State, as_bytes, unpacked

_CONSTANTS = ("offsets", "lr_scale", "attached", "detached")


def _vector(values: ArrayLike | Tensor, name: str, n_rows: int | None = None) -> np.ndarray:
    flat = np.ravel(xp.as_floats(values))
    return as_numbers(as_series(flat, name, n_rows or len(flat)))


def checked_exposure(exposure: np.ndarray) -> np.ndarray:
    if (bad := ~((exposure > 0) & (exposure < np.inf))).any():
        raise InputError(f"the exposure must be positive, but {offenders(bad, exposure, 'not')}.")
    return exposure


class Head(torch.nn.Module):
    """The last layer of a network, for any method.

    Its `state_dict` holds the method and the labels' statistics, as tensors whose shapes do not depend on
    the labels. So a head that is built with none can be filled from any kind of checkpoint.

    Parameters
    ----------
    d_in : int
        The number of features that it reads.
    y_train : array-like or Tensor, default=None
        The training labels, without padding. They set the head's unit, its start and the weights of rare labels.
        With None, the head must be filled from a checkpoint.
    method : str, default="auto"
        As for the estimators, but not one that trains more than once. Here "auto" is a mixture with no fitted tails.
    kind : {"continuous", "count"}, default="continuous"
        The kind of target.
    bounds : (float or None, float or None), default=None
        The least and the greatest value of the target.
    exposure : array-like or Tensor, default=None
        The training labels' exposures, if the loss will be given any.

    Examples
    --------
    >>> import torch
    >>> from tailwise import nn
    >>> head = nn.Head(8, [0, 1, 3, 9], method="poisson", kind="count")
    >>> head.predict(head(torch.zeros(1, 8)), "mean").round(2).tolist()
    [3.25]
    """

    state: Tensor
    _is_loading = False

    def __init__(
        self,
        d_in: int,
        y_train: ArrayLike | Tensor | None = None,
        method: str = "auto",
        kind: Kind = "continuous",
        *,
        bounds: Bounds | None = None,
        exposure: ArrayLike | Tensor | None = None,
    ) -> None:
        super().__init__()
        check_kind(kind)
        bounds = read_bounds(bounds)
        y = np.arange(1.0, 11) if y_train is None else _vector(y_train, "y_train")
        exposed = None if exposure is None else checked_exposure(_vector(exposure, "exposure", len(y)))
        if y_train is not None:
            check_labels(y, "y_train", kind, bounds)
        self.d_in = d_in
        with torch.device("cpu"):
            self._state = State.fit(Observations.of(y, exposure=exposed), method, kind, bounds, y_train is not None)
        self.linear = self._new_linear(None)
        self.register_buffer("state", self._state.packed().to(self.linear.weight.device))
        self._read: tuple[Tensor, int] | None = None
        self._n_restarts = 0

    def _new_linear(self, generator: torch.Generator | None) -> network.Head:
        state = self._state
        offsets = state.offsets + [0.0] * (state.n_stored - len(state.offsets))
        sizes = Architecture(self.d_in, 0, offsets, state.recipe.heads.spread_lr_scale)
        linear = network.Head(1, sizes, state.recipe, generator)
        del linear.shifted, linear.unshifted
        for name in _CONSTANTS:
            linear.register_buffer(name, getattr(linear, name).to(linear.weight.device))
        return linear

    def __setattr__(self, name: str, value: Any) -> None:
        """Transformers loads by assignment. It marks what it has read, and assigns unfilled memory for the rest."""
        if name == "state" and not value.is_meta and not self._is_loading:
            if self.state.is_meta and not getattr(value, "_is_hf_initialized", False):
                value = torch.zeros_like(value)  # that memory may still hold another head's state
            self._state = unpacked(as_bytes(value)) or self._state
        super().__setattr__(name, value)

    def _load_from_state_dict(self, given: dict[str, Tensor], prefix: str, *others: Any) -> None:
        weight = given.get(f"{prefix}linear.weight")
        if self.state.is_meta and list(given) == ["state"] and not getattr(self, "_is_hf_initialized", False):
            # Transformers 4 loads one tensor at a time, and hands over unfilled memory before it marks the module.
            given["state"] = torch.zeros_like(given["state"])
        if f"{prefix}state" in given:
            self._state = unpacked(as_bytes(given[f"{prefix}state"])) or self._state
            new = self._new_linear(torch.Generator()).to(self.linear.weight)
            if (new.weight.shape, new.attached.shape) != (self.linear.weight.shape, self.linear.attached.shape):
                self.linear = new
        elif weight is not None and f"{prefix}linear.bias" in given:
            self._migrate(given, prefix)
        self._is_loading = True
        super()._load_from_state_dict(given, prefix, *others)
        self._is_loading = False

    def _migrate(self, given: dict[str, Tensor], prefix: str) -> None:
        """Release 0.2.0 saved the weights alone."""
        if not self._state.has_labels:
            raise InputError("this checkpoint is of release 0.2.0, so build its head from the same labels as then.")
        n_spare = (self._state.n_stored - len(self._state.offsets)) * self.linear.n_heads
        for name in (f"{prefix}linear.weight", f"{prefix}linear.bias"):
            given[name] = torch.nn.functional.pad(given[name], (0, 0, 0, n_spare))
        given |= {name: x for name, x in self.state_dict(prefix=prefix).items() if name not in given}

    def _current(self, needs_labels: bool = True) -> State:
        """Some loaders write to the buffer unseen, and Transformers leaves what a checkpoint lacks unfilled."""
        if not torch.compiler.is_compiling():
            version = 0 if self.state.is_inference() else self.state._version
            if self._read is None or self._read[0] is not self.state or self._read[1] != version:
                self._state = unpacked(as_bytes(self.state)) or self._restarted()
                self._read = self.state, version
        if needs_labels and not self._state.has_labels:
            raise InputError("this head was built with no labels. Load a checkpoint of it, or give it y_train.")
        return self._state

    @torch.no_grad()
    def _restarted(self) -> State:
        is_loaded = getattr(self.linear.weight, "_is_hf_initialized", False)
        fresh = self._new_linear(torch.Generator().manual_seed(0))
        for name in _CONSTANTS if is_loaded else (*_CONSTANTS, "weight", "bias"):
            getattr(self.linear, name).copy_(getattr(fresh, name))
        self.state.copy_(self._state.packed())
        self._n_restarts += 1
        return self._state

    def _raw(self, features: Tensor, state: State) -> Tensor:
        """From (1, rows, d_in) to (outputs, 1, heads, rows)."""
        self.linear.n_heads = state.recipe.heads.n_heads
        return self.linear(features)[: len(state.offsets)]

    def _check(self, features: Tensor) -> None:
        if features.shape[-1:] != (self.d_in,):
            raise InputError(f"features must be (…, {self.d_in}), but their shape is {tuple(features.shape)}.")

    def forward(self, features: Tensor) -> Tensor:
        """Compute the raw outputs.

        Parameters
        ----------
        features : Tensor of shape (…, d_in)
            What your network makes of each row, with any leading shape.

        Returns
        -------
        Tensor of shape (…, heads, outputs)
            For `predict` and `distribution`. Autocast does not lower their precision.
        """
        self._check(features)
        state = self._current(needs_labels=False)
        with torch.autocast(features.device.type, enabled=False):
            raw = self._raw(features.reshape(1, -1, self.d_in).to(self.linear.weight.dtype), state)[:, 0].permute(
                2, 1, 0
            )
        return raw.reshape(*features.shape[:-1], *raw.shape[1:])

    def distribution(self, outputs: ArrayLike | Tensor, exposure: ArrayLike | Tensor | None = None) -> Distribution:
        """Give each row's distribution, with the spread that the network learned.

        Parameters
        ----------
        outputs : Tensor or array of shape (…, heads, outputs)
            What the head returned.
        exposure : array-like or Tensor, default=None
            Each row's. None is 1.

        Returns
        -------
        tailwise.distributions.Distribution
            Of the leading shape. It is not calibrated.
        """
        if self._current().recipe.family.needs_calibration:
            raise InputError("this method fits a point alone. Use `predict`, or a method with a spread, like laplace.")
        distribution = self._output(outputs, exposure).distribution
        distribution.shape = tuple(np.shape(outputs)[:-2])
        return distribution

    def predict(
        self, outputs: ArrayLike | Tensor, point: Point | None = None, exposure: ArrayLike | Tensor | None = None
    ) -> np.ndarray:
        """Give one number for each row.

        Parameters
        ----------
        outputs : Tensor or array of shape (…, heads, outputs)
            What the head returned.
        point : {"mean", "median", "mode", "vote"}, default=None
            None is the method's own point.
        exposure : array-like or Tensor, default=None
            Each row's. None is 1.

        Returns
        -------
        ndarray
            Of the leading shape, in the unit of the labels.
        """
        return self._output(outputs, exposure).point(point or self._state.recipe.point).reshape(np.shape(outputs)[:-2])

    def _output(self, outputs: ArrayLike | Tensor, exposure: ArrayLike | Tensor | None) -> EnsembleOutput:
        state = self._current()
        array = np.asarray(xp.as_floats(outputs), float)
        if array.shape[-2:] != (shape := (state.recipe.heads.n_heads, len(state.offsets))):
            raise InputError(f"outputs must be the head's own, ending in {shape}, but their shape is {array.shape}.")
        output = EnsembleOutput(array.reshape(-1, *shape).T[:, None], None, state.recipe, state.target, Recalibration())
        if exposure is None and state.target.exposure_unit is None:
            return output
        target = state.with_exposure()
        given = np.broadcast_to(1.0 if exposure is None else xp.as_floats(exposure), array.shape[:-2])
        return replace(
            output, log_exposure=np.log(checked_exposure(given.ravel()) / target.exposure_unit), target=target
        )
