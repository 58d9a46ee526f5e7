"""Writes one Parquet file from column chunks that were encoded apart, or come from other files."""

import hashlib
import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from . import footer, thrift
from .stored import StoredTable
from .thrift import I64, LIST, STRUCT, field


class Pages(NamedTuple):
    """One column of some rows, encoded as Parquet."""

    chunk: footer.Chunk
    content: bytes | memoryview


def written(table: pa.Table, **options: Any) -> bytes:
    """Returns a file of one row group. By default its types are stored as `seal` declares them."""
    sink = pa.BufferOutputStream()
    options.setdefault("store_decimal_as_integer", True)
    pq.write_table(table, sink, 2**26, **options)
    return sink.getvalue().to_pybytes()


def pages_in(content: bytes) -> list[Pages]:
    """Returns a chunk for each leaf of a file of one row group."""
    ((_, chunks),) = footer.row_groups(footer.footer_in(io.BytesIO(content)))
    return [Pages(chunk, memoryview(content)[chunk.start :][: chunk.size]) for chunk in chunks]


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
        sink = io.BytesIO()
        with pq.ParquetWriter(sink, schema, store_decimal_as_integer=True) as writer:
            writer.add_key_value_metadata(dict(notes))
        digest = self.end_as(sink)
        table = StoredTable(self._path)
        table.digest, table.chunks = digest, self._placed
        return table

    def end_as(self, empty: io.BytesIO) -> str:
        """Puts the rows into the footer of a file that has none. Returns the new file's digest."""
        ours = {3: thrift.integer(self._rows), 4: thrift.listed(STRUCT, self._groups)}
        reader, fields = thrift.Reader(footer.footer_in(empty)), []
        for number, kind in reader.fields():
            fields.append(field(number, kind, ours.get(number, reader.raw(kind))))
        content = thrift.struct(*fields)
        content += len(content).to_bytes(4, "little") + footer.MARK
        self._file.seek(self._size)
        self._file.write(content)
        self._file.truncate()
        self._file.flush()
        digest = self._hash.copy()
        digest.update(content)
        return digest.hexdigest()
