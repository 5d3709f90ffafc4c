"""One fit's settings, checked once."""

import os
import secrets
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import KW_ONLY, dataclass, field
from numbers import Integral, Real
from time import monotonic
from typing import Any, Literal, get_args

import numpy as np

from tailwise._data.adapters import RowAdapter, adapter_for
from tailwise._data.columns.label_roles import MEANINGS
from tailwise._data.columns.roles import ROLES
from tailwise._data.stream import SAMPLE_ROWS
from tailwise._data.target.stats import Bounds, Kind
from tailwise._data.validation import read_bounds
from tailwise._math import xp
from tailwise._utils import InputError, choices
from tailwise._utils.deadline import Deadline

Effort = Literal["low", "medium", "high"]
Columns = str | int | Sequence[str | int] | None
Location = str | os.PathLike[str]
Backbone = Any
"""A name, a path, a `torch.nn.Module` or None."""
Finetune = int | Literal["all"] | None
_MAX_MEMBERS = 100
_UNSAVED = {"saved": False}


@dataclass(eq=False, repr=False)
class Parameters:
    """An estimator's parameters, as they were given. A model file holds those that are not marked unsaved."""

    method: str = "auto"
    _: KW_ONLY
    n_members: int = 5
    effort: Effort = "medium"
    bounds: Bounds | None = None
    exposure: str | int | None = None
    censored: str | int | None = None
    event: str | int | None = None
    upper: str | int | None = None
    entry: str | int | None = None
    trials: str | int | None = None
    time: str | int | None = None
    cv: Any = field(default=None, metadata=_UNSAVED)
    time_limit: float | None = None
    increasing: Columns = None
    decreasing: Columns = None
    category: Columns = None
    text: Columns = None
    text_pair: Sequence[str | int] | None = None
    image: Columns = None
    points: Columns = None
    dense: bool = False
    invalid: float | Literal["auto"] | None = "auto"
    files: Location | None = field(default=None, metadata=_UNSAVED)
    encoder: Backbone | dict[str, Backbone] = None
    finetune: Finetune | dict[str, Finetune] = None
    device: str = field(default="auto", metadata=_UNSAVED)
    n_threads: int | None = field(default=None, metadata=_UNSAVED)
    checkpoint: Location | None = field(default=None, metadata=_UNSAVED)
    random_state: int | np.random.RandomState | None = None
    verbose: bool = field(default=False, metadata=_UNSAVED)


@dataclass(eq=False, kw_only=True)
class FitConfig(Parameters):
    kind: Kind = field(metadata=_UNSAVED)
    sample_rows: int = field(default=SAMPLE_ROWS, metadata=_UNSAVED)
    """A larger file is streamed."""
    bucket_rows: int = field(default=100_000, metadata=_UNSAVED)
    around_step: Callable[[Any], AbstractContextManager] = field(default=nullcontext, metadata=_UNSAVED)
    """Takes each batch, and is entered for its training step."""
    is_derived: bool = field(default=False, metadata=_UNSAVED)
    """Whether tailwise made the rows itself, so that advice about their columns would mean nothing to the user."""
    started: float = field(default_factory=monotonic, metadata=_UNSAVED)
    """When `time_limit` began to run."""

    def __post_init__(self) -> None:
        if not isinstance(self.n_members, Integral) or not 1 <= self.n_members <= _MAX_MEMBERS:
            raise InputError(
                f"n_members must be a whole number from 1 to {_MAX_MEMBERS}, but it is {self.n_members!r}."
            )
        if not isinstance(self.effort, str) or self.effort not in get_args(Effort):
            raise InputError(f"there is no effort {self.effort!r}. {choices(self.effort, get_args(Effort))}")
        if not isinstance(self.invalid, Real | None) and self.invalid != "auto":
            raise InputError(f"invalid must be a number, None or 'auto', but it is {self.invalid!r}.")
        if self.time is not None and self.cv is not None:
            raise InputError("time and cv each say which rows to hold out. Give one of them.")
        if self.time_limit is not None and not (isinstance(self.time_limit, Real) and 0 < self.time_limit < np.inf):
            raise InputError(f"time_limit must be a positive number of seconds, but it is {self.time_limit!r}.")
        if self.time_limit is not None and self.checkpoint is not None:
            raise InputError("a fit with a time_limit cannot be resumed exactly, so it takes no checkpoint. Give one.")
        if self.trials is not None and (self.kind != "count" or self.exposure is not None):
            raise InputError("trials is for a count (CountRegressor, or --kind count), and takes an exposure's place.")
        if self.dense and any(given is not None for given in self.label_roles.values()):
            raise InputError("a dense target takes no censored, event, upper, entry or trials.")
        read_bounds(self.bounds)

    @property
    def deadline(self) -> Deadline:
        return Deadline() if self.time_limit is None else Deadline(self.started + float(self.time_limit))

    @property
    def limits(self) -> Bounds:
        return read_bounds(self.bounds)

    @property
    def adapter(self) -> RowAdapter:
        return adapter_for(self.dense)

    @property
    def roles(self) -> dict[str, Any]:
        return {role: getattr(self, role) for role in ROLES}

    @property
    def label_roles(self) -> dict[str, Any]:
        return {role: getattr(self, role) for role in MEANINGS}

    @property
    def has_media(self) -> bool:
        return any(given is not None for given in self.roles.values()) or xp.is_module(self.encoder)


def draw_seed(random_state: Any) -> int:
    from sklearn.utils import check_random_state

    if random_state is None:  # drawing from NumPy's global state would change it
        return secrets.randbits(31)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    try:
        return int(check_random_state(random_state).randint(2**31))
    except ValueError:
        raise InputError(f"the seed must be a whole number from 0 to 2**32 − 1, but it is {random_state!r}.") from None
