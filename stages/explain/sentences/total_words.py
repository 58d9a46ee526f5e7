"""Names an aggregate as it is written, as in `total income (where age is below 18)`."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...engine.core.names import PRIVATE, Constant
from ...engine.language.tree import (
    OPPOSITES,
    Aggregate,
    Comparison,
    Element,
    Function,
    Literal,
    Operation,
    Part,
    Rule,
    Term,
    Variable,
)
from ...engine.language.values import spell
from .claims import Statement
from .expressions import (
    ASKED,
    Cell,
    Expression,
    Hole,
    Named,
    Phrase,
    Value,
    is_asked,
    is_firm,
    is_identity,
)
from .expressions import Operation as Calculation
from .program import Program, constant_of
from .terms import Binding
from .words import Words, joined

_OPENINGS = {"#sum": "total", "#sum+": "total positive", "#min": "lowest", "#max": "highest"}
_MOST_DEPTH = 6


def total_words(words: Words, aggregate: Aggregate, shared: Binding) -> tuple[Phrase, bool]:
    """Also says whether the elements rest on rules that the name does not spell out."""
    is_mean = mean_of(words.program, aggregate) is not None
    if is_mean:
        (element,) = aggregate.elements
        excess: Any = element.terms[0]
        terms = (excess.arguments[0], *element.terms[1:])
        aggregate = aggregate._replace(elements=(element._replace(terms=terms),))
    bodies = [_Body(words, element.condition, shared) for element in aggregate.elements]
    pairs = zip(bodies, aggregate.elements, strict=True)
    names = [body.element(own.terms, aggregate.function in _OPENINGS) for body, own in pairs]
    linked = {name for body in bodies for name in body.linked}
    group = [own for name, own in shared.items() if name in linked and is_firm(own)]
    others = [own for own in group if not is_asked(own)]
    if len(others) < len(group):
        others = [own for own in others if is_identity(own) or isinstance(own, Calculation)]
    whose = joined(([Hole(own, is_quoted=False)] for own in others), ", ")
    what = ("of (", *joined(names, "; "), ")") if names[1:] else joined(names, "")
    opening = _OPENINGS.get(aggregate.function, "number" + " of" * (not names[1:]))
    phrase = (
        "average " if is_mean else f"{opening} ",
        *what,
        *([" for ", *whose] if others else ()),
    )
    return phrase, any(body.has_rules for body in bodies)


def mean_of(program: Program, aggregate: Aggregate) -> Value | None:
    """A query tests an average by adding up the excesses over a limit. Returns that limit."""
    match aggregate:
        case Aggregate(
            "#sum",
            (Element((Operation("-", (_, Constant() as limit)), *_), (Literal(atom), *_)),),
            ((_, Constant(0)),),
        ) if PRIVATE in atom.name:
            return constant_of(limit)
    return None


def member_of(words: Words, element: Element) -> tuple[str, str] | None:
    """Returns a variable of an element's tuple that is the key of a table, and that table."""
    tables = _Body(words, element.condition, {}).tables
    names = [term.name for term in element.terms if isinstance(term, Variable)]
    size_of, keys = words.program.tables.size_of, [(n, tables[n]) for n in names if n in tables]
    return max(keys, key=lambda key: size_of(key[1]), default=None)


