"""Holds the cells of a text file or a workbook once they are parsed, and before they have types."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from ...schemas.traces.load import LoadRow
from .description import Description
from .intake import Intake
from .numbers import DecimalMark
from .reading import Reading

if TYPE_CHECKING:
    from .streaming.batches import Batch

_ON_THIS_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


class Parsed(NamedTuple):
    """What reading a file found besides its cells, as values for JSON."""

    description: dict[str, Any]
    typed: bool
    decimal: DecimalMark
    decisions: list[dict[str, Any]]
    warnings: list[str]
    csv_bytes: int | None
    """Its size once unpacked, if it is a CSV file."""

    def reading(self, table: pa.Table, intake: Intake) -> Reading:
        """Tells `intake` all that reading the file itself would."""
        intake.decisions.extend(LoadRow(**row) for row in self.decisions)
        for warning in self.warnings:
            intake.warn(warning)
        description = Description(**self.description)
        return Reading(table, description, self.typed, self.decimal, intake.decisions)


def read_parsed(path: Path, parsed: Parsed, intake: Intake) -> Reading:
    with pa.OSFile(str(path)) as file:
        return parsed.reading(pa.ipc.open_file(file, options=_ON_THIS_THREAD).read_all(), intake)


class ParsedSource:
    """A `Source` in place of that of the CSV file."""

    def __init__(self, path: Path, parsed: Parsed, intake: Intake) -> None:
        self._path = path
        self.rows: int | None = None
        with pa.OSFile(str(path)) as file:
            self.reading = parsed.reading(pa.ipc.open_file(file).schema.empty_table(), intake)

    def batches(self, threads: object) -> "Iterator[Batch]":
        from .streaming.batches import Batch, at_hand

        with pa.OSFile(str(self._path)) as file:
            reader = pa.ipc.open_file(file, options=_ON_THIS_THREAD)
            for batch in map(reader.get_batch, range(reader.num_record_batches)):
                if len(batch):
                    names = batch.schema.names
                    yield Batch(len(batch), {name: at_hand(batch[name]) for name in names})
