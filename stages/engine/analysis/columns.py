"""Describes the predicates that tables feed, and the columns behind their arguments."""

import contextlib
import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ....schemas.errors import InputError
from ....schemas.settings.blanks import day_number
from ...tables import cells
from ...tables.cells import pc
from ...tables.description import Description, snake_case
from ...tables.keys import is_plainly_unique
from ..core.names import IDENTIFIER, OTHER, Signature
from ..core.table_facts import Mask

# With a decimal point or comma, and with or without marks between the thousands.
_ANY_NUMERAL = r"^[-+]?\d*((,\d{3})*(\.\d*)?|(\.\d{3})*,\d+)([eE][-+]?\d+)?$"
# A column with more values than this holds names or ids.
_MOST_LABELS = 10_000
BOOLEANS = 'Booleans are read as "true" and "false": write it so, or give the column `type: text`.'


@dataclass(frozen=True, eq=False)
class Column:
    """A table's column as rules see it: its values, its blanks and its declared domain.

    Nothing is computed until it is asked for, since most columns of most tables never are.
    """

    table: str
    """As the rules name it."""
    name: str
    description: Description
    stored: pa.ChunkedArray
    bare: bool = False
    """Whether its text stands for constants."""

    def __str__(self) -> str:
        return f"`{self.name}` of {self.description.source}"

    @property
    def declared_type(self) -> str | None:
        return self.description.types.get(self.name)

    @property
    def _is_all_blank(self) -> bool:
        return self.stored.null_count == len(self.stored)

    @functools.cached_property
    def values(self) -> pa.Array:
        """Integers or text; null where blank."""
        try:
            column = cells.plain(self.stored)
            if self.declared_type == "date":
                return column.cast(pa.int32()).cast(pa.int64())
            if self.is_untyped and self._declares_numbers:
                return pa.nulls(len(column), pa.int64())
            kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
            if any(is_of_kind(column.type) for is_of_kind in kinds):
                # A dataframe library stores integers as floats once one is missing.
                with contextlib.suppress(pa.ArrowInvalid):
                    return column.cast(pa.int64())
            return column.cast(pa.string())
        except pa.ArrowException:
            raise self._unfit(
                f"holds {self.stored.type}, which rules cannot use. "
                "Turn it into integers or text in a `sql` stage."
            ) from None

    @functools.cached_property
    def distinct(self) -> pa.Array:
        return pc.unique(self.values).drop_null()

    @property
    def is_text(self) -> bool:
        return cells.is_text(self.values)

    @property
    def is_untyped(self) -> bool:
        """Every cell is blank, and nothing says of which type."""
        is_blank = self._is_all_blank and not self.declared_type
        return is_blank and cells.is_text(cells.plain(self.stored[:0]))

    @functools.cached_property
    def absent(self) -> Mask | None:
        """The rows that give no fact: without a key, those with any cell that does not apply."""
        marks = self.description.absent
        names = {self.name} & marks.keys() if self.description.key else marks
        masks = [self.description.unpacked(marks[name], len(self.stored)) for name in names]
        return np.logical_or.reduce(masks) if masks else None

    @functools.cached_property
    def blanks(self) -> Mask | None:
        """All other blanks that reach the rules: unknown by key, and `missing` by row."""
        if not self.stored.null_count:
            return None
        blanks = self.stored.is_null().to_numpy(zero_copy_only=False)
        blanks = blanks if self.absent is None else blanks & ~self.absent
        return blanks if blanks.any() else None

    @functools.cached_property
    def blank_count(self) -> int:
        return 0 if self.blanks is None else int(np.count_nonzero(self.blanks))

    @property
    def has_unknowns(self) -> bool:
        if not self.description.key or not self.stored.null_count:
            return False
        return self.absent is None or self.blanks is not None

    @property
    def is_open(self) -> bool:
        is_finite = self.name in self.description.domains or self._is_boolean
        return self.has_unknowns and not is_finite

    @property
    def _is_boolean(self) -> bool:
        """By its source's type or its setting. Text that only looks so may hold something else."""
        return self.declared_type == "boolean" or pa.types.is_boolean(self.stored.type)

    @property
    def _declares_numbers(self) -> bool:
        declared = self.description.domains.get(self.name)
        if isinstance(declared, list):
            return all(re.match(cells.INTEGER, value) for value in declared)
        return isinstance(declared, dict)

    @functools.cached_property
    def declared(self) -> range | list[int] | list[str] | None:
        """Its domain, in order."""
        declared = self.description.domains.get(self.name)
        if declared is None:
            return ["false", "true"] if self._is_boolean else None
        if isinstance(declared, str):
            return self.distinct.sort().to_pylist()
        if not self.is_text:
            if isinstance(declared, dict):
                return range(declared["min"], declared["max"] + 1)
            return sorted(set(map(self._as_number, declared)))
        if isinstance(declared, dict):
            raise self._unfit(
                f"holds text ({self.first_text()}), so its domain cannot be a range. Mend that "
                "cell, give the column a `scale` if it has decimals, or list the values."
            )
        for value in declared if self.bare else ():
            if not re.fullmatch(IDENTIFIER, value) or value in ("not", "missing", OTHER):
                raise self._unfit(
                    f"has `type: symbol`, and `{value}` in its domain cannot be such a constant. "
                    "Spell it otherwise, or remove the `type`."
                )
        for value in filter(self.misspells_a_boolean, declared):
            raise self._unfit(f"cannot hold `{value}`. {BOOLEANS}")
        if any("\0" in value for value in declared):
            raise self._unfit("has a zero character in its domain. Remove it.")
        return sorted(declared)

    def holds_only(self, pattern: str) -> bool:
        """Whether it has filled cells, and all of them are text that matches."""
        return self.is_text and bool(pc.all(cells.matches(self.distinct, pattern)).as_py())

    @functools.cached_property
    def holds_booleans(self) -> bool:
        return self._is_boolean or self.holds_only("^(true|false)$")

    def misspells_a_boolean(self, text: str) -> bool:
        is_as_read = self.declared_type in (None, "boolean")
        is_misspelt = text.lower() in ("true", "false") and not text.islower()
        return is_as_read and is_misspelt and self.holds_booleans

    def _as_number(self, value: str) -> int:
        is_date = self.declared_type == "date"
        if is_date and (day := day_number(value)) is not None:
            return day
        if len(value) <= 20 and re.match(cells.INTEGER, value) and abs(int(value)) < 2**63:
            return int(value)
        raise self._unfit(
            f"holds dates, so its domain cannot hold `{value}`. Write a date as 2026-01-31."
            if is_date
            else f"holds integers, so its domain cannot hold `{value}`. "
            "List integers, in the units of any `scale`."
        )

    def _unfit(self, fault: str) -> InputError:
        return InputError(f"Column {self} {fault}", ("facts", self.table))

    @property
    def declared_size(self) -> int:
        declared = self.declared or ()
        # `len` stops short of a range over all 64 bits.
        return declared.stop - declared.start if isinstance(declared, range) else len(declared)

    @property
    def declared_ends(self) -> tuple[int, int] | None:
        declared = self.declared
        return (int(declared[0]), int(declared[-1])) if declared and not self.is_text else None

    @property
    def domain_fits_no_cell(self) -> bool:
        if not self.declared or self._is_all_blank:
            return False
        if self.ends and self.declared_ends:
            return self.ends[1] < self.declared_ends[0] or self.declared_ends[1] < self.ends[0]
        return not pc.any(pc.is_in(self.distinct, pa.array(self.declared))).as_py()

    @functools.cached_property
    def texts(self) -> pa.Array:
        """All the text that a cell holds or is declared to be able to."""
        if not self.is_text:
            return pa.array([], pa.string())
        declared = self.declared if self.has_unknowns else None
        return pa.concat_arrays([self.distinct, pa.array(declared or [], pa.string())])

    @property
    def holds_text(self) -> bool:
        """As `len(texts) > 0`, without a look at every cell."""
        return self.is_text and (not self._is_all_blank or bool(self.declared))

    @functools.cached_property
    def ends(self) -> tuple[int, int] | None:
        """The least and the greatest number in its cells."""
        if self.is_text or self._is_all_blank:
            return None
        least, greatest = pc.min_max(self.values).as_py().values()
        return least, greatest

    @functools.cached_property
    def sum_ends(self) -> tuple[int, int]:
        """The same for a sum of any of the cells, blanks included."""
        numbers = self.values.cast(pa.float64(), safe=False)
        filling = [0, *(self.declared_ends or ())]
        below = pc.sum(pc.min_element_wise(numbers, 0.0), min_count=0).as_py()
        above = pc.sum(pc.max_element_wise(numbers, 0.0), min_count=0).as_py()
        blanks = self.blank_count
        return int(below) + blanks * min(filling), int(above) + blanks * max(filling)

    def samples(self) -> list[int | str]:
        """Enough of what the cells can hold to tell whether a type fits them all."""
        if not self.is_text:
            return [*(self.ends or ()), *(self.declared_ends or ())]
        odd = cells.first_index(pc.invert(cells.matches(self.texts, cells.INTEGER))) or 0
        return [*self.texts[odd : odd + 1].to_pylist(), *self.texts[:3].to_pylist()]

    def look_alikes(self, text: str) -> set[str]:
        """Returns the cells that differ from `text` at most in case, width or a final full stop."""
        return self._by_look.get(_look(text), set())

    @functools.cached_property
    def _by_look(self) -> dict[str, set[str]]:
        by_look = defaultdict(set)
        for text in self.texts.to_pylist() if len(self.texts) <= _MOST_LABELS else ():
            by_look[_look(text)].add(text)
        return by_look

    def has(self, pattern: str) -> bool:
        return bool(pc.any(cells.matches(self.texts, pattern)).as_py())

    @functools.cached_property
    def holds_decimals(self) -> bool:
        """Whether it is text only because some of its numbers are not integers."""
        return self.has(r"[.,]") and pc.all(cells.matches(self.texts, _ANY_NUMERAL)).as_py()

    def first_blank(self) -> str:
        return self.description.place(0 if self.blanks is None else int(self.blanks.argmax()))

    def first_text(self) -> str:
        """A cell that made this a text column, and its place."""
        plausible = rf"{cells.INTEGER}|(?i)^({'|'.join(cells.NUMERIC_BLANKS)})$"
        for pattern in (plausible, cells.INTEGER, "^$"):
            row = cells.first_index(pc.invert(cells.matches(self.values, pattern)))
            if row is not None:
                return f'"{self.values[row].as_py()[:60]}", {self.description.place(row)}'
        return f"the domain declared for {self.description.source}"


