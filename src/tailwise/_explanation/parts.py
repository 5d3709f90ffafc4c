"""Each column's part in a model's predictions, for typed rows."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Literal

import numpy as np

from tailwise._data.columns.schema import Rows
from tailwise._explanation import shapley
from tailwise._model.fitted import CHUNK_SIZE
from tailwise._model.predictor import Predictor
from tailwise._utils import InputError

Answer = Literal["mean", "sd"] | float
_MAX_BACKGROUND = 4000
_MAX_POOL = 300
_MAX_CELLS = 20_000_000  # of the mixed rows that are held at once


def check_answer(of: object) -> None:
    if not (0 < float(of) < 1 if isinstance(of, Real) else isinstance(of, str) and of in ("mean", "sd")):
        raise InputError(f"of must be 'mean', 'sd' or a quantile's probability, such as 0.95, but it is {of!r}.")


@dataclass(frozen=True)
class Explainer:
    predictor: Predictor
    background: Rows
    """As the model has read them."""
    of: Answer

    @cached_property
    def players(self) -> dict[str, list[str]]:
        """The columns that the model reads, each with the keys of its values."""
        model = self.predictor.model
        names = [column.name for column in model.schema.used] + list(filter(None, [model.schema.exposure]))
        read = {getattr(encoder, "column", ""): list(encoder.blank()) for encoder in model.encoders}
        return {name: read.get(name, [name]) for name in names}

    def answers(self, rows: Rows) -> np.ndarray:
        output = self.predictor.model.output(rows)
        if self.of == "sd":
            answers = np.sqrt(output.uncertainty.total)
        else:
            answers = output.point("mean") if self.of == "mean" else output.distribution.ppf(self.of)
        if not np.isfinite(answers).all():
            raise InputError(
                f"the target's tail is too heavy for a finite {self.of}. Explain a quantile, such as 0.95."
            )
        return answers

    def _mixed(self, rows: Rows, own: np.ndarray, other: np.ndarray, masks: np.ndarray) -> np.ndarray:
        """The predictions where each mask takes its players from one of `rows`, and the rest from the background."""
        n_cells = sum(values[:1].size for values in rows.values.values())
        size = min(CHUNK_SIZE, max(_MAX_CELLS // n_cells, 1))
        answers = [np.zeros(0)]
        for start in range(0, len(own), size):
            some = slice(start, start + size)
            values = {}
            for keys, is_own in zip(self.players.values(), masks[some].T, strict=True):
                for key in keys:
                    values[key] = self.background.values[key][other[some]]
                    values[key][is_own] = rows.values[key][own[some][is_own]]
            answers.append(self.answers(Rows(len(own[some]), values)))
        return np.concatenate(answers)

    @cached_property
    def _design(self) -> shapley.Design:
        n_players = len(self.players)
        rows = np.sort(np.random.default_rng(0).permutation(self.background.n)[:_MAX_BACKGROUND])
        answers = self.answers(self.background[rows])
        count = shapley.affordable(n_players, len(rows))
        if count >= len(rows):
            return shapley.design(n_players, len(rows), rows, np.full(len(rows), 1 / len(rows)), answers)
        size = min(len(rows), max(_MAX_POOL, 2 * count))
        pool = np.argsort(answers, kind="stable")[((np.arange(size) + 0.5) * len(rows) / size).astype(int)]
        middle = np.full(size * n_players, rows[pool[size // 2]])
        alone = np.tile(np.eye(n_players, dtype=bool), (size, 1))
        effects = self._mixed(self.background, rows[pool].repeat(n_players), middle, alone).reshape(size, -1)
        picked, weights = shapley.representatives(effects - effects.mean(0), answers[pool], answers.mean(), count)
        return shapley.design(n_players, len(rows), rows[pool[picked]], weights, answers[pool[picked]])

    def parts(self, rows: Rows) -> tuple[float, np.ndarray]:
        """The base, and the parts as (rows, players)."""
        if not self.players:
            return float(self.answers(rows[:1])[0]), np.zeros((rows.n, 0))
        self.predictor.on_progress("Explaining", 0)
        design = self._design
        n_mixed = len(design.masks)
        parts = self.answers(rows)[:, None] * design.of_answer + design.constant
        size = max(CHUNK_SIZE // max(n_mixed, 1), 1)
        for start in range(0, rows.n, size):
            some = np.arange(start, min(start + size, rows.n))
            tiled = np.tile(design.background, len(some)), np.tile(design.masks, (len(some), 1))
            parts[some] += self._mixed(rows, some.repeat(n_mixed), *tiled).reshape(len(some), -1) @ design.coefficients
            self.predictor.on_progress("Explaining", (some[-1] + 1) / rows.n)
        # A column that changes nothing still collects the rounding of the others' sums.
        noise = 1e-12 * (abs(design.base) + np.abs(parts).sum(1, keepdims=True))
        return design.base, np.where(np.abs(parts) > noise, parts, 0.0)
