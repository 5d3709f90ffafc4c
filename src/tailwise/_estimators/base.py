"""What the two estimators share."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tailwise._data.observations import LabelledTable, Observations
from tailwise._data.target.stats import Kind
from tailwise._data.validation import read_weights
from tailwise._estimators.predicting import Predicting, total_of
from tailwise._methods.families.base import Point
from tailwise._model.config import FitConfig, Location, Parameters
from tailwise._model.fitted import Model
from tailwise._model.output import Uncertainty
from tailwise._model.profile import Profile
from tailwise._persistence import model_file
from tailwise._utils import InputError, ProgressCallback, progress_bar
from tailwise.distributions import Distribution
from tailwise.metrics._inexact import concordance


class Estimator(Parameters, Predicting, RegressorMixin, BaseEstimator):
    """
    Parameters
    ----------
    method : str, default="auto"
        Parts joined by "+", such as "ddpn", "uvote" or "sqinv+lds+fds". docs/methods.md lists them.
    n_members : int, default=5
        The size of the ensemble.
    effort : {"low", "medium", "high"}, default="medium"
        Trades time for quality.
    bounds : (float or None, float or None), default=None
        The least and the greatest value of the target. None leaves a side open. A likelihood trains a label that is
        on a bound as censored: it stands for everything beyond too. The binomials take the top as their trials.
    exposure : str or int, default=None
        The column to which the mean is proportional, such as years insured.
    censored : str or int, default=None
        A column that is true where the real value is at least the label, as when a shelf sold out.
    event : str or int, default=None
        A column that is false where the real value is more than the label, as in survival analysis.
    upper : str or int, default=None
        A column of upper ends: the real value lies between the label and this. A blank or infinite end is open.
    entry : str or int, default=None
        A column of values that each row had to pass to be in the table, on the label's own scale. These four columns
        are not features, and `predict` does not need them.
    trials : str or int, default=None
        The column that says out of how many each count is. `predict` needs it too.
    time : str or int, default=None
        The column of dates or numbered periods, if new rows will come later than these. Members stop, and are
        calibrated and scored, on the latest rows, and are then trained again on all. The column is a feature too.
    cv : scikit-learn splitter or list of (train, validation) positions, default=None
        The validation sets. If the splits validate each row once, each member uses one. Otherwise the last
        split is used as `time` uses its own.
    time_limit : float, default=None
        The seconds that `fit` may take. It then gives the best model so far, calibrated.
    increasing : str, int or list of them, default=None
        Numbers, dates or ordered categories with which the mean and every quantile never fall, all else being equal.
    decreasing : str, int or list of them, default=None
        Columns with which they never rise.
    category : str, int or list of them, default=None
        Columns to read as categories although they hold numbers.
    text : str, int or list of them, default=None
        Columns of texts.
    text_pair : pair of str or int, default=None
        Two columns of texts that are to be compared.
    image : str, int or list of them, default=None
        Columns of images or of their files.
    points : str, int or list of them, default=None
        Columns of point clouds or of their files.
    dense : bool, default=False
        Whether y holds a map for each image, with a value for each pixel.
    invalid : float, "auto" or None, default="auto"
        The value of a pixel that has no label. NaN always is one. Under "auto", so is 0 in an image file.
    files : str or path, default=None
        The folder or zip that holds the files. None is the current folder.
    encoder : str, path, torch.nn.Module or dict of them by column, default=None
        A Transformers name or folder, "resnet10", "resnet18", "resnet34", "resnet50", or your own module.
    finetune : int, "all" or dict of them by column, default=None
        How many of the encoder's last blocks train. None leaves a pretrained encoder frozen, and so does a
        fine-tuning that does no better on validation rows.
    device : str, default="auto"
        The PyTorch device for training and for backbones. "auto" takes a CUDA device if there is one.
    n_threads : int, default=None
        None takes every core.
    checkpoint : str or path, default=None
        A folder in which a fit keeps its state. The same fit, run again, resumes from there.
    random_state : int or numpy.random.RandomState, default=None
        On a CPU, one seed and one number of threads give one fit.
    verbose : bool, default=False
        Whether to show progress on stderr.

    Attributes
    ----------
    method_ : str
        The parts that `method` came to.
    n_features_in_ : int
        The number of columns of the training table.
    feature_names_in_ : ndarray of str
        Their names, if they had any.
    update_ : object
        What the last `update` changed. Print it, or call its `to_dict`.
    """

    _kind: ClassVar[Kind]
    _model: Model

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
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
        validation_data: tuple[Any, ArrayLike] | tuple[Any, ArrayLike, ArrayLike] | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Train, stop early and calibrate.

        Parameters
        ----------
        X : table, array or path
            A pandas, Polars or Arrow table, or an array, dense or sparse, whose columns are named by number. It may be
            the path of a file or of a folder of Parquet files, of any size. `y`, `sample_weight` and `groups` then name
            its columns.
        y : array-like of shape (rows,) or str
            The labels, taken by position. Text such as "<0.006" or ">100" is a censored label.
        sample_weight : array-like of shape (rows,) or str, default=None
            How much each row counts. None gives every row 1.
        groups : array-like of shape (rows,) or str, default=None
            Marks related rows, which stay in one validation fold. Duplicate rows are found without it, and so
            is a series whose rows are in order.
        validation_data : tuple (X, y) or (X, y, sample_weight), default=None
            Rows for early stopping and calibration. Every row of `X` then trains.
        X_val : table or array, default=None
            The same rows as an argument of their own, which a `Pipeline` can prepare with `transform_input`.
        y_val : array-like, default=None
            Their labels.
        sample_weight_val : array-like, default=None
            Their weights.

        Returns
        -------
        self
            The fitted estimator.
        """
        from tailwise._training.prepare import read_table  # prediction needs no part of training

        config = self._config()
        if any(given is not None for given in (X_val, y_val, sample_weight_val)):
            if X_val is None or y_val is None or validation_data is not None:
                raise InputError("X_val and y_val go together, in place of validation_data.")
            validation_data = (X_val, y_val) if sample_weight_val is None else (X_val, y_val, sample_weight_val)
        with self._working() as on_progress:
            table = read_table(X, y, config, weight=sample_weight, groups=groups, on_progress=on_progress)
        return self._fit(table, config, validation_data)

    def predict(self, X: Any, *, point: Point | None = None, rare_focus: float | None = None) -> np.ndarray:
        """Predict one number for each row.

        Parameters
        ----------
        X : table, array, dict or list of dicts
            Rows with the training table's columns. A dict is one row. A Dask frame gives a lazy result, as it does in
            every method that gives numbers for each row.
        point : {"mean", "median", "mode", "vote"}, default=None
            None is the mean under "auto", and a paper's own point under its method.
        rare_focus : float, default=None
            From 0 to 1. It gives a median that leans towards values that were rare in training.

        Returns
        -------
        ndarray of shape (rows,)
            In dense regression, each row's entry is a map.
        """
        return self._gather(X, lambda batch: batch.point(point, rare_focus), "prediction")

    def predict_dist(self, X: Any) -> Distribution:
        """Predict each row's whole distribution.

        Parameters
        ----------
        X : table or array
            Rows with the training table's columns.

        Returns
        -------
        tailwise.distributions.Distribution of shape (rows,)
            In dense regression its shape is (rows, height, width).
        """
        return self._distribution(X)

    def predict_quantiles(self, X: Any, quantiles: ArrayLike) -> np.ndarray:
        """Predict quantiles of each row's distribution.

        Parameters
        ----------
        X : table or array
            Rows with the training table's columns.
        quantiles : array-like of float
            Their probabilities, such as [0.05, 0.5, 0.95].

        Returns
        -------
        ndarray of shape (rows, quantiles)
            The smallest values at which the cdf reaches each probability. A count's are whole numbers.
        """
        return self._quantiles(X, quantiles)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Predict a central interval for each row. After `calibrate` it is conformal.

        Parameters
        ----------
        X : table or array
            Rows with the training table's columns.
        coverage : float, default=0.9
            The share of labels that the intervals should hold.

        Returns
        -------
        ndarray of shape (rows, 2)
            The lower and the upper end, both included.
        """
        return self._gather(X, lambda batch: batch.interval(coverage), ["lower", "upper"])

    def predict_uncertainty(self, X: Any) -> Uncertainty:
        """Split each row's variance into the target's noise and the members' disagreement.

        Parameters
        ----------
        X : table or array
            Rows with the training table's columns.

        Returns
        -------
        named tuple of three ndarrays of shape (rows,)
            The variances `aleatoric`, `epistemic` and `total`.
        """
        return self._uncertainty(X)

    def ood_score(self, X: Any) -> np.ndarray:
        """Score how far out of the training distribution each row is.

        Parameters
        ----------
        X : table or array
            Rows with the training table's columns.

        Returns
        -------
        ndarray of shape (rows,)
            From 0 to 1, near 1 for a row unlike the training rows. About 5% of ordinary rows exceed 0.95.
        """
        return self._gather(X, lambda batch: batch.ood_score, "ood_score")

    def predict_total(self, X: Any, by: str | Sequence[str] | None = None) -> Distribution | dict[Any, Distribution]:
        """Predict the distribution of the target's sum over the rows.

        Parameters
        ----------
        X : table or array
            Rows with the training table's columns.
        by : str or list of str, default=None
            A column of `X`, for a total of each of its levels, or several, for a total of each combination.

        Returns
        -------
        tailwise.distributions.Distribution or dict
            One distribution or, with `by`, a dict of them by level. For a list of columns, the keys are tuples.
        """
        with self._predicting(X) as (predictor, frame):
            return total_of(predictor, frame, by)

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Score `predict` by R², over the rows that have a label. A model of censored labels is scored by concordance.

        Parameters
        ----------
        X : table or array
            Rows with the training table's columns.
        y : array-like of shape (rows,)
            The labels.
        sample_weight : array-like of shape (rows,), default=None
            How much each row counts. None gives every row 1.

        Returns
        -------
        float
            1 is perfect. The labels' mean has an R² of 0, and a concordance of 0.5.
        """
        with self._predicting(X) as (predictor, frame):
            (table,) = predictor.label([(frame, y)])
            is_ranked = table.observations.low is not None or self._model.target.follow_up is not None
            batches = predictor.labelled_batches([table])
            parts = [(b.observations, b.survival.mean(1) if is_ranked else b.point(), b.positions) for b in batches]
        labels, points, positions = zip(*parts, strict=True)
        weight = read_weights(sample_weight, len(frame))[np.concatenate(positions)]
        observed = replace(Observations.concat(labels), weight=weight)
        predicted = np.concatenate(points)
        return (
            concordance(observed, predicted)
            if is_ranked
            else float(r2_score(observed.y, predicted, sample_weight=weight))
        )

    def calibrate(self, X: Any, y: ArrayLike, by: str | None = None) -> Self:
        """Make `predict_interval` conformal. Nothing else changes.

        Parameters
        ----------
        X : table or array
            Fresh rows: the model has seen none of them.
        y : array-like of shape (rows,)
            Their labels.
        by : str, default=None
            A column of `X`, within each of whose levels the intervals are to hold.

        Returns
        -------
        self
            The calibrated estimator.
        """
        with self._predicting(X) as (predictor, frame):
            return self._adopt(predictor.conformalise([(frame, y)], by), self._settings)

    def update(self, X: Any, y: ArrayLike) -> Self:
        """Bring the mean, the spread, the tails and the pool's weights up to date, and leave the learners alone.

        The old model counts as 200 rows for the mean, and as about 600 for the rest. `update_` then says what changed.
        Constraints still hold. A conformal calibration does not, and is dropped with a warning.

        Parameters
        ----------
        X : table or array
            Recent rows, which the model has not seen. Of over 20,000, an even sample is used.
        y : array-like of shape (rows,)
            Their labels. They may be censored as in `fit`.

        Returns
        -------
        self
            The updated estimator.
        """
        from tailwise._training.updating import updated

        with self._predicting(X) as (predictor, frame), self._working():
            model, changes = updated(predictor.model, predictor.labelled_batches(predictor.label([(frame, y)])))
        self._adopt(model, self._settings)
        self.update_ = changes
        logging.getLogger("tailwise").info("%s", changes)
        return self

    def save(self, path: Location) -> None:
        """Write the model, with the settings that it was fitted with, for `tailwise.load`.

        Parameters
        ----------
        path : str or path
            The file to write. A failure leaves any earlier file whole.
        """
        check_is_fitted(self)
        model_file.write(Path(path), self._settings, self._model)

    def _config(self) -> FitConfig:
        return FitConfig(kind=self._kind, **{one.name: getattr(self, one.name) for one in fields(Parameters)})

    def _fit(
        self, table: LabelledTable, config: FitConfig, validation: Any, on_read: Callable = lambda _: None
    ) -> Self:
        """`on_read` takes the `FitData`, before training starts."""
        from tailwise._training import fit, prepare

        with self._working() as on_progress:
            data = prepare.prepare(table, config, validation, on_progress)
        on_read(data)
        with self._working() as on_progress:
            model = replace(fit.fit_model(data, on_progress), profile=Profile.of(data.schema, data.rows))
        self.__dict__.pop("update_", None)
        return self._adopt(model, model_file.settings_of(config))

    def _adopt(self, model: Model, settings: dict[str, Any]) -> Self:
        self._model = model
        self._settings = settings
        self.method_ = model.short_method
        self.n_features_in_ = len(model.schema.names)
        self.__dict__.pop("feature_names_in_", None)
        if model.schema.named:
            self.feature_names_in_ = np.array(model.schema.names, dtype=object)
        return self

    @contextmanager
    def _working(self) -> Iterator[ProgressCallback]:
        from tailwise._utils.devices import threads, training_defaults  # prediction must not import PyTorch

        with threads(self.n_threads), training_defaults(), progress_bar(bool(self.verbose)) as on_progress:
            yield on_progress

    def _fitted(self) -> Model:
        if not hasattr(self, "_model"):
            check_is_fitted(self)
        return self._model
