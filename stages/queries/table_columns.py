"""Says of a table's column what type SQL gives it, and what its blanks are."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import pyarrow as pa

from ..engine.analysis.column_cells import without_nan
from ..engine.analysis.columns import Column
from ..engine.analysis.surveys import Surveyed
from ..engine.language.sql.expressions import BOOLEAN, INTEGER, QUOTIENT, TEXT, Type
from ..tables.cells import pc
from ..tables.description import Description
from ..tables.stored import AnyTable, StoredTable, pieces_of
from ..tables.survey import survey

_DATE, _TIMESTAMP = Type("date", "DATE"), Type("timestamp", "TIMESTAMP")
_BY_KIND = {"integer": INTEGER, "decimal": QUOTIENT, "date": _DATE, "timestamp": _TIMESTAMP}
_INTEGERS = {8: "TINYINT", 16: "SMALLINT", 32: "INTEGER", 64: "BIGINT"}
_TEXTS = (pa.string(), pa.large_string(), pa.string_view(), pa.null())


@dataclass(frozen=True, eq=False)
class TableColumn:
    """A column as queries see it. Nothing is read until it is asked for."""

    name: str
    predicate: str
    """Its atoms are `predicate(Key…, Value)`. A column of the key has none."""
    holder: AnyTable
    """A table that has its cells, under the name `header`."""
    header: str
    description: Description
    is_as_it_is: bool = False
    """Whether it is another column, with NULL for that one's blanks."""
    origin: str | None = None
    """If it is derived from one column, that one's name."""
    twin: "TableColumn | None" = None
    """A column with the same cells, so that those are read only once."""

    @functools.cached_property
    def seen(self) -> Column:
        """What the engine's analysis knows of it: `declared`, `blank_ranges`, `distinct`…"""
        if self.twin:
            return self.twin.seen
        # The engine takes blanks for unknowns only where there is a key.
        description, table = replace(self.description, key=[""]), self.holder
        domain = description.domains.get(self.header)
        ends = domain.items() if isinstance(domain, dict) else ()
        names = [self.header, *(str(name) for end, name in ends if end.endswith("_column"))]
        names, whole = [name for name in names if name in table.column_names], None
        if isinstance(table, StoredTable):
            table = table.with_schema(description.attach(table.schema.empty_table()).schema, False)
            whole = Surveyed(table, survey(table, names))
            table = whole.survey.rows
            description = Description.of(table.schema, "")
        siblings: dict[str, Column] = {}
        for name in names:
            stored = without_nan(table[name])
            siblings[name] = Column("", name, description, stored, False, siblings, None, whole)
        return siblings[self.header]

    @functools.cached_property
    def type(self) -> Type:
        description, header = self.description, self.header
        stored = self.holder.schema.field(header).type
        stored = stored.value_type if pa.types.is_dictionary(stored) else stored
        if header in description.sql_types:
            return Type("decimal", description.sql_types[header])
        if description.types.get(header) == "boolean" or pa.types.is_boolean(stored):
            return BOOLEAN
        own = _type_of(stored)
        is_plain = stored not in (pa.uint64(), pa.timestamp("ns")) and own.name != "HUGEINT"
        if own.kind == "other" or (
            is_plain and header not in (*description.domains, *description.cell_ranges)
        ):
            return own
        if (kind := self.seen.kind) == own.kind:
            return own
        return _BY_KIND.get(kind, own._replace(kind="other"))

    @property
    def has_unknowns(self) -> bool:
        return not self.is_as_it_is and self.seen.has_unknowns

    @property
    def has_absent(self) -> bool:
        """Whether a cell is SQL's NULL, and so gives no atom."""
        is_marked = self.header in self.description.absent
        return is_marked or (self.is_as_it_is and self.seen.stored.null_count > 0)

    @property
    def domain(self) -> Literal["listed", "range", "open"] | None:
        """What its blanks may hold, if it has any. `open` is any text.

        `seen.declared` has the values of a list, and of a range of whole numbers with two ends.
        """
        if not self.has_unknowns:
            return None
        if isinstance(self.seen.declared, list):
            return "listed"
        return "open" if self.seen.is_text else "range"

    @functools.cached_property
    def cells(self) -> pa.ChunkedArray:
        """All its cells, in memory. Blanks and absent cells are null."""
        if self.twin:
            return self.twin.cells
        table = self.holder
        read = table.read([self.header]) if isinstance(table, StoredTable) else table
        return without_nan(read[self.header])

    def stretch(self, start: int, rows: int) -> pa.ChunkedArray:
        return self.cells.slice(start, rows)


@dataclass(frozen=True, eq=False)
class RowNumbers(TableColumn):
    """Each row's position. A table on disk gets them a stretch at a time."""

    count: int = 0

    @functools.cached_property
    def cells(self) -> pa.ChunkedArray:
        return self.stretch(0, self.count)

    def stretch(self, start: int, rows: int) -> pa.ChunkedArray:
        return pa.chunked_array([pa.arange(start, start + rows)])


def spelt_booleans(table: AnyTable, description: Description) -> list[str]:
    """Returns the columns of text that hold only `true` and `false`, as a CSV file's may.

    DuckDB reads those as booleans, and so do queries, unless a type or a domain says otherwise.
    """
    words = ["false", "true"]
    names = [
        field.name
        for field in table.schema
        if field.type == pa.string()
        and field.name not in (*description.types, *description.key)
        and description.domains.get(field.name, words) in (words, words[::-1], "seen")
    ]
    filled = {name for name in names if isinstance(description.domains.get(name), list)}
    for piece in _growing_pieces(table, names):
        names = [
            name
            for name in names
            if pc.all(pc.is_in(piece[name].drop_null(), pa.array(words)), min_count=0).as_py()
        ]
        filled |= {name for name in names if piece[name].null_count < len(piece)}
        if not names:
            break
    return [name for name in names if name in filled]


def _growing_pieces(table: AnyTable, names: list[str]) -> Iterator[pa.Table]:
    """The first few rows rule out most columns."""
    if names and len(table):
        yield next(table.walk(0, names))[1] if isinstance(table, StoredTable) else table[:100]
        yield from pieces_of(table, names)


def _type_of(stored: pa.DataType) -> Type:
    if stored in _TEXTS:
        return TEXT
    if pa.types.is_integer(stored):
        return Type(
            "integer", "U" * pa.types.is_unsigned_integer(stored) + _INTEGERS[stored.bit_width]
        )
    if pa.types.is_floating(stored):
        return QUOTIENT
    if pa.types.is_decimal(stored) and stored.precision <= 38:
        if stored.scale == 0:
            return Type("integer", "HUGEINT")
        return Type("decimal", f"DECIMAL({stored.precision},{stored.scale})")
    if pa.types.is_date(stored):
        return _DATE
    if pa.types.is_timestamp(stored):
        return _TIMESTAMP
    import duckdb  # It is slow to import, and most tables have no other type.

    with duckdb.connect() as connection:
        empty = pa.schema([("cells", stored)]).empty_table()
        try:
            return Type("other", str(connection.from_arrow(empty).types[0]))
        except duckdb.Error:
            return Type("other", "BLOB")
