"""Reads the files of a folder or a glob as one table, with the columns that their folders name."""

import itertools
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from ...schemas.errors import InputError
from ...schemas.settings.addresses import Address
from ..base.files import read_bytes
from . import parquet
from .description import Description, FileRows
from .intake import Intake
from .listing import DELTA_LOG, LOGS, Listing, SourceFile
from .numbers import plain_integers
from .reading import Reading, read_file

_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_TABLE_NAME = r"(?i).*\.(csv|tsv|jsonl|ndjson|xlsx?|ods|orc|avro|arrow|feather|parquet)(\.gz)?"


def read_folder(listing: Listing, intake: Intake) -> Reading:
    """Takes a listing whose files are on disk."""
    files, are_parquet = table_files(listing, intake.warn)
    readings, size = [], 0
    for file in files:
        readings.append(read_member(file, listing, intake, are_parquet))
        if (size := size + readings[-1].table.nbytes) > parquet.MOST_BYTES_AT_ONCE:
            raise parquet.TooLargeAtOnceError(listing.source)
    return joined(listing, files, readings, intake)


def table_files(
    listing: Listing, warn: Callable[[str], None] = lambda _warning: None
) -> tuple[list[SourceFile], bool]:
    """Returns the files that hold the rows, and whether they are Parquet, as a folder's must be."""
    files, others = list[SourceFile](), list[SourceFile]()
    for file in listing.files:
        is_named = file.name.lower().endswith(".parquet")
        may_be = listing.kind == "folder" or not re.fullmatch(_TABLE_NAME, file.name)
        is_parquet = is_named or (
            may_be and _has_content(file) and read_bytes(file.path, most=4) == b"PAR1"
        )
        (files if is_parquet else others).append(file)
    are_parquet, source = bool(files), listing.source
    if not files and listing.kind == "glob":
        files, others = [f for f in others if _has_content(f) or not f.path.exists()], []
        if not files:
            raise InputError(f"Only empty files match {source}. Check the path.", ("path",))
    if not files:
        suffix = next((Path(file.name).suffix for file in others), "") or ".csv"
        raise InputError(
            f"{source} is a folder with no Parquet files. Give the path of a file, "
            f"or a glob such as {source / f'*{suffix}'}.",
            ("path",),
        )
    for other in others:
        if re.fullmatch(_TABLE_NAME, other.name) and _has_content(other):
            is_folder = listing.kind == "folder"
            cure = "start its name with `_`" if is_folder else "narrow the glob"
            raise InputError(
                f"{listing.root / other.name} is not a Parquet file, so its rows would be left "
                f"out of {source}. Save it as Parquet, or {cure} if it is no part of the table."
            )
    if others:
        more = f", as are {len(others) - 1:,} more" if len(others) > 1 else ""
        first = listing.root / others[0].name
        warn(f"{first} is not a Parquet file, and is left out of {source}{more}.")
    return files, are_parquet


def _has_content(file: SourceFile) -> bool:
    """A draft has none yet, and looking into a pipe would use it up."""
    return not file.name.endswith(".tmp") and file.path.is_file() and file.size != 0


def read_member(file: SourceFile, listing: Listing, intake: Intake, is_parquet: bool) -> Reading:
    """Returns the rows of one file of a table, and opens no other."""
    if file.parsed:
        from .parsed_files import read_parsed

        return read_parsed(file.path, file.parsed, intake)
    own, content = replace(intake, source=str(listing.root / file.name)), read_bytes(file.path)
    if is_parquet:
        table = parquet.read_content(content, own.source, intake)
        return Reading(_decoded(table), Description(own.source), True)
    reading = read_file(file.path, content, own)
    names = reading.table.column_names
    wanted = [number for number, name in enumerate(names) if intake.wants(name)]
    return replace(reading, table=reading.table.select(wanted or [0]))


def named_cells(file: SourceFile, listing: Listing, intake: Intake) -> dict[str, pa.Scalar]:
    """Returns the cells that folders such as `day=2031-01-31` give each of a file's rows."""
    # A glob may pick one partition, as in `claims/day=2031-01-31/*.csv`.
    above = str(listing.root).split("/") if listing.kind == "glob" else []
    picked = list(itertools.takewhile(lambda part: "=" in part, reversed(above)))[::-1]
    pairs = (map(unquote, part.partition("=")) for part in picked + file.name.split("/")[:-1])
    return {
        name: pa.scalar(None if value == _HIVE_NULL else value, pa.string())
        for name, equals, value in pairs
        if equals and intake.wants(name)
    }


