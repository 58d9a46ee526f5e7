"""Digests everything that a stage's result depends on, to decide whether it can be reused."""

import functools
import hashlib
import json
import os
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, Future, wait
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from ...schemas.errors import Setting
from ...schemas.settings.addresses import Address
from ...schemas.settings.stage import values_of_type
from ...stages.base.files import read_bytes, require_file
from ...stages.base.waiting import POLL_SECONDS
from ...stages.builtin import BUILT_IN_KINDS
from ...stages.code_digest import code_digest
from ...stages.store.layout import file_digest
from ..pipeline.pipeline import Pipeline, Stage

if TYPE_CHECKING:
    from ...stages.tables.listing import Listing
    from .file_digests import DigestOf, FileDigests

# How a stage is run, and not what it computes. The device in effect is a part of its own.
_NOT_SETTINGS = {"device", "retries", "retry_delay", "reuse", "timeout"}
EARLIER = "stage "
"""Starts the name of the part for a stage that is solved along."""
MOST_BYTES_AT_ONCE = 2**23
"""A larger file is digested while its stage runs."""
_BLOCK_BYTES = 2**21


class _Digesting:
    """Digests a large file or folder on a thread, so that its stage need not wait to begin."""

    def __init__(self, digest_with: "Callable[[DigestOf], str]") -> None:
        self.outcome: Future[str] = Future()
        self.is_wanted = True
        threading.Thread(target=self._work, args=(digest_with,), daemon=True).start()

    def _work(self, digest_with: "Callable[[DigestOf], str]") -> None:
        try:
            self.outcome.set_result(digest_with(self._file_digest))
        except BaseException as failure:
            self.outcome.set_exception(failure)

    def _file_digest(self, path: Path) -> str | None:
        digest, block = hashlib.sha256(), memoryview(bytearray(_BLOCK_BYTES))
        try:
            with path.open("rb", buffering=0) as file:
                while size := file.readinto(block):
                    if not self.is_wanted:
                        raise CancelledError
                    digest.update(block[:size])
        except OSError:
            return None
        return digest.hexdigest()


class Fingerprint(NamedTuple):
    """Holds a digest for each named part, so that a dry run can say which one changed."""

    coming: dict[str, str | _Digesting]
    files: dict[Path, tuple[int, ...] | None]
    """Each file as it stood just before it was digested."""
    listing: "Listing | None" = None
    """Likewise, those of a glob or a bucket."""

    @property
    def parts(self) -> dict[str, str]:
        """Waits for those of large files."""
        return {
            name: part if isinstance(part, str) else part.outcome.result()
            for name, part in self.coming.items()
        }

    def wait(self, progress: Callable[[str], None]) -> None:
        """Waits likewise, in a way that `progress` can stop."""
        for name, part in self.coming.items():
            if not isinstance(part, str):
                while wait([part.outcome], POLL_SECONDS).not_done:
                    progress(f"digesting {name}")
                part.outcome.result()

    def if_ready(self) -> "Fingerprint | None":
        """For a stage that has failed: gives up, rather than wait."""
        pending = [part for part in self.coming.values() if not isinstance(part, str)]
        if all(part.outcome.done() and not part.outcome.exception() for part in pending):
            return self
        for part in pending:
            part.is_wanted = False
        return None

    @property
    def digest(self) -> str:
        return _digest(sorted(self.parts.items()))

    def still_holds(self) -> bool:
        """False if a file changed since, and the stage may have read something else."""
        if self.listing and not self.listing.still_holds():
            return False
        return all(_stamp(path) == stamp for path, stamp in self.files.items())


