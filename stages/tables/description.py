"""Records how a table's rows become facts. That travels with the table, as Arrow metadata."""

import base64
import json
import re
import unicodedata
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...schemas.errors import InputError, Setting, suggest

_METADATA_KEY = b"kenflow"
BF16_MARK = {b"kenflow.type": b"bfloat16"}
"""On a field whose float32 values are BF16, for which Arrow has no type."""


@dataclass(frozen=True)
class Description:
    """What rules must know of a table beyond its cells: its origin, key, domains and blanks."""

    source: str
    first_row: int = 1
    """The number that the source's own tools give its first row of data."""
    empty_rows: list[int] = field(default_factory=list)
    key: list[str] = field(default_factory=list)
    prefix: str | None = None
    domains: dict[str, list[str] | dict[str, int] | str] = field(default_factory=dict)
    sql_types: dict[str, str] = field(default_factory=dict)
    """Decimals are kept as they were written, and SQL sees them as these types."""
    types: dict[str, str] = field(default_factory=dict)
    """Each declared `type`. Rules see a `date` as its day number, and a `symbol` as a constant."""
    absent: dict[str, str] = field(default_factory=dict)
    """For a column, the rows whose blank does not apply, as `packed` writes them."""
    uncertain: str | None = None
    """The rows that may or may not exist, likewise."""
    taken_as_certain: list[str] = field(default_factory=list)
    """The tables that it was made from, where SQL has lost which of their rows are uncertain."""
    taken_to_apply: dict[str, str] = field(default_factory=dict)
    """Likewise for absent blanks: a column's name in snake case, and the table that had them."""
    guessed_encodings: dict[str, str] = field(default_factory=dict)
    """Each file behind it whose encoding is only a guess, and that guess."""

    @classmethod
    def of(cls, schema: pa.Schema, name: str) -> Self:
        stored = (schema.metadata or {}).get(_METADATA_KEY)
        return cls(**json.loads(stored)) if stored else cls(name)

    def attach(self, table: pa.Table) -> pa.Table:
        fields = asdict(self)
        if not self.guessed_encodings:  # an unchanged table keeps the digest that stores have
            del fields["guessed_encodings"]
        return table.replace_schema_metadata({_METADATA_KEY: json.dumps(fields)})

    def row_number(self, index: int) -> int:
        number = self.first_row + index
        for empty in self.empty_rows:
            number += empty <= number
        return number

    def place(self, index: int) -> str:
        return f"{self.source} row {self.row_number(index)}"

    def unpacked(self, marks: str, rows: int) -> NDArray[np.bool_]:
        count, _, text = marks.partition(":")
        if int(count) != rows:
            raise InputError(
                f"{self.source} had {int(count):,} rows when its `uncertain_if` or absent blanks "
                f"were settled, and has {rows:,} now. Say those in a `sql` stage after the change."
            )
        bits = np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8)
        return np.unpackbits(bits, count=rows).view(np.bool_)


def packed(mask: NDArray[np.bool_]) -> str:
    """Marks are kept beside the columns, so that SQL and exports see only the user's own."""
    return f"{len(mask)}:{base64.b64encode(zlib.compress(np.packbits(mask).data, 1)).decode()}"


def require_marks_in_place(table: pa.Table, inputs: Iterable[pa.Table], stage: str) -> None:
    """Arrow keeps a table's metadata when its rows are sorted or filtered, and marks go by row."""
    description = Description.of(table.schema, stage)
    if not description.absent and not description.uncertain:
        return
    telling = [*description.key, *description.absent] if description.key else table.column_names
    for given in inputs:
        shared = set(telling) & set(given.column_names) & set(table.column_names)
        is_its_source = given.schema.metadata == table.schema.metadata
        if is_its_source and shared and all(table[name].equals(given[name]) for name in shared):
            return
    raise InputError(
        f"Stage `{stage}` changed the rows of {description.source}, which has `uncertain_if` or "
        "absent blanks. Move those settings to a `sql` stage after it.",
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
