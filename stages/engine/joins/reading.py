"""Reads a statement of clingo's syntax tree into the relational fragment, or says why it is not."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import clingo
from clingo import ast
from clingo.ast import ASTType, ComparisonOperator, Sign

from ....kernels.joins.join_plan import Operation
from ..core.names import HIDDEN, MARKERS, WIDE_INTEGER, Signature
from ..language.rewriting import Rewritten
from ..language.rules import Rules
from .syntax import (
    Aggregate,
    Atom,
    Body,
    Comparison,
    Computation,
    Element,
    Interval,
    Place,
    Plain,
    Quota,
    Rule,
    Symbol,
    Term,
    bound_by,
    variables_in,
)

SHOWN = "#show "
"""Before a predicate's name, it stands for the terms of that form which `#show` statements give."""

_BINARY = {
    "Plus": Operation.ADD,
    "Minus": Operation.SUBTRACT,
    "Multiplication": Operation.MULTIPLY,
    "Division": Operation.DIVIDE,
    "Modulo": Operation.REMAINDER,
    "Power": Operation.POWER,
    "And": Operation.AND,
    "Or": Operation.OR,
    "XOr": Operation.XOR,
}
_UNARY = {
    "Minus": Operation.NEGATE,
    "Negation": Operation.COMPLEMENT,
    "Absolute": Operation.ABSOLUTE,
}
# Each with whether its sides change places.
_COMPARISONS = {
    ComparisonOperator.Equal: (Operation.EQUAL, False),
    ComparisonOperator.NotEqual: (Operation.UNEQUAL, False),
    ComparisonOperator.LessThan: (Operation.LESS, False),
    ComparisonOperator.LessEqual: (Operation.AT_MOST, False),
    ComparisonOperator.GreaterThan: (Operation.LESS, True),
    ComparisonOperator.GreaterEqual: (Operation.AT_MOST, True),
}
_OPPOSITES = {
    Operation.EQUAL: Operation.UNEQUAL,
    Operation.UNEQUAL: Operation.EQUAL,
    Operation.LESS: Operation.AT_MOST,
    Operation.AT_MOST: Operation.LESS,
}
_FUNCTIONS: Any = {"Count": "count", "Sum": "sum", "SumPlus": "sum", "Min": "min", "Max": "max"}
_MODALITIES = {Signature(marker, 0): modality for modality, marker in MARKERS.items()}
# Choosing an order takes the cube of this.
_MOST_PARTS = 128
_UNBOUND = "a variable that only an equation or a pair of bounds can bind"
_FALSE = Comparison(Operation.EQUAL, 0, 1)


class OutsideError(Exception):
    """Says what the fragment lacks."""


