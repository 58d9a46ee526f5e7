"""Finds which outputs of one ground component each of its unknowns can change.

Two copies of the component agree on all unknowns but one, and clasp sweeps for the outputs on which
they can differ. The status of an atom in braces is treated as one more unknown, once something can
change that atom; what that status can change is then credited to whatever changes the atom.
A blank that is a range has no atoms of its own: it changes the tests of its cluster, by a `Move`.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...schemas.errors import KenflowError
from ..engine.core.flat_rules import CHOICE, FlatRule, rules_of
from ..engine.core.program import FALSE, KNOWN, POSSIBLE, Program, Statuses
from ..engine.evidence.refinement import denied_in_loop, dependencies
from ..engine.language.dependencies import reach
from ..engine.solving.search.clasp import SWEEPING, Clasp, Oversight
from .bisection import must_differ
from .errors import GaveUpError

MOST_CONFLICTS = 2000
# For one component: calls times rules, and calls that ran out of conflicts.
_MOST_WORK, _MOST_FAILURES = 2**23, 8
_FEW_OUTPUTS = 4
_MOST_PAIRS = 10**7


class Influence(NamedTuple):
    """The atoms whose status one unknown can change."""

    outputs: set[int]
    is_exact: bool = True
    """Otherwise search gave up, and these are all that it could not rule out."""


_NONE = Influence(set())
Pair = tuple[tuple[bool, ...], tuple[bool, ...]]


class Move(NamedTuple):
    """What changing one blank alone can do to the tests of its cluster."""

    tests: tuple[int, ...]
    """The positions of those that it can change."""
    pairs: frozenset[Pair] | None = None
    """The patterns that it can turn into each other. None if any that differ only there."""
    is_exact: bool = True
    """Otherwise it may be able to do less."""


class Cluster(NamedTuple):
    """The part of a cluster that lies in one component."""

    atoms: dict[int, int]
    """For the positions of its tests there."""
    moves: Sequence[Move]


def influences(
    program: Program,
    view: Statuses,
    unknowns: Sequence[Sequence[int]],
    clusters: Sequence[Cluster],
    shown: Collection[int],
    watch: Callable[[], None],
) -> list[Influence]:
    """Returns the shown atoms whose status each unknown can change, and then each cluster's blanks.

    An unknown is given as its atoms.
    """
    count = len(unknowns) + sum(len(cluster.moves) for cluster in clusters)
    braced = set(np.abs(program.modals).tolist())
    moving: list[int] = []
    while True:
        twins = _Twins(program, view, unknowns, clusters, moving, watch)
        found = twins.influences(sorted({*shown, *braced}))
        more = {atom for influence in found for atom in influence.outputs & braced} - set(moving)
        if not more:
            break
        moving += sorted(more)
    through = dict(zip(moving, found[count:], strict=True))
    onwards = {atom: influence.outputs for atom, influence in through.items()}

    def closed(direct: Influence) -> Influence:
        outputs = reach(direct.outputs, onwards)
        is_exact = direct.is_exact and all(through[a].is_exact for a in through.keys() & outputs)
        return Influence(outputs.intersection(shown), is_exact)

    return list(map(closed, found[:count]))


class _Twins:
    """Two copies of a component in one solver, with a switch to make them agree on each input."""

    def __init__(
        self,
        program: Program,
        view: Statuses,
        unknowns: Sequence[Sequence[int]],
        clusters: Sequence[Cluster],
        moving: Sequence[int],
        watch: Callable[[], None],
    ) -> None:
        self._view = view
        moves = [(move, atoms) for atoms, own in clusters for move in own]
        self._moves = {index: move for index, (move, _) in enumerate(moves, len(unknowns))}
        changed = ([atoms[at] for at in move.tests if at in atoms] for move, atoms in moves)
        self._unknowns = [*unknowns, *changed]
        self._inputs = list(self._unknowns)
        self._rules = list(rules_of(program))
        self._last = program.last_atom
        graph = dependencies(self._rules)
        patterns = graph.below(atom for atoms, _ in clusters for atom in atoms.values())
        filling = patterns.union(*unknowns)
        guessing = (rule for rule in self._rules if rule.flags & CHOICE or len(rule.head) > 1)
        self._guessed = {atom for rule in guessing for atom in rule.head} - filling
        literals = (literal for rule in self._rules for literal in rule.body)
        self._negated = {-literal for literal in literals if -program.atom_count <= literal < 0}
        self._negated -= patterns
        self._guesses = bool(self._guessed or self._negated)
        has_loop = any(denied_in_loop(rule, graph) for rule in self._rules)
        self._may_link = self._guesses and bool(self._guessed or moving or has_loop)
        self._is_constrained = any(not rule.head for rule in self._rules)
        self._add_statuses(program, view, moving)
        self._size = self._last
        self._last *= 2
        self._users: dict[int, list[int]] = defaultdict(list)
        for rule in self._rules:
            for literal in rule.body:
                self._users[abs(literal)] += rule.head
            for atom in rule.head if len(rule.head) > 1 else ():
                self._users[atom] += rule.head[:1]
                self._users[rule.head[0]].append(atom)
        self._work = self._failures = 0
        self._clasp = Clasp(SWEEPING, Oversight(watch))
        words = [word for shift in (0, self._size) for r in self._rules for word in r.words(shift)]
        self._differs: dict[int, int] = {}
        links: list[FlatRule] = []
        for atom in range(1, program.atom_count + 1):
            differs, twin = self._differs.setdefault(atom, self._fresh()), atom + self._size
            links += [FlatRule([differs], [atom, -twin]), FlatRule([differs], [twin, -atom])]
        self._same = [
            self._agreement(() if index in self._moves else atoms, links)
            for index, atoms in enumerate(self._inputs)
        ]
        switches = iter(self._same[len(unknowns) :])
        for cluster in clusters:
            links += self._moved(cluster, [next(switches) for _ in cluster.moves])
        self._clasp.add(np.array(words + [w for rule in links for w in rule.words()], np.int32))

    def _fresh(self) -> int:
        self._last += 1
        return self._last

    def _add_statuses(self, program: Program, view: Statuses, moving: Sequence[int]) -> None:
        options = {atom: (self._fresh(), self._fresh(), self._fresh()) for atom in moving}
        for atom, (false, possible, known) in options.items():
            self._rules += [FlatRule([false, possible, known])]
            self._rules += [FlatRule([], [false, atom]), FlatRule([], [known, -atom])]
        self._inputs += options.values()
        self._today = [three[view[atom - 1] - FALSE] for atom, three in options.items()]
        for subjective, modal in enumerate(program.modals.tolist(), program.atom_count + 1):
            if abs(modal) in options:
                false, _, known = options[abs(modal)]
                self._rules.append(FlatRule([subjective], [known if modal > 0 else -false]))
            elif view[modal - 1] == KNOWN if modal > 0 else view[-modal - 1] != FALSE:
                self._rules.append(FlatRule([subjective]))

    def _agreement(self, atoms: Sequence[int], links: list[FlatRule]) -> int:
        """The copies agree on a blank also where its row exists in only one of them."""
        same, filled, size = self._fresh(), self._fresh(), self._size
        links.append(FlatRule([same], flags=CHOICE))
        if len(atoms) == 1:
            links.append(FlatRule([], [same, self._differs[atoms[0]]]))
        for atom in atoms if len(atoms) > 1 else ():
            links.append(FlatRule([filled], [atom + size]))
            links.append(FlatRule([], [same, filled, atom, -atom - size]))
        return same

    def _moved(self, cluster: Cluster, same: Sequence[int]) -> Iterator[FlatRule]:
        """A test differs only if a blank that can change it does. One blank keeps to its move."""
        movers = {at: [self._differs[atom]] for at, atom in cluster.atoms.items()}
        for own, move in zip(same, cluster.moves, strict=True):
            for at in movers.keys() & move.tests:
                movers[at].append(own)
            if move.pairs is None:
                continue
            fits = self._fresh()
            yield FlatRule([], [-fits, *(other for other in same if other != own)])
            yield FlatRule([fits], [-self._differs[atom] for atom in cluster.atoms.values()])
            for pair in move.pairs:
                for shifts in ((0, self._size), (self._size, 0)):
                    body = [
                        atom + shift if pattern[at] else -atom - shift
                        for pattern, shift in zip(pair, shifts, strict=True)
                        for at, atom in cluster.atoms.items()
                    ]
                    yield FlatRule([fits], body)
        yield from (FlatRule([], body) for body in movers.values())

    def _add_indirectly(self, found: list[Influence], index: int, outputs: Sequence[int]) -> None:
        """A move says what a blank does alone, so beside others this may be too much."""
        found[index].outputs.update(outputs)
        if outputs and index in self._moves and self._moves[index].pairs is not None:
            found[index] = found[index]._replace(is_exact=False)

    def influences(self, outputs: Sequence[int]) -> list[Influence]:
        """Returns the influence of each unknown, and then that of each status."""
        found = [Influence(set()) for _ in self._inputs]
        for index, move in self._moves.items():
            found[index] = Influence(set(), move.is_exact)
        cones = [reach(atoms, self._users) for atoms in self._inputs]
        left, held = set(outputs), []
        # An output that the inputs do not settle is compared under equal guesses: first those of
        # choices and disjunctions, then also those that a cycle through negation makes.
        for guesses in (self._guessed, self._negated, set()):
            loose, is_exact = self._varying([*self._same, *held], left) if self._guesses else _NONE
            self._flip(left - loose, held, cones, found, is_exact)
            if self._is_constrained or self._may_link:
                self._complete(left - loose, held, found)
            if not (left := loose):
                break
            held += [-self._differs[n] for n in self._varying([*self._same, *held], guesses)[0]]
        for influence, cone in zip(found, cones, strict=True):
            influence.outputs.update(left & cone)
        if self._is_constrained or held:
            self._probe(outputs, found)
        return [influence._replace(is_exact=False) for influence in found] if left else found

    def _varying(self, assumptions: Sequence[int], atoms: Collection[int]) -> Influence:
        listed = sorted(atoms)
        if not listed or not self._may_search():
            return Influence(set(), not listed)
        if len(listed) <= _FEW_OUTPUTS:  # an assumption guides search far better than a sweep
            answers = {atom: self._can([*assumptions, self._differs[atom]]) for atom in listed}
            return Influence({a for a in listed if answers[a]}, None not in answers.values())
        differences = [self._differs[atom] for atom in listed]
        statuses = self._clasp.statuses(assumptions, differences, MOST_CONFLICTS)
        seen = set() if statuses is None else set(np.compress(statuses != FALSE, listed).tolist())
        is_exact = len(seen) == len(listed) or not self._clasp.gave_up
        self._failures += not is_exact
        return Influence(seen, is_exact)

    def _can(self, assumptions: Sequence[int]) -> bool | None:
        """None if search gave up."""
        if self._clasp.model(assumptions, 1, MOST_CONFLICTS) is not None:
            return True
        self._failures += self._clasp.gave_up
        return None if self._clasp.gave_up else False

    @property
    def _is_spent(self) -> bool:
        return self._work > _MOST_WORK or self._failures >= _MOST_FAILURES

    def _may_search(self) -> bool:
        self._work += len(self._rules)
        return not self._is_spent

    def _flip(
        self,
        outputs: set[int],
        held: list[int],
        cones: Sequence[set[int]],
        found: list[Influence],
        is_settled: bool,
    ) -> None:
        for index, cone in enumerate(cones):
            if reached := outputs & cone:
                same = [] if self._is_spent else self._same
                others = [*same[:index], *same[index + 1 :], *held]
                changed, is_exact = self._varying(others, reached)
                found[index] = Influence(
                    found[index].outputs | (changed if is_exact else reached),
                    found[index].is_exact and is_exact and is_settled,
                )

    def _complete(self, outputs: set[int], held: list[int], found: list[Influence]) -> None:
        """Constraints may let unknowns change only together. Adds those, until all is settled."""
        for output in sorted(outputs):
            if self._is_spent and not self._is_constrained:
                return
            if self._is_spent and len(outputs) * len(found) > _MOST_PAIRS:
                raise KenflowError(
                    f"Constraints tie {len(self._unknowns):,} blanks together, too many to tell "
                    "which are decisive. State a quota as a bound and an audit instead."
                )

            def can_differ(agreed: Sequence[int], output: int = output) -> bool:
                assumptions = [*held, *(self._same[n] for n in agreed), self._differs[output]]
                if not self._may_search() or (answer := self._can(assumptions)) is None:
                    raise GaveUpError
                return answer

            while others := [n for n, known in enumerate(found) if output not in known.outputs]:
                agreed = sorted(set(range(len(found))) - set(others))
                try:
                    needed = must_differ(agreed, others, can_differ) if can_differ(agreed) else []
                except GaveUpError:
                    needed = others if self._is_constrained else []
                    for index in needed:
                        found[index] = found[index]._replace(is_exact=False)
                for index in needed:
                    self._add_indirectly(found, index, [output])
                if not needed:
                    break

    def _probe(self, outputs: Sequence[int], found: list[Influence]) -> None:
        """A value that allows or forbids a guess, or another value, may settle an output alone."""
        possible = [atom for atom in outputs if self._view[atom - 1] == POSSIBLE]
        for index, atoms in enumerate(self._unknowns):
            can_fail = len(atoms) == 1 or index in self._moves
            for value in [*atoms, *(-atom for atom in atoms if can_fail)]:
                if self._is_spent:
                    return
                if left := [atom for atom in possible if atom not in found[index].outputs]:
                    then = self._clasp.statuses([value, *self._today], left, MOST_CONFLICTS)
                    if then is not None and not self._clasp.gave_up:
                        settled = np.compress(then != POSSIBLE, left).tolist()
                        self._add_indirectly(found, index, settled)
