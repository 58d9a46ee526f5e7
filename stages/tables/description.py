"""Records how a table's rows become facts. That travels with the table, as Arrow metadata."""

import base64
import json
import re
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...schemas.errors import InputError, Setting, suggest

METADATA_KEY = b"kenflow"
BF16_MARK = {b"kenflow.type": b"bfloat16"}
"""On a field whose float32 values are BF16, for which Arrow has no type."""
# The other fields are written only where they are used, so that a table keeps its digest.
_ALWAYS = {
    *("source", "first_row", "empty_rows", "key", "prefix", "domains", "sql_types", "types"),
    *("absent", "uncertain"),
}

ROWS = ""
"""In place of a column's name, it stands for which rows a table has."""

StoredDomain = list[str] | dict[str, int | str] | str
"""A list of values, `seen`, or a range: `min` or `min_column`, and `max` or `max_column`."""
WrittenRange = tuple[str | None, str | None, bool, bool]
"""Two ends, of which None is open, and whether each is left out."""
FileRows = tuple[str, int, int, list[int]]
"""A file's name, how many rows it has, and its own `first_row` and `empty_rows`."""


@dataclass(frozen=True)
class Description:
    """What rules must know of a table beyond its cells: its origin, key, domains and blanks."""

    source: str
    first_row: int = 1
    """The number that the source's own tools give its first row of data."""
    empty_rows: list[int] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    prefix: str | None = None
    domains: dict[str, StoredDomain] = field(default_factory=dict)
    sql_types: dict[str, str] = field(default_factory=dict)
    """For columns that are kept as text and that SQL sees as numbers, such as a key `3.50`."""
    types: dict[str, str] = field(default_factory=dict)
    """Each declared `type`."""
    absent: dict[str, str] = field(default_factory=dict)
    """For a column, the rows whose blank does not apply, as `packed` writes them."""
    uncertain: str | None = None
    """The rows that may or may not exist, likewise."""
    guessed_encodings: dict[str, str] = field(default_factory=dict)
    """Each file behind it whose encoding is only a guess, and that guess."""
    has_unsure_header: bool = False
    """Whether nothing shows that the first row of its file names the columns, and is no data."""
    scales: dict[str, int] = field(default_factory=dict)
    """What each column with a `scale` has been multiplied by."""
    inferred_decimals: list[str] = field(default_factory=list)
    """The columns that are stored as decimals only because of the cells that they have today."""
    guessed_integers: list[str] = field(default_factory=list)
    """The columns that are all blank, and are stored as integers only because of their domain."""
    percentages: list[str] = field(default_factory=list)
    """The columns whose cells were written as 45%, and hold 0.45."""
    units: dict[str, str] = field(default_factory=dict)
    """The currency sign, or `%`, that a column's cells were written with. Reasons use it."""
    kept_spellings: list[str] = field(default_factory=list)
    """The columns in which `spellings: keep` says that texts which look alike differ."""
    cell_ranges: dict[str, list[WrittenRange]] = field(default_factory=dict)
    """For a column with cells such as `<0.5`, the distinct ones. They are stored as blanks."""
    ranged_rows: dict[str, str] = field(default_factory=dict)
    """For such a column, each row's position in that list from 1, or 0, as `packed` writes them."""
    rests_on: dict[str, str] = field(default_factory=dict)
    """Each column, or ROWS, that a stage made from an unknown, and what it did with that.

    Its cells are those of plain SQL, so a `solve` must solve the stage along, or refuse.
    """
    rests_on_status: str | None = None
    """The same for its rows, where reading the `statuses` that it passes on settles them."""
    copies: dict[str, list[str]] = field(default_factory=dict)
    """Each column, or ROWS, whose unknowns are those of other tables, as `people.income`."""
    own_blanks: dict[str, str] = field(default_factory=dict)
    """Each column, or ROWS, of which a `sql` stage says what its query alone does not, and what."""
    unmatched: dict[str, str] = field(default_factory=dict)
    """For a column, the rows whose blank is NULL to SQL, as the missing side of a join is."""
    rows_with_status: int = 0
    """How many rows a result had when a Python caller got it, if it is not all known."""
    statuses: dict[str, str] | None = None
    """The columns that hold an earlier result's `status` and `world_view`. None to go by name."""
    source_key: list[str] = field(default_factory=list)
    """For a `sql` stage with no key, the columns that hold the key of the table that it reads."""
    untold: list[str] = field(default_factory=list)
    """The columns in which a null may be a result's value that rests on a blank."""
    carried: list[str] = field(default_factory=list)
    """The columns that a result has from its `over` table, and that are no part of the answer."""
    said_unknown: list[str] = field(default_factory=list)
    """In a table with no key, the columns that say `blank: unknown`."""
    predicates: dict[str, str] = field(default_factory=dict)
    """For the rules that a query becomes, the name of each column's predicate."""
    file_rows: list[FileRows] = field(default_factory=list)
    """For a folder or a glob, each of its files in turn."""
    file_root: str = ""
    """What the names of those files start from."""
    skipped_rows: int = 0
    """In a stretch of a table's rows, how many come before it."""
    origins: str | None = None
    """In any other part of a table, each row's position in the whole, as `packed` writes them."""

    @classmethod
    def of(cls, schema: pa.Schema, name: str) -> Self:
        stored = (schema.metadata or {}).get(METADATA_KEY)
        if not stored:
            return cls(name)
        # A table that an earlier release stored has some fields that no longer mean anything.
        fields = cls.__dataclass_fields__
        return cls(**{key: value for key, value in json.loads(stored).items() if key in fields})

    def attach(self, table: pa.Table) -> pa.Table:
        fields = {name: value for name, value in vars(self).items() if value or name in _ALWAYS}
        fields |= {"statuses": {}} if self.statuses == {} else {}
        return table.replace_schema_metadata({METADATA_KEY: json.dumps(fields)})

    def predicate(self, header: str) -> str:
        """Returns the name that rules have for a column outside the key."""
        if header in self.predicates:
            return self.predicates[header]
        return (f"{self.prefix.rstrip('_')}_" if self.prefix else "") + snake_case(header)

    def row_number(self, index: int) -> int:
        if self.origins:
            index = int(self.whole_positions(int(self.origins.partition(":")[0]))[index])
        number = self.first_row + self.skipped_rows + index
        for empty in self.empty_rows:
            number += empty <= number
        return number

    def row_numbers(self, positions: NDArray[np.int64]) -> NDArray[np.int64]:
        """Takes positions in the whole table."""
        numbers = self.first_row + positions
        skipped = np.array(self.empty_rows, np.int64) - np.arange(len(self.empty_rows))
        return numbers + np.searchsorted(skipped, numbers, side="right")

    def files(self) -> Iterator[tuple["Description", int]]:
        """For a folder or a glob, yields each file's own description, and how many rows it has."""
        root = "" if self.file_root in ("", ".") else f"{self.file_root.rstrip('/')}/"
        for name, rows, first_row, empty_rows in self.file_rows:
            yield Description(root + name, first_row, empty_rows), rows

    def location(self, index: int) -> tuple[str, int]:
        """Returns the file that has a row, and the row's number there."""
        number = self.row_number(index)
        position = number - 1
        for file, rows in self.files():
            if position < rows:
                return file.location(position)
            position -= rows
        return self.source, number

    def place(self, index: int, beside: int | None = None) -> str:
        """Leaves out the file if the row `beside`, which has just been named, is in it too."""
        file, number = self.location(index)
        is_named = beside is not None and self.location(beside)[0] == file
        return f"row {number}" if is_named else f"{file} row {number}"

    def unpacked(self, marks: str, rows: int) -> NDArray[np.bool_]:
        bits = np.frombuffer(self._content(marks, rows), np.uint8)
        return np.unpackbits(bits, count=rows).view(np.bool_)

    def range_positions(self, column: str, rows: int) -> NDArray[np.int32]:
        """Unpacks a column's entry of `ranged_rows`."""
        return np.frombuffer(self._content(self.ranged_rows[column], rows), "<i4")

    def whole_positions(self, rows: int) -> NDArray[np.int64]:
        """Returns where each row is in the table that this is a part of."""
        if self.origins:
            return np.frombuffer(self._content(self.origins, rows), "<i8")
        return np.arange(self.skipped_rows, self.skipped_rows + rows)

    def _content(self, marks: str, rows: int) -> bytes:
        return zlib.decompress(self.compressed(marks, rows))

    def compressed(self, marks: str, rows: int) -> bytes:
        """Returns the bytes of some marks, which must be for this many rows."""
        count, _, text = marks.partition(":")
        if int(count) != rows:
            raise InputError(
                f"{self.source} had {int(count):,} rows when its `uncertain_if`, `ranges` or "
                f"absent blanks were settled, and has {rows:,} now. Say those in a `sql` stage "
                "after the change."
            )
        return base64.b64decode(text)


