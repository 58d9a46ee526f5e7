"""Writes one Parquet file from column chunks that were encoded apart, or come from other files."""

import functools
import hashlib
import io
import json
from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from .. import footer, thrift
from ..stored import StoredTable
from ..thrift import I64, LIST, STRUCT, field
from .batches import Pages
from .pages import written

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


class Splicer:
    """Appends row groups to a new file, and can end that with a footer any number of times."""

    def __init__(self, path: Path) -> None:
        self._path, self._file = path, path.open("wb")
        self._hash, self._size = hashlib.sha256(), 0
        self._groups: list[bytes] = []
        self._rows = 0
        self._placed: list[footer.RowGroup] = []
        self._write(footer.MARK)

    def close(self) -> None:
        self._file.close()

    def _write(self, content: bytes | memoryview) -> None:
        self._file.write(content)
        self._hash.update(content)
        self._size += len(content)

    def add(self, rows: int, leaves: Iterable[Pages]) -> None:
        described, placed, size = [], [], 0
        for chunk, content in leaves:
            described.append(chunk._replace(start=self._size).described())
            placed.append(chunk._replace(start=self._size, before=b"", after=b""))
            size += chunk.unpacked_size
            self._write(content)
        self._rows += rows
        self._placed.append(footer.RowGroup(rows, placed))
        self._groups.append(
            thrift.struct(
                field(1, LIST, thrift.listed(STRUCT, described)),
                field(2, I64, thrift.integer(size)),
                field(3, I64, thrift.integer(rows)),
            )
        )

    def seal(self, schema: pa.Schema, notes: Mapping[bytes, bytes] = {}) -> StoredTable:
        """Writes the footer, in place of any earlier one. `notes` go beside the schema in it."""
        # Arrow writes the footer of a table with no rows, and the rows are put into that.
        sink = io.BytesIO()
        with pq.ParquetWriter(sink, schema, store_decimal_as_integer=True) as writer:
            writer.add_key_value_metadata(dict(notes))
        ours = {3: thrift.integer(self._rows), 4: thrift.listed(STRUCT, self._groups)}
        reader, fields = thrift.Reader(footer.footer_in(sink)), []
        for number, kind in reader.fields():
            fields.append(field(number, kind, ours.get(number, reader.raw(kind))))
        content = thrift.struct(*fields)
        content += len(content).to_bytes(4, "little") + footer.MARK
        self._file.seek(self._size)
        self._file.write(content)
        self._file.truncate()
        self._file.flush()
        table, digest = StoredTable(self._path), self._hash.copy()
        digest.update(content)
        table.digest, table.chunks = digest.hexdigest(), self._placed
        return table
