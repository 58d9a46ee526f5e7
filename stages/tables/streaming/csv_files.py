"""Reads the CSV files of a glob in batches, one after another."""

import contextlib
import functools
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import replace

import pyarrow as pa

from .. import folders
from ..intake import Intake
from ..listing import Listing, SourceFile
from ..parsed_files import ParsedSource
from .batches import Batch, BatchColumn, Source
from .csv_source import CsvSource
from .text_file import NotUtf8Error, TextFile


class CsvFiles:
    """A `Source` whose cells are all text."""

    def __init__(
        self, listing: Listing, files: Sequence[SourceFile], intake: Intake, threads: Executor
    ) -> None:
        self._listing, self._files, self._intake, self.rows = listing, files, intake, None
        self._sources = [csv_source(file, listing, intake, threads) for file in files]
        readings = [source.reading for source in self._sources]
        self.reading = folders.joined(listing, files, readings, intake)

    def batches(self, threads: Executor) -> Iterator[Batch]:
        counts = self.reading.description.file_rows
        for number, (file, source) in enumerate(zip(self._files, self._sources, strict=True)):
            named, rows = folders.named_cells(file, self._listing, self._intake), 0
            for batch in source.batches(threads):
                rows += batch.rows
                counts[number] = folders.file_rows(file, source.reading.description, rows)
                repeated = {
                    name: BatchColumn(functools.partial(pa.repeat, cell, batch.rows))
                    for name, cell in named.items()
                }
                yield Batch(batch.rows, {**repeated, **batch.columns})
        self.rows = sum(rows for _, rows, *_ in counts)


def csv_source(file: SourceFile, listing: Listing, intake: Intake, threads: Executor) -> Source:
    if file.parsed:
        return ParsedSource(file.path, file.parsed, intake)
    own = replace(intake, source=str(listing.root / file.name))
    return CsvSource(_text_file(file, intake.settings.encoding), own, threads)


def _text_file(file: SourceFile, encoding: str | None) -> TextFile:
    """Settles its encoding first, so that no late accent makes all the files start again."""
    text = TextFile(file.path, encoding)
    with contextlib.suppress(NotUtf8Error):
        deque(text.blocks(), 0)
        return text
    text.guess_encoding()
    return text
