"""CSV and its kin, as chunks of text."""

import csv
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple, TextIO

import pandas as pd

from tailwise._data.columns.text import STRING
from tailwise._data.io.layout import SEPARATORS, Say, check_width, header_place, tidied
from tailwise._utils.errors import InputError
from tailwise._utils.limits import LONGEST_CELL

_SAMPLE_LINES = 200
_CELLS_A_CHUNK = 1_000_000
_LONGEST_LINE = 16 * LONGEST_CELL


def _lines(text: TextIO) -> Iterator[str]:
    while line := text.readline(_LONGEST_LINE):
        if len(line) == _LONGEST_LINE:
            raise InputError(f"a line may hold {_LONGEST_LINE:,} characters, and a cell {LONGEST_CELL:,}.")
        yield line


class Layout(NamedTuple):
    fit: float
    """How well the separator explains the lines."""
    separator: str
    header_end: int
    header: list[str]

    @classmethod
    def of(cls, text: TextIO) -> "Layout":
        lines = list(islice(_lines(text), _SAMPLE_LINES))
        csv.field_size_limit(_LONGEST_LINE)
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
        line, header = rows[header_place([row for _, row in rows])]
        return cls(
            (agree / len(rows) + (len(header) == width) + width / 1e6) * (len(header) > 1), separator, line, header
        )


def chunks(open_text: Callable[[], TextIO], layout: Layout, say: Say) -> Iterator[pd.DataFrame]:
    if layout.header_end > 1:
        say(f"the header is on line {layout.header_end}.")
    with open_text() as text:
        rows, size = _rows(text, layout, say), _CELLS_A_CHUNK // len(layout.header)
        frames = (pd.DataFrame(chunk, dtype=STRING) for chunk in iter(lambda: list(islice(rows, size)), []))
        yield from tidied(frames, layout.header, say)


def _rows(text: TextIO, layout: Layout, say: Say) -> Iterator[list[str]]:
    lines, width, notes, done = islice(_lines(text), layout.header_end, None), len(layout.header), [], 0
    reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True, strict=True)
    needed = max(place for place, name in enumerate(layout.header, 1) if name.strip())
    try:
        for row in reader:
            if len(row) == width:
                yield row
            elif len(row) >= needed and not "".join(row[width:]).strip():  # only a separator at the end differs
                yield (row + [""] * width)[:width]
            elif len(cells := [cell for cell in row if cell.strip()]) == 1 < width - 1 and any(
                map(str.isalpha, cells[0])
            ):
                notes.append(cells[0])
            elif cells:
                raise InputError(
                    f"line {layout.header_end + done + 1} has {len(row)} cells, but the header has {width} "
                    f"({layout.separator.join(row)[:60]!r}). "
                    f"Mend it, and quote any cell that holds {layout.separator!r}."
                )
            done = reader.line_num
    except csv.Error as fault:
        raise InputError(f"line {layout.header_end + done + 1} has a stray or unclosed quote ({fault}).") from None
    if notes:
        say(f"left out {len(notes)} line(s) of text that are not rows (first: {notes[0][:40]!r}).")
