"""One fit's rows and settings, read and checked."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from tailwise._data.columns.schema import Rows, Schema
from tailwise._data.target.stats import TargetStats
from tailwise._encoders.media.choice import BackboneChoice
from tailwise._methods.part import Part
from tailwise._training.schedule import Effort
from tailwise._training.streaming.spool import Spool
from tailwise._utils.processes import ProcessGroup


@dataclass(frozen=True)
class FitData:
    """Given validation rows come last in `rows`, `y` and `weight`."""

    schema: Schema
    rows: Rows
    y: np.ndarray
    weight: np.ndarray
    groups: np.ndarray | None
    n_given: int
    target_name: str
    target: TargetStats
    parts: list[Part]
    is_auto: bool
    choices: dict[str, BackboneChoice]
    n_members: int
    effort: Effort
    device: torch.device
    processes: ProcessGroup
    seed: int
    unit: int = 1
    """How many rows in a row are pixels of one image."""
    spool: Spool | None = None
    """Every row of a table too large for memory. `rows` is then an even sample of it."""
    checkpoints: Path | None = None
    """How the names of this fit's checkpoints begin."""

    @property
    def n_rows(self) -> int:
        return len(self.y) - self.n_given

    @property
    def n_all_rows(self) -> int:
        return self.n_rows if self.spool is None else self.spool.n_rows

    def exposure(self, rows: Rows) -> np.ndarray | None:
        """What training sees of it."""
        same = self.rows.exposure is None or (self.rows.exposure == self.target.exposure_unit).all()
        return None if same else rows.exposure
