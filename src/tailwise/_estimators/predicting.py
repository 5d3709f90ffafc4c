"""What the estimators and `Compound` share: from a user's table to a `Predictor`'s predictions."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tailwise._data.columns.frame import column, is_dask
from tailwise._data.columns.spelling import GroupNames
from tailwise._data.columns.text import cells_of, is_text
from tailwise._data.media.files import find_root
from tailwise._data.media.items import objects
from tailwise._data.validation import aligned
from tailwise._estimators.partitions import Compute, by_partition
from tailwise._model.config import Location
from tailwise._model.fitted import Model
from tailwise._model.groups import Groups
from tailwise._model.output import Uncertainty
from tailwise._model.predictor import PredictionBatch, Predictor
from tailwise._utils import InputError, progress_bar, reading
from tailwise._utils.threads import in_parallel
from tailwise.distributions import Distribution

By = str | Sequence[str] | None


class Predicting:
    device: str
    n_threads: int | None
    verbose: bool
    files: Location | None

    def _fitted(self) -> Model:
        raise NotImplementedError

    @contextmanager
    def _predictor(self) -> Iterator[Predictor]:
        model = self._fitted()
        with progress_bar(bool(self.verbose)) as on_progress:
            predictor = Predictor(model, self.device, find_root(self.files), on_progress, self.n_threads)
            with predictor.limited():
                yield predictor

    @contextmanager
    def _predicting(self, X: Any) -> Iterator[tuple[Predictor, pd.DataFrame]]:
        with self._predictor() as predictor:
            yield predictor, aligned(X, predictor.model.schema, type(self).__name__)

    def _gather(self, X: Any, compute: Compute, names: str | Sequence[str]) -> Any:
        """`names` are those of the result's columns, for a Dask frame."""
        if is_dask(X):
            return by_partition(self, X, compute, names)
        with self._predicting(X) as (predictor, frame):
            answers = in_parallel(
                lambda batch: (compute(batch), batch.shape), predictor.batches([frame]), self.n_threads
            )
            return predictor.adapter.collect(list(answers))

    def _quantiles(self, X: Any, quantiles: ArrayLike) -> np.ndarray:
        levels = np.reshape(quantiles, (-1, 1))
        return self._gather(
            X, lambda batch: batch.output.watched.ppf(levels).T, [f"q{level}" for level in levels[:, 0]]
        )

    def _uncertainty(self, X: Any) -> Uncertainty:
        variances = self._gather(X, PredictionBatch.variances, Uncertainty._fields)
        if is_dask(X):
            return Uncertainty(*(variances[name] for name in Uncertainty._fields))
        if variances.dtype == object:
            return Uncertainty(*(objects(image[..., k] for image in variances) for k in range(3)))
        return Uncertainty(*np.moveaxis(variances, -1, 0))

    def _distribution(self, X: Any) -> Distribution:
        with self._predicting(X) as (predictor, frame):
            answers = in_parallel(lambda batch: (batch.output, batch.shape), predictor.batches([frame]), self.n_threads)
            outputs, shapes = zip(*answers, strict=True)
            distribution = outputs[0].joined(outputs).watched
        if len(set(shapes)) > 1:
            raise InputError("one distribution holds maps of one size. Predict the images of each size separately.")
        distribution.shape = (len(frame), *shapes[0])
        return distribution


def total_of(predictor: Predictor, frame: pd.DataFrame, by: By) -> Distribution | dict[Any, Distribution]:
    is_one = isinstance(by, str) or not np.iterable(by)
    names: list[Any] = [] if by is None else [by] if is_one else list(by)
    keys = [_keys(column(frame, name, "to total by")) for name in names]
    Groups.check_levels([keys])
    totals = predictor.model.totals()
    for batch in predictor.batches([frame]):
        totals.add(batch.output, [key.iloc[batch.positions] for key in keys])
    sums = totals.distribution()
    return sums[0] if by is None else {key[0] if is_one and key else key: sums[k] for key, k in totals.levels.items()}


def _keys(values: pd.Series) -> pd.Series:
    """Text is cleaned. Numbers and dates keep their type."""
    with reading(f"column {values.name!r}"):
        pd.factorize(values)  # lists and the like cannot be keys
        return GroupNames()(values).replace("", None) if is_text(cells_of(values)) else values


def check_model(model: object, purpose: str, takes_maps: bool = False) -> None:
    if not isinstance(model, Predicting):
        raise InputError(
            f"{purpose} takes a CountRegressor, a Regressor or a Compound, but got a {type(model).__name__}."
        )
    if model._fitted().schema.dense and not takes_maps:
        raise InputError(f"{purpose} is for one value a row, and this model predicts maps.")
