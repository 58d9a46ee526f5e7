"""A program's statements, reduced to what says where values go and what is done with them."""

import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import clingo
from clingo import ast
from clingo.ast import ASTType, ComparisonOperator

from ..core.names import HIDDEN, MARKERS, WIDE_INTEGER, Signature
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


class Literal(NamedTuple):
    """An atom in a body or a condition."""

    atom: Compound
    positive: bool
    modality: str = ""
    """`k` or `m` inside braces."""
    element: int = 0
    """Which of its clause's aggregate elements and conditional literals holds it, if any."""
    implied: bool = False
    """Before the colon of a conditional literal, where it binds nothing."""


class Order(NamedTuple):
    """`low < high` or `low <= high`, or the negation, which draws the same line."""

    low: Term
    high: Term
    strict: bool


class Aggregate(NamedTuple):
    counts: bool
    """False for `#min` and `#max`, and for a choice without bounds."""
    in_head: bool
    equated: list[Term]
    tuples: dict[int, Compound]
    """By the numbers of its elements."""


@dataclass(eq=False)
class Clause:
    source: Source
    offset: int
    heads: list[Compound] = field(default_factory=list)
    literals: list[Literal] = field(default_factory=list)
    equal: list[tuple[Term, Term]] = field(default_factory=list)
    unequal: list[tuple[Term, Term]] = field(default_factory=list)
    ordered: list[Order] = field(default_factory=list)
    required: list[Order] = field(default_factory=list)
    """Those of the orders that must hold, as they stand, in every instance."""
    computed: list[Term] = field(default_factory=list)
    """Terms that must be numbers."""
    results: list[Arithmetic] = field(default_factory=list)
    extremes: list[Term] = field(default_factory=list)
    """The weights of `#min` and `#max`."""
    never: set[tuple[Term, Constant]] = field(default_factory=set)
    """Variables, and what a `!=` keeps them from holding."""
    aggregates: list[Aggregate] = field(default_factory=list)
    shown: list[Term] = field(default_factory=list)
    rivals: list[Compound] = field(default_factory=list)
    """Heads whose effect depends on what else holds, as those of a disjunction."""
    guesses: bool = False
    is_constraint: bool = False
    global_names: set[str] = field(default_factory=set)

    @property
    def positive(self) -> list[Compound]:
        return [literal.atom for literal in self.literals if literal.positive]

    @property
    def negative(self) -> list[Compound]:
        return [literal.atom for literal in self.literals if not literal.positive]

    def is_fixed(self, term: Term) -> bool:
        """Whether it has one value in each instance of the clause."""
        return isinstance(term, Constant) or (
            isinstance(term, Variable) and term.name in self.global_names
        )

    def message(self, text: str) -> str:
        return f"{self.source.place(self.offset)}: {text}"


def variables_in(term: Term) -> Iterator[Variable]:
    if isinstance(term, Variable):
        yield term
    elif not isinstance(term, Constant):
        for part in term.arguments if isinstance(term, Compound) else term.operands:
            yield from variables_in(part)


_READ: "weakref.WeakKeyDictionary[Rules, list[Clause]]" = weakref.WeakKeyDictionary()
_MODALITIES = {marker: modality for modality, marker in MARKERS.items()}


def read_clauses(rules: Rules) -> list[Clause]:
    if rules not in _READ:
        _READ[rules] = _read(rules)
    return _READ[rules]


