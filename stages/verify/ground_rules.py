"""Grounds a program with clingo, and turns each subjective atom into a free guess."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from clingo import Symbol, TruthValue

from ..engine.language.tree import Statement
from .callbacks import NoRoomError, WideError
from .fillings import Fillings
from .grounder_run import GrounderRun
from .limits import CannotCheckError
from .observer import GroundRule
from .program_text import Problem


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
    fillings: Fillings
    doubts: list[int]
    """Atoms that hold where a sum inside a recursion has a negative weight."""
    has_exact_values: bool


def ground(
    problem: Problem, rules: Sequence[Statement], most: float, progress: Callable[[str], None]
) -> GroundRules:
    """Grounds `rules`, which stand for the problem's own, and gives up past `most` literals."""
    wide, room = set[int](), 64 + 4 * problem.ranged_blanks
    while True:
        try:
            grounding = GrounderRun(problem, rules, wide, room, most, progress)
        except WideError as error:
            wide.add(error.rule)
        except NoRoomError:
            room = max(8 * room, problem.fact_count)
        else:
            return _with_guesses(grounding, k15=problem.semantics in ("k15", "s16"))


def _with_guesses(grounding: GrounderRun, k15: bool) -> GroundRules:
    """A subjective atom comes as the head of rules `bridge :- subject, marker.`"""
    seen, markers = grounding.seen, grounding.markers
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
        if bridge in grounding.pending_bridges:
            raise CannotCheckError("a blank number stands inside `&k` or `&m`")
        guess, subject = next(fresh) if k15 else bridge, any_of(bodies)
        guesses[guess] = Guess(is_k, subject)
        compared += [guess] * (bridge in seen.projected)
        if k15 and is_k:
            rules.append(GroundRule((bridge,), (subject, guess)))
        elif k15:
            absent = any_of([(-subject,)])
            rules += [GroundRule((bridge,), (-absent,)), GroundRule((bridge,), (guess,))]
    shown = {symbol: any_of(bodies) for symbol, bodies in seen.shown.items()}
    exact = grounding.fillings, grounding.doubts, grounding.program.has_exact_values
    return GroundRules(rules, facts, guesses, compared, shown, next(fresh), *exact)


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
