"""What the families that are built on another family share."""

from dataclasses import dataclass

import numpy as np

from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._math.xp import Array
from tailwise._methods.families.base import Family, Likelihood, Support
from tailwise._utils import InputError
from tailwise.distributions._core import Grid


@dataclass(frozen=True)
class Wrapper(Likelihood):
    inner: Likelihood

    def check(self, y: np.ndarray, target: TargetStats) -> None:
        self.inner.check(y, target)

    def encode(self, observations: Observations, target: TargetStats) -> np.ndarray:
        return self.inner.encode(observations, target)

    def grid(self, target: TargetStats) -> Grid | None:
        return self.inner.grid(target)

    def cell(self, target: TargetStats) -> float:
        return self.inner.cell(target)

    def inner_arguments(
        self, raw: Array, log_exposure: Array | None, target: TargetStats
    ) -> tuple[Array, Array | None]:
        """The outputs and the exposure that the inner family sees."""
        return raw, log_exposure

    @property
    def shifted(self) -> list[int]:
        return self.inner.shifted

    @property
    def has_extra_zeros(self) -> bool:
        return self.inner.has_extra_zeros

    @property
    def support(self) -> Support:  # type: ignore[override]
        return self.inner.support


def as_likelihood(family: Family, purpose: str) -> Likelihood:
    if not isinstance(family, Likelihood):
        raise InputError(
            f"{purpose} needs a true likelihood, such as logistic or double_poisson. This loss is not one."
        )
    if family.takes_pool:
        raise InputError(f"auto has {purpose} wherever the labels need one. Leave that part out, or name a family.")
    return family
