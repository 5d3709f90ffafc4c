"""A column's values as clean text, and the spellings of missing values and booleans."""

import numpy as np
import pandas as pd

STRING = pd.StringDtype("pyarrow")
BOOLEANS = dict.fromkeys(["true", "yes", "t", "y", "1", "1.0"], 1)
BOOLEANS |= dict.fromkeys(["false", "no", "f", "n", "0", "0.0"], 0)
_MISSING = r"|n\.?/?a\.?|#n/a|<na>|nan|nat|null|none|nil|missing|\\n|[-–—.?*]+|#(div/0!|value!|ref!|num!)"


def distinct_words(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Each row's code, and the words that they stand for. A missing value is the empty string, and 3.0 is "3"."""
    is_short_text = len(values) < 100 and (values.dtype == object or isinstance(values.dtype, pd.StringDtype))
    try:
        codes, distinct = pd.factorize(values.to_numpy() if is_short_text else values)  # an array has less overhead
    except TypeError:  # lists and the like cannot be hashed
        codes, distinct = pd.factorize(values.map(str, na_action="ignore"))
    words = [str(int(v)) if isinstance(v, float | np.floating) and float(v).is_integer() else str(v) for v in distinct]
    return codes % (len(words) + 1), [*words, ""]


def as_text(values: pd.Series) -> pd.Series:
    """Stripped text."""
    if isinstance(values.dtype, pd.StringDtype):
        text = values.astype(STRING).fillna("")
    else:
        codes, words = distinct_words(values)
        text = pd.Series(pd.array(words, dtype=STRING)[codes])
    return text.str.strip().reset_index(drop=True)


def is_missing(text: pd.Series, also: tuple[str, ...]) -> np.ndarray:
    """For a column of numbers, dates or booleans. Among categories, "NA" may be Namibia."""
    return (text.str.fullmatch(f"(?:{_MISSING})", case=False) | text.isin(also)).to_numpy(bool)
