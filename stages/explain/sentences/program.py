"""Holds what does not change from batch to batch: the rules, indexed and put in order."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ....schemas.settings.solve import SolveOptions
from ...engine.analysis.analysis import Analysis, feeds_for
from ...engine.analysis.columns import Feed
from ...engine.core.names import HIDDEN, PRIVATE, Constant, Signature
from ...engine.core.numbers import Kind
from ...engine.language.dependencies import Dependencies
from ...engine.language.places import NOWHERE
from ...engine.language.source import Source
from ...engine.language.tree import (
    SHOWN,
    Comparison,
    Function,
    Head,
    Literal,
    Part,
    Rule,
    Term,
    Variable,
    general_atom,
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
    assigns: bool
    """Whether it is an equation with a variable that no literal holds."""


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
        self._shown = analysis.rules.shown_signatures
        self.has_evidence, self.names = options.evidence, names
        self.rules: dict[Signature, list[tuple[Rule, Head]]] = defaultdict(list)
        self.facts: dict[Signature, list[Fact]] = defaultdict(list)
        edges = []
        for rule in lowered_rules(analysis.rules.sources, analysis.rules.constants.values):
            is_fact = not rule.body and rule.is_definite and rule.heads[0].atom.name != SHOWN
            if is_fact and (fact := _fact(rule.heads[0].atom)) is not None:
                self.facts[rule.heads[0].atom.signature].append(fact)
                continue
            for head in rule.heads:
                self.rules[head.atom.signature].append((rule, head))
                edges.append(([head.atom.signature], [r.atom.signature for r in rule.literals()]))
        graph = Dependencies(edges)
        guessed = [s for s, own in self.rules.items() if not all(r.is_definite for r, _ in own)]
        unknown = [feed.signature for feed in analysis.feeds if feed.is_uncertain]
        self.uncertain = graph.above([*guessed, *unknown])
        self.level = graph.level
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
        self._moves: dict[Any, list[Move]] = {}
        self._facts_by_value: dict[tuple[Signature, int], Any] = {}

    def as_shown(self, signature: Signature) -> Signature:
        """Returns a predicate with all the rows of a result, those of a `#show` of terms too."""
        own = signature._replace(name=f"{SHOWN}_{signature.name}")
        if own in self.rules:
            return own
        rules = [
            Rule(Function(own.name, atom.arguments), rule.body, rule.place)
            for rule, head in self.rules.get(Signature(SHOWN, 1), ())
            if (atom := _as_atom(head.atom.arguments[0])).signature == signature
        ]
        if not rules:
            return signature
        if self._shown is None or signature in self._shown:
            rules.append(Rule(general_atom(own), [Literal(general_atom(signature))], NOWHERE))
        self.rules[own], self.level[own] = [(rule, rule.heads[0]) for rule in rules], -1
        return own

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
            steps = self._steps([_only_testing(part, body) for part in body], set(bound), level)
            needed, moves = variables_in(*read), []
            for step in reversed(steps):
                assigns = not variables_of(step.part) <= _held_by_literals(body)
                moves.append(Move(step, _only_asks_whether(step, needed), assigns))
                needed |= variables_of(step.part)
            self._moves[key] = moves[::-1]
        return self._moves[key]

    def _steps(self, body: Sequence[Part], bound: set[str], level: int) -> list[Step]:
        """Orders as `explain` does, but reads a row whose key is known before it searches."""

        def ordered(parts: Sequence[Part]) -> list[Step]:
            return order(parts, bound, lambda own: self.level.get(own) == level, self._size, "km")

        steps = ordered(body)
        if any(step.is_recursive for step in steps):
            return steps
        left, steps = dict(enumerate(body)), []
        while left:
            places, step = list(left), ordered(list(left.values()))[0]
            keyed = [at for at, part in left.items() if self._has_key(part, bound)]
            if step.binds and isinstance(step.part, Literal) and keyed:
                places, step = keyed, ordered([left[at] for at in keyed])[0]
            if step.position >= 0:
                step = step._replace(position=places[step.position])
                del left[step.position]
            steps.append(step)
            bound |= variables_of(step.part)
        return steps

    def _has_key(self, part: Part, bound: set[str]) -> bool:
        if not isinstance(part, Literal) or part.nots:
            return False
        feed, terms = self.tables.feeds.get(part.atom.signature), part.atom.arguments
        width = len(feed.columns[0].description.key) if feed else 0
        is_plain = all(isinstance(term, Variable | Constant) for term in terms)
        return bool(width) and is_plain and variables_in(*terms[:width]) <= bound

    def _size(self, signature: Signature) -> float:
        if signature in self.rules:
            return math.inf
        feed = self.tables.feeds.get(signature)
        return len(self.facts.get(signature, ())) + (len(feed.columns[0].stored) if feed else 0)


def _as_atom(term: Term) -> Function:
    """Returns a shown term as a row of its table. That of a number or a string has no name."""
    if isinstance(term, Constant) and term.bare:
        return Function(str(term.value))
    return term if isinstance(term, Function) else Function("", (term,))


def _held_by_literals(body: Sequence[Part]) -> set[str]:
    atoms = (own.atom for own in body if isinstance(own, Literal) and not own.nots)
    return {term.name for atom in atoms for term in atom.arguments if isinstance(term, Variable)}


def _only_testing(part: Part, body: Sequence[Part]) -> Part:
    """Keeps an equation from binding what a cell can, unless it joins rows. A reason names it."""
    if not isinstance(part, Comparison) or part.range or part.relations != ("=",):
        return part
    atoms = [own.atom for own in body if isinstance(own, Literal) and not own.nots]
    keys = [term for atom in atoms for term in atom.arguments[:-1] or atom.arguments]
    lone = [term for term in part.terms if isinstance(term, Variable)]
    joins = len(lone) == 2 or any(term in keys for term in lone)
    return part._replace(
        is_exact=not joins and variables_in(*part.terms) <= _held_by_literals(body)
    )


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
    kinds: dict[tuple[str, str], Kind] = {
        (column.table, column.name): column.kind for column in read
    }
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