def _read(rules: Rules) -> list[Clause]:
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
        self._modality = ""
        """Of the atom that was read last."""
        self._filters = True
        """Whether a comparison that is read now must hold for the rest to matter."""
        # Elements wait until every global variable has been seen.
        self._elements: list[Callable[[], object]] = []

    def read(self, statement: Any) -> bool:
        """False for a bridge's own rule: a bridge is read as the predicate that it stands for."""
        clause, kind = self.clause, statement.ast_type
        if kind == ASTType.Rule:
            head = statement.head
            clause.guesses = head.ast_type != ASTType.Literal
            self._part(head, in_head=True)
            clause.is_constraint = not clause.guesses and not clause.heads
        elif kind == ASTType.External:
            clause.heads.append(self._atom(statement.atom.symbol))
            clause.guesses = True
        elif kind == ASTType.ShowTerm:
            clause.shown.append(self._term(statement.term))
        else:  # an #edge, whose ends meet those of all others
            for node in (statement.node_u, statement.node_v):
                clause.heads.append(Compound(f"{HIDDEN}node", (self._term(node),)))
            clause.rivals += clause.heads
        if self._modality:
            return False
        for literal in statement.body:
            self._part(literal, in_head=False)
        for self._scope, read_element in enumerate(self._elements, 1):  # noqa: B020
            read_element()
        if clause.literals and (marked := _MODALITIES.get(clause.literals[-1].atom.name)):
            # The rule that stands for braces with a `_` inside.
            clause.literals = [one._replace(modality=marked) for one in clause.literals[:-1]]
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
            return _compound(node.name, tuple(map(self._term, node.arguments)))
        parts = [node.argument] if kind == ASTType.UnaryOperation else [node.left, node.right]
        operands = tuple(map(self._term, parts))
        if kind == ASTType.UnaryOperation and isinstance(operands[0], Compound):
            return Compound(f"-{operands[0].name}", operands[0].arguments)
        if kind == ASTType.UnaryOperation and node.operator_type == ast.UnaryOperator.Minus:
            match operands:
                case (Constant(int(number)),):
                    return Constant(-number)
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
            return _compound(symbol.name, tuple(self._symbol(s, False) for s in symbol.arguments))
        defined = self._rules.constant(str(symbol)) if resolve else None
        return Constant(str(symbol), bare=True) if defined is None else self._symbol(defined, False)

    def _atom(self, node: Any) -> Compound:
        if node.ast_type == ASTType.UnaryOperation:
            atom = self._atom(node.argument)
            return Compound(f"-{atom.name}", atom.arguments)
        name = self._rules.bridged.get(node.name) or node.name
        self._modality = "" if name == node.name else node.name[len(HIDDEN)]
        return Compound(name, tuple(map(self._term, node.arguments)))

    def _compare(self, left: Term, operator: int, right: Term, negated: bool = False) -> None:
        if operator in (ComparisonOperator.LessThan, ComparisonOperator.LessEqual):
            self.clause.ordered.append(Order(left, right, operator == ComparisonOperator.LessThan))
        elif operator in (ComparisonOperator.GreaterThan, ComparisonOperator.GreaterEqual):
            strict = operator == ComparisonOperator.GreaterThan
            self.clause.ordered.append(Order(right, left, strict))
        elif (operator == ComparisonOperator.Equal) != negated:
            self._equate(left, right)
        else:
            self.clause.unequal.append((left, right))
            # Inside a condition, the test guards only that element's own variables.
            self.clause.never |= {
                (term, other)
                for term, other in ((left, right), (right, left))
                if self._filters
                and isinstance(term, Variable)
                and isinstance(other, Constant)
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
            if in_head and sign == ast.Sign.NoSign:
                self.clause.heads.append(atom)
            else:
                positive, implied = sign == ast.Sign.NoSign, not self._filters
                self.clause.literals.append(
                    Literal(atom, positive, self._modality, self._scope, implied)
                )
            return atom
        if kind == ASTType.Comparison:
            left, negated = self._term(node.term), in_head != (sign == ast.Sign.Negation)
            filtered = self._filters
            # A negated chain fails at any one of its links.
            self._filters = filtered and not in_head and not (negated and len(node.guards) > 1)
            first = len(self.clause.ordered)
            for guard in node.guards:
                right = self._term(guard.term)
                self._compare(left, guard.comparison, right, negated)
                left = right
            if self._filters and not negated and not self._scope:
                self.clause.required += self.clause.ordered[first:]
            self._filters = filtered
        elif kind == ASTType.ConditionalLiteral and not node.condition:
            return self._part(node.literal, in_head)
        elif kind == ASTType.ConditionalLiteral:
            self._elements.append(lambda: self._conditional(node, in_head, binds=False))
        elif kind == ASTType.Disjunction:
            for element in node.elements:
                self._part(element, in_head)
            self._elements.append(lambda: self.clause.rivals.extend(self.clause.heads))
        elif kind != ASTType.BooleanConstant:
            self._aggregate(node, in_head)
        return None

    def _conditional(self, node: Any, in_head: bool, binds: bool) -> Compound | None:
        for literal in node.condition:
            self._part(literal, in_head=False)
        self._filters = binds
        atom = self._part(node.literal, in_head)
        self._filters = True
        return atom

    def _aggregate(self, node: Any, in_head: bool) -> None:
        clause = self.clause
        function = getattr(node, "function", ast.AggregateFunction.Count)
        extreme = function in (ast.AggregateFunction.Min, ast.AggregateFunction.Max)
        left, right = (
            guard and (guard.comparison, self._term(guard.term))
            for guard in (node.left_guard, node.right_guard)
        )
        # The elements' weights reach the aggregate's value through an atom that is made up here.
        weight = self._variable()
        name = f"{HIDDEN}{clause.source.path}:{clause.offset}{weight.name}"
        value = weight if extreme else Arithmetic("Count", ())
        if function != ast.AggregateFunction.Count:
            clause.literals.append(Literal(Compound(name, (weight,)), positive=True))
            if not extreme:
                value = Arithmetic("Sum", (weight,))
                clause.results.append(value)
        if left:
            self._compare(left[1], left[0], value)
        if right:
            self._compare(value, right[0], right[1])
        guards = [guard for guard in (left, right) if guard]
        equated = [term for operator, term in guards if operator == ComparisonOperator.Equal]
        aggregate = Aggregate(bool(guards) and not extreme, in_head, equated, {})
        clause.aggregates.append(aggregate)

        def read(element: Any) -> None:
            if node.ast_type == ASTType.Aggregate:
                atom = self._conditional(element, in_head, binds=not in_head)
                counted = Compound(name, (atom,) if atom else ())
            else:
                counted = Compound(name, tuple(map(self._term, element.terms)))
                if in_head:
                    self._conditional(element.condition, in_head, binds=False)
                else:
                    for literal in element.condition:
                        self._part(literal, in_head=False)
            if counted.arguments and function != ast.AggregateFunction.Count:
                clause.heads.append(Compound(name, counted.arguments[:1]))
                (clause.extremes if extreme else clause.computed).append(counted.arguments[0])
            aggregate.tuples[self._scope] = counted

        self._elements += [lambda element=element: read(element) for element in node.elements]


def _compound(name: str, arguments: tuple[Term, ...]) -> Term:
    match arguments:
        case (Constant(str(digits)),) if name == WIDE_INTEGER:
            return Constant(int(digits))
    return Compound(name, arguments)
