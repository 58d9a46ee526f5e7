"""Lets the general engine solve some of a program's rules, over some of its tables' rows.

The whole program has been checked against the whole tables by then. An excerpt keeps the types and
the domains that were found there, so it is not analysed again and answers as the whole would.
"""

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from ...schemas.settings.solve import SolveOptions
from ..tables.stored import AnyTable, StoredTable
from .analysis.analysis import Analysis, feeds_for
from .analysis.domains import Domain
from .analysis.facts import facts_of_part
from .answers.answer import Answer
from .core.names import Signature
from .core.numbers import Kind
from .core.observer import Observer
from .core.table_facts import Facts
from .general import Interrupted, Problem, TimeLimitError, solve_problem
from .language.places import NOWHERE
from .language.source import Source, read_out
from .language.tree import Declaration, Rule, Statement, is_plain_fact
from .solving.engines import Engines, Limits
from .solving.views import Deadline, OutOfTimeError
from .staged_grounding import rules_to_ground

TableColumn = tuple[str, str]
"""A table as the rules name it, and one of its columns."""


class Excerpt(NamedTuple):
    """Some rules, with all that they need but their tables. It can be sent to another process."""

    sources: Sequence[Source]
    semantics: str
    shown: Sequence[Signature] | None
    """None where every derived atom is."""
    fed: Mapping[Signature, Domain | None]
    """The predicates that the tables feed, each with the domain of its blanks."""
    kinds: Mapping[TableColumn, Kind]
    """Of each column that those read."""
    limits: Limits
    given: Sequence[Facts] = ()
    """What is the same whichever rows are solved."""

    @classmethod
    def of(
        cls,
        analysis: Analysis,
        kept: Mapping[Rule, Rule],
        fed: Collection[Signature],
        shown: Sequence[Signature] | None,
        limits: Limits,
    ) -> Self:
        """`kept` has the rules to keep, each with its new form. Plain facts are always kept."""
        feeds = [feed for feed in analysis.feeds if feed.signature in fed]
        read = (column for feed in feeds for column in feed.columns)
        columns = (column for own in read for column in (own, *own.end_columns))
        kinds: dict[TableColumn, Kind] = {(own.table, own.name): own.kind for own in columns}
        domains = {
            feed.signature: _rowless(analysis.domains.get(feed.columns[-1])) for feed in feeds
        }
        sources = [_excerpted(source, kept) for source in analysis.rules.sources]
        # The whole program's undefined predicates have been warned of.
        named = {found for rule in kept.values() for found in _read_by(rule)} | {*(shown or ())}
        sources[0].statements += [
            Declaration("#defined", NOWHERE, found) for found in sorted(named)
        ]
        matched = _only_matched(analysis.rules.sources, kept)
        sources[0].statements += [
            Declaration("#show", NOWHERE, None if found in matched else found)
            for found in shown or ()
        ]
        return cls(sources, analysis.rules.semantics, shown, domains, kinds, limits)

    def stating(self, facts: Facts | Source) -> Self:
        """Returns a copy with more facts."""
        if isinstance(facts, Source):
            return self._replace(sources=[*self.sources, facts])
        return self._replace(given=[*self.given, facts])

    def for_a_few_rows(self) -> Self:
        """Returns a copy that does not refuse a domain for being too large for the whole table."""
        fed = {name: own and own._replace(too_large=None) for name, own in self.fed.items()}
        return self._replace(fed=fed)

    def read(self, tables: Mapping[str, AnyTable]) -> dict[str, pa.Table]:
        """Returns the tables that it needs, in memory, without the columns that it does not."""
        found = {}
        for name in dict.fromkeys(table for table, _ in self.kinds):
            table = tables[name]
            own = [header for header in table.column_names if (name, header) in self.kinds]
            found[name] = table.read(own) if isinstance(table, StoredTable) else table.select(own)
        return found

    def facts(self, tables: Mapping[str, pa.Table]) -> list[Facts]:
        offered = feeds_for(self.sources, tables, self.kinds)
        return [
            facts_of_part(feed, self.fed[feed.signature])
            for feed in offered
            if feed.signature in self.fed
        ]

    def problem(self, tables: Mapping[str, AnyTable], options: SolveOptions) -> Problem:
        read = self.read(tables)
        facts = [*self.given, *self.facts(read)]
        unknown = [
            f.signature.name for f in facts if f.unknown is not None or f.optional is not None
        ]
        rules = rules_to_ground(self.sources, options, self.semantics, unknown, check=False)
        rules.shown_signatures = None if self.shown is None else list(self.shown)
        # The tables in which a bound finds its weights are not all here to be looked at.
        return Problem(rules, (), facts, tables=read, has_negative_weights=True)

    def solve(
        self,
        tables: Mapping[str, AnyTable],
        options: SolveOptions,
        observer: Observer,
        deadline: Deadline | None = None,
    ) -> Answer:
        """For rules that have exactly one world view. Raises OutOfTimeError at the deadline."""
        options = options.model_copy(update={"engine": "auto", "world_views": "all"})
        engines = Engines(options, observer, self.limits, deadline)
        try:
            return solve_problem(self.problem(tables, options), options, observer, engines)
        except TimeLimitError:  # what was found so far is no answer to the whole program
            raise OutOfTimeError from None
        except Interrupted:
            raise KeyboardInterrupt from None
        finally:
            engines.trace_searches()


def with_every_rule_read(sources: Sequence[Source]) -> list[Source]:
    """Parses the stretches that were left unread, so that each rule is one object from then on."""
    return [dataclasses.replace(old, statements=list(read_out(old.statements))) for old in sources]


def _read_by(rule: Rule) -> Iterable[Signature]:
    return (found for read in rule.literals() for found in read.atom.signatures)


def _only_matched(sources: Sequence[Source], kept: Iterable[Rule]) -> set[Signature]:
    """Returns the predicates of which kept queries, as `?- p(1, X).`, show just some atoms."""
    matched = {found for rule in kept if rule.directive == "#show" for found in _read_by(rule)}
    queried = {found for source in sources if source.xlog for found in source.xlog.queried}
    whole = {show.signature for source in sources for show in source.declared("#show")}
    return (matched & queried) - whole


def _excerpted(source: Source, kept: Mapping[Rule, Rule]) -> Source:
    statements: list[Statement] = []
    for found in source.statements:
        if isinstance(found, Rule) and not is_plain_fact(found):
            statements += [kept[found]] if found in kept else []
        elif getattr(found, "directive", "") != "#show":
            statements.append(found)
    return dataclasses.replace(source, statements=statements)


def _rowless(domain: Domain | None) -> Domain | None:
    if domain is None or domain.ranges is None:
        return domain
    return domain._replace(ranges=domain.ranges._replace(distinct=[], of_rows=np.zeros(0, int)))
