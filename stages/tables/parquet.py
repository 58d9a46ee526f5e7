"""Reads a Parquet file, or a folder of them as one table."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from ...schemas.errors import InputError
from ..files import read_bytes
from .cells import inferred, pc
from .intake import Intake
from .limits import require_few_columns, require_modest_table

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@contextlib.contextmanager
def _blaming(source: object) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{source} is not readable as Parquet. Write it again.\n{error}") from None


def read_headers(path: Path) -> list[str]:
    with _blaming(path), path.open("rb") as file:
        return pq.read_schema(file).names


def read_file(content: bytes, intake: Intake) -> pa.Table:
    intake.settle_format("Parquet")
    return _read(content, intake.source, intake)


def _read(content: bytes, source: str, intake: Intake) -> pa.Table:
    with _blaming(source):
        file = pq.ParquetFile(pa.BufferReader(content))
        names, metadata = file.schema_arrow.names, file.metadata
        require_few_columns(len(names), source)
        kept = [name for name in names if name not in _pandas_index(file.schema_arrow)] or names
        if kept != names and not any(row.decision == "index" for row in intake.decisions):
            intake.decide("index", "left out", next(name for name in names if name not in kept))
        kept = [name for name in kept if intake.wants(name)] or kept[:1]
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        chunks = [group.column(n) for group in groups for n in range(group.num_columns)]
        size = 0
        for chunk in chunks:
            size += chunk.total_uncompressed_size + 8 * chunk.num_values
        leaves = map(metadata.schema.column, range(metadata.num_columns))
        size += metadata.num_rows * sum(max(leaf.length, 0) for leaf in leaves)
        require_modest_table(size, len(content), source)
        # One long text can stand in a million rows, so it is measured before it is written out.
        texts = [
            n
            for n in range(metadata.num_columns)
            if metadata.schema.column(n).physical_type == "BYTE_ARRAY"
        ]
        coded = pq.ParquetFile(pa.BufferReader(content), metadata=metadata, read_dictionary=texts)
        table = coded.read(None if kept == names else kept)
        if kept != names:  # a name also selects the columns that start with it and a dot
            table = table.select(kept)
        size += sum(_text_bytes(chunk) for column in table.columns for chunk in column.chunks)
        require_modest_table(size, len(content), source)
        fields = list(file.schema_arrow) if kept == names else map(file.schema_arrow.field, kept)
        table = table.cast(pa.schema(fields))
        table.validate(full=True)
        return table


def _text_bytes(values: pa.Array) -> int:
    kind = values.type
    if pa.types.is_dictionary(kind):
        lengths = pc.binary_length(values.dictionary).take(values.indices)
        return pc.sum(lengths, min_count=0).as_py()
    if pa.types.is_struct(kind):
        return sum(map(_text_bytes, values.flatten()))
    return _text_bytes(values.values) if pa.types.is_nested(kind) else 0


def _pandas_index(schema: pa.Schema) -> list[str]:
    """The columns in which pandas keeps an index that has no name."""
    is_from_pandas = b"pandas" in (schema.metadata or {})
    return [n for n in schema.names if is_from_pandas and re.fullmatch(r"__index_level_\d+__", n)]


def read_folder(folder: Path, intake: Intake) -> pa.Table:
    intake.settle_format("Parquet")
    tables: list[pa.Table] = []
    files = list(_files(folder, intake))
    if not files:
        raise InputError(
            f"{folder} is a folder with no Parquet files. Give the path of a file.", ("path",)
        )
    partitions: dict[str, None] = {}
    for file in files:
        table = _read(read_bytes(file), str(file), intake)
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
        raise InputError(
            f"The files in {folder} differ in a column's type. Write them alike.\n{error}"
        ) from None
    intake.decide("files", len(files), str(files[0].relative_to(folder)))
    for name in partitions:
        position = table.column_names.index(name)
        table = table.set_column(position, name, inferred(table[name].combine_chunks()))
    return table


def _decoded(table: pa.Table) -> pa.Table:
    fields = (
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in table.schema
    )
    return table.cast(pa.schema(fields))


def _files(folder: Path, intake: Intake) -> Iterator[Path]:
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
        for file in (Path(parent, name) for name in sorted(names) if name[0] not in "._"):
            is_draft = file.suffix == ".tmp" or not file.is_file()
            if file.suffix.lower() == ".parquet" or (
                not is_draft and read_bytes(file, most=4) == b"PAR1"
            ):
                yield file
            else:
                intake.warn(f"{file} is not a Parquet file, and is left out of {folder}.")
