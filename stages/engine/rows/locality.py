"""Proves from the rules which predicates are local: decided by each unit alone.

A predicate is local if it is stratified, each of its rules reads one unit and lookups, and its
atoms say which unit they belong to.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from ..analysis.columns import Feed
from ..core.names import Signature
from ..language.dependencies import Dependencies
from ..language.tree import Aggregate, Literal, Rule, literals_in
from .anchors import Anchors, LocalRule, local_rule
from .groupings import anchors_of, groupings
from .policy import Asked, Grouping


class Locality(NamedTuple):
    grouping: Grouping
    local: Mapping[Signature, Anchors]
    """The predicates that belong to a unit, whether tables feed them or rules derive them."""
    refusals: Mapping[Signature, str]
    """For each other derived predicate that reads the units' tables, why not, with its place."""
    lookups: frozenset[Signature]
    """The certain predicates that local rules look up. One can be local as well."""
    rules: Mapping[Signature, Sequence[LocalRule]]
    feeds: Mapping[Signature, Feed]

    def graph(self) -> Dependencies[Signature]:
        """Says which local predicates each needs. Lookups are left out."""
        return Dependencies(
            ([head], (read.atom.signature for read in rule.literals() if read.atom not in lookups))
            for head, rules in self.rules.items()
            for rule, lookups, _ in rules
        )

    def columns_read(self, asked: Iterable[Asked]) -> dict[str, list[str]]:
        """Returns the columns that a part must hold of each table, with those that end a range."""
        needed = self.graph().below(wanted.signature for wanted in asked)
        columns = {link.table: dict.fromkeys(link.columns) for link in self.grouping}
        for signature, feed in self.feeds.items():
            description, name = feed.columns[-1].description, feed.columns[-1].name
            columns[feed.table] |= dict.fromkeys(description.key)
            if signature in needed:
                domain = description.domains.get(name)
                ends = domain if isinstance(domain, dict) else {}
                names = [str(ends[end]) for end in ("min_column", "max_column") if end in ends]
                columns[feed.table] |= dict.fromkeys([name, *names])
        return {table: list(names) for table, names in columns.items()}

    def lookups_read(self, asked: Iterable[Asked]) -> set[Signature]:
        needed = self.graph().below(wanted.signature for wanted in asked)
        rules = (rule for signature in needed for rule in self.rules.get(signature, ()))
        return {atom.signature for rule in rules for atom in rule.lookups}


def find_locality(
    rules: Sequence[Rule],
    feeds: Sequence[Feed],
    wanted: Collection[Signature],
    sizes: Mapping[str, int],
    refused: Mapping[Signature, str] = {},
    stated: Collection[Signature] = (),
) -> Locality | str:
    """Chooses the units that make the most `wanted` predicates local, or says why there are none.

    `rules` are typed and expanded, with their subjective literals as written. `stated` has the
    predicates of any plain facts that are not among them, and `refused` those that did not compile.
    """
    keyed = [feed for feed in feeds if feed.columns[0].description.key]
    if not keyed:
        return "the rules read no table that has a key"
    program = _Program(rules, feeds, stated, refused)
    reachable = set(wanted) & program.graph.above(feed.signature for feed in keyed)
    best: Locality | None = None
    for grouping in groupings(rules, keyed, sizes):
        found = program.locality(grouping, keyed)
        if best is None or _score(found, wanted) > _score(best, wanted):
            best = found
        if reachable <= best.local.keys() and not best.refusals:
            break
    if best is None:
        return "no table has a key that rules can use"
    used = best.graph().below([*best.rules, *wanted])
    tables = {feed.table for signature, feed in best.feeds.items() if signature in used}
    if tables and len(tables) < len(best.grouping):
        return program.locality(
            tuple(link for link in best.grouping if link.table in tables), keyed
        )
    return best


def _score(locality: Locality, wanted: Collection[Signature]) -> tuple[int, int]:
    return len(locality.local.keys() & wanted), len(locality.rules)


