"""Defines some whole rows of a CSV file, which know their lines in it."""

from collections.abc import Callable
from typing import NamedTuple

from ...schemas.errors import InputError
from . import quoting
from .intake import Intake


class Stretch(NamedTuple):
    """Whole rows of a file, as UTF-8: those from `start` to `end` in `content`."""

    content: bytes
    start: int
    end: int
    lines_before: Callable[[], int] = lambda: 0
    """Counts the file's lines before `content`. Only a message asks."""
    quotes: quoting.Quoting | None = None
    """The survey of its body, if whoever cut it has made one."""

    @property
    def body(self) -> memoryview:
        return memoryview(self.content)[self.start : self.end]

    def line_at(self, offset: int) -> int:
        return 1 + self.lines_before() + count_lines(self.content, offset)

    def without_last_breaks(self) -> "Stretch":
        end = self.end
        while end > self.start and self.content[end - 1] in b"\r\n":
            end -= 1
        return self._replace(end=end, quotes=None)


def count_lines(content: bytes, offset: int) -> int:
    feeds, returns, both = (content.count(end, 0, offset) for end in (b"\n", b"\r", b"\r\n"))
    return feeds + returns - both


def require_closed_quotes(rows: Stretch, separator: str, padded: bool, intake: Intake) -> None:
    if (offset := quoting.first_unclosed(rows.body, separator, padded)) is not None:
        raise InputError(
            f"{intake.source}:{rows.line_at(rows.start + offset)}: a cell starts with a quote and "
            "does not end with one. Put the whole cell in quotes, "
            'and write each quote inside it as "".'
        )
