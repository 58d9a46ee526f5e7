"""Refuses a `#sum` in which two rows could give one tuple, and so be added once.

An aggregate adds up a set. `#sum{ A : amount(P,A) }` has lost `P`, so equal amounts fall together.
"""

import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import pyarrow as pa

from ..core.names import Constant, Signature
from ..language.tree import Function, Operation, Term, Variable, subterms, variables_in
from .columns import Feed
from .summary import Summary, graph_of, rules_by_head


class _Element(NamedTuple):
    """One of the parts between a sum's braces."""

    terms: Sequence[Term]
    atoms: list[Function]
    denied: set[Signature]
    weighing: list[Function]
    """The atoms that give its weight."""


def require_distinct_tuples(summaries: Sequence[Summary], feeds: Sequence[Feed]) -> None:
    own = (summary for summary in summaries if not summary.place.file.is_query)
    sums = [(summary, found) for summary in own for found in summary.aggregates if found.is_sum]
    keys = _Keys(summaries if sums else (), feeds)
    for summary, aggregate in sums:
        elements = [
            element
            for number, terms in aggregate.tuples.items()
            if (element := _element(summary, number, terms.arguments)).terms
            and not keys.over_tables.isdisjoint(atom.signature for atom in element.atoms)
        ]
        for element in elements:
            _require_rows_apart(summary, element, keys)
        if any(itertools.starmap(_may_merge, itertools.combinations(elements, 2))):
            raise summary.place.error(
                "two parts of this `#sum` can give one tuple, so equal weights would be added "
                "once.\nGive each a label, as in `#sum{ W,wage : wage(P,W); B,bonus : bonus(P,B) }`"
                ". Or if distinct values are meant, derive one predicate from both first."
            )


def _element(summary: Summary, number: int, terms: Sequence[Term]) -> _Element:
    reads = [read for read in summary.literals if read.element == number]
    atoms = [read.atom for read in reads if read.positive]
    denied = {read.atom.signature for read in reads if not read.positive}
    weight = summary.with_sources(variables_in(*terms[:1]))
    return _Element(terms, atoms, denied, [atom for atom in atoms if variables_in(atom) & weight])


def _require_rows_apart(summary: Summary, element: _Element, keys: "_Keys") -> None:
    terms, atoms = element.terms, element.atoms
    # With a variable beside the weight, the other atoms only say which of its rows count.
    is_tagged = bool(variables_in(*terms[1:]) - variables_in(terms[0]) - summary.global_names)
    weighing = element.weighing if is_tagged else atoms
    given, needed = _told_by(terms) | summary.global_names, variables_in(*weighing)
    if needed - given and (lost := needed - keys.decided(given, atoms, summary, weighing)):
        name = min(lost).partition("#")[0]
        atom = next(atom for atom in weighing if min(lost) in variables_in(atom))
        added = "Name the `_`, and add it" if name == "_" else f"Add `{name}`"
        raise summary.place.error(
            f"rows of `{atom.signature}` that differ only in `{name}` give this `#sum` one "
            f"tuple, so equal weights would be added once.\n{added} to the tuple, as in "
            "`#sum{ A,P : amount(P,A) }`. Or if distinct values are meant, project first: "
            "`value(A) :- amount(_,A).`"
        )


def _may_merge(first: _Element, second: _Element) -> bool:
    """Two parts that weigh the same atoms are cases of one amount, and not two amounts."""
    if len(first.terms) != len(second.terms) or Constant(0) in (first.terms[0], second.terms[0]):
        return False
    for pair in zip(first.terms, second.terms, strict=True):
        labels = [getattr(term, "signature", term) for term in pair]
        if labels[0] != labels[1] and all(isinstance(t, Constant | Function) for t in pair):
            return False
    for own, other in ((first, second), (second, first)):
        if not own.denied.isdisjoint(atom.signature for atom in other.atoms):
            return False
    left, right = ({a.signature for a in own.weighing or own.atoms} for own in (first, second))
    return left != right


