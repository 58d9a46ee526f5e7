"""Encodes one column of a batch as Parquet pages, by way of a file that holds only that."""

import io

import pyarrow as pa
import pyarrow.parquet as pq

from .. import footer
from ..cells import has_several_values
from ..encoding import CODED_TEXT, DICTIONARY_BYTES
from .batches import Pages


def written(table: pa.Table, **options: object) -> bytes:
    """Returns a file of one row group, whose types are stored as in a spliced file."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, 2**26, store_decimal_as_integer=True, **options)  # pyright: ignore[reportArgumentType]
    return sink.getvalue().to_pybytes()


def encoded(name: str, cells: pa.Array, is_sought: bool) -> list[Pages]:
    """Returns a chunk for each leaf of a column. A dictionary is written as the values it holds.

    Rows are looked up by a column that `is_sought`, so even text then gets its statistics.
    """
    is_coded = cells.type == CODED_TEXT and cells.dictionary.nbytes <= DICTIONARY_BYTES
    if pa.types.is_dictionary(cells.type) and not is_coded:
        cells = cells.dictionary_decode()
    is_integer, is_decimal = pa.types.is_integer(cells.type), pa.types.is_decimal(cells.type)
    content = written(
        pa.table([cells], [name]),
        store_schema=False,
        # Deltas and codes are packed already.
        compression="none" if is_integer or is_coded else "snappy",
        use_dictionary=not is_integer,
        dictionary_pagesize_limit=DICTIONARY_BYTES,
        column_encoding="DELTA_BINARY_PACKED" if is_integer else None,
        write_statistics=is_sought or is_decimal or pa.types.is_primitive(cells.type),
    )
    ((_, chunks),) = footer.row_groups(footer.footer_in(io.BytesIO(content)))
    if not has_several_values(cells.type) and chunks[0].nulls is None:
        chunks = [chunks[0].counting(cells.null_count)]
    return [Pages(chunk, memoryview(content)[chunk.start :][: chunk.size]) for chunk in chunks]
