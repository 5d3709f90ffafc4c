"""Log masses of the count families, in forms that do not cancel at large counts. All are differentiable."""

import math

import torch
from torch import Tensor

LOG_TWO_PI = math.log(2 * math.pi)


def deviance(y: Tensor, log_mu: Tensor) -> Tensor:
    """d(y, μ) = y log(y/μ) − y + μ, with 0 log 0 = 0."""
    mu = log_mu.exp()
    gap = y - mu
    near = gap.abs() < mu / 2
    # log y − log μ cancels near y = μ: in float32 at 1e7 nothing of d is left.
    close = torch.log1p(torch.where(near, gap, 0.0) / torch.where(near, mu, 1.0))
    return y * torch.where(near, close, torch.where(y > 0, y, 1.0).log() - log_mu) - gap


def log_base(y: Tensor) -> Tensor:
    """y log y − y − log y!, the log mass of a Poisson at its own mean."""
    large, small = y.clamp(min=15.0), y.clamp(max=15.0)
    r = large.reciprocal()
    stirling = -0.5 * (LOG_TWO_PI + large.log()) - r * (1 / 12 - r * r * (1 / 360 - r * r * (1 / 1260 - r * r / 1680)))
    direct = small * torch.where(small > 0, small, 1.0).log() - small - torch.lgamma(small + 1)
    return torch.where(y > 15, stirling, direct)


def poisson_log_mass(y: Tensor, log_mu: Tensor) -> Tensor:
    return log_base(y) - deviance(y, log_mu)


def negative_binomial_log_mass(y: Tensor, log_mu: Tensor, log_dispersion: Tensor) -> Tensor:
    """Variance μ + dispersion·μ². Written as a binomial term in deviances, so it tends cleanly to the Poisson."""
    log_size = -log_dispersion
    size = log_size.exp()
    log_trials = (y + size).log()
    log_share = log_trials - torch.logaddexp(log_mu, log_size)
    bases = log_base(y) + log_base(size) - log_base(y + size)
    return bases + log_size - log_trials - deviance(y, log_mu + log_share) - deviance(size, log_size + log_share)


def binomial_log_mass(successes: Tensor, failures: Tensor, log_p: Tensor, log_q: Tensor) -> Tensor:
    """With q = 1 − p. Neither count need be whole."""
    trials = successes + failures
    log_trials = torch.where(trials > 0, trials, 1.0).log()
    bases = log_base(successes) + log_base(failures) - log_base(trials)
    misfit = deviance(successes, log_trials + log_p) + deviance(failures, log_trials + log_q)
    return torch.where(trials > 0, bases - misfit, 0.0)


def double_binomial_log_kernel(
    successes: Tensor, failures: Tensor, log_p: Tensor, log_q: Tensor, precision: Tensor
) -> Tensor:
    """Efron's double binomial before it is normalised."""
    log_trials = (successes + failures).log()
    misfit = deviance(successes, log_trials + log_p) + deviance(failures, log_trials + log_q)
    return log_base(successes) + log_base(failures) - precision * misfit


def beta_binomial_log_mass(successes: Tensor, failures: Tensor, alpha: Tensor, beta: Tensor) -> Tensor:
    """Likelihood × prior / posterior, all at the posterior's mean, where none of the three cancels."""
    total = successes + failures + alpha + beta
    log_p = ((successes + alpha) / total).log()
    log_q = ((failures + beta) / total).log()
    likelihood = binomial_log_mass(successes, failures, log_p, log_q)
    prior = binomial_log_mass(alpha, beta, log_p, log_q) + (alpha * beta / (alpha + beta)).log()
    posterior = log_base(successes + alpha) + log_base(failures + beta) - log_base(total) + log_p + log_q + total.log()
    return likelihood + prior - posterior


def double_poisson_log_kernel(y: Tensor, log_mu: Tensor, log_gamma: Tensor) -> Tensor:
    """Efron's Double Poisson before it is normalised."""
    return 0.5 * log_gamma - log_gamma.exp() * deviance(y, log_mu) + log_base(y)


def deviance_window(log_mu: Tensor, reach: Tensor, refinements: int = 2) -> tuple[Tensor, Tensor]:
    """Whole numbers low ≤ μ ≤ high, outside which d(y, μ) exceeds `reach`."""
    mu = log_mu.exp()
    spread = 2 * reach * mu
    low = (mu - spread.sqrt()).clamp_(min=0).floor_()
    above = reach / 3 + (reach * reach / 9 + spread).sqrt_()  # Bernstein's bound
    for _ in range(refinements):  # d is convex, so Newton's steps from above stay above the root
        slope = torch.nn.functional.softplus(above.log() - log_mu)
        above = (above + reach) / slope - mu
        above = torch.maximum(above, spread.sqrt()).clamp_(min=1e-3)
    return low, (mu + above).ceil_()
