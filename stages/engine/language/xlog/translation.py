"""The front end for `.xlog` files: turns their parse tree into the one tree of rules."""

import hashlib
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from lark import Token, Tree

from .....schemas.errors import InputError, suggest
from ...core.names import HIDDEN, OTHER, OWN_OTHER, Constant, Signature
from ..places import Place, RuleFile
from ..term_parser import built_in, date, negated, number, require_shallow
from ..tree import (
    SHOWN,
    Aggregate,
    Comparison,
    Declaration,
    Element,
    Function,
    Literal,
    Operation,
    Part,
    Rule,
    Statement,
    Term,
    Variable,
)
from .declarations import DECIMAL_TYPES, TYPES, TypeDeclaration, Use, XlogNotes
from .parsing import NO_PROBABILITIES, parse

Node = Any
"""A tree or a token, as the parser library gives them."""

_AGGREGATES = ("count", "sum", "min", "max")
_FUNCTIONS = {"abs": 1, "min": 2, "max": 2, "pow": 2, "cast": 2}
_BUILT_IN = ("round", "sqrt", "ln", "exp")
_MODES = {"faeel": "faeel", "g91": "g94"}
_SPELLINGS = {"%": "\\", "==": "="}
_VALUE = Variable("_Value")


def translate(file: RuleFile) -> tuple[list[Statement], XlogNotes]:
    translator, statements = _Translator(file), []
    nodes: list[Node] = parse(file).children
    file.comments += [
        found.span() for found in re.finditer('"[^"\n]*"|(//.*)', file.text) if found[1]
    ]
    for node in sorted(nodes, key=lambda node: (node.data != "domain", node.data != "declaration")):
        try:
            statements += translator.statement(node)
        except RecursionError:
            raise file.at(_offset(node)).error("this is nested too deeply. Split it up.") from None
    file.words |= translator.notes.bare_symbols | {
        use.signature.name for use in translator.notes.uses
    }
    return statements, translator.notes


def _offset(node: Node) -> int:
    while isinstance(node, Tree):
        node = node.children[0]
    return node.start_pos


def _is(node: Node, kind: str) -> bool:
    return (node.data if isinstance(node, Tree) else node.type) == kind


def _variables(node: Node) -> Iterator[Token]:
    if isinstance(node, Tree):
        for child in node.children:
            yield from _variables(child)
    elif node.type == "VARIABLE":
        yield node


def _equation(left: Term, right: Term) -> Comparison:
    return Comparison((left, right), ("=",))


