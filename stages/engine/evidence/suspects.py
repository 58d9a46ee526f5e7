"""Finds, before grounding, the rules that could leave some filling with no belief set.

A program has a stable model unless it has a constraint, in one of its forms, or a loop that is
odd. Only those that rest on a blank or an optional row can tell one filling from another.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ..analysis.analysis import Analysis
from ..analysis.monotony import signs_of_values
from ..analysis.value_flow import Scope
from ..core.names import MARKERS, Constant, Signature
from ..language.dependencies import Dependencies
from ..language.places import Place
from ..language.tree import Aggregate, Literal, Rule, literals_in

_EITHER = (False, True)


class Suspect(NamedTuple):
    """A rule that may rule fillings out."""

    place: Place
    what: str
    """What a message calls it."""
    rests_on: set[Signature]
    """The uncertain predicates of tables that it needs."""


def find_suspects(analysis: Analysis) -> list[Suspect]:
    uncertain = {feed.signature for feed in analysis.feeds if feed.is_uncertain}
    if not uncertain:
        return []
    rules = analysis.rules
    scopes = {summary.rule: scope for summary, scope in analysis.flow.scopes.items()}
    # In a reduct, a subjective literal is true or false, unless the semantics reads its atom too.
    unread = MARKERS.values() if rules.semantics in ("g94", "faeel") else ()
    reads = {
        rule: list(_reads(rule, scopes.get(rule)))
        for rule in rules.expanded
        if rule.directive not in ("#show", "#project")
        and not any(literal.atom.name in unread for literal in rule.literals())
    }
    graph = Dependencies((_heads(rule), (name for name, _ in own)) for rule, own in reads.items())
    odd = _odd_loops(reads, graph)
    defined = {*graph.needs, *(feed.signature for feed in analysis.feeds)}
    found: dict[Place, Suspect] = {}
    for rule, own in reads.items():
        heads, what = _heads(rule), _as_constraint(rule)
        needed = [*heads, *(name for name, _ in own)]
        if heads and (level := graph.level[heads[0]]) in odd:
            is_closing = any(flips and graph.level[name] == level for name, flips in own)
            what = what or ("this loop through negation" if is_closing else None)
        for head in heads:
            if head.name[0] == "-" and (opposite := head._replace(name=head.name[1:])) in defined:
                what = what or f"this rule for `{head}`, which contradicts `{opposite}`,"
                needed.append(opposite)
        if what and (rests_on := graph.below(needed) & uncertain):
            earlier = found.setdefault(rule.place, Suspect(rule.place, what, set()))
            earlier.rests_on.update(rests_on)
    return list(found.values())


def _heads(rule: Rule) -> list[Signature]:
    return [head.atom.signature for head in rule.heads]


def _as_constraint(rule: Rule) -> str | None:
    """Returns what to call a rule if its head can be impossible to satisfy."""
    if rule.directive == "#edge":
        return "this `#edge`"
    if isinstance(head := rule.head, Aggregate):
        is_free = not head.guards or (head.of_atoms and head.guards == ((">=", Constant(0)),))
        return None if is_free else "this bounded choice"
    if not rule.heads:
        return "this constraint"
    has_conditions = any(member.condition for member in rule.members)
    return "this disjunction" if has_conditions or len(rule.heads) < len(rule.members) else None


def _reads(rule: Rule, scope: Scope | None) -> Iterator[tuple[Signature, bool]]:
    """Yields each predicate that a rule reads, and whether more of it can mean less of the head."""
    for part in rule.body:
        is_plain = not isinstance(part, Aggregate) or _only_rises(part, scope)
        for read in literals_in([part]):
            ways = [read.nots == 1] if is_plain else _EITHER
            yield from ((read.atom.signature, flips) for flips in ways)
    is_free = rule.is_choice and not _as_constraint(rule)
    for _, condition, literal in rule.members:
        is_derived = isinstance(literal, Literal) and not literal.nots
        for read in literals_in(condition if is_derived else (literal, *condition)):
            ways = [read.nots == 1] if is_free else _EITHER
            yield from ((read.atom.signature, flips) for flips in ways)


def _only_rises(aggregate: Aggregate, scope: Scope | None) -> bool:
    """Whether an aggregate that holds goes on holding when more of its elements do."""
    if aggregate.function == "#sum":
        weights = (weight for terms, *_ in aggregate.elements for weight in terms[:1])
        if not scope or any(-1 in signs_of_values(scope.origins(own)) for own in weights):
            return False
    ways = {relation[0] for relation, _ in aggregate.guards}
    return not aggregate.nots and ways == {"<" if aggregate.function == "#min" else ">"}


def _odd_loops(
    reads: dict[Rule, list[tuple[Signature, bool]]], graph: Dependencies[Signature]
) -> set[int]:
    """Returns the levels of the recursions that can lack a stable model.

    There a predicate reaches itself through an odd number of negations, or a disjunction is inside.
    """
    sides = Dependencies(
        ([(head, side)], [(name, side != flips) for name, flips in own])
        for rule, own in reads.items()
        for head in _heads(rule)
        for side in _EITHER
    ).level
    return {
        graph.level[head]
        for rule in reads
        for head in _heads(rule)
        if sides[head, False] == sides[head, True] or (len(rule.heads) > 1 and not rule.is_choice)
    }
