"""Analyses a program's rules against its tables, once for all who ask."""

import functools
from collections.abc import Mapping, Sequence

import pyarrow as pa

from ....schemas.errors import InputError
from ..language.rules import Rules
from ..language.source import Source
from ..language.xlog.checks import Declarations
from .blank_use import BlankUse
from .column_use import check_types
from .columns import Column, Feed, feeds_of
from .domains import Domain, choose_domain
from .formulas import Formulas
from .ranges import Ranges
from .summary import Summary, contradictions, summarise
from .value_flow import trace_values


class Analysis:
    """Holds each rule's summary, the flow of values, and the domains of the blanks.

    When it is made, it refuses any use of a column that goes against the column's type.
    """

    def __init__(self, rules: Rules, offered: Sequence[Feed]) -> None:
        self.rules, self.offered = rules, offered
        self.summaries = summarise(rules)
        self._shown = rules.shown_signatures and list(rules.shown_signatures)
        mentioned = {head.signature for rule in self.summaries for head in rule.heads}
        mentioned |= {read.atom.signature for rule in self.summaries for read in rule.literals}
        mentioned.update(self._shown or ())
        self.feeds = [feed for feed in offered if feed.signature in mentioned]
        _require_one_feed_each(self.feeds)
        _require_declared_types(rules.declarations, offered)
        self.flow = trace_values([*self.summaries, *contradictions(self.summaries)], self.feeds)
        self.ranges = Ranges(self.flow)
        scopes = self.flow.scopes.values() if self.feeds else ()
        self.warnings = list(dict.fromkeys(text for scope in scopes for text in check_types(scope)))

    def can_apply(self, summary: Summary) -> bool:
        """False if no cell and no filling passes its comparisons, as in a check on the data."""
        scope = self.flow.scopes[summary]
        for low, high, strict in summary.required:
            lows, highs = (self.ranges.ends(scope.values(term)) for term in (low, high))
            if lows and highs and lows.least + strict > highs.greatest:
                return False
        return True

    @functools.cached_property
    def domains(self) -> dict[Column, Domain]:
        """For each column with unknowns that the rules mention."""
        columns = [feed.columns[-1] for feed in self.feeds if feed.unknown is not None]
        if not columns:
            return {}
        use = BlankUse(self.flow, self._shown)
        shared = Formulas(use.of_results, self.ranges)
        by_row = Formulas(use.of_results, Ranges(self.flow, by_row=True))
        return {column: choose_domain(column, use.of[column], shared, by_row) for column in columns}


def feeds_for(sources: Sequence[Source], tables: Mapping[str, pa.Table]) -> list[Feed]:
    """All the predicates that the tables offer a program. To xlog, their symbols are text."""
    return list(feeds_of(tables, quoting=any(source.xlog for source in sources)))


def _require_declared_types(declarations: Declarations, feeds: Sequence[Feed]) -> None:
    for feed in (feed for feed in feeds if feed.signature.name in declarations.by_name):
        samples = [column.samples() for column in feed.columns]
        if fault := declarations.fault(feed.signature, samples):
            raise InputError(
                f"Column {feed.columns[fault[0]]}: {fault[1]}. "
                "Mend the declaration, or the column's `type` or `scale`.",
                ("facts", feed.table),
            )


def _require_one_feed_each(feeds: Sequence[Feed]) -> None:
    first = {}
    for feed in feeds:
        other = first.setdefault(feed.signature, feed)
        if other is not feed:
            cure = (
                "Rename one of the columns."
                if other.table == feed.table
                else "Give one table's stage a `prefix:`, which goes before its predicates' names."
            )
            raise InputError(
                f"`{feed.signature}` would be fed both by {other.columns[-1]} "
                f"and by {feed.columns[-1]}. {cure}",
                ("facts", feed.table),
            )
