"""The operations that the table encoder computes with. ONNX export supplies the same ones in PyTorch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tailwise._encoders.table.scales import NumericScaler, transform


@dataclass(frozen=True)
class ArrayOps:
    n_rows: int
    without: np.ndarray | None = None
    """For each row, the fold whose booster predicts it. None takes the mean of all."""

    def constant(self, values: np.ndarray) -> Any:
        return values

    def stack(self, columns: list[Any]) -> Any:
        """Vectors and matrices side by side, as floats."""
        return np.vstack([np.empty((0, self.n_rows)), *(column.T for column in columns)]).T

    def table(self, columns: list[Any], dtype: type) -> Any:
        """One of the network's inputs."""
        return self.stack(columns).astype(dtype, order="C")

    def calendar(self, days: Any) -> list[Any]:
        """The weekday, the day of the year and the hour."""
        whole = np.floor(days)
        when = np.nan_to_num(whole).astype("datetime64[D]")
        day_of_year = (when - when.astype("datetime64[Y]")).astype(float)
        return [(whole + 3) % 7, np.where(np.isnan(days), np.nan, day_of_year), np.round((days - whole) * 24, 6)]

    def transform(self, scales: list[NumericScaler], columns: list[Any]) -> Any:
        return transform(scales, self.stack(columns))

    def position(self, scale: NumericScaler, values: Any) -> Any:
        return scale.position(values)

    def trees(self, number: int, forest: Any, x: Any) -> Any:
        """Of a `Forest` or a `DeepForest`."""
        by_fold = forest.predict(x)
        return by_fold.mean(1) if self.without is None else by_fold[np.arange(self.n_rows), self.without]