class _Body:
    """Reads some conditions as they are written. A made-up predicate is read through its rules."""

    def __init__(self, words: Words, parts: Sequence[Part], given: Binding, depth: int = 0) -> None:
        self._words, self._parts, self._depth = words, parts, depth
        self._names: dict[str, Value] = dict(given)
        self._given = set(given)
        self.tables: dict[str, str] = {}
        """The table of each variable that holds a key."""
        self._said: list[Phrase] = []
        self.has_rules, self.linked = False, set[str]()
        for part in parts:
            if isinstance(part, Literal) and not part.nots:
                self._said += self._read(part)

    def _read(self, literal: Literal) -> list[Phrase]:
        """Names the literal's variables, and returns what else it asks."""
        program, atom = self._words.program, literal.atom
        self.linked |= {
            term.name for term in atom.arguments if isinstance(term, Variable)
        } & self._given
        if feed := program.tables.feeds.get(atom.signature):
            said, label = [], program.tables.label_of(feed.table)
            for term, column in zip(atom.arguments, feed.columns, strict=True):
                name = Named((column.name,), Cell(ASKED, column))
                if not isinstance(term, Variable):
                    said.append(self._words.statement(Statement(name, "=", self.value(term))))
                    continue
                self._names.setdefault(term.name, name)
                if column in label and self._words.table(feed.table):
                    self.tables.setdefault(term.name, feed.table)
            return said
        rules = program.rules.get(atom.signature, [])
        name = program.name_of(atom.signature)
        if not name and rules and self._depth < _MOST_DEPTH:
            ways = [
                joined(own, " and ")
                for rule, head in rules
                if (own := self._through(atom, rule, head.atom))
            ]
            return [("(", *joined(ways, " or "), ")")] if ways[1:] else ways
        self.has_rules |= bool(rules)
        new = [
            t.name for t in atom.arguments if isinstance(t, Variable) and t.name not in self._names
        ]
        self._names |= dict.fromkeys(new, Named((name or "value",), 0))
        constants = any(isinstance(term, Constant) for term in atom.arguments)
        shown = [
            own if isinstance(own := self.value(t), str | int) else None for t in atom.arguments
        ]
        said = (
            self._words.atom(atom.signature, tuple(shown)) if constants else (name or "matching",)
        )
        return [(f"&{literal.modality}{{", *said, "}") if literal.modality else said]

    def _through(self, atom: Function, rule: Rule, head: Function) -> list[Phrase]:
        pairs = [
            (inner.name, outer.name)
            for inner, outer in zip(head.arguments, atom.arguments, strict=True)
            if isinstance(inner, Variable) and isinstance(outer, Variable)
        ]
        given = {inner: self._names[outer] for inner, outer in pairs if outer in self._names}
        body = _Body(self._words, rule.body, given, self._depth + 1)
        conditions = body.conditions()
        for inner, outer in zip(head.arguments, atom.arguments, strict=True):
            if isinstance(outer, Variable):
                self._names.setdefault(outer.name, body.value(inner))
        self.tables |= {outer: body.tables[own] for own, outer in pairs if own in body.tables}
        self.has_rules |= body.has_rules
        return conditions

    def value(self, term: Term) -> Value:
        if isinstance(term, Constant):
            return constant_of(term)
        if isinstance(term, Operation):
            return Calculation(term.sign, *map(self.value, term.arguments))
        found = self._names.get(term.name) if isinstance(term, Variable) else None
        return Named((spell(term),), 0) if found is None else found

    def conditions(self) -> list[Phrase]:
        return list(
            dict.fromkeys([*self._said, *(own for p in self._parts for own in self._tested(p))])
        )

    def _tested(self, part: Part) -> Iterator[Phrase]:
        if isinstance(part, Literal) and part.nots:
            said = self._read(part) or [
                (self._words.program.name_of(part.atom.signature) or "matching",)
            ]
            phrase = joined(said, " and ")
            yield ("not (", *phrase, ")") if part.nots == 1 else phrase
        elif isinstance(part, Aggregate):
            phrase, _ = total_words(self._words, part, {})
            mean: Any = mean_of(self._words.program, part)
            for relation, term in part.guards:
                term = term if mean is None else Constant(mean)
                yield from self._compared(Named(phrase, 0), relation, term, part.nots == 1)
        elif isinstance(part, Comparison) and part.relations:
            left, right = part.terms[:2]
            names = {term.name for term in part.terms if isinstance(term, Variable)}
            is_join = part.relations == ("=",) and len(names & self._names.keys()) == 2
            if is_join and names & {*self._given, *self.tables}:
                self.linked |= names & self._given
                return
            if isinstance(left, Variable) and left.name not in self._names:
                left, right = right, left
            yield from self._compared(self.value(left), part.relations[0], right, part.negated)

    def _compared(
        self, left: Value, relation: str, term: Term, is_denied: bool
    ) -> Iterator[Phrase]:
        if isinstance(term, Variable) and term.name not in self._names and relation == "=":
            self._names[term.name] = left
            return
        right = self.value(term)
        if relation in "!=" and self._words.of(left) == self._words.of(right):
            right = Named(("the same",), 0)
        if isinstance(left, Expression) or isinstance(right, Expression):
            yield self._words.statement(
                Statement(left, OPPOSITES[relation] if is_denied else relation, right)
            )

    def element(self, terms: Sequence[Term], has_weight: bool) -> Phrase:
        """Says what is counted or added up, with its conditions."""
        conditions, words = self.conditions(), self._words
        own = [t for t in terms if isinstance(t, Variable) and t.name not in self._given]
        weight = self.value(terms[0]) if terms and has_weight else 1
        if isinstance(weight, Expression):
            name = words.of(weight, nested=True)
        elif not own:
            return (*words.of(weight), " if " * bool(conditions), *joined(conditions, " and "))
        elif table := next((self.tables[t.name] for t in own if t.name in self.tables), None):
            name = (f"{words.table(table)} rows",)
        else:
            name = joined(dict.fromkeys(words.of(self.value(term)) for term in own), ", ")
            name = name if name in conditions else (*name, " values")
        where = joined((phrase for phrase in conditions if phrase != name), " and ")
        each = (*words.of(weight), " for each of the ") if has_weight and own else ()
        name = name if isinstance(weight, Expression) else (*each, *name)
        return (*name, " (where ", *where, ")") if where else name
