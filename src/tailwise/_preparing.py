"""Everything that `fit` checks and reads before the long work starts."""

import secrets
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state

from tailwise._columns.frame import as_frame, has_names
from tailwise._columns.hints import hints_of
from tailwise._columns.schema import Schema, as_numbers, as_series, usual_mark
from tailwise._errors import InputError, choices, numbered
from tailwise._job import Job
from tailwise._labels import check_labels, read_bounds, read_groups, read_weights
from tailwise._methods import names
from tailwise._methods.recipe import assemble, parts_of
from tailwise._runtime import check_threads, find_device
from tailwise._target.profile import Kind, Target
from tailwise._training.plan import LEVELS

_MOST_MEMBERS = 100


def prepare(
    kind: Kind, settings: dict[str, Any], X: Any, y: Any, sample_weight: Any, groups: Any, validation_data: Any
) -> Job:
    _check_settings(settings)
    device, bounds, frame = find_device(settings["device"]), read_bounds(settings["bounds"]), as_frame(X)
    if y is None:
        raise InputError("fit requires y to be passed, but the target y is None.")
    series = as_series(y, "y", len(frame))
    name, labels = str(series.name), read_labels(series, frame)
    weight, group = read_weights(sample_weight, len(frame)), read_groups(groups, len(frame))
    used = weight > 0
    check_labels(labels, name, kind, bounds, used)
    if not used.all():  # a row of no weight must leave no trace, in the scales and levels either
        frame, labels, weight, group = frame[used], labels[used], weight[used], None if group is None else group[used]
    weight = weight / weight.mean()

    def named(column: Any) -> str:
        return (
            frame.columns[column] if isinstance(column, Integral) and 0 <= int(column) < frame.shape[1] else str(column)
        )

    exposure, category = settings["exposure"], settings["category"]
    categories = [] if category is None else [category] if isinstance(category, str | Integral) else category
    with numbered(np.flatnonzero(used)):
        schema, rows = Schema.infer(
            frame, has_names(X), None if exposure is None else named(exposure), [*map(named, categories)]
        )
        target = Target.of(labels, kind, weight, rows.exposure, bounds)
        parts = parts_of(settings["method"], target)
        family = assemble(parts).family
        family.check(labels, target)

    given = np.empty(0)
    if validation_data is not None:
        if not isinstance(validation_data, tuple | list) or len(validation_data) != 2:
            raise InputError("validation_data must be a pair (X, y).")
        other = aligned(validation_data[0], schema, "fit")
        given = read_labels(validation_data[1], other, schema)
        check_labels(given, f"{name} (validation)", kind, bounds)
        family.check(given, target)
        rows = rows + schema.read(other)
    return Job(
        schema=schema,
        rows=rows,
        y=np.append(labels, given),
        weight=np.append(weight, np.ones(len(given))),
        groups=group,
        n_given=len(given),
        target_name=name,
        target=target,
        parts=parts,
        is_auto="auto" in names.split(settings["method"], "+"),
        n_members=int(settings["n_members"]),
        effort=settings["effort"],
        device=device,
        seed=read_seed(settings["random_state"]),
    )


def read_labels(y: Any, frame: pd.DataFrame, schema: Schema | None = None) -> np.ndarray:
    hints = hints_of(frame) if schema is None else schema.hints(frame)
    return as_numbers(as_series(y, "y", len(frame)), hints, usual_mark(frame))


def aligned(X: Any, schema: Schema, reader: str) -> pd.DataFrame:
    """Columns are matched by name or, where either table has none, by place."""
    frame = as_frame(X)
    if schema.named and has_names(X):
        return frame
    if frame.shape[1] != len(schema.names):
        if has_names(X) and set(schema.names) <= set(frame.columns):
            return frame
        raise InputError(
            f"X has {frame.shape[1]} features, but {reader} is expecting {len(schema.names)} features as input."
        )
    return frame.set_axis(schema.names, axis=1)


def _check_settings(settings: dict[str, Any]) -> None:
    n_members, effort = settings["n_members"], settings["effort"]
    if not isinstance(n_members, Integral) or not 1 <= int(n_members) <= _MOST_MEMBERS:
        raise InputError(f"n_members must be a whole number from 1 to {_MOST_MEMBERS}, but it is {n_members!r}.")
    check_threads(settings["n_threads"])
    if not isinstance(effort, str) or effort not in LEVELS:
        raise InputError(f"there is no effort {effort!r}. {choices(effort, LEVELS)}")


def read_seed(random_state: Any) -> int:
    if random_state is None:  # drawing from NumPy's global state would change it
        return secrets.randbits(31)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    try:
        return int(check_random_state(random_state).randint(2**31))
    except ValueError:
        raise InputError(f"the seed must be a whole number from 0 to 2**32 − 1, but it is {random_state!r}.") from None