class _Program:
    """Holds what is known of the rules whatever the units are."""

    def __init__(
        self,
        rules: Sequence[Rule],
        feeds: Sequence[Feed],
        stated: Collection[Signature],
        refused: Mapping[Signature, str],
    ) -> None:
        self._stated, self._refused = stated, refused
        self._rules: dict[Signature, list[Rule]] = defaultdict(list)
        for rule in rules:
            for signature in dict.fromkeys(head.atom.signature for head in rule.heads):
                self._rules[signature].append(rule)
        self._feeds = {feed.signature: feed for feed in feeds}
        self.graph = Dependencies(
            (
                [head.atom.signature for head in rule.heads],
                [literal.atom.signature for literal in rule.literals()],
            )
            for rule in rules
        )
        self._components = list(self.graph.components())
        self._faults = {
            signature: fault
            for component in self._components
            for signature in component
            for rule in self._rules.get(signature, ())
            if (fault := _fault(rule, component))
        }
        guessed = [*self._faults, *(feed.signature for feed in feeds if feed.is_uncertain)]
        self._uncertain = self.graph.above(guessed)

    def locality(self, grouping: Grouping, keyed: Sequence[Feed]) -> Locality:
        links = {link.table: link for link in grouping}
        feeds = {feed.signature: feed for feed in keyed if feed.table in links}
        above = self.graph.above(feeds)
        local = {name: anchors_of(feed, links[feed.table]) for name, feed in feeds.items()}
        rules: dict[Signature, Sequence[LocalRule]] = {}
        refusals: dict[Signature, str] = {}
        for signature in local.keys() & {*self._stated, *self._refused} - self._rules.keys():
            refusals[signature] = self._refused.get(signature, "the rules state facts of it too")
            del local[signature]
        for component in self._components:
            if component[0] not in above or component[0] not in self._rules:
                continue
            found = self._recursion(component, local, feeds, above)
            if isinstance(found, str):
                refusals |= dict.fromkeys(component, found)
                local = {name: anchors for name, anchors in local.items() if name not in component}
            else:
                rules |= found
        lookups = {atom.signature for own in rules.values() for r in own for atom in r.lookups}
        feeds = {signature: feed for signature, feed in feeds.items() if signature in local}
        return Locality(grouping, local, refusals, frozenset(lookups), rules, feeds)

    def _recursion(
        self,
        component: Sequence[Signature],
        local: dict[Signature, Anchors],
        feeds: Mapping[Signature, Feed],
        above: Collection[Signature],
    ) -> dict[Signature, list[LocalRule]] | str:
        """Adds predicates that need each other to `local`, and returns their rules, or a reason.

        A predicate keeps the anchors that all of its rules give it. They only shrink, so this ends.
        """
        for signature in component:
            place = self._rules[signature][0].place
            if reason := self._refused.get(signature) or self._faults.get(signature):
                return reason
            if signature in self._stated or (signature in self._feeds and signature not in feeds):
                return f"{place}: `{signature}` also has facts that belong to no row"
        is_certain = component[0] not in self._uncertain
        reads = {read for signature in component for read in self.graph.needs[signature]}
        is_recursive = len(component) > 1 or any(
            literal.atom.signature in component
            for rule in self._rules[component[0]]
            for literal in rule.literals()
        )

        def can_look_up(signature: Signature) -> bool:
            # The join engine is the better place for certain data that spans rows.
            spans_rows = signature in component or (is_certain and signature in above)
            return signature not in self._uncertain and not spans_rows

        for read in sorted(reads.intersection(above).difference(component, local)):
            if not can_look_up(read):
                return f"{self._first_to_read(component, read).place}: it reads `{read}`"
        while True:
            found, reasons, before = defaultdict(list), [], [local.get(s) for s in component]
            for signature in component:
                for rule in self._rules[signature]:
                    proved = local_rule(rule, local, can_look_up)
                    if isinstance(proved, str):
                        reasons.append(f"{rule.place}: {proved}")
                        continue
                    found[signature].append(proved)
                    local[signature] = local.get(signature, proved.anchors) & proved.anchors
                    if not local[signature]:
                        return f"{rule.place}: the rules for `{signature}` name different rows"
            if not is_recursive or before == [local.get(signature) for signature in component]:
                return reasons[0] if reasons else dict(found)

    def _first_to_read(self, component: Sequence[Signature], read: Signature) -> Rule:
        rules = (rule for signature in component for rule in self._rules[signature])
        return next(r for r in rules if any(it.atom.signature == read for it in r.literals()))


def _fault(rule: Rule, component: Collection[Signature]) -> str | None:
    """Says why a rule may give its head more than one meaning, if it may."""
    if rule.directive:
        return f"{rule.place}: it is a {rule.directive}"
    if not rule.is_definite:
        return f"{rule.place}: it is a {'choice' if rule.is_choice else 'disjunction'}"
    for part in rule.body:
        is_plain = isinstance(part, Literal) and not part.nots and not part.modality
        if not is_plain and any(read.atom.signature in component for read in literals_in([part])):
            way = "an aggregate" if isinstance(part, Aggregate) else "`not` or braces"
            return f"{rule.place}: it depends on its own head through {way}"
    return None
