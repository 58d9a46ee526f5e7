"""The `load` stage reads a table from a file, a folder or a database, with its blanks as nulls."""

import difflib
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path

from ...schemas.settings.stage import Scalar
from ...schemas.settings.tables import TENSOR_SUFFIXES, LoadSettings
from ..base.context import MAIN_OUTPUT, StageContext, StageResult
from ..base.files import read_bytes
from ..base.kinds import StageKind
from ..base.waiting import interruptibly
from ..tables.description import Description, snake_case
from ..tables.intake import Intake
from ..tables.parquet import DELTA_LOG, TooLargeAtOnceError, read_folder
from ..tables.preparation import prepare, resolve_columns
from ..tables.reading import HEAD_BYTES, Reading, read_file, read_headers
from ..tables.stored import AnyTable
from ..tables.streaming.size import can_stream_parquet, is_large

_AT_PATH = ("path",)


def check(settings: LoadSettings) -> Collection[str]:
    path, headers = settings.path, None
    if path is None:
        from ..tables.postgres import require_access

        require_access(settings)
    elif path.suffix.lower() in TENSOR_SUFFIXES:
        from ..tensors.formats import open_tensors

        headers = list(open_tensors(path, _AT_PATH))
    elif os.path.isfile(path) and not _database_in(path):
        head = read_bytes(path, _AT_PATH, HEAD_BYTES)
        headers = read_headers(path, head, Intake(str(path), settings, lambda _warning: None))
    elif not os.path.exists(path):
        read_bytes(path, _AT_PATH)
    if headers is not None:
        resolve_columns(settings, headers, str(path))
    return [MAIN_OUTPUT]


def run(
    settings: LoadSettings, inputs: Mapping[str, AnyTable], context: StageContext
) -> StageResult:
    if _streams(settings):
        return StageResult({MAIN_OUTPUT: _stream(settings, inputs, context)})
    name = settings.path.name if settings.path else "the database"

    def tick(seconds: float) -> None:
        context.progress(f"reading {name}, {seconds:.0f} s")

    try:
        reading = read(settings, context.warn, context.params, tick)
    except TooLargeAtOnceError:
        if not settings.path or not can_stream_parquet(settings.path):
            raise
        return StageResult({MAIN_OUTPUT: _stream(settings, inputs, context)})
    table = interruptibly(
        lambda: prepare(reading, settings, context.warn, inputs, context.params), tick
    )
    for decision in reading.decisions:
        context.trace(decision)
    return StageResult({MAIN_OUTPUT: table})


def _streams(settings: LoadSettings) -> bool:
    """Says whether the table would go to the store a batch at a time, and never be in memory."""
    path = settings.path
    if path is None or path.suffix.lower() in TENSOR_SUFFIXES:
        return False
    return is_large(path) and not _database_in(path)


def _stream(
    settings: LoadSettings, inputs: Mapping[str, AnyTable], context: StageContext
) -> AnyTable:
    from ..tables.streaming.loading import Loading  # a small table needs none of it

    def progress(done: int, total: int | None) -> None:
        if total:
            context.rows_done(done, total, "read")
        else:
            context.progress(f"{done:,} rows read")

    assert settings.path
    intake = Intake(str(settings.path), settings, context.warn, _wanted_columns(settings))
    loading = Loading(
        settings, context.warn, inputs, context.params, lambda: context.scratch, progress
    )
    table = loading.load(settings.path, intake)
    for decision in intake.decisions:
        context.trace(decision)
    return table


def read(
    settings: LoadSettings,
    warn: Callable[[str], None],
    params: Mapping[str, Scalar] = {},
    tick: Callable[[float], None] = lambda _seconds: None,
) -> Reading:
    """The table as its source has it, for `prepare`."""
    path, first_row = settings.path, 1
    if path is None:
        from ..tables.postgres import read_postgres, source_name

        intake = Intake(source_name(settings), settings, warn)
        table = read_postgres(settings, params, intake, tick)
    else:
        intake = Intake(str(path), settings, warn, _wanted_columns(settings))
        if path.suffix.lower() in TENSOR_SUFFIXES:
            from ..tensors.formats import read_as_table

            intake.settle_format("tensors")
            table, first_row = read_as_table(path, _AT_PATH), 0
        elif os.path.isdir(path / DELTA_LOG):
            from ..tables.delta import read_delta

            table = interruptibly(lambda: read_delta(path, intake), tick)
        elif os.path.isdir(path):
            table = interruptibly(lambda: read_folder(path, intake), tick)
        elif database := _database_in(path):
            from ..tables.database_files import read_duckdb, read_sqlite

            table = (read_duckdb if database == "duckdb" else read_sqlite)(
                path, params, intake, tick
            )
        else:
            content = read_bytes(path, _AT_PATH)
            reading = interruptibly(lambda: read_file(path, content, intake), tick)
            return _narrowed(reading, settings, intake)
    description = Description(intake.source, first_row)
    reading = Reading(table, description, True, decisions=intake.decisions)
    return _narrowed(reading, settings, intake)


def _database_in(path: Path) -> str | None:
    # Looking into a pipe would use it up.
    head = read_bytes(path, _AT_PATH, 16) if os.path.isfile(path) else b""
    is_duckdb = head[8:12] == b"DUCK" and b"\0" in head[12:]
    return "sqlite" if head == b"SQLite format 3\0" else "duckdb" if is_duckdb else None


def _is_database(settings: LoadSettings) -> bool:
    """Its rows can change while its file does not: through a write-ahead log, or a view's clock."""
    if settings.path is None or settings.table is not None or settings.query is not None:
        return True
    return os.access(settings.path, os.R_OK) and _database_in(settings.path) is not None


def _wanted_columns(settings: LoadSettings) -> Callable[[str], bool] | None:
    if settings.mentioned is None:
        return None
    ends = [end for column in settings.columns.values() for end in column.end_columns.values()]
    exact = settings.mentioned | set(map(snake_case, [*settings.key, *settings.columns, *ends]))
    mentioned, firsts = list(settings.mentioned), list[str]()

    def wanted(header: str) -> bool:
        # With no key, the first column is likely to be what names a row.
        if not settings.key and not firsts:
            firsts.append(header)
        # One that a rule misspells is read too, so that the warning can suggest it.
        name = snake_case(header)
        is_named = name in exact or header in firsts
        return is_named or bool(difflib.get_close_matches(name, mentioned, 1, 0.8))

    return wanted


def _narrowed(reading: Reading, settings: LoadSettings, intake: Intake) -> Reading:
    table = reading.table
    intake.decide("rows", table.num_rows)
    wanted = [n for n, name in enumerate(table.column_names) if intake.wants(name)]
    resolve_columns(settings, intake.headers, intake.source)  # to suggest among all of them
    return replace(reading, table=table.select(wanted))


KIND = StageKind(
    LoadSettings,
    run,
    check=check,
    reads=lambda settings: [] if _is_database(settings) else [settings.path],
    reusable=lambda settings: not _is_database(settings),
    why_not_reusable="a database is read every time",
    depends_on=lambda settings: (
        {} if settings.mentioned is None else {"columns read": sorted(settings.mentioned)}
    ),
    runs_in_check=True,
    streams=True,
)
