"""Describes the predicates that tables feed, and the columns behind their arguments."""

import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Self, TypeGuard

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ....schemas.errors import InputError
from ....schemas.settings.blanks import as_moment, is_numeral
from ...tables import cells, spelling
from ...tables.cells import pc
from ...tables.description import Description, snake_case
from ...tables.keys import is_plainly_unique
from ..core.names import IDENTIFIER, OTHER, Signature
from ..core.numbers import Kind, Number, Range, decimal_text, moment_text, simplest
from ..core.table_facts import Mask
from .blank_ranges import RowRanges, is_empty, narrowed, telling_ranges, whole_part
from .column_cells import ColumnCells, without_nan
from .surveys import SeenTable, Surveyed

# With a decimal point or comma, and with or without marks between the thousands.
_ANY_NUMERAL = r"^[-+]?\d*((,\d{3})*(\.\d*)?|(\.\d{3})*,\d+)([eE][-+]?\d+)?$"
# A column with more values than this holds names or ids.
_MOST_LABELS = 10_000
BOOLEANS = 'Booleans are read as "true" and "false": write it so, or give the column `type: text`.'


class Column(ColumnCells):
    """A table's column as rules see it: its values, its blanks and its declared domain."""

    @property
    def is_open(self) -> bool:
        """Whether it has unknown cells, and no finite domain that they all share."""
        return self.has_unknowns and self.declared is None

    @property
    def has_domain(self) -> bool:
        """Whether its stage says anything of what its blanks hold."""
        said = (self.description.domains, self.description.cell_ranges)
        return any(self.name in columns for columns in said) or self.is_boolean

    @property
    def is_boolean(self) -> bool:
        """By its source's type or its setting. Text that only looks so may hold something else."""
        return self.declared_type == "boolean" or pa.types.is_boolean(self.stored.type)

    @functools.cached_property
    def declared(self) -> range | list[Number] | list[str] | None:
        """Its domain in order, if that is finite and the same for each row. Moments are days."""
        declared = self.description.domains.get(self.name)
        if declared is None:
            return ["false", "true"] if self.is_boolean else None
        if isinstance(declared, str):
            seen = self.distinct.sort().to_pylist()
            return seen if self.is_text else sorted(map(self.number_of, seen))
        if not self.is_text:
            if isinstance(declared, list):
                numbers = {self._in_domain(value, is_end=False) for value in declared}
                if len(numbers) < len(declared):
                    raise self._unfit(
                        f"holds {self.kind}s, and its domain spells one in two ways. Remove one, "
                        "or if they are codes, give the column `type: text`."
                    )
                return sorted(numbers)
            low, high = whole_part(self.shared_range)[:2]
            has_own = any(self.row_ends) or self.name in self.description.cell_ranges
            if not self.is_whole or has_own or low is None or high is None:
                return None
            return range(int(low), int(high) + 1)
        if isinstance(declared, dict):
            raise self._unfit(
                f"holds text ({self.first_text()}), so its domain cannot be a range. "
                f"{self.cure_for_text} Or list the values."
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
        is_filled = self.is_text and not self._is_all_blank
        return is_filled and all(cells.all_match(some, pattern) for some in self.stretches())

    @functools.cached_property
    def has_real_days(self) -> bool:
        """Whether each text that starts like a date starts with one, as 0000-00-00 does not."""
        dated = (some.filter(cells.matches(some, r"^\d{4}-\d\d-\d\d")) for some in self.stretches())
        days = (pc.utf8_slice_codeunits(some, 0, 10).unique().to_pylist() for some in dated)
        return all(as_moment(day) for some in days for day in some)

    @functools.cached_property
    def holds_booleans(self) -> bool:
        return self.is_boolean or self.holds_only("^(true|false)$")

    def misspells_a_boolean(self, text: str) -> bool:
        is_as_read = self.declared_type in (None, "boolean")
        is_misspelt = text.lower() in ("true", "false") and not text.islower()
        return is_as_read and is_misspelt and self.holds_booleans

    def _in_domain(self, value: int | str, is_end: bool) -> Number:
        """Reads a value that the domain lists, or an end of its range."""
        text = str(value)
        if self.is_moment and (moment := as_moment(text)):
            number = self.number_of(moment)
        elif is_numeral(text) and (not self.is_moment or self.declared_type == "date"):
            number = simplest(Fraction(text))
        else:
            number = None
        may_be_part = not self.is_whole or (is_end and not self.scale)
        may_be_wide = is_end or not self.is_whole
        is_fit = isinstance(number, int) or may_be_part
        if number is not None and is_fit and (may_be_wide or abs(number) < 2**63):
            return number
        cure = "Mend it, or give the column `type: text`."
        if self.is_moment:
            cure = "Write a date as 2026-01-31."
        elif self.scale:
            cure = "Write it in the units of the column's `scale`."
        raise self._unfit(f"holds {self.kind}s, so its domain cannot hold `{value}`. {cure}")

    @functools.cached_property
    def shared_range(self) -> Range:
        domain = self.description.domains.get(self.name)
        ends = domain if isinstance(domain, dict) else {}
        low, high = (self._in_domain(ends[e], True) if e in ends else None for e in ("min", "max"))
        return Range(low, high)

    @functools.cached_property
    def blank_ranges(self) -> RowRanges | None:
        """The range of each unknown row, as in `Ranges`. None for text, or a listed domain.

        For a table on disk it has no rows, and of very many ranges only the telling ones.
        """
        if self.is_text or isinstance(self.declared, list):
            return None
        has_own = self.end_columns or (
            self.has_unknowns and self.name in self.description.cell_ranges
        )
        if self.whole and has_own:
            return telling_ranges(own.blank_ranges for (own,) in self.pieces())
        unknown = self.blanks if self.has_unknowns else None
        rows = np.zeros(0, np.int64) if unknown is None else np.flatnonzero(unknown)
        limits = [
            self._limits_from(column, end, rows)
            for end, column in zip(("low", "high"), self.row_ends, strict=True)
            if column
        ]
        if written := self.description.cell_ranges.get(self.name):
            ranges = [
                Range(self._number_or_none(low), self._number_or_none(high), *strict)
                for low, high, *strict in written
            ]
            positions = self.description.range_positions(self.name, len(self.stored))
            limits.append(RowRanges([Range(), *ranges], positions[rows].astype(np.int64)))
        found = narrowed(self.shared_range, len(rows), limits, self.is_whole)
        empty = np.array(list(map(is_empty, found.distinct)), np.bool_)[found.of_rows]
        if empty.any():
            low, high = found.distinct[found.of_rows[empty.argmax()]][:2]
            spell = moment_text if self.is_moment else decimal_text
            raise InputError(
                f"{self.description.place(int(rows[empty.argmax()]))}: the range of `{self.name}` "
                f"holds no {self.kind}: it runs from {spell(low or 0)} to {spell(high or 0)}. "
                "Mend the row, or the column's `domain` or `type`."
            )
        return found

    def _number_or_none(self, value: int | str | None) -> Number | None:
        return None if value is None else self.number_of(value)

    def _limits_from(self, column: "Column", end: str, rows: NDArray[np.int64]) -> RowRanges:
        """Reads one end of each row's range from another column. A blank there leaves it open."""
        if not column.is_untyped and (column.is_text or column.is_moment != self.is_moment):
            held = f"text ({column.first_text()})" if column.is_text else f"{column.kind}s"
            raise self._unfit(
                f"holds {self.kind}s, so its domain cannot end at `{column.name}`, which holds "
                f"{held}. Mend that column, or name another."
            )
        if (column.scale or 1) != (self.scale or 1):
            raise self._unfit(f"differs in `scale` from `{column.name}`, where its domain ends.")
        coded = column.values.take(rows).dictionary_encode(null_encoding="encode")
        ends = map(column._number_or_none, coded.dictionary.to_pylist())
        ranges = [Range(number) if end == "low" else Range(high=number) for number in ends]
        return RowRanges(ranges, coded.indices.to_numpy().astype(np.int64))

    @functools.cached_property
    def declared_range(self) -> Range:
        """The least range with its ends included that holds all that its blanks can."""
        declared = self.declared
        if self.is_text:
            return Range()
        if declared is not None:
            return Range(declared[0], declared[-1]) if declared else Range()  # pyright: ignore[reportArgumentType]
        ranges = self.blank_ranges.distinct if self.blank_ranges else []
        lows, highs = [r.low for r in ranges], [r.high for r in ranges]
        low = None if None in lows else min(filter(_is_given, lows), default=None)
        return Range(low, None if None in highs else max(filter(_is_given, highs), default=None))

    @property
    def domain_fits_no_cell(self) -> bool:
        declared = self.declared
        if self.ends:
            low, high = (self.shared_range if declared is None else self.declared_range)[:2]
            return is_empty(Range(low, self.ends[1])) or is_empty(Range(self.ends[0], high))
        if not declared or self._is_all_blank:
            return False
        listed = pa.array(declared)
        return not any(pc.any(pc.is_in(some, listed)).as_py() for some in self.stretches())

    @functools.cached_property
    def texts(self) -> pa.Array:
        """All the text that a cell holds or is declared to be able to."""
        return pa.concat_arrays([self.distinct, self._listed] if self.is_text else [self._listed])

    @property
    def _listed(self) -> pa.Array:
        declared = self.declared if self.is_text and self.has_unknowns else None
        return pa.array(declared or [], pa.string())

    def text_stretches(self) -> Iterator[pa.Array]:
        """Yields all of `texts`, as `stretches` does."""
        yield from self.stretches() if self.is_text else ()
        yield self._listed

    @property
    def holds_text(self) -> bool:
        """As `len(texts) > 0`, without a look at every cell."""
        return self.is_text and (not self._is_all_blank or bool(self.declared))

    def samples(self) -> list[Number | str]:
        """Enough of what the cells can hold to tell whether a type fits them all."""
        if not self.is_text:
            ends = [*(self.ends or ()), *filter(_is_given, self.declared_range[:2])]
            return list(map(self.value_of, ends))
        odd = cells.first_index(pc.invert(cells.matches(self.texts, cells.INTEGER))) or 0
        return [*self.texts[odd : odd + 1].to_pylist(), *self.texts[:3].to_pylist()]

    def look_alikes(self, text: str) -> set[str]:
        """The cells that differ from `text` only in case, width, outer spaces or a full stop."""
        return self._by_look.get(_look(text), set())

    @functools.cached_property
    def labels(self) -> set[str]:
        """Its `texts`, or none if they are too many to be labels."""
        if not self.is_text:
            return set()
        if pa.types.is_boolean(self.stored.type):
            return {"false", "true"}
        held = self.distinct_up_to(_MOST_LABELS - len(self._listed))
        return set() if held is None else {*held.to_pylist(), *self._listed.to_pylist()}

    @functools.cached_property
    def _by_look(self) -> dict[str, set[str]]:
        by_look = defaultdict(set)
        for text in self.labels:
            by_look[_look(text)].add(text)
        return by_look

    def has(self, pattern: str) -> bool:
        """Whether any of its `texts` matches."""
        is_held = self.is_text and self._holds_some(pattern)
        return is_held or bool(pc.any(cells.matches(self._listed, pattern)).as_py())

    def _holds_some(self, pattern: str) -> bool:
        return any(pc.any(cells.matches(some, pattern)).as_py() for some in self.stretches())

    @functools.cached_property
    def holds_decimals(self) -> bool:
        """Whether it is text that looks like decimals, as a key or a column of codes can be."""
        are_numerals = all(cells.all_match(some, _ANY_NUMERAL) for some in self.text_stretches())
        return are_numerals and self.has(r"[.,]")

    @property
    def cure_for_text(self) -> str:
        """Says how this text column could become one of numbers."""
        if self.declared_type:
            return f"Remove its `type: {self.declared_type}`."
        if pa.types.is_duration(self.stored.type):
            return "It holds lengths of time. Turn them into a number of days or hours first."
        if pa.types.is_timestamp(self.stored.type):
            return "Its times have nanoseconds. Round them to microseconds first."
        if self._holds_some(cells.RANGE):
            return "If a cell such as <0.5 or 20-29 is a range, give the column `ranges: true`."
        if self.holds_only(_ANY_NUMERAL):
            meant = "decimal" if self._holds_some("[.,]") else "integer"
            return f"If these are numbers and not codes, give the column `type: {meant}`."
        return "Mend that cell, or leave it blank if it is unknown."

    @functools.cached_property
    def passes_for_integers(self) -> bool:
        """Whether it holds decimals that are all whole, and no setting says which it is."""
        is_said = self.declared_type or "decimal" in self._kinds_of_domain
        if is_said or self._kind_of_cells != "decimal" or self._is_all_blank:
            return False
        if self.whole and not cells.is_text(self.stored):  # its survey has the first fraction
            return spelling.are_whole(self.values)
        return all(map(spelling.are_whole, self.stretches()))

    def shares_an_unknown_row(self, other: Self) -> bool:
        def shares(first: Column, second: Column) -> bool:
            own, others = first.blanks, second.blanks
            return own is not None and others is not None and bool((own & others).any())

        if self.whole is None or self.blanks is None or other.blanks is None:
            return shares(self, other)
        return shares(self, other) or any(shares(*pair) for pair in self.pieces(other))

    def doubts(self) -> Iterator[str]:
        """Yields the warnings for rules that use its blanks."""
        if not self.has_unknowns or isinstance(self.declared, list):
            return
        if self.kind == "integer" and not self.has_domain and self.ends == (0, 1):
            yield (
                f"{self} holds only 0 and 1, but a blank may hold any integer, such as 2. If it "
                "cannot, say `domain: [0, 1]`, or "
                f"--domain {self.table}.{snake_case(self.name)}=0,1."
            )
        if self.passes_for_integers and self.name not in self.description.percentages:
            yield (
                f"{self} holds whole numbers with a point, as in 3.0, so a blank may hold 3.5. "
                "pandas writes integers so once one is missing. To say which is meant, give the "
                "column `type: integer` or `type: decimal`."
            )


def _is_given(end: Number | None) -> TypeGuard[Number]:
    return end is not None


def _look(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().strip().rstrip(".")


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


def feeds_of(
    tables: Mapping[str, SeenTable],
    quoting: bool = False,
    kinds: Mapping[tuple[str, str], Kind] = {},
) -> Iterator[Feed]:
    """If `quoting`, symbols are text as well, as they are to xlog.

    For parts of tables, `kinds` has those that the columns have in the whole, by table and name.
    """
    for name, given in tables.items():
        whole, table = (given, given.survey.rows) if isinstance(given, Surveyed) else (None, given)
        description = Description.of(table.schema, f"`{name}`")
        siblings: dict[str, Column] = {}
        for header in table.column_names:
            bare = description.types.get(header) == "symbol" and not quoting
            stored, kind = without_nan(table[header]), kinds.get((name, header))
            siblings[header] = Column(
                name, header, description, stored, bare, siblings, kind, whole
            )
        columns = dict(siblings)
        key = [columns.pop(header) for header in description.key]
        first = key or list(columns.values())
        yield Feed(Signature(name, len(first)), name, first)
        for header, column in columns.items() if key else ():
            yield Feed(Signature(description.predicate(header), len(key) + 1), name, [*key, column])
