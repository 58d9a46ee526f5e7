"""Parses DuckDB's SQL with sqlglot, and notes where in the file each node stands."""

import re
import sys
from collections.abc import Callable
from typing import Any, ClassVar, NoReturn, TypeVar

from sqlglot import Dialect, exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.parsers.duckdb import DuckDBParser
from sqlglot.tokenizer_core import Token, TokenType

from ..places import Place, RuleFile

E = TypeVar("E", bound=exp.Expr)

PARAMETER = "\ue000"
"""A bare `${name}` is parsed as a string: this character, and then the name."""
TOO_DEEP = "this is nested too deeply. Move a part of it into a view of its own."

_MASK = str.maketrans("${}", f"{PARAMETER}\ue001\ue002")
_UNMASK = {masked: plain for plain, masked in _MASK.items()}
_SPECIAL_SYNTAX = ("CAST", "TRY_CAST", "EXTRACT", "OVERLAY", "POSITION", "SUBSTRING", "TRIM")
_KEPT = ("COLUMNS", "LAG", "LEAD", "FIRST_VALUE", "LAST_VALUE", "NTH_VALUE")
_KEPT += ("PERCENTILE_CONT", "PERCENTILE_DISC", "MODE")
"""sqlglot writes IGNORE NULLS and WITHIN GROUP rightly only in the functions that it knows."""
_DUCKDB = Dialect.get_or_raise("duckdb")


def place_of(node: exp.Expr) -> Place:
    """Returns the node's own extent, or else that of the nearest node around it."""
    while "span" not in node.meta:
        assert node.parent is not None
        node = node.parent
    return node.meta["span"].place


class _Span:
    """Holds a place in a node. A copy of the node shares it, and so does not copy the file."""

    def __init__(self, place: Place) -> None:
        self.place = place

    def __deepcopy__(self, memo: object) -> "_Span":
        return self


def standing_for(old: exp.Expr, new: E) -> E:
    """Gives a new node the place of the one that it replaces."""
    new.meta["span"] = _Span(place_of(old))
    return new


def _spanning(method: Callable[..., Any]) -> Any:
    def parse(self: "_Parser", *arguments: Any, **options: Any) -> Any:
        start, around = self._curr.start if self._curr else len(self.sql), self.opened
        self.opened = start
        try:
            return self.spanned(method(self, *arguments, **options), start)
        finally:
            self.opened = around

    return parse


