"""Reading users' files, in the encodings that they really save them in."""

import codecs
import os
import re
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path

from ...schemas.errors import InputError, Setting, suggest

shipped_files: ContextVar[Mapping[str, bytes] | None] = ContextVar("shipped_files", default=None)
"""On another machine, these stand in for the disk. The keys are normalised paths."""

_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}


def exists(path: Path) -> bool:
    shipped = shipped_files.get()
    return path.exists() if shipped is None else os.path.normpath(path) in shipped


def flush_to_disk(path: Path) -> None:
    """For a file or a folder, so that a power cut keeps it."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def is_utf8(name: str) -> bool:
    """False for a path or an argument with bytes that Python could not decode."""
    return not any("\ud800" <= character <= "\udfff" for character in name)


def require_file(path: Path, setting: Setting | None = None) -> None:
    if shipped_files.get() is None and path.is_dir():
        raise InputError(f"{path} is a folder. Give the path of a file.", setting)
    if exists(path):
        return
    if path.parent.is_dir():
        neighbours = sorted(file.name for file in path.parent.glob(f"*{path.suffix}"))
        hint = suggest(
            path.name, neighbours, f"{path.suffix} files in {path.parent.resolve()}".strip()
        )
    else:
        hint = f"The folder {path.parent} does not exist either."
    raise InputError(f"{path} does not exist. Check the path. {hint}", setting)


def read_bytes(path: Path, setting: Setting | None = None, most: int | None = None) -> bytes:
    """With `most`, only that many from the start."""
    require_file(path, setting)
    if (shipped := shipped_files.get()) is not None:
        return shipped[os.path.normpath(path)][:most]
    try:
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.", setting) from None


def to_utf8(content: bytes, path: Path | str, encoding: str | None = None) -> tuple[bytes, str]:
    """Goes by a byte-order mark; without one, takes UTF-8 if it fits and Windows-1252 if not.

    Also gives the encoding that it took.
    """
    marked = (name for mark, name in _BYTE_ORDER_MARKS.items() if content.startswith(mark))
    encoding = encoding or next(marked, None)
    if encoding is None and (content.isascii() or _is_valid_utf8(content)):
        encoding = "utf-8"
    else:
        # These bytes are accents and quotes in UTF-8, and nonsense in Windows-1252.
        encoding = encoding or (
            "utf-8" if re.search(rb"\xc3[\xa0-\xbf]|\xe2\x80", content) else "cp1252"
        )
        try:
            content = content.decode(encoding).encode().removeprefix(codecs.BOM_UTF8)
        except UnicodeError as error:
            line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise InputError(
                f"{path}:{line}: this is not text in {encoding.removesuffix('-sig')}. "
                "Save it as UTF-8."
            ) from None
    if (zero := content.find(b"\0")) >= 0:
        line = content.count(b"\n", 0, zero) + 1
        raise InputError(f"{path}:{line}: this is not text: it has a zero byte. Save it as UTF-8.")
    return content, encoding


def _is_valid_utf8(content: bytes) -> bool:
    """In pieces, so that a large file is not held twice."""
    decoder, view = codecs.getincrementaldecoder("utf-8")(), memoryview(content)
    try:
        for start in range(0, len(view), 2**18):
            decoder.decode(view[start : start + 2**18])
        decoder.decode(b"", final=True)
    except UnicodeError:
        return False
    return True


def to_text(content: bytes, path: Path) -> str:
    return to_utf8(content, path)[0].decode().replace("\r\n", "\n").replace("\r", "\n")
