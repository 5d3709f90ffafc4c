"""Working residuals, on which least squares is nearly as precise as maximum likelihood, whatever the noise's shape.

They are one step of Fisher's scoring, with the score function fitted to the residuals by score matching.
"""

import numpy as np

_PRIOR_ROWS = 4.0  # that say that the noise is Gaussian


def working_residuals(residuals: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The weights add up to the number of independent rows. Gaussian residuals come back nearly as they are."""
    scale = np.average(np.abs(residuals), weights=weight) + 1e-300
    u = residuals / scale
    root = np.hypot(u, 1)
    basis = np.stack([u, u / root, root])  # the second tempers long tails, and the third follows skew
    slopes = np.stack([np.ones(len(u)), root**-3, u / root])
    basis -= np.average(basis, 1, weight, keepdims=True)
    gram = (basis * weight) @ basis.T
    gaussian = np.array([weight.sum() / (gram[0, 0] + 1e-9), 0, 0])
    score = np.linalg.solve(gram + _PRIOR_ROWS * np.eye(3), slopes @ weight + _PRIOR_ROWS * gaussian)
    return scale * score @ basis / np.average(score @ slopes, weights=weight)
