"""Decides whether a stage must run, or whether an earlier run has its result."""

import contextlib
import hashlib
import threading
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ...schemas.errors import AuditError
from ...schemas.traces.catalog import TRACE_TABLES
from ...schemas.traces.record import Record
from ...stages.builtin import BUILT_IN_KINDS
from ...stages.loaded_code import edited_code
from ...stages.store import locks
from ...stages.store.damage import damaged_files
from ...stages.store.layout import Store, file_digest
from ...stages.store.reader import (
    Connection,
    blaming_the_store,
    despite_damage,
    rows_of,
)
from ...stages.store.recorder import Kept, output_digest
from ...stages.store.solves import trace_rows
from ...stages.tables.spool import is_large
from ..pipeline.pipeline import Pipeline, Stage
from .fingerprint import EARLIER, Fingerprint

# Findings about the data, which hold for a reused result too. Rows that record work never carry.
CARRIED_TABLES = ("warnings", "domains", "load", "plain_sql")

_HISTORY = """
create table history as
select stages.stage, run_id, coalesce(reused_from, run_id) as source, stages.started_at,
       input_digest, input_parts, loaded_code, reusable,
       run_id in (select run_id from audits where built_in and offending_rows > 0) as discredited
from stages join runs using (run_id)
where stages.status = 'completed' and pipeline = $1
"""
_BEST = """
from history where stage = $stage and ($only is null or run_id = $only)
order by input_digest = $digest desc,
         list_has_all([e.key || '=' || e.value for e in map_entries(input_parts)], $parts) desc,
         started_at desc
limit 1
"""
_OF_THE_SOURCE = ("stages", "files", *CARRIED_TABLES)


class Earlier(NamedTuple):
    """Holds a stage's result as an earlier run stored it."""

    run_id: str
    """The run that did the work, however often it has been reused since."""
    files: list[Kept]
    rows: list[Record]
    found: tuple[int | None, bool | None]
    """The `world_views` and `more` of its row."""
    loaded_code: dict[str, str]


class Decision(NamedTuple):
    """Says why a stage runs or is reused. `earlier` is set if it is reused."""

    reason: str
    earlier: Earlier | None = None
    depends: bool = False
    """Whether it is reused if the tables that are not known yet turn out the same."""
    builds_on: str | None = None
    """For a stage that runs, the run from which it may take what is made of unchanged files."""


