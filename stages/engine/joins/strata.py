"""Orders predicates so that each depends only on itself and those before it."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..core.names import Signature
from ..language.dependencies import Dependencies
from .fragment import Aggregate, Body, JoinRule, bound_by, variables_in


class Stratum(NamedTuple):
    """Predicates that depend on each other, and the rules that derive them."""

    predicates: frozenset[Signature]
    rules: list[JoinRule]

    def negates_itself(self, rule: JoinRule) -> bool:
        return not self.predicates.isdisjoint(rule.body.negated)


def stratify(rules: Sequence[JoinRule]) -> list[Stratum]:
    """The constraints come last, as a stratum with no predicate."""
    graph = Dependencies(
        ([atom.signature for atom in rule.heads], sorted(rule.reads)) for rule in rules
    )
    strata = [Stratum(frozenset(group), []) for group in graph.components()]
    stratum_of = {predicate: stratum for stratum in strata for predicate in stratum.predicates}
    constraints = Stratum(frozenset(), [])
    for rule in rules:
        (stratum_of[rule.heads[0].signature] if rule.heads else constraints).rules.append(rule)
    return [stratum for stratum in (*strata, constraints) if stratum.rules]


def aggregate_order(
    rule: JoinRule, recursive: Collection[Signature]
) -> list[tuple[Aggregate, Body | None]] | None:
    """Each aggregate, with the part of the body that says which groups it is wanted for.

    None if one cannot be computed before the rule's recursion starts.
    """
    fixed = tuple(atom for atom in rule.body.positive if atom.signature not in recursive)
    pending, ordered = list(rule.body.aggregates), []
    while pending:
        done = tuple(aggregate for aggregate, _ in ordered)
        bound = bound_by(rule.body._replace(positive=fixed, aggregates=done))
        done = tuple(aggregate for aggregate in done if aggregate.result in bound)
        comparisons = tuple(test for test in rule.body.comparisons if variables_in(test) <= bound)
        intervals = tuple(test for test in rule.body.intervals if variables_in(test) <= bound)
        around = Body(fixed, (), (), comparisons, intervals, done)
        wanted = (found for found in pending if not found.binds_group and bound >= set(found.group))
        if aggregate := next(wanted, None):
            ordered.append((aggregate, around if aggregate.group else None))
        elif aggregate := next(filter(_binds_itself, pending), None):
            ordered.append((aggregate, None))
        else:
            return None
        pending = [other for other in pending if other is not aggregate]
    return ordered


def _binds_itself(aggregate: Aggregate) -> bool:
    return all(body.is_safe((*terms, *aggregate.group)) for terms, body in aggregate.elements)
