"""A program as the columnar engine sees it: its statements, and which grounder has each."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING

import clingo

from ..core.names import HIDDEN, Signature
from ..joins.reading import SHOWN, OutsideError, Reader, shown_as
from ..joins.syntax import Place, Symbol
from ..joins.values import Texts
from ..language.diagnostics import undefined_predicate
from ..language.plain_facts import PlainFacts
from ..language.rules import Rules
from ..language.source import Source
from ..language.subjective import statement_around
from . import additions
from .division import Policy, Uncertainty, divide
from .statements import Statement, read_statements

if TYPE_CHECKING:
    from ..core.table_facts import Facts


class DividedProgram:
    def __init__(
        self,
        rules: Rules,
        plain: Sequence[PlainFacts],
        facts: "Sequence[Facts] | None",
        policy: Policy,
    ) -> None:
        """`facts` is None where there are no tables."""
        self.rules, self.plain, self._facts = rules, plain, facts or []
        self.shows_everything = rules.shown_signatures is None and facts is None
        """Then clingo also lists the subjective atoms, for eclingo's format."""
        rules.load([one.rest.tobytes().decode() for one in plain])
        reader = Reader(rules)
        self.read = read_statements(rules, plain, reader)
        self.statements = self.read.listed
        self.in_files = {signature for one in plain for signature in one.rows}
        self._derived = self.in_files.union(*(one.heads for one in self.statements))
        self.fed: dict[Signature, Facts] = {}
        for one in self._facts:
            is_derived = one.signature in self._derived
            self.fed[additions.rows_of(one.signature) if is_derived else one.signature] = one
        self._start = Place(rules.sources[0], 0, "(the facts)")
        self._add_implied_statements()
        self.compound_constant: str | None = None
        """A constant in a plain fact that `#const` makes a compound term of."""
        self.constants = dict(self._defined_constants(reader))
        self.symbols = reader.symbols
        if self.compound_constant:
            self.statements.append(Statement(self._start, set(self.in_files)))
        self.division = divide(self.statements, self._uncertainty(), self._policy(policy))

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
            self.tables, shown = rules.shown_signatures, list(self.read.shows)
        statements += additions.consistency(sorted(self._derived | self.fed.keys()), place)
        statements += additions.showing(shown, statements, place)
        terms = {head for one in statements for head in one.heads if head.name.startswith(SHOWN)}
        self.shown = [one for one in shown if shown_as(one) not in terms] + sorted(terms)

    def _defined_constants(self, reader: Reader) -> Iterator[tuple[str, int | Symbol]]:
        used = Texts.joined([Texts(*facts.constants) for facts in self.plain])
        for name in used.dictionary(in_order=False)[0].strings():
            if self.rules.constant(name) is not None:
                try:
                    yield name, reader.value(clingo.Function(name))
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
        if self.rules.binds_recursively:
            uncertain = "a subjective literal binds a recursion"
        if self.rules.semantics == "s16" and any(one.is_bridge for one in self.statements):
            subjective = uncertain = "s16 counts the instances that clingo's grounder finds"
        return Policy(everything, uncertain, subjective, asked.needs_atoms)

    def on_clingo(self) -> Callable[[Source, int], bool]:
        """Says whether the statement around an offset goes to clingo's grounder."""

        def start(source: Source, offset: int) -> tuple[int, int]:
            return id(source), statement_around(source.skeleton, offset)[0]

        written = (one for one in self.division.for_clingo if one.spans and not one.is_bridge)
        starts = {start(one.place.source, one.place.offset) for one in written}
        return lambda source, offset: start(source, offset) in starts

    def undefined(self, defined: Collection[Signature]) -> Iterator[str]:
        """Warnings, for the statements that clingo does not see."""
        known = self._derived | self.read.declared | {one.signature for one in self._facts}
        theirs = set(self.division.for_clingo)
        own = (one.reads for one in self.statements if one.spans and one not in theirs)
        for signature, place in (use for uses in (*own, self.read.shows) for use in uses.items()):
            if signature not in known and not signature.name.startswith(HIDDEN):
                yield f"{place}: {undefined_predicate(signature, visible(defined))}"


def visible(signatures: Collection[Signature]) -> list[Signature]:
    return [one for one in signatures if not one.name.startswith((HIDDEN, SHOWN))]
