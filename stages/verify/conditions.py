"""Gives ground rules to the truths that the callbacks left open."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Sequence

from ..engine.language.dependencies import Dependencies
from .arithmetic import Number
from .fillings import Fillings
from .formulas import AND, CHOSEN, HOLDS, NOT, OR, Formula, Open, Truth, parts_of
from .observer import GroundRule, Observer
from .thresholds import in_thresholds, is_threshold
from .totals import AT_LEAST, FOUNDED


class Conditions:
    """Adds to what the grounder put out. A comparison becomes a free atom, which z3 will watch."""

    def __init__(self, seen: Observer, fillings: Fillings) -> None:
        self._seen, self._fillings = seen, fillings
        self._atoms: dict[Truth, int] = {}
        self.doubts: list[int] = []
        self._signed: dict[int, tuple[Formula, list[int]]] = {}
        """Each sum in a recursion whose weights may be negative, and the atoms of its tuples."""
        bodies = [rule.body for rule in seen.rules]
        bodies += (body for conditions in seen.shown.values() for body in conditions)
        self._used = {abs(literal) for body in bodies for literal in body}
        heads = (atom for rule in seen.rules for atom in rule.head)
        top = max(itertools.chain(self._used, heads, seen.facts, seen.externals, seen.projected))
        self._fresh = itertools.count(top + 1)

    def turn_round(self, atoms: Collection[int]) -> list[int]:
        """Makes each `not fails(N)` a positive literal, and returns those that some rule has."""

        def turned(body: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(-literal if abs(literal) in atoms else literal for literal in body)

        seen = self._seen
        seen.rules = [rule._replace(body=turned(rule.body)) for rule in seen.rules]
        for conditions in seen.shown.values():
            conditions[:] = map(turned, conditions)
        return [atom for atom in atoms if atom in self._used]

    def define(self, atom: int, truth: Truth) -> None:
        self._add(GroundRule((atom,), (self.atom(truth),)))

    def finish(self) -> None:
        """Tells clingo the order of each quantity's thresholds, and finds the tests' groups."""
        self._define_signed_sums()
        chains = defaultdict[Open, list[tuple[Number, str, int]]](list)
        for atom, test in self._fillings.meanings.items():
            if is_threshold(test):
                chains[test.operands[0]].append((test.operands[1], test.sign, atom))
        for chain in chains.values():
            for (*_, lower), (*_, higher) in itertools.pairwise(sorted(chain)):
                self._add(GroundRule((), (lower, -higher)))
                self._fillings.implied[lower] = higher
                self._fillings.implied[-higher] = -lower
        self._fillings.find_groups()

    def _define_signed_sums(self) -> None:
        """One that cannot rest on itself is a plain sum. Any other is in doubt."""
        if not self._signed:
            return
        edges = [(rule.head, [n for n in rule.body if n > 0]) for rule in self._seen.rules]
        edges += (((atom,), tuples) for atom, (_, tuples) in self._signed.items())
        cyclic = {atom for part in Dependencies(edges).components() if part[1:] for atom in part}
        for atom, (truth, _) in self._signed.items():
            support, whole, doubt = truth.operands[:3]
            if atom in cyclic:
                self.doubts.append(self.atom(doubt))
            self._add(*self._founded(atom, support if atom in cyclic else whole, whole))

    def _founded(self, atom: int, support: Truth, whole: Truth) -> Sequence[GroundRule]:
        must = GroundRule((), (self.atom(whole), -atom))
        return [GroundRule((atom,), (self.atom(support),)), must]

    def _add(self, *rules: GroundRule) -> None:
        self._seen.count(sum(len(rule.body) + 1 for rule in rules))
        self._seen.rules += rules

    def atom(self, truth: Truth) -> int:
        if truth not in self._atoms:
            self._atoms[truth] = atom = next(self._fresh)
            if isinstance(truth, Formula):
                self._add(*self._rules(atom, truth))
            else:
                self._add(GroundRule((atom,), () if truth else (atom,)))
        return self._atoms[truth]

    def _rules(self, atom: int, truth: Formula) -> Sequence[GroundRule]:
        head, operands = (atom,), truth.operands
        if truth.sign == HOLDS:
            return [GroundRule(head, operands)]
        if truth.sign == NOT:
            return [GroundRule(head, (-self.atom(operands[0]),))]
        if truth.sign == AND:
            return [GroundRule(head, tuple(map(self.atom, operands)))]
        if truth.sign == OR:
            return [GroundRule(head, (self.atom(operand),)) for operand in operands]
        if truth.sign == AT_LEAST:
            bound, weights, *members = operands
            return [GroundRule(head, tuple(map(self.atom, members)), False, weights, bound)]
        if truth.sign == FOUNDED:
            support, whole, doubt, *tuples = operands
            if doubt is False:
                return self._founded(atom, support, whole)
            self._signed[atom] = truth, list(map(self.atom, tuples))
            return []
        if truth.sign != CHOSEN and (simpler := in_thresholds(truth)) != truth:
            return [GroundRule(head, (self.atom(simpler),))]
        if truth.sign != CHOSEN:
            self._fillings.meanings[atom] = truth
            for part in parts_of([truth]):
                if isinstance(part, Formula) and part.sign in (HOLDS, CHOSEN):
                    self._fillings.meanings[self.atom(part)] = part
        return [GroundRule(head, (), choice=True)]
