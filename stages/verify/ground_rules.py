"""Grounds a program with clingo, and turns each subjective atom into a free guess."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import clingo
from clingo import Symbol, TruthValue

from ..engine.core.names import HIDDEN, MARKERS
from .arithmetic import Checks
from .limits import CannotCheckError, TooLargeError
from .program_text import Problem

_LITERALS_BETWEEN_REPORTS = 20_000


class GroundRule(NamedTuple):
    """A rule over clingo's numbered atoms, where a negative number stands for `not`."""

    head: tuple[int, ...]
    body: tuple[int, ...]
    choice: bool = False
    weights: tuple[int, ...] | None = None
    bound: int = 0
    edge: tuple[int, int] | None = None
    """For an `#edge`, whose condition is the body."""

    def add_to(self, backend: clingo.Backend) -> None:
        if self.edge:
            backend.add_acyc_edge(*self.edge, self.body)
        elif self.weights is None:
            backend.add_rule(self.head, self.body, self.choice)
        else:
            weighted = list(zip(self.body, self.weights, strict=True))
            backend.add_weight_rule(self.head, self.bound, weighted, self.choice)


class Guess(NamedTuple):
    """An atom with no rule, which a world view makes true if it knows or allows its subject."""

    is_k: bool
    subject: int


class GroundRules(NamedTuple):
    """A whole ground program. Its atoms' numbers are all below `atoms`."""

    rules: list[GroundRule]
    facts: set[int]
    guesses: dict[int, Guess]
    compared: list[int]
    """The guesses by which s16 ranks world views."""
    shown: dict[Symbol, int]
    atoms: int


def ground(
    problem: Problem, rules: str, most: float, progress: Callable[[str], None], facts: str = ""
) -> GroundRules:
    """Grounds `rules`, which stand for the problem's own, and gives up past `most` literals."""
    text = problem.with_facts(rules) + facts
    seen = _Observer(most, progress)
    control = clingo.Control(problem.options, lambda _code, _message: None)
    control.register_observer(seen, True)  # pyright: ignore[reportArgumentType]
    try:
        control.add(text + "".join(f"#external {marker}." for marker in MARKERS.values()))
        control.ground([("base", [])], Checks())
    except RuntimeError as error:
        raise CannotCheckError(f"clingo could not ground the rules ({error})") from None
    atoms = control.symbolic_atoms
    markers = {
        atom.literal: modality == "k"
        for modality, name in MARKERS.items()
        for atom in atoms.by_signature(name, 0)
    }
    return _with_guesses(seen, markers, k15=problem.semantics in ("k15", "s16"))


def _with_guesses(seen: "_Observer", markers: dict[int, bool], k15: bool) -> GroundRules:
    """A subjective atom comes as the head of rules `bridge :- subject, marker.`"""
    rules, links = [], defaultdict[tuple[int, bool], list[tuple[int, ...]]](list)
    for rule in seen.rules:
        if marker := next(filter(markers.__contains__, rule.body), None):
            links[rule.head[0], markers[marker]].append(tuple(set(rule.body) - {marker}))
        else:
            rules.append(rule)
    conditions = [body for bodies in seen.shown.values() for body in bodies]
    used = {abs(n) for body in (*(rule.body for rule in rules), *conditions) for n in body}
    used |= seen.projected
    heads = {atom for rule in seen.rules for atom in rule.head}
    subjects = (abs(literal) for bodies in links.values() for body in bodies for literal in body)
    top = max([0, *used, *heads, *seen.facts, *seen.externals, *subjects])
    fresh, facts = itertools.count(top + 2), seen.facts | {top + 1}

    def any_of(bodies: Sequence[tuple[int, ...]]) -> int:
        if () in bodies:
            return top + 1
        if len(bodies) == len(bodies[0]) == 1 and bodies[0][0] > 0:
            return bodies[0][0]
        atom = next(fresh)
        rules.extend(GroundRule((atom,), body) for body in bodies)
        return atom

    for atom, value in seen.externals.items():
        if atom not in heads and value in (TruthValue.True_, TruthValue.Free):
            rules.append(GroundRule((atom,), (), choice=value == TruthValue.Free))
    guesses, compared = {}, []
    for (bridge, is_k), bodies in links.items():
        if bridge not in used:
            continue
        guess, subject = next(fresh) if k15 else bridge, any_of(bodies)
        guesses[guess] = Guess(is_k, subject)
        compared += [guess] * (bridge in seen.projected)
        if k15 and is_k:
            rules.append(GroundRule((bridge,), (subject, guess)))
        elif k15:
            absent = any_of([(-subject,)])
            rules += [GroundRule((bridge,), (-absent,)), GroundRule((bridge,), (guess,))]
    shown = {symbol: any_of(bodies) for symbol, bodies in seen.shown.items()}
    return GroundRules(rules, facts, guesses, compared, shown, next(fresh))


