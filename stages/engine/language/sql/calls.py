"""Resolves calls of functions: those that the plan has nodes for, and all others of DuckDB's."""

from collections.abc import Callable, Sequence

from sqlglot import exp

from ....tables.sql_tree import UNSTEADY_FUNCTIONS
from ..places import Place
from . import calculation
from .expressions import BOOLEAN, INTEGER, NULL, Case, Expression, Type, Value
from .foreign import examine, foreign, slot
from .operators import as_it_is_spelt, case, cast, coalesce, compare, condition, converted
from .parser import place_of, standing_for
from .relations import Measure, Total
from .scopes import Call, Grouping, Scope
from .types import HUGEINT, INT32, NUMBERS, described, total_type
from .walking import outer_fields

Bind = Callable[[exp.Expr, Scope], Expression]

_SYNONYMS = {
    **{"mean": "avg", "countif": "count_if", "count_star": "count", "ifnull": "coalesce"},
    **{"ceiling": "ceil", "datediff": "date_diff", "fsum": "sum", "favg": "avg"},
}
_SIGNS = {
    **{"pow": "**", "power": "**", "mod": "%", "add": "+", "date_add": "+"},
    **{"subtract": "-", "multiply": "*", "divide": "//"},
}
_UNARY = ("abs", "sqrt", "ln", "exp", "sign", "floor", "ceil", "trunc")
_PLAIN = {*_SIGNS, *_UNARY, "round", "least", "greatest", "coalesce", "nullif", "date_diff"}
_TOTALS = ("count", "sum", "min", "max", "avg", "count_if", "bool_and", "bool_or")
_MEASURES = ("known", "possible", "lowest", "highest")
_UNNESTING = ("unnest", "unlist", "regexp_split_to_table", "generate_subscripts")
_UNSTEADY = UNSTEADY_FUNCTIONS | {
    *("current_query", "current_setting", "currval", "getvariable", "nextval", "pg_sleep"),
    *("reservoir_quantile", "setseed", "setval", "sleep_ms", "stats", "vector_type", "write_log"),
}
_CLOCKS = (
    exp.CurrentDate,
    exp.CurrentTime,
    exp.CurrentTimestamp,
    exp.Localtime,
    exp.Localtimestamp,
)
_WRAPPERS = (exp.Window, exp.Filter, exp.IgnoreNulls, exp.RespectNulls, exp.WithinGroup)
_VALUES = (exp.Condition, exp.Query, exp.Interval, exp.Tuple, exp.Filter, exp.AtTimeZone)
_NO_VALUES = (exp.PropertyEQ, exp.Kwarg, exp.Literal, exp.Null, exp.Boolean)


def call(node: exp.Expr, scope: Scope, bind: Bind) -> Expression:
    """Resolves a function, with its FILTER if it has one."""
    function, place = node.this if isinstance(node, exp.Filter) else node, place_of(node)
    if not isinstance(function, exp.Anonymous):
        return other(node, scope, bind)
    name = _SYNONYMS.get(function.name.lower(), function.name.lower())
    if name == "exists":
        raise place.error("write EXISTS with one pair of brackets round a SELECT.")
    found = None
    if name in _TOTALS:
        with scope.columns_first():
            found = _total(name, function.expressions, node, scope, bind)
    elif name == "array" and function.find(exp.Query):
        raise place.error("write this as a subquery with `list`: (select list(x order by x) …).")
    elif node is function and name in _MEASURES:
        found = _measure(name, [bind(given, scope) for given in function.expressions], scope, place)
    elif node is function and name in ("grouping", "grouping_id"):
        keys = tuple(bind(given, scope) for given in function.expressions)
        found = scope.defer(Grouping(keys, place), INTEGER)
    elif node is function and name in _PLAIN:
        arguments = [bind(given, scope) for given in function.expressions]
        bound = dict(zip(map(id, function.expressions), arguments, strict=True))
        found = _plain(name, arguments, place) if arguments else None
        return found or other(node, scope, lambda part, _: bound.get(id(part)) or bind(part, scope))
    return found or other(node, scope, bind)


