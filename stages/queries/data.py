"""Holds the tables that a program's queries read, and gives them to the engine with keys."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from ..engine.core.names import IDENTIFIER, Signature
from ..engine.core.observer import Observer
from ..engine.language.places import NOWHERE, Place
from ..engine.language.source import Source, rules_in
from ..engine.language.sql.expressions import Field
from ..engine.language.sql.relations import Scan, View
from ..engine.language.sql.walking import walk
from ..tables.description import Description, snake_case
from ..tables.stored import AnyTable
from .engine_tables import for_engine
from .keyed_tables import PRIVATE, KeyedTable
from .table_columns import TableColumn


class Data(Mapping[str, KeyedTable]):
    """The given tables, and those that are derived while a program is compiled, by name.

    `rules` are the program's `.lp` and `.xlog` files. A column that they name keeps its predicate,
    so that both languages see the same blanks.
    """

    def __init__(
        self, tables: Mapping[str, AnyTable], observer: Observer, rules: Sequence[Source] = ()
    ) -> None:
        self.observer, self.given, self._rules = observer, tables, rules
        self._tables = {
            name: KeyedTable(name, table, self._engine_name(name, number), self._is_in_rules)
            for number, (name, table) in enumerate(tables.items())
        }

    def __getitem__(self, name: str) -> KeyedTable:
        return self._tables[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def _is_in_rules(self, name: str) -> bool:
        return any(source.xlog or source.mentions(name) for source in self._rules)

    def _engine_name(self, name: str, number: int) -> str:
        """Rules read a table with no key by row, so the one with a key needs another name."""
        has_key = Description.of(self.given[name].schema, name).key
        if re.fullmatch(IDENTIFIER, name) and (has_key or not self._is_in_rules(name)):
            return name
        return f"{PRIVATE}{number}_{snake_case(name)}"

    def column(self, scan: Scan, field: Field) -> TableColumn:
        return self[scan.table].column(field.name)

    def scan(self, name: str, columns: Sequence[str] | None = None, place: Place = NOWHERE) -> Scan:
        """Returns a relation of these columns, or of all the table's own, with new fields."""
        table = self[name]
        names = table.column_names if columns is None else columns
        return Scan(tuple(Field(own, table.column(own).type) for own in names), name, place=place)

    @property
    def catalog(self) -> Mapping[str, Scan]:
        """What `resolve` needs. A table is looked at only if a query names it."""
        return _Catalog(self)

    def add_table(self, hint: str, table: AnyTable) -> KeyedTable:
        """Adds a derived table, under a new name.

        Its nulls are SQL's NULL, unless it has a description. Then that says what they are, as for
        any other table, and may give it a key, domains and uncertain rows.
        """
        name = f"{PRIVATE}{len(self)}_{snake_case(hint)}"
        if isinstance(table, pa.Table) and not table.schema.metadata:
            table = KeyedTable.with_absent_nulls(table, Description(f"`{hint}`"))
        self._tables[name] = KeyedTable(name, table, name, lambda _: False)
        return self[name]

    def engine_tables(
        self, sources: Sequence[Source], rows: Mapping[str, np.ndarray] = {}
    ) -> dict[str, AnyTable]:
        """Returns what the engine must get for these rules. Of some tables, that is only `rows`."""
        made_up = [source for source in sources if source.sql]

        def is_read(name: str) -> bool:
            return any(source.mentions(name) for source in made_up)

        tables = dict(self.given) if self._rules else {}
        for table in self.values():
            if table.is_among(is_read):
                own = rows.get(table.name)
                tables[table.predicate] = for_engine(table, is_read, self.observer, own)
        return tables

    def require_underived(self, views: Sequence[View]) -> None:
        """A query reads a table's own rows and cells, so rules may not add atoms to those."""
        shared: dict[Signature, str] = {}
        for scan in walk(*(view.relation for view in views)) if self._rules else ():
            if isinstance(scan, Scan):
                table = self[scan.table]
                read = {table.predicate, *(self.column(scan, f).predicate for f in scan.fields)}
                shared |= {own: table.name for own in table.shared_predicates if own.name in read}
        for rule in rules_in(self._rules, facts=True) if shared else ():
            derived = {own for head in rule.heads for own in head.atom.signatures}
            for signature in () if rule.directive else sorted(derived & shared.keys()):
                raise rule.place.error(
                    f"this adds to `{signature}`, which is part of the table "
                    f"`{shared[signature]}` that a query reads. Give the rule's head another name."
                )


class _Catalog(Mapping[str, Scan]):
    def __init__(self, data: Data) -> None:
        self._data = data

    def __getitem__(self, name: str) -> Scan:
        return self._data.scan(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._data.given)

    def __len__(self) -> int:
        return len(self._data.given)
