"""The inner loops of a sum by Fourier transform."""

import numpy as np

from tailwise._compiled.jit import compiled

_NEGLIGIBLE_SQUARE = 1e-26


@compiled
def deposit(
    mass: np.ndarray, mean: np.ndarray, variance: np.ndarray, step: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cells on a circular lattice, with their means and variances kept. A cell is uniform.

    What lies within a step of 0 is left off, and its mass and first two moments are given instead, in steps.
    """
    lattice = np.zeros((len(mass), size))
    small = np.zeros((3, len(mass)))
    for row in range(len(mass)):
        for cell in range(mass.shape[1]):
            if not mass[row, cell]:
                continue
            width = np.sqrt(12 * variance[row, cell]) / step[row]
            n_parts = int(min(width, size)) + 1
            share = mass[row, cell] / n_parts
            spread = (width / n_parts) ** 2 / 12
            for part in range(n_parts):
                x = mean[row, cell] / step[row] + width * ((part + 0.5) / n_parts - 0.5)
                if abs(x) < 1:
                    small[0, row] += share
                    small[1, row] += share * x
                    small[2, row] += share * (x * x + spread)
                    continue
                nearest = int(np.rint(x))
                gap = x - nearest
                square = gap * gap + spread
                lattice[row, (nearest - 1) % size] += share * (square - gap) / 2
                lattice[row, nearest % size] += share * (1 - square)
                lattice[row, (nearest + 1) % size] += share * (square + gap) / 2
    return lattice, small


@compiled
def power_series(masses: np.ndarray, counts: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Σ mass × z ** count for each row's z. The counts start at 0, and each gap is the last one or twice that."""
    found = np.zeros_like(z)
    power, factor, total = np.empty((3, 2, z.shape[1]))
    for row in range(len(z)):
        for k in range(z.shape[1]):
            power[0, k], power[1, k], total[0, k], total[1, k] = 1.0, 0.0, 0.0, 0.0
            factor[0, k], factor[1, k] = z[row, k].real, z[row, k].imag
        n_terms = masses.shape[1]
        while n_terms and not masses[row, n_terms - 1]:
            n_terms -= 1
        n_live = z.shape[1]
        for term in range(n_terms):
            if 0 < term < n_terms - 1 and counts[term + 1] - counts[term] > counts[term] - counts[term - 1]:
                for k in range(n_live):
                    factor[0, k], factor[1, k] = factor[0, k] ** 2 - factor[1, k] ** 2, 2 * factor[0, k] * factor[1, k]
            mass = masses[row, term]
            for k in range(n_live):
                real, imaginary = power[0, k], power[1, k]
                total[0, k] += mass * real
                total[1, k] += mass * imaginary
                is_live = real * real + imaginary * imaginary > _NEGLIGIBLE_SQUARE  # or it would soon be denormal
                power[0, k] = (real * factor[0, k] - imaginary * factor[1, k]) * is_live
                power[1, k] = (real * factor[1, k] + imaginary * factor[0, k]) * is_live
            while n_live and not (power[0, n_live - 1] or power[1, n_live - 1]):
                n_live -= 1
        for k in range(z.shape[1]):
            found[row, k] = complex(total[0, k], total[1, k])
    return found