class _Parser(DuckDBParser):
    """It leaves each function as it was written, where sqlglot would translate it."""

    FUNCTIONS: ClassVar = {name: DuckDBParser.FUNCTIONS[name] for name in _KEPT}  # pyright: ignore
    FUNCTION_PARSERS: ClassVar = {  # pyright: ignore
        name: DuckDBParser.FUNCTION_PARSERS[name] for name in _SPECIAL_SYNTAX
    }
    file: RuleFile
    opened = 0
    """Where the innermost construct that is being parsed starts."""
    failed_at = 0
    """Where the latest syntax error is."""

    def spanned(self, node: Any, start: int) -> Any:
        if isinstance(node, exp.Expr) and self._prev:
            if "span" in node.meta:
                start = min(start, node.meta["span"].place.start)
            if start <= self._prev.end:
                node.meta["span"] = _Span(Place(self.file, start, self._prev.end + 1, start))
        return node

    def expression(self, instance: E, *arguments: Any, **options: Any) -> E:
        """An operator starts where its left operand does, and has just been read to its end."""
        left = instance.this
        if isinstance(left, exp.Expr) and "span" in left.meta:
            self.spanned(instance, left.meta["span"].place.start)
        return super().expression(instance, *arguments, **options)

    def _parse_set_operations(self, this: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(this, exp.Select) and "span" not in this.meta:
            self.spanned(this, self.opened)
        return super()._parse_set_operations(this, *arguments, **options)

    def _parse_as_command(self, *arguments: Any, **options: Any) -> Any:
        if self._curr and any(token.token_type == TokenType.VIEW for token in self._tokens[1:5]):
            self.raise_error("Unexpected token")
        return super()._parse_as_command(*arguments, **options)

    def _warn_unsupported(self) -> None:
        """A statement that sqlglot gives up on is refused later, as one that is no view."""

    def _make_error(self, message: str, token: Any = None) -> Any:
        token = token or self._curr
        self.failed_at = token.start if token else self._prev.end + 1
        return super()._make_error(message, token)


for _name in [
    *("atom", "column", "cte", "disjunction", "equality", "expression", "from", "function"),
    *("group", "having", "id_var", "in", "join", "limit", "offset", "order", "qualify", "range"),
    *("select", "statement", "table", "table_parts", "type", "unary", "value", "where"),
]:
    setattr(_Parser, f"_parse_{_name}", _spanning(getattr(DuckDBParser, f"_parse_{_name}")))


def _tokens(file: RuleFile) -> list[Token]:
    masked = re.sub(r"\$\{[\w.-]+\}", lambda found: _masked(found[0]), file.text)
    tokenizer = _DUCKDB.tokenizer()
    try:
        tokens = tokenizer.tokenize(masked)
    except TokenError:
        read = tokenizer.tokens[-1].end + 1 if tokenizer.tokens else 0
        opening = re.compile(r"--[^\n]*|/\*.*?\*/|(['\"$]|/\*)", re.DOTALL)
        at = next((m.start() for m in opening.finditer(masked, read) if m[1]), read)
        raise file.at(at).error("syntax error: this quote or comment is never closed.") from None
    for token in (token for token in tokens if PARAMETER in token.text):
        token.text = re.sub(
            f"{PARAMETER}\ue001[^\ue002]*\ue002",
            lambda found: _unmasked(found[0]),
            token.text,
        )
        if token.token_type == TokenType.VAR and re.fullmatch(r"\$\{[^}]*\}", token.text):
            token.token_type, token.text = TokenType.STRING, PARAMETER + token.text[2:-1]
    return tokens


def _masked(parameter: str) -> str:
    """Spells a parameter as one word of the same length, which the tokenizer keeps whole."""
    return parameter.translate(_MASK).replace(".", "\ue003").replace("-", "\ue004")


def _unmasked(word: str) -> str:
    return word.translate(_UNMASK).replace("\ue003", ".").replace("\ue004", "-")


def _comments(text: str, tokens: list[Token]) -> list[tuple[int, int]]:
    ends, starts = [0, *(token.end + 1 for token in tokens)], [token.start for token in tokens]
    gaps = zip(ends, [*starts, len(text)], strict=True)
    return [(start, end) for start, end in gaps if text[start:end].strip()]


def _refuse(file: RuleFile, message: str, at: int) -> NoReturn:
    word = re.compile(r"\w+|[^\s;]").match(file.text, at)
    if expected := re.match(
        r"Expect(?:ing|ed) (\S+|table name|[A-Z ]+ after \w+)(?: but|$)", message
    ):
        problem = f"expected {expected[1] if ' ' in expected[1] else f'`{expected[1]}`'} here"
    else:
        problem = f"unexpected `{word[0]}`" if word else "the statement ends too early"
    if word and word[0].lower() in ("create", "select", "with"):
        problem += ". Is a `;` missing before it?"
    raise file.at(at).error(f"syntax error: {problem}{'' if problem[-1] == '?' else '.'}") from None


def parse(file: RuleFile) -> list[exp.Expr]:
    """Returns the file's statements, and notes its comments in `file`."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), 10_000))
    tokens = _tokens(file)
    file.comments = _comments(file.text, tokens)
    for token in tokens:
        token.comments = []
    parser = _Parser(dialect=_DUCKDB)
    parser.file = file
    try:
        return [statement for statement in parser.parse(tokens, file.text) if statement]
    except ParseError as error:
        if isinstance(error.__cause__, RecursionError):
            raise file.at(parser._prev.start).error(TOO_DEEP) from None
        _refuse(file, str(error).partition(". Line ")[0], parser.failed_at)
