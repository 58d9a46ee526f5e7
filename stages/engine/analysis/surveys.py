"""Shows the analysis a table that stays on disk: a survey of it, and on demand its pieces."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from ...tables.description import Description
from ...tables.stored import AnyTable, StoredTable
from ...tables.survey import Survey, survey
from ..language.source import Source

_PIECE_ROWS = 2**18


class Surveyed(NamedTuple):
    """A stored table with a key. In its survey, the columns that no rule names are all null."""

    table: StoredTable
    survey: Survey

    @property
    def schema(self) -> pa.Schema:
        return self.table.schema

    def pieces(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        return (self.table.read_piece(piece, columns) for piece in self.table.pieces(_PIECE_ROWS))


SeenTable = pa.Table | Surveyed


def seen_by(sources: Sequence[Source], tables: Mapping[str, AnyTable]) -> dict[str, SeenTable]:
    """A stored table with no key is read whole, since only the general engine can take it."""
    return {name: _seen(sources, name, table) for name, table in tables.items()}


def _seen(sources: Sequence[Source], name: str, table: AnyTable) -> SeenTable:
    if not isinstance(table, StoredTable):
        return table
    description = Description.of(table.schema, name)
    if not description.key:
        return table.read()

    def is_named(header: str) -> bool:
        predicate = description.predicate(header)
        return any(source.xlog or source.mentions(predicate) for source in sources)

    named = {*description.key, *filter(is_named, table.column_names)}
    ranges = [own for header in named if isinstance(own := description.domains.get(header), dict)]
    named |= {str(own[end]) for own in ranges for end in ("min_column", "max_column") if end in own}
    found = survey(table, named)
    rows = found.rows
    columns = [rows[f.name] if f.name in named else pa.nulls(len(rows)) for f in table.schema]
    rows = pa.table(columns, table.column_names, metadata=rows.schema.metadata)
    return Surveyed(table, found._replace(rows=rows))
