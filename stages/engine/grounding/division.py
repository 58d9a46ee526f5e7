"""Divides a program between the two grounders, and finds which predicates need ground rules."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..core.names import HIDDEN, Signature
from ..joins.fragment import JoinRule
from ..joins.lowering import SHOWN
from ..joins.strata import Stratum, aggregate_order, stratify
from ..language.dependencies import reach
from .statements import Statement


class Uncertainty(NamedTuple):
    """What the tables leave open."""

    blanks: set[Signature]
    optional: list[set[Signature]]
    """For each table that has optional rows, the predicates that it feeds."""


class Policy(NamedTuple):
    """Reasons, where there are any, to leave more to clingo than the fragment demands."""

    everything: str | None = None
    uncertain: str | None = None
    subjective: str | None = None
    needs_atoms: bool = False
    """Whether even what two fixpoints settle is wanted as ground rules."""


class Division(NamedTuple):
    strata: list[Stratum]
    for_clingo: list[Statement]
    uncertain: set[Signature]
    monotone: set[Signature]
    """Those of the uncertain whose lower fixpoint is what is known, and upper what is possible."""


def divide(statements: Sequence[Statement], given: Uncertainty, policy: Policy) -> Division:
    """Gives a reason to each statement that goes to clingo."""
    for statement in statements:
        is_subjective = statement.is_bridge and policy.subjective
        statement.reason = statement.reason or policy.everything or is_subjective or None
    while True:
        _spread(statements)
        own = [statement for statement in statements if not statement.reason]
        strata = stratify([rule for statement in own for rule in statement.rules])
        for_clingo = [statement for statement in statements if statement.reason]
        uncertain, monotone = _classify(strata, for_clingo, given, policy.needs_atoms)
        faults = {
            id(rule): fault
            for stratum in strata
            for rule in stratum.rules
            if (fault := _fault(rule, stratum, uncertain, policy))
        }
        if not faults:
            return Division(
                strata, _with_their_bridges(for_clingo, own, uncertain), uncertain, monotone
            )
        for statement in own:
            statement.reason = next(
                filter(None, (faults.get(id(one)) for one in statement.rules)), None
            )


def _spread(statements: Sequence[Statement]) -> None:
    """What clingo grounds never comes back as columns, so all that it feeds goes to clingo too."""
    mentioning = defaultdict(list)
    for statement in statements:
        for signature in (*sorted(statement.heads), *statement.reads):
            mentioning[signature].append(statement)
    fringe = [statement for statement in statements if statement.reason]
    while fringe:
        for head in sorted(fringe.pop().heads):
            for statement in mentioning.pop(head, ()):
                if not statement.reason:
                    name = "a part of it" if head.name.startswith(HIDDEN) else f"`{head}`"
                    statement.reason = f"clingo grounds {name.replace(SHOWN, '')}"
                    fringe.append(statement)


def _with_their_bridges(
    for_clingo: list[Statement], own: Sequence[Statement], uncertain: Collection[Signature]
) -> list[Statement]:
    """A subjective literal must be one in the rule that has it, so both grounders may define it."""
    read = {signature for statement in for_clingo for signature in statement.reads}
    bridges = (statement for statement in own if statement.is_bridge)
    return for_clingo + [
        one for one in bridges if any(h in read and h in uncertain for h in one.heads)
    ]


def _fault(
    rule: JoinRule, stratum: Stratum, uncertain: set[Signature], policy: Policy
) -> str | None:
    aggregated = rule.body.aggregated
    if aggregated & uncertain:
        return "it has an aggregate over uncertain atoms"
    if rule.needs_certain & uncertain:
        return "it has a choice with bounds and an uncertain condition"
    if aggregated & stratum.predicates or aggregate_order(rule, stratum.predicates) is None:
        return "it has an aggregate inside a recursion"
    is_uncertain = (rule.reads | stratum.predicates) & uncertain
    return policy.uncertain if is_uncertain else None


def _classify(
    strata: Sequence[Stratum],
    for_clingo: Sequence[Statement],
    given: Uncertainty,
    needs_atoms: bool,
) -> tuple[set[Signature], set[Signature]]:
    """K and M of a monotone predicate are certain, which can make further ones monotone."""
    monotone: set[Signature] = set()
    while True:
        uncertain = given.blanks.union(*given.optional)
        for stratum in strata:
            if any(
                rule.guesses
                or stratum.negates_itself(rule)
                or rule.reads & (uncertain - monotone if rule.modality else uncertain)
                for rule in stratum.rules
            ):
                uncertain |= stratum.predicates
        found = (
            set() if needs_atoms else uncertain - _entangled(strata, for_clingo, given, uncertain)
        )
        if found <= monotone:
            return uncertain, found
        monotone |= found


def _entangled(
    strata: Sequence[Stratum],
    for_clingo: Sequence[Statement],
    given: Uncertainty,
    uncertain: set[Signature],
) -> set[Signature]:
    """All that shares a rule, however indirectly, with something that is not monotone.

    The rest only gains from each free choice that is made, and nothing rules one out.
    """
    groups = [*given.optional]
    starts = given.blanks.union(*(statement.reads for statement in for_clingo))
    for stratum in strata:
        for rule in stratum.rules:
            heads = {atom.signature for atom in rule.heads}
            if rule.modality:
                starts |= heads
                continue
            groups.append((heads | rule.reads) & uncertain)
            negated = {atom.signature for atom in rule.body.negative + rule.body.doubly_negative}
            if len(rule.heads) != 1 or (negated | rule.body.aggregated) & uncertain:
                starts |= groups[-1]
    neighbours = defaultdict(set)
    for number, group in enumerate(groups):
        neighbours[number] = group
        for signature in group:
            neighbours[signature].add(number)
    return reach(starts & uncertain, neighbours) & uncertain