def _told_by(terms: Iterable[Term]) -> set[str]:
    """The variables that can be read back from these terms' values: A from `2*A`, not `A/2`."""
    told = set[str]()
    for term in terms:
        if isinstance(term, Function):
            told |= _told_by(term.arguments)
            continue
        inner = list(subterms([term]))
        names = [part.name for part in inner if isinstance(part, Variable)]
        signs = {part.sign for part in inner if isinstance(part, Operation)}
        if len(names) == 1 and signs <= {"+", "-", "*"}:
            told.update(names)
    return told


class _Keys:
    """Works out which arguments of a predicate decide which others, from tables and rules."""

    def __init__(self, summaries: Sequence[Summary], feeds: Sequence[Feed]) -> None:
        self._feeds = {feed.signature: feed for feed in feeds}
        self._rules = rules_by_head(summaries)
        self.over_tables = graph_of(summaries).above(self._feeds)
        self._found: dict[tuple[Signature, frozenset[int], bool], set[int]] = {}

    def decided(
        self,
        given: set[str],
        atoms: Sequence[Function],
        summary: Summary,
        weighing: Collection[Function],
    ) -> set[str]:
        """Returns the variables that have one value, once those that are `given` have."""
        steps = [
            (variables_in(side), _told_by([other]))
            for pair in summary.equal
            for side, other in (pair, pair[::-1])
            if not (isinstance(side, Operation) and side.sign in ("..", "#count"))
        ]
        for aggregate in summary.aggregates:
            inside = (read.atom for read in summary.literals if read.element in aggregate.tuples)
            steps.append(
                (variables_in(*inside) & summary.global_names, _told_by(aggregate.equated))
            )
        found, size = set(given), -1
        while size < (size := len(found)):
            found.update(*(rest for key, rest in steps if key <= found))
            for atom in atoms:
                terms = atom.arguments
                firm = frozenset(at for at, term in enumerate(terms) if variables_in(term) <= found)
                if len(firm) < len(terms):
                    places = self._places(atom.signature, firm, atom in weighing)
                    found |= _told_by(terms[at] for at in places)
        return found

    def _places(self, signature: Signature, firm: frozenset[int], weighs: bool) -> set[int]:
        """The arguments that the `firm` ones decide. A recursion is taken to decide them all."""
        if (question := (signature, firm, weighs)) in self._found:
            return self._found[question]
        places = self._found[question] = set(range(signature.arity))
        if (feed := self._feeds.get(signature)) and not _is_key(feed, firm):
            places &= firm
        first: dict[tuple[Term | None, ...], Sequence[Term]] = {}
        for summary, head in self._rules.get(signature, ()):
            terms = head.arguments
            # Rules that give a class are taken to exclude each other. Those for a weight are not.
            labels = tuple(terms[at] if isinstance(terms[at], Constant) else None for at in firm)
            for at, other in enumerate(first.setdefault(labels, terms) if weighs else ()):
                if isinstance(other, Constant) and at not in firm and other != terms[at]:
                    places.discard(at)
            if variables_in(head):
                atoms = [r.atom for r in summary.literals if r.positive and not r.element]
                given = _told_by(terms[at] for at in firm)
                found = self.decided(given, atoms, summary, atoms if weighs else ())
                # A bounded choice is taken to pick one atom for each instance of its rule.
                if not (
                    summary.choice_guards and variables_in(head) & summary.global_names <= found
                ):
                    places -= {at for at, term in enumerate(terms) if variables_in(term) - found}
        return places


def _is_key(feed: Feed, places: Collection[int]) -> bool:
    """Whether rows that agree in these columns are one fact, whatever their blanks hold."""
    key = range(len(feed.columns[0].description.key))
    if key and set(key) <= set(places):
        return True
    if any(feed.columns[at].has_unknowns for at in places):
        return False
    names = [str(at) for at in range(len(feed.columns))]
    pieces = feed.columns[0].pieces(*feed.columns[1:])
    rows = pa.concat_tables(pa.table([column.values for column in own], names) for own in pieces)
    distinct = rows.group_by(names).aggregate([])
    groups = len(distinct.group_by([names[at] for at in places]).aggregate([])) if places else 1
    return groups >= len(distinct)
