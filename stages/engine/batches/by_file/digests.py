"""Digests all that the result of a part rests on: its own cells, and what all parts share."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence, Set
from enum import Enum
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from ....tables import cells, footer
from ....tables.description import Description
from ....tables.parts import marks_of
from ....tables.stored import AnyTable, StoredTable
from ...analysis.columns import Column
from ...analysis.domains import Domain
from ...division import Division
from ...language.places import RuleFile
from ...language.source import Source
from ...language.tree import Rule
from ...rows.parts import Part
from ..task import Task
from .cutting import Picked

# The fields of a description that speak of single rows, or of where they came from.
_OF_ROWS = {
    *("source", "first_row", "empty_rows", "skipped_rows", "origins", "file_rows", "unmatched"),
    *("absent", "uncertain", "ranged_rows", "guessed_encodings", "has_unsure_header", "file_root"),
}
_PLAIN = (type(None), int, float, str, bytes, Fraction, Path, range, Enum, pa.DataType)


def basis_of(
    task: Task, tables: Mapping[str, AnyTable], columns: Mapping[str, Sequence[str]]
) -> dict[str, str]:
    """Returns a digest of each thing that all parts share, under words that name it."""
    division, basis = task.division, dict[str, Any]()
    feeds = division.locality.feeds
    read = {(own.table, own.name): own for feed in feeds.values() for own in feed.columns}
    for table, names in columns.items():
        for name in names:
            stored = cells.plain(pa.nulls(0, tables[table].schema.field(name).type)).type
            basis[f"the type of `{table}.{name}`"] = stored, read.get((table, name))
    for signature, domain in division.aside.fed.items():
        column = feeds[signature].columns[-1] if signature in feeds else None
        if column and domain:
            written = column.description.cell_ranges.get(column.name)
            said = column.declared, written, _without_rows(domain)
            basis[f"the domain of `{column.table}.{column.name}`"] = said
    for signature, lookup in division.lookups.items():
        basis[f"the lookup `{signature.name}`"] = lookup.columns or lookup.rows()
    for table in columns:
        basis[f"the settings of `{table}`"] = Description.of(tables[table].schema, table)
    rules = division.aside._replace(fed={}, given=()), division.locality.grouping
    basis["the rules"] = rules, division.asked, division.shown, division.handed
    basis["the types of the results"] = division.kinds, division.units
    basis["what the bounds or the reasons read"] = task.byproducts
    return {name: _digest(value) for name, value in basis.items()}


def _without_rows(domain: Domain) -> Any:
    """The range of each blank follows from its own row."""
    return (domain.kind, domain.ranges.ends_suffice) if domain.ranges else domain


def cells_digest(part: Part, with_places: bool) -> str:
    """Reads the part. The digest is the same however its rows are stored."""
    tables = part.read()
    places = [_places(own.schema, len(own)) for own in tables.values() if with_places]
    return _digest([tables, places])


class PageDigests:
    """Digests the parts of stored tables without decoding them."""

    def __init__(self) -> None:
        self._of_groups = functools.cache(self._of_group)
        self._leaves = functools.cache(lambda own: footer.flat_leaves(own.metadata, own.schema))

    def of(self, part: Part) -> str | None:
        """Parts with the same digest have the same cells. Most with the same cells have it too."""
        found = []
        for share in part.shares.values():
            if not isinstance(share, Picked) or not isinstance(share.chosen, slice):
                return None
            table, start = share.table, share.chosen.start - share.first_row
            if not self._leaves(table).keys() >= set(share.columns):
                return None
            marks = marks_of(table.schema, len(table)).description_of(share.chosen)
            pages = [self._of_groups(table, group, share.columns) for group in share.groups]
            found.append((pages, start, share.rows, _marks(marks)))
        return _digest(found)

    def _of_group(self, table: StoredTable, group: int, columns: tuple[str, ...]) -> str:
        digest = hashlib.sha256()
        with table.path.open("rb", buffering=0) as file:
            for name in columns:
                chunk = table.chunks[group].chunks[self._leaves(table)[name]]
                digest.update(f"{chunk.size} {chunk.codec} {table.schema.field(name)}".encode())
                digest.update(os.pread(file.fileno(), chunk.size, chunk.start))
        return digest.hexdigest()


def _marks(description: Description) -> Any:
    return description.absent, description.uncertain, description.ranged_rows


def _places(schema: pa.Schema, rows: int) -> Any:
    """Returns what gives each row its number in messages and in `decisive_blanks`."""
    own = Description.of(schema, "")
    positions = own.whole_positions(rows)
    last = own.first_row + int(positions[-1]) + len(own.empty_rows) if rows else 0
    return own.source, own.first_row, positions, [row for row in own.empty_rows if row <= last]


def _digest(value: Any) -> str:
    digest = hashlib.sha256()
    for content in _contents(value):
        digest.update(b"%d:" % memoryview(content).nbytes)
        digest.update(content)
    return digest.hexdigest()


def _contents(value: Any) -> Iterator[Any]:
    """Yields bytes that tell a value from any other, and are the same in every process."""
    if isinstance(value, _PLAIN):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray) and value.dtype != object:
        yield f"{value.dtype} {value.shape}".encode()
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8)
    elif isinstance(value, pa.Array | pa.ChunkedArray):
        yield from _cells(cells.plain(value))
    else:
        members = _members(value)
        yield f"{type(value).__name__} {len(members)}".encode()
        for member in members:
            yield from _contents(member)


def _members(value: Any) -> Sequence[Any]:
    match value:
        case tuple() | list() | np.ndarray():
            return list(value)
        case Mapping():
            return sorted(value.items(), key=lambda item: _digest(item[0]))
        case Set():
            return sorted(map(_digest, value))
        case pa.Table():
            return value.column_names, value.columns, _marks(Description.of(value.schema, ""))
        case Description():
            return [item for item in vars(value).items() if item[0] not in _OF_ROWS]
        case Column():
            return value.table, value.name, value.kind, value.bare, value.is_declared_decimal
        case Source():
            return value.file, value.statements
        case RuleFile():
            return value.path.name, value.text
        case Rule():
            return value.head, value.body, value.directive, value.value
        case BaseModel():
            return list(value)
        case Division():  # `basis_of` takes it apart
            return ()
        case _ if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return [getattr(value, own.name) for own in dataclasses.fields(value) if own.compare]
        case _ if hasattr(value, "__qualname__"):
            return [value.__qualname__]
    return value.__reduce_ex__(5)[1:3]


def _cells(column: pa.Array) -> Iterator[Any]:
    """What lies under a null, or beside a slice, is left out."""
    kind = column.type
    yield f"{kind} {len(column)} {column.null_count}".encode()
    if column.null_count:
        yield np.packbits(column.is_valid().to_numpy(zero_copy_only=False))
        column = column.drop_null()
    if not (count := len(column)):
        return
    _, *buffers = column.buffers()
    if kind == pa.string():
        ends = np.frombuffer(buffers[0], np.int32, count + 1, 4 * column.offset)
        yield ends - ends[0]
        yield buffers[1][int(ends[0]) : int(ends[-1])] if buffers[1] else b""
    elif kind == pa.bool_():
        yield np.packbits(column.to_numpy(zero_copy_only=False))
    elif pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        yield buffers[0].slice(column.offset * kind.byte_width, count * kind.byte_width)
    else:
        yield repr(column.to_pylist()).encode()
