"""Grounds only what an atom needs: top down, with a table of answers for each call.

A *call* is an atom with None for the arguments that are open. A call to a lower predicate is
answered in full at once. Within a recursion, rules wait for answers, breadth first.
"""

import contextlib
import copy
import functools
import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..engine.core.names import Signature
from ..engine.language.arithmetic import UndefinedError
from ..engine.language.bridges import FOUNDING
from ..engine.language.tree import Aggregate, Head, Literal, Part, Rule
from ..engine.language.values import Atom, Binding, Value, evaluate, signature_of
from .aggregates import Extent, extent, verdict
from .comparisons import outcome_under, solutions
from .conditions import blanks_of
from .errors import CannotExplainError
from .ground import (
    GroundAggregate,
    GroundElement,
    GroundLiteral,
    GroundPart,
    Instance,
    Tally,
    Terms,
)
from .lowering import Projection
from .matching import fits, match
from .ordering import Step, order
from .rows import FILLING, Limit, Predicate, TableFact
from .rule_index import RuleIndex
from .totals import total, tuple_positions

MOST_MATCHES = 5_000_000

Parts = dict[int, GroundPart]
Emit = Callable[[Binding, Parts], object]
Consumer = Callable[[Atom], object]


class _Call(NamedTuple):
    """The atoms found so far for one call, and the rules that wait for more."""

    answers: dict[Atom, None]
    consumers: list[Consumer]


class _Recursion(NamedTuple):
    """The work that is left among some predicates that depend on each other."""

    level: int | None
    calls: deque[Atom]
    deliveries: deque[tuple[Consumer, Atom]]


_NONE = _Recursion(None, deque(), deque())


