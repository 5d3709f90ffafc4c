"""The effects and the explained rows of a report, and the page of `tailwise explain`."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from tailwise import plots
from tailwise._data.columns.schema import Rows
from tailwise._evaluation.finding import Finding
from tailwise._evaluation.result import EvaluationResult
from tailwise._evaluation.rows import COVERAGE
from tailwise._explanation.effects import effect_columns, effect_of, shown_values
from tailwise._explanation.explanation import Explanation
from tailwise._explanation.parts import Explainer
from tailwise._model.predictor import Predictor
from tailwise._report.page import Card, card, write_page
from tailwise._utils import counted, figure

EFFECTS = "How do the strongest columns act?"
ROWS = "Why is a row high or low?"
_N_EFFECTS = 4
_ROWS_PER_EFFECT = 100
_MAX_PLAYERS = 60  # past this, even a few rows take long to explain
_RANKED_ROWS = 12
_GLOSSARY = (
    "A part is how far one column moves a row's prediction from the average over the background, the rows that it "
    "is compared with. Parts are Shapley values. They say what the model does, and not what causes what: columns that "
    "go together can stand in for each other."
)


def _effects(predictor: Predictor, rows: Rows, strongest: list[str]) -> list[Card]:
    columns = effect_columns(predictor.model)
    has_values = [name for name in strongest if name in columns and _is_seen(rows.values[name])]
    curves = {
        name: effect_of(predictor, rows, columns[name], COVERAGE, _ROWS_PER_EFFECT) for name in has_values[:_N_EFFECTS]
    }
    return [card("effect", partial(plots.effect, curve), name=name) for name, curve in curves.items()]


def _is_seen(values: np.ndarray) -> bool:
    return bool((values >= 0 if values.dtype.kind == "i" else values == values).any())


def _row(why: Explanation, position: int, name: str) -> Card:
    return card("explanation", partial(plots.explanation, why, position), name=name)


def explained_sections(result: EvaluationResult, is_inexact: bool) -> dict[str, list[Card]]:
    """The mean of censored labels may be an extrapolation, so their median is explained."""
    model = result.model
    rows = result.features
    explainer = Explainer(result.predictor, rows, 0.5 if is_inexact else "mean")
    if model.schema.dense or not model.schema.used or rows.n < 2:
        return {}
    if len(explainer.players) > _MAX_PLAYERS:
        return {} if is_inexact else {EFFECTS: _effects(result.predictor, rows, list(result.importance.index))}
    count = _RANKED_ROWS if is_inexact else 3
    picked = np.argsort(explainer.answers(rows))[np.linspace(0.98 * (rows.n - 1), 0.02 * rows.n, count).astype(int)]
    columns = effect_columns(model)
    cells = {name: shown_values(column, rows.values[name][picked]) for name, column in columns.items()}
    cells |= {
        source: pd.Index([()] * count, tupleize_cols=False) for one in model.schema.used for source in one.sources
    }
    why = Explanation._of(explainer, rows[picked], pd.DataFrame(cells))
    strength = why.parts.abs().mean().sort_values(ascending=False) if is_inexact else result.importance
    named = {"A high row": 0, "An ordinary row": count // 2, "A low row": count - 1}
    return {
        EFFECTS: _effects(result.predictor, rows, list(strength.index)),
        ROWS: [_row(why, position, name) for name, position in named.items()],
    }


def write_explanation(why: Explanation, predictor: Predictor, rows: Rows, background: str, path: Path) -> None:
    """`rows` are some of the background, which the effects are averaged over."""
    answers = why.base + why.parts.sum(axis=1).to_numpy()
    strength = why.parts.abs().mean().sort_values(ascending=False)
    order = np.argsort(-answers, kind="stable")
    named = {position: f"Row {position + 1}" for position in [*order[:4], order[len(order) // 2], order[-1]]}
    if len(order) > 1:
        named[order[0]] += ", the highest"
        named[order[-1]] += ", the lowest"
    top = why.parts.iloc[order[0]]
    findings = [
        Finding(
            "neutral",
            f"The usual {why._subject} is {figure(why.base[0])}.",
            f"That is over {background}. Each row is compared with it.",
        ),
        Finding(
            "neutral", f"{strength.index[0]} matters most.", f"It moves a row by {figure(strength.iloc[0])} on average."
        ),
        Finding(
            "neutral",
            f"Row {order[0] + 1} {'is highest, at' if len(order) > 1 else 'has'} {figure(answers[order[0]])}.",
            f"{top.idxmax()} raises it most, by {figure(top.max())}." if top.max() > 0 else "No column raises it.",
        ),
    ]
    sections = {
        ROWS: [_row(why, int(position), name) for position, name in named.items()],
        "Which columns matter?": [card("strongest", partial(plots.explanation, why, None))],
        EFFECTS: _effects(predictor, rows, list(strength.index)),
    }
    write_page(
        path,
        title=f"Explaining the {why._subject}",
        about=f"{counted(len(answers), 'row')}, numbered as in the table.",
        findings=findings if strength.iloc[0] else findings[:1],
        sections={heading: cards for heading, cards in sections.items() if cards},
        glossary=_GLOSSARY,
    )
