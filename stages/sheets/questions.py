"""Chooses the columns of a view that its reasons are about.

A reason says why there is a row for this subject, and why a CASE or a condition that it selects
comes out as it does. It need not say that a name which is only passed on is that name.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

from ..engine.language.sql import expressions as e
from ..engine.language.sql import relations as r
from ..engine.language.sql.expressions import Expression, Field, read
from ..engine.language.sql.walking import walk
from ..queries.companions import feeding, makers_of
from ..queries.reach import uncast
from ..tables.keys import is_plainly_unique
from ..tables.stored import AnyTable
from .carried import columns_of
from .origins import Origin


class Lineage:
    """Follows the columns of one view down to its tables."""

    def __init__(self, view: r.View) -> None:
        self._makers = makers_of([view])

    def _values(self, field: Field) -> Iterator[Expression]:
        """Yields the values that are given as this field, one relation further down."""
        for maker in self._makers.get(field, ()):
            at = maker.fields.index(field)
            match maker:
                case r.Group():
                    yield from maker.keys[at : at + 1]
                case r.Compared():
                    yield feeding(maker, field)[0]
                case r.Project() | r.Use() | r.UnionAll() | r.Recursion():
                    yield from feeding(maker, field)

    def origins(self, field: Field) -> Iterator[Origin]:
        scans = (maker for maker in self._makers.get(field, ()) if isinstance(maker, r.Scan))
        yield from (Origin(scan.table, field.name) for scan in scans)
        for value in map(uncast, self._values(field)):
            yield from self.origins(value.field) if isinstance(value, e.Read) else ()

    def is_decided(self, field: Field) -> bool:
        """Whether a condition, or the branch of a union, chooses its value."""
        if any(isinstance(maker, r.Measured) for maker in self._makers.get(field, ())):
            return field.type.kind == "boolean"
        values = list(self._values(field))
        return any(
            self.is_decided(node.field)
            if isinstance(node, e.Read)
            else isinstance(node, Expression)
            and (node.type.kind == "boolean" or (isinstance(node, e.Value) and node in values))
            for node in walk(*values)
        )


def telling_columns(view: r.View, key: Collection[int], result: AnyTable) -> list[int]:
    """Returns the key, what is decided, and as many others as tell the result's rows apart."""
    lineage, fields = Lineage(view), view.relation.fields
    every = list(range(len(fields)))
    needed = [at for at in every if at in key or lineage.is_decided(fields[at])]
    if not key or needed == every:
        return every

    def tell_apart(positions: list[int]) -> bool:
        cells = columns_of(result, [*(result.column_names[at] for at in positions), "world_view"])
        if is_plainly_unique(cells[0]):
            return True
        is_flat = not any(kind.num_fields for kind in cells.schema.types)
        return is_flat and len(cells.group_by(cells.column_names).aggregate([])) == len(cells)

    if tell_apart(needed):
        return needed
    kept = every
    for spare in (at for at in every if at not in needed):
        fewer = [at for at in kept if at != spare]
        kept = fewer if tell_apart(fewer) else kept
    return kept


def question(view: r.View, name: str, positions: Collection[int]) -> r.View:
    """Returns a view with only these columns."""
    given = [view.relation.fields[at] for at in positions]
    values = tuple(read(field, view.place) for field in given)
    fields = tuple(map(replace, given))
    return r.View(name, r.Project(fields, view.relation, values, place=view.place), view.place)
