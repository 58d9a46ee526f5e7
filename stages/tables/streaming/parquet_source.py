"""Reads large Parquet files in batches, and offers their pages to be kept as they are."""

import contextlib
import functools
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from .. import folders, footer, parquet
from ..cells import pc, plain
from ..description import Description
from ..foreign_types import converter, with_ordinary_types
from ..intake import Intake
from ..limits import require_modest_table
from ..listing import Listing
from ..reading import Reading
from ..splicing import Pages
from .batches import Batch, BatchColumn, Original, at_hand, in_one_piece
from .kept_types import as_stored, can_keep

BATCH_ROWS = 2**17
KEPT_ROWS = range(2**14, 2**20 + 1)
"""A row group of another size is cut up, or joined with others."""
FEWEST_CHECKED_ROWS = 2**11
"""From so many rows, a group that an earlier load has checked is kept too."""
_KEPT_BYTES, _BATCH_BYTES = 2**28, 2**25
_LONGEST_UNMEASURED = 256


class ParquetSource:
    """A `Source` for one file, or for a folder of them."""

    def __init__(self, source: Path | Listing, intake: Intake) -> None:
        self._intake, self._files = intake, list[tuple[Path, str, list[str], int]]()
        description, self._checked = Description(intake.source), set[Path]()
        if isinstance(source, Listing):
            files, _ = folders.table_files(source, intake.warn)
            self._checked = {file.path for file in files if file.is_checked}
            samples = [Reading(self._sample(file.path), description, True) for file in files]
            self._samples = folders.joined(source, files, samples, intake).table
            pairs = zip(files, self._files, strict=True)
            counts = [folders.file_rows(file, description, rows) for file, (*_, rows) in pairs]
            description = Description(intake.source, file_rows=counts, file_root=str(source.root))
        else:
            intake.settle_format("Parquet")
            self._samples = self._sample(source)
        self.rows: int | None = sum(rows for *_, rows in self._files)
        self.reading = Reading(self._samples[:0], description, True, decisions=intake.decisions)

    def _sample(self, path: Path) -> pa.Table:
        """Returns a file's first row, which is enough to settle the types of a folder's columns."""
        if path in self._checked:
            with _opened(path, "us") as file:
                schema = file.schema_arrow
                self._files.append((path, "us", schema.names, file.metadata.num_rows))
            kept = parquet.kept_columns(schema, str(path), self._intake)
            return pa.table([pa.nulls(1, kind) for kind in schema.types], schema=schema).select(
                kept
            )
        with parquet.blaming(path), pa.OSFile(os.fsencode(path)) as raw:
            unit = parquet.int96_unit(raw, path)
        with parquet.blaming(path), _opened(path, unit, buffer=2**16) as file:
            names = parquet.kept_columns(file.schema_arrow, str(path), self._intake)
            self._files.append((path, unit, names, file.metadata.num_rows))
            if len(set(names)) < len(names):
                return file.schema_arrow.empty_table()  # a repeated name is refused next
            first = next(file.iter_batches(1, columns=names, use_threads=False), None)
            table = pa.table(first) if first else file.schema_arrow.empty_table()
            return with_ordinary_types(table.select(names))

    def batches(self, threads: Executor) -> Iterator[Batch]:
        waiting: list[Mapping[str, pa.Array]] = []
        rows = size = 0
        for part in self._parts():
            if not isinstance(part, Batch):
                waiting.append(part)
                rows += len(next(iter(part.values())))
                size += sum(cells.nbytes for cells in part.values())
            if waiting and (isinstance(part, Batch) or rows >= BATCH_ROWS or size >= _BATCH_BYTES):
                yield _joined(waiting, rows)
                waiting, rows, size = [], 0, 0
            if isinstance(part, Batch):
                yield part
        if waiting:
            yield _joined(waiting, rows)

    def _parts(self) -> Iterator[Batch | Mapping[str, pa.Array]]:
        filled = (file for file in self._files if file[-1])
        for number, (path, unit, names, _) in enumerate(filled):
            sample = self._samples[number : number + 1]
            named = {n: sample[n][0] for n in sample.column_names if n not in names}
            with parquet.blaming(path):
                source, is_checked = self._intake.source, path in self._checked
                file = _File(path, unit, names, named, sample.schema, source, is_checked)
                yield from file.parts()


