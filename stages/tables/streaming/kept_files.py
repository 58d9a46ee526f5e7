"""Keeps a copy of each file of a folder or a glob, so that a later run reads only the new ones.

Types and keys are still settled over all the copies, so the table is the one that reading every
file would give.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ....schemas.traces.partitions import PartitionRow
from ...base.files import read_bytes
from ...base.shelf import Shelf
from ..description import Description
from ..folders import table_files
from ..intake import Intake
from ..listing import Listing, SourceFile, changed_while_read, list_files
from ..parsed_files import Parsed
from .batches import ahead
from .file_copies import copy_parquet, parse

_NOTES = "read"


class _Kept(NamedTuple):
    """What the shelf's notes say of a file."""

    version: str | None
    entry: str
    parsed: Parsed | None = None
    """None for Parquet."""
    is_checked: bool = False
    headers: Sequence[str] = ()
    """With those of the columns that nothing reads, and that the copy may lack."""
    pandas_index: str | None = None
    """The column of pandas' index, if the copy of a Parquet file lacks that."""


class KeptFiles:
    """The files of one load. `with_copies` comes before any is fetched, and `keep` after that."""

    def __init__(self, shelf: Shelf, key: Collection[str], progress: Callable[[str], None]) -> None:
        self._shelf, self._key, self._progress = shelf, key, progress
        notes = shelf.earlier_notes(_NOTES)
        self._why_all = None if notes else shelf.why_empty
        self._before = {
            name: _Kept(version, entry, parsed and Parsed(*parsed), *more)
            for name, (version, entry, parsed, *more) in (notes or {}).items()
        }
        self._versions: dict[str, str | None] = {}
        self._kept: dict[str, _Kept] = {}
        self._reasons: dict[str, str] = {}
        """Why each file that was read had to be."""

    def with_copies(self, listing: Listing) -> Listing:
        """Returns it with a copy in the place of each file that has not changed."""
        unchanged = {}
        for file in listing.files:
            self._progress(f"looking for a copy of {file.name}")
            known = isinstance(file.place, Path) and self._shelf.digests.get(str(file.place))
            version = self._versions[file.name] = known or file.version()
            if version and (kept := self._before.get(file.name)) and kept.version == version:
                unchanged[file.name] = kept
        entries, are_whole = list({kept.entry for kept in unchanged.values()}), dict[str, bool]()
        with ThreadPoolExecutor(pa.cpu_count(), "copies") as threads:
            for entry, is_whole in zip(
                entries, ahead(threads, self._shelf.take, entries), strict=True
            ):
                are_whole[entry] = is_whole
                self._progress(f"checking copy {len(are_whole):,} of {len(entries):,}")
        self._kept = {name: kept for name, kept in unchanged.items() if are_whole[kept.entry]}
        return self._substituted(listing)

    def _substituted(self, listing: Listing) -> Listing:
        def copy(file: SourceFile) -> SourceFile:
            kept = self._kept.get(file.name)
            # Until a file's cells have been looked at, an error must name it, and not its copy.
            if not kept or (file.name in self._reasons and not (kept.parsed or kept.is_checked)):
                return file
            place = self._shelf.folder / kept.entry
            return file._replace(place=place, parsed=kept.parsed, is_checked=kept.is_checked)

        return listing._replace(files=list(map(copy, listing.files)))

    def keep(self, listing: Listing, intake: Intake) -> Listing:
        """Copies the other files, which are on disk by now."""
        files, are_parquet = table_files(listing)
        new = [file for file in files if file.name not in self._kept]
        with ThreadPoolExecutor(pa.cpu_count(), "load") as threads:
            for number, file in enumerate(new, 1):
                doing = f"reading file {number:,} of {len(new):,}"
                self._kept[file.name] = self._copy(
                    file, listing, are_parquet, intake, threads, doing
                )
                self._reasons[file.name] = self._reason(file.name)
        if new and isinstance(listing.root, Path):
            stamps = {file.name: file.stamp for file in list_files(listing.source).files}
            for file in (file for file in new if stamps.get(file.name) != file.stamp):
                raise changed_while_read(file.place)
        kept = [self._kept[file.name] for file in files]
        if index := next((own.pandas_index for own in kept if own.pandas_index), None):
            intake.decide("index", "left out", index)
        for header in (header for own in kept for header in own.headers):
            intake.wants(header)
        self._shelf.note(_NOTES, self._kept)
        return self._substituted(listing)

    def _copy(
        self,
        file: SourceFile,
        listing: Listing,
        is_parquet: bool,
        intake: Intake,
        threads: Executor,
        doing: str,
    ) -> _Kept:
        def tick(_seconds: float = 0) -> None:
            self._progress(doing)

        tick()
        read_bytes(file.path, ("path",), 0)  # or the store would be blamed for an unreadable file
        own, parsed, is_checked = replace(intake, decisions=[], _answers={}), None, False
        with self._shelf.drafting() as draft:
            if is_parquet:
                is_checked = copy_parquet(file, self._key, own, draft, threads, tick)
            else:
                parsed = parse(file, listing, own, draft, threads, tick)
        indexes = (row.example for row in own.decisions if is_checked and row.decision == "index")
        version, entry = self._versions[file.name], self._shelf.keep(draft)
        return _Kept(version, entry, parsed, is_checked, own.headers, next(indexes, None))

    def _reason(self, name: str) -> str:
        if self._why_all or name not in self._before:
            return self._why_all or "new"
        if (version := self._versions[name]) is None:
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
