"""Resolves comparisons, BETWEEN, IN, ANY, ALL, EXISTS and LIKE."""

from collections.abc import Sequence

from sqlglot import exp

from ..places import Place
from .calls import Bind, other
from .expressions import TEXT, Case, Exists, Expression, In, IsNull, Like, Value
from .foreign import applied
from .operators import NEGATED, comparable, compare, connected, converted, negation, not_distinct
from .parser import place_of
from .relations import Filter, Project, Relation
from .scopes import Scope, project, reads
from .types import INT32, described

RELATIONS = {exp.EQ: "=", exp.NEQ: "!=", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}


def _bare(node: exp.Expr) -> exp.Expr:
    while isinstance(node, exp.Paren):
        node = node.this
    return node


def _members(node: exp.Expr, scope: Scope, bind: Bind) -> list[Expression]:
    """Returns the values of a row such as `(a, b)`, or the one value."""
    node = _bare(node)
    return [bind(part, scope) for part in (node.expressions if type(node) is exp.Tuple else [node])]


def subquery(node: exp.Expr, scope: Scope, width: int) -> Relation:
    relation = scope.names.query(node, scope)
    if len(relation.fields) != width:
        raise place_of(node).error(
            f"this subquery must have {'one column' if width == 1 else f'{width} columns'}, "
            f"and has {len(relation.fields)}."
        )
    return relation


def comparison(node: exp.Expr, scope: Scope, bind: Bind) -> Expression:
    relation, place, right = RELATIONS[type(node)], place_of(node), node.expression
    if type(node.this) in RELATIONS or type(right) in RELATIONS:
        raise place.error("comparisons cannot be chained. Join them with AND, or use BETWEEN.")
    if isinstance(right, exp.Any | exp.All):
        if isinstance(right, exp.Any):
            return _any(node.this, relation, right.this, scope, bind, place)
        return negation(_any(node.this, NEGATED[relation], right.this, scope, bind, place), place)
    are_rows = all(type(_bare(side)) is exp.Tuple for side in (node.this, right))
    if are_rows and relation in ("=", "!="):
        rows = (_members(side, scope, bind) for side in (node.this, right))
        return _equality(*rows, place=place, is_negated=relation == "!=")
    return compare(relation, bind(node.this, scope), bind(right, scope), place)


def _equality(
    left: Sequence[Expression], right: Sequence[Expression], *, place: Place, is_negated: bool
) -> Expression:
    """Compares two values, or two rows. Between DuckDB's rows, NULL equals NULL."""
    if len(left) != len(right):
        raise place.error(f"a row of {len(left)} cannot be compared with a row of {len(right)}.")
    if len(left) == 1:
        return compare("!=" if is_negated else "=", left[0], right[0], place)
    pairs = [not_distinct(*pair, place) for pair in zip(left, right, strict=True)]
    alike = connected("and", pairs, place)
    return negation(alike, place) if is_negated else alike


def _any(
    left: exp.Expr, relation: str, right: exp.Expr, scope: Scope, bind: Bind, place: Place
) -> Expression:
    values, right = _members(left, scope, bind), _bare(right)
    if isinstance(right, exp.Array) and right.expressions and not right.find(exp.Query):
        tests = [
            compare(relation, bind(left, scope), bind(m, scope), place) for m in right.expressions
        ]
        return connected("or", tests, place)
    if not isinstance(right, exp.Query):
        return applied(
            "ANY", f"$1 {relation} ANY($2)", (bind(left, scope), bind(right, scope)), place
        )
    if relation == "=":
        return _in(values, subquery(right, scope, len(values)), place)
    if len(values) != 1:
        raise place.error("a row can be compared with a subquery only by IN, or NOT IN.")

    def some(is_undecided: bool) -> Expression:
        rows = subquery(right, scope, 1)
        test = compare(relation, values[0], reads(rows)[0], place)
        kept = IsNull(test, place=place) if is_undecided else test
        return _exists(Filter(rows.fields, rows, kept, place=place), place)

    true, null, false = (Value(value, place=place) for value in (True, None, False))
    return Case(((some(False), true), (some(True), null)), false, place=place)


