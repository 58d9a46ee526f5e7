"""Writes a large table as Parquet: cheaply, and so that a few of its rows are quick to fetch."""

import base64
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .stored import AnyTable, StoredTable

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


def write_large(table: pa.Table, path: Path, progress: Callable[[int], None]) -> Counter[str]:
    """Counts a result's statuses on the way. `progress` gets the number of rows written."""
    encoder = Encoder(path, table.schema)
    try:
        for start in range(0, len(table), ROW_GROUP_ROWS):
            progress(start)
            encoder.write(table.slice(start, ROW_GROUP_ROWS))
    finally:
        encoder.close(table.schema.metadata)
    return encoder.statuses


class Encoder:
    """Writes a table a row group at a time. The bytes do not depend on how its rows were chunked.

    The text columns that are named in `coded`, and a result's `status`, are written from
    dictionaries, which is much quicker where they come as such. They are read back as plain text.
    """

    def __init__(self, path: Path, schema: pa.Schema, coded: Collection[str] = ()) -> None:
        from .description import Description  # a run without tables is spared its import

        self.statuses = Counter[str]()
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
        options: dict[str, Any] = {
            "use_dictionary": [name for name in schema.names if name not in integers],
            "dictionary_pagesize_limit": DICTIONARY_BYTES,
            # A sixth of the time of a dictionary on ids, and less than half the bytes.
            "column_encoding": dict.fromkeys(integers, "DELTA_BINARY_PACKED"),
            "write_statistics": [*integers, *sought],
        }
        self._writer = pq.ParquetWriter(path, self._written, store_schema=False, **options)

    def write(self, *slices: pa.Table) -> None:
        """Writes these rows as one row group."""
        columns = []
        for position, field in enumerate(self._schema):
            chunks = [chunk for rows in slices for chunk in rows.column(position).chunks]
            if position in self._coded:
                column, counts = _coded(chunks)
                self.statuses.update(counts if position == self._status else ())
            else:
                alike = [c if c.type == field.type else c.cast(field.type) for c in chunks]
                # In one piece, or the bytes and their digest would depend on how it was chunked.
                column = pa.table([pa.chunked_array(alike)], [""]).combine_chunks().column(0)
            columns.append(column)
        self._writer.write_table(pa.Table.from_arrays(columns, schema=self._written))

    def close(self, metadata: Mapping[bytes, bytes] | None) -> None:
        """Ends the file. The table's description comes last, since it may rest on all the rows."""
        schema = self._schema
        schema = schema.with_metadata(metadata) if metadata else schema.remove_metadata()
        # What `store_schema` would add, but with coded columns as the text that they are.
        original = {b"ARROW:schema": base64.b64encode(schema.serialize())}
        with self._writer:
            self._writer.add_key_value_metadata((schema.metadata or {}) | original)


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
    positions = pa.array(recoded, mask=recoded < 0 if counts.total() < len(recoded) else None)
    dictionary = pa.array(list(ranks), pa.string())
    return pa.DictionaryArray.from_arrays(positions, dictionary, safe=False), counts


def _dictionary_of(texts: pa.Array) -> pa.DictionaryArray:
    """Often all rows are known, and seeing that is far quicker than hashing them."""
    if texts.null_count or not texts[1:].equals(texts[:-1]):
        return texts.dictionary_encode()
    return pa.DictionaryArray.from_arrays(np.zeros(len(texts), np.int8), texts[:1], safe=False)


def _occurrences(codes: np.ndarray, size: int) -> list[int]:
    if size <= 8:  # a few vectorised passes are quicker than one that scatters
        return [int(np.count_nonzero(codes == code)) for code in range(size)]
    return np.bincount(codes, minlength=size).tolist()
