"""Writes one run into the store."""

import hashlib
import os
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq

from ...schemas.arrow import trace_table
from ...schemas.record import Record
from ...schemas.run_traces import FileRow, RowKey, RunRow
from ...schemas.traces import TRACE_TABLES
from .layout import Store

_TABLE_OF = {record: table for table, record in TRACE_TABLES.items()}


def _parquet(table: pa.Table) -> memoryview:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    return memoryview(sink.getvalue())


class Recorder:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.run_id = f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{os.urandom(4).hex()}"
        self._pending: dict[type[Record], list[tuple[RowKey, Record]]] = defaultdict(list)
        self._flushes = 0

    def add(self, key: RowKey, row: Record) -> None:
        self._pending[type(row)].append((key, row))

    def pending_rows(self) -> list[Record]:
        return [row for rows in self._pending.values() for _, row in rows]

    def flush(self) -> None:
        """Writes the pending rows, those of `stages` last: they vouch for the others."""
        self._flushes += 1
        for record in sorted(self._pending, key=lambda record: _TABLE_OF[record] == "stages"):
            file = f"traces/{_TABLE_OF[record]}/{self.run_id}.{self._flushes}.parquet"
            self.store.put(file, _parquet(trace_table(record, self._pending[record])))
            del self._pending[record]

    def write_run(self, row: RunRow) -> None:
        """Replaces the run's one row."""
        table = trace_table(RunRow, [(RowKey(run_id=self.run_id), row)])
        self.store.put(f"traces/runs/{self.run_id}.parquet", _parquet(table))

    def keep_source(
        self, key: RowKey, role: Literal["pipeline", "rules"], path: Path, content: bytes
    ) -> str:
        file, digest = self._keep_once("sources", ".yaml" if role == "pipeline" else ".lp", content)
        self.add(key, FileRow(role=role, name=str(path), file=file, digest=digest))
        return digest

    def keep_table(self, key: RowKey, name: str, table: pa.Table) -> str:
        """Keeps a stage's only output by its content, and a named one under the run."""
        content = _parquet(table)
        if name:
            file = f"results/{self.run_id}/{key.stage}/{name}.parquet"
            digest = hashlib.sha256(content).hexdigest()
            self.store.put(file, content)
        else:
            file, digest = self._keep_once("tables", ".parquet", content)
        role = "result" if name else "table"
        self.add(key, FileRow(role=role, name=name, file=file, digest=digest, rows=table.num_rows))
        return digest

    def _keep_once(self, folder: str, suffix: str, content: bytes | memoryview) -> tuple[str, str]:
        digest = hashlib.sha256(content).hexdigest()
        file = f"{folder}/{digest}{suffix}"
        # A copy that was damaged would fail the audit of every later run.
        if file_digest(self.store.root / file) != digest:
            self.store.put(file, content)
        return file, digest


def file_digest(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
