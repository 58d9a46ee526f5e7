"""Converts between tensors and Arrow columns. A tensor's first axis runs along the rows."""

import contextlib
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from ml_dtypes import bfloat16
from numpy.typing import NDArray

from ...schemas.errors import InputError, Setting
from ..tables import cells
from ..tables.cells import pc
from ..tables.description import BF16_MARK

Tensors = Mapping[str, NDArray[Any]]


def tensor_table(tensors: Tensors) -> pa.Table:
    fields, columns = [], []
    for name, tensor in tensors.items():
        is_bf16 = tensor.dtype == bfloat16
        stored = np.float32 if is_bf16 else tensor.dtype.newbyteorder("=")
        column = pa.array(np.ascontiguousarray(tensor, stored).reshape(-1))
        if shape := tensor.shape[1:]:
            kind = pa.fixed_shape_tensor(column.type, shape)
            storage = pa.FixedSizeListArray.from_arrays(column, math.prod(shape))
            column = pa.ExtensionArray.from_storage(kind, storage)
        fields.append(pa.field(name, column.type, metadata=BF16_MARK if is_bf16 else None))
        columns.append(column)
    return pa.Table.from_arrays(columns, schema=pa.schema(fields))


def _is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def column_tensor(table: pa.Table, name: str, source: str, setting: Setting) -> NDArray[Any]:
    """Takes numbers, fixed-shape tensors, and lists of equal length, as SQL makes them."""
    values, shape = cells.plain(table[name]), [table.num_rows]

    def refuse(where: pa.Array, fault: str) -> None:
        if (index := cells.first_index(where)) is not None:
            row = index // math.prod(shape[1:])
            raise InputError(f"Column `{name}` of {source}, row {row} (from 0), {fault}.", setting)

    kind = values.type
    if isinstance(kind, pa.FixedShapeTensorType):
        values = values.storage
    while True:
        refuse(values.is_null(), "has a blank or NaN. Fill it in, or drop the row")
        if not _is_list(values.type):
            break
        lengths = pc.list_value_length(values)
        length = lengths[0].as_py() if len(values) else getattr(values.type, "list_size", 0)
        refuse(pc.not_equal(lengths, length), f"is not {length} long, as the first is. Pad it")
        values = values.flatten()
        shape.append(length)
    if cells.is_text(values):
        refuse(pc.invert(cells.matches(values, cells.DECIMAL)), "is no number. Correct it")
    if pa.types.is_decimal(values.type) and values.type.scale == 0:
        with contextlib.suppress(pa.ArrowInvalid):  # SQL's sums, which float64 would round
            values = values.cast(pa.int64())
    if cells.is_text(values) or pa.types.is_decimal(values.type):
        values = values.cast(pa.string()).cast(pa.float64())
    if not pa.types.is_primitive(values.type) or pa.types.is_temporal(values.type):
        raise InputError(f"Column `{name}` of {source} holds {kind}. Give numbers.", setting)
    tensor = values.to_numpy(zero_copy_only=False)
    # The mark outlives an edit of the column by another tool, so it is no licence to round.
    marked = table.field(name).metadata == BF16_MARK and tensor.dtype == np.float32
    if marked and not tensor.view(np.uint32).astype(np.uint16).any():
        tensor = tensor.astype(bfloat16)
    if not isinstance(kind, pa.FixedShapeTensorType):
        return tensor.reshape(shape)
    axes = [1 + axis for axis in kind.permutation or range(len(kind.shape))]
    return tensor.reshape(table.num_rows, *kind.shape).transpose(0, *axes)
