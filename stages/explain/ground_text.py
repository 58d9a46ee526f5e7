"""Writes a slice in clingo's language, and has the engine find the world views of that text.

Atoms go by their numbers, so no value of the user's, such as a wide integer, gets there.
"""

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

from ...schemas.settings.solve import SolveOptions
from ..engine.core.observer import Listener
from ..engine.language.dependencies import Dependencies
from ..engine.language.source import Source
from ..engine.language.tree import MIRRORED, NOTS, Rule
from ..engine.language.values import Atom, Value, compare, rank
from ..engine.solve import solve
from .aggregates import Extent, weight
from .checked_solver import Checks, contradictions
from .exact_totals import ExactTotals, is_plain, scale_of
from .ground import GroundAggregate, GroundLiteral, GroundPart, Instance, Tally, Terms, literals_of
from .lessons import all_lessons
from .slices import Slice

TRUE, FALSE = "#true", "#false"
_SOLVING = "finding the world views of the rules that matter"

Modal = Callable[[GroundLiteral, str], str]
"""Writes a subjective literal, given the name of its atom."""
View = dict[str, str]
"""The status of each atom that is not false, by its name."""


def as_subjective(literal: GroundLiteral, name: str) -> str:
    return f"{NOTS[literal.nots]}&{literal.modality}{{{name}}}"


def _as_k15(literal: GroundLiteral, name: str) -> str:
    return f"{NOTS[literal.nots]}{literal.modality}{name}"


