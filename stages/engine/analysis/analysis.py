"""Analyses a program's rules against its tables, once for all who ask."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

import pyarrow as pa

from ....schemas.errors import InputError
from ....schemas.settings.solve import SolveOptions
from ..core.memory import Memory
from ..core.numbers import Kind
from ..language.rules import Rules
from ..language.source import Source
from ..language.xlog.checks import Declarations
from ..language.xlog.declarations import DECIMAL_TYPES
from .blank_use import BlankUse
from .column_use import check_columns
from .columns import Column, Feed, feeds_of
from .day_numbers import check_day_numbers
from .domains import Domain, DomainChoice, expected_kind
from .filled_cells import filled_feeds
from .monotony import Monotony
from .summary import contradictions, summarise
from .surveys import SeenTable
from .term_types import Types
from .type_checks import check_numbers_and_dates
from .value_flow import Origin, trace_values


class Analysis:
    """Holds each rule's summary, the flow of values, their types, and the domains of the blanks."""

    def __init__(
        self, rules: Rules, offered: Sequence[Feed], options: SolveOptions | None = None
    ) -> None:
        """Without `options`, no blank is cut down to its ends."""
        self.rules, self.offered, self._options = rules, offered, options
        self.summaries = summarise(rules)
        self._shown = rules.shown_signatures and list(rules.shown_signatures)
        mentioned = {head.signature for rule in self.summaries for head in rule.heads}
        mentioned |= {read.atom.signature for rule in self.summaries for read in rule.literals}
        mentioned.update(self._shown or ())
        self.feeds = [feed for feed in offered if feed.signature in mentioned]
        _require_one_feed_each(self.feeds)
        _require_declared_types(rules.declarations, offered)
        self._trace()
        if (feeds := list(map(self._as_expected, self.feeds))) != self.feeds:
            self.feeds = feeds
            del self.uses
            self._trace()

    def _trace(self) -> None:
        self.flow = trace_values([*self.summaries, *contradictions(self.summaries)], self.feeds)
        self.types = Types(self.flow)

    def _as_expected(self, feed: Feed) -> Feed:
        """A domain such as `{min: 0}` does not make blanks whole, if they meet decimals."""
        *key, column = feed.columns
        if not column.is_guessed_whole or feed.unknown is None:
            return feed
        if expected_kind(self.uses.of[column], self.types) != "decimal":
            return feed
        description = dataclasses.replace(column.description, inferred_decimals=[column.name])
        blanks = pa.chunked_array([pa.nulls(len(column.stored), pa.float64())])
        decimals = dataclasses.replace(column, description=description, stored=blanks)
        return dataclasses.replace(feed, columns=[*key, decimals])

    def check_types(self) -> list[str]:
        """Refuses any use of a value that goes against its type, and returns the warnings."""
        warnings = []
        for scope in (scope for scope in self.flow.scopes.values() if scope.summary.has_work):
            warnings += check_columns(scope, self.types) if self.feeds else ()
            warnings += check_numbers_and_dates(scope, self.types)
        if any(column.declared_type == "date" for feed in self.feeds for column in feed.columns):
            warnings += check_day_numbers(self.flow, self.types, self._shown)
        return list(dict.fromkeys(warnings))

    @functools.cached_property
    def uses(self) -> BlankUse:
        return BlankUse(self.flow, self.types, self._shown)

    @functools.cached_property
    def domains(self) -> dict[Column, Domain]:
        """For each column with unknowns that the rules mention."""
        feeds, options = [feed for feed in self.feeds if feed.unknown is not None], self._options
        if not feeds:
            return {}
        uses, memory = self.uses, Memory(options.memory_limit if options else None)
        choice = DomainChoice(self.flow, self.types, uses, memory, self._shown_beside_weights())
        domains = choice.domains(feeds)
        ranged = {column: found.ranges for column, found in domains.items() if found.ranges}
        if options and ranged:
            monotony = Monotony(self.flow, self.types, uses, self.feeds)
            for column in monotony.ends_suffice(ranged, options):
                ends = ranged[column]._replace(ends_suffice=True)
                domains[column] = domains[column]._replace(ranges=ends)
        return domains

    def _shown_beside_weights(self) -> set[Origin] | None:
        """Returns what is shown other than as a weight, if the caller will weigh the atoms."""
        if not self._options or (count := self._options.weighed_keys) is None:
            return None
        return {
            origin
            for signature in self._shown or ()
            for place, origins in self.flow.atoms.get(signature, {}).items()
            if place.path and place.path[0][1] != count
            for origin in origins
        }


def feeds_for(
    sources: Sequence[Source],
    tables: Mapping[str, SeenTable],
    kinds: Mapping[tuple[str, str], Kind] = {},
) -> list[Feed]:
    """All the predicates that the tables offer a program. To xlog, their symbols are text."""
    feeds = list(feeds_of(tables, any(source.xlog for source in sources), kinds))
    return [*feeds, *filled_feeds(feeds)]


def _require_declared_types(declarations: Declarations, feeds: Sequence[Feed]) -> None:
    for feed in (feed for feed in feeds if feed.signature.name in declarations.by_name):
        samples = [column.samples() for column in feed.columns]
        # A column of `type: date` may be declared as its day numbers too.
        as_days = [
            [column.number_of(str(day)) for day in own] if column.declared_type == "date" else own
            for column, own in zip(feed.columns, samples, strict=True)
        ]
        fault = declarations.fault(feed.signature, samples)
        if fault and declarations.fault(feed.signature, as_days):
            raise InputError(
                f"Column {feed.columns[fault[0]]}: {fault[1]}. "
                "Mend the declaration, or give the column another `type`.",
                ("facts", feed.table),
            )
        column, declared = feed.columns[-1], declarations.by_name[feed.signature.name]
        is_guess = column.kind == "integer" and not (column.declared_type or column.scale)
        has_range = column.has_unknowns and not isinstance(column.declared, list)
        if is_guess and has_range and declared[feed.signature.arity].types[-1] in DECIMAL_TYPES:
            raise InputError(
                f"Column {column} has only whole numbers, so its blanks would be whole, but "
                f"`{feed.signature}` is declared to hold decimals. Give it `type: decimal`.",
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
