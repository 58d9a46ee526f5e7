"""Makes up predicates and variables, and gathers the rules that define them."""

import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TypeVar

from ...engine.core.names import FILLED, Constant, Signature
from ...engine.core.numbers import days_of
from ...engine.language.dependencies import reach
from ...engine.language.places import Place
from ...engine.language.source import Source
from ...engine.language.sql.expressions import Kind
from ...engine.language.tree import (
    Comparison,
    Declaration,
    Function,
    Literal,
    Operation,
    Rule,
    Term,
    Variable,
    literals_in,
)
from ...tables.description import snake_case
from ..glossary import INTERNAL, Argument, Gloss, GlossKind
from ..keyed_tables import PRIVATE
from .rows import (
    NEVER,
    ONE,
    ZERO,
    Cell,
    Key,
    Link,
    Parts,
    Rows,
    Ways,
    filler,
    meanings_of,
    substituted,
    terms_of,
)

T = TypeVar("T")
Case = tuple[tuple[Term, ...], Parts]
"""The arguments of a head, and a body that derives it."""

_INTEGER_SIGNS = ("+", "-", "*", "/", "\\", "|", "..")


class RuleWriter:
    """Holds the rules so far. Those that nothing shown depends on are dropped at the end."""

    def __init__(self, is_plain: bool) -> None:
        self.is_plain = is_plain
        """Whether to keep each condition and value apart, so that it can be explained."""
        self.is_for_one_row = False
        """Whether only one row is asked about, so that it is quicker to look its matches up."""
        self.glossary: dict[Signature, Gloss] = {}
        self.unknown: set[str] = set()
        """The predicates that an unknown may reach."""
        self._rules: dict[Signature, list[Rule]] = defaultdict(list)
        self._names: dict[object, str] = {}
        self._numbers = itertools.count(1)

    def variable(self, hint: str = "") -> Variable:
        word = snake_case(hint)[:20].lstrip("0123456789_") or "v"
        return Variable(f"{word.capitalize()}_{next(self._numbers)}")

    def renamed(self, shape: T, kept: Sequence[Term] = ()) -> T:
        """Returns a copy with new variables, but for those that are `kept`."""

        @functools.cache
        def new(old: Variable) -> Variable:
            return old if old in kept else self.variable(old.name.rpartition("_")[0])

        return substituted(shape, new)

    def declare(self, gloss: Gloss, name: str = "") -> str:
        name = name or f"{PRIVATE}{snake_case(gloss.name)[:30] or gloss.kind}__{len(self.glossary)}"
        self.glossary[Signature(name, len(gloss.arguments))] = gloss
        return name

    def is_certain(self, parts: Parts) -> bool:
        return self.unknown.isdisjoint(literal.atom.name for literal in literals_in(parts))

    def add(self, name: str, case: Case, place: Place) -> None:
        head, body = case if self.is_plain else _unified(case)
        body = tuple(dict.fromkeys(body))
        if not self.is_certain(body):
            self.unknown.add(name)
        if NEVER not in body:
            self._rules[Signature(name, len(head))].append(Rule(Function(name, head), body, place))

    def define(self, gloss: Gloss, arguments: Sequence[Term], cases: Iterable[Case]) -> Parts:
        """Returns an atom that holds in just these cases. Equal definitions share a predicate."""
        cases = [case for case in cases if NEVER not in case[1]]
        if not cases:
            return (NEVER,)
        numbers = itertools.count()
        numbered = functools.cache(lambda _: Constant(next(numbers), bare=True))
        form = gloss, substituted(tuple(cases), numbered)
        if form not in self._names:
            self._names[form] = self.declare(gloss)
            for case in cases:
                self.add(self._names[form], case, gloss.place)
        return (Literal(Function(self._names[form], tuple(arguments))),)

    def about(
        self,
        rows: Rows,
        gloss: Gloss,
        cases: Sequence[Case],
        values: Sequence[Term] = (),
        keys: Sequence[Key] | None = None,
    ) -> Parts:
        """Defines a predicate of those keys that the cases mention, and then of some `values`.

        The cases and the gloss have only the arguments that come after the keys.
        """
        cases = [case for case in cases if NEVER not in case[1]]
        if keys is None:
            parts = (part for _, body in cases for part in body)
            keys = rows.keys_in(parts, (term for head, _ in cases for term in head))
        own = terms_of(keys)
        gloss = gloss._replace(arguments=(*meanings_of(keys), *gloss.arguments))
        whole = ((own + head, context(rows, keys, body) + body) for head, body in cases)
        return self.define(gloss, (*own, *values), whole)

    def atom(self, rows: Rows, ways: Ways, place: Place, kind: GlossKind = "step") -> Parts:
        """Returns at most one atom, which holds where any of the ways does."""
        if () in ways:
            return ()
        return self.about(rows, Gloss(kind, place, "", ()), [((), way) for way in ways])

    def either(self, rows: Rows, ways: Ways, place: Place, kind: GlossKind = "step") -> Parts:
        """Returns a conjunction that holds where any of the ways does."""
        ways = [way for way in ways if NEVER not in way]
        return ways[0] if len(ways) == 1 else self.atom(rows, ways, place, kind)

    def neither(self, rows: Rows, ways: Ways, place: Place, kind: GlossKind = "step") -> Parts:
        """Returns a conjunction that holds where none of the ways does."""
        match ways:
            case [(Literal(atom, nots, "") as only,)] if nots < 2 and {*atom.arguments} <= {
                *terms_of(rows.outer_keys + rows.keys)
            }:
                return (only._replace(nots=1 - nots),)
        match self.atom(rows, ways, place, kind):
            case (Literal() as only,):
                return (only._replace(nots=1),)
            case found:
                return () if found else (NEVER,)

    def chosen(self, rows: Rows, cells: Sequence[Cell], gloss: Gloss, may_be_null: bool) -> Cell:
        """Returns a named value that is whichever of these is not NULL. No two may be at once."""

        def named(options: Sequence[Cell], may_be_null: bool) -> Cell:
            value = self.variable(gloss.name)
            cases = [((cell.term,), cell.parts) for cell in options]
            return Cell(value, self.about(rows, gloss, cases, [value]), may_be_null)

        cell = named(cells, may_be_null)
        if any(option.told for option in cells):
            return cell._replace(told=named([option.published for option in cells], True))
        return cell

    def flagged(self, rows: Rows, cell: Cell, kind: Kind, place: Place) -> Case:
        """Returns a flag that is 1 for NULL, and the value or a filler, with what binds them."""
        if NEVER in cell.parts:
            return (ONE, filler(kind)), ()
        if not cell.may_be_null:
            return (ZERO, cell.term), cell.parts
        both = self.variable("null"), self.variable()
        is_null = self.neither(rows, [cell.exists], place)
        cases = [((ZERO, cell.term), cell.parts), ((ONE, filler(kind)), is_null)]
        return both, self.about(rows, Gloss("step", place, "", (INTERNAL, INTERNAL)), cases, both)

    def sources(
        self, sources: Sequence[Source], shown: Iterable[Signature], read: Iterable[Signature] = ()
    ) -> list[Source]:
        """Gives the `.sql` sources the rules behind what is `shown`, or `read` by others."""
        shown = list(shown)
        needs = {
            signature: [literal.atom.signature for rule in rules for literal in rule.literals()]
            for signature, rules in self._rules.items()
        }
        needed = reach([*shown, *read], needs)
        rules = [rule for name, own in self._rules.items() if name in needed for rule in own]
        for signature in (name for name in self.glossary if name in needed and name not in needs):
            nothing = Function(signature.name, (ZERO,) * signature.arity)
            rules.append(Rule(nothing, [NEVER], self.glossary[signature].place))
        shows = [Declaration("#show", self.glossary[name].place, name) for name in shown]
        queries = [source for source in sources if source.sql]
        files = {source.file for source in queries}
        statements = defaultdict(list)
        for statement in (*rules, *(shows or [Declaration("#show", queries[0].file.at(0))])):
            file = statement.place.file
            statements[file if file in files else queries[0].file].append(statement)
        return [
            _stating(source, statements[source.file]) if source.sql else source
            for source in sources
        ]


