"""Matches a term against a value, which binds its variables. Simple arithmetic is undone."""

from typing import Any

from ..engine.core.names import Constant
from ..engine.language.arithmetic import EXACT_QUOTIENT, UndefinedError
from ..engine.language.tree import Function, Operation, Term, Variable, variables_in
from ..engine.language.values import Atom, Binding, Value, compute, evaluate
from .conditions import is_pending
from .errors import CannotExplainError


def fits(atom: Atom, call: Atom) -> bool:
    """Whether the atom has each argument that the call gives. None there stands for any."""
    return all(given is None or given == got for given, got in zip(call, atom, strict=True))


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


def match(
    term: Term, value: Any, binding: dict[str, Value], undoing: bool = True, narrows: bool = False
) -> bool:
    """Extends the binding. A value of None, and arithmetic that stays open, match anything.

    If it only `narrows` a search, a variable that might hold a decimal is left unbound.
    """
    if value is None:
        return True
    if isinstance(term, Variable):
        return binding.setdefault(term.name, value) == value
    if isinstance(term, Function):
        if not isinstance(value, tuple) or (value[0], len(value) - 1) != term.signature:
            return False
        arguments = term.plain_first
        return all(match(inner, value[at], binding, undoing, narrows) for at, inner in arguments)
    if not isinstance(term, Operation):
        return isinstance(term, Constant) and evaluate(term) == value
    try:
        if variables_in(term) <= binding.keys():
            return evaluate(term, binding) == value
        if (side := _unknown_side(term, binding) if undoing else None) is None:
            return True
        if (operand := _undone(term, side, value, binding)) is None:
            return narrows
        return match(term.arguments[side], operand, binding, undoing, narrows)
    except (UndefinedError, OverflowError):
        return False


def _undone(term: Operation, side: int, result: Value, binding: Binding) -> Value | None:
    """Returns None where no one value, or between integers no integer, gives the result."""
    if len(term.arguments) == 1:
        return compute("-", result)
    other = evaluate(term.arguments[1 - side], binding)
    if term.sign == "+":
        return compute("-", result, other)
    if term.sign == "-":
        return compute("-", other, result) if side else compute("+", result, other)
    if is_pending((result, other)):
        raise CannotExplainError("a rule below it binds a variable by a product that has a blank")
    if not other or (isinstance(other, int) and isinstance(result, int) and result % other):
        return None
    return compute(EXACT_QUOTIENT, result, other)
