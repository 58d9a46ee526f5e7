"""Compares two stored runs for `kenflow diff`, and words the result as text or JSON."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...stages.engine.core.names import atom_text
from ...stages.store.changed_answers import ChangedTable, changed_answers
from ...stages.store.changed_inputs import Change, changed_inputs, paired_stages
from ...stages.store.solves import StoredRun
from ...stages.tables.stored import pieces_of
from ..terminal import count, shortest

KINDS = ("rules", "data", "settings", "code")
# So that the text fits a screen.
MOST_CHANGES, MOST_LINES, MOST_TABLES, MOST_TRANSITIONS, MOST_ATOMS, WIDTH = 4, 4, 6, 4, 4, 60


class Difference(NamedTuple):
    """Holds what changed from one run to another, in the inputs and in the answers."""

    before: str
    after: str
    inputs: list[Change]
    world_views: dict[str, tuple[int | None, int | None]]
    """For each `solve` stage that was compared."""
    not_compared: list[str]
    answers: list[ChangedTable]


def compare(before: StoredRun, after: StoredRun) -> Difference:
    pairs, views, answers = paired_stages(before, after), {}, []
    old, new = (
        {name: row for name, row in run.completed().items() if row["kind"] == "solve"}
        for run in (before, after)
    )
    for name in (name for name in new if pairs.get(name) in old):
        views[name] = old[pairs[name]].get("world_views"), new[name].get("world_views")
        results = [before.tables_of(pairs[name]), after.tables_of(name)]
        answers += changed_answers(name, results, views[name])
    lone = {*new} - views.keys() | {*old} - {pairs[name] for name in views}
    inputs = sorted(
        changed_inputs(before, after), key=lambda c: (KINDS.index(c.kind), c.stage or "")
    )
    return Difference(before.run_id, after.run_id, inputs, views, sorted(lone), answers)


def difference_as_json(found: Difference) -> dict[str, Any]:
    """Each table's `rows` are an iterator, since they may not fit in memory."""

    def rows(table: ChangedTable) -> Iterator[dict[str, Any]]:
        for piece in pieces_of(table.rows):
            for *arguments, before, after in zip(*piece.to_pydict().values(), strict=True):
                yield {"arguments": arguments, "before": before, "after": after}

    return {
        "before": found.before,
        "after": found.after,
        "changed": {kind: any(change.kind == kind for change in found.inputs) for kind in KINDS},
        "inputs": [change._asdict() for change in found.inputs],
        "world_views": [
            {"stage": stage, "before": before, "after": after}
            for stage, (before, after) in found.world_views.items()
        ],
        "not_compared": found.not_compared,
        "answers": [
            {
                "stage": table.stage,
                "table": table.name,
                "columns": table.columns,
                "rows": rows(table),
            }
            for table in found.answers
        ],
    }


def difference_lines(found: Difference) -> Iterator[str]:
    yield f"From run {found.before} to run {found.after}:"
    for kind in KINDS:
        changes = [change for change in found.inputs if change.kind == kind]
        if changes or kind != "code":
            yield f"{kind.capitalize()}: {'changed' if changes else 'the same'}"
        for change in changes[:MOST_CHANGES]:
            yield from change_lines(change)
        yield from _rest(len(changes) - MOST_CHANGES, "more change", "  ")
    changed = sum(len(table.rows) for table in found.answers)
    same = "the same" if found.world_views else "none to compare"
    yield f"Answers: {f'{changed:,} changed' if changed else same}"
    for stage, (before, after) in found.world_views.items():
        if before != after and before is not None and after is not None:
            yield f"  {stage}: {count(before, 'world view')} -> {after:,}"
    for stage in found.not_compared:
        yield f"  {stage}: not compared, since only one of the runs completed it"
    for table in found.answers[:MOST_TABLES]:
        yield from _table_lines(table)
    yield from _rest(len(found.answers) - MOST_TABLES, "more table", "  ")


def _rest(number: int, noun: str, indent: str) -> Iterator[str]:
    if number > 0:
        yield f"{indent}... and {count(number, noun)}; --format json has all"


def _short(text: str, width: int = WIDTH) -> str:
    text = text.replace("\n", "\\n")
    return text if len(text) <= width else text[: width - 3] + "..."


def change_lines(change: Change, most: int = MOST_LINES, width: int = WIDTH) -> Iterator[str]:
    """Yields what changed and, for rules, up to `most` of the lines that were edited."""
    subject = "  " + ": ".join(filter(None, [change.stage, change.name]))
    if change.lines is not None:
        yield subject + (" (new)" if not change.before else "" if change.after else " (removed)")
        yield from (f"    {_short(line, 2 * width)}" for line in change.lines[:most])
        yield from _rest(len(change.lines) - most, "more line", "    ")
    elif change.before == change.after:
        yield subject + (f", still {change.after}" if change.after else "")
    else:
        before, after = (
            "unset" if v is None else _short(v if isinstance(v, str) else json.dumps(v), width)
            for v in (change.before, change.after)
        )
        yield f"{subject}, {before} -> {after}"


def _cell(value: Any) -> str:
    return "_" if value is None else str(value).lower() if type(value) is bool else shortest(value)


def _table_lines(table: ChangedTable) -> Iterator[str]:
    yield f"  {table.stage}.{table.name}"
    sizes, firsts = Counter[tuple[str, str]](), defaultdict(list)
    for piece in pieces_of(table.rows):
        numbered = piece.append_column("row", pa.array(np.arange(len(piece))))
        groups = numbered.group_by(["before", "after"], use_threads=False)
        for group in groups.aggregate([("row", "list")]).to_struct_array():
            transition, rows = (group["before"].as_py(), group["after"].as_py()), group["row_list"]
            sizes[transition] += len(rows)
            firsts[transition] += piece.take(rows.values[:MOST_ATOMS]).to_pylist()
            del firsts[transition][MOST_ATOMS:]
    for (before, after), size in sizes.most_common(MOST_TRANSITIONS):
        first = firsts[before, after]
        cells = (list(map(_cell, row.values()))[:-2] for row in first)
        atoms = [_short(atom_text(table.name, arguments)) for arguments in cells]
        listed = ", ".join(atoms + ["..."] * (size > MOST_ATOMS))
        yield f"    {before} -> {after}: {size:,}  {listed}"
    yield from _rest(len(sizes) - MOST_TRANSITIONS, "more transition", "    ")
