"""Parses xlog, and refuses by name what lies outside its deterministic and epistemic part."""

import functools
import re

from lark import Lark, ParseTree, UnexpectedInput, UnexpectedToken

from ..places import RuleFile

NO_PROBABILITIES = (
    "probabilistic facts are not supported. State what is uncertain as a blank cell, "
    "or as a disjunction in an `.lp` file."
)
_REFUSED = {
    "probability": NO_PROBABILITIES,
    "list": "lists are not supported. Give each element an argument or a row of its own.",
    "use": "imports are not supported. Name every file on the command line, or under `program`.",
    "func": "functions of your own are not supported. Write the expression after `is`.",
}
_OUTSIDE = re.compile(
    r'"[^"\n]*"|//.*|(?P<probability>(?<![\w.])(?:\d+(?:\.\d+)?\s*)?::)'
    r"|(?P<list>\[|\blist\s*<\s*[a-z]\w*\s*>)|(?P<use>\b(?:use|import)\s+(?!is\b)[a-z\"])"
    r"|(?P<func>\bfunc\s+[a-z])"
)
_WORDS = {
    "DOT": "a full stop",
    "COMMA": "a comma",
    "LPAR": "`(`, even with no arguments",
    "RPAR": "`)`",
    "NAME": "a name",
    "VARIABLE": "a variable",
    "COMPARATOR": "a comparison",
}


@functools.cache
def _parser() -> Lark:
    return Lark.open("grammar.lark", rel_to=__file__, parser="lalr")


def parse(file: RuleFile) -> ParseTree:
    text = file.text
    for found in _OUTSIDE.finditer(text):
        if found.lastgroup:
            raise file.at(found.start()).error(_REFUSED[found.lastgroup])
    try:
        return _parser().parse(text)
    except UnexpectedInput as error:
        offset, met = error.pos_in_stream or 0, "this"
        if isinstance(error, UnexpectedToken) and error.token.type == "$END":
            offset, met = error.token.end_pos or 0, "the end of the file"
        raise file.at(offset).error(f"syntax error: {_cure(error, text[offset:], met)}") from None


def _cure(error: UnexpectedInput, rest: str, met: str) -> str:
    if rest.startswith("%"):
        return "a comment starts with `//` in xlog."
    if rest.startswith('"') and '"' not in rest[1:].partition("\n")[0]:
        return 'this string is not closed on its line. Add the `"`.'
    allowed = error.interactive_parser.accepts() if error.interactive_parser else set()
    wanted = [word for terminal, word in _WORDS.items() if terminal in allowed]
    return f"expected {' or '.join(wanted) or 'something else'} before {met}."
