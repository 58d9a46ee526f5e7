"""Makes clingo stop where its 32-bit integers would wrap, or misread a wider one."""

import operator
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import clingo
from clingo import Symbol, SymbolType, ast
from clingo.ast import AggregateFunction, ASTType, BinaryOperator, ComparisonOperator

from ..engine.core.names import HIDDEN, WIDE_INTEGER
from ..engine.language.safety import is_safe
from .limits import CannotCheckError
from .statements import Node, global_variables, parse, split, variables_in, within

_GROWING = {
    BinaryOperator.Plus: "plus",
    BinaryOperator.Minus: "minus",
    BinaryOperator.Multiplication: "times",
    BinaryOperator.Power: "power",
}
_SOLVABLE = {ASTType.SymbolicAtom, ASTType.Comparison}
_MAY_GROW = re.compile(r"""[\w'")|]\s*[-+*]|#sum""")
_MAY_READ_A_NUMBER = re.compile(r"(?<!:)-|[+*/\\|<>&?^~]|\.\.|#sum|#min|#max")
_CONST = re.compile(r"\s*#const[^=]*=(.*)\.", re.DOTALL)
COMPUTED = f"{HIDDEN}computed"
# The one 32-bit integer whose negation is not.
_LEAST = -(2**31)


def _too_wide(what: str) -> CannotCheckError:
    return CannotCheckError(f"{what} is past clingo's 32 bits")


def guarded(text: str, inputs: str) -> str:
    """The same program, with its arithmetic done by `Checks`. `inputs` has its facts."""
    wide_inputs = any(mark in text or mark in inputs for mark in (WIDE_INTEGER, str(_LEAST)))
    statements = []
    # A constant's definition can call no function, so a hidden fact computes it again.
    terms = [found[1] for line, bare in split(text) if not bare and (found := _CONST.match(line))]
    text += "".join(f"{COMPUTED}({term})." for term in terms)
    for number, (statement, bare) in enumerate(split(text)):
        needed = bare and (_MAY_READ_A_NUMBER if wide_inputs else _MAY_GROW).search(bare)
        statements.append(_guarded(statement, number, wide_inputs) if needed else statement)
    return "\n".join(statements)


def _guarded(statement: str, number: int, wide_inputs: bool) -> str:
    node = parse(statement)
    # clingo binds X by solving `p(X+1)` or `1 < X < 5`, and cannot do that through a function.
    for spared in (set(), {ASTType.SymbolicAtom}, _SOLVABLE):
        changed = _Guard(number, global_variables(node), wide_inputs, spared)(node)
        if spared:
            body: Node = changed.body
            changed = changed.update(body=[*body, *_recomputations(node)])
        text = str(changed)
        if is_safe(text):
            if spared and wide_inputs:
                raise _too_wide(f"a value that could reach `{node}`")
            return text
    raise CannotCheckError(f"the arithmetic of `{node}` could wrap unseen")


def _recomputations(statement: Node) -> Iterator[Node]:
    """If solving a term for a variable wrapped, computing that term again overflows."""
    guard = _Guard(0, set(), False, set())
    for literal in statement.body:
        is_plain = literal.ast_type == ASTType.Literal and literal.atom.ast_type in _SOLVABLE
        for term in within(literal, ASTType.BinaryOperation) if is_plain else ():
            yield from parse(f":- {guard(term)} = {guard(term)}.").body


