"""The two estimators, which put the parts together behind scikit-learn's interface."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tailwise._data.columns.frame import column
from tailwise._data.media.files import find_root
from tailwise._data.observations import read_weights
from tailwise._data.target.stats import Kind
from tailwise._data.validation import aligned, warn_of_missing
from tailwise._methods.families.base import Point
from tailwise._model.conformal import Conformal
from tailwise._model.fitted import Model
from tailwise._model.output import EnsembleOutput, Uncertainty
from tailwise._model.predictor import PredictionBatch, Predictor
from tailwise._model.totals import Totals
from tailwise._persistence import model_file
from tailwise._training import fit as fitting
from tailwise._training import start
from tailwise._training.data import FitData
from tailwise._training.schedule import Effort
from tailwise._utils.devices import check_threads, find_device, threads
from tailwise._utils.errors import InputError
from tailwise._utils.progress import ProgressCallback, progress_bar
from tailwise.distributions import Distribution

Columns = str | int | Sequence[str | int] | None
Location = str | os.PathLike[str]
Backbone = Location | torch.nn.Module | None
Finetune = int | Literal["all"] | None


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
    text, image, points : columns of texts, of images or their files, and of point clouds or their files.
    text_pair : two columns of texts that are to be compared.
    dense : whether y holds a map for each image, with a value for each pixel.
    invalid : the value of a pixel that has no label. NaN always is one, and under "auto" so is 0 in an image file.
    files : the folder or zip that holds the files.
    encoder : a Transformers name or folder, "resnet18" and its kin, or a torch.nn.Module; or a dict of them by column.
    finetune : how many of the encoder's last blocks train, or "all". A pretrained one is frozen by default.
    device : "auto" takes a CUDA device if there is one.
    n_threads : None leaves the choice to PyTorch.
    checkpoint : a folder in which a fit keeps its state. The same fit, run again, goes on from there.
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
        category: Columns = None,
        text: Columns = None,
        text_pair: Sequence[str | int] | None = None,
        image: Columns = None,
        points: Columns = None,
        dense: bool = False,
        invalid: float | Literal["auto"] | None = "auto",
        files: Location | None = None,
        encoder: Backbone | dict[str, Backbone] = None,
        finetune: Finetune | dict[str, Finetune] = None,
        device: str = "auto",
        n_threads: int | None = None,
        checkpoint: Location | None = None,
        random_state: int | np.random.RandomState | None = None,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.n_members = n_members
        self.effort = effort
        self.bounds = bounds
        self.exposure = exposure
        self.category = category
        self.text = text
        self.text_pair = text_pair
        self.image = image
        self.points = points
        self.dense = dense
        self.invalid = invalid
        self.files = files
        self.encoder = encoder
        self.finetune = finetune
        self.device = device
        self.n_threads = n_threads
        self.checkpoint = checkpoint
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
        judge and calibrate the model, and every row of X trains it. X may be the path of a table of any size, or of a
        folder of Parquet files. `y`, `sample_weight` and `groups` then name its columns.
        """
        with self._working() as on_progress:
            job = start.start(self._kind, self.get_params(), X, y, sample_weight, groups, validation_data, on_progress)
            return self._run(start.with_checkpoints(job, self.checkpoint), on_progress)

    def predict(self, X: Any, *, point: Point | None = None, rare_focus: float | None = None) -> np.ndarray:
        """One number for each row.

        `point` is "mean", "median", "mode" or "vote": by default the mean under "auto", and a paper's own point under
        its method. `rare_focus`, from 0 to 1, gives instead a median that leans towards values that were rare in
        training.
        """
        return self._gather(X, lambda answer: answer.point(point, rare_focus))

    def predict_dist(self, X: Any) -> Distribution:
        """Each row's whole distribution."""
        with self._predicting(X) as (predictor, frame):
            outputs, shapes = zip(*((one.output, one.shape) for one in predictor.answers(frame)), strict=True)
            distribution = EnsembleOutput.joined(outputs).distribution
        if len(set(shapes)) > 1:
            raise InputError("one distribution holds maps of one size. Ask about images of each size apart.")
        distribution.shape = (len(frame), *shapes[0])
        return distribution

    def predict_quantiles(self, X: Any, quantiles: ArrayLike) -> np.ndarray:
        """(rows, quantiles)"""
        return self._gather(X, lambda answer: answer.output.distribution.ppf(np.reshape(quantiles, (-1, 1))).T)

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """(rows, 2): the ends of a central interval, both included. After `calibrate` it is conformal."""
        return self._gather(X, lambda answer: answer.interval(coverage))

    def predict_uncertainty(self, X: Any) -> Uncertainty:
        """Each row's `aleatoric`, `epistemic` and `total` variance."""
        found = self._gather(X, lambda answer: np.column_stack(answer.output.uncertainty))
        if found.dtype == object:
            return Uncertainty(*(np.fromiter((own[..., k] for own in found), object) for k in range(3)))
        return Uncertainty(*np.moveaxis(found, -1, 0))

    def ood_score(self, X: Any) -> np.ndarray:
        """From 0 to 1, near 1 for a row unlike the training rows. About 5% of ordinary rows exceed 0.95."""
        return self._gather(X, PredictionBatch.ood_score)

    def predict_total(self, X: Any, by: str | None = None) -> Distribution | dict[Any, Distribution]:
        """The distribution of the target's sum over the rows or, in a dict, over each level of column `by`."""
        with self._predicting(X) as (predictor, frame):
            given = pd.Series(0, range(len(frame))) if by is None else column(frame, by, "to total by")
            codes, levels = pd.factorize(given, use_na_sentinel=False)
            totals = Totals(self._model.n_rows)
            for answer in predictor.answers(frame):
                totals.add(answer.output, codes[answer.row_ids])
            found = totals.distribution()
        return found[0] if by is None else {level: found[place] for place, level in enumerate(levels.tolist())}

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R², over the rows that have a label."""
        with self._predicting(X) as (predictor, frame):
            found = [(answer.y, answer.point(), answer.row_ids) for answer in self._labelled(predictor, frame, y)]
        labels, points, row_ids = map(np.concatenate, zip(*found, strict=True))
        return float(r2_score(labels, points, sample_weight=read_weights(sample_weight, len(frame))[row_ids]))

    def calibrate(self, X: Any, y: ArrayLike, by: str | None = None) -> Self:
        """Make `predict_interval` conformal, overall or within each level of column `by`. Nothing else changes.

        The rows must be fresh: the model has seen none of them.
        """
        with self._predicting(X) as (predictor, frame):
            levels = None if by is None else column(frame, by, "to calibrate by")
            answers = self._labelled(predictor, frame, y)
            found = [(Conformal.score(one.output.distribution, one.y), one.row_ids) for one in answers]
        scores, row_ids = map(np.concatenate, zip(*found, strict=True))
        return self._adopt(
            replace(self._model, conformal=Conformal.fit(scores, None if levels is None else levels.iloc[row_ids]))
        )

    def save(self, path: Location) -> None:
        """Write the model for `tailwise.load`. A failure leaves any earlier file whole."""
        check_is_fitted(self)
        model_file.write(Path(path), self.get_params(), self._model)

    def _run(self, job: FitData, on_progress: ProgressCallback) -> Self:
        return self._adopt(fitting.fit(job, on_progress))

    def _adopt(self, model: Model) -> Self:
        self._model = model
        self.method_ = model.short_method
        self.n_features_in_ = len(model.schema.names)
        self.__dict__.pop("feature_names_in_", None)
        if model.schema.named:
            self.feature_names_in_ = np.array(model.schema.names, dtype=object)
        return self

    @contextmanager
    def _working(self) -> Iterator[ProgressCallback]:
        check_threads(self.n_threads)
        with threads(self.n_threads), progress_bar(bool(self.verbose)) as on_progress:
            yield on_progress

    def _predictor(self, on_progress: ProgressCallback) -> Predictor:
        return Predictor(self._model, find_device(self.device), find_root(self.files), on_progress)

    @contextmanager
    def _predicting(self, X: Any) -> Iterator[tuple[Predictor, pd.DataFrame]]:
        if not hasattr(self, "_model"):
            check_is_fitted(self)
        with self._working() as on_progress:
            yield self._predictor(on_progress), aligned(X, self._model.schema, type(self).__name__)

    def _labelled(self, predictor: Predictor, frame: pd.DataFrame, y: Any) -> Iterator[PredictionBatch]:
        n_missing = 0
        for answer, missing in predictor.labelled(frame, y):
            n_missing += missing
            yield from [answer] if answer else []
        warn_of_missing(n_missing, len(frame), self._model.target_name)

    def _gather(self, X: Any, ask: Callable[[PredictionBatch], np.ndarray]) -> np.ndarray:
        """In dense regression, each row's entry is a map. Maps of several sizes come as an array of arrays."""
        with self._predicting(X) as (predictor, frame):
            found = [(ask(answer), answer.shape) for answer in predictor.answers(frame)]
        if not self._model.schema.dense:
            return np.concatenate([values for values, _ in found])
        maps = [values.reshape(*shape, *values.shape[1:]) for values, shape in found]
        return np.stack(maps) if len({own.shape for own in maps}) == 1 else np.fromiter(maps, object)


def check_estimator(model: object) -> None:
    if not isinstance(model, Estimator):
        raise InputError(f"model must be a CountRegressor or a Regressor, but it is a {type(model).__name__}.")
    check_is_fitted(model)


class CountRegressor(Estimator):
    __doc__ = f"Predicts the distribution of a count: 0, 1, 2 and so on.\n{Estimator.__doc__}"
    _kind = "count"


class Regressor(Estimator):
    __doc__ = f"Predicts the distribution of a continuous value, however long its tail.\n{Estimator.__doc__}"
    _kind = "continuous"


ESTIMATORS: dict[Kind, type[CountRegressor | Regressor]] = {"count": CountRegressor, "continuous": Regressor}


def load(
    path: Location, *, encoder: Backbone | dict[str, Backbone] = None, files: Location | None = None
) -> CountRegressor | Regressor:
    """Open a model written by `save` or by `tailwise fit`. No code in the file is run.

    `encoder` is needed for a module of your own, which then gets the saved weights, or for a folder that has moved.
    """
    settings, model = model_file.read(Path(path), encoder)
    return ESTIMATORS[model.target.kind](**settings, files=files)._adopt(model)
