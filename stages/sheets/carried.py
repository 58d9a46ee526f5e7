"""Brings columns of the `over` table along to the rows of a result."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ...schemas.errors import InputError
from ...schemas.settings.outputs import OutputSettings
from ..engine.answers.bounds.keys import Link, key_of_over
from ..tables.cells import plain
from ..tables.description import Description, find_column
from ..tables.doubts import Doubts
from ..tables.stored import AnyTable, StoredTable
from ..tables.written_cells import with_ranges


def free_name(name: str, taken: Collection[str]) -> str:
    """Returns the name, or `name_1` or the like if it is taken. SQL ignores case."""
    names = itertools.chain([name], (f"{name}_{number}" for number in itertools.count(1)))
    lowered = {own.lower() for own in taken}
    return next(own for own in names if own.lower() not in lowered)


def carried_headers(name: str, settings: OutputSettings, over: AnyTable) -> list[str]:
    setting = "outputs", name, "carry"
    found = (
        find_column(n, over.column_names, f"`{settings.over}`", setting) for n in settings.carry
    )
    return list(dict.fromkeys(found))


def columns_of(table: AnyTable, headers: Sequence[str]) -> pa.Table:
    """Reads these columns whole, with the table's description."""
    return table.read(headers) if isinstance(table, StoredTable) else table.select(headers)


def key_in(
    name: str, result: AnyTable, over: str, inputs: Mapping[str, AnyTable]
) -> dict[int, str]:
    """Returns the header in `over` for each column of the result that holds its key."""
    own, table = result.column_names[:-2], inputs[over].schema.empty_table()
    return key_of_over(over, table, own, len(own), ("outputs", name, "over"))


class Carried:
    """The columns that one result carries. `names` has each header's name in the sheet."""

    def __init__(
        self,
        name: str,
        result: AnyTable,
        settings: OutputSettings,
        inputs: Mapping[str, AnyTable],
        taken: Collection[str],
    ) -> None:
        assert settings.over
        self._name, self._result, self._over_name = name, result, settings.over
        self._over = over = inputs[settings.over]
        own, self._key = result.column_names, key_in(name, result, settings.over, inputs)
        shown = {header for at, header in self._key.items() if own[at].lower() == header.lower()}
        headers = [h for h in carried_headers(name, settings, over) if h not in shown]
        self.names: dict[str, str] = {}
        for header in headers:
            others = [] if free_name(header, taken) == header else headers
            self.names[header] = free_name(header, [*taken, *others, *self.names.values()])
        self._rows = self._rows_in_over()
        found = self._rows[self._rows >= 0]
        self._is_in_order = bool((found[1:] >= found[:-1]).all())
        self._held: tuple[range, pa.Table] | None = None

    def _rows_in_over(self) -> np.ndarray:
        """Returns the table's row for each of the result's, or -1."""
        if not len(self._result) or not self.names:
            return np.zeros(0, np.int64)
        names = {at: self._result.column_names[at] for at in self._key}
        own = columns_of(self._result, list(names.values()))
        arguments = [
            plain(own[names[at]]) if at in names else pa.nulls(0) for at in range(max(names) + 1)
        ]
        keys = columns_of(self._over, list(self._key.values()))
        link = Link(self._over_name, keys, self._key, arguments)
        if len(link.keys) < len(keys):
            self._require_one_value(list(self._key.values()), len(link.keys))
        return link.rows

    def _require_one_value(self, key: list[str], distinct: int) -> None:
        for header in (header for header in self.names if header not in key):
            cells = with_ranges(columns_of(self._over, [*key, header]))
            is_nested = pa.types.is_nested(cells[header].type)
            if is_nested or len(cells.group_by(cells.column_names).aggregate([])) > distinct:
                raise InputError(
                    f"Rows of `{self._over_name}` with the same `{'`, `'.join(key)}` differ in "
                    f"`{header}`, so there is no one value to carry. Make `over` a table with one "
                    "row for each.",
                    ("outputs", self._name, "carry"),
                )

    def cells(self, start: int, count: int) -> dict[str, pa.ChunkedArray]:
        """Returns the columns for a stretch of the result. A range such as `<0.5` is text."""
        rows = self._rows[start : start + count]
        found = rows[rows >= 0]
        ends = (int(found.min()), int(found.max()) + 1) if len(found) else (0, 0)
        held, table = self._stretch(*ends)
        positions = pa.array(rows - held.start, mask=rows < 0)
        return {name: table[header].take(positions) for header, name in self.names.items()}

    def _stretch(self, start: int, stop: int) -> tuple[range, pa.Table]:
        """Returns at least these rows. If they come in order, only a few row groups are held."""
        if self._held and (start == stop or (start in self._held[0] and stop - 1 in self._held[0])):
            return self._held
        over, headers = self._over, list(self.names)
        if isinstance(over, StoredTable) and (self._is_in_order or start == stop):
            stop = next(end for end in itertools.accumulate([0, *over.group_rows]) if end >= stop)
            table = over.read_rows(slice(start, stop), headers).select(headers)
            table = table.cast(pa.schema(map(over.schema.field, headers), table.schema.metadata))
        else:
            start, stop, table = 0, len(over), columns_of(over, headers)
        self._held = range(start, stop), with_ranges(table).combine_chunks()
        return self._held

    def described(self, description: Description) -> Description:
        """A carried blank has lost its domain, so a later `solve` must not read it here."""
        given = Doubts(self._over_name, self._over)
        own = given.description
        rests_on = {
            name: f"`{name}` is carried from `{self._over_name}`, where it has unknown cells"
            for header, name in self.names.items()
            if header in own.rests_on or given.unknown(header) is not None
        }
        sql_types = {
            name: own.sql_types[header]
            for header, name in self.names.items()
            if header in own.sql_types and header not in own.cell_ranges
        }
        units = {
            name: own.units[header]
            for header, name in self.names.items()
            if header in own.units and header not in own.scales
        }
        return replace(
            description,
            units=description.units | units,
            carried=list(self.names.values()),
            rests_on=description.rests_on | rests_on,
            sql_types=description.sql_types | sql_types,
        )
