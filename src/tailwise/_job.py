"""One fit's rows and settings, read and checked."""

from dataclasses import dataclass

import numpy as np
import torch

from tailwise._columns.schema import Rows, Schema
from tailwise._methods.part import Part
from tailwise._target.profile import Target
from tailwise._training.plan import Effort


@dataclass(frozen=True)
class Job:
    """One fit. Given validation rows come last in `rows`, `y` and `weight`."""

    schema: Schema
    rows: Rows
    y: np.ndarray
    weight: np.ndarray
    groups: np.ndarray | None
    n_given: int
    target_name: str
    target: Target
    parts: list[Part]
    is_auto: bool
    n_members: int
    effort: Effort
    device: torch.device
    seed: int

    @property
    def n_rows(self) -> int:
        return len(self.y) - self.n_given

    @property
    def exposure(self) -> np.ndarray | None:
        """What training sees of it."""
        same = self.rows.exposure is None or (self.rows.exposure == self.target.exposure_unit).all()
        return None if same else self.rows.exposure
