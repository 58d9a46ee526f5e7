"""Resolves the list of a SELECT, with `*` and COLUMNS, and the clauses that refer to its items."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlglot import exp

from ..places import Place
from .binding import bind
from .expressions import Expression, Read
from .grouping import is_aggregate, needed
from .parser import place_of, standing_for
from .scopes import Column, Scope, named
from .walking import outer_fields

_MOST_GROUPING_SETS = 256


class Item(NamedTuple):
    name: str
    value: Expression
    written: exp.Expr | None = None


def select_list(nodes: Sequence[exp.Expr], scope: Scope) -> list[Item]:
    """Resolves the items in order. Each can use the aliases of those before it."""
    items = []
    for node in nodes:
        alias, value = (node.alias, node.this) if isinstance(node, exp.Alias) else ("", node)
        several = (part for part in value.walk(prune=_is_query) if isinstance(part, exp.Columns))
        if type(value) is exp.Star or (isinstance(value, exp.Column) and value.is_star):
            if alias:
                raise place_of(node).error("`*` stands for several columns, so it takes no name.")
            items += _star(value, scope)
        elif columns := next(several, None):
            items += _each(value, columns, alias, scope)
        else:
            bound = bind(value, scope)
            items.append(Item(alias or _name(value, scope), bound, value))
            if alias:
                scope.aliases[alias.lower()] = bound
    return items


def _is_query(node: exp.Expr) -> bool:
    return isinstance(node, exp.Query)


def _name(node: exp.Expr, scope: Scope) -> str:
    """An item with no alias is named as its column is, or else by its own text."""
    while isinstance(node, exp.Paren):
        node = node.this
    if isinstance(node, exp.PositionalColumn):
        return scope.offered()[int(node.name) - 1].name
    if not isinstance(node, exp.Column):
        return place_of(node).text
    names = (column.name for column in named(node.name, scope.offered(node.table)))
    return next((name for name in names if name.lower() == node.name.lower()), node.name)


def _star(node: exp.Expr, scope: Scope) -> list[Item]:
    place, table = place_of(node), ""
    if isinstance(node, exp.Column):
        node, table = node.this, ".".join(part.name for part in node.parts[:-1])
    columns = scope.offered(table)
    if not columns:
        raise scope.missing(table, "*", place) if table else place.error("`*` needs a FROM clause.")
    if node.args.get("ilike"):
        raise place.error("select these columns by name, or with COLUMNS('a regular expression').")

    def meant(reference: exp.Expr, name: str) -> list[Column]:
        prefix = reference.text("table") if isinstance(reference, exp.Column) else ""
        if found := named(name, scope.offered(prefix) if prefix else columns):
            return found
        raise scope.missing(prefix or table, name, place_of(reference))

    items = {id(column): Item(column.name, _at(column.value, place)) for column in columns}
    for change in node.args.get("replace") or ():
        for column in meant(change, change.alias):
            items[id(column)] = Item(column.name, bind(change.this, scope))
    for change in node.args.get("rename") or ():
        for key in (id(column) for column in meant(change.this, change.this.name)):
            if key in items:
                items[key] = items[key]._replace(name=change.alias)
    for excluded in node.args.get("except_") or ():
        for column in meant(excluded, excluded.name):
            items.pop(id(column), None)
    return list(items.values())


def _at(value: Expression, place: Place) -> Expression:
    return replace(value, place=place) if isinstance(value, Read) else value


def _each(node: exp.Expr, columns: exp.Expr, alias: str, scope: Scope) -> Iterator[Item]:
    """Yields the item once for each column that its COLUMNS stands for."""
    place, choice = place_of(columns), columns.this
    if columns.args.get("unpack"):
        raise place.error("list these columns by name.")
    items = _star(choice if choice.is_star else standing_for(columns, exp.Star()), scope)
    found: list[tuple[Item, Sequence[str]]] = [(item, [item.name]) for item in items]
    if isinstance(choice, exp.Array) and all(name.is_string for name in choice.expressions):
        names = {name.name.lower() for name in choice.expressions}
        found = [pair for pair in found if pair[0].name.lower() in names]
    elif choice.is_string:
        try:
            matches = [(item, re.search(choice.name, item.name)) for item in items]
        except re.error as error:
            raise place.error(f"this is no regular expression: {error}.") from None
        found = [(item, [item.name, *match.groups("")]) for item, match in matches if match]
    elif not choice.is_star:
        raise place.error("COLUMNS takes `*`, a regular expression, or a list of names.")
    if not found:
        raise place.error("no column matches this.")
    stand_in = standing_for(columns, exp.column(" each", quoted=True))
    own = node.transform(lambda part: stand_in.copy() if part == columns else part)
    standing_for(node, own)
    for item, groups in found:
        scope.aliases[" each"] = item.value
        name = alias
        for number, group in enumerate(groups):
            name = name.replace(f"\\{number}", group)
        yield Item(name or item.name, bind(own, scope))
    del scope.aliases[" each"]


def item_or_value(node: exp.Expr, items: Sequence[Item], scope: Scope) -> Expression:
    """In GROUP BY and ORDER BY, a whole number is the position of an item."""
    if not isinstance(node, exp.Literal) or not node.is_int:
        # Two subqueries are equal only if they are one object.
        alike = (item.value for item in items if node.find(exp.Query) and item.written == node)
        return next(alike, None) or bind(node, scope)
    if not 1 <= int(node.name) <= len(items):
        raise place_of(node).error(f"this must be a position from 1 to {len(items)}.")
    return items[int(node.name) - 1].value


def grouping_sets(clause: exp.Expr, items: Sequence[Item], scope: Scope) -> list[list[Expression]]:
    """Returns the keys of each set. A plain GROUP BY has one."""
    if clause.args.get("all"):
        return [[item.value for item in items if _is_key(item.value, scope)]]

    def product(nodes: Sequence[exp.Expr]) -> list[list[Expression]]:
        result: list[list[Expression]] = [[]]
        for node in nodes:
            result = [a + b for a, b in itertools.product(result, sets(node))]
            if len(result) > _MOST_GROUPING_SETS:
                raise place_of(clause).error(f"this has over {_MOST_GROUPING_SETS} grouping sets.")
        return result

    def sets(node: exp.Expr) -> list[list[Expression]]:
        parts = node.expressions
        if isinstance(node, exp.GroupingSets):
            return [keys for part in parts for keys in sets(part)]
        if isinstance(node, exp.Rollup):
            return [product(parts[:count])[0] for count in reversed(range(len(parts) + 1))]
        if isinstance(node, exp.Cube):
            return product([exp.GroupingSets(expressions=[part, exp.Tuple()]) for part in parts])
        if isinstance(node, exp.Tuple):
            return product(parts)
        return [[item_or_value(node, items, scope)]]

    others = (clause.args.get(key) or () for key in ("grouping_sets", "rollup", "cube"))
    return product([*clause.expressions, *itertools.chain(*others)])


def _is_key(value: Expression, scope: Scope) -> bool:
    """Whether GROUP BY ALL takes this item: it reads the rows, and has no aggregate."""
    has_aggregate = any(map(is_aggregate, needed([value], scope).values()))
    return not has_aggregate and not {*scope.fields, *scope.pending}.isdisjoint(outer_fields(value))
