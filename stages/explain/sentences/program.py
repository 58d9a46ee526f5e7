"""Holds what does not change from batch to batch: the rules, indexed and put in order."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ....schemas.settings.solve import SolveOptions
from ...engine.analysis.analysis import Analysis, feeds_for
from ...engine.analysis.columns import Feed
from ...engine.core.names import HIDDEN, PRIVATE, Constant, Signature
from ...engine.language.dependencies import Dependencies
from ...engine.language.source import Source
from ...engine.language.tree import (
    Function,
    Head,
    Literal,
    Part,
    Rule,
    Variable,
    variables_in,
    variables_of,
)
from ...engine.over_tables import analyse
from ...tables.stored import AnyTable, StoredTable
from ..lowering import lowered_rules
from ..ordering import Step, order
from .expressions import Compound, Value
from .tables import Tables

_SPECIAL = ("#inf", "#sup", "missing")

Fact = tuple[Value, ...]


class Move(NamedTuple):
    """A step of a body."""

    step: Step
    only_asks_whether: bool
    """Whether it is a literal whose new variables nothing else reads."""


class Program:
    def __init__(
        self,
        sources: Sequence[Source],
        tables: Mapping[str, AnyTable],
        options: SolveOptions,
        names: Mapping[Signature, str],
    ) -> None:
        analysis = analyse(sources, tables, options)
        self.tables = Tables(_in_memory(analysis, tables))
        self.has_evidence, self.names = options.evidence, names
        self.rules: dict[Signature, list[tuple[Rule, Head]]] = defaultdict(list)
        self.facts: dict[Signature, list[Fact]] = defaultdict(list)
        edges = []
        for rule in lowered_rules(analysis.rules.sources, analysis.rules.constants.values):
            if (
                not rule.body
                and rule.is_definite
                and (fact := _fact(rule.heads[0].atom)) is not None
            ):
                self.facts[rule.heads[0].atom.signature].append(fact)
                continue
            for head in rule.heads:
                self.rules[head.atom.signature].append((rule, head))
                edges.append(([head.atom.signature], [r.atom.signature for r in rule.literals()]))
        self.level = Dependencies(edges).level
        """Predicates that depend on each other have the same."""
        self.recursive = {
            self.level[signature]
            for signature, rules in self.rules.items()
            for rule, _ in rules
            for part in rule.body
            if isinstance(part, Literal) and not part.nots and not part.modality
            if self.level[part.atom.signature] == self.level[signature]
        }
        """The levels whose predicates read their own atoms."""
        self.remembered: dict[Any, Any] = {}
        """The answers to calls that are the same for all rows."""
        self._moves: dict[Any, list[Move]] = {}
        self._facts_by_value: dict[tuple[Signature, int], Any] = {}

    def name_of(self, signature: Signature) -> str | None:
        """Returns what a sentence may call a predicate, or None if it was made up."""
        is_made_up = HIDDEN in signature.name or PRIVATE in signature.name
        return self.names.get(signature) or (None if is_made_up else signature.name)

    def facts_by_value(
        self, signature: Signature, at: int
    ) -> tuple[Mapping[Value, list[Fact]], frozenset[Value]]:
        """Groups a predicate's facts by one argument, and also returns that argument's values."""
        if (signature, at) not in self._facts_by_value:
            groups = defaultdict(list)
            for fact in self.facts[signature]:
                groups[fact[at]].append(fact)
            self._facts_by_value[signature, at] = groups, frozenset(groups)
        return self._facts_by_value[signature, at]

    def moves(
        self,
        owner: Any,
        body: Sequence[Part],
        bound: Collection[str],
        level: int,
        read: Iterable[Any],
    ) -> list[Move]:
        """Orders the body of `owner`. The terms in `read` are needed afterwards."""
        if (key := (id(owner), *bound)) not in self._moves:
            steps = order(body, bound, lambda own: self.level.get(own) == level, self._size, "km")
            needed, moves = variables_in(*read), []
            for step in reversed(steps):
                moves.append(Move(step, _only_asks_whether(step, needed)))
                needed |= variables_of(step.part)
            self._moves[key] = moves[::-1]
        return self._moves[key]

    def _size(self, signature: Signature) -> float:
        if signature in self.rules:
            return math.inf
        feed = self.tables.feeds.get(signature)
        return len(self.facts.get(signature, ())) + (len(feed.columns[0].stored) if feed else 0)


def _only_asks_whether(step: Step, needed: Collection[str]) -> bool:
    if not isinstance(step.part, Literal) or not step.binds:
        return True
    pairs = zip(step.part.atom.arguments, step.passed, strict=True)
    free = [term for term, passed in pairs if passed is None]
    names = {term.name for term in free if isinstance(term, Variable)}.difference(needed)
    return len(names) == len(free) and not (free and (step.is_recursive or step.part.modality))


def constant_of(term: Constant) -> Value:
    return (str(term.value),) if term.bare and term.value in _SPECIAL else term.value


def _fact(atom: Function) -> Fact | None:
    """Returns the arguments, if they need no arithmetic."""
    values = []
    for term in atom.arguments:
        if isinstance(term, Function) and (inner := _fact(term)) is not None:
            values.append(Compound(term.name, *inner))
        elif isinstance(term, Constant):
            values.append(constant_of(term))
        else:
            return None
    return tuple(values)


def _in_memory(analysis: Analysis, tables: Mapping[str, AnyTable]) -> list[Feed]:
    """Reads the columns that the rules mention, which keep the kinds that the solve gave them."""
    read = [own for feed in analysis.feeds for c in feed.columns for own in (c, *c.end_columns)]
    kinds = {(column.table, column.name): column.kind for column in read}
    kinds |= {(column.table, column.name): own.kind for column, own in analysis.domains.items()}
    held = {}
    for name in dict.fromkeys(table for table, _ in kinds):
        headers = [own for own in tables[name].column_names if (name, own) in kinds]
        table = tables[name]
        held[name] = (
            table.read(headers) if isinstance(table, StoredTable) else table.select(headers)
        )
    wanted = {feed.signature for feed in analysis.feeds}
    feeds = feeds_for(analysis.rules.sources, held, kinds)
    return [feed for feed in feeds if feed.signature in wanted]
