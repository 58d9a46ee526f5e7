"""Takes a program's text apart. Only a statement that needs it is parsed, since that is slow."""

import itertools
import re
from collections.abc import Iterator
from typing import Any

from clingo import ast
from clingo.ast import ASTType

Node = Any
"""Of clingo's syntax tree."""

STRING = re.compile(r'"(?:[^"\\]|\\.)*"')
_FULL_STOP = re.compile(r"(?<!\.)\.(?!\.)(?:\s*\[[^\]]*\])?")
_DECLARATION = re.compile(
    r"\s*(#(const|defined|program|heuristic)\b|#(show|project)\s*(-?\s*[\w']+\s*/\s*\d+\s*)?\.$)"
)


def split(text: str) -> Iterator[tuple[str, str | None]]:
    """Each statement, and its text outside strings; None for that where it is a declaration."""
    skeleton = STRING.sub(lambda found: '"' * len(found[0]), text)
    for start, end in itertools.pairwise(
        [0, *(stop.end() for stop in _FULL_STOP.finditer(skeleton))]
    ):
        bare = skeleton[start:end]
        yield text[start:end], None if _DECLARATION.match(bare) else bare


def parse(statement: str) -> Node:
    nodes: list[Node] = []
    ast.parse_string(statement, nodes.append, logger=lambda _code, _message: None)
    return nodes[-1]


def within(node: Node, kind: ASTType) -> Iterator[Node]:
    """The outermost nodes of a kind."""
    if node.ast_type == kind:
        yield node
        return
    for key in node.child_keys:
        child = getattr(node, key)
        for part in [child] if isinstance(child, ast.AST) else child or ():
            yield from within(part, kind)


def variables_in(node: Node) -> set[str]:
    return {variable.name for variable in within(node, ASTType.Variable)} - {"_"}


def global_variables(statement: Node) -> set[str]:
    parts = []
    for literal in statement.body:
        if literal.ast_type == ASTType.Literal:
            atom = literal.atom
            is_aggregate = atom.ast_type in (ASTType.Aggregate, ASTType.BodyAggregate)
            parts += filter(None, [atom.left_guard, atom.right_guard]) if is_aggregate else [atom]
    return set().union(*map(variables_in, parts))
