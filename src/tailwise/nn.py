"""The heads and losses as plain PyTorch modules, for a network of your own."""

from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from tailwise._data.columns.schema import as_numbers, as_series
from tailwise._data.observations import check_kind, check_labels
from tailwise._data.target.stats import Kind, TargetStats
from tailwise._math.normaliser import double_poisson_log_mass
from tailwise._methods.families.base import Point, SpreadCalibration
from tailwise._methods.families.counts import paper_loss
from tailwise._methods.recipe import assemble, parts_of
from tailwise._model import network as _network
from tailwise._model.output import EnsembleOutput
from tailwise._training.objective import Objective
from tailwise._utils.errors import InputError, choices
from tailwise.distributions import Distribution

__all__ = ["DoublePoissonLoss", "Head", "Loss"]


def _array(values: ArrayLike | Tensor, name: str, n_rows: int | None = None) -> np.ndarray:
    values = values.detach().cpu().double().numpy() if isinstance(values, Tensor) else np.atleast_1d(values)
    return as_numbers(as_series(values.ravel() if values.shape[1:] == (1,) else values, name, n_rows or len(values)))


class Head(torch.nn.Module):
    """The last layer of a network, for any method: features (rows, d_in) in, raw outputs (rows, heads, outputs) out.

    `y_train` is the training labels, which set the head's unit, its starting point and the weights of rare labels.
    Build it from the same labels before loading a `state_dict`.
    """

    def __init__(self, d_in: int, y_train: ArrayLike | Tensor, method: str = "auto", kind: Kind = "continuous") -> None:
        super().__init__()
        check_kind(kind)
        self._y = _array(y_train, "y_train")
        check_labels(self._y, "y_train", kind, (None, None))
        self._target = TargetStats.fit(self._y, kind)
        parts = parts_of(method, self._target)
        self._recipe = recipe = assemble(parts)
        if recipe.retrain_head or any(len(part.variants()) > 1 for part in parts):
            raise InputError(f"method {method!r} trains more than once, which is up to your own training loop.")
        recipe.family.check(self._y, self._target)
        self.linear = _network.Head(1, d_in, recipe, self._target, None)

    def forward(self, features: Tensor) -> Tensor:
        if features.ndim != 2:
            raise InputError(f"features must be (rows, d_in), but their shape is {tuple(features.shape)}.")
        return self.linear(features[None])[:, 0].permute(2, 1, 0)

    def distribution(self, outputs: Tensor) -> Distribution:
        """Each row's distribution, with the spread that the network learned."""
        if self._recipe.family.needs_calibration:
            raise InputError("this method fits a point alone. Use `predict`, or a method with a spread, like laplace.")
        return self._output(outputs).distribution

    def predict(self, outputs: Tensor, point: Point | None = None) -> np.ndarray:
        """The "mean", "median", "mode" or "vote". By default, the method's own point."""
        return self._output(outputs).point(point or self._recipe.point)

    def _output(self, outputs: Tensor) -> EnsembleOutput:
        raw = outputs.detach().double().permute(2, 1, 0)[:, None]
        return EnsembleOutput(raw, None, self._recipe, self._target, SpreadCalibration())


class Loss(torch.nn.Module):
    """The loss of a head's method, with its weights, its experts' schedule and its regularisers.

    It takes the features that the head reads, and not the head's outputs, as FDS and RankSim act on the features.
    """

    def __init__(self, head: Head) -> None:
        super().__init__()
        self._heads = [head]  # in a list, so that its parameters are not this module's too
        self._objective = Objective(head._recipe, head._target, head._y, np.ones(len(head._y)))

    def forward(self, features: Tensor, y: ArrayLike | Tensor, progress: float | None = None) -> Tensor:
        """The mean over rows. `progress` is the share of training that is done, from 0 to 1, for UVOTE and FDS."""
        head = self._heads[0]
        labels = _array(y, "y", len(features))
        if progress is None and (head._recipe.heads.shares(0) != (1, 1) or head._recipe.regularisers):
            raise InputError("this method follows a schedule. Pass progress, such as epoch / n_epochs.")
        batch = self._objective.labels(labels, None, np.ones(len(labels)))
        batch = {name: tensor.to(features.device) for name, tensor in batch.items()}
        train_mask = torch.ones(1, len(labels), dtype=torch.bool, device=features.device)
        with torch.autocast(features.device.type, enabled=False):
            return self._objective.loss(
                features.to(head.linear.weight)[None], head.linear, batch, train_mask, progress or 0.0
            )


class DoublePoissonLoss(torch.nn.Module):
    """For outputs of your own: log μ and log γ. With `beta` it is DDPN's loss, and without, the exact likelihood."""

    def __init__(self, beta: float | None = None, reduction: Literal["mean", "sum", "none"] = "mean") -> None:
        super().__init__()
        if reduction not in ("mean", "sum", "none"):
            raise InputError(f"there is no reduction {reduction!r}. {choices(reduction, ('mean', 'sum', 'none'))}")
        if beta is not None and not 0 <= beta <= 1:
            raise InputError(f"beta must be from 0 to 1, but it is {beta!r}.")
        self.beta = beta
        self.reduction = reduction

    def forward(self, log_mu: Tensor, log_gamma: Tensor, y: Tensor) -> Tensor:
        if not log_mu.shape == log_gamma.shape == y.shape:
            shapes = [tuple(part.shape) for part in (log_mu, log_gamma, y)]
            raise InputError(f"log_mu, log_gamma and y must have one shape, but have {shapes}.")
        # Outputs that have strayed keep a finite loss, and the gradient that they had at the limit.
        log_mu, log_gamma = (
            x + (x.clamp(low, high) - x).detach()
            for x, low, high in ((log_mu.double(), -200, 32), (log_gamma.double(), -22, 12))
        )
        if self.beta is None:
            losses = -double_poisson_log_mass(y.double(), log_mu, log_gamma)
        else:
            losses = paper_loss(y.double(), log_mu, log_gamma, self.beta)
        return losses if self.reduction == "none" else getattr(losses, self.reduction)()