def joined(
    listing: Listing, files: Sequence[SourceFile], readings: Sequence[Reading], intake: Intake
) -> Reading:
    """Returns what was read of each file as one table."""
    first, tables, partitions = readings[0], list[pa.Table](), dict[str, None]()
    if first.typed and not any(row.decision == "format" for row in intake.decisions):
        intake.settle_format("Parquet")
    if isinstance(listing.root, Path):
        _require_only_live_rows(listing, files)
    for file, reading in zip(files, readings, strict=True):
        table = reading.table
        for name, cell in named_cells(file, listing, intake).items():
            if name not in table.column_names:
                partitions[name] = None
                table = table.append_column(name, pa.repeat(cell, len(table)))
        both = f"{listing.root / files[0].name} and {listing.root / file.name}"
        if tables and (odd := set(table.column_names) ^ set(tables[0].column_names)):
            raise InputError(
                f"Only one of {both} has a column `{min(odd)}`. "
                "Give all the files the same columns."
            )
        if tables:
            _require_alike(first, reading, both, intake)
        tables.append(table)
    try:
        table = pa.concat_tables(map(_decoded, tables), promote_options="permissive")
    except pa.ArrowException as error:
        raise parquet.unlike_files(listing.source, error) from None
    intake.decide("files", len(files), files[0].name)
    for name in partitions if first.typed else ():
        position = table.column_names.index(name)
        table = table.set_column(position, name, plain_integers(table[name]) or table[name])
    described = [reading.description for reading in readings]
    description = replace(
        _shared(first.description, intake.source),
        guessed_encodings={n: e for own in described for n, e in own.guessed_encodings.items()},
        has_unsure_header=any(own.has_unsure_header for own in described),
        file_rows=list(map(file_rows, files, described, map(len, tables))),
        file_root=str(listing.root),
    )
    return replace(first, table=table, description=description, decisions=intake.decisions)


def file_rows(file: SourceFile, description: Description, rows: int) -> FileRows:
    return file.name, rows, description.first_row, description.empty_rows


def _shared(description: Description, source: str = "") -> Description:
    """Leaves out what is a file's own."""
    own = {"empty_rows": [], "guessed_encodings": {}, "has_unsure_header": False}
    return replace(description, source=source, first_row=1, **own)


def _require_alike(first: Reading, other: Reading, both: str, intake: Intake) -> None:
    if first.decimal != other.decimal and getattr(intake.settings, "decimal", None) is None:
        raise InputError(
            f"Only one of {both} seems to have decimal commas. Write them alike, or set `decimal`."
        )
    is_alike = first.typed == other.typed and _shared(first.description) == _shared(
        other.description
    )
    if not is_alike or first.description.absent:
        raise InputError(
            f"{both} differ in format, or each describes its own cells, so they cannot be one "
            "table. Save them as CSV or Parquet, or load each in a stage of its own."
        )


def _require_only_live_rows(listing: Listing, files: Sequence[SourceFile]) -> None:
    assert isinstance(listing.root, Path)
    parents = [parent.resolve() for parent in {(listing.root / f.name).parent for f in files}]
    places = {place for parent in parents for place in (parent, *parent.parents)}
    for place, mark in itertools.product(sorted(places), LOGS):
        if any(place.glob(mark)):
            raise _has_dead_rows(listing, place, mark)


def require_only_live_objects(listing: Listing) -> None:
    """Does for a bucket what `joined` does for a disk."""
    from ..base import buckets

    root = listing.root
    assert isinstance(root, Address)
    for folder, mark in listing.logs:
        if any(file.name.startswith(f"{folder}/") for file in listing.files):
            raise _has_dead_rows(listing, root / folder, mark)

    def has(place: Address, mark: str) -> bool:
        folder, _, ending = mark.partition("/*")
        return bool(buckets.exists(place / folder)) and (
            not ending or any(n.endswith(ending) for n in buckets.objects_under(place / folder))
        )

    parts = root.key.split("/")
    above = [root.at("/".join(parts[: n + 1])) for n in range(len(parts))]
    pairs = list(itertools.product(above, LOGS))
    with ThreadPoolExecutor(8) as threads:
        for pair in itertools.compress(pairs, threads.map(lambda pair: has(*pair), pairs)):
            raise _has_dead_rows(listing, *pair)


def _has_dead_rows(listing: Listing, place: Path | Address, mark: str) -> InputError:
    cure = f"Give the path {place}" if mark == DELTA_LOG else "Export it as Parquet"
    return InputError(
        f"{listing.source} has files of a table of {LOGS[mark]}, which also keeps rows that are "
        f"no longer in it. {cure}.",
        ("path",),
    )


def _decoded(table: pa.Table) -> pa.Table:
    fields = (
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in table.schema
    )
    return table.cast(pa.schema(fields))
