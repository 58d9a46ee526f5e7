"""Compares a table with what a pipeline's test expects of it."""

import contextlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from decimal import Decimal, InvalidOperation
from typing import Any, NamedTuple

import pyarrow as pa

from ...schemas.errors import InputError
from ...schemas.settings.stage import Scalar, as_text
from ...stages.tables.description import find_column
from ...stages.tables.sheets import plain_schema
from ..terminal import plain_rows

Row = Mapping[str, Any]

_FINDINGS = ("status", "min", "max")
# Up to here an integer that is expected of a date is its days since 1970-01-01.
_MOST_DAYS = 700_000


class Difference(NamedTuple):
    """Describes one row that is not as the test expects."""

    table: str
    row: Row
    expected: str | Row | None
    actual: str | Row | None
    """A status, a verdict or a row's other columns. None where there is no such row."""


def differences(name: str, table: pa.Table, expected: Any, world_views: int) -> list[Difference]:
    if isinstance(expected, list):
        return list(_in_rows(name, table, expected))
    if world_views != 1:
        return [Difference(name, {}, "1 world view", f"{world_views:,} world views")]
    return list(_in_statuses(name, table, expected))


def _comparable(value: Any, kind: pa.DataType) -> Any:
    """YAML gives `7` as a number, and `3.5` and a date as text, whatever the column holds."""
    if value is None:
        return None
    text = str(as_text(value))
    with contextlib.suppress(InvalidOperation, ValueError):
        if pa.types.is_date(kind) and type(value) is int and abs(value) < _MOST_DAYS:
            return datetime(1970, 1, 1) + timedelta(value)
        if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
            moment = datetime.fromisoformat(text)
            return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
        if (is_number or pa.types.is_decimal(kind)) and Decimal(text).is_finite():
            return Decimal(text)
    return text


def _cells(table: pa.Table, row: Row, columns: Sequence[str]) -> tuple[Any, ...]:
    return tuple(_comparable(row[name], table.schema.field(name).type) for name in columns)


def _in_statuses(
    name: str, table: pa.Table, expected: Mapping[str, list[list[Scalar | None]]]
) -> Iterator[Difference]:
    """A row that is not listed must be `no`."""
    if "status" not in table.column_names:
        example = ", ".join(f"{column}: ..." for column in table.column_names[:3])
        raise InputError(f"`{name}` has no statuses. List its rows, as `- {{{example}}}`.", ())
    own = plain_schema(table.schema).names
    columns = [column for column in own if column not in ("status", "world_view")]
    actual = {
        _cells(table, row, columns): row for row in plain_rows(table) if row["status"] != "no"
    }
    listed: set[tuple[Any, ...]] = set()
    for status, rows in expected.items():
        for at, values in enumerate(rows):
            # A refusal has only its key.
            if len(values) > len(columns) or (len(values) < len(columns) and status != "no"):
                raise InputError(
                    f"A row of `{name}` is written [{', '.join(columns)}], and this one has "
                    f"{len(values)} value{'s' * (len(values) != 1)}.",
                    (status, at),
                )
            row = dict(zip(columns, values, strict=False))
            if (cells := _cells(table, row, list(row))) in listed:
                raise InputError("This row is listed twice. Keep one.", (status, at))
            listed.add(cells)
            matching = (held for own, held in actual.items() if own[: len(cells)] == cells)
            if (found := next(matching, {"status": "no"})["status"]) != status:
                yield Difference(name, row, status, found)
    for cells, row in actual.items():
        if not any(cells[:length] in listed for length in range(len(cells) + 1)):
            yield Difference(name, {column: row[column] for column in columns}, "no", row["status"])


def _in_rows(name: str, table: pa.Table, expected: Sequence[Row]) -> Iterator[Difference]:
    """In any order, and only in the columns that are named."""
    columns = table.column_names
    if expected:
        spelt = {given: find_column(given, columns, f"`{name}`", ()) for given in expected[0]}
        expected = [{spelt[given]: cell for given, cell in row.items()} for row in expected]
        columns = list(spelt.values())
    actual = plain_rows(table.select(columns))
    # Rows that agree in these columns are shown side by side.
    naming = [column for column in columns if column not in _FINDINGS]
    unmatched: dict[tuple[Any, ...], tuple[list[Row], list[Row]]] = defaultdict(lambda: ([], []))
    for side, (rows, others) in enumerate([(expected, actual), (actual, expected)]):
        available = Counter(_cells(table, row, columns) for row in others)
        for row in rows:
            available[cells := _cells(table, row, columns)] -= 1
            if available[cells] < 0:
                unmatched[_cells(table, row, naming)][side].append(row)

    def rest(row: Row | None) -> str | Row | None:
        return row and ({key: row[key] for key in columns if key not in naming} or "this row")

    for missing, extra in unmatched.values():
        for wanted, found in itertools.zip_longest(missing, extra):
            row = {column: (wanted or found)[column] for column in naming}
            yield Difference(name, row, rest(wanted), rest(found))
