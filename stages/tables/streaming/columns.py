"""Takes one column of a large table from its source's batches to encoded pages."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....schemas.errors import InputError
from ....schemas.settings.tables import ColumnSettings, TableSettings
from .. import cells, text_column
from ..cells import pc
from ..column_types import as_text
from ..encoding import CODED_TEXT
from ..marks import MarkWriter
from ..missing import without_missing
from ..reading import Reading
from ..splicing import Pages
from ..text_column import Typed
from .batches import BatchColumn
from .pages import encoded
from .precedents import Converted, Precedents


class Taken(NamedTuple):
    pages: list[Pages]
    """None are made once it is clear that the table must be read again."""
    values: pa.Array | None = None
    """Given where they were asked for."""


class ColumnStream:
    """One column, for as many passes over its source as it takes to settle its type."""

    def __init__(
        self,
        reading: Reading,
        name: str,
        given: ColumnSettings,
        table: TableSettings,
        key: Collection[str],
    ) -> None:
        self.name, self.given, self.missing = name, given, [*table.missing, *given.missing]
        self.merges = (given.spellings or table.spellings) == "merge"
        self._is_sought = name in key or name == reading.table.column_names[0]
        self._empty = cells.plain(reading.table[name])
        self._is_typed, self._is_text = reading.typed, cells.is_text(self._empty)
        self.precedents = None
        if self._is_text or given.type or given.dates or given.scale:
            table = table if self._is_text else table.model_copy(update={"decimal": "."})
            self.precedents = Precedents(reading, name, given, table, key)
        self.range_positions = MarkWriter()

    @property
    def is_stale(self) -> bool:
        return self.precedents is not None and self.precedents.is_stale

    @property
    def is_refused(self) -> bool:
        return self.precedents is not None and isinstance(self.precedents.verdict, InputError)

    def start_again(self) -> None:
        self.range_positions = MarkWriter()
        if self.precedents:
            self.precedents.is_stale = False

    def typed(self) -> Typed:
        """Returns the verdict on the column, with only some of its values, or raises it."""
        verdict = self.precedents.verdict if self.precedents else Typed(self._empty)
        if isinstance(verdict, InputError):
            raise verdict
        return verdict

    def texts(self, column: BatchColumn) -> pa.Array:
        """Returns a batch as its precedents take it."""
        batch = column.read()
        if not self._is_typed or (self._is_text and batch.type == CODED_TEXT):
            return batch
        batch = cells.plain(batch)
        return batch if self._is_text else as_text(cells.with_blanks(batch), self.name)

    def take(
        self, column: BatchColumn, first_row: int, is_written: bool, wants_values: bool
    ) -> Taken:
        original = column.original
        if original and not wants_values and self._needs_no_look(column, first_row):
            return Taken([original.pages()] if is_written else [])
        converted = self._convert(column, first_row)
        if converted is None or not is_written:
            return Taken([])
        if converted.range_positions is not None:
            self.range_positions.add(np.asarray(converted.range_positions, np.int32))
        values = converted.values
        # Integers that ascend are far smaller as deltas, and quicker to hash and to read again.
        is_checked = original and original.checked_nulls is not None
        as_deltas = wants_values and values.type == pa.int64() and not is_checked
        is_kept = converted.is_as_read and not as_deltas
        pages = (
            [original.pages()]
            if original and is_kept
            else encoded(self.name, values, self._is_sought)
        )
        return Taken(pages, values if wants_values else None)

    def _needs_no_look(self, column: BatchColumn, first_row: int) -> bool:
        """Says whether a batch is sure to stay as it is, and to tell nothing new."""
        assert column.original
        nulls = column.original.checked_nulls
        if self.precedents is None:
            # A float may be NaN, and a decimal may have more digits than its type.
            kind = self._empty.type
            is_doubted = nulls is None and (pa.types.is_floating(kind) or pa.types.is_decimal(kind))
            return not (self.missing or is_doubted)
        if not self._is_text or first_row < text_column.PROBE_ROWS:
            return False
        texts = column.original.texts()
        return texts is not None and self.precedents.leaves_as_they_are(
            texts, (column.read().null_count if nulls is None else nulls) != 0
        )

    def _convert(self, column: BatchColumn, first_row: int) -> Converted | None:
        if self.precedents:
            try:
                batch = self.texts(column)
            except InputError as refusal:
                if refusal.setting is None:  # the source is damaged
                    raise
                self.precedents.verdict = refusal
                return None
            converted = self.precedents.take(batch, first_row)
            if converted is None or not self._is_typed:
                return converted
            is_as_read = converted.is_as_read or (
                cells.is_text(batch) and converted.values.equals(batch)
            )
            return converted._replace(is_as_read=is_as_read and self._is_text)
        batch = cells.plain(column.read())
        has_nan = pa.types.is_floating(batch.type) and pc.any(pc.is_nan(batch)).as_py()
        values = without_missing(cells.with_blanks(batch) if has_nan else batch, self.missing)
        return Converted(values, is_as_read=values.null_count == batch.null_count)
