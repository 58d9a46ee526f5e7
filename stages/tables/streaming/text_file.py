"""Reads a large text file in blocks of UTF-8, whatever its compression and its encoding."""

import codecs
import gzip
import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ....schemas.errors import InputError
from ...base import files
from ...base.files import SAMPLE_BYTES, Decoded
from ..limits import MIB, require_modest_unpacking
from ..reading import GZIP, damaged_gzip
from ..stretch import count_lines

BLOCK_BYTES = 8 * MIB
_LINE_BYTES = 2**14


class NotUtf8Error(Exception):
    """A file that was taken for UTF-8 has turned out not to be, so the load must start again."""


class TextFile:
    """A file that is read as UTF-8, unless it is given an encoding or is told to guess one."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self.path, self._encoding, self._rival, self._odds = path, encoding, None, 0.0
        self.is_packed = files.read_bytes(path, ("path",), 2) == GZIP

    def raw_blocks(self, size: int | None = None) -> Iterator[bytes]:
        """Yields its bytes, unpacked, in blocks of at least `size`, but for the last."""
        size, unpacked = size or BLOCK_BYTES, 0
        try:
            with self.path.open("rb") as packed:
                file = gzip.GzipFile(fileobj=packed) if self.is_packed else packed
                while block := file.read(size if self.is_packed else _to_line_end(packed, size)):
                    if self.is_packed:
                        unpacked += len(block)
                        require_modest_unpacking(unpacked, packed.tell(), self.path)
                    yield block
        except (OSError, EOFError, zlib.error) as error:
            if getattr(error, "errno", None):
                raise InputError(f"{self.path} cannot be read: {error}.", ("path",)) from None
            raise damaged_gzip(str(self.path), error) from None

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        """Yields it as UTF-8, with no byte order mark. A block may end anywhere."""
        offset, mark = 0, codecs.BOM_UTF8
        for block in self._recoded(size) if self._encoding else self._checked(size):
            block, mark = block.removeprefix(mark), b"" if block else mark
            if (zero := block.find(b"\0")) >= 0:
                before = _before(self.blocks(size), offset)
                line = 1 + sum(part.count(b"\n") for part in before) + block.count(b"\n", 0, zero)
                raise files.has_a_zero_byte(f"{self.path}:{line}")
            offset += len(block)
            yield block

    def _checked(self, size: int | None) -> Iterator[bytes]:
        decoder = codecs.getincrementaldecoder("utf-8")()
        try:
            for block in self.raw_blocks(size):
                if decoder.getstate()[0] or not block.isascii():
                    decoder.decode(block)
                yield block
            decoder.decode(b"", True)
        except UnicodeError:
            raise NotUtf8Error from None

    def _recoded(self, size: int | None) -> Iterator[bytes]:
        assert self._encoding
        decoder, lines = codecs.getincrementaldecoder(self._encoding)(), 1
        try:
            for block in self.raw_blocks(size):
                yield decoder.decode(block).encode()
                lines += block.count(b"\n")
            yield decoder.decode(b"", True).encode()
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                lines += error.object.count(b"\n", 0, error.start)
            raise files.not_text_in(self._encoding, f"{self.path}:{lines}") from None

    def lines_before(self, offset: int) -> int:
        """Counts the line breaks in so many of the bytes that `blocks` gives."""
        lines, last = 0, b""
        for block in _before(self.blocks(), offset):
            lines += count_lines(block, len(block)) - (last + block[:1] == b"\r\n")
            last = block[-1:] or last
        return lines

    def guess_encoding(self) -> None:
        has_signs, last = self._has_mark(), b""
        for block in self.raw_blocks():
            has_signs = has_signs or bool(files.SIGNS_OF_UTF8.search(last + block))
            last = block[-1:]
        sample = _from_first_accent(self.raw_blocks())
        self._encoding, self._rival, self._odds = files.detect_encoding(sample, has_signs)

    def decoded(self) -> Decoded:
        """Returns its encoding. If that is a guess, the content has the text that it rests on."""
        encoding = self._encoding or ("utf-8-sig" if self._has_mark() else "utf-8")
        sample = _from_first_accent(self.blocks()) if self._rival else b""
        return Decoded(sample, encoding, self._rival, self._odds)

    def _has_mark(self) -> bool:
        return next(self.raw_blocks(3), b"").startswith(codecs.BOM_UTF8)


def _to_line_end(file: BinaryIO, size: int) -> int:
    """A block that ends with a line need not be copied to be joined with the next."""
    return (
        size + os.pread(file.fileno(), min(size, _LINE_BYTES), file.tell() + size).find(b"\n") + 1
    )


def _before(blocks: Iterator[bytes], offset: int) -> Iterator[bytes]:
    while offset > 0 and (block := next(blocks, None)) is not None:
        yield block[:offset]
        offset -= len(block)


def _from_first_accent(blocks: Iterator[bytes]) -> bytes:
    """As `files.from_first_accent`, of all the blocks joined."""
    line = b""
    for block in blocks:
        line += block
        accent = None if block.isascii() else re.search(rb"[\x80-\xff]", line)
        line = line[line.rfind(b"\n", 0, accent.start() if accent else None) + 1 :][:SAMPLE_BYTES]
        if accent:
            break
    while len(line) < SAMPLE_BYTES and (block := next(blocks, None)) is not None:
        line += block
    return line[:SAMPLE_BYTES]
