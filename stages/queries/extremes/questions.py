"""Says which rows must be ground to find the ends of a value, and how to find them from those.

A value of a row is ground as it is. An aggregate would be ground once for every total that it can
have, so where its form allows, only its members are ground.
"""

import contextlib
from collections.abc import Callable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ...engine.answers.bounds.clusters import NO_FORMULA, Rows
from ...engine.answers.bounds.ratios import Ratios
from ...engine.answers.bounds.roundings import Roundings
from ...engine.core.ground_program import FACT
from ...engine.core.numbers import PLACES
from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import Expression, Field, Value, read
from ...engine.language.sql.relations import Measure, Relation, Total
from ...engine.language.sql.walking import walk
from ..reach import Reach
from . import aggregates
from .aggregates import Ends, UnsuitedError, joined
from .identities import ONE, Identified, Identities, is_filled
from .members import Members
from .outcomes import Outcomes
from .sizes import most_open_rows

Finder = Callable[[Outcomes, bool], Ratios]
"""Gives each group's supremum if told True, and else its infimum."""


def of_value(members: Members, value: Expression) -> Finder:
    relation = members.weighing(value)
    return _of_both(lambda found: aggregates.of_values(found, found.rows[relation]))


def _of_both(find: Callable[[Outcomes], Ends]) -> Finder:
    kept: list[Ends] = []

    def end(outcomes: Outcomes, is_highest: bool) -> Ratios:
        if not kept:
            kept.append(find(outcomes))
        return kept[0][is_highest]

    return end


class Term(NamedTuple):
    factor: Fraction
    total: Total | None
    """None stands for the number one."""
    is_needed: bool = False
    """Whether the whole is NULL where this total has no member."""


class _Sum(NamedTuple):
    """What `aggregates.of_sum` needs, before the rows are ground."""

    parts: list[tuple[Relation | None, Fraction | None]]
    """Each row of a relation adds this number, or else its own weight."""
    needed: list[Relation]

    def rows(self, outcomes: Outcomes) -> Rows:
        found = []
        for relation, number in self.parts:
            if relation in outcomes.repeating:
                raise UnsuitedError
            rows = outcomes.rows[relation] if relation else _one_for_each_group(outcomes)
            if number is not None:
                firm = Ratios.of([number])[np.zeros(len(rows.atoms), np.int64)]
                rows = rows._replace(firm=firm, formulas=np.full(len(firm), NO_FORMULA))
            found.append(rows)
        return joined(found)


def _one_for_each_group(outcomes: Outcomes) -> Rows:
    groups = np.arange(outcomes.group_count)
    return Rows(groups * 0 + FACT, groups, Ratios.zeros(len(groups)), groups * 0 + NO_FORMULA)


