"""A program's statements, reduced to what says where values go and what is done with them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import clingo
from clingo import ast
from clingo.ast import ASTType, ComparisonOperator

from .names import HIDDEN, Signature
from .rules import Rules
from .source import Source


@dataclass(frozen=True)
class Variable:
    name: str


@dataclass(frozen=True)
class Constant:
    value: int | str
    bare: bool = False
    """Written without quotes."""


@dataclass(frozen=True)
class Compound:
    """An atom, a function term or a tuple."""

    name: str
    arguments: tuple["Term", ...]

    @property
    def signature(self) -> Signature:
        return Signature(self.name, len(self.arguments))


@dataclass(frozen=True)
class Arithmetic:
    operator: str
    """As clingo's syntax tree names it, or `Sum` or `Count` for an aggregate's value."""
    operands: tuple["Term", ...]


MISSING = Constant("missing", bare=True)

Term = Variable | Constant | Compound | Arithmetic


@dataclass
class Clause:
    source: Source
    offset: int
    heads: list[Compound] = field(default_factory=list)
    positive: list[Compound] = field(default_factory=list)
    negative: list[Compound] = field(default_factory=list)
    equal: list[tuple[Term, Term]] = field(default_factory=list)
    unequal: list[tuple[Term, Term]] = field(default_factory=list)
    ordered: list[tuple[Term, Term]] = field(default_factory=list)
    computed: list[Term] = field(default_factory=list)
    """Terms that must be numbers."""
    results: list[Arithmetic] = field(default_factory=list)
    never_missing: set[Term] = field(default_factory=set)
    counted: list[tuple[Compound, list[Compound]]] = field(default_factory=list)
    """Each aggregate element's tuple, and the positive atoms of its condition."""
    global_names: set[str] = field(default_factory=set)


def variables_in(term: Term) -> Iterator[Variable]:
    if isinstance(term, Variable):
        yield term
    elif not isinstance(term, Constant):
        for part in term.arguments if isinstance(term, Compound) else term.operands:
            yield from variables_in(part)


def read_clauses(rules: Rules) -> list[Clause]:
    clauses = []
    for file in rules.rewritten:
        statements: list[Any] = []
        ast.parse_string(file.text, statements.append, logger=lambda _code, _message: None)
        for statement in statements:
            if statement.ast_type not in (
                ASTType.Rule,
                ASTType.ShowTerm,
                ASTType.External,
                ASTType.Edge,
            ):
                continue
            begin = statement.location.begin
            offset = file.offset_in_source(begin.line, begin.column)
            for instance in statement.unpool():
                reader = _Reader(Clause(file.source, offset), rules)
                if reader.read(instance):
                    clauses.append(reader.clause)
    return clauses