class Demand:
    """Grounds a program piece by piece as it is asked, and remembers each instance it made."""

    def __init__(
        self,
        index: RuleIndex,
        tables: Mapping[Signature, Predicate],
        semantics: str,
        progress: Callable[[str], None],
    ) -> None:
        self.index = index
        self.tables = tables
        self.semantics = semantics
        self.is_k15 = semantics in ("k15", "s16")
        self.progress = progress
        self.derivable: set[Atom] = set()
        """Those that may hold. All their instances are known."""
        self.certain: dict[Atom, Instance | TableFact] = {}
        """Those that follow from facts alone, each with what derived it first."""
        self._instances: dict[Atom, list[Instance]] = defaultdict(list)
        self._by_binding: dict[tuple[Any, ...], Instance] = {}
        self._waiting: dict[Atom, list[Instance]] = defaultdict(list)
        self._calls: dict[Atom, _Call] = {}
        self._orders: dict[tuple[Any, ...], list[Step]] = {}
        self._tallies: dict[tuple[Any, ...], Tally] = {}
        self._extents: dict[Tally, Extent] = {}
        self._matches = 0
        self._doubted: Mapping[Atom, Instance | TableFact] = {}
        self._stated: dict[Atom, Instance] = {}

    def answers(self, call: Atom, limits: Sequence[Limit] = ()) -> Iterable[Atom]:
        """Returns the derivable atoms that match. It may leave out those beyond `limits`."""
        if call in self.derivable:
            return [call]
        if (opened := self.index.places.opened(call)) != call:
            return [atom for atom in self.answers(opened, limits) if fits(atom, call)]
        signature = signature_of(call)
        if signature not in self.index.definitions:
            return self._from_table(call, limits)
        if call not in self._calls:
            self._complete(call, hurried=False)
        return self._calls[call].answers

    def ask_last(self, goal: Atom) -> None:
        """Stops as soon as the goal is certain, and so may leave its own recursion unfinished."""
        is_new = goal not in self._calls and self.index.places.opened(goal) == goal
        if is_new and signature_of(goal) in self.index.definitions:
            self._complete(goal, hurried=True)
        else:
            self.is_derivable(goal)

    def is_derivable(self, atom: Atom) -> bool:
        return bool(list(self.answers(atom)))

    def instances_of(self, atom: Atom) -> list[Instance]:
        if isinstance(reason := self._doubted.get(atom), TableFact):
            return [self._stated.setdefault(atom, Instance.of_row(reason))]
        if reason is not None:
            return [reason]
        return self._instances.get(atom, []) if self.is_derivable(atom) else []

    def add(self, atom: Atom, instances: list[Instance]) -> None:
        """Adds an atom that no rule has, and whose instances rest on atoms that are ground."""
        self.derivable.add(atom)
        self._instances[atom] = instances
        for instance in instances:
            self._watch(instance, _NONE)

    def doubting(self) -> "Demand":
        """Returns a copy in which each certain atom is open, and rests on its first derivation."""
        other = copy.copy(self)
        other.certain, other._doubted, other._extents = {}, self.certain, {}
        return other

    def truth(self, part: GroundPart) -> bool | None:
        """Says whether a part holds, or None if grounding cannot tell. Ask for its atoms first."""
        if isinstance(part, GroundAggregate):
            return None if part.tally.is_recursive else verdict(part, self.extent(part.tally))
        if part.atom in self.certain:
            return part.nots != 1
        return None if part.atom in self.derivable or part.atom[0] == FILLING else part.nots == 1

    def extent(self, tally: Tally) -> Extent:
        if tally not in self._extents:
            self._extents[tally] = extent(tally, self.truth)
        return self._extents[tally]

    def steps(self, owner: object, body: Sequence[Part], given: Binding, level: Any) -> list[Step]:
        key = (id(owner), level, *given)
        if key not in self._orders:
            levels, founding = self.index.level, FOUNDING[self.semantics]
            self._orders[key] = order(
                body, given, lambda signature: levels[signature] == level, self._size, founding
            )
        return self._orders[key]

    def _size(self, signature: Signature) -> float:
        """At most how many atoms it has."""
        predicate = self.tables.get(signature)
        if signature in self.index.derived or (predicate and predicate.is_asked_last):
            return math.inf
        rows = predicate.table.row_count if predicate else 0
        return rows + len(self.index.definitions.get(signature, ()))

    def steps_for(self, rule: Rule, head: Head | None, given: Binding) -> list[Step]:
        body = (*rule.body, *head.condition) if head else rule.body
        return self.steps(head or rule, body, given, self.index.level_of(rule))

    def ground_rule(self, rule: Rule, given: Binding, take: Callable[[Instance], None]) -> None:
        """Passes `take` each instance that agrees with `given`, perhaps more than once."""
        for head in rule.heads or [None]:

            def found(binding: Binding, parts: Parts, head: Head | None = head) -> None:
                if head:
                    self.is_derivable(evaluate(head.atom, binding))
                take(self._instance(rule, binding, parts, _NONE))

            self._join(self.steps_for(rule, head, given), 0, given, {}, found, _NONE)

    def _instance(self, rule: Rule, binding: Binding, parts: Parts, within: _Recursion) -> Instance:
        key = (rule, *[binding[name] for name in rule.variables])
        if self.index.places.signatures:  # different tuples can add up to the same formula
            totals = (
                part for _, part in sorted(parts.items()) if isinstance(part, GroundAggregate)
            )
            key += tuple(part.counted for part in totals)
        if (instance := self._by_binding.get(key)) is not None:
            return instance
        if not rule.is_definite:
            binding = {name: binding[name] for name in rule.variables}
            parts = {n: part for n, part in parts.items() if n < len(rule.body)}
        plain = [evaluate(head.atom, binding) for head in rule.heads if not head.condition]
        instance = self._by_binding[key] = Instance(rule, binding, parts, [])

        def add(atom: Atom, condition: Any) -> None:
            instance.heads.append((atom, condition))
            self._instances[atom].append(instance)

        for atom in plain:
            add(atom, ())
        for head in (head for head in rule.heads if head.condition):
            steps = self.steps(head.condition, head.condition, binding, within.level)

            def found(local: Binding, condition: Parts, head: Head = head) -> None:
                add(evaluate(head.atom, local), tuple(condition.values()))

            self._join(steps, 0, binding, {}, found, within)
        if rule.is_definite:
            self._watch(instance, within)
        return instance

    def extensions(
        self, step: Step, binding: Binding, within: _Recursion = _NONE
    ) -> Iterator[tuple[Binding, GroundPart | None]]:
        """Yields the ways in which a step's part may hold. Raises UndefinedError."""
        part = step.part
        if isinstance(part, Literal) and step.binds:
            for atom in self.answers(step.call(binding), step.limits_under(binding)):
                self._count()
                if _matches(part, atom, extended := dict(binding)):
                    yield extended, GroundLiteral(atom, 0, part.modality)
        elif isinstance(part, Literal):
            literal = self._literal(part, binding, within)
            is_certain = literal.atom in self.certain
            if (step.is_recursive and not is_certain) or self.truth(literal) is not False:
                yield binding, literal
        elif isinstance(part, Aggregate):
            tally = self.tally(part, binding, step.is_recursive, within)
            for extended, counted in self._assignments(step, part, tally, binding):
                guards = tuple((sign, evaluate(term, extended)) for sign, term in part.guards)
                aggregate = GroundAggregate(tally, guards, part.nots, counted)
                if self.truth(aggregate) is not False:
                    yield extended, aggregate
        elif step.binds:
            for extended in solutions(part, binding):
                self._count()
                yield extended, None
        elif outcome := outcome_under(part, binding):
            yield binding, None if outcome is True else outcome

    def tally(
        self, aggregate: Aggregate, binding: Binding, loops: bool, within: _Recursion = _NONE
    ) -> Tally:
        shared = {name: binding[name] for name in aggregate.shared}
        key = (id(aggregate.elements), aggregate.function, loops, *shared.values())
        if key in self._tallies:
            return self._tallies[key]
        tally = self._tallies[key] = Tally(aggregate.function, loops)
        with contextlib.suppress(UndefinedError):
            if self._total_by_columns(aggregate, shared, tally):
                return tally
        for element in aggregate.elements:

            def found(local: Binding, condition: Any, element: Any = element) -> None:
                last = element.consequence
                if isinstance(last, Literal):
                    last = self._literal(last, local, within)
                elif last is not None:
                    last = outcome_under(last, local)
                terms = tuple(evaluate(term, local) for term in element.terms)
                tally.elements.append(GroundElement(terms, tuple(condition.values()), last))

            steps = self.steps(element, element.condition, shared, within.level)
            self._join(steps, 0, shared, {}, found, within)
        return tally

    def _total_by_columns(self, aggregate: Aggregate, shared: Binding, tally: Tally) -> bool:
        if len(aggregate.elements) != 1 or not aggregate.function:
            return False
        (element,) = aggregate.elements
        steps = self.steps(element, element.condition, shared, None)
        if (terms := tuple_positions(element, steps)) is None:
            return False
        signature = signature_of(call := steps[0].call(shared))
        if signature in self.index.definitions or not (predicate := self.tables.get(signature)):
            return False
        limits = steps[0].limits_under(shared)
        if (found := total(tally.function, predicate, call, limits, terms)) is None:
            return False
        tally.value = found.value
        for fact in (fact for row in found.first_rows for fact in predicate.facts_of_row(row)):
            self.derivable.add(fact.atom)
            self._settle(fact.atom, fact)
            tally.elements.append(GroundElement((), (GroundLiteral(fact.atom),)))
        tally.unlisted = found.rows - len(found.first_rows)
        return True

    def _assignments(
        self, step: Step, aggregate: Aggregate, tally: Tally, binding: Binding
    ) -> Iterator[tuple[Binding, frozenset[Terms] | None]]:
        if not step.binds:
            yield binding, None
            return
        for value, counted in self.extent(tally).values():
            self._count()
            extended = dict(binding)
            open_terms = (term for sign, term in aggregate.guards if sign == "=")
            if all(match(term, value, extended) for term in open_terms):
                yield extended, counted

    def _literal(self, literal: Literal, binding: Binding, within: _Recursion) -> GroundLiteral:
        atom = evaluate(literal.atom, binding)
        if self.index.level[literal.atom.signature] == within.level:
            self._start(atom, within)
        else:
            self.is_derivable(atom)
        return GroundLiteral(atom, literal.nots, literal.modality)

    def _from_table(self, call: Atom, limits: Sequence[Limit] = ()) -> Iterator[Atom]:
        predicate = self.tables.get(signature_of(call))
        is_open = not limits and call.count(None) == len(call) - 1
        if predicate and is_open and predicate.least_facts >= MOST_MATCHES:
            raise _too_many_matches()
        atoms: dict[Atom, None] = {}
        for fact in predicate.facts(call, limits) if predicate else ():
            if not fact.blank and not fact.optional:
                self._settle(fact.atom, fact)
            elif (key := (predicate, fact.row, fact.atom)) not in self._by_binding:
                instance = self._by_binding[key] = Instance.of_row(fact)
                self._instances[fact.atom].append(instance)
            atoms[fact.atom] = None
            self._count()
        self.derivable.update(atoms)
        return iter(atoms)

    def _complete(self, call: Atom, hurried: bool) -> None:
        within = _Recursion(self.index.level[signature_of(call)], deque(), deque())
        self._start(call, within)
        while (within.calls or within.deliveries) and not (hurried and call in self.certain):
            if within.deliveries:
                consumer, atom = within.deliveries.popleft()
                consumer(atom)
            else:
                self._expand(within.calls.popleft(), within)

    def _start(self, call: Atom, within: _Recursion) -> _Call:
        call = self.index.places.opened(call)
        if call not in self._calls:
            self._count()
            is_answered = call in self.derivable
            self._calls[call] = _Call({call: None} if is_answered else {}, [])
            if not is_answered:
                within.calls.append(call)
        return self._calls[call]

    def _expand(self, call: Atom, within: _Recursion) -> None:
        answers, consumers = self._calls[call]

        def publish(atom: Atom) -> None:
            if atom not in answers:
                answers[atom] = None
                self.derivable.add(atom)
                within.deliveries.extend((consumer, atom) for consumer in consumers)

        for atom in self._from_table(call):
            publish(atom)
        for rule, head, given in self.rules_for(call):

            def found(binding: Binding, parts: Parts, rule: Rule = rule, head: Head = head) -> None:
                if fits(atom := evaluate(head.atom, binding), call):
                    self._instance(rule, binding, parts, within)
                    publish(atom)

            steps = self.steps_for(rule, head, given) if rule.body or head.condition else []
            self._join(steps, 0, given, {}, found, within)

    def rules_for(self, call: Atom) -> Iterator[tuple[Rule, Head, Binding]]:
        """Yields each head that matches the call, with the values that this gives its variables."""
        for rule, head in self.index.definitions_of(call):
            # Within a recursion, undoing the head's arithmetic could lead on without end.
            undoing = rule not in self.index.recursive
            if match(head.atom, call, binding := {}, undoing, narrows=True):
                yield rule, head, binding

    def _join(
        self,
        steps: Sequence[Step],
        at: int,
        binding: Binding,
        parts: Parts,
        emit: Emit,
        within: _Recursion,
    ) -> None:
        try:
            if at == len(steps):
                emit(binding, parts)
                return
            step = steps[at]
            if step.is_recursive and step.binds and within is not _NONE:
                resume = functools.partial(self._join, steps, at + 1, emit=emit, within=within)
                self._wait(step, binding, parts, resume, within)
                return
            for extended, part in self.extensions(step, binding, within):
                more = parts if part is None else parts | {step.position: part}
                self._join(steps, at + 1, extended, more, emit, within)
        except UndefinedError:
            pass

    def _wait(
        self, step: Step, binding: Binding, parts: Parts, resume: Emit, within: _Recursion
    ) -> None:
        """Goes on with the body for each answer to a recursive call, now and as more arrive."""
        literal = step.part
        assert isinstance(literal, Literal)

        def consumer(atom: Atom) -> None:
            self._count()
            if _matches(literal, atom, extended := dict(binding)):
                resume(extended, parts | {step.position: GroundLiteral(atom, 0, literal.modality)})

        call = self._start(step.call(binding), within)
        call.consumers.append(consumer)
        within.deliveries.extend((consumer, atom) for atom in call.answers)

    def _watch(self, instance: Instance, within: _Recursion) -> None:
        """Makes the head certain once the body is."""
        awaited = []
        for part in instance.parts.values():
            is_plain = isinstance(part, GroundLiteral)
            if is_plain and self.index.level.get(signature_of(part.atom), -1) == within.level:
                if part.nots == 1:
                    return
                awaited += [] if part.atom in self.certain else [part.atom]
            elif not self.truth(part):
                return
        instance.doubts = len(awaited)
        for atom in awaited:
            self._waiting[atom].append(instance)
        if not awaited:
            self._settle(instance.heads[0][0], instance)

    def _settle(self, atom: Atom, reason: Instance | TableFact) -> None:
        queue = deque([(atom, reason)])
        while queue:
            atom, reason = queue.popleft()
            if atom not in self.certain:
                self.certain[atom] = reason
                for instance in self._waiting.pop(atom, ()):
                    instance.doubts -= 1
                    if not instance.doubts:
                        queue.append((instance.heads[0][0], instance))

    def _count(self) -> None:
        self._matches += 1
        if not self._matches % 10_000:
            self.progress(f"following the rules, {self._matches:,} matches")
            if self._matches >= MOST_MATCHES:
                raise _too_many_matches()


def _too_many_matches() -> CannotExplainError:
    return CannotExplainError(f"it rests on over {MOST_MATCHES:,} matches of literals")


def _matches(literal: Literal, atom: Atom, binding: dict[str, Value]) -> bool:
    if literal.modality and not isinstance(atom[0], Projection) and blanks_of(atom):
        raise CannotExplainError("a rule below it asks which values of a blank are believed")
    return match(literal.atom, atom, binding)
