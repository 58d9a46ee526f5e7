"""Checks a CSV file's quotes. One that is never closed would swallow the rows that follow."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_BLOCK = 2**19
_TOP = np.uint64(63)


class Quoting(NamedTuple):
    is_regular: bool
    """Whether each quote opens a cell, closes one, or is doubled inside one."""
    spans_lines: bool


def survey(body: memoryview, separator: str) -> Quoting:
    """With a bit for each byte, as in Langdale and Lemire's simdjson: 64 bytes at a step."""
    spans_lines, carried = False, False
    for start in range(0, len(body), _BLOCK):
        quotes, breaks, after_edge, before_edge = _marks(body, start, ord(separator))
        inside = quotes.copy()
        for shift in (1, 2, 4, 8, 16, 32):
            inside ^= inside << np.uint64(shift)
        inside[0] = ~inside[0] if carried else inside[0]
        inside[1:] ^= -np.bitwise_xor.accumulate(inside[:-1] >> _TOP)
        if (quotes & ((inside & ~after_edge) | ~(inside | before_edge))).any():
            return Quoting(is_regular=False, spans_lines=True)
        spans_lines |= bool((inside & breaks).any())
        carried = bool(inside[-1] >> _TOP)
    return Quoting(not carried, spans_lines or carried)


def _marks(body: memoryview, start: int, separator: int) -> list[NDArray[np.uint64]]:
    """A block's quotes and line breaks, and where one may open a cell and close one."""
    # With a byte of each neighbour, and separators beyond the ends.
    block = np.frombuffer(body[max(start - 1, 0) : start + _BLOCK + 1], np.uint8)
    if not start or start + _BLOCK >= len(body):
        size = min(_BLOCK, len(body) - start)
        lead = int(not start)
        block = np.pad(
            block, (lead, size + -size % 64 + 2 - lead - len(block)), constant_values=separator
        )
    quotes, breaks = block == ord('"'), (block == ord("\n")) | (block == ord("\r"))
    edges = quotes | breaks | (block == separator)
    masks = quotes[1:-1], breaks[1:-1], edges[:-2], edges[2:]
    return [np.packbits(mask, bitorder="little").view("<u8") for mask in masks]


def first_unclosed(body: memoryview, separator: str, padded: bool) -> int | None:
    """Where a cell starts with a quote and ends without. Slower, but it allows `6" bolt`."""
    mark, gap = re.escape(separator.encode()), b" *+" if padded else b""
    cell = rb'%s(?:"(?>[^"]++|"")*+" *+|[^"%s\r\n][^%s\r\n]*+|)' % (gap, mark, mark)
    sound = re.compile(rb"(?>%s(?:[%s\r\n]|\Z))*+" % (cell, mark)).match(body)
    return sound.end() if sound and sound.end() < len(body) else None


def swallowing(separator: str, position: int, width: int, padded: bool) -> str:
    """Returns the pattern that a cell at this position fits if its lines are really rows."""
    mark = rf"\x{ord(separator):02x}"
    cell, end = rf"[^{mark}\r\n]*", r"[\r\n]+"
    # In prose a space follows a comma.
    more = f"({mark}{cell})" if padded else rf"({mark}([^ {mark}\r\n]{cell})?)"
    first, whole, last = (
        f"{cell}{more}{{{n}}}" for n in (width - 1 - position, width - 1, position)
    )
    return f"^{first}{end}({whole}{end})*{last}$"
