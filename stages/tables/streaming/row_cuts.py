"""Cuts a large CSV file into stretches of whole rows. No cut falls inside a quoted cell."""

import functools
import re
from collections.abc import Iterator

from .. import quoting
from ..csv_layout import Layout
from ..intake import Intake
from ..limits import MOST_CELL_BYTES, cell_too_large
from ..stretch import Stretch, require_closed_quotes
from .text_file import TextFile

_STILL_OPEN = re.compile(rb' *+"(?>[^"]++|"")*+\Z')
_MOST_ROW_BYTES = 8 * MOST_CELL_BYTES


def stretches(file: TextFile, layout: Layout, intake: Intake) -> Iterator[tuple[Stretch, bool]]:
    """Yields at least one stretch of the rows below the header, and whether it is the last."""
    blocks, content, start, offset = filter(None, file.blocks()), b"", layout.start, 0
    following = next(blocks, b"")
    while True:
        content, following = content + following, next(blocks, b"")
        rows = Stretch(content, start, len(content), functools.partial(file.lines_before, offset))
        if not following:
            yield rows, True
            return
        whole = _whole_rows(rows, layout, following[0] in b"\r\n")
        if (end := whole.end) > start:
            yield whole, False
            content, start, offset = content[end:], 0, offset + end
        elif len(content) - start > _MOST_ROW_BYTES:
            require_closed_quotes(rows, layout.separator, layout.padded, intake)
            raise cell_too_large(f"{intake.source}:{rows.line_at(start)}")


def _whole_rows(rows: Stretch, layout: Layout, has_break_after: bool) -> Stretch:
    """A row stays with any line breaks after it, so that the last stretch is not only those."""
    content, start = rows.content, rows.start
    end = _after_break(
        content, start, rows.without_last_breaks().end if has_break_after else rows.end
    )
    if content.find(b'"', start, end) < 0:
        return rows._replace(end=end)
    if regular := _if_regular(rows._replace(end=end), layout):
        return regular
    # Where the quotes are regular, a row ends after an even number of them.
    even, count = end, content.count(b'"', start, end)
    while count % 2:
        earlier = _after_break(content, start, content.rfind(b'"', start, even))
        even, count = earlier, count - content.count(b'"', earlier, even)
    if start < even < end and (regular := _if_regular(rows._replace(end=even), layout)):
        return regular
    while end > start:
        body = rows._replace(end=end).body
        unclosed = quoting.first_unclosed(body, layout.separator, layout.padded)
        if unclosed is None or not _STILL_OPEN.match(body, unclosed):
            break  # a cell that is closed badly is refused by whoever reads the rows
        end = _after_break(content, start, start + unclosed)
    return rows._replace(end=end)


def _if_regular(rows: Stretch, layout: Layout) -> Stretch | None:
    quotes = quoting.survey(rows.body, layout.separator)
    return rows._replace(quotes=quotes) if quotes.is_regular else None


def _after_break(content: bytes, start: int, before: int) -> int:
    """Returns where the line starts that has the byte at `before`, which must be no line feed."""
    feed = content.rfind(b"\n", start, before)
    return max(feed, content.rfind(b"\r", max(feed, start), before), start - 1) + 1