class _Reader:
    def __init__(self, clause: Clause, rules: Rules) -> None:
        self.clause = clause
        self._rules = rules
        self._scope = 0
        self._fresh = 0
        self._is_bridge = False
        # Elements wait until every global variable has been seen.
        self._elements: list[Callable[[], object]] = []

    def read(self, statement: Any) -> bool:
        """False for a bridge's own rule: a bridge is read as the predicate that it stands for."""
        if statement.ast_type == ASTType.Rule:
            self._part(statement.head, in_head=True)
        elif statement.ast_type == ASTType.External:
            self.clause.heads.append(self._atom(statement.atom.symbol))
        elif statement.ast_type == ASTType.ShowTerm:
            self._term(statement.term)
        if self._is_bridge:
            return False
        for literal in statement.body:
            self._part(literal, in_head=False)
        for self._scope, read_element in enumerate(self._elements, 1):  # noqa: B020
            read_element()
        return True

    def _variable(self) -> Variable:
        self._fresh += 1
        return Variable(f"#{self._fresh}")

    def _term(self, node: Any) -> Term:
        kind = node.ast_type
        if kind == ASTType.Variable:
            if node.name == "_":
                return self._variable()
            if not self._scope:
                self.clause.global_names.add(node.name)
            is_global = node.name in self.clause.global_names
            return Variable(node.name if is_global else f"{node.name}#{self._scope}")
        if kind == ASTType.SymbolicTerm:
            return self._symbol(node.symbol)
        if kind == ASTType.Function:
            return Compound(node.name, tuple(map(self._term, node.arguments)))
        parts = [node.argument] if kind == ASTType.UnaryOperation else [node.left, node.right]
        operands = tuple(map(self._term, parts))
        if kind == ASTType.UnaryOperation and isinstance(operands[0], Compound):
            return Compound(f"-{operands[0].name}", operands[0].arguments)
        self.clause.computed += operands
        if kind == ASTType.Interval:
            return Arithmetic("Interval", operands)
        operators = ast.UnaryOperator if kind == ASTType.UnaryOperation else ast.BinaryOperator
        self.clause.results.append(Arithmetic(operators(node.operator_type).name, operands))
        return self.clause.results[-1]

    def _symbol(self, symbol: clingo.Symbol, resolve: bool = True) -> Term:
        if symbol.type == clingo.SymbolType.Number:
            return Constant(symbol.number)
        if symbol.type == clingo.SymbolType.String:
            return Constant(symbol.string)
        if symbol.type == clingo.SymbolType.Function and symbol.arguments:
            return Compound(symbol.name, tuple(self._symbol(s, False) for s in symbol.arguments))
        defined = self._rules.constant(str(symbol)) if resolve else None
        return Constant(str(symbol), bare=True) if defined is None else self._symbol(defined, False)

    def _atom(self, node: Any) -> Compound:
        if node.ast_type == ASTType.UnaryOperation:
            atom = self._atom(node.argument)
            return Compound(f"-{atom.name}", atom.arguments)
        self._is_bridge = node.name in self._rules.bridged
        name = self._rules.bridged[node.name] if self._is_bridge else node.name
        return Compound(name, tuple(map(self._term, node.arguments)))

    def _compare(self, left: Term, operator: int, right: Term, negated: bool = False) -> None:
        if operator not in (ComparisonOperator.Equal, ComparisonOperator.NotEqual):
            self.clause.ordered.append((left, right))
        elif (operator == ComparisonOperator.Equal) != negated:
            self._equate(left, right)
        else:
            self.clause.unequal.append((left, right))
            # Inside a condition, the test guards only that element's own variables.
            self.clause.never_missing |= {
                term
                for term in (left, right)
                if MISSING in (left, right)
                and isinstance(term, Variable)
                and not (self._scope and term.name in self.clause.global_names)
            }

    def _equate(self, left: Term, right: Term) -> None:
        if isinstance(left, Compound) and isinstance(right, Compound):
            for pair in zip(left.arguments, right.arguments, strict=False):
                self._equate(*pair)
        else:
            self.clause.equal.append((left, right))

    def _part(self, node: Any, in_head: bool, sign: int = ast.Sign.NoSign) -> Compound | None:
        """Returns the atom, where the node is one."""
        kind = node.ast_type
        if kind == ASTType.Literal:
            return self._part(node.atom, in_head, node.sign)
        if kind == ASTType.SymbolicAtom:
            atom = self._atom(node.symbol)
            plain = self.clause.heads if in_head else self.clause.positive
            (plain if sign == ast.Sign.NoSign else self.clause.negative).append(atom)
            return atom
        if kind == ASTType.Comparison:
            left = self._term(node.term)
            for guard in node.guards:
                right = self._term(guard.term)
                self._compare(left, guard.comparison, right, in_head or sign == ast.Sign.Negation)
                left = right
        elif kind == ASTType.ConditionalLiteral and not node.condition:
            return self._part(node.literal, in_head)
        elif kind == ASTType.ConditionalLiteral:
            self._elements.append(lambda: self._conditional(node, in_head))
        elif kind == ASTType.Disjunction:
            for element in node.elements:
                self._part(element, in_head)
        elif kind != ASTType.BooleanConstant:
            self._aggregate(node, in_head)
        return None

    def _conditional(self, node: Any, in_head: bool) -> Compound | None:
        for literal in node.condition:
            self._part(literal, in_head=False)
        return self._part(node.literal, in_head)

    def _aggregate(self, node: Any, in_head: bool) -> None:
        function = getattr(node, "function", ast.AggregateFunction.Count)
        extreme = function in (ast.AggregateFunction.Min, ast.AggregateFunction.Max)
        guards = [guard for guard in (node.left_guard, node.right_guard) if guard is not None]
        bounds = [(guard.comparison, self._term(guard.term)) for guard in guards]
        # The elements' weights reach the aggregate's value through an atom that is made up here.
        weight = self._variable()
        name = f"{HIDDEN}{self.clause.source.path}:{self.clause.offset}{weight.name}"
        value = weight if extreme else Arithmetic("Count", ())
        if function != ast.AggregateFunction.Count:
            self.clause.positive.append(Compound(name, (weight,)))
            if not extreme:
                value = Arithmetic("Sum", (weight,))
                self.clause.results.append(value)
        for operator, bound in bounds:
            self._compare(value, operator, bound)

        def read(element: Any) -> None:
            before = len(self.clause.positive)
            if node.ast_type == ASTType.Aggregate:
                atom = self._conditional(element, in_head)
                counted = Compound(name + atom.name, atom.arguments) if atom else Compound(name, ())
            else:
                counted = Compound(name, tuple(map(self._term, element.terms)))
                if in_head:
                    self._conditional(element.condition, in_head)
                else:
                    for literal in element.condition:
                        self._part(literal, in_head=False)
            if counted.arguments and function != ast.AggregateFunction.Count:
                first = counted.arguments[0]
                self.clause.heads.append(Compound(name, (first,)))
                if extreme:
                    self.clause.ordered.append((first, first))
                else:
                    self.clause.computed.append(first)
            if bounds:
                self.clause.counted.append((counted, self.clause.positive[before:]))

        self._elements += [lambda element=element: read(element) for element in node.elements]
