"""Resolves a FROM clause: its tables, subqueries and joins, and the columns that they offer."""

from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from ..places import Place
from .binding import bind_condition
from .calls import refuse_unsteady
from .expressions import Exists, Expression, Value
from .foreign_queries import foreign_join, pivoted, table_function
from .operators import coalesce, compare, connected, negation
from .parser import place_of
from .relations import Filter, Join, OneRow
from .scopes import Column, Rows, Scope, distinct_names, named, offering, one_named, project
from .script import table_name
from .types import INT32

_TABLE_PARTS = {"this", "alias", "db", "catalog", "joins", "pivots", "ordinality"}


def from_clause(select: exp.Expr, scope: Scope) -> Rows:
    clause = select.args.get("from_")
    if not clause:
        return Rows(OneRow((), place=place_of(select)), [])
    rows, joins = source(clause.this, scope, with_joins=False), clause.this.args.get("joins")
    return _joined(rows, [*(joins or ()), *(select.args.get("joins") or ())], scope)


def _is_comma(join: exp.Join) -> bool:
    return not any(join.args.get(key) for key in ("on", "using", "kind", "side", "method"))


def _joined(rows: Rows, joins: Sequence[exp.Join], scope: Scope) -> Rows:
    """Joins from left to right. A comma binds less tightly than JOIN, where that matters."""
    waiting = list(joins)
    while waiting:
        join, held = waiting.pop(0), []
        if _is_comma(join):
            count = next((at for at, later in enumerate(waiting) if _is_comma(later)), len(waiting))
            if any(j.side in ("RIGHT", "FULL") or not j.args.get("on") for j in waiting[:count]):
                held, waiting = waiting[:count], waiting[count:]
        beside = scope.inner(rows.columns)
        is_lateral = join.side not in ("RIGHT", "FULL") and join.method not in (
            "ASOF",
            "POSITIONAL",
        )
        right = _joined(source(join.this, beside if is_lateral else scope), held, beside)
        rows = _join(rows, right, join, scope)
    return rows


def _join(left: Rows, right: Rows, node: exp.Join, scope: Scope) -> Rows:
    place = place_of(node)
    if taken := {c.table.lower() for c in left.columns} & {
        c.table.lower() for c in right.columns
    } - {""}:
        raise place_of(node.this).error(
            f"`{min(taken)}` stands twice in this FROM. Give one of them an alias."
        )
    columns, tests = [*left.columns, *right.columns], []
    if node.args.get("on"):
        inner = scope.inner(columns, [*left.relation.fields, *right.relation.fields])
        tests = [bind_condition(node.args["on"], inner)]
        inner.refuse_pending("a join's condition")
    elif node.args.get("using") or node.method == "NATURAL":
        columns, tests = _merged(left, right, node)
    elif not place.text.lower().startswith((",", "cross", "positional")):
        raise place.error("this JOIN needs ON or USING. For all pairs, write CROSS JOIN.")
    if node.method in ("ASOF", "POSITIONAL"):
        return foreign_join(left.relation, right.relation, tests, columns, node)
    test = connected("and", tests, place) if tests else None
    first, second = left.relation, right.relation
    if node.side == "RIGHT":
        first, second = second, first
    if node.kind in ("SEMI", "ANTI"):
        assert test
        matches = Filter(second.fields, second, test, place=place)
        one = Value(1, type=INT32, place=place)
        test = Exists(project(matches, [one], place, ["1"]), place=place)
        test = negation(test, place) if node.kind == "ANTI" else test
        kept = right if node.side == "RIGHT" else left
        return Rows(Filter(first.fields, first, test, place=place), kept.columns)
    kind = "full" if node.side == "FULL" else "left" if node.side else "inner"
    return Rows(Join(first.fields + second.fields, kind, first, second, test, place=place), columns)


