"""Spells a table's cells for a CSV file, alike in every batch of its rows."""

from collections.abc import Callable, Iterable

import pyarrow as pa

from .cells import plain
from .formulas import escaped, escaped_column, warning_of
from .spelling import decimal_texts
from .written_cells import odd_texts

_PLACES_WITHOUT_EXPONENT = 6


class CsvSpelling:
    """Holds the choices that rest on a whole column, and the first formula that each one had.

    `batches(position)` gives the cells of one column, which are read only if they are times.
    """

    def __init__(
        self,
        schema: pa.Schema,
        batches: Callable[[int], Iterable[pa.ChunkedArray]],
        escapes_formulas: bool,
    ) -> None:
        self._names = schema.names
        self._escapes_formulas = escapes_formulas
        self._formulas: dict[int, str] = {}
        self._in_seconds = {
            position
            for position, kind in enumerate(schema.types)
            if pa.types.is_timestamp(kind) and all(map(_has_whole_seconds, batches(position)))
        }

    def spelt(self, rows: pa.Table) -> pa.Table:
        columns = [self._column(position, column) for position, column in enumerate(rows.columns)]
        names = list(map(escaped, self._names)) if self._escapes_formulas else self._names
        return pa.table(columns, names)

    @property
    def warning(self) -> str | None:
        """What to say of the formulas in the rows that were spelt."""
        examples = [name for name in self._names if escaped(name) != name]
        examples += [text for _, text in sorted(self._formulas.items())]
        return warning_of(examples[0]) if examples and self._escapes_formulas else None

    def _column(self, position: int, column: pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
        if (texts := odd_texts(column, self._names[position])) is not None:
            column = pa.chunked_array([texts])
        # Arrow would write each time with six more zeros, and a zero with many places as 0E-12.
        elif position in self._in_seconds:
            return _to_seconds(column)
        if pa.types.is_decimal(column.type) and column.type.scale > _PLACES_WITHOUT_EXPONENT:
            return decimal_texts(plain(column))
        if not self._escapes_formulas:
            return column
        safe, formula = escaped_column(column)
        if formula is not None:
            self._formulas.setdefault(position, formula)
        return safe


def _to_seconds(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(pa.timestamp("s", column.type.tz))


def _has_whole_seconds(column: pa.ChunkedArray) -> bool:
    try:
        _to_seconds(column)
    except pa.ArrowInvalid:
        return False
    return True
