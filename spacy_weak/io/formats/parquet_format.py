"""Reading and writing of Parquet files. Requires the `parquet` extra."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date, datetime, time
from typing import IO, Any

from spacy.util import minibatch

from ...errors import InputError
from ...utils.formatting import escape_surrogates
from ..byte_source import ByteSource
from ..cell_conversion import cell_to_text, is_missing
from ..columns import Column, ParsedTable, Row, build_unique_columns

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise InputError(
        "Expected pyarrow, which Parquet needs, but it is not installed. Run `pip install "
        "pyarrow`, or use CSV."
    ) from None

_FORMAT_DESCRIPTION = "a Parquet file"
_MAX_READ_BATCH_ROWS = 256
_MAX_READ_BATCH_BYTES = 2**29
_WRITE_BATCH_ROWS = 10_000
# The Arrow type of a column, by the set of Python types in it.
_ARROW_TYPES: dict[frozenset[Any], Any] = {
    frozenset({bool}): pa.bool_(),
    frozenset({int}): pa.int64(),
    frozenset({float}): pa.float64(),
    frozenset({int, float}): pa.float64(),
    frozenset({date}): pa.date32(),
    frozenset({time}): pa.time64("us"),
    frozenset({datetime}): pa.timestamp("us"),
    frozenset({list[str]}): pa.list_(pa.string()),
    frozenset({list[float]}): pa.list_(pa.float64()),
}


class _NanosecondValue(str):
    """The text of a value with nanosecond precision, which Python's time types lack.

    raw_value (Any): The value with each time as Arrow's integer, for writing back to Parquet.
    """

    raw_value: Any


def read_parquet(source: ByteSource) -> ParsedTable:
    """Read a Parquet file, recording each column's Arrow type and pandas metadata."""
    source.location_unit = "row"
    with source.open() as file, source.wrap_read_errors(_FORMAT_DESCRIPTION):
        reader = pq.ParquetFile(file)
        row_groups = map(reader.metadata.row_group, range(reader.num_row_groups))
        group_bytes = [group.total_byte_size for group in row_groups]
        source.check_decompressed_size(sum(group_bytes))
        # With dictionary encoding, each decoded row can be as large as its whole row group.
        max_row_bytes = max([1, *group_bytes])
        batch_rows = max(1, min(_MAX_READ_BATCH_ROWS, _MAX_READ_BATCH_BYTES // max_row_bytes))
        schema = reader.schema_arrow
        metadata = schema.pandas_metadata or {}
        column_metadata = {entry.get("field_name"): entry for entry in metadata.get("columns", [])}
    columns = build_unique_columns(schema.names)
    for column, arrow_type in zip(columns, schema.types, strict=True):
        if pa.types.is_dictionary(arrow_type):
            # Each written batch would have its own dictionary, which could overflow the index type.
            column.arrow_type = arrow_type.value_type
        else:
            column.arrow_type = arrow_type
            if column.title in column_metadata:
                column.pandas_metadata = metadata | {"columns": [column_metadata[column.title]]}

    def iter_rows() -> Iterator[Row]:
        names = [column.name for column in columns]
        with source.open() as file, source.wrap_read_errors(_FORMAT_DESCRIPTION):
            reader = pq.ParquetFile(file, buffer_size=2**16, pre_buffer=False)
            for batch in reader.iter_batches(batch_rows, use_threads=False):
                for values in zip(*map(_to_python_values, batch.columns), strict=True):
                    yield dict(zip(names, values, strict=True))

    return columns, enumerate(iter_rows(), 1)


def _to_python_values(array: Any) -> list[Any]:
    """Convert an Arrow array to a list, with strings for times that Python cannot represent."""
    microsecond_type = _replace_nanosecond_types(array.type, _to_microsecond_type)
    has_nanosecond_type = microsecond_type != array.type
    try:
        # The cast raises rather than rounds, and gives the same values with or without pandas.
        return (array.cast(microsecond_type) if has_nanosecond_type else array).to_pylist()
    except ValueError, OverflowError:
        # Python's time types are limited to microseconds, and to the year 9999.
        if not has_nanosecond_type:
            return array.cast(pa.string()).to_pylist()
    strings = array.cast(_replace_nanosecond_types(array.type, lambda _: pa.string()))
    integers = array.cast(_replace_nanosecond_types(array.type, lambda _: pa.int64()))
    return list(map(_make_nanosecond_value, strings.to_pylist(), integers.to_pylist(), strict=True))


def _make_nanosecond_value(formatted_value: Any, raw_value: Any) -> _NanosecondValue | None:
    """Wrap a nanosecond time as a string that keeps `raw_value` for writing. None stays None."""
    if formatted_value is None:
        return None
    value = _NanosecondValue(cell_to_text(formatted_value))
    value.raw_value = raw_value
    return value


def _replace_nanosecond_types(arrow_type: Any, convert_type: Callable[[Any], Any]) -> Any:
    """Apply `convert_type` to each nanosecond time type in `arrow_type`, at any depth."""

    def convert_field(field: Any) -> Any:
        return field.with_type(_replace_nanosecond_types(field.type, convert_type))

    if pa.types.is_struct(arrow_type):
        return pa.struct(map(convert_field, arrow_type))
    if pa.types.is_map(arrow_type):
        return pa.map_(convert_field(arrow_type.key_field), convert_field(arrow_type.item_field))
    if hasattr(arrow_type, "value_field"):
        item_field = convert_field(arrow_type.value_field)
        if item_field != arrow_type.value_field:
            return pa.large_list(item_field)
    return convert_type(arrow_type) if getattr(arrow_type, "unit", None) == "ns" else arrow_type


def _to_microsecond_type(arrow_type: Any) -> Any:
    """Return an Arrow timestamp, duration or time type with its unit set to microseconds."""
    if pa.types.is_timestamp(arrow_type):
        return pa.timestamp("us", arrow_type.tz)
    return pa.duration("us") if pa.types.is_duration(arrow_type) else pa.time64("us")


def write_parquet(file: IO[bytes], columns: Sequence[Column], rows: Iterable[Row]) -> None:
    """Stream `rows` to Parquet. A column that was read from Parquet keeps its type."""
    schema = pa.schema(
        [(escape_surrogates(column.name), _get_arrow_type(column)) for column in columns],
        metadata={"pandas": json.dumps(_build_pandas_metadata(columns))},
    )
    with pq.ParquetWriter(file, schema) as writer:
        for batch in minibatch(rows, _WRITE_BATCH_ROWS):
            arrays = [
                _build_array([row.get(column.name) for row in batch], arrow_type)
                for column, arrow_type in zip(columns, schema.types, strict=True)
            ]
            writer.write_batch(pa.record_batch(arrays, schema=schema))


def _build_pandas_metadata(columns: Sequence[Column]) -> dict[str, Any]:
    """Build the schema metadata from which pandas restores the index and the dtypes.

    Without it, pandas reads an integer column with nulls as floats, which rounds long IDs.
    """
    metadata = next((column.pandas_metadata for column in columns if column.pandas_metadata), {})
    index_levels = metadata.get("index_columns", [])
    entries = []
    for column in columns:
        name = escape_surrogates(column.name)
        if column.pandas_metadata:
            entry = column.pandas_metadata["columns"][0]
        elif column.arrow_type is None and set(column.value_types) == {int}:
            entry = {"pandas_type": "int64", "numpy_type": "Int64", "metadata": None}
        else:
            continue
        # An input column may have been renamed to avoid a clash, and an index may be unnamed.
        pandas_name = entry.get("name") if name in index_levels else name
        entries.append(entry | {"field_name": name, "name": pandas_name})
    field_names = [entry["field_name"] for entry in entries]
    index_levels = [
        level for level in index_levels if isinstance(level, dict) or level in field_names
    ]
    return metadata | {"columns": entries, "index_columns": index_levels, "column_indexes": []}


def _get_arrow_type(column: Column) -> Any:
    """Return the column's original Arrow type, or infer one. Mixed or nested values are strings."""
    if column.arrow_type is not None:
        return column.arrow_type
    return _ARROW_TYPES.get(frozenset(column.value_types), pa.string())


def _build_array(values: list[Any], arrow_type: Any) -> Any:
    """Build an Arrow array, via strings if the values cannot be converted directly."""
    values = [value.raw_value if isinstance(value, _NanosecondValue) else value for value in values]
    try:
        return pa.array(values, arrow_type)
    except ValueError, TypeError:
        texts = [
            None if is_missing(value) else escape_surrogates(cell_to_text(value))
            for value in values
        ]
        return pa.array(texts, pa.string()).cast(arrow_type)