class Reader:
    def __init__(self, rules: Rules) -> None:
        self.symbols: set[int | Symbol] = set()
        """The values that the codes must leave room for."""
        self._rules = rules
        self._numbers = itertools.count()
        self._helpers: list[Rule] = []
        self._body = Body()

    def read(self, statement: Any, file: Rewritten, place: Place) -> list[Rule]:
        """The statement has no pools."""
        self._file, self._place, self._helpers = file, place, []
        if statement.ast_type not in (ASTType.Rule, ASTType.ShowTerm):
            raise OutsideError(f"a {str(statement).split()[0].partition('(')[0]} statement")
        body = self._conjunction(statement.body)
        markers = [atom for atom in body.positive if atom.signature in _MODALITIES]
        self._body = body._replace(positive=tuple(a for a in body.positive if a not in markers))
        if statement.ast_type == ASTType.ShowTerm:
            head = self._atom(statement.term)
            rules = [Rule((head._replace(signature=shown_as(head.signature)),), self._body, place)]
        else:
            rules = list(self._rules_of(statement.head))
        modality = _MODALITIES[markers[0].signature] if markers else None
        found = []
        for rule in rules:
            in_head = variables_in(term for atom in rule.heads for term in atom.arguments)
            whole = _with_groups(rule.body, set() if rule.is_choice else in_head, self._body)
            if not bound_by(whole) >= whole.variables() | in_head:
                raise OutsideError(_UNBOUND)
            found.append(rule._replace(body=whole, modality=modality))
        return self._helpers + found

    def _rules_of(self, head: Any) -> Iterator[Rule]:
        kind, body, place = head.ast_type, self._body, self._place
        if kind == ASTType.Literal and head.atom.ast_type == ASTType.BooleanConstant:
            if bool(head.atom.value) == (head.sign == Sign.Negation):
                yield Rule((), body, place)
        elif kind == ASTType.Literal:
            atom = self._head_atom(head)
            yield Rule((atom,), self._body, place)
        elif kind == ASTType.Disjunction:
            if any(element.condition for element in head.elements):
                raise OutsideError("a condition in a disjunction")
            atoms = tuple(self._head_atom(element.literal) for element in head.elements)
            if self._body is not body:
                raise OutsideError("arithmetic or an interval in a disjunction")
            yield Rule(atoms, body, place)
        elif kind == ASTType.Aggregate:
            elements = []
            for element in head.elements:
                self._body = self._conjunction(element.condition)
                elements.append((self._head_atom(element.literal), self._body))
            self._body = body
            yield from (Rule((atom,), body.joined(own), place, True) for atom, own in elements)
            if head.left_guard or head.right_guard:
                yield Rule((), body, place, quota=self._quota(head, elements))
        else:
            raise OutsideError("an aggregate in the head")

    def _quota(self, head: Any, elements: Sequence[tuple[Atom, Body]]) -> Quota:
        lower, upper = [], []
        for guard, is_left in ((head.left_guard, True), (head.right_guard, False)):
            if guard is None:
                continue
            operation, swapped = _COMPARISONS[ComparisonOperator(guard.comparison)]
            if (
                not isinstance(bound := self._term(guard.term), int)
                or operation == Operation.UNEQUAL
            ):
                raise OutsideError("a choice whose bound is not a plain number")
            if operation == Operation.EQUAL or is_left != swapped:
                lower.append(bound + (operation == Operation.LESS))
            if operation == Operation.EQUAL or is_left == swapped:
                upper.append(bound - (operation == Operation.LESS))
        used = (own.variables() | variables_in(atom.arguments) for atom, own in elements)
        group = tuple(sorted(self._body.variables() & set[str]().union(*used)))
        return Quota(tuple(elements), max(lower, default=None), min(upper, default=None), group)

    def _head_atom(self, literal: Any) -> Atom:
        if literal.sign != Sign.NoSign or literal.atom.ast_type != ASTType.SymbolicAtom:
            raise OutsideError("a comparison or a negation in the head")
        return self._atom(literal.atom.symbol)

    def _conjunction(self, literals: Sequence[Any]) -> Body:
        around, self._body = self._body, Body()
        for literal in literals:
            self._literal(literal)
        body, self._body = self._body, around
        return body

    def _add(self, **parts: Any) -> None:
        self._body = self._body.joined(Body(**parts))
        if sum(map(len, self._body)) > _MOST_PARTS:
            raise OutsideError(f"over {_MOST_PARTS} literals and intervals")

    def _literal(self, literal: Any) -> None:
        if literal.ast_type != ASTType.Literal:
            raise OutsideError("a conditional literal")
        node, sign = literal.atom, literal.sign
        kind, negated = node.ast_type, sign == Sign.Negation
        if kind == ASTType.SymbolicAtom:
            atom = self._atom(node.symbol)
            if sign == Sign.NoSign:
                self._add(positive=(atom,))
            else:
                self._add(
                    **{"negative" if negated else "doubly_negative": (self._projected(atom),)}
                )
        elif kind == ASTType.BooleanConstant:
            self._add(comparisons=(_FALSE,) * (bool(node.value) == negated))
        elif kind == ASTType.Comparison:
            terms = [self._term(node.term), *(self._term(guard.term) for guard in node.guards)]
            links = zip(terms, node.guards, terms[1:], strict=False)
            self._compare(
                [(left, guard.comparison, right) for left, guard, right in links], negated
            )
        else:
            self._aggregate(node, negated)

    def _compare(self, links: Sequence[tuple[Term, int, Term]], negated: bool) -> None:
        if negated and len(links) != 1:
            raise OutsideError("`not` before several bounds, or none")
        for left, operator, right in links:
            operation, swapped = _COMPARISONS[ComparisonOperator(operator)]
            if negated:
                operation, swapped = _OPPOSITES[operation], not swapped
            sides = (right, left) if swapped else (left, right)
            self._add(comparisons=(Comparison(operation, *sides),))

    def _projected(self, atom: Atom) -> Atom:
        """Under `not`, `_` means that there is no such value at all."""
        kept = [one for one in atom.arguments if not (isinstance(one, str) and one[0] == "?")]
        if len(kept) == len(atom.arguments):
            return atom
        names = tuple(sorted(variables_in(kept)))
        some = Atom(Signature(f"{HIDDEN}any{next(self._numbers)}", len(names)), names)
        self._helpers.append(Rule((some,), Body((atom,)), self._place))
        return some

    def _aggregate(self, node: Any, negated: bool) -> None:
        is_set = node.ast_type == ASTType.Aggregate
        name = "Count" if is_set else ast.AggregateFunction(node.function).name
        elements, kinds = [], {}
        for element in node.elements:
            around, self._body = self._body, self._conjunction(element.condition)
            if is_set:
                atom = self._head_atom(element.literal)
                self._add(positive=(atom,))
                terms = (kinds.setdefault(atom.signature, len(kinds)), *atom.arguments)
                if any(isinstance(term, str) and term[0] == "?" for term in terms):
                    raise OutsideError("`_` in a counted atom")
            else:
                terms = tuple(map(self._plain, element.terms))
            if name != "Count" and not terms:
                raise OutsideError("an aggregate's element with no weight")
            if name == "SumPlus":
                self._add(comparisons=(Comparison(Operation.LESS, 0, terms[0]),))
            elements.append(Element(terms, self._body))
            self._body = around
        result = self._fresh()
        aggregate = Aggregate(_FUNCTIONS[name], result, (), tuple(elements), self._placed(node))
        self._add(aggregates=(aggregate,))
        links: list[tuple[Term, int, Term]] = []
        if guard := node.left_guard:
            links.append((self._term(guard.term), guard.comparison, result))
        if guard := node.right_guard:
            links.append((result, guard.comparison, self._term(guard.term)))
        self._compare(links, negated)

    def _atom(self, node: Any) -> Atom:
        signature = signature_of(node)
        if signature is None:
            raise OutsideError("a shown term that is no atom")
        while node.ast_type == ASTType.UnaryOperation:
            node = node.argument
        return Atom(signature, tuple(map(self._plain, node.arguments)))

    def _fresh(self, mark: str = "#") -> str:
        return f"{mark}{next(self._numbers)}"

    def _plain(self, node: Any) -> Plain:
        term = self._term(node)
        if not isinstance(term, Computation):
            return term
        if any(name[0] == "?" for name in variables_in([term])):
            raise OutsideError("arithmetic on `_`")
        name = self._fresh()
        self._add(comparisons=(Comparison(Operation.EQUAL, name, term),))
        return name

    def _placed(self, node: Any) -> Place:
        begin = node.location.begin
        return Place(self._file.source, self._file.offset_in_source(begin.line, begin.column))

    def _term(self, node: Any) -> Term:
        kind = node.ast_type
        if kind == ASTType.Variable:
            return self._fresh("?") if node.name == "_" else node.name
        if kind == ASTType.SymbolicTerm:
            return self.value(node.symbol)
        if kind == ASTType.Function:
            if node.name == WIDE_INTEGER:
                return self._wide(node.arguments[0].symbol)
            if node.arguments or not node.name:
                raise OutsideError("a compound term")
            return self.value(clingo.Function(node.name))
        if kind == ASTType.UnaryOperation:
            operation = _UNARY[ast.UnaryOperator(node.operator_type).name]
            operands = (self._term(node.argument),)
            if operation == Operation.NEGATE and isinstance(number := operands[0], int):
                return (
                    -number if number > -(2**63) else self._computation(operation, operands, node)
                )
            return self._computation(operation, operands, node)
        operands = self._term(node.left), self._term(node.right)
        if kind == ASTType.BinaryOperation:
            return self._computation(
                _BINARY[ast.BinaryOperator(node.operator_type).name], operands, node
            )
        # Adding nothing is how a bound is made to be a number.
        low, high = (
            end if isinstance(end, int) else self._computation(Operation.ADD, (end, 0), node)
            for end in operands
        )
        self._add(intervals=(Interval(name := self._fresh(), low, high),))
        return name

    def _computation(
        self, operation: Operation, operands: tuple[Term, ...], node: Any
    ) -> Computation:
        return Computation(operation, operands, self._placed(node), node)

    def _wide(self, digits: clingo.Symbol) -> int:
        self.symbols.add(number := int(digits.string))
        return number

    def value(self, symbol: clingo.Symbol, resolve: bool = True) -> int | Symbol:
        kind = symbol.type
        if kind == clingo.SymbolType.Number:
            return symbol.number
        if kind == clingo.SymbolType.String:
            found = Symbol("string", symbol.string)
        elif kind != clingo.SymbolType.Function:
            return Symbol("#inf" if kind == clingo.SymbolType.Infimum else "#sup")
        elif symbol.name == WIDE_INTEGER and symbol.positive:
            return self._wide(symbol.arguments[0])
        elif symbol.arguments or not symbol.name:
            raise OutsideError("a compound term")
        elif resolve and (defined := self._rules.constant(symbol.name)) is not None:
            return self.value(defined, resolve=False)
        else:
            found = Symbol("constant" if symbol.positive else "negated", symbol.name)
        self.symbols.add(found)
        return found


def shown_as(signature: Signature) -> Signature:
    return signature._replace(name=SHOWN + signature.name)


def signature_of(node: Any) -> Signature | None:
    """Of an atom or a term, if it has the form of an atom."""
    sign = ""
    while node.ast_type == ASTType.UnaryOperation and node.operator_type == ast.UnaryOperator.Minus:
        sign, node = "" if sign else "-", node.argument
    if node.ast_type != ASTType.Function or not node.name or node.name == WIDE_INTEGER:
        return None
    return Signature(sign + node.name, len(node.arguments))


def _with_groups(body: Body, in_head: set[str], without_condition: Body) -> Body:
    """Tells each aggregate which of its variables are the rule's."""
    if not body.aggregates:
        return body
    shared, grouped = without_condition.variables() | in_head, []
    for aggregate in body.aggregates:
        inside = set[str]().union(
            *(e.condition.variables() | variables_in(e.terms) for e in aggregate.elements)
        )
        grouped.append(aggregate._replace(group=tuple(sorted(inside & shared))))
        for terms, condition in aggregate.elements:
            if not bound_by(condition, shared) >= condition.variables() | variables_in(terms):
                raise OutsideError(_UNBOUND)
    return body._replace(aggregates=tuple(grouped))
