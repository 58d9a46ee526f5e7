"""The predicates that tables feed, and the columns behind their arguments."""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa

from ...schemas.errors import InputError
from ..tables import cells
from ..tables.cells import pc
from ..tables.description import Description, snake_case
from .names import Signature


@dataclass(frozen=True, eq=False)
class Column:
    table: str
    """As the rules name it."""
    name: str
    description: Description
    stored: pa.ChunkedArray

    @functools.cached_property
    def values(self) -> pa.Array:
        """Integers or text; null where blank."""
        column = cells.plain(self.stored)
        try:
            if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
                return _whole_numbers_or_text(column)
            texts = column.cast(pa.string())
            return (
                cells.inferred(texts, numeric=True) if pa.types.is_integer(column.type) else texts
            )
        except pa.ArrowException:
            raise InputError(
                f"Column `{self.name}` of {self.description.source} holds {column.type}, which "
                "rules cannot use. Turn it into integers or text in a `sql` stage.",
                ("facts", self.table),
            ) from None

    @functools.cached_property
    def distinct(self) -> pa.Array:
        return pc.unique(self.values).drop_null()

    @property
    def is_text(self) -> bool:
        return cells.is_text(self.values)

    @property
    def has_unknowns(self) -> bool:
        return bool(self.description.key) and self.values.null_count > 0

    @property
    def is_open(self) -> bool:
        return self.has_unknowns and self.name not in self.description.domains

    @functools.cached_property
    def declared_domain(self) -> list[int | str] | None:
        declared = self.description.domains.get(self.name)
        if declared is None:
            return None
        if declared == "seen":
            return self.distinct.to_pylist()
        if self.is_text:
            return list(declared)
        for value in declared:
            if not re.match(cells.INTEGER, value):
                raise InputError(
                    f"Column `{self.name}` of {self.description.source} holds integers, so its "
                    f"domain cannot hold `{value}`. List integers, in the units of any `scale`.",
                    ("facts", self.table),
                )
        return [int(value) for value in declared]

    @functools.cached_property
    def is_wide(self) -> bool:
        if self.is_text:
            return False
        ends = [end for end in pc.min_max(self.values).as_py().values() if end is not None]
        return any(abs(int(value)) >= 2**31 for value in ends + (self.declared_domain or []))

    def has(self, pattern: str) -> bool:
        return self.is_text and bool(pc.any(cells.matches(self.distinct, pattern)).as_py())

    @functools.cached_property
    def holds_decimals(self) -> bool:
        """Whether it is text only because some of its numbers are not integers."""
        numerals = r"^[-+]?[0-9]*([.,][0-9]+)*([eE][-+]?[0-9]+)?$"
        return self.has(r"[.,]") and pc.all(cells.matches(self.distinct, numerals)).as_py()

    def first_blank(self) -> str:
        return self.description.place(cells.first_index(self.values.is_null()) or 0)

    def first_text(self) -> str:
        """A cell that made this a text column, and its place."""
        odd = cells.first_index(pc.invert(cells.matches(self.values, cells.INTEGER)))
        row = cells.first_index(self.values.is_valid()) if odd is None else odd
        if row is None:
            return self.description.source
        return f'"{self.values[row].as_py()[:60]}", {self.description.place(row)}'


def _whole_numbers_or_text(column: pa.Array) -> pa.Array:
    # A dataframe library stores integers as floats once one is missing.
    try:
        return column.cast(pa.int64())
    except pa.ArrowInvalid:
        return column.cast(pa.string())


@dataclass(frozen=True)
class Feed:
    """One predicate's facts: a row of the table each, and a column for each argument."""

    signature: Signature
    table: str
    columns: list[Column]


def feeds_of(tables: Mapping[str, pa.Table]) -> Iterator[Feed]:
    for name, table in tables.items():
        description = Description.of(table, f"`{name}`")
        columns = {
            header: Column(name, header, description, table[header])
            for header in table.column_names
        }
        key = [columns.pop(header) for header in description.key]
        first = key or list(columns.values())
        yield Feed(Signature(name, len(first)), name, first)
        prefix = f"{description.prefix.rstrip('_')}_" if description.prefix else ""
        for header, column in columns.items() if key else ():
            yield Feed(Signature(prefix + snake_case(header), len(key) + 1), name, [*key, column])
