"""Resolves one SELECT: it binds each clause, and then stacks the relations that they need."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlglot import exp

from ..places import Place
from .binding import bind_condition
from .calls import refuse_unsteady
from .expressions import Expression, Field
from .foreign_queries import limited
from .from_clause import from_clause
from .grouping import (
    grouped,
    is_aggregate,
    measured,
    needed,
    operands,
    over_groups,
    refuse_unless_measures,
    windowed,
)
from .join_conditions import filtered
from .parser import place_of
from .relations import Filter, Group, Relation
from .scopes import Call, Scope, fresh, name_of, named, offering, project, reads
from .select_list import Item, grouping_sets, item_or_value, select_list

_CLAUSES = {
    *("with_", "expressions", "distinct", "from_", "joins", "where", "group", "having"),
    *("qualify", "windows", "order", "limit", "offset"),
}


class _Order(NamedTuple):
    """What ORDER BY and DISTINCT ON ask for."""

    keys: list[tuple[Expression, exp.Expr]]
    distinct_on: list[Expression]

    @property
    def values(self) -> list[Expression]:
        return [*(value for value, _ in self.keys), *self.distinct_on]


def refuse_other_clauses(node: exp.Expr, known: set[str]) -> None:
    for key, clause in node.args.items():
        if clause and key not in known:
            clause = clause[0] if isinstance(clause, list) else clause
            part = clause if isinstance(clause, exp.Expr) else node
            refuse_unsteady(part)
            raise place_of(part).error(f"a policy cannot use {key.strip('_').upper()} here.")


def select(node: exp.Select, outer: Scope) -> Relation:
    refuse_other_clauses(node, _CLAUSES)
    place, clauses = place_of(node), node.args
    relation, columns = from_clause(node, outer)
    scope = outer.inner(columns, relation.fields)
    scope.windows = {window.name.lower(): window for window in clauses.get("windows") or ()}
    items = select_list(node.expressions, scope)
    if not items:
        raise place.error("this SELECT has no columns.")
    where = _condition(node, "where", scope)
    refuse_unless_measures(where, scope, "WHERE")
    sets = grouping_sets(clauses["group"], items, scope) if clauses.get("group") else [[]]
    refuse_unless_measures([key for keys in sets for key in keys], scope, "GROUP BY")
    having = _having(node, [key for keys in sets for key in keys], scope)
    qualify = _condition(node, "qualify", scope)
    order = _order(node, items, scope)
    values = [*having, *qualify, *(item.value for item in items)]
    is_grouped = len(sets) > 1 or any(sets) or _has_aggregate(node, values + order.values, scope)
    if order.distinct_on or _has_limit(node):
        values += order.values
    if is_grouped or having:
        relation, values = _groups(relation, where, sets, values, scope, node)
    else:
        relation = _where(measured(relation, [*where, *values], scope), where, node)
    if having:
        for work in needed(values[:1], scope).values():
            if isinstance(work, Call) and not work.has_many_rows:
                raise work.place.error("this cannot stand in HAVING. Test it in QUALIFY.")
        relation = _filter(relation, values.pop(0), clauses["having"])
    relation, values = windowed(relation, values, scope)
    if qualify:
        relation = _filter(relation, values.pop(0), clauses["qualify"])
    return _finished(relation, [item.name for item in items], values, order, node, scope)


def _has_aggregate(node: exp.Select, values: Sequence[Expression], scope: Scope) -> bool:
    """GROUP BY () makes one group too, but GROUP BY ALL with no key and no aggregate does not."""
    clause = node.args.get("group")
    is_empty_set = bool(clause) and not clause.args.get("all")
    return is_empty_set or any(map(is_aggregate, needed(values, scope).values()))


def _condition(node: exp.Expr, key: str, scope: Scope) -> list[Expression]:
    """Returns the clause's condition in a list, which is empty if there is no such clause."""
    clause = node.args.get(key)
    return [bind_condition(clause.this, scope)] if clause else []


def _having(node: exp.Expr, keys: Sequence[Expression], scope: Scope) -> list[Expression]:
    """In HAVING, an alias comes before a column that is no key."""
    scope.first = {
        name: value
        for name, value in scope.aliases.items()
        if not any(column.value in keys for column in named(name, scope.offered()))
    }
    having = _condition(node, "having", scope)
    scope.first = {}
    return having


