"""What clingo would silently get wrong, and the text that it gets in its place."""

import functools
import re

from ..core.names import integer_term
from .safety import VARIABLE
from .source import wide_integers
from .subjective import statement_around

_LONE_CHOICE = re.compile(r"\{([^{};:]*:[^{};]*)\}\s*:-")
_AGGREGATE = re.compile(r"(&\s*[km]\s*)?\{([^{}]*)\}")


@functools.lru_cache(maxsize=16)
def repairs(skeleton: str) -> list[tuple[int, int, str]]:
    """In order: where each starts and ends, and its text."""
    wide = [(start, end, integer_term(value)) for start, end, value in wide_integers(skeleton)]
    choices = (found for found in _LONE_CHOICE.finditer(skeleton) if _is_confused(skeleton, found))
    return sorted(wide + [(found.start(), found.start(), "0") for found in choices])


def _is_confused(skeleton: str, choice: re.Match[str]) -> bool:
    """clingo moves the condition of a choice with one element and no bound into the body.

    There its variables capture those of an aggregate that have the same names. A bound of 0
    prevents the move.
    """
    start, end = statement_around(skeleton, choice.start())
    if skeleton[start : choice.start()].strip():
        return False
    body = skeleton[choice.end() : end]
    aggregates = (inside for subjective, inside in _AGGREGATE.findall(body) if not subjective)
    shared = set(VARIABLE.findall(choice[1])) & set(VARIABLE.findall(" ".join(aggregates)))
    return bool(shared - set(VARIABLE.findall(_AGGREGATE.sub(" ", body))))
