"""A slice in clingo's language. Atoms go by their numbers, so no value of the user's gets there."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from ..engine.language.tree import MIRRORED, NOTS, Rule
from ..engine.language.values import Atom, Value, compare, rank
from .aggregates import weight
from .errors import CannotExplainError
from .ground import GroundAggregate, GroundLiteral, GroundPart, Instance, Unknown
from .slices import Slice

TRUE, FALSE = "#true", "#false"

Modal = Callable[[GroundLiteral, str], str]
"""Writes a subjective literal, given the name of its atom."""


def as_subjective(literal: GroundLiteral, name: str) -> str:
    return f"{NOTS[literal.nots]}&{literal.modality}{{{name}}}"


def as_k15(literal: GroundLiteral, name: str) -> str:
    return f"{NOTS[literal.nots]}{literal.modality}{name}"


class Writer:
    def __init__(self, part: Slice, modal: Modal) -> None:
        self._atoms = part.atoms
        self._demand = part.demand
        self._modal = modal
        self._slice = part

    def name(self, atom: Atom) -> str:
        if atom in self._atoms:
            return f"a({self._atoms[atom]})"
        return TRUE if atom in self._demand.certain else FALSE

    def program(self) -> Iterator[str]:
        yield from map(self.unknown, self._slice.unknowns)
        yield from map(self.rule, self._slice.instances)

    def k15_readings(self) -> Iterator[str]:
        """The rules that go with `as_k15`."""
        for modality, atom in self.modals():
            name = self.name(atom)
            if modality == "k":
                yield f"k{name} :- {name}, &k{{{name}}}."
            else:
                yield f"m{name} :- not not {name}. m{name} :- &m{{{name}}}."

    def modals(self) -> list[tuple[str, Atom]]:
        parts = (part for instance in self._slice.instances for part in instance.parts.values())
        braced = (part for part in parts if isinstance(part, GroundLiteral) and part.modality)
        return list({(one.modality, one.atom): 0 for one in braced if one.atom in self._atoms})

    def unknown(self, unknown: Unknown, *more: str) -> str:
        head = f"{{{';'.join(map(self.name, unknown.atoms))}}}{'=1' if unknown.column else ''}"
        return f"{head} :- {';'.join(more)}."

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
            return NOTS[part.nots] + self._aggregate(part)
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
        found, function = self._demand.reach(aggregate.tally), aggregate.tally.function
        elements = [
            (weight(function, terms), number, self._all(element.condition))
            for number, (terms, alike) in enumerate(found.open.items())
            for element in alike
        ]
        if function in ("#min", "#max"):
            elements.append((found.base, -1, TRUE))
            ranks = _ranks([*(one[0] for one in elements), *(one[1] for one in aggregate.guards)])
            guards = [(sign, ranks[bound]) for sign, bound in aggregate.guards]
            elements = [(ranks[value], *rest) for value, *rest in elements]
        else:
            function, low, high = "#sum", found.least - 1, found.greatest + 1
            if high - low >= 2**31:
                raise CannotExplainError("a sum over uncertain atoms below it can pass 32 bits")
            guards = [
                (sign, _clamped(bound, low, high) - found.base) for sign, bound in aggregate.guards
            ]
        inside = ";".join(f"{value},{number}:{condition}" for value, number, condition in elements)
        text = f"{function}{{{inside}}}{''.join(f'{sign}{bound}' for sign, bound in guards[:1])}"
        return "".join(f"{bound}{MIRRORED[sign]}" for sign, bound in guards[1:]) + text


def _clamped(bound: Value, low: int, high: int) -> int:
    if isinstance(bound, int):
        return min(max(bound, low), high)
    return low if compare(bound, "<", 0) else high


def _ranks(values: Iterable[Value]) -> dict[Value, int]:
    ordered = sorted(set(values), key=rank)
    return {value: number for number, value in enumerate(ordered)}