def _plain(name: str, arguments: Sequence[Expression], place: Place) -> Expression | None:
    first, last, count = arguments[0], arguments[-1], len(arguments)
    if name in _SIGNS and count == 2:
        return calculation.arithmetic(_SIGNS[name], first, last, place)
    if name in _UNARY and count == 1:
        return calculation.unary(name, first, place)
    if name == "round" and count <= 2:
        return calculation.rounded(arguments, place)
    if name in ("least", "greatest"):
        return calculation.extreme(name, arguments, place)
    if name == "coalesce":
        return coalesce(arguments, place, as_written=True)
    if name == "nullif" and count == 2:
        nothing = Value(None, type=NULL, place=place)
        return case([compare("=", first, last, place)], [nothing, first], place)
    if name == "date_diff" and count == 3 and isinstance(first, Value):
        start, end = map(as_it_is_spelt, arguments[1:])
        is_days = str(first.value).lower() in ("day", "days", "d")
        if is_days and start.type.kind == end.type.kind == "date":
            return calculation.arithmetic("-", end, start, place)
    return None


def _measure(name: str, arguments: Sequence[Expression], scope: Scope, place: Place) -> Expression:
    assert name in _MEASURES
    if len(arguments) != 1:
        raise place.error(f"`{name}` takes one argument.")
    if name in ("known", "possible"):
        return scope.defer(Measure(name, condition(arguments[0]), place), BOOLEAN)
    return scope.defer(Measure(name, arguments[0], place), arguments[0].type)


def _total(
    name: str, given: Sequence[exp.Expr], node: exp.Expr, scope: Scope, bind: Bind
) -> Expression | None:
    """Returns an aggregate that the plan has a node for, or None if this is not one."""
    place = place_of(node)
    if len(given) == 1 and isinstance(given[0], exp.Order):
        given = [given[0].this]
    is_distinct = len(given) == 1 and isinstance(given[0], exp.Distinct)
    given = given[0].expressions if is_distinct else given
    counts_rows = name == "count" and all(found.is_star for found in given) and not is_distinct
    if len(given) != 1 and not counts_rows:
        return None
    argument = None if counts_rows else bind(given[0], scope)
    if argument and name in ("count_if", "bool_and", "bool_or"):
        argument = cast(condition(argument), INT32, place)
    elif argument and name in ("sum", "avg") and argument.type.kind in ("boolean", "null"):
        argument = converted(argument, INT32)
    elif argument and name in ("sum", "avg") and argument.type.kind not in NUMBERS:
        if argument.type.kind == "text":
            raise place.error(
                f"`{argument.place.text}` is {described(argument.type)}, so it has no `{name}`. "
                "Cast it, or give the column its `type` where it is loaded."
            )
        return None
    if isinstance(node, exp.Filter):
        kept = condition(bind(node.expression.this, scope))
        value = argument or Value(1, type=INT32, place=place)
        nothing = Value(None, type=value.type, place=place)
        argument = Case(((kept, value),), nothing, type=value.type, place=place)
    function = {"count_if": "sum", "bool_and": "min", "bool_or": "max"}.get(name, name)
    assert function in ("count", "sum", "min", "max", "avg")
    kind: Type = HUGEINT if name == "count_if" else INTEGER
    if argument and function != "count":
        kind = total_type(function, argument.type)
    owner = _owner([argument] if argument else [], scope)
    total = owner.defer(Total(function, argument, is_distinct, place), kind)
    return condition(total) if name in ("bool_and", "bool_or") else total


def _owner(arguments: Sequence[Expression], scope: Scope) -> Scope:
    """Returns the SELECT that an aggregate belongs to: the innermost whose columns it reads."""
    wanted = {found for argument in arguments for found in outer_fields(argument)}
    owner: Scope | None = scope
    while owner and wanted.isdisjoint([*owner.fields, *owner.pending]):
        owner = owner.outer
    return owner or scope


def refuse_unsteady(node: exp.Expr) -> None:
    name = node.name.lower() if isinstance(node, exp.Anonymous) else ""
    is_age = name == "age" and len(node.expressions) < 2
    if name in _UNSTEADY or is_age or isinstance(node, (*_CLOCKS, exp.TableSample)):
        raise place_of(node).error(
            "this may differ from run to run, so a policy cannot use it. "
            "Pass the value in as a parameter, such as `${run_date}`, or as a column."
        )


