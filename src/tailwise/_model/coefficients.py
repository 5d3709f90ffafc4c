"""A linear model's coefficients in the user's own units, read off its means."""

from typing import Literal, NamedTuple

import numpy as np

from tailwise._data.columns.schema import Rows
from tailwise._encoders.table.linear import LinearEncoder
from tailwise._model.fitted import Model

_STEP = 1e-3  # of a number's range


class Coefficients(NamedTuple):
    link: Literal["log", "identity"]
    intercept: float
    """Where each number is 0, each category is at its commonest level, and the exposure is 1."""
    terms: dict[str, float]


def coefficients(model: Model) -> Coefficients:
    (encoder,) = model.encoders
    assert isinstance(encoder, LinearEncoder) and model.recipe.linear is not None
    columns = {column.name: column for column in model.schema.used}
    scales = dict(zip(encoder.design.numbers, encoder.design.scales, strict=True))
    usual = {
        name: 0 if column.kind == "category" else scales[name].median if name in scales else 0.0
        for name, column in columns.items()
    }
    changes: list[tuple[str, str, float, float]] = []  # the term, the column, its value and the size of the change
    for name, column in columns.items():
        if column.kind == "category":
            n_levels = encoder.design.n_flags.get(name, len(column.levels))
            changes += [(f"{name} = {level}", name, k, 1) for k, level in enumerate(column.levels[:n_levels]) if k]
        elif name in scales:
            step = _STEP * (np.ptp(scales[name].knots) or 1.0)
            changes.append((name, name, usual[name] + step, step))
            changes += [(f"{name} is blank", name, np.nan, 1)] * scales[name].has_gaps
    values = {name: np.full(1 + len(changes), value) for name, value in usual.items()}
    for row, (_, name, value, _) in enumerate(changes, 1):
        values[name][row] = value
    exposure = {} if model.schema.exposure is None else {model.schema.exposure: np.ones(1 + len(changes))}
    output = model.output(Rows(1 + len(changes), values | exposure))
    link = model.recipe.family.link(model.target)
    is_log = link is not None and link.of != "mean" and model.recipe.linear.link == "usual"
    locations = output.locations()[:, 0]
    first, *others = (np.log(locations) if is_log else locations).mean(0)
    terms = {term: float((own - first) / size) for own, (term, _, _, size) in zip(others, changes, strict=True)}
    intercept = first - sum(terms[name] * usual[name] for name in scales if columns[name].kind != "category")
    return Coefficients("log" if is_log else "identity", float(intercept), terms)
