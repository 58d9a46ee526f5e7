"""Applies `outputs` to results that may be on disk, and to `over` tables that may be."""

import bisect
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ....schemas.settings.outputs import OutputSettings
from ...tables import cells
from ...tables.cells import pc
from ...tables.description import Description
from ...tables.stored import AnyTable, StoredTable, in_memory, pieces_of
from ..analysis.columns import feeds_of
from ..answers.answer import Answer
from ..answers.bounds.keys import Link, key_of_over
from ..answers.bounds.outputs import Output, describe_output, output_table
from ..answers.descriptions import description_of
from ..answers.result_rows import Relation, arrow_type
from ..answers.row_results import NewSpool, in_view
from ..core.observer import Observer
from ..solving.views import Deadline
from .drafts import is_in_order, sort_key
from .sorting import sorted_pieces

Describe = Callable[[pa.Schema], dict[bytes, bytes] | None]
"""Gives the metadata of a result that has these columns."""


def result_metadata(answer: Answer, name: str, schema: pa.Schema) -> dict[bytes, bytes] | None:
    names = answer.table_names
    units = {at: own for (shown, at), own in answer.units.items() if names.get(shown) == name}
    description = description_of(name, schema, units, answer.results[name].untold)
    return description.attach(schema.empty_table()).schema.metadata if description else None


class Outputs:
    """Makes the published tables of the row engine's results, and of views."""

    def __init__(
        self,
        world_views: int,
        inputs: Mapping[str, AnyTable],
        observer: Observer,
        deadline: Deadline,
        new_spool: NewSpool,
    ) -> None:
        """`inputs` has each table by the name that `over` calls it."""
        self._world_views, self._inputs = world_views, inputs
        self._observer, self._deadline, self._new_spool = observer, deadline, new_spool

    def table(
        self, name: str, table: AnyTable, settings: OutputSettings, describe: Describe
    ) -> AnyTable:
        """`table` is sorted. One that comes back on disk has its description."""
        arity = len(table.column_names) - 2
        columns = settings.columns or [f"arg{at + 1}" for at in range(arity)]
        names = [*columns, "status", "world_view"]
        if settings.over is None:
            if not isinstance(table, StoredTable):
                return table.rename_columns(names)
            is_described = (table.schema.metadata or None) == describe(table.schema)
            if table.column_names == names and is_described:
                return table
            return self._spooled(
                name, describe, (own.rename_columns(names) for own in pieces_of(table))
            )
        over, setting = self._inputs[settings.over], ("outputs", name, "over")
        first = over.read_rows(slice(0, 1)) if isinstance(over, StoredTable) else over
        key = dict(
            sorted(key_of_over(settings.over, first, settings.columns, arity, setting).items())
        )
        is_large = isinstance(table, StoredTable) or isinstance(over, StoredTable)
        views = self._world_views
        if is_large and views and len(over) and _is_plain_key(first, key, table):
            return self._spooled(
                name, describe, self._merged(name, table, columns, settings.over, key)
            )
        whole, over = in_memory(table), in_memory(over)
        output = describe_output(name, _relation(whole), settings, {settings.over: over})
        return output_table(output, whole, views, self._observer.warn).replace_schema_metadata()

    def _spooled(self, name: str, describe: Describe, pieces: Iterator[pa.Table]) -> AnyTable:
        first = next(pieces)
        with self._new_spool(first.schema, ()) as spool:
            for piece in itertools.chain([first], pieces):
                self._deadline.check()
                self._observer.progress(f"{spool.num_rows:,} rows of `{name}` written")
                spool.add(piece)
            return spool.finish(describe(first.schema) or {})

    def _merged(
        self, name: str, table: AnyTable, columns: Sequence[str], over: str, key: Mapping[int, str]
    ) -> Iterator[pa.Table]:
        """Goes through the result and the keys of `over` side by side, both in the keys' order."""
        views, warnings = self._world_views, []

        def warn_once(message: str) -> None:
            if not warnings:
                warnings.append(message)
                self._observer.warn(message)

        for view in range(1, views + 1):
            rows: Iterable[pa.Table] = pieces_of(table)
            if views > 1:
                rows = _of_view(rows, view)
            if list(key) != list(range(len(key))):
                order = [*key, *(at for at in range(len(columns)) if at not in key)]
                rows = sorted_pieces(rows, table.schema, order, self._observer.scratch)
            keys = self._keys(self._inputs[over], list(key.values()))
            for own, some in _side_by_side(iter(rows), table.schema, list(key), keys):
                relation = _relation(own)._replace(world_view=np.ones(len(own), np.int64))
                some = Description(over, key=some.column_names).attach(some)
                link = Link(over, some, dict(key), relation.arguments)
                output = Output(name, relation, columns, link)
                yield in_view(output_table(output, in_view(own, 1), 1, warn_once), view)

    def _keys(self, over: AnyTable, headers: list[str]) -> Iterator[pa.Table]:
        def pieces() -> Iterator[pa.Table]:
            for piece in pieces_of(over, headers):
                yield pa.table([cells.plain(piece[header]) for header in headers], headers)

        is_known = isinstance(over, StoredTable) and over.in_key_order and _key(over) == headers
        if is_known or _ascend(pieces()):
            return pieces()
        schema = next(pieces()).schema
        return sorted_pieces(pieces(), schema, range(len(headers)), self._observer.scratch)


