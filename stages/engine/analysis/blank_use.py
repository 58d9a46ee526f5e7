"""Finds what the rules can tell apart among the values that a blank may hold.

One value can stand for many as long as the rules only test it against values that do not come from
other blanks, for then all that pass the same tests give the same answer.
"""

import functools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..core.names import HIDDEN, Signature
from ..language.dependencies import Dependencies, reach
from ..language.tree import Term
from .columns import Column
from .formulas import Comparison, Line, Operand
from .summary import Reading, Summary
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

_COMPUTES = "computes with it"
COMPUTES = f"this rule {_COMPUTES}"


class Test(NamedTuple):
    """One place where a rule compares a blank with other values."""

    summary: Summary
    place: Place
    line: Line
    orders: bool
    apart: frozenset[Origin]
    beside: frozenset[Origin]
    """What the blank meets only from its own row."""


class Reason(NamedTuple):
    """Why no value can stand for another."""

    summary: Summary | None
    text: str
    other_cure: str = ""


@dataclass
class Use:
    """All that the rules do with one column's blanks."""

    tests: list[Test] = field(default_factory=list)
    operands: list[Operand] = field(default_factory=list)
    whole: Reason | None = None
    """Why every value of the domain must be tried, if it must."""
    shown: Reason | None = None
    witnesses: int = 1
    """How many of the values that pass the same tests are needed.

    With one, `&k{age(P, A)}` would hold of a blank that is only known to lie in some interval.
    """


