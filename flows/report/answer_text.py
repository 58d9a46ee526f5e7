"""An answer, and what did the work, as text that fits a screen."""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence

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
from ..terminal import count

WIDTH = 100
MOST_LINES = 30
MOST_VIEWS = 4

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
