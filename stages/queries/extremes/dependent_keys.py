"""Takes out of a GROUP BY the keys that only come along with a row's key, and looks them up after.

In `group by id, born`, a blank `born` does not make a group for each day that it may be. There is
one group for the row, and its ends are over all those days.
"""

from collections.abc import Collection
from typing import NamedTuple

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Expression, Field, read
from ...engine.language.sql.relations import Relation
from ..data import Data
from .identities import all_equal


class _Cell(NamedTuple):
    """A column of one use of a table. `row` is a Scan object that stands only for that use."""

    row: r.Scan
    column: str


class Lookup(NamedTuple):
    table: Relation
    """It has the fields of the keys that were taken out."""
    condition: Expression | None


def without_dependent_keys(
    group: r.Group, data: Data, kept: Collection[Field]
) -> tuple[r.Group, list[Lookup]]:
    """Takes out only keys whose blanks are ranges or open texts, and none of those to be `kept`."""
    equal: list[tuple[_Cell, _Cell]] = []
    cells = _cells(group.input, equal)
    keys = dict(zip(group.fields, group.keys, strict=False))
    own = {f: cells[k.field] for f, k in keys.items() if isinstance(k, e.Read) and k.field in cells}

    def is_untold(cell: _Cell) -> bool:
        column = data[cell.row.table].column(cell.column)
        return column.has_unknowns and column.domain != "listed"

    holders = {cell: field for field, cell in own.items() if not is_untold(cell)}
    for _ in equal:
        for left, right in [*equal, *(pair[::-1] for pair in equal)]:
            if left in holders:
                holders.setdefault(right, holders[left])

    lookups, place = [], group.place
    for row in dict.fromkeys(cell.row for cell in own.values()):
        fields = [
            f for f, cell in own.items() if cell.row is row and is_untold(cell) and f not in kept
        ]
        if not fields or not all(_Cell(row, name) in holders for name in data[row.table].key):
            continue
        scan = data.scan(row.table, [*data[row.table].key, *(own[f].column for f in fields)], place)
        key = scan.fields[: -len(fields)]
        condition = all_equal(
            [read(holders[_Cell(row, field.name)], place) for field in key],
            [read(field, place) for field in key],
        )
        values = tuple(read(field, place) for field in scan.fields)
        lookups.append(Lookup(r.Project((*key, *fields), scan, values, place=place), condition))
        keys = {field: value for field, value in keys.items() if field not in fields}
    if not lookups:
        return group, []
    fields = (*keys, *group.fields[len(group.keys) :])
    return r.Group(fields, group.input, (*keys.values(),), group.totals, place=place), lookups


def _cells(relation: Relation, equal: list[tuple[_Cell, _Cell]]) -> dict[Field, _Cell]:
    """Returns the fields that are a table's cell in every row, and notes which cells are equal."""
    found: dict[Field, _Cell] = {}
    match relation:
        case r.Scan():
            row = r.Scan((), relation.table)
            return {field: _Cell(row, field.name) for field in relation.fields}
        case r.Use():
            given = _cells(relation.input, equal)
            pairs = zip(relation.fields, relation.input.fields, strict=True)
            return {field: given[inner] for field, inner in pairs if inner in given}
        case r.Project():
            given = _cells(relation.input, equal)
            pairs = zip(relation.fields, relation.values, strict=True)
            return {
                f: given[v.field] for f, v in pairs if isinstance(v, e.Read) and v.field in given
            }
        case r.Join(kind="left"):
            return _cells(relation.left, equal)
        case r.Join(kind="inner"):
            found = _cells(relation.left, equal) | _cells(relation.right, equal)
        case r.Filter():
            found = _cells(relation.input, equal)
        case _:
            return {}
    conditions = [relation.condition]
    while conditions:
        match conditions.pop():
            case e.Connect("and", parts):
                conditions += parts
            case e.Compare("=", e.Read(left), e.Read(right)) if left in found and right in found:
                equal.append((found[left], found[right]))
    return found
