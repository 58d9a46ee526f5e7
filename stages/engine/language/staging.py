"""Finds a lower layer that is worth solving before the rest of the program is grounded.

To the grounder, whatever follows from a subjective literal is uncertain, so `N = #count{...}` over
such atoms gets a rule for every count. Once the layer below is solved they are facts: it gets one.
"""

import dataclasses
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from .dependencies import Dependencies
from .source import Source, read_out
from .tree import Aggregate, Comparison, Function, Literal, Rule, Statement, Variable, literals_in


class _Names(NamedTuple):
    """The predicates of a rule, by name alone, and with `-p` taken for `p`."""

    rule: Rule
    heads: set[str]
    """With those in the head's conditions."""
    body: set[str]
    braced: set[str]

    @classmethod
    def of(cls, rule: Rule) -> "_Names":
        def names(literals: Iterable[Literal]) -> set[str]:
            return {literal.atom.name.lstrip("-") for literal in literals}

        body = list(literals_in(rule.body))
        heads = names(literals_in([Aggregate("", rule.members)]))
        braced = names(literal for literal in body if literal.modality)
        return cls(rule, heads, names(literal for literal in body if not literal.modality), braced)

    @property
    def objective(self) -> set[str]:
        return self.heads | self.body

    @property
    def all(self) -> set[str]:
        return self.heads | self.body | self.braced


class Staging(NamedTuple):
    """A program cut in two. The upper part asks about the lower only inside braces."""

    lower: list[Source]
    """Each file with just its statements of the lower layer, and no `#show`."""
    kept: set[Rule]
    solved_names: set[str]

    def is_late(self, rule: Statement, atom: Function) -> bool:
        """Whether this rule stands above the lower layer, and its braces ask about that."""
        return rule not in self.kept and atom.name.lstrip("-") in self.solved_names


def is_costly(rule: Rule) -> bool:
    """Whether it gives a variable the value of an aggregate."""
    guards = (guard for part in rule.body if isinstance(part, Aggregate) for guard in part.guards)
    return any(relation == "=" and isinstance(term, Variable) for relation, term in guards)


def find_staging(sources: Sequence[Source], unknown_cells: Collection[str]) -> Staging | None:
    """`unknown_cells` names the predicates of table columns that have unknowns."""
    parsed = [rule for source in sources for rule in source.statements if isinstance(rule, Rule)]
    if not any(rule.is_subjective for rule in parsed) or not any(map(is_costly, parsed)):
        return None
    files = [list(read_out(source.statements)) for source in sources]
    rules = _with_heads_or_constraints(found for statements in files for found in statements)
    supporters = Dependencies((list(rule.heads), rule.all) for rule in rules)
    uncertain = _uncertain(rules, supporters, unknown_cells)

    # A layer takes in every rule that mentions one of its uncertain atoms outside braces.
    entangled = Dependencies(
        (list(rule.objective & uncertain), rule.all & uncertain) for rule in rules
    )
    costly = {name for rule in rules if is_costly(rule.rule) for name in rule.objective & uncertain}
    below_costly = supporters.below(costly)
    asked = {name for rule in rules if rule.objective & below_costly for name in rule.braced}
    if not (solved_names := asked - entangled.above(costly)):
        return None
    layer = entangled.below(solved_names)
    kept = {rule.rule for rule in rules if rule.all & uncertain <= layer}

    def is_lower(statement: Statement) -> bool:
        if isinstance(statement, Rule):
            return statement in kept
        return getattr(statement, "directive", "") != "#show"

    lower = [
        dataclasses.replace(source, statements=list(filter(is_lower, statements)))
        for source, statements in zip(sources, files, strict=True)
    ]
    return Staging(lower, kept, solved_names)


def certain_rules(written: Iterable[Rule]) -> list[Rule]:
    """Those that rest on facts alone, where there is no table."""
    rules = _with_heads_or_constraints(written)
    uncertain = _uncertain(rules, Dependencies((list(rule.heads), rule.all) for rule in rules), ())
    return [rule.rule for rule in rules if not rule.all & uncertain]


def _with_heads_or_constraints(statements: Iterable[Statement]) -> list[_Names]:
    rules = (rule for rule in statements if isinstance(rule, Rule))
    return [_Names.of(rule) for rule in rules if rule.directive != "#show"]


def _uncertain(
    rules: Sequence[_Names], supporters: Dependencies[str], unknown_cells: Collection[str]
) -> set[str]:
    """All but the predicates that stratified rules derive from facts."""
    seeds, level = set(unknown_cells), supporters.level
    for rule, heads, body, braced in rules:
        is_monotone = all(
            isinstance(part, Comparison) or (isinstance(part, Literal) and not part.nots)
            for part in rule.body
        )
        is_recursive = any(level[name] == level[head] for head in heads for name in body)
        if braced or rule.directive or not rule.is_definite or (is_recursive and not is_monotone):
            seeds |= heads
    return supporters.above(seeds)
