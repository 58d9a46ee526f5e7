"""Writes a part's result as bytes, and reads it back without running any code that they name."""

import dataclasses
import io
import pickle
from enum import Enum
from typing import Any

import pyarrow as pa

from ...rows.loose_rows import from_bytes, to_bytes
from ..part_work import PartResult

_OUR_PACKAGE = __name__.partition(".")[0] + "."
_OF_LIBRARIES = {
    "builtins": ("range", "slice"),
    "fractions": ("Fraction",),
    "numpy": ("dtype", "ndarray"),
    **dict.fromkeys(("numpy._core.numeric", "numpy.core.numeric"), ("_frombuffer",)),
    **dict.fromkeys(
        ("numpy._core.multiarray", "numpy.core.multiarray"), ("_reconstruct", "scalar")
    ),
    __name__: ("_table", "_column", "_array", "_type"),
}


def to_entry(result: PartResult) -> memoryview:
    _Packer(file := io.BytesIO(), protocol=5).dump(result)
    return file.getbuffer()


def from_entry(content: bytes) -> PartResult:
    return _Unpacker(io.BytesIO(content)).load()


class _Packer(pickle.Pickler):
    """Arrow's own pickles are not compressed, and hold all the cells around a slice."""

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, pa.Table):
            return _table, (to_bytes(obj).to_pybytes(),)
        if isinstance(obj, pa.ChunkedArray):
            return _column, (pa.table([obj], [""]),)
        if isinstance(obj, pa.Array):
            return _array, (pa.Table.from_batches([pa.record_batch([obj], [""])]),)
        if isinstance(obj, pa.DataType):
            return _type, (pa.schema({"": obj}).empty_table(),)
        return NotImplemented


class _Unpacker(pickle.Unpickler):
    """A store may be shared, so its files may make only arrays and our own records."""

    def find_class(self, module: str, name: str) -> Any:
        if name in _OF_LIBRARIES.get(module, ()):
            return super().find_class(module, name)
        if module.startswith(_OUR_PACKAGE) and "__main__" not in module and "." not in name:
            found = super().find_class(module, name)
            is_ours = isinstance(found, type) and found.__module__ == module
            if is_ours and (issubclass(found, tuple | Enum) or _is_frozen(found)):
                return found
        raise pickle.UnpicklingError(f"{module}.{name} is not plain data")


def _is_frozen(kind: Any) -> bool:
    return dataclasses.is_dataclass(kind) and vars(kind)["__dataclass_params__"].frozen


def _table(content: bytes) -> pa.Table:
    return from_bytes(content)


def _column(table: pa.Table) -> pa.ChunkedArray:
    return table[0]


def _array(table: pa.Table) -> pa.Array:
    return table[0].chunk(0) if table[0].num_chunks == 1 else table[0].combine_chunks()


def _type(table: pa.Table) -> pa.DataType:
    return table.schema.types[0]
