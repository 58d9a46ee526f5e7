"""Resolves a value or a condition of sqlglot's tree into an expression of the plan."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from sqlglot import exp

from ..places import Place
from . import calculation
from .calls import call, other
from .expressions import NULL, TEXT, Expression, IsNull, Scalar, Type, Value
from .foreign import applied, examine
from .operators import (
    case,
    cast,
    coalesce,
    compare,
    condition,
    connected,
    is_true,
    negation,
    not_distinct,
    number,
)
from .parser import place_of, standing_for
from .predicates import RELATIONS, between, comparison, exists, like, membership, subquery
from .scopes import Scope
from .types import type_named

_SIGNS = {exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/"}
_SIGNS |= {exp.IntDiv: "//", exp.Mod: "%", exp.Pow: "**"}
_TYPE_NAMES = {"INT": "INTEGER", "TEXT": "VARCHAR", "REAL": "FLOAT"}


def bind(node: exp.Expr, scope: Scope) -> Expression:
    place = place_of(node)
    if type(node) in _SIGNS:
        left, right = bind(node.this, scope), bind(node.expression, scope)
        return calculation.arithmetic(_SIGNS[type(node)], left, right, place)
    if type(node) in RELATIONS:
        return comparison(node, scope, bind)
    handler = _HANDLERS.get(type(node))
    return (handler and handler(node, scope, place)) or other(node, scope, bind)


def bind_condition(node: exp.Expr, scope: Scope) -> Expression:
    return condition(bind(node, scope))


def _column(node: exp.Column, scope: Scope, place: Place) -> Expression:
    if node.is_star:
        raise place.error("`*` can stand only in a SELECT's list, or in `count(*)`.")
    names = [part.name for part in node.parts]
    for at in reversed(range(len(names))):
        if value := scope.find(".".join(names[:at]), names[at], place):
            if names[at + 1 :] and value.type.kind != "other":
                continue
            for part in names[at + 1 :]:
                key = Value(part, type=TEXT, place=place)
                value = applied("a part of a struct", "$1[$2]", (value, key), place)
            return value
    raise scope.missing(".".join(names[:-1]), names[-1], place)


def _positional(node: exp.PositionalColumn, scope: Scope, place: Place) -> Expression:
    if not 1 <= int(node.name) <= len(scope.offered()):
        raise place.error(f"the FROM clause has {len(scope.offered())} columns.")
    return replace(scope.offered()[int(node.name) - 1].value, place=place)


def _literal(node: exp.Expr, scope: Scope, place: Place) -> Expression:
    if not node.is_number:
        return Value(node.name, type=TEXT, place=place)
    try:
        if len(node.name) > 400 or abs(float(node.name)) == float("inf"):
            raise ValueError
        return number(
            node.name if float(node.name) or "e" not in node.name.lower() else "0e0", place
        )
    except ValueError:
        raise place.error("this is no number that DuckDB can hold.") from None


def _chain(node: exp.Expr, scope: Scope, place: Place) -> Expression:
    """Resolves `a and b and c`, which is as deep a tree as it is long."""
    operands, kind = [], type(node)
    while type(node) is kind:
        operands.append(node.expression)
        node = node.this
    conditions = [bind_condition(operand, scope) for operand in reversed([*operands, node])]
    return connected("and" if kind is exp.And else "or", conditions, place)


def _not(node: exp.Not, scope: Scope, place: Place) -> Expression:
    operand = node.this
    is_infix = place_of(operand).start == place.start
    if is_infix and isinstance(operand, exp.In):
        return membership(operand, scope, bind, is_negated=True)
    if is_infix and isinstance(operand, exp.Between):
        return between(operand, scope, bind, is_negated=True)
    return negation(bind_condition(operand, scope), place)


def _is(node: exp.Is, scope: Scope, place: Place) -> Expression | None:
    if isinstance(node.expression, exp.Null):
        test = IsNull(bind(node.this, scope), as_written=True, place=place)
    elif isinstance(node.expression, exp.Boolean):
        value = bind_condition(node.this, scope)
        test = is_true(value if node.expression.this else negation(value, place), place)
    else:
        return None
    return negation(test, place) if node.args.get("negate") else test


def _distinct(node: exp.Expr, scope: Scope, place: Place) -> Expression:
    alike = not_distinct(bind(node.this, scope), bind(node.expression, scope), place)
    return alike if isinstance(node, exp.NullSafeEQ) else negation(alike, place)


def _case(node: exp.Expr, scope: Scope, place: Place) -> Expression:
    is_if = isinstance(node, exp.If)
    branches: Sequence[exp.Expr] = [node] if is_if else node.args["ifs"]
    tests = [bind(branch.this, scope) for branch in branches]
    if node.this and not is_if:
        subject = bind(node.this, scope)
        tests = [compare("=", subject, test, _heading(place, test.place)) for test in tests]
    last = node.args.get("false" if is_if else "default")
    results = [bind(branch.args["true"], scope) for branch in branches]
    results.append(bind(last, scope) if last else Value(None, type=NULL, place=place))
    return case(list(map(condition, tests)), results, place)


def _heading(whole: Place, label: Place) -> Place:
    """Returns the place of `case x when 1`, up to this label."""
    return whole._replace(end=label.end, offset=label.start) if label.end > whole.start else whole


def _type(node: exp.DataType, place: Place) -> Type:
    name = node.sql("duckdb").replace(", ", ",")
    kind = type_named(_TYPE_NAMES.get(name, name))
    if kind.kind == "other":
        return examine(exp.Cast(this=exp.Null(), to=node.copy()), (), place)[0]
    return kind


def _cast(node: exp.Cast, scope: Scope, place: Place) -> Expression:
    return cast(bind(node.this, scope), _type(node.to, place), place)


def _unary(name: str) -> Callable[[Any, Scope, Place], Expression | None]:
    return lambda node, scope, place: calculation.unary(name, bind(node.this, scope), place)


def _scalar(node: exp.Expr, scope: Scope, place: Place) -> Expression:
    relation = subquery(node, scope, 1)
    return Scalar(relation, type=relation.fields[0].type, place=place)


def _method(node: exp.Dot, scope: Scope, place: Place) -> Expression | None:
    """Resolves `x.f(y)` as `f(x, y)`."""
    if not isinstance(node.expression, exp.Anonymous):
        return None
    subject = node.this.copy()
    if all(isinstance(part, exp.Identifier | exp.Dot) for part in subject.walk()):
        *table, name = (part.name for part in subject.find_all(exp.Identifier, bfs=False))
        subject = exp.column(name, *reversed(table[-3:]))
    arguments = [subject, *(argument.copy() for argument in node.expression.expressions)]
    function = exp.Anonymous(this=node.expression.name, expressions=arguments)
    return bind(standing_for(node, function), scope)


def _refused(message: str) -> Callable[[Any, Scope, Place], Expression]:
    def refuse(node: exp.Expr, scope: Scope, place: Place) -> Expression:
        raise place.error(message)

    return refuse


_HANDLERS: dict[type, Callable[[Any, Scope, Place], Expression | None]] = {
    exp.Column: _column,
    exp.PositionalColumn: _positional,
    **dict.fromkeys((exp.Literal, exp.RawString, exp.ByteString), _literal),
    exp.Null: lambda node, scope, place: Value(None, type=NULL, place=place),
    exp.Boolean: lambda node, scope, place: Value(node.this, place=place),
    exp.Paren: lambda node, scope, place: bind(node.this, scope),
    **dict.fromkeys((exp.And, exp.Or), _chain),
    exp.Not: _not,
    exp.Is: _is,
    **dict.fromkeys((exp.NullSafeEQ, exp.NullSafeNEQ), _distinct),
    exp.Between: lambda node, scope, place: between(node, scope, bind),
    exp.In: lambda node, scope, place: membership(node, scope, bind),
    exp.Exists: lambda node, scope, place: exists(node, scope),
    **dict.fromkeys(
        (exp.Like, exp.ILike, exp.Escape), lambda node, scope, place: like(node, scope, bind)
    ),
    **dict.fromkeys((exp.Case, exp.If), _case),
    exp.Coalesce: lambda node, scope, place: coalesce(
        [bind(part, scope) for part in (node.this, *node.expressions)], place, as_written=True
    ),
    exp.Cast: _cast,
    exp.Neg: _unary("-"),
    exp.Abs: _unary("abs"),
    **dict.fromkeys((exp.Subquery, exp.Select, exp.Union, exp.Except, exp.Intersect), _scalar),
    **dict.fromkeys((exp.Anonymous, exp.Filter), lambda node, scope, _: call(node, scope, bind)),
    exp.Dot: _method,
    **dict.fromkeys((exp.Placeholder, exp.Parameter), _refused("write a parameter as `${name}`.")),
    **dict.fromkeys(
        (exp.Star, exp.Columns), _refused("this stands for several columns. Name the one you mean.")
    ),
    exp.Alias: _refused("a name can be given only to a whole item of a SELECT's list."),
}
