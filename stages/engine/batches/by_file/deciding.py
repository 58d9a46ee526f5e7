"""Finds the parts whose results an earlier run has kept, and keeps those of the others.

A part's result is taken over only if its cells, and all that the parts share, have the same digests
as then. So the files say where to cut, and nothing else is taken on trust.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from .....schemas.settings.solve import SolveOptions
from .....schemas.traces.partitions import PartitionRow
from .....schemas.traces.solver import PlacementRow
from ....base.shelf import Shelf
from ....tables.stored import AnyTable
from ...core.observer import Observer
from ...rows.parts import Part
from ..part_work import Counts, PartResult
from ..task import Task
from .cutting import Files, NotByFileError, decoded_groups, parts_by_file
from .digests import PageDigests, basis_of, cells_digest
from .packing import from_entry, to_entry


class _Kept(NamedTuple):
    """What the shelf's notes say of a part."""

    file: str
    pages: str | None
    cells: str
    entry: str | None
    """None until it is decided."""


class FileByFile:
    """The parts of one solve, each within a file, and what the shelf has of them."""

    def __init__(
        self,
        task: Task,
        files: Files,
        cut: Sequence[tuple[str, Part]],
        basis: Mapping[str, str],
        shelf: Shelf,
        observer: Observer,
    ) -> None:
        self._task, self._files, self._cut, self._basis = task, files, cut, basis
        self._shelf, self._observer = shelf, observer
        # A query may take several solves.
        names = (f"decided-{number}" for number in itertools.count(1))
        self._notes = next(name for name in names if not (shelf.folder / name).exists())
        notes = shelf.earlier_notes(self._notes)
        self._before = [_Kept(*own) for own in notes["parts"]] if notes else []
        self._why_all = _change(notes["basis"], basis) if notes else shelf.why_empty
        self._kept: list[_Kept] = []

    def find_kept(self, threads: int, say: Callable[[str], None]) -> list[Part]:
        """Returns the parts that must be decided."""
        before, pages = () if self._why_all else self._before, PageDigests()
        by_pages = {own.pages: own.cells for own in before if own.pages}
        entries = {own.cells: own.entry for own in before}
        with_places = self._task.options.decisive_blanks

        def look_up(named: tuple[str, Part]) -> _Kept:
            file, part = named
            quick = None if with_places else pages.of(part)
            cells = by_pages.get(quick or "") or cells_digest(part, with_places)
            return _Kept(file, quick, cells, entries.get(cells))

        pool = ThreadPoolExecutor(threads, "files")
        try:
            for kept in pool.map(look_up, self._cut):
                say(f"looking up part {len(self._kept) + 1:,} of {len(self._cut):,}")
                is_whole = kept.entry and self._shelf.take(kept.entry)
                self._kept.append(kept if is_whole else kept._replace(entry=None))
        finally:
            pool.shutdown(cancel_futures=True)
        fresh = {kept.file for kept in self._kept if not kept.entry}
        # A file is decided whole, so that its trace row holds for all its rows.
        self._kept = [own._replace(entry=None) if own.file in fresh else own for own in self._kept]
        return [part for file, part in self._cut if file in fresh]

    def results(self, decided: Iterator[PartResult]) -> Iterator[PartResult]:
        """Yields the results of all parts in turn, given those that `find_kept` asked for."""
        shelf, parts = self._shelf, []
        try:
            for kept, (_, part) in zip(self._kept, self._cut, strict=True):
                if kept.entry:
                    result = from_entry((shelf.folder / kept.entry).read_bytes())
                    pairs = zip(self._task.byproducts, result.findings, strict=True)
                    findings = [list(map(byproduct.as_reused, own)) for byproduct, own in pairs]
                    result = result._replace(
                        findings=findings, counts=Counts(rows_reused=part.rows)
                    )
                else:
                    result = next(decided)
                    kept = kept._replace(entry=shelf.put(to_entry(result)))
                parts.append(kept)
                yield result
        finally:
            decoded_groups.cache_clear()
        shelf.note(self._notes, {"basis": self._basis, "parts": parts})
        self._trace()

    def _trace(self) -> None:
        rows, source = dict.fromkeys(self._files.names, 0), self._files.source
        for file, part in self._cut:
            rows[file] = rows.get(file, 0) + part.rows
        old, cells = {own.file for own in self._before}, {own.cells for own in self._before}
        fresh = {own.file for own in self._kept if not own.entry}
        changed = {own.file for own in self._kept if own.cells not in cells}
        for file, count in rows.items():
            action, reason = "decided", self._why_all
            if count and file not in fresh:
                action, reason = "reused", "unchanged"
            elif not count:
                continue
            elif not reason and file not in changed:
                reason = "what was kept of it is damaged"
            elif not reason:
                reason = "changed" if file in old else "new"
            row = PartitionRow(source=source, file=file, rows=count, action=action, reason=reason)
            self._observer.trace(row)


def file_by_file(
    task: Task,
    tables: Mapping[str, AnyTable],
    columns: Mapping[str, Sequence[str]],
    rows: int,
    shelf: Shelf,
    observer: Observer,
) -> FileByFile | None:
    """Returns None if the rows must be decided together. If they came from files, it says why."""
    grouping = task.division.locality.grouping
    found = [own for link in grouping if (own := Files.of(link.table, tables[link.table]))]
    if not found:
        return None
    files = max(found, key=lambda own: len(own.names))
    try:
        cut = parts_by_file(tables, grouping, columns, files, rows)
    except NotByFileError as reason:
        _trace_all_decided(files, str(reason), observer)
        return None
    return FileByFile(task, files, cut, basis_of(task, tables, columns), shelf, observer)


def _trace_all_decided(files: Files, reason: str, observer: Observer) -> None:
    for file, (start, end) in zip(files.names, itertools.pairwise([0, *files.ends]), strict=True):
        rows = int(end - start)
        observer.trace(
            PartitionRow(source=files.source, file=file, rows=rows, action="decided", reason=reason)
        )


def trace_other_files(
    tables: Mapping[str, AnyTable], options: SolveOptions, observer: Observer
) -> None:
    """After a solve in which no table went by file, says why that was."""
    if observer.traced(PartitionRow):
        return
    general = [own for own in observer.traced(PlacementRow) if own.engine == "general"]
    if options.engine not in ("auto", "rows"):
        reason = f"it has `engine: {options.engine}`"
    elif general:
        reason = f"the general engine solves `{general[-1].predicate}`, as {general[-1].reason}"
    else:
        reason = "the row engine does not take their rows one by one"
    for name, table in tables.items():
        if files := Files.of(name, table):
            _trace_all_decided(files, reason, observer)


def _change(before: Mapping[str, str], now: Mapping[str, str]) -> str:
    """Names the first thing that differs, since those after it may only follow from it."""
    ranks = ("the type of", "the lookup", "the domain of", "")
    changed = [name for name in {**now, **before} if before.get(name) != now.get(name)]
    return next((f"{own} changed" for at in ranks for own in changed if own.startswith(at)), "")
