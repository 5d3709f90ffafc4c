"""Permutation importance, by a proper score."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tailwise import metrics
from tailwise._data.columns.schema import Rows
from tailwise._model.predictor import Predictor

MAX_COLUMNS = 400
_ROWS_IN_ALL = 40_000


def permutation_importance(predictor: Predictor, rows: Rows, y: np.ndarray) -> pd.DataFrame:
    """For each column, by what share the CRPS and the median's MAE grow when it is shuffled."""
    rng = np.random.default_rng(0)
    names = [column.name for column in predictor.model.schema.used][:MAX_COLUMNS]
    picked = rng.permutation(rows.n)[: _ROWS_IN_ALL // max(len(names), 1)]
    rows = rows[picked]
    order = rng.permutation(len(picked))

    def errors(rows: Rows) -> np.ndarray:
        distribution = predictor.model.output(rows).distribution
        return np.array([metrics.crps(y[picked], distribution), metrics.mae(y[picked], distribution.median())])

    usual = errors(rows)
    shuffled = [errors(replace(rows, values=rows.values | {name: rows.values[name][order]})) for name in names]
    growth = (np.reshape(shuffled, (-1, 2)) - usual) / np.where(usual > 0, usual, np.inf)
    return pd.DataFrame(growth, names, ["crps", "mae"]).sort_values("crps", ascending=False)
