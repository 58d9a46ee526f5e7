"""A program as the columnar engine sees it: its statements, and which grounder has each."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from ..core.names import HIDDEN, SETTLED, Signature
from ..joins.fragment import Symbol
from ..joins.lowering import SHOWN, Lowering, OutsideError, shown_as
from ..joins.plain_facts import read_plain_facts
from ..joins.values import Texts
from ..language.diagnostics import undefined_predicate
from ..language.places import Place
from ..language.rules import Rules
from ..language.source import read_out
from ..language.tree import Declaration, Rule, is_plain_fact
from . import additions
from .division import Policy, Uncertainty, divide
from .statements import Statement, lowered, with_fused_aggregates

if TYPE_CHECKING:
    from ..core.table_facts import Facts


class DividedProgram:
    """Lowers every rule that it can, adds those that are only implied, and divides them all."""

    def __init__(self, rules: Rules, facts: "Sequence[Facts] | None", policy: Policy) -> None:
        """`facts` is None where there are no tables."""
        self.rules, self._facts = rules, facts or []
        self.shows_everything = rules.shown_signatures is None and facts is None
        """Then clingo also lists the subjective atoms, for eclingo's format."""
        rules.check()
        written = list(read_out(rules.statements))
        self.plain_facts = list(filter(is_plain_fact, written))
        self.plain = read_plain_facts(self.plain_facts)
        self.in_files = set(self.plain.rows)
        self.declarations = [found for found in written if isinstance(found, Declaration)]
        self.declared = {Signature(SETTLED, 0), *self._named_by("#defined")}
        lowering = Lowering()
        others = (rule for rule in written if isinstance(rule, Rule) and not is_plain_fact(rule))
        self.statements = self._without_settled(
            with_fused_aggregates(
                lowered(rule, rules.constants.values, lowering) for rule in others
            )
        )
        self._derived = self.in_files.union(*(one.heads for one in self.statements))
        self.fed: dict[Signature, Facts] = {}
        for one in self._facts:
            is_derived = one.signature in self._derived
            self.fed[additions.rows_of(one.signature) if is_derived else one.signature] = one
        self._start = rules.sources[0].file.at(0)._replace(implied="(the facts)")
        self._add_implied_statements()
        self.compound_constant: str | None = None
        """A constant in a plain fact that `#const` makes a compound term of."""
        self.constants = dict(self._defined_constants(lowering))
        self.symbols = lowering.symbols
        if self.compound_constant:
            self.statements.append(Statement(self._start, set(self.in_files)))
        self.division = divide(self.statements, self._uncertainty(), self._policy(policy))

    def _named_by(self, directive: str) -> dict[Signature, Place]:
        named = (found for found in self.declarations if found.directive == directive)
        return {found.signature: found.place for found in named if found.signature}

    def _without_settled(self, statements: list[Statement]) -> list[Statement]:
        """Once a lower layer is solved, facts take the place of the bridges that ask about it."""
        if (settled := Signature(SETTLED, 0)) not in self.in_files:
            return statements
        self.declared.update(*(bridge.heads for bridge in statements if settled in bridge.reads))
        return [statement for statement in statements if settled not in statement.reads]

    def _add_implied_statements(self) -> None:
        rules, place, statements = self.rules, self._start, self.statements
        both = [one.signature for one in self._facts if one.signature in self._derived]
        mentioned = self._derived.union(*(one.reads for one in statements if self.shows_everything))
        statements += [additions.copying_rows(signature, place) for signature in both]
        if rules.shown_signatures is None:
            self.tables = visible(sorted(mentioned))
            shown = [signature for signature in self.tables if signature not in both]
            statements += [additions.showing_all_but_rows(signature, place) for signature in both]
        else:
            self.tables, shown = rules.shown_signatures, list(self._named_by("#show"))
        statements += additions.consistency(sorted(self._derived | self.fed.keys()), place)
        statements += additions.showing(shown, statements, place)
        terms = {head for one in statements for head in one.heads if head.name.startswith(SHOWN)}
        self.shown = [one for one in shown if shown_as(one) not in terms] + sorted(terms)

    def _defined_constants(self, lowering: Lowering) -> Iterator[tuple[str, int | Symbol]]:
        for name in Texts(*self.plain.constants).dictionary(in_order=False)[0].strings():
            if name in self.rules.constants.values:
                try:
                    yield name, lowering.value(self.rules.constants.values[name])
                except OutsideError:
                    self.compound_constant = name

    def _uncertainty(self) -> Uncertainty:
        fed = self.fed.items()
        optional = dict.fromkeys(facts.table for _, facts in fed if facts.optional is not None)
        return Uncertainty(
            {signature for signature, facts in fed if facts.unknown is not None},
            [{name for name, facts in fed if facts.table == table} for table in optional],
        )

    def _policy(self, asked: Policy) -> Policy:
        everything = asked.everything
        if self.compound_constant:
            everything = f"the constant `{self.compound_constant}` is a compound term"
        if self.shows_everything and any(one.name.startswith(SHOWN) for one in self.shown):
            everything = "terms are shown besides every atom"
        subjective = uncertain = None
        if self.shows_everything:
            subjective = "there is no table and no `#show`"
        if self.rules.bridged.binds_recursively:
            uncertain = "a subjective literal binds a recursion"
        if self.rules.semantics == "s16" and any(one.is_bridge for one in self.statements):
            subjective = uncertain = "s16 counts the instances that clingo's grounder finds"
        return Policy(everything, uncertain, subjective, asked.needs_atoms)

    def on_clingo(self) -> Callable[[Place], bool]:
        """Returns a test of whether the statement around a place goes to clingo's grounder."""
        theirs = (
            found for found in self.division.for_clingo if found.written and not found.is_bridge
        )
        starts = {(statement.place.file, statement.place.start) for statement in theirs}
        return lambda place: (place.file, place.start) in starts

    def undefined(self, defined: Collection[Signature]) -> Iterator[str]:
        """Warnings, for the statements that clingo does not see."""
        known = self._derived | self.declared | {one.signature for one in self._facts}
        theirs = set(self.division.for_clingo)
        own = (one.reads for one in self.statements if one.written and one not in theirs)
        for signature, place in (
            use for uses in (*own, self._named_by("#show")) for use in uses.items()
        ):
            if signature not in known and not signature.name.startswith(HIDDEN):
                yield f"{place}: {undefined_predicate(signature, visible(defined))}"


def visible(signatures: Collection[Signature]) -> list[Signature]:
    return [one for one in signatures if not one.name.startswith((HIDDEN, SHOWN))]