class BlankUse:
    """Collects a `Use` for each column with blanks, and the uses of each computed result."""

    def __init__(self, flow: Flow, shown: Collection[Signature] | None) -> None:
        """`shown` is None where every derived atom is."""
        self.of: dict[Column, Use] = defaultdict(Use)
        self.of_results: dict[Computed, list[Comparison | Operand]] = defaultdict(list)
        self._flow = flow
        self._sources: dict[Origin, set[Origin]] = defaultdict(set)
        for summary, scope in flow.scopes.items():
            for result in summary.results:
                operands = map(scope.origins, result.arguments)
                self._sources[Computed(summary, result)].update(*operands)
        for scope in flow.scopes.values():
            atoms = [read.atom for read in scope.summary.literals] + scope.summary.rivals
            met = (
                found for atom in atoms for found in origins_in(flow.atoms.get(atom.signature, {}))
            )
            if self._blanks_in(met):
                self._follow(scope)
                self._note_shown(scope, shown)
        for signature in shown or ():
            self._show(origins_in(flow.atoms.get(signature, {})), None, f"`{signature}`")

    def _blanks_in(self, origins: Iterable[Origin]) -> list[Unknown]:
        """Returns the blanks among these origins, and those that go into the results among them."""
        return unknowns_among(reach(origins, self._sources))

    def _require_exact(self, summary: Summary, origins: Iterable[Origin]) -> None:
        """Where it matters whether two results are equal, nothing stands for their operands."""
        results = [origin for origin in origins if isinstance(origin, Computed)]
        self._require_whole(self._blanks_in(results), summary, _COMPUTES)

    def _require_whole(self, origins: Iterable[Origin], summary: Summary, action: str) -> None:
        for unknown in unknowns_among(origins):
            use = self.of[unknown.column]
            use.whole = use.whole or Reason(summary, f"this rule {action}")

    def _follow(self, scope: Scope) -> None:
        summary = scope.summary
        operands = Counter[Term]()
        for result in summary.results:
            operands.update(result.arguments)
            values = list(map(scope.values, result.arguments))
            for position, own in enumerate(values):
                others = values[1 - position] if values[1:] else None
                for place, origins in own.items():
                    use = Operand(Computed(summary, result), position, place, origins, others)
                    self._use_results(origins, use)
                    for unknown in unknowns_among(origins):
                        self.of[unknown.column].operands.append(use)
        for term in Counter(summary.computed) - operands:
            self._require_whole(self._blanks_in(scope.origins(term)), summary, _COMPUTES)
        for origins in map(scope.origins, summary.extremes):
            self._require_exact(summary, origins)
            self._require_whole(origins, summary, "takes the least or the greatest of it")
        for order in scope.ordered:
            self._order(scope, order.low, order.high, "below" if order.strict else "above")
            self._order(scope, order.high, order.low, "above" if order.strict else "below")
        for meeting in scope.equalities():
            use = Comparison(summary, {Place(): meeting.others}, "around")
            self._use_results(meeting.origins, use)
            self._test(summary, meeting, "around", orders=False)
        for aggregate in summary.aggregates:
            if aggregate.counts:
                tuples = (scope.stored(terms, within=True) for terms in aggregate.tuples.values())
                self._count(summary, merged(part for found in tuples for part in found.items()))
        self._follow_beliefs(scope)

    def _order(self, scope: Scope, term: Term, other: Term, line: Line) -> None:
        others = scope.values(other)
        for meeting in meetings(scope.values(term), others):
            # Tuples are ordered by their first difference, and so tested for equality too.
            drawn = "around" if meeting.place.path else line
            self._test(scope.summary, meeting, drawn, orders=True)
            self._use_results(meeting.origins, Comparison(scope.summary, others, drawn))

    def _use_results(self, origins: Iterable[Origin], use: Comparison | Operand) -> None:
        for origin in origins:
            if isinstance(origin, Computed):
                self.of_results[origin].append(use)

    def _test(self, summary: Summary, meeting: Meeting, line: Line, orders: bool) -> None:
        place, origins, others, apart = meeting
        for unknown in unknowns_among(origins):
            column = unknown.column
            itself: set[Origin] = set() if column in apart else {column}
            for other in unknowns_among(others):
                is_one_cell = other.column is column and (
                    other not in apart or column.blank_count == 1
                )
                is_equal = is_one_cell and not (orders and (unknown.elsewhere or other.elsewhere))
                if is_equal or not (other in apart or _share_a_row(column, other.column)):
                    itself.add(other)
                # A blank can be cut at all that one with fewer values holds.
                elif not _has_fewer_values(other.column, column):
                    whose = "" if other.column is column else f", those of `{other.column.name}`"
                    self._require_whole([unknown], summary, f"compares it with other blanks{whose}")
            test = Test(summary, place, line, orders, apart - itself, others - apart - itself)
            if test.apart or test.beside:
                self.of[column].tests.append(test)

    def _count(self, summary: Summary, tuples: Values) -> None:
        """An aggregate counts equal tuples once, and so compares its elements with each other."""
        self._require_exact(summary, origins_in(tuples))
        possible = [blank for blank in unknowns_among(origins_in(tuples)) if blank.elsewhere]
        self._require_whole(possible, summary, "counts the values that it may hold")
        for meeting in meetings(tuples, tuples):
            self._test(summary, meeting, "around", orders=False)

    def _follow_beliefs(self, scope: Scope) -> None:
        summary = scope.summary
        for literal in summary.literals:
            if literal.modality:
                self._require_exact(summary, scope.origins(literal.atom))
                for unknown in unknowns_among(scope.origins(literal.atom)):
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
                self._require_whole(chosen, summary, "chooses among the values that it may hold")
            if unknowns and self._loops(head.signature, through_braces=True):
                self._require_whole(
                    unknowns, summary, "puts it in an atom that beliefs feed back on"
                )

    def _loops(self, signature: Signature, through_braces: bool) -> bool:
        """Whether a predicate depends on itself through braces, or else through negation."""
        reads = self._recursive_reads.get(signature, ())
        return any(r.modality if through_braces else r.element or not r.positive for r in reads)

    @functools.cached_property
    def _recursive_reads(self) -> dict[Signature, list[Reading]]:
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
        for unknown in self._blanks_in(origins):
            use = self.of[unknown.column]
            use.shown = use.shown or Reason(
                summary, f"its value reaches the answer, in {name}", cure
            )


def _has_fewer_values(column: Column, other: Column) -> bool:
    return not column.is_open and (other.is_open or column.declared_size < other.declared_size)


def _by_path(values: Values) -> Iterable[frozenset[Origin]]:
    return merged((Place(place.path), origins) for place, origins in values.items()).values()


def _share_a_row(column: Column, other: Column) -> bool:
    own, others = column.blanks, other.blanks
    return own is not None and others is not None and bool((own & others).any())
