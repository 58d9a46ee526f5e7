"""Finds the instances of a rule's body in one unit, each with the gate under which it holds."""

import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from ..core.names import Signature
from ..language.tree import Aggregate, Comparison, Element, Literal, Part, Variable, variables_in
from .aggregates import Totals
from .anchors import LocalRule
from .body_order import assigned, in_order, is_anonymous
from .calculations import Binding, Calculator
from .circuit import FALSE, TRUE, Gate, Value
from .looking_up import Lookups
from .policy import Atom
from .symbols import Symbols, UnfitError, constant

Instance = tuple[Binding, Gate]

_MOST_INSTANCES = 20_000


class Instances:
    """Evaluates one rule over the atoms that the unit has so far."""

    def __init__(
        self,
        local: LocalRule,
        atoms: Mapping[Signature, Sequence[Atom]],
        symbols: Symbols,
        calculator: Calculator,
        lookups: Lookups,
    ) -> None:
        self._rule, self._looked_up, self._atoms = local.rule, local.lookups, atoms
        self._symbols, self._circuit = symbols, symbols.circuit
        self._calculator, self._lookups = calculator, lookups
        self._uses = Counter(t.name for t in local.rule.terms() if isinstance(t, Variable))

    def heads(self) -> Iterator[Atom]:
        arguments = self._rule.heads[0].atom.arguments
        for binding, gate in self._of(self._rule.body, {}, TRUE):
            yield from itertools.starmap(Atom, self._calculator.lists(arguments, binding, gate))

    def _of(self, parts: Sequence[Part], binding: Binding, where: Gate) -> list[Instance]:
        found: list[Instance] = [(binding, where)]
        for part in in_order(parts, binding, self._looked_up):
            steps = (new for old in found for new in self._step(part, *old) if new[1] != FALSE)
            found = list(itertools.islice(steps, _MOST_INSTANCES + 1))
            if len(found) > _MOST_INSTANCES:
                raise UnfitError("it has too many instances for each row")
        return found

    def _step(self, part: Part, binding: Binding, where: Gate) -> Iterator[Instance]:
        if isinstance(part, Literal):
            return self._literal(part, binding, where)
        if isinstance(part, Comparison):
            return self._comparison(part, binding, where)
        return self._aggregate(part, binding, where)

    def _comparison(self, part: Comparison, binding: Binding, where: Gate) -> Iterator[Instance]:
        if assignment := assigned(part, binding):
            name, term = assignment
            assert term is not None
            for value, gate in self._calculator.outcomes(term, binding, where):
                yield {**binding, name: value}, gate
            return
        for values, gate in self._calculator.lists(part.terms, binding, where):
            tests = map(self._symbols.compare, values, part.relations, values[1:])
            holds = self._circuit.all_of(*tests)
            yield binding, self._circuit.all_of(gate, self._negated(holds, part.negated))

    def _negated(self, gate: Gate, nots: int) -> Gate:
        return self._circuit.negation(gate) if nots == 1 else gate

    def _literal(self, literal: Literal, binding: Binding, where: Gate) -> Iterator[Instance]:
        atom, circuit = literal.atom, self._circuit
        free = {
            at: term.name
            for at, term in enumerate(atom.arguments)
            if isinstance(term, Variable) and term.name not in binding
        }
        # Inside braces a named variable is one value, though nothing else reads it.
        is_named = literal.modality and atom not in self._looked_up
        wanted = {
            at: name
            for at, name in free.items()
            if self._uses[name] > 1 or (is_named and not is_anonymous(name))
        }
        terms = tuple(term for at, term in enumerate(atom.arguments) if at not in free)
        for values, gate in self._calculator.lists(terms, binding, where):
            supply = iter(values)
            given = tuple(None if at in free else next(supply) for at in range(len(atom.arguments)))
            matches = self._matches(literal, given, tuple(wanted))
            if literal.nots:
                holds = self._symbols.some_of(own for _, own in matches)
                yield binding, circuit.all_of(gate, self._negated(holds, literal.nots))
                continue
            for found, own in matches:
                new = dict(zip(wanted.values(), found, strict=True))
                repeats = self._symbols.are_equal([new[name] for name in wanted.values()], found)
                yield {**binding, **new}, circuit.all_of(gate, own, repeats)

    def _matches(
        self, literal: Literal, given: tuple[Value | None, ...], wanted: tuple[int, ...]
    ) -> list[tuple[tuple[Value, ...], Gate]]:
        symbols, signature = self._symbols, literal.atom.signature
        if literal.atom in self._looked_up:
            return self._lookups.matches(signature, given, wanted)
        positions = [at for at, value in enumerate(given) if value is not None]
        values = [value for value in given if value is not None]
        gates: dict[tuple[Value, ...], list[Gate]] = {}
        for arguments, gate in self._atoms.get(signature, ()):
            is_equal = symbols.are_equal(values, [arguments[at] for at in positions])
            if is_equal != FALSE:
                found = tuple(arguments[at] for at in wanted)
                gates.setdefault(found, []).append(self._circuit.all_of(gate, is_equal))
        matches = [Atom(found, symbols.some_of(own)) for found, own in gates.items()]
        if not literal.modality:
            return list(matches)
        if not symbols.are_firm(*values, *(value for found in gates for value in found)):
            raise UnfitError("a value inside its braces can rest on a blank")
        return [
            (found, symbols.believed(literal.modality, gate))
            for found, gate in symbols.distinct(matches)
        ]

    def _aggregate(self, part: Aggregate, binding: Binding, where: Gate) -> Iterator[Instance]:
        circuit = self._circuit
        if not part.function:
            failures = (
                circuit.all_of(gate, circuit.negation(self._holds(element, own)))
                for element in part.elements
                for own, gate in self._of(element.condition, binding, TRUE)
            )
            yield binding, circuit.all_of(where, circuit.negation(circuit.some_of(*failures)))
            return
        members = [found for element in part.elements for found in self._members(element, binding)]
        totals = Totals(part.function, members, self._symbols, self._calculator, where)
        name, _ = assigned(part, binding) or (None, None)
        for value, gate in totals.values() if name else [(None, where)]:
            own = {**binding, name: value} if name and value is not None else binding
            guards = [guard for guard in part.guards if not name or guard != ("=", Variable(name))]
            limits = self._calculator.lists(tuple(term for _, term in guards), own, gate)
            for values, both in limits:
                tests = map(totals.reaches, (relation for relation, _ in guards), values)
                yield own, circuit.all_of(both, self._negated(circuit.all_of(*tests), part.nots))

    def _holds(self, element: Element, binding: Binding) -> Gate:
        """Returns where the consequence of a conditional literal holds."""
        assert element.consequence is not None
        found = self._of([element.consequence], binding, TRUE)
        return self._circuit.some_of(*(gate for _, gate in found))

    def _members(self, element: Element, binding: Binding) -> Iterator[Atom]:
        counted, parts, terms, label = element.consequence, element.condition, element.terms, ()
        if isinstance(counted, Comparison):
            raise UnfitError("it counts comparisons")
        if counted is not None:
            parts, terms = (*parts, counted), counted.atom.arguments
            if any(map(is_anonymous, variables_in(*terms))):
                raise UnfitError("it counts atoms with a `_`")
            label = (constant(f"{counted.nots} {counted.atom.name}"),)
            self._uses.update(term.name for term in terms if isinstance(term, Variable))
        for own, gate in self._of(parts, binding, TRUE):
            for values, both in self._calculator.lists(terms, own, gate):
                yield Atom((*label, *values), both)
