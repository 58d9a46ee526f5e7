"""The predicates that tables feed, and the columns behind their arguments."""

import functools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa

from ...schemas.blank_settings import MOST_DOMAIN_VALUES
from ...schemas.errors import InputError
from ..tables import cells
from ..tables.cells import pc
from ..tables.description import Description, snake_case
from .names import Signature

# With a decimal point or comma, and with or without marks between the thousands.
_ANY_NUMERAL = r"^[-+]?\d*((,\d{3})*(\.\d*)?|(\.\d{3})*,\d+)([eE][-+]?\d+)?$"


@dataclass(frozen=True, eq=False)
class Column:
    table: str
    """As the rules name it."""
    name: str
    description: Description
    stored: pa.ChunkedArray

    @functools.cached_property
    def values(self) -> pa.Array:
        """Integers or text; null where blank."""
        column = cells.plain(self.stored)
        try:
            if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
                return _whole_numbers_or_text(column)
            texts = column.cast(pa.string())
            return (
                cells.inferred(texts, numeric=True) if pa.types.is_integer(column.type) else texts
            )
        except pa.ArrowException:
            raise InputError(
                f"Column `{self.name}` of {self.description.source} holds {column.type}, which "
                "rules cannot use. Turn it into integers or text in a `sql` stage.",
                ("facts", self.table),
            ) from None

    @functools.cached_property
    def distinct(self) -> pa.Array:
        return pc.unique(self.values).drop_null()

    @property
    def is_text(self) -> bool:
        return cells.is_text(self.values)

    @property
    def has_unknowns(self) -> bool:
        return bool(self.description.key) and self.stored.null_count > 0

    @property
    def is_open(self) -> bool:
        return self.has_unknowns and self.name not in self.description.domains

    @functools.cached_property
    def declared_domain(self) -> list[int | str] | None:
        declared = self.description.domains.get(self.name)
        if declared is None:
            return None
        if declared == "seen":
            return self.distinct.to_pylist()
        if self.is_text:
            return list(declared)
        for value in declared:
            if not re.match(cells.INTEGER, value):
                raise InputError(
                    f"Column `{self.name}` of {self.description.source} holds integers, so its "
                    f"domain cannot hold `{value}`. List integers, in the units of any `scale`.",
                    ("facts", self.table),
                )
        return [int(value) for value in declared]

    @property
    def domain_fits_no_cell(self) -> bool:
        domain, held = self.declared_domain, self.distinct
        if not domain or not len(held):
            return False
        if self.is_text:
            return not pc.any(pc.is_in(held, pa.array(domain))).as_py()
        least, greatest = pc.min_max(held).as_py().values()
        return greatest < min(domain) or max(domain) < least

    @functools.cached_property
    def texts(self) -> pa.Array:
        """All the text that a cell holds or is declared to be able to."""
        if not self.is_text:
            return pa.array([], pa.string())
        return pa.concat_arrays([self.distinct, pa.array(self.declared_domain or [], pa.string())])

    @functools.cached_property
    def ends(self) -> tuple[int, int] | None:
        """The least and the greatest number that a cell can hold."""
        if self.is_text:
            return None
        numbers = [*pc.min_max(self.values).as_py().values(), *(self.declared_domain or ())]
        found = [int(number) for number in numbers if number is not None]
        return (min(found), max(found)) if found else None

    @property
    def sum_ends(self) -> tuple[int, int]:
        """The same for a sum of any of the cells."""
        numbers = self.values.cast(pa.float64(), safe=False)
        filling = [0, *map(int, self.declared_domain or ())]
        least, greatest = (
            int(pc.sum(extreme(numbers, 0.0), min_count=0).as_py()) + numbers.null_count * blank
            for extreme, blank in (
                (pc.min_element_wise, min(filling)),
                (pc.max_element_wise, max(filling)),
            )
        )
        return least, greatest

    def samples(self) -> list[int | str]:
        """Enough of what the cells can hold to tell whether a type fits them all."""
        if not self.is_text:
            return list(self.ends or ())
        odd = cells.first_index(pc.invert(cells.matches(self.texts, cells.INTEGER))) or 0
        return [*self.texts[odd : odd + 1].to_pylist(), *self.texts[:3].to_pylist()]

    @property
    def is_wide(self) -> bool:
        return self.ends is not None and max(map(abs, self.ends)) >= 2**31

    def look_alikes(self, text: str) -> set[str]:
        """The cells that differ from `text` at most in letter case, width or a final full stop."""
        return self._by_look.get(_look(text), set())

    @functools.cached_property
    def _by_look(self) -> dict[str, set[str]]:
        by_look = defaultdict(set)
        # A column with more values than this holds names or ids, not labels.
        for text in self.texts.to_pylist() if len(self.texts) <= MOST_DOMAIN_VALUES else ():
            by_look[_look(text)].add(text)
        return by_look

    def has(self, pattern: str) -> bool:
        return bool(pc.any(cells.matches(self.texts, pattern)).as_py())

    @functools.cached_property
    def holds_decimals(self) -> bool:
        """Whether it is text only because some of its numbers are not integers."""
        return self.has(r"[.,]") and pc.all(cells.matches(self.texts, _ANY_NUMERAL)).as_py()

    def first_blank(self) -> str:
        return self.description.place(cells.first_index(self.values.is_null()) or 0)

    def first_text(self) -> str:
        """A cell that made this a text column, and its place."""
        plausible = rf"{cells.INTEGER}|(?i)^({'|'.join(cells.NUMERIC_BLANKS)})$"
        odd = cells.first_index(pc.invert(cells.matches(self.values, plausible)))
        row = cells.first_index(self.values.is_valid()) if odd is None else odd
        if row is None:
            return f"the domain declared for {self.description.source}"
        return f'"{self.values[row].as_py()[:60]}", {self.description.place(row)}'


def _look(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().rstrip(".")


def _whole_numbers_or_text(column: pa.Array) -> pa.Array:
    # A dataframe library stores integers as floats once one is missing.
    try:
        return column.cast(pa.int64())
    except pa.ArrowInvalid:
        return column.cast(pa.string())


@dataclass(frozen=True)
class Feed:
    """One predicate's facts: a row of the table each, and a column for each argument."""

    signature: Signature
    table: str
    columns: list[Column]


def feeds_of(tables: Mapping[str, pa.Table]) -> Iterator[Feed]:
    for name, table in tables.items():
        description = Description.of(table.schema, f"`{name}`")
        columns = {
            header: Column(name, header, description, table[header])
            for header in table.column_names
        }
        key = [columns.pop(header) for header in description.key]
        first = key or list(columns.values())
        yield Feed(Signature(name, len(first)), name, first)
        prefix = f"{description.prefix.rstrip('_')}_" if description.prefix else ""
        for header, column in columns.items() if key else ():
            yield Feed(Signature(prefix + snake_case(header), len(key) + 1), name, [*key, column])
