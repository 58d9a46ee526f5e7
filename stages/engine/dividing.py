"""Divides a checked program between the row engine and the general engine.

`rows/locality.py` says which predicates belong to a unit. This takes from those all that the rest
of the program could act back on, works out the lookups, and tries the compiler. Whatever fails is
refused, and the search starts again without it.
"""

import dataclasses
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...schemas.settings.solve import SolveOptions
from ...schemas.traces.solver import PlacementRow
from ..tables.stored import AnyTable
from . import placements
from .analysis.analysis import Analysis
from .analysis.columns import Feed
from .analysis.facts import facts_of
from .analysis.result_units import result_units
from .core.names import Signature
from .core.numbers import Kind
from .core.observer import Observer
from .division import Division
from .evidence.suspects import find_suspects
from .excerpts import Excerpt
from .grounding.kinds import KindFlow, of_table, single
from .language.tree import Operation
from .language.values import opposite
from .lookup_solving import LookupSolver, rules_for_units
from .lookups import as_facts
from .outline import Outline, Written
from .rest import Rest, find_rest
from .rows.compiler import compile_policy
from .rows.locality import Locality, find_locality
from .rows.policy import Asked, NotLocalError
from .solving.engines import Engines

_ALWAYS_DEFINED = ("+", "-", "*", "|", "..", "@min", "@max", "@round")


class Plan(NamedTuple):
    """Says which engine gets what."""

    placements: Sequence[PlacementRow]
    obstacles: Sequence[str]
    """Why the general engine must read the rows of a table, if it must."""
    division: Division | None = None
    """None if the general engine gets the whole program."""
    rest: Excerpt | None = None
    handed: Mapping[Signature, Asked] = {}
    """As in a `Rest`."""
    undefined: Sequence[str] = ()
    """The warnings of undefined predicates, which no excerpt gives."""


def divide(
    analysis: Analysis,
    tables: Mapping[str, AnyTable],
    options: SolveOptions,
    observer: Observer,
    engines: Engines,
) -> Plan:
    """The lookups that rules derive are solved on the way."""
    return _Dividing(analysis, tables, options, observer, engines).plan()


