"""Takes a large table from its source to a stored table, with the checks that `prepare` makes."""

import contextlib
import functools
import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa

from ....schemas.settings.stage import Scalar
from ....schemas.settings.tables import TableSettings
from ...base.files import read_bytes
from .. import cells
from ..column_types import AS_IS, record_types
from ..folders import table_files
from ..intake import Intake
from ..listing import Listing, changed_while_read
from ..preparation import resolve_columns, settled_columns, with_blanks_described
from ..reading import Reading, is_parquet
from ..splicing import Splicer
from ..stored import IN_KEY_ORDER, WITHOUT_NAN, AnyTable, StoredTable
from . import whole_columns
from .batches import Batch, Source
from .columns import ColumnStream, Taken
from .drafts import draft_in
from .parquet_source import ParquetSource
from .stored_keys import KeyOrder, require_stored_key


@dataclass(frozen=True)
class Loading:
    """What the load of a large table needs from its stage."""

    settings: TableSettings
    warn: Callable[[str], None]
    inputs: Mapping[str, AnyTable]
    params: Mapping[str, Scalar]
    scratch: Callable[[], Path]
    progress: Callable[[int, int | None], None]
    """Gets the rows read so far in this pass, and how many there are if that is known."""

    def load(self, source: Path | Listing, intake: Intake) -> StoredTable:
        """Takes what `is_large` has said is large."""
        before = _stamps(source)
        table = self._read(source, intake)
        # Pages are copied from where an earlier look found them, and a file may be read twice.
        if _stamps(source) != before:
            table.path.unlink()
            raise changed_while_read(source.source if isinstance(source, Listing) else source)
        return table

    def _read(self, path: Path | Listing, intake: Intake) -> StoredTable:
        with ThreadPoolExecutor(pa.cpu_count(), "load") as threads:
            if isinstance(path, Listing) and not (found := table_files(path))[1]:
                from .csv_files import CsvFiles

                return self._store(CsvFiles(path, found[0], intake, threads), intake, threads)
            if isinstance(path, Listing) or is_parquet(path, read_bytes(path, most=8)):
                return self._store(ParquetSource(path, intake), intake, threads)
            from .csv_source import CsvSource  # Parquet is spared these imports
            from .text_file import NotUtf8Error, TextFile

            file, warnings = TextFile(path, intake.settings.encoding), list[str]()
            attempt = replace(intake, warn=warnings.append, _answers={})
            try:
                try:
                    source = CsvSource(file, attempt, threads)
                    return replace(self, warn=warnings.append)._store(source, attempt, threads)
                except NotUtf8Error:
                    file.guess_encoding()
                    warnings.clear()
                    intake.decisions.clear()
                    return self._store(CsvSource(file, intake, threads), intake, threads)
            finally:
                for warning in warnings:
                    self.warn(warning)

    def _store(self, source: Source, intake: Intake, threads: Executor) -> StoredTable:
        """Reads the source until no column's type is in doubt. Mostly, once is enough."""
        names = source.reading.table.column_names
        resolve_columns(self.settings, [*dict.fromkeys([*intake.headers, *names])], intake.source)
        wanted = [n for n, name in enumerate(names) if not intake.wanted or intake.wanted(name)]
        reading = replace(source.reading, table=source.reading.table.select(wanted))
        key, given = settled_columns(reading, self.settings)
        columns = [
            ColumnStream(reading, name, given.get(name, AS_IS), self.settings, key)
            for name in reading.table.column_names
        ]
        is_settled_whole = False
        while True:
            with (
                draft_in(self.scratch(), is_kept=True) as path,
                contextlib.closing(Splicer(path)) as file,
            ):
                order = KeyOrder(key)
                rows = self._write(source, columns, key, order, file, threads)
                if not is_settled_whole and not any(column.is_stale for column in columns):
                    is_settled_whole = True
                    for column in columns:
                        batches = functools.partial(_texts_again, source, column, threads)
                        whole_columns.settle(column, batches, self.scratch)
                if not any(column.is_stale for column in columns):
                    intake.decide("rows", rows)
                    for name in names:
                        intake.wants(name)  # it records those that are not read
                    return self._finish(reading, columns, order, file)
                path.unlink()

    def _write(
        self,
        source: Source,
        columns: Sequence[ColumnStream],
        key: Sequence[str],
        order: KeyOrder,
        file: Splicer,
        threads: Executor,
    ) -> int:
        """Makes one pass. Once what it writes is sure to be of no use, it only reads on."""
        for column in columns:
            column.start_again()
        rows, is_written, writes = 0, True, deque[Future[None]]()
        with ThreadPoolExecutor(1, "load-writer") as writer:
            for batch in source.batches(threads):
                self.progress(rows, source.rows)
                watched = key if is_written and order.ascends else ()
                take = functools.partial(_take, batch, rows, is_written, watched)
                taken = dict(
                    zip((c.name for c in columns), threads.map(take, columns), strict=True)
                )
                rows += batch.rows
                is_written = is_written and not any(c.is_stale or c.is_refused for c in columns)
                if is_written:
                    if watched:
                        order.see([taken[name].values for name in key])
                    while len(writes) > 1:
                        writes.popleft().result()
                    pages = [leaf for column in taken.values() for leaf in column.pages]
                    writes.append(writer.submit(file.add, batch.rows, pages))
            for write in writes:
                write.result()
        return rows

    def _finish(
        self, reading: Reading, columns: Sequence[ColumnStream], order: KeyOrder, file: Splicer
    ) -> StoredTable:
        key, given = settled_columns(reading, self.settings)
        typed = {column.name: column.typed() for column in columns}
        schema, description = record_types(reading, typed, self.settings, given, self.warn)
        positions = {c.name: c.range_positions.finish() for c in columns if typed[c.name].ranges}
        description = replace(
            description, key=key, prefix=self.settings.prefix, ranged_rows=positions
        )
        notes = {WITHOUT_NAN: b""} | ({IN_KEY_ORDER: b""} if order.ascends else {})
        table = file.seal(description.attach(schema.empty_table()).schema, notes)
        if key and not order.ascends:
            require_stored_key(table, key, self.scratch)
        final = with_blanks_described(table, self.settings, self.warn, self.inputs, self.params)
        if (
            described := final.attach(schema.empty_table()).schema
        ).metadata == table.schema.metadata:
            return table
        return file.seal(described, notes)


def _stamps(source: Path | Listing) -> list[object]:
    try:
        paths = [source] if isinstance(source, Path) else [f.path for f in table_files(source)[0]]
        statuses = map(os.stat, paths)
        return [(status.st_ino, status.st_size, status.st_mtime_ns) for status in statuses]
    except OSError:
        return []


def _take(
    batch: Batch, first_row: int, is_written: bool, watched: Sequence[str], column: ColumnStream
) -> Taken:
    return column.take(batch.columns[column.name], first_row, is_written, column.name in watched)


def _texts_again(
    source: Source, column: ColumnStream, threads: Executor
) -> Iterator[tuple[pa.Array, int]]:
    first_row = 0
    for batch in source.batches(threads):
        yield cells.plain(column.texts(batch.columns[column.name])), first_row
        first_row += batch.rows
