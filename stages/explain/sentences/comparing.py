"""Compares two values. Where unknowns leave that open, it solves the comparison for them."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ...engine.exact import intervals
from ...engine.exact.intervals import Intervals
from ...engine.language.tree import MIRRORED, OPPOSITES
from ...engine.language.values import compare as compare_constants
from ...engine.language.values import test
from .batch import Batch
from .claims import FALSE, TRUE, Claim, Statement, Test, all_of, any_of, negated, stating
from .expressions import (
    FLOOR,
    Blank,
    Compound,
    Counted,
    End,
    Expression,
    Opaque,
    Operation,
    Said,
    Value,
    is_firm,
    is_identity,
    is_made_up_key,
    is_text,
    is_whole,
    unnamed,
    varies,
)
from .sums import Sum, added, as_sum, divided, subject_of, times

_MOST_CASES, _MOST_CONSTANT_CASES = 5, 40


class Span(NamedTuple):
    """The least and the greatest value of something unknown. An end of None is open."""

    low: Value | None = None
    high: Value | None = None
    is_low_strict: bool = False
    is_high_strict: bool = False


Narrowed = Mapping[Value, Span]
"""Some blanks, with spans that take the place of their own."""
_AS_THEY_ARE: Narrowed = {}


def compare(batch: Batch, left: Value, relation: str, right: Value) -> Claim:
    statement, sides = Statement(left, relation, right), (unnamed(left), unnamed(right))
    if sides[0] == sides[1] and not (isinstance(sides[0], Operation) and not is_firm(left)):
        holds = "=" in relation and relation != "!="
        return (TRUE if holds else FALSE) if left == right else _stated(holds, statement)
    if is_firm(left) and is_firm(right):
        return _stated(batch.holds(left, relation, right), statement)
    if isinstance(sides[0], Compound) and isinstance(sides[1], Compound) and relation in "!=":
        return _compare_compounds(batch, sides[0], relation, sides[1])
    if is_text(left) or is_text(right):
        return _compare_texts(batch, statement, *sides)
    if (found := batch.tables.remembered.get(statement)) is None:
        before, difference = batch.questions, as_sum(Operation("-", left, right))
        found = _solved(batch, statement, difference)
        if batch.questions == before and all(isinstance(own, Blank) for own in difference.terms):
            batch.tables.remembered[statement] = found
    return stating(found, statement) if isinstance(found, bool) else found


def _stated(holds: bool, statement: Statement) -> Claim:
    """Nothing is said of two constants, or of whether two rows are the same."""
    sides: Any = statement.left, statement.right
    named = [side for side in sides if isinstance(side, Expression) and not is_made_up_key(side)]
    only_joins = all(map(is_identity, sides if len(named) == 2 else named))
    has_constant = len(named) == 1 and not any(map(is_made_up_key, sides))
    if not named or (statement.relation in "!=" and only_joins and not has_constant):
        return TRUE if holds else FALSE
    left, right = (Said(side) if is_made_up_key(side) else side for side in sides)
    return stating(holds, Statement(left, statement.relation, right))


def _compare_compounds(batch: Batch, left: Compound, relation: str, right: Compound) -> Claim:
    are_equal: Claim = FALSE
    if (left.name, len(left.operands)) == (right.name, len(right.operands)):
        pairs = zip(left.operands, right.operands, strict=True)
        are_equal = all_of(compare(batch, first, "=", second) for first, second in pairs)
    return are_equal if relation == "=" else negated(are_equal)


def listed(subject: Value) -> Sequence[Any] | None:
    """Returns all that something unknown can hold, if that is a list."""
    if isinstance(subject, Opaque):
        return subject.labels or None
    declared = subject.column.declared if isinstance(subject, Blank) and subject.column else None
    return declared if isinstance(declared, list) else None


def _compare_texts(batch: Batch, statement: Statement, subject: Value, limit: Value) -> Claim:
    relation = statement.relation
    if is_firm(subject):
        subject, relation, limit = limit, MIRRORED[relation], subject
    if isinstance(limit, tuple) or is_text(subject) != (is_text(limit) or isinstance(limit, str)):
        # Values of two sorts compare by their sorts alone.
        examples = (
            o if isinstance(o, tuple) else "" if is_text(o) else 0 for o in (subject, limit)
        )
        return stating(compare_constants(next(examples), relation, next(examples)), statement)
    if not is_firm(limit) or isinstance(subject, Compound):
        return Test(statement)
    if (values := listed(subject)) is None:
        return Test(statement, subject, relation, limit) if relation in "!=" else Test(statement)
    constant = batch.fixed(limit)
    outcomes = {test(value, relation, constant) for value in values}
    if len(outcomes) == 1:
        return stating(bool(outcomes.pop()), statement)
    return Test(statement, subject, relation, constant)


def _solved(batch: Batch, statement: Statement, difference: Sum) -> Test | bool:
    """Solves `difference relation 0`."""
    terms = {term: own for term, own in difference.terms.items() if batch.holds(own, "!=", 0)}
    if not terms:
        return batch.holds(difference.constant, statement.relation, 0)
    subject, factor = subject_of(terms)
    relation = statement.relation if batch.holds(factor, ">", 0) else MIRRORED[statement.relation]
    limit = divided(difference.constant, times(factor, -1))
    if is_whole(subject) and not is_whole(limit):
        limit = _whole_limit(limit, relation)
    if (truth := truth_of(batch, subject, relation, limit)) is not None:
        return truth
    cases = _by_elements(batch, statement, Sum(difference.constant, terms))
    return Test(statement, subject, relation, limit, cases)


def _whole_limit(limit: Value, relation: str) -> Value:
    if relation in "!=":
        return limit
    way = 1 if relation in ("<=", ">") else -1
    inner = times(limit, way)
    return times(math.floor(inner) if isinstance(inner, Fraction) else Operation(FLOOR, inner), way)


def _by_elements(batch: Batch, statement: Statement, difference: Sum) -> Claim | None:
    """Says a test on a total by which of its open elements count, if those are few."""
    counted = [term for term in difference.terms if isinstance(term, Counted)]
    are_constant = not any(isinstance(term.weight, Expression) for term in counted)
    if not counted or len(counted) > (_MOST_CONSTANT_CASES if are_constant else _MOST_CASES):
        return None
    others = {term: own for term, own in difference.terms.items() if term not in counted}
    shares = [as_sum(term.weight).times(difference.terms[term]) for term in counted]

    @functools.cache
    def cases(turn: int, constant: Value, terms: tuple[tuple[Value, Value], ...]) -> Claim:
        so_far = Sum(constant, dict(terms))
        if turn == len(counted):
            found = _solved(batch, statement, so_far)
            return found if isinstance(found, Test) else TRUE if found else FALSE
        more, claim = so_far.plus(shares[turn]), counted[turn].claim
        counting = all_of([claim, cases(turn + 1, more.constant, tuple(more.terms.items()))])
        return any_of([counting, all_of([negated(claim), cases(turn + 1, constant, terms)])])

    return cases(0, difference.constant, tuple(others.items()))


def truth_of(
    batch: Batch, subject: Value, relation: str, limit: Value, narrowed: Narrowed = _AS_THEY_ARE
) -> bool | None:
    """Says whether an unknown number compares so with a firm one, or None if it may or may not."""
    if subject not in narrowed and (values := listed(subject)) is not None:
        constant = batch.fixed(limit)
        outcomes = {bool(test(value, relation, constant)) for value in values}
        return outcomes.pop() if len(outcomes) == 1 else None
    if relation in "!=":
        is_between = is_whole(subject) and not is_whole(limit)
        if is_between and batch.holds(Operation(FLOOR, limit), "!=", limit):
            return relation == "!="
        sides = [truth_of(batch, subject, own, limit, narrowed) for own in ("<=", ">=")]
        if False in sides or all(sides):
            return all(sides) == (relation == "=")
        return None
    if ">" in relation:
        truth = truth_of(batch, subject, OPPOSITES[relation], limit, narrowed)
        return None if truth is None else not truth
    if not is_linear(subject):
        return _truth_by_floats(batch, subject, relation, limit, narrowed)
    low, high, is_low_strict, is_high_strict = span_of(batch, subject, narrowed)
    if high is not None and batch.holds(high, "<=" if is_high_strict else relation, limit):
        return True
    if low is not None and not batch.holds(low, "<" if is_low_strict else relation, limit):
        return False
    return None


def is_linear(value: Value) -> bool:
    return all(
        is_linear(term.weight) if isinstance(term, Counted) else isinstance(term, Blank | Opaque)
        for term in as_sum(value).terms
    )


def span_of(batch: Batch, value: Value, narrowed: Narrowed = _AS_THEY_ARE) -> Span:
    """Takes a linear value."""
    if value in narrowed:
        return narrowed[value]
    if isinstance(value, Blank):
        return _span_of_blank(batch, value)
    if isinstance(value, Opaque):
        return Span(value.ends[0], value.ends[1])
    if not is_linear(value):
        return Span()
    if isinstance(value, Counted):
        low, high, *_ = span_of(batch, value.weight, narrowed)
        return Span(_towards("@min", low), _towards("@max", high))
    constant, terms = as_sum(value)
    ends: list[Value | None] = [constant, constant]
    are_strict = [False, False]
    for term, weight in terms.items():
        own, is_turned = span_of(batch, term, narrowed), batch.holds(weight, "<", 0)
        for side in (0, 1):
            so_far, end = ends[side], own[side ^ is_turned]
            ends[side] = (
                None if so_far is None or end is None else added(so_far, times(end, weight))
            )
            are_strict[side] |= bool(own[2 + (side ^ is_turned)])
    return Span(ends[0], ends[1], *are_strict)


def _towards(sign: str, end: Value | None) -> Value | None:
    """Widens an end so that it takes in 0."""
    if isinstance(end, int | Fraction):
        return (min if sign == "@min" else max)(end, 0)
    return None if end is None else Operation(sign, end, 0)


def _span_of_blank(batch: Batch, blank: Blank) -> Span:
    column, row = blank.column, blank.row
    if not column or not row.is_firm:
        return Span()
    if values := listed(blank):
        return Span(values[0], values[-1])
    ranges, cells = column.blank_ranges, batch.tables.cells(column)
    if not ranges:
        return Span()
    if len(ranges.distinct) == 1 or not varies(row):
        at = 0 if len(ranges.distinct) == 1 else cells.range_of_rows[row.at]
        return Span(*ranges.distinct[at])
    shape = batch.decide(
        (blank, End), lambda: cells.range_shapes[cells.range_of_rows[batch.positions(row)]]
    )
    low, high = (End(row, column, side) if shape >> side & 1 else None for side in (0, 1))
    return Span(low, high, bool(shape & 4), bool(shape & 8))


def unknowns_in(value: Value) -> Iterator[Value]:
    if isinstance(value := unnamed(value), Operation):
        for operand in () if value.is_firm else value.operands:
            yield from unknowns_in(operand)
    elif not is_firm(value):
        yield value


def _truth_by_floats(
    batch: Batch, subject: Value, relation: str, limit: Value, narrowed: Narrowed
) -> bool | None:
    spans = {own: span_of(batch, own, narrowed) for own in unknowns_in(subject)}

    def enclosed(span: Span) -> Intervals:
        low = np.array([-np.inf]) if span.low is None else batch.enclosed(span.low).low
        high = np.array([np.inf]) if span.high is None else batch.enclosed(span.high).high
        return Intervals(low, high, np.zeros(1, np.bool_))

    def of_rows() -> Any:
        unknowns = {own: enclosed(span) for own, span in spans.items()}
        left, right = batch.enclosed(subject, unknowns), batch.enclosed(limit)
        surely, maybe, _ = intervals.apply(relation, left, right)
        # Where the value may be undefined, neither the test nor its opposite is sure to hold.
        return np.where(left.may_fail, 1, surely + maybe).astype(np.int8)

    if varies(subject) or varies(limit):
        outcome = batch.decide((subject, relation, limit, *spans.values()), of_rows)
    else:
        outcome = of_rows()[0]
    return (False, None, True)[outcome]
