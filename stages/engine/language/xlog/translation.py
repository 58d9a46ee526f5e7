"""Writes an xlog file in the `.lp` language, and notes where each piece came from."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from lark import Token, Tree

from .....schemas.errors import suggest
from ...core.names import HIDDEN, OTHER, Signature, quoted
from .declarations import OWN_OTHER, TYPES, Declaration, Translation, Use
from .parsing import NO_FLOATS, NO_PROBABILITIES, Refuse, parse

Node = Any
"""A tree or a token."""
Piece = str | tuple[str, int]
"""Text, with its offset in the file if it has one of its own."""

_AGGREGATES = ("count", "sum", "min", "max")
_FUNCTIONS = {"abs": 1, "min": 2, "max": 2, "pow": 2, "cast": 2}
_MODES = {"faeel": "faeel", "g91": "g94"}
_SPELLINGS = {"%": "\\", "==": "="}


def translate(text: str, refuse: Refuse) -> tuple[str, Translation]:
    translator = _Translator(text, refuse)
    statements: list[Node] = parse(text, refuse).children
    pieces, starts, origins = [], [0], [0]
    for statement in sorted(statements, key=lambda statement: statement.data != "domain"):
        try:
            translated = translator.statement(statement)
        except RecursionError:
            raise refuse(_offset(statement), "this is nested too deeply. Split it up.") from None
        for piece in [("\n", _offset(statement)), *translated]:
            written, origin = (piece, origins[-1]) if isinstance(piece, str) else piece
            pieces.append(written)
            origins.append(origin)
            starts.append(starts[-1] + len(written))
    return "".join(pieces), translator.found._replace(starts=starts[:-1], origins=origins[1:])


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


def _spelled(operator: str) -> str:
    return f" {_SPELLINGS.get(operator, operator)} "


def _listed(parts: Sequence[Sequence[Piece]]) -> list[Piece]:
    return [piece for part in parts for piece in (",", *part)][1:]


def _call(name: Piece, arguments: Sequence[Sequence[Piece]]) -> list[Piece]:
    return [name, "(", *_listed(arguments), ")"] if arguments else [name]


class _Translator:
    def __init__(self, text: str, refuse: Refuse) -> None:
        self.found = Translation(text, [], [], None, [], [], [], [], set(), set())
        self._refuse = refuse
        self._types = {name: name for name in TYPES}
        self._file = hashlib.sha256(text.encode()).hexdigest()[:12]
        self._numbers = itertools.count()

    def statement(self, node: Node) -> list[Piece]:
        return getattr(self, f"_{node.data}")(*node.children)

    def _pragma(self, name: Token, value: Token) -> list[Piece]:
        if name != "epistemic_mode":
            raise self._refuse(_offset(name), "the only pragma is `epistemic_mode`. Remove this.")
        if value not in _MODES:
            raise self._refuse(_offset(value), "`epistemic_mode` is `faeel` or `g91`. Choose one.")
        if self.found.semantics and self.found.semantics[0] != _MODES[value]:
            raise self._refuse(_offset(value), "an earlier pragma sets another mode. Keep one.")
        self.found = self.found._replace(semantics=(_MODES[value], _offset(value)))
        return []

    def _domain(self, _keyword: Token, name: Token, type_name: Token) -> list[Piece]:
        self._types[name] = self._type(type_name)
        return []

    def _type(self, name: Node) -> str:
        if name in ("f32", "f64"):
            raise self._refuse(_offset(name), NO_FLOATS)
        if not isinstance(name, Token) or name not in self._types:
            hint = suggest(str(name), self._types, "types")
            raise self._refuse(_offset(name), f"this is not a type. {hint}")
        return self._types[name]

    def _declaration(self, _keyword: Token, name: Token, *columns: Node) -> list[Piece]:
        types = tuple(self._type(column.children[-1]) for column in columns)
        self.found.declarations.append(Declaration(str(name), types, _offset(name)))
        return [f"#defined {name}/{len(types)}."]

    def _query(self, atom: Node) -> list[Piece]:
        self._name_anonymous(atom)
        written, arguments = self._atom(atom), atom.children[1:]
        self.found.queried.append(signature := self.found.uses[-1].signature)
        if len({str(term) for term in arguments if _is(term, "VARIABLE")}) == len(arguments):
            return [f"#show {signature}."]
        return ["#show. #show ", *written, " : ", *written, "."]

    def _constraint(self, *body: Node) -> list[Piece]:
        return [":- ", *self._body(body), "."]

    def _rule(self, head: Node, *body: Node) -> list[Piece]:
        name, *terms = head.children
        if name in ("evidence", "query") and not body and terms and _is(terms[0], "atom"):
            raise self._refuse(_offset(name), NO_PROBABILITIES)
        if any(_is(part, "literal") and set(part.children[:-1]) - {"not"} for part in body):
            self.found.modal_heads.append(Signature(str(name), len(terms)))
        if any(map(self._is_aggregate, terms)):
            return self._grouping(head, body)
        return [*self._atom(head), *([" :- ", *self._body(body)] if body else []), "."]

    def _is_aggregate(self, term: Node) -> bool:
        if not _is(term, "atom") or term.children[0] not in (*_AGGREGATES, "logsumexp"):
            return False
        if term.children[0] == "logsumexp":
            raise self._refuse(_offset(term), f"`logsumexp` gives a float, and {NO_FLOATS}")
        if len(term.children) != 2 or not _is(term.children[1], "VARIABLE"):
            raise self._refuse(
                _offset(term), "an aggregate takes one variable. Bind one with `is`."
            )
        return True

    def _grouping(self, head: Node, body: Sequence[Node]) -> list[Piece]:
        """The body's matches become rows of their own, which the head's other terms group."""
        for part in body:
            if _is(part, "literal") and len(part.children) == 1:  # after a prefix, `_` projects
                self._name_anonymous(part)
        columns = list(dict.fromkeys(str(v) for part in body for v in _variables(part) if v != "_"))
        for variable in _variables(head):
            if variable not in columns:
                raise self._refuse(
                    _offset(variable),
                    f"the body does not bind `{variable}`. Add an atom that does.",
                )
        terms, rows = head.children[1:], f"{HIDDEN}rows_{self._file}_{next(self._numbers)}"
        keys = {str(v) for term in terms if not self._is_aggregate(term) for v in _variables(term)}
        row = _call(rows, [[column] for column in columns])
        conditions = [_call(rows, [[column if column in keys else "_"] for column in columns])]
        for index, term in enumerate(terms, 1):
            if self._is_aggregate(term):
                function, variable = term.children
                head.children[index] = result = self._fresh_variable(function)
                element = ",".join(["_Value", *(name for name in columns if name not in keys)])
                matching = [*row, f", _Value = {variable}"]
                conditions.append([f"{result} = #{function} {{ {element} : ", *matching, " }"])
        matches = [*row, " :- ", *self._body(body), ". "]
        return [*matches, *self._atom(head), " :- ", *_listed(conditions), "."]

    def _fresh_variable(self, place: Node) -> Token:
        return Token("VARIABLE", f"_V{next(self._numbers)}", place.start_pos)

    def _name_anonymous(self, node: Node) -> None:
        for index, child in enumerate(node.children):
            if isinstance(child, Tree):
                self._name_anonymous(child)
            elif child == "_":
                node.children[index] = self._fresh_variable(child)

    def _body(self, parts: Sequence[Node]) -> list[Piece]:
        written: list[list[Piece]] = []
        for part in parts:
            if _is(part, "literal"):
                written.append(self._literal(part.children[:-1], part.children[-1]))
            elif _is(part, "comparison"):
                left, operator, right = part.children
                written.append([*self._term(left), _spelled(operator), *self._term(right)])
            else:
                value = self._expression(part.children[1], written)
                written.append([*self._term(part.children[0]), " = ", *value])
        return _listed(written)

    def _literal(self, prefixes: Sequence[Token], atom: Node) -> list[Piece]:
        sign = "not " * (prefixes.count("not") % 2)
        modals = [prefix for prefix in prefixes if prefix != "not"]
        if not modals:
            return [sign or "not " * min(2, len(prefixes)), *self._atom(atom)]
        touching = len(list(itertools.takewhile(lambda prefix: prefix == "not", prefixes[::-1])))
        knows = (modals[-1] == "know") != (touching % 2 == 1)
        opening = (f"{sign}&{'k' if knows else 'm'}{{", _offset(prefixes[0]))
        return [opening, *self._atom(atom), "}"]

    def _atom(self, atom: Node) -> list[Piece]:
        name, *terms = atom.children
        constants = tuple(map(_constant, terms))
        self.found.uses.append(Use(Signature(str(name), len(terms)), constants, _offset(name)))
        return self._term(atom)

    def _term(self, node: Node) -> list[Piece]:
        if _is(node, "atom"):
            name, *terms = node.children
            return _call((name, _offset(name)), [self._term(term) for term in terms])
        value = _constant(node)
        if _is(node, "STRING"):
            self.found.quoted_symbols.add(str(value))
            value = quoted(str(value))
        elif isinstance(value, str):
            if value == "not":
                raise self._refuse(_offset(node), 'as a value, write `not` in quotes: "not".')
            self.found.bare_symbols.add(value)
            value = OWN_OTHER if value == OTHER else value
        return [(str(node if value is None else value), _offset(node))]

    def _expression(self, node: Node, body: list[list[Piece]]) -> list[Piece]:
        """What takes a literal of its own is added to `body`."""
        if isinstance(node, Token):
            return self._term(node)
        if _is(node, "negative"):
            return ["(-", *self._expression(node.children[1], body), ")"]
        if _is(node, "operation"):
            operator = _spelled(node.children[1])
            left, right = (self._expression(side, body) for side in node.children[::2])
            return ["(", *left, operator, *right, ")"]
        name, *arguments = node.children
        if name not in _FUNCTIONS:
            hint = suggest(name, _FUNCTIONS, "functions")
            raise self._refuse(_offset(name), f"there is no function `{name}`. {hint}")
        if len(arguments) != _FUNCTIONS[name]:
            raise self._refuse(_offset(name), f"`{name}` takes {_FUNCTIONS[name]}. Mend the call.")
        first = self._expression(arguments[0], body)
        if name == "abs":
            return ["|", *first, "|"]
        if name == "cast":
            if self._type(arguments[1]) in ("symbol", "bool"):
                raise self._refuse(_offset(name), "`cast` takes only integer types. Remove it.")
            return first
        second = self._expression(arguments[1], body)
        if name == "pow":
            return ["(", *first, "**", *second, ")"]
        result = self._fresh_variable(name)
        # Outside the aggregate, so that undefined arithmetic drops the instance.
        one, other = self._fresh_variable(name), self._fresh_variable(name)
        body += [[f"{one} = ", *first], [f"{other} = ", *second]]
        element = "_Value : _Value ="
        body.append([f"{result} = #{name} {{ {element} {one}; {element} {other} }}"])
        return [result]


def _constant(node: Node) -> int | str | None:
    if isinstance(node, Tree):
        return -_integer(node.children[1]) if _is(node, "negative") else None
    if node.type in ("VARIABLE", "INTEGER"):
        return _integer(node) if node.type == "INTEGER" else None
    return node[1:-1] if node.type == "STRING" else str(node)


def _integer(digits: Node) -> int:
    return int(digits.lstrip("0")[:100] or "0")  # any longer is as far out of range
