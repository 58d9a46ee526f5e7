"""Writes a keyed table as the engine takes it. One on disk is copied only if it gains a column."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ...schemas.errors import InputError
from ..engine.core.names import FILLED
from ..engine.core.observer import Observer
from ..tables.cells import first_rows, pc, plain
from ..tables.description import Description
from ..tables.parts import part_of
from ..tables.spool import Spool
from ..tables.stored import AnyTable, StoredTable, pieces_of
from .keyed_tables import KeyedTable
from .table_columns import TableColumn


def for_engine(
    table: KeyedTable,
    is_read: Callable[[str], bool],
    observer: Observer,
    rows: np.ndarray | None = None,
) -> AnyTable:
    """Returns it, or these rows of it, with its key and the derived columns that are read."""
    key = table.key
    read = [
        column
        for column in table.columns
        if not column.is_as_it_is
        and (column.name in key or is_read(column.predicate) or is_read(FILLED + column.predicate))
    ]
    _require_shareable(table, read)
    added = [column for column in read if column.holder is not table.given]
    description, given = _description_with(table, added), table.given
    if rows is not None:
        names = [*_own_columns(table, read, added), *(column.name for column in added)]
        cells = pa.table({name: table.column(name).cells for name in names})
        return part_of(description.attach(cells), np.union1d(rows, _telling_rows(read)))
    if not isinstance(given, StoredTable):
        given = given.drop_columns([c.name for c in added if c.name in table.column_names])
        for column in added:
            given = given.append_column(column.name, column.cells)
        return description.attach(given)
    if not added:
        schema = description.attach(given.schema.empty_table()).schema
        is_own = key == table.description.key
        return given.with_schema(schema, given.in_key_order or not is_own)
    with Spool(observer.scratch) as spool:
        for piece in _pieces(table, read, added):
            spool.add(piece)
        assert spool.schema
        copy = spool.finish(description.attach(spool.schema.empty_table()).schema.metadata)
    if isinstance(copy, StoredTable):
        copy.in_key_order = given.in_key_order or key != table.description.key
    return copy


def _telling_rows(read: Sequence[TableColumn]) -> np.ndarray:
    """Returns rows that keep a part's types, and its domains that are `seen`, as the whole's."""
    rows = [np.zeros(1, np.int64)]
    for column in read:
        if column.description.domains.get(column.header) == "seen":
            rows.append(first_rows(plain(column.cells).dictionary_encode()))
        elif column.cells.null_count:
            rows.append(np.array([max(pc.index(column.cells.is_valid(), True).as_py(), 0)]))
    return np.concatenate(rows)


def _own_columns(
    table: KeyedTable, read: Sequence[TableColumn], added: Sequence[TableColumn]
) -> list[str]:
    """Returns those of the given table's columns that the engine looks at."""
    names = {*table.shared, *(column.name for column in read)}
    for domain in table.description.domains.values():
        names |= set(map(str, domain.values())) if isinstance(domain, dict) else set()
    names -= {column.name for column in added}
    return [name for name in table.column_names if name in names]


def _pieces(
    table: KeyedTable, read: Sequence[TableColumn], added: Sequence[TableColumn]
) -> Iterator[pa.Table]:
    """Yields a table on disk with the added columns, and without those that nothing reads."""
    kept, start = _own_columns(table, read, added), 0
    for piece in pieces_of(table.given, kept or table.column_names[:1]):
        piece = piece.select(kept)
        for column in added:
            piece = piece.append_column(column.name, column.stretch(start, len(piece)))
        start += len(piece)
        yield piece.replace_schema_metadata(None)


def _description_with(table: KeyedTable, added: Sequence[TableColumn]) -> Description:
    """To SQL a symbol is text, and a scaled number is the integer that is stored."""
    own = table.description
    kept = {*table.shared, *(own.key if table.keeps_key else ())}
    types = {h: kind for h, kind in own.types.items() if kind != "symbol" or h in kept}
    decimals = [header for header in own.sql_types if header not in kept]
    description = replace(
        own,
        key=table.key,
        domains=own.domains | table.tried_texts,
        predicates={column.name: column.predicate for column in table.columns},
        types=dict.fromkeys(own.types, "text") | types,
        scales={header: scale for header, scale in own.scales.items() if header in kept},
        units={h: unit for h, unit in own.units.items() if h in kept or h not in own.scales},
        inferred_decimals=[*own.inferred_decimals, *decimals],
    )
    for more in (column.description for column in added if column.description is not own):
        description = replace(
            description,
            absent=description.absent | more.absent,
            domains=description.domains | more.domains,
            types=description.types | more.types,
        )
    return description


def _require_shareable(table: KeyedTable, read: Sequence[TableColumn]) -> None:
    """Refuses a table of which rules and queries would see different things."""
    own, at = table.description, ("facts", table.name)
    if table.is_read_by_row and table.has_uncertain_rows:
        raise InputError(
            f"Both rules and SQL read {own.source}, which has uncertain rows and no key, so "
            "they could not tell which of its rows are the same. Give it a `key`.",
            at,
        )
    for name in (column.name for column in read):
        is_shared = name in table.shared or (table.keeps_key and name in own.key)
        if is_shared and (own.types.get(name) == "symbol" or name in own.sql_types):
            raise InputError(
                f"Both rules and SQL read `{name}` of {own.source}, and would give it "
                "different types. Give the column `type: text`.",
                at,
            )