class _Dividing:
    def __init__(
        self,
        analysis: Analysis,
        tables: Mapping[str, AnyTable],
        options: SolveOptions,
        observer: Observer,
        engines: Engines,
    ) -> None:
        self._analysis, self._tables, self._engines = analysis, tables, engines
        self._follows_blanks = options.decisive_blanks
        self._outline = Outline(analysis)
        self._refused = dict(self._entangled())
        self._lookups = LookupSolver(analysis, self._outline, tables, options, observer, engines)

    def plan(self) -> Plan:
        analysis, outline = self._analysis, self._outline
        instances = [rule for found in outline.written for rule in found.instances]
        braced = {r.atom.signature for found in outline.written for r in found.reads if r.modality}
        wanted, stated = list(dict.fromkeys([*outline.shown, *sorted(braced)])), outline.stated
        sizes = {name: len(table) for name, table in self._tables.items()}
        feeds = list(map(self._as_typed, analysis.feeds))
        while True:
            self._engines.progress("finding the rules that are local to a row")
            found = find_locality(instances, feeds, wanted, sizes, self._refused, stated)
            if isinstance(found, str):
                return self._undivided(found, self._refused)
            try:
                return self._with_locality(found)
            except NotLocalError as error:
                if error.signature in self._refused:
                    return self._undivided(error.reason, self._refused)
                self._refused[error.signature] = error.reason

    def _as_typed(self, feed: Feed) -> Feed:
        """Gives an all-blank column the kind of its domain, unless that has numbers and text."""
        *key, column = feed.columns
        domain = self._analysis.domains.get(column)
        if not domain or domain.kind == column.kind or not all(domain.stands_for):
            return feed
        typed = dataclasses.replace(column, settled_kind=domain.kind)
        return dataclasses.replace(feed, columns=[*key, typed])

    def _entangled(self) -> Iterator[tuple[Signature, str]]:
        """Yields the predicates that must stay with the rest, however local their own rules are."""
        outline = self._outline
        for signature in filter(outline.is_derived, outline.feeds):
            yield signature, "both a table and the rules give it"
        for signature in outline.contradictory:
            yield (
                signature,
                f"it must not contradict `{opposite(signature.name)}/{signature.arity}`",
            )
        for found in (found for found in outline.written if found.heads[1:] and not found.is_fact):
            reason = f"the rule at {found.rule.place} defines several predicates"
            yield from ((head, reason) for head in found.heads)
        for place, what, rests_on in reversed(find_suspects(self._analysis)):
            # A row that may not exist ties all its cells together.
            feeds = [outline.feeds[signature] for signature in rests_on]
            tied = {feed.table for feed in feeds if feed.optional is not None}
            reached = rests_on | {s for s, feed in outline.feeds.items() if feed.table in tied}
            reason = f"{what.replace('this', 'the', 1)} at {place} may rule out fillings below it"
            yield from ((signature, reason) for signature in outline.graph.above(reached))

    def _undivided(self, reason: str, reasons: Mapping[Signature, str]) -> Plan:
        return Plan(*placements.of_whole(self._outline, reason, reasons))

    def _kinds(self, signatures: Collection[Signature]) -> dict[Signature, list[Kind | None]]:
        analysis, domains = self._analysis, self._analysis.domains
        facts = [facts_of(f, domains.get(f.columns[-1]), with_cells=False) for f in analysis.feeds]
        flow = KindFlow({own.signature: of_table(own) for own in facts}, analysis.rules.expanded)
        return {name: [single(held) for held in flow.at(name)] for name in signatures}

    def _with_locality(self, locality: Locality) -> Plan:
        analysis, outline = self._analysis, self._outline
        reasons = {**locality.refusals, **self._refused}
        rest, shown, looked_up = self._rest(locality)
        handed = list(dict.fromkeys(rest.handed.values()))
        if not shown and not handed:
            reasons = {**{s: why for s, why in rest.needs.items() if why}, **reasons}
            return self._undivided("the row engine would have no result to give", reasons)
        division = self._division(locality, shown, handed, rest.needs)
        others, excerpt = (
            [signature for signature in outline.shown if signature not in shown],
            None,
        )
        if rest.rules or others:
            explicit = None if analysis.rules.shown_signatures is None else others
            excerpt = Excerpt.of(analysis, rest.rules, rest.needs, explicit, self._engines.limits)
        undefined = list(outline.undefined([feed.signature for feed in analysis.offered]))
        decided = locality.graph().below(asked.signature for asked in division.asked)
        rows, obstacles = placements.of_division(
            outline, locality.grouping, decided, looked_up, rest, reasons
        )
        return Plan(rows, obstacles, division, excerpt, rest.handed, undefined)

    def _rest(self, locality: Locality) -> tuple[Rest, list[Signature], set[Signature]]:
        """Also returns what the row engine shows, and all that is solved for its lookups."""
        outline, tables, local = self._outline, self._outline.shown, locality.local
        # The general engine fills the table of a predicate to which a `#show` adds terms.
        wanted = {
            signature: "a `#show` adds terms to its table" if signature in local else ""
            for signature in tables
            if signature not in local or outline.has_shown_terms(signature)
        }
        wanted |= dict.fromkeys(outline.contradictory, "")
        looked_up = outline.graph.below(locality.lookups)
        while True:
            roots = [
                found
                for found in outline.written
                if not found.heads
                or not (found.is_fact or all(h in local or h in looked_up for h in found.heads))
            ]
            rest = find_rest(self._analysis, outline, local, roots, wanted, self._follows_blanks)
            shown = [s for s in tables if s in local and s not in rest.needs]
            # The rules of a lookup that nothing uses after all may still have something to say.
            used = locality.lookups_read([*map(Asked, shown), *rest.handed.values()])
            if looked_up <= (used := outline.graph.below(used)):
                return rest, shown, looked_up
            looked_up &= used

    def _division(
        self,
        locality: Locality,
        shown: Sequence[Signature],
        handed: Sequence[Asked],
        in_rest: Collection[Signature],
    ) -> Division:
        analysis, outline, graph = self._analysis, self._outline, locality.graph()
        wanted = list(dict.fromkeys([*shown, *(asked.signature for asked in handed)]))
        unused = sorted(locality.rules.keys() - graph.below(wanted) - set(in_rest))
        warning = [s for s in unused if any(map(_may_warn, outline.defining.get(s, ())))]
        asked = [*map(Asked, shown), *handed, *map(Asked, warning)]
        decided = graph.below([*wanted, *warning])
        try:
            lookups = self._lookups.of(sorted(locality.lookups_read(asked)))
        except NotLocalError as error:
            reader = next(w for w in outline.readers([error.signature]) if decided & {*w.heads})
            reason = f"{reader.rule.place}: it looks up `{error.signature}`, and {error.reason}"
            raise NotLocalError(reader.heads[0], reason) from None
        widths = tuple((link.table, 1) for link in locality.grouping)
        policies = {widths: compile_policy(locality, asked, widths, lookups)}
        kinds = self._kinds([*outline.shown, *decided, *lookups])
        rules, renamed = rules_for_units(outline, locality, decided, lookups)
        aside = Excerpt.of(analysis, rules, decided, wanted, self._engines.limits).for_a_few_rows()
        for name, signature in renamed.items():
            aside = aside.stating(as_facts(name, lookups[signature], kinds[signature]))
        ranged = frozenset((c.table, c.name) for c, own in analysis.domains.items() if own.ranges)
        units = result_units(analysis)
        return Division(
            locality, shown, handed, asked, lookups, kinds, units, ranged, aside, policies
        )


def _may_warn(found: Written) -> bool:
    terms = (term for rule in found.instances for term in rule.terms())
    return any(isinstance(term, Operation) and term.sign not in _ALWAYS_DEFINED for term in terms)
