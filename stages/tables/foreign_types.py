"""Turns the Arrow types that only their writers understand into ordinary ones."""

import json
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from ...schemas.errors import InputError
from .cells import pc

_NUMPY_UNITS = {"Y": "Y", "A": "Y", "M": "M", "D": "D", "h": "m", "H": "m", "min": "m", "T": "m"}
_WEEKDAYS = ("MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN")


def with_ordinary_types(table: pa.Table) -> pa.Table:
    for position, field in enumerate(table.schema):
        if convert := converter(field):
            chunks = table[position].chunks or [pa.nulls(0, field.type)]
            table = table.set_column(position, field.name, pa.chunked_array(map(convert, chunks)))
    return table


def converter(field: pa.Field) -> Callable[[pa.Array], pa.Array] | None:
    """Returns what makes such cells ordinary, or None if they are."""
    kind, notes = field.type, field.metadata or {}
    # pandas' own types are known to Arrow only once pandas has registered them.
    name = getattr(kind, "extension_name", notes.get(b"ARROW:extension:name", b"").decode())
    if name == "arrow.uuid":
        return _uuids
    if name == "arrow.bool8":
        return lambda cells: _storage(cells).cast(pa.bool_())
    if name == "pandas.period":
        length = getattr(kind, "freq", "") or json.loads(notes[b"ARROW:extension:metadata"])["freq"]
        return lambda cells: periods(_storage(cells), length, field.name)
    if pa.types.is_decimal(kind) and (kind.scale < 0 or kind.bit_width < 128):
        digits = kind.precision - min(kind.scale, 0)
        if digits > 76:
            raise InputError(f"Column `{field.name}` has over 76 digits. Give it as text.")
        wider = (pa.decimal128 if digits <= 38 else pa.decimal256)(digits, max(kind.scale, 0))
        return lambda cells: cells.cast(wider)
    return None


def _storage(cells: pa.Array) -> pa.Array:
    return cells.storage if isinstance(cells, pa.ExtensionArray) else cells


def _uuids(cells: pa.Array) -> pa.Array:
    digits = pa.array([cell and cell.hex() for cell in _storage(cells).to_pylist()], pa.string())
    return pc.replace_substring_regex(digits, "^(.{8})(.{4})(.{4})(.{4})", r"\1-\2-\3-\4-")


def periods(ordinals: pa.Array, length: str, column: str) -> pa.Array:
    """Spells periods that are counted from 1970 as pandas does: 2020-01, 2020Q1."""
    unit, _, last = length.lstrip("0123456789").partition("-")
    counts = ordinals.fill_null(0).to_numpy()
    if unit == "Q":
        texts = [f"{1970 + count // 4}Q{count % 4 + 1}" for count in counts.tolist()]
    elif unit == "W":
        ends = (7 * counts + (_WEEKDAYS.index(last) + 1) % 7 - 4).astype("datetime64[D]")
        texts = [f"{end - np.timedelta64(6, 'D')}/{end}" for end in ends]
    elif unit in (*_NUMPY_UNITS, "s", "ms", "us", "ns"):
        ticks = counts * 60 if unit in ("h", "H") else counts
        moments = ticks.astype(f"datetime64[{_NUMPY_UNITS.get(unit, unit)}]")
        texts = [text.replace("T", " ") for text in np.datetime_as_string(moments).tolist()]
    else:
        raise InputError(
            f"Column `{column}` holds periods of pandas' frequency {length}, which are not read. "
            "Give it as text, with `astype(str)`."
        )
    return pc.if_else(ordinals.is_valid(), pa.array(texts, pa.string()), None)
