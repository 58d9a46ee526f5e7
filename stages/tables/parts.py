"""Takes some rows of a table, with their marks and their numbers in the source."""

import functools
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from .description import METADATA_KEY, Description, packed
from .marks import MarkReader, Rows


def part_of(table: pa.Table, rows: Rows) -> pa.Table:
    cells = table[rows] if isinstance(rows, slice) else table.take(rows)
    return described_part(cells, table.schema, len(table), rows)


def described_part(cells: pa.Table, whole: pa.Schema, count: int, rows: Rows) -> pa.Table:
    """`cells` holds these rows of a table of `count`, whose description is in `whole`."""
    return marks_of(whole, count).description_of(rows).attach(cells)


class TableMarks:
    """A table's description, with its marks unpacked once for all the parts that are taken."""

    def __init__(self, description: Description, count: int) -> None:
        def reader(marks: str, kind: DTypeLike) -> MarkReader:
            return MarkReader(description.compressed(marks, count), count, kind)

        self.description, self._count = description, count
        self.absent = {name: reader(marks, bool) for name, marks in description.absent.items()}
        self.uncertain = reader(description.uncertain, bool) if description.uncertain else None
        self.ranges = {name: reader(at, "<i4") for name, at in description.ranged_rows.items()}
        self._origins = reader(description.origins, "<i8") if description.origins else None

    def description_of(self, rows: Rows) -> Description:
        skipped, origins = self.description.skipped_rows, None
        if self._origins:
            skipped, origins = 0, packed(self._origins[rows])
        elif isinstance(rows, slice):
            skipped += rows.indices(self._count)[0]
        else:
            skipped, origins = 0, packed(np.asarray(rows, np.int64) + skipped)
        absent = {name: marks[rows] for name, marks in self.absent.items()}
        uncertain = self.uncertain[rows] if self.uncertain else None
        return replace(
            self.description,
            absent={name: packed(marks) for name, marks in absent.items() if marks.any()},
            uncertain=packed(uncertain) if uncertain is not None and uncertain.any() else None,
            ranged_rows={name: packed(positions[rows]) for name, positions in self.ranges.items()},
            skipped_rows=skipped,
            origins=origins,
        )


def marks_of(schema: pa.Schema, count: int) -> TableMarks:
    return _marks_of((schema.metadata or {}).get(METADATA_KEY), count)


@functools.lru_cache(8)
def _marks_of(stored: bytes | None, count: int) -> TableMarks:
    schema = pa.schema([], {METADATA_KEY: stored} if stored else None)
    return TableMarks(Description.of(schema, "the table"), count)