def is_tight(program: GroundRules) -> bool:
    """Whether no subjective atom is on a cycle of positive dependencies. Errs towards False."""
    arcs = [(guess, subject) for guess, (_, subject) in program.guesses.items()]
    for number, rule in enumerate(program.rules, 1):
        arcs += [(atom, -number) for atom in rule.head]
        arcs += [(-number, atom) for atom in rule.body if atom > 0]
    cyclic = _after_a_cycle(arcs) & _after_a_cycle((to, start) for start, to in arcs)
    return cyclic.isdisjoint(program.guesses)


def _after_a_cycle(arcs: Iterable[tuple[int, int]]) -> set[int]:
    successors, waiting = defaultdict[int, list[int]](list), defaultdict[int, int](int)
    for start, to in arcs:
        successors[start].append(to)
        waiting[to] += 1
    free = [node for node in successors if not waiting[node]]
    while free:
        for node in successors.get(free.pop(), ()):
            waiting[node] -= 1
            free += [node] * (not waiting[node])
    return {node for node, count in waiting.items() if count}


class _Observer:
    """Collects what clingo's grounder puts out, and stops it where that grows too large."""

    def __init__(self, most_literals: float, progress: Callable[[str], None]) -> None:
        self.rules: list[GroundRule] = []
        self.facts: set[int] = set()
        self.externals: dict[int, TruthValue] = {}
        self.projected: set[int] = set()
        self.shown = defaultdict[Symbol, list[tuple[int, ...]]](list)
        self._most, self._progress = most_literals, progress
        self._literals, self._due = 0, min(most_literals, _LITERALS_BETWEEN_REPORTS)

    def _count(self, literals: int) -> None:
        self._literals += literals
        if self._literals >= self._due:
            self._due = self._literals + _LITERALS_BETWEEN_REPORTS
            self._progress(f"grounding, {self._literals:,} literals")
            if self._literals > self._most:
                raise TooLargeError(
                    f"clingo's ground program has over {self._most:,} literals; --all goes on"
                )

    def rule(self, choice: bool, head: Sequence[int], body: Sequence[int]) -> None:
        self._count(len(head) + len(body))
        if len(head) == 1 and not body and not choice:
            self.facts.add(head[0])
        else:
            self.rules.append(GroundRule(tuple(head), tuple(body), choice))

    def weight_rule(
        self, choice: bool, head: Sequence[int], bound: int, body: Sequence[tuple[int, int]]
    ) -> None:
        self._count(len(head) + len(body))
        literals, weights = zip(*body, strict=True) if body else ((), ())
        self.rules.append(GroundRule(tuple(head), literals, choice, weights, bound))

    def acyc_edge(self, start: int, to: int, condition: Sequence[int]) -> None:
        self.rules.append(GroundRule((), tuple(condition), edge=(start, to)))

    def external(self, atom: int, value: TruthValue) -> None:
        self.externals[atom] = value

    def project(self, atoms: Sequence[int]) -> None:
        self.projected.update(atoms)

    def output_atom(self, symbol: Symbol, atom: int) -> None:
        if not symbol.name.startswith(HIDDEN):
            self.output_term(symbol, [atom] if atom else [])

    def output_term(self, symbol: Symbol, condition: Sequence[int]) -> None:
        self._count(1)
        self.shown[symbol].append(tuple(condition))