def _filter(relation: Relation, condition: Expression, clause: exp.Expr) -> Relation:
    return Filter(relation.fields, relation, condition, place=place_of(clause))


def _where(relation: Relation, where: Sequence[Expression], node: exp.Expr) -> Relation:
    return filtered(relation, where[0], place_of(node.args["where"])) if where else relation


def _groups(
    relation: Relation,
    where: Sequence[Expression],
    sets: Sequence[Sequence[Expression]],
    values: Sequence[Expression],
    scope: Scope,
    node: exp.Expr,
) -> tuple[Relation, list[Expression]]:
    """Returns the groups with their measures, and the values as they read those."""
    fields: dict[Expression, Field] = {}
    for key in (key for keys in sets for key in keys):
        fields.setdefault(key, Field(name_of(key), key.type))
    keys = {field: key for key, field in fields.items()}
    values = over_groups(values, keys, scope)
    works = {field: work for field, work in needed(values, scope).items() if is_aggregate(work)}
    arguments = [value for work in works.values() for value in operands(work)]
    refuse_unless_measures(arguments, scope, "another aggregate")
    relation = _where(measured(relation, [*where, *keys.values(), *arguments], scope), where, node)
    chosen = [list(dict.fromkeys(fields[key] for key in own)) for own in sets]
    relation = grouped(
        relation, keys, chosen, works, scope, place_of(node.args.get("group") or node)
    )
    for field in works:
        del scope.pending[field]
    return measured(relation, values, scope), values


def _has_limit(node: exp.Expr) -> bool:
    return bool(node.args.get("limit") or node.args.get("offset"))


def _order(node: exp.Expr, items: Sequence[Item], scope: Scope) -> _Order:
    def bound(key: exp.Expr) -> Expression:
        # A bare name is an item's before it is a column's.
        is_name = isinstance(key, exp.Column)
        scope.first = {item.name.lower(): item.value for item in reversed(items) if is_name}
        return item_or_value(key, items, scope)

    keys = []
    for key in node.args["order"].expressions if node.args.get("order") else ():
        is_all = isinstance(key.this, exp.Var | exp.Star)
        keys += [(item.value, key) for item in items] if is_all else [(bound(key.this), key)]
    distinct = node.args.get("distinct")
    on = distinct.args.get("on") if isinstance(distinct, exp.Distinct) else None
    order = _Order(keys, [bound(key) for key in on.expressions] if on else [])
    scope.first = {}
    return order


def _finished(
    relation: Relation,
    names: Sequence[str],
    values: Sequence[Expression],
    order: _Order,
    node: exp.Expr,
    scope: Scope,
) -> Relation:
    """Selects the items, and applies DISTINCT and LIMIT. After the items come the order's keys."""
    place, width = place_of(node), len(names)
    selected = list(values[:width])
    selected += dict.fromkeys(value for value in values[width:] if value not in selected)
    relation = project(relation, selected, place, [*names, *map(name_of, selected[width:])])
    if isinstance(node.args.get("distinct"), exp.Distinct) and not order.distinct_on:
        if len(selected) > width:
            raise selected[width].place.error(
                "with DISTINCT, ORDER BY takes only what is selected."
            )
        relation = distinct(relation, place)
    if not order.distinct_on and not _has_limit(node):
        scope.names.unordered.extend([relation] if order.keys else [])
        return relation
    positions = [selected.index(value) for value in values[width:]]
    keys = [(at, key) for at, (_, key) in zip(positions, order.keys, strict=False)]
    relation = limited(relation, width, keys, positions[len(keys) :], node, scope)
    scope.names.unordered.extend([relation] if order.keys else [])
    return relation


def distinct(relation: Relation, place: Place) -> Relation:
    return Group(fresh(relation.fields), relation, tuple(reads(relation)), (), place=place)


def ordered(relation: Relation, node: exp.Expr, outer: Scope) -> Relation:
    """Applies the ORDER BY and the LIMIT of a set operation, or of a query in brackets."""
    if not node.args.get("order") and not _has_limit(node):
        return relation
    columns = offering(relation, "").columns
    scope, items = outer.inner(columns), [Item(column.name, column.value) for column in columns]
    order = _order(node, items, scope)
    scope.refuse_pending("this ORDER BY")
    values = [*(item.value for item in items), *(order.values if _has_limit(node) else ())]
    return _finished(relation, [item.name for item in items], values, order, node, scope)
