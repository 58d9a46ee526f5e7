"""Gives a table the form in which the rules of a query read it: a key, and a predicate a column.

SQL needs no key, and the engine takes a blank for an unknown only in a table that has one.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...schemas.errors import InputError
from ..engine.core.names import FILLED, Signature
from ..engine.core.observer import Observer
from ..tables.cells import pc
from ..tables.description import Description, StoredDomain, packed, snake_case
from ..tables.keys import is_plainly_unique
from ..tables.spool import Spool
from ..tables.stored import AnyTable, StoredTable, pieces_of
from .table_columns import RowNumbers, TableColumn

PRIVATE = "sql__"
"""It starts the name of each predicate that only queries read."""
Cells: TypeAlias = pa.Array | pa.ChunkedArray

# A key is sought among so many of the first columns.
_MOST_TRIED = 3


class KeyedTable:
    """A table with its derived columns. Each of its rows is an atom `predicate(Key…)`."""

    def __init__(
        self, name: str, given: AnyTable, predicate: str, is_in_rules: Callable[[str], bool]
    ) -> None:
        self.name, self.given, self.predicate = name, given, predicate
        self.description = own = Description.of(given.schema, f"`{name}`")
        self.column_names: list[str] = given.column_names
        """Without the derived ones."""
        self._columns: dict[str, TableColumn] = {}
        self._derived: dict[tuple[str, str], TableColumn] = {}
        public = {h: own.predicate(h) for h in self.column_names if own.key and h not in own.key}
        self._shared = {header: name for header, name in public.items() if is_in_rules(name)}
        self._keeps_key = bool(own.key and (self._shared or is_in_rules(name)))
        self._is_read_by_row = not own.key and is_in_rules(name)
        for header in self.column_names:
            its_predicate = self._shared.get(header) or self._private_name(header)
            self._columns[header] = TableColumn(header, its_predicate, given, header, own)

    def __len__(self) -> int:
        return len(self.given)

    def _private_name(self, header: str) -> str:
        table = self.predicate.removeprefix(PRIVATE)
        return f"{PRIVATE}{table}_{len(self._columns)}_{snake_case(header)}"

    def column(self, name: str) -> TableColumn:
        return self._columns[name]

    def is_in_rules(self, name: str) -> bool:
        """Whether an `.lp` or `.xlog` file names this column too."""
        return name in self._shared

    @property
    def columns(self) -> list[TableColumn]:
        """Its own, and those that have been derived so far."""
        return list(self._columns.values())

    @property
    def has_uncertain_rows(self) -> bool:
        return bool(self.description.uncertain)

    @functools.cached_property
    def key(self) -> list[str]:
        """Its own key, or else a column that happens to be one, or else the row's number."""
        own = self.description
        if own.key and (self._keeps_key or all(map(self._is_fit_for_key, own.key))):
            return own.key
        firsts = filter(self._is_fit_for_key, self.column_names[:_MOST_TRIED])
        return [next(filter(self._is_unique, firsts), None) or self.row_number.name]

    def _is_fit_for_key(self, header: str) -> bool:
        """In a key, the engine sees a decimal as text or as an integer."""
        return self.column(header).type.kind in ("integer", "text", "date")

    def _is_unique(self, header: str) -> bool:
        """Of a table on disk, only a column that ascends can be told without holding it."""
        if header in self.description.domains or self.column(header).type.kind == "date":
            return False
        if not isinstance(self.given, StoredTable):
            cells = self.given[header]
            return is_plainly_unique(cells[:1000]) and is_plainly_unique(cells)
        last: list[pa.Array] = []
        for piece in pieces_of(self.given, [header]):
            cells = pa.chunked_array([*last, *piece[0].chunks])
            is_plain = pa.types.is_integer(cells.type) or cells.type == pa.string()
            if (
                cells.null_count
                or not is_plain
                or pc.any(pc.greater_equal(cells[:-1], cells[1:])).as_py()
            ):
                return False
            last = cells[-1:].chunks
        return True

    def add_column(
        self,
        hint: str,
        cells: Cells,
        unknown: NDArray[np.bool_] | None = None,
        domain: StoredDomain | None = None,
        origin: str | None = None,
    ) -> TableColumn:
        """Adds a column under a new name. A null in it is NULL, unless its row is `unknown`."""
        name = self._new_name(hint)
        description = replace(
            Description(self.description.source, self.description.first_row),
            empty_rows=self.description.empty_rows,
            domains={} if domain is None else {name: domain},
        )
        holder = self.with_absent_nulls(pa.table({name: cells}), description, unknown)
        description = Description.of(holder.schema, "")
        column = TableColumn(
            name, self._private_name(hint), holder, name, description, False, origin
        )
        return self._columns.setdefault(name, column)

    def _new_name(self, hint: str) -> str:
        names = (hint + "'" * primes for primes in itertools.count())
        return next(name for name in names if name not in self._columns)

    @staticmethod
    def with_absent_nulls(
        table: pa.Table, description: Description, unknown: NDArray[np.bool_] | None = None
    ) -> pa.Table:
        """Attaches the description, with every null as absent but in the `unknown` rows."""
        absent = {}
        for name, cells in zip(table.column_names, table.columns, strict=True):
            nulls = cells.is_null(nan_is_null=True).to_numpy(zero_copy_only=False)
            if (nulls := nulls if unknown is None else nulls & ~unknown).any():
                absent[name] = packed(nulls)
        texts = [field.name for field in table.schema if field.type == pa.string()]
        types = dict.fromkeys(texts, "text") | dict.fromkeys(description.sql_types, "decimal")
        return replace(description, absent=absent, types=types).attach(table)

    def _once(self, what: str, name: str, make: Callable[[], TableColumn]) -> TableColumn:
        if (what, name) not in self._derived:
            self._derived[what, name] = make()
        return self._derived[what, name]

    @functools.cached_property
    def row_number(self) -> TableColumn:
        """Each row's position, from 0."""
        name, description = self._new_name("row"), Description(self.description.source)
        holder, predicate = pa.table({name: [0]}), self._private_name(name)
        column = RowNumbers(name, predicate, holder, name, description, count=len(self))
        return self._columns.setdefault(name, column)

    @functools.cached_property
    def is_uncertain(self) -> TableColumn:
        """A boolean column that says whether the row may not exist."""
        marks, rows = self.description.uncertain, len(self)
        flags = self.description.unpacked(marks, rows) if marks else np.zeros(rows, np.bool_)
        return self.add_column("is uncertain", pa.array(flags))

    def is_blank(self, name: str) -> TableColumn:
        """Returns a boolean column that says whether this one's cell is unknown."""

        def make() -> TableColumn:
            column = self.column(name)
            flags = column.cells.is_null().to_numpy(zero_copy_only=False) & column.has_unknowns
            if marks := column.description.absent.get(column.header):
                flags &= ~column.description.unpacked(marks, len(self))
            return self.add_column(f"{name} is blank", pa.array(flags), origin=name)

        return self._once("is blank", name, make)

    def as_it_is(self, name: str) -> TableColumn:
        """Returns a column with this one's filled cells, and NULL for its blanks."""
        column = self.column(name)

        def make() -> TableColumn:
            own, predicate = self._new_name(f"{name} as it is"), FILLED + column.predicate
            filled = replace(column, name=own, predicate=predicate, is_as_it_is=True, origin=name)
            return self._columns.setdefault(own, filled)

        return self._once("as it is", name, make) if column.has_unknowns else column

    @property
    def shared_predicates(self) -> list[Signature]:
        """Those that both rules and queries may read."""
        width = len(self.description.key)
        rows = [Signature(self.predicate, width)] * self._keeps_key
        return rows + [Signature(name, width + 1) for name in self._shared.values()]

    def is_among(self, is_read: Callable[[str], bool]) -> bool:
        return is_read(self.predicate) or any(is_read(c.predicate) for c in self._columns.values())

    def for_engine(self, is_read: Callable[[str], bool], observer: Observer) -> AnyTable:
        """Returns it with its key, and with the derived columns whose predicates are read."""
        key = self.key
        read = [
            column
            for column in self._columns.values()
            if not column.is_as_it_is
            and (
                column.name in key
                or is_read(column.predicate)
                or is_read(FILLED + column.predicate)
            )
        ]
        self._require_shareable(read)
        added = [column for column in read if column.holder is not self.given]
        description, given = self._description_with(added), self.given
        if not isinstance(given, StoredTable):
            for column in added:
                given = given.append_column(column.name, column.cells)
            return description.attach(given)
        if not added:
            schema = description.attach(given.schema.empty_table()).schema
            is_own = key == self.description.key
            return given.with_schema(schema, given.in_key_order or not is_own)
        with Spool(observer.scratch) as spool:
            for piece in self._pieces(read, added):
                spool.add(piece)
            assert spool.schema
            copy = spool.finish(description.attach(spool.schema.empty_table()).schema.metadata)
        if isinstance(copy, StoredTable):
            copy.in_key_order = given.in_key_order or key != self.description.key
        return copy

    def _pieces(
        self, read: Sequence[TableColumn], added: Sequence[TableColumn]
    ) -> Iterator[pa.Table]:
        """Yields a table on disk with the added columns, and without those that nothing reads."""
        names = {*self._shared, *(column.name for column in read)}
        for domain in self.description.domains.values():
            names |= set(map(str, domain.values())) if isinstance(domain, dict) else set()
        kept, start = [name for name in self.column_names if name in names], 0
        for piece in pieces_of(self.given, kept or self.column_names[:1]):
            for column in added:
                piece = piece.append_column(column.name, column.stretch(start, len(piece)))
            start += len(piece)
            yield piece.replace_schema_metadata(None)

    def _description_with(self, added: Sequence[TableColumn]) -> Description:
        """To SQL a symbol is text, and a scaled number is the integer that is stored."""
        own = self.description
        kept = {*self._shared, *(own.key if self._keeps_key else ())}
        types = {h: kind for h, kind in own.types.items() if kind != "symbol" or h in kept}
        decimals = [header for header in own.sql_types if header not in kept]
        description = replace(
            own,
            key=self.key,
            predicates={name: column.predicate for name, column in self._columns.items()},
            types=dict.fromkeys(own.types, "text") | types,
            scales={header: scale for header, scale in own.scales.items() if header in kept},
            inferred_decimals=[*own.inferred_decimals, *decimals],
        )
        for more in (column.description for column in added):
            description = replace(
                description,
                absent=description.absent | more.absent,
                domains=description.domains | more.domains,
                types=description.types | more.types,
            )
        return description

    def _require_shareable(self, read: Sequence[TableColumn]) -> None:
        """Refuses a table of which rules and queries would see different things."""
        own, at = self.description, ("facts", self.name)
        if self._is_read_by_row and self.has_uncertain_rows:
            raise InputError(
                f"Both rules and SQL read {own.source}, which has uncertain rows and no key, so "
                "they could not tell which of its rows are the same. Give it a `key`.",
                at,
            )
        for name in (column.name for column in read):
            is_shared = name in self._shared or (self._keeps_key and name in own.key)
            if is_shared and (own.types.get(name) == "symbol" or name in own.sql_types):
                raise InputError(
                    f"Both rules and SQL read `{name}` of {own.source}, and would give it "
                    "different types. Give the column `type: text`.",
                    at,
                )
