"""Adds to a relation the fields that tell its rows apart, and that stay the same in all outcomes.

They are the keys of the tables' rows, the keys of groups, and the number of a UNION's branch.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, datetime
from typing import NamedTuple

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import INTEGER, Expression, Field, Value, read
from ...engine.language.sql.relations import Relation
from ..data import Data
from ..reach import Reach, Scope

_STAND_INS = {"text": "", "date": date(2000, 1, 1), "timestamp": datetime(2000, 1, 1)}
ZERO, ONE = Value(0, type=INTEGER), Value(1, type=INTEGER)


class Identified(NamedTuple):
    relation: Relation
    """It has the given relation's fields, and then any that were added."""
    identity: tuple[Field, ...]
    has_copies: bool = False
    """Whether several rows may have one identity. They then have equal values too."""


def is_filled(value: Expression) -> Expression:
    return e.Connect("not", (e.IsNull(value, place=value.place),), place=value.place)


def as_number(value: Expression) -> Expression:
    """Makes 1 and 0 of a boolean that is not NULL, and leaves any other value."""
    if value.type.kind != "boolean":
        return value
    return e.Case(((value, ONE),), ZERO, type=INTEGER, place=value.place)


def without_nulls(values: Sequence[Expression], reach: Reach, scope: Scope) -> list[Expression]:
    """Returns values that are never NULL or boolean, and are equal just where these are alike."""
    found = []
    for value in values:
        if value.type.kind == "null":
            continue
        own = as_number(value)
        if reach.value(value, scope).may_be_null:
            found.append(as_number(is_filled(value)))
            stand_in = Value(_STAND_INS.get(own.type.kind, 0), type=own.type)
            own = e.Case(((is_filled(value), own),), stand_in, type=own.type, place=value.place)
        found.append(own)
    return found


def all_equal(lefts: Sequence[Expression], rights: Sequence[Expression]) -> Expression | None:
    pairs = zip(lefts, rights, strict=True)
    tests = tuple(e.Compare("=", left, right, place=left.place) for left, right in pairs)
    return e.Connect("and", tests, place=tests[0].place) if tests[1:] else next(iter(tests), None)


class Identities:
    """A relation that is shared is identified once, and stays shared."""

    def __init__(self, data: Data) -> None:
        self._data, self._done = data, dict[Relation, Identified]()

    def of(self, relation: Relation) -> Identified:
        if relation not in self._done:
            self._done[relation] = self._identified(relation)
        return self._done[relation]

    def _identified(self, relation: Relation) -> Identified:
        fields = relation.fields
        match relation:
            case r.Scan():
                named = {field.name: field for field in fields}
                key = self._data.scan(relation.table, self._data[relation.table].key).fields
                key = tuple(named.get(field.name, field) for field in key)
                return Identified(replace(relation, fields=_with(fields, key)), key)
            case r.Filter() | r.Measured():
                given = self.of(relation.input)
                own = fields[len(relation.input.fields) :]
                new = replace(relation, fields=given.relation.fields + own, input=given.relation)
                return given._replace(relation=new)
            case r.Project():
                given = self.of(relation.input)
                added = _with(fields, given.identity)[len(fields) :]
                values = relation.values + tuple(read(field, relation.place) for field in added)
                new = r.Project(fields + added, given.relation, values, place=relation.place)
                return given._replace(relation=new)
            case r.Use():
                given, inner = self.of(relation.input), relation.input.fields
                names = dict(zip(inner, fields, strict=True))
                own = tuple(names.get(f) or Field(f.name, f.type) for f in given.relation.fields)
                identity = tuple(own[given.relation.fields.index(f)] for f in given.identity)
                new = replace(relation, fields=own, input=given.relation)
                return Identified(new, identity, given.has_copies)
            case r.Join():
                return self._of_join(relation)
            case r.UnionAll():
                return self._of_union(relation)
            case r.Group():
                return Identified(relation, fields[: len(relation.keys)])
        return Identified(relation, fields, getattr(relation, "keeps_copies", False))

    def _of_join(self, join: r.Join) -> Identified:
        left, right = self.of(join.left), self.of(join.right)
        left = self._marked(left) if join.kind == "full" else left
        right = self._marked(right) if join.kind != "inner" else right
        fields = left.relation.fields + right.relation.fields
        new = replace(join, fields=fields, left=left.relation, right=right.relation)
        return Identified(new, left.identity + right.identity, left.has_copies or right.has_copies)

    def _marked(self, side: Identified) -> Identified:
        """Makes sure that the NULLs which an outer join pads with are no row's identity."""
        relation, states = side.relation, Reach(self._data).relation(side.relation).fields
        if any(not states[field].may_be_null for field in side.identity):
            return side
        mark = Field("is matched", INTEGER)
        values = (*(read(field, relation.place) for field in relation.fields), ONE)
        marked = r.Project((*relation.fields, mark), relation, values, place=relation.place)
        return Identified(marked, (*side.identity, mark), side.has_copies)

    def _of_union(self, union: r.UnionAll) -> Identified:
        branches, place = list(map(self.of, union.inputs)), union.place
        identity = [Field(f.name, f.type) for branch in branches for f in branch.identity]
        identity = (Field("branch", INTEGER), *identity)
        inputs = []
        for number, (branch, given) in enumerate(zip(branches, union.inputs, strict=True)):
            values: list[Expression] = [read(field, place) for field in given.fields]
            values.append(Value(number, type=INTEGER))
            for at, other in enumerate(branches):
                values += [
                    read(f, place) if at == number else _any_value(f) for f in other.identity
                ]
            fields = tuple(Field(field.name, field.type) for field in union.fields + identity)
            inputs.append(r.Project(fields, branch.relation, tuple(values), place=place))
        new = r.UnionAll(union.fields + identity, tuple(inputs), place=place)
        return Identified(new, identity, any(branch.has_copies for branch in branches))


def _with(fields: tuple[Field, ...], more: Sequence[Field]) -> tuple[Field, ...]:
    return fields + tuple(field for field in dict.fromkeys(more) if field not in fields)


def _any_value(field: Field) -> Value:
    return Value(
        ({"boolean": False, "null": None} | _STAND_INS).get(field.type.kind, 0), type=field.type
    )
