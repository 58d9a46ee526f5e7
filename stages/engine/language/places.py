"""Where in a user's file a rule stands, and messages that point there."""

import bisect
import re
from pathlib import Path
from typing import NamedTuple

from ....schemas.errors import InputError

_LONGEST_QUOTED = 2000


class RuleFile:
    """The text of a file of rules, as the user wrote it. An offset counts its characters."""

    def __init__(self, path: Path, text: str) -> None:
        self.path = path
        self.text = text
        self.comments: list[tuple[int, int]] = []
        """Where each starts and ends, in order. The front end fills this in, and `words`."""
        self.words: set[int | str] = set()
        """The names and integers in what was parsed."""
        self.has_decimals = False
        """Whether it has a number with a point, or a built-in function such as `@sqrt`."""
        self.has_arithmetic = False
        self.advice = ""
        """For a stage that is solved along with a later one: why it is, and how to avoid that."""
        self.stands_for: dict[str, str] = {}
        """For such a stage too: each name that was made up for it, and what a user calls that."""

    @property
    def is_query(self) -> bool:
        """Whether it holds SQL. Its rules are then made up, and their types were checked there."""
        return self.path.suffix.lower() == ".sql"

    @property
    def whole(self) -> "Place":
        return Place(self, 0, len(self.text), 0)

    def at(self, offset: int) -> "Place":
        return Place(self, offset, offset, offset)


class Place(NamedTuple):
    """A statement's extent in its file, and the offset within it that a message points at."""

    file: RuleFile
    start: int
    end: int
    offset: int
    implied: str = ""
    """The text of a rule that kenflow added, and that so stands in no file."""

    def at(self, offset: int) -> "Place":
        """The same statement, pointing at one of its terms. A term that we made up has -1."""
        return self if offset < 0 else Place(*self[:3], offset, self.implied)

    @property
    def line(self) -> int:
        return self.file.text.count("\n", 0, self.offset) + 1

    def __str__(self) -> str:
        column = self.offset - self.file.text.rfind("\n", 0, self.offset)
        return str(self.file.path) if self.implied else f"{self.file.path}:{self.line}:{column}"

    @property
    def text(self) -> str:
        """The statement on one line, without comments. One that is very long ends in dots."""
        file, at, pieces = self.file, self.start, []
        first, last = (bisect.bisect(file.comments, (end,)) for end in (self.start, self.end))
        for start, end in [*file.comments[first:last], (self.end, self.end)]:
            pieces.append(file.text[at:start])
            at = end
        text = self.implied or re.sub(r"\s*\n\s*", " ", " ".join(pieces))
        return text if len(text) <= _LONGEST_QUOTED else f"{text[:_LONGEST_QUOTED]} ..."

    def message(self, text: str) -> str:
        """Names the place, and quotes the user's own line with a mark under it."""
        whole, offset = self.file.text, self.offset
        start = max(whole.rfind("\n", 0, offset) + 1, offset - 80)
        line = whole[start : offset + 80].partition("\n")[0].replace("\t", " ")
        return f"{self._replace(implied='')}: {text}\n    {line}\n    {' ' * (offset - start)}^"

    def error(self, text: str) -> InputError:
        return InputError("\n".join(filter(None, [self.message(text), self.file.advice])))


NOWHERE = RuleFile(Path("<added>"), "").at(0)
"""The place of what the language itself implies."""
