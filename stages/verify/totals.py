"""Says when an aggregate meets a bound, and what values it can have, where clingo cannot."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import clingo

from .arithmetic import Number, calculate
from .formulas import (
    CHOSEN,
    IF,
    Formula,
    Open,
    Quantity,
    Truth,
    Unknown,
    all_of,
    any_of,
    negation,
)
from .limits import CannotCheckError, TooLargeError
from .values import FORMULA, Symbols, Value, compare_quantities, compute, quantity_of

AT_LEAST = "at least"
"""A weight rule. Its operands are the bound, the weights, and then a truth for each weight."""
FOUNDED = "founded"
"""Holds where its first operand does, which it must wherever its second does. Its third operand
says that a weight is negative, and the rest are the truths of its tuples."""

_keys = itertools.count()


class Member(NamedTuple):
    """One tuple of an aggregate, and when it is among those that count."""

    terms: Sequence[clingo.Symbol]
    truth: Truth


class Total:
    """The aggregate of one group of tuples."""

    def __init__(
        self, function: str, members: Sequence[Member], symbols: Symbols, is_recursive: bool = False
    ) -> None:
        self._function, self._symbols, self._is_recursive = function, symbols, is_recursive
        self._is_sum = function not in ("#min", "#max")
        weighed = [(self._weight(member), member) for member in members]
        kept = [(weight, member) for weight, member in weighed if weight is not None]
        self._weights: list[Value] = [weight for weight, _ in kept]
        self._truths = [member.truth for _, member in kept]
        if function == "#sum+":
            are_positive = (symbols.compare(0, "<", weight) for weight in self._weights)
            self._truths = list(map(all_of, zip(self._truths, are_positive, strict=True)))
        self._twins = self._find_twins([member.terms for _, member in kept]) if self._is_sum else {}

    def _weight(self, member: Member) -> Value | None:
        if self._function == "#count" or not member.terms:
            return 1 if self._function == "#count" else None
        value = self._symbols.value(member.terms[0])
        weight = quantity_of(value) if self._is_sum else value
        is_dropped = self._function == "#sum+" and isinstance(weight, Number) and weight <= 0
        return None if is_dropped else weight

    def _find_twins(
        self, tuples: Sequence[Sequence[clingo.Symbol]]
    ) -> dict[int, list[tuple[int, Truth]]]:
        """Finds the earlier tuples that a filling can make equal to each. Those count once."""
        unsure = {
            at for terms in tuples for at, term in enumerate(terms) if FORMULA in str(term)
        }  # fmt: skip
        alike, twins = defaultdict(list), defaultdict(list)
        for number, terms in enumerate(tuples if unsure else ()):
            others = alike[len(terms), *(x for at, x in enumerate(terms) if at not in unsure)]
            for other in others:
                sides = clingo.Tuple_(terms), clingo.Tuple_(tuples[other])
                if (same := self._symbols.compare(sides[0], "=", sides[1])) is not False:
                    twins[number].append((other, same))
            others.append(number)
        return twins

    def _counted(self, truths: Sequence[Truth]) -> list[Truth]:
        counted = list(truths)
        for at, twins in self._twins.items():
            is_repeated = any_of(all_of([truths[other], same]) for other, same in twins)
            counted[at] = all_of([truths[at], negation(is_repeated)])
        return counted

    def meets(self, relation: str, bound: Value) -> Truth:
        if self._is_sum and quantity_of(bound) is None:
            return self._symbols.compare(0, relation, bound)
        if relation == "!=" and self._is_recursive:
            raise CannotCheckError("an aggregate of exact numbers has `!=` inside a recursion")
        # More tuples take a minimum down, and any other total up.
        onwards = "<" if self._function == "#min" else ">"
        if relation[0] in "<>":
            is_onwards, is_strict = relation[0] == onwards, len(relation) == 1
            reaches = self._reaches(bound, is_strict == is_onwards)
            return reaches if is_onwards else negation(reaches)
        is_equal = all_of([self._reaches(bound, False), negation(self._reaches(bound, True))])
        return is_equal if relation == "=" else negation(is_equal)

    def _reaches(self, bound: Value, is_strict: bool) -> Truth:
        if not self._is_sum:
            relation = ("<" if self._function == "#min" else ">") + "=" * (not is_strict)
            pairs = zip([self._empty, *self._weights], [True, *self._truths], strict=True)
            return any_of(
                all_of([truth, self._symbols.compare(weight, relation, bound)])
                for weight, truth in pairs
            )
        limit, relation = quantity_of(bound), "<" if is_strict else "<="
        assert limit is not None
        counted = self._counted(self._truths)
        whole = support = None if self._twins else self._weight_rule(counted, limit, is_strict)
        if whole is None:
            whole = support = compare_quantities(limit, relation, self._sum(counted))
            if self._is_recursive:
                # The tuples that it rests on are a choice, since the others may rest on it.
                used = [t is True or Formula(CHOSEN, (next(_keys),)) for t in self._truths]
                needs = map(any_of, zip(self._truths, map(negation, used), strict=True))
                is_enough = compare_quantities(limit, relation, self._sum(self._counted(used)))
                support = all_of([is_enough, *needs])
        if not self._is_recursive:
            return whole
        is_negative = any_of(
            all_of([truth, self._symbols.compare(weight, "<", 0)])
            for weight, truth in zip(self._weights, self._truths, strict=True)
            if truth is not True and not _is_declared_positive(weight)
        )
        is_plain = whole is support and is_negative is False
        return whole if is_plain else Formula(FOUNDED, (support, whole, is_negative, *counted))

    @property
    def _empty(self) -> Value:
        return {"#min": clingo.Supremum, "#max": clingo.Infimum}.get(self._function, 0)

    def _sum(self, counted: Sequence[Truth]) -> Quantity:
        terms = [
            weight if truth is True else Formula(IF, (truth, weight, 0))
            for weight, truth in zip(self._weights, counted, strict=True)
            if truth is not False
        ]
        firm = calculate("+", 0, *(term for term in terms if isinstance(term, Number))) or 0
        rest = [term for term in terms if isinstance(term, Open)]
        return Formula("+", (firm, *rest)) if rest else firm

    def _weight_rule(
        self, truths: Sequence[Truth], limit: Quantity, is_strict: bool
    ) -> Truth | None:
        """Returns None unless all the numbers are firm, and in whole units fit 32 bits."""
        weights = [weight for weight in self._weights if isinstance(weight, Number)]
        if isinstance(limit, Open) or len(weights) < len(truths):
            return None
        sizes, literals = [], []
        for weight, truth in zip(weights, truths, strict=True):
            if truth is True or weight < 0:
                limit -= weight
            if truth is not True and weight:
                sizes.append(abs(weight))
                literals.append(truth if weight > 0 else negation(truth))
        units, unit = in_whole_units(sizes)
        needed = math.floor(limit / unit) + 1 if is_strict else math.ceil(limit / unit)
        if not 0 < needed <= sum(units):
            return needed <= 0
        units = tuple(min(size, needed) for size in units)
        return Formula(AT_LEAST, (needed, units, *literals)) if sum(units) < 2**31 else None

    def values(self, most: float) -> Iterator[tuple[Value, Truth]]:
        """Yields each value that it may have, and when. All that rests on blanks is one formula."""
        weights = enumerate(self._weights)
        pending = [at for at, weight in weights if isinstance(weight, Open) and weight.has_blank]
        is_pending = any_of(self._truths[at] for at in pending)
        for total, truth in self._firm_values(most) if is_pending is not True else ():
            yield total, all_of([negation(is_pending), truth])
        if not pending:
            return
        if self._is_sum:
            yield self._sum(self._counted(self._truths)), is_pending
            return
        for number, at in enumerate(pending):
            is_first = negation(any_of(self._truths[other] for other in pending[:number]))
            if is_first is not False:
                yield self._extreme(self._weights[at]), all_of([self._truths[at], is_first])

    def _extreme(self, present: Value) -> Value:
        """Returns the least or greatest weight, given that one of them is there."""
        weights = list(map(quantity_of, self._weights))
        if None in weights:
            raise CannotCheckError(f"a {self._function} takes both a blank number and text")
        terms = [
            weight if truth is True else Formula(IF, (truth, weight, present))
            for weight, truth in zip(weights, self._truths, strict=True)
        ]
        is_moment = isinstance(present, Open) and present.is_moment
        return Formula(self._function.replace("#", "@"), tuple(terms), is_moment)

    def _firm_values(self, most: float) -> Iterator[tuple[Value, Truth]]:
        """Yields the values that it may have while no weight with a blank counts."""
        counted = list(zip(self._weights, self._counted(self._truths), strict=True))
        irrational = [(w, t) for w, t in counted if isinstance(w, Formula) and not w.has_blank]
        if not irrational or not self._is_sum:
            yield from ((total, self.meets("=", total)) for total in self._firm_totals(most))
            return
        rational = [
            Member([self._symbols.symbol(w)], t) for w, t in counted if isinstance(w, Number)
        ]
        rest = list(Total("#sum", rational, self._symbols).values(most))
        ways = [[(w, t), *[(0, negation(t))] * (t is not True)] for w, t in irrational]
        if len(rest) * len(ways) * math.prod(map(len, ways)) > most:
            raise TooLargeError(f"a {self._function} has too many values; --all goes on")
        for parts in itertools.product(rest, *ways):
            yield compute("+", [w for w, _ in parts]), all_of(truth for _, truth in parts)

    def _firm_totals(self, most: float) -> list[Value]:
        pairs = zip(self._weights, self._counted(self._truths), strict=True)
        firm = [(w, truth) for w, truth in pairs if not (isinstance(w, Open) and w.has_blank)]
        if not self._is_sum:
            best, relation = self._empty, "<" if self._function == "#min" else ">"
            for weight in (weight for weight, truth in firm if truth is True):
                best = weight if self._symbols.compare(weight, relation, best) is True else best
            return [best, *(w for w, _ in firm if self._symbols.compare(w, relation, best))]
        numbers = [(weight, truth) for weight, truth in firm if isinstance(weight, Number)]
        unsure = [weight for weight, truth in numbers if truth is not True]
        totals = {sum(weight for weight, truth in numbers if truth is True)}
        for weight in unsure:
            totals |= {total + weight for total in totals}
            if len(totals) * len(unsure) > most:
                raise TooLargeError(f"a {self._function} has too many values; --all goes on")
        return [calculate("+", total) or 0 for total in sorted(totals)]


def in_whole_units(numbers: Sequence[Number]) -> tuple[list[int], Fraction]:
    """Returns the numbers as multiples of the largest unit that divides them all, and that unit."""
    top = math.gcd(*(number.numerator for number in numbers)) or 1
    bottom = math.lcm(*(number.denominator for number in numbers))
    units = [number.numerator // top * (bottom // number.denominator) for number in numbers]
    return units, Fraction(top, bottom)


def _is_declared_positive(weight: Value) -> bool:
    return isinstance(weight, Unknown) and weight.range.low is not None and weight.range.low >= 0
