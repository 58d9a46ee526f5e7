"""Remembers the digests of a folder's files, so that one that is untouched need not be read."""

import contextlib
import hashlib
import json
import os
import time
from collections.abc import Callable
from pathlib import Path

from ...stages.store.layout import Store

DigestOf = Callable[[Path], str | None]

_SECOND = 10**9
# A file could change again within the same tick of its disk's clock. Some disks count in seconds.
_FINE_TICK, _COARSE_TICK = _SECOND // 20, 2 * _SECOND


class FileDigests:
    """Goes by a file's inode, size and time of change. No program can set that time."""

    def __init__(self, store: Store, pipeline: str, stage: str, forgets: bool) -> None:
        name = hashlib.sha256(f"{pipeline}\0{stage}".encode()).hexdigest()
        self._store, self._file = store, f"partitions/digests/{name}.json"
        self._before: dict[str, str] | None = {} if forgets else None
        self._settled: dict[str, str] = {}
        self.by_path: dict[str, str] = {}
        """Those that were asked for."""

    def digest(self, read: DigestOf, path: Path) -> str | None:
        now = time.time_ns()
        try:
            status = path.stat()
        except OSError:
            return None
        changed = status.st_ctime_ns
        stamp = f"{path.absolute()} {status.st_ino} {status.st_size} {status.st_mtime_ns} {changed}"
        stamp = hashlib.sha256(os.fsencode(stamp)).hexdigest()
        if digest := self._remembered().get(stamp) or read(path):
            self.by_path[str(path)] = digest
            if now - changed > (_FINE_TICK if changed % _SECOND else _COARSE_TICK):
                self._settled[stamp] = digest
        return digest

    def _remembered(self) -> dict[str, str]:
        if self._before is None:
            self._before = {}
            with contextlib.suppress(OSError, ValueError, TypeError):
                self._before = dict(json.loads((self._store.root / self._file).read_bytes()))
        return self._before

    def save(self, run_id: str) -> None:
        if self._settled and self._settled != self._before:
            self._store.put(self._file, json.dumps(self._settled).encode(), run_id)
