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
    frame = table.cast(plain, safe=False).to_pandas(
        ignore_metadata=True, date_as_object=False, types_mapper=_DTYPES.get
    )
    for position, values in enumerate(table.columns):
        if _loses_its_type(values.type):
            decoded = pa.chunked_array([chunk.dictionary_decode() for chunk in values.chunks], values.type.value_type)
            frame.isetitem(
                position, series_from_arrow(decoded).astype(pd.CategoricalDtype(ordered=values.type.ordered))
            )
    return frame


def _loses_its_type(kind: pa.DataType) -> bool:
    """Arrow gives pandas a category of zoned times without their zone, and one of periods as numbers."""
    return pa.types.is_dictionary(kind) and (
        isinstance(kind.value_type, pa.BaseExtensionType) or bool(getattr(kind.value_type, "tz", None))
    )


def series_from_arrow(values: pa.Array | pa.ChunkedArray) -> pd.Series:
    return from_arrow(pa.table({"values": values}))["values"].rename(None)


def _plain(kind: pa.DataType) -> pa.DataType:
    """Polars has types of text and of categories that pandas does not take."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), _plain(kind.value_type), kind.ordered)
    if pa.types.is_time64(kind):  # Python's times of day have no nanoseconds
        return pa.time64("us")
    return pa.large_string() if pa.types.is_string_view(kind) else kind