def value_gloss(name: str, place: Place) -> Gloss:
    return Gloss("value", place, name, (Argument("value", name or place.text),))


def context(rows: Rows, keys: Sequence[Key], body: Parts) -> Parts:
    """Returns what a rule about these keys needs of its row, besides its own body.

    That is as little as binds them, so that what is certain stays so. A rule about the rows of
    several tables gets the whole join, or it would be ground for every pair.
    """
    around = rows.outer_body + rows.body
    if len({key.source for key in keys}) > 1:
        return around
    added: Parts = ()
    for key in keys:
        if not any(_binds(part, key.variable) for part in added + body):
            binding = (p for p in around if isinstance(p, Literal) and _binds(p, key.variable))
            added += (next(binding, NEVER),)
    return added


def _binds(part: object, variable: Variable) -> bool:
    match part:
        case Literal(atom, 0):
            return variable in atom.arguments
        case Comparison((left, Constant()), ("=",), place=None):
            return left == variable
    return False


def _unified(case: Case) -> Case:
    """Gives the two variables of each link one name."""
    while link := next((part for part in case[1] if isinstance(part, Link)), None):
        kept, gone = link.terms
        rest = case[0], tuple(part for part in case[1] if part is not link)
        case = substituted(rest, lambda old, kept=kept, gone=gone: kept if old == gone else old)
    return case


def _stating(source: Source, statements: list[Rule | Declaration]) -> Source:
    """Notes in the file what the parser of rules would have noted."""
    file, has_dates = source.file, False
    for term in (term for rule in statements if isinstance(rule, Rule) for term in rule.terms()):
        if isinstance(term, Function):
            file.words |= {term.name, term.name.removeprefix(FILLED)}
        elif isinstance(term, Operation):
            file.has_arithmetic = True
            file.has_decimals |= term.sign not in _INTEGER_SIGNS
        elif isinstance(term, Constant) and isinstance(term.value, str):
            has_dates |= days_of(term.value) is not None
        elif isinstance(term, Constant):
            file.has_decimals |= term.is_decimal
            file.words.add(int(term.value))
    file.has_decimals |= has_dates and file.has_arithmetic
    return dataclasses.replace(source, statements=statements)
