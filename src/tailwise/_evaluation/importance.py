"""Permutation importance, by a proper score."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tailwise._data.columns.schema import Rows
from tailwise._evaluation.evaluation import Evaluation

MAX_COLUMNS = 400
_ROWS_IN_ALL = 40_000


def permutation_importance(evaluation: Evaluation) -> pd.DataFrame:
    """For each column, by what share the CRPS and the median's MAE grow when it is shuffled."""
    rng = np.random.default_rng(0)
    names = [column.name for column in evaluation._model.schema.used][:MAX_COLUMNS]
    picked = rng.permutation(evaluation._features.n)[: _ROWS_IN_ALL // max(len(names), 1)]
    rows = evaluation._features[picked]
    y = evaluation._feature_scores.y.to_numpy()[picked]
    order = rng.permutation(len(picked))

    def errors(rows: Rows) -> np.ndarray:
        distribution = evaluation._output(rows).distribution
        return np.array([distribution.crps(y).mean(), np.abs(distribution.median() - y).mean()])

    usual = errors(rows)
    shuffled = [errors(replace(rows, values=rows.values | {name: rows.values[name][order]})) for name in names]
    growth = (np.reshape(shuffled, (-1, 2)) - usual) / np.where(usual > 0, usual, np.inf)
    return pd.DataFrame(growth, names, ["crps", "mae"]).sort_values("crps", ascending=False)