class _Translator:
    """Has a method for each kind of statement in grammar.lark, which takes its children."""

    def __init__(self, file: RuleFile) -> None:
        self.notes = XlogNotes(None, [], [], [], {}, set(), set())
        self._place = file.whole
        self._types = {name: name for name in TYPES}
        self._digest = hashlib.sha256(file.text.encode()).hexdigest()[:12]
        self._numbers = itertools.count()
        self._decimals: set[str] = set()
        """The variables of the body at hand that are declared `f32` or `f64`."""

    def statement(self, node: Node) -> Sequence[Statement]:
        start, end = _offset(node), node.children[-1].end_pos
        self._place = Place(self._place.file, start, end, start)
        children = [child for child in node.children if not _is(child, "DOT")]
        statements = getattr(self, f"_{node.data}")(*children) or ()
        for rule in statements if end - start > 100 else ():
            require_shallow(rule.outermost_terms() if isinstance(rule, Rule) else (), self._place)
        return statements

    def _at(self, node: Node) -> Place:
        return self._place.at(_offset(node))

    def _refuse(self, node: Node, text: str) -> InputError:
        return self._at(node).error(text)

    def _pragma(self, name: Token, value: Token) -> None:
        if name != "epistemic_mode":
            raise self._refuse(name, "the only pragma is `epistemic_mode`. Remove this.")
        if value not in _MODES:
            raise self._refuse(value, "`epistemic_mode` is `faeel` or `g91`. Choose one.")
        if self.notes.semantics and self.notes.semantics[0] != _MODES[value]:
            raise self._refuse(value, "an earlier pragma sets another mode. Keep one.")
        self.notes = self.notes._replace(semantics=(_MODES[value], self._at(value)))

    def _domain(self, _keyword: Token, name: Token, type_name: Token) -> None:
        self._types[name] = self._type(type_name)

    def _type(self, name: Node) -> str:
        if not isinstance(name, Token) or name not in self._types:
            raise self._refuse(
                name, f"this is not a type. {suggest(str(name), self._types, 'types')}"
            )
        return self._types[name]

    def _declaration(self, _keyword: Token, name: Token, *columns: Node) -> list[Statement]:
        types = tuple(self._type(column.children[-1]) for column in columns)
        self.notes.declarations.append(TypeDeclaration(str(name), types, self._at(name)))
        return [Declaration("#defined", self._place, Signature(str(name), len(types)))]

    def _query(self, _sign: Token, node: Node) -> list[Statement]:
        self._name_anonymous(node)
        atom, place = self._atom(node), self._at(node)
        self.notes.queried.append(atom.signature)
        if len({term for term in atom.arguments if isinstance(term, Variable)}) == len(
            atom.arguments
        ):
            return [Declaration("#show", place, atom.signature)]
        shown = Rule(Function(SHOWN, (atom,)), [Literal(atom)], place, "#show")
        return [Declaration("#show", place), shown]

    def _constraint(self, _sign: Token, *body: Node) -> list[Statement]:
        return [Rule((), self._body(body), self._at(body[0]))]

    def _rule(self, head: Node, *body: Node) -> list[Statement]:
        name, *terms = head.children
        if name in ("evidence", "query") and not body and terms and _is(terms[0], "atom"):
            raise self._refuse(name, NO_PROBABILITIES)
        if any(_is(part, "literal") and set(part.children[:-1]) - {"not"} for part in body):
            self.notes.modal_heads.setdefault(Signature(str(name), len(terms)), self._place)
        if any(map(self._is_aggregate, terms)):
            return self._grouping(head, body)
        return [Rule(self._atom(head), self._body(body), self._place)]

    def _is_aggregate(self, term: Node) -> bool:
        if not _is(term, "atom") or term.children[0] not in (*_AGGREGATES, "logsumexp"):
            return False
        if term.children[0] == "logsumexp":
            raise self._refuse(term, "`logsumexp` is not supported. Use `exp`, `sum` and `ln`.")
        if len(term.children) != 2 or not _is(term.children[1], "VARIABLE"):
            raise self._refuse(term, "an aggregate takes one variable. Bind one with `is`.")
        return True

    def _grouping(self, head: Node, body: Sequence[Node]) -> list[Statement]:
        """The body's matches become rows of their own, which the head's other terms group."""
        for part in body:
            if _is(part, "literal") and len(part.children) == 1:  # after a prefix, `_` projects
                self._name_anonymous(part)
        names = list(dict.fromkeys(str(v) for part in body for v in _variables(part) if v != "_"))
        for variable in _variables(head):
            if variable not in names:
                cure = "Add an atom that does."
                raise self._refuse(variable, f"the body does not bind `{variable}`. {cure}")
        terms, rows = head.children[1:], f"{HIDDEN}rows_{self._digest}_{next(self._numbers)}"
        keys = {str(v) for term in terms if not self._is_aggregate(term) for v in _variables(term)}
        row = Function(rows, tuple(map(Variable, names)))
        group = Function(rows, tuple(Variable(name if name in keys else "_") for name in names))
        conditions: list[Part] = [Literal(group)]
        for index, term in enumerate(terms, 1):
            if self._is_aggregate(term):
                function, variable = term.children
                head.children[index] = result = self._fresh_variable(function)
                counted = (_VALUE, *(Variable(name) for name in names if name not in keys))
                element = Element(counted, (Literal(row), _equation(_VALUE, self._term(variable))))
                conditions.append(
                    Aggregate(f"#{function}", (element,), (("=", self._term(result)),))
                )
        matches = Rule(row, self._body(body), self._place)
        return [matches, Rule(self._atom(head), conditions, self._place)]

    def _fresh_variable(self, place: Node) -> Token:
        return Token("VARIABLE", f"_V{next(self._numbers)}", place.start_pos)

    def _name_anonymous(self, node: Node) -> None:
        for index, child in enumerate(node.children):
            if isinstance(child, Tree):
                self._name_anonymous(child)
            elif child == "_":
                node.children[index] = self._fresh_variable(child)

    def _body(self, nodes: Sequence[Node]) -> list[Part]:
        parts: list[Part] = []
        atoms = [node.children[-1].children for node in nodes if _is(node, "literal")]
        self._decimals = {
            str(term)
            for name, *terms in atoms
            for declared in self.notes.declarations
            if declared.signature == (name, len(terms))
            for term, kind in zip(terms, declared.types, strict=True)
            if kind in DECIMAL_TYPES and _is(term, "VARIABLE")
        }
        for node in nodes:
            if _is(node, "literal"):
                parts.append(self._literal(node.children[:-1], self._atom(node.children[-1])))
            elif _is(node, "comparison"):
                left, sign, right = node.children
                relation = _SPELLINGS.get(sign, str(sign))
                parts.append(Comparison((self._term(left), self._term(right)), (relation,)))
            else:
                value = self._expression(node.children[1], parts)
                parts.append(_equation(self._term(node.children[0]), value))
        return parts

    def _literal(self, prefixes: Sequence[Token], atom: Function) -> Literal:
        nots = prefixes.count("not") % 2
        if not (modals := [prefix for prefix in prefixes if prefix != "not"]):
            return Literal(atom, nots or min(2, len(prefixes)))
        touching = len(list(itertools.takewhile(lambda prefix: prefix == "not", prefixes[::-1])))
        knows = (modals[-1] == "know") != (touching % 2 == 1)
        return Literal.subjective(nots, "k" if knows else "m", [], atom)

    def _atom(self, node: Node) -> Function:
        name, *terms = node.children
        atom = Function(str(name), tuple(map(self._term, terms)), _offset(name))
        values = (term.value if isinstance(term, Constant) else None for term in atom.arguments)
        constants = tuple(OTHER if value == OWN_OTHER else value for value in values)
        self.notes.uses.append(Use(atom.signature, constants, self._at(name)))
        return atom

    def _term(self, node: Node) -> Term:
        if _is(node, "atom"):
            name, *terms = node.children
            arguments = tuple(map(self._term, terms))
            return (
                Function(str(name), arguments, _offset(name))
                if terms
                else Constant(str(name), True)
            )
        if _is(node, "VARIABLE"):
            return Variable(str(node), _offset(node))
        if _is(node, "negative") or _is(node, "NUMBER"):
            written = "".join(map(str, node.children)) if isinstance(node, Tree) else node
            return number(re.sub(r"^(-?)0+(?=\d)", r"\1", written), self._place.file, _offset(node))
        if _is(node, "DATE"):
            return date(str(node), self._at(node))
        if _is(node, "STRING"):
            self.notes.quoted_symbols.add(node[1:-1])
            return Constant(node[1:-1])
        if (value := str(node)) == "not":
            raise self._refuse(node, 'as a value, write `not` in quotes: "not".')
        self.notes.bare_symbols.add(value)
        return Constant(OWN_OTHER if value == OTHER else value, bare=True)

    def _expression(self, node: Node, body: list[Part]) -> Term:
        """What takes a literal of its own is added to `body`."""
        if isinstance(node, Token) and node in self._decimals:
            return self._as_decimal(self._term(node), node)
        if isinstance(node, Token) or (_is(node, "negative") and _is(node.children[1], "NUMBER")):
            return self._term(node)
        self._place.file.has_arithmetic = True
        if _is(node, "negative"):
            return negated(self._expression(node.children[1], body), _offset(node))
        if _is(node, "operation"):
            sign, sides = (
                node.children[1],
                [self._expression(side, body) for side in node.children[::2]],
            )
            offset = _offset(sign if sign == "/" else node)
            return Operation(_SPELLINGS.get(sign, str(sign)), tuple(sides), offset)
        name, *arguments = node.children
        if name in _BUILT_IN:
            operands = tuple(self._expression(argument, body) for argument in arguments)
            return built_in(f"@{name}", operands, self._at(name))
        if name not in _FUNCTIONS:
            hint = suggest(name, [*_FUNCTIONS, *_BUILT_IN], "functions")
            raise self._refuse(name, f"there is no function `{name}`. {hint}")
        if len(arguments) != _FUNCTIONS[name]:
            raise self._refuse(name, f"`{name}` takes {_FUNCTIONS[name]}. Mend the call.")
        first = self._expression(arguments[0], body)
        if name == "abs":
            return Operation("|", (first,), _offset(name))
        if name == "cast":
            if (wanted := self._type(arguments[1])) in ("symbol", "bool"):
                raise self._refuse(name, "`cast` takes only integer types, f32 and f64. Remove it.")
            return self._as_decimal(first, name) if wanted in DECIMAL_TYPES else first
        second = self._expression(arguments[1], body)
        if name == "pow":
            return Operation("**", (first, second), _offset(name))
        result, left, right = (self._term(self._fresh_variable(name)) for _ in range(3))
        # Outside the aggregate, so that undefined arithmetic drops the instance.
        body += [_equation(left, first), _equation(right, second)]
        elements = tuple(Element((_VALUE,), (_equation(_VALUE, side),)) for side in (left, right))
        body.append(Aggregate(f"#{name}", elements, (("=", result),), offset=_offset(name)))
        return result

    def _as_decimal(self, term: Term, at: Node) -> Term:
        self._place.file.has_arithmetic = True
        return Operation("*", (term, number("1.0", self._place.file, _offset(at))), _offset(at))
