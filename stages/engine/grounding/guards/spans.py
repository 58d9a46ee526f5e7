"""Bounds the values of a term, given bounds on its variables."""

import functools
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import NamedTuple

from ...core.names import Constant
from ...language.arithmetic import ARITHMETIC, UndefinedError, calculate
from ...language.constants import is_foreign
from ...language.tree import Function, Operation, Term, Variable, subterms

NARROW = 2**31 - 2
"""The largest integer that is left to clingo. At the very ends of 32 bits it can crash or hang."""
ENDLESS = 2**64
"""A bound that is this far out stands for no bound."""


class Span(NamedTuple):
    """Covers a set of values: their integers, also those inside compound terms, lie in a range."""

    low: int
    high: int
    has_text: bool = False
    """Whether a value can be a constant, a string or a compound term."""
    depth: int = 0
    """How deeply compound terms can be nested."""
    is_exact: bool = False
    """Whether a value can be, or hold, a decimal or a formula."""

    @property
    def fits(self) -> bool:
        """Whether clingo can compute with all these values, and order them."""
        return self.low >= -NARROW and self.high <= NARROW and not self.is_exact

    @property
    def size(self) -> int:
        return max(-self.low, self.high, 0)

    def joined(self, other: "Span") -> "Span":
        return Span(min(self.low, other.low), *map(max, self[1:], other[1:]))  # pyright: ignore

    def met(self, other: "Span") -> "Span":
        """Covers the values that are in both."""
        both = Span(max(self.low, other.low), *map(min, self[1:], other[1:]))  # pyright: ignore
        return both if both.low <= both.high else Span(*EMPTY[:2], *both[2:])


EMPTY = Span(ENDLESS, -ENDLESS)
TEXT = EMPTY._replace(has_text=True)
WIDE = Span(-ENDLESS, ENDLESS)
EXACT = Span(-ENDLESS, ENDLESS, has_text=True, is_exact=True)

Spans = Mapping[str, Span]
"""Of each variable."""


def between(low: int, high: int) -> Span:
    if low > high:
        return EMPTY
    return Span(max(min(low, ENDLESS - 1), -ENDLESS), min(max(high, 1 - ENDLESS), ENDLESS))


def hull(spans: Iterable[Span]) -> Span:
    return functools.reduce(Span.joined, spans, EMPTY)


def span_of(term: Term, variables: Spans, seen: list[Span] | None = None) -> Span:
    """`seen` gets the span of each operand and each result on the way."""
    if isinstance(term, Variable):
        return variables.get(term.name, WIDE)
    if isinstance(term, Constant):
        if isinstance(term.value, int):
            return Span(term.value, term.value)
        return EXACT if isinstance(term.value, Fraction) else TEXT
    assert isinstance(term, Function | Operation)
    spans = [span_of(argument, variables, seen) for argument in term.arguments]
    if isinstance(term, Function):
        inside = hull(spans)
        return inside._replace(has_text=True, depth=inside.depth + 1)
    has_date = any(map(_is_date, term.arguments))
    result = EXACT if has_date else _result(term.sign, *spans)
    if seen is not None:
        seen += (*spans, result)
    return result


def _is_date(term: Term) -> bool:
    return isinstance(term, Constant) and isinstance(term.value, str) and is_foreign(term)


def _result(sign: str, *operands: Span) -> Span:
    first, last = operands[0], operands[-1]
    if sign == "-" and len(operands) == 1:
        negated = first._replace(low=-first.high, high=-first.low)
        return negated.joined(first) if first.depth else negated  # `-f(1)` keeps its 1
    is_clingos = sign == ".." or (sign, len(operands)) in ARITHMETIC
    if first.is_exact or last.is_exact or not is_clingos:
        return EXACT
    if first.low > first.high or last.low > last.high:
        return EMPTY
    if sign == "\\":
        most = min(first.size, last.size)
        return between(-most * (first.low < 0), most * (first.high > 0))
    if max(first.size, last.size) >= ENDLESS:
        return WIDE
    match sign:
        case "..":
            return between(first.low, last.high)
        case "|":
            return between(0, first.size)
        case "/" if last.low <= 0:
            return between(-first.size * (min(first.low, last.low) < 0), first.size)
        case "**":
            most = max(first.size, 1) ** min(max(last.high, 0), 64)
            return between(-most * (first.low < 0), most)
        case "&" | "?" | "^":
            most = 1 << max(first.size, last.size).bit_length()
            return between(-most * (min(first.low, last.low) < 0), most - 1)
    # The others are monotone in each operand.
    operation = ARITHMETIC[sign, len(operands)]
    corners = [operation(*(a, b)[: len(operands)]) for a in first[:2] for b in last[:2]]
    return between(min(corners), max(corners))


class Linear(NamedTuple):
    """A sum of multiples of variables, and a constant."""

    factors: dict[str, int]
    constant: int

    def plus(self, other: "Linear", times: int) -> "Linear":
        factors = dict(self.factors)
        for name, factor in other.factors.items():
            factors[name] = factors.get(name, 0) + times * factor
        return Linear(factors, self.constant + times * other.constant)


_ZERO = Linear({}, 0)


def linear(term: Term) -> Linear | None:
    """Returns a term as a linear form over integers, if it is one."""
    if isinstance(term, Variable):
        return Linear({term.name: 1}, 0)
    if isinstance(term, Constant):
        return Linear({}, term.value) if isinstance(term.value, int) else None
    if not isinstance(term, Operation) or (term.sign, len(term.arguments)) not in ARITHMETIC:
        return None
    forms = [form for argument in term.arguments if (form := linear(argument))]
    if len(forms) < len(term.arguments):
        return None
    first, last = forms[0], forms[-1]
    if not first.factors and not last.factors:
        try:
            value = calculate(term.sign, *(form.constant for form in forms))
        except UndefinedError:
            return None
        return Linear({}, value) if isinstance(value, int) else None
    if term.sign in ("+", "-"):
        return (first if forms[1:] else _ZERO).plus(last, -1 if term.sign == "-" else 1)
    if term.sign == "*" and not (first.factors and last.factors):
        return _ZERO.plus(*((first, last.constant) if first.factors else (last, first.constant)))
    return None


def solvable(term: Operation) -> tuple[Variable, int, int] | None:
    """For a term such as `2*X+1`, through which clingo binds X: that variable, 2 and 1."""
    variables = [part for part in subterms([term]) if isinstance(part, Variable)]
    form = linear(term) if len(variables) == 1 else None
    factor = form and form.factors[variables[0].name]
    return (variables[0], factor, form.constant) if form and factor else None


def is_safe(term: Operation, variables: Spans) -> bool:
    """Whether clingo gets this arithmetic right, be it by computing it or by matching it."""
    seen: list[Span] = []
    span_of(term, variables, seen)
    if found := solvable(term):
        variable, factor, constant = found
        product = abs(factor) * max(span_of(variable, variables).size, 1)
        seen.append(between(0, product + abs(constant)))
    return all(span.fits for span in seen)
