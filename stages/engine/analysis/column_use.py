"""Refuses uses of a column that go against its type, and warns of those that can never match."""

import re
from collections.abc import Collection, Iterable, Iterator

from ....schemas.settings.blanks import day_number
from ...tables import cells
from ...tables.misreading import accented_cells, misreadings
from ..core.names import MISSING, OTHER, Constant, quoted
from .columns import BOOLEANS, Column
from .summary import Summary
from .value_flow import Missing, Origin, Scope, Unknown, is_number, meetings

_BOOLEAN_OTHERWISE = "^(True|TRUE|False|FALSE)$"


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
            yield from map(summary.warning, _near_misses(column, others))
            _require_same_type(summary, column, others)
            _require_sure_reading(summary, column, others)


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


def _require_sure_reading(summary: Summary, column: Column, others: Collection[Origin]) -> None:
    if not column.description.guessed_encodings or not column.is_text:
        return
    sought = {str(other.value) for other in others if isinstance(other, Constant)}
    for other in columns_among(others):
        sought |= accented_cells([other.values])
        sought |= set(map(str, other.declared or ())) if other.is_text else set()
    for fault in misreadings(column.description, accented_cells([column.values]), sought):
        raise summary.place.error(fault)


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


def _near_misses(column: Column, others: Collection[Origin]) -> Iterator[str]:
    """`others` is all that one test in a rule can hold the column against."""
    texts = sorted(o.value for o in others if isinstance(o, Constant) and isinstance(o.value, str))
    if {"true", "false"} & set(texts) and (
        column.holds_only("(?i)^(yes|no|y|n|t|f)$") or column.ends in ((0, 0), (0, 1), (1, 1))
    ):
        yield (
            f'`{column.name}` holds {column.distinct[0].as_py()!r}, which never equals "true" or '
            '"false". Give the column `type: boolean`.'
        )
    if column.description.key and others == {MISSING}:
        yield (
            f"`{column.name}` is never `missing`: in a table with a key, a blank is unknown. "
            "To find such rows, ask for a value that is possible (&m) and not known (not &k)."
        )
    if not column.holds_text:
        return
    dates = [text for text in texts if re.fullmatch(r"\d\d?[-./]\d\d?[-./]\d{4}", text)]
    if dates and column.holds_only(r"^\d{4}-\d\d-\d\d"):
        yield (
            f"`{column.name}` holds dates as in {quoted(column.distinct[0].as_py())}, which never "
            f"equal {quoted(dates[0])}. Write the year first."
        )
    if others and all(map(is_number, others)):
        yield (
            f"`{column.name}` holds text ({column.first_text()}), and so never equals the numbers "
            "that this rule matches it against."
        )
    for other in others:
        if isinstance(other, Column) and column.bare and other.holds_text and not other.bare:
            yield (
                f"`{column.name}` holds constants, which never equal the text in {other}"
                f". Give both columns `type: symbol`, or neither."
            )
        if isinstance(other, Column) and column.holds_booleans and other.has(_BOOLEAN_OTHERWISE):
            yield (
                f'`{column.name}` is read as "true" and "false", which `{other.name}` of '
                f"{other.description.source} spells otherwise. Give both columns `type: text`."
            )
    constants = [other for other in others if isinstance(other, Constant)]
    named = [name for name in constants if isinstance(name.value, str)]
    alike = {str(name.value) for name in named if name.bare == column.bare}
    for text in sorted(alike):
        for cell in sorted(column.look_alikes(text) - alike):
            yield (
                f"`{column.name}` holds {_spelt(cell, column.bare)}, which does not equal this "
                f"rule's {_spelt(text, column.bare)}. If they mean the same, mend the cells."
            )
    unlike = {str(name.value) for name in named if name.bare != column.bare}
    for name in sorted(unlike - (set() if column.bare else {MISSING.value, OTHER})):
        words = "[^a-z0-9]*".join(re.findall("[a-z0-9]+", name.lower()))
        row = cells.first_index(cells.matches(column.texts, f"(?i)^{words}$"))
        if row is not None or len(unlike) == len(others):
            meant = name if row is None else column.texts[row].as_py()
            yield (
                f"{quoted(name)} never equals a cell of `{column.name}`, which has `type: symbol`. "
                f"Did you mean `{meant}`, without quotes?"
                if column.bare
                else f"`{name}` never equals a cell of `{column.name}`, which holds text. "
                f"Did you mean {quoted(meant)}, in quotes?"
            )


def _spelt(text: str, bare: bool) -> str:
    return f"`{text}`" if bare else quoted(text)