def _key(table: AnyTable) -> list[str]:
    return Description.of(table.schema, "").key


def _relation(table: pa.Table) -> Relation:
    """Has only what `output_table` reads."""
    arguments = [column.combine_chunks() for column in table.columns[:-2]]
    return Relation.empty(())._replace(arguments=arguments, world_view=table[-1].to_numpy())


def _of_view(pieces: Iterable[pa.Table], view: int) -> Iterator[pa.Table]:
    return (piece.filter(pc.equal(piece["world_view"], view)) for piece in pieces)


def _is_plain_key(over: pa.Table, key: Mapping[int, str], result: AnyTable) -> bool:
    """Says whether it is the table's own, and has types that no stretch of the rows can change."""
    columns = {column.name: column for feed in feeds_of({"": over}) for column in feed.columns}
    for at, column in ((at, columns[header]) for at, header in key.items()):
        stored = cells.plain(column.stored[:0]).type
        stored = pa.int64() if pa.types.is_signed_integer(stored) else stored
        is_alike = not len(result) or result.schema.types[at] == stored
        if column.kind == "decimal" or stored != arrow_type(column.kind) or not is_alike:
            return False
    return bool(_key(over))


def _row(table: pa.Table, columns: Iterable[int], row: int) -> list[Any]:
    return [sort_key(table[at][row]) for at in columns]


def _ascend(pieces: Iterable[pa.Table]) -> bool:
    last = []
    for piece in pieces:
        columns = range(piece.num_columns)
        arrays = [column.combine_chunks() for column in piece.columns]
        if _row(piece, columns, 0) < last or not is_in_order(arrays):
            return False
        last = _row(piece, columns, -1)
    return True


def _side_by_side(
    rows: Iterator[pa.Table], schema: pa.Schema, key: Sequence[int], keys: Iterable[pa.Table]
) -> Iterator[tuple[pa.Table, pa.Table]]:
    """Yields some rows of a result with some keys. Those that are equal come together."""
    held, some, every = schema.empty_table(), None, range(len(key))
    for some in keys:
        while len(some):
            done = _count(held, key, _row(some, every, -1), bisect.bisect_right)
            if done < len(held) or (more := next(rows, None)) is None:
                yield held[:done], some
                held, some = held[done:], some[:0]
                continue
            if len(held):
                # The rows of the last key may go on in the next piece, so that key is held back.
                last = _row(held, key, -1)
                done, below = _count(held, key, last), _count(some, every, last)
                if done or below:
                    yield held[:done], some[:below]
                held, some = held[done:], some[below:]
            held = pa.concat_tables([held, more.cast(schema)])
    assert some is not None
    yield from ((own, some) for own in itertools.chain([held], rows) if len(own))


def _count(
    table: pa.Table, key: Sequence[int], end: Any, search: Callable[..., int] = bisect.bisect_left
) -> int:
    """Returns how many of its sorted rows come before `end`."""
    return search(range(len(table)), end, key=lambda row: _row(table, key, row))
