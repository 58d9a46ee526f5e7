"""Takes values that rules have no type for, such as times and lists, through them as text."""

import pyarrow as pa

from ...tables.cells import plain
from ..keyed_tables import KeyedTable
from ..results import Spellings
from ..table_columns import TableColumn


class OtherTypes:
    """Gives each such column a twin of texts, and remembers what those stand for."""

    def __init__(self) -> None:
        self._twins: dict[TableColumn, TableColumn] = {}

    def for_rules(self, table: KeyedTable, column: TableColumn) -> TableColumn:
        """A column with a domain, or one that other rules read, is text to the engine already."""
        is_text = column.domain == "listed" or table.is_in_rules(column.name)
        if column.type.kind != "other" or is_text or column.name in table.key:
            return column
        if column not in self._twins:
            blanks = table.is_blank(column.name).cells if column.has_unknowns else None
            unknown = None if blanks is None else blanks.to_numpy(zero_copy_only=False)
            texts, origin = spelt(plain(column.cells)), column.origin or column.name
            self._twins[column] = table.add_column(column.name, texts, unknown, origin=origin)
        return self._twins[column]

    def spellings(self, type_name: str) -> Spellings | None:
        pairs = [pair for pair in self._twins.items() if pair[0].type.name == type_name]
        if not pairs:
            return None
        values = [plain(column.cells) for column, _ in pairs]
        return Spellings(
            pa.concat_arrays([plain(twin.cells) for _, twin in pairs]),
            pa.concat_arrays([own.cast(values[0].type) for own in values]),
        )


def spelt(cells: pa.Array) -> pa.Array:
    """Equal values get equal texts, and no others do."""
    if pa.types.is_time(cells.type) or pa.types.is_timestamp(cells.type):
        return cells.cast(pa.string())
    return pa.array([None if own is None else str(own) for own in cells.to_pylist()], pa.string())