def _look(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


@dataclass(frozen=True)
class Feed:
    """One predicate's facts: a row of the table each, and a column for each argument."""

    signature: Signature
    table: str
    columns: list[Column]

    @property
    def absent(self) -> Mask | None:
        """The rows that give no fact."""
        return self.columns[-1].absent

    @property
    def unknown(self) -> Mask | None:
        """The rows whose last argument is unknown."""
        return self.columns[-1].blanks if self.columns[-1].has_unknowns else None

    @property
    def is_uncertain(self) -> bool:
        """Whether it has an unknown cell, or a row that may not exist."""
        return bool(self.columns[0].description.uncertain) or self.columns[-1].has_unknowns

    @functools.cached_property
    def key_length(self) -> int:
        """How many of the first arguments tell its rows apart. Without a key, an id may."""
        first = self.columns[0]
        if first.description.key:
            return len(first.description.key)
        return 1 if is_plainly_unique(first.stored) else len(self.columns)

    @functools.cached_property
    def optional(self) -> Mask | None:
        """The rows that may or may not exist."""
        description, rows = self.columns[0].description, len(self.columns[0].stored)
        return description.unpacked(description.uncertain, rows) if description.uncertain else None


def feeds_of(tables: Mapping[str, pa.Table], quoting: bool = False) -> Iterator[Feed]:
    """If `quoting`, symbols are text as well, as they are to xlog."""
    for name, table in tables.items():
        description = Description.of(table.schema, f"`{name}`")
        columns = {}
        for header in table.column_names:
            bare = description.types.get(header) == "symbol" and not quoting
            columns[header] = Column(name, header, description, table[header], bare)
        key = [columns.pop(header) for header in description.key]
        first = key or list(columns.values())
        yield Feed(Signature(name, len(first)), name, first)
        prefix = f"{description.prefix.rstrip('_')}_" if description.prefix else ""
        for header, column in columns.items() if key else ():
            yield Feed(Signature(prefix + snake_case(header), len(key) + 1), name, [*key, column])
