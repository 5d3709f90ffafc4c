"""The Double Poisson, for a network that gives its two parameters itself."""

from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.distributions import constraints
from torch.distributions.utils import broadcast_all

from tailwise import distributions
from tailwise._math import xp
from tailwise._math.count_sums import nodes_of_sum
from tailwise._math.counts import deviance, log_base
from tailwise._math.normaliser import double_poisson_log_mass, true_moments
from tailwise._methods.families.counts import paper_loss
from tailwise._utils import InputError
from tailwise.nn._loss import Reduction, check_reduction

_N_SUMMED = 128  # counts from 0, where the masses change too fast to be integrated


class DoublePoisson(torch.distributions.Distribution):
    """Efron's Double Poisson, normalised, as a PyTorch distribution.

    `log_prob`, `mean` and `variance` have gradients. They are computed in float64, and given in the parameters' type.

    Parameters
    ----------
    mu : Tensor or float
        Positive, and near the mean.
    gamma : Tensor or float
        Positive. The variance is near `mu / gamma`, and 1 gives the Poisson.
    validate_args : bool, default=None
        As for any PyTorch distribution.

    Examples
    --------
    >>> import torch
    >>> from tailwise import nn
    >>> round(nn.DoublePoisson(2.0, 1.0).log_prob(torch.tensor(0)).item(), 4)
    -2.0
    """

    arg_constraints: ClassVar[dict[str, Any]] = {"mu": constraints.positive, "gamma": constraints.positive}  # type: ignore[misc]
    support = constraints.nonnegative_integer

    def __init__(self, mu: Tensor | float, gamma: Tensor | float, validate_args: bool | None = None) -> None:
        self.mu, self.gamma = (x if x.is_floating_point() else x.float() for x in broadcast_all(mu, gamma))
        super().__init__(self.mu.shape, validate_args=validate_args)

    def expand(self, batch_shape: Any, _instance: Any = None) -> "DoublePoisson":
        """Give the same distribution with a larger shape.

        Parameters
        ----------
        batch_shape : torch.Size
            The shape to broadcast to.
        _instance : None, default=None
            Unused.

        Returns
        -------
        DoublePoisson
            Of that shape.
        """
        return DoublePoisson(self.mu.expand(batch_shape), self.gamma.expand(batch_shape), self._validate_args)

    def _sums(self) -> tuple[Tensor, ...]:
        """The log normaliser, the mean and the variance."""
        log_mu, gamma = self.mu.double().log().reshape(-1), self.gamma.double().reshape(-1)
        with torch.no_grad():
            rough = true_moments(log_mu, gamma.log())
            endless = torch.full_like(gamma, torch.inf)
            is_near_zero = rough[0] ** 2 < 64 * rough[1]
            y, log_weights = nodes_of_sum(_N_SUMMED * is_near_zero.double(), endless, *rough, endless)
            y = torch.cat([torch.arange(_N_SUMMED).to(y)[:, None].expand(-1, len(gamma)), y])
            log_weights = torch.cat([is_near_zero.double().log().expand(_N_SUMMED, -1), log_weights])
        terms = log_base(y) - gamma * deviance(y, log_mu) + log_weights
        log_sum, mass = terms.logsumexp(0), terms.softmax(0)
        mean = (mass * y).sum(0)
        return tuple(x.reshape(self.batch_shape) for x in (log_sum, mean, (mass * (y - mean) ** 2).sum(0)))

    @property
    def mean(self) -> Tensor:
        """The true mean, which is not quite `mu`."""
        return self._sums()[1].to(self.mu.dtype)

    @property
    def variance(self) -> Tensor:
        """The true variance."""
        return self._sums()[2].to(self.mu.dtype)

    @property
    def mode(self) -> Tensor:
        """The likeliest count."""
        return torch.as_tensor(self._plain().mode()).to(self.mu)

    def log_prob(self, value: Tensor) -> Tensor:
        """Give the log of each count's probability.

        Parameters
        ----------
        value : Tensor
            Counts, which broadcast with the parameters.

        Returns
        -------
        Tensor
            Of the broadcast shape.
        """
        if self._validate_args:
            self._validate_sample(value)
        y, log_mu = torch.broadcast_tensors(value.double(), self.mu.double().log())
        return (log_base(y) - self.gamma.double() * deviance(y, log_mu) - self._sums()[0]).to(self.mu.dtype)

    def _plain(self) -> distributions.DoublePoisson:
        return distributions.DoublePoisson(xp.as_floats(self.mu), xp.as_floats(self.gamma))

    def cdf(self, value: Tensor) -> Tensor:
        """Give P(Y ≤ value), with no gradient.

        Parameters
        ----------
        value : Tensor
            It broadcasts with the parameters.

        Returns
        -------
        Tensor
            Of the broadcast shape.
        """
        return torch.as_tensor(self._plain().cdf(xp.as_floats(value))).to(self.mu)

    def icdf(self, value: Tensor) -> Tensor:
        """Give the least counts at which the cdf reaches these probabilities.

        Parameters
        ----------
        value : Tensor
            From 0 to 1. It broadcasts with the parameters.

        Returns
        -------
        Tensor
            Of the broadcast shape.
        """
        return torch.as_tensor(self._plain().ppf(xp.as_floats(value))).to(self.mu)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        """Draw counts, from PyTorch's own random state.

        Parameters
        ----------
        sample_shape : torch.Size, default=()
            How many for each distribution.

        Returns
        -------
        Tensor
            Of that shape, followed by the distribution's.
        """
        return self.icdf(torch.rand(self._extended_shape(sample_shape), dtype=torch.float64, device="cpu"))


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

    def __init__(self, beta: float | None = None, reduction: Reduction = "mean") -> None:
        super().__init__()
        check_reduction(reduction)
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
        if not torch.compiler.is_compiling() and not ((y >= 0) & y.isfinite()).all():
            raise InputError("y must hold counts, but some are negative or not finite. Leave padding out first.")
        # Outputs beyond the limits keep a finite loss, and the gradient at the limit.
        log_mu, log_gamma = (
            x + (x.clamp(low, high) - x).detach()
            for x, low, high in ((log_mu.double(), -200, 32), (log_gamma.double(), -22, 12))
        )
        if self.beta is None:
            losses = -double_poisson_log_mass(y.double(), log_mu, log_gamma)
        else:
            losses = paper_loss(y.double(), log_mu, log_gamma, self.beta)
        return losses if self.reduction == "none" else getattr(losses, self.reduction)()
