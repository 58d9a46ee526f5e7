"""Runs a user's SQL over a store's traces, its views over time, and the stages' tables."""

import re
from collections.abc import Collection

import pyarrow as pa

from ...schemas.errors import InputError
from ...schemas.traces.catalog import TRACE_TABLES
from ..tables.database import Query
from .layout import Store
from .reader import Connection, add_output, find_run, open_traces, rows_of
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
    with open_traces(store, runs, [name for name in needed if name in TRACE_TABLES]) as connection:
        add_views(connection, store, needed)
        if whole:
            _add_outputs(connection, store, runs is not None, sql, everything)
        table = query.run(connection)
    # Rows are printed as objects, in which a repeated name would lose a column.
    names: list[str] = []
    for name in table.column_names:
        while name in names:
            name += "_1"
        names.append(name)
    return table.rename_columns(names)


def _add_outputs(
    connection: Connection, store: Store, one_run: bool, sql: str, taken: Collection[str]
) -> None:
    """Adds the stages' tables: one run's, or each stage's from its latest completed run."""
    outputs = rows_of(
        connection,
        """
        select files.stage, name, file from files join runs using (run_id)
        where role in ('table', 'result') and ($1 or status = 'completed')
        qualify rank() over (partition by files.stage order by started_at desc) = 1
        """,
        one_run,
    )
    if len(outputs) > MOST_UNASKED_VIEWS:
        outputs = [row for row in outputs if (row["name"] or row["stage"]).lower() in sql.lower()]
    for output in outputs:
        reference = ".".join(filter(None, [output["stage"], output["name"]]))
        path = store.root / output["file"]
        if reference.lower() not in taken and path.exists():
            add_output(connection, reference, path)
