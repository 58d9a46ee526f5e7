"""Reads a Parquet file, or a folder of them as one table."""

import contextlib
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from ...schemas.errors import InputError
from ..base.files import read_bytes
from .cells import pc
from .intake import Intake
from .limits import require_few_columns, require_modest_table
from .numbers import plain_integers

CAUTIOUS_ROWS = 256
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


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
    return _read(content, intake.source, intake)


def _read(content: bytes, source: str, intake: Intake) -> pa.Table:
    with blaming(source):
        file = pq.ParquetFile(pa.BufferReader(content))
        names, kept = file.schema_arrow.names, kept_columns(file.schema_arrow, source, intake)
        table = _within_limit(file, None if kept == names else kept, content, source)
        table.validate(full=True)
        # A name also selects the columns that start with it and a dot.
        return table if kept == names else table.select(kept)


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
            require_modest_table(size := size + batch.nbytes, len(content), source)
            batches.append(batch)
        if batches:
            return pa.Table.from_batches(batches).combine_chunks()
    require_modest_table(size, len(content), source)
    return file.read(columns)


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


def files_in(folder: Path) -> tuple[list[Path], list[Path]]:
    """Returns the Parquet files in a folder, and the others."""
    files, others = [], []
    for file in _files(folder):
        is_draft = file.suffix == ".tmp" or not file.is_file()
        has_mark = not is_draft and read_bytes(file, most=4) == b"PAR1"
        (files if has_mark or file.suffix.lower() == ".parquet" else others).append(file)
    return files, others


def read_folder(folder: Path, intake: Intake) -> pa.Table:
    return joined(folder, intake, lambda file: _read(read_bytes(file), str(file), intake))


def joined(folder: Path, intake: Intake, read: Callable[[Path], pa.Table]) -> pa.Table:
    """Returns what `read` gives of each file as one table, with the columns that folders name."""
    intake.settle_format("Parquet")
    tables: list[pa.Table] = []
    files, others = files_in(folder)
    if not files:
        raise InputError(
            f"{folder} is a folder with no Parquet files. Give the path of a file.", ("path",)
        )
    if others:
        more = f", as are {len(others) - 1:,} more" if len(others) > 1 else ""
        intake.warn(f"{others[0]} is not a Parquet file, and is left out of {folder}{more}.")
    partitions: dict[str, None] = {}
    for file in files:
        table = read(file)
        for part in file.parent.relative_to(folder).parts:
            name, equals, value = map(unquote, part.partition("="))
            if equals and name not in table.column_names and intake.wants(name):
                partitions[name] = None
                cell = pa.scalar(None if value == _HIVE_NULL else value, pa.string())
                table = table.append_column(name, pa.repeat(cell, len(table)))
        if tables and (odd := set(table.column_names) ^ set(tables[0].column_names)):
            raise InputError(
                f"Only one of {files[0]} and {file} has a column `{min(odd)}`. "
                "Give all the files the same columns."
            )
        tables.append(table)
    try:
        table = pa.concat_tables(map(_decoded, tables), promote_options="permissive")
    except pa.ArrowException as error:
        raise unlike_files(folder, error) from None
    intake.decide("files", len(files), str(files[0].relative_to(folder)))
    for name in partitions:
        position = table.column_names.index(name)
        table = table.set_column(position, name, plain_integers(table[name]) or table[name])
    return table


def unlike_files(folder: object, error: Exception) -> InputError:
    return InputError(
        f"The files in {folder} differ in a column's type. Write them alike.\n{error}"
    )


def _decoded(table: pa.Table) -> pa.Table:
    fields = (
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in table.schema
    )
    return table.cast(pa.schema(fields))


def _files(folder: Path) -> Iterator[Path]:
    """In order of name. Writers keep their own notes under names that start with `_` or a dot."""
    seen = set()

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # links can form a circle
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name[0] not in "._" or "=" in name)
        yield from (Path(parent, name) for name in sorted(names) if name[0] not in "._")
