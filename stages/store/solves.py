"""Reads back what a run recorded, without DuckDB: its stages, and all that a `solve` needs."""

import functools
import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ...schemas.errors import AuditError, InputError, suggest
from ..base.scratch import temporary_scratch
from . import locks
from .damage import made_before
from .layout import Store, run_of
from .stored_files import StoredFile, opened

if TYPE_CHECKING:
    from ...schemas.settings.solve import SolveSettings
    from ..engine.language.source import Source
    from ..tables.stored import AnyTable

Row = dict[str, Any]


class StoredSolve(NamedTuple):
    """All that went into one `solve` stage and came out of it, for `explain` and `verify`."""

    run_id: str
    stage: str
    settings: "SolveSettings"
    rules: list[StoredFile]
    """The program's files and all that they include, named by the paths that they had."""
    inputs: dict[str, StoredFile]
    """By the names under `facts`."""
    results: dict[str, StoredFile]
    """Without the columns that `carry` and `why` add."""
    domains: list[Row]
    world_views: int | None
    """How many were found. One in which nothing is shown has no row in any result."""
    more: bool | None
    """Whether there are others; None if that was not found out."""
    error: str | None
    """Of a stage that failed, and so has no results."""
    saw_decimals_as_text: bool = False
    """Whether it was run by a release whose rules had no decimals and no dates."""
    compiled: "list[Source] | None" = None
    """The rules that its queries became, once `queries/replay.py` has compiled them again."""
    joined: "list[Source] | None" = None
    """Its program with those of the earlier stages that it solved along, if there were any."""
    earlier_files: Sequence[StoredFile] = ()
    """Then all the files that went into it. Its `inputs` are those of the joined program."""

    def sources(self) -> "list[Source]":
        from ..engine.language.source import Source, with_default_queries

        if self.compiled is not None:
            return self.compiled
        if self.joined is not None:
            return self.joined
        sources = [Source.parse(Path(file.name), file.content()) for file in self.rules]
        return with_default_queries(sources)

    def semantics(self) -> str:
        from ..engine.language.xlog.checks import default_semantics

        return self.settings.semantics or default_semantics(self.sources())

    def tables(self) -> dict[str, pa.Table]:
        """The inputs, whole and with their descriptions, as the stage got them."""
        tables = {name: file.read() for name, file in self.inputs.items()}
        if not self.saw_decimals_as_text:
            return tables
        from ..tables.released import as_released

        return {name: as_released(table, name) for name, table in tables.items()}

    def any_tables(self) -> "Mapping[str, AnyTable]":
        """The same, but large ones stay on disk, unless they have to be converted."""
        if self.saw_decimals_as_text:
            return self.tables()
        return {name: file.table() for name, file in self.inputs.items()}


class StoredRun(NamedTuple):
    """One run as the store has it, from which its files and its solves are looked up."""

    store: Store
    row: Row
    stages: dict[str, Row]
    """The last attempt at each."""
    files: list[Row]
    domains: list[Row]

    @property
    def run_id(self) -> str:
        return self.row["run_id"]

    def files_of(self, stage: str, *roles: str) -> list[StoredFile]:
        return [
            StoredFile(row["name"], self.store.root / row["file"], row["digest"], row["rows"])
            for row in self._rows_of(stage, self.files)
            if row["role"] in roles
        ]

    def tables_of(self, stage: str) -> dict[str, StoredFile]:
        """A stage's only table has no name."""
        return {file.name: file for file in self.files_of(stage, "table", "result")}

    def table(self, reference: str) -> StoredFile:
        """Returns the table that a pipeline calls `stage` or `stage.output`."""
        giver, _, output = reference.partition(".")
        if giver not in self.stages or output not in self.tables_of(giver):
            raise AuditError(
                f"The store has no record of `{reference}` in run {self.run_id}. Restore it."
            )
        return self.tables_of(giver)[output]

    def completed(self) -> dict[str, Row]:
        return {name: row for name, row in self.stages.items() if row["status"] == "completed"}

    def solves(self, stage: str | None = None, failed: bool = False) -> list[StoredSolve]:
        """All that completed, or the one named; never none. `failed` adds those that began."""
        names = [
            name
            for name, row in (self.stages if failed else self.completed()).items()
            if row["kind"] == "solve" and (not row["error"] or self.files_of(name, "rules"))
        ]
        if not names:
            state = "" if self.row["status"] == "completed" else f" ({self.row['status']})"
            raise InputError(
                f"Run {self.run_id}{state} completed no `solve` stage. "
                "Name another run: see `kenflow runs`."
            )
        if stage is not None and stage not in names:
            hint = suggest(stage, names, "`solve` stages")
            raise InputError(f"Run {self.run_id} completed no `solve` stage `{stage}`. {hint}")
        return [self._with_upstream(self._solve(name)) for name in names if stage in (None, name)]

    def _solve(self, stage: str) -> StoredSolve:
        from ...schemas.settings.solve import SolveSettings

        row = self.stages[stage]
        if not row.get("settings"):
            raise InputError(
                f"Run {self.run_id} is from an earlier kenflow, which did not record the settings "
                f"of `{stage}`. Run it again."
            )
        try:
            settings = SolveSettings.model_validate(json.loads(row["settings"]))
        except ValueError:
            raise InputError(
                f"This kenflow cannot read the settings of `{stage}` in run {self.run_id}, which "
                f"kenflow {self.row['versions'].get('kenflow')} recorded. Upgrade kenflow."
            ) from None
        inputs = {name: self.table(reference) for name, reference in settings.facts.items()}
        results = self.tables_of(stage)
        if settings.has_sheets:
            results = {name: file.without_sheet() for name, file in results.items()}
        return StoredSolve(
            self.run_id,
            stage,
            settings,
            self.files_of(stage, "rules"),
            inputs,
            results,
            self._rows_of(stage, self.domains),
            row.get("world_views"),
            row.get("more"),
            row["error"],
            saw_decimals_as_text="tables" not in self.row["versions"],
        )

    def _with_upstream(self, solve: StoredSolve) -> StoredSolve:
        """Joins a solve with the stages that it solved along, as its run did."""
        from ..upstream.along import solved_along
        from ..upstream.earlier import EarlierStage, is_as_loaded, upstream_of

        references, parts = solve.settings.facts.values(), self.stages[solve.stage]["input_parts"]
        if int(self.row["versions"].get("tables", 0)) < 3:
            return solve  # that release took every table as it stood
        try:
            is_plain = all(is_as_loaded(file.schema()) for file in solve.inputs.values())
        except AuditError:
            return solve  # whoever reads the file says that it is damaged
        has_upstream = any(part.startswith("stage ") for part in parts or ())
        if is_plain and not has_upstream and len(set(references)) == len(references):
            return solve
        files: dict[int, StoredFile] = {}

        @functools.cache
        def table(reference: str) -> "AnyTable":
            found = (file := self.table(reference)).table()
            files[id(found)] = file
            return found

        def earlier(name: str) -> EarlierStage | None:
            if f"stage {name}" not in parts:
                return None
            row = self.stages[name]
            if row["kind"] == "solve":
                own = self._solve(name)
                tables = {reference: table(reference) for reference in own.settings.facts.values()}
                rules = [(Path(file.name), file.content()) for file in own.rules]
                return EarlierStage(
                    tables, own.settings, rules, (own.world_views, own.more) == (1, False)
                )
            read = (part[6:] for part in row["input_parts"] if part.startswith("table "))
            said = json.loads(row["settings"] or "{}")
            tables = {reference: table(reference) for reference in read}
            return EarlierStage(tables, query=said.get("query"), params=said.get("params", {}))

        given, own = {reference: table(reference) for reference in references}, solve.sources()
        try:
            whole = solved_along(own, given, solve.settings, upstream_of(given, earlier))
        except InputError:
            if solve.error:
                return solve
            raise
        inputs = {
            name: files.get(id(own))
            or StoredFile.holding(name, own, temporary_scratch() / f"{os.urandom(8).hex()}.parquet")
            for name, own in whole.tables.items()
        }
        return solve._replace(
            settings=whole.settings,
            inputs=inputs,
            joined=list(whole.sources),
            earlier_files=[*files.values()],
        )

    def _rows_of(self, stage: str, rows: list[Row]) -> list[Row]:
        attempt = self.stages[stage]["attempt"]
        return [row for row in rows if (row["stage"], row["attempt"]) == (stage, attempt)]


