"""Says whether a Parquet source's column chunks can be copied into the store as they are."""

import functools
import json

import pyarrow as pa
import pyarrow.parquet as pq

from ..splicing import written

_KEPT_KINDS = ("is_integer", "is_floating", "is_boolean", "is_string", "is_date32", "is_decimal128")


@functools.cache
def _leaf_for(kind: pa.DataType) -> pq.ColumnSchema:
    content = written(pa.table([pa.array([], kind)], ["cells"]))
    return pq.read_metadata(pa.BufferReader(content)).schema.column(0)


def can_keep(leaf: pq.ColumnSchema, own: pa.DataType, wanted: pa.DataType) -> bool:
    """Says whether a source's chunks, which are read as `own`, mean the same in our file."""
    own, wanted = as_stored(own), as_stored(wanted)
    is_timestamp = pa.types.is_timestamp(own)
    if own != wanted or not (
        is_timestamp or any(getattr(pa.types, is_)(own) for is_ in _KEPT_KINDS)
    ):
        return False
    ours = _leaf_for(own)
    return (
        (leaf.physical_type, leaf.max_definition_level, leaf.max_repetition_level)
        == (ours.physical_type, 1, 0)
        and (leaf.physical_type != "FIXED_LEN_BYTE_ARRAY" or leaf.length == ours.length)
        and (not is_timestamp or _unit_of(leaf) == _unit_of(ours))
    )


def _unit_of(leaf: pq.ColumnSchema) -> str | None:
    return json.loads(leaf.logical_type.to_json()).get("timeUnit")


def as_stored(kind: pa.DataType) -> pa.DataType:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return pa.string() if kind in (pa.large_string(), pa.string_view()) else kind