@dataclass
class _Guard(ast.Transformer):
    """Rewrites one statement, so that a function of `Checks` does each operation."""

    number: int
    """The statement's, which keeps its sums apart from those of others."""
    global_names: set[str]
    wide: bool
    spared: set[ASTType]

    def visit(self, node: Node, in_head: bool = False) -> Node:  # pyright: ignore[reportIncompatibleMethodOverride]
        kind = node.ast_type
        if kind == ASTType.Rule:
            body = self.visit_sequence(node.body)
            head = node.head
            return node.update(head=self.visit(head, head.ast_type == ASTType.Literal), body=body)
        if kind in self.spared and not in_head:
            return node
        if kind == ASTType.SymbolicAtom and node.symbol.ast_type == ASTType.UnaryOperation:
            atom = self.visit(node.symbol.argument, in_head)
            return node.update(symbol=node.symbol.update(argument=atom))
        node = node.update(**self.visit_children(node, in_head))
        if kind == ASTType.BinaryOperation and node.operator_type in map(int, _GROWING):
            name = _GROWING[BinaryOperator(node.operator_type)]
            return _call(name, node.left, node.right)
        if kind in (ASTType.BodyAggregate, ASTType.HeadAggregate):
            return self._aggregate(node)
        return self._with_narrow_operands(node) if self.wide else node

    def _aggregate(self, node: Node) -> Node:
        if node.function == AggregateFunction.Count:
            return node
        adds = node.function in (AggregateFunction.Sum, AggregateFunction.SumPlus)
        elements = []
        for element in node.elements:
            terms = list(element.terms)
            if terms:
                shared = sorted(variables_in(element) & self.global_names)
                group = [ast.Variable(node.location, name) for name in shared]
                number = ast.SymbolicTerm(node.location, clingo.Number(self.number))
                weighed = _call("weight", terms[0], number, *group)
                terms[0] = weighed if adds else _call("narrow", terms[0])
            elements.append(element.update(terms=terms))
        return node.update(elements=elements)

    def _with_narrow_operands(self, node: Node) -> Node:
        kind, equalities = node.ast_type, (ComparisonOperator.Equal, ComparisonOperator.NotEqual)
        if kind in (ASTType.BinaryOperation, ASTType.Interval):
            return node.update(left=_call("narrow", node.left), right=_call("narrow", node.right))
        if kind == ASTType.UnaryOperation and node.argument.ast_type != ASTType.Function:
            return node.update(argument=_call("narrow", node.argument))
        if kind == ASTType.Guard and node.comparison not in equalities:
            return node.update(term=_call("narrow", node.term))
        if kind == ASTType.Comparison and any(g.comparison not in equalities for g in node.guards):
            return node.update(term=_call("narrow", node.term))
        return node


def _call(name: str, *arguments: Node) -> Node:
    return ast.Function(arguments[0].location, name, list(arguments), True)


def _power(base: int, exponent: int) -> int | None:
    """As in clingo, where a negative exponent gives 0."""
    if exponent < 0:
        return 0 if base else None
    return base ** min(exponent, 32 + exponent % 2)


class Checks:
    """Holds the functions that a guarded program calls. An empty list means `undefined`."""

    def __init__(self) -> None:
        self._totals = Counter[tuple[Symbol, ...]]()
        self.plus = partial(self._apply, operator.add, "+")
        self.minus = partial(self._apply, operator.sub, "-")
        self.times = partial(self._apply, operator.mul, "*")
        self.power = partial(self._apply, _power, "**")

    def narrow(self, value: Symbol) -> Symbol:
        if value.match(WIDE_INTEGER, 1):
            raise _too_wide(value.arguments[0].string)
        if value.type == SymbolType.Number and value.number == _LEAST:
            raise _too_wide(f"the negation of {_LEAST}")
        return value

    def weight(self, value: Symbol, *group: Symbol) -> Symbol:
        if self.narrow(value).type == SymbolType.Number:
            self._totals[group] += abs(value.number)
            if self._totals[group] >= 2**31:
                raise _too_wide("what a #sum may add up")
        return value

    def _apply(
        self, compute: Callable[[int, int], int | None], sign: str, left: Symbol, right: Symbol
    ) -> list[Symbol]:
        if not left.type == right.type == SymbolType.Number:
            self.narrow(left), self.narrow(right)  # pyright: ignore[reportUnusedExpression]
            return []
        if (result := compute(left.number, right.number)) is None:
            return []
        if abs(result) >= 2**31:
            raise _too_wide(f"{left} {sign} {right}")
        return [clingo.Number(result)]
