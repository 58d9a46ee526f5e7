"""Reads one file that a run recorded."""

import contextlib
import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ...schemas.errors import AuditError
from .layout import file_digest

if TYPE_CHECKING:
    from ..tables.stored import AnyTable, StoredTable


class StoredFile(NamedTuple):
    """A file that a run recorded. Where it cannot be read, the error blames the store."""

    name: str
    path: Path
    digest: str
    rows: int | None

    @staticmethod
    def holding(name: str, table: "AnyTable", path: Path) -> "StoredFile":
        """Returns a file for a table that was derived from stored ones. It may write to `path`."""
        if isinstance(table, pa.Table):
            pq.write_table(table, path)
            return StoredFile(name, path, "", len(table))
        file = _Redescribed(name, table.path, "", len(table))
        file.held = table
        return file

    def without_sheet(self) -> "StoredFile":
        """Returns a result as it would be with no `carry` and no `why`."""
        return _WithoutSheet(*self)

    def is_intact(self) -> bool:
        return file_digest(self.path) == self.digest

    def content(self) -> bytes:
        content = self.path.read_bytes() if self.path.is_file() else None
        if content is None or hashlib.sha256(content).hexdigest() != self.digest:
            raise damaged(self.path)
        return content

    def open(
        self, metadata: pq.FileMetaData | None = None
    ) -> contextlib.AbstractContextManager[pq.ParquetFile]:
        """Whoever has its `metadata` already spares it a reading of the footer."""
        return opened(self.path, metadata)

    def schema(self) -> pa.Schema:
        with self.open() as file:
            return file.schema_arrow

    def headers(self) -> list[str]:
        return self.schema().names

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        with self.open() as file:
            return file.read(columns)

    def count_rows(self) -> int:
        """How many rows the file itself has."""
        with self.open() as file:
            return file.metadata.num_rows

    def is_large(self) -> bool:
        from ..tables.spool import is_large

        return is_large(self.count_rows(), self.path.stat().st_size)

    def pieces(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        """Yields its cells in order, some rows at a time."""
        from ..tables.stored import ROWS_AT_ONCE

        with self.open() as file:
            yield from map(pa.table, file.iter_batches(ROWS_AT_ONCE, None, columns, False))

    def table(self) -> "AnyTable":
        """Reads it if it is small, and otherwise leaves it on disk."""
        from ..tables.stored import StoredTable

        return StoredTable(self.path) if self.is_large() else self.read()


class _Redescribed(StoredFile):
    """A file whose table has been given another description."""

    held: "StoredTable"

    def schema(self) -> pa.Schema:
        return self.held.schema

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        return self.held.read(columns)

    def table(self) -> "AnyTable":
        return self.held


class _WithoutSheet(StoredFile):
    """A result's file, of which only the answer's own columns are read."""

    def schema(self) -> pa.Schema:
        from ..tables.sheets import plain_schema

        return plain_schema(super().schema())

    def read(self, columns: Sequence[str] | None = None) -> pa.Table:
        schema = self.schema()
        table = super().read(schema.names if columns is None else columns)
        return table.replace_schema_metadata(schema.metadata)

    def pieces(self, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
        return super().pieces(self.headers() if columns is None else columns)

    def table(self) -> "AnyTable":
        return self.read()


@contextlib.contextmanager
def opened(path: Path, metadata: pq.FileMetaData | None = None) -> Iterator[pq.ParquetFile]:
    try:
        with pq.ParquetFile(path, metadata=metadata, pre_buffer=False) as file:
            yield file
    except (OSError, pa.ArrowException) as error:
        raise damaged(path) from error


def damaged(path: Path) -> AuditError:
    return AuditError(f"The store's file {path} is missing or damaged. Restore it.")
