"""Refuses uses of a column that go against its type, and warns of those that can never match."""

import re
from collections.abc import Collection, Iterable, Iterator

from ....schemas.settings.blanks import day_number
from ...tables import cells
from ..core.names import MISSING, Constant, quoted
from .columns import BOOLEANS, Column
from .near_misses import near_misses
from .summary import Summary
from .value_flow import Missing, Origin, Scope, Unknown, is_number, meetings


def columns_among(origins: Iterable[Origin]) -> list[Column]:
    """In an order that makes the first error, of several, the same in every run."""
    found = {origin.column if isinstance(origin, Unknown) else origin for origin in origins}
    columns = [origin for origin in found if isinstance(origin, Column)]
    return sorted(columns, key=lambda column: (column.table, column.name))


def check_types(scope: Scope) -> Iterator[str]:
    """Yields the warnings."""
    summary = scope.summary
    for term in summary.computed:
        for meeting in meetings(scope.values(term), {}):
            _ordered(summary, meeting.origins, with_numbers=True)
    pairs = [order[:2] for order in scope.ordered] + [(term, term) for term in summary.extremes]
    for pair in pairs:
        for left, right in (pair, pair[::-1]):
            for _, origins, others, _ in meetings(scope.values(left), scope.values(right)):
                _ordered(summary, origins, any(map(is_number, others)))
                _require_numeric_bound(summary, origins, others)
    for _, origins, others, _ in scope.equalities():
        if any(isinstance(other, Column | Missing) for other in others) or (
            len(others) > 1 and MISSING not in others
        ):
            _require_present(summary, origins, "joins on")
        for column in columns_among(origins):
            yield from map(summary.warning, near_misses(column, others))
            _require_same_type(summary, column, others)


def _require_numeric_bound(
    summary: Summary, origins: Collection[Origin], others: Collection[Origin]
) -> None:
    numeric = [column for column in columns_among(origins) if not column.is_text]
    names = [other for other in others if isinstance(other, Constant) and not is_number(other)]
    names = [name for name in names if name.value not in ("#inf", "#sup")]
    if numeric and names and len(names) == len(others):
        name = min(names, key=repr)
        cure = f"Define it: `#const {name.value} = ...`" if name.bare else "Remove the quotes."
        if numeric[0].declared_type == "date" and not name.bare:
            day = day_number(str(name.value))
            written = "that number" if day is None else day
            cure = f"Rules see a date as its days since 1970-01-01. Write {written}."
        raise summary.place.error(
            f"`{numeric[0].name}` holds numbers, and every number is less than "
            f"`{name.value if name.bare else quoted(str(name.value))}`, which is none.\n{cure}",
        )


def _ordered(summary: Summary, origins: Collection[Origin], with_numbers: bool) -> None:
    _require_present(summary, origins, "orders or computes with")
    for column in columns_among(origins):
        if column.holds_text and (with_numbers or column.holds_decimals):
            cure = (
                "Give the column a `scale` in a pipeline's `load` stage: "
                "at `scale: 100`, 3.5 is 350."
                if column.holds_decimals
                else "Mend that cell, or leave it blank if it is unknown; "
                "for decimals or leading zeros, give the column a `scale`."
            )
            raise summary.place.error(
                f"`{column.name}` holds text ({column.first_text()}), so ordering or computing "
                f"with it as a number would go wrong.\n{cure}",
            )


def _require_present(summary: Summary, origins: Collection[Origin], action: str) -> None:
    for column in columns_among(origin.column for origin in origins if isinstance(origin, Missing)):
        raise summary.place.error(
            f"`{column.name}` is blank at {column.first_blank()}, and this rule {action} it. "
            "In a table without a key, a blank is the constant `missing`.\n"
            f"Give the table a key (`key:`, or --key {column.table}=COLUMN) to make the blank "
            "an unknown, or add `X != missing` to the rule to skip such rows.",
        )


def _require_same_type(summary: Summary, column: Column, others: Collection[Origin]) -> None:
    values = [other.value for other in others if isinstance(other, Constant)]
    if column.is_text:
        for text in sorted(filter(column.misspells_a_boolean, map(str, values))):
            raise summary.place.error(f"`{column.name}` never equals {quoted(text)}. {BOOLEANS}")
        if any(map(is_number, others)) and (column.has(cells.INTEGER) or column.holds_decimals):
            raise summary.place.error(
                f"`{column.name}` holds text ({column.first_text()}), and this rule matches it "
                "against numbers, which never equal text.\nQuote the numbers or give their "
                f"column `type: text`; or make `{column.name}` numbers with a `scale`.",
            )
        return
    for text in sorted(v for v in values if isinstance(v, str) and re.match(cells.INTEGER, v)):
        raise summary.place.error(
            f"`{column.name}` in {column.description.source} holds integers, which never "
            f'equal the text "{text}".\nRemove the quotes, or give the column `type: text`.',
        )
