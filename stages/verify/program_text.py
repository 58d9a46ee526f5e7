"""Writes a stored solve as text for clingo. This is the part that shares code with the engine."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

import pyarrow as pa

from ...schemas.settings.solve import SolveSettings
from ..engine.analysis.analysis import Analysis, feeds_for
from ..engine.analysis.facts import table_facts
from ..engine.core.names import HIDDEN, Signature, atom_text, integer_term, variables
from ..engine.core.observer import Listener
from ..engine.core.table_facts import Facts
from ..engine.language.bridges import Bridged
from ..engine.language.printer import Printed
from ..engine.language.rules import Rules
from ..engine.language.source import Source
from ..engine.language.staging import Staging
from ..engine.language.xlog.checks import symbol_definitions
from .arithmetic import COMPUTED, guarded
from .fact_text import statements

ROWS = f"{HIDDEN}row_"
TRUSTED = "kenflow's reading of the rules' text, and of the stored tables as facts"


class Problem(NamedTuple):
    """The rules, constants and facts of a solve, or of a sample of it."""

    sources: Sequence[Source]
    constants: Mapping[str, str]
    semantics: str
    over_tables: bool
    facts: list[Facts]
    """Where rules derive a table's predicate too, its rows are under a hidden one."""
    row_rules: str = ""
    shows: str = ""

    @classmethod
    def of(
        cls,
        settings: SolveSettings,
        sources: Sequence[Source],
        semantics: str,
        tables: Mapping[str, pa.Table],
        progress: Callable[[str], None],
    ) -> Self:
        problem = cls(sources, settings.constants, semantics, bool(tables), [])
        if not tables:
            return problem
        rules = Rules(sources, settings.constants, semantics, over_tables=True)
        listener = Listener(lambda _: None, progress)  # the run gave its warnings itself
        given = table_facts(Analysis(rules, feeds_for(sources, tables)), listener)
        derived = rules.derived
        both = [facts.signature for facts in given if facts.signature in derived]
        shown = [signature for signature in derived if signature not in both]
        shows = [
            *(f"#show {signature}." for signature in shown),
            *(f"#show {_atom(fed)} : {_atom(fed)}, not {_atom(_rows_of(fed))}." for fed in both),
        ]
        return problem._replace(
            facts=[
                facts._replace(signature=_rows_of(facts.signature))
                if facts.signature in both
                else facts
                for facts in given
            ],
            row_rules="".join(f"{_atom(fed)} :- {_atom(_rows_of(fed))}." for fed in both),
            shows="#show." + "".join(shows) if rules.shown_signatures is None else "",
        )

    @property
    def fact_count(self) -> int:
        return sum(len(facts.arguments[0].values) for facts in self.facts)

    @property
    def options(self) -> list[str]:
        def term(text: str) -> str:
            return integer_term(int(text)) if re.fullmatch(r"\s*-?[1-9][0-9]*\s*", text) else text

        return [f"--const={name}={term(text)}" for name, text in self.constants.items()]

    def rules(self, staging: Staging | None = None) -> tuple[str, set[tuple[str, Signature]]]:
        """Returns the rules with ordinary atoms for subjective ones, and what `staging` delays."""
        bridged = Bridged(self.sources, self.semantics, staging)
        texts = Printed(bridged.statements).text, self.row_rules, self.shows
        return "\n".join(texts), bridged.late

    def with_facts(self, rules: str) -> str:
        """Returns all that clingo is given: these rules, guarded against wrapping, and the rows."""
        lines = (line for facts in self.facts for line in statements(facts, facts.signature.name))
        rows = "\n".join(lines)
        given = "".join(f"{COMPUTED}({option.split('=', 2)[2]})." for option in self.options)
        symbols = Printed(symbol_definitions(self.sources, self.over_tables)).text
        return "\n".join([symbols, guarded(rules + given, rows), rows])


def _atom(signature: Signature) -> str:
    return atom_text(signature.name, variables(signature.arity))


def _rows_of(signature: Signature) -> Signature:
    return signature._replace(name=ROWS + signature.name)
