"""The `load` stage reads a table from files, a bucket or a database, with its blanks as nulls."""

import contextlib
import difflib
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ...schemas.settings.addresses import Address
from ...schemas.settings.stage import Scalar
from ...schemas.settings.tables import TENSOR_SUFFIXES, LoadSettings
from ..base.context import MAIN_OUTPUT, StageContext, StageResult
from ..base.files import database_in, read_bytes
from ..base.kinds import StageKind
from ..base.scratch import temporary_scratch
from ..base.waiting import interruptibly
from ..tables.description import Description, snake_case
from ..tables.folders import read_folder, require_only_live_objects
from ..tables.intake import Intake
from ..tables.listing import Listing, is_glob, list_files
from ..tables.parquet import TooLargeAtOnceError
from ..tables.preparation import prepare, resolve_columns
from ..tables.reading import HEAD_BYTES, Reading, read_file, read_headers
from ..tables.stored import AnyTable
from ..tables.streaming.size import can_stream_parquet, is_large

if TYPE_CHECKING:
    from ..tables.streaming.kept_files import KeptFiles

_AT_PATH = ("path",)


def check(settings: LoadSettings) -> Collection[str]:
    """A bucket is left to the stage, which may be given retries to reach it."""
    path, headers = settings.path, None
    if path is None:
        from ..tables.postgres import require_access

        require_access(settings)
    elif isinstance(path, Address):
        pass
    elif is_glob(path):
        if not settings.retries:
            list_files(path)
    elif path.suffix.lower() in TENSOR_SUFFIXES:
        from ..tensors.formats import open_tensors

        headers = list(open_tensors(path, _AT_PATH))
    elif os.path.isfile(path) and not database_in(path):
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
    name = settings.path.name if settings.path else "the database"

    def tick(seconds: float) -> None:
        context.progress(f"reading {name}, {seconds:.0f} s")

    kept = None
    if context.shelf:
        from ..tables.streaming.kept_files import KeptFiles

        kept = KeptFiles(context.shelf, settings.key, context.progress)
    with _opened(settings, context.warn, lambda: context.scratch, context.progress, kept) as opened:
        table = None
        if not _streams(opened.source):
            decisions, known = opened.intake.decisions, len(opened.intake.decisions)
            try:
                reading = _read(settings, opened, context.params, tick)
            except TooLargeAtOnceError:
                if not opened.source or not can_stream_parquet(opened.source):
                    raise
                afresh = replace(opened.intake, decisions=decisions[:known], _answers={})
                opened = opened._replace(intake=afresh)
            else:
                table = interruptibly(
                    lambda: prepare(reading, settings, context.warn, inputs, context.params), tick
                )
        if table is None:
            table = _stream(settings, opened, inputs, context)
    for decision in opened.intake.decisions:
        context.trace(decision)
    for row in kept.trace_rows(Description.of(table.schema, "")) if kept else ():
        context.trace(row)
    return StageResult({MAIN_OUTPUT: table})


def read(
    settings: LoadSettings, warn: Callable[[str], None], params: Mapping[str, Scalar] = {}
) -> Reading:
    """The table as its source has it, for `prepare`."""
    with _opened(settings, warn, temporary_scratch, lambda _doing: None) as opened:
        return _read(settings, opened, params, lambda _seconds: None)


class _Opened(NamedTuple):
    """A source that is ready to be read."""

    source: Path | Listing | None
    """A file on disk, several of them, a Delta Lake table, or None for PostgreSQL."""
    intake: Intake


@contextlib.contextmanager
def _opened(
    settings: LoadSettings,
    warn: Callable[[str], None],
    scratch: Callable[[], Path],
    progress: Callable[[str], None],
    kept: "KeptFiles | None" = None,
) -> Iterator[_Opened]:
    """Lists a folder or a glob, and keeps copies of remote files for as long as they are read."""
    path = settings.path
    if path is None:
        from ..tables.postgres import source_name

        yield _Opened(None, Intake(source_name(settings), settings, warn))
        return
    intake = Intake(str(path), settings, warn, _wanted_columns(settings))
    if isinstance(path, Path) and not (os.path.isdir(path) or is_glob(path)):
        yield _Opened(path, intake)
        return
    listing = interruptibly(lambda: list_files(path), lambda _: progress(f"listing {path}"))
    if kept := kept if listing.kind in ("folder", "glob") else None:
        listing = kept.with_copies(listing)
    if isinstance(path, Path) or listing.kind == "delta":
        yield _Opened(kept.keep(listing, intake) if kept else listing, intake)
        return
    from ..tables.fetching import fetched

    if listing.kind != "file":
        require_only_live_objects(listing)
    with fetched(listing, intake, scratch(), progress) as (copies, intake):
        copies = kept.keep(copies, intake) if kept else copies
        yield _Opened(copies.files[0].path if copies.kind == "file" else copies, intake)


