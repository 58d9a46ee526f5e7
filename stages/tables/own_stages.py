"""Notes what the user's own code has done with the unknowns in its inputs.

That code cannot be solved along. So where it loses what is uncertain, a later `solve` refuses.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeGuard

import pyarrow as pa

from .cells import pc
from .description import METADATA_KEY, ROWS, Description, StoredDomain
from .doubts import Doubts
from .encoding import is_result
from .stored import in_memory


def described_for_a_solve(table: pa.Table, inputs: Mapping[str, pa.Table], stage: str) -> pa.Table:
    if any(given.equals(table, check_metadata=True) for given in inputs.values()):
        return table
    source = f"stage `{stage}`"
    before, made = Description.of(table.schema, source), Description.of(table.schema, source)
    for name, given in inputs.items():
        doubts = Doubts(name, given)
        made.rests_on.update(_losses(table, doubts, source))
        shared = [column for column in given.column_names if column in table.column_names]
        for column in (ROWS, *(own for own in shared if table[own].null_count)):
            if roots := doubts.roots(column):
                made.copies[column] = sorted(roots.union(made.copies.get(column, ())))
            domain = doubts.description.domains.get(column)
            if _stands_alone(domain) and table[column].type == given[column].type:
                made.domains.setdefault(column, domain)
    return table if made == before else made.attach(table)


def described_for_python(table: pa.Table, data: pa.Table, name: str) -> pa.Table:
    """Does the same for a table of an earlier run that a Python caller hands on.

    `table` is `data` as it has been loaded again, with the caller's settings.
    """
    if METADATA_KEY not in (data.schema.metadata or {}):
        return table
    made, theirs = Description.of(table.schema, name), Description.of(data.schema, name)
    source, own = f"loading `{name}`", set(table.column_names)
    made.rests_on.update(theirs.rests_on)
    if theirs.uncertain and not made.uncertain:
        made.rests_on[ROWS] = f"{source} loses which of its rows may not exist"
    for column in {*theirs.absent, *theirs.cell_ranges}.difference(made.absent) & own:
        made.rests_on[column] = f"{source} loses what the blanks of `{column}` mean"
    for column, domain in theirs.domains.items():
        if column in own and _stands_alone(domain) and table[column].type == data[column].type:
            made.domains.setdefault(column, domain)
    if theirs.rows_with_status == len(table) > 0 and not is_result(table):
        made.rests_on[ROWS] = f"`{name}` is a result that is not all known, without its status"
    names = ("statuses", "rests_on_status", "rows_with_status", "untold")
    return replace(made, **{key: getattr(theirs, key) for key in names}).attach(table)


def _stands_alone(domain: StoredDomain | None) -> TypeGuard[StoredDomain]:
    """Whether it means the same beside other rows and other columns."""
    return isinstance(domain, dict | list) and not {"min_column", "max_column"}.intersection(domain)


def _losses(table: pa.Table, given: Doubts, source: str) -> Iterator[tuple[str, str]]:
    """Yields each column, or ROWS, that is not what it would be in every filling, and why."""
    theirs, name = given.description, given.name
    for reason in theirs.rests_on.values():
        yield ROWS, f"{source} reads `{name}`, and {reason}"
    keeps_statuses = Doubts("", table).status_columns
    if given.has_other_rows and not keeps_statuses and not _has_only_known_rows(table, given):
        yield ROWS, f"{source} reads `{name}`, whose rows are not all known, and drops their status"
    if table.schema.metadata == given.table.schema.metadata:
        return
    if theirs.uncertain:
        yield ROWS, f"{source} loses which rows of `{name}` may not exist"
    for column in (*theirs.absent, *theirs.cell_ranges):
        if column in table.column_names and table[column].null_count:
            yield column, f"{source} loses what the blanks of `{column}` in `{name}` mean"


def _has_only_known_rows(table: pa.Table, given: Doubts) -> bool:
    """Whether a stage has evidently chosen the known rows of a result."""
    result, columns = in_memory(given.table), given.data_columns
    if not columns or not set(columns) <= set(table.column_names):
        return False
    known = result.filter(pc.equal(result[given.status_columns[0]], "known"))

    def rows_of(some: pa.Table) -> set[tuple[object, ...]]:
        return set(zip(*(some[name].to_pylist() for name in columns), strict=True))

    return rows_of(table) <= rows_of(known)
