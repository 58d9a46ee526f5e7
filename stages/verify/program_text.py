"""Reads a stored solve as rules and facts. This is the part that shares code with the engine."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple, Self

from clingo import Symbol

from ...schemas.settings.solve import SolveSettings
from ..engine.analysis.analysis import Analysis, feeds_for
from ..engine.analysis.facts import check_tables
from ..engine.analysis.surveys import seen_by
from ..engine.analysis.typed_rules import typed_sources
from ..engine.core.names import Signature, atom_text, variables
from ..engine.core.observer import Listener
from ..engine.core.table_facts import Facts
from ..engine.language.bridges import Bridged
from ..engine.language.parser import Parser
from ..engine.language.places import RuleFile
from ..engine.language.rules import Rules
from ..engine.language.source import Source
from ..engine.language.staging import Staging
from ..engine.language.tree import Statement, Term
from ..tables.stored import AnyTable
from .constants import constants_of
from .inputs import Chosen, Inputs, rows_of

TRUSTED = (
    "kenflow's reading of the text of rules and queries, with which `/` is exact, and of the "
    "stored tables as facts, with each column's type and each blank's range"
)


class SpeltOut(NamedTuple):
    """The stored rows that a shown atom with blanks may be equal to."""

    rows: list[tuple[str | None, ...]]
    has_null_row: bool
    """Whether the run stored the atom's own row too."""


class Problem(NamedTuple):
    """The rules, constants and facts of a solve, or of a sample of it."""

    sources: Sequence[Source]
    constants: Mapping[str, str]
    semantics: str
    over_tables: bool
    facts: list[Facts]
    """Those of the tables, once `with_facts` has read them."""
    inputs: Inputs | None = None
    row_rules: str = ""
    shows: str = ""
    more_facts: str = ""
    """For clingo, as they stand."""
    spelt_out: Mapping[Symbol, SpeltOut] = MappingProxyType({})
    most_comparisons: float = float("inf")
    """How many of exact values may be made while it is ground. A join on one tries every pair."""

    @classmethod
    def of(
        cls,
        settings: SolveSettings,
        sources: Sequence[Source],
        semantics: str,
        tables: Mapping[str, AnyTable],
        progress: Callable[[str], None],
    ) -> Self:
        seen = seen_by(sources, tables)
        sources = typed_sources(sources, seen, settings.constants)
        problem = cls(sources, settings.constants, semantics, bool(tables), [])
        if not tables:
            return problem
        rules = Rules(sources, settings.constants, semantics, over_tables=True)
        listener = Listener(lambda _: None, progress)  # the run gave its warnings itself
        check_tables(analysis := Analysis(rules, feeds_for(sources, seen)), listener)
        derived = rules.derived
        both = [feed.signature for feed in analysis.feeds if feed.signature in derived]
        shown = [signature for signature in derived if signature not in both]
        shows = [
            *(f"#show {signature}." for signature in shown),
            *(f"#show {_atom(fed)} : {_atom(fed)}, not {_atom(rows_of(fed))}." for fed in both),
        ]
        return problem._replace(
            inputs=Inputs(analysis, tables),
            row_rules="".join(f"{_atom(fed)} :- {_atom(rows_of(fed))}." for fed in both),
            shows="#show." + "".join(shows) if rules.shown_signatures is None else "",
        )

    def with_facts(self, chosen: Chosen) -> Self:
        return self._replace(facts=self.inputs.facts(chosen)) if self.inputs else self

    def count_facts(self, chosen: Chosen) -> int:
        """How many `with_facts` would read."""
        return self.inputs.fact_count(chosen) if self.inputs else 0

    @property
    def fact_count(self) -> int:
        return sum(len(facts.arguments[0].values) for facts in self.facts)

    @property
    def ranged_blanks(self) -> int:
        return sum(len(facts.ranges.of_rows) for facts in self.facts if facts.ranges)

    def definitions(self) -> dict[str, Term]:
        return constants_of(self.sources, self.constants, self.over_tables)

    def rules(
        self, staging: Staging | None = None
    ) -> tuple[list[Statement], set[tuple[str, Signature]]]:
        """Returns the rules with ordinary atoms for subjective ones, and what `staging` delays."""
        bridged = Bridged(self.sources, self.semantics, staging)
        own = Parser(RuleFile(Path("<added>"), self.row_rules + self.shows).whole, is_own=True)
        return [*bridged.statements, *own.statements()], bridged.late


def _atom(signature: Signature) -> str:
    return atom_text(signature.name, variables(signature.arity))
