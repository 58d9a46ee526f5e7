"""Finds what the rules do with each column's blanks, and so how those can be represented.

One value can stand for many as long as the rules only test it against values that do not come from
other blanks, for then all that pass the same tests give the same answer. A range can go almost
anywhere else, but not where the identity of an atom matters, as inside braces.
"""

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..core.names import HIDDEN, Constant, Signature
from ..core.numbers import Number
from ..language.arithmetic import BITWISE
from ..language.dependencies import Dependencies
from ..language.tree import Function, Term
from ..language.values import opposite
from .columns import Column
from .summary import Reading, Summary
from .term_types import Types, sign_of
from .value_flow import (
    Computed,
    Flow,
    Meeting,
    Origin,
    Place,
    Scope,
    Unknown,
    Values,
    meetings,
    merged,
    origins_in,
    unknowns_among,
)

FEW = 100
"""Up to here a list is used as it was written, an open text has its column's own values, and
thresholds are worth cutting at."""

Sides = tuple[bool, ...]
"""Where a test divides the numbers: True is just above its threshold, and False just below."""
_AROUND = (False, True)
_DEFINE_AN_ATOM = " Or test the value in a rule of its own, and put that rule's head in the braces."


class Test(NamedTuple):
    """One place where a rule compares a blank with other values."""

    summary: Summary
    sides: Sides
    orders: bool
    apart: frozenset[Origin]
    beside: frozenset[Origin]
    """What the blank meets only from its own row."""


class Reason(NamedTuple):
    """Why some way of representing a blank will not do."""

    summary: Summary | None
    text: str
    other_cure: str = ""


@dataclass
class Use:
    """All that the rules do with one column's blanks."""

    tests: list[Test] = field(default_factory=list)
    results: list[Computed] = field(default_factory=list)
    """The arithmetic that they go into, directly or not."""
    partners: set[Column] = field(default_factory=set)
    """The columns whose blanks they are compared with, or are once computed with."""
    across_rows: bool = False
    """Whether they are compared with the blanks of other rows."""
    counted_by_clingo: bool = False
    """Whether they reach an aggregate that clingo's grounder may get, which takes no range."""
    strains_a_recursion: bool = False
    """Whether a recursion computes with them in a way that ranges may not get through."""
    is_equated: bool = False
    """Whether it matters that they equal some other value."""
    no_classes: Reason | None = None
    """Why no value can stand for another, if none can."""
    is_only_compared: bool = True
    """Whether all that stands against classes is that a query compares it with other blanks."""
    no_range: Reason | None = None
    """Why values must be listed, if they must."""
    shown: Reason | None = None
    shown_in: set[Origin] = field(default_factory=set)
    """The blank itself and the results, of those that reach the answer."""
    witnesses: int = 1
    """How many of the values that pass the same tests are needed.

    With one, `&k{age(P, A)}` would hold of a blank that is only known to lie in some interval.
    """


