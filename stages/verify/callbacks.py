"""Holds the functions that clingo calls while it grounds a rewritten program.

Each takes the number of a *site*, which says what to do, and then the values of its variables. An
empty list drops the instance. A truth that is still open gets a number N, and the rule has the
literal `not fails(N)`, which `conditions.py` gives its meaning after grounding.
"""

import functools
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import clingo
from clingo import Symbol

from ..engine.core.names import HIDDEN
from .arithmetic import QUOTIENT, Number, UndefinedError
from .fillings import Fillings
from .formulas import Formula, Open, Truth, all_of, negation
from .limits import CannotCheckError, TooLargeError
from .totals import Member, Total
from .values import Symbols, Value, compute, is_narrow, quantity_of

FAILS = f"{HIDDEN}fails"
# A recursion over a blank ends only if the comparisons that cannot hold are dropped.
_DEPTH_OF_A_RECURSION = 12


class Slot(NamedTuple):
    """Stands in an expression for one of the call's values."""

    position: int


class Step(NamedTuple):
    """An operation in an expression."""

    sign: str
    operands: tuple["Expression", ...]


Expression = Slot | Step | Number | str


class Calculation(NamedTuple):
    """The site of one term, or of a chain of comparisons."""

    terms: tuple[Expression, ...]
    relations: tuple[str, ...] = ()
    is_negated: bool = False
    narrow_rule: int | None = None
    """The number of its rule, if the rewriting took the result to fit 32 bits."""


class Gathering(NamedTuple):
    """The site of an aggregate, whose tuples are the atoms of the predicate `name`."""

    function: str
    name: str
    relations: tuple[str, ...]
    nots: int


Site = Calculation | Gathering


class WideError(Exception):
    """A rule computes a number that clingo cannot hold, and must be rewritten to allow for it."""

    def __init__(self, cause: "int | WideError") -> None:
        # clingo raises a callback's error again, with the first as its argument.
        self.rule: int = cause.rule if isinstance(cause, WideError) else cause


class NoRoomError(Exception):
    """There are more open truths than `fails` atoms."""


