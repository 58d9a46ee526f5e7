"""Lists the files that a `path` stands for, on disk or in a bucket, each with its version."""

import hashlib
import os
import re
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from ...schemas.errors import InputError, KenflowError
from ...schemas.settings.addresses import Address

if TYPE_CHECKING:
    from .parsed_files import Parsed

DELTA_LOG = "_delta_log"
# What marks a folder that keeps files of dead rows, where only a log tells the live ones.
LOGS = {
    DELTA_LOG: "Delta Lake",
    "metadata/*.metadata.json": "Iceberg",
    ".hoodie": "Hudi",
    "_spark_metadata": "Spark streaming",
}
_WILDCARD = re.compile(r"[*?]|\[.+\]")
_AT_PATH = ("path",)


class SourceFile(NamedTuple):
    """One file or object of a table, as it stood when it was listed."""

    name: str
    """Its path under the listing's root."""
    place: Path | Address
    size: int | None
    """None if a web server does not say."""
    stamp: str | None
    """Its ETag, or on disk its inode and time of change. None if there is nothing to go by."""
    parsed: "Parsed | None" = None
    """Set where `place` holds only its parsed cells."""
    is_checked: bool = False
    """Whether `place` is our own Parquet copy, whose statistics are true and which has no NaN."""

    @property
    def path(self) -> Path:
        """Its place, once that is on disk."""
        assert isinstance(self.place, Path)
        return self.place

    def version(self) -> str | None:
        """Returns what changes whenever its content does. On disk, that takes reading it."""
        if isinstance(self.place, Address) or self.stamp is None:
            return self.stamp
        try:
            with self.place.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise InputError(f"{self.place} cannot be read: {error.strerror}.", _AT_PATH) from None


class Listing(NamedTuple):
    """The files of one table, in the order of its rows."""

    source: Path | Address
    """The path as it was given."""
    kind: Literal["file", "folder", "glob", "delta"]
    root: Path | Address
    """The folder that the names start from. Of a glob, that is all before its first wildcard."""
    files: Sequence[SourceFile]
    """Of a Delta Lake table, only those of its log."""
    logs: Sequence[tuple[str, str]] = ()
    """In a bucket, each folder under the root that has one of `LOGS`, and which."""

    def only(self, names: Collection[str]) -> "Listing":
        return self._replace(files=[file for file in self.files if file.name in names])

    def still_holds(self) -> bool:
        """Says whether the path still stands for just these files, unchanged."""
        try:
            return list_files(self.source) == self
        except KenflowError:
            return False


def is_glob(path: Path) -> bool:
    """A name that exists is never a pattern."""
    return bool(_split(path)[1])


def list_files(path: Path | Address) -> Listing:
    """Refuses a glob that matches nothing, and an address at which there is nothing."""
    if isinstance(path, Address):
        return _in_bucket(path)
    root, pattern = _split(path)
    if pattern:
        return _matched(path, root, _on_disk(root, pattern) if os.path.isdir(root) else [])
    if not os.path.isdir(path):
        return Listing(path, "file", path.parent, [_stamped(path.name, path)])
    if os.path.isdir(path / DELTA_LOG):
        return Listing(path, "delta", path, _on_disk(path, [DELTA_LOG, "**"]))
    return Listing(path, "folder", path, _on_disk(path, ["**"]))


def overlap(used: Path | Address, written: Path | Address) -> bool:
    """Says whether one lies in the other, or the first is a glob that would take the second."""
    if isinstance(used, Path) and isinstance(written, Path):
        root, pattern = _split(used)
        above, parts = (Path(os.path.realpath(path)).parts for path in (root, written))
    elif isinstance(used, Address) and isinstance(written, Address):
        if (used.scheme, used.endpoint) != (written.scheme, written.endpoint):
            return False
        folder, pattern = _split_key(used)
        above, parts = (tuple(own.key.rstrip("/").split("/")) for own in (folder, written))
    else:
        return False
    if parts[: len(above)] == above:
        return not pattern or _matches(parts[len(above) :], pattern)
    return above[: len(parts)] == parts


def changed_while_read(place: Path | Address) -> InputError:
    return InputError(f"{place} changed while it was read. Run again once it is written.", _AT_PATH)


def _split(path: Path) -> tuple[Path, Sequence[str]]:
    parts = path.parts
    for at, part in enumerate(parts):
        if _WILDCARD.search(part) and not os.path.lexists(Path(*parts[: at + 1])):
            return Path(*parts[:at]), parts[at:]
    return path, ()


