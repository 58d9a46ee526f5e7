"""Writes a large table as Parquet: cheaply, and so that a few of its rows are quick to fetch."""

import base64
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

ROW_GROUP_ROWS = 2**17
# A column with more distinct text than this in a row group is written plainly from there on.
_DICTIONARY_BYTES = 2**16


def write_large(table: pa.Table, path: Path, progress: Callable[[int], None]) -> Counter[str]:
    """Counts a result's statuses on the way. `progress` gets the number of rows written."""
    from ..tables.description import Description

    schema, counts, repetitive = table.schema, Counter[str](), []
    if is_result(table):
        statuses, counts = _coded(table["status"])
        table = table.set_column(schema.get_field_index("status"), "status", statuses)
        repetitive = ["status", "world_view"]
    others = [field for field in schema if field.name not in repetitive]
    # Encodings are chosen by name, and a user's own stage may repeat one.
    unfit = {field.name for field in others if not pa.types.is_integer(field.type)}
    integers = [field.name for field in others if field.name not in unfit]
    # Text is slow to compare, and rows are looked up by their first column or their key.
    sought = [*integers, *repetitive[1:], schema.names[0], *Description.of(schema, "").key]
    options: dict[str, Any] = {
        "use_dictionary": [name for name in schema.names if name not in integers],
        "dictionary_pagesize_limit": _DICTIONARY_BYTES,
        # A sixth of the time of a dictionary on ids, and less than half the bytes.
        "column_encoding": dict.fromkeys(integers, "DELTA_BINARY_PACKED"),
        "write_statistics": sought,
    }
    with pq.ParquetWriter(path, table.schema, store_schema=False, **options) as writer:
        for start in range(0, len(table), ROW_GROUP_ROWS):
            progress(start)
            # In one piece, or the bytes and their digest would depend on how it was chunked.
            writer.write_table(table.slice(start, ROW_GROUP_ROWS).combine_chunks())
        # What `store_schema` would add, but with `status` as the text that it is.
        original = {b"ARROW:schema": base64.b64encode(schema.serialize())}
        writer.add_key_value_metadata((schema.metadata or {}) | original)
    return counts


def is_result(table: pa.Table) -> bool:
    names = table.column_names
    return (
        names.count("status") == names.count("world_view") == 1
        and table["status"].type == pa.string()
    )


def _coded(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, Counter[str]]:
    """As a dictionary. Chunks that share their memory are read once."""
    import pyarrow.compute as pc

    places = [
        (chunk.offset, len(chunk), *(buffer and buffer.address for buffer in chunk.buffers()))
        for chunk in column.chunks
    ]
    distinct = dict(zip(places, column.chunks, strict=True))
    coded = {place: chunk.dictionary_encode() for place, chunk in distinct.items()}
    words = sorted({word for chunk in coded.values() for word in chunk.dictionary.to_pylist()})
    dictionary, counts = pa.array(words, pa.string()), Counter[str]()
    for place, times in Counter(places).items():
        chunk = coded[place]
        codes = pc.call_function("index_in", [chunk.dictionary], pc.SetLookupOptions(dictionary))
        coded[place] = pa.DictionaryArray.from_arrays(codes.take(chunk.indices), dictionary)
        for row in chunk.value_counts().to_pylist():
            counts[row["values"]] += row["counts"] * times
    return pa.chunked_array([coded[place] for place in places]), counts
