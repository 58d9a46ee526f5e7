"""Finds which kinds of value each argument of each predicate may hold.

The answer errs towards too many kinds. It only says which rules need exact arithmetic, and which
types the results have; `analysis/` is what refuses a wrong type.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ..core.names import Constant, Signature
from ..core.numbers import Kind, days_of
from ..core.table_facts import Facts
from ..language import arithmetic
from ..language.tree import (
    Aggregate,
    Comparison,
    Function,
    Literal,
    Operation,
    Part,
    Rule,
    Term,
    Variable,
    subterms,
    variables_in,
)
from ..language.values import gives_moment

Kinds = frozenset[str]
Variables = dict[str, Kinds]

NO_KINDS = Kinds()
INTEGER, DECIMAL, DATE, TIMESTAMP, TEXT = (
    Kinds([name]) for name in ("integer", "decimal", "date", "timestamp", "text")
)
DATED = Kinds(["dated"])
"""From a column of moments or from arithmetic, and so no mere string that looks like a date."""
MADE = Kinds(["made"])
"""A computed moment. Its code does not sort as its text does."""
BLANK, IRRATIONAL = Kinds(["blank"]), Kinds(["irrational"])
NUMBER, MOMENT, PENDING = INTEGER | DECIMAL, DATE | TIMESTAMP, BLANK | IRRATIONAL
UNORDERED = DECIMAL | MADE | PENDING
"""The kinds that the join kernels and clingo cannot put in order."""

_EXACT_SIGNS = (arithmetic.EXACT_QUOTIENT, arithmetic.EXACT_POWER, *arithmetic.FUNCTIONS)
_DECIMAL_SIGNS = (arithmetic.EXACT_QUOTIENT, *arithmetic.IRRATIONAL)


class KindFlow:
    """Applies the rules to kinds in place of values, until no argument gains one."""

    def __init__(self, given: Mapping[Signature, Sequence[Kinds]], rules: Sequence[Rule]) -> None:
        """`rules` are expanded, and `given` has the kinds of the tables and the plain facts."""
        self._held = {signature: list(kinds) for signature, kinds in given.items()}
        readers = defaultdict(list)
        for rule in rules:
            for literal in rule.literals():
                readers[literal.atom.signature].append(rule)
        pending = dict.fromkeys(rules)
        while pending:
            del pending[rule := next(iter(pending))]
            variables = self.variables(rule)
            for atom in (head.atom for head in rule.heads):
                before = self.at(atom.signature)
                new = (kinds_of(argument, variables) for argument in atom.arguments)
                after = [old | kinds for old, kinds in zip(before, new, strict=True)]
                if after != before:
                    self._held[atom.signature] = after
                    pending |= dict.fromkeys(readers[atom.signature])

    def at(self, signature: Signature) -> list[Kinds]:
        """Returns the kinds of each argument. Those of a compound term are those of its parts."""
        return self._held.get(signature) or [NO_KINDS] * signature.arity

    def variables(self, rule: Rule) -> Variables:
        """Returns the kinds of a rule's variables, the local ones too."""
        found = self._bound(rule.body, {})
        aggregates = (part for part in rule.body if isinstance(part, Aggregate))
        for element in (*rule.members, *(e for part in aggregates for e in part.elements)):
            counted = [element.consequence] if element.consequence else []
            found = self._bound([*element.condition, *counted], found)
        return found

    def _bound(self, parts: Sequence[Part], outer: Variables) -> Variables:
        """Adds the variables that these parts bind to those that are bound outside them."""
        positive = (part.atom for part in parts if isinstance(part, Literal) and not part.nots)
        arguments = [
            pair
            for atom in positive
            for pair in zip(atom.arguments, self.at(atom.signature), strict=True)
        ]
        binders = defaultdict(list)
        for term, kinds in arguments:
            for name in matched_variables(term):
                binders[name].append(kinds)
        # A variable takes its value from an argument that is never pending, if it has one.
        found = {
            name: _union([kinds for kinds in every if not kinds & PENDING] or every)
            for name, every in binders.items()
        }
        found |= outer
        while new := self._assigned(parts, found) or _solved_for(arguments, found):
            found |= new
        return found

    def _assigned(self, parts: Sequence[Part], bound: Variables) -> Variables:
        """Returns the variables that the first equation or aggregate which can assign binds."""
        for part in parts:
            if isinstance(part, Comparison) and not part.negated:
                links = zip(itertools.pairwise(part.terms), part.relations, strict=True)
                for pair, _ in (link for link in links if link[1] == "="):
                    for target, source in (pair, pair[::-1]):
                        free = variables_in(target) - bound.keys()
                        if free and variables_in(source) <= bound.keys():
                            return dict.fromkeys(free, kinds_of(source, bound))
            elif isinstance(part, Aggregate) and bound.keys() >= set(part.shared):
                equated = (term for relation, term in part.guards if relation == "=")
                if free := variables_in(*equated) - bound.keys():
                    return dict.fromkeys(free, self.of_total(part, bound))
        return {}

    def of_total(self, aggregate: Aggregate, bound: Variables) -> Kinds:
        weights = _union(
            kinds_of(terms[0], self._bound(condition, bound))
            for terms, condition, _ in aggregate.elements
            if terms and aggregate.function != "#count"
        )
        if aggregate.function in ("#min", "#max"):
            return weights
        return (DECIMAL if weights & (DECIMAL | TIMESTAMP) else INTEGER) | weights & PENDING


