"""Unfolds a view into a tree in which conditions read the tables' own fields.

Each use of another view is a copy of its own, and a selected value is written out where it is read.
So a column that nothing needs is read nowhere, and one can count how often the others are.
"""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Expression, Field, read
from ...engine.language.sql.relations import Relation
from ...engine.language.sql.walking import Node, children, rewriter, walk, with_children

Values = Mapping[Field, Expression]
_NO_VALUES: Values = MappingProxyType({})


def tree_size(node: Node) -> int:
    """Returns how many nodes it would have if none were shared."""
    sizes: dict[int, int] = {}

    def size(own: Node) -> int:
        if id(own) not in sizes:
            sizes[id(own)] = 1 + sum(map(size, children(own)))
        return sizes[id(own)]

    return size(node)


def refitted(node: Any) -> Any:
    """Gives a relation that passes its inputs' fields on the fields that they have now."""
    match node:
        case r.Filter():
            fields = node.input.fields
        case r.Join():
            fields = node.left.fields + node.right.fields
        case r.Measured():
            fields = node.input.fields + node.fields[len(node.fields) - len(node.measures) :]
        case _:
            return node
    return node if fields == node.fields else replace(node, fields=fields)


def unfolded(relation: Relation, outer: Values = _NO_VALUES) -> r.Project:
    """Returns the same rows under the same fields. `outer` says what the outer fields stand for."""
    source, values = _hoisted(relation, outer)
    selected = tuple(values.get(field) or read(field, relation.place) for field in relation.fields)
    return r.Project(relation.fields, source, selected, place=relation.place)


def _hoisted(relation: Relation, outer: Values) -> tuple[Relation, Values]:
    """Returns its rows with no `Project` on top, and `outer` with the values that were selected."""
    match relation:
        case r.Use():
            copy = _copied(relation.input)
            reads = tuple(read(field, relation.place) for field in copy.fields)
            return _hoisted(r.Project(relation.fields, copy, reads), outer)
        case r.Project():
            source, values = _hoisted(relation.input, outer)
            selected = (_written_out(value, values) for value in relation.values)
            return source, {**values, **dict(zip(relation.fields, selected, strict=True))}
        case r.Join():
            left, values = _side(relation.left, outer, is_padded=relation.kind == "full")
            right, values = _side(relation.right, values, is_padded=relation.kind != "inner")
            condition = relation.condition and _written_out(relation.condition, values)
            return refitted(replace(relation, left=left, right=right, condition=condition)), values
        case r.Filter() | r.Measured() | r.Group():
            source, values = _hoisted(relation.input, outer)
            new = with_children(
                relation, lambda own: source if own is relation.input else _written_out(own, values)
            )
            return refitted(new), values
    return with_children(relation, lambda given: unfolded(given, outer)), outer


def _side(relation: Relation, outer: Values, is_padded: bool) -> tuple[Relation, Values]:
    """An outer join pads a computed value with NULL, so that must be computed below the join."""
    source, values = _hoisted(relation, outer)
    selected = [values.get(field) or read(field) for field in relation.fields]
    are_own = all(isinstance(one, e.Read) and one.field in source.fields for one in selected)
    if are_own or not is_padded:
        return source, values
    fields = tuple(replace(field) for field in relation.fields)
    renamed = dict(zip(relation.fields, map(read, fields), strict=True))
    return r.Project(fields, source, tuple(selected), place=relation.place), {**outer, **renamed}


def _written_out(node: Any, values: Values) -> Any:
    match node:
        case e.Read() if node.field in values:
            value = values[node.field]
            return replace(value, place=node.place) if isinstance(value, e.Read) else value
        case e.Exists():
            return replace(node, relation=_hoisted(_copied(node.relation), values)[0])
        case Relation():
            return unfolded(_copied(node), values)
    return with_children(node, lambda part: _written_out(part, values))


def _copied(relation: Relation) -> Relation:
    """Returns it with new fields throughout."""
    made = (field for node in walk(relation) if isinstance(node, Relation) for field in node.fields)
    new = {field: replace(field) for field in made}

    def renamed(node: Node) -> Node:
        if isinstance(node, Relation):
            return replace(node, fields=tuple(new[field] for field in node.fields))
        if isinstance(node, e.Read) and node.field in new:
            return replace(node, field=new[node.field])
        return node

    return rewriter(renamed)(relation)
