"""Reads a Parquet file."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ...schemas.errors import InputError
from .cells import pc
from .foreign_types import with_ordinary_types
from .intake import Intake
from .limits import require_few_columns, require_modest_table

CAUTIOUS_ROWS = 256
MOST_BYTES_AT_ONCE = 2**31 - 1
"""An Arrow array holds no more text than this."""


class TooLargeAtOnceError(InputError):
    """Says that a source must be read in batches, though its files are small."""

    def __init__(self, source: object) -> None:
        super().__init__(f"{source} holds over 2 GiB. Give it as a plain Parquet file.")


@contextlib.contextmanager
def blaming(source: object) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{source} is not readable as Parquet. Write it again.\n{error}") from None


def read_headers(path: Path) -> list[str]:
    with blaming(path), path.open("rb") as file:
        return pq.read_schema(file).names


def read_file(content: bytes, intake: Intake) -> pa.Table:
    intake.settle_format("Parquet")
    return read_content(content, intake.source, intake)


def int96_unit(file: pa.NativeFile, source: object) -> str:
    """Returns the unit that keeps each of the timestamps that Spark, Hive and Impala write.

    Nanoseconds reach only from 1677 to 2262, and Arrow wraps any other moment into those years.
    """
    fine, wide = (pq.ParquetFile(file, coerce_int96_timestamp_unit=unit) for unit in ("ns", "us"))
    leaves = map(fine.schema.column, range(fine.metadata.num_columns))
    old = [leaf.path for leaf in leaves if leaf.physical_type == "INT96"]
    if not (names := [name for name in old if name in fine.schema_arrow.names]):
        return "us"
    has_nanoseconds = is_far = False
    for batches in zip(*(each.iter_batches(columns=names) for each in (fine, wide)), strict=True):
        for columns in zip(*(batch.columns for batch in batches), strict=True):
            nanos, micros = (c.cast(pa.int64()).fill_null(0).to_numpy() for c in columns)
            has_nanoseconds |= bool((nanos != micros * 1000).any())  # both wrap alike
            is_far |= bool((abs(micros) >= 2**63 // 1000).any())
    if has_nanoseconds and is_far:
        raise InputError(
            f"{source} has timestamps with nanoseconds, and some outside the years 1677 to 2262. "
            "No type holds both. Write it again with microseconds."
        )
    return "ns" if has_nanoseconds else "us"


def read_content(content: bytes, source: str, intake: Intake) -> pa.Table:
    with blaming(source):
        unit = int96_unit(pa.BufferReader(content), source)
        file = pq.ParquetFile(pa.BufferReader(content), coerce_int96_timestamp_unit=unit)
        names, kept = file.schema_arrow.names, kept_columns(file.schema_arrow, source, intake)
        table = _within_limit(file, None if kept == names else kept, content, source)
        table.validate(full=True)
        # A name also selects the columns that start with it and a dot.
        return with_ordinary_types(table if kept == names else table.select(kept))


def kept_columns(schema: pa.Schema, source: str, intake: Intake) -> list[str]:
    names = schema.names
    require_few_columns(len(names), source)
    index = _pandas_index(schema)
    if index and not any(row.decision == "index" for row in intake.decisions):
        intake.decide("index", "left out", index[0])
    return [name for name in names if name not in index and intake.wants(name)] or names[:1]


def size_without_text(file: pq.ParquetFile) -> int:
    """Estimates from its footer the memory that a file would take, but for repeated text."""
    metadata, size = file.metadata, 0
    leaves = list(map(file.schema.column, range(metadata.num_columns)))
    # This raises on a list's damaged metadata, over which `group.column` would abort the process.
    if lists := [number for number, leaf in enumerate(leaves) if leaf.max_repetition_level]:
        file.scan_contents([leaves[number].path for number in lists])
    widths = [max(leaf.length, 8) for leaf in leaves]
    flat_width = sum(widths) - sum(widths[number] for number in lists)
    for group in map(metadata.row_group, range(metadata.num_row_groups)):
        size += group.total_byte_size + group.num_rows * flat_width
        size += sum(group.column(number).num_values * widths[number] for number in lists)
    return size


def _within_limit(
    file: pq.ParquetFile, columns: list[str] | None, content: bytes, source: str
) -> pa.Table:
    """A few bytes can stand for a billion rows, or for one long text in each of a million."""
    metadata, size = file.metadata, size_without_text(file)
    require_modest_table(size, len(content), source)
    leaves = map(file.schema.column, range(metadata.num_columns))
    texts = [number for number, leaf in enumerate(leaves) if leaf.physical_type == "BYTE_ARRAY"]
    tops = set(columns or file.schema_arrow.names)
    with_text = [
        f.name for f in file.schema_arrow if f.name in tops and not pa.types.is_primitive(f.type)
    ]
    try:
        coded = pq.ParquetFile(pa.BufferReader(content), metadata=metadata, read_dictionary=texts)
        for group in range(metadata.num_row_groups):
            for column in coded.read_row_group(group, with_text).columns:
                size += sum(map(text_bytes, column.chunks))
    except (pa.ArrowException, OSError):
        # Delta encodings cannot be read as a dictionary, so they are measured as they come.
        batches = []
        for batch in file.iter_batches(CAUTIOUS_ROWS, columns=columns):
            _require_room(size := size + batch.nbytes, len(content), source)
            batches.append(batch)
        if batches:
            return pa.Table.from_batches(batches).combine_chunks()
    _require_room(size, len(content), source)
    return file.read(columns)


def _require_room(size: int, stored: int, source: str) -> None:
    require_modest_table(size, stored, source)
    if size > MOST_BYTES_AT_ONCE:
        raise TooLargeAtOnceError(source)


def text_bytes(values: pa.Array) -> int:
    kind = values.type
    if isinstance(values, pa.ExtensionArray):
        return text_bytes(values.storage)
    if pa.types.is_dictionary(kind):
        lengths = pc.binary_length(values.dictionary).take(values.indices)
        return pc.sum(lengths, min_count=0).as_py()
    if pa.types.is_struct(kind):
        return sum(map(text_bytes, values.flatten()))
    return text_bytes(values.values) if pa.types.is_nested(kind) else 0


def _pandas_index(schema: pa.Schema) -> list[str]:
    """The columns in which pandas keeps an index that has no name."""
    is_from_pandas = b"pandas" in (schema.metadata or {})
    return [n for n in schema.names if is_from_pandas and re.fullmatch(r"__index_level_\d+__", n)]


def unlike_files(folder: object, error: Exception) -> InputError:
    return InputError(
        f"The files in {folder} differ in a column's type. Write them alike.\n{error}"
    )
