"""Arrow arrays to and from what users' functions take and return, with PySpark's own conversions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import pyarrow as pa
from pyspark.sql.conversion import ArrowTableToRowsConversion, LocalDataToArrowConversion
from pyspark.sql.pandas.types import _create_converter_from_pandas, _create_converter_to_pandas, from_arrow_type
from pyspark.sql.types import DataType

Convert = Callable[[Any], Any]


def _spark_type(arrow_type: pa.DataType) -> DataType:
    return from_arrow_type(arrow_type, prefer_timestamp_ntz=True)


def _is_plain(arrow_type: pa.DataType) -> bool:
    """Whether Python's values and Arrow's are the same."""
    return any(test(arrow_type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean))


@cache
def _object_reader(arrow_type: pa.DataType) -> Convert:
    return ArrowTableToRowsConversion._create_converter(_spark_type(arrow_type))


@cache
def _object_writer(arrow_type: pa.DataType) -> Convert:
    return LocalDataToArrowConversion._create_converter(_spark_type(arrow_type))


def to_objects(array: pa.Array) -> list[Any]:
    if _is_plain(array.type) or pa.types.is_string(array.type):
        return array.to_pylist() if array.null_count else array.to_numpy(zero_copy_only=False).tolist()
    return list(map(_object_reader(array.type), array.to_pylist()))


def from_objects(values: list[Any], arrow_type: pa.DataType) -> pa.Array:
    if _is_plain(arrow_type):
        return pa.array(values).cast(arrow_type)  # The cast refuses to cut 1.5 to an integer.
    return pa.array(list(map(_object_writer(arrow_type), values)), arrow_type)


def _order_columns(columns: Sequence[Any], names: Sequence[Any], schema: pa.Schema) -> Sequence[Any]:
    """Columns are matched to a schema by name if they have names, and else by position."""
    if not any(isinstance(name, str) for name in names):
        if len(columns) != len(schema):
            raise ValueError(f"[RESULT_LENGTH_MISMATCH] The result has {len(columns)} columns, not {len(schema)}.")
        return columns
    by_name = dict(zip(names, columns, strict=True))
    if set(by_name) != set(schema.names):
        raise ValueError(f"[RESULT_COLUMNS_MISMATCH] The result has the columns {list(names)}, not {schema.names}.")
    return [by_name[name] for name in schema.names]


class ArrowValues:
    """For functions that take Arrow as it is."""

    def column(self, array: pa.Array) -> Any:
        return array

    def frame(self, rows: pa.Table | pa.RecordBatch) -> Any:
        return rows

    def key(self, arrays: Sequence[pa.Array]) -> tuple[Any, ...]:
        return tuple(array[0] for array in arrays)

    def from_column(self, values: Any, arrow_type: pa.DataType) -> pa.Array:
        return values.cast(arrow_type)

    def from_frame(self, rows: Any, schema: pa.Schema) -> pa.Table:
        if not rows.num_columns and not rows.num_rows:
            return schema.empty_table()
        named = all(rows.schema.names.count(name) == 1 for name in schema.names)  # pandas may have added its index.
        columns = (rows.select(schema.names) if named else rows).columns
        return pa.Table.from_arrays(list(_order_columns(columns, [], schema)), schema=schema)


@dataclass(frozen=True)
class PandasValues(ArrowValues):
    time_zone: str

    def _series(self, array: pa.Array) -> Any:
        series = array.to_pandas(date_as_object=True, coerce_temporal_nanoseconds=True)
        if _is_plain(array.type):
            return series
        options = {"timezone": self.time_zone, "struct_in_pandas": "dict", "error_on_duplicated_field_names": True}
        return _create_converter_to_pandas(_spark_type(array.type), True, **options)(series)

    def column(self, array: pa.Array) -> Any:
        return self.frame(pa.Table.from_struct_array(array)) if pa.types.is_struct(array.type) else self._series(array)

    def frame(self, rows: pa.Table | pa.RecordBatch) -> Any:
        import pandas as pd

        frame = pd.DataFrame(dict(enumerate(map(self._series, rows.columns))), copy=False)
        frame.columns = rows.schema.names
        return frame

    def key(self, arrays: Sequence[pa.Array]) -> tuple[Any, ...]:
        return tuple(self._series(array[:1])[0] for array in arrays)

    def from_column(self, values: Any, arrow_type: pa.DataType) -> pa.Array:
        import pandas as pd

        if isinstance(values, pd.DataFrame) and pa.types.is_struct(arrow_type):
            return self.from_frame(values, pa.schema(arrow_type)).to_struct_array()
        series = pd.Series(values)
        if not _is_plain(arrow_type):
            series = _create_converter_from_pandas(_spark_type(arrow_type), timezone=self.time_zone)(series)
        try:
            return pa.Array.from_pandas(series, type=arrow_type)
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            return pa.Array.from_pandas(series).cast(arrow_type)

    def from_frame(self, rows: Any, schema: pa.Schema) -> pa.Table:
        if rows.shape == (0, 0):
            return schema.empty_table()
        columns = _order_columns([column for _, column in rows.items()], list(rows.columns), schema)
        arrays = [self.from_column(column, field.type) for column, field in zip(columns, schema, strict=True)]
        return pa.Table.from_arrays(arrays, schema=schema)
