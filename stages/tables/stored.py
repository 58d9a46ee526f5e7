"""Defines a table that stays on disk, and is read a piece at a time."""

import bisect
import contextlib
import copy
import functools
import itertools
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ...schemas.errors import InputError

if TYPE_CHECKING:
    from .footer import RowGroup

STRETCH_ROWS = 2**19
_STEP_ROWS = 2**15
IN_KEY_ORDER = b"kenflow.in_key_order"
"""In the footer of a file whose rows were seen to ascend by their key."""
WITHOUT_NAN = b"kenflow.without_nan"
"""In the footer of a file whose floats have nulls for NaN, so that its statistics tell all."""
ROWS_AT_ONCE = 2**17


class Piece(NamedTuple):
    """Some row groups of one Parquet file. It can be sent to another process, and read there."""

    path: Path
    row_groups: range
    first_row: int
    """Counted from 0, in the whole table."""
    rows: int


class StoredTable:
    """Has the `schema`, `column_names`, `num_rows` and length of the Arrow table that it holds."""

    digest: str | None = None
    """The SHA-256 of its file, if whoever wrote that knows it, which spares the store a pass."""
    statuses: Mapping[str, int] | None = None
    """Likewise, for a result, how many rows have each status."""

    def __init__(self, path: Path) -> None:
        self.path = path
        metadata = self.metadata
        with pq.ParquetFile(path, metadata=metadata) as file:
            self.schema: pa.Schema = file.schema_arrow
        self.group_rows = [metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)]
        self.num_rows = sum(self.group_rows)
        self.in_key_order = IN_KEY_ORDER in (metadata.metadata or {})
        """Whether its keys strictly ascend, text by its bytes. False may mean that none looked."""
        self.is_without_nan = WITHOUT_NAN in (metadata.metadata or {})

    def __len__(self) -> int:
        return self.num_rows

    @property
    def column_names(self) -> list[str]:
        return self.schema.names

    @property
    def metadata(self) -> pq.FileMetaData:
        status = self.path.stat()
        return _footer(_File(self.path, (status.st_ino, status.st_size, status.st_mtime_ns)))

    def with_schema(self, schema: pa.Schema, in_key_order: bool) -> "StoredTable":
        """Returns the same file under another description."""
        table = copy.copy(self)
        table.schema, table.in_key_order, table.digest = schema, in_key_order, None
        vars(table).pop("coded_columns", None)
        if "chunks" in vars(self):  # they are slow to parse, and a copy goes without them
            table.chunks = self.chunks
        return table

    def pieces(self, rows: int) -> list[Piece]:
        """Cuts it into pieces of about this many rows. No row group is split."""
        return list(self._pieces(rows))

    def _pieces(self, most: int) -> Iterator[Piece]:
        first_group = first_row = rows = 0
        for group, count in enumerate(self.group_rows, 1):
            rows += count
            if rows >= most or group == len(self.group_rows):
                yield Piece(self.path, range(first_group, group), first_row, rows)
                first_group, first_row, rows = group, first_row + rows, 0

    def read_piece(self, piece: Piece, columns: Sequence[str] | None = None) -> pa.Table:
        """Its description speaks of the piece's own rows. Text may come as a dictionary."""
        return self.read_rows(slice(piece.first_row, piece.first_row + piece.rows), columns)

    def read_rows(self, rows: slice, columns: Sequence[str] | None = None) -> pa.Table:
        """Returns a stretch of rows, as `read_piece` does. It reads only their row groups."""
        from .parts import described_part

        start, stop, _ = rows.indices(self.num_rows)
        starts = [0, *itertools.accumulate(self.group_rows)]
        first = bisect.bisect_right(starts, start) - 1
        groups = range(first, bisect.bisect_left(starts, stop) if stop > start else first)
        cells = self.read_groups(groups, columns).slice(start - starts[first], max(stop - start, 0))
        return described_part(cells, self.schema, self.num_rows, slice(start, stop))

    def take(self, rows: Sequence[int], columns: Sequence[str]) -> pa.Table:
        """Returns the cells of a few rows, which ascend, in their own types."""
        starts = [0, *itertools.accumulate(self.group_rows)]
        schema = pa.schema(map(self.schema.field, columns))
        parts = [schema.empty_table()]
        by_group = itertools.groupby(
            rows if columns else (), lambda row: bisect.bisect(starts, row) - 1
        )
        for group, its_rows in by_group:
            wanted = [row - starts[group] for row in its_rows]
            for first, cells in self.walk(group, columns):
                if own := [row - first for row in wanted if 0 <= row - first < len(cells)]:
                    parts.append(cells.take(own).cast(schema))
                if wanted[-1] < first + len(cells):
                    break
        return pa.concat_tables(parts).combine_chunks()

    def walk(self, group: int, columns: Sequence[str]) -> Iterator[tuple[int, pa.Table]]:
        """Yields a row group in short stretches, each with its first row in the group.

        It decodes no further than it is asked to. Text may come as a dictionary.
        """
        with self._opened(self.coded_columns) as file:
            first = 0
            for batch in file.iter_batches(_STEP_ROWS, [group], columns, use_threads=False):
                yield first, _checked(_selected(pa.table(batch), columns))
                first += len(batch)

    def read_groups(self, groups: Sequence[int], columns: Sequence[str] | None) -> pa.Table:
        """Returns only the cells, with no description. Text may come as a dictionary."""
        with self._opened(self.coded_columns) as file:
            # Its callers read several pieces at once, and Arrow's own threads would hold more.
            return _checked(
                _selected(file.read_row_groups(groups, columns, use_threads=False), columns)
            )

    @functools.cached_property
    def chunks(self) -> "list[RowGroup]":
        """Where each column chunk lies, and what it holds. Its writer may have set this."""
        from .footer import footer_in, row_groups

        with self.path.open("rb") as file:
            return row_groups(footer_in(file))

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "chunks"}

    def read(self, columns: Collection[str] | None = None) -> pa.Table:
        with self._opened() as file:
            table = _selected(file.read(columns), columns)
        return table.replace_schema_metadata(self.schema.metadata)

    @functools.cached_property
    def coded_columns(self) -> list[str]:
        """The text that is stored with a dictionary, but for keys and numbers kept as text."""
        from .description import Description

        description = Description.of(self.schema, "")
        texts = {field.name for field in self.schema if field.type == pa.string()}
        texts -= {*description.sql_types, *description.key}
        if not texts or not self.group_rows:
            return []
        group = self.metadata.row_group(0)
        chunks = map(group.column, range(group.num_columns))
        return [
            c.path_in_schema for c in chunks if c.has_dictionary_page and c.path_in_schema in texts
        ]

    @contextlib.contextmanager
    def _opened(self, coded: Sequence[str] = ()) -> Iterator[pq.ParquetFile]:
        """A load copies its source's pages, and the copy may be damaged later."""
        with pq.ParquetFile(
            self.path, metadata=self.metadata, read_dictionary=coded, pre_buffer=False
        ) as file:
            try:
                yield file
            except (pa.ArrowInvalid, OSError) as error:
                from .description import Description

                source = Description.of(self.schema, str(self.path)).source
                raise InputError(
                    f"{source} is not readable as Parquet, in its copy {self.path}. "
                    f"Write it again.\n{error}"
                ) from None


