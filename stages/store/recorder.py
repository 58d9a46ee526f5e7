"""Writes one run into the store."""

import contextlib
import hashlib
import itertools
import os
import shutil
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple, Self

import pyarrow as pa
import pyarrow.parquet as pq

from ...schemas.traces.arrow import trace_table
from ...schemas.traces.catalog import TABLE_OF_RECORD, TRACE_TABLES
from ...schemas.traces.record import Record
from ...schemas.traces.runs import FileRow, RowKey, RunRow
from ..base.files import flush_to_disk
from ..tables.encoding import is_result, status_counts, write_large
from ..tables.stored import AnyTable, StoredTable
from . import locks
from .layout import Store, file_digest, to_parquet

_FOLDERS = {"pipeline": "sources/{}.yaml", "rules": "sources/{}.lp", "table": "tables/{}.parquet"}
# Below this, a table is encoded in memory, and counted without Arrow's compute functions.
FEW_ROWS = 20_000

Rows = Sequence[tuple[RowKey, Record]]


class Kept(NamedTuple):
    """A file for the store, and what its row in `files` will say."""

    role: Literal["pipeline", "rules", "table", "result"]
    name: str
    content: bytes | memoryview | Path
    """A large table is in a draft."""
    digest: str
    rows: int | None = None
    known: int | None = None
    possible: int | None = None

    @classmethod
    def source(cls, role: Literal["pipeline", "rules"], path: Path, content: bytes) -> Self:
        return cls(role, str(path), content, hashlib.sha256(content).hexdigest())

    def open(self) -> pq.ParquetFile:
        content = self.content
        return pq.ParquetFile(content if isinstance(content, Path) else pa.BufferReader(content))

    def table(self) -> AnyTable:
        """Returns the table, which stays on disk if it is there."""
        if isinstance(self.content, Path):
            table = StoredTable(self.content)
            if self.known is not None and self.known + (self.possible or 0) == self.rows:
                table.statuses = {"known": self.known, "possible": self.possible or 0}
            return table
        with self.open() as file:
            return file.read()


def output_digest(files: Iterable[Kept]) -> str:
    tables = sorted((kept.name, kept.digest) for kept in files if kept.role != "rules")
    return hashlib.sha256("".join(map(":".join, tables)).encode()).hexdigest()


class Recorder:
    """Writes the rows and files of one run, a stage at a time. Several threads may share it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.run_id = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(4).hex()}"
        self._numbers = itertools.count(1)
        self._folders: set[Path] = set()
        self._lock = threading.Lock()
        self._claim: int | None = None
        self._ended = False

    def begin(self, row: RunRow) -> None:
        with self.store.writing(self._live_file):
            self._claim = locks.claim(self._live_file)
        self.write_run(row)

    def write_run(self, row: RunRow) -> None:
        """Replaces the run's one row."""
        table = trace_table(RunRow, [(RowKey(run_id=self.run_id), row)])
        with self._lock, self.store.writing(self.store.root):
            # The last row must not reach the disk before what it vouches for.
            for folder in self._folders if row.status != "running" else ():
                with contextlib.suppress(FileNotFoundError):
                    flush_to_disk(folder)
            self._put(f"traces/runs/{self.run_id}.parquet", to_parquet(table))
            self._ended = row.status != "running"

    def release(self) -> None:
        """A run that could not write its last row, or drop its drafts, is left for recovery."""
        if self._claim is not None:
            with contextlib.suppress(OSError):
                self.store.drop_drafts(self.run_id)
                if self._ended:
                    self._live_file.unlink(missing_ok=True)
            locks.close(self._claim)
            self._claim = None

    def encode(self, name: str, table: AnyTable, progress: Callable[[int], None]) -> Kept:
        """A stage's only output is kept by its content, and a named one under the run."""
        if isinstance(table, StoredTable):
            is_ours = table.path.is_relative_to(self.store.root.absolute() / "drafts")
            content = self._as_draft(table.path, is_ours)
            digest = table.digest or file_digest(content) or ""
            statuses = status_counts(table) if name and is_result(table) else Counter[str]()
        elif len(table) < FEW_ROWS:
            content = to_parquet(table)
            digest = hashlib.sha256(content).hexdigest()
            statuses = Counter[str](table["status"].to_pylist() if is_result(table) else ())
        else:
            with self.store.drafting(self.run_id) as content:
                written = write_large(table, content, progress)
            statuses, digest = written.statuses, written.digest
        counts = (statuses["known"], statuses["possible"]) if name and is_result(table) else ()
        return Kept("result" if name else "table", name, content, digest, len(table), *counts)

    def take_over(self, kept: Kept) -> Kept:
        """Makes a draft of an earlier run's large table, which leaves that run its own file."""
        if not isinstance(kept.content, Path):
            return kept
        return kept._replace(content=self._as_draft(kept.content, is_ours=True))

    def file_of(self, stage: str | None, kept: Kept) -> str:
        if kept.role == "result":
            return f"results/{self.run_id}/{stage}/{kept.name}.parquet"
        return _FOLDERS[kept.role].format(kept.digest)

    def path_of(self, stage: str | None, kept: Kept) -> Path:
        return self.store.root.absolute() / self.file_of(stage, kept)

    def commit(self, key: RowKey, files: Iterable[Kept], rows: Rows) -> None:
        """Writes all or nothing. A stage's row in `stages` goes last, to vouch for the rest."""
        with self._lock, locks.steady(self.store):
            name = f"{self.run_id}.{'' if key.stage else 'run'}{next(self._numbers)}.parquet"
            tables: dict[str, list[tuple[RowKey, Record]]] = defaultdict(list)
            try:
                for row_key, row in [*rows, *((key, self._keep(key, kept)) for kept in files)]:
                    tables[TABLE_OF_RECORD[type(row)]].append((row_key, row))
                for table in sorted(tables, key=lambda table: table == "stages"):
                    content = to_parquet(trace_table(TRACE_TABLES[table], tables[table]))
                    self._put(f"traces/{table}/{name}", content)
            except BaseException:
                for table in sorted(tables, key=lambda table: table != "stages"):
                    with contextlib.suppress(OSError):
                        (self.store.root / "traces" / table / name).unlink()
                if key.stage:
                    results = self.store.root / "results" / self.run_id / key.stage
                    shutil.rmtree(results, ignore_errors=True)
                raise

    @property
    def _live_file(self) -> Path:
        return self.store.root / "live" / self.run_id

    def _as_draft(self, file: Path, is_ours: bool) -> Path:
        """Links to a file of the store's own, which nothing changes. Any other is copied."""
        with self.store.drafting(self.run_id) as draft:
            if is_ours:
                with contextlib.suppress(OSError):  # not every disk has links
                    os.link(file, draft)
            if not draft.exists():
                shutil.copyfile(file, draft)
        return draft

    def _put(self, file: str, content: bytes | memoryview | Path) -> None:
        self.store.put(file, content, self.run_id)
        self._folders.add((self.store.root / file).parent)

    def _keep(self, key: RowKey, kept: Kept) -> FileRow:
        file = self.file_of(key.stage, kept)
        # A shared copy that was damaged would fail the audit of every later run.
        if not _holds(self.store.root / file, kept):
            self._put(file, kept.content)
        fields = kept._asdict()
        del fields["content"]
        return FileRow(file=file, **fields)


def _holds(file: Path, kept: Kept) -> bool:
    with contextlib.suppress(OSError):
        if isinstance(kept.content, Path) and file.samefile(kept.content):
            return True
    return file_digest(file) == kept.digest
