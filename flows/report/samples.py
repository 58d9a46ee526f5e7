"""Counts a result's rows by status, and picks those to show when not all of them fit."""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa

from ...stages.tables.cells import pc
from ...stages.tables.stored import AnyTable, StoredTable, in_memory, pieces_of
from ..terminal import count, status_counts

STATUSES = ("known", "possible", "no")
MOST_VIEWS = 3

Counts = Mapping[str, int]


def counts_by_view(result: AnyTable, world_views: int | None) -> list[Counts]:
    """Returns the counts of each world view apart, since they are alternatives."""
    if world_views == 1:
        return [status_counts(result)]
    found = Counter[tuple[int, str]]()
    for piece in pieces_of(result, ["world_view", "status"]):
        groups = piece.group_by(["world_view", "status"]).aggregate([([], "count_all")])
        for row in groups.to_pylist():
            found[row["world_view"], row["status"]] += row["count_all"]
    last = world_views or max((view for view, _ in found), default=1)
    return [{status: found[view, status] for status in STATUSES} for view in range(1, last + 1)]


def counts_text(by_view: list[Counts]) -> str:
    """Returns "2 known, 1 possible", or that for each of the first world views."""
    texts = [
        ", ".join(f"{rows:,} {status}" for status, rows in counts.items() if rows) or "no rows"
        for counts in by_view
    ]
    if len(set(texts)) == 1:
        return texts[0] + f" in each of {len(texts):,} world views" * (len(texts) > 1)
    first = [f"{text} in world view {view}" for view, text in enumerate(texts[:MOST_VIEWS], 1)]
    rest = len(texts) - len(first)
    return "; ".join(first + [count(rest, "more world view")] * bool(rest))


def sample(result: AnyTable, by_view: list[Counts], most: int) -> pa.Table:
    """Returns the first rows of each status, in the table's order.

    Each status gets an equal share of the room, or more if another needs less.
    """
    if len(result) <= most:
        return in_memory(result)
    totals = {status: sum(counts[status] for counts in by_view) for status in STATUSES}
    wanted: dict[str, int] = {}
    for status in sorted(totals, key=totals.__getitem__):
        room = (most - sum(wanted.values())) // (len(totals) - len(wanted))
        wanted[status] = min(totals[status], room)
    rows, start = [], 0
    for piece in pieces_of(result, ["status"]):
        if not any(wanted.values()):
            break
        for status, left in wanted.items():
            found = pc.indices_nonzero(pc.equal(piece["status"], status))[:left].to_pylist()
            rows += [start + row for row in found]
            wanted[status] -= len(found)
        start += len(piece)
    if isinstance(result, StoredTable):
        return result.take(sorted(rows), result.column_names)
    return result.take(pa.array(sorted(rows), pa.int64()))


def first_rows(table: AnyTable, most: int) -> pa.Table:
    if isinstance(table, StoredTable):
        return table.take(range(min(most, len(table))), table.column_names)
    return table[:most]
