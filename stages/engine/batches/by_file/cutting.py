"""Cuts the tables of a grouping into parts that each lie within one file."""

import bisect
import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ....tables.description import Description
from ....tables.parts import Rows, described_part
from ....tables.stored import AnyTable, StoredTable
from ...rows.parts import Part
from ...rows.policy import Grouping
from ...rows.shares import HeldRows, no_rows
from ...rows.unit_keys import Numbers, keys_alike, ranks_of

MOST_ROWS_TO_MATCH = 2**25
"""To see that no group spans files, the keys of all rows are held in memory."""
OTHER_TABLES = ""
"""In place of a file's name, for the units that have no row in the table with the files."""


class NotByFileError(Exception):
    """Says why the files cannot be decided apart."""


class Files(NamedTuple):
    """The files of one table."""

    table: str
    """As the rules name it."""
    source: str
    names: Sequence[str]
    ends: Numbers
    """Where the rows of each end."""

    @classmethod
    def of(cls, name: str, table: AnyTable) -> "Files | None":
        """Returns None for a table that did not come from files, or whose rows have changed."""
        description = Description.of(table.schema, name)
        if not (files := description.file_rows):
            return None
        ends = np.cumsum([rows for _, rows, *_ in files])
        if description.origins:  # a query has left out rows that cannot matter
            ends = np.searchsorted(description.whole_positions(len(table)), ends)
        names = [file for file, *_ in files]
        return cls(name, description.source, names, ends) if ends[-1] == len(table) else None


@dataclass(frozen=True)
class Picked:
    """Some rows of a stored table, at least one, in order. Its row groups may hold other files."""

    table: StoredTable
    columns: tuple[str, ...]
    chosen: Rows
    groups: range
    first_row: int
    """That of its first row group."""

    @property
    def path(self) -> Path:
        return self.table.path

    @property
    def rows(self) -> int:
        chosen = self.chosen
        return chosen.stop - chosen.start if isinstance(chosen, slice) else len(chosen)

    def read(self) -> pa.Table:
        cells, chosen = decoded_groups(self.table, self.groups, self.columns), self.chosen
        if isinstance(chosen, slice):
            cells = cells.slice(chosen.start - self.first_row, self.rows)
        else:
            cells = cells.take(chosen - self.first_row)
        return described_part(cells, self.table.schema, len(self.table), chosen)


@functools.lru_cache(4)
def decoded_groups(table: StoredTable, groups: range, columns: tuple[str, ...]) -> pa.Table:
    """Neighbouring parts often lie in the same row groups."""
    return table.read_groups(groups, columns)


def parts_by_file(
    tables: Mapping[str, AnyTable],
    grouping: Grouping,
    columns: Mapping[str, Sequence[str]],
    files: Files,
    rows: int,
) -> list[tuple[str, Part]]:
    """Returns the parts, each after its file's name. Where they are cut rests only on that file.

    A unit belongs to the file that has its rows of `files.table`. Raises NotByFileError.
    """
    if len(grouping) == 1 and grouping[0].is_key:  # the load has checked that no key comes twice
        names, spans = [], []
        for name, span in zip(files.names, itertools.pairwise([0, *files.ends]), strict=True):
            for start in range(*span, rows):
                names.append(name)
                spans.append(slice(start, min(start + rows, int(span[1]))))
        chosen: Mapping[str, Sequence[Rows]] = {files.table: spans}
    else:
        names, chosen = _by_unit(tables, grouping, files, rows)
    shares = [_shares(tables[name], columns[name], own) for name, own in chosen.items()]
    return [
        (name, Part(dict(zip(chosen, own, strict=True))))
        for name, *own in zip(names, *shares, strict=True)
    ]


def _by_unit(
    tables: Mapping[str, AnyTable], grouping: Grouping, files: Files, most: int
) -> tuple[list[str], dict[str, list[Rows]]]:
    """Returns the file of each part, and for each table its rows in each part."""
    if sum(len(tables[link.table]) for link in grouping) > MOST_ROWS_TO_MATCH:
        raise NotByFileError(
            f"groups are matched with files only up to {MOST_ROWS_TO_MATCH:,} rows"
        )
    keys = [_read(tables[link.table], link.columns) for link in grouping]
    units, count = ranks_of(keys_alike(keys, grouping))
    lead = [link.table for link in grouping].index(files.table)
    file_of_row = np.repeat(np.arange(len(files.ends)), np.diff(files.ends, prepend=0))
    file_of_unit = np.full(count, len(files.ends))
    file_of_unit[units[lead]] = file_of_row
    if (apart := file_of_unit[units[lead]] != file_of_row).any():
        row = int(apart.argmax())
        key = " and ".join(f"`{name}` {keys[lead][name][row]}" for name in grouping[lead].columns)
        first, second = sorted([int(file_of_row[row]), int(file_of_unit[units[lead][row]])])
        raise NotByFileError(
            f"the group with {key} has rows in {files.names[first]} and {files.names[second]}"
        )
    in_turn = np.argsort(file_of_unit, kind="stable")
    file, sizes = file_of_unit[in_turn], np.bincount(np.concatenate(units))[in_turn]
    before = np.cumsum(sizes) - sizes
    number_in_file = (before - before[np.searchsorted(file, file)]) // most
    begins = (np.diff(file, prepend=-1) != 0) | (np.diff(number_in_file, prepend=0) != 0)
    part_of_unit = np.empty(count, np.int64)
    part_of_unit[in_turn] = np.cumsum(begins) - 1
    known = [*files.names, OTHER_TABLES]
    names, chosen = [known[number] for number in file[begins]], {}
    for link, own in zip(grouping, units, strict=True):
        ends = np.cumsum(np.bincount(part := part_of_unit[own], minlength=len(names)))
        split = np.split(np.argsort(part, kind="stable"), ends[:-1])
        chosen[link.table] = list(map(_as_slice, split))
    return names, chosen


def _as_slice(rows: Numbers) -> Rows:
    is_stretch = len(rows) and rows[-1] - rows[0] == len(rows) - 1
    return slice(int(rows[0]), int(rows[-1]) + 1) if is_stretch else rows


def _read(table: AnyTable, key: Sequence[str]) -> pa.Table:
    return table.read(key) if isinstance(table, StoredTable) else table.select(key)


def _shares(
    table: AnyTable, columns: Sequence[str], chosen: Sequence[Rows]
) -> list[HeldRows | Picked]:
    held = tuple(name for name in table.column_names if name in columns)
    # Each part has a description, which thousands of files would make slow to parse.
    description = replace(Description.of(table.schema, ""), file_rows=[])
    if not isinstance(table, StoredTable):
        narrowed = description.attach(table.select(held))
        return [HeldRows(narrowed, rows) for rows in chosen]
    table = table.with_schema(description.attach(table.schema.empty_table()).schema, False)
    starts, shares = [0, *itertools.accumulate(table.group_rows)], list[HeldRows | Picked]()
    for rows in chosen:
        if not isinstance(rows, slice) and not len(rows):
            shares.append(no_rows(table, held))
            continue
        ends = (rows.start, rows.stop - 1) if isinstance(rows, slice) else (rows[0], rows[-1])
        first, last = (bisect.bisect_right(starts, row) - 1 for row in ends)
        shares.append(Picked(table, held, rows, range(first, last + 1), starts[first]))
    return shares
