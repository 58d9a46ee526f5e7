"""Reads a program's statements, which a run has accepted, into rules."""

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import clingo
from clingo import ast
from clingo.ast import ASTType

from ..engine.core.names import HIDDEN, IDENTIFIER, WIDE_INTEGER, integer_term
from ..engine.language.source import Source
from ..engine.language.subjective import SubjectiveLiteral, statement_spans, subjective_statements
from ..engine.language.xlog.checks import symbol_definitions
from .rules import (
    SHOWN,
    Aggregate,
    CannotExplainError,
    Comparison,
    Element,
    Head,
    Literal,
    Origin,
    Part,
    Projection,
    Range,
    Rule,
    variables_of,
)
from .terms import (
    MIRRORED,
    Function,
    Operation,
    Term,
    UndefinedError,
    Variable,
    evaluate,
    opposite,
    variables_in,
)
from .value_text import read_value

# In the order of clingo's enumerations.
_RELATIONS = (">", "<", "<=", ">=", "!=", "=")
_UNARY = ("-", "~", "|")
_BINARY = ("^", "?", "&", "+", "-", "*", "/", "\\", "**")
_FUNCTIONS = ("#count", "#sum", "#sum+", "#min", "#max")

_BRACES, _EDGE, _PATH = f"{HIDDEN}braces", f"{HIDDEN}edge", f"{HIDDEN}path"
_NO_CYCLE = (
    f"{_PATH}(X,Y) :- {_EDGE}(X,Y). {_PATH}(X,Z) :- {_EDGE}(X,Y), {_PATH}(Y,Z). :- {_PATH}(X,X)."
)
_PLAIN_ATOM = re.compile(rf'-?{IDENTIFIER}(?:\([-\w\s,"]*\))?')
_PLAIN_FACT = re.compile(rf"{_PLAIN_ATOM.pattern}(?:\s*[,;|]\s*{_PLAIN_ATOM.pattern})*\s*\.")
_STRING_OR_LONG_NUMBER = re.compile(
    r""""(?:[^"\\]|\\.)*"|(?<![\w'])([1-9][0-9]{9,}|0[xob][0-9a-fA-F]{8,})"""
)
_WITHOUT_RULES = re.compile(r"#(?:const|defined|heuristic|include|program|project)\b")


def read_rules(
    sources: Sequence[Source], constants: Mapping[str, str], over_tables: bool
) -> tuple[list[Rule], "Reader"]:
    reader = Reader(_definitions(sources, constants, over_tables))
    rules = [rule for source in sources for rule in reader.rules(source)]
    if edges := [rule for rule in rules if rule.heads and rule.heads[0].atom.name == _EDGE]:
        rules += reader.statements(_NO_CYCLE, edges[0].origin, ())
    return rules, reader


def _kept_wide(found: re.Match[str]) -> str:
    """clingo would wrap it. A sign stays outside, as an operation."""
    return integer_term(int(found[1], 0)) if found[1] else found[0]


def _parsed(text: str) -> list[Any]:
    nodes: list[Any] = []
    text = _STRING_OR_LONG_NUMBER.sub(_kept_wide, text)
    ast.parse_string(text, nodes.append, logger=lambda _code, _message: None)
    return nodes[1:]


def _definitions(
    sources: Sequence[Source], constants: Mapping[str, str], over_tables: bool
) -> dict[str, Any]:
    written = [
        source.code[slice(*span)]
        for source in sources
        if "#const" in source.skeleton
        for span in statement_spans(source.skeleton)
        if source.skeleton[slice(*span)].lstrip().startswith("#const")
    ]
    nodes = _parsed("".join(written) + symbol_definitions(sources, over_tables))
    nodes.sort(key=lambda node: not node.is_default)
    nodes += _parsed("".join(f"#const {name}={text}." for name, text in constants.items()))
    return {node.name: node.value for node in nodes}


