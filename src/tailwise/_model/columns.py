"""The columns that tables of predictions share."""

import numpy as np
import pandas as pd

from tailwise.distributions import Distribution


def quantile_columns(distribution: Distribution, levels: list[float]) -> dict[str, np.ndarray]:
    quantiles = distribution.ppf(np.reshape(levels, (-1, 1)))
    return dict(zip((f"q{level:.15g}" for level in levels), quantiles, strict=True))


def beside(kept: pd.DataFrame, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    """A kept column that shares a name with one of ours gains the prefix input_."""
    renamed = kept.rename(columns={name: f"input_{name}" for name in columns}).reset_index(drop=True)
    return pd.concat([renamed, pd.DataFrame(columns)], axis=1)
