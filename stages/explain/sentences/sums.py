"""Writes an expression as a firm part plus multiples of unknowns, so that it can be solved."""

from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from ...engine.core.numbers import days_of
from ...engine.language.arithmetic import EXACT_QUOTIENT
from .expressions import (
    SUM,
    Expression,
    Named,
    Operation,
    Said,
    Value,
    is_firm,
    is_moment,
    operation,
)


class Sum(NamedTuple):
    """`terms` has a firm weight for each unknown, and for each formula that is no sum."""

    constant: Value
    terms: Mapping[Value, Value]

    def times(self, factor: Value) -> "Sum":
        terms = {term: times(weight, factor) for term, weight in self.terms.items()}
        return Sum(times(self.constant, factor), terms)

    def plus(self, *others: "Sum") -> "Sum":
        terms = dict(self.terms)
        for term, weight in (pair for other in others for pair in other.terms.items()):
            terms[term] = added(terms.get(term, 0), weight)
        return Sum(added(self.constant, *(other.constant for other in others)), terms)


def added(*values: Value) -> Value:
    constant: Value = 0
    open_values: list[Value] = []
    for value in values:
        if isinstance(value, Expression):
            open_values.append(value)
        elif isinstance(value, int) and isinstance(constant, int):
            constant += value
        else:
            constant = operation("+", constant, value)
    operands = open_values + [constant] * (constant != 0 or not open_values)
    return Operation(SUM, *operands) if operands[1:] else operands[0]


def times(first: Value, second: Value) -> Value:
    if first == 0 or second == 0:
        return 0
    return second if first == 1 else first if second == 1 else operation("*", second, first)


def divided(top: Value, bottom: Value) -> Value:
    return times(top, bottom) if bottom in (1, -1) else operation(EXACT_QUOTIENT, top, bottom)


def as_sum(value: Value) -> Sum:
    if isinstance(value, str):
        return Sum(days_of(value) or 0, {})
    if is_firm(value):
        return Sum(value, {})
    if isinstance(value, Named):
        inner = as_sum(value.value)
        is_formula = any(isinstance(term, Operation | Named) for term in inner.terms)
        return Sum(0, {value: 1}) if is_formula else inner
    if not isinstance(value, Operation):
        return Sum(0, {value: 1})
    first, last = value.operands[0], value.operands[-1]
    match value.sign:
        case "+" | "sum":
            return Sum(0, {}).plus(*map(as_sum, value.operands))
        case "-":
            return as_sum(first if value.operands[1:] else 0).plus(as_sum(last).times(-1))
        case "*" if is_firm(first):
            return as_sum(last).times(first)
        case "*" if is_firm(last):
            return as_sum(first).times(last)
        case "/." if is_firm(last):
            return as_sum(first).times(divided(1, last))
    return Sum(0, {value: 1})


def subject_of(terms: Mapping[Value, Value]) -> tuple[Value, Value]:
    """Returns these terms as a simple sum, and the factor that was taken out of it."""
    (first, factor), *others = terms.items()
    if not others:
        return first, factor
    weights = [weight for weight in terms.values() if isinstance(weight, int | Fraction)]
    if len(weights) < len(terms):
        # A weight such as one over a count is given as its number.
        terms = {t: Said(w) if isinstance(w, Operation) else w for t, w in terms.items()}
        factor = 1
    else:
        balance = sum(1 if weight > 0 else -1 for weight in weights) or weights[0]
        size = abs(weights[0]) if len(set(map(abs, weights))) == 1 else 1
        factor = size if balance > 0 else -size
    scaled = {term: divided(weight, factor) for term, weight in terms.items()}
    in_order = sorted(scaled, key=lambda term: is_negative(scaled[term]))
    subject = Operation(SUM, *(times(term, scaled[term]) for term in in_order))
    subject.is_moment = added(*(scaled[term] for term in scaled if is_moment(term))) == 1
    return subject, factor


def is_negative(weight: Value) -> bool:
    return isinstance(weight, int | Fraction) and weight < 0
