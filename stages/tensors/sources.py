"""Finds the tensors that a stage's settings name."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ...kernels.tensors.arrays import TensorError
from ...schemas.errors import InputError, Setting, suggest
from ...schemas.settings.tables import TENSOR_SUFFIXES
from ...schemas.settings.tensors import TensorSource
from ..base.files import require_file
from ..tables.description import find_column
from .columns import column_tensor
from .formats import open_tensors


def check_source(source: TensorSource, name: str, setting: Setting) -> None:
    """Reads no more than a file's header."""
    if source.path is None:
        return
    if source.path.suffix.lower() in TENSOR_SUFFIXES:
        read_source(source, name, setting, {})
    else:
        with _parquet(source.path, setting) as file:
            _column(source, name, file.schema_arrow.names, setting)


def read_source(
    source: TensorSource, name: str, setting: Setting, inputs: Mapping[str, pa.Table]
) -> NDArray[Any]:
    if source.path is None:
        table = inputs[str(source.table)]
        column = _column(source, name, table.column_names, setting)
        return column_tensor(table, column, describe(source), setting)
    if source.path.suffix.lower() not in TENSOR_SUFFIXES:
        with _parquet(source.path, setting) as file:
            column = _column(source, name, file.schema_arrow.names, setting)
            table = file.read([column])
        return column_tensor(table, column, describe(source), setting)
    tensors = open_tensors(source.path, setting)
    wanted = source.name or (source.path.stem if source.path.suffix.lower() == ".npy" else name)
    if wanted not in tensors:
        hint = suggest(wanted, tensors, "tensors")
        raise InputError(
            f"{source.path} has no tensor `{wanted}`. {hint} "
            f"Choose one with `{name}: {{path: …, name: …}}`.",
            setting,
        )
    return tensors[wanted]()


def describe(source: TensorSource) -> str:
    return str(source.path) if source.path else f"table `{source.table}`"


def _column(source: TensorSource, name: str, headers: Sequence[str], setting: Setting) -> str:
    column = find_column(source.name or name, headers, describe(source), setting)
    if headers.count(column) > 1:
        raise InputError(f"{describe(source)} has two columns `{column}`. Rename one.", setting)
    return column


@contextlib.contextmanager
def _parquet(path: Path, setting: Setting) -> Iterator[pq.ParquetFile]:
    if path.suffix.lower() != ".parquet":
        raise InputError(
            f"`{path.name}` is no .npy, .safetensors or .parquet file. For a column of another "
            "stage's table, write `{table: …, name: …}`.",
            setting,
        )
    require_file(path, setting)
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            yield file
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is not readable as Parquet. Write it again.\n{error}", setting
        ) from None


@contextlib.contextmanager
def blaming(
    sources: Mapping[str, tuple[TensorSource, Setting]], owner: Setting = ()
) -> Iterator[None]:
    """Turns a kernel's refusal into an error at the setting, and the file, that it is about."""
    try:
        yield
    except TensorError as error:
        if error.argument is None or error.argument not in sources:
            raise InputError(str(error), owner) from None
        source, setting = sources[error.argument]
        raise InputError(f"In {describe(source)}, {error}", setting) from None
