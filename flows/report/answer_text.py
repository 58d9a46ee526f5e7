"""Words an answer, its bounds, its decisive blanks and what did the work, to fit a screen."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from ...schemas.settings.solve import SolveSettings
from ...schemas.traces.joins import JoinRow
from ...schemas.traces.record import Record
from ...schemas.traces.solver import (
    ModelFilteringRow,
    PlanRow,
    SearchRow,
    WorkspaceResetRow,
    WorldViewValidationRow,
)
from ...stages.engine.answers.answer import Answer
from ..terminal import count, status_counts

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


def answer_lines(answer: Answer) -> Iterator[str]:
    found = len(answer.world_views)
    if not found:
        yield "No world view: the rules and facts contradict each other."
        return
    others = {True: ", and there are more", False: "", None: "; there may be more"}[answer.more]
    yield f"{count(found, 'world view')}{others}."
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
            for name, relation in answer.relations.items()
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
    launches = [row for row in rows if isinstance(row, ModelFilteringRow)]
    searches = [row for row in rows if isinstance(row, SearchRow)]
    joins = [row for row in rows if isinstance(row, JoinRow) and row.kernel_launches]
    if joins:
        routes = Counter(row.route_taken for row in joins)
        paths = " and ".join(dict.fromkeys(str(row.path) for row in joins))
        listed = ", ".join(f"{times:,} {route}" for route, times in routes.items())
        yield f"Joins, on {paths}: {listed}."
    if launches:
        where = dict.fromkeys(f"{row.path} ({row.instruction_set})" for row in launches)
        why = dict.fromkeys(row.path_reason for row in rows if isinstance(row, WorkspaceResetRow))
        yield (
            f"Kernels: {count(sum(plan.kernel_components for plan in plans), 'component')} of "
            f"{count(sum(plan.kernel_shapes for plan in plans), 'shape')}, "
            f"{count(sum(row.candidates for row in launches), 'candidate')}, "
            f"{count(sum(row.lanes_evaluated for row in launches), 'lane')}, "
            f"{count(len(launches), 'round')}."
        )
        yield f"  on {' and '.join(where)}: {'; '.join(why)}."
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
    if not launches and not searches:
        yield (
            "Nothing was left to enumerate." if joins else "Propagation settled it; no kernel ran."
        )


def bound_lines(settings: SolveSettings, tables: Mapping[str, pa.Table]) -> Iterator[str]:
    for name in (name for name, output in settings.outputs.items() if output.over):
        counts = status_counts(tables[name])
        statuses = (f"{rows:,} {status}" for status, rows in counts.items())
        yield f"{name} over {settings.outputs[name].over}: {', '.join(statuses)}"
    for name, bound in settings.bounds.items():
        table = tables[name]
        several_views = len(table) and table["world_view"][-1].as_py() > 1
        if not len(table):
            yield f"{name}: no rows"
        for row in table[:MOST_ROWS].to_pylist():
            labels = [f"{column} {row[column]}" for column in bound.by]
            labels += [f"world view {row['world_view']}"] * several_views
            ends = dict.fromkeys(f"{row[end]:,}" for end in ("min", "max"))
            yield f"{', '.join([name, *labels])}: {' to '.join(ends)}"
        if len(table) > MOST_ROWS:
            yield f"... and {count(len(table) - MOST_ROWS, 'more row')} of {name}"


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