@dataclass
class Reuse:
    """Asks the store once for all the stages of a run, which may call from several threads."""

    store: Store
    pipeline: Pipeline
    force: bool = False
    resumed: str | None = None

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._history: Connection | None = None
        self._sources: dict[tuple[object, ...], dict[str, list[dict[str, Any]]]] = {}
        self._made_something = False

    def follow(self, before: "Reuse") -> None:
        """Spares a run the reading of the history, if the run just before added nothing to it."""
        if not before._made_something and before.pipeline.name == self.pipeline.name:
            self._history = before._history

    def obstacle(self, stage: Stage) -> str | None:
        """Why the stage would run even if nothing had changed."""
        if self.force:
            return "--force was given"
        if not stage.self_contained and (not self.resumed or stage.settings.uses in BUILT_IN_KINDS):
            return (
                stage.kind.why_not_reusable or f"stages of kind `{stage.settings.uses}` always run"
            )
        if part := stage.unsteady_part:
            return f"its SQL uses {part}, which differs from run to run"
        if not stage.settings.reuse and not self.resumed:
            return "it has `reuse: false`"
        return None

    @contextlib.contextmanager
    def deciding(
        self, stage: Stage, fingerprint: Fingerprint, unknown: Collection[str] = ()
    ) -> Iterator[Decision]:
        """The earlier run cannot be pruned until the block ends."""
        if reason := self.obstacle(stage):
            yield Decision(reason)
        elif not self.store.exists():
            yield Decision("it has no earlier result")
        else:
            with locks.steady(self.store):
                decision = self._decide(stage, fingerprint, unknown)
                self._made_something |= not decision.earlier
                yield decision

    def _decide(self, stage: Stage, fingerprint: Fingerprint, unknown: Collection[str]) -> Decision:
        only = None if stage.settings.reuse and stage.self_contained else self.resumed
        parts = list(map("=".join, fingerprint.parts.items()))
        with self._lock:
            if self._history is None:
                tables = ("runs", "stages", "audits")
                self._history, _ = despite_damage(self.store, tables, self._with_history)
            found = rows_of(
                self._history,
                _BEST,
                stage=stage.name,
                digest=fingerprint.digest,
                parts=parts,
                only=only,
            )
        if not found:
            return Decision("it has no earlier result")
        (latest,) = found
        before = {
            key: was
            for key, was in (latest["input_parts"] or {}).items()
            if key not in unknown and not (unknown and key.startswith(EARLIER))
        }
        if before != fingerprint.parts:
            own, now = (_beside_data(parts, stage) for parts in (before, fingerprint.parts))
            reason = _changes(before, fingerprint.parts)
            if own != now:
                return Decision(reason)
            if fault := _fault(latest):
                return Decision(f"{reason}, and {fault}")
            return Decision(reason, builds_on=latest["source"])
        if edited := edited_code(latest["loaded_code"] or {}, self.pipeline.folder):
            return Decision(f"{edited[0]} changed, which it had loaded")
        if unknown:
            return Decision(f"it runs if {' or '.join(sorted(unknown))} changes", depends=True)
        if fault := _fault(latest):
            return Decision(fault)
        if not (earlier := self._read(latest["source"], stage.name)):
            return Decision(f"a file of run {latest['source']} is missing or damaged")
        return Decision(f"nothing changed since run {earlier.run_id}", earlier)

    def _with_history(self, traces: Connection) -> Connection:
        with blaming_the_store():
            traces.execute(_HISTORY, [self.pipeline.name]).fetchall()
        return traces

    def _rows_of_source(self, run_id: str) -> dict[str, list[dict[str, Any]]]:
        """Gives none of a run with any damaged trace, since the audits would have to read that."""
        # Pruning changes these names, so a run that is gone is not found here either.
        key = (run_id, *self.store.trace_files("runs"))
        with self._lock:
            if key not in self._sources and damaged_files(self.store, TRACE_TABLES, [run_id]):
                self._sources[key] = {table: [] for table in _OF_THE_SOURCE}
            elif key not in self._sources:
                self._sources[key] = _completed_rows(self.store, run_id)
            return self._sources[key]

    def _read(self, run_id: str, stage: str) -> Earlier | None:
        stages, files, *carried = (
            [row for row in rows if row["stage"] == stage]
            for rows in self._rows_of_source(run_id).values()
        )
        kept = []
        for row in files:
            if (content := self._content(row)) is None:
                return None
            kept.append(Kept(**{name: row.get(name, content) for name in Kept._fields}))
        if [row["output_digest"] for row in stages] != [output_digest(kept)]:
            return None
        rows = [
            TRACE_TABLES[table](**{name: row[name] for name in TRACE_TABLES[table].model_fields})
            for table, found in zip(CARRIED_TABLES, carried, strict=True)
            for row in found
        ]
        (row,) = stages
        found = row["world_views"], row["more"]
        return Earlier(run_id, kept, rows, found, row["loaded_code"] or {})

    def _content(self, row: dict[str, Any]) -> bytes | Path | None:
        """Returns a file's bytes, or the path of a large table. None if it is not as recorded."""
        try:
            path = self.store.root / row["file"]
            if row["rows"] is not None and is_large(row["rows"], path.stat().st_size):
                return path if file_digest(path) == row["digest"] else None
            content = path.read_bytes()
        except (OSError, TypeError):
            return None
        return content if hashlib.sha256(content).hexdigest() == row["digest"] else None


def _completed_rows(store: Store, run_id: str) -> dict[str, list[dict[str, Any]]]:
    """Returns a run's rows by table, without those of attempts that failed."""
    try:
        found = {table: trace_rows(store, table, run_id) for table in _OF_THE_SOURCE}
    except AuditError:
        return {table: [] for table in _OF_THE_SOURCE}
    done = {
        (row["stage"], row["attempt"]) for row in found["stages"] if row["status"] == "completed"
    }
    return {
        table: [row for row in rows if (row["stage"], row["attempt"]) in done]
        for table, rows in found.items()
    }


def _fault(run: dict[str, Any]) -> str | None:
    """Says why nothing is taken from a stage of this run."""
    if not run["reusable"]:
        return f"its files or its code changed during run {run['run_id']}"
    return f"run {run['run_id']} failed a built-in audit" if run["discredited"] else None


def _beside_data(parts: dict[str, str], stage: Stage) -> dict[str, str]:
    """Leaves out its tables, and the files that are no rules."""
    data = ("table ", EARLIER) if stage.kind.solves else ("table ", "file ")
    return {name: part for name, part in parts.items() if not name.startswith(data)}


def _changes(before: dict[str, str], now: dict[str, str]) -> str:
    changed = [name for name in now | before if before.get(name) != now.get(name)]
    words = {"code": "its code", "settings": "its settings", "device": "its device"}
    return ", ".join(words.get(name, name.rstrip("'")) for name in changed) + " changed"
