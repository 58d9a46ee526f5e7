"""What terms mean: their values, arithmetic, order and spelling.

All of it is as in clingo, but that integers have any width.
"""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from ..core.names import OTHER, OWN_OTHER, Constant, Signature, quoted
from .tree import Function, Operation, Pool, Term, Variable

Atom = tuple[Any, ...]
"""A name, with a leading `-` if classically negated, and then the arguments."""
Value = int | str | Atom
Binding = Mapping[str, Value]

UNBOUND: Binding = {}
LEAST: Atom = ("#inf",)
GREATEST: Atom = ("#sup",)


class UndefinedError(Exception):
    """Arithmetic has no value, which drops the rule's instance."""


class HugePowerError(UndefinedError):
    """A power is too large to be worth working out."""


def _quotient(left: Any, right: Any) -> Any:
    """Rounds towards zero."""
    return left // right + ((left % right != 0) & ((left < 0) != (right < 0)))


ARITHMETIC: dict[tuple[str, int], Callable[..., Any]] = {
    ("-", 1): operator.neg,
    ("~", 1): operator.invert,
    ("|", 1): abs,
    ("+", 2): operator.add,
    ("-", 2): operator.sub,
    ("*", 2): operator.mul,
    ("/", 2): _quotient,
    ("\\", 2): lambda left, right: left - right * _quotient(left, right),
    ("**", 2): lambda base, exponent: (exponent >= 0) * base ** (exponent * (exponent >= 0)),
    ("&", 2): operator.and_,
    ("?", 2): operator.or_,
    ("^", 2): operator.xor,
}
"""By sign and number of operands. Each takes integers, or whole NumPy arrays of them."""
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    ">": operator.gt,
    "<": operator.lt,
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "=": operator.eq,
}


def signature_of(atom: Atom) -> Signature:
    return Signature(atom[0], len(atom) - 1)


def opposite(name: str) -> str:
    return name[1:] if name.startswith("-") else f"-{name}"


def evaluate(term: Term, binding: Binding = UNBOUND) -> Any:
    """The value of a term with no pool or interval. Raises UndefinedError if it has none."""
    if isinstance(term, Variable):
        return binding[term.name]
    if isinstance(term, Constant):
        return (term.value,) if term.bare else term.value
    assert isinstance(term, Function | Operation)
    values = [evaluate(argument, binding) for argument in term.arguments]
    return (term.name, *values) if isinstance(term, Function) else compute(term.sign, *values)


def compute(sign: str, *values: Any) -> Value:
    if len(values) == 1 and sign == "-" and isinstance(values[0], tuple):
        return (opposite(values[0][0]), *values[0][1:])
    if not all(isinstance(value, int) for value in values):
        raise UndefinedError
    first, last = values[0], values[-1]
    if (sign in ("/", "\\") and not last) or (sign == "**" and last < 0 and not first):
        raise UndefinedError
    if sign == "**" and abs(first) > 1 and last > 64:
        raise HugePowerError
    return ARITHMETIC[sign, len(values)](*values)


def term_of(value: Value) -> Term:
    """The term that is written as this value."""
    if not isinstance(value, tuple):
        return Constant(value)
    name, *arguments = value
    if arguments or name in ("", "-"):
        return Function(name, tuple(map(term_of, arguments)))
    return Constant(name, bare=True)


def rank(value: Value) -> tuple[Any, ...]:
    """A key for clingo's order: numbers, then constants, strings and compound terms."""
    if isinstance(value, int):
        return (1, value)
    if isinstance(value, str):
        return (3, value)
    if value in (LEAST, GREATEST):
        return (0 if value == LEAST else 5,)
    name = value[0]
    return (4 if value[1:] else 2, name[:1] == "-", len(value), name, *map(rank, value[1:]))


def compare(left: Value, relation: str, right: Value) -> bool:
    if relation in "!=" or (isinstance(left, int) and isinstance(right, int)):
        return COMPARISONS[relation](left, right)
    return COMPARISONS[relation](rank(left), rank(right))


def spell(term: Term | Value, binding: Binding = UNBOUND, nested: bool = False) -> str:
    """Writes a term for people. Bound variables give way to their values, and arithmetic stays."""
    if isinstance(term, Variable):
        is_bound = term.name in binding
        return spell(binding[term.name]) if is_bound else term.name.partition("#")[0]
    if isinstance(term, Operation):
        sides = [spell(side, binding, nested=term.sign != "..") for side in term.arguments]
        if len(sides) == 1:
            return f"|{sides[0]}|" if term.sign == "|" else term.sign + sides[0]
        return f"({term.sign.join(sides)})" if nested else term.sign.join(sides)
    if isinstance(term, Constant):
        return spell(evaluate(term))
    if isinstance(term, int | str):
        return str(term) if isinstance(term, int) else quoted(term)
    assert not isinstance(term, Pool)
    name, *arguments = (term.name, *term.arguments) if isinstance(term, Function) else term
    inside = ",".join(spell(argument, binding) for argument in arguments)
    if name in ("", "-"):
        return f"{name}({inside}{',' * (len(arguments) == 1)})"
    return f"{name}({inside})" if arguments else OTHER if name == OWN_OTHER else str(name)
