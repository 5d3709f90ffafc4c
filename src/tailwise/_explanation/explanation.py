"""Why one row's prediction differs from the usual one."""

from typing import Any, Self

import numpy as np
import pandas as pd

from tailwise._data.columns.frame import find
from tailwise._data.columns.schema import Rows
from tailwise._data.columns.text import as_text
from tailwise._data.validation import aligned
from tailwise._estimators.predicting import Predicting, check_model
from tailwise._explanation.parts import Answer, Explainer, check_answer
from tailwise._model.predictor import Predictor
from tailwise._utils import InputError, counted, require


class Explanation:
    """What `explain` returns. Give it to `tailwise.plots.explanation`, or to shap's plots through `to_shap`.

    Attributes
    ----------
    base : ndarray of shape (rows,)
        The average prediction over the background.
    parts : pandas.DataFrame
        With the rows and the columns of `X`. A row's base and its parts add up to its prediction.
    """

    base: np.ndarray
    parts: pd.DataFrame
    _values: pd.DataFrame
    _read: dict[str, tuple[str, np.ndarray]]
    """The kind and the values of each column of the table that the model reads."""
    _subject: str
    """Such as "mean of visits"."""

    @classmethod
    def _of(cls, explainer: Explainer, rows: Rows, frame: pd.DataFrame) -> Self:
        model = explainer.predictor.model
        sources = {column.name: column.sources for column in model.schema.used}
        base, by_player = explainer.parts(rows)
        parts = np.zeros(frame.shape)
        for name, part in zip(explainer.players, by_player.T, strict=True):
            own = frame.columns.get_indexer(find(frame, sources.get(name) or [name], "a feature of the model"))
            parts[:, own] = part[:, None] / len(own)
        self = cls()
        self.base = np.full(len(frame), base)
        self.parts = pd.DataFrame(parts, frame.index, frame.columns)
        self._values = frame
        used = [one for one in model.schema.used if not one.sources]
        spellings = find(frame, [one.name for one in used], "a feature of the model")
        self._read = {name: (one.kind, rows.values[one.name]) for name, one in zip(spellings, used, strict=True)}
        of = explainer.of
        what = {"mean": "mean", "sd": "deviation"}[of] if isinstance(of, str) else f"{100 * of:g}% quantile"
        self._subject = f"{what} of {model.target_name}"
        return self

    def __repr__(self) -> str:
        return f"Explanation of the {self._subject}, for {counted(len(self.base), 'row')}"

    def to_shap(self) -> Any:
        """Give the same parts to the shap package, which must be installed.

        Returns
        -------
        shap.Explanation
            For `shap.plots.waterfall`, `beeswarm` and the others. Its `data` is numbers, with dates in years, and
            its `display_data` has the dates and the names of levels.
        """
        shap = require("shap", "shap", "to_shap")
        names = list(map(str, self.parts.columns))
        data = np.empty(self.parts.shape)
        shown = np.empty(self.parts.shape, object)
        for position, (name, values) in enumerate(self._values.items()):
            data[:, position], shown[:, position] = _for_plots(values, self._read.get(name))
        return shap.Explanation(self.parts.to_numpy(), self.base, data, display_data=shown, feature_names=names)


def _for_plots(values: pd.Series, read: tuple[str, np.ndarray] | None) -> tuple[np.ndarray, np.ndarray]:
    """Numbers to place the values on an axis, and what to show for each. `read` is the model's kind and values."""
    kind, numbers = read or ("number" if values.dtype.kind in "iufb" else "category", None)
    if kind == "category":
        words = as_text(values)
        return pd.factorize(words if numbers is None else numbers, sort=True)[0], words.to_numpy(object)
    numbers = values.to_numpy(float, na_value=np.nan) if numbers is None else numbers
    if kind == "date":
        return 1970 + numbers / 365.2425, np.floor(numbers).astype("M8[D]").astype(object)
    return numbers, numbers


def read_rows(predictor: Predictor, frame: pd.DataFrame) -> Rows:
    return Rows.concat([batch.rows for batch in predictor.batches([frame])])


def explain_frame(
    predictor: Predictor, frame: pd.DataFrame, background: pd.DataFrame | None, of: Answer
) -> Explanation:
    check_answer(of)
    rows = read_rows(predictor, frame)
    usual = rows if background is None else read_rows(predictor, background)
    if background is None and rows.n == 1:
        raise InputError("one row cannot be explained against itself. Give a background, such as the training rows.")
    watched = predictor.model.output(rows).watched
    if isinstance(of, str):
        watched._warn_if_mean_is_a_guess()
    elif watched._follow_up is not None:
        watched.ppf(of)  # which warns of a quantile past the follow-up
    return Explanation._of(Explainer(predictor, usual, of), rows, frame)


def explain(model: Predicting, X: Any, background: Any = None, of: Answer = "mean") -> Explanation:
    """Split each row's prediction into a Shapley part for each column.

    The parts are exact for a few columns and a small background. Otherwise they are estimated from about 1,000
    predictions a row, and still add up exactly. They describe the model, and are not causal effects.

    Parameters
    ----------
    model : CountRegressor, Regressor or Compound
        A fitted estimator. With `verbose`, it shows progress.
    X : table or array
        The rows to explain. A text or an image is one part, and the two texts of a pair share one equally.
    background : table or array, default=None
        The rows to compare with. None is `X` itself.
    of : "mean", "sd" or float, default="mean"
        What to explain: the mean, the standard deviation, or the quantile at this probability.

    Returns
    -------
    Explanation
        With `base` and `parts`.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> import tailwise
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"age": rng.uniform(20, 80, 400), "shoes": rng.uniform(35, 48, 400)})
    >>> model = tailwise.CountRegressor(effort="low", random_state=0).fit(X, rng.poisson(X["age"] / 10))
    >>> why = tailwise.explain(model, X[:5], background=X[:50])
    >>> why.parts.abs().mean().idxmax()
    'age'
    >>> np.allclose(why.base + why.parts.sum(axis=1), model.predict(X[:5]))
    True
    """
    check_model(model, "explain")
    with model._predicting(X) as (predictor, frame):
        usual = None if background is None else aligned(background, predictor.model.schema, "explain")
        explanation = explain_frame(predictor, frame, usual, of)
    if isinstance(X, pd.DataFrame) and list(map(str, X.columns)) == list(frame.columns):
        explanation.parts.columns = X.columns
    return explanation
