"""Has DuckDB run the views on filled tables, and holds the published rows against each outcome.

Every row of an outcome must be published, and every known row must be in each outcome. No rule,
shortcut or bound of the run takes part, so this tests how the queries were translated.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from fractions import Fraction
from typing import Any, NamedTuple

import pyarrow as pa

from ....schemas.errors import InputError
from ...engine.core.numbers import PLACES, Number, days_of
from ...engine.language.sql.expressions import Like, Value
from ...engine.language.sql.relations import Derived, Relation, Scan, View
from ...engine.language.sql.walking import walk
from ...queries.certain.columns import fractions_of
from ...queries.certain.running import run
from ...queries.data import Data
from ...queries.spelling import row_text
from ..limits import CannotCheckError
from .filled_tables import Filler, draws, some_values
from .measures import Role, without_measures

_MOST_FILLINGS, _FEWEST_FILLINGS, _ROWS_IN_ALL = 12, 3, 200_000
_MOST_FAULTS, _MOST_HINTS = 5, 200

Row = tuple[Any, ...]


class Tested(NamedTuple):
    """What running one view found."""

    fillings: int
    faults: list[str]


def run_on_fillings(
    view: View,
    data: Data,
    published: pa.Table,
    may_be_untold: Sequence[bool],
    seed: int,
    progress: Callable[[str], None],
) -> Tested:
    """`published` has the view's rows in one world view, and then their status.

    A null in a column that `may_be_untold` stands for any value.
    """
    relation, roles = without_measures(view.relation)
    fillers, rows = _fillers(relation, data), _PublishedRows(published, roles, may_be_untold)
    size = sum(len(data[name]) for name in fillers) + len(published)
    count = min(max(_ROWS_IN_ALL // max(size, 1), _FEWEST_FILLINGS), _MOST_FILLINGS)
    count = count if any(filler.has_unknowns for filler in fillers.values()) else 1
    for number, draw in enumerate(draws(count, seed), 1):
        progress(f"running {view.name} on filling {number} of {count}")
        filled = {name: filler.filled(draw) for name, filler in fillers.items()}
        try:
            outcome = run(relation, Data(filled, data.observer))
        except InputError as refusal:
            raise CannotCheckError(str(refusal).splitlines()[0]) from None
        found = zip(range(_MOST_FAULTS), rows.faults(outcome), strict=False)
        if faults := [f"{row_text(view.name, row)} {fault}" for _, (row, fault) in found]:
            return Tested(number, faults)
    return Tested(count, [])


def _fillers(relation: Relation, data: Data) -> dict[str, Filler]:
    read, hints = defaultdict(dict), {}
    for node in walk(relation):
        if isinstance(node, Derived):
            raise CannotCheckError(f"it reads `{node.signature}`, which rules derive")
        if isinstance(node, Scan):
            names = [field.name for field in node.fields] or data[node.table].column_names[:1]
            read[node.table] |= dict.fromkeys(names)
        elif isinstance(node, Value | Like):
            hints[_hint(node)] = None
    for column in (data[table].column(name) for table in read for name in read[table]):
        if column.type.kind not in ("other", "boolean"):
            hints |= dict.fromkeys(some_values(column.seen))
    likely = [hint for hint in hints if hint is not None][:_MOST_HINTS]
    return {table: Filler(data[table], names, likely) for table, names in read.items()}


def _hint(node: Value | Like) -> Number | str | None:
    if isinstance(node, Like):
        return node.pattern.replace("%", "")
    if isinstance(node.value, date):
        return days_of(str(node.value).removesuffix(" 00:00:00"))
    return None if isinstance(node.value, bool) else node.value


class _PublishedRows:
    """A view's published rows, looked up by the cells that an outcome's row must share."""

    def __init__(
        self, table: pa.Table, roles: Sequence[Role | None], may_be_any: Sequence[bool]
    ) -> None:
        self._types, self._roles = table.schema.types[: len(roles)], roles
        self._rows = self._rows_of(table)
        statuses = table["status"].to_pylist()
        self._known = {n for n, status in enumerate(statuses) if status == "known"}
        self._by_positions = defaultdict(lambda: defaultdict(list))
        for number, row in enumerate(self._rows):
            positions = tuple(
                at
                for at, cell in enumerate(row)
                if not roles[at] and not (cell is None and may_be_any[at])
            )
            self._by_positions[positions][tuple(row[at] for at in positions)].append(number)

    def _rows_of(self, table: pa.Table) -> list[Row]:
        return list(zip(*map(_comparable, table.columns, self._types), strict=True))

    def faults(self, outcome: pa.Table) -> Iterator[tuple[Row, str]]:
        missed = set(self._known)
        for row in dict.fromkeys(self._rows_of(outcome)):
            alike = [
                number
                for positions, by_cells in self._by_positions.items()
                for number in by_cells.get(tuple(row[at] for at in positions), ())
            ]
            missed.difference_update(alike)
            if not alike:
                yield row, "is not published, and DuckDB finds it on a filling"
            elif not any(self._bounds(self._rows[number], row) for number in alike):
                yield self._rows[alike[0]], f"is published, and DuckDB finds {row_text('', row)}"
        for number in sorted(missed):
            yield self._rows[number], "is stored as known, and DuckDB finds a filling without it"

    def _bounds(self, published: Row, row: Row) -> bool:
        return all(
            bound <= value if role == "least" else value <= bound
            for role, bound, value in zip(self._roles, published, row, strict=True)
            if role in ("least", "greatest") and bound is not None and value is not None
        )


def _comparable(column: pa.ChunkedArray, published: pa.DataType) -> list[Any]:
    """Returns the cells, with numbers as exact as the published column has them."""
    if pa.types.is_decimal(published) or pa.types.is_floating(published):
        kept = float if pa.types.is_floating(published) else Fraction
        return [None if n is None else kept(round(n, PLACES)) for n in fractions_of(column)]
    cells = column.to_pylist()
    return list(map(repr, cells)) if pa.types.is_nested(published) else cells
