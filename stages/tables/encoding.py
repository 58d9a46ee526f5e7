"""Writes a large table as Parquet: cheaply, and so that a few of its rows are quick to fetch."""

import base64
import io
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .stored import AnyTable, StoredTable

if TYPE_CHECKING:
    from .splicing import Pages

ROW_GROUP_ROWS = 2**17
CODED_TEXT = pa.dictionary(pa.int32(), pa.string())
# A column with more distinct text than this in a row group is written plainly from there on.
DICTIONARY_BYTES = 2**16


def is_result(table: AnyTable | pa.Schema) -> bool:
    schema: pa.Schema = getattr(table, "schema", table)
    return (
        schema.names.count("status") == schema.names.count("world_view") == 1
        and schema.field("status").type == pa.string()
    )


def status_counts(result: StoredTable) -> Counter[str]:
    """Returns how many rows have each status, reading them only if nobody has counted yet."""
    if result.statuses is None:
        counts = Counter[str]()
        with pq.ParquetFile(result.path, read_dictionary=["status"]) as file:
            for batch in file.iter_batches(ROW_GROUP_ROWS, columns=["status"]):
                counts.update(_coded([batch.column(0)])[1])
        result.statuses = counts
    return Counter(result.statuses)


def write_large(table: pa.Table, path: Path, progress: Callable[[int], None]) -> "Encoder":
    """Returns the encoder, which has closed. `progress` gets the number of rows written."""
    from .streaming.batches import ahead

    encoder, starts = Encoder(path, table.schema), range(0, len(table), ROW_GROUP_ROWS)
    try:
        with ThreadPoolExecutor(pa.cpu_count(), "encode") as threads:
            groups = ahead(threads, encoder.encode, (table.slice(s, starts.step) for s in starts))
            for start, group in zip(starts, groups, strict=True):
                progress(start)
                encoder.add(group)
        encoder.close(table.schema.metadata)
    finally:
        encoder.abandon()
    return encoder


class Group(NamedTuple):
    """A row group that is encoded, and not yet written."""

    rows: int
    pages: "list[Pages]"
    statuses: Mapping[str, int]


class Encoder:
    """Writes a table a row group at a time. The bytes do not depend on how its rows were chunked.

    The text columns that are named in `coded`, and a result's `status`, are written from
    dictionaries, which is much quicker where they come as such. They are read back as plain text.
    """

    def __init__(self, path: Path, schema: pa.Schema, coded: Collection[str] = ()) -> None:
        from .description import Description  # a run without tables is spared its import
        from .splicing import Splicer

        self.statuses = Counter[str]()
        self.digest = ""
        """The file's SHA-256, once it is closed."""
        self._schema = schema
        self._status = schema.get_field_index("status") if is_result(schema) else None
        self._coded = {
            position
            for position, field in enumerate(schema)
            if position == self._status or (field.name in coded and field.type == pa.string())
        }
        # Text is slow to compare, and rows are looked up by their first column or their key.
        sought = [schema.names[0], *Description.of(schema, "").key]
        self._written = pa.schema(
            field.with_type(CODED_TEXT) if position in self._coded else field
            for position, field in enumerate(schema)
        )
        # Encodings are chosen by name, and a user's own stage may repeat one.
        unfit = {field.name for field in schema if not pa.types.is_integer(field.type)}
        integers = [name for name in schema.names if name not in unfit]
        self._options: dict[str, Any] = {
            "store_schema": False,
            "store_decimal_as_integer": False,
            "use_dictionary": [name for name in schema.names if name not in integers],
            "dictionary_pagesize_limit": DICTIONARY_BYTES,
            # A sixth of the time of a dictionary on ids, and less than half the bytes.
            "column_encoding": dict.fromkeys(integers, "DELTA_BINARY_PACKED"),
            "write_statistics": [*integers, *sought],
        }
        self._constants: dict[int, tuple[pa.ChunkedArray, list[Pages]]] = {}
        self._file = Splicer(path)

    def write(self, *slices: pa.Table) -> None:
        """Writes these rows as one row group."""
        self.add(self.encode(*slices))

    def encode(self, *slices: pa.Table) -> Group:
        """Several threads may call this at once."""
        pages, statuses = [], {}
        for position, field in enumerate(self._schema):
            chunks = [chunk for rows in slices for chunk in rows.column(position).chunks]
            if position in self._coded:
                coded, counts = _coded(chunks)
                column, is_constant = pa.chunked_array([coded]), len(counts) == 1
                statuses = counts if position == self._status else statuses
            else:
                alike = [c if c.type == field.type else c.cast(field.type) for c in chunks]
                # In one piece, or the bytes and their digest would depend on how it was chunked.
                column = pa.table([pa.chunked_array(alike)], [""]).combine_chunks().column(0)
                is_constant = pa.types.is_integer(field.type) and _is_constant(column.chunk(0))
            pages += self._pages(position, column, is_constant)
        return Group(sum(map(len, slices)), pages, statuses)

    def _pages(self, position: int, column: pa.ChunkedArray, is_constant: bool) -> "list[Pages]":
        """A column such as `world_view` is the same in every row group, and is encoded once."""
        from .splicing import pages_in, written

        if is_constant and (last := self._constants.get(position)) and last[0].equals(column):
            return last[1]
        table = pa.Table.from_arrays([column], schema=pa.schema([self._written.field(position)]))
        pages = pages_in(written(table, **self._options))
        if is_constant:
            self._constants[position] = column, pages
        return pages

    def add(self, group: Group) -> None:
        self._file.add(group.rows, group.pages)
        self.statuses.update(group.statuses)

    def abandon(self) -> None:
        """Closes the file as it stands."""
        self._file.close()

    def close(self, metadata: Mapping[bytes, bytes] | None) -> None:
        """Ends the file. The table's description comes last, since it may rest on all the rows."""
        schema = self._schema
        schema = schema.with_metadata(metadata) if metadata else schema.remove_metadata()
        # What `store_schema` would add, but with coded columns as the text that they are.
        original = {b"ARROW:schema": base64.b64encode(schema.serialize())}
        empty = io.BytesIO()
        with pq.ParquetWriter(empty, self._written, **self._options) as writer:
            writer.add_key_value_metadata((schema.metadata or {}) | original)
        self.digest = self._file.end_as(empty)
        self._file.close()


