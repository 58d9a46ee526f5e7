"""Defines `kenflow.open_store`, which lets Python read past runs as the commands do."""

from pathlib import Path

import pyarrow as pa

from ...schemas.errors import AuditError, InputError, suggest
from ...stages.store import layout
from ...stages.store.solves import read_run
from ..pipeline.pipeline import full_name
from ..runner import housekeeping
from .reporting import StrPath, reporting, store_path


class Store:
    """The record of past runs. `run` is a run's id, or its start or end; by default the latest."""

    def __init__(self, store: layout.Store) -> None:
        self._store = store

    @property
    def path(self) -> Path:
        return self._store.root

    def runs(self) -> pa.Table:
        """The latest first."""
        from ...stages.store.reader import runs_table

        return runs_table(self._store)

    def query(self, sql: str, run: str | None = None) -> pa.Table:
        """One SELECT over the traces and the stages' tables; of all runs, unless one is named."""
        from ...stages.store.query import query_store

        return query_store(self._store, sql, run)

    def table(self, name: str, run: str | None = None) -> pa.Table:
        """A stage's table, as `stage` or `stage.output`. `output` will do where only one has it."""
        stored = read_run(self._store, run)
        files = {
            full_name(stage, output): file
            for stage in stored.completed()
            for output, file in stored.tables_of(stage).items()
        }
        found = [name] if name in files else [full for full in files if full.endswith(f".{name}")]
        if len(found) != 1:
            hint = f"Say `{'` or `'.join(found)}`." if found else suggest(name, files, "tables")
            raise InputError(f"`{name}` is not one table of run {stored.run_id}. {hint}")
        return files[found[0]].read()

    def audit(self, run: str | None = None) -> pa.Table:
        """The audits that the run passes. Raises `AuditError` if it fails any."""
        from ...stages.audits.auditing import built_in_findings, recorded_findings

        run_id = read_run(self._store, run).run_id
        findings = built_in_findings(self._store, run_id) + recorded_findings(self._store, run_id)
        if failed := [f"`{finding.name}`" for finding in findings if finding.offending_rows]:
            raise AuditError(
                f"Run {run_id} fails {', '.join(failed)}. `kenflow audit {run_id}` has the rows."
            )
        return pa.Table.from_pylist([{"name": f.name, "built_in": f.built_in} for f in findings])

    def __repr__(self) -> str:
        return f"kenflow.open_store({str(self.path)!r})"


def open_store(path: StrPath | None = None) -> Store:
    """By default, `KENFLOW_STORE` or `.kenflow`."""
    with reporting() as reporter:
        return Store(housekeeping.open_store(store_path(path), reporter))
