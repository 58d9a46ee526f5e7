"""World views by brute force, straight from the definitions. Shares no code with kenflow.

A set X is a stable model if it satisfies the program and no smaller Y does in the logic of
here-and-there. W is a g94 world view if it is not empty and is exactly the set of stable models of
the program with each subjective literal replaced by its truth in W. docs/semantics.md defines the
other three.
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
        for part in self.body:
            if not part.holds(here, there):
                return True
        if self.choice is None:
            return not here.isdisjoint(self.head)
        chosen = [atom for atom in self.head if atom in there]
        return self.choice[0] <= len(chosen) <= self.choice[1] and here.issuperset(chosen)


def subsets(items, sizes):
    return (frozenset(subset) for size in sizes for subset in itertools.combinations(items, size))


@functools.lru_cache(4096)
def stable_models(rules):
    atoms = sorted({atom for rule in rules for atom in rule.head})
    tried = list(rules)

    def satisfies(here, there):
        for at, rule in enumerate(tried):
            if not rule.holds(here, there):
                tried.insert(0, tried.pop(at))  # it is likely to rule out the next set too
                return False
        return True

    return frozenset(
        model
        for model in subsets(atoms, range(len(atoms) + 1))
        if satisfies(model, model)
        and not any(f"-{atom}" in model for atom in model)
        and not any(satisfies(less, model) for less in subsets(model, reversed(range(len(model)))))
    )


@dataclass(frozen=True)
class K15Reading:
    """`L and &k{L}`, or `not not L or &m{L}`, with the subjective part replaced by its truth."""

    subjective: Subjective
    truth: bool

    def holds(self, here, there):
        if self.subjective.nots:
            return self._plain(there, there) == (self.subjective.nots == 2)
        return self._plain(here, there)

    def _plain(self, here, there):
        literal = self.subjective.literal
        if self.subjective.modality == "k":
            return self.truth and literal.holds(here, there)
        return self.truth or literal.holds(there, there)


def subjective_literals(rules):
    return list(dict.fromkeys(literal for rule in rules for literal in rule.subjective))


def g94_reduct(rules, true_literals):
    return frozenset(
        replace(rule, subjective=()) for rule in rules if true_literals.issuperset(rule.subjective)
    )


def k15_reduct(rules, true_literals):
    def reading(literal):
        return K15Reading(literal, (literal in true_literals) == (literal.nots != 1))

    return frozenset(
        replace(rule, body=rule.body + tuple(map(reading, rule.subjective)), subjective=())
        for rule in rules
    )


def fixpoints(rules, reduct):
    literals, found = subjective_literals(rules), set()
    for guess in subsets(literals, range(len(literals) + 1)):
        models = stable_models(reduct(rules, guess))
        if models and guess == {literal for literal in literals if literal.holds_in(models)}:
            found.add(models)
    return found


def maximal(rules, views):
    def unknowns(view):
        return {
            (literal.modality, literal.literal)
            for literal in subjective_literals(rules)
            if replace(literal, nots=int(literal.modality == "k")).holds_in(view)
        }

    return {view for view in views if not any(unknowns(view) < unknowns(other) for other in views)}


def is_founded(rules, view):
    """Whether no set of pairs (here, there) over these belief sets is a smaller model.

    For each way that the un-negated literals could stand here, the largest set that allows it is
    tried: if any smaller model has them stand so, that one does too.
    """
    true = {literal for literal in subjective_literals(rules) if literal.holds_in(view)}
    positive = {literal for literal in true if literal.nots == literal.literal.nots == 0}
    for lost in subsets(positive, range(len(positive) + 1)):
        reduct = g94_reduct(rules, true - lost)
        everywhere = {one.literal.atom for one in positive - lost if one.modality == "k"}
        nowhere = {one.literal.atom for one in lost if one.modality == "m"}
        pairs = [
            (here, there)
            for there in view
            for here in subsets(there - nowhere, range(len(there) + 1))
            if here >= everywhere and all(rule.holds(here, there) for rule in reduct)
        ]
        heres = [here for here, _ in pairs]
        if (
            {there for _, there in pairs} == view
            and any(here != there for here, there in pairs)
            and lost == {literal for literal in positive if not literal.holds_in(heres)}
        ):
            return False
    return True


def world_views(rules, semantics="g94"):
    """Each as its known atoms and its merely possible ones."""
    found = fixpoints(rules, k15_reduct if semantics in ("k15", "s16") else g94_reduct)
    if semantics == "s16":
        found = maximal(rules, found)
    if semantics == "faeel":
        found = {view for view in found if is_founded(rules, view)}
    views = []
    for models in found:
        known = frozenset.intersection(*models)
        views.append((sorted(known), sorted(frozenset.union(*models) - known)))
    return sorted(views)
