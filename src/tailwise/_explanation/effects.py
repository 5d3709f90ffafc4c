"""How the prediction moves with one column, when every row is given each of its values in turn."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from tailwise._data.columns.column import Column
from tailwise._data.columns.frame import find
from tailwise._data.columns.roles import named
from tailwise._data.columns.schema import Rows
from tailwise._estimators.predicting import Predicting, check_model
from tailwise._explanation.explanation import read_rows
from tailwise._model.fitted import Model
from tailwise._model.predictor import Predictor, check_coverage
from tailwise._utils import InputError
from tailwise.distributions import Normal

ABOUT = "tailwise effect"
_MAX_VALUES = 30
_NEARBY = 0.15  # of the rows, which bear on one value of a number
_JACKKNIFE = 2.0  # members share four fifths of their rows, so they differ half as much as fresh fits would


def shown_values(column: Column, values: np.ndarray) -> pd.Index:
    """Typed values, as the user would write them."""
    if column.kind == "category":
        return pd.Index([*column.levels, "(new)"])[values]
    if column.kind == "date":
        return pd.to_datetime(values, unit="D").round("s")
    return pd.Index([x if x != x else bool(x) for x in values] if column.kind == "boolean" else values)


def effect_columns(model: Model) -> dict[str, Column]:
    """Those that have an effect to show."""
    exposure = [Column(name, "number") for name in filter(None, [model.schema.exposure])]
    return {column.name: column for column in model.schema.used + exposure if not column.sources}


def _grid(column: Column, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values that occur, and the share of the rows that lie nearest to each."""
    seen = values[values >= 0] if column.kind == "category" else values[values == values]
    if not len(seen):
        raise InputError(f"column {column.name!r} has no value that the model knows, in these rows.")
    distinct, counts = np.unique(seen, return_counts=True)
    if column.kind == "category" or len(distinct) <= _MAX_VALUES:
        common = np.sort(np.argsort(-counts, kind="stable")[:_MAX_VALUES])
        return distinct[common], counts[common] / len(seen)
    by_share = np.quantile(seen, np.linspace(0.01, 0.99, _MAX_VALUES // 2), method="nearest")
    even = distinct[
        distinct.searchsorted(np.linspace(by_share[0], by_share[-1], _MAX_VALUES // 2)).clip(max=len(distinct) - 1)
    ]
    grid = np.unique([by_share, even])
    inside = seen[(seen >= grid[0]) & (seen <= grid[-1])]
    return grid, np.bincount(((grid[1:] + grid[:-1]) / 2).searchsorted(inside), minlength=len(grid)) / len(seen)


def effect_of(predictor: Predictor, rows: Rows, column: Column, coverage: float, n_rows: int) -> pd.DataFrame:
    model = predictor.model
    own = rows.values[column.name]
    grid, shares = _grid(column, own)
    picked = np.sort(np.random.default_rng(0).permutation(rows.n)[:n_rows])
    # Over many weeks, each row keeps its weekday and its hour, or the curve would jump with those of the grid.
    offsets = np.zeros(len(picked), own.dtype)
    is_long = column.kind == "date" and np.ptp(grid) > 70
    answers = []
    for number, value in enumerate(grid):
        predictor.on_progress(f"Varying {column.name}", number / len(grid))
        offsets = np.nan_to_num((own[picked] - value + 3.5) % 7 - 3.5) if is_long else offsets
        varied = replace(rows[picked], values=rows[picked].values | {column.name: value + offsets})
        output = model.output(varied)
        output.watched._warn_if_mean_is_a_guess()
        by_member = output.member_moments[0].mean(0)
        # Members can agree on too smooth a curve, so the standard error of the rows nearby is added.
        n_near = model.n_rows * (shares[number] if column.kind == "category" else max(shares[number], _NEARBY))
        lower, upper = np.mean(output.watched.interval(coverage), 1)
        variance = output.body.uncertainty.aleatoric.mean()
        noise = np.sqrt((variance if np.isfinite(variance) else (upper - lower) ** 2) / max(n_near, 1))
        error = np.hypot(by_member.std() * (1 if model.recipe.linear else _JACKKNIFE), noise)
        band = by_member.mean() + error * np.array(Normal().interval(coverage))
        answers.append([by_member.mean(), *band.clip(*output.support), lower, upper])
    frame = pd.DataFrame(answers, columns=["mean", "mean_lower", "mean_upper", "lower", "upper"])
    frame.insert(0, "value", shown_values(column, grid))
    frame.attrs[ABOUT] = {
        "column": column.name,
        "target": model.target_name,
        "coverage": coverage,
        "shares": shares.tolist(),
    }
    return frame


def effect(model: Predicting, X: Any, column: str | int, *, coverage: float = 0.9) -> pd.DataFrame:
    """Show how the mean, its uncertainty and the interval move with one column, averaged over the rows.

    Every row is given each value in turn, and keeps its other columns. This is partial dependence: it says what the
    model does, and not what causes what.

    Parameters
    ----------
    model : CountRegressor, Regressor or Compound
        A fitted estimator.
    X : table or array
        Rows with the training table's columns. Up to 1,000 of them are used.
    column : str or int
        A number, a category or a date. Up to 30 of its values in `X` are tried.
    coverage : float, default=0.9
        Of both bands.

    Returns
    -------
    pandas.DataFrame
        For each `value`: the `mean`, the model's uncertainty about it from `mean_lower` to `mean_upper`, and the
        average ends of the rows' intervals, `lower` and `upper`. `tailwise.plots.effect` draws it.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import tailwise
    >>> X = pd.DataFrame({"beds": np.arange(400) % 4 + 1})
    >>> y = np.random.default_rng(0).poisson(10 * X["beds"])
    >>> model = tailwise.CountRegressor(effort="low", random_state=0).fit(X, y)
    >>> tailwise.effect(model, X, "beds")["mean"].round(-1).tolist()
    [10.0, 20.0, 30.0, 40.0]
    """
    check_model(model, "effect")
    check_coverage(coverage)
    with model._predicting(X) as (predictor, frame):
        (name,) = named(frame, [column], "the column to vary")
        columns = {find(frame, [own], "a feature")[0]: one for own, one in effect_columns(predictor.model).items()}
        if name not in columns:
            raise InputError(
                f"the model does not read {name!r} as a number, a category or a date, so it has no effect to show."
            )
        rows = read_rows(predictor, frame)
        result = effect_of(predictor, rows, columns[name], coverage, 1000)
    if columns[name].kind != "category":
        return result
    codes = rows.values[columns[name].name]
    result["value"] = frame[name].iloc[[np.argmax(codes == code) for code in _grid(columns[name], codes)[0]]].array
    if getattr(frame[name].dtype, "ordered", False):
        result = result.sort_values("value")
        result.attrs[ABOUT]["shares"] = np.take(result.attrs[ABOUT]["shares"], result.index).tolist()
    return result.reset_index(drop=True)