def _streams(source: Path | Listing | None) -> bool:
    """Says whether the table would go to the store a batch at a time, and never be in memory."""
    if isinstance(source, Listing):
        return source.kind != "delta" and is_large(source)
    if source is None or source.suffix.lower() in TENSOR_SUFFIXES:
        return False
    return is_large(source) and not database_in(source)


def _stream(
    settings: LoadSettings, opened: _Opened, inputs: Mapping[str, AnyTable], context: StageContext
) -> AnyTable:
    from ..tables.streaming.loading import Loading  # a small table needs none of it

    def progress(done: int, total: int | None) -> None:
        if total:
            context.rows_done(done, total, "read")
        else:
            context.progress(f"{done:,} rows read")

    assert opened.source
    loading = Loading(
        settings, context.warn, inputs, context.params, lambda: context.scratch, progress
    )
    return loading.load(opened.source, opened.intake)


def _read(
    settings: LoadSettings,
    opened: _Opened,
    params: Mapping[str, Scalar],
    tick: Callable[[float], None],
) -> Reading:
    (source, intake), first_row = opened, 1
    if source is None:
        from ..tables.postgres import read_postgres

        table = read_postgres(settings, params, intake, tick)
    elif isinstance(source, Listing) and source.kind == "delta":
        from ..tables.delta import read_delta

        table = interruptibly(lambda: read_delta(source.root, intake), tick)
    elif isinstance(source, Listing):
        reading = interruptibly(lambda: read_folder(source, intake), tick)
        return _narrowed(reading, settings, intake)
    elif source.suffix.lower() in TENSOR_SUFFIXES:
        from ..tensors.formats import read_as_table

        intake.settle_format("tensors")
        table, first_row = read_as_table(source, _AT_PATH), 0
    elif database := database_in(source):
        from ..tables.database_files import read_duckdb, read_sqlite

        table = (read_duckdb if database == "duckdb" else read_sqlite)(source, params, intake, tick)
    else:
        content = read_bytes(source, _AT_PATH)
        reading = interruptibly(lambda: read_file(source, content, intake), tick)
        return _narrowed(reading, settings, intake)
    description = Description(intake.source, first_row)
    reading = Reading(table, description, True, decisions=intake.decisions)
    return _narrowed(reading, settings, intake)


def _is_database(settings: LoadSettings) -> bool:
    """Its rows can change while its file does not: through a write-ahead log, or a view's clock."""
    if settings.path is None or settings.table is not None or settings.query is not None:
        return True
    path = settings.path
    return isinstance(path, Path) and os.access(path, os.R_OK) and database_in(path) is not None


def _listing(settings: LoadSettings) -> Listing | None:
    return list_files(settings.path) if settings.path and _is_listed(settings.path) else None


def _goes_by_file(settings: LoadSettings, _inputs: object) -> bool:
    path = settings.path
    return isinstance(path, Address) or bool(path and (is_glob(path) or os.path.isdir(path)))


def _is_listed(path: Path | Address) -> bool:
    return isinstance(path, Address) or is_glob(path)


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
    reads=lambda settings: (
        [] if _is_database(settings) or _is_listed(settings.path) else [settings.path]
    ),
    lists=_listing,
    reusable=lambda settings: not _is_database(settings),
    why_not_reusable="a database is read every time",
    depends_on=lambda settings: (
        {} if settings.mentioned is None else {"columns read": sorted(settings.mentioned)}
    ),
    runs_in_check=True,
    streams=True,
    goes_by_file=_goes_by_file,
)
