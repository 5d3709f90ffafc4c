"""`Compound`: a frequency model and a severity model as one."""

import copy
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from tailwise._estimators.predicting import By, Predicting, total_of
from tailwise._methods.families.base import Point
from tailwise._model.compound import CompoundModel, Term
from tailwise._model.config import Location
from tailwise._model.fitted import Model
from tailwise._model.output import Uncertainty
from tailwise._persistence import model_file
from tailwise._utils import InputError
from tailwise.distributions import Distribution


class Compound(Predicting):
    """The sum of a random number of amounts, such as a policy's claims, a patient's visits or a customer's orders.

    A claim pays min(max(Y − deductible, 0), limit). Given a row's columns, its claims' sizes are independent of each
    other and of their number. `evaluate`, `explain`, `effect` and `relativities` take it as they do an estimator.

    Parameters
    ----------
    frequency : CountRegressor
        A fitted model of how many there are in a row. Its exposure, if it has one, is the compound's.
    severity : Regressor or CountRegressor
        A fitted model of the size of one, before any deductible or limit. If it has an `entry`, the frequency counts
        the claims that exceed that column, and the rows to predict need it.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from tailwise import Compound, CountRegressor, Regressor
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame({"age": rng.uniform(20, 80, 1000)})
    >>> frequency = CountRegressor("poisson+linear").fit(X, rng.poisson(2, 1000))
    >>> severity = Regressor("gamma+linear").fit(X, rng.gamma(1, 100, 1000))
    >>> cost = Compound(frequency, severity)
    >>> float(cost.predict(X).mean().round(-2)), float(cost.predict(X, deductible=70).mean().round(-2))
    (200.0, 100.0)
    """

    def __init__(self, frequency: Any, severity: Any) -> None:
        for name, model in (("frequency", frequency), ("severity", severity)):
            if not isinstance(model, Predicting) or isinstance(model, Compound):
                raise InputError(
                    f"the {name} must be a fitted CountRegressor or Regressor, but it is a {type(model).__name__}."
                )
        self._model = CompoundModel(frequency._fitted(), severity._fitted(), severity._fitted().target_name)
        self.frequency = copy.copy(frequency)  # so that a later fit of either changes nothing
        self.severity = copy.copy(severity)
        self.device = "cpu"
        self.files = None
        self.n_threads = frequency.n_threads
        self.verbose = frequency.verbose

    def __repr__(self) -> str:
        return f"Compound({self.frequency!r}, {self.severity!r})"

    def _fitted(self) -> Model:
        return self._model.as_model()

    def _with_terms(self, deductible: Term, limit: Term) -> Self:
        other = copy.copy(self)
        other._model = self._model.with_terms(deductible, limit)
        return other

    def predict(self, X: Any, *, point: Point | None = None, deductible: Term = None, limit: Term = None) -> np.ndarray:
        """Predict each row's cost. Its mean is the pure premium.

        Parameters
        ----------
        X : table
            Rows with the columns of both models.
        point : {"mean", "median", "mode"}, default=None
            None is the mean.
        deductible : float or str, default=None
            What each claim bears itself: a number or a column. None, like a blank in the column, is 0.
        limit : float or str, default=None
            The most that a claim pays: a number or a column. None, like a blank in the column, is no limit.

        Returns
        -------
        ndarray of shape (rows,)
            In the unit of the sizes.
        """
        return self._with_terms(deductible, limit)._gather(X, lambda batch: batch.point(point), "prediction")

    def predict_dist(self, X: Any, *, deductible: Term = None, limit: Term = None) -> Distribution:
        """Predict the distribution of each row's whole cost.

        Parameters
        ----------
        X : table
            Rows with the columns of both models.
        deductible : float or str, default=None
            What each claim bears itself: a number or a column. None, like a blank in the column, is 0.
        limit : float or str, default=None
            The most that a claim pays: a number or a column. None, like a blank in the column, is no limit.

        Returns
        -------
        tailwise.distributions.Distribution of shape (rows,)
            With its probability of 0.
        """
        return self._with_terms(deductible, limit)._distribution(X)

    def predict_quantiles(
        self, X: Any, quantiles: ArrayLike, *, deductible: Term = None, limit: Term = None
    ) -> np.ndarray:
        """Predict quantiles of each row's cost.

        Parameters
        ----------
        X : table
            Rows with the columns of both models.
        quantiles : array-like of float
            Their probabilities, from 0 to 1.
        deductible : float or str, default=None
            What each claim bears itself: a number or a column. None, like a blank in the column, is 0.
        limit : float or str, default=None
            The most that a claim pays: a number or a column. None, like a blank in the column, is no limit.

        Returns
        -------
        ndarray of shape (rows, quantiles)
            The smallest costs at which the cdf reaches each probability.
        """
        return self._with_terms(deductible, limit)._quantiles(X, quantiles)

    def predict_interval(
        self, X: Any, coverage: float = 0.9, *, deductible: Term = None, limit: Term = None
    ) -> np.ndarray:
        """Predict a central interval for each row's cost.

        Parameters
        ----------
        X : table
            Rows with the columns of both models.
        coverage : float, default=0.9
            The share of costs that the intervals should hold.
        deductible : float or str, default=None
            What each claim bears itself: a number or a column. None, like a blank in the column, is 0.
        limit : float or str, default=None
            The most that a claim pays: a number or a column. None, like a blank in the column, is no limit.

        Returns
        -------
        ndarray of shape (rows, 2)
            The lower and the upper end, both included.
        """
        return self._with_terms(deductible, limit)._gather(
            X, lambda batch: batch.interval(coverage), ["lower", "upper"]
        )

    def predict_uncertainty(self, X: Any, *, deductible: Term = None, limit: Term = None) -> Uncertainty:
        """Split the variance of each row's cost into its noise and the members' disagreement.

        Parameters
        ----------
        X : table
            Rows with the columns of both models.
        deductible : float or str, default=None
            What each claim bears itself: a number or a column. None, like a blank in the column, is 0.
        limit : float or str, default=None
            The most that a claim pays: a number or a column. None, like a blank in the column, is no limit.

        Returns
        -------
        named tuple of three ndarrays of shape (rows,)
            The variances `aleatoric`, `epistemic` and `total`.
        """
        return self._with_terms(deductible, limit)._uncertainty(X)

    def predict_total(
        self, X: Any, by: By = None, *, deductible: Term = None, limit: Term = None
    ) -> Distribution | dict[Any, Distribution]:
        """Predict the distribution of the rows' total cost, with the uncertainty of both models.

        Parameters
        ----------
        X : table
            Rows with the columns of both models.
        by : str or list of str, default=None
            A column of `X`, for a total of each of its levels, or several, for a total of each combination.
        deductible : float or str, default=None
            What each claim bears itself: a number or a column. None, like a blank in the column, is 0.
        limit : float or str, default=None
            The most that a claim pays: a number or a column. None, like a blank in the column, is no limit.

        Returns
        -------
        tailwise.distributions.Distribution or dict
            One distribution or, with `by`, a dict of them by level. For a list of columns, the keys are tuples.
        """
        with self._with_terms(deductible, limit)._predicting(X) as (predictor, frame):
            return total_of(predictor, frame, by)

    def ood_score(self, X: Any) -> np.ndarray:
        """Score how far each row is from the frequency model's training rows.

        Parameters
        ----------
        X : table
            Rows with the columns of both models.

        Returns
        -------
        ndarray of shape (rows,)
            From 0 to 1. About 5% of ordinary rows exceed 0.95.
        """
        return self._gather(X, lambda batch: batch.ood_score, "ood_score")

    def save(self, path: Location) -> None:
        """Write both models as one file, for `tailwise.load`.

        Parameters
        ----------
        path : str or path
            The file to write. A failure leaves any earlier file whole.
        """
        settings = {"frequency": self.frequency._settings, "severity": self.severity._settings}
        model_file.write(Path(path), settings, self._model)
