"""Reads a value as clingo spells it. clingo's own reader would wrap integers to 32 bits."""

import re

from ..engine.core.names import IDENTIFIER, WIDE_INTEGER
from .terms import Value

_TOKEN = re.compile(rf'\s*(-?\d+|"(?:[^"\\]|\\["\\n])*"|-?{IDENTIFIER}|#inf|#sup|.)', re.DOTALL)
_NAME = re.compile(rf"-?{IDENTIFIER}|#inf|#sup")


def read_value(text: str) -> Value | None:
    """None if the text is anything but one value."""
    tokens = _TOKEN.findall(text.strip())[::-1]
    try:
        value = _value(tokens)
    except (IndexError, ValueError, RecursionError):
        return None
    return None if tokens else value


def _value(tokens: list[str]) -> Value:
    token = tokens.pop()
    if token == "(":
        is_tuple, items = _items(tokens)
        return ("", *items) if is_tuple else items[0]
    if len(token) > 1 and token[0] == '"':
        return re.sub(r"\\(.)", lambda found: "\n" if found[1] == "n" else found[1], token[1:-1])
    if not _NAME.fullmatch(token):
        if str(number := int(token)) != token:
            raise ValueError(token)
        return number
    if tokens[-1:] != ["("]:
        return (token,)
    tokens.pop()
    arguments = _items(tokens)[1]
    return int(str(arguments[0])) if token == WIDE_INTEGER else (token, *arguments)


def _items(tokens: list[str]) -> tuple[bool, list[Value]]:
    """Up to the closing parenthesis, and whether they would make a tuple."""
    items, commas = [], 0
    while tokens[-1] != ")":
        items.append(_value(tokens))
        if tokens[-1] == ",":
            commas += len(tokens.pop())
        elif tokens[-1] != ")":
            raise ValueError(tokens[-1])
    tokens.pop()
    return bool(commas) or not items, items