def fingerprint(
    pipeline: Pipeline,
    stage: Stage,
    inputs: Mapping[str, str],
    earlier: Mapping[str, str] = {},
    remembered: "FileDigests | None" = None,
) -> Fingerprint:
    """`inputs` has the digest of each table that the stage reads.

    `earlier` has that of the fingerprint of each stage that it may solve along.
    """
    kind = stage.kind
    named = {path: setting for setting, path in values_of_type(stage.settings, Path)}
    files = {Path(path): _stamp(path) for path in kind.reads(stage.settings)}
    labels: dict[Path, str] = {}
    for path in files:
        label = f"file {path.name}"
        while label in labels.values():
            label += "'"
        labels[path] = label
    settings = {key: value for key, value in stage.settings if key not in _NOT_SETTINGS}
    if kind.solves:
        del settings["params"]  # each is a part of its own
    parts: dict[str, str | _Digesting] = {
        "code": code_digest(stage.settings.uses, pipeline.folder),
        "settings": _digest(_plain(settings, labels)),
        "device": pipeline.device_of(stage),
    }
    parts |= {name: _digest(value) for name, value in kind.depends_on(stage.settings).items()}
    parts |= {f"parameter {name}": _digest(value) for name, value in stage.params.items()}
    parts |= {f"table {name}": digest for name, digest in inputs.items()}
    parts |= {f"{EARLIER}{name}": digest for name, digest in earlier.items()}
    is_alike = kind.solves or (
        stage.settings.uses in BUILT_IN_KINDS and stage.settings.uses != "sql"
    )
    if not is_alike and pipeline.feeds_a_solve(stage):
        parts["whether it feeds a solve"] = "yes"

    def part(digest_with: "Callable[[DigestOf], str]", size: int) -> str | _Digesting:
        def digest(read: "DigestOf") -> str:
            return digest_with(functools.partial(remembered.digest, read) if remembered else read)

        return _Digesting(digest) if size > MOST_BYTES_AT_ONCE else digest(file_digest)

    for path, label in labels.items():
        content = functools.partial(_content_digest, path, named.get(path, ()))
        parts[label] = part(content, sum((files[path] or ())[1::3]))
    if listing := kind.lists(stage.settings):
        size = sum(file.size or 0 for file in listing.files if isinstance(file.place, Path))
        parts[f"file {listing.source.name}"] = part(
            functools.partial(_listed_digest, listing), size
        )
    return Fingerprint(parts, files, listing)


def _listed_digest(listing: "Listing", of_file: "DigestOf") -> str:
    """A file with no version is never the same twice."""
    versions = []
    for name, place, _, stamp, *_ in listing.files:
        version = of_file(place) if stamp and isinstance(place, Path) else stamp
        versions.append([name, version or os.urandom(16).hex()])
    return _digest(versions)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _plain(value: Any, files: Mapping[Path, str]) -> Any:
    """Without the folders of files that are digested, so that a pipeline can move."""
    if isinstance(value, Path):
        return files.get(value) or str(value.absolute())
    if isinstance(value, Address):
        return value.identity
    if isinstance(value, BaseModel | dict):
        return [[str(key), _plain(item, files)] for key, item in dict(value).items()]
    if isinstance(value, list | tuple | set | frozenset):
        items = [_plain(item, files) for item in value]
        return items if isinstance(value, list | tuple) else sorted(items, key=repr)
    if hasattr(value, "get_secret_value"):
        return _plain(value.get_secret_value(), files)
    return to_jsonable_python(value, fallback=repr, bytes_mode="hex")


def _walk(folder: Path) -> list[Path]:
    found, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if os.path.realpath(parent) in seen:  # links can form a circle
            folders.clear()
        seen.add(os.path.realpath(parent))
        folders.sort()
        found += [Path(parent, name) for name in sorted(names)]
    return [path for path in found if path.is_file()]


def _stamp(path: Path) -> tuple[int, ...] | None:
    """Returns the inode, the size and the time of change of each file in turn."""
    try:
        found = [os.stat(file) for file in (_walk(path) if os.path.isdir(path) else [path])]
    except OSError:
        return None
    return tuple(n for stat in found for n in (stat.st_ino, stat.st_size, stat.st_ctime_ns))


def _content_digest(path: Path, setting: Setting, of_file: "DigestOf") -> str:
    if path.is_dir():
        return _digest([[str(file.relative_to(path)), of_file(file)] for file in _walk(path)])
    require_file(path, setting)
    if not path.is_file():
        return os.urandom(32).hex()  # a pipe can be read only once, and is never the same twice
    return of_file(path) or hashlib.sha256(read_bytes(path, setting)).hexdigest()
