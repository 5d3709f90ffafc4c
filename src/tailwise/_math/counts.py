"""Log masses of the count families, in forms that do not cancel at large counts. All are differentiable."""

import math

from tailwise._math import xp
from tailwise._math.xp import Array

LOG_TWO_PI = math.log(2 * math.pi)


def deviance(y: Array, log_mu: Array) -> Array:
    """d(y, μ) = y log(y/μ) − y + μ, with 0 log 0 = 0."""
    mu = xp.exp(log_mu)
    gap = y - mu
    near = abs(gap) < mu / 2
    # log y − log μ cancels near y = μ: in float32 at 1e7 nothing of d is left.
    close = xp.log1p(xp.where(near, gap, 0.0) / xp.where(near, mu, 1.0))
    return y * xp.where(near, close, xp.log(xp.where(y > 0, y, 1.0)) - log_mu) - gap


def log_base(y: Array) -> Array:
    """y log y − y − log y!, the log mass of a Poisson at its own mean."""
    large, small = y.clip(min=15.0), y.clip(max=15.0)
    r = 1 / large
    stirling = -0.5 * (LOG_TWO_PI + xp.log(large)) - r * (
        1 / 12 - r * r * (1 / 360 - r * r * (1 / 1260 - r * r / 1680))
    )
    direct = small * xp.log(xp.where(small > 0, small, 1.0)) - small - xp.lgamma(small + 1)
    return xp.where(y > 15, stirling, direct)


def poisson_log_mass(y: Array, log_mu: Array) -> Array:
    return log_base(y) - deviance(y, log_mu)


def negative_binomial_log_mass(y: Array, log_mu: Array, log_dispersion: Array) -> Array:
    """Variance μ + dispersion·μ². Written as a binomial term in deviances, so it tends cleanly to the Poisson."""
    log_size = -log_dispersion
    size = xp.exp(log_size)
    log_trials = xp.log(y + size)
    log_share = log_trials - xp.logaddexp(log_mu, log_size)
    bases = log_base(y) + log_base(size) - log_base(y + size)
    return bases + log_size - log_trials - deviance(y, log_mu + log_share) - deviance(size, log_size + log_share)


def binomial_log_mass(successes: Array, failures: Array, log_p: Array, log_q: Array) -> Array:
    """With q = 1 − p. Neither count need be whole."""
    trials = successes + failures
    log_trials = xp.log(xp.where(trials > 0, trials, 1.0))
    bases = log_base(successes) + log_base(failures) - log_base(trials)
    misfit = deviance(successes, log_trials + log_p) + deviance(failures, log_trials + log_q)
    return xp.where(trials > 0, bases - misfit, 0.0)


def double_binomial_log_kernel(
    successes: Array, failures: Array, log_p: Array, log_q: Array, precision: Array
) -> Array:
    """Efron's double binomial before it is normalised."""
    log_trials = xp.log(successes + failures)
    misfit = deviance(successes, log_trials + log_p) + deviance(failures, log_trials + log_q)
    return log_base(successes) + log_base(failures) - precision * misfit


def beta_binomial_log_mass(successes: Array, failures: Array, alpha: Array, beta: Array) -> Array:
    """Likelihood × prior / posterior, all at the posterior's mean, where none of the three cancels."""
    total = successes + failures + alpha + beta
    log_p = xp.log((successes + alpha) / total)
    log_q = xp.log((failures + beta) / total)
    likelihood = binomial_log_mass(successes, failures, log_p, log_q)
    prior = binomial_log_mass(alpha, beta, log_p, log_q) + xp.log(alpha * beta / (alpha + beta))
    posterior = (
        log_base(successes + alpha) + log_base(failures + beta) - log_base(total) + log_p + log_q + xp.log(total)
    )
    return likelihood + prior - posterior


def double_poisson_log_kernel(y: Array, log_mu: Array, log_gamma: Array) -> Array:
    """Efron's Double Poisson before it is normalised."""
    return 0.5 * log_gamma - xp.exp(log_gamma) * deviance(y, log_mu) + log_base(y)


def deviance_window(log_mu: Array, reach: Array, refinements: int = 2) -> tuple[Array, Array]:
    """Whole numbers low ≤ μ ≤ high, outside which d(y, μ) exceeds `reach`."""
    mu = xp.exp(log_mu)
    spread = 2 * reach * mu
    low = xp.floor((mu - xp.sqrt(spread)).clip(min=0))
    above = reach / 3 + xp.sqrt(reach * reach / 9 + spread)  # Bernstein's bound
    for _ in range(refinements):  # d is convex, so Newton's steps from above stay above the root
        slope = xp.softplus(xp.log(above) - log_mu)
        above = (above + reach) / slope - mu
        above = xp.maximum(above, xp.sqrt(spread)).clip(min=1e-3)
    return low, xp.ceil(mu + above)


def rough_log_mu(log_mean: Array, log_gamma: Array) -> Array:
    """A closed form that is exact as the mean tends to 0, where P(1)/P(0) is the mean, and as it grows, where μ is."""
    return log_mean - xp.expm1(-log_gamma) * xp.softplus(-1 - log_mean)