class BlankUse:
    """Collects a `Use` for each column with blanks."""

    def __init__(self, flow: Flow, types: Types, shown: Collection[Signature] | None) -> None:
        """`shown` is None where every derived atom is."""
        self.of: dict[Column, Use] = defaultdict(Use)
        self._flow, self._types = flow, types
        for scope in flow.scopes.values():
            atoms = [read.atom for read in scope.summary.literals] + scope.summary.rivals
            met = (
                found for atom in atoms for found in origins_in(flow.atoms.get(atom.signature, {}))
            )
            if self._blanks_in(met):
                self._follow(scope)
                self._follow_beliefs(scope)
                self._note_listing(scope)
                self._note_recursion(scope)
                self._note_shown(scope, shown)
        for signature in shown or ():
            self._show(origins_in(flow.atoms.get(signature, {})), None, f"`{signature}`")
        # A listed blank is cut at the values of a partner that has fewer, so those are needed too.
        for column in sorted(self.of, key=size_of, reverse=True):
            for other in self.of[column].partners:
                if size_of(other) < size_of(column) and not self.of[column].no_classes:
                    self.of[other].no_range = self.of[other].no_range or self.of[column].no_range

    def _blanks_in(self, origins: Iterable[Origin]) -> list[Unknown]:
        """Returns the blanks among these origins, and those that go into the results among them."""
        return unknowns_among(self._types.ingredients(origins))

    def _forbid_classes(
        self, origins: Iterable[Origin], summary: Summary, action: str, compares: bool = False
    ) -> None:
        for unknown in self._blanks_in(origins):
            use = self.of[unknown.column]
            use.is_only_compared &= compares and summary.place.file.is_query
            use.no_classes = use.no_classes or Reason(summary, f"this rule {action}")

    def _forbid_ranges(
        self, origins: Iterable[Origin], summary: Summary, action: str, cure: str = ""
    ) -> None:
        for unknown in self._blanks_in(origins):
            use = self.of[unknown.column]
            use.no_range = use.no_range or Reason(summary, f"this rule {action}", cure)

    def _follow(self, scope: Scope) -> None:
        summary = scope.summary
        for result in (Computed(summary, result) for result in summary.results):
            for unknown in self._blanks_in([result]):
                self.of[unknown.column].results.append(result)
        for term in summary.computed:
            self._forbid_classes(scope.origins(term), summary, "computes with it")
        for origins in map(scope.origins, summary.extremes):
            self._forbid_classes(origins, summary, "takes the least or the greatest of it")
        for order in scope.ordered:
            self._order(scope, order.low, order.high, is_above=not order.strict)
            self._order(scope, order.high, order.low, is_above=order.strict)
        for meeting in scope.equalities:
            self._test(summary, meeting, _AROUND, orders=False)
        for aggregate in summary.aggregates:
            terms = [*aggregate.tuples.values(), *aggregate.guards]
            for unknown in self._blanks_in(set().union(*map(scope.origins, terms))):
                self.of[unknown.column].counted_by_clingo |= summary in self._on_clingo
            if aggregate.counts:
                tuples = (scope.stored(terms, within=True) for terms in aggregate.tuples.values())
                self._count(summary, merged(part for found in tuples for part in found.items()))

    @functools.cached_property
    def _on_clingo(self) -> set[Summary]:
        """The rules with a compound term or a recursive conditional, and all that they feed."""
        summaries = self._flow.scopes
        starts = {s for s in summaries if s.is_nested or (s.has_conditional and self._recurs(s))}
        graph = Dependencies(
            ([head.signature for head in s.heads], [read.atom.signature for read in s.literals])
            for s in summaries
        )
        fed = graph.above(head.signature for s in starts for head in s.heads)
        return {
            summary
            for summary in summaries
            if summary in starts
            or any(
                at.signature in fed for at in (*summary.heads, *(r.atom for r in summary.literals))
            )
        }

    def _order(self, scope: Scope, term: Term, other: Term, is_above: bool) -> None:
        for meeting in meetings(scope.values(term), scope.values(other)):
            # Tuples are ordered by their first difference, and so tested for equality too.
            sides = _AROUND if meeting.place.path else (is_above,)
            self._test(scope.summary, meeting, sides, orders=True)

    def _test(self, summary: Summary, meeting: Meeting, sides: Sides, orders: bool) -> None:
        _, origins, others, apart = meeting
        results = [[o for o in side if isinstance(o, Computed)] for side in (origins, others)]
        for unknown in self._blanks_in(results[0]):
            self.of[unknown.column].partners.update(o.column for o in self._blanks_in(others))
        for unknown in unknowns_among(origins):
            column, use = unknown.column, self.of[unknown.column]
            use.partners.update(other.column for other in self._blanks_in(results[1]))
            itself: set[Origin] = set() if column in apart else {column}
            for other in unknowns_among(others):
                is_one_cell = other.column is column and (
                    other not in apart or column.blank_count == 1
                )
                is_equal = is_one_cell and not (orders and (unknown.elsewhere or other.elsewhere))
                if is_equal or not (other in apart or column.shares_an_unknown_row(other.column)):
                    itself.add(other)
                    continue
                use.partners.add(other.column)
                use.across_rows |= other in apart
                # A blank can be cut at all that one with fewer values holds.
                if size_of(other.column) >= size_of(column):
                    whose = "" if other.column is column else f", those of `{other.column.name}`"
                    self._forbid_classes(
                        [unknown], summary, f"compares it with other blanks{whose}", compares=True
                    )
            test = Test(summary, sides, orders, apart - itself, others - apart - itself)
            if test.apart or test.beside:
                use.tests.append(test)
                use.is_equated |= sides == _AROUND
        if Computed(summary, None) in self._types.ingredients(others):
            self._forbid_ranges(origins, summary, "solves for a variable by it")

    def _count(self, summary: Summary, tuples: Values) -> None:
        """An aggregate counts equal tuples once, and so compares its elements with each other."""
        possible = [blank for blank in unknowns_among(origins_in(tuples)) if blank.elsewhere]
        self._forbid_classes(possible, summary, "counts the values that it may hold")
        for meeting in meetings(tuples, tuples):
            self._test(summary, meeting, _AROUND, orders=False)

    def _note_listing(self, scope: Scope) -> None:
        """Finds the places, other than braces, that a range cannot stand in."""
        summary, atoms = scope.summary, self._flow.atoms

        def forbid(terms: Iterable[Term], action: str) -> None:
            for term in terms:
                self._forbid_ranges(scope.origins(term), summary, action)

        def forbid_in(heads: Iterable[Function], action: str) -> None:
            for head in heads:
                self._forbid_ranges(origins_in(atoms.get(head.signature, {})), summary, action)

        for place, origins, others, _ in (*scope.orders, *scope.equalities):
            if place.path and others:
                self._forbid_ranges(origins, summary, "compares compound terms that hold it")
        for interval in summary.intervals:
            forbid(interval.arguments, "makes it an end of `..`")
        for result in (result for result in summary.results if result.sign in BITWISE):
            forbid(result.arguments, f"takes its bits, with `{result.sign}`")
        forbid(summary.choice_guards, "bounds a choice by it")
        forbid_in(summary.rivals, "has it in a disjunction or an `#edge`")
        if summary.choice_guards or summary.rule.directive == "#external":
            forbid_in((head.atom for head in summary.rule.heads), "counts or guesses atoms with it")
        negated = (
            h for h in summary.heads if Signature(opposite(h.name), h.signature.arity) in atoms
        )
        forbid_in(negated, "puts it in an atom that has a classical negation")

    def _recurs(self, summary: Summary) -> bool:
        """Whether a rule reads its own result. The atom that stands for a weight does not count."""
        loop = [r for head in summary.heads for r in self.recursive_reads.get(head.signature, ())]
        return any(r in loop and not r.atom.name.startswith(HIDDEN) for r in summary.literals)

    def _note_recursion(self, scope: Scope) -> None:
        """Finds a recursion that may end only by a blank's value, or sum a negative weight."""
        summary, types = scope.summary, self._types
        if not self._recurs(summary):
            return
        for result in (Computed(summary, term) for term in summary.results):
            inputs = types.ingredients(set().union(*types.operands[result]))
            if sign_of(result) == "#sum":
                is_strain = any(map(_may_make_negative, inputs))
            else:
                is_plain = sign_of(result) in "+-" and result not in self._tested_in_recursion
                is_strain = result in inputs and not is_plain
            for unknown in unknowns_among(inputs) if is_strain else ():
                self.of[unknown.column].strains_a_recursion = True

    @functools.cached_property
    def _tested_in_recursion(self) -> set[Origin]:
        scopes = (scope for summary, scope in self._flow.scopes.items() if self._recurs(summary))
        tests = (test for scope in scopes for test in (*scope.orders, *scope.equalities))
        return self._types.ingredients(origin for test in tests for origin in test.origins)

    def _follow_beliefs(self, scope: Scope) -> None:
        summary = scope.summary
        for atom in (literal.atom for literal in summary.literals if literal.modality):
            inside = set().union(
                *scope.read_at(atom), [] if summary.is_bridge else scope.origins(atom)
            )
            self._forbid_ranges(inside, summary, "has its value in `&k` or `&m`", _DEFINE_AN_ATOM)
            for unknown in unknowns_among(scope.origins(atom)):
                use = self.of[unknown.column]
                use.witnesses = max(use.witnesses, 2)
        # Tests for equality among n values, and the cell's own, cannot count past n + 1.
        possible = Counter(
            unknown.column
            for values in scope.variables.values()
            for origins in _by_path(values)
            for unknown in unknowns_among(origins)
            if unknown.elsewhere
        )
        for column, count in possible.items():
            self.of[column].witnesses = max(self.of[column].witnesses, count + 1)
        for head in summary.heads:
            unknowns = self._blanks_in(scope.origins(head))
            chosen = [blank for blank in unknowns if blank.elsewhere]
            if chosen and (summary.guesses or self._loops(head.signature, through_braces=False)):
                self._forbid_classes(chosen, summary, "chooses among the values that it may hold")
            if unknowns and self._loops(head.signature, through_braces=True):
                self._forbid_classes(
                    unknowns, summary, "puts it in an atom that beliefs feed back on"
                )

    def _loops(self, signature: Signature, through_braces: bool) -> bool:
        """Whether a predicate depends on itself through braces, or else through negation."""
        reads = self.recursive_reads.get(signature, ())
        return any(r.modality if through_braces else r.element or not r.positive for r in reads)

    @functools.cached_property
    def recursive_reads(self) -> dict[Signature, list[Reading]]:
        """For each predicate, the literals by which its recursion reads itself."""
        pairs = [
            (head.signature, read)
            for summary in self._flow.scopes
            for head in summary.heads
            for read in summary.literals
        ]
        level = Dependencies(([head], [read.atom.signature]) for head, read in pairs).level
        reads = defaultdict(list)
        for head, read in pairs:
            if level[head] == level[read.atom.signature]:
                reads[level[head]].append(read)
        return {signature: reads[level[signature]] for signature in level}

    def _note_shown(self, scope: Scope, shown: Collection[Signature] | None) -> None:
        summary = scope.summary
        for term in summary.shown:
            self._show(scope.origins(term), summary, "a `#show`")
        for head in summary.heads:
            if not head.name.startswith(HIDDEN) if shown is None else head.signature in shown:
                self._show(scope.origins(head), summary, f"`{head.signature}`")

    def _show(self, origins: Iterable[Origin], summary: Summary | None, name: str) -> None:
        cure = " Or `#show` only predicates that do not hold the value."
        for origin in origins:
            for use in (self.of[unknown.column] for unknown in self._blanks_in([origin])):
                text = f"its value reaches the answer, in {name}"
                use.shown = use.shown or Reason(summary, text, cure)
                use.shown_in.add(origin)


def finite_values(column: Column) -> Sequence[Number] | Sequence[str] | None:
    """All that its blanks can hold, if that is finite and the same for each. Moments are days."""
    ranges = column.blank_ranges if column.declared is None else None
    if ranges is None or len(ranges.distinct) != 1:
        return column.declared
    low, high = ranges.distinct[0][:2]
    if low is None or high is None:
        return None
    return range(int(low), int(high) + 1) if column.is_whole else [low] if low == high else None


def size_of(column: Column) -> float:
    """How many `finite_values` there are, or infinity."""
    values = finite_values(column)
    # `len` stops short of a range over all 64 bits.
    if isinstance(values, range):
        return values.stop - values.start
    return math.inf if values is None else len(values)


def _may_make_negative(origin: Origin) -> bool:
    match origin:
        case Computed():
            return sign_of(origin) == "-"
        case Constant(value):
            return not isinstance(value, str) and value < 0
        case Unknown(column):
            return (low := column.declared_range.low) is None or low < 0
    return isinstance(origin, Column) and min(origin.ends or [0]) < 0


def _by_path(values: Values) -> Iterable[frozenset[Origin]]:
    return merged((Place(place.path), origins) for place, origins in values.items()).values()
