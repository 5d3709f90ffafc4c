"""Validation rows that the user gives."""

from dataclasses import replace
from typing import Any

import numpy as np

from tailwise._data.adapters import read_labelled
from tailwise._data.columns.schema import Rows, Schema
from tailwise._data.media.files import find_root
from tailwise._data.observations import Observations
from tailwise._data.validation import aligned, warn_of_missing
from tailwise._model.config import FitConfig
from tailwise._utils import InputError, abridged, warn

_N_BINS = 10
_FAR = 4  # standard deviations, or a ratio of them
_MIN_ROWS = 10


def read_given(
    given: Any, role: str, schema: Schema, config: FitConfig, name: str, size: int
) -> tuple[Rows, Observations]:
    """The labelled rows of (X, y) or (X, y, weight), where X has the training table's columns."""
    if not isinstance(given, tuple | list) or len(given) not in (2, 3):
        raise InputError(f"{role} must be a pair (X, y), or (X, y, sample_weight).")
    frame = aligned(given[0], schema, "fit")
    _, y, weight = (*given, None)[:3]
    table = replace(
        config.adapter.label(frame, y, weight, hints=schema.hints(frame), roles=schema.roles), target_name=name
    )
    table = table.where(table.observations.weight > 0)
    rows, observations = read_labelled(table, schema, config.kind, find_root(config.files), size)
    warn_of_missing(len(table) - len(set(observations.row_ids)), len(table), name)
    return rows, replace(observations, weight=observations.weight / observations.weight.mean())


def weighted_like(validation: Observations, train: Observations) -> Observations:
    """Validation rows with no weights, given those that their labels have in training.

    They keep equal weights if their labels are already spread as the weighted training labels are.
    """
    levels = np.arange(1, _N_BINS) / _N_BINS
    edges = np.unique(np.quantile(train.y, levels, method="inverted_cdf"))
    in_train, bins = (edges.searchsorted(part.y) + edges.searchsorted(part.y, "right") for part in (train, validation))
    n_bins = 2 * len(edges) + 1
    weighted, plain = (np.bincount(in_train, w, n_bins) + 0.5 for w in (train.weight / train.weight.mean(), None))
    ratios = weighted / plain
    shift = np.abs(weighted - plain).sum() / 2 / len(train)
    if shift < max(0.03, np.sqrt(n_bins / 4) * train.weight.std() / train.weight.mean() / np.sqrt(len(train))):
        return validation
    if np.log(ratios[bins]).sum() > 0:
        return validation
    warn(
        "the training rows have weights that go with their labels, and the validation rows have none, so each takes "
        "the usual weight of its label. To give your own, pass (X, y, sample_weight), or add the column to --valid."
    )
    return replace(validation, weight=ratios[bins] / ratios[bins].mean())


def warn_of_other_scale(schema: Schema, train: Rows, validation: Rows) -> None:
    """As when a pipeline scales the training rows, and hands on the validation rows as they were."""
    names = [column.name for column in schema.used if column.kind == "number"]
    far = [name for name in names if _differ(train.values[name], validation.values[name])]
    if far and 2 * len(far) >= len(names):
        warn(
            f"the validation rows are on another scale than the training rows, in {abridged(list(map(repr, far)), 5)}. "
            "They must be prepared alike. In a Pipeline, pass X_val and y_val, with transform_input=['X_val']."
        )


def _differ(train: np.ndarray, validation: np.ndarray) -> bool:
    train, validation = (values[~np.isnan(values)] for values in (train, validation))
    if min(len(train), len(validation)) < _MIN_ROWS:
        return False
    width, other = (np.subtract(*np.quantile(values, [0.9, 0.1])) for values in (train, validation))
    is_stretched = min(width, other) > 0 and (other > _FAR * width or width > _FAR**2 * other)
    return bool(is_stretched or abs(np.median(validation) - np.median(train)) > _FAR * train.std())