class _File(NamedTuple):
    path: Path
    stamp: tuple[int, ...]


@functools.lru_cache(8)
def _footer(file: _File) -> pq.FileMetaData:
    """A footer grows with the rows, so reading it for each piece would take quadratic time."""
    return pq.read_metadata(file.path)


def _checked(table: pa.Table) -> pa.Table:
    """In a damaged page, a code could point past the end of its dictionary."""
    for column in table.columns:
        if pa.types.is_dictionary(column.type):
            column.validate(full=True)
    return table


def _selected(table: pa.Table, columns: Collection[str] | None) -> pa.Table:
    """To Parquet, a name also selects the columns that start with it and a dot."""
    if columns is None or table.num_columns <= len(columns):
        return table
    return table.select(list(columns))


AnyTable = pa.Table | StoredTable


def in_memory(table: AnyTable) -> pa.Table:
    return table.read() if isinstance(table, StoredTable) else table


def pieces_of(table: AnyTable, columns: Sequence[str] | None = None) -> Iterator[pa.Table]:
    """Yields its cells in order, some rows at a time, in their own types and with no marks."""
    if not isinstance(table, StoredTable):
        narrowed = table if columns is None else table.select(columns)
        for start in range(0, len(table), ROWS_AT_ONCE):
            yield narrowed.slice(start, ROWS_AT_ONCE)
        return
    with table._opened() as file:
        for batch in file.iter_batches(ROWS_AT_ONCE, columns=columns, use_threads=False):
            yield _selected(pa.Table.from_batches([batch]), columns)


def stretches(table: AnyTable, columns: Sequence[str]) -> Iterator[pa.Table]:
    """Yields these columns in at least one described part, in order and with their own types."""
    if not isinstance(table, StoredTable):
        yield table.select(columns)
        return
    for piece in table.pieces(STRETCH_ROWS) or [Piece(table.path, range(0), 0, 0)]:
        part = table.read_piece(piece, columns)
        yield part.cast(pa.schema(map(table.schema.field, part.column_names), part.schema.metadata))
