"""Resolves the views of a program's `.sql` files into plans, given the tables that they read."""

import graphlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from .....schemas.errors import suggest
from ..places import Place
from .expressions import Field, Read
from .from_clause import renamed
from .parser import TOO_DEEP
from .queries import query, with_names
from .relations import Derived, Filter, Join, Measured, Relation, Scan, Use, View
from .scopes import Names, Scope, distinct_names, fresh
from .script import Definition, Script, by_name, with_parameters
from .thresholds import as_thresholds
from .walking import Node, children, rewriter, walk

Catalog = Mapping[str, Scan | Derived]
"""Each table or predicate with all of its fields. Only those that a query reads are looked up."""

_RESERVED = ("status", "world_view")
_DEEPEST = 400


def resolve(
    scripts: Sequence[Script],
    catalog: Catalog,
    parameters: Mapping[str, object] | None = None,
    warn: Callable[[str], None] = lambda text: None,
) -> list[View]:
    """Returns all their views, each after those that it reads."""
    definitions = by_name([found for script in scripts for found in script.definitions])
    views: dict[str, View] = {}
    columns: dict[str, list[Field]] = {}

    def table(name: str, place: Place) -> Relation:
        name = definition.aliases.get(name.lower(), name)
        given = [own for own in catalog if own.lower() == name.lower()]
        given = [own for own in given if own == name] or given
        view = views.get(name.lower())
        if len(given) + bool(view) > 1:
            raise place.error(f"more than one table or view is named `{name}`. Rename one of them.")
        if view:
            return Use(fresh(columns[name.lower()]), view.name, view.relation, place=place)
        if not given:
            others = (
                own.name
                for own in definitions.values()
                if own is not definition or own.name.lower() == name.lower()
            )
            raise place.error(_no_table(name, [*catalog, *others]))
        found = catalog[given[0]]
        return replace(found, fields=fresh(found.fields), place=place)

    scope = Scope(Names(query, table, {}, []))
    for definition in _in_order(definitions):
        try:
            relation = query(with_parameters(definition.query, parameters or {}), scope)
            is_too_deep = _depth(relation, {}) > _DEEPEST
        except RecursionError:
            raise definition.place.error(TOO_DEEP) from None
        if is_too_deep:
            raise definition.place.error(f"this is nested more than {_DEEPEST} deep. Shorten it.")
        names = [field.name for field in relation.fields]
        names = renamed(names, definition.columns, definition.place)
        key = definition.name.lower()
        columns[key] = list(map(Field, names, (field.type for field in relation.fields)))
        names = _published(names, definition, warn) if definition.is_published else names
        published = with_names(relation, names)
        scope.names.unordered.extend([published] * (relation in scope.names.unordered))
        views[key] = View(definition.name, published, definition.place)
    return _tidied(list(views.values()))


def _no_table(name: str, known: Sequence[str]) -> str:
    if "/" in name or name.lower().endswith((".csv", ".parquet", ".json", ".tsv", ".xlsx", ".gz")):
        return (
            "a policy reads only the tables that it is given. "
            "Bring a file in with `--facts`, or with a `load` stage."
        )
    others = [own for own in known if own.lower() != name.lower()]
    cure = (
        "" if len(others) == len(known) else " For a query that reads itself, use WITH RECURSIVE."
    )
    if not known:
        return f"there is no table `{name}`. Give it with --facts {name}=FILE, or under `facts`."
    return f"there is no table `{name}`. {suggest(name, others, 'tables')}{cure}"


def _in_order(definitions: Mapping[str, Definition]) -> list[Definition]:
    """A view that reads its own name means the table of that name."""
    graph = {
        name: [read for read in found.tables if read in definitions and read != name]
        for name, found in definitions.items()
    }
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        circle = [definitions[name] for name in reversed(error.args[1])]
        path = ", which reads ".join(f"`{found.name}`" for found in circle[1:])
        raise circle[0].place.error(
            f"`{circle[0].name}` reads {path}. For a query that reads itself, use WITH RECURSIVE."
        ) from None
    ordered: dict[str, Definition] = {}

    def add(name: str) -> None:
        if name not in ordered:
            for read in graph[name]:
                add(read)
            ordered[name] = definitions[name]

    for name in definitions:
        add(name)
    return list(ordered.values())


def _depth(node: Node, depths: dict[int, int]) -> int:
    if id(node) not in depths:
        depths[id(node)] = 1 + max((_depth(child, depths) for child in children(node)), default=0)
    return depths[id(node)]


def _published(names: list[str], view: Definition, warn: Callable[[str], None]) -> list[str]:
    """Every result table has a `status` and a `world_view`, so a view's own get a number."""
    taken = [name.lower() for name in names]
    published = [
        distinct_names([name], [*_RESERVED, *taken])[0] if name.lower() in _RESERVED else name
        for name in names
    ]
    for old, new in zip(names, published, strict=True):
        if old != new:
            warn(
                view.place.message(
                    f"every result table has a column `{old.lower()}` of kenflow's, so that of "
                    f"`{view.name}` is published as `{new}`. Choose another name with AS."
                )
            )
    return published


def _tidied(views: list[View]) -> list[View]:
    """Writes tests on dates as thresholds, and drops the columns of tables that nothing reads."""
    wanted = {node.field for node in walk(*(view.relation for view in views)) if type(node) is Read}

    def tidied(node: Any) -> Node:
        if isinstance(node, Scan):
            return replace(node, fields=tuple(field for field in node.fields if field in wanted))
        if isinstance(node, Filter):
            return replace(node, fields=node.input.fields)
        if isinstance(node, Join):
            return replace(node, fields=node.left.fields + node.right.fields)
        if isinstance(node, Measured):
            return replace(node, fields=node.input.fields + node.fields[-len(node.measures) :])
        return as_thresholds(node)

    rewritten = rewriter(tidied)
    return [view._replace(relation=rewritten(view.relation)) for view in views]
