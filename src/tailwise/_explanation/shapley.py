"""Shapley values against a background, as one linear map of the model's predictions for a fixed set of mixed rows.

A mixed row takes some players from the row that is explained, and the rest from a background row. With few players,
every coalition is tried. With more, each background row gets a random order of the players and its reverse, which is
exact for main effects and pairs. The set depends on the background alone, so a row's parts never depend on its batch.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

ANSWERS_PER_ROW = 1000
_EXACT_ANSWERS = 8200
_MAX_ENUMERATED = 5
_MIN_BACKGROUND = 12
_RIDGE = 0.02


class Design(NamedTuple):
    background: np.ndarray
    """For each mixed row, the background row that it starts from."""
    masks: np.ndarray
    """(mixed rows, players): true where the explained row's value is taken. None is empty or full."""
    coefficients: np.ndarray
    """(mixed rows, players)"""
    of_answer: np.ndarray
    """(players,): the coefficient of the explained row's own prediction."""
    constant: np.ndarray
    """(players,): from the background's own predictions."""
    base: float


def _is_enumerated(n_players: int, n_background: int) -> bool:
    return n_players <= _MAX_ENUMERATED or (n_players < 14 and (2**n_players - 2) * n_background <= _EXACT_ANSWERS)


def affordable(n_players: int, n_background: int) -> int:
    """How many background rows can be used."""
    if _is_enumerated(n_players, n_background):
        cost = max(2**n_players - 2, 1)
        return n_background if cost * n_background <= _EXACT_ANSWERS else 2 * ANSWERS_PER_ROW // cost
    return min(n_background, max(ANSWERS_PER_ROW // (2 * n_players - 2), _MIN_BACKGROUND))


def representatives(effects: np.ndarray, answers: np.ndarray, mean: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """A few weighted rows whose predictions average to `mean`, and whose main effects nearly match all rows'."""
    unit = answers.std() or 1.0
    x = np.column_stack([effects - effects.mean(0), answers - mean]) / unit
    squares = effects**2 / (np.mean(effects**2, 0) + 1e-300)  # or the most ordinary rows alone would be picked
    x_and_spread = np.column_stack([x, (squares - squares.mean(0)) * x[:, :-1].std(0) / 4])
    picked = list[int]()
    for _ in range(count):
        misses = np.square(x_and_spread + x_and_spread[picked].sum(0)).sum(1)
        misses[picked] = np.inf
        picked.append(int(misses.argmin()))
    centred = x[picked] - x[picked].mean(0)
    penalty = np.diag([_RIDGE * count] * effects.shape[1] + [1e-12])
    weights = 1 / count - centred @ np.linalg.solve(centred.T @ centred + penalty, x[picked].mean(0))
    if weights.min() < -1 / count:  # then the predictions alone are matched
        weights = 1 / count - centred[:, -1] * x[picked, -1].mean() / (centred[:, -1] @ centred[:, -1] + 1e-12)
    return np.array(picked), weights


def _every_coalition(n_players: int) -> tuple[np.ndarray, np.ndarray]:
    """Masks from the empty one to the full one, and their coefficients."""
    masks = np.array(list(itertools.product([False, True], repeat=n_players)))
    shares = np.array([1 / (n_players * math.comb(n_players - 1, size)) for size in range(n_players)] + [0.0])
    sizes = masks.sum(1, keepdims=True)
    return masks, np.where(masks, shares[sizes - 1], -shares[sizes])


def _both_ways(order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The same for one order of the players and its reverse."""
    sizes = np.arange(len(order) + 1)[:, None]
    ranks = [order, len(order) - 1 - order]
    masks = [rank < sizes for rank in ranks]
    steps = [((rank == sizes - 1) * 1.0 - (rank == sizes)) / 2 for rank in ranks]
    ends = steps[0] + steps[1]
    return np.vstack([masks[0][:-1], masks[1][1:]]), np.vstack([ends[:1], steps[0][1:-1], steps[1][1:-1], ends[-1:]])


def design(n_players: int, n_background: int, rows: np.ndarray, weights: np.ndarray, answers: np.ndarray) -> Design:
    """`rows` are the background rows in use, of `n_background`, with their weights and their predictions."""
    if _is_enumerated(n_players, n_background):
        walks = [_every_coalition(n_players)] * len(rows)
    else:
        repeats = max(ANSWERS_PER_ROW // ((2 * n_players - 2) * len(rows)), 1)
        rows, weights, answers = (np.repeat(x, repeats) for x in (rows, weights / repeats, answers))
        rng = np.random.default_rng(0)
        walks = [_both_ways(rng.permutation(n_players)) for _ in rows]
    masks, coefficients = (np.array(part) for part in zip(*walks, strict=True))
    coefficients = coefficients * weights[:, None, None]
    return Design(
        rows.repeat(masks.shape[1] - 2),
        masks[:, 1:-1].reshape(-1, n_players),
        coefficients[:, 1:-1].reshape(-1, n_players),
        coefficients[:, -1].sum(0),
        answers @ coefficients[:, 0],
        float(weights @ answers),
    )
