"""Gives a table the form in which the rules of a query read it: a key, and a predicate a column.

SQL needs no key, and the engine takes a blank for an unknown only in a table that has one.
"""

import functools
import itertools
from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..engine.core.names import FILLED, PRIVATE, Signature
from ..engine.language.sql.expressions import TEXT
from ..tables.cells import pc
from ..tables.description import Description, StoredDomain, packed, snake_case
from ..tables.keys import is_plainly_unique
from ..tables.stored import AnyTable, StoredTable, pieces_of
from .table_columns import RowNumbers, TableColumn, spelt_booleans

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
        self.tried_texts: dict[str, list[str]] = {}
        """For some columns with open blanks, the domain that the engine is given for them."""
        self._derived: dict[tuple[str, str], TableColumn] = {}
        public = {h: own.predicate(h) for h in self.column_names if own.key and h not in own.key}
        self.shared = {header: name for header, name in public.items() if is_in_rules(name)}
        """The columns that rules name too, and their predicates."""
        self.keeps_key = bool(own.key and (self.shared or is_in_rules(name)))
        self.is_read_by_row = not own.key and is_in_rules(name)
        for header in self.column_names:
            its_predicate = self.shared.get(header) or self._private_name(header)
            self._columns[header] = TableColumn(header, its_predicate, given, header, own)
        is_derived = name.startswith(PRIVATE)
        for header in () if is_derived or self.is_read_by_row else spelt_booleans(given, own):
            if header not in self.shared:
                cells = [pc.equal(piece[0], "true") for piece in pieces_of(given, [header])]
                chunks = [chunk for some in cells for chunk in some.chunks]
                holder = pa.table({header: pa.chunked_array(chunks, pa.bool_())})
                self._columns[header] = replace(self._columns[header], holder=holder)

    def __len__(self) -> int:
        return len(self.given)

    def _private_name(self, header: str) -> str:
        table = self.predicate.removeprefix(PRIVATE)
        return f"{PRIVATE}{table}_{len(self._columns)}_{snake_case(header)}"

    def column(self, name: str) -> TableColumn:
        return self._columns[name]

    def is_untyped(self, name: str) -> bool:
        """Whether it is all blank, and neither its source, a setting nor rules say its type."""
        is_said = name in (*self.description.domains, *self.shared)
        return not is_said and self.column(name).type == TEXT and self.column(name).seen.is_untyped

    def retype(self, name: str, kind: pa.DataType | None) -> None:
        """Gives such a column a type, or with None its own again."""
        holder = pa.table({name: pa.nulls(len(self), kind)}) if kind else self.given
        self._columns[name] = replace(self.column(name), holder=holder)

    def is_in_rules(self, name: str) -> bool:
        """Whether an `.lp` or `.xlog` file names this column too."""
        return name in self.shared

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
        if own.key and (self.keeps_key or all(map(self._is_fit_for_key, own.key))):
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
            filled = replace(
                column, name=own, predicate=predicate, is_as_it_is=True, origin=name, twin=column
            )
            return self._columns.setdefault(own, filled)

        return self._once("as it is", name, make) if column.has_unknowns else column

    @property
    def shared_predicates(self) -> list[Signature]:
        """Those that both rules and queries may read."""
        width = len(self.description.key)
        rows = [Signature(self.predicate, width)] * self.keeps_key
        return rows + [Signature(name, width + 1) for name in self.shared.values()]

    def is_among(self, is_read: Callable[[str], bool]) -> bool:
        return is_read(self.predicate) or any(is_read(c.predicate) for c in self._columns.values())
