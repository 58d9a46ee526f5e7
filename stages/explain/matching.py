"""Matches a term against a value, which binds its variables. Simple arithmetic is undone."""

from typing import Any

from ..engine.core.names import Constant
from ..engine.language.tree import Function, Operation, Term, Variable, variables_in
from ..engine.language.values import Atom, Binding, UndefinedError, Value, compute, evaluate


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


def match(term: Term, value: Any, binding: dict[str, Value], undoing: bool = True) -> bool:
    """Extends the binding. A value of None, and arithmetic that stays open, match anything."""
    if value is None:
        return True
    if isinstance(term, Variable):
        return binding.setdefault(term.name, value) == value
    if isinstance(term, Function):
        if not isinstance(value, tuple) or (value[0], len(value) - 1) != term.signature:
            return False
        return all(match(inner, value[at], binding, undoing) for at, inner in term.plain_first)
    if not isinstance(term, Operation):
        return isinstance(term, Constant) and evaluate(term) == value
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
        return compute("-", result)
    other = evaluate(term.arguments[1 - side], binding)
    if not isinstance(other, int) or not isinstance(result, int):
        raise UndefinedError
    if term.sign == "*":
        if not other or result % other:
            raise UndefinedError
        return result // other
    return result - other if term.sign == "+" else other - result if side else result + other
