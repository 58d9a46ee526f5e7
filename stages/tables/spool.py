"""Collects a table that comes in parts: in memory while it is small, and on disk after that."""

import contextlib
import os
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Self

import pyarrow as pa

from ...schemas.errors import KenflowError
from . import encoding
from .stored import AnyTable, StoredTable

MOST_ROWS_IN_MEMORY = 2**19
MOST_BYTES_IN_MEMORY = 2**25
# Enough for the writer to stay busy while the next part is made.
_GROUPS_BEHIND = 8


def is_large(rows: int, size: int) -> bool:
    """Whether a table of so many rows and bytes is better left on disk."""
    return rows > MOST_ROWS_IN_MEMORY or size > MOST_BYTES_IN_MEMORY


class Spool:
    """Takes a table's rows in order, and gives them back whole, in bounded memory.

    A large table is written in the store's own encoding, so that the store takes the file as it is.
    Its schema is `schema`, or else that of the first part, in which a `status` may be a dictionary.
    Any part may hold a text column as a dictionary. Name in `coded` those that usually come so and
    have few values. With `behind`, a thread of its own does the writing.

    As a context manager, it removes its file unless `finish` was reached.
    """

    def __init__(
        self,
        folder: Path,
        schema: pa.Schema | None = None,
        coded: Collection[str] = (),
        behind: bool = True,
    ) -> None:
        self.schema = schema
        self.num_rows = 0
        self._path = folder / f"{os.urandom(8).hex()}.parquet"
        self._coded = coded
        self._held: deque[pa.Table] = deque()
        self._held_rows = self._held_bytes = 0
        self._encoder: encoding.Encoder | None = None
        self._thread = ThreadPoolExecutor(1, "spool") if behind else None
        self._writes: deque[Future[None]] = deque()

    @classmethod
    def into(cls, file: Path, schema: pa.Schema, coded: Collection[str] = ()) -> Self:
        """Returns a spool that writes this file however few rows come, and ends with `close`."""
        spool = cls(file.parent, schema, coded)
        spool._path, spool._encoder = file, encoding.Encoder(file, schema, coded)
        return spool

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_failure: object) -> None:
        self.discard()

    def add(self, table: pa.Table) -> None:
        if self.schema is None:
            self.schema = _with_plain_status(table.schema)
        _require_alike(table.schema, self.schema)
        if not len(table):
            return
        self._held.append(table)
        self._held_rows += len(table)
        self.num_rows += len(table)
        with self._writing():
            if not self._encoder:
                self._held_bytes += table.nbytes
                if not is_large(self.num_rows, self._held_bytes):
                    return
                self._encoder = encoding.Encoder(self._path, self.schema, self._coded)
            while self._held_rows >= encoding.ROW_GROUP_ROWS:
                self._write(encoding.ROW_GROUP_ROWS)

    def finish(self, metadata: Mapping[bytes, bytes] | None = None) -> AnyTable:
        """Returns all the rows. `metadata` replaces the schema's, where it rests on all of them."""
        assert self.schema is not None, "a spool needs a schema, or one part"
        metadata = self.schema.metadata if metadata is None else metadata
        if not (encoder := self._encoder):
            parts = [_as(self.schema, part) for part in self._held]
            self._held.clear()
            whole = pa.concat_tables(parts) if parts else self.schema.empty_table()
            return whole.replace_schema_metadata(metadata)
        self.close(metadata)
        stored = StoredTable(self._path)
        stored.digest = encoder.digest
        stored.statuses = encoder.statuses if encoding.is_result(self.schema) else None
        return stored

    def close(self, metadata: Mapping[bytes, bytes] | None = None) -> None:
        """Writes the last rows, and ends the file."""
        assert self._encoder
        with self._writing():
            if self._held_rows:
                self._write(self._held_rows)
            while self._writes:
                self._writes.popleft().result()
            self._encoder.close(metadata)
        self._encoder = None
        self.discard()

    def discard(self) -> None:
        """Stops the thread, and removes a file that was not finished."""
        if self._thread:
            self._thread.shutdown(cancel_futures=True)
        self._held.clear()
        encoder, self._encoder = self._encoder, None
        if encoder:
            with contextlib.suppress(OSError):
                encoder.abandon()
            self._path.unlink(missing_ok=True)

    def _write(self, rows: int) -> None:
        """Writes so many of the rows that are held, as one row group."""
        assert self._encoder
        self._held_rows -= rows
        slices = []
        while rows:
            part = self._held.popleft()
            if len(part) > rows:
                self._held.appendleft(part.slice(rows))
            slices.append(part.slice(0, rows))
            rows -= len(slices[-1])
        if not self._thread:
            self._encoder.write(*slices)
            return
        while self._writes and (self._writes[0].done() or len(self._writes) >= _GROUPS_BEHIND):
            self._writes.popleft().result()
        self._writes.append(self._thread.submit(self._encoder.write, *slices))

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except BaseException as failure:
            self.discard()
            if isinstance(failure, OSError):
                raise KenflowError(
                    f"A large table could not be written to {self._path.parent}: {failure}. "
                    "Make room on that disk."
                ) from failure
            raise


def _with_plain_status(schema: pa.Schema) -> pa.Schema:
    position = schema.get_field_index("status")
    if position < 0 or not pa.types.is_dictionary(schema.types[position]):
        return schema
    return schema.set(position, schema.field(position).with_type(schema.types[position].value_type))


def _require_alike(given: pa.Schema, wanted: pa.Schema) -> None:
    """A cast could round a value, so parts may differ only in whether a column is a dictionary."""
    if given.names != wanted.names or any(
        own != other and not (pa.types.is_dictionary(own) and own.value_type == other)
        for own, other in zip(given.types, wanted.types, strict=True)
    ):
        raise AssertionError(f"a part has the columns\n{given}\nand its table has\n{wanted}")


def _as(schema: pa.Schema, part: pa.Table) -> pa.Table:
    columns = zip(part.columns, schema.types, strict=True)
    alike = [column if column.type == kind else column.cast(kind) for column, kind in columns]
    return pa.Table.from_arrays(alike, schema=schema)
