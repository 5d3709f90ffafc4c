"""Telling a table from what people put around it: titles, empty rows and columns, repeated headers."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import pandas as pd

from tailwise._utils import InputError
from tailwise._utils.limits import MAX_CELL_LENGTH, MAX_COLUMNS

CHUNK_SIZE = 100_000
SEPARATORS = ",;\t|"
Notify = Callable[[str], None]


def header_position(rows: Sequence[Sequence[str]]) -> int:
    """A title is a line that fills one cell, or far fewer cells than the table has. No row is blank."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    width = Counter(map(len, rows)).most_common(1)[0][0]
    if width == 1 or (width == 2 and filled[0] == 1 and len(rows[0]) == 2 and not rows[0][0].strip()):
        return 0  # one column, with or without an unnamed index
    return next((position for position, count in enumerate(filled) if count > max(1, max(filled) // 3)), 0)


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(f"a table may have {MAX_COLUMNS:,} columns, but this one has {n_columns:,}.")


def tidied(chunks: Iterable[pd.DataFrame], header: Sequence[str], notify: Notify) -> Iterator[pd.DataFrame]:
    """The chunks under their header, without the rows and columns that are only layout."""
    names = [name.strip() for name in header]
    left_out = Counter[str]()
    named = [bool(name.strip(SEPARATORS)) for name in names]
    for chunk in chunks:
        text = pd.DataFrame({position: as_cells(chunk[position]) for position in chunk})
        for name, position, kept in zip(names, text, named, strict=True):
            if len(text) and text[position].str.len().max() > MAX_CELL_LENGTH:
                raise InputError(f"a cell may hold {MAX_CELL_LENGTH:,} characters, but one in {name[:60]!r} is longer.")
            if not kept and (text[position].str.strip(SEPARATORS) != "").any():
                left_out["column(s) with values but no name"] = 1
        text = text.loc[:, named]
        kept_names = [name for name, kept in zip(names, named, strict=True) if kept]
        blank = (text == "").to_numpy(bool).all(1) & (len(kept_names) > 1)
        repeated = (text == kept_names).to_numpy(bool).sum(1) > max(1, len(kept_names) * 0.8)
        left_out.update({"empty row(s)": int(blank.sum()), "repeat(s) of the header": int(repeated.sum())})
        yield chunk.loc[~(blank | repeated), named].set_axis(kept_names, axis=1).reset_index(drop=True)
    for what, count in left_out.items():
        if count:
            notify(f"left out {count:,} {what}.")


def as_cells(column: pd.Series) -> pd.Series:
    return column.astype(pd.StringDtype("pyarrow")).fillna("").str.strip()
