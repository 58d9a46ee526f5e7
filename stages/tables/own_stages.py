"""Notes what a stage of the user's own has done with the unknowns in its inputs.

Its code cannot be solved along. So where it loses what is uncertain, a later `solve` refuses.
"""

from collections.abc import Iterator, Mapping

import pyarrow as pa

from .cells import pc
from .description import ROWS, Description
from .doubts import Doubts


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
            if isinstance(domain := doubts.description.domains.get(column), dict | list):
                is_alike = table[column].type == given[column].type
                if is_alike and not {"min_column", "max_column"}.intersection(domain):
                    made.domains.setdefault(column, domain)
    return table if made == before else made.attach(table)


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
    result, columns = given.table, given.data_columns
    assert isinstance(result, pa.Table)
    if not columns or not set(columns) <= set(table.column_names):
        return False
    known = result.filter(pc.equal(result[given.status_columns[0]], "known"))

    def rows_of(some: pa.Table) -> set[tuple[object, ...]]:
        return set(zip(*(some[name].to_pylist() for name in columns), strict=True))

    return rows_of(table) <= rows_of(known)
