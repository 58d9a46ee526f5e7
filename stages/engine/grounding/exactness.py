"""Decides which of a program's rules need exact work, and which aggregates become steps."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from ..core.names import SETTLED, Constant, Signature
from ..core.numbers import Kind
from ..core.table_facts import Facts
from ..joins.inputs import CONSTANT, INTEGER, STRING, FactColumns
from ..joins.values import Texts
from ..language.dependencies import Dependencies
from ..language.expansion import Definitions, expand
from ..language.tree import (
    SHOWN,
    Aggregate,
    Element,
    Function,
    Literal,
    Operation,
    Part,
    Rule,
    literals_in,
    subterms,
    terms_in,
)
from . import kinds
from .exact_rules import ExactRule
from .kinds import KindFlow, Kinds

_SUMS = ("#sum", "#sum+")


class Exactness:
    """Knows the kinds of value in a program, and what in it may be uncertain."""

    def __init__(
        self,
        written: Sequence[Rule],
        definitions: Definitions,
        fed: Mapping[Signature, Facts],
        plain: FactColumns,
        has_exact_values: bool,
    ) -> None:
        """Without `has_exact_values`, no rule is rewritten, and only sums can become steps."""
        self._rules = [new for rule in written for new in expand(rule, definitions)]
        self._fed, self._plain, self._numbers = fed, plain, itertools.count()
        self.flow = None
        if has_exact_values:
            given = dict(_of_plain_facts(plain, definitions))
            for signature, facts in fed.items():
                stated = given.get(signature) or [kinds.NO_KINDS] * signature.arity
                given[signature] = list(map(Kinds.union, kinds.of_table(facts), stated))
            self.flow = KindFlow(given, self._rules)

    def rewritten(self, rule: Rule) -> ExactRule | None:
        """Takes an expanded rule. Returns None if it needs no exact work."""
        found = self.flow and ExactRule(rule, self.flow, self._numbers)
        return found if found and found.is_exact else None

    def with_counts(self, rules: list[Rule], written: Sequence[Rule]) -> list[Rule]:
        """Turns each `a : b` into a count of where it fails, if the program has exact aggregates.

        A conditional literal would send its rule to clingo, with all the rules that rest on that.
        `written` has the same statement's rules before they were rewritten.
        """
        parts = (part for rule in written for part in rule.body if isinstance(part, Aggregate))
        loops = [self._is_recursive(written, part) for part in parts if not part.function]
        if not loops or any(loops) or not self._has_exact_aggregates:
            return rules
        return [rule.with_body(map(_as_count, rule.body)) for rule in rules]

    def of_results(self, shown: Iterable[Signature]) -> dict[Signature, list[Kind | None]]:
        """Returns the types of the shown predicates' tables, and of those of shown terms."""
        if not (flow := self.flow):
            return {}
        held = {name: flow.at(name) for name in shown}
        for rule in (rule for rule in self._rules if rule.heads):
            if (head := rule.heads[0].atom).name == SHOWN:
                (term,), variables = head.arguments, flow.variables(rule)
                term = term if isinstance(term, Function) else Function("", (term,))
                new = [kinds.kinds_of(argument, variables) for argument in term.arguments]
                held[term.signature] = list(map(Kinds.union, new, held.get(term.signature, new)))
        return {name: [kinds.single(each) for each in own] for name, own in held.items()}

    def is_step(self, rules: Sequence[Rule], has_blanks: bool, aggregate: Aggregate) -> bool:
        """Whether the kernels cannot fold an aggregate, and it should not go to clingo either.

        clingo has only 32 bits for a sum, and what it grounds no later step can read.
        """
        read = {literal.atom.signature for literal in literals_in([aggregate])}
        if self._is_recursive(rules, aggregate):
            is_convex = all(relation != "!=" for relation, _ in aggregate.guards)
            return is_convex and bool(aggregate.function) and self._has_exact_aggregates
        is_wanted = self.flow is not None or aggregate.function in _SUMS
        is_uncertain = has_blanks or not read.isdisjoint(self._uncertain)
        return aggregate.is_exact or (is_wanted and is_uncertain and bool(aggregate.function))

    def _is_recursive(self, rules: Sequence[Rule], aggregate: Aggregate) -> bool:
        level = self._graph.level
        heads = {level.get(head.atom.signature, -1) for rule in rules for head in rule.heads}
        return any(level.get(read.atom.signature) in heads for read in literals_in([aggregate]))

    @functools.cached_property
    def _has_exact_aggregates(self) -> bool:
        rules = (
            rule for found in map(self.rewritten, self._rules) if found for rule in found.rules
        )
        return any(isinstance(p, Aggregate) and p.is_exact for rule in rules for p in rule.body)

    @functools.cached_property
    def _graph(self) -> Dependencies[Signature]:
        # Once a lower layer is solved, facts take the place of the bridges that ask about it.
        gone = {Signature(SETTLED, 0)} & self._plain.rows.keys()
        reads = ([literal.atom.signature for literal in rule.literals()] for rule in self._rules)
        return Dependencies(
            ([head.atom.signature for head in rule.heads], read)
            for rule, read in zip(self._rules, reads, strict=True)
            if gone.isdisjoint(read)
        )

    @functools.cached_property
    def _uncertain(self) -> set[Signature]:
        level = self._graph.level
        starts = [
            signature
            for signature, facts in self._fed.items()
            if facts.unknown is not None or facts.optional is not None
        ]
        for rule in self._rules:
            negated = {level.get(read.atom.signature) for read in rule.literals() if read.nots}
            heads = [head.atom.signature for head in rule.heads]
            starts += [h for h in heads if not rule.is_definite or level.get(h, -1) in negated]
        return self._graph.above(starts)


