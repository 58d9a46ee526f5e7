"""Words result tables, and what plain SQL would have missed, to fit a screen."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from ...schemas.traces.plain_sql import PlainSqlRow
from ...stages.tables.description import Description
from ...stages.tables.stored import AnyTable, pieces_of
from ..terminal import count, plain_rows, text_rows
from .samples import counts_by_view, counts_text, sample

MOST_TABLES, MOST_ROWS, FEWEST_ROWS = 30, 24, 3
WIDTH, CELL_WIDTH, REASON_WIDTH = 96, 30, 40


def view_lines(
    tables: Mapping[str, AnyTable],
    world_views: int | None,
    plain: Mapping[str, PlainSqlRow],
    titles: Mapping[str, str] | None = None,
) -> Iterator[str]:
    """Yields each table's counts, and its first rows of each status."""
    names = list(tables)[:MOST_TABLES]
    for name in names:
        table = tables[name]
        counts = counts_by_view(table, world_views)
        yield f"{(titles or {}).get(name, name)}: {counts_text(counts)}"
        rows = sample(table, counts, max(FEWEST_ROWS, MOST_ROWS // len(names)))
        rows = rows if len(counts) > 1 else rows.drop_columns("world_view")
        if len(rows) and rows.num_columns > 1:
            yield from (f"  {line}" for line in _aligned(rows))
        if len(table) > len(rows):
            yield f"  ... and {count(len(table) - len(rows), 'more row')}"
        untold = Description.of(table.schema, name).untold
        if nulls := [column for column in untold if rows[column].null_count]:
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


def _aligned(rows: pa.Table) -> Iterator[str]:
    """Yields a line for each row. A reason goes last, and runs on below where it is long."""
    names = rows.column_names
    columns = dict(zip(names, zip(names, *text_rows(rows), strict=True), strict=True))
    has_reasons = {"why", "ask"} <= {*names[names.index("status") :]}
    reasons = columns.pop("why") if has_reasons else [""] * (len(rows) + 1)
    padded = {
        name: _padded(cells, "" if has_reasons and name == "ask" else "null")
        for name, cells in columns.items()
    }
    fitting = _fitting(padded, WIDTH - REASON_WIDTH * has_reasons)
    if len(rows) == 1 and any("..." in cells[1] for cells in fitting):
        # A lone row, such as a view of totals, has room to be shown whole.
        for name, cell in zip(_padded(names, ""), text_rows(rows)[0], strict=True):
            yield f"{name}  {'null' if cell is None else textwrap.shorten(cell, 10 * WIDTH)}"
        return
    for reason, *cells in zip(reasons, *fitting, strict=True):
        start = "  ".join([*cells, ""])
        first, *rest = textwrap.wrap(reason or "", max(WIDTH - len(start), REASON_WIDTH)) or [""]
        yield f"{start}{first}".rstrip()
        yield from (" " * len(start) + line for line in rest)


def _padded(cells: Sequence[str | None], null: str) -> list[str]:
    texts = [null if cell is None else cell.replace("\n", "\\n") for cell in cells]
    texts = [text if len(text) <= CELL_WIDTH else f"{text[: CELL_WIDTH - 3]}..." for text in texts]
    return [text.ljust(max(map(len, texts))) for text in texts]


def _fitting(columns: Mapping[str, list[str]], width: int) -> list[list[str]]:
    """Leaves out the last columns until the rest fit, but not the first, nor the answer's own."""
    kept = dict(columns)
    optional = [name for name in list(kept)[1:] if name not in ("status", "ask", "world_view")]
    gap = None
    while optional and sum(len(cells[0]) + 2 for cells in kept.values()) > width:
        if gap is not None:
            del kept[gap]
        gap = optional.pop()
        kept[gap] = ["..."] * len(kept[gap])
    return list(kept.values())


def rows_as_json(table: AnyTable) -> Iterator[dict[str, Any]]:
    for piece in pieces_of(table):
        yield from plain_rows(piece)
