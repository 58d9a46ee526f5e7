"""Words the tables of a program in SQL, and what plain SQL would have missed, to fit a screen."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from ...schemas.traces.plain_sql import PlainSqlRow
from ...stages.tables.cells import pc
from ...stages.tables.description import Description
from ...stages.tables.stored import AnyTable, pieces_of
from ..terminal import count, plain_rows, shortest, status_counts

MOST_TABLES, MOST_ROWS, FEWEST_ROWS = 12, 24, 4
WIDTH, CELL_WIDTH = 100, 30


def view_lines(
    tables: Mapping[str, AnyTable], world_views: int, plain: Mapping[str, PlainSqlRow]
) -> Iterator[str]:
    """Yields each table's counts, and its first rows of each status."""
    names = list(tables)[:MOST_TABLES]
    for name in names:
        table = tables[name]
        counts = {status: rows for status, rows in status_counts(table).items() if rows}
        listed = ", ".join(f"{rows:,} {status}" for status, rows in counts.items())
        yield f"{name}: {listed or 'no rows'}"
        rows = _first_rows(table, counts, max(FEWEST_ROWS, MOST_ROWS // len(names)))
        headers = table.column_names[: None if world_views > 1 else -1]
        yield from (f"  {line}" for line in _aligned(headers, rows))
        if len(table) > len(rows):
            yield f"  ... and {count(len(table) - len(rows), 'more row')}"
        untold = Description.of(table.schema, name).untold
        if nulls := [column for column in untold if any(row[column] is None for row in rows)]:
            numbers = [column for column in nulls if _is_number(table.schema.field(column).type)]
            cure = " lowest(...) and highest(...) give its range." * bool(numbers)
            yield f"  A null in `{(numbers or nulls)[0]}` may depend on a blank.{cure}"
        if name in plain:
            yield f"  {plain[name].sentence}"
        yield ""
    if len(tables) > len(names):
        yield f"... and {count(len(tables) - len(names), 'more table')}"


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_decimal(kind)


def _first_rows(table: AnyTable, counts: Mapping[str, int], most: int) -> list[dict[str, Any]]:
    """Each status gets an equal share of the room, or more if another needs less."""
    if len(table) <= most:
        return [row for piece in pieces_of(table) for row in plain_rows(piece)]
    wanted: dict[str, int] = {}
    for status in sorted(counts, key=counts.__getitem__):
        room = (most - sum(wanted.values())) // (len(counts) - len(wanted))
        wanted[status] = min(counts[status], room)
    found: dict[str, list[dict[str, Any]]] = {status: [] for status in counts}
    for piece in pieces_of(table):
        for status, rows in found.items():
            if left := wanted[status] - len(rows):
                rows += plain_rows(piece.filter(pc.equal(piece["status"], status))[:left])
        if sum(map(len, found.values())) == sum(wanted.values()):
            break
    return [row for rows in found.values() for row in rows]


def _aligned(headers: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """Columns that do not fit are left out, but never `status`."""
    columns = [[_cell(name), *(_cell(row[name]) for row in rows)] for name in headers]
    columns = [[cell.ljust(max(map(len, column))) for cell in column] for column in columns]
    last, room = headers.index("status"), WIDTH - 5
    fitting = last
    while fitting > 1 and sum(len(c[0]) + 2 for c in columns[:fitting] + columns[last:]) > room:
        fitting -= 1
    columns[fitting:last] = [["..."] * (len(rows) + 1)] * (fitting < last)
    for cells in zip(*columns, strict=True) if rows else ():
        yield "  ".join(cells).rstrip()


def _cell(value: Any) -> str:
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    text = shortest(value).replace("\n", "\\n")
    return text if len(text) <= CELL_WIDTH else f"{text[: CELL_WIDTH - 3]}..."


def rows_as_json(table: AnyTable) -> Iterator[dict[str, Any]]:
    for piece in pieces_of(table):
        yield from plain_rows(piece)