def matched_variables(term: Term) -> set[str]:
    """Returns the variables of an atom's argument that stand outside all arithmetic."""
    if isinstance(term, Function):
        return set().union(*map(matched_variables, term.arguments))
    return {term.name} if isinstance(term, Variable) else set()


def _solved_for(arguments: Iterable[tuple[Term, Kinds]], bound: Variables) -> Variables:
    """Returns the variables that only an argument such as `X + 1` binds."""
    return {name: kinds for term, kinds in arguments for name in variables_in(term) - bound.keys()}


def kinds_of(term: Term, variables: Variables) -> Kinds:
    if isinstance(term, Variable):
        return variables.get(term.name, NO_KINDS)
    if isinstance(term, Constant):
        return of_constant(term)
    assert isinstance(term, Function | Operation)
    operands = [kinds_of(argument, variables) for argument in term.arguments]
    every = _union(operands)
    if isinstance(term, Function):
        return every | TEXT
    if term.sign == ".." or not (term.sign in _EXACT_SIGNS or every & (MOMENT | UNORDERED)):
        return INTEGER | (every & TEXT if len(operands) == 1 else NO_KINDS)
    has_fractions = term.sign in _DECIMAL_SIGNS or every & (DECIMAL | TIMESTAMP)
    found = every & PENDING | (IRRATIONAL if _may_be_irrational(term) else NO_KINDS)
    options = ([True] * bool(kinds & MOMENT) + [False] * bool(kinds & NUMBER) for kinds in operands)
    for are_moments in itertools.product(*options):
        if gives_moment(term.sign, *are_moments):
            found |= DATED | MADE | (TIMESTAMP if has_fractions else DATE)
        else:
            found |= DECIMAL if has_fractions else INTEGER
    return found


def _may_be_irrational(operation: Operation) -> bool:
    match operation:
        case Operation(arithmetic.EXACT_POWER, (_, Constant(int(exponent)))):
            return abs(exponent) > arithmetic.MOST_PLAIN_EXPONENT
    return operation.sign in arithmetic.IRRATIONAL


def computes_exactly(term: Term, variables: Variables) -> bool:
    """Whether it has arithmetic that is not clingo's own on integers."""
    return any(
        inner.sign in _EXACT_SIGNS
        or any(kinds_of(side, variables) & (MOMENT | UNORDERED) for side in inner.arguments)
        for inner in subterms([term])
        if isinstance(inner, Operation) and inner.sign != ".."
    )


def of_constant(constant: Constant) -> Kinds:
    value = constant.value
    if not isinstance(value, str):
        return INTEGER if isinstance(value, int) and not constant.is_decimal else DECIMAL
    days = days_of(value)
    return TEXT if days is None else DATE if isinstance(days, int) else TIMESTAMP


def of_table(facts: Facts) -> list[Kinds]:
    found = [Kinds([terms.kind]) for terms in facts.arguments]
    found = [kinds | DATED if kinds & MOMENT else kinds for kinds in found]
    if facts.ranges:
        # An open end stands as a number past 64 bits, which is handled as a decimal is.
        found[-1] |= DECIMAL if facts.ranges.ends_suffice else BLANK
    if facts.ranges or facts.domain:
        found[-1] |= _union(map(of_constant, facts.domain)) - MOMENT
        found[-1] |= MADE if facts.ranges and found[-1] & MOMENT else NO_KINDS
    return found


def single(kinds: Kinds) -> Kind | None:
    """Returns the type of a result's column that holds these kinds, if one fits them all."""
    if kinds & TEXT or bool(kinds & NUMBER) == bool(kinds & MOMENT):
        return None
    if kinds & NUMBER:
        return "decimal" if kinds & DECIMAL else "integer"
    return "text" if not kinds & DATED else "timestamp" if kinds & TIMESTAMP else "date"


def _union(many: Iterable[Kinds]) -> Kinds:
    return NO_KINDS.union(*many)
