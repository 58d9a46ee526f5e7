"""Follows values from tables and constants through the rules, by the variables that they share.

After `old(P) :- age(P,A), A > 65.` it knows that A holds cells of the column `age`, and that they
meet 65. Type checks and the choice of a blank's domain both read the result.
"""

import functools
import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..core.names import MISSING, Constant, Signature
from ..language.tree import Function, Operation, Term, Variable, subterms, variables_in
from .columns import Column, Feed
from .summary import Order, Reading, Summary


@dataclass(frozen=True)
class Missing:
    """The blank cells of a column that was loaded by row."""

    column: Column


@dataclass(frozen=True)
class Unknown:
    """The blank cells of a column that was loaded by key."""

    column: Column
    elsewhere: bool = False
    """Through `&m`: what the cell holds in some belief set, and perhaps not in this one."""


@dataclass(frozen=True)
class Computed:
    """The results of one piece of arithmetic in one rule."""

    summary: Summary
    term: Operation | None
    """None where clingo solves for a variable, as in `p(X+1)` or `0 < X < 9`."""


Origin = Column | Missing | Unknown | Constant | Computed
"""A column stands for its filled cells."""

Step = tuple[Signature, int]
Path = tuple[Step, ...]


class KeyPart(NamedTuple):
    """One of the `size` columns of a table's key."""

    table: str
    position: int
    size: int


Note = tuple[Path | Term, KeyPart | Constant]
"""What stands beside a value: a part of its row's key, or a label, as `age` in `has(P, age, A)`.

It names a place in a predicate by its path, and one in a rule by the term there.
"""


class Place(NamedTuple):
    """Where inside a term some values lie."""

    path: Path = ()
    notes: frozenset[Note] = frozenset()


Values = dict[Place, frozenset[Origin]]


class Meeting(NamedTuple):
    """Some values, and all that one test holds them against."""

    place: Place
    origins: frozenset[Origin]
    others: frozenset[Origin]
    apart: frozenset[Origin]
    """Those of the others that may come from another row."""


# Recursion can nest terms without end. Past this depth, a value counts as lying anywhere.
_DEEPEST = 5
_ANYWHERE: Path = ((Signature("", -1), -1),)
# Each label splits the values that stand beside it. A program with more has data in its rules.
_MOST_LABELS = 100


def columns_among(origins: Iterable[Origin]) -> list[Column]:
    """In an order that makes the first error, of several, the same in every run."""
    found = {origin.column if isinstance(origin, Unknown) else origin for origin in origins}
    columns = [origin for origin in found if isinstance(origin, Column)]
    return sorted(columns, key=lambda column: (column.table, column.name))


def unknowns_among(origins: Iterable[Origin]) -> list[Unknown]:
    found = [origin for origin in origins if isinstance(origin, Unknown)]
    return sorted(found, key=lambda blank: (blank.column.table, blank.column.name, blank.elsewhere))


def origins_in(values: Values) -> frozenset[Origin]:
    return frozenset().union(*values.values())


def merged(parts: Iterable[tuple[Place, frozenset[Origin]]]) -> Values:
    found: dict[Place, list[frozenset[Origin]]] = defaultdict(list)
    for place, origins in parts:
        if origins:
            found[place].append(origins)
    return {
        place: sets[0].union(*sets[1:]) if sets[1:] else sets[0] for place, sets in found.items()
    }


def leaves(term: Term, path: Path = ()) -> Iterator[tuple[Path, Term]]:
    if isinstance(term, Function):
        for index, argument in enumerate(term.arguments):
            yield from leaves(argument, (*path, (term.signature, index)))
    else:
        yield path, term


def in_one_row(place: Place, other: Place) -> bool:
    parts = {part for _, part in place.notes & other.notes if isinstance(part, KeyPart)}
    return any(part.size == len(parts) for part in parts)


def meetings(left: Values, right: Values) -> Iterator[Meeting]:
    """For the values on the left, those that can lie at the same place on the right."""
    for place, origins in left.items():
        labels = {at: label for at, label in place.notes if isinstance(label, Constant)}
        met = [
            (other, found)
            for other, found in right.items()
            if (place.path == other.path or _ANYWHERE in (place.path, other.path))
            and all(labels.get(at, it) == it for at, it in other.notes if isinstance(it, Constant))
        ]
        others = frozenset().union(*(found for _, found in met))
        apart = frozenset().union(*(found for other, found in met if not in_one_row(place, other)))
        yield Meeting(place, origins, others, apart)


def _matched(pattern: Term, values: Values) -> list[tuple[Term, Values]]:
    """Each leaf of a pattern, and the values that can stand there."""
    term_at = dict(leaves(pattern))
    fitting = []
    for place, origins in values.items():
        notes = [
            (term_at.get(at) if isinstance(at, tuple) else at, note) for at, note in place.notes
        ]
        if not any(
            isinstance(term, Constant) and isinstance(note, Constant) and term != note
            for term, note in notes
        ):
            kept = [(term, note) for term, note in notes if isinstance(term, Variable | Constant)]
            fitting.append((place.path, frozenset(kept), origins))
    matched = []
    for at, leaf in term_at.items():
        below = (
            (Place(path if path == _ANYWHERE else path[len(at) :], notes), origins)
            for path, notes, origins in fitting
            if path == _ANYWHERE or path[: len(at)] == at
        )
        matched.append((leaf, merged(below)))
    return matched


