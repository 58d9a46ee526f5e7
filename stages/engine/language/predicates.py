"""Which predicates a piece of text names. Works on a skeleton, and errs towards too many."""

import re
from collections.abc import Iterable, Mapping
from typing import TypeVar

from ..core.names import IDENTIFIER

Node = TypeVar("Node")

_NAME = re.compile(rf"(?<![\w'#&])((?:not\s+)*)-?\s*({IDENTIFIER})")


def without_arguments(skeleton: str) -> str:
    removed = 1
    while removed:
        skeleton, removed = re.subn(r"\([^()]*\)", " ", skeleton)
    return skeleton


def predicates_in(skeleton: str, after_not: bool = True) -> set[str]:
    """The names outside parentheses, without any `-`."""
    found = _NAME.findall(without_arguments(skeleton))
    return {name for nots, name in found if name != "not" and (after_not or not nots)}


def reach(starts: Iterable[Node], edges: Mapping[Node, set[Node]]) -> set[Node]:
    found = set(starts)
    fringe = list(found)
    while fringe:
        new = edges.get(fringe.pop(), set()) - found
        found |= new
        fringe += new
    return found
