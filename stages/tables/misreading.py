"""Refuses a test of text that would come out otherwise if a guessed encoding were wrong.

Read as Windows-1252, the Polish `Łódź` is `£ódŸ`. A rule that asks for `Łódź` would then miss its
rows, and call the opposite known.
"""

import re
from collections.abc import Collection, Container, Iterable, Iterator, Sequence

import pyarrow as pa

from ...schemas.errors import InputError, Setting
from ..base.files import CODE_PAGES
from . import cells
from .cells import pc
from .description import Description
from .intake import setting, shown
from .stored import AnyTable, StoredTable


def accented_cells(columns: Iterable[pa.Array | pa.ChunkedArray]) -> set[str]:
    """The distinct cells that are not ASCII. No other can be misread."""
    texts = filter(cells.is_text, map(cells.plain, columns))
    accented = (column.filter(pc.invert(pc.string_is_ascii(column))) for column in texts)
    return {cell for column in accented for cell in pc.unique(column).to_pylist()}


def misreadings(
    description: Description, held: Container[str], sought: Collection[str]
) -> Iterator[str]:
    """A message for each text that a table lacks, but would hold in another code page."""
    for text in sorted(text for text in sought if not text.isascii() and text not in held):
        for source, guess in description.guessed_encodings.items():
            for encoding in CODE_PAGES:
                try:
                    as_read = text.encode(encoding).decode(guess)
                except UnicodeError:
                    continue
                if as_read in held:
                    yield (
                        f"{source} was guessed to be in {guess}, and so holds {shown(as_read)}. "
                        f"In {encoding} that is {shown(text)}, which it is compared with here.\n"
                        f"Save it as UTF-8, or {setting('the right `encoding`')}."
                    )


def _columns(table: AnyTable) -> Iterator[pa.ChunkedArray]:
    """Yields each column, that of a table on disk a row group at a time."""
    if not isinstance(table, StoredTable):
        yield from table.columns
        return
    for group in range(len(table.group_rows)):
        yield from table.read_groups([group], None).columns


def require_sure_reading(
    tables: Sequence[AnyTable], query_texts: Iterable[str], at: Setting | None
) -> None:
    """For a query over these tables. `query_texts` are its strings, which may be patterns."""
    parts = {part for text in query_texts for part in re.split("[%_]", text)}
    for table in tables:
        description = Description.of(table.schema, "")
        if description.guessed_encodings:
            held = accented_cells(_columns(table))
            others = (
                column for other in tables if other is not table for column in _columns(other)
            )
            for fault in misreadings(description, "\n".join(held), parts):
                raise InputError(fault, at)
            for fault in misreadings(description, held, accented_cells(others)):
                raise InputError(fault, at)
