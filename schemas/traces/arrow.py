"""Derives Arrow schemas from the trace records, so that a field is declared once."""

import functools
from collections.abc import Sequence
from datetime import datetime
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import pyarrow as pa

from .record import Record, Width
from .runs import RowKey

# Parquet readers turn a 128-bit integer into a double without a word. Its digits are exact.
_INTEGERS = {32: pa.uint32(), 64: pa.uint64(), 128: pa.string()}
_SCALARS = {
    str: pa.string(),
    bool: pa.bool_(),
    float: pa.float64(),
    datetime: pa.timestamp("us", tz="UTC"),
}


def _arrow_type(annotation: Any, metadata: Sequence[Any] = ()) -> pa.DataType:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _arrow_type(arguments[0], arguments[1:])
    if origin in (Union, UnionType):
        (present,) = (argument for argument in arguments if argument is not NoneType)
        return _arrow_type(present, metadata)
    if origin is Literal:
        return pa.string()
    if origin is list:
        return pa.list_(_arrow_type(arguments[0]))
    if origin is dict:
        return pa.map_(_arrow_type(arguments[0]), _arrow_type(arguments[1]))
    if annotation is int:
        return _INTEGERS[next(mark for mark in metadata if isinstance(mark, Width))]
    if issubclass(annotation, Record):
        return pa.struct(_fields(annotation))
    return _SCALARS[annotation]


def _fields(record: type[Record]) -> list[pa.Field]:
    return [
        pa.field(name, _arrow_type(field.annotation, field.metadata))
        for name, field in record.model_fields.items()
    ]


@functools.cache
def trace_schema(record: type[Record]) -> pa.Schema:
    return pa.schema(_fields(RowKey) + _fields(record))


def trace_table(record: type[Record], rows: Sequence[tuple[RowKey, Record]]) -> pa.Table:
    schema = trace_schema(record)
    texts = [field.name for field in schema if field.type == pa.string()]
    values = [key.model_dump() | row.model_dump() for key, row in rows]
    for value in values:
        value.update({name: str(value[name]) for name in texts if isinstance(value[name], int)})
    return pa.Table.from_pylist(values, schema)
