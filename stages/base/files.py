"""Reads users' files, from the disk or as shipped to a worker, and turns their bytes into text."""

import codecs
import os
import re
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from ...schemas.errors import InputError, Setting, suggest

shipped_files: ContextVar[Mapping[str, bytes] | None] = ContextVar("shipped_files", default=None)
"""On another machine, these stand in for the disk. The keys are normalised paths."""

SAMPLE_BYTES = 2**17
_WESTERN = "cp1252"
CODE_PAGES = (*(f"cp{n}" for n in (*range(1250, 1258), 874, 932, 949)), "gb18030", "big5hkscs")
"""What Windows saves text in, around the world."""
# Lone accents fit many code pages: chardet reads `Muñoz` as Polish, and `10 à 20` as Russian. So
# Windows-1252, the commonest, gives way only over whole words, and to a clear lead in confidence.
_WORD_WITHOUT_ASCII = re.compile(rb"[\x80-\xff]{3}")
_CLEAR_LEAD = 0.1
# These bytes are accents and quotes in UTF-8. A file that has them and is not UTF-8 is damaged.
SIGNS_OF_UTF8 = re.compile(rb"\xc3[\xa0-\xbf]|\xe2\x80")


class Decoded(NamedTuple):
    """A file's text as UTF-8, and the encoding that it was read in."""

    content: bytes
    encoding: str
    rival: str | None = None
    """Where the encoding is a guess, the next likeliest."""
    odds: float = 0
    """How many times as likely as the guess the detector finds that rival."""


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


def to_utf8(
    content: bytes, path: Path | str, encoding: str | None = None, among: Sequence[str] = CODE_PAGES
) -> Decoded:
    """Converts a file to UTF-8. Without `encoding`, it may guess one of the code pages `among`."""
    rival, odds = None, 0
    if encoding is None and (content.isascii() or _is_valid_utf8(content)):
        encoding = "utf-8-sig" if content.startswith(codecs.BOM_UTF8) else "utf-8"
        content = content.removeprefix(codecs.BOM_UTF8)
    else:
        if not encoding:
            has_signs = content.startswith(codecs.BOM_UTF8) or SIGNS_OF_UTF8.search(content)
            sample = from_first_accent(content)
            encoding, rival, odds = detect_encoding(sample, bool(has_signs), among)
        try:
            content = content.decode(encoding).encode().removeprefix(codecs.BOM_UTF8)
        except UnicodeError as error:
            line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise not_text_in(encoding, f"{path}:{line}") from None
    if (zero := content.find(b"\0")) >= 0:
        line = content.count(b"\n", 0, zero) + 1
        raise has_a_zero_byte(f"{path}:{line}")
    return Decoded(content, encoding, rival, odds)


def not_text_in(encoding: str, place: str) -> InputError:
    return InputError(
        f"{place}: this is not text in {encoding.removesuffix('-sig')}. Save it as UTF-8."
    )


def has_a_zero_byte(place: str) -> InputError:
    return InputError(f"{place}: this is not text: it has a zero byte. Save it as UTF-8.")


def detect_encoding(
    sample: bytes, has_signs_of_utf8: bool, among: Sequence[str] = CODE_PAGES
) -> tuple[str, str | None, float]:
    """Returns the encoding of a file that is not valid UTF-8, and any rival with its odds.

    The sample is what `from_first_accent` gives.
    """
    import chardet  # a tenth of a second, which UTF-8 does not pay

    results = chardet.detect_all(
        sample,
        ignore_threshold=True,
        compat_names=False,
        include_encodings=["utf-16", "utf-32", *among],
    )
    scores = {result["encoding"] or _WESTERN: result["confidence"] for result in results}
    best = next(iter(scores))
    if best.startswith("utf"):
        return best, None, 0
    if has_signs_of_utf8:
        return "utf-8", None, 0
    lead = scores[best] - scores.get(_WESTERN, 0)
    if lead < _CLEAR_LEAD or not _WORD_WITHOUT_ASCII.search(sample):
        best = _WESTERN
    rival = next((name for name in scores if name != best), best)
    return best, rival, scores.get(rival, 0) / (scores.get(best) or 1e-9)


def from_first_accent(content: bytes) -> bytes:
    """Returns a sample that starts on the first line that is not ASCII, however late that comes."""
    accent = re.search(rb"[\x80-\xff]", content)
    start = content.rfind(b"\n", 0, accent.start() if accent else 0) + 1
    return content[start : start + SAMPLE_BYTES]


def _is_valid_utf8(content: bytes) -> bool:
    """Decodes it in pieces, so that a large file is not held twice."""
    pieces = (content[start : start + 2**18] for start in range(0, len(content), 2**18))
    try:
        return all(codecs.iterdecode(pieces, "utf-8"))
    except UnicodeError:
        return False


def to_text(content: bytes, path: Path) -> str:
    """Returns the text of a rule or pipeline file, with plain line ends.

    No code page but Windows-1252 is considered: the store keeps these files as bytes, and they
    must mean the same when a later version of the detector reads them.
    """
    text = to_utf8(content, path, among=[_WESTERN]).content.decode()
    return text.replace("\r\n", "\n").replace("\r", "\n")


def database_in(path: Path) -> str | None:
    """Returns `sqlite` or `duckdb` if the file is such a database."""
    # Looking into a pipe would use it up.
    head = read_bytes(path, ("path",), 16) if os.path.isfile(path) else b""
    is_duckdb = head[8:12] == b"DUCK" and b"\0" in head[12:]
    return "sqlite" if head == b"SQLite format 3\0" else "duckdb" if is_duckdb else None
