"""Takes `known`, `possible`, `lowest` and `highest` out of a view, so that one outcome can be run.

Each gives way to its argument. The published value is then a bound on what the column holds.
"""

from collections.abc import Iterable
from typing import Literal

from ...engine.language.sql.expressions import BOOLEAN, Case, Expression, Field, Read, Value, read
from ...engine.language.sql.relations import (
    Filter,
    Join,
    Measure,
    Measured,
    Project,
    Relation,
    Use,
)
from ...engine.language.sql.walking import Node, children, rewriter, walk
from ..limits import CannotCheckError

Role = Literal["least", "greatest", "any"]
"""Whether a published value is below each outcome's, or above it, or says nothing of it."""

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("known", "lowest"), "least"),
    **dict.fromkeys(("possible", "highest"), "greatest"),
}


def without_measures(relation: Relation) -> tuple[Relation, list[Role | None]]:
    """Returns the relation for one outcome, and the role of each field that shows a measure."""
    roles: dict[Field, Role] = {}

    def reads_one(nodes: Iterable[Node]) -> bool:
        return any(isinstance(node, Read) and node.field in roles for node in walk(*nodes))

    def change(node: Node) -> Node:
        if isinstance(node, Measured) and not reads_one(m.argument for m in node.measures):
            own = node.fields[len(node.input.fields) :]
            roles.update(zip(own, (_ROLES[m.function] for m in node.measures), strict=True))
            values = (*map(read, node.input.fields), *map(_in_one_outcome, node.measures))
            return Project(node.fields, node.input, values, place=node.place)
        if isinstance(node, Project | Use):
            values = node.values if isinstance(node, Project) else map(read, node.input.fields)
            for field, value in zip(node.fields, values, strict=True):
                if roles and reads_one([value]):
                    roles[field] = roles[value.field] if isinstance(value, Read) else "any"
        elif isinstance(node, Relation) and roles:
            inputs = [] if isinstance(node, Filter | Join) else list(children(node))
            is_compared = any(
                field in roles
                for own in inputs
                if isinstance(own, Relation)
                for field in own.fields
            )
            if is_compared or reads_one(c for c in children(node) if isinstance(c, Expression)):
                raise CannotCheckError(f"its rows depend on a measure, at {node.place}")
        return node

    return rewriter(change)(relation), [roles.get(field) for field in relation.fields]


def _in_one_outcome(measure: Measure) -> Expression:
    if measure.function in ("lowest", "highest"):
        return measure.argument
    return Case(((measure.argument, Value(True)),), Value(False), type=BOOLEAN)
