"""Builds the queries that only DuckDB can run: LIMIT, windows, pivots, table functions, ASOF."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from ..places import Place
from .binding import bind
from .calls import refuse_unsteady
from .expressions import Compare, Expression, Field, Value
from .foreign import constant_sql, fields_of, filled, input_columns
from .join_conditions import conjuncts
from .parser import place_of
from .relations import ForeignQuery, OneRow, Relation
from .scopes import Call, Column, Rows, Scope, fresh, offering, project, reads, substitution
from .types import INT32
from .walking import outer_fields, walk

_TABLE_FUNCTIONS = ("range", "generate_series", "unnest", "json_each", "json_tree")
_ORDERED = {"list", "array_agg", "string_agg", "group_concat", "listagg", "first", "last"}
_ORDERED |= {f"{name} OVER" for name in ("row_number", "lag", "lead", "ntile", *_ORDERED)}


def _select(values: Sequence[exp.Expr], table: exp.Expr | None = None) -> exp.Select:
    source = exp.From(this=table or exp.table_("input_1"))
    return exp.Select(expressions=list(values), from_=source)


def _described(name: str, template: exp.Expr, inputs: list[Relation], place: Place) -> Relation:
    types = [[field.type for field in relation.fields] for relation in inputs]
    fields = tuple(fields_of(template, types, place))
    return ForeignQuery(fields, name, template, tuple(inputs), place=place)


def refuse_lost_order(relation: Relation, scope: Scope, place: Place) -> None:
    """A relation has no order, so what needs one must have an ORDER BY of its own."""
    if any(node in scope.names.unordered for node in walk(relation) if isinstance(node, Relation)):
        raise place.error(
            "this depends on the order of rows, which a view or a subquery does not keep. "
            "Give it an ORDER BY of its own."
        )


def with_calls(
    relation: Relation, kept: Sequence[Expression], calls: Mapping[Field, Call], scope: Scope
) -> ForeignQuery:
    """Returns a field for each kept value, and then those of the calls.

    If the calls are aggregates, the kept values are their group's keys.
    """
    values, first = list(kept), next(iter(calls.values()))
    selected = input_columns(1, len(kept))
    for call in calls.values():
        if call.name in _ORDERED and not call.template.find(exp.Order):
            refuse_lost_order(relation, scope, call.place)
        selected.append(filled(call.template, input_columns(len(values) + 1, len(call.arguments))))
        values += call.arguments
    template = _select(selected)
    if first.has_many_rows and kept:
        template.set("group", exp.Group(expressions=input_columns(1, len(kept))))
    source = project(relation, values or [Value(1, type=INT32, place=first.place)], first.place)
    fields = (*fresh(source.fields[: len(kept)]), *calls)
    return ForeignQuery(fields, first.name, template, (source,), place=first.place)


def limited(
    relation: Relation,
    width: int,
    order: Sequence[tuple[int, exp.Expr]],
    distinct_on: Sequence[int],
    node: exp.Expr,
    scope: Scope,
) -> Relation:
    """Applies LIMIT, OFFSET and DISTINCT ON, and keeps the first `width` fields.

    `order` and `distinct_on` have the positions of fields. Ties are broken by the values that are
    kept, so that every run takes the same rows.
    """
    limit, offset = node.args.get("limit"), node.args.get("offset")
    place = place_of(limit or offset or node)
    columns, template = input_columns(1, len(relation.fields)), _select(input_columns(1, width))
    if order:
        keys = [exp.Ordered(**{**key.args, "this": columns[at].copy()}) for at, key in order]
        keys += [exp.Ordered(this=column, nulls_first=False) for column in input_columns(1, width)]
        template.set("order", exp.Order(expressions=keys))
    else:
        refuse_lost_order(relation, scope, place)
    if distinct_on:
        keys = exp.Tuple(expressions=[columns[at].copy() for at in distinct_on])
        template.set("distinct", exp.Distinct(on=keys))
    for key, clause in (("limit", limit), ("offset", offset)):
        if clause:
            part = "count" if isinstance(clause, exp.Fetch) else "expression"
            template.set(key, own := clause.copy())
            if count := clause.args.get(part):
                own.set(part, _constant(count, scope, key.upper()))
    name = "DISTINCT ON" if distinct_on else "LIMIT" if limit else "OFFSET"
    _described(name, template, [relation], place)
    return ForeignQuery(fresh(relation.fields[:width]), name, template, (relation,), place=place)


def _constant(node: exp.Expr, scope: Scope, clause: str) -> exp.Expr:
    constant = constant_sql(bind(node, scope.inner()))
    if constant is None:
        raise place_of(node).error(f"{clause} takes a constant or a parameter.")
    return constant


def table_function(node: exp.Expr, scope: Scope) -> Rows:
    place, function = place_of(node), node if isinstance(node, exp.Unnest) else node.this
    name = function.name.lower() if isinstance(function, exp.Anonymous) else function.key
    if name not in _TABLE_FUNCTIONS:
        raise place.error(
            f"a policy reads only the tables that it is given, so it cannot use `{name}`. "
            "Bring a file in with `--facts`, or with a `load` stage."
        )
    inner = scope.inner()
    values = [bind(argument, inner) for argument in function.expressions]
    inner.refuse_pending("a table function")
    columns = input_columns(1, len(values))
    arguments = [
        constant_sql(value) or column for value, column in zip(values, columns, strict=True)
    ]
    is_counted = any(node.args.get(key) for key in ("ordinality", "offset"))
    table = exp.Table(
        this=exp.Anonymous(this=name, expressions=arguments),
        ordinality=is_counted,
    )
    everything = [exp.Column(this=exp.Star(), table=exp.to_identifier(name))]
    if all(constant_sql(value) for value in values):
        return offering(_described(name, _select([exp.Star()], table), [], place), name)
    template = _select(everything)
    template.set("joins", [exp.Join(this=table)])
    source = project(OneRow((), place=place), values, place)
    return offering(_described(name, template, [source], place), name)


def pivoted(rows: Rows, pivot: exp.Expr) -> Rows:
    """Resolves PIVOT or UNPIVOT, which is a statement if it has a table of its own."""
    place, own = place_of(pivot), pivot.copy()
    name = "UNPIVOT" if pivot.args.get("unpivot") else "PIVOT"
    own.set("this", None)
    own.set("alias", None)
    for part in own.walk():
        refuse_unsteady(part)
    listed = [*own.expressions] if pivot.this else own.args.get("fields") or []
    is_listed = all(isinstance(key, exp.In) and key.expressions for key in listed)
    if own.find(exp.Query) or (name == "PIVOT" and not is_listed):
        raise place.error("a view's columns cannot depend on the data. List the values: `IN (…)`.")
    columns = [column for column in rows.columns if not column.is_merged]
    values = zip(input_columns(1, len(columns)), columns, strict=True)
    table = _select([value.as_(column.name, quoted=True) for value, column in values]).subquery()
    if pivot.this:
        own.set("this", table)
        table = exp.Subquery(this=own)
    else:
        table.set("pivots", [own])
    source = project(rows.relation, [column.value for column in columns], place)
    return offering(_described(name, _select([exp.Star()], table), [source], place), "")


def foreign_join(
    left: Relation,
    right: Relation,
    tests: Sequence[Expression],
    columns: Sequence[Column],
    node: exp.Join,
) -> Rows:
    """Resolves an ASOF or a POSITIONAL join."""
    place, sides, on = place_of(node), (left, right), []
    values = [reads(side) for side in sides]

    def column(value: Expression) -> str:
        for number, side in enumerate(sides):
            if set(outer_fields(value)) <= set(side.fields):
                values[number].append(value)
                return f"input_{number + 1}.c{len(values[number])}"
        raise value.place.error("in an ASOF join, each side of a comparison reads one table.")

    tests = [part for test in tests for part in conjuncts(test)]
    for test in tests:
        if not isinstance(test, Compare):
            raise test.place.error("an ASOF join takes only comparisons, joined by AND.")
        relation = ">=" if node.args.get("using") and test is tests[-1] else test.relation
        on.append(f"{column(test.left)} {relation} {column(test.right)}")
    if node.kind in ("SEMI", "ANTI"):
        raise place.error("write this as an ASOF LEFT JOIN, and test for a match with IS NULL.")
    selected = [
        f"input_{number}.c{at + 1}"
        for number, side in enumerate(sides, 1)
        for at in range(len(side.fields))
    ]
    text = f"select {', '.join(selected)} from input_1 {node.method} {node.side} join input_2"
    template = exp.maybe_parse(f"{text}{' on ' * bool(on)}{' and '.join(on)}", dialect="duckdb")
    inputs = [project(side, own, place) for side, own in zip(sides, values, strict=True)]
    _described(name := f"{node.method} JOIN", template, [*inputs], place)
    old = left.fields + right.fields
    joined = ForeignQuery(fresh(old), name, template, tuple(inputs), place=place)
    moved = substitution(dict(zip(old, joined.fields, strict=True)))
    return Rows(joined, [column._replace(value=moved(column.value)) for column in columns])
