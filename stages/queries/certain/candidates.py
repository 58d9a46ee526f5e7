"""Finds all the values that some certain fields may have together, in rows that may not exist."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Expression, Field, read
from ...engine.language.sql.relations import Relation
from ...engine.language.sql.walking import with_children
from ..reach import NO_FIELDS, Reach, Scope, operands


class Context(NamedTuple):
    """Where an expression or a subquery stands."""

    scope: Scope = NO_FIELDS
    inputs: tuple[Relation, ...] = ()
    """The relations whose fields it can read, the outermost first."""
    guards: tuple[Expression, ...] = ()
    """Certain conditions. Where one is not true, its value does not matter."""


def all_of(conditions: Sequence[Expression]) -> Expression:
    if len(conditions) < 2:
        return conditions[0] if conditions else e.Value(True)
    return e.Connect("and", tuple(conditions), place=conditions[0].place)


def joined(left: Relation, right: Relation) -> Relation:
    return r.Join(left.fields + right.fields, "inner", left, right, None, place=right.place)


def candidates(fields: Sequence[Field], context: Context, reach: Reach) -> Relation:
    """Returns a plan for DuckDB with just these fields, and each set of their values once."""
    needed, chosen = set(fields), list[Relation]()
    for given in reversed(context.inputs):
        if needed & set(given.fields):
            needed = needed - set(given.fields) | set(reach.free_fields(given))
            chosen.insert(0, given)
    rows: Relation = r.OneRow(())
    for given in chosen:
        rows = joined(rows, _Widening(reach).rows(given, context.scope))
    guards = [own for own in context.guards if set(reach.free_fields(own)) <= set(rows.fields)]
    rows = r.Filter(rows.fields, rows, all_of(guards))
    return r.Group(tuple(fields), rows, tuple(map(read, fields)), ())


def _nulls(fields: Sequence[Field]) -> tuple[Expression, ...]:
    return tuple(e.Value(None, type=field.type) for field in fields)


class _Widening:
    """Takes every condition that an unknown reaches to hold, and every such value to be NULL."""

    def __init__(self, reach: Reach) -> None:
        self._reach = reach

    def rows(self, relation: Relation, outer: Scope) -> Relation:
        """Returns a relation with the same fields, and with each row that this one may have."""
        reach = self._reach
        if reach.relation(relation, outer).is_certain:
            return relation
        scope, fields = reach.scope(relation, outer), relation.fields

        def certain(condition: Expression | None) -> Expression:
            return all_of([c for c in operands(condition) if not reach.value(c, scope).is_unknown])

        def change(child: Relation | Expression) -> Relation | Expression:
            if isinstance(child, Relation):
                return self.rows(child, scope)
            return e.Value(None, type=child.type) if reach.value(child, scope).is_unknown else child

        match relation:
            case r.Filter():
                return r.Filter(
                    fields, self.rows(relation.input, scope), certain(relation.condition)
                )
            case r.Join():
                left, right = self.rows(relation.left, scope), self.rows(relation.right, scope)
                matched = r.Join(fields, "inner", left, right, certain(relation.condition))
                if relation.kind == "inner":
                    return matched
                unmatched = replace(matched, kind=relation.kind, condition=e.Value(False))
                return r.UnionAll(fields, (matched, unmatched))
            case r.Compared():
                return r.UnionAll(fields, (self.rows(relation.left, scope),))
            case r.Derived() | r.ForeignQuery():
                return r.Project(fields, r.OneRow(()), _nulls(fields))
        return with_children(relation, change)
