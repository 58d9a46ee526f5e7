"""Limits how deep a term may be. clingo follows one by recursion, and would overrun its stack."""

import re
import sys

MOST_DEPTH = 1000

_SHALLOW, _FRAMES_PER_LEVEL = 50, 12
_LEVELS = "({-+*/\\^&?~|"
_STRUCTURE = re.compile(f"[{re.escape(_LEVELS)})}},;:<>=]")


def first_too_deep(skeleton: str) -> int | None:
    """The offset at which a term passes the limit. Each bracket and each operator is a level."""
    start, deepest = 0, 0
    for statement in skeleton.replace("..", "+ ").split("."):
        # Counting is far quicker than scanning, and a file of facts has millions of statements.
        if len(statement) > _SHALLOW and sum(map(statement.count, _LEVELS)) > _SHALLOW:
            depth, offset = _depth(statement)
            if depth > MOST_DEPTH:
                return start + offset
            deepest = max(deepest, depth)
        start += len(statement) + 1
    # Our own analyses recurse too.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 400 + _FRAMES_PER_LEVEL * deepest))
    return None


def _depth(statement: str) -> tuple[int, int]:
    around: list[tuple[int, int]] = []
    base = depth = deepest = 0
    for mark in _STRUCTURE.finditer(statement):
        if mark[0] in "({":
            around.append((base, deepest))
            base = depth = deepest = depth + 1
        elif mark[0] in ")}" and around:
            depth, (base, before) = deepest, around.pop()
            deepest = max(deepest, before)
        elif mark[0] in ")},;:<>=":
            depth = base
        else:
            depth += 1
        deepest = max(deepest, depth)
        if deepest > MOST_DEPTH:
            return deepest, mark.start()
    return deepest, 0
