"""JSON Lines. The reader in pandas would turn whole numbers into floats wherever one is null."""

import json
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, TextIO

import pandas as pd

from tailwise._data.columns.frame import typed_records
from tailwise._data.io.layout import CHUNK_SIZE, check_width
from tailwise._utils import InputError


def chunks(open_text: Callable[[], TextIO]) -> Iterator[pd.DataFrame]:
    with open_text() as text:
        records = (_record(line, number) for number, line in enumerate(text, 1) if line.strip())
        while chunk := list(islice(records, CHUNK_SIZE)):
            check_width(len({name for record in chunk for name in record}))
            yield typed_records(chunk)


def _record(line: str, number: int) -> dict[Any, Any]:
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise InputError(f"line {number} is not JSON ({error.msg}). Each line must hold one whole object.") from None
    if not isinstance(record, dict | list):
        raise InputError(f"line {number} must hold an object with a row's values, but holds {line.strip()[:60]!r}.")
    return record if isinstance(record, dict) else dict(enumerate(record))
