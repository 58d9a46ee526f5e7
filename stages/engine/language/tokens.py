"""Cuts the text of an `.lp` file into tokens, and words the errors that a wrong token gets."""

import re
from typing import Any

from ....schemas.errors import InputError
from ..core.names import HIDDEN
from .places import Place

# A group that is repeated with `*+` must be atomic, or Python before 3.11.5 can match it wrongly.
STRING = r'"(?>[^"\\\n]|\\["\\n])*+"'
DATE = r"(?:\d{4}-\d\d-\d\d|(?:19|20)\d\d-\d\d?-\d\d?)(?!\d)"
"""What is meant as a date, and so is never a subtraction. It may still be a wrong one."""
NAME, VARIABLE, BARE_DATE, NUMBER, TEXT, _COMMENT, MARK = range(1, 8)
"""The kinds of token. A mark is anything else, and at the end it is empty."""

_TOKEN = re.compile(
    r"[ \t\r\n]*+(?:((?!not(?![\w']))[_']*[a-z][\w']*)|([_']*[A-Z][\w']*|_)"
    rf"|({DATE})|(0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+|(?:0|[1-9]\d*+)(?:\.\d+)?)"
    rf"|({STRING})|(%\*|%.*|#!.*)"
    r"|(not|#sum\+|#\w+|:[-~]|\.\.|\*\*|[<>!=]=|<>|.|$))",
    re.ASCII,
)
# As in clingo, a `%` hides the rest of its line even inside a block comment.
_COMMENT_BRACKET = re.compile(r"%\*|\*%|%.*")

_NO_OPTIMUM = "have no meaning for world views. State the preference as rules, or rank in SQL."
_REFUSED = {
    ":~": f"weak constraints {_NO_OPTIMUM}",
    **dict.fromkeys(
        ["#minimize", "#minimise", "#maximize", "#maximise"],
        f"#minimize and #maximize, like weak constraints, {_NO_OPTIMUM}",
    ),
    "#theory": "the only theory atoms are &k{...} and &m{...}. Remove this #theory.",
    "#script": "#script is never run. Compute the values in a `sql` stage.",
    '"': "this string is not closed on its line, or has a stray backslash. "
    'Inside a string, write \\\\, \\" and \\n.',
}


class Tokens:
    """Reads a stretch of a file from left to right. It stands at one token at a time."""

    def __init__(self, stretch: Place, is_own: bool) -> None:
        """Only text that kenflow wrote itself may have hidden names."""
        self.file, self.limit, self.is_own = stretch.file, stretch.end, is_own
        self._text, self._after = stretch.file.text, stretch.start
        self.advance()

    def advance(self) -> None:
        """Steps to the next token, past any comments."""
        self.previous_end = self._after
        found: Any = _TOKEN.match(self._text, self._after, self.limit)
        while (kind := found.lastindex) == _COMMENT:
            start = found.start(kind)
            end = self._comment_end(start) if found[kind] == "%*" else found.end()
            self.file.comments.append((start, end))
            found = _TOKEN.match(self._text, end, self.limit)
        self.kind: int = kind
        self.token: str = found[kind]
        self.start, self._after = found.span(kind)
        if kind == NAME and self.token not in self.file.words:
            if self.token.startswith(HIDDEN) and not self.is_own:
                raise self.error(f"names that start with `{HIDDEN}` are reserved. Choose another.")
            self.file.words.add(self.token)

    def skip(self, pattern: re.Pattern[str]) -> Place | None:
        """Steps over all that a pattern matches from here, and says where that was."""
        if not (found := pattern.match(self._text, start := self.start, self.limit)):
            return None
        self._after = found.end()
        self.advance()
        return Place(self.file, start, found.end(), start)

    def take(self, token: str) -> bool:
        if is_there := self.token == token:
            self.advance()
        return is_there

    def expect(self, token: str) -> None:
        if self.token != token:
            raise self.unexpected()
        self.advance()

    def error(self, text: str, offset: int | None = None) -> InputError:
        return self.file.at(self.start if offset is None else offset).error(text)

    def unexpected(self) -> InputError:
        if self.token in _REFUSED:
            return self.error(_REFUSED[self.token])
        if self.kind == MARK and not self.token.isascii():
            return self.error(
                f"syntax error: {self.token!r} can stand only in a string or a comment. "
                'Write text in straight quotes, as in "Zoë".'
            )
        place = self.file.at(self.start if self.token else self.previous_end)
        met = f"`{self.token[:60]}`" if self.token else "end of file"
        return place.error(f"syntax error, unexpected {met}. {syntax_cure(place)}")

    def _comment_end(self, start: int) -> int:
        depth = 0
        for bracket in _COMMENT_BRACKET.finditer(self._text, start):
            depth += {"%*": 1, "*%": -1}.get(bracket[0], 0)
            if depth == 0:
                return bracket.end()
        raise self.error(
            "this comment is never closed. End it with *%, on a line with no other %.", start
        )


def syntax_cure(place: Place) -> str:
    """Guesses from the text around a syntax error what the user should do about it."""
    before, after = place.file.text[: place.offset], place.file.text[place.offset :]
    if re.match(r"\.\d", after) or re.search(r"\d\.\d+[eE]$", before[-40:] + after[:1]):
        return "Write a decimal in full, with digits on both sides of its point, as in 0.5."
    if re.match(r"[^%]*\d%", before.rstrip().rpartition("\n")[2]):
        return "A `%` starts a comment. Write a percentage as a decimal: 45% is 0.45."
    if re.search(r"\d$", before[-1:]) and re.match(r"[eE][-+]?\d", after):
        return "Write a number in full, with no exponent."
    if re.search(r"\d,0$", before[-3:]) and after[:1].isdigit():
        return "Write a number with no commas between its thousands."
    if not re.sub("%.*", "", after).strip():
        return "End the last statement with a full stop."
    if ":-" in before.rpartition(".")[2] and ":-" in after.partition(".")[0]:
        return "A full stop is missing before this rule."
    return "Look for a missing full stop, comma or bracket just before this."
