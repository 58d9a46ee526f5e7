"""Divides a program between the two grounders, and finds which predicates need ground rules."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ..core.names import HIDDEN, Signature
from ..core.table_facts import Facts
from ..joins.fragment import JoinRule, Total
from ..joins.lowering import SHOWN
from ..joins.strata import Stratum, aggregate_order, stratify
from ..language.dependencies import Dependencies
from .statements import Statement


class Division:
    """Gives a reason to each statement that clingo must ground, and stratifies the others.

    `fed` has the tables' predicates. With `needs_atoms`, no predicate counts as monotone. Given
    `why_no_uncertain`, every rule over uncertain atoms goes to clingo for that reason.
    """

    def __init__(
        self,
        statements: Sequence[Statement],
        fed: Mapping[Signature, Facts],
        needs_atoms: bool,
        why_no_uncertain: str | None,
    ) -> None:
        self._why_no_uncertain = why_no_uncertain
        self._blanks = {name for name, facts in fed.items() if facts.has_choices}
        optional = {facts.table for facts in fed.values() if facts.optional is not None}
        self._optional = [{name for name in fed if fed[name].table == table} for table in optional]
        while True:
            _spread(statements)
            own = [statement for statement in statements if not statement.reason]
            self.for_clingo = [statement for statement in statements if statement.reason]
            self.strata = stratify([rule for statement in own for rule in statement.rules])
            self.monotone: set[Signature] = set()
            """Those whose lower fixpoint is what is known, and upper what is possible."""
            self.uncertain = self._uncertain()
            # K and M of a monotone predicate are certain, which can make further ones monotone.
            while not needs_atoms and (found := self.uncertain - self._entangled()) - self.monotone:
                self.monotone |= found
                self.uncertain = self._uncertain()
            self.monotone &= self.uncertain
            rules = [(rule, stratum) for stratum in self.strata for rule in stratum.rules]
            faults = {id(rule): self._fault(rule, stratum) for rule, stratum in rules}
            if not any(faults.values()):
                break
            for statement in own:
                reasons = (faults[id(rule)] for rule in statement.rules)
                statement.reason = next(filter(None, reasons), None)
        # A subjective literal must be one in the rule that has it, so both grounders may define it.
        read = self.uncertain & {name for statement in self.for_clingo for name in statement.reads}
        self.for_clingo += [bridge for bridge in own if bridge.is_bridge and bridge.heads & read]

    def _fault(self, rule: JoinRule, stratum: Stratum) -> str | None:
        """Returns why the join engine cannot take a rule, now that it knows what is uncertain."""
        aggregated = rule.body.aggregated
        if aggregated & self.uncertain:
            return "it has an aggregate over uncertain atoms"
        if rule.needs_certain & self.uncertain:
            return "it has a choice with bounds and an uncertain condition"
        if isinstance(rule.step, Total) and not rule.step.relation:
            aggregated |= rule.rests_on
        if aggregated & stratum.predicates or aggregate_order(rule, stratum.predicates) is None:
            return "it has an aggregate inside a recursion"
        is_uncertain = (rule.reads | stratum.predicates) & self.uncertain
        return self._why_no_uncertain if is_uncertain else None

    def _uncertain(self) -> set[Signature]:
        uncertain = self._blanks.union(*self._optional)
        for stratum in self.strata:
            if any(
                rule.guesses
                or stratum.negates_itself(rule)
                or rule.rests_on & (uncertain - self.monotone if rule.modality else uncertain)
                for rule in stratum.rules
            ):
                uncertain |= stratum.predicates
        return uncertain

    def _entangled(self) -> set[Signature]:
        """Returns all that shares a rule, however indirectly, with something that is not monotone.

        The rest only gains from each free choice that is made, and nothing rules one out.
        """
        groups, uncertain = [*self._optional], self.uncertain
        starts = self._blanks.union(*(statement.reads for statement in self.for_clingo))
        for rule in (rule for stratum in self.strata for rule in stratum.rules):
            heads = {atom.signature for atom in rule.heads}
            if rule.modality:
                starts |= heads
                continue
            groups.append((heads | rule.rests_on) & uncertain)
            denied = (rule.body.negated | rule.body.aggregated) & uncertain
            if len(rule.heads) != 1 or denied or (rule.step and (rule.guesses or rule.rests_on)):
                starts |= groups[-1]
        return Dependencies((list(group), ()) for group in groups).below(starts & uncertain)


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
