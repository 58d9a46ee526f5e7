"""Finds what changed since a pipeline's completed run before, for the report and the UI."""

from collections import Counter
from typing import NamedTuple

import pyarrow as pa

from ...schemas.errors import AuditError
from ...stages.store.changed_answers import ChangedTable
from ...stages.store.changed_inputs import Change
from ...stages.store.reader import readable_rows
from ...stages.store.solves import StoredRun, read_run
from ...stages.tables.cells import pc
from ...stages.tables.sheets import plain_schema, sheet_columns
from ...stages.tables.stored import pieces_of
from ..terminal import count, text_rows
from .difference import KINDS, MOST_TRANSITIONS, Difference, change_lines, compare
from .listings import Listing, rank, settings_of
from .samples import first_rows

MOST_EDITED_LINES, WIDTH = 40, 200

_RUN_BEFORE = """
select run_id from runs where pipeline = $1 and started_at < $2 and status = 'completed'
order by started_at desc limit 1
"""


class Changes(NamedTuple):
    """Holds what `kenflow diff` finds between a run and the one before, as text."""

    before: str
    summary: str
    inputs: dict[str, list[Change]]
    """For the rules, the data, the settings and the code, what changed."""
    tables: list[Listing]

    @property
    def causes(self) -> list[str]:
        return [
            f"{kind.capitalize()}: {cause_lines(change)[0]}"
            for kind, changes in self.inputs.items()
            for change in changes
        ]


def changes(run: StoredRun, most: int) -> Changes | None:
    """Returns None if the pipeline has no completed run before this one."""
    keys = run.row["pipeline"], run.row["started_at"]
    if not (earlier := readable_rows(run.store, ["runs"], _RUN_BEFORE, *keys)):
        return None
    before = earlier[0]["run_id"]
    try:
        found = compare(read_run(run.store, before), run)
        tables = sorted(found.answers, key=lambda table: rank(run, table.stage, table.name))
        listed = [_rows(run, table, most) for table in tables]
    except AuditError as damage:
        return Changes(before, f"The runs could not be compared. {damage}", {}, [])
    inputs = {kind: [change for change in found.inputs if change.kind == kind] for kind in KINDS}
    return Changes(before, _summary(found), inputs, listed)


def cause_lines(change: Change) -> list[str]:
    """Returns what changed and then, for rules, the lines that were edited."""
    subject, *edits = change_lines(change, MOST_EDITED_LINES, WIDTH)
    return [subject.strip(), *(line.removeprefix("    ") for line in edits)]


def _summary(found: Difference) -> str:
    changed = sum(len(table.rows) for table in found.answers)
    sentences = [f"{count(changed, 'answer')} changed." if changed else "The answers are the same."]
    if not found.world_views:
        sentences = ["There are no answers to compare."]
    sentences += [
        f"{stage} had {count(before, 'world view')}, and now has {after:,}."
        for stage, (before, after) in found.world_views.items()
        if before != after and before is not None and after is not None
    ]
    sentences += [
        f"{stage} is not compared, since only one of the runs completed it."
        for stage in found.not_compared
    ]
    return " ".join(sentences)


def _status(text: str | None) -> str | None:
    """`diff` calls a row false where a result table says `no`."""
    return "no" if text == "false" else text


def _is_bound(run: StoredRun, table: ChangedTable) -> bool:
    return table.name in settings_of(run, table.stage).get("bounds", {})


def _rows(run: StoredRun, table: ChangedTable, most: int) -> Listing:
    """A row of a sheet comes with its carried cells and its reason, as they are now."""
    rows, own = first_rows(table.rows, most), len(table.columns)
    added, cells = _of_the_sheet(run, table, rows)
    carried = len(added) - ("why" in added[-1:])
    texts = []
    for row in text_rows(rows):
        more = cells.get(tuple(row[:own]), [""] * len(added))
        texts.append([*row[:own], *more[:carried], *map(_status, row[own:]), *more[carried:]])
    headers = [*table.columns, *added[:carried], "before", "after", *added[carried:]]
    total = len(table.rows)
    note = f"{count(total, 'bound')} changed" if _is_bound(run, table) else _transitions(table)
    return Listing(f"{table.stage}.{table.name}", headers, texts, total, note)


def _of_the_sheet(
    run: StoredRun, table: ChangedTable, rows: pa.Table
) -> tuple[list[str], dict[tuple[str | None, ...], list[str | None]]]:
    """Returns the names of the columns that a sheet adds, and their cells for these rows."""
    file, own = run.tables_of(table.stage).get(table.name), table.columns
    if not (file and own and len(rows)) or run.stages[table.stage].get("world_views") != 1:
        return [], {}
    added = [name for name in sheet_columns(file.schema()) if name != "ask"]
    # If its columns have changed, an old row is none of today's, and has no reason there.
    if not added or plain_schema(file.schema()).names[:-2] != own:
        return [], {}
    cells, wanted = {}, rows.column(0).cast(pa.string()).combine_chunks()
    for piece in file.pieces([*own, *added]):
        changed = piece.filter(pc.is_in(piece[own[0]].cast(pa.string()), wanted))
        for row in text_rows(changed.select([*own, *added])):
            cells[tuple(row[: len(own)])] = row[len(own) :]
    return added, cells


def _transitions(table: ChangedTable) -> str:
    """Counts the changes of status, unless they are no statuses, as for a bound that has gone."""
    sizes = Counter[tuple[str | None, str | None]]()
    for piece in pieces_of(table.rows, ["before", "after"]):
        for row in piece.group_by(["before", "after"]).aggregate([([], "count_all")]).to_pylist():
            sizes[_status(row["before"]), _status(row["after"])] += row["count_all"]
    if len(sizes) > 2 * MOST_TRANSITIONS or any(" to " in f"{a}{b}" for a, b in sizes):
        return f"{count(len(table.rows), 'row')} changed"
    return ", ".join(f"{rows:,} from {a} to {b}" for (a, b), rows in sizes.most_common())
