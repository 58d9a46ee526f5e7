"""Runs a user's SQL over a store's traces, its views over time, and the stages' tables."""

import re
from typing import Any

import pyarrow as pa

from ...schemas.errors import AuditError, InputError
from ...schemas.traces.catalog import TRACE_TABLES
from ..tables.database import Query
from .damage import made_before
from .layout import Store, run_of
from .reader import (
    Connection,
    add_output,
    connect_to_traces,
    despite_damage,
    find_run,
    open_traces,
    rows_of,
)
from .trends import VIEWS, add_views, needs_of

# A view takes a millisecond. Up to this many are all made, for `show tables` and for hints.
MOST_UNASKED_VIEWS = 200
_READS_THE_CATALOG = re.compile(
    r"(?i)\b(show|pragma|information_schema|query(_table)?\s*\(|(duckdb|pg|sqlite|pragma)_\w+)"
)


def query_store(store: Store, sql: str, run: str | None) -> pa.Table:
    query = Query.checked(sql, {}, None)
    runs = [find_run(store, run)["run_id"]] if run else None
    everything = {*TRACE_TABLES, *VIEWS}
    try:
        named = set() if _READS_THE_CATALOG.search(sql) else {t.lower() for t in query.tables}
    except InputError:
        named = set()
    # Opening a table costs as much as reading it, so most queries get only those that they name.
    whole = not named or not named <= everything
    unasked = {"missed_schedules"} - named if named else set()  # it lists every time that was due
    needed = needs_of(everything - unasked if whole else named)
    try:
        table = _answer(query, store, runs, needed, sql if whole else None, only_named=False)
    except AuditError as damage:
        if not (named and whole):
            raise
        try:  # it may need none of what is damaged
            table = _answer(query, store, runs, needs_of(named & everything), sql, only_named=True)
        except InputError:
            raise damage from None
    # Rows are printed as objects, in which a repeated name would lose a column.
    names: list[str] = []
    for name in table.column_names:
        while name in names:
            name += "_1"
        names.append(name)
    return table.rename_columns(names)


def _answer(
    query: Query,
    store: Store,
    runs: list[str] | None,
    needed: list[str],
    sql: str | None,
    only_named: bool,
) -> pa.Table:
    """With `sql`, the query gets the stages' tables too: all, or only those that it names."""
    with open_traces(store, runs, [name for name in needed if name in TRACE_TABLES]) as connection:
        add_views(connection, store, needed)
        if sql is not None:
            outputs = _sure_outputs(store, runs) if only_named else _outputs(connection, bool(runs))
            if only_named or len(outputs) > MOST_UNASKED_VIEWS:
                outputs = [o for o in outputs if (o["name"] or o["stage"]).lower() in sql.lower()]
            for output in outputs:
                reference = ".".join(filter(None, [output["stage"], output["name"]]))
                path = store.root / output["file"]
                if reference.lower() not in {*TRACE_TABLES, *VIEWS} and path.exists():
                    add_output(connection, reference, path)
        return query.run(connection)


def _outputs(connection: Connection, one_run: bool) -> list[dict[str, Any]]:
    """Lists the stages' tables: one run's, or each stage's from its latest completed run."""
    return rows_of(
        connection,
        """
        select files.stage, name, file, run_id, started_at from files join runs using (run_id)
        where role in ('table', 'result') and ($1 or status = 'completed')
        qualify rank() over (partition by files.stage order by started_at desc) = 1
        """,
        one_run,
    )


def _sure_outputs(store: Store, runs: list[str] | None) -> list[dict[str, Any]]:
    """The same, less those of which a damaged file may record a later version."""
    tables = ["runs", "files"]
    if runs:
        return _outputs(connect_to_traces(store, runs, tables), one_run=True)
    (outputs, known), left_out = despite_damage(
        store,
        tables,
        lambda traces: (
            _outputs(traces, False),
            rows_of(traces, "select run_id, started_at from runs"),
        ),
    )
    started = {row["run_id"]: row["started_at"] for row in known}
    for owner in set(map(run_of, left_out)):
        if owner:
            outputs = [
                o for o in outputs if o["started_at"] >= (started.get(owner) or made_before(owner))
            ]
        else:  # packs hold the earlier runs
            outputs = [o for o in outputs if None not in store.owners([o["run_id"]])]
    return outputs
