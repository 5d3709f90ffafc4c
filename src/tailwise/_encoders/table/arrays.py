"""The operations that the table encoder computes with. ONNX export supplies the same ones in PyTorch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tailwise._compiled import scaling
from tailwise._encoders.table.scales import Scalers


@dataclass(frozen=True)
class ArrayOps:
    n_rows: int
    without: np.ndarray | None = None
    """For each row, the fold whose booster predicts it. None takes the mean of all."""

    def constant(self, values: np.ndarray) -> Any:
        return values

    def stack(self, columns: list[Any]) -> Any:
        """Vectors and matrices side by side, as floats."""
        rows = [column[None] if column.ndim == 1 else column.T for column in columns]
        return (np.concatenate(rows, dtype=float) if rows else np.empty((0, self.n_rows))).T

    def table(self, columns: list[Any], dtype: type) -> Any:
        """One of the network's inputs."""
        return self.stack(columns).astype(dtype)

    def calendar(self, days: Any) -> list[Any]:
        """The weekday, the day of the year and the hour."""
        whole = np.floor(days)
        when = np.where(np.isnan(whole), 0, whole).astype("datetime64[D]")
        day_of_year = (when - when.astype("datetime64[Y]")).astype(float)
        return [(whole + 3) % 7, np.where(np.isnan(days), np.nan, day_of_year), ((days - whole) * 24).round(6)]

    def transform(self, scalers: Scalers, x: Any) -> Any:
        return scalers.transform(x)

    def positions(self, scalers: Scalers, x: Any) -> Any:
        return scalers.positions(x)

    def product(self, x: Any, matrix: np.ndarray) -> Any:
        """Without BLAS, whose threads are the whole process's, and whose rounding depends on the other rows."""
        return scaling.product(np.ascontiguousarray(x.T, float), np.ascontiguousarray(matrix, float)).T

    def trees(self, number: int, forest: Any, x: Any) -> Any:
        """Of a `Forest` or a `DeepForest`."""
        by_fold = forest.predict(x)
        return (
            by_fold.sum(1) / by_fold.shape[1] if self.without is None else by_fold[np.arange(self.n_rows), self.without]
        )
