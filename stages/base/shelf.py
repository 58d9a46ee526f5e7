"""Keeps what a stage made of each of a table's files, for the pipeline's next run."""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...schemas.errors import KenflowError


@dataclass(frozen=True)
class Shelf:
    """A folder that an attempt fills, and that of an earlier run from which it may take.

    An entry is named by its digest. One that is missing or damaged is simply made again.
    """

    folder: Path
    earlier: Path | None = None
    why_empty: str = "it has no earlier result"
    """Why there is no `earlier`, or nothing in it."""
    digests: Mapping[str, str] = field(default_factory=dict)
    """Those of the stage's files on disk, by path, as the run has found them."""

    def earlier_notes(self, name: str) -> Any:
        """Returns what the earlier run gave to `note`, or None."""
        with contextlib.suppress(OSError, ValueError):
            if self.earlier:
                digest, _, notes = (self.earlier / name).read_bytes().partition(b"\n")
                if hashlib.sha256(notes).hexdigest() == digest.decode():
                    return json.loads(notes)
        return None

    def note(self, name: str, notes: Any) -> None:
        content = json.dumps(notes).encode()
        with self._writing():
            digest = hashlib.sha256(content).hexdigest().encode()
            (self.folder / name).write_bytes(b"\n".join([digest, content]))

    def take(self, entry: str) -> bool:
        """Brings over an entry of the earlier run, and says whether it is here now, and whole."""
        path = self.folder / entry
        if path.exists():
            return True
        if not self.earlier or not entry.isalnum():
            return False
        with contextlib.suppress(OSError):
            self.folder.mkdir(parents=True, exist_ok=True)
            try:
                os.link(self.earlier / entry, path)
            except OSError:  # not every disk has links
                shutil.copyfile(self.earlier / entry, path)
            if _digest_of(path) == entry:
                return True
        path.unlink(missing_ok=True)
        return False

    def put(self, content: bytes | memoryview) -> str:
        """Returns the name of the new entry."""
        with self.drafting() as draft:
            draft.write_bytes(content)
        return self.keep(draft, hashlib.sha256(content).hexdigest())

    @contextlib.contextmanager
    def drafting(self) -> Iterator[Path]:
        """Yields the path of a new file, to be given to `keep` once it is written."""
        with self._writing():
            yield self.folder / f"{os.urandom(8).hex()}.tmp"

    def keep(self, draft: Path, digest: str | None = None) -> str:
        with self._writing():
            return draft.replace(self.folder / (digest or _digest_of(draft))).name

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            yield
        except OSError as error:
            raise KenflowError(
                f"The store could not write {self.folder}: {error.strerror}. "
                "Mend that, or use another --store."
            ) from error


def _digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