def _merged(left: Rows, right: Rows, node: exp.Join) -> tuple[list[Column], list[Expression]]:
    """Returns the columns and the equalities of a join with USING, or of a natural one."""
    place, columns, tests = place_of(node), [*left.columns, *right.columns], []
    sides = [[column for column in rows.columns if not column.is_merged] for rows in (left, right)]
    names = [name.name for name in node.args.get("using") or ()]
    names = names or [column.name for column in sides[0] if named(column.name, sides[1])]
    if not names:
        raise place.error("these tables have no column in common. Join them with ON.")
    for name in dict.fromkeys(name.lower() for name in names):
        first, second = (one_named(name, side, place) for side in sides)
        if not first or not second:
            side = "right" if first else "left"
            raise place.error(f"the {side} side of this join has no column `{name}`.")
        values = [replace(column.value, place=place) for column in (first, second)]
        tests.append(compare("=", values[0], values[1], place))
        value = values[node.side == "RIGHT"]
        if node.side == "FULL":
            value = coalesce(values, place, as_written=False)
        at = next(at for at, column in enumerate(columns) if column is first)
        columns = [c._replace(is_merged=True) if c is first or c is second else c for c in columns]
        columns.insert(at, Column("", first.name, value))
    return columns, tests


def source(node: exp.Expr, scope: Scope, with_joins: bool = True) -> Rows:
    """Resolves a table, a subquery, a table function or a join in brackets."""
    place, inner = place_of(node), node.this
    if sample := node.args.get("sample"):
        refuse_unsteady(sample)
    if isinstance(node, exp.Table) and (
        odd := {k for k, v in node.args.items() if v} - _TABLE_PARTS
    ):
        raise place.error(f"a policy cannot use {min(odd).upper()} on a table.")
    if isinstance(node, exp.Table) and isinstance(inner, exp.Identifier):
        name = table_name(node)
        local = scope.names.local.get(name.lower())
        rows = offering(local(place) if local else scope.names.table(name, place), name)
    elif isinstance(node, exp.Unnest) or isinstance(inner, exp.Func):
        rows = table_function(node, scope)
    elif isinstance(node, exp.Values):
        rows = offering(scope.names.query(node, scope), "")
    elif isinstance(inner, exp.Table | exp.Values | exp.Subquery) and not _has_clauses(inner):
        rows = source(inner, scope)
    elif isinstance(inner, exp.Query | exp.Pivot):
        rows = offering(scope.names.query(inner, scope), "")
    else:
        raise place.error("this is no table, view or subquery.")
    rows = _aliased(rows, node)
    for pivot in node.args.get("pivots") or ():
        rows = _aliased(pivoted(rows, pivot), pivot)
    return _joined(rows, node.args.get("joins") or (), scope) if with_joins else rows


def _has_clauses(node: exp.Expr) -> bool:
    return any(node.args.get(key) for key in ("with_", "order", "limit", "offset"))


def renamed(names: Sequence[str], given: Sequence[str], place: Place) -> list[str]:
    """Returns the names of a query's columns, of which a list in brackets gives the first."""
    if len(given) > len(names):
        raise place.error(f"this names {len(given)} columns, but there are only {len(names)}.")
    return distinct_names([*given, *names[len(given) :]])


def _aliased(rows: Rows, node: exp.Expr) -> Rows:
    if not node.args.get("alias"):
        return rows
    columns = [column for column in rows.columns if not column.is_merged]
    names = [column.name for column in columns]
    if node.alias_column_names or len(set(names)) < len(names):
        names = renamed(names, node.alias_column_names, place_of(node))
    values = [column.value for column in columns]
    is_function = isinstance(node, exp.Unnest) or isinstance(node.this, exp.Func)
    if is_function and len(names) == 1 and not node.alias_column_names:
        own = Column(node.alias, names[0], values[0], is_merged=True)
        return Rows(rows.relation, [Column("", node.alias, values[0]), own])
    return Rows(rows.relation, list(map(Column, [node.alias] * len(names), names, values)))
