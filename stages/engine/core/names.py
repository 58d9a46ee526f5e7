"""Defines predicates, constants, and the names that kenflow adds to a program.

native/planner.h knows three of those names too.
"""

import re
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

HIDDEN = "__kenflow_"
PRIVATE = "sql__"
"""It starts the name of each predicate that only queries read."""
WIDE_INTEGER = f"{HIDDEN}wide"
EXACT_VALUE = f"{HIDDEN}value"
"""For clingo, a decimal or a formula is this function of its number among the `ExactValues`."""
FILLED = f"{HIDDEN}filled_"
"""Before a column's predicate, it names the one that has only the column's filled cells."""
LINK = f"{HIDDEN}atom"
SETTLED = f"{HIDDEN}settled"
MARKERS = {"k": f"{HIDDEN}k", "m": f"{HIDDEN}m"}
OTHER = "other"
"""In an open domain, the value unlike all that are named."""
OWN_OTHER = f"{HIDDEN}other"
"""The symbol `other` in an xlog file. It is text like any, and not what a blank may hold."""

IDENTIFIER = r"_*[a-z][A-Za-z0-9_']*"


class Signature(NamedTuple):
    """A predicate, as in `p/2`."""

    name: str
    """With a leading `-` if classically negated."""
    arity: int

    def __str__(self) -> str:
        return f"{self.name}/{self.arity}"


@dataclass(unsafe_hash=True, slots=True)
class Constant:
    """A number, a string, or if `bare` a name. It stands in a rule, or for what a cell holds."""

    value: int | Fraction | str
    bare: bool = False
    is_decimal: bool = False
    """Whether it is a number that was written with a point. 3.0 has the value 3."""


MISSING = Constant("missing", bare=True)
"""What a blank is, in a table with no key."""


def is_wide(value: object) -> bool:
    """Whether it is an integer that clingo's 32 bits cannot hold."""
    return isinstance(value, int) and not -(2**31) <= value < 2**31


def atom_text(name: str, arguments: list[str]) -> str:
    return f"{name}({','.join(arguments)})" if arguments else name


def bridge_name(modality: str, predicate: str, late: bool) -> str:
    """Also turns an atom of the predicate into that of its bridge."""
    sign = "n" if predicate.startswith("-") else "p"
    return f"{MARKERS[modality]}{sign}{'late' if late else ''}_{predicate.removeprefix('-')}"


def bridged_atom(bridge: str) -> tuple[str, str] | None:
    """The modality and the atom behind a name that `bridge_name` gave."""
    found = re.match(rf"{HIDDEN}([km])([np])(?:late)?_", bridge)
    return found and (found[1], "-" * (found[2] == "n") + bridge[found.end() :])


def integer_term(value: int) -> str:
    return f'{WIDE_INTEGER}("{value}")' if is_wide(value) else str(value)


def variables(count: int) -> list[str]:
    return [f"V{number}" for number in range(count)]


def quoted(text: str) -> str:
    """As a string in clingo's language."""
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