def read_run(store: Store, wanted: str | None = None) -> StoredRun:
    """The run whose id starts or ends with `wanted`, or the latest."""
    with locks.steady(store):
        run_id = find_run_id(store, wanted)
        # In the reverse of the order of writing, since the run may be going on.
        runs, stages, files, domains = (
            trace_rows(store, table, run_id) for table in ("runs", "stages", "files", "domains")
        )
    stages.sort(key=lambda row: row["started_at"])
    return StoredRun(store, runs[0], {row["stage"]: row for row in stages}, files, domains)


def find_run_id(store: Store, wanted: str | None) -> str:
    """For whoever holds `locks.steady`."""
    started: dict[str, int] = {}
    lost_pack = None
    for path in store.trace_files("runs"):
        try:
            with opened(path) as file:
                found = file.read(["run_id", "started_at"])
        except AuditError as damage:
            if run_id := run_of(path):
                started[run_id] = int(made_before(run_id).timestamp() * 10**6)
            else:
                lost_pack = damage
            continue
        moments = (n for chunk in found["started_at"].chunks for n in chunk.view(pa.int64()))
        started |= zip(found["run_id"].to_pylist(), (n.as_py() for n in moments), strict=True)
    matching = [
        run for run in started if run.startswith(wanted or "") or run.endswith(wanted or "")
    ]
    if lost_pack and not matching:
        raise lost_pack
    if wanted is None and not matching:
        raise InputError(f"{store.root} holds no run yet. Run a pipeline first.")
    if not matching:
        raise InputError(f"{store.root} has no run `{wanted}`. See `kenflow runs`.")
    if wanted is not None and len(matching) > 1:
        raise InputError(f"`{wanted}` matches several runs. Give more of the id.")
    return max(matching, key=started.__getitem__)


def trace_rows(store: Store, table: str, run_id: str) -> list[Row]:
    """One run's rows, of every attempt. For whoever holds `locks.steady`."""
    rows: list[Row] = []
    owners = store.owners([run_id])
    for path in store.trace_files(table):
        if run_of(path) in owners:
            with opened(path) as file:
                for group in range(file.num_row_groups):
                    rows += _rows_in_group(file, group, run_id)
    return rows


def _rows_in_group(file: pq.ParquetFile, group: int, run_id: str) -> list[Row]:
    span = file.metadata.row_group(group).column(0)
    known = span.statistics if span.path_in_schema == "run_id" else None
    if known and known.has_min_max and not known.min <= run_id <= known.max:
        return []
    rows = file.read_row_group(group, use_threads=False)
    return [
        rows.slice(index, 1).to_pylist(maps_as_pydicts="lossy")[0]
        for index, found in enumerate(rows["run_id"].to_pylist())
        if found == run_id
    ]