class GroupQuestions:
    """Takes values over a group's totals. Each method raises UnsuitedError for another form."""

    def __init__(self, group: r.Group, identities: Identities, reach: Reach) -> None:
        self._group, self._reach = group, reach
        self._totals = dict(zip(group.fields[len(group.keys) :], group.totals, strict=True))
        self.members = Members(identities.of(group.input), group.keys, reach)
        self._distinct: dict[Expression, tuple[Members, Expression]] = {}
        self._finders: dict[Expression, Finder] = {}

    @property
    def relations(self) -> list[Relation]:
        every = [self.members, *(members for members, _ in self._distinct.values())]
        return [relation for members in every for relation in members.relations.values()]

    def checked(self, measure: Measure) -> Finder:
        """Its finder raises UnsuitedError only if the groups are small enough for the rules."""
        value, find = measure.argument, None
        with contextlib.suppress(UnsuitedError):
            find = self.of(value)
        reads = (node.field for node in walk(value) if isinstance(node, e.Read))
        totals = {self._totals[field] for field in reads if field in self._totals}
        members = [(total.function, self._rows_of(total, not find)) for total in totals]

        def end(outcomes: Outcomes, is_highest: bool) -> Ratios:
            with contextlib.suppress(UnsuitedError):
                if find:
                    return find(outcomes, is_highest)
            own = [
                (name, outcomes.rows[rows], rows in outcomes.repeating) for name, rows in members
            ]
            if rows := most_open_rows(own, outcomes.group_count):
                raise measure.place.error(
                    f"`{measure.function}` would have to list each value of `{value.place.text}`, "
                    f"in a group with {rows:,} rows that may or may not count.\nTake it of each "
                    "aggregate by itself, as in `highest(max(x)) - lowest(min(x))`, which gives "
                    "a limit that may not be reached."
                )
            raise UnsuitedError

        return end

    def _rows_of(self, total: Total, is_weighed: bool) -> Relation:
        value = total.argument or ONE
        is_weighed &= total.function != "count" and value.type.kind != "text"
        if total.is_distinct and total.function[0] != "m":
            members, value = self._members_of(total)
        else:
            members = self.members
        return members.weighing(value) if is_weighed else members.counting(value)

    def of(self, value: Expression) -> Finder:
        if value not in self._finders:
            self._finders[value] = self._finder(value)
        return self._finders[value]

    def _finder(self, value: Expression) -> Finder:
        match value:
            case e.Compute("cast", (inner,)):
                return self.of(inner)
            case e.Compute("round", (inner,)):
                return _rounded(self.of(inner), 0)
            case e.Compute("round", (inner, Value(int(places)))) if 0 <= places <= PLACES:
                return _rounded(self.of(inner), places)
            case e.Compute() if scaled := _as_scaled(value):
                inner, factor, offset = scaled
                return _moved(self.of(inner), factor, offset)
            case e.Compute("/", (top, bottom)):
                match bottom:  # NULLIF(x, 0) changes nothing, since a division by zero is NULL.
                    case e.Case(((e.Compare("=", same, Value(0)), Value(None)),), inner):
                        bottom = inner if same == inner else bottom
                return self._of_quotient(self._terms(top), self._terms(bottom))
            case e.Read(field) if (total := self._totals.get(field)) and total.function == "avg":
                top = Term(Fraction(1), total._replace(function="sum"), is_needed=True)
                return self._of_quotient(
                    [top], [Term(Fraction(1), total._replace(function="count"))]
                )
            case e.Read(field) if (total := self._totals.get(field)) and total.function[0] == "m":
                return self._of_extreme(total)
        return self._of_sum(self._terms(value))

    def _of_sum(self, terms: list[Term]) -> Finder:
        own = self._sum(terms)
        needed = self._needed(own)
        return _of_both(lambda found: aggregates.of_sum(found, own.rows(found), needed(found)))

    def _of_quotient(self, tops: list[Term], bottoms: list[Term]) -> Finder:
        top, bottom = self._sum(tops), self._sum(bottoms)
        needed = self._needed(top, bottom)
        return _of_both(
            lambda own: aggregates.of_quotient(own, top.rows(own), bottom.rows(own), needed(own))
        )

    def _of_extreme(self, total: Total) -> Finder:
        assert total.argument
        is_max, relation = total.function == "max", self.members.weighing(total.argument)
        of_any = of_value(self.members, total.argument)

        def end(outcomes: Outcomes, is_highest: bool) -> Ratios:
            if is_highest == is_max:
                return of_any(outcomes, is_highest)
            found = aggregates.highest_minimum(outcomes, outcomes.rows[relation], is_max)
            return -found if is_max else found

        return end

    def _needed(self, *sums: _Sum) -> Callable[[Outcomes], list[Rows]]:
        """A group with keys exists only where it has a row, as it does where a sum has a value."""
        needed = list(dict.fromkeys(relation for own in sums for relation in own.needed))
        if not needed and self._group.keys:
            needed = [self.members.counting()]
        return lambda found: [found.rows[own] for own in needed] or [_one_for_each_group(found)]

    def _terms(self, value: Expression) -> list[Term]:
        """Returns it as a sum of multiples of sums and counts."""
        match value:
            case Value(int() | Fraction() as number):
                return [Term(Fraction(number), None)]
            case e.Read(field) if (own := self._totals.get(field)) and own.function == "count":
                return [Term(Fraction(1), own)]
            case e.Read(field) if (own := self._totals.get(field)) and own.function == "sum":
                return [Term(Fraction(1), own, is_needed=True)]
            case e.Case(((test, e.Read() as own),), Value(0)) if test == is_filled(own):
                return [term._replace(is_needed=False) for term in self._terms(own)]
            case e.Compute("cast", (inner,)):
                return self._terms(inner)
            case e.Compute() if scaled := _as_scaled(value):
                inner, factor, offset = scaled
                return [*_times(self._terms(inner), factor), Term(offset, None)]
            case e.Compute("+" | "-" as sign, (left, right)):
                return self._terms(left) + _times(self._terms(right), Fraction(f"{sign}1"))
        raise UnsuitedError

    def _sum(self, terms: list[Term]) -> _Sum:
        found = _Sum([], [])
        for factor, total, is_needed in terms:
            if total is None:
                found.parts.append((None, factor))
                continue
            members, value = self._members_of(total)
            if total.function == "count":
                found.parts.append((members.counting(value), factor))
            else:
                found.parts.append((members.weighing(value, factor), None))
            found.needed.extend([members.counting(value)] * is_needed)
        return found

    def _members_of(self, total: Total) -> tuple[Members, Expression]:
        """The members of a DISTINCT total are the distinct values in each group."""
        value, group = total.argument or ONE, self._group
        if not total.is_distinct:
            if self.members.has_copies:
                raise UnsuitedError
            return self.members, value
        if value not in self._distinct:
            keys = (*group.keys, value)
            fields = tuple(Field(f"c{at}", key.type) for at, key in enumerate(keys))
            rows = Identified(r.Group(fields, group.input, keys, (), place=total.place), fields)
            *keys, own = (read(field, key.place) for field, key in zip(fields, keys, strict=True))
            self._distinct[value] = Members(rows, keys, self._reach), own
        return self._distinct[value]


def _times(terms: list[Term], factor: Fraction) -> list[Term]:
    return [term._replace(factor=term.factor * factor) for term in terms]


def _as_scaled(value: e.Compute) -> tuple[Expression, Fraction, Fraction] | None:
    """Returns it as some value times a number other than zero, plus a number."""
    match value.sign, value.arguments:
        case "-", (inner,):
            return inner, Fraction(-1), Fraction(0)
        case "+" | "-" as sign, (inner, Value(int() | Fraction() as number)):
            return inner, Fraction(1), Fraction(f"{sign}1") * number
        case "+" | "-" as sign, (Value(int() | Fraction() as number), inner):
            return inner, Fraction(f"{sign}1"), Fraction(number)
        case "*", (inner, Value(int() | Fraction() as n)) | (Value(int() | Fraction() as n), inner):
            return (inner, Fraction(n), Fraction(0)) if n else None
        case "/", (inner, Value(int() | Fraction() as number)) if number:
            return inner, 1 / Fraction(number), Fraction(0)
    return None


def _moved(find: Finder, factor: Fraction, offset: Fraction) -> Finder:
    return lambda outcomes, is_highest: (
        find(outcomes, is_highest == (factor > 0)) * Ratios.of([factor]) + Ratios.of([offset])
    )


def _rounded(find: Finder, places: int) -> Finder:
    """An end that lies on a jump may be approached and never reached, and then is not enough."""

    def end(outcomes: Outcomes, is_highest: bool) -> Ratios:
        ends = find(outcomes, is_highest)
        finite, yes = ends.where(~ends.is_infinite, Ratios.zeros(len(ends))), ends.signs * 0 + 1
        rounding = Roundings(yes, yes > 0, yes < 0, yes * 10**places)
        at, beside = (rounding.apply(finite, yes * way) for way in (0, -1 if is_highest else 1))
        if (at - beside).top.any() and outcomes.has_formulas:
            raise UnsuitedError
        return ends.where(ends.is_infinite, at)

    return end
