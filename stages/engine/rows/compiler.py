"""Compiles local rules into a `Policy`, by evaluating them once over a unit of symbolic cells.

Where a grounder would list the atoms of each row, this lists the atoms that a unit may have, with
cells and formulas for arguments, and with the gate under which each holds.
"""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence

from ..analysis.columns import Column, Feed
from ..core.names import FILLED, Signature
from ..language.places import Place
from .aggregates import merged
from .amounts import TooLargeError
from .calculations import Calculator, is_irrational
from .circuit import FALSE, GROUP, TRUE, Applies, Cell, Exists, Value
from .instances import Instances
from .locality import Locality
from .looking_up import Lookups
from .policy import Asked, Atom, Link, Lookup, NotLocalError, Oddity, Policy, Widths
from .symbols import Symbols, UnfitError

_MOST_ATOMS, _MOST_RECURSIVE_ATOMS, _MOST_NODES = 5000, 40, 200_000


def compile_policy(
    locality: Locality,
    asked: Sequence[Asked],
    widths: Widths,
    lookups: Mapping[Signature, Lookup],
    most_steps: float = math.inf,
) -> Policy:
    """Raises NotLocalError for the lowest predicate that cannot be compiled, or OverBudgetError."""
    return _Compiler(locality, widths, lookups).policy(asked, most_steps)


class _Compiler:
    def __init__(
        self, locality: Locality, widths: Widths, lookups: Mapping[Signature, Lookup]
    ) -> None:
        self._locality, self._widths = locality, dict(widths)
        self._links = {link.table: link for link in locality.grouping}
        self._symbols = Symbols()
        self._calculator = Calculator(self._symbols)
        self._lookups = Lookups(self._symbols, lookups)
        self._atoms: dict[Signature, list[Atom]] = {}
        self._oddities: list[Oddity] = []

    def policy(self, asked: Sequence[Asked], most_steps: float) -> Policy:
        graph, circuit = self._locality.graph(), self._symbols.circuit
        circuit.most_steps = most_steps
        needed = graph.below(wanted.signature for wanted in asked)
        for signature, feed in self._locality.feeds.items():
            if signature in needed:
                self._atoms[signature] = list(self._fed(feed))
        for component in graph.components():
            if component[0] in needed and component[0] in self._locality.rules:
                self._derive(component)
        atoms = {wanted: self._published(wanted) for wanted in asked}
        doubts = self._calculator.doubts
        if not all(self._symbols.are_firm(*one.arguments) for own in atoms.values() for one in own):
            doubts = [*doubts, *self._calculator.doubts_if_shown]
        circuit.most_steps = math.inf
        return Policy(
            circuit,
            atoms,
            circuit.some_of(*doubts),
            list(dict.fromkeys(self._oddities)),
            self._symbols.columns,
            self._lookups.joined,
        )

    def _fed(self, feed: Feed) -> Iterator[Atom]:
        circuit, link, last = self._symbols.circuit, self._links[feed.table], feed.columns[-1]
        if last.description.uncertain:
            self._symbols.uncertain_tables.add(feed.table)
        if last.is_untyped and not last.has_unknowns:
            return  # it has no cell, and so no kind that a rule could be compiled for
        is_filled = feed.signature.name.startswith(FILLED)
        is_sure = len(self._links) == 1 and link.is_key and not last.description.uncertain
        for slot in range(self._widths[feed.table]):
            arguments = tuple(self._cell(link, slot, column) for column in feed.columns)
            gate = TRUE if is_sure else circuit.add(Exists(feed.table, slot))
            if is_filled or last.name in last.description.absent:
                cell = circuit.add(Cell(feed.table, slot, last.name, is_filled))
                gate = circuit.all_of(gate, circuit.add(Applies(cell)))
            yield Atom(arguments, gate)

    def _cell(self, link: Link, slot: int, column: Column) -> Value:
        if column.name in link.columns:
            first = self._locality.grouping[0]
            name = first.columns[link.columns.index(column.name)]
            feed = next(f for f in self._locality.feeds.values() if f.table == first.table)
            return self._symbols.cell(GROUP, 0, feed.columns[0].siblings[name])
        own_key = [name for name in column.description.key if name not in link.columns]
        return self._symbols.cell(link.table, slot, column, own_key == [column.name])

    def _derive(self, component: Sequence[Signature]) -> None:
        """In a recursion, each round that changes anything makes one more atom true in a unit."""
        rules = [(head, rule) for head in component for rule in self._locality.rules[head]]
        reads = (read.atom.signature for _, local in rules for read in local.rule.literals())
        is_recursive = any(signature in component for signature in reads)
        given = {signature: self._atoms.get(signature, []) for signature in component}
        for round_ in range(1, _MOST_RECURSIVE_ATOMS + 2):
            before = [self._atoms.get(signature) for signature in component]
            for signature in component:
                self._atoms[signature] = self._derived(signature, given[signature])
            after = [self._atoms[signature] for signature in component]
            count = sum(map(len, after))
            if not is_recursive or before == after or round_ > count:
                return
            if count > _MOST_RECURSIVE_ATOMS:
                break
        place = rules[0][1].rule.place
        raise NotLocalError(component[0], f"{place}: its recursion is too long for one row")

    def _derived(self, signature: Signature, given: Sequence[Atom]) -> list[Atom]:
        symbols, atoms = self._symbols, list(given)
        for local in self._locality.rules[signature]:
            with _refusing(signature, local.rule.place):
                rule = Instances(local, self._atoms, symbols, self._calculator, self._lookups)
                atoms += rule.heads()
                if len(symbols.circuit.nodes) > _MOST_NODES:
                    raise UnfitError("the policy up to here has too many tests for one row")
            if found := self._calculator.oddities:
                sides = zip(*found, strict=True)
                self._oddities.append(Oddity(*(symbols.circuit.some_of(*own) for own in sides)))
            self._calculator.oddities.clear()
        atoms = merged(atoms, symbols)
        with _refusing(signature, self._place(signature)):
            if len(atoms) > _MOST_ATOMS:
                raise UnfitError("it has too many atoms for each row")
        return atoms

    def _place(self, signature: Signature) -> Place | str:
        rules = self._locality.rules.get(signature)
        return rules[0].rule.place if rules else f"`{signature}`"

    def _published(self, asked: Asked) -> list[Atom]:
        symbols, atoms = self._symbols, self._atoms.get(asked.signature, [])
        values = [value for atom in atoms for value in atom.arguments]
        with _refusing(asked.signature, self._place(asked.signature)):
            if any(is_irrational(symbols, value) for value in values):
                raise UnfitError("it shows a number that may be irrational")
            if not asked.modality:
                return [atom for atom in symbols.distinct(atoms, True) if atom.gate != FALSE]
            if not symbols.are_firm(*values):
                raise UnfitError("it stands inside braces, with a value that can rest on a blank")
            return [
                Atom(arguments, symbols.believed(asked.modality, gate))
                for arguments, gate in symbols.distinct(atoms)
            ]


@contextlib.contextmanager
def _refusing(signature: Signature, place: Place | str) -> Iterator[None]:
    try:
        yield
    except UnfitError as error:
        raise NotLocalError(signature, f"{place}: {error}") from None
    except (TooLargeError, RecursionError, OverflowError):
        raise NotLocalError(signature, f"{place}: a formula in it is too large") from None
