"""Lets an expression read a derived column of a table, through the views that lie between them."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..engine.language.sql import expressions as e
from ..engine.language.sql import relations as r
from ..engine.language.sql.expressions import Expression, Field, read
from ..engine.language.sql.relations import Relation, View
from ..engine.language.sql.walking import rewriter, walk, with_children
from .data import Data
from .reach import Reach, inputs_of

_PASSING = (r.Filter, r.Join, r.Measured)


def substituted(expression: Expression, values: Mapping[Field, Expression]) -> Expression:
    def change(node: Any) -> Any:
        if not isinstance(node, e.Read) or node.field not in values:
            return node
        value = values[node.field]
        return replace(value, place=node.place) if isinstance(value, e.Read) else value

    return rewriter(change)(expression) if values else expression


def makers_of(views: Sequence[View]) -> dict[Field, list[Relation]]:
    """Returns the relations that make each field. A rewrite may have left several."""
    makers = defaultdict(list)
    for node in walk(*(view.relation for view in views)):
        if isinstance(node, Relation):
            passed = {field for given in inputs_of(node) for field in given.fields}
            for field in set(node.fields) - passed:
                makers[field].append(node)
    return makers


def feeding(relation: Relation, field: Field) -> list[Expression]:
    """Returns what a Project, a Use or a UnionAll passes on as this field."""
    at = relation.fields.index(field)
    if isinstance(relation, r.Project):
        return [relation.values[at]]
    return [read(given.fields[at]) for given in inputs_of(relation)]


class Companions:
    """Gathers new fields, each beside an old one, and then adds them all to the plans."""

    def __init__(self, views: Sequence[View], data: Data, reach: Reach) -> None:
        self._data, self._reach, self._makers = data, reach, makers_of(views)
        self._beside: dict[Field, list[Field]] = defaultdict(list)
        self._values: dict[Field, list[Expression]] = {}
        self._known: dict[object, Field] = {}

    def maker(self, expression: Expression) -> Relation | None:
        """Returns the one relation that makes all the fields that it reads, if there is one."""
        fields = self._reach.free_fields(expression)
        first, *others = [own for field in fields for own in self._makers.get(field, [None])] or [
            None
        ]
        if first is None or not set(fields) <= set(first.fields):
            return None

        def is_alike(other: Relation | None) -> bool:
            if (
                other is None
                or other is first
                or type(other) is not type(first)
                or other.fields != first.fields
            ):
                return other is first
            if isinstance(other, r.Scan) and isinstance(first, r.Scan):
                return other.table == first.table
            return all(feeding(other, field) == feeding(first, field) for field in fields)

        return first if all(map(is_alike, others)) else None

    def column(self, scan: r.Scan, beside: Field, name: str) -> Field:
        """Returns a field for another column of the scan's table."""
        if (beside, name) not in self._known:
            field = self._known[beside, name] = Field(
                name, self._data[scan.table].column(name).type
            )
            self._beside[beside].append(field)
        return self._known[beside, name]

    def carried(
        self, expression: Expression, settle: Callable[[Expression], Expression | None]
    ) -> Expression | None:
        """Has the expression worked out by the view or subquery whose fields it reads.

        `settle` gets it in terms of that one's input. Returns None if it does, or if there is none.
        """
        maker, fields = self.maker(expression), self._reach.free_fields(expression)
        if not isinstance(maker, r.Project | r.Use | r.UnionAll):
            return None
        if expression not in self._known:
            values = []
            for given in zip(*(feeding(maker, field) for field in fields), strict=True):
                value = settle(substituted(expression, dict(zip(fields, given, strict=True))))
                if value is None or not (isinstance(maker, r.Project) or isinstance(value, e.Read)):
                    return None
                values.append(value)
            field = self._known[expression] = Field(fields[0].name, expression.type)
            self._beside[fields[0]].append(field)
            self._values[field] = values
        return read(self._known[expression], expression.place)

    def added_to(self, views: Sequence[View]) -> list[View]:
        """Returns the views, whose plans may have been rewritten, with their own fields only."""
        if not self._beside:
            return list(views)
        done: dict[int, tuple[Any, Any]] = {}

        def widened(node: Any) -> Any:
            if id(node) not in done:
                done[id(node)] = node, self._widened(node, widened)
            return done[id(node)][1]

        return [
            v._replace(relation=_with_only(widened(v.relation), v.relation.fields)) for v in views
        ]

    def _widened(self, node: Any, widened: Callable[[Any], Any]) -> Any:
        made = node.fields if isinstance(node, Relation) else ()
        added = tuple(new for field in made for new in self._beside.get(field, ()))
        if isinstance(node, r.UnionAll):
            inputs = (
                _with_only(widened(given), (*given.fields, *(self._field(f, at) for f in added)))
                for at, given in enumerate(node.inputs)
            )
            return (
                replace(node, fields=made + added, inputs=tuple(inputs))
                if added
                else _trimmed(node, widened)
            )
        if isinstance(node, r.Compared | r.Recursion | r.ForeignQuery | e.In | e.Scalar):
            return _trimmed(node, widened)
        new = with_children(node, widened)
        if (
            isinstance(new, r.Use)
            and isinstance(node, r.Use)
            and new.input.fields != node.input.fields
        ):
            own = dict(zip(node.input.fields, made, strict=True))
            own |= {self._field(field, 0): field for field in added}
            return replace(
                new, fields=tuple(own.get(f) or Field(f.name, f.type) for f in new.input.fields)
            )
        if isinstance(new, _PASSING) and new is not node:
            passed = tuple(field for given in inputs_of(new) for field in given.fields)
            return replace(new, fields=passed + tuple(f for f in made if f not in passed))
        if isinstance(new, r.Project) and added:
            values = (
                read(f) if f in new.input.fields else widened(self._values[f][0]) for f in added
            )
            return replace(new, fields=made + added, values=(*new.values, *values))
        return replace(new, fields=made + added) if isinstance(new, r.Scan) and added else new

    def _field(self, added: Field, position: int) -> Field:
        value = self._values[added][position]
        assert isinstance(value, e.Read)
        return value.field


def _trimmed(node: Any, widened: Callable[[Any], Any]) -> Any:
    """It goes by the positions of its inputs' fields, so those must stay as they were."""

    def change(child: Any) -> Any:
        new = widened(child)
        return _with_only(new, child.fields) if isinstance(child, Relation) else new

    return with_children(node, change)


def _with_only(relation: Relation, fields: tuple[Field, ...]) -> Relation:
    if relation.fields == fields:
        return relation
    if isinstance(relation, r.Project):
        values = dict(zip(relation.fields, relation.values, strict=True))
        return replace(relation, fields=fields, values=tuple(values[field] for field in fields))
    return r.Project(fields, relation, tuple(map(read, fields)), place=relation.place)
