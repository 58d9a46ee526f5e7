"""Checks a CSV file's quotes. One that is never closed would swallow the rows that follow."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_BLOCK = 2**18
_ONE, _TOP = np.uint64(1), np.uint64(63)


class Quoting(NamedTuple):
    is_regular: bool
    """Whether each quote opens a cell, closes one, or is doubled inside one."""
    spans_lines: bool


def survey(body: memoryview, separator: str) -> Quoting:
    """With a bit for each byte, as in Langdale and Lemire's simdjson: 64 bytes at a step."""
    quotes, breaks, edges = _marks(np.frombuffer(body, np.uint8), ord(separator))
    inside = quotes.copy()
    for shift in (1, 2, 4, 8, 16, 32):
        inside ^= inside << np.uint64(shift)
    inside[1:] ^= -np.bitwise_xor.accumulate(inside[:-1] >> _TOP)
    after_edge, before_edge = edges << _ONE, edges >> _ONE
    after_edge[0] |= _ONE
    after_edge[1:] |= edges[:-1] >> _TOP
    before_edge[:-1] |= edges[1:] << _TOP
    stray = quotes & ((inside & ~after_edge) | (~inside & ~before_edge))
    is_regular = not stray.any() and not inside[-1] >> _TOP
    return Quoting(is_regular, not is_regular or bool((inside & breaks).any()))


def _marks(content: NDArray[np.uint8], separator: int) -> NDArray[np.uint64]:
    """The quotes, the line breaks, and whatever may stand beside a quote."""
    marks = np.zeros((3, len(content) // 64 * 8 + 8), np.uint8)
    for start in range(0, len(content), _BLOCK):
        block = content[start : start + _BLOCK]
        found = block == ord('"'), (block == ord("\n")) | (block == ord("\r")), block == separator
        for row, mask in zip(marks, found, strict=True):
            bits = np.packbits(mask, bitorder="little")
            row[start // 8 : start // 8 + len(bits)] = bits
    marks[2, len(content) // 8] |= 1 << len(content) % 8
    marks[2] |= marks[0] | marks[1]
    return marks.view("<u8")


def first_unclosed(body: memoryview, separator: str, padded: bool) -> int | None:
    """Where a cell starts with a quote and ends without. Slower, but it allows `6" bolt`."""
    mark, gap = re.escape(separator.encode()), b" *+" if padded else b""
    cell = rb'%s(?:"(?:[^"]++|"")*+" *+|[^"%s\r\n][^%s\r\n]*+|)' % (gap, mark, mark)
    sound = re.compile(rb"(?:%s(?:[%s\r\n]|\Z))*+" % (cell, mark)).match(body)
    return sound.end() if sound and sound.end() < len(body) else None
