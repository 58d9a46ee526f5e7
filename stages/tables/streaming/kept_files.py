"""Keeps a copy of each file of a folder or a glob, so that a later run reads only the new ones.

A Parquet file is kept as it is, and any other as its parsed cells. Types and keys are still settled
over all the copies, so the table is the one that reading every file would give.
"""

import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ....schemas.traces.partitions import PartitionRow
from ...base.files import read_bytes
from ...base.shelf import Shelf
from ...base.waiting import interruptibly
from ..description import Description
from ..folders import read_member, table_files
from ..intake import Intake
from ..listing import Listing, SourceFile, changed_while_read
from ..parsed_files import Parsed
from ..reading import Reading
from . import size

_NOTES = "read"


class _Kept(NamedTuple):
    """What the shelf's notes say of a file."""

    version: str | None
    entry: str
    parsed: Parsed | None
    """None for Parquet."""


class KeptFiles:
    """The files of one load. `with_copies` comes before any is fetched, and `keep` after that."""

    def __init__(self, shelf: Shelf, progress: Callable[[str], None]) -> None:
        self._shelf, self._progress = shelf, progress
        notes = shelf.earlier_notes(_NOTES)
        self._why_all = None if notes else shelf.why_empty
        self._before = {
            name: _Kept(version, entry, parsed and Parsed(*parsed))
            for name, (version, entry, parsed) in (notes or {}).items()
        }
        self._versions: dict[str, str | None] = {}
        self._kept: dict[str, _Kept] = {}
        self._reasons: dict[str, str] = {}
        """Why each file that was read had to be."""

    def with_copies(self, listing: Listing) -> Listing:
        """Returns it with a copy in the place of each file that has not changed."""

        def unchanged(file: SourceFile) -> _Kept | None:
            version = self._versions[file.name] = self._version(file)
            kept = self._before.get(file.name)
            return kept if kept and version and kept.version == version else None

        found = {}
        for file in listing.files:
            self._progress(f"looking for a copy of {file.name}")
            if kept := unchanged(file):
                found[file.name] = kept
        entries = list({kept.entry for kept in found.values()})
        threads = ThreadPoolExecutor(pa.cpu_count(), "copies")
        try:
            whole = set[str]()
            for entry, is_whole in zip(
                entries, threads.map(self._shelf.take, entries), strict=True
            ):
                self._progress(f"checking copy {len(whole) + 1:,} of {len(entries):,}")
                whole.update([entry] * is_whole)
        finally:
            threads.shutdown(cancel_futures=True)
        self._kept = {name: kept for name, kept in found.items() if kept.entry in whole}
        return self._substituted(listing)

    def _version(self, file: SourceFile) -> str | None:
        known = isinstance(file.place, Path) and self._shelf.digests.get(str(file.place))
        return known or file.version()

    def _substituted(self, listing: Listing) -> Listing:
        def copy(file: SourceFile) -> SourceFile:
            kept = self._kept.get(file.name)
            # Errors must name a new Parquet file, and not its copy.
            if not kept or (file.name in self._reasons and not kept.parsed):
                return file
            return file._replace(place=self._shelf.folder / kept.entry, parsed=kept.parsed)

        return listing._replace(files=list(map(copy, listing.files)))

    def keep(self, listing: Listing, intake: Intake) -> Listing:
        """Copies or parses the other files, which are on disk by now."""
        files, are_parquet = table_files(listing)
        new = [file for file in files if file.name not in self._kept]
        for number, file in enumerate(new, 1):

            def tick(_seconds: float = 0, doing: str = f"{number:,} of {len(new):,}") -> None:
                self._progress(f"reading file {doing}")

            tick()
            version, parsed = self._versions[file.name], None
            read_bytes(file.path, ("path",), 0)  # so that the store is not blamed for it
            with self._shelf.drafting() as draft:
                if are_parquet:
                    interruptibly(lambda f=file, d=draft: shutil.copyfile(f.path, d), tick)
                else:
                    parsed = _parse(file, listing, intake, draft, tick)
            self._kept[file.name] = _Kept(version, entry := self._shelf.keep(draft), parsed)
            self._reasons[file.name] = self._reason(file.name, version)
            if are_parquet and isinstance(listing.root, Path) and entry != version:
                raise changed_while_read(file.place)
        self._shelf.note(_NOTES, self._kept)
        return self._substituted(listing)

    def _reason(self, name: str, version: str | None) -> str:
        if self._why_all or name not in self._before:
            return self._why_all or "new"
        if version is None:
            return "it has no version to go by"
        return "changed" if version != self._before[name].version else "its copy is damaged"

    def trace_rows(self, description: Description) -> Iterator[PartitionRow]:
        """Takes the description of the table that was loaded."""
        source = description.source
        for file, rows, *_ in description.file_rows:
            action = "read" if file in self._reasons else "reused"
            reason = self._reasons.get(file, "unchanged")
            yield PartitionRow(source=source, file=file, rows=rows, action=action, reason=reason)
        for file in sorted(self._before.keys() - self._kept.keys()):
            yield PartitionRow(source=source, file=file, rows=0, action="removed", reason="gone")


def _parse(
    file: SourceFile, listing: Listing, intake: Intake, draft: Path, tick: Callable[..., None]
) -> Parsed:
    """Writes a file's cells to `draft`."""
    warnings, csv_bytes = list[str](), size.csv_bytes(file.path)
    own = replace(intake, warn=warnings.append, decisions=[], _answers={})
    options = pa.ipc.IpcWriteOptions(compression="lz4")
    if (csv_bytes or 0) < size.FEWEST_BYTES:
        reading: Reading = interruptibly(lambda: read_member(file, listing, own, False), tick)
        with pa.ipc.new_file(str(draft), reading.table.schema, options=options) as writer:
            writer.write_table(reading.table.combine_chunks())
    else:
        from .csv_files import csv_source

        with ThreadPoolExecutor(pa.cpu_count(), "load") as threads:
            source = csv_source(file, listing, own, threads)
            reading, schema = source.reading, source.reading.table.schema
            with pa.ipc.new_file(str(draft), schema, options=options) as writer:
                for batch in source.batches(threads):
                    tick()
                    cells = [batch.columns[name].read() for name in schema.names]
                    writer.write_batch(pa.record_batch(cells, schema=schema))
    decisions = [dict(row) for row in own.decisions]
    described = vars(reading.description)
    return Parsed(described, reading.typed, reading.decimal, decisions, warnings, csv_bytes)
