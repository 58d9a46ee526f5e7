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
from .summary import Summary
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
)

COMPUTES = "this rule computes with it"


class Test(NamedTuple):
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
    tests: list[Test] = field(default_factory=list)
    operands: list[Operand] = field(default_factory=list)
    whole: Reason | None = None
    shown: Reason | None = None
    witnesses: int = 1
    """How many of the values that pass the same tests are needed.

    With one, `&k{age(P, A)}` would hold of a blank that is only known to lie in some interval.
    """


def _unknowns(origins: Iterable[Origin]) -> list[Unknown]:
    found = [origin for origin in origins if isinstance(origin, Unknown)]
    return sorted(found, key=lambda one: (one.column.table, one.column.name, one.elsewhere))


class BlankUse:
    def __init__(self, flow: Flow, shown: Collection[Signature] | None) -> None:
        """`shown` is None where every derived atom is."""
        self.of: dict[Column, Use] = defaultdict(Use)
        self.of_results: dict[Computed, list[Comparison | Operand]] = defaultdict(list)
        self._flow = flow
        self._sources: dict[Origin, set[Origin]] = defaultdict(set)
        for summary, scope in flow.scopes.items():
            for result in summary.results:
                self._sources[Computed(summary, result)].update(
                    *map(scope.origins, result.arguments)
                )
        for scope in flow.scopes.values():
            met = origins_in(merged(self._met_by(scope)))
            if _unknowns(reach(met, self._sources)):
                self._follow(scope)
                self._note_shown(scope, shown)
        for signature in shown or ():
            self._show(origins_in(flow.atoms.get(signature, {})), _shown(None, f"`{signature}`"))

    def _behind(self, origins: Iterable[Origin]) -> list[Unknown]:
        """The blanks that go into the results among these origins."""
        results = [origin for origin in origins if isinstance(origin, Computed)]
        return _unknowns(reach(results, self._sources))

    def _require_exact(self, summary: Summary, origins: Iterable[Origin]) -> None:
        """Where it matters whether two results are equal, nothing stands for their operands."""
        self._require_whole(self._behind(origins), Reason(summary, COMPUTES))

    def _met_by(self, scope: Scope) -> Iterable[tuple[Place, frozenset[Origin]]]:
        for atom in [one.atom for one in scope.summary.literals] + scope.summary.rivals:
            yield from self._flow.atoms.get(atom.signature, {}).items()

    def _require_whole(self, unknowns: Iterable[Unknown], reason: Reason) -> None:
        for unknown in unknowns:
            use = self.of[unknown.column]
            use.whole = use.whole or reason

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
                    for unknown in _unknowns(origins):
                        self.of[unknown.column].operands.append(use)
        for term in Counter(summary.computed) - operands:
            origins = reach(scope.origins(term), self._sources)
            self._require_whole(_unknowns(origins), Reason(summary, COMPUTES))
        for term in summary.extremes:
            self._require_exact(summary, scope.origins(term))
            self._require_whole(
                _unknowns(scope.origins(term)),
                Reason(summary, "this rule takes the least or the greatest of it"),
            )
        for order in scope.ordered:
            self._order(scope, order.low, order.high, "below" if order.strict else "above")
            self._order(scope, order.high, order.low, "above" if order.strict else "below")
        for meeting in scope.equalities():
            self._use_results(
                meeting.origins, Comparison(summary, {Place(): meeting.others}, "around")
            )
            self._test(summary, meeting, "around", orders=False)
        for aggregate in summary.aggregates:
            if aggregate.counts:
                tuples = (scope.stored(one, within=True) for one in aggregate.tuples.values())
                self._count(summary, merged(part for one in tuples for part in one.items()))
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
        for unknown in _unknowns(origins):
            column = unknown.column
            itself: set[Origin] = set() if column in apart else {column}
            for other in _unknowns(others):
                is_one_cell = other.column is column and (
                    other not in apart or column.blank_count == 1
                )
                is_equal = is_one_cell and not (orders and (unknown.elsewhere or other.elsewhere))
                if is_equal or not (other in apart or _share_a_row(column, other.column)):
                    itself.add(other)
                # A blank can be cut at all that one with fewer values holds.
                elif not _has_fewer_values(other.column, column):
                    self._require_whole([unknown], _compared(summary, column, other.column))
            test = Test(summary, place, line, orders, apart - itself, others - apart - itself)
            if test.apart or test.beside:
                self.of[column].tests.append(test)

    def _count(self, summary: Summary, tuples: Values) -> None:
        """An aggregate counts equal tuples once, and so compares its elements with each other."""
        self._require_exact(summary, origins_in(tuples))
        self._require_whole(
            [one for one in _unknowns(origins_in(tuples)) if one.elsewhere],
            Reason(summary, "this rule counts the values that it may hold"),
        )
        for meeting in meetings(tuples, tuples):
            self._test(summary, meeting, "around", orders=False)

    def _follow_beliefs(self, scope: Scope) -> None:
        summary = scope.summary
        for literal in summary.literals:
            if literal.modality:
                self._require_exact(summary, scope.origins(literal.atom))
                for unknown in _unknowns(scope.origins(literal.atom)):
                    use = self.of[unknown.column]
                    use.witnesses = max(use.witnesses, 2)
        # Tests for equality among n values, and the cell's own, cannot count past n + 1.
        possible = Counter(
            unknown.column
            for values in scope.variables.values()
            for origins in _by_path(values)
            for unknown in _unknowns(origins)
            if unknown.elsewhere
        )
        for column, count in possible.items():
            self.of[column].witnesses = max(self.of[column].witnesses, count + 1)
        for head in summary.heads:
            unknowns = _unknowns(reach(scope.origins(head), self._sources))
            chosen = [one for one in unknowns if one.elsewhere]
            if chosen and (summary.guesses or head.signature in self._in_negative_loops):
                self._require_whole(
                    chosen, Reason(summary, "this rule chooses among the values that it may hold")
                )
            if unknowns and head.signature in self._in_subjective_loops:
                self._require_whole(
                    unknowns,
                    Reason(summary, "this rule puts it in an atom that beliefs feed back on"),
                )

    @functools.cached_property
    def _in_negative_loops(self) -> set[Signature]:
        return self._in_loops(objective=True)

    @functools.cached_property
    def _in_subjective_loops(self) -> set[Signature]:
        return self._in_loops(objective=False)

    def _in_loops(self, objective: bool) -> set[Signature]:
        """The predicates that depend on themselves through braces, or else through negation."""
        pairs = [
            (head.signature, read)
            for summary in self._flow.scopes
            for head in summary.heads
            for read in summary.literals
        ]
        level = Dependencies(([head], [read.atom.signature]) for head, read in pairs).level
        looping = {
            level[head]
            for head, read in pairs
            if level[head] == level[read.atom.signature]
            and ((not read.positive or read.element) if objective else read.modality)
        }
        return {signature for signature in level if level[signature] in looping}

    def _note_shown(self, scope: Scope, shown: Collection[Signature] | None) -> None:
        summary = scope.summary
        terms = [(term, "a `#show`") for term in summary.shown]
        for head in summary.heads:
            if not head.name.startswith(HIDDEN) if shown is None else head.signature in shown:
                terms.append((head, f"`{head.signature}`"))
        for term, name in terms:
            self._show(scope.origins(term), _shown(summary, name))

    def _show(self, origins: Iterable[Origin], reason: Reason) -> None:
        for unknown in _unknowns(reach(origins, self._sources)):
            use = self.of[unknown.column]
            use.shown = use.shown or reason


def _has_fewer_values(one: Column, other: Column) -> bool:
    return not one.is_open and (other.is_open or one.declared_size < other.declared_size)


def _by_path(values: Values) -> Iterable[frozenset[Origin]]:
    return merged((Place(place.path), origins) for place, origins in values.items()).values()


def _share_a_row(one: Column, other: Column) -> bool:
    return (
        one.blanks is not None
        and other.blanks is not None
        and (one.blanks & other.blanks).any().item()
    )


def _compared(summary: Summary, column: Column, other: Column) -> Reason:
    whose = "" if other is column else f", those of `{other.name}`"
    return Reason(summary, f"this rule compares it with other blanks{whose}")


def _shown(summary: Summary | None, name: str) -> Reason:
    return Reason(
        summary,
        f"its value reaches the answer, in {name}",
        " Or `#show` only predicates that do not hold the value.",
    )
