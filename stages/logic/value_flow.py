"""Follows values from tables and constants through the rules, by the variables that they share."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from .clauses import Arithmetic, Clause, Compound, Constant, Term, Variable, variables_in
from .columns import Column, Feed
from .names import Signature
from .ranges import Computed, apply, spanning, summed


@dataclass(frozen=True)
class Missing:
    """The blank cells of a column that was loaded by row."""

    column: Column


Origin = Column | Missing | Constant | Computed
Step = tuple[Signature, int]
Value = tuple[tuple[Step, ...], Origin]
"""Where inside a term something lies, and where it came from."""

# Recursion can nest terms without end. Past this depth, a value counts as lying anywhere.
_DEEPEST = 5
_ANYWHERE: tuple[Step, ...] = ((Signature("", -1), -1),)


def is_number(origin: Origin) -> bool:
    if isinstance(origin, Constant):
        return isinstance(origin.value, int)
    return not origin.is_text if isinstance(origin, Column) else isinstance(origin, Computed)


def _inside(values: Iterable[Value], step: Step) -> set[Value]:
    return {
        (path if path == _ANYWHERE else path[1:], origin)
        for path, origin in values
        if path == _ANYWHERE or path[:1] == (step,)
    }


def _places(term: Term, values: set[Value]) -> Iterator[tuple[Term, set[Value]]]:
    """Each leaf of a pattern, and the values that can stand there."""
    if isinstance(term, Compound):
        for index, argument in enumerate(term.arguments):
            yield from _places(argument, _inside(values, (term.signature, index)))
    else:
        yield term, values


class Scope:
    """What the variables of one clause can hold."""

    def __init__(self, clause: Clause, atoms: dict[Signature, set[Value]]) -> None:
        self.clause = clause
        self._atoms = atoms
        self._holds: dict[Variable, set[Value]] = defaultdict(set)
        self._tests: list[tuple[Term, Term]] = list(clause.unequal)
        for atom in clause.positive:
            self._bind(atom, atoms[atom.signature])
        pending = list(clause.equal)
        while assignment := next(filter(None, map(self._as_assignment, pending)), None):
            target, source = assignment
            pending.remove(assignment if assignment in pending else (source, target))
            self._bind(target, self.values(source))
        self._tests += pending

    def _as_assignment(self, pair: tuple[Term, Term]) -> tuple[Term, Term] | None:
        free = [any(v not in self._holds for v in variables_in(term)) for term in pair]
        return None if free[0] == free[1] else pair if free[0] else (pair[1], pair[0])

    def _bind(self, pattern: Term, values: set[Value]) -> None:
        for leaf, found in _places(pattern, values):
            for variable in variables_in(leaf):
                self._holds[variable] |= self._usable(leaf, found)

    def _usable(self, leaf: Term, values: set[Value]) -> set[Value]:
        if leaf not in self.clause.never_missing:
            return values
        return {value for value in values if not isinstance(value[1], Missing)}

    def values(self, term: Term) -> set[Value]:
        if isinstance(term, Variable):
            return self._holds.get(term, set())
        if not isinstance(term, Compound):
            return {((), term if isinstance(term, Constant) else self.computed(term))}
        return {
            (
                _ANYWHERE
                if path == _ANYWHERE or len(path) == _DEEPEST
                else ((term.signature, index), *path),
                origin,
            )
            for index, argument in enumerate(term.arguments)
            for path, origin in self.values(argument)
        }

    def computed(self, term: Arithmetic) -> Computed:
        operands = [[origin for _, origin in self.values(operand)] for operand in term.operands]
        if term.operator == "Sum":
            return summed(operands[0])
        return apply(term.operator, [spanning(origins) for origins in operands])

    def meetings(self) -> Iterator[tuple[set[Origin], set[Origin]]]:
        """Pairs of sets whose members are tested for equality."""
        seen: dict[Term, set[Value]] = {}
        positive = dict.fromkeys(self.clause.positive)
        for atom in positive | dict.fromkeys(self.clause.negative):
            for leaf, found in _places(atom, self._atoms[atom.signature]):
                found = self._usable(leaf, found)
                if isinstance(leaf, Variable) and atom in positive:
                    yield from aligned(seen.get(leaf, set()), found)
                    seen[leaf] = seen.get(leaf, set()) | found
                else:
                    yield from aligned(self.values(leaf), found)
        for left, right in self._tests:
            yield from aligned(self.values(left), self.values(right))


def aligned(left: set[Value], right: set[Value]) -> Iterator[tuple[set[Origin], set[Origin]]]:
    """The origins that lie at the same place within two terms."""
    for path in {path for path, _ in left}:
        yield (
            {origin for at, origin in left if at == path},
            {origin for at, origin in right if at == path or _ANYWHERE in (at, path)},
        )


def trace_values(clauses: Sequence[Clause], feeds: Iterable[Feed]) -> list[Scope]:
    atoms: dict[Signature, set[Value]] = defaultdict(set)
    for feed in feeds:
        for index, column in enumerate(feed.columns):
            path = ((feed.signature, index),)
            atoms[feed.signature].add((path, column))
            if column.values.null_count and not column.has_unknowns:
                atoms[feed.signature].add((path, Missing(column)))
    while True:
        size = sum(map(len, atoms.values()))
        scopes = []
        for clause in clauses:
            scopes.append(Scope(clause, atoms))
            for head in clause.heads:
                atoms[head.signature] |= scopes[-1].values(head)
        if size == sum(map(len, atoms.values())):
            return scopes
