"""Takes all of a run's exports to one database through one transaction, and tries it again."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from ....schemas.errors import InputError, KenflowError
from ....schemas.settings.tables import DATABASE_SUFFIXES, ExportSettings
from ...base.files import database_in
from ...base.progress import RowsDone
from ...base.publication import Delivery, Occasion, check_destination
from ...base.waiting import interruptibly
from ..postgres import require_access, source_name
from .duckdb_file import DuckDBFile
from .postgres_server import PostgresServer
from .sqlite_file import SQLiteFile
from .transaction import LOCK_SECONDS, BusyError, Transaction
from .writing import Export, Writer


def check_database(settings: ExportSettings) -> None:
    """Checks all that it can without opening the database."""
    if not isinstance(path := settings.path, Path):
        require_access(settings)
        return
    check_destination(path, ("path",))
    is_there = path.exists() and path.stat().st_size
    if is_there and not database_in(path):
        raise InputError(f"{path} is no DuckDB or SQLite file. Choose another path.", ("path",))
    if not is_there and path.suffix.lower() not in DATABASE_SUFFIXES:
        raise InputError(
            f"End `{path.name}` in .duckdb or .sqlite, to say what to make.", ("path",)
        )


def _transaction(settings: ExportSettings) -> Transaction:
    check_database(settings)
    if not isinstance(path := settings.path, Path):
        return PostgresServer(settings)
    kind = database_in(path) or DATABASE_SUFFIXES[path.suffix.lower()]
    return DuckDBFile(path) if kind == "duckdb" else SQLiteFile(path)


def _identity(settings: ExportSettings) -> str:
    return os.path.realpath(str(settings.path)) if settings.path else source_name(settings)


class DatabaseDelivery(Delivery):
    def __init__(self, export: Export) -> None:
        self._exports, self._settings = [export], export.settings
        self._name = str(export.settings.path or source_name(export.settings))
        self._written = {export.stage: export.rows.total}
        self._database: Transaction | None = None
        self._warnings: list[str] = []
        self._attempt = 1

    @property
    def rows(self) -> Mapping[str, int]:
        rows = Counter[str]()
        for export in self._exports:
            rows[f"table {export.table} of {self._name}"] += self._written[export.stage]
        return rows

    def absorb(self, other: Delivery) -> bool:
        if not isinstance(other, DatabaseDelivery):
            return False
        if _identity(other._settings) != _identity(self._settings):
            return False
        # Runs that lock tables in one order cannot deadlock.
        self._exports = sorted(self._exports + other._exports, key=lambda e: (e.table, e.stage))
        self._written |= other._written
        return True

    def prepare(self, occasion: Occasion) -> None:
        self._occasion = occasion
        self._persist(self._write)

    def commit(self) -> None:
        def work() -> None:
            if self._database is None:
                self._write()
            assert self._database
            self._guarded(self._database.commit, self._exports[0], is_commit=True)

        self._persist(work)
        self.discard()
        for warning in self._warnings:
            self._occasion.warn(warning)

    def discard(self) -> None:
        database, self._database = self._database, None
        if database:
            database.close()

    def _persist(self, work: Callable[[], None]) -> None:
        """Tries again as the stages' `retries` say, unless the export itself is at fault."""
        patient = max((own.settings for own in self._exports), key=lambda own: own.retries)
        while True:
            try:
                return work()
            except KenflowError as error:
                self.discard()
                if isinstance(error, InputError) or self._attempt > patient.retries:
                    raise
                self._occasion.warn(
                    f"attempt {self._attempt} of {patient.retries + 1} at writing to {self._name} "
                    f"failed, and is tried again. {error}"
                )
            self._attempt += 1
            self._pause(patient.retry_delay, f"waiting to write to {self._name} again")

    def _pause(self, seconds: float, why: str) -> None:
        until = time.monotonic() + seconds
        while (left := until - time.monotonic()) > 0:
            self._occasion.progress(why)
            time.sleep(min(left, 0.1))

    def _write(self) -> None:
        database, first = self._begin(), self._exports[0]
        self._warnings = []
        written: dict[str, Export] = {}
        for export in self._exports:
            self._write_one(database, export, written)
        self._guarded(database.check_deferred, first)

    def _begin(self) -> Transaction:
        def begin() -> None:
            self._database = database = _transaction(self._settings)
            interruptibly(database.begin, lambda _: progress(f"opening {self._name}"))

        progress, until = self._occasion.progress, time.monotonic() + LOCK_SECONDS
        while True:
            try:
                self._guarded(begin, self._exports[0])
                assert self._database
                return self._database
            except BusyError as busy:
                self.discard()
                if time.monotonic() > until:
                    raise KenflowError(
                        f"{busy}. Close it there, or give the stage `retries`."
                    ) from None
                self._pause(0.3, f"waiting, since {busy}")

    def _write_one(self, database: Transaction, export: Export, written: dict[str, Export]) -> None:
        doing: str = f"{export.stage}: writing to {self._name}"
        stopped = threading.Event()

        def done(rows: int) -> None:
            nonlocal doing
            doing = RowsDone(export.stage, rows, export.rows.total, "written")
            if stopped.is_set():
                raise InterruptedError

        def stop() -> None:
            stopped.set()
            database.interrupt()

        def write() -> None:
            writer = Writer(database, export, self._occasion, done)
            _require_own_table(
                export, written.setdefault(database.folded(str(writer.table)), export)
            )
            self._written[export.stage] = writer.write()
            self._warnings += [f"{export.stage}: {warning}" for warning in writer.warnings]

        self._guarded(
            partial(interruptibly, write, lambda _: self._occasion.progress(doing), stop), export
        )

    def _guarded(self, work: Callable[[], object], export: Export, is_commit: bool = False) -> None:
        """Raises a driver's error as our own, with no cause or traceback that holds its words."""
        with self._occasion.locating(export.stage):
            try:
                work()
                return
            except OSError as error:
                reason, is_mistake = str(error), False
            except Exception as error:
                if not self._database or not isinstance(error, self._database.errors):
                    raise
                reason, is_mistake = self._database.explain(error)
            message = f"Could not write to table {export.table} of {self._name}. {reason}"
            if is_commit:
                raise KenflowError(
                    f"The commit to {self._name} was not confirmed: it has all the new rows or "
                    f"none. `--resume {self._occasion.run_id}` writes none twice. {reason}"
                )
            raise InputError(message, ("table",)) if is_mistake else KenflowError(message)


def _require_own_table(export: Export, first: Export) -> None:
    if first is not export and not first.settings.mode == export.settings.mode == "append":
        raise InputError(
            f"Stage `{first.stage}` writes to `{export.table}` too, and one would undo the other. "
            "Join their rows in a `sql` stage, or give both `mode: append`.",
            ("table",),
        )
