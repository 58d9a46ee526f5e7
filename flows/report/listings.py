"""Reads a stored run's results, bounds and offending rows as text, for the report and the UI."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from ...schemas.errors import AuditError, InputError
from ...schemas.traces.runs import AuditRow
from ...stages.store import locks
from ...stages.store.solves import StoredRun, trace_rows
from ...stages.store.stored_files import StoredFile
from ...stages.tables.encoding import is_result
from ..pipeline.pipeline import full_name
from ..terminal import count, text_rows
from .samples import Counts, counts_by_view, counts_text, first_rows, sample


class Listing(NamedTuple):
    """Holds some rows of a table, as text that is not escaped. None is a null."""

    title: str
    headers: list[str]
    rows: list[list[str | None]]
    total: int
    """How many rows the whole table has."""
    note: str = ""
    counts: Sequence[Counts] = ()
    """Of a result, for each world view."""


def listing(title: str, rows: pa.Table, total: int, note: str = "") -> Listing:
    return Listing(title, rows.column_names, text_rows(rows), total, note)


def results(run: StoredRun, most: int) -> list[Listing]:
    """Returns each result table, with up to `most` rows that its statuses share."""
    found = []
    for stage, file in _named_tables(run):
        if any(r["known"] is not None for r in run.files if r["digest"] == file.digest):
            found.append((stage, file))
    found.sort(key=lambda own: rank(run, own[0], own[1].name))
    return [_despite_damage(_result, run, stage, file, most) for stage, file in found]


def rank(run: StoredRun, stage: str, table: str) -> int:
    """Orders tables: those with reasons, others under `outputs`, the rest, and then bounds."""
    settings = settings_of(run, stage)
    if table in settings.get("outputs", {}):
        return 0 if settings["outputs"][table].get("why") else 1
    return 3 if table in settings.get("bounds", {}) else 2


def bounds(run: StoredRun, most: int) -> list[Listing]:
    return [
        _despite_damage(_bound, run, stage, file, most)
        for stage, file in _named_tables(run)
        if file.name in settings_of(run, stage).get("bounds", {})
    ]


def verdicts(run: StoredRun) -> list[AuditRow]:
    """Returns what the audits found when the run had them. One that did not run has no verdict."""
    with locks.steady(run.store):
        rows = trace_rows(run.store, "audits", run.run_id)
    return [
        AuditRow(**{name: row[name] for name in AuditRow.model_fields if row.get(name) is not None})
        for row in rows
    ]


def offending_rows(run: StoredRun, most: int) -> list[Listing]:
    return [offenders(verdict, most) for verdict in verdicts(run) if verdict.offending_rows]


def offenders(verdict: AuditRow, most: int) -> Listing:
    total = verdict.offending_rows
    note = count(total, "offending row")
    return Listing(verdict.name, verdict.sample_columns, verdict.sample[:most], total, note)


def settings_of(run: StoredRun, stage: str) -> dict[str, Any]:
    return json.loads(run.stages[stage].get("settings") or "{}")


def _named_tables(run: StoredRun) -> Iterator[tuple[str, StoredFile]]:
    for stage in run.completed():
        yield from ((stage, file) for file in run.files_of(stage, "result"))


def _despite_damage(
    read: Callable[[StoredRun, str, StoredFile, int], Listing],
    run: StoredRun,
    stage: str,
    file: StoredFile,
    most: int,
) -> Listing:
    """A damaged file is what an auditor must hear of, so the other tables are still listed."""
    try:
        return read(run, stage, file, most)
    except (AuditError, InputError, OSError, pa.ArrowException):
        note = f"The store's file {file.path} is missing or damaged. Restore it."
        return Listing(full_name(stage, file.name), [], [], 0, note)


def _result(run: StoredRun, stage: str, file: StoredFile, most: int) -> Listing:
    if not is_result(table := file.table()):
        raise AuditError(f"{file.path} holds no result.")
    counts = counts_by_view(table, run.stages[stage].get("world_views"))
    rows = sample(table, counts, most)
    rows = rows if len(counts) > 1 else rows.drop_columns("world_view")
    found = listing(full_name(stage, file.name), rows, len(table), counts_text(counts))
    return found._replace(counts=counts)


def _bound(run: StoredRun, stage: str, file: StoredFile, most: int) -> Listing:
    table, bound = file.table(), settings_of(run, stage)["bounds"][file.name]
    rows = first_rows(table, most)
    if (run.stages[stage].get("world_views") or 1) == 1:
        rows = rows.drop_columns("world_view")
    note = f"count of {bound['count']}" if "count" in bound else f"sum of {bound['sum']}"
    note += f", by {', '.join(bound['by'])}" if bound.get("by") else ""
    found = listing(full_name(stage, file.name), rows, len(table), note)
    for end in map(found.headers.index, ("min", "max")):
        for row in found.rows:
            row[end] = row[end] or "unbounded"
    return found