class Callbacks:
    """The context of one grounding."""

    def __init__(
        self, sites: Sequence[Site], symbols: Symbols, fillings: Fillings, most: float
    ) -> None:
        self._sites, self._symbols, self._fillings, self._most = sites, symbols, fillings, most
        self.room = 0
        self.comparisons_left = float("inf")
        self.recursive: Collection[str] = ()
        self.members: dict[str, dict[Symbol, list[Member]]] = {}
        """The tuples of each group, for the aggregates whose tuples are all ground."""
        self.truths: dict[Formula | tuple[int, Symbol, tuple[Symbol, ...]], int] = {}
        """Each open truth's number. An aggregate inside a recursion is here as its call."""
        self._sums = Counter[Symbol]()
        self._total = functools.cache(self._new_total)

    def value(self, site: Symbol, *given: Symbol) -> list[Symbol]:
        (term,), _, _, narrow_rule = self._sites[site.number]
        try:
            value = _evaluated(term, list(map(self._symbols.value, given)))
        except UndefinedError:
            return []
        return [self._result(value, narrow_rule)]

    def _result(self, value: Value, narrow_rule: int | None) -> Symbol:
        if narrow_rule is not None and not is_narrow(value) and not isinstance(value, Symbol):
            raise WideError(narrow_rule)
        return self._symbols.symbol(value)

    def solved(self, site: Symbol, result: Symbol, *given: Symbol) -> list[Symbol]:
        """Finds the first value of a linear term from its result, as clingo does in `p(X+1)`.

        A value that is multiplied must be whole.
        """
        (term,), _, _, narrow_rule = self._sites[site.number]
        wanted, rest = self._symbols.value(result), list(map(self._symbols.value, given))
        try:
            if term == Step("-", (Slot(0),)):
                return [self._result(compute("-", [wanted]), narrow_rule)]
            start, next_ = (_evaluated(term, [number, *rest]) for number in (0, 1))
            slope = compute("-", [next_, start])
            value = compute(QUOTIENT, [compute("-", [wanted, start]), slope])
            if slope == 1 and isinstance(start, Number):  # which keeps a date a date
                value = compute("-", [wanted, start])
        except UndefinedError:
            return []
        if slope in (1, -1):
            return [self._result(value, narrow_rule)]
        if isinstance(value, Open):
            raise CannotCheckError("a variable is found by dividing a blank")
        return [self._result(value, narrow_rule)] if isinstance(value, int) else []

    def between(self, low: Symbol, high: Symbol) -> list[Symbol]:
        """An interval whose ends clingo may not be able to read."""
        first, last = self._symbols.value(low), self._symbols.value(high)
        if isinstance(first, Open) or isinstance(last, Open):
            raise CannotCheckError("the end of an interval rests on a blank")
        start, end = quantity_of(first), quantity_of(last)
        if not isinstance(start, int) or not isinstance(end, int):
            return []
        if end - start > self._most:
            raise TooLargeError(f"the interval {start}..{end} is too long; --all goes on")
        return [self._symbols.symbol(compute("+", [first, n])) for n in range(end - start + 1)]

    def weight(self, rule: Symbol, group: Symbol, value: Symbol, *_rest: Symbol) -> Symbol:
        """Watches a sum that is left to clingo. Given a whole tuple, it is called for each."""
        if value.type == clingo.SymbolType.Number:
            self._sums[group] += abs(value.number)
            if self._sums[group] >= 2**31:
                raise WideError(rule.number)
        return value

    def test(self, site: Symbol, *given: Symbol) -> list[Symbol]:
        self.comparisons_left -= 1
        if self.comparisons_left < 0:
            raise TooLargeError("there are too many values to compare; --all goes on")
        terms, relations, is_negated, _ = self._sites[site.number]
        values, compare = list(map(self._symbols.value, given)), self._symbols.compare
        try:
            sides = [_evaluated(term, values) for term in terms]
        except UndefinedError:
            return []
        truth = all_of(map(compare, sides, relations, sides[1:]))
        if is_negated:
            defined = (compare(side, "=", side) for side in sides if isinstance(side, Formula))
            truth = all_of([negation(truth), *defined])
        if isinstance(truth, Formula) and truth.depth > _DEPTH_OF_A_RECURSION:
            return self._numbered(self._fillings.may_hold([truth]) and truth)
        return self._numbered(truth)

    def meets(self, site: Symbol, group: Symbol, *bounds: Symbol) -> list[Symbol]:
        """Compares an aggregate with its bounds, or puts that off until its tuples are ground."""
        call = site.number, group, bounds
        is_ready = self._gathering(site.number).name in self.members
        return self._numbered(self.truth_of(*call) if is_ready else call)

    def truth_of(self, site: int, group: Symbol, bounds: Sequence[Symbol]) -> Truth:
        _, name, relations, nots = self._gathering(site)
        total = self._total(site, group, name in self.recursive and not nots)
        truth = all_of(map(total.meets, relations, map(self._symbols.value, bounds)))
        for _ in range(nots):
            truth = negation(truth)
        return truth

    def totals(self, site: Symbol, group: Symbol) -> list[Symbol]:
        """Gives each value of an aggregate, paired with the number of the truth that it has it."""
        if self._gathering(site.number).name not in self.members:
            raise CannotCheckError("an aggregate of exact numbers is assigned inside a recursion")
        return [
            clingo.Tuple_([self._symbols.symbol(value), number])
            for value, truth in self._total(site.number, group, False).values(self._most)
            for number in self._numbered(truth)
        ]

    def _gathering(self, site: int) -> Gathering:
        found = self._sites[site]
        assert isinstance(found, Gathering)
        return found

    def _new_total(self, site: int, group: Symbol, is_recursive: bool) -> Total:
        function, name, *_ = self._gathering(site)
        return Total(function, self.members[name].get(group, ()), self._symbols, is_recursive)

    def _numbered(self, truth: Truth | tuple[int, Symbol, tuple[Symbol, ...]]) -> list[Symbol]:
        """There is no atom `fails(0)`, so 0 is simply true."""
        if isinstance(truth, bool):
            return [clingo.Number(0)] if truth else []
        if (number := self.truths.setdefault(truth, len(self.truths) + 1)) > self.room:
            raise NoRoomError
        return [clingo.Number(number)]


def _evaluated(term: Expression, values: Sequence[Value]) -> Value:
    if isinstance(term, Slot):
        return values[term.position]
    if isinstance(term, Step):
        return compute(term.sign, [_evaluated(operand, values) for operand in term.operands])
    return term
