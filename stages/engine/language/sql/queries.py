"""Resolves a query: its WITH clause, set operations and VALUES, down to each SELECT."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlglot import exp

from ..places import Place
from .binding import bind
from .expressions import NULL, QUOTIENT, TEXT, Expression, Field, Type, Value
from .foreign_queries import pivoted
from .from_clause import renamed, source
from .operators import converted, mixed_type, unified
from .parser import place_of
from .relations import Compared, OneRow, Project, Recurrence, Recursion, Relation, UnionAll
from .scopes import Scope, fresh, project, reads, use
from .script import tables_in
from .selects import distinct, ordered, refuse_other_clauses, select
from .types import digits_of

_ENDINGS = {"with_", "order", "limit", "offset"}


def query(node: exp.Expr, scope: Scope) -> Relation:
    """Returns a relation whose fields are its own, so that nothing within it reads them."""
    if clause := node.args.get("with_"):
        scope = _with(clause, scope)
    if (limit := node.args.get("limit")) and isinstance(limit.expression, exp.Var):  # LIMIT ALL
        node.set("limit", None)
    if isinstance(node, exp.Select):
        return select(node, scope)
    if isinstance(node, exp.SetOperation):
        refuse_other_clauses(node, {"this", "expression", "distinct", "by_name", *_ENDINGS})
        relation = _set_operation(node, scope)
    elif isinstance(node, exp.Subquery | exp.Paren):
        refuse_other_clauses(node, {"this", "alias", *_ENDINGS})
        relation = query(node.this, scope)
    elif isinstance(node, exp.Values):
        relation = _values(node, scope)
    elif isinstance(node, exp.Pivot):
        relation = pivoted(source(node.this, scope), node).relation
    elif isinstance(node, exp.Table) and isinstance(node.this, exp.Values):
        relation = query(node.this, scope)
    else:
        raise place_of(node).error("a query is needed here.")
    return ordered(relation, node, scope)


def with_names(relation: Relation, names: Sequence[str]) -> Relation:
    """Renames the fields of what `query` returns."""
    if list(names) == [field.name for field in relation.fields]:
        return relation
    types = (field.type for field in relation.fields)
    return replace(relation, fields=tuple(map(Field, names, types)))


def _with(clause: exp.With, outer: Scope) -> Scope:
    refuse_other_clauses(clause, {"expressions", "recursive"})
    scope, seen = outer, set()
    for node in clause.expressions:
        refuse_other_clauses(node, {"this", "alias", "materialized"})
        if node.alias.lower() in seen:
            raise place_of(node).error(f"this WITH already has a query `{node.alias}`.")
        seen.add(node.alias.lower())
        if clause.recursive and node.alias.lower() in tables_in(node.this):
            relation = _recursion(node, scope)
        else:
            relation = _with_columns(query(node.this, scope), node)
        scope = _naming(scope, node.alias, lambda place, n=node.alias, r=relation: use(n, r, place))
    return scope


def _with_columns(relation: Relation, node: exp.CTE) -> Relation:
    """Unlike a view's, the list of a WITH query may have more names than it has columns."""
    names = [field.name for field in relation.fields]
    given = node.alias_column_names[: len(names)]
    return with_names(relation, renamed(names, given, place_of(node)))


def _naming(outer: Scope, name: str, make: Callable[[Place], Relation]) -> Scope:
    return Scope(outer.names._replace(local={**outer.names.local, name.lower(): make}), outer)


def _recursion(node: exp.CTE, scope: Scope) -> Relation:
    place, name, body = place_of(node), node.alias, node.this
    while isinstance(body, exp.Subquery) and not any(body.args.get(key) for key in _ENDINGS):
        body = body.this
    if not isinstance(body, exp.Union):
        return _with_columns(query(body, scope), node)
    if name.lower() in tables_in(body.left):
        raise place.error(
            f"`{name}` can be read only after its last UNION. Put the queries that read it "
            "in one pair of brackets."
        )
    refuse_other_clauses(body, {"this", "expression", "distinct", "with_"})
    if clause := body.args.get("with_"):
        scope = _with(clause, scope)
    start = query(body.left, scope)
    fields = _with_columns(start, node).fields
    while True:
        inner = _naming(scope, name, lambda at, own=fields: Recurrence(fresh(own), name, place=at))
        step = query(body.right, inner)
        _require_alike([start, step])
        wider = tuple(map(_widened, fields, step.fields))
        if wider == fields:
            break
        fields = wider
    # DuckDB casts each round's rows to the types of the first.
    types = [field.type for field in fields]
    start, step = (_as(own, list(map(converted, reads(own), types))) for own in (start, step))
    keeps_copies = not body.args.get("distinct")
    return Recursion(fresh(fields), name, start, step, keeps_copies, place=place)


