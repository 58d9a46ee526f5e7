"""Words an answer, its bounds, its decisive blanks and what did the work, to fit a screen."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ...schemas.settings.solve import SolveSettings
from ...schemas.traces.joins import JoinRow
from ...schemas.traces.plain_sql import by_view
from ...schemas.traces.record import Record
from ...schemas.traces.rows import RowBatchRow, RowTotalRow
from ...schemas.traces.solver import (
    ModelFilteringRow,
    PlanRow,
    SearchRow,
    WorkspaceResetRow,
    WorldViewValidationRow,
)
from ...stages.engine.answers.answer import Answer
from ...stages.tables.stored import AnyTable, in_memory
from ..terminal import count, shortest

if TYPE_CHECKING:
    from ...stages.queries.query_answer import QueryAnswer

WIDTH = 100
MOST_LINES = 30
MOST_VIEWS = 4
MOST_ROWS = 8

_REASONS = {
    "head_cycle": "head cycle",
    "too_large": "too large",
    "cheaper": "quicker there",
    "forced": "forced",
}


def world_view_line(found: int, more: bool | None) -> str:
    if not found:
        return "No world view: the rules and facts contradict each other."
    others = {True: ", and there are more", False: "", None: "; there may be more"}[more]
    return f"{count(found, 'world view')}{others}."


def answer_lines(
    answer: "Answer | QueryAnswer", rows: Sequence[Record] = (), sheets: Mapping[str, AnyTable] = {}
) -> Iterator[str]:
    """Any `sheets` are shown in place of the plain results."""
    found = len(answer.world_views)
    if (isinstance(answer, Answer) and not sheets) or found != 1 or answer.more is not False:
        yield world_view_line(found, answer.more)
    if not found:
        return
    if sheets or not isinstance(answer, Answer):
        from .view_text import view_lines  # Arrow's compute functions import slowly.

        yield from view_lines(sheets or answer.tables, found, by_view(rows))
        return
    shown = min(found, MOST_VIEWS)
    if found > shown:
        answer = dataclasses.replace(answer, world_views=answer.world_views[:shown])
    for number in range(1, shown + 1):
        if found > 1:
            yield f"World view {number}"
        lines = list(_view_lines(answer, number)) or ["  no shown atom holds"]
        room = MOST_LINES // shown
        yield from lines[:room]
        if len(lines) > room:
            yield f"  ... and {count(len(lines) - room, 'more line')}"
    if found > shown:
        yield f"... and {count(found - shown, 'more world view')}"


def _view_lines(answer: Answer, number: int) -> Iterator[str]:
    for status, known in (("known", True), ("possible", False)):
        groups = {
            name: relation.first_names(number, known, WIDTH)
            for name, relation in answer.results.items()
        }
        total = sum(size for size, _ in groups.values())
        if not total:
            continue
        if total <= WIDTH // 2:
            line = f"  {status}: {' '.join(name for _, names in groups.values() for name in names)}"
            if len(line) <= WIDTH:
                yield line
                continue
        yield f"  {status}:"
        for name, (size, names) in groups.items():
            if size:
                yield _fitted(f"    {name} ({size:,}):", names)


def _fitted(line: str, names: Sequence[str]) -> str:
    for name in names:
        if len(line) + len(name) + 5 > WIDTH:
            return f"{line} ..."
        line += f" {name}"
    return line


def engine_lines(rows: Sequence[Record]) -> Iterator[str]:
    """From the trace rows, so that it claims only what was observed."""
    plans = [row for row in rows if isinstance(row, PlanRow)]
    launches, row_launches = _launches(rows)
    searches = [row for row in rows if isinstance(row, SearchRow)]
    joins = [row for row in rows if isinstance(row, JoinRow) and row.kernel_launches]
    totals = [row for row in rows if isinstance(row, RowTotalRow)]
    for total in totals:
        yield _row_line(total, [row for row in rows if isinstance(row, RowBatchRow)])
    if row_launches and not launches:
        yield _where(row_launches, rows)
    if joins:
        routes = Counter(row.route_taken for row in joins)
        paths = " and ".join(dict.fromkeys(str(row.path) for row in joins))
        listed = ", ".join(f"{times:,} {route}" for route, times in routes.items())
        yield f"Joins, on {paths}: {listed}."
    if launches:
        yield (
            f"Kernels: {count(sum(plan.kernel_components for plan in plans), 'component')} of "
            f"{count(sum(plan.kernel_shapes for plan in plans), 'shape')}, "
            f"{count(sum(row.candidates for row in launches), 'candidate')}, "
            f"{count(sum(row.lanes_evaluated for row in launches), 'lane')}, "
            f"{count(len(launches), 'round')}."
        )
        yield _where(launches + row_launches, rows)
    if searches:
        reasons = Counter(_REASONS[row.reason] for row in searches)
        yield (
            f"Search, on the host: {count(sum(p.search_components for p in plans), 'component')} "
            f"({', '.join(reasons)}), "
            f"{count(sum(row.candidates_tested for row in searches), 'candidate')} tested."
        )
    if any(plan.semantics in ("s16", "faeel") for plan in plans):
        judged = [row for row in rows if isinstance(row, WorldViewValidationRow | SearchRow)]
        for rejected, fault in (
            (sum(row.rejected_unfounded for row in judged), "unfounded"),
            (sum(row.rejected_not_maximal for row in judged), "not maximal"),
        ):
            if rejected:
                yield f"Compared on the host: {count(rejected, 'candidate')} {fault}."
    if not launches and not searches and not totals:
        yield (
            "Nothing was left to enumerate." if joins else "Propagation settled it; no kernel ran."
        )


def _launches(rows: Sequence[Record]) -> tuple[list[ModelFilteringRow], list[ModelFilteringRow]]:
    """Returns the general engine's, and the row engine's. Each of those has a batch after it."""
    general, of_rows = [], []
    for row in rows:
        if isinstance(row, ModelFilteringRow):
            general.append(row)
        elif isinstance(row, RowBatchRow):
            of_rows.append(general.pop())
    return general, of_rows


def _row_line(total: RowTotalRow, batches: Sequence[RowBatchRow]) -> str:
    groups = f" in {count(total.units, 'group')}" * (total.units != total.rows_read)
    aside = f", and {total.units_to_general:,} by the general engine" * bool(total.units_to_general)
    reused = f" {total.rows_reused:,} more were reused." if total.rows_reused else ""
    return (
        f"Rows: {total.rows_read:,} of {total.tables}{groups}; {total.units_from_chain:,} decided "
        f"by the kernels in {count(len(batches), 'round')}{aside}.{reused}"
    )


def _where(launches: Sequence[ModelFilteringRow], rows: Sequence[Record]) -> str:
    where = dict.fromkeys(f"{row.path} ({row.instruction_set})" for row in launches)
    why = dict.fromkeys(row.path_reason for row in rows if isinstance(row, WorkspaceResetRow))
    return f"  on {' and '.join(where)}: {'; '.join(why)}."


def bound_lines(settings: SolveSettings, tables: Mapping[str, AnyTable]) -> Iterator[str]:
    for name, bound in settings.bounds.items():
        table: Any = in_memory(tables[name])  # one of many groups is on disk if it was reused
        several_views = len(table) and table["world_view"][-1].as_py() > 1
        if not len(table):
            yield f"{name}: no rows"
        for row in table[:MOST_ROWS].to_pylist():
            labels = [f"{column} {shortest(row[column])}" for column in bound.by]
            labels += [f"world view {row['world_view']}"] * several_views
            yield f"{', '.join([name, *labels])}: {_between(row['min'], row['max'])}"
        if len(table) > MOST_ROWS:
            yield f"... and {count(len(table) - MOST_ROWS, 'more row')} of {name}"


def _between(least: Decimal | int | None, greatest: Decimal | int | None) -> str:
    low, high = shortest(least, ","), shortest(greatest, ",")
    if least is None:
        return "unbounded" if greatest is None else f"at most {high}"
    return f"at least {low}" if greatest is None else " to ".join(dict.fromkeys([low, high]))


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
