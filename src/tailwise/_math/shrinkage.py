"""Linear regression under a prior that is learned from the data, and may be sparse, dense or both.

Each coefficient is zero, or normal at one of several scales. The scales' shares are fitted by maximum likelihood
(Stephens, 2017), and the posterior by expectation propagation (Minka, 2001), which stands a normal "site" in for each
coefficient's prior. So it needs no cross-validation, and it gives the coefficients' uncertainty.
"""

from typing import NamedTuple

import numpy as np
import scipy

N_DRAWS = 64
_SCALES = np.append(2.5 ** np.arange(2, -7, -1.0), 0)  # in deviations of the label, for a standardised column
_PSEUDO_COUNTS = 0.1
_EM_STEPS = 8
_DAMPING = 0.6
_MAX_SHRINKAGE = 1e3


class _Posterior(NamedTuple):
    mean: np.ndarray
    variance: np.ndarray
    evidence: np.ndarray
    """What the data alone would estimate for each coefficient, given the sites of the others."""
    precision: np.ndarray
    """Of that estimate."""
    whitener: np.ndarray


class ShrinkageRegression:
    """Call `observe`, then `step` until it settles. The rows may be observed anew between steps, as a GLM needs."""

    def __init__(self, n_columns: int, deviation: float) -> None:
        """`deviation` is the label's."""
        self._variances = (deviation * _SCALES) ** 2
        shares = np.minimum(1, 0.5 / (n_columns * _SCALES[:-1] ** 2)) / len(_SCALES)
        self._shares = np.append(shares, 1 - shares.sum())
        self._site_precision = np.full(n_columns, n_columns / deviation**2)
        self._site_mean = np.zeros(n_columns)
        self._noise: float | None = None
        self.coefficients = np.zeros(n_columns)

    def observe(self, x: np.ndarray, y: np.ndarray, weight: np.ndarray, n_rows: float) -> None:
        """`weight` is each row's precision up to a factor, and `n_rows` how many independent rows they are worth."""
        weight = weight * (n_rows / weight.sum())
        self.centre = weight @ x / n_rows
        self.intercept = float(weight @ y / n_rows)
        root = np.sqrt(weight)
        self._x = (x - self.centre) * root[:, None]
        self._y = (y - self.intercept) * root
        self._n_rows = n_rows
        self._gram = self._x.T @ self._x if x.shape[1] <= max(len(x), N_DRAWS) else None
        self._least_noise = 1e-12 * self._variances[2]
        self._noise = self._noise or max(0.5 * float(self._y @ self._y) / n_rows, self._least_noise)

    def step(self) -> float:
        """It gives how far the fit moved, in deviations of the noise."""
        assert self._noise is not None
        posterior = self._posterior(self._noise)
        moved = np.linalg.norm(self._x @ (posterior.mean - self.coefficients)) / np.sqrt(self._noise * self._n_rows)
        self.coefficients = posterior.mean
        residuals = self._y - self._x @ posterior.mean
        freedom = max(self._n_rows - 1 - float(posterior.precision @ posterior.variance), 1.0)
        noise = max(float(residuals @ residuals) / freedom, self._least_noise)
        moved = max(float(moved), 0.1 * abs(np.log(noise / self._noise)))
        self._noise = noise if self._gram is not None else float(np.sqrt(noise * self._noise))
        mean, variance = self._tilted(posterior)
        mean = posterior.mean + _DAMPING * (mean - posterior.mean)
        variance = posterior.variance + _DAMPING * (variance - posterior.variance)
        precision = posterior.precision
        weakest = np.maximum(0.02 / (mean**2 + variance), 1e-8 * precision)
        self._site_precision = np.maximum(np.minimum(1 / variance - precision, _MAX_SHRINKAGE * precision), weakest)
        self._site_mean = mean + precision * (mean - posterior.evidence) / self._site_precision
        return moved

    def draws(self, rng: np.random.Generator) -> np.ndarray:
        """A matrix whose product with its transpose is the coefficients' covariance: exactly so for few columns."""
        assert self._noise is not None
        whitener = self._posterior(self._noise).whitener
        n_rows, n_columns = self._x.shape
        if n_columns <= N_DRAWS:
            return whitener.T
        normal = rng.normal(size=(n_columns, N_DRAWS)) / np.sqrt(N_DRAWS)
        if self._gram is not None:
            return whitener.T @ normal
        prior = normal / np.sqrt(self._site_precision)[:, None]
        seen = self._x @ prior + rng.normal(size=(n_rows, N_DRAWS)) * np.sqrt(self._noise / N_DRAWS)
        return prior - self._x.T @ (whitener.T @ (whitener @ seen)) / self._site_precision[:, None]

    def _posterior(self, noise: float) -> _Posterior:
        """Solved among the columns or among the rows, whichever are fewer."""
        sites = self._site_precision
        residuals = self._y - self._x @ self._site_mean
        if self._gram is not None:
            whitener = _inverse_root(self._gram / noise + np.diag(sites))
            variance = np.einsum("ij,ij->j", whitener, whitener)
            shift = whitener.T @ (whitener @ (self._x.T @ residuals)) / noise
            precision = 1 / variance - sites
        else:
            scaled = self._x / np.sqrt(sites)
            whitener = _inverse_root(scaled @ scaled.T + noise * np.eye(len(scaled)))
            white = whitener @ scaled
            known = np.einsum("ij,ij->j", white, white).clip(max=1 - 1e-9)
            variance = (1 - known) / sites
            shift = white.T @ (whitener @ residuals) / np.sqrt(sites)
            precision = known / variance
        precision = np.maximum(precision, 1e-9 / variance + 1e-3 / self._variances[0])
        evidence = self._site_mean + shift / (precision * variance)
        return _Posterior(self._site_mean + shift, variance, evidence, precision, whitener)

    def _tilted(self, posterior: _Posterior) -> tuple[np.ndarray, np.ndarray]:
        """Each coefficient's mean and variance under the true prior, whose shares are refitted first."""
        evidence = posterior.evidence[:, None]
        totals = self._variances + 1 / posterior.precision[:, None]
        logs = -0.5 * (np.log(totals) + evidence**2 / totals)
        likelihoods = np.exp(logs - logs.max(1, keepdims=True))
        for _ in range(_EM_STEPS):
            counts = self._shares * ((1 / (likelihoods @ self._shares)) @ likelihoods) + _PSEUDO_COUNTS
            self._shares = counts / counts.sum()
        belongs = likelihoods * self._shares / (likelihoods @ self._shares)[:, None]
        kept = self._variances / totals
        mean = (belongs * kept * evidence).sum(1)
        return mean, (belongs * (kept / posterior.precision[:, None] + (kept * evidence - mean[:, None]) ** 2)).sum(1)


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """Of the lower Cholesky factor."""
    matrix[np.diag_indices_from(matrix)] *= 1 + 1e-12
    return scipy.linalg.lapack.dtrtri(scipy.linalg.cholesky(matrix, lower=True, check_finite=False), lower=1)[0]