def _widened(field: Field, later: Field) -> Field:
    """A decimal that gains places in each round stays exact, and a NULL takes the step's type."""
    if field.type.kind == "null" and later.type.kind != "null":
        return Field(field.name, later.type)
    had, has = digits_of(field.type), digits_of(later.type)
    if field.type.kind == later.type.kind == "decimal" and had and (not has or has[1] > had[1]):
        return Field(field.name, QUOTIENT)
    return field


def _require_alike(relations: Sequence[Relation]) -> None:
    width = len(relations[0].fields)
    for relation in (relation for relation in relations if len(relation.fields) != width):
        raise relation.place.error(
            f"the queries of a set operation need the same number of columns. The first has "
            f"{width}, and this one has {len(relation.fields)}."
        )


def _as(relation: Relation, values: Sequence[Expression]) -> Relation:
    """Returns these values of the relation's rows. That is the relation, if they are its fields."""
    return (
        relation if list(values) == reads(relation) else project(relation, values, relation.place)
    )


def _set_operation(node: exp.SetOperation, scope: Scope) -> Relation:
    place, is_distinct = place_of(node), bool(node.args.get("distinct"))
    nodes, left = [node.right], node.left
    # A chain of UNIONs is as deep a tree as it is long.
    while _continues(left, node):
        nodes.append(left.expression)
        left = left.this
    relations = [query(part, scope) for part in reversed([*nodes, left])]
    if node.args.get("by_name"):
        relations = _by_name(relations, place)
    _require_alike(relations)
    columns = zip(*map(reads, relations), strict=True)
    types = [_column_type(column, place) for column in columns]
    fields = tuple(map(Field, (field.name for field in relations[0].fields), types))
    inputs = [_as(own, list(map(converted, reads(own), types))) for own in relations]
    if isinstance(node, exp.Union):
        everything = UnionAll(fields, tuple(inputs), place=place)
        return distinct(everything, place) if is_distinct else everything
    word = "except" if isinstance(node, exp.Except) else "intersect"
    return Compared(fields, word, inputs[0], inputs[1], not is_distinct, place=place)


def _continues(left: exp.Expr, node: exp.Expr) -> bool:
    if not isinstance(left, exp.Union) or not isinstance(node, exp.Union):
        return False
    is_plain = not any(left.args.get(key) for key in ("by_name", *_ENDINGS))
    is_absorbed = node.args.get("distinct") or not left.args.get("distinct")
    return bool(is_plain and is_absorbed and not node.args.get("by_name"))


def _column_type(values: Sequence[Expression], place: Place) -> Type:
    """In a set operation, anything that meets text becomes text."""
    return TEXT if any(value.type.kind == "text" for value in values) else mixed_type(values, place)


def _by_name(relations: Sequence[Relation], place: Place) -> list[Relation]:
    names: dict[str, str] = {}
    for field in (field for relation in relations for field in relation.fields):
        names.setdefault(field.name.lower(), field.name)
    aligned: list[Relation] = []
    for relation in relations:
        own = dict(zip((f.name.lower() for f in relation.fields), reads(relation), strict=True))
        if len(own) < len(relation.fields):
            raise relation.place.error("UNION BY NAME needs a different name for each column.")
        values = [own.get(name) or Value(None, type=NULL, place=place) for name in names]
        aligned.append(project(relation, values, relation.place, [*names.values()]))
    return aligned


def _values(node: exp.Values, outer: Scope) -> Relation:
    place, scope = place_of(node), outer.inner()
    rows = [[bind(cell, scope) for cell in row.expressions] for row in node.expressions]
    scope.refuse_pending("VALUES")
    for row, written in zip(rows, node.expressions, strict=True):
        if len(row) != len(rows[0]) or not row:
            raise place_of(written).error("all rows of VALUES need the same number of values.")
    columns = [unified(column, place) for column in zip(*rows, strict=True)]
    fields = tuple(Field(f"col{at}", kind) for at, (_, kind) in enumerate(columns))
    cells = zip(*(values for values, _ in columns), strict=True)
    places = map(place_of, node.expressions)
    inputs = tuple(
        Project(fresh(fields), OneRow((), place=at), row, place=at)
        for row, at in zip(cells, places, strict=True)
    )
    return inputs[0] if len(inputs) == 1 else UnionAll(fields, inputs, place=place)