def _as_count(part: Part) -> Part:
    if not isinstance(part, Aggregate) or part.function:
        return part
    ((_, condition, last),) = part.elements
    # Undefined arithmetic makes the literal fail, which its negation would not tell.
    if not last or any(isinstance(term, Operation) for term in subterms(terms_in([last]))):
        return part
    if isinstance(last, Literal):
        fails = last._replace(nots=last.nots % 2 + 1)
    else:
        fails = last._replace(negated=not last.negated)
    failures, none = (Element((Constant(0),), (*condition, fails)),), (("<", Constant(1)),)
    return part._replace(function="#count", elements=failures, guards=none, is_exact=True)


def _of_plain_facts(
    plain: FactColumns, definitions: Definitions
) -> Iterator[tuple[Signature, list[Kinds]]]:
    special = {
        STRING: {at: kinds.of_constant(Constant(text)) for at, text in _date_like(plain.strings)},
        CONSTANT: {
            at: kinds.kinds_of(definitions[name], {})
            for at, name in enumerate(plain.constants.strings() if definitions else ())
            if name in definitions
        },
    }

    def of_column(cells: np.ndarray, sorts: np.ndarray) -> Kinds:
        found = kinds.INTEGER if (sorts == INTEGER).any() else kinds.NO_KINDS
        for sort, known in special.items():
            held = cells[sorts == sort]
            is_known = np.isin(held, list(known))
            found = found.union(*map(known.__getitem__, held[is_known].tolist()))
            found |= kinds.NO_KINDS if is_known.all() else kinds.TEXT
        return found

    for signature, (cells, sorts) in plain.rows.items():
        yield signature, list(map(of_column, cells.T, sorts.T))


def _date_like(texts: Texts) -> Iterator[tuple[int, str]]:
    long = np.flatnonzero(np.diff(texts.offsets) >= len("2026-01-31"))
    for at in long[texts.data[texts.offsets[long] + len("2026")] == ord("-")].tolist():
        yield at, texts.at(at).decode()