def packed(marks: NDArray[np.bool_] | NDArray[np.int32] | NDArray[np.int64]) -> str:
    """Marks are kept beside the columns, so that SQL and exports see only the user's own."""
    content = np.packbits(marks) if marks.dtype == np.bool_ else marks.astype(f"<i{marks.itemsize}")
    return f"{len(marks)}:{base64.b64encode(zlib.compress(content.data, 1)).decode()}"


def require_marks_in_place(table: pa.Table, inputs: Iterable[pa.Table], stage: str) -> None:
    """Arrow keeps a table's metadata when its rows are sorted or filtered, and marks go by row."""
    description = Description.of(table.schema, stage)
    marked = [*description.absent, *description.ranged_rows]
    if not marked and not description.uncertain:
        return
    telling = [*description.key, *marked] if description.key else table.column_names
    for given in inputs:
        shared = set(telling) & set(given.column_names) & set(table.column_names)
        is_its_source = given.schema.metadata == table.schema.metadata
        if is_its_source and shared and all(table[name].equals(given[name]) for name in shared):
            return
    raise InputError(
        f"Stage `{stage}` changed the rows of {description.source}, which has `uncertain_if`, "
        "`ranges` or absent blanks. Move those settings to a `sql` stage after it.",
        (),
    )


def snake_case(header: str) -> str:
    plain = "".join(
        c for c in unicodedata.normalize("NFKD", header) if not unicodedata.combining(c)
    )
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", "_", plain)
    return re.sub(r"[^a-z0-9]+", "_", words.casefold()).strip("_")


def find_column(name: str, headers: Sequence[str], source: str, setting: Setting) -> str:
    """The header that a setting means: spelt as in the file, or as in the rules."""
    if name in headers:
        return name
    alike = [header for header in headers if snake_case(header) == snake_case(name) != ""]
    if len(alike) != 1:
        hint = suggest(name, headers, "columns")
        raise InputError(f"{source} has no column `{name}`. {hint}", setting)
    return alike[0]
