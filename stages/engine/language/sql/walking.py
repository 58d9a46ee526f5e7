"""Goes through a plan, and rebuilds it with some parts changed."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from .expressions import Expression, Field, Read
from .relations import Measure, Relation, Total

Node = Expression | Relation
N = TypeVar("N", bound=Node)


def _is_plain_tuple(value: object) -> bool:
    return type(value) is tuple


def _nodes_in(value: Any) -> Iterator[Node]:
    if isinstance(value, Expression | Relation):
        yield value
    elif isinstance(value, Total | Measure):
        yield from _nodes_in(value.argument)
    elif _is_plain_tuple(value):
        for member in value:
            yield from _nodes_in(member)


def children(node: Node) -> Iterator[Node]:
    """Yields the expressions and relations that stand directly in it."""
    for attribute in dataclasses.fields(node):
        yield from _nodes_in(getattr(node, attribute.name))


def walk(*roots: Node) -> Iterator[Node]:
    """Yields these nodes and all below them, subqueries included, each once."""
    seen, waiting = set(), list(reversed(roots))
    while waiting:
        node = waiting.pop()
        if id(node) not in seen:
            seen.add(id(node))
            yield node
            waiting += reversed(list(children(node)))


def with_children(node: N, change: Callable[[Any], Any]) -> N:
    """Returns a copy with `change` applied to each child, or the node itself if none changes."""

    def changed(value: Any) -> Any:
        if isinstance(value, Expression | Relation):
            return change(value)
        if isinstance(value, Total | Measure):
            new = changed(value.argument)
            return value if new is value.argument else value._replace(argument=new)
        if _is_plain_tuple(value):
            members = tuple(map(changed, value))
            return value if all(a is b for a, b in zip(members, value, strict=True)) else members
        return value

    old = {attribute.name: getattr(node, attribute.name) for attribute in dataclasses.fields(node)}
    changes = {name: new for name, value in old.items() if (new := changed(value)) is not value}
    return dataclasses.replace(node, **changes) if changes else node


def rewriter(change: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Returns a function that applies `change` to every node of a plan, the lowest first.

    A node that several others share, in one plan or in several, is changed once and stays shared.
    """
    done: dict[int, tuple[Node, Node]] = {}

    def rewritten(node: Node) -> Node:
        if id(node) not in done:
            done[id(node)] = node, change(with_children(node, rewritten))
        return done[id(node)][1]

    return rewritten


def outer_fields(node: Node) -> list[Field]:
    """Returns the fields that it reads and that nothing within it makes."""
    nodes = list(walk(node))
    made = {field for found in nodes if isinstance(found, Relation) for field in found.fields}
    reads = (found.field for found in nodes if isinstance(found, Read))
    return list(dict.fromkeys(field for field in reads if field not in made))
