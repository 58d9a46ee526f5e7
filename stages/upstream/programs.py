"""Says what one stage's program reads and derives, and gives its rules other names."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...schemas.settings.solve import SolveSettings
from ..engine.core.names import HIDDEN, MISSING, Constant, Signature
from ..engine.language.constants import Constants
from ..engine.language.source import Source, read_out
from ..engine.language.tree import (
    Aggregate,
    Comparison,
    Declaration,
    Element,
    Function,
    Literal,
    Pool,
    Rule,
    Statement,
    Term,
    Variable,
    subterms,
    with_terms,
)
from ..tables.description import Description, snake_case

if TYPE_CHECKING:
    from ..engine.language.sql.script import Definition


class StageProgram:
    """The rules and views of one stage. A `sql` stage has one view, and no `settings`."""

    def __init__(
        self,
        stage: str,
        sources: Sequence[Source],
        facts: Mapping[str, str],
        settings: SolveSettings | None,
    ) -> None:
        self.stage, self.facts, self.settings = stage, facts, settings
        self.sources = [
            dataclasses.replace(source, statements=list(read_out(source.statements)))
            for source in sources
        ]
        self.rules = [r for own in self.sources for r in own.statements if isinstance(r, Rule)]
        self.scripts = [source.sql for source in sources if source.sql]
        self.views: list[Definition] = [v for script in self.scripts for v in script.definitions]
        self.shown = {name for own in sources for name in own.shown_signatures() if name}
        self.read = self.shown.union(*map(read_by, self.rules))

    @functools.cached_property
    def derived(self) -> set[Signature]:
        statements = (s for own in self.sources for s in read_out(own.statements, facts=True))
        heads = (name for rule in statements if isinstance(rule, Rule) for name in heads_of(rule))
        return {name for name in heads if not name.name.startswith(HIDDEN)}

    def views_over(self, table: str) -> "list[Definition]":
        """Returns those that read a table."""
        if not self.views:
            return []
        from ..engine.language.sql.script import tables_in

        name = table.lower()
        own = [view for view in self.views if view.name.lower() == name]
        return [view for view in own or self.views if name in tables_in(view.query)]

    def columns_in_views(self, table: str, headers: Sequence[str]) -> set[str]:
        """Returns the columns of a table that its queries may read."""
        if not self.views_over(table):
            return set()
        if any(script.has_star for script in self.scripts):
            return set(headers)
        named = set[str]().union(*(script.columns for script in self.scripts))
        return {header for header in headers if {header.lower(), snake_case(header)} & named}


def predicates_of(
    name: str, headers: Sequence[str], own: Description
) -> dict[Signature, list[str]]:
    """Returns the predicates that a table feeds, each with its columns."""
    first = own.key or list(headers)
    cells = (header for header in headers if header not in first)
    return {Signature(name, len(first)): first} | {
        Signature(own.predicate(header), len(first) + 1): [*first, header] for header in cells
    }


def heads_of(rule: Rule) -> list[Signature]:
    return [name for head in rule.heads for name in head.atom.signatures]


def read_by(rule: Rule) -> list[Signature]:
    return [name for literal in rule.literals() for name in literal.atom.signatures]


def argument_lists(atom: Function) -> Sequence[tuple[Term, ...]]:
    """Returns its arguments, or each alternative of `p(1, X; 2, Y)`."""
    match atom.arguments:
        case (Pool(alternatives),):
            return alternatives
    return [atom.arguments]


def unread_in(rule: Rule) -> Callable[[Term], bool]:
    """Returns a test for `_`, and for a variable that stands only once in a rule."""
    uses = Counter(term.name for term in rule.terms() if isinstance(term, Variable))
    return lambda term: isinstance(term, Variable) and (term.name == "_" or uses[term.name] == 1)


def counts_atoms(rule: Rule) -> bool:
    """Whether it has a count such as `{ p(X) } > 1`, to which every argument matters."""
    return any(isinstance(part, Aggregate) and part.of_atoms for part in rule.body)


def looks_for_missing(rule: Rule) -> bool:
    """Whether it has `missing` anywhere but in `X != missing`."""
    elements = (e for p in rule.body if isinstance(p, Aggregate) for e in p.elements)
    parts = [*rule.body, *(part for e in (*elements, *rule.members) for part in e.condition)]
    skipping = [p for p in parts if isinstance(p, Comparison) and p.relations == ("!=",)]
    return list(rule.terms()).count(MISSING) > sum(MISSING in part.terms for part in skipping)


def with_atoms(rule: Rule, change: Callable[[Function], Function]) -> Rule:
    """Returns a copy with `change` applied to every atom, in its head too."""

    def plain(old: Literal | Comparison) -> Literal | Comparison:
        return old._replace(atom=change(old.atom)) if isinstance(old, Literal) else old

    def element(old: Element) -> Element:
        consequence = old.consequence and plain(old.consequence)
        return Element(old.terms, tuple(map(plain, old.condition)), consequence)

    def aggregate(old: Aggregate) -> Aggregate:
        return old._replace(elements=tuple(map(element, old.elements)))

    head = rule.head
    return Rule(
        aggregate(head) if isinstance(head, Aggregate) else tuple(map(element, head)),
        (aggregate(part) if isinstance(part, Aggregate) else plain(part) for part in rule.body),
        rule.place,
        rule.directive,
        rule.value,
    )


def with_constants(statement: Statement, names: Mapping[str, str]) -> Statement:
    """Returns a copy in which the constants that `#const` defines have other names."""

    def term(old: Term) -> Term:
        if isinstance(old, Constant):
            return Constant(names[str(old.value)], True) if old.bare and old.value in names else old
        if isinstance(old, Pool):
            return Pool(tuple(tuple(map(term, terms)) for terms in old.alternatives))
        if isinstance(old, Variable):
            return old
        return dataclasses.replace(old, arguments=tuple(map(term, old.arguments)))

    if names and isinstance(statement, Rule):
        return statement.rebuilt(term, lambda element: with_terms(element, term))
    if isinstance(statement, Declaration) and statement.value:
        name = names.get(statement.name, statement.name)
        return statement._replace(name=name, value=term(statement.value), overrides=False)
    return statement


def with_given_constants(
    stage: str, sources: list[Source], given: Mapping[str, str]
) -> list[Source]:
    """Leaves one `#const` for each constant, with the value that the stage had."""
    given = {n: text for n, text in given.items() if any(own.mentions(n) for own in sources)}
    values = zip(given, Constants(sources, given, True).files, strict=True)
    text = "".join(f"#const {name} = {file.text} . [override]\n" for name, file in values)
    sources = [*sources, *[written(f"constants of {stage}", text)] * bool(text)]
    declared = [found for source in sources for found in source.declared("#const")]
    declared.sort(key=lambda found: found.overrides)
    winners = list({found.name: found for found in declared}.values())
    losers = [found for found in declared if found not in winners]
    return [
        dataclasses.replace(own, statements=[s for s in own.statements if s not in losers])
        for own in sources
    ]


def written(name: str, text: str, suffix: str = "", advice: str = "") -> Source:
    """Parses rules or views that kenflow has written."""
    return Source.parse_anew(Path(f"<{name}>{suffix}"), text.encode(), advice)


def words_in(statements: Sequence[Statement]) -> Iterator[int | str]:
    """Yields the names and the integers in them."""
    for statement in statements:
        if isinstance(statement, Declaration):
            yield statement.signature.name.lstrip("-") if statement.signature else statement.name
        values = filter(None, [getattr(statement, "value", None)])
        for term in statement.terms() if isinstance(statement, Rule) else subterms(values):
            if isinstance(term, Function):
                yield term.name.lstrip("-")
            elif isinstance(term, Constant) and (term.bare or isinstance(term.value, int)):
                yield term.value if isinstance(term.value, int) else str(term.value)
