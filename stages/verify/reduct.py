"""Cuts the reduct under a guess into parts that share no atom, and finds what holds in each."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import clingo

from .ground_rules import GroundRule, GroundRules
from .limits import CannotCheckError

KNOWN, POSSIBLE, FALSE = "known", "possible", "false"
_CONFLICTS_FOR_A_BOUND = 50_000
_FEW_CHOICES = 3


class Shape(NamedTuple):
    """A part with its atoms numbered from 1, so that rows which are alike are solved once."""

    rules: tuple[GroundRule, ...]
    inputs: tuple[int, ...]
    watched: tuple[int, ...]


class Part(NamedTuple):
    """Ground rules that share no open atom with any others, and so are solved alone."""

    inputs: list[int]
    """The atoms that a guess settles. Their values alone decide the part's stable models."""
    watched: list[int]
    shape: Shape
    statuses: dict[tuple[bool, ...], list[str]]
    """Of the watched atoms, by the inputs' values. Parts of one shape share it."""


def cut(program: GroundRules, watched: Collection[int]) -> list[Part]:
    """Returns the parts that have a watched atom."""
    inputs = program.guesses.keys() | _negations(program)
    settled = inputs | program.facts
    parents = list(range(program.atoms))

    def root(atom: int) -> int:
        while parents[atom] != atom:
            parents[atom] = parents[parents[atom]]
            atom = parents[atom]
        return atom

    owned = []
    for rule in program.rules:
        atoms = [atom for atom in (*rule.head, *map(abs, rule.body)) if atom not in settled]
        if atoms := atoms + [0] * bool(rule.edge):
            owned.append((first := root(atoms[0]), rule))
            for atom in atoms[1:]:
                parents[root(atom)] = first
    rules_of, watched_of = (
        defaultdict[int, list[GroundRule]](list),
        defaultdict[int, list[int]](list),
    )
    for atom, rule in owned:
        rules_of[root(atom)].append(rule)
    for atom in watched:
        watched_of[root(atom)].append(atom)

    parts, shapes = [], dict[Shape, tuple[Shape, dict[tuple[bool, ...], list[str]]]]()
    for key, atoms in watched_of.items():
        numbers: dict[int, int] = {}
        rules = [_renumbered(rule, numbers) for rule in rules_of[key]]
        own = tuple(numbers.setdefault(atom, len(numbers) + 1) for atom in atoms)
        rules += [
            GroundRule((number,), ()) for atom, number in numbers.items() if atom in program.facts
        ]
        given = [atom for atom in numbers if atom in inputs]
        shape = Shape(tuple(rules), tuple(map(numbers.__getitem__, given)), own)
        parts.append(Part(given, atoms, *shapes.setdefault(shape, (shape, {}))))
    return parts


def _negations(program: GroundRules) -> set[int]:
    """The grounder's atoms for `not not guess`, which would otherwise tie all their users."""
    definitions = Counter(atom for rule in program.rules for atom in rule.head)
    return {
        rule.head[0]
        for rule in program.rules
        if len(rule.head) == len(rule.body) == 1 == definitions[rule.head[0]]
        and -rule.body[0] in program.guesses
        and not rule.choice
        and rule.weights is None
    } - program.facts


def _renumbered(rule: GroundRule, numbers: dict[int, int]) -> GroundRule:
    def literal(old: int) -> int:
        new = numbers.setdefault(abs(old), len(numbers) + 1)
        return new if old > 0 else -new

    return GroundRule(tuple(map(literal, rule.head)), tuple(map(literal, rule.body)), *rule[2:])


def statuses(part: Part, values: tuple[bool, ...], tick: Callable[[], None]) -> list[str]:
    """Returns the watched atoms' statuses, for values under which the part has a stable model."""
    if values not in part.statuses:
        watched = part.shape.watched
        ends = _at_the_ends(part.shape, values, tick)
        seen = {atom: {atom in holding for holding in ends} for atom in watched}
        # Those seen both ways are settled, and clingo would take a model for each.
        asked = [atom for atom in watched if len(seen[atom]) < 2]
        control = _loaded(part.shape, values)
        with control.backend() as backend:
            backend.add_project(asked)
        for mode in ("cautious", "brave") if asked else ():
            control.configuration.solve.enum_mode = mode  # pyright: ignore[reportAttributeAccessIssue, reportOptionalMemberAccess]
            with _last_model(control, tick) as model:
                for atom in asked:
                    seen[atom].add(bool(model.is_consequence(atom)))
        part.statuses[values] = [
            POSSIBLE if len(seen[atom]) == 2 else KNOWN if True in seen[atom] else FALSE
            for atom in watched
        ]
    return part.statuses[values]


def _at_the_ends(
    shape: Shape, values: tuple[bool, ...], tick: Callable[[], None]
) -> list[set[int]]:
    """The watched atoms of a model that takes every choice, and of one that takes none, if any."""
    found = []
    choices = [atom for rule in shape.rules if rule.choice for atom in rule.head]
    if len(choices) > _FEW_CHOICES:
        control = _loaded(shape, values)
        for sign in (1, -1):
            assumed = [sign * atom for atom in choices]
            with control.solve(assumed, yield_=True, async_=True) as handle:
                if model := next_model(handle, tick):
                    found.append(set(filter(model.is_true, shape.watched)))
    return found


def next_model(handle: clingo.SolveHandle, tick: Callable[[], None]) -> clingo.Model | None:
    handle.resume()
    while not handle.wait(0.2):
        tick()
    return handle.model()


def extremes(
    shape: Shape, values: tuple[bool, ...], weights: Sequence[int], tick: Callable[[], None]
) -> tuple[int, int]:
    """The least and the greatest sum of the watched atoms' weights in a stable model."""
    if sum(map(abs, weights)) >= 2**31:
        raise CannotCheckError("its weights are past clingo's 32 bits")
    weighed = [pair for pair in zip(shape.watched, weights, strict=True) if pair[1]]

    ends = _at_the_ends(shape, values, tick) if weighed else [set[int]()]
    reached = {sum(weight for atom, weight in weighed if atom in holding) for holding in ends}

    def best(sign: int) -> int:
        if (utmost := sum(weight for _, weight in weighed if sign * weight < 0)) in reached:
            return utmost
        control = _loaded(shape, values, f"--solve-limit={_CONFLICTS_FOR_A_BOUND}")
        with control.backend() as backend:
            backend.add_minimize(0, [(atom, sign * weight) for atom, weight in weighed])
        with _last_model(control, tick) as model:
            return sum(weight for atom, weight in weighed if model.is_true(atom))

    return best(1), best(-1)


def new_solver(*options: str) -> clingo.Control:
    # With its equivalence preprocessing on, clasp loses a stable model of a rare program.
    return clingo.Control(["--eq=0", *options], lambda _code, _message: None)


def _loaded(shape: Shape, values: tuple[bool, ...], *options: str) -> clingo.Control:
    control = new_solver("--models=0", *options)
    with control.backend() as backend:
        for rule in shape.rules:
            rule.add_to(backend)
        for atom, value in zip(shape.inputs, values, strict=True):
            backend.add_rule([atom], [] if value else [atom])
    return control


@contextlib.contextmanager
def _last_model(control: clingo.Control, tick: Callable[[], None]) -> Iterator[clingo.Model]:
    with control.solve(async_=True) as handle:
        while not handle.wait(0.2):
            tick()
        if not handle.get().exhausted or not (model := handle.last()):
            raise CannotCheckError("clingo's search was too long")
        yield model
