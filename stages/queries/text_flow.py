"""Follows texts through a plan: where a value may come from, and what a column is compared with."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from ..engine.language.sql import expressions as e
from ..engine.language.sql import relations as r
from ..engine.language.sql.expressions import Expression, Field, read
from ..engine.language.sql.relations import Relation, View
from ..engine.language.sql.walking import Node, walk
from ..tables.cells import pc
from .companions import feeding, makers_of
from .data import Data
from .reach import inputs_of
from .table_columns import TableColumn

Origin = TableColumn | str | None
"""A column, a constant, or None for what rules or DuckDB's own functions compute."""


def texts_of(origins: set[Origin]) -> pa.Array:
    """Returns each constant, filled cell and listed value once."""
    constants = pa.array([own for own in origins if isinstance(own, str)], pa.string())
    columns = [own.seen.texts for own in origins if isinstance(own, TableColumn)]
    return pc.unique(pa.chunked_array([constants, *columns]))


def is_open(origin: Origin) -> bool:
    return isinstance(origin, TableColumn) and origin.domain == "open"


def orders(node: Node) -> bool:
    """Whether a node that compares texts may ask which comes first."""
    if isinstance(node, r.Group):
        extremes = (own.argument for own in node.totals if own.function in ("min", "max"))
        return any(value and value.type.kind == "text" for value in extremes)
    return isinstance(node, e.Compare) and node.relation not in ("=", "!=")


class TextFlow:
    def __init__(self, views: Sequence[View], data: Data) -> None:
        self._data, self._makers = data, makers_of(views)
        self._nodes = list(walk(*(view.relation for view in views)))
        used = {node.input for node in self._nodes if isinstance(node, r.Use)}
        self._published = {
            _under_projects(view.relation) for view in views if view.relation not in used
        }

    def origins(self, value: Expression) -> set[Origin]:
        found, seen, waiting = set[Origin](), set[Field](), list[Expression | Origin]([value])
        while waiting:
            match own := waiting.pop():
                case e.Read(field=field):
                    waiting += () if field in seen else self._feeding(field)
                    seen.add(field)
                case e.Value(value=constant):
                    found |= {constant} if isinstance(constant, str) else set()
                case e.Case():
                    waiting += [*(result for _, result in own.branches), own.otherwise]
                case e.Compute():
                    waiting += own.arguments
                case e.Scalar():
                    waiting.append(read(own.relation.fields[0]))
                case _:
                    found.add(None if isinstance(own, Expression) else own)
        return found

    def _feeding(self, field: Field) -> Iterator[Expression | Origin]:
        for maker in self._makers[field]:
            at = maker.fields.index(field)
            match maker:
                case r.Scan():
                    yield self._data.column(maker, field)
                case r.Group():
                    yield [*maker.keys, *(total.argument for total in maker.totals)][at]
                case r.Measured():
                    yield maker.measures[at - len(maker.input.fields)].argument
                case r.Recurrence():
                    loops = (own for own in self._nodes if isinstance(own, r.Recursion))
                    yield from (read(own.fields[at]) for own in loops if own.name == maker.name)
                case r.Derived(texts=texts) if texts and texts[at]:
                    yield from texts[at] or ()
                case r.Derived() | r.ForeignQuery():
                    yield None
                case _:
                    yield from feeding(maker, field)

    def meetings(self, column: TableColumn) -> Iterator[tuple[Node, set[Origin]]]:
        """Yields each node that compares the column's values, and with what."""
        for node in self._nodes:
            for pair in self._compared_in(node):
                if pair[0].type.kind == "text":
                    left, right = map(self.origins, pair)
                    if column in left | right:
                        yield (
                            node,
                            (right if column in left else set())
                            | (left if column in right else set()),
                        )

    def _compared_in(self, node: Node) -> list[tuple[Expression, Expression]]:
        match node:
            case e.Compare():
                return [(node.left, node.right)]
            case e.In():
                return list(zip(node.arguments, map(read, node.relation.fields), strict=True))
            case r.Compared():
                return list(zip(*(map(read, own.fields) for own in inputs_of(node)), strict=True))
            case r.Recursion():
                return [(read(field), read(field)) for field in node.fields]
            # Equal rows of a result are one, so a last DISTINCT changes nothing.
            case r.Group() if node.totals or node not in self._published:
                totals = [own for own in node.totals if own.is_distinct or own.function != "count"]
                merged = [*node.keys, *(own.argument for own in totals)]
                return [(value, value) for value in merged if value]
        return []


def _under_projects(relation: Relation) -> Relation:
    return _under_projects(relation.input) if isinstance(relation, r.Project) else relation
