"""Reads and writes tensor files. `.npy` and `.safetensors` are mapped, so they may exceed
memory."""

import contextlib
import json
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors
from ml_dtypes import bfloat16
from numpy.typing import NDArray

from ...schemas.errors import InputError, Setting
from ..base.files import require_file
from .columns import Tensors, tensor_table

_NPY_MAGIC = b"\x93NUMPY"
_SAFETENSORS_TYPES = {
    "BOOL": np.dtype(bool),
    "BF16": np.dtype(bfloat16),
    **{f"F{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    **{f"I{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
}
_SAFETENSORS_NAMES = {dtype: name for name, dtype in _SAFETENSORS_TYPES.items()}

Opener = Callable[[], NDArray[Any]]


def open_tensors(path: Path, setting: Setting) -> dict[str, Opener]:
    """The tensors of a file, by name. That of a `.npy` file is named after the file."""
    require_file(path, setting)
    try:
        if path.suffix.lower() == ".npy":
            tensor = _map_npy(path)
            return {path.stem: lambda: tensor}
        return _open_safetensors(path, setting)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.", setting) from None
    except Exception as error:  # NumPy's header parser lets errors of many classes through
        raise InputError(
            f"{path} is not readable as {path.suffix} ({error}). Write it again.", setting
        ) from None


def _map_npy(path: Path) -> NDArray[Any]:
    with path.open("rb") as file:
        if file.read(len(_NPY_MAGIC)) != _NPY_MAGIC:
            raise ValueError("it does not start as numpy.save starts a file")
    tensor = np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
    # This is what numpy.save makes of ml_dtypes' BF16.
    if tensor.dtype == np.dtype("V2"):
        return tensor.view(bfloat16)
    if tensor.dtype.newbyteorder("=") not in _SAFETENSORS_NAMES:
        raise ValueError(f"it holds {tensor.dtype}, and not plain numbers")
    return tensor


def _open_safetensors(path: Path, setting: Setting) -> dict[str, Opener]:
    # The library checks the header against the file, but would copy each tensor into memory.
    with safetensors.safe_open(path, "numpy") as file:
        names = file.keys()
    content = np.asarray(np.memmap(path, np.uint8, "r"))
    start = 8 + int(content[:8].view("<u8")[0])
    header = json.loads(content[8:start].tobytes())

    def tensor(name: str) -> NDArray[Any]:
        entry = header[name]
        if entry["dtype"] not in _SAFETENSORS_TYPES:
            raise InputError(f"`{name}` in {path} is {entry['dtype']}. Save it as F32.", setting)
        begin, end = entry["data_offsets"]
        stored = content[start + begin : start + end]
        return stored.view(_SAFETENSORS_TYPES[entry["dtype"]]).reshape(entry["shape"])

    return {name: lambda name=name: tensor(name) for name in names}


def read_as_table(path: Path, setting: Setting) -> pa.Table:
    tensors = {name: opener() for name, opener in open_tensors(path, setting).items()}
    shapes = ", ".join(f"`{name}` {list(tensor.shape)}" for name, tensor in tensors.items())
    rows = {tensor.shape[:1] for tensor in tensors.values()}
    if len(rows) != 1 or rows == {()} or any(0 in t.shape[1:] for t in tensors.values()):
        raise InputError(
            f"{path} is no table: its tensors must share a first axis, and have no other that is "
            f"empty. It holds {shapes or 'none'}. A tensor stage can read such a file itself.",
            setting,
        )
    # A table must not change if its file does.
    return tensor_table({name: np.array(tensor) for name, tensor in tensors.items()})


@contextlib.contextmanager
def writing(draft: Path, suffix: str, rows: int) -> Iterator[Callable[[Tensors], None]]:
    """Gives a function that takes the next rows of every tensor, until there are `rows`."""
    with draft.open("wb") as file, contextlib.ExitStack() as closing:
        parquet: pq.ParquetWriter | None = None
        offsets: dict[str, int] = {}

        def append_parquet(tensors: Tensors) -> None:
            nonlocal parquet
            table = tensor_table(tensors)
            parquet = parquet or closing.enter_context(
                pq.ParquetWriter(file, table.schema, use_dictionary=False)
            )
            parquet.write_table(table)

        def append_in_place(tensors: Tensors) -> None:
            offsets.update(offsets or _write_safetensors_header(file, tensors, rows))
            for name, tensor in tensors.items():
                file.seek(offsets[name])
                offsets[name] += file.write(
                    np.ascontiguousarray(tensor).ravel().view(np.uint8).data
                )

        yield append_parquet if suffix.lower() == ".parquet" else append_in_place


def _write_safetensors_header(file: BinaryIO, tensors: Tensors, rows: int) -> dict[str, int]:
    """Returns where each tensor starts. The library can only write what is all in memory."""
    header, end = {}, 0
    # The widest types go first, so that every tensor is aligned.
    for name, tensor in sorted(tensors.items(), key=lambda item: -item[1].itemsize):
        shape = [rows, *tensor.shape[1:]]
        begin, end = end, end + math.prod(shape) * tensor.itemsize
        dtype = _SAFETENSORS_NAMES[tensor.dtype]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    start = file.write(len(text).to_bytes(8, "little") + text)
    return {name: start + entry["data_offsets"][0] for name, entry in header.items()}


def write_whole(draft: Path, suffix: str, tensors: Tensors, rows: int) -> None:
    if suffix.lower() != ".npy":
        with writing(draft, suffix, rows) as append:
            append(tensors)
        return
    (tensor,) = tensors.values()
    with draft.open("wb") as file:
        np.save(file, tensor.astype(np.float32) if tensor.dtype == bfloat16 else tensor)