def _matched(source: Path | Address, root: Path | Address, files: list[SourceFile]) -> Listing:
    if not files:
        raise InputError(f"No file matches {source}. Check the path.", _AT_PATH)
    return Listing(source, "glob", root, files)


def _matches(parts: Sequence[str], pattern: Sequence[str], is_folder: bool = False) -> bool:
    """Says whether a file is taken, or whether a folder may hold one that is.

    A pattern that matches a folder takes all that is in it.
    """
    if not parts:
        return is_folder or not pattern
    name, (first, *rest) = parts[0], pattern or ["**"]
    is_file = len(parts) == 1 and not is_folder
    if first == "**":
        if rest and _matches(parts, rest, is_folder):
            return True
        is_entered = not _is_note(name, "*", is_file)
        return is_entered and (not rest if is_file else _matches(parts[1:], pattern, is_folder))
    is_named = name == first or (fnmatchcase(name, first) and not _is_note(name, first, is_file))
    return is_named and _matches(parts[1:], rest, is_folder)


def _is_note(name: str, pattern: str, is_file: bool) -> bool:
    """Writers keep their own notes under names that start with `_` or a dot.

    `*.csv` takes `_old.csv` all the same, as a shell does.
    """
    if not name.startswith((".", "_")) or name[0] == pattern[0]:
        return False
    return (name[0] == "." or pattern.endswith("*")) if is_file else "=" not in name


def _on_disk(root: Path, pattern: Sequence[str]) -> list[SourceFile]:
    return [_stamped("/".join(parts), root.joinpath(*parts)) for parts in _walk(root, pattern)]


def _walk(root: Path, pattern: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """In order of name, with a folder's own files first."""
    seen = set()

    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}.")

    for parent, folders, names in os.walk(root, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # links can form a circle
            folders.clear()
            continue
        seen.add(real)
        above = Path(parent).relative_to(root).parts
        folders[:] = sorted(name for name in folders if _matches((*above, name), pattern, True))
        yield from ((*above, name) for name in sorted(names) if _matches((*above, name), pattern))


def _stamped(name: str, path: Path) -> SourceFile:
    try:
        status = os.stat(path)
    except OSError:
        return SourceFile(name, path, 0, None)  # whoever reads it says what is wrong
    stamp = f"{status.st_ino} {status.st_ctime_ns}" if os.path.isfile(path) else None
    return SourceFile(name, path, status.st_size, stamp)


def _split_key(address: Address) -> tuple[Address, Sequence[str]]:
    bucket, *parts = address.key.rstrip("/").split("/")
    first = next((at for at, part in enumerate(parts) if _WILDCARD.search(part)), len(parts))
    return address.at("/".join([bucket, *parts[:first]])), parts[first:]


def _in_bucket(address: Address) -> Listing:
    from ..base import buckets

    parent, _, name = address.key.rpartition("/")
    may_be_object = parent and name and "*" not in address.key
    if (address.is_web or may_be_object) and (found := buckets.look_up(address)):
        file = SourceFile(address.name, address, *found)
        return Listing(address, "file", address.at(parent or name), [file])
    root, pattern = (address, ()) if address.is_web else _split_key(address)
    start = _WILDCARD.split(pattern[0])[0] if pattern else ""
    objects = {} if address.is_web else buckets.objects_under(root, start)

    def matching(pattern: Sequence[str]) -> list[SourceFile]:
        paths = (name.split("/") for name in objects)
        taken = sorted((p[:-1], "/".join(p)) for p in paths if _matches(p, pattern))
        return [SourceFile(name, root / name, *objects[name]) for _, name in taken]

    if pattern:
        return _matched(address, root, matching(pattern))._replace(logs=_logs_among(objects))
    if not objects:
        raise InputError(f"{address} does not exist. Check the path.", _AT_PATH)
    if log := matching([DELTA_LOG, "**"]):
        return Listing(address, "delta", root, log)
    return Listing(address, "folder", root, matching(["**"]), _logs_among(objects))


def _logs_among(names: Collection[str]) -> list[tuple[str, str]]:
    found = set()
    for mark in LOGS:
        folder, _, ending = mark.partition("/*")
        inside = (name for name in names if f"/{folder}/" in name and name.endswith(ending))
        found |= {(name.partition(f"/{folder}/")[0], mark) for name in inside}
    return sorted(found)