def _in(values: Sequence[Expression], rows: Relation, place: Place) -> Expression:
    """Returns IN with a subquery, whose columns are cast to the kinds of the values."""
    columns = reads(rows)
    pairs = [comparable(pair, place) for pair in zip(values, columns, strict=True)]
    pairs = [_of_one_kind(*pair) for pair in pairs]
    if [column for _, column in pairs] != columns:
        names = [field.name for field in rows.fields]
        rows = project(rows, [column for _, column in pairs], rows.place, names)
    return In(tuple(value for value, _ in pairs), rows, place=place)


def _of_one_kind(value: Expression, column: Expression) -> list[Expression]:
    """A number equals a number of either kind, but a date must become a timestamp to equal one."""
    kind = next((side.type for side in (value, column) if side.type.kind == "timestamp"), None)
    return [converted(side, kind) if kind else side for side in (value, column)]


def membership(node: exp.In, scope: Scope, bind: Bind, is_negated: bool = False) -> Expression:
    place, query = place_of(node), node.args.get("query")
    if len(node.expressions) == 1 and isinstance(node.expressions[0], exp.Values):
        query = node.expressions[0]
    if query:
        values = _members(node.this, scope, bind)
        found = _in(values, subquery(query, scope, len(values)), place)
    elif holder := node.args.get("field"):
        arguments = (bind(holder, scope), bind(node.this, scope))
        found = applied("IN with a list or a text", "contains($1, $2)", arguments, place)
    elif not node.expressions:
        raise place.error("IN needs a list of values, or a subquery.")
    else:
        values, members = _members(node.this, scope, bind), node.expressions
        if place.file.text[place.end - 1] == "]":  # a NULL in DuckDB's own list is passed over
            members = [member for member in members if type(member) is not exp.Null] or members
        tests = [
            _equality(values, _members(member, scope, bind), place=place, is_negated=is_negated)
            for member in members
        ]
        return connected("and" if is_negated else "or", tests, place)
    return negation(found, place) if is_negated else found


def between(node: exp.Between, scope: Scope, bind: Bind, is_negated: bool = False) -> Expression:
    place = place_of(node)
    value, low, high = (bind(node.args[key], scope) for key in ("this", "low", "high"))
    if node.args.get("symmetric"):
        raise place.error("DuckDB has no BETWEEN SYMMETRIC. Use `least` and `greatest`.")
    word, first, second = ("or", "<", ">") if is_negated else ("and", ">=", "<=")
    ends = [compare(first, value, low, place), compare(second, value, high, place)]
    return connected(word, ends, place)


def exists(node: exp.Exists, scope: Scope) -> Expression:
    query = node.this
    limit = query.args.get("limit")
    count = limit.expression if limit and not limit.args.get("limit_options") else None
    if count and count.is_int and count.to_py() > 0 and not query.args.get("offset"):
        query.set("limit", None)
    return _exists(scope.names.query(query, scope), place_of(node))


def _exists(rows: Relation, place: Place) -> Expression:
    """What the subquery selects makes no difference, so it selects a constant."""
    source = rows.input if isinstance(rows, Project) else rows
    one = Value(1, type=INT32, place=rows.place)
    return Exists(project(source, [one], rows.place, ["1"]), place=place)


def like(node: exp.Expr, scope: Scope, bind: Bind) -> Expression:
    place, test = place_of(node), node.this if isinstance(node, exp.Escape) else node
    if not isinstance(test, exp.Like | exp.ILike):
        return other(node, scope, bind)
    value, pattern = bind(test.this, scope), bind(test.expression, scope)
    escape = Value("", type=TEXT) if test is node else bind(node.expression, scope)
    if value.type.kind not in ("text", "null", "other"):
        raise place.error(
            f"`{value.place.text}` is {described(value.type)}, and LIKE needs text. Compare it "
            "with `<` and `>`, or give the column `type: text` where it is loaded."
        )
    texts = [part.value if isinstance(part, Value) else None for part in (pattern, escape)]
    if not isinstance(texts[0], str) or not isinstance(texts[1], str) or value.type.kind == "other":
        return other(node, scope, bind)
    pattern_text, escape_text = texts[0], texts[1]
    unpaired = pattern_text.replace(escape_text * 2, "")
    if len(escape_text) > 1 or (escape_text and unpaired.endswith(escape_text)):
        raise place.error("ESCAPE takes one character, and the pattern cannot end in that.")
    is_folded = isinstance(test, exp.ILike)
    found = Like(converted(value, TEXT), pattern_text, escape_text or None, is_folded, place=place)
    return negation(found, place) if test.args.get("negate") else found
