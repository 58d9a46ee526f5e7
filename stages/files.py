"""Reading users' files, in the encodings that they really save them in."""

import codecs
import os
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path

from ..schemas.errors import InputError, Setting, suggest

shipped_files: ContextVar[Mapping[str, bytes] | None] = ContextVar("shipped_files", default=None)
"""On another machine, these stand in for the disk. The keys are normalised paths."""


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


def read_bytes(path: Path, setting: Setting | None = None) -> bytes:
    require_file(path, setting)
    if (shipped := shipped_files.get()) is not None:
        return shipped[os.path.normpath(path)]
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.", setting) from None


def to_utf8(content: bytes, path: Path) -> bytes:
    """Goes by a byte-order mark; without one, takes UTF-8 if it fits and Windows-1252 if not."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif content.startswith(codecs.BOM_UTF8):
        encodings = ["utf-8-sig"]
    else:
        encodings = [] if content.isascii() else ["utf-8", "cp1252"]
    for encoding in encodings:
        try:
            content = content.decode(encoding).encode()
            break
        except UnicodeError as error:
            if encoding == encodings[-1]:
                line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
                raise InputError(f"{path}:{line}: this is not text. Save it as UTF-8.") from None
    if (zero := content.find(b"\0")) >= 0:
        line = content.count(b"\n", 0, zero) + 1
        raise InputError(f"{path}:{line}: this is not text: it has a zero byte. Save it as UTF-8.")
    return content


def to_text(content: bytes, path: Path) -> str:
    return to_utf8(content, path).decode().replace("\r\n", "\n").replace("\r", "\n")
