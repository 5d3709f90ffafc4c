"""A table with its labels, before its columns are typed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from tailwise._data.observations import Observations


@dataclass(frozen=True)
class LabelledTable:
    frame: pd.DataFrame
    observations: Observations
    target_name: str
    named: bool = True
    """Whether the columns' names are the user's."""

    @staticmethod
    def concat(parts: Sequence["LabelledTable"]) -> "LabelledTable":
        frame = pd.concat([part.frame for part in parts], ignore_index=True)
        frame.attrs = parts[0].frame.attrs
        return LabelledTable(frame, Observations.concat([part.observations for part in parts]), parts[0].target_name)

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: np.ndarray | slice) -> "LabelledTable":
        return LabelledTable(self.frame.iloc[rows], self.observations[rows], self.target_name, self.named)

    def where(self, kept: np.ndarray) -> "LabelledTable":
        return self if kept.all() else self.take(np.flatnonzero(kept))