def other(node: exp.Expr, scope: Scope, bind: Bind) -> Expression:
    """Resolves a node that only DuckDB can work out. Its operands are resolved as usual."""
    place, core = place_of(node), node
    while isinstance(core, _WRAPPERS):
        core = core.this
    refuse_unsteady(core)
    name = core.name.lower() if isinstance(core, exp.Anonymous) else _construct(core)
    if name in _MEASURES:
        raise place.error(f"`{name}` takes no OVER or FILTER. Use it in a view, and read that.")
    template, arguments = template_of(node, scope, bind)
    kind, is_aggregate = examine(template, [found.type for found in arguments], place)
    if isinstance(node, exp.Window) or name in _UNNESTING:
        name += " OVER" * isinstance(node, exp.Window)
        return scope.defer(Call(name, template, tuple(arguments), place, False), kind)
    if is_aggregate and scope.first:
        with scope.columns_first():
            return other(node, scope, bind)
    if is_aggregate:
        work = Call(name, template, tuple(arguments), place, True)
        return _owner(arguments, scope).defer(work, kind)
    return foreign(name, template, arguments, kind, place)


def _construct(node: exp.Expr) -> str:
    names = {"dpipe": "||", "trycast": "TRY_CAST", "bracket": "[…]", "array": "a list"}
    names |= {"strposition": "position", "dot": "a part of a struct", "tuple": "a row"}
    names |= {"regexpfullmatch": "SIMILAR TO", "like": "LIKE with a pattern that is no constant"}
    return names.get(
        node.key, node.sql_name().lower() if isinstance(node, exp.Func) else node.key.upper()
    )


def template_of(node: exp.Expr, scope: Scope, bind: Bind) -> tuple[exp.Expr, list[Expression]]:
    """Returns a copy of the node with a placeholder for each operand, and those operands."""
    arguments: list[Expression] = []

    def copied(part: exp.Expr, variables: frozenset[str]) -> exp.Expr:
        refuse_unsteady(part)
        if isinstance(part, exp.Lambda | exp.Comprehension):
            declared = part.expressions or [part.expression, part.args.get("position")]
            variables |= {found.name.lower() for found in declared if found}
        if isinstance(part, exp.Window):
            part = _with_named_window(part, scope)
        parts = {}
        wraps_the_call = isinstance(part, _WRAPPERS) and not isinstance(part.parent, exp.Anonymous)
        for key, held in part.args.items():
            is_own = key == "this" and (wraps_the_call or isinstance(part, exp.Escape))
            is_own |= key == "expression" and isinstance(part, exp.Dot | exp.Collate)
            is_own |= key == "this" and isinstance(part, exp.PropertyEQ | exp.Kwarg)
            new = [child(c, variables, is_own) for c in (held if type(held) is list else [held])]
            parts[key] = new if type(held) is list else new[0]
        return _with_one_distinct(type(part)(**parts))

    def child(part: object, variables: frozenset[str], is_own: bool) -> object:
        if not isinstance(part, exp.Expr):
            return part
        is_value = isinstance(part, _VALUES) and not isinstance(part, _NO_VALUES)
        names = part.find_all(exp.Identifier) if variables else ()
        if is_own or not is_value or any(name.name.lower() in variables for name in names):
            return copied(part, variables)
        return slot(bind(part, scope), arguments)

    return copied(node, frozenset()), arguments


def _with_one_distinct(node: exp.Expr) -> exp.Expr:
    """sqlglot would write the arguments of `string_agg(distinct s, ',')` as one row."""
    first = node.expressions[0] if isinstance(node, exp.Anonymous) and node.expressions else None
    distinct = first.this if isinstance(first, exp.Order) else first
    if isinstance(distinct, exp.Distinct) and len(distinct.expressions) > 1:
        head, *rest = distinct.expressions
        if isinstance(first, exp.Order):
            rest[-1] = exp.Order(this=rest[-1], expressions=first.expressions)
        node.set("expressions", [exp.Distinct(expressions=[head]), *rest])
    return node


def _with_named_window(window: exp.Window, scope: Scope) -> exp.Window:
    parts, seen = dict(window.args), set()
    while name := parts.pop("alias", None):
        if name.name.lower() not in scope.windows.keys() - seen:
            raise place_of(window).error(f"there is no window `{name.name}` in this SELECT.")
        seen.add(name.name.lower())
        named = scope.windows[name.name.lower()].args
        parts |= {key: named[key] for key in named.keys() - {"this"} if not parts.get(key)}
    merged = standing_for(window, exp.Window())
    merged.args = parts
    return merged
