"""Grounds one comparison: finds the values that it binds, or what it says of those it is given."""

from collections.abc import Iterator

from ..engine.core.formulas import Formula
from ..engine.language.tree import Comparison, variables_in
from ..engine.language.values import Binding, Value, all_of, compute, evaluate, quantity_of
from .conditions import compared, is_pending
from .errors import CannotExplainError
from .ground import GroundLiteral, outcome_of
from .linear import linear
from .matching import match


def solutions(equation: Comparison, binding: Binding) -> Iterator[Binding]:
    """Yields the bindings under which an equation with unbound variables holds."""
    if interval := equation.range:
        unknown, (low, high) = interval[0], (evaluate(end, binding) for end in interval[1:])
        if is_pending((low, high)):
            raise CannotExplainError("an interval below it ends at a blank")
        values = range(low, high + 1) if isinstance(low, int) and isinstance(high, int) else ()
    else:
        known, unknown = sorted(equation.terms, key=lambda t: not variables_in(t) <= binding.keys())
        values = [evaluate(known, binding)]
    for value in values:
        if match(unknown, value, extended := dict(binding)):
            yield extended


def outcome_under(comparison: Comparison, binding: Binding) -> GroundLiteral | bool:
    """Returns whether it holds, or the literal that says so if that depends on a blank."""
    if interval := comparison.range:
        member, low, high = (evaluate(term, binding) for term in interval)
        tests = [*map(_is_whole, (member, low, high))]
        tests += [compared(low, "<=", member), compared(member, "<=", high)] if all(tests) else []
    else:
        values = [evaluate(term, binding) for term in comparison.terms]
        tests = map(compared, values, comparison.relations, values[1:])
    test = all_of(*tests)
    return (
        test != comparison.negated
        if isinstance(test, bool)
        else outcome_of(test, int(comparison.negated))
    )


def _is_whole(value: Value) -> bool | Formula:
    if isinstance(value, str) or (quantity := quantity_of(value)) is None:
        return False
    form = linear(quantity)
    numbers = (form.constant, *form.weights.values())
    if (
        form.is_pure
        and all(blank.is_whole for blank in form.weights)
        and all(n.denominator == 1 for n in numbers)
    ):
        return True
    return compared(compute("@round", value, 0), "=", value)
