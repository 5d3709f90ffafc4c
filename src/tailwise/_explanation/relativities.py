"""How many times the mean at each level of a column is the mean at its base level, all else held."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tailwise._data.columns.column import Column
from tailwise._data.columns.frame import find
from tailwise._data.columns.schema import Rows
from tailwise._estimators.predicting import Predicting, check_model
from tailwise._evaluation.chance import capped_moments
from tailwise._explanation.bands import Bands, bands_of
from tailwise._explanation.explanation import read_rows
from tailwise._model.fitted import Model
from tailwise._model.predictor import Predictor, check_coverage
from tailwise._utils import InputError, choices
from tailwise.distributions import Normal

_AVERAGED_ROWS = 500
_INFORMATION_ROWS = 20_000
_MAX_TERMS = 3000


def relativities_of(
    predictor: Predictor, frame: pd.DataFrame, base: Mapping[Any, Any], coverage: float
) -> pd.DataFrame:
    check_coverage(coverage)
    model = predictor.model
    if model.schema.dense:
        raise InputError("relativities are for one value a row, and this model predicts maps.")
    rows = read_rows(predictor, frame)
    exposure = model.schema.exposure_of(rows)
    weight = np.ones(rows.n) if exposure is None else exposure
    columns = {column.name: column for column in model.schema.used if not column.sources}
    bands = {name: bands_of(column, rows.values[name], weight) for name, column in columns.items()}
    bands = {name: own for name, own in bands.items() if own.names}
    if not 0 < (n_terms := sum(len(own.names) for own in bands.values())) <= _MAX_TERMS:
        raise InputError(
            f"relativities are for 1 to {_MAX_TERMS:,} levels, but the model's columns have {n_terms:,} here."
        )
    bases = {name: int(own.shares(weight).argmax()) for name, own in bands.items()}
    for given, level in base.items():
        (name,) = find(pd.DataFrame(columns=list(bands)), [given], "named as a base, among the model's features")
        bases[name] = _base(columns[name], bands[name], rows.values[name], level, model)
    order = np.random.default_rng(0).permutation(rows.n)
    variances = _variances(model, rows, np.sort(order[:_INFORMATION_ROWS]), bands, bases)
    some = rows[np.sort(order[:_AVERAGED_ROWS])]
    z = float(Normal().interval(coverage)[1])
    parts = []
    for number, (name, own) in enumerate(bands.items()):
        predictor.on_progress("Varying the columns", number / len(bands))
        means = np.array([_mean(model, some, name, value) for value in own.values])
        if not (means > 0).all() or not np.isfinite(means).all():
            raise InputError(
                f"a relativity is a ratio of positive means, but the mean is {means.min():.3g} at a level of {name!r}. "
                "Use effect, which gives the means themselves."
            )
        ratio = means / means[bases[name]]
        reach = np.exp(np.minimum(z * np.sqrt(variances[name]), 700))
        found = {"level": own.names, "share": own.shares(weight), "relativity": ratio}
        parts.append(pd.DataFrame({"column": name} | found | {"lower": ratio / reach, "upper": ratio * reach}))
    return pd.concat(parts, ignore_index=True)


def _mean(model: Model, rows: Rows, name: str, value: float) -> float:
    output = model.output(Rows(rows.n, rows.values | {name: np.full(rows.n, value)}))
    output.watched._warn_if_mean_is_a_guess()
    return float(output.point("mean").mean())


def _base(column: Column, bands: Bands, values: np.ndarray, level: Any, model: Model) -> int:
    """A band is named as the table names it, or by a value in it."""
    if str(level) in bands.names:
        return bands.names.index(str(level))
    (value,) = column.read(pd.Series([level], name=column.name), model.schema.hints(pd.DataFrame()))
    if column.kind == "category" and value in bands.values:
        return int((bands.values == value).argmax())
    if column.kind != "category" and np.nanmin(values) <= value <= np.nanmax(values):
        return int(bands.codes[np.nanargmin(abs(values - value))])
    raise InputError(f"these rows have no level {level!r} of {column.name!r}. {choices(str(level), bands.names)}")


def _variances(
    model: Model, rows: Rows, picked: np.ndarray, bands: dict[str, Bands], bases: dict[str, int]
) -> dict[str, np.ndarray]:
    """Standard errors of the log relativities, as in a log-linear model of the same levels on the training rows.

    These rows are taken to be like those. Correlated columns thus widen each other's intervals.
    """
    variances = {name: np.zeros(len(own.names)) for name, own in bands.items()}
    for part, own_rows, frequency in model.parts(rows[picked]):
        _, mean, variance = capped_moments(part.output(own_rows).distribution, part.target.zero_share)
        precision = (
            part.n_effective * frequency / frequency.sum() * mean**2 / variance.clip(min=1e-12 * mean**2 + 1e-300)
        )
        terms = {}
        for column in (column for column in part.schema.used if column.name in bands):
            terms[column.name] = _terms(part, column, bands[column.name], rows.values[column.name][picked], picked)
        information = np.zeros((1 + sum(x.shape[1] for x, _ in terms.values()),) * 2)
        for start in range(0, len(picked), 2000):
            some = slice(start, start + 2000)
            design = np.hstack([np.ones((len(precision[some]), 1)), *(x[some] for x, _ in terms.values())])
            information += design.T @ (design * precision[some, None])
        # A weak prior settles what the rows cannot, such as which of two equal columns has the effect.
        covariance = np.linalg.inv(information + np.eye(len(information)) * max(0.25, 1e-12 * information.max()))
        first = 1
        for name, (_, of_levels) in terms.items():
            own = slice(first, first := first + of_levels.shape[1])
            contrasts = of_levels - of_levels[bases[name]]
            variances[name] += ((contrasts @ covariance[own, own]) * contrasts).sum(1).clip(min=0)
    return variances


def _terms(
    model: Model, column: Column, bands: Bands, values: np.ndarray, picked: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A column's part of the design: for these rows, and for its levels. A linear model has one slope on a number."""
    if model.recipe.linear is None or column.kind == "category" or np.isnan(values).all():
        levels = np.arange(len(bands.names))
        return bands.codes[picked, None] == levels, np.eye(len(levels))
    centre, scale = np.nanmean(values), np.nanstd(values) or 1.0
    of_rows, of_levels = (
        np.column_stack([np.nan_to_num((x - centre) / scale), np.isnan(x)]) for x in (values, bands.values)
    )
    return of_rows, of_levels


