"""The heads and losses as plain PyTorch modules, for a network of your own."""

from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from tailwise._data.columns.schema import as_numbers, as_series
from tailwise._data.observations import Observations
from tailwise._data.target.stats import Kind, TargetStats
from tailwise._data.validation import check_kind, check_labels
from tailwise._math.normaliser import double_poisson_log_mass
from tailwise._methods.families.base import Point
from tailwise._methods.families.calibration import Recalibration
from tailwise._methods.families.counts import paper_loss
from tailwise._methods.recipe import assemble, head_auto, parts_of, replace_auto
from tailwise._model import network
from tailwise._model.output import EnsembleOutput
from tailwise._training.objective import Objective
from tailwise._utils import InputError, choices
from tailwise.distributions import Distribution

__all__ = ["DoublePoissonLoss", "Head", "Loss"]


def _array(values: ArrayLike | Tensor, name: str, n_rows: int | None = None) -> np.ndarray:
    values = values.detach().cpu().double().numpy() if isinstance(values, Tensor) else np.atleast_1d(values)
    return as_numbers(as_series(values.ravel() if values.shape[1:] == (1,) else values, name, n_rows or len(values)))


class Head(torch.nn.Module):
    """The last layer of a network, for any method.

    Parameters
    ----------
    d_in : int
        The number of features that it reads.
    y_train : array-like or Tensor of shape (rows,)
        The training labels, which set the head's unit, its starting point and the weights of rare labels. Build the
        head from the same labels before loading a `state_dict`.
    method : str, default="auto"
        As for the estimators, but not one that trains more than once. Here "auto" is a mixture with no fitted tails.
    kind : {"continuous", "count"}, default="continuous"
        The kind of target.

    Examples
    --------
    >>> import torch
    >>> from tailwise import nn
    >>> head = nn.Head(8, [0, 1, 3, 9], method="poisson", kind="count")
    >>> head.predict(head(torch.zeros(1, 8)), "mean").round(2).tolist()
    [3.25]
    """

    def __init__(self, d_in: int, y_train: ArrayLike | Tensor, method: str = "auto", kind: Kind = "continuous") -> None:
        super().__init__()
        check_kind(kind)
        y = _array(y_train, "y_train")
        self._observations = Observations.of(y)
        check_labels(y, "y_train", kind, (None, None))
        self._target = TargetStats.fit(self._observations, kind)
        parts = parts_of(replace_auto(method, head_auto(self._target)), self._target)
        self._recipe = recipe = assemble(parts)
        if recipe.retrain_head or any(len(part.variants()) > 1 for part in parts):
            raise InputError(f"method {method!r} trains more than once, which is up to your own training loop.")
        recipe.family.check(y, self._target)
        self.linear = network.Head(1, network.Architecture.choose(d_in, recipe, self._target), recipe, None)

    def forward(self, features: Tensor) -> Tensor:
        """Compute the raw outputs.

        Parameters
        ----------
        features : Tensor of shape (rows, d_in)
            What your network makes of each row.

        Returns
        -------
        Tensor of shape (rows, heads, outputs)
            For `predict` and `distribution`.
        """
        if features.ndim != 2:
            raise InputError(f"features must be (rows, d_in), but their shape is {tuple(features.shape)}.")
        return self.linear(features[None])[:, 0].permute(2, 1, 0)

    def distribution(self, outputs: Tensor) -> Distribution:
        """Give each row's distribution, with the spread that the network learned.

        Parameters
        ----------
        outputs : Tensor of shape (rows, heads, outputs)
            What the head returned.

        Returns
        -------
        tailwise.distributions.Distribution of shape (rows,)
            It is not calibrated.
        """
        if self._recipe.family.needs_calibration:
            raise InputError("this method fits a point alone. Use `predict`, or a method with a spread, like laplace.")
        return self._output(outputs).distribution

    def predict(self, outputs: Tensor, point: Point | None = None) -> np.ndarray:
        """Give one number for each row.

        Parameters
        ----------
        outputs : Tensor of shape (rows, heads, outputs)
            What the head returned.
        point : {"mean", "median", "mode", "vote"}, default=None
            None is the method's own point.

        Returns
        -------
        ndarray of shape (rows,)
            In the unit of the labels.
        """
        return self._output(outputs).point(point or self._recipe.point)

    def _output(self, outputs: Tensor) -> EnsembleOutput:
        raw = outputs.detach().cpu().double().numpy().T[:, None]
        return EnsembleOutput(raw, None, self._recipe, self._target, Recalibration())


class Loss(torch.nn.Module):
    """The loss of a head's method, with its weights, its experts' schedule and its regularisers.

    It takes the features that the head reads, and not the head's outputs, as FDS and RankSim act on the features.

    Parameters
    ----------
    head : Head
        The head to train. Give its parameters to your optimiser.
    """

    def __init__(self, head: Head) -> None:
        super().__init__()
        self._heads = [head]  # in a list, so that its parameters are not this module's too
        self._objective = Objective(head._recipe, head._target, head._observations)

    def forward(self, features: Tensor, y: ArrayLike | Tensor, progress: float | None = None) -> Tensor:
        """Compute the loss of a batch.

        Parameters
        ----------
        features : Tensor of shape (rows, d_in)
            What the head reads.
        y : array-like or Tensor of shape (rows,)
            The labels.
        progress : float, default=None
            The share of training that is done, from 0 to 1. UVOTE, FDS and RankSim need it.

        Returns
        -------
        Tensor
            The mean over the rows.
        """
        head = self._heads[0]
        labels = _array(y, "y", len(features))
        if progress is None and (head._recipe.heads.shares(0) != (1, 1) or head._recipe.regularisers):
            raise InputError("this method follows a schedule. Pass progress, such as epoch / n_epochs.")
        batch = self._objective.targets(Observations.of(labels))
        batch = {name: tensor.to(features.device) for name, tensor in batch.items()}
        train_mask = torch.ones(1, len(labels), dtype=torch.bool, device=features.device)
        with torch.autocast(features.device.type, enabled=False):
            features = features.to(head.linear.weight)[None]
            return self._objective.loss(features, head.linear, batch, train_mask, progress or 0.0)


class DoublePoissonLoss(torch.nn.Module):
    """The Double Poisson's loss, for a network that gives log μ and log γ itself.

    Parameters
    ----------
    beta : float, default=None
        From 0 to 1, for DDPN's loss. None gives the exact negative log-likelihood.
    reduction : {"mean", "sum", "none"}, default="mean"
        How the rows' losses are combined.

    Examples
    --------
    >>> import torch
    >>> from tailwise import nn
    >>> round(nn.DoublePoissonLoss()(torch.zeros(1), torch.zeros(1), torch.zeros(1)).item(), 3)  # Poisson(1) at 0
    1.0
    """

    def __init__(self, beta: float | None = None, reduction: Literal["mean", "sum", "none"] = "mean") -> None:
        super().__init__()
        if reduction not in ("mean", "sum", "none"):
            raise InputError(f"there is no reduction {reduction!r}. {choices(reduction, ('mean', 'sum', 'none'))}")
        if beta is not None and not 0 <= beta <= 1:
            raise InputError(f"beta must be from 0 to 1, but it is {beta!r}.")
        self.beta = beta
        self.reduction = reduction

    def forward(self, log_mu: Tensor, log_gamma: Tensor, y: Tensor) -> Tensor:
        """Compute the loss of a batch.

        Parameters
        ----------
        log_mu, log_gamma : Tensor
            The logs of the two parameters.
        y : Tensor
            The counts, of the same shape.

        Returns
        -------
        Tensor
            In float64, reduced as `reduction` says.
        """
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
