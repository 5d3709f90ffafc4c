"""One sheet of an Excel workbook."""

import zipfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from python_calamine import CalamineWorkbook

from tailwise._data.io.layout import Notify, check_width, header_position, tidied
from tailwise._utils import InputError, choices
from tailwise._utils.limits import MAX_WORKBOOK_BYTES


def chunks(path: Path, sheet: str | None, notify: Notify) -> Iterator[pd.DataFrame]:
    with zipfile.ZipFile(path) as archive:
        if "model.json" in archive.namelist():
            raise InputError("it is a model, not a table. The model comes first in the command, then the table.")
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(f"a workbook may unpack to {MAX_WORKBOOK_BYTES >> 20:,} MB. Save this one as CSV.")
    with path.open("rb") as file:
        book = CalamineWorkbook.from_filelike(file)
    if sheet is not None and sheet not in book.sheet_names:
        raise InputError(f"it has no sheet {sheet!r}. {choices(sheet, book.sheet_names)}")
    filled = [name for name in ([sheet] if sheet else book.sheet_names) if book.get_sheet_by_name(name).height]
    if len(filled) > 1:
        raise InputError(f"it has {len(filled)} sheets with data. Pass --sheet with one of: {', '.join(filled)}.")
    rows = [row for name in filled for row in book.get_sheet_by_name(name).to_python() if any(c != "" for c in row)]
    if not rows:
        raise InputError("it is empty.")
    check_width(len(rows[0]))
    top = [[f"{cell:.15g}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows[:200]]
    position = header_position(top)
    if position:
        notify(f"left out {position} line(s) above the header.")
    cells = [list(map(_as_shown, row)) for row in rows[position + 1 :]]
    body = pd.DataFrame(cells, columns=range(len(top[position])), dtype=object)
    yield from tidied([body.mask(body == "", None)], top[position], notify)


def _as_shown(cell: object) -> object:
    """A workbook holds whole numbers as floats."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell
