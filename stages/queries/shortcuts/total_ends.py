"""Writes the least and the greatest value of a total as aggregates that DuckDB can work out.

Each member has unknowns of its own, so a total is least where each member is, and greatest
likewise.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from ...engine.language.sql import expressions as e
from ...engine.language.sql import relations as r
from ...engine.language.sql.expressions import INTEGER, Expression, Field, read
from ...engine.language.sql.relations import Relation
from .domains import Domain, domain_of
from .independent_rows import end_value, ways_of
from .trees import InapplicableError, Tree, occurrences, require
from .writing import FALSE, ONE, TRUE, ZERO, all_of, any_of, negated, when

_LONGEST_LIST = 1000


class Member(NamedTuple):
    """What a row that exists can give to a total."""

    low: Expression
    high: Expression
    """Either is NULL for a blank whose range is open on that side."""
    may_count: Expression
    must_count: Expression
    is_blank: Expression = FALSE


class Totals:
    """Gathers the aggregates that DuckDB is to work out."""

    def __init__(self, group: r.Group) -> None:
        self.fields: dict[tuple[Any, ...], Field] = {}
        self._group = group

    def of(self, function: Any, argument: Expression | None, is_distinct: bool = False) -> e.Read:
        kind = INTEGER if function == "count" or not argument else argument.type
        kind = e.QUOTIENT if function == "avg" else kind
        field = Field(f"t{len(self.fields)}", kind)
        return read(self.fields.setdefault((function, argument, is_distinct), field))

    def count(self, *conditions: Expression) -> Expression:
        if FALSE in conditions:
            return ZERO
        condition = all_of(conditions)
        return self.of("count", None if condition == TRUE else when(condition, ONE))

    def has(self, *conditions: Expression) -> Expression:
        count = self.count(*conditions)
        return FALSE if count == ZERO else e.Compare(">", count, ZERO)

    def over(self, rows: Relation) -> r.Group:
        group = self._group
        totals = tuple(r.Total._make((*total, group.place)) for total in self.fields)
        fields = (*group.fields[: len(group.keys)], *self.fields.values())
        return replace(group, fields=fields, input=rows, totals=totals)


def _member(tree: Tree, total: r.Total) -> Member:
    argument = total.argument
    if argument is None:
        return Member(ONE, ONE, TRUE, TRUE)
    if column := tree.column(argument):
        domain, is_blank = domain_of(column), tree.is_blank(argument)
        low, high = (
            when(is_blank, end_value(argument, end), tree.as_it_is(argument))
            for end in (domain.low, domain.high)
        )
        counts = negated(tree.is_absent(argument))
        return Member(low, high, counts, counts, is_blank)
    match argument:
        case e.Compute("+" | "-", (cell, e.Value(value) as shift)) if value is not None:
            own = _member(tree, total._replace(argument=cell))
            low, high = (replace(argument, arguments=(end, shift)) for end in own[:2])
            return own._replace(low=low, high=high)
    ways = ways_of(tree, argument, takes_ends=True)
    counts = [negated(e.IsNull(way)) for way in ways]
    if total.function == "count":
        return Member(ONE, ONE, any_of(counts), all_of(counts))
    require(argument.type.kind in ("integer", "decimal", "date"))
    low, high = (
        e.Compute(sign, tuple(ways), type=argument.type) if len(ways) > 1 else ways[0]
        for sign in ("least", "greatest")
    )
    return Member(low, high, any_of(counts), all_of(counts))


def ends_of(
    tree: Tree, totals: Totals, total: r.Total, is_sure: Expression, has_keys: bool
) -> dict[str, Expression]:
    """Returns a total's ends over the outcomes that have its group, and what else must be known.

    A member is firm if it always counts. A group with none exists only where some other member
    does, and if that one need not count, the total is NULL in some outcomes only. No range says so.
    """
    if total.function == "count" and total.is_distinct:
        return _ends_of_distinct(tree, totals, total, is_sure, has_keys)
    member = _member(tree, total)
    is_firm = all_of([is_sure, member.must_count])
    are_firm = is_sure == TRUE and member.may_count == member.must_count
    has_idle = totals.has(negated(member.must_count)) if has_keys else TRUE
    if total.function == "count":
        low, high = totals.count(is_firm), totals.count(member.may_count)
        if has_keys and is_sure != TRUE:
            low = when(any_of([totals.has(is_firm), has_idle]), low, ONE)
        return {"low": low, "high": high, "is blank": e.Compare("!=", low, high)}

    def end(own: Expression, outward: str) -> Expression:
        """`outward` is `min` for the low end, and `max` for the high one."""
        is_open = any(isinstance(n, e.Value) and n.value is None for n in occurrences(own))
        is_closed = negated(totals.has(member.is_blank)) if is_open else TRUE
        if total.function == outward:
            return when(is_closed, totals.of(outward, own))
        if total.function != "sum":
            firm = totals.of(total.function, own if are_firm else when(is_firm, own))
            lone = when(is_closed, totals.of(outward, own))
            return firm if are_firm else when(totals.has(is_firm), firm, lone)
        if are_firm:
            return when(is_closed, totals.of("sum", own))
        pulls = e.Compare("<" if outward == "min" else ">", own, ZERO)
        is_taken = any_of([is_firm, pulls])
        whole = totals.of("sum", when(is_taken, own))
        return when(is_closed, when(totals.has(is_taken), whole, totals.of(outward, own)))

    low, high = end(member.low, "min"), end(member.high, "max")
    is_blank = any_of([totals.has(member.is_blank), e.Compare("!=", low, high)])
    parts = {"low": low, "high": high, "is blank": when(is_blank, TRUE, FALSE)}
    if not are_firm:
        lacks_firm = negated(totals.has(is_firm))
        parts["has no range"] = all_of([lacks_firm, totals.has(member.may_count), has_idle])
    return parts


def _ends_of_distinct(
    tree: Tree, totals: Totals, total: r.Total, is_sure: Expression, has_keys: bool
) -> dict[str, Expression]:
    """It is greatest if each blank takes a new value, and least if all take one that is there.

    A change of one unknown changes the count by one at most, so it takes every value between.
    """
    argument = total.argument
    if not argument or not (column := tree.column(argument)):
        raise InapplicableError
    domain, filled, is_blank = domain_of(column), tree.as_it_is(argument), tree.is_blank(argument)
    fits = all_of([negated(e.IsNull(filled)), _lies_in(domain, filled)])

    def values(condition: Expression) -> Expression:
        return totals.of("count", when(condition, filled), is_distinct=True)

    def computed(sign: str, *parts: Expression) -> Expression:
        return e.Compute(sign, parts, type=INTEGER, place=total.place)

    new = totals.count(is_blank)
    if domain.size < math.inf:
        left = computed("-", e.Value(int(domain.size), type=INTEGER), values(fits))
        new = computed("least", new, left)
    is_forced = all_of([totals.has(is_sure, is_blank), negated(totals.has(is_sure, fits))])
    low = computed("+", values(is_sure), when(is_forced, ONE, ZERO))
    if has_keys and is_sure != TRUE:
        low = when(any_of([totals.has(is_sure), totals.has(tree.is_absent(argument))]), low, ONE)
    high = computed("+", values(TRUE), new)
    return {"low": low, "high": high, "is blank": e.Compare("!=", low, high)}


def _lies_in(domain: Domain, value: Expression) -> Expression:
    if domain.listed is not None:
        require(domain.size <= _LONGEST_LIST)
        is_text = domain.kind == "text"
        listed = (
            e.Value(v, type=value.type) if is_text else end_value(value, v) for v in domain.listed
        )
        return any_of(e.Compare("=", value, own) for own in listed)
    ends = ((">=", domain.low), ("<=", domain.high))
    return all_of(
        e.Compare(sign, value, end_value(value, end)) for sign, end in ends if end is not None
    )