def _elsewhere(origin: Origin) -> Origin:
    return Unknown(origin.column, elsewhere=True) if isinstance(origin, Unknown) else origin


class Scope:
    """Works out what each variable of one rule can hold, given what each predicate can."""

    def __init__(self, summary: Summary, atoms: Mapping[Signature, Values]) -> None:
        self.summary = summary
        self.ordered = list(summary.ordered)
        self.members: list[Term] = []
        """The terms that it tests for lying in an interval. Those tests are in `ordered` too."""
        self.solved_from = set[Origin]()
        """All that goes into the variables that it solves for, as in `p(X+1)`."""
        self._atoms = atoms
        self.variables: dict[Variable, Values] = {}
        self._binders: dict[Variable, list[Values]] = defaultdict(list)
        self._tests: list[tuple[Term, Values]] = []
        # An atom that stands twice, as a positive and a negative literal, is read twice.
        for literal in dict.fromkeys(summary.literals):
            self._read(literal)
        for variable, binders in self._binders.items():
            self.variables[variable] = self._common(variable, binders)
        self._compared = self._assign() + summary.unequal

    def _matched(self, atom: Function) -> list[tuple[Term, Values]]:
        return _matched(atom, self._atoms.get(atom.signature, {}))

    def _read(self, literal: Reading) -> None:
        for leaf, found in self._matched(literal.atom):
            if literal.modality == "m":
                found = {at: frozenset(map(_elsewhere, origins)) for at, origins in found.items()}
            if (leaf, MISSING) in self.summary.never:
                found = _without(found, Missing)
            is_outer = literal.element and self.summary.is_fixed(leaf)
            if (
                isinstance(leaf, Variable)
                and literal.positive
                and not (literal.implied or is_outer)
            ):
                self._binders[leaf].append(found)
            else:
                self._tests.append((leaf, found))

    def _common(self, variable: Variable, binders: Sequence[Values]) -> Values:
        values = merged(
            (place, origins)
            for found in binders
            for place, origins in found.items()
            if all(self._admits(at, note) for at, note in place.notes if isinstance(note, Constant))
        )
        # A blank that passes a join with filled cells is one of their values from there on.
        if len(binders) > 1 and not all(map(unknowns_among, map(origins_in, binders))):
            return _without(values, Unknown)
        return _without(values, Missing) if (variable, MISSING) in self.summary.never else values

    def _admits(self, at: Path | Term, label: Constant) -> bool:
        if not isinstance(at, Variable):
            return True
        return (at, label) not in self.summary.never and all(
            label in origins or not all(isinstance(origin, Constant) for origin in origins)
            for origins in map(origins_in, self._binders.get(at, ()))
        )

    def _assign(self) -> list[tuple[Term, Term]]:
        """Binds the variables that no atom does. Returns the equations that only test."""
        pending = list(self.summary.equal)
        solved: Values = {Place(): frozenset([Computed(self.summary, None)])}
        while True:
            while assignment := next(filter(None, map(self._as_assignment, pending)), None):
                target, source = assignment
                pending.remove(assignment if assignment in pending else (source, target))
                for leaf, found in _matched(target, self.values(source)):
                    if isinstance(leaf, Variable) and leaf not in self.variables:
                        self.variables[leaf] = self._common(leaf, [found])
                    else:
                        self._tests.append((leaf, found))
            terms = [leaf for leaf, _ in self._tests if isinstance(leaf, Operation)]
            terms += [term for order in self.ordered for term in order[:2]]
            if (variable := next(self._free(terms), None)) is None:
                break
            for leaf, found in self._tests:
                if isinstance(leaf, Operation) and variable in (inner := list(subterms([leaf]))):
                    parts = (term for term in inner if not isinstance(term, Operation))
                    self.solved_from.update(*found.values(), *map(self.origins, parts))
            self.variables[variable] = solved
        tests = []
        for pair in pending:
            for term, other in (pair, pair[::-1]):
                if isinstance(other, Operation) and other.sign == "..":
                    low, high = other.arguments
                    self.ordered += [Order(low, term, False), Order(term, high, False)]
                    self.members.append(term)
                    break
            else:
                tests.append(pair)
        return tests

    def _free(self, terms: Iterable[Term]) -> Iterator[Variable]:
        inner = (term for outer in terms for term in subterms([outer]))
        return (term for term in inner if isinstance(term, Variable) and term not in self.variables)

    def _as_assignment(self, pair: tuple[Term, Term]) -> tuple[Term, Term] | None:
        free = [any(self._free([term])) for term in pair]
        return None if free[0] == free[1] else pair if free[0] else (pair[1], pair[0])

    def values(self, term: Term) -> Values:
        if isinstance(term, Variable):
            return self.variables.get(term, {})
        if not isinstance(term, Function):
            assert isinstance(term, Constant | Operation)
            origin = term if isinstance(term, Constant) else Computed(self.summary, term)
            return {Place(): frozenset([origin])}
        parts = []
        for at, leaf in leaves(term):
            for (path, notes), origins in self.values(leaf).items():
                is_lost = path == _ANYWHERE or len(at + path) > _DEEPEST
                parts.append((Place(_ANYWHERE if is_lost else at + path, notes), origins))
        return merged(parts)

    def origins(self, term: Term) -> frozenset[Origin]:
        return origins_in(self.values(term))

    def stored(
        self, atom: Function, labels: Collection[Constant] = (), within: bool = False
    ) -> Values:
        """An atom's values, as other rules see them; if `within`, as this one's instance does."""
        paths: dict[Path | Term, list[Path]] = defaultdict(list)
        for path, leaf in leaves(atom):
            paths[leaf].append(path)
        marks = [leaf for leaf in paths if isinstance(leaf, Constant) and leaf in labels]
        own = [(path, label) for label in marks for path in paths[label]]

        def moved(notes: frozenset[Note]) -> Iterator[Note]:
            for at, note in notes:
                yield from ((path, note) for path in paths.get(at, ()))
                if within and not isinstance(at, tuple) and self.summary.is_fixed(at):
                    yield at, note

        return merged(
            (Place(place.path, frozenset([*own, *moved(place.notes)])), origins)
            for place, origins in self.values(atom).items()
        )

    def read_at(self, atom: Function) -> Iterator[frozenset[Origin]]:
        """What its predicate holds at each place where the atom has no `_`."""
        return (origins for _, origins in self.held_at(atom))

    def held_at(self, atom: Function) -> Iterator[tuple[Term, frozenset[Origin]]]:
        """As `read_at`, each after the atom's own term there."""
        for leaf, found in self._matched(atom):
            if not (isinstance(leaf, Variable) and leaf.name.startswith("_#")):
                yield leaf, origins_in(found)

    @functools.cached_property
    def matches(self) -> list[Meeting]:
        """The tests for equality that atoms make, from both of their sides."""
        pairs = [
            two for found in self._binders.values() for two in itertools.combinations(found, 2)
        ]
        rivals = [test for atom in self.summary.rivals for test in self._matched(atom)]
        pairs += [(self.values(at), found) for at, found in self._tests + rivals]
        return list(_both_ways(pairs))

    @functools.cached_property
    def equalities(self) -> list[Meeting]:
        """Every test for equality, from both of its sides."""
        return [*self.matches, *_both_ways(map(self._sides, self._compared))]

    @functools.cached_property
    def orders(self) -> list[Meeting]:
        """Every test of order, from both of its sides. `#min` and `#max` order their weights."""
        pairs = [order[:2] for order in self.ordered] + [(at, at) for at in self.summary.extremes]
        return list(_both_ways(map(self._sides, pairs)))

    def _sides(self, pair: tuple[Term, Term]) -> tuple[Values, Values]:
        return self.values(pair[0]), self.values(pair[1])