class Writer:
    """Writes the rules of one slice. `modal` says how to write a subjective literal.

    Without it, k15 and s16 are spelt out in g94, so that a constraint on world views can be added.
    The text then has every k15 world view, and not only the maximal ones.
    """

    def __init__(self, part: Slice, modal: Modal | None = None) -> None:
        self._slice, self._atoms, self._demand = part, part.atoms, part.demand
        self._is_k15 = modal is None and part.demand.is_k15
        self._modal = modal or (_as_k15 if self._is_k15 else as_subjective)
        self._totals = ExactTotals(self._all)
        self._total_names = {
            read: self._totals.name(read, found, self._looping(read.tally, found))
            for read in dict.fromkeys(part.parts())
            if isinstance(read, GroundAggregate) and read.tally.function
            if self._demand.truth(read) is None
            if not is_plain(read, found := self._demand.extent(read.tally))
        }
        tests = {self.name(atom): test for atom, test in part.tests.items()}
        self.checks = Checks(tests, self._totals.guards)

    @functools.cached_property
    def _loops(self) -> dict[object, int]:
        """Numbers the atoms and aggregates. Those that may be derived from each other are equal."""
        edges: list[tuple[Sequence[object], Sequence[object]]] = []
        for instance in self._slice.instances:
            reads = [read for read in instance.parts.values() if not read.nots]
            tallies = [read.tally for read in reads if isinstance(read, GroundAggregate)]
            atoms = [read.atom for read in reads if isinstance(read, GroundLiteral)]
            atoms += [literal.atom for _, condition in instance.heads for literal in condition]
            edges.append(([atom for atom, _ in instance.heads], [*atoms, *tallies]))
        tallies = {
            read.tally: read for read in self._slice.parts() if isinstance(read, GroundAggregate)
        }
        edges += [([t], [read.atom for read in literals_of(part)]) for t, part in tallies.items()]
        return Dependencies(edges).level

    def _looping(self, tally: Tally, found: Extent) -> list[Terms]:
        return [
            terms
            for terms, elements in (found.open.items() if tally.is_recursive else ())
            if any(
                not literal.nots and self._loops[literal.atom] == self._loops[tally]
                for element in elements
                for literal in element.condition
            )
        ]

    @functools.cached_property
    def _lessons(self) -> list[str]:
        return list(all_lessons(self.checks))

    def world_views(
        self, lines: Iterable[str], most: int, seconds: float | None = None
    ) -> list[View]:
        """Solves lines that this writer wrote, with kenflow's own search."""
        lines = [*lines, *self._lessons, "#show a/1."]
        source = Source.parse(Path("slice.lp"), "\n".join(lines).encode())
        semantics = "g94" if self._is_k15 else self._demand.semantics
        options = SolveOptions(
            semantics=semantics, world_views=most, engine="search", time_limit=seconds
        )
        # The run has given its warnings, in the user's own terms.
        listener = Listener(lambda _: None, lambda _: self._demand.progress(_SOLVING))
        return [
            {atom: status for status, atoms in view.items() for atom in atoms}
            for view in solve([source], {}, options, listener).named_views()
        ]

    def name(self, atom: Atom) -> str:
        if atom in self._atoms:
            return f"a({self._atoms[atom]})"
        return TRUE if atom in self._demand.certain else FALSE

    def program(self) -> Iterator[str]:
        yield from self.choices()
        yield from map(self.rule, self._slice.instances)
        yield from self.k15_readings()

    def k15_readings(self) -> Iterator[str]:
        """The rules that go with `_as_k15`."""
        for modality, atom in self.modals() if self._is_k15 else ():
            name = self.name(atom)
            if modality == "k":
                yield f"k{name} :- {name}, &k{{{name}}}."
            else:
                yield f"m{name} :- not not {name}. m{name} :- &m{{{name}}}."

    def modals(self) -> list[tuple[str, Atom]]:
        """Returns the modality and the atom of each subjective literal that is still open."""
        literals = (part for part in self._slice.parts() if isinstance(part, GroundLiteral))
        pairs = dict.fromkeys((literal.modality, literal.atom) for literal in literals)
        return [(modality, atom) for modality, atom in pairs if modality and atom in self._atoms]

    def choices(self) -> Iterator[str]:
        """Yields the rules that choose among all that the tables leave open."""
        for unknown in self._slice.unknowns:
            yield f"{{{';'.join(map(self.name, unknown.atoms))}}}{'=1' if unknown.column else ''}."
        yield from (f"{{{name}}}." for name in self.checks.tests)
        yield from (f":- {strong}, {weak}." for strong, weak in contradictions(self.checks.tests))
        yield from self._totals.lines

    def rule(self, instance: Instance, *more: str) -> str:
        body = ";".join([*map(self.part, instance.parts.values()), *more])
        heads = [
            f"{self.name(atom)}:{self._all(condition)}" if condition else self.name(atom)
            for atom, condition in instance.heads
        ]
        if isinstance(instance.source, Rule) and instance.source.is_choice:
            return f"{{{heads[0]}}} :- {body}."
        return f"{';'.join(heads) or FALSE} :- {body}."

    def part(self, part: GroundPart) -> str:
        if isinstance(part, GroundLiteral):
            name = self.name(part.atom)
            is_braced = part.modality and part.atom in self._atoms
            return self._modal(part, name) if is_braced else NOTS[part.nots] + name
        if (truth := self._demand.truth(part)) is not None:
            return TRUE if truth else FALSE
        if part.tally.function:
            return NOTS[part.nots] + (self._total_names.get(part) or self._aggregate(part))
        written = [
            f"{self.part(last) if isinstance(last, GroundLiteral) else TRUE if last else FALSE}"
            f":{self._all(condition)}"
            for _, condition, last in part.tally.elements
        ]
        return ";".join(written) or TRUE

    def _all(self, literals: Sequence[GroundLiteral]) -> str:
        return ",".join(map(self.part, literals)) or TRUE

    def _aggregate(self, aggregate: GroundAggregate) -> str:
        """What surely counts is moved to the bounds, and an order is kept by ranks alone."""
        found, function = self._demand.extent(aggregate.tally), aggregate.tally.function
        elements = [
            (weight(function, terms), number, self._all(element.condition))
            for number, (terms, alike) in enumerate(found.open.items())
            for element in alike
        ]
        if function in ("#min", "#max"):
            elements.append((found.base, -1, TRUE))
            values = {value for value, *_ in elements} | {bound for _, bound in aggregate.guards}
            ranks = {value: number for number, value in enumerate(sorted(values, key=rank))}
            guards = [(sign, ranks[bound]) for sign, bound in aggregate.guards]
            elements = [(ranks[value], *rest) for value, *rest in elements]
        else:
            function, scale = "#sum", scale_of(found)
            assert scale
            guards = [_scaled(sign, bound, found, scale) for sign, bound in aggregate.guards]
            elements = [(int(value * scale), *rest) for value, *rest in elements]
        inside = ";".join(f"{value},{number}:{condition}" for value, number, condition in elements)
        text = f"{function}{{{inside}}}{''.join(f'{sign}{bound}' for sign, bound in guards[:1])}"
        return "".join(f"{bound}{MIRRORED[sign]}" for sign, bound in guards[1:]) + text


def _scaled(sign: str, bound: Value, found: Extent, scale: Fraction) -> tuple[str, int]:
    """Returns the same guard on the open weights alone, once the scale has made those integers."""
    low, high = (int((end - found.base) * scale) for end in (found.least, found.greatest))
    if not isinstance(bound, int | Fraction):
        return sign, low - 1 if compare(bound, "<", 0) else high + 1
    limit = (bound - found.base) * scale
    if sign in ("=", "!=") and limit.denominator != 1:
        return sign, high + 1
    rounded = math.ceil(limit) if sign in ("<", ">=") else math.floor(limit)
    return sign, min(max(rounded, low - 1), high + 1)
