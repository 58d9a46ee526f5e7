"""The head of the table of decisive blanks, as text."""

from collections.abc import Iterator

import pyarrow as pa

from ..terminal import count

MOST_ROWS = 8


def decisive_lines(blanks: pa.Table) -> Iterator[str]:
    if not len(blanks):
        yield "No shown answer depends on a blank."
        return
    has_several_views = blanks["world_view"][-1].as_py() > 1
    yield f"To find out next ({len(blanks):,}):"
    for row in blanks[:MOST_ROWS].to_pylist():
        place = f"{row['source']} row {row['source_row']} ({row['key']})"
        what = f"`{row['column_name']}` of {place}" if row["column_name"] else f"if {place} exists"
        others = f" and {count(row['answers'] - 1, 'other')}" * (row["answers"] > 1)
        view = f" in world view {row['world_view']}" * has_several_views
        yield f"  {what}: {'for' if row['exact'] else 'perhaps for'} {row['example']}{others}{view}"
    if len(blanks) > MOST_ROWS:
        yield f"  ... and {len(blanks) - MOST_ROWS:,} more: see --out or --format json"
