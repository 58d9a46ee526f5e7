"""Brings each comparison with a number into the form `quantity < number`, or with `<=`.

The tests of one quantity then imply each other in order, which clingo can be told beforehand.
Otherwise one blank limit that meets a thousand incomes would take z3 a question for each pair.
"""

from fractions import Fraction

from .arithmetic import QUOTIENT, Number
from .formulas import Formula, Open, Truth, Unknown, all_of, negation

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "=", "!=": "!="}


def is_threshold(test: Formula) -> bool:
    return test.sign in ("<", "<=") and isinstance(test.operands[1], Number)


def in_thresholds(test: Formula) -> Truth:
    """Returns the same truth. It is the test itself if that needs no change."""
    (quantity, limit), relation = test.operands, test.sign
    if isinstance(quantity, Number):
        quantity, relation, limit = limit, _MIRRORED[relation], quantity
    if not isinstance(limit, Number):
        return test
    while step := _peeled(quantity):
        quantity, factor, offset = step
        relation, limit = relation if factor > 0 else _MIRRORED[relation], (limit - offset) / factor
    limit = limit if limit.denominator > 1 else limit.numerator
    below, at_most = (_threshold(quantity, sign, limit) for sign in ("<", "<="))
    is_equal = all_of([at_most, negation(below)])
    if relation in ("<", "<=", "="):
        return {"<": below, "<=": at_most, "=": is_equal}[relation]
    opposite = {">": at_most, ">=": below, "!=": is_equal}[relation]
    is_defined = isinstance(quantity, Unknown) or Formula("=", (quantity, quantity))
    return all_of([is_defined, negation(opposite)])


def _threshold(quantity: Open, sign: str, limit: Number) -> Truth:
    if isinstance(quantity, Unknown):
        low, high, *_ = quantity.range
        if (low is not None and limit < low) or (high is not None and high < limit):
            return high is not None and high < limit
    return Formula(sign, (quantity, limit))


def _peeled(quantity: Open) -> tuple[Open, Fraction, Number] | None:
    """Returns a simpler quantity, and the factor and the offset that give this one from it."""
    if not isinstance(quantity, Formula) or len(quantity.operands) != 2:
        return None
    sign, (first, last) = quantity.sign, quantity.operands
    if isinstance(first, Number) == isinstance(last, Number):
        return None
    inner, number = (last, first) if isinstance(first, Number) else (first, last)
    if sign == "+":
        return inner, Fraction(1), number
    if sign == "-":
        return (inner, Fraction(1), -number) if inner is first else (inner, Fraction(-1), number)
    if sign == "*" and number:
        return inner, Fraction(number), 0
    is_divided = sign == QUOTIENT and inner is first and number
    return (inner, 1 / Fraction(number), 0) if is_divided else None
