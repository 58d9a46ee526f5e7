"""Encodes one column of a batch as Parquet pages, by way of a file that holds only that."""

import pyarrow as pa

from ..cells import has_several_values
from ..encoding import CODED_TEXT, DICTIONARY_BYTES
from ..splicing import Pages, pages_in, written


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
    pages = pages_in(content)
    if not has_several_values(cells.type) and pages[0].chunk.nulls is None:
        return [pages[0]._replace(chunk=pages[0].chunk.counting(cells.null_count))]
    return pages
