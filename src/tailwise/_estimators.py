"""The two estimators, which put the parts together behind scikit-learn's interface."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tailwise import _fitting, _preparing
from tailwise._calibration.conformal import Conformal
from tailwise._columns.frame import column
from tailwise._columns.schema import Rows
from tailwise._columns.text import as_text
from tailwise._errors import InputError, warn
from tailwise._families.base import Point
from tailwise._forecast import Forecast, Uncertainty
from tailwise._job import Job
from tailwise._labels import check_labels
from tailwise._methods import names
from tailwise._methods.recipe import name_of
from tailwise._model import Model
from tailwise._rare_focus import check_rare_focus, focused_median
from tailwise._runtime import find_device, progress, threads
from tailwise._saving import archive
from tailwise._target.profile import Kind
from tailwise._totals import Totals
from tailwise._training.plan import Effort
from tailwise._wording import counted
from tailwise.distributions import Distribution


class Estimator(RegressorMixin, BaseEstimator):
    """
    Parameters
    ----------
    method : a recipe of parts, such as "auto", "ddpn", "uvote" or "sqinv+lds+fds".
    n_members : the size of the ensemble.
    effort : "low", "medium" or "high", which trade time for quality.
    bounds : (low, high), what the target can be. None leaves a side open.
    exposure : the column to which the mean is proportional, such as years insured.
    category : columns to read as categories although they hold numbers.
    device : "auto" takes a CUDA device if there is one.
    n_threads : None leaves the choice to PyTorch.
    random_state : on a CPU, one seed and one number of threads give one fit.
    verbose : show progress on stderr.

    X is a NumPy array or a pandas, Polars or Arrow table, as it comes. An array's columns are named by number.
    """

    _kind: ClassVar[Kind]
    _model: Model

    def __init__(
        self,
        method: str = "auto",
        *,
        n_members: int = 5,
        effort: Effort = "medium",
        bounds: tuple[float | None, float | None] | None = None,
        exposure: str | int | None = None,
        category: str | Sequence[str | int] | None = None,
        device: str = "auto",
        n_threads: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.n_members = n_members
        self.effort = effort
        self.bounds = bounds
        self.exposure = exposure
        self.category = category
        self.device = device
        self.n_threads = n_threads
        self.random_state = random_state
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.positive_only = self._kind == "count"
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        validation_data: tuple[Any, ArrayLike] | None = None,
    ) -> Self:
        """Train, stop early and calibrate.

        `groups` marks related rows, which are held out together. With `validation_data`, a pair (X, y), those rows
        judge and calibrate the model, and every row of X trains it.
        """
        return self._run(self._prepare(X, y, sample_weight, groups, validation_data))

    def predict(self, X: Any, *, point: Point | None = None, rare_focus: float | None = None) -> np.ndarray:
        """One number for each row.

        `point` is "mean", "median", "mode" or "vote": by default the mean under "auto", and a paper's own point under
        its method. `rare_focus`, from 0 to 1, gives instead a median that leans towards values that were rare in
        training.
        """
        with self._forecasting(X) as (_, _, forecast):
            return self._point(forecast, point, rare_focus)

    def predict_dist(self, X: Any) -> Distribution:
        """Each row's whole distribution."""
        with self._forecasting(X) as (_, _, forecast):
            return forecast.distribution

    def predict_quantiles(self, X: Any, quantiles: ArrayLike) -> np.ndarray:
        """(rows, quantiles)"""
        with self._forecasting(X) as (_, _, forecast):
            return forecast.distribution.ppf(np.reshape(quantiles, (-1, 1))).T

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """(rows, 2): the ends of a central interval, both included. After `calibrate` it is conformal."""
        with self._forecasting(X) as (frame, _, forecast):
            return self._interval(frame, forecast.distribution, coverage)

    def predict_uncertainty(self, X: Any) -> Uncertainty:
        """Each row's `aleatoric`, `epistemic` and `total` variance."""
        with self._forecasting(X) as (_, _, forecast):
            return forecast.uncertainty

    def ood_score(self, X: Any) -> np.ndarray:
        """From 0 to 1, near 1 for a row unlike the training rows. About 5% of ordinary rows exceed 0.95."""
        with self._forecasting(X) as (_, rows, forecast):
            return self._model.ood_score(rows, forecast)

    def predict_total(self, X: Any, by: str | None = None) -> Distribution | dict[Any, Distribution]:
        """The distribution of the target's sum over the rows or, in a dict, over each level of column `by`."""
        with self._forecasting(X) as (frame, rows, forecast):
            if by is None:
                return self._totals(forecast, np.zeros(rows.n, np.int64))[0]
            codes, levels = pd.factorize(column(frame, by, "to total by"), use_na_sentinel=False)
            found = self._totals(forecast, codes)
            return {level: found[place] for place, level in enumerate(levels.tolist())}

    def calibrate(self, X: Any, y: ArrayLike, by: str | None = None) -> Self:
        """Make `predict_interval` conformal, overall or within each level of column `by`. Nothing else changes.

        The rows must be fresh: the model has seen none of them.
        """
        frame, model = self._frame(X), self._model
        labels = _preparing.read_labels(y, frame, model.schema)
        known = ~np.isnan(labels)
        check_labels(labels, model.target_name, self._kind, (None, None), known if known.any() else True)
        levels = None if by is None else column(frame, by, "to calibrate by")[known]
        if not known.all():
            warn(f"{counted(int((~known).sum()), 'row')} had no value of {model.target_name!r}, and went unused.")
        with self._forecasting(frame) as (_, _, forecast):
            conformal = Conformal.of(forecast.distribution[known], labels[known], levels)
        return self._adopt(replace(model, conformal=conformal))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model for `tailwise.load`. A failure leaves any earlier file whole."""
        check_is_fitted(self)
        settings = {
            name: value for name, value in self.get_params().items() if name not in ("device", "n_threads", "verbose")
        }
        if not isinstance(self.random_state, int | np.integer):
            settings["random_state"] = None
        if not isinstance(self.category, str | None):
            settings["category"] = list(self.category)
        archive.write(Path(path), {"settings": settings, "model": self._model})

    def _prepare(self, X: Any, y: Any, sample_weight: Any, groups: Any, validation_data: Any) -> Job:
        return _preparing.prepare(self._kind, self.get_params(), X, y, sample_weight, groups, validation_data)

    def _run(self, job: Job) -> Self:
        with threads(self.n_threads), progress(bool(self.verbose)) as report:
            return self._adopt(_fitting.fit(job, report))

    def _adopt(self, model: Model) -> Self:
        self._model = model
        self.method_ = name_of([names.parse(word) for word in names.split(model.method, "+")])
        self.n_features_in_ = len(model.schema.names)
        self.__dict__.pop("feature_names_in_", None)
        if model.schema.named:
            self.feature_names_in_ = np.array(model.schema.names, dtype=object)
        return self

    def _frame(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self)
        return _preparing.aligned(X, self._model.schema, type(self).__name__)

    @contextmanager
    def _forecasting(self, X: Any) -> Iterator[tuple[pd.DataFrame, Rows, Forecast]]:
        frame = self._frame(X)
        rows = self._model.schema.read(frame)
        with threads(self.n_threads):
            yield frame, rows, self._model.forecast(rows, find_device(self.device))

    def _point(
        self, forecast: Forecast, point: Point | None, rare_focus: float | None, y: np.ndarray | None = None
    ) -> np.ndarray:
        if rare_focus is None:
            return forecast.point(point or self._model.point, y)
        check_rare_focus(rare_focus)
        if point not in (None, "median"):
            raise InputError(f"rare_focus gives a median, so it cannot go with the point {point!r}. Choose one.")
        return focused_median(forecast.distribution, self._model.target.histogram, rare_focus)

    def _interval(self, frame: pd.DataFrame, distribution: Distribution, coverage: float) -> np.ndarray:
        check_coverage(coverage)
        if (conformal := self._model.conformal) is None:
            return np.column_stack(distribution.interval(coverage))
        levels = None if conformal.by is None else as_text(column(frame, conformal.by, "the model is calibrated by it"))
        return conformal.interval(distribution, coverage, levels)

    def _totals(self, forecast: Forecast, group: np.ndarray) -> Distribution:
        totals = Totals(self._model.n_rows)
        totals.add(forecast, group)
        return totals.distribution()


def check_estimator(model: object) -> None:
    if not isinstance(model, Estimator):
        raise InputError(f"model must be a CountRegressor or a Regressor, but it is a {type(model).__name__}.")
    check_is_fitted(model)


def check_coverage(coverage: object) -> None:
    if not isinstance(coverage, Real) or not 0 < float(coverage) < 1:
        raise InputError(f"coverage must be between 0 and 1, such as 0.9, but it is {coverage!r}.")


class CountRegressor(Estimator):
    __doc__ = f"Predicts the distribution of a count: 0, 1, 2 and so on.\n{Estimator.__doc__}"
    _kind = "count"


class Regressor(Estimator):
    __doc__ = f"Predicts the distribution of a continuous value, however long its tail.\n{Estimator.__doc__}"
    _kind = "continuous"


ESTIMATORS: dict[Kind, type[CountRegressor | Regressor]] = {"count": CountRegressor, "continuous": Regressor}


def load(path: str | os.PathLike[str]) -> CountRegressor | Regressor:
    """Open a model written by `save` or by `tailwise fit`. No code in the file is run."""
    with archive.opened(Path(path)) as content:
        model, settings = content["model"], content["settings"]
        model.check()
        bounds = settings["bounds"] and tuple(settings["bounds"])
        return ESTIMATORS[model.target.kind](**settings | {"bounds": bounds})._adopt(model)