def _both_ways(pairs: Iterable[tuple[Values, Values]]) -> Iterator[Meeting]:
    for left, right in pairs:
        yield from meetings(left, right)
        yield from meetings(right, left)


def _without(values: Values, kind: type) -> Values:
    return merged(
        (place, frozenset(origin for origin in origins if not isinstance(origin, kind)))
        for place, origins in values.items()
    )


class Flow(NamedTuple):
    """The result: what each rule's variables, and each predicate's arguments, can hold."""

    scopes: dict[Summary, Scope]
    atoms: dict[Signature, Values]


def trace_values(summaries: Sequence[Summary], feeds: Iterable[Feed]) -> Flow:
    """Applies the rules until nothing grows. That ends, as origins and places are finitely many."""
    atoms = {feed.signature: merged(_fed(feed)) for feed in feeds}
    labels = {
        leaf
        for summary in summaries
        for head in summary.heads
        if variables_in(head)
        for _, leaf in leaves(head)
        if isinstance(leaf, Constant)
    }
    labels = labels if len(labels) <= _MOST_LABELS else set()
    scopes: dict[Summary, Scope] = {}
    pending = summaries
    while pending:
        derived = defaultdict(list)
        for summary in pending:
            scopes[summary] = Scope(summary, atoms)
            for head in summary.heads:
                derived[head.signature] += scopes[summary].stored(head, labels).items()
        changed = set()
        for signature, parts in derived.items():
            before = atoms.get(signature, {})
            atoms[signature] = merged([*before.items(), *parts])
            if atoms[signature] != before:
                changed.add(signature)
        pending = [s for s in summaries if any(r.atom.signature in changed for r in s.literals)]
    return Flow(scopes, atoms)


def _fed(feed: Feed) -> Iterator[tuple[Place, frozenset[Origin]]]:
    size = len(feed.columns[0].description.key)
    key = frozenset((((feed.signature, at),), KeyPart(feed.table, at, size)) for at in range(size))
    for index, column in enumerate(feed.columns):
        is_missing = not size and column.blanks is not None
        blanks = [Unknown(column)] * column.has_unknowns + [Missing(column)] * is_missing
        yield Place(((feed.signature, index),), key), frozenset([column, *blanks])
