"""Lowers each rule of a program for the join engine, and notes what it defines and reads."""

import functools
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..core.names import HIDDEN, MARKERS, Signature
from ..joins.fragment import Aggregate, Body, Element, JoinRule
from ..joins.lowering import Lowering, OutsideError, shown_as, shown_atom
from ..joins.step_lowering import StepLowering
from ..language.expansion import Definitions, expand
from ..language.places import Place
from ..language.tree import Declaration, Literal, Rule

if TYPE_CHECKING:
    from .exactness import Exactness

ANY_SHOWN = shown_as(Signature("", 0))
"""What a `#show` of a number, a variable or a tuple defines."""
_XLOG_ROWS = f"{HIDDEN}rows_"


@dataclass(eq=False)
class Statement:
    """A rule as it was written, which goes as a whole to the join engine or to clingo."""

    place: Place
    heads: set[Signature] = field(default_factory=set)
    reads: dict[Signature, Place] = field(default_factory=dict)
    rules: list[JoinRule] = field(default_factory=list)
    reason: str | None = None
    """Why clingo's grounder must have it."""
    written: list[Rule | Declaration] = field(default_factory=list)
    """What clingo is given if it does."""
    is_bridge: bool = False
    exact: list[Rule] = field(default_factory=list)
    """Where it needs exact work: all its expanded rules, as `exact_rules.py` rewrites them."""


def lowered(
    rule: Rule, definitions: Definitions, lowering: Lowering, exactness: "Exactness | None"
) -> Statement:
    statement, instances = Statement(rule.place, written=[rule]), expand(rule, definitions)
    if exactness and isinstance(lowering, StepLowering):
        written, found = instances, list(map(exactness.rewritten, instances))
        if any(found):
            pairs = zip(found, written, strict=True)
            instances = [new for exact, old in pairs for new in (exact.rules if exact else [old])]
            statement.exact = instances
        instances = exactness.with_counts(instances, written)
        lowering.has_blanks = any(exact.has_blanks for exact in found if exact)
        lowering.is_step = functools.partial(exactness.is_step, written, lowering.has_blanks)
    for instance in instances:
        read = list(instance.literals())
        for atom, _ in instance.heads:
            if rule.directive == "#show":
                shown = shown_atom(instance)
                statement.heads.add(shown_as(shown.signature) if shown else ANY_SHOWN)
            elif rule.directive == "#project":
                read.append(Literal(atom))
            elif rule.directive != "#edge":
                statement.heads.add(atom.signature)
        for atom, *_ in read:
            if atom.name in MARKERS.values():
                statement.is_bridge = True
            else:
                statement.reads.setdefault(atom.signature, rule.place.at(atom.offset))
        try:
            statement.rules += [] if statement.reason else lowering.lower(instance)
        except OutsideError as error:
            statement.reason = f"it has {error}"
    statement.heads |= {atom.signature for found in statement.rules for atom in found.heads}
    return statement


def with_fused_aggregates(statements: Iterable[Statement]) -> list[Statement]:
    """xlog's translation lists a body's matches and then aggregates them. This skips the list."""
    kept: list[Statement] = []
    listings: dict[Signature | None, list[Statement]] = defaultdict(list)
    for statement in statements:
        match listings.get(next(iter(statement.reads), None)), statement:
            case [Statement(reason=None) as listing], Statement(reason=None, rules=[rule]) if not (
                matches := listing.rules[-1].body
            ).aggregates:
                fused = tuple(_over(matches, aggregate) for aggregate in rule.body.aggregates)
                body = rule.body._replace(positive=(), aggregates=fused)
                listing.rules[-1] = rule._replace(body=body)
                listing.heads |= statement.heads
                listing.written += statement.written
            case _:
                kept.append(statement)
                for head in statement.heads:
                    if head.name.startswith(_XLOG_ROWS):
                        listings[head].append(statement)
    return kept


def _over(matches: Body, aggregate: Aggregate) -> Aggregate:
    ((terms, condition),) = aggregate.elements
    element = Element(terms, condition._replace(positive=()).joined(matches))
    return aggregate._replace(elements=(element,), binds_group=True)
