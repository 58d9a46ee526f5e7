"""Parses the terms and atoms of the `.lp` language, and holds all front ends to their limits."""

import functools
import re
import sys
from collections.abc import Iterable
from fractions import Fraction

from ..core.names import Constant
from ..core.numbers import days_of, simplest
from .arithmetic import FUNCTIONS
from .places import Place, RuleFile
from .tokens import BARE_DATE, NAME, NUMBER, TEXT, VARIABLE, Tokens
from .tree import Function, Operation, Pool, Term, Variable
from .values import opposite

MOST_DEPTH = 1000
"""clingo follows a term by recursion, and a much deeper one would overrun its stack."""

_SHALLOW, _FRAMES_PER_LEVEL = 50, 12
_MOST_DIGITS = 100
_STRENGTHS = {"..": 1, "^": 2, "?": 3, "&": 4, "+": 5, "-": 5, "*": 6, "/": 6, "\\": 6, "**": 7}
_SMALL_NUMBERS = re.compile(r"\((?>(?:0|[1-9][0-9]{0,8})(?:,(?!\))|(?=\))))++\)")
_EXTREMES = {"#inf": "#inf", "#infimum": "#inf", "#sup": "#sup", "#supremum": "#sup"}


class TermParser(Tokens):
    """Each method reads one piece of the grammar. `depth` counts the levels around it."""

    operators = 0
    """How many the statement has had so far."""

    def term(self, depth: int = 0, weakest: int = 1, left: Term | None = None) -> Term:
        """Takes the operators that bind at least as strongly as `weakest`."""
        start = left.offset if isinstance(left, Function | Operation) else self.start
        left = left or self.operand(depth)
        while (strength := _STRENGTHS.get(sign := self.token, 0)) >= weakest:
            # What `/` and `**` mean depends on their operands, so a message may point at one.
            offset = self.start if sign in ("/", "**") else start
            self.advance()
            self.operators += 1
            self.file.has_arithmetic = True
            # `**` groups to the right, and the others to the left.
            right = self.term(depth + 1, strength + (sign != "**"))
            left = Operation(sign, (left, right), offset)
        return left

    def operand(self, depth: int) -> Term:
        kind, token, start = self.kind, self.token, self.start
        if depth > _SHALLOW:
            _allow_depth(depth, self.file.at(start))
        if kind == NUMBER:
            return self.number(1)
        if kind == BARE_DATE:
            self.advance()
            return date(token, self.file.at(start))
        if token == "@":
            return self._built_in(depth)
        if kind > TEXT and token not in ("-", "~", "|", "(", *_EXTREMES):
            raise self.unexpected()
        self.advance()
        if kind == VARIABLE:
            return Variable(token, start)
        if kind == NAME:
            arguments = self.arguments(depth) if self.token == "(" else ()
            return Function(token, arguments, start) if arguments else Constant(token, bare=True)
        if kind == TEXT:
            return Constant(re.sub(r"\\(.)", _unescaped, token[1:-1]))
        if token == "-":
            return self.negation(start, depth)
        if token == "~":
            return Operation("~", (self.operand(depth + 1),), start)
        if token in _EXTREMES:
            return Constant(_EXTREMES[token], bare=True)
        choices = []
        while not choices or self.take(";"):
            choices.append(self.term(depth + 1) if token == "|" else self._tuple(start, depth + 1))
        self.expect("|" if token == "|" else ")")
        inside = Pool(tuple((choice,) for choice in choices)) if choices[1:] else choices[0]
        return Operation("|", (inside,), start) if token == "|" else inside

    def negation(self, start: int, depth: int) -> Term:
        """What follows a minus sign that stood at `start`."""
        if self.kind == NUMBER:
            return self.number(-1)
        return negated(self.operand(depth + 1), start)

    def number(self, sign: int) -> Constant:
        found = number("-" * (sign < 0) + self.token, self.file, self.start)
        self.advance()
        return found

    def _built_in(self, depth: int) -> Term:
        start = self.start
        self.advance()
        sign = f"@{self.token}"
        _require_built_in(sign, self.file.at(start))
        self.advance()
        self.expect("(")
        operands = self.terms(depth + 1)
        self.expect(")")
        self.operators += len(operands)
        return built_in(sign, operands, self.file.at(start))

    def arguments(self, depth: int) -> tuple[Term, ...]:
        if stretch := self.skip(_SMALL_NUMBERS):  # as in most atoms of a generated program
            numbers = list(map(int, self.file.text[stretch.start + 1 : stretch.end - 1].split(",")))
            self.file.words.update(numbers)
            return tuple(map(Constant, numbers))
        self.expect("(")
        lists = []
        while not lists or self.take(";"):
            lists.append(() if self.token in (")", ";") else self.terms(depth + 1))
        self.expect(")")
        return (Pool(tuple(lists)),) if lists[1:] else lists[0]

    def terms(self, depth: int) -> tuple[Term, ...]:
        terms = [self.term(depth)]
        while self.take(","):
            terms.append(self.term(depth))
        return tuple(terms)

    def atom(self, start: int, sign: str) -> Function:
        """The rest of an atom, after its sign if it has one."""
        if self.kind != NAME:
            raise self.unexpected()
        name = self.token
        self.advance()
        return Function(sign + name, self.arguments(0) if self.token == "(" else (), start)

    def _tuple(self, start: int, depth: int) -> Term:
        """`(1)` is just 1. A tuple of one term needs a comma."""
        terms, has_comma = [], self.take(",")
        while self.token not in (")", ";") and has_comma == bool(terms):
            terms.append(self.term(depth))
            has_comma = self.take(",")
        return terms[0] if len(terms) == 1 and not has_comma else Function("", tuple(terms), start)