class _File:
    """One file of a table. `named` has the values that its folders give some further columns."""

    def __init__(
        self,
        path: Path,
        int96_unit: str,
        names: list[str],
        named: Mapping[str, pa.Scalar],
        schema: pa.Schema,
        source: str,
        is_checked: bool,
    ) -> None:
        self._is_checked = is_checked
        self._path, self._names, self._named, self._schema = path, names, named, schema
        self._source, self._readers, self._lock = source, threading.local(), threading.Lock()
        self._open = functools.partial(_opened, path, int96_unit)
        with self._open() as file, path.open("rb") as raw:
            self._metadata, own = file.metadata, file.schema_arrow
            self._groups = footer.row_groups(footer.footer_in(raw))
            self._size, self._stored = 0, os.fstat(raw.fileno()).st_size
            self._weigh(parquet.size_without_text(file))
        leaves = list(map(self._metadata.schema.column, range(self._metadata.num_columns)))
        flat = footer.flat_leaves(self._metadata, own)
        self._leaves = {name: flat[name] for name in names if name in flat}
        self._texts = {
            n for n, at in self._leaves.items() if leaves[at].physical_type == "BYTE_ARRAY"
        }
        self._converters = {name: converter(own.field(name)) for name in names}
        self._keepable = {
            name
            for name, at in self._leaves.items()
            if can_keep(leaves[at], own.field(name).type, schema.field(name).type)
        }

    def parts(self) -> Iterator[Batch | Mapping[str, pa.Array]]:
        for number, group in enumerate(self._groups):
            chunks = {name: group.chunks[leaf] for name, leaf in self._leaves.items()}
            size = sum(chunk.unpacked_size for chunk in chunks.values())
            # The text of these cannot be measured before it is spelt out.
            is_risky = len(chunks) < len(self._names) or any(
                c.shares_prefixes for c in chunks.values()
            )
            is_checked = self._is_checked and group.rows >= FEWEST_CHECKED_ROWS
            if (is_checked or group.rows in KEPT_ROWS) and size <= _KEPT_BYTES and not is_risky:
                columns = {name: self._column(number, name, chunks[name]) for name in self._names}
                for name, value in self._named.items():
                    columns[name] = BatchColumn(functools.partial(pa.repeat, value, group.rows))
                yield Batch(group.rows, columns)
            elif group.rows:
                most = max(1, min(BATCH_ROWS // 4, group.rows * _BATCH_BYTES // max(size, 1)))
                coded = [name for name in self._texts if chunks[name].is_coded]
                yield from self._cut_up(number, parquet.CAUTIOUS_ROWS if is_risky else most, coded)

    def _cut_up(
        self, group: int, rows: int, coded: Sequence[str]
    ) -> Iterator[Mapping[str, pa.Array]]:
        with self._open(self._metadata, coded, 2**18) as file:
            for batch in file.iter_batches(rows, [group], self._names):
                columns = {name: self._checked(name, batch.column(name)) for name in self._names}
                yield columns | {
                    n: pa.repeat(value, len(batch)) for n, value in self._named.items()
                }

    def _column(self, group: int, name: str, chunk: footer.Chunk) -> BatchColumn:
        read = functools.partial(self._read, group, name, chunk)
        if name not in self._keepable:
            return BatchColumn(read)
        listed = functools.partial(self._listed, chunk)
        if self._is_checked and chunk.nulls is not None:
            return BatchColumn(read, Original(lambda: self._pages(chunk), listed, chunk.nulls))
        read = functools.cache(read)

        def pages() -> Pages:
            claimed = self._metadata.row_group(group).column(self._leaves[name]).statistics
            is_true = _are_true(claimed, read())
            nulls = read().null_count
            read.cache_clear()  # the next column then reuses the memory
            return self._pages(chunk if is_true else chunk._replace(after=b"").counting(nulls))

        return BatchColumn(read, Original(pages, listed))

    def _read(self, group: int, name: str, chunk: footer.Chunk) -> pa.Array:
        with parquet.blaming(self._path):
            cells = None
            if name in self._texts and chunk.dictionary_size:
                # Pages in a delta encoding cannot be read into a dictionary.
                with contextlib.suppress(pa.ArrowException, OSError):
                    cells = self._decoded(group, name, True)
            if cells is None:
                cells = self._decoded(group, name, False)
            if len(cells) != self._groups[group].rows:
                raise OSError(f"Column `{name}` has another number of rows than its row group.")
            return self._checked(name, in_one_piece(cells))

    def _decoded(self, group: int, name: str, is_coded: bool) -> pa.ChunkedArray:
        """Each thread has readers of its own, since one cannot be shared."""
        readers = vars(self._readers).setdefault("by_coding", {})
        if is_coded not in readers:
            readers[is_coded] = self._open(self._metadata, self._texts if is_coded else ())
        return readers[is_coded].read_row_group(group, [name], use_threads=False)[name]

    def _checked(self, name: str, cells: pa.Array) -> pa.Array:
        cells.validate(full=not self._is_checked)
        if name not in self._leaves:
            self._weigh(cells.nbytes)
        elif name in self._texts:
            self._weigh(parquet.text_bytes(cells) if pa.types.is_dictionary(cells.type) else 0)
        if convert := self._converters[name]:
            cells = convert(cells)
        kind = self._schema.field(name).type
        is_coded_text = pa.types.is_dictionary(cells.type) and as_stored(cells.type) == pa.string()
        if cells.type == kind or (is_coded_text and as_stored(kind) == pa.string()):
            return cells
        try:
            return cells.cast(kind)
        except pa.ArrowException as error:
            raise parquet.unlike_files(self._source, error) from None

    def _weigh(self, size: int) -> None:
        if self._is_checked:
            return
        with self._lock:
            self._size += size
            require_modest_table(self._size, self._stored, self._path)

    def _pages(self, chunk: footer.Chunk) -> Pages:
        with parquet.blaming(self._path), self._path.open("rb", buffering=0) as file:
            if not (
                chunk.start >= len(footer.MARK) and 0 <= chunk.size <= self._stored - chunk.start
            ):
                raise OSError("A column lies outside the file.")
            return Pages(chunk, os.pread(file.fileno(), chunk.size, chunk.start))

    def _listed(self, chunk: footer.Chunk) -> list[bytes] | None:
        with parquet.blaming(self._path), self._path.open("rb", buffering=0) as file:
            texts = footer.small_dictionary(file.fileno(), chunk)
        return texts if texts and max(map(len, texts)) <= _LONGEST_UNMEASURED else None


def _are_true(claimed: pq.Statistics | None, cells: pa.Array) -> bool:
    """Says whether a chunk's statistics hold. Later stages go by them, and skip its cells."""
    if claimed is None or claimed.null_count != cells.null_count or not claimed.has_min_max:
        return False
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary
    if as_stored(cells.type) == pa.string():
        least, greatest = pc.min_max(plain(cells).view(pa.binary())).as_py().values()
        return least is not None and claimed.min_raw <= least and greatest <= claimed.max_raw
    if pa.types.is_temporal(cells.type):
        cells = cells.view(pa.int32() if cells.type.bit_width == 32 else pa.int64())
        return [*pc.min_max(cells).as_py().values()] == [claimed.min_raw, claimed.max_raw]
    if pa.types.is_float16(cells.type):
        return False
    return [*pc.min_max(cells).as_py().values()] == [claimed.min, claimed.max]


def _opened(
    path: Path,
    int96_unit: str,
    metadata: pq.FileMetaData | None = None,
    coded: Iterable[str] = (),
    buffer: int = 0,
) -> pq.ParquetFile:
    # Given a name, Arrow might take it for the address of another file system.
    file = pa.OSFile(os.fsencode(path))
    return pq.ParquetFile(
        file,
        metadata=metadata,
        read_dictionary=list(coded),
        buffer_size=buffer,
        pre_buffer=False,
        coerce_int96_timestamp_unit=int96_unit,
    )


def _joined(parts: Sequence[Mapping[str, pa.Array]], rows: int) -> Batch:
    columns = {}
    for name in parts[0]:
        arrays = [part[name] for part in parts]
        if len({cells.type for cells in arrays}) > 1:  # only some are dictionaries
            arrays = list(map(plain, arrays))
        columns[name] = at_hand(pa.chunked_array(arrays))
    return Batch(rows, columns)
