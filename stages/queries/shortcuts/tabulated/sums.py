"""Finds `lowest` and `highest` of sums, counts and their quotients over a large inner join.

DuckDB joins the rows with each of their ways, and adds up those that fall in one group and rest on
the same ways. So all the rows that no blank touches are one term. An outcome is then a choice of a
way for each row, and `Elimination` finds the least total over those.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from ....engine.answers.bounds.keys import distinct_rows
from ....engine.answers.bounds.ratios import Mask, Ratios, Whole, narrowed, times
from ....engine.language.sql import relations as r
from ....engine.language.sql.expressions import Expression
from ....engine.language.sql.relations import Measure
from ....engine.language.sql.walking import walk
from ...certain.numbers import is_irrational
from ...data import Data
from ...extremes.aggregates import UnsuitedError
from ...extremes.finding import Found
from ...extremes.identities import Identities
from ...extremes.outcomes import number_cells
from ...extremes.questions import Finder, GroupQuestions, Term
from ...reach import Reach
from .. import narrowing
from ..trees import InapplicableError, require
from ..unfolding import tree_size
from .distinct import distinct_terms
from .elimination import NONE, Elimination, Terms, concatenated
from .joining import LARGEST_TREE, tabulated

Added = tuple[str, Expression | None]
"""`sum`, `count` or `distinct`, which is a count too, and of what. None counts every row."""


def tabulated_ends(group: r.Group, measures: Sequence[Measure], data: Data) -> Found | None:
    """Returns None if the rules must find them."""
    nodes = list(walk(group))
    largest = max((len(data[n.table]) for n in nodes if isinstance(n, r.Scan)), default=0)
    if largest not in narrowing.ROWS or tree_size(group) > LARGEST_TREE:
        return None
    if any(isinstance(node, r.Derived) or is_irrational(node) for node in nodes):
        return None
    try:
        questions = _Questions(group, Identities(data), Reach(data))
        finders = [questions.of(measure.argument) for measure in measures]
        table: Any = _Table(group, questions.members.keys, list(questions.added), data)
        ends = [
            number_cells(find(table, function == "highest"), value.type)
            for find, (function, value, _) in zip(finders, measures, strict=True)
        ]
        return Found([*table.keys, *ends], table.always_has())
    except (InapplicableError, UnsuitedError):
        return None


class _Questions(GroupQuestions):
    """Its finders take a `_Table`, which must have all that is `added`."""

    def __init__(self, group: r.Group, identities: Identities, reach: Reach) -> None:
        super().__init__(group, identities, reach)
        self._scope = reach.relation(group.input).fields
        self.added: dict[Added, None] = {("count", None): None}

    def _of_extreme(self, total: r.Total) -> Finder:
        raise UnsuitedError

    def _of_sum(self, terms: list[Term]) -> Finder:
        return self._of_quotient(terms, [])

    def _of_quotient(self, tops: list[Term], bottoms: list[Term]) -> Finder:
        sums = [[(t.factor, self._total(t.total)) for t in own] for own in (tops, bottoms)]
        totals = (term.total for term in tops + bottoms if term.total and term.is_needed)
        needed = [self._total(total._replace(function="count")) for total in totals]
        needed = needed or [("count", None)] * bool(self._group.keys)

        def end(table: Any, is_highest: bool) -> Ratios:
            top = [(-factor if is_highest else factor, own) for factor, own in sums[0]]
            found = table.least(top, sums[1], needed)
            return -found if is_highest else found

        return end

    def _total(self, total: r.Total | None) -> Added | None:
        if total is None:
            return None
        value = total.argument
        if total.is_distinct:
            require(total.function == "count")
            self.added["distinct", value] = None
            return "distinct", value
        if total.function == "count":
            value = value if value and self._reach.value(value, self._scope).may_be_null else None
        else:
            require(value and value.type.kind in ("integer", "decimal"))
        self.added[total.function, value] = None
        return total.function, value


class _Table:
    """The terms of a GROUP BY. The last ones, one for each group, are there for constants."""

    has_formulas = True
    """An end may be approached and never reached."""

    def __init__(
        self, group: r.Group, keys: Sequence[Expression], added: Sequence[Added], data: Data
    ) -> None:
        counted = [value for name, value in added if name == "distinct" and value]
        require(len(counted) < 2)
        plain_totals = [own for own in added if own[0] != "distinct"]
        terms, sizes, columns = tabulated(group.input, [*keys, *counted], plain_totals, data)
        firsts = np.zeros(1, np.int64)
        if keys:
            groups, firsts = distinct_rows(columns[: len(keys)])
            terms = terms._replace(groups=groups)
        self.keys = [column.take(firsts) for column in columns[: len(keys)]]
        self._count = count = len(firsts)
        totals = map(_numbers, columns[len(keys) + len(counted) :])
        self._added: dict[Added, tuple[Whole, int]] = dict(zip(plain_totals, totals, strict=True))
        for value in counted:
            cells = columns[len(keys)]
            pairs = distinct_rows([pa.array(terms.groups), cells])[0]
            terms, weights = distinct_terms(terms, np.where(cells.is_valid(), pairs, NONE))
            self._added["distinct", value] = weights, 1
        terms = concatenated(terms, Terms(np.arange(count), *np.empty((2, count, 0), np.int64)))
        self._groups, self._is_firm = terms.groups, (terms.variables == NONE).all(axis=1)
        self._elimination = Elimination(terms, sizes, count)

    def _weights(self, parts: Sequence[tuple[Fraction, Added | None]]) -> tuple[Whole, int]:
        """Returns each term's share in a sum of multiples of totals, and their denominator."""
        factors = [factor / (self._added[own][1] if own else 1) for factor, own in parts]
        unit = math.lcm(*(factor.denominator for factor in factors))
        found = np.zeros(len(self._groups), np.int64)
        for factor, (_, own) in zip(factors, parts, strict=True):
            numbers = np.zeros(len(found), np.int64)
            if own:
                numbers[: len(self._added[own][0])] = self._added[own][0]
            else:
                numbers[len(found) - self._count :] = 1
            found = narrowed(found + times(numbers, _one(int(factor * unit))))
        return found, unit

    def _members(self, needed: Sequence[Added | None]) -> Mask | None:
        """Returns terms of which a group has one just where none of these counts is zero."""
        masks = [self._weights([(Fraction(1), own)])[0] > 0 for own in dict.fromkeys(needed)]
        is_open = np.zeros((len(masks), self._count), np.bool_)
        for own, mask in zip(is_open, masks, strict=True):
            own |= np.bincount(self._groups[mask & self._is_firm], minlength=self._count) == 0
        if not is_open.any():
            return None
        chosen = np.array(masks)[is_open.argmax(axis=0)[self._groups], np.arange(len(masks[0]))]
        require(((np.array(masks) == chosen) | ~is_open[:, self._groups]).all())
        return chosen

    def always_has(self) -> Mask:
        if not self.keys:
            return np.ones(1, np.bool_)
        counts, _ = self._weights([(Fraction(1), ("count", None))])
        return self._elimination.least([counts], None)[0][0] > 0

    def least(
        self,
        top: Sequence[tuple[Fraction, Added | None]],
        bottom: Sequence[tuple[Fraction, Added | None]],
        needed: Sequence[Added | None],
    ) -> Ratios:
        """Returns each group's least sum or quotient, or infinity if it never has a value."""
        (tops, unit), members = self._weights(top), self._members(needed)

        def least(*weights: Whole) -> tuple[list[Whole], Mask]:
            return self._elimination.least(weights, members)

        if bottom:
            bottoms, other_unit = self._weights(bottom)
            found, has_value = self._least_quotient(least, tops, bottoms)
            found *= Ratios.of([Fraction(other_unit, unit)])
        else:
            (sums,), has_value = least(tops)
            found = Ratios.whole(sums) * Ratios.of([Fraction(1, unit)])
        return found.where(has_value, Ratios.of([None] * self._count))

    def _least_quotient(
        self, least: Callable[..., tuple[list[Whole], Mask]], tops: Whole, bottoms: Whole
    ) -> tuple[Ratios, Mask]:
        """Dinkelbach's method: some quotient is below q if `top - q * bottom` can be negative."""
        (bottom, top), has_value = least(bottoms, tops)
        require((bottom[has_value] > 0).all())
        while True:
            found = Ratios(top * has_value, np.where(has_value, bottom, 1)).reduced()
            own = found[self._groups]
            gaps = times(tops, own.bottom) - times(bottoms, own.top)
            (gap, bottom), _ = least(gaps, bottoms)
            if not gap[has_value].any():
                return found, has_value
            top = narrowed((gap + times(bottom, found.top)) // found.bottom)


def _one(number: int) -> Whole:
    return narrowed(np.array([number], object))


def _numbers(column: pa.Array) -> tuple[Whole, int]:
    """Returns its numerators, with 0 for NULL, and their denominator."""
    places = 0
    if pa.types.is_decimal(column.type):
        places, column = column.type.scale, column.view(pa.decimal128(38, 0))
    try:
        return column.cast(pa.int64()).fill_null(0).to_numpy(), 10**places
    except pa.ArrowInvalid:
        raise InapplicableError from None
