"""Terms as clingo evaluates, orders and spells them, but with integers of any width."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

from ..engine.core.names import OTHER, Signature, quoted
from ..engine.language.xlog.declarations import OWN_OTHER

Atom = tuple[Any, ...]
"""A name, with a leading `-` if classically negated, and then the arguments."""
Value = int | str | Atom
Binding = Mapping[str, Value]

UNBOUND: Binding = {}
LEAST: Atom = ("#inf",)
GREATEST: Atom = ("#sup",)


class UndefinedError(Exception):
    """Arithmetic has no value, which drops the rule's instance."""


class Variable:
    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name
        """After a `#` comes what tells it from others that are written alike."""


class Function:
    __slots__ = ("arguments", "computes", "name", "plain_first", "signature")

    def __init__(self, name: str, arguments: "tuple[Term, ...]") -> None:
        self.name = name
        self.arguments = arguments
        self.signature = Signature(name, len(arguments))
        self.computes = any(map(_computes, arguments))
        self.plain_first = sorted(enumerate(arguments, 1), key=lambda pair: _computes(pair[1]))
        """The arguments, by their places in an atom. Arithmetic may need the others' variables."""


class Operation:
    __slots__ = ("arguments", "sign")

    def __init__(self, sign: str, arguments: "tuple[Term, ...]") -> None:
        self.sign = sign
        self.arguments = arguments


Term = Value | Variable | Function | Operation


def _quotient(left: int, right: int) -> int:
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _power(base: int, exponent: int) -> int:
    if (exponent < 0 and not base) or (abs(base) > 1 and exponent > 64):
        raise UndefinedError
    return 0 if exponent < 0 else base**exponent


_UNARY: dict[str, Callable[[int], int]] = {"-": operator.neg, "~": operator.invert, "|": abs}
_BINARY: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "\\": lambda left, right: left - right * _quotient(left, right),
    "**": _power,
    "&": operator.and_,
    "?": operator.or_,
    "^": operator.xor,
}
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    ">": operator.gt,
    "<": operator.lt,
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "=": operator.eq,
}
MIRRORED = {">": "<", "<": ">", "<=": ">=", ">=": "<=", "!=": "!=", "=": "="}


def signature_of(atom: Atom) -> Signature:
    return Signature(atom[0], len(atom) - 1)


def opposite(name: str) -> str:
    return name[1:] if name.startswith("-") else f"-{name}"


def evaluate(term: Term, binding: Binding) -> Any:
    if isinstance(term, Variable):
        return binding[term.name]
    if isinstance(term, Function):
        return (term.name, *[evaluate(argument, binding) for argument in term.arguments])
    if not isinstance(term, Operation):
        return term
    values = [evaluate(argument, binding) for argument in term.arguments]
    if len(values) == 1 and term.sign == "-" and isinstance(values[0], tuple):
        return (opposite(values[0][0]), *values[0][1:])
    if not all(isinstance(value, int) for value in values):
        raise UndefinedError
    try:
        return _UNARY[term.sign](*values) if len(values) == 1 else _BINARY[term.sign](*values)
    except ZeroDivisionError:
        raise UndefinedError from None


def variables_in(*terms: Term) -> set[str]:
    names = set()
    for term in terms:
        if isinstance(term, Variable):
            names.add(term.name)
        elif isinstance(term, Function | Operation):
            names |= variables_in(*term.arguments)
    return names


def _unknown_side(term: Operation, bound: Any) -> int | None:
    """The one operand that has unbound variables, if the operation can be undone."""
    sides = [n for n, side in enumerate(term.arguments) if not variables_in(side) <= set(bound)]
    return sides[0] if len(sides) == 1 and term.sign in "+-*" else None


def bindable(term: Term, bound: set[str], undoing: bool = True) -> set[str]:
    """`bound`, and the variables that `match` adds to it."""
    if isinstance(term, Variable):
        return bound | {term.name}
    if isinstance(term, Function):
        for _, argument in term.plain_first:
            bound = bindable(argument, bound, undoing)
    elif isinstance(term, Operation) and undoing:
        side = _unknown_side(term, bound)
        return bound if side is None else bindable(term.arguments[side], bound)
    return bound


def _computes(term: Term) -> bool:
    return isinstance(term, Operation) or (isinstance(term, Function) and term.computes)


def match(term: Term, value: Any, binding: dict[str, Value], undoing: bool = True) -> bool:
    """Extends the binding. A value of None, and arithmetic that stays open, match anything."""
    if value is None:
        return True
    if isinstance(term, Variable):
        return binding.setdefault(term.name, value) == value
    if isinstance(term, Function):
        if not isinstance(value, tuple) or (value[0], len(value) - 1) != term.signature:
            return False
        return all(match(one, value[n], binding, undoing) for n, one in term.plain_first)
    if not isinstance(term, Operation):
        return term == value
    try:
        if variables_in(term) <= binding.keys():
            return evaluate(term, binding) == value
        side = _unknown_side(term, binding) if undoing else None
        return side is None or match(
            term.arguments[side], _undone(term, side, value, binding), binding
        )
    except UndefinedError:
        return False


def _undone(term: Operation, side: int, result: Value, binding: Binding) -> Value:
    if len(term.arguments) == 1:
        return evaluate(Operation("-", (result,)), binding)
    other = evaluate(term.arguments[1 - side], binding)
    if not isinstance(other, int) or not isinstance(result, int):
        raise UndefinedError
    if term.sign == "*":
        if not other or result % other:
            raise UndefinedError
        return result // other
    return result - other if term.sign == "+" else other - result if side else result + other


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


def spell(term: Term, binding: Binding = UNBOUND, nested: bool = False) -> str:
    """Bound variables give way to their values, and arithmetic stays as it was written."""
    if isinstance(term, Variable):
        is_bound = term.name in binding
        return spell(binding[term.name]) if is_bound else term.name.partition("#")[0]
    if isinstance(term, Operation):
        sides = [spell(side, binding, nested=True) for side in term.arguments]
        if len(sides) == 1:
            return f"|{sides[0]}|" if term.sign == "|" else term.sign + sides[0]
        return f"({term.sign.join(sides)})" if nested else term.sign.join(sides)
    if isinstance(term, int | str):
        return str(term) if isinstance(term, int) else quoted(term)
    name, *arguments = (term.name, *term.arguments) if isinstance(term, Function) else term
    inside = ",".join(spell(argument, binding) for argument in arguments)
    if name in ("", "-"):
        return f"{name}({inside}{',' * (len(arguments) == 1)})"
    return f"{name}({inside})" if arguments else OTHER if name == OWN_OTHER else name