def relativities(
    model: Predicting, X: Any, base: Mapping[Any, Any] | None = None, *, coverage: float = 0.9
) -> pd.DataFrame:
    """Give the mean at each level of each column over the mean at its base level, with the other columns held.

    For a linear model with a log link, that is the exponential of the coefficient. For any other it is an average over
    the rows. A number is cut into up to eight bands, each read at its middle value.

    Parameters
    ----------
    model : CountRegressor, Regressor or Compound
        A fitted model whose means are positive.
    X : table or array
        Rows like the training rows, such as those themselves.
    base : dict, default=None
        The base level of some columns, or for a number a value in its base band. Otherwise it is the commonest.
    coverage : float, default=0.9
        The share of true relativities that the intervals should hold.

    Returns
    -------
    pandas.DataFrame
        For each `column` and `level`: its `share` of the rows or of their exposure, and its `relativity`, from `lower`
        to `upper`. A category's 100 commonest levels are listed. `tailwise.plots.relativities` draws it.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import tailwise
    >>> X = pd.DataFrame({"area": ["town", "town", "city"] * 1000})
    >>> y = np.random.default_rng(0).poisson(np.where(X["area"] == "city", 6, 4))
    >>> found = tailwise.relativities(tailwise.CountRegressor("poisson+linear").fit(X, y), X)
    >>> dict(zip(found["level"], found["relativity"].round(1)))
    {'city': 1.5, 'town': 1.0}
    """
    check_model(model, "relativities")
    if not isinstance(base, Mapping | None):
        raise InputError(f"base must be a dict of levels by column, such as {{'area': 'north'}}, but it is {base!r}.")
    with model._predicting(X) as (predictor, frame):
        return relativities_of(predictor, frame, base or {}, coverage)
