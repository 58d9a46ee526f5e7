"""Refuses a test of text that would come out otherwise if a guess about its file were wrong.

Read as Windows-1252, the Polish `Gdańsk` is `Gdañsk`. A rule that asks for `Gdańsk` would then miss
its rows, and call the opposite known. So it would miss the first name of a list with no header.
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


def lost_first_row(description: Description, name: str, holder: str) -> str:
    """Returns the message for a header that is a value of what its column is compared with."""
    row = description.first_row - 1
    return (
        f"{description.source}:{row}: the header {shown(name)} is a value of {holder}, so it "
        f"looks like data. Add a row of names, or {setting('`header: [name, ...]`')}. "
        f"If it names the column, set `header: {row}` there."
    )


def _columns(table: AnyTable) -> Iterator[pa.ChunkedArray]:
    """Yields each column, that of a table on disk a row group at a time."""
    if not isinstance(table, StoredTable):
        yield from table.columns
        return
    for group in range(len(table.group_rows)):
        yield from table.read_groups([group], None).columns


def require_sure_reading(
    tables: Sequence[AnyTable], sql: str, values: Iterable[object], at: Setting | None
) -> None:
    """For some SQL over these tables, and the values of its parameters. Any may be patterns."""
    texts = [*re.findall(r"'([^']*)'", sql), *map(str, values)]
    parts = {part for text in texts for part in re.split("[%_]", text)}
    for table in tables:
        description, names = Description.of(table.schema, ""), table.column_names
        others = [other for other in tables if other is not table]
        # Whoever names the column has seen its header.
        is_list = description.has_unsure_header and len(names) == 1
        if is_list and not re.search(rf"(?i)(?<!\w){re.escape(names[0])}(?!\w)", sql):
            for other in others:
                for column in filter(cells.is_text, map(cells.plain, _columns(other))):
                    if pc.index(column, names[0]).as_py() >= 0:
                        holder = Description.of(other.schema, "another table").source
                        raise InputError(lost_first_row(description, names[0], holder), at)
        if description.guessed_encodings:
            held = accented_cells(_columns(table))
            elsewhere = accented_cells(column for other in others for column in _columns(other))
            for fault in misreadings(description, "\n".join(held), parts):
                raise InputError(fault, at)
            for fault in misreadings(description, held, elsewhere):
                raise InputError(fault, at)
