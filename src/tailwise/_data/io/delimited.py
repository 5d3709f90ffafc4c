"""CSV and similar formats, as chunks of text."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple, TextIO

import pandas as pd

from tailwise._data.columns.text import STRING
from tailwise._data.io.layout import SEPARATORS, Notify, check_width, header_position, tidied
from tailwise._utils import InputError
from tailwise._utils.limits import MAX_CELL_LENGTH

_SAMPLE_LINES = 200
_CELLS_PER_CHUNK = 1_000_000
_MAX_LINE_LENGTH = 16 * MAX_CELL_LENGTH
_OPENS_WITH_QUOTATION = re.compile(r'(?<![^\t])"[^"\t\r\n]+"(?![\t\r\n"]|$)[^\t\r\n]*')


def _quoted(line: str) -> str:
    """Most writers of TSV quote nothing, so a cell such as "Great" film is text."""
    return _OPENS_WITH_QUOTATION.sub(lambda cell: '"' + cell[0].replace('"', '""') + '"', line) if '"' in line else line


def _holds_rows(row: list[str], width: int) -> bool:
    return any("\n" in cell and cell.count("\t") >= width - 1 for cell in row)


def _lines(text: TextIO) -> Iterator[str]:
    while line := text.readline(_MAX_LINE_LENGTH):
        if len(line) == _MAX_LINE_LENGTH:
            raise InputError(f"a line may hold {_MAX_LINE_LENGTH:,} characters, and a cell {MAX_CELL_LENGTH:,}.")
        yield line


class Layout(NamedTuple):
    fit: float
    """How well the separator explains the lines."""
    separator: str
    header_end: int
    header: list[str]

    @classmethod
    def detect(cls, text: TextIO) -> "Layout":
        lines = list(islice(_lines(text), _SAMPLE_LINES))
        csv.field_size_limit(_MAX_LINE_LENGTH)
        best = max((cls._under(lines, separator) for separator in SEPARATORS), key=lambda layout: layout.fit)
        if not best.header:
            raise InputError("it is empty.")
        check_width(len(best.header))
        return best

    @classmethod
    def _under(cls, lines: list[str], separator: str) -> "Layout":
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, row) for row in reader if any(cell.strip() for cell in row)]
        if not rows:
            return cls(-1.0, separator, 0, [])
        width, agree = Counter(len(row) for _, row in rows).most_common(1)[0]
        line, header = rows[header_position([row for _, row in rows])]
        fit = agree / len(rows) + (len(header) == width) + width / 1e6
        return cls(fit if len(header) > 1 else 0.0, separator, line, header)


def chunks(open_text: Callable[[], TextIO], layout: Layout, notify: Notify) -> Iterator[pd.DataFrame]:
    if layout.header_end > 1:
        notify(f"the header is on line {layout.header_end}.")
    with open_text() as text:
        rows = _rows(text, layout, notify)
        size = _CELLS_PER_CHUNK // len(layout.header)
        frames = (pd.DataFrame(chunk, dtype=STRING) for chunk in iter(lambda: list(islice(rows, size)), []))
        yield from tidied(frames, layout.header, notify)


def _is_note(row: list[str], width: int) -> bool:
    cells = [cell for cell in row if cell.strip()]
    return len(cells) == 1 and width > 2 and any(map(str.isalpha, cells[0]))


def _rows(text: TextIO, layout: Layout, notify: Notify) -> Iterator[list[str]]:
    lines: Iterator[str] = islice(_lines(text), layout.header_end, None)
    width = len(layout.header)
    notes = []
    done = 0
    is_tsv = layout.separator == "\t"
    lines = map(_quoted, lines) if is_tsv else lines
    reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True, strict=True)
    needed = max(position for position, name in enumerate(layout.header, 1) if name.strip())
    try:
        for row in reader:
            if is_tsv and reader.line_num > done + 1 and _holds_rows(row, width):
                raise InputError(
                    f"a quote opens on line {layout.header_end + done + 1} and closes on line "
                    f"{layout.header_end + reader.line_num}, which would join those rows. Remove it, or save as CSV."
                )
            if len(row) == width:
                yield row
            elif len(row) >= needed and not "".join(row[width:]).strip():  # only a separator at the end differs
                yield (row + [""] * width)[:width]
            elif _is_note(row, width):
                notes.append("".join(row).strip())
            elif "".join(row).strip():
                raise InputError(
                    f"line {layout.header_end + done + 1} has {len(row)} cells, but the header has {width} "
                    f"({layout.separator.join(row)[:60]!r}). "
                    f"Correct it, and quote any cell that holds {layout.separator!r}."
                )
            done = reader.line_num
    except csv.Error as error:
        raise InputError(f"line {layout.header_end + done + 1} has a stray or unclosed quote ({error}).") from None
    if notes:
        notify(f"left out {len(notes)} line(s) of text that are not rows (first: {notes[0][:40]!r}).")