def _unescaped(escape: re.Match[str]) -> str:
    return "\n" if escape[1] == "n" else escape[1]


def negated(term: Term, offset: int) -> Term:
    if isinstance(term, Function):
        return Function(opposite(term.name), term.arguments, offset)
    if isinstance(term, Constant) and not isinstance(term.value, str) and term.value > -(2**63):
        return Constant(-term.value, is_decimal=term.is_decimal)
    return Operation("-", (term,), offset)


def _require_built_in(sign: str, place: Place) -> None:
    if sign not in FUNCTIONS:
        raise place.error(
            f"external functions are never run. Only {', '.join(FUNCTIONS)} are built in. "
            "Compute this in a `sql` stage."
        )


def built_in(sign: str, operands: tuple[Term, ...], place: Place) -> Term:
    """Returns a call, with the number of operands that the function has in the tree."""
    _require_built_in(sign, place)
    place.file.has_decimals = place.file.has_arithmetic = True
    if sign in ("@min", "@max"):
        if not operands[1:]:
            raise place.error(f"{sign} takes two values or more. Over a group, use #{sign[1:]}.")
        return functools.reduce(lambda *pair: Operation(sign, pair, place.offset), operands)
    if sign == "@round" and len(operands) == 1:
        operands += (Constant(0),)
    if len(operands) != FUNCTIONS[sign]:
        places = ", and perhaps a number of places" * (sign == "@round")
        raise place.error(f"{sign} takes one value{places}. Remove the others.")
    return Operation(sign, operands, place.offset)


def date(text: str, place: Place) -> Constant:
    if days_of(text) is None:
        raise place.error(
            f"{text} is not a date. Write a day that exists as year-month-day, as in 2026-01-31. "
            "For a subtraction, put spaces around the minus signs."
        )
    return Constant(text)


def number(text: str, file: RuleFile, offset: int) -> Constant:
    if len(text) > _MOST_DIGITS:
        raise file.at(offset).error(
            f"this number is out of range: it has over {_MOST_DIGITS} digits. Shorten it."
        )
    if "." not in text:
        return integer(int(text, 0), file, offset)
    file.has_decimals, value = True, simplest(Fraction(text))
    integer(int(value), file, offset)
    return Constant(value, is_decimal=True)


def integer(value: int, file: RuleFile, offset: int) -> Constant:
    if not -(2**63) <= value < 2**63:
        raise file.at(offset).error(
            f"{value} is out of range: integers have 64 bits. Use larger units; write an id in "
            "quotes, and give its column `type: text`."
        )
    file.words.add(value)
    return Constant(value)


def require_shallow(terms: Iterable[Term], place: Place) -> None:
    """Refuses a term that is too deep. A long sum is deep too, though no parser recurses on it."""
    level, depth = list(terms), -1
    while level:
        _allow_depth(depth := depth + 1, place)
        pools = (term.alternatives for term in level if isinstance(term, Pool))
        lists = [term.arguments for term in level if isinstance(term, Function | Operation)]
        level = [term for terms in (*lists, *sum(pools, ())) for term in terms]


def _allow_depth(depth: int, place: Place) -> None:
    if depth > MOST_DEPTH:
        raise place.error(
            f"this term is nested too deeply: the limit is {MOST_DEPTH:,} levels of brackets "
            "and operators. Split it over several rules."
        )
    # Our own passes over the tree recurse too.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 400 + _FRAMES_PER_LEVEL * depth))
