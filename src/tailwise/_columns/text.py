"""A column's values as clean text, and the spellings of missing values and booleans."""

import numpy as np
import pandas as pd

STRING = pd.StringDtype("pyarrow")
BOOLEANS = {
    "true": 1,
    "false": 0,
    "yes": 1,
    "no": 0,
    "t": 1,
    "f": 0,
    "y": 1,
    "n": 0,
    "1": 1,
    "0": 0,
    "1.0": 1,
    "0.0": 0,
}
_MISSING = r"|n\.?/?a\.?|#n/a|<na>|nan|nat|null|none|nil|missing|\\n|[-–—.?*]+|#(div/0!|value!|ref!|num!)"


def as_text(values: pd.Series) -> pd.Series:
    """Stripped text. A missing value is the empty string, and 3.0 is "3"."""
    if isinstance(values.dtype, pd.StringDtype):
        text = values.astype(STRING).fillna("")
    else:
        try:
            codes, distinct = pd.factorize(values)
        except TypeError:  # lists and the like cannot be hashed
            codes, distinct = pd.factorize(values.map(str, na_action="ignore"))
        words = [
            str(int(v)) if isinstance(v, float | np.floating) and float(v).is_integer() else str(v) for v in distinct
        ]
        text = pd.Series(pd.array([*words, ""], dtype=STRING)[codes])
    return text.str.strip().reset_index(drop=True)


def is_missing(text: pd.Series, also: tuple[str, ...]) -> np.ndarray:
    """For a column of numbers, dates or booleans. Among categories, "NA" may be Namibia."""
    return (text.str.fullmatch(f"(?:{_MISSING})", case=False) | text.isin(also)).to_numpy(bool)
