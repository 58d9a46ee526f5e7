"""World views by brute force, straight from the definitions. Shares no code with kenflow.

A set X is a stable model if it satisfies the program and no smaller Y does in the logic of
here-and-there. W is a g94 world view if it is not empty and is exactly the set of stable models of
the program with each subjective literal replaced by its truth in W.
"""

import functools
import itertools
import operator
from dataclasses import dataclass, replace

COMPARISONS = {">=": operator.ge, "<=": operator.le, "=": operator.eq, "!=": operator.ne}


@dataclass(frozen=True)
class Literal:
    atom: str
    nots: int = 0

    def holds(self, here, there):
        if self.nots == 0:
            return self.atom in here
        return (self.atom in there) == (self.nots == 2)


@dataclass(frozen=True)
class Sum:
    elements: tuple[tuple[int, Literal], ...]
    comparison: str
    bound: int
    nots: int = 0

    def holds(self, here, there):
        if self.nots:
            return self._within_bound(there, there) == (self.nots == 2)
        return self._within_bound(there, there) and self._within_bound(here, there)

    def _within_bound(self, here, there):
        total = sum(weight for weight, literal in self.elements if literal.holds(here, there))
        return COMPARISONS[self.comparison](total, self.bound)


@dataclass(frozen=True)
class Subjective:
    modality: str
    literal: Literal
    nots: int = 0

    def holds_in(self, belief_sets):
        quantifier = all if self.modality == "k" else any
        truth = quantifier(self.literal.holds(model, model) for model in belief_sets)
        return truth == (self.nots != 1)


@dataclass(frozen=True)
class Rule:
    head: tuple[str, ...]
    body: tuple[Literal | Sum, ...] = ()
    subjective: tuple[Subjective, ...] = ()
    choice: tuple[int, int] | None = None
    """The least and the most atoms to choose."""

    def holds(self, here, there):
        if not all(part.holds(here, there) for part in self.body):
            return True
        if self.choice is None:
            return any(atom in here for atom in self.head)
        chosen = [atom for atom in self.head if atom in there]
        return self.choice[0] <= len(chosen) <= self.choice[1] and here.issuperset(chosen)


def subsets(items, sizes):
    return (frozenset(subset) for size in sizes for subset in itertools.combinations(items, size))


def stable_models(rules):
    atoms = sorted({atom for rule in rules for atom in rule.head})

    def satisfies(here, there):
        return all(rule.holds(here, there) for rule in rules)

    return frozenset(
        model
        for model in subsets(atoms, range(len(atoms) + 1))
        if satisfies(model, model)
        and not any(f"-{atom}" in model for atom in model)
        and not any(satisfies(less, model) for less in subsets(model, reversed(range(len(model)))))
    )


def world_views(rules):
    """Each as its known atoms and its merely possible ones."""
    literals = list({literal for rule in rules for literal in rule.subjective})

    def reduct(true_literals):
        return frozenset(
            replace(rule, subjective=())
            for rule in rules
            if true_literals.issuperset(rule.subjective)
        )

    models_of = functools.cache(stable_models)
    found = set()
    for guess in subsets(literals, range(len(literals) + 1)):
        models = models_of(reduct(guess))
        if models and guess == {literal for literal in literals if literal.holds_in(models)}:
            found.add(models)
    views = []
    for models in found:
        known = frozenset.intersection(*models)
        views.append((sorted(known), sorted(frozenset.union(*models) - known)))
    return sorted(views)
