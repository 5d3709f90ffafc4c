"""Arrow data as pandas data, with every digit of a whole number kept."""

import pandas as pd
import pyarrow as pa

from tailwise._data.columns.text import STRING

# NumPy has no missing whole number, so a column with a null would become floats.
_DTYPES = {
    pa.type_for_alias(name.lower()): pd.api.types.pandas_dtype(name)
    for name in (f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))
} | dict.fromkeys((pa.string(), pa.large_string()), STRING)


def from_arrow(table: pa.Table) -> pd.DataFrame:
    """A named index is a column like any other."""
    kept = [position for position, name in enumerate(table.column_names) if not name.startswith("__index_level_")]
    table = table.select(kept)
    plain = pa.schema([field.with_type(_plain(field.type)) for field in table.schema])
    return table.cast(plain).to_pandas(ignore_metadata=True, date_as_object=False, types_mapper=_DTYPES.get)


def series_from_arrow(values: pa.Array | pa.ChunkedArray) -> pd.Series:
    return from_arrow(pa.table({"values": values}))["values"].rename(None)


def _plain(kind: pa.DataType) -> pa.DataType:
    """Polars has types of text and of categories that pandas does not take."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), _plain(kind.value_type))
    return pa.large_string() if pa.types.is_string_view(kind) else kind