def _coded(chunks: list[pa.Array]) -> tuple[pa.DictionaryArray, dict[str, int]]:
    """Returns the texts over a sorted dictionary of just those that occur, and their counts."""
    seen, counts = [], Counter[str]()
    for chunk in filter(len, chunks):
        coded = chunk if isinstance(chunk, pa.DictionaryArray) else _dictionary_of(chunk)
        words: list[str | None] = coded.dictionary.to_pylist()
        indices = coded.indices
        if indices.null_count:
            indices = indices.cast(pa.int32()).fill_null(len(words))
            words.append(None)
        codes = indices.to_numpy()
        seen.append((words, codes))
        for word, count in zip(words, _occurrences(codes, len(words)), strict=True):
            if count and word is not None:
                counts[word] += count
    ranks: dict[str | None, int] = {word: rank for rank, word in enumerate(sorted(counts))}
    recoded, start = np.empty(sum(map(len, chunks)), np.int32), 0
    for words, codes in seen:
        new_codes = np.array([ranks.get(word, -1) for word in words], np.int32)
        own = recoded[start : (start := start + len(codes))]
        if len(words) == 2:  # as most statuses are, and far quicker than a look-up
            np.multiply(codes, new_codes[1] - new_codes[0], out=own, casting="unsafe")
            own += new_codes[0]
        else:
            new_codes.take(codes, out=own, mode="clip")
    if counts.total() < len(recoded):
        positions = pa.array(recoded, mask=recoded < 0)
    else:  # `pa.array` would import numpy.ma
        positions = pa.Array.from_buffers(pa.int32(), len(recoded), [None, pa.py_buffer(recoded)])
    dictionary = pa.array(list(ranks), pa.string())
    return pa.DictionaryArray.from_arrays(positions, dictionary, safe=False), counts


def _is_constant(cells: pa.Array) -> bool:
    return not cells.null_count and cells[1:].equals(cells[:-1])


def _dictionary_of(texts: pa.Array) -> pa.DictionaryArray:
    """Often all rows are known, and seeing that is far quicker than hashing them."""
    if not _is_constant(texts):
        return texts.dictionary_encode()
    codes = pa.Array.from_buffers(pa.int8(), len(texts), [None, pa.py_buffer(bytes(len(texts)))])
    return pa.DictionaryArray.from_arrays(codes, texts[:1], safe=False)


def _occurrences(codes: np.ndarray, size: int) -> list[int]:
    if size <= 8:  # a few vectorised passes are quicker than one that scatters
        return [int(np.count_nonzero(codes == code)) for code in range(size)]
    return np.bincount(codes, minlength=size).tolist()
