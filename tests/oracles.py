"""Slow, plain references that share no code with the product."""

import mpmath
import numpy as np


def double_poisson_log_kernel(y, mu, gamma):
    with mpmath.workdps(40):
        y, mu, gamma = mpmath.mpf(float(y)), mpmath.mpf(float(mu)), mpmath.mpf(float(gamma))
        y_log_y = y * mpmath.log(y) if y else 0
        deviance = y_log_y - y * mpmath.log(mu) - y + mu
        return mpmath.log(gamma) / 2 - gamma * deviance + y_log_y - y - mpmath.loggamma(y + 1)


def double_poisson_table(mu, gamma):
    """Counts, their masses and log Z by a direct sum: exact ratios of neighbours, anchored by mpmath."""
    reach = 12 * np.sqrt(mu / gamma) + 10
    counts = np.arange(max(0, int(mu - reach)), int(mu + reach + 60 / gamma))
    k = counts[:-1].astype(np.longdouble)
    bend = k * np.log1p(1 / np.maximum(k, 1)) - 1
    logs = np.concatenate([[0], np.cumsum((1 - gamma) * bend - gamma * np.log((k + 1) / mu))])
    peak = logs.argmax()
    mass = np.exp(logs - logs[peak])
    log_z = float(double_poisson_log_kernel(counts[peak], mu, gamma)) + float(np.log(mass.sum()))
    return counts.astype(float), mass / mass.sum(), log_z


def crps_of_table(counts, mass, y):
    outside = max(counts[0] - y, 0) + max(y - counts[-1] - 1, 0)
    return float(((np.cumsum(mass) - (counts >= y)) ** 2).sum() + outside)
