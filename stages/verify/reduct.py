"""Cuts the reduct under a guess into parts that share no atom."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

from .fillings import Fillings
from .ground_rules import GroundRules
from .observer import GroundRule

KNOWN, POSSIBLE, FALSE = "known", "possible", "false"


class Shape(NamedTuple):
    """A part with its atoms numbered from 1, so that rows which are alike are solved once."""

    rules: tuple[GroundRule, ...]
    inputs: tuple[int, ...]
    watched: tuple[int, ...]
    tested: tuple[int, ...]
    atoms: int


class Blanks(NamedTuple):
    """The comparisons in a part, on which z3 has the last word."""

    fillings: Fillings
    groups: list[list[int]]
    numbers: dict[int, int]
    """The number that each of their atoms has in the shape."""
    models: dict[object, frozenset[int] | None]
    """What clingo answered to each question so far. Parts of one shape share it."""


class Part(NamedTuple):
    """Ground rules that share no open atom with any others, and so are solved alone."""

    inputs: list[int]
    """The atoms that a guess settles. Their values alone decide the part's stable models."""
    watched: list[int]
    shape: Shape
    statuses: dict[tuple[bool, ...], list[str]]
    """Of the watched atoms, by the inputs' values. Parts of one shape and no blanks share it."""
    blanks: Blanks | None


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
    groups_of = defaultdict[int, list[list[int]]](list)
    for group in program.fillings.groups:
        for atom in group[1:]:
            parents[root(atom)] = root(group[0])
    for group in program.fillings.groups:
        groups_of[root(group[0])].append(group)
    rules_of, watched_of = (
        defaultdict[int, list[GroundRule]](list),
        defaultdict[int, list[int]](list),
    )
    for atom, rule in owned:
        rules_of[root(atom)].append(rule)
    for atom in watched:
        watched_of[root(atom)].append(atom)

    parts, shapes = [], dict[Shape, tuple[Shape, dict[Any, Any]]]()
    for key, atoms in watched_of.items():
        numbers: dict[int, int] = {}
        rules = [_renumbered(rule, numbers) for rule in rules_of[key]]
        own = tuple(numbers.setdefault(atom, len(numbers) + 1) for atom in atoms)
        rules += [
            GroundRule((number,), ()) for atom, number in numbers.items() if atom in program.facts
        ]
        given = [atom for atom in numbers if atom in inputs]
        tested = {atom: numbers[atom] for group in groups_of.get(key, ()) for atom in group}
        shape = Shape(
            tuple(rules),
            tuple(map(numbers.__getitem__, given)),
            own,
            (*tested.values(),),
            len(numbers),
        )
        shape, shared = shapes.setdefault(shape, (shape, {}))
        blanks = Blanks(program.fillings, groups_of[key], tested, shared) if tested else None
        parts.append(Part(given, atoms, shape, {} if blanks else shared, blanks))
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
    }.difference(program.facts, program.fillings.meanings)


def _renumbered(rule: GroundRule, numbers: dict[int, int]) -> GroundRule:
    def literal(old: int) -> int:
        new = numbers.setdefault(abs(old), len(numbers) + 1)
        return new if old > 0 else -new

    return GroundRule(tuple(map(literal, rule.head)), tuple(map(literal, rule.body)), *rule[2:])