class Reader:
    def __init__(self, definitions: Mapping[str, Any]) -> None:
        self._definitions = definitions
        self._numbers = itertools.count()
        self._origin: Origin | None = None
        self._braced: Sequence[tuple[str, SubjectiveLiteral]] = ()
        self._global: set[str] = set()
        self._scope = ""
        self._ranges: list[Part] = []
        self._added: list[Rule] = []

    def rules(self, source: Source) -> Iterator[Rule]:
        subjective = {one.span[1]: one.literals for one in subjective_statements(source)}
        for first, end in statement_spans(source.skeleton):
            skeleton = source.skeleton[first:end].lstrip()
            origin = Origin(source, (start := end - len(skeleton), end))
            # Visiting clingo's syntax tree is slow, and a large file is mostly plain facts.
            is_plain = _PLAIN_FACT.fullmatch(skeleton)
            spans = _PLAIN_ATOM.finditer(source.skeleton, start, end) if is_plain else ()
            values = [read_value(source.code[slice(*found.span())]) for found in spans]
            atoms = [value for value in values if isinstance(value, tuple)]
            if is_plain and atoms == values:
                heads = (Function(name, tuple(map(self.resolved, rest))) for name, *rest in atoms)
                yield Rule(map(Head, heads), (), origin)
            elif not _WITHOUT_RULES.match(skeleton):
                pieces, braced = [], []
                for literal in subjective.get(end, ()):
                    atom = source.code[literal.atom_start : literal.span[1] - 1]
                    pieces += [source.code[start : literal.span[0]], f" {_BRACES}"]
                    pieces.append(f"({len(braced)},{atom})")
                    opening = " ".join(source.code[literal.span[0] : literal.atom_start].split())
                    braced.append((opening + " " * (opening[-1] not in "{~"), literal))
                    start = literal.span[1]
                yield from self.statements("".join(pieces) + source.code[start:end], origin, braced)

    def resolved(self, value: Any) -> Any:
        """With what `#const` defines in place of its names."""
        if not isinstance(value, tuple):
            return value
        written, *arguments = value
        if arguments:
            return (written, *map(self.resolved, arguments))
        if (name := written.removeprefix("-")) not in self._definitions:
            return value
        defined = self._term(self._definitions[name])
        return defined if name == written else _folded(Operation("-", (defined,)))

    def statements(
        self, text: str, origin: Origin | None, braced: Sequence[tuple[str, SubjectiveLiteral]]
    ) -> Iterator[Rule]:
        self._origin, self._braced = origin, braced
        for parsed in _parsed(text):
            if parsed.ast_type != ASTType.ShowSignature:
                for statement in parsed.unpool() if ";" in text else [parsed]:
                    self._global, self._ranges, self._added = set(), [], []
                    yield from self._statement(statement)
                    yield from self._added

    def _statement(self, node: Any) -> Iterator[Rule]:
        """Elements are read last, once all the rule's own variables have been seen."""
        heads: list[Head] = []
        plain: list[Part] = []
        kind, is_choice, head = node.ast_type, False, None
        if kind == ASTType.ShowTerm:
            heads.append(Head(Function(SHOWN, (self._term(node.term),))))
        elif kind == ASTType.Edge:
            heads.append(Head(Function(_EDGE, (self._term(node.node_u), self._term(node.node_v)))))
        elif kind == ASTType.External:
            if (value := self._term(node.external_type)) not in (("true",), ("free",)):
                return
            heads, is_choice = [Head(self._atom(node.atom.symbol))], value == ("free",)
        else:
            head = node.head
        is_aggregate = head is not None and hasattr(head, "left_guard")
        members = [] if head is None or is_aggregate else getattr(head, "elements", [head])
        conditional = [one for one in members if getattr(one, "condition", None)]
        for member in (one for one in members if not getattr(one, "condition", None)):
            part = self._literal(getattr(member, "literal", member))
            if isinstance(part, Literal) and not part.nots:
                heads.append(Head(part.atom))
            elif isinstance(part, Literal):
                plain.append(part._replace(nots=3 - part.nots))
            elif part.terms or not part.negated:
                plain.append(part._replace(negated=not part.negated))
        guards = self._guards(head) if is_aggregate else ()
        body = [*self._body(node.body), *plain]
        if is_aggregate:
            yield from self._choices(head, guards, body)
            return
        for member in conditional:
            element = self._element((), member.condition, member.literal)
            if not isinstance(part := element.consequence, Literal) or part.nots:
                raise self._refusal("a condition on something other than an atom in a disjunction")
            heads.append(Head(part.atom, element.condition))
        yield Rule(heads, body, self._origin, is_choice)

    def _refusal(self, what: str) -> CannotExplainError:
        place = "{}:{}".format(*self._origin.place()) if self._origin else "a rule"
        return CannotExplainError(f"{place} has {what}")

    def _body(self, nodes: Any) -> list[Part]:
        parts: list[list[Part]] = []
        later = []
        for node in nodes:
            if node.ast_type == ASTType.ConditionalLiteral:
                later.append((len(parts), node, None))
                parts.append([])
            elif hasattr(node.atom, "left_guard"):
                later.append((len(parts), node, self._guards(node.atom)))
                parts.append([])
            else:
                parts.append(_chained(self._literal(node)))
        for position, node, guards in later:
            if guards is None:
                element = self._element((), node.condition, node.literal)
                parts[position] = [self._aggregate("", [element], ())]
            else:
                counted = self._counting(node.atom, self._elements(node.atom), guards)
                parts[position] = [counted._replace(nots=int(node.sign))]
        return [*itertools.chain.from_iterable(parts), *self._ranges]

    def _choices(self, head: Any, guards: Any, body: list[Part]) -> Iterator[Rule]:
        elements = self._elements(head)
        for element in elements:
            if isinstance(part := element.consequence, Literal) and not part.nots:
                yield Rule([Head(part.atom)], [*body, *element.condition], self._origin, True)
        if guards:
            bounds = self._counting(head, elements, guards)._replace(nots=1)
            yield Rule((), [*body, bounds], self._origin)

    def _elements(self, node: Any) -> list[Element]:
        if node.ast_type == ASTType.Aggregate:
            return [self._element((), one.condition, one.literal) for one in node.elements]
        if node.ast_type == ASTType.BodyAggregate:
            return [self._element(one.terms, one.condition, None) for one in node.elements]
        return [
            self._element(one.terms, one.condition.condition, one.condition.literal)
            for one in node.elements
        ]

    def _element(self, terms: Any, condition: Any, literal: Any) -> Element:
        outer, self._ranges, self._scope = self._ranges, [], f"#{next(self._numbers)}"
        read = tuple(map(self._term, terms))
        parts = [part for node in condition for part in _chained(self._literal(node))]
        consequence = None if literal is None else self._literal(literal)
        element = Element(read, (*parts, *self._ranges), consequence)
        self._ranges, self._scope = outer, ""
        return element

    def _counting(self, node: Any, elements: Sequence[Element], guards: Any) -> Aggregate:
        of_atoms, counted = node.ast_type == ASTType.Aggregate, []
        for number, (terms, condition, last) in enumerate(elements):
            if of_atoms and isinstance(last, Literal):
                terms = (last.nots, last.atom)
            elif of_atoms and last is not None:
                terms = (number, *map(Variable, sorted(variables_of(last))))
            counted.append(Element(terms, (*([] if last is None else [last]), *condition)))
        function = "#count" if of_atoms else _FUNCTIONS[node.function]
        return self._aggregate(function, counted, guards)._replace(of_atoms=of_atoms)

    def _aggregate(self, function: str, elements: Sequence[Element], guards: Any) -> Aggregate:
        names = set()
        for terms, condition, consequence in elements:
            parts = (*condition, *([] if consequence is None else [consequence]))
            names |= variables_in(*terms).union(*map(variables_of, parts))
        return Aggregate(function, tuple(elements), guards, 0, tuple(sorted(names & self._global)))

    def _guards(self, node: Any) -> tuple[tuple[str, Term], ...]:
        left, right = node.left_guard, node.right_guard
        guards = [(MIRRORED[_RELATIONS[left.comparison]], self._term(left.term))] if left else []
        guards += [(_RELATIONS[right.comparison], self._term(right.term))] if right else []
        return tuple(guards)

    def _literal(self, node: Any) -> Literal | Comparison:
        inner, nots = node.atom, int(node.sign)
        if inner.ast_type == ASTType.BooleanConstant:
            return Comparison((), (), bool(inner.value) == (nots == 1))
        if inner.ast_type == ASTType.Comparison:
            terms = (self._term(inner.term), *(self._term(one.term) for one in inner.guards))
            relations = tuple(_RELATIONS[one.comparison] for one in inner.guards)
            return Comparison(terms, relations, nots == 1)
        if getattr(inner.symbol, "name", "") != _BRACES:
            atom = self._atom(inner.symbol)
            return (
                self._projected(Literal(atom, nots), "not " * nots, "") if nots else Literal(atom)
            )
        number, written = inner.symbol.arguments
        opening, braced = self._braced[number.symbol.number]
        nots = 1 if braced.negated else 0 if braced.binds else 2
        return self._projected(Literal(self._atom(written), nots, braced.modality), opening, "}")

    def _projected(self, literal: Literal, before: str, after: str) -> Literal:
        """An atom with `_` in it gives way to one that holds if any of its instances does."""
        atom, names = literal.atom, variables_in(literal.atom)
        kept = sorted(name for name in names if not name.startswith("_#"))
        if len(kept) < len(names):
            name = Projection(f"{HIDDEN}some{next(self._numbers)}")
            name.pattern, name.variables = atom, kept
            atom = Function(name, tuple(map(Variable, kept)))
            self._added.append(Rule([Head(atom)], [Literal(literal.atom)], self._origin))
        return literal._replace(atom=atom, written=(before, literal.atom, after))

    def _atom(self, node: Any) -> Function:
        if node.ast_type == ASTType.UnaryOperation:
            atom = self._atom(node.argument)
            return Function(opposite(atom.name), atom.arguments)
        if node.ast_type == ASTType.SymbolicTerm:
            return Function(node.symbol.name, ())
        return Function(node.name, tuple(map(self._term, node.arguments)))

    def _term(self, node: Any) -> Term:
        kind = node.ast_type
        if kind == ASTType.Variable:
            if (name := node.name) == "_":
                return Variable(f"_#{next(self._numbers)}")
            if not self._scope:
                self._global.add(name)
            return Variable(name if name in self._global else name + self._scope)
        if kind == ASTType.SymbolicTerm:
            symbol = node.symbol
            if symbol.type == clingo.SymbolType.Number:
                return symbol.number
            return self.resolved(read_value(str(symbol)) or "")
        if kind == ASTType.Function and node.name == WIDE_INTEGER:
            return int(node.arguments[0].symbol.string)
        if kind == ASTType.Function:
            arguments = tuple(map(self._term, node.arguments))
            return (
                _folded(Function(node.name, arguments))
                if arguments
                else self.resolved((node.name,))
            )
        if kind == ASTType.UnaryOperation:
            return _folded(Operation(_UNARY[node.operator_type], (self._term(node.argument),)))
        sides = self._term(node.left), self._term(node.right)
        if kind == ASTType.BinaryOperation:
            return _folded(Operation(_BINARY[node.operator_type], sides))
        self._ranges.append(Range(each := Variable(f"N#{next(self._numbers)}"), *sides))
        return each


def _folded(term: Term) -> Term:
    try:
        return term if variables_in(term) else evaluate(term, {})
    except UndefinedError:
        return term


def _chained(part: Literal | Comparison) -> list[Part]:
    """Each link of `1 < X = Y` on its own, since an equation can bind."""
    if isinstance(part, Literal) or not part.relations:
        return [part]
    if part.negated:
        return [Comparison(part.terms, ("=",)) if part.relations == ("!=",) else part]
    pairs = itertools.pairwise(part.terms)
    return [Comparison(pair, (one,)) for pair, one in zip(pairs, part.relations, strict=True)]
