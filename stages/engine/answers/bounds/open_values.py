"""Refuses a total that depends on whether two blanks hold the same unnamed value."""

from collections.abc import Collection, Mapping

import pyarrow as pa

from .....schemas.errors import InputError
from ....tables.cells import is_text, pc
from ...analysis.columns import Column, feeds_of
from ...core.names import OTHER
from .keys import of_one_type, position_of
from .outputs import Output


def require_unmerged(
    name: str, fault: str | None, facts: Mapping[str, pa.Table], open_columns: Collection[str]
) -> None:
    """`fault` is what `merging_fault` found. One blank alone has no other to merge with."""
    columns = (
        table[own] for table in facts.values() for own in table.column_names if own in open_columns
    )
    if fault and sum(column.null_count for column in columns) > 1:
        raise InputError(f"The bound `{name}`: {fault}", ("bounds", name))


def merging_fault(
    output: Output,
    by: Collection[str],
    facts: Mapping[str, pa.Table],
    open_columns: Collection[str],
) -> str | None:
    """`other` is one value, so two blanks that give one row by it might really give two."""
    relation, grouping = output.relation, {position_of(name, output.columns) for name in by}
    for at, argument in enumerate(relation.arguments):
        if at in grouping or not open_columns or not is_text(argument):
            continue
        is_other = pc.and_(pc.equal(argument, OTHER), pa.array(~relation.known))
        rows = [column.filter(is_other) for column in relation.arguments]
        feeds = [feed for feed in feeds_of(facts) if feed.columns[-1].name in open_columns]
        if len(rows[0]) and not any(_have_key(rows, feed.columns[:-1]) for feed in feeds):
            return (
                f"`{output.columns[at]}` of `{output.name}` can be `{OTHER}`, which stands for "
                "every value that nothing names, and counts as one. Different blanks may hold "
                "different such values, so the true total can go further. Declare a `domain`, "
                "or give the predicate its row's key."
            )
    return None


def _have_key(arguments: list[pa.Array], key: list[Column]) -> bool:
    return bool(key) and all(
        any(pc.all(pc.is_in(*of_one_type(given, column.values))).as_py() for given in arguments)
        for column in key
    )
